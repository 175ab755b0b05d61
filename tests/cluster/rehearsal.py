"""What the demos on a cluster share: the cluster, a project folder, and the CLI."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ebbtide.tests.cluster import host
from ebbtide.tests.support.cluster import named_or_booted

_OWN = ("EBBTIDE_SIM_HOME", "EBBTIDE_SIM_LEDGER_URL", "EBBTIDE_SIM_BACKEND_URL")


class Rehearsal:
    def __init__(self, folder, kubectl):
        self.kubectl, self.project = kubectl, folder / "project"
        self.project.mkdir()
        self._env = {name: value for name, value in os.environ.items() if name not in _OWN} | {
            "EBBTIDE_HOME": str(folder / "home"),
            "EBBTIDE_SIMULATE": "1",
            "EBBTIDE_SIM_KUBECONFIG": str(kubectl.kubeconfig),
        }

    def ebbtide(self, *arguments, check=True):
        """Returns what the command printed. With `check`, its failure ends the demo."""
        command = [Path(sys.executable).with_name("ebbtide"), *arguments]
        done = subprocess.run(
            command, cwd=self.project, env=self._env, stdout=subprocess.PIPE, text=True
        )
        if check and done.returncode:
            sys.exit(f"`ebbtide {' '.join(arguments)}` exited {done.returncode}.\n{done.stdout}")
        return done.stdout

    def require_nothing_left(self):
        """A Databricks volume is the user's data, and is never deleted."""
        held = json.loads(self.ebbtide("sim", "resources", "--json"))
        if left := [found["name"] for found in held if not found["type"].endswith(":Volume")]:
            sys.exit(f"Still there: {', '.join(left)}")


@contextlib.contextmanager
def rehearsal(example, serves=True):
    with contextlib.ExitStack() as undo:
        folder = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="ebbtide-demo-")))
        say("Starting Kubernetes")
        try:
            kubectl = undo.enter_context(named_or_booted(folder / "cluster", serves))
        except host.ClusterError as error:
            sys.exit(str(error))
        made = Rehearsal(folder, kubectl)
        undo.callback(made.ebbtide, "stop", check=False)
        made.ebbtide("init", example)
        yield made


def say(text):
    print(f"\n== {text}", flush=True)
