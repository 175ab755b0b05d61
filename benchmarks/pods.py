"""A no-op run on Kubernetes, beside a plain Job that kubectl applies, waits for and deletes."""

import json
import statistics
import time

from ebbtide.benchmarks.rig import Row, timed
from ebbtide.tests.cluster import images
from ebbtide.tests.support.cluster import named_or_booted

_POD = {
    "restartPolicy": "Never",
    "containers": [{"name": "job", "image": images.PYTHON, "command": ["true"]}],
}
_JOB = {
    "apiVersion": "batch/v1",
    "kind": "Job",
    "metadata": {"name": "plain"},
    "spec": {"template": {"spec": _POD}},
}


def no_op(lab, repeats):
    """The two take turns, after one unmeasured turn each."""
    spec = {"name": "bench", "resources": {"cloud": "kubernetes"}, "container": images.PYTHON}
    file = lab.spec(json.dumps(spec | {"run": "true"}))
    with named_or_booted(lab.folder / "cluster", serves=False) as kubectl:
        lab.env["EBBTIDE_SIM_KUBECONFIG"] = str(kubectl.kubeconfig)
        turns = [(_plain(kubectl), timed(lab, "run", file).seconds) for _ in range(repeats + 1)]
    plain, ours = map(statistics.median, zip(*turns[1:], strict=True))
    measured = f"{ours:.1f} s, {ours / plain:.1f} times {plain:.1f} s"
    return [Row("A no-op run on Kubernetes, beside a plain `kubectl` Job", measured)]


def _plain(kubectl):
    began = time.monotonic()
    kubectl("apply", "-f-", input=json.dumps(_JOB))
    kubectl("wait", "--for=condition=Complete", "job/plain", "--timeout=5m")
    kubectl("delete", "job/plain", "--cascade=foreground")
    return time.monotonic() - began
