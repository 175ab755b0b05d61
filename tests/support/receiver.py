"""A webhook on loopback, as Apprise's `json://` and Prefect's webhook blocks call it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "made-up-hook-secret"


class Receiver:
    """A call to a path that ends in /hang gets no answer, and one to /refuse an error."""

    def __init__(self):
        self.messages, self.hanging, closed = [], [], threading.Event()
        receiver, self._closed = self, closed

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if self.path.endswith("/hang"):
                    receiver.hanging.append(body)
                    closed.wait()
                elif not self.path.endswith("/refuse"):
                    receiver.messages.append(body)
                self.send_response(500 if self.path.endswith("/refuse") else 200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}/{SECRET}"
        self.url = f"json://{self.address}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def titles(self):
        return [message["title"] for message in self.messages]

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
