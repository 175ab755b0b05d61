"""A job's downloads, with fakes in place of the bucket and the registry."""

import threading
from types import SimpleNamespace

import pytest

from ebbtide.jobs.supervisor.buckets import Buckets
from ebbtide.jobs.supervisor.locations import StorageError
from ebbtide.jobs.supervisor.preparation import bring_all


@pytest.fixture
def buckets_with(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))

    def make(inputs, transfer):
        job = {"storage": None, "restore": ["gs://b"], "checkpoints": "state"}
        job |= {"inputs": dict.fromkeys(inputs), "access_patience": -1}
        made = Buckets(job, {}, SimpleNamespace(note=print))
        monkeypatch.setattr(made, "_download", lambda name, _: transfer(name))
        monkeypatch.setattr(made, "_restore", lambda: transfer("state"))
        return made

    return make


def test_the_inputs_the_checkpoint_and_the_image_come_at_the_same_time(buckets_with):
    everyone, arrived = threading.Barrier(4, timeout=60), []

    def transfer(name):
        everyone.wait()
        arrived.append(name)

    launcher = SimpleNamespace(download=lambda _: transfer("image"))
    bring_all(buckets_with(["data", "labels"], transfer), launcher, lambda _: None)
    assert sorted(arrived) == ["data", "image", "labels", "state"]


def test_paths_inside_each_other_come_in_order_with_the_checkpoint_last(buckets_with):
    arrived = []
    (work,) = buckets_with(["state/first", "data"], arrived.append).downloads(lambda _: None)
    work()
    assert arrived == ["state/first", "data", "state"]


def test_the_first_failure_is_reported_and_stops_a_long_pull(buckets_with):
    def transfer(name):
        raise StorageError(f"there is no {name}")

    def pull_for_ever(pause):
        while True:
            pause(0.01)

    buckets = buckets_with([], transfer)
    with pytest.raises(StorageError, match="there is no state"):
        bring_all(buckets, SimpleNamespace(download=pull_for_ever), lambda _: None)
    assert not buckets.abort.is_set(), "the results must still be saved"
