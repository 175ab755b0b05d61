"""One trial: start a run, strike it at a chosen moment, and see what the guards leave."""

import contextlib
import itertools
import random
import secrets
import time
from dataclasses import dataclass

from ebbtide.tests.chaos import checkpoints, full_disk, groups, neighbours, pods, software
from ebbtide.tests.chaos.blows import (
    BLOWS,
    CANCELS,
    HOST_FAULTS,
    KILLS,
    TERMINAL_FAULTS,
    is_left_pending,
)
from ebbtide.tests.support import serving
from ebbtide.tests.support.clouds import traces, write_job
from ebbtide.tests.support.lab import until
from ebbtide.tests.support.terminal import Terminal

_QUICK = {"grace": "1s", "stop_timeout": "2s"}
JOB_MOMENTS = ["Run job-", "Trying ", "✓ connect", "✓ upload", "working", "✓ run", "✓ collect"]

_GCP = ["network:Network", "subnetwork:Subnetwork", "firewall:Firewall", "instance:Instance"]
_OCI_NETWORK = ["vcn:Vcn", "routeTable:RouteTable", "subnet:Subnet"]
_OCI_POOL = [":InstanceConfiguration", ":InstancePool", ":AutoScalingConfiguration"]
TYPES = {
    "gcp": _GCP,
    "oci": [*_OCI_NETWORK, "instance:Instance"],
    "oci-pool": ["subnet:Subnet", *_OCI_POOL],
    "gcp-shared": ["network:Network", *neighbours.JOINING["gcp-shared"]],
    "oci-shared": ["vcn:Vcn", *neighbours.JOINING["oci-shared"]],
    "databricks": [":InstancePool", ":Cluster", ":Volume"],
    "recovery": ["instance:Instance"],
    "sweep": ["network:Network", "instance:Instance"],
    "pipeline": ["instance:Instance", "vcn:Vcn"],
    "container": [],
    "mount": [":BucketIAMMember"],
    "gke": [":RouterNat", ":Cluster", ":NodePool", ":Bucket", ":Service", ":Deployment"],
    "pods": [":Job", ":Service"],
    "gke-pods": [":Cluster", ":NodePool", ":BucketIAMMember", ":Job"],
}
ON_A_CLUSTER = ("gke", *pods.KINDS)
WITHOUT_A_CLUSTER = tuple(cloud for cloud in TYPES if cloud not in ON_A_CLUSTER)
WITHOUT_ROOT = tuple(cloud for cloud in WITHOUT_A_CLUSTER if cloud not in software.KINDS)
_PRINTED = {
    "gcp": JOB_MOMENTS,
    "gcp-shared": [],
    "oci-shared": [],
    "recovery": ["Going on with a new attempt", "Restored the checkpoint", "✓ run"],
    "sweep": [],
    "pipeline": [],
    "container": ["✓ upload", "Pulled ", "working", "✓ run"],
    "mount": ["Mounted ", "working"],
    "gke": ["as a canary", "✓ stable deployment", "✓ collect"],
    "pods": ["✓ job", "✓ start the pods", "✓ upload", "working", "✓ run", "✓ collect"],
    "gke-pods": ["working", "✓ collect"],
}
# A group shows no job's output, so these count the jobs that have saved their checkpoint.
_SAVED = {"sweep": ["1", "3"], "pipeline": ["1", "2"]}
# No volume is ever deleted. A Deployment or a Job, with what it owns, goes before Pulumi comes.
_NEVER = [("delete", ":Volume"), ("delete", ":Deployment"), ("delete", ":Job")]
# With a neighbour, its subnet stays when the struck run leaves.
_NOT_THERE = [("gcp-shared", "delete", _GCP[1]), ("pods", "delete", ":Service")]

# Each moment gets one blow of every family before it gets a second of any.
FAMILIES = [["INT"], ["TERM"], [*KILLS], [*TERMINAL_FAULTS, *HOST_FAULTS]]
SIGNALS = (*CANCELS, *KILLS)


@dataclass(frozen=True)
class Trial:
    cloud: str
    moment: tuple[str, str]
    """`create` or `delete` with a type, `printed` with some output, or `saved` with a count."""
    blow: str
    linger: float
    """Seconds between the moment and the blow."""

    def __str__(self):
        return f"{self.cloud}: {self.blow} at {' '.join(self.moment).strip()} +{self.linger:.2f}s"


def moments(clouds):
    for cloud in clouds:
        calls = [(op, kind) for op in ("create", "delete") for kind in TYPES[cloud]]
        printed = _PRINTED.get(cloud, ["✓ upload", "working"])
        saved = [("saved", count) for count in _SAVED.get(cloud, [])]
        for moment in [*calls, *(("printed", text) for text in printed), *saved]:
            if moment not in _NEVER and (cloud, *moment) not in _NOT_THERE:
                yield cloud, moment


def draw(seed, count, clouds=WITHOUT_ROOT, blows=SIGNALS):
    """Every moment gets its turn before any gets another, each time with another blow."""
    chance = random.Random(seed)
    every = list(moments(clouds))
    shuffled = chance.sample(every, k=len(every))
    families = [kept for family in FAMILIES if (kept := [b for b in family if b in blows])]
    rounds = []
    for at in range(len(shuffled)):
        first = [family[at % len(family)] for family in families]
        others = [blow for blow in blows if blow not in first]
        rounds.append([*chance.sample(first, k=len(first)), *chance.sample(others, k=len(others))])
    return [
        Trial(*shuffled[at], rounds[at][turn % len(blows)], chance.choice([0, chance.random() / 3]))
        for turn, at in itertools.islice(
            itertools.product(range(count), range(len(shuffled))), count
        )
    ]


