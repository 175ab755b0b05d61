"""The REST port: predictions, a model's status and the Prometheus metrics."""

import collections
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_PATH = re.compile(r"/v1/models/([^/:]+)(?:/versions/(\d+))?(:predict)?")
_HTTP = {"OK": 200, "INVALID_ARGUMENT": 400, "NOT_FOUND": 404, "INTERNAL": 500}


class RequestError(Exception):
    def __init__(self, text, code="INVALID_ARGUMENT"):
        super().__init__(text)
        self.code = code


def serve(port, model, metrics_path, largest):
    metrics = _Metrics()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def exchange(self):
            body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
            if self.path == metrics_path:
                return self.reply(200, "text/plain", metrics.page())
            if not self.path.startswith("/v1/"):
                return self.reply(404, "text/html", "<H1>Not Found</H1>")
            began, found = time.monotonic(), _PATH.fullmatch(self.path)
            try:
                if not found or bool(found[3]) != (self.command == "POST"):
                    raise RequestError(f"Malformed request: {self.command} {self.path}")
                code, answer = "OK", _answer(model, largest, body, *found.groups())
            except Exception as error:
                code, answer = getattr(error, "code", "INTERNAL"), {"error": str(error)}
            if found:
                api = "predict" if found[3] else "GetModelStatus"
                metrics.record(found[1], api, code, time.monotonic() - began)
            self.reply(_HTTP[code], "application/json", json.dumps(answer, default=bytes.decode))

        do_GET = do_POST = exchange

        def reply(self, status, kind, text):
            body = text.encode()
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format, *args):
            pass

    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("", port), Handler).serve_forever()


def _answer(model, largest, body, name, version, predict):
    if name != model.name or (version and int(version) != model.version):
        if predict:
            wanted = f"Specific({name}, {version})" if version else f"Latest({name})"
            raise RequestError(f"Servable not found for request: {wanted}", "NOT_FOUND")
        wanted = f"version {version}" if version else "any versions"
        raise RequestError(f"Could not find {wanted} of model {name}", "NOT_FOUND")
    if not predict:
        status = {"error_code": "OK", "error_message": ""}
        entry = {"version": str(model.version), "state": "AVAILABLE", "status": status}
        return {"model_version_status": [entry]}
    try:
        request = json.loads(body)
    except ValueError as error:
        raise RequestError(f"JSON Parse error: {error}") from None
    if not isinstance(request, dict):
        raise RequestError("JSON Value: Is not object")
    return model.predict(request, largest)


class _Metrics:
    """Status probes count as requests, and only successes have a latency."""

    def __init__(self):
        self._lock = threading.Lock()
        self._series = collections.Counter()

    def record(self, name, api, code, seconds):
        labels = f'model_name="{name}",API="{api}",entrypoint="REST"'
        with self._lock:
            self._series[f'request_count{{model_name="{name}",status="{code}"}}'] += 1
            if code == "OK":
                self._series[f'request_latency_bucket{{{labels},le="+Inf"}}'] += 1
                self._series[f"request_latency_sum{{{labels}}}"] += round(seconds * 1e6)
                self._series[f"request_latency_count{{{labels}}}"] += 1

    def page(self):
        lines = []
        with self._lock:
            for family, kind in (("request_count", "counter"), ("request_latency", "histogram")):
                lines.append(f"# TYPE :tensorflow:serving:{family} {kind}")
                lines += [
                    f":tensorflow:serving:{series} {value}"
                    for series, value in self._series.items()
                    if series.startswith(family)
                ]
        return "\n".join(lines) + "\n"
