"""kubectl, and requests to a Service from inside its cluster."""

import json
import subprocess
from pathlib import Path

from ebbtide.tests.cluster import images, install

# Posts $BODY to $URL_PATH, each time on a new connection, and prints a line for each answer.
# It needs only bash, which the real serving image has too.
_CALLS = r"""
for ((call = 0; call < CALLS; call++)); do
  if answer=$({
    printf 'POST %s HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s' "$URL_PATH" "${#BODY}" "$BODY" >&3
    IFS= read -r -d '' -t 60 -u 3 whole; echo "${whole//[$'\r\n']/ }"
  } 2>&1 3<>"/dev/tcp/$HOST/8501"); then echo "$answer"; else echo "no answer: $answer"; fi
  [ "$GAP" = 0 ] || sleep "$GAP"
done 2>&1
"""


class Kubectl:
    def __init__(self, kubeconfig, namespace="default"):
        self.kubeconfig = Path(kubeconfig)
        self.namespace = namespace

    def __call__(self, *arguments, input=None, env=None):
        where = ["--kubeconfig", self.kubeconfig, "--namespace", self.namespace]
        command = [install.kubernetes() / "kubectl", *where, *arguments]
        done = subprocess.run(command, input=input, env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"kubectl {' '.join(arguments)}: {done.stderr}"
        return done.stdout

    def within(self, namespace):
        return Kubectl(self.kubeconfig, namespace)

    def get(self, *what):
        found = json.loads(self("get", *what, "-o", "json"))
        return found.get("items", found)

    def names(self, *what):
        return sorted(self("get", *what, "-o", "name").split())

    def create(self, *objects):
        whole = {"apiVersion": "v1", "kind": "List", "items": objects}
        self("create", "-f-", input=json.dumps(whole))

    def call(self, pod, endpoint, instance, calls, gap=0.1):
        """Start a pod that asks the endpoint for that prediction so many times."""
        host, _, path = endpoint.removeprefix("http://").partition(":8501")
        settings = {
            "HOST": host,
            "URL_PATH": f"{path}:predict",
            "BODY": json.dumps({"instances": [instance]}),
            "CALLS": calls,
            "GAP": gap,
        }
        container = {
            "name": "caller",
            "image": images.SERVING,
            "command": ["bash", "-c", _CALLS.replace("$", "$$")],
            "env": [{"name": name, "value": str(value)} for name, value in settings.items()],
        }
        spec = {
            "containers": [container],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
        }
        self.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": pod}, "spec": spec})
        self(
            "wait",
            "--for=jsonpath={.status.containerStatuses[0].containerID}",
            f"pod/{pod}",
            "--timeout=5m",
        )

    def answers(self, pod):
        """What the pod has got so far: a prediction for each call, or the text of its failure."""
        return [_answer(line) for line in self("logs", pod).split("\n")[:-1]]


def _answer(line):
    if line.split()[1:2] != ["200"]:
        return f"failed: {line}"
    return json.loads(line[line.index("{") :])["predictions"][0]