def run_trial(lab, trial, cluster=None, models=None, podman=None):
    """Returns the run's summary. Fails if anything is left, or a checkpoint is lost.

    The summary gains `checkpoints`: how many were saved, and fetched again.
    """
    if trial.blow == "full-disk":
        return full_disk.call_on_small_disk(lab, _run_in_terminal, trial, cluster, models, podman)
    return _run_in_terminal(lab, trial, cluster, models, podman)


def _run_in_terminal(lab, trial, *rigs):
    with contextlib.closing(Terminal()) as terminal, neighbours.neighbour_of(lab, trial) as other:
        try:
            return _run(lab, trial, terminal, other, *rigs)
        except AssertionError as error:
            error.add_note(f"{trial}\n{terminal.text[-6000:]}")
            raise


def _run(lab, trial, terminal, neighbour, cluster, models, podman):
    spec, check_cluster = _write_spec(lab, trial.cloud, cluster, models, podman)
    run = _start_until(trial, lab, spec, terminal)
    if neighbour:
        neighbour.arrive()
    time.sleep(trial.linger)
    BLOWS[trial.blow](lab, run, terminal)
    until(lambda: not lab.watchdogs() or is_left_pending(lab), "the watchdog to finish", every=0.5)
    if "watchdog" in trial.blow:
        until(lambda: _reap(lab), "reap to act", every=0.5)
    if neighbour:
        last = neighbour.finish()
        assert last["cleanup"] == "clean" or _only_doubts(last), last
    summary = lab.status("job")
    if check_cluster:
        check_cluster()
        # The simulator notices within seconds what was deleted in the cluster itself.
        until(lambda: not any("kubernetes:" in each for each in traces(lab)), timeout=30, every=1)
    assert traces(lab) == [], summary
    assert summary["cleanup"] == "clean" or _only_doubts(summary), summary
    if trial.blow in TERMINAL_FAULTS:
        assert summary["outcome"] == "succeeded", summary
    elif trial.moment[0] == "create" and trial.blow in SIGNALS:
        assert summary["outcome"] == ("interrupted" if "KILL" in trial.blow else "cancelled")
    assert not any(machine["running"] for machine in lab.sim.machines())
    if trial.cloud in software.KINDS:
        software.check(lab, trial.cloud, podman)
    return summary | {"checkpoints": checkpoints.check(lab, summary, terminal.text)}


def _write_spec(lab, kind, cluster, models, podman):
    """Returns the spec, and for pods a check of their namespace."""
    fields = _QUICK | checkpoints.fields(lab)
    if kind == "gke":
        return _smoke_test(lab, cluster, models), None
    if kind in pods.KINDS:
        return pods.write_spec(lab, kind, cluster, checkpoints.job(lab), **fields)
    if kind in software.KINDS:
        return software.write_spec(lab, kind, podman, **fields), None
    if kind in groups.KINDS:
        return groups.write_spec(lab, kind, **fields), None
    if kind == "recovery":
        return write_job(lab, "gcp", checkpoints.job(lab, 600), **fields), None
    if kind == "databricks":  # which takes no snapshots
        source = "import time; print('working', flush=True); time.sleep(1.5)"
        return write_job(lab, kind, source, **_QUICK), None
    return write_job(lab, neighbours.KINDS.get(kind, kind), checkpoints.job(lab), **fields), None


def _start_until(trial, lab, spec, terminal):
    """Starts the run, and returns it at the trial's moment."""
    sim, (kind, what) = lab.sim, trial.moment
    earlier, shown = len(sim.calls()), 0
    if kind in ("create", "delete"):
        sim.fault(f"slow-{kind}", seconds=2)
    run = lab.start("run", spec, output=terminal.device)
    if trial.cloud == "recovery":
        run.until(lambda: checkpoints.marks(lab), "the first save")
        earlier, shown = len(sim.calls()), len(terminal.text)
        sim.preempt()

    def reached():
        if kind == "printed":
            return what in terminal.text[shown:]
        if kind == "saved":
            return len(checkpoints.marks(lab)) >= int(what)
        calls = sim.calls()[earlier:]
        return any(call["op"] == kind and call["type"].endswith(what) for call in calls)

    run.until(reached, str(trial), every=0.02 if kind == "printed" else 0.05)
    return run


def _smoke_test(lab, cluster, models):
    lab.env["EBBTIDE_SIM_KUBECONFIG"] = str(cluster.kubeconfig)
    resources = serving.GKE | {"namespace": f"chaos-{secrets.token_hex(3)}"}
    return serving.write_spec(lab, models, "job", resources, teardown="always", expose="internal")


def _reap(lab):
    entries = lab.ebbtide("reap", "--json", code=None).json
    return not any("due in" in entry["why"] for entry in entries)


def _only_doubts(summary):
    """A create that was cut off before it arrived keeps a run pending until its timeout."""
    return bool(summary["standing"]) and all("may yet appear" in s for s in summary["standing"])
