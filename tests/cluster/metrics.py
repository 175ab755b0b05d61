"""The part of metrics-server that the HPA asks for, fed by the kubelet's own measurements."""

import json
import re
import ssl
import subprocess
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_GROUP, _VERSION = "metrics.k8s.io", "v1beta1"
_API = f"{_GROUP}/{_VERSION}"
_PORT = 4443


def serve():
    server = ThreadingHTTPServer(("127.0.0.1", _PORT), _Handler)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("tls.crt", "tls.key")
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    place = {"namespace": "kube-system", "name": "metrics"}
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": place,
        "spec": {"type": "ExternalName", "externalName": "localhost"},
    }
    registration = {
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": f"{_VERSION}.{_GROUP}"},
        "spec": {
            "group": _GROUP,
            "version": _VERSION,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "insecureSkipTLSVerify": True,
            "service": {**place, "port": _PORT},
        },
    }
    objects = json.dumps({"apiVersion": "v1", "kind": "List", "items": [service, registration]})
    subprocess.run(
        ["kubectl", "create", "--validate=false", "-f-"], input=objects, text=True, check=True
    )


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        if path == f"/apis/{_API}":
            pods = {"name": "pods", "namespaced": True, "kind": "PodMetrics", "verbs": ["list"]}
            answer = {"kind": "APIResourceList", "groupVersion": _API, "resources": [pods]}
        elif found := re.fullmatch(f"/apis/{_API}/namespaces/([^/]+)/pods", path):
            answer = {"kind": "PodMetricsList", "apiVersion": _API, "items": _use(found[1], query)}
        else:
            return self.send_error(404)
        body = json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format, *args):
        pass


def _use(namespace, query):
    chosen = {
        pod["metadata"]["uid"]
        for pod in _get(6443, f"/api/v1/namespaces/{namespace}/pods?{query}")["items"]
    }
    items = []
    for pod in _get(10250, "/stats/summary?only_cpu_and_memory=true")["pods"]:
        measured = [c for c in pod.get("containers") or [] if "usageNanoCores" in c.get("cpu", {})]
        if pod["podRef"]["uid"] in chosen and measured:
            items.append(
                {
                    "metadata": {"name": pod["podRef"]["name"], "namespace": namespace},
                    "timestamp": measured[0]["cpu"]["time"],
                    # The kubelet's samples are up to twice its housekeeping interval apart.
                    "window": "10s",
                    "containers": [
                        {"name": c["name"], "usage": {"cpu": f"{c['cpu']['usageNanoCores']}n"}}
                        for c in measured
                    ],
                }
            )
    return items


def _get(port, path):
    token = Path("tokens.csv").read_text().partition(",")[0]
    request = urllib.request.Request(
        f"https://127.0.0.1:{port}{path}", headers={"Authorization": f"Bearer {token}"}
    )
    # The kubelet signs its own certificate, and this loopback is the cluster's own.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    with urllib.request.urlopen(request, context=tls, timeout=30) as answer:
        return json.load(answer)
