"""A second run on the struck run's network. It must succeed, whatever becomes of that one."""

import contextlib
from pathlib import Path

from ebbtide.tests.support.gated import GatedJob
from ebbtide.tests.support.lab import Lab

KINDS = {"gcp-shared": "gcp", "oci-shared": "oci"}
# The struck run makes these as it joins the neighbour's network. It makes the others first, or
# deletes them last, and the neighbour arrives at that moment.
JOINING = {
    "gcp-shared": ["subnetwork:Subnetwork", "firewall:Firewall"],
    "oci-shared": [":NetworkSecurityGroup"],
}


class Neighbour:
    def __init__(self, lab, trial):
        """Its processes are not the lab's, so that no blow hits them."""
        self._trial, self._run, cloud = trial, None, KINDS[trial.cloud]
        self.lab = Lab(
            lab.folder / "neighbour",
            {k: v for k, v in lab.env.items() if k != "LAB_FOLDER"},
            fork=lab.fork,
        )
        self.lab.home = lab.home
        self._job = GatedJob(self.lab, cloud, name="neighbour")
        # In a region of its own, so that the struck run has to extend the network.
        self._changes = ["--set", "resources.regions=[us-east4]"] if cloud == "gcp" else []

    def arrive_if_first(self):
        if self._trial.moment[1] in JOINING[self._trial.cloud]:
            self.arrive()
            self._run.until_printed("waiting")

    def arrive(self):
        self._run = self._run or self.lab.start("run", self._job.spec, "--json", *self._changes)

    def finish(self):
        self._job.open()
        summary = self._run.wait().json
        assert Path(summary["outputs"], "results/first.txt").exists(), summary
        assert summary["outcome"] == "succeeded", summary
        return summary


@contextlib.contextmanager
def neighbour_of(lab, trial):
    """None for a trial that has none. A full disk would strike the neighbour too."""
    if trial.cloud not in KINDS or trial.blow == "full-disk":
        yield None
        return
    lab.left()  # the simulator is the lab's process
    neighbour = Neighbour(lab, trial)
    with contextlib.closing(neighbour.lab):
        neighbour.arrive_if_first()
        yield neighbour
