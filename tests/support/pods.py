"""Training on the real cluster: a restricted namespace, and a user with only the docs' Role."""

import contextlib
import ctypes
import json
import re
import secrets
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import yaml

from ebbtide.tests.cluster import images
from ebbtide.tests.support.lab import ROOT, until
from ebbtide.tests.support.processes import marked
from ebbtide.tests.support.seaweed import Gate

KINDS = "jobs,pods,services,secrets,endpointslices"


class Tenant:
    """Points the lab at a namespace of its own. The API server is behind `gate`."""

    def __init__(self, lab, cluster):
        self.lab, self.name = lab, f"team-{secrets.token_hex(3)}"
        self.kubectl = kubectl = cluster.within(self.name)
        level = {"pod-security.kubernetes.io/enforce": "restricted"}
        worker = {"kind": "ServiceAccount", "name": "worker", "namespace": self.name}
        rbac = "rbac.authorization.k8s.io"
        kubectl.create(
            {
                "apiVersion": "v1",
                "kind": "Namespace",
                "metadata": {"name": self.name, "labels": level},
            },
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "worker"}},
            documented_role(),
            {
                "apiVersion": f"{rbac}/v1",
                "kind": "RoleBinding",
                "metadata": {"name": "ebbtide"},
                "subjects": [worker],
                "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "ebbtide"},
            },
        )
        config = json.loads(kubectl("config", "view", "--raw", "--minify", "-o", "json"))
        server = config["clusters"][0]["cluster"]
        self.gate = Gate(urlsplit(server["server"]).port)
        server["server"] = f"https://127.0.0.1:{self.gate.port}"
        config["users"][0]["user"] = {"token": kubectl("create", "token", "worker").strip()}
        (file := lab.folder / "kubeconfig").write_text(json.dumps(config))
        lab.env["EBBTIDE_SIM_KUBECONFIG"] = str(file)
        until(lambda: "serviceaccount/default" in kubectl.names("serviceaccounts"), every=0.3)

    def resources(self, **more):
        return {"cloud": "kubernetes", "namespace": self.name, **more}

    def spec(self, run, resources=None, **fields):
        given = {"name": "job", "resources": self.resources(**resources or {}), "run": run}
        return self.lab.spec(
            json.dumps(given | {"container": images.PYTHON} | fields),
            f"{fields.get('name', 'job')}.yaml",
        )

    def objects(self):
        return self.kubectl.names(KINDS)

    def until_empty(self):
        """The garbage collector takes a moment over what the Job owned."""
        until(lambda: not self.objects(), "an empty namespace", timeout=120, every=0.5)

    def pod(self, rank=0):
        (pod,) = self.kubectl.get("pods", "-l", f"batch.kubernetes.io/job-completion-index={rank}")
        return pod

    def evict(self, rank=0):
        name = self.pod(rank)["metadata"]["name"]
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/{self.name}/pods/{name}/eviction"
        self.kubectl("create", "--raw", path, "-f-", input=json.dumps(body))

    def shell(self, line, rank=0):
        return self.kubectl("exec", self.pod(rank)["metadata"]["name"], "--", "sh", "-c", line)

    def claim(self, name, folder):
        """A claim that holds this folder of the host."""
        folder.mkdir(exist_ok=True)
        folder.chmod(0o777)
        volume_name = f"{self.name}-{name}"
        shared = {"accessModes": ["ReadWriteMany"], "storageClassName": volume_name}
        volume = shared | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": str(folder)}}
        claim = shared | {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": volume_name}
        self.kubectl.create(
            {
                "apiVersion": "v1",
                "kind": "PersistentVolume",
                "metadata": {"name": volume_name},
                "spec": volume,
            },
            {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "metadata": {"name": name},
                "spec": claim,
            },
        )

    def allow_deletes(self, is_allowed):
        role = documented_role()
        for rule in [] if is_allowed else role["rules"]:
            rule["verbs"] = [verb for verb in rule["verbs"] if verb != "delete"]
        self.kubectl("replace", "-f-", input=json.dumps(role))

    @contextlib.contextmanager
    def reaching(self, port):
        """Lets the pod reach a port of the host's loopback, at the same address."""
        name = self.pod()["metadata"]["name"]
        first = (each for each in marked("HOME", "/home/ebbtide") if "-ISc" in each.cmdline())
        pid = next(each.pid for each in first if name.startswith(each.environ()["HOSTNAME"]))

        def listen():
            with open(f"/proc/{pid}/ns/net") as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
            return socket.create_server(("127.0.0.1", port))

        with ThreadPoolExecutor(1) as thread:  # only that thread changes its network
            listener = thread.submit(listen).result()
        with contextlib.closing(Gate(port, listener)):
            yield

    def close(self):
        self.gate.close()
        self.kubectl("delete", "namespace", self.name, "--wait=false")


def documented_role():
    page = (ROOT / "docs/clouds/kubernetes.md").read_text()
    return yaml.safe_load(
        re.search(r"permissions: kubernetes -->\n```yaml\n(.*?)```", page, re.S)[1]
    )
