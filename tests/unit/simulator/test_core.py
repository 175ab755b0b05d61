import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbtide.simulator.errors import CloudError
from ebbtide.simulator.faults import Faults
from ebbtide.simulator.plugin import changed_paths
from ebbtide.simulator.store import Resource, Store

PLACES = ["gcp", "us-east4", "us-east4-a"]


def test_a_fault_strikes_only_its_place_and_only_so_often():
    faults = Faults()
    faults.add("stockout", where="US-EAST4", times=2)
    assert not faults.take("stockout", ["gcp", "us-east1", "us-east1-a"])
    assert not faults.take("quota", PLACES)
    assert [bool(faults.take("stockout", PLACES)) for _ in range(3)] == [True, True, False]


def test_seconds_ends_a_fault_unless_it_is_the_delay(monkeypatch):
    faults = Faults()
    faults.add("ssh-drop", seconds=600)
    faults.add("slow-create", seconds=600)
    assert faults.take("ssh-drop", PLACES)
    later = time.time() + 601
    monkeypatch.setattr(time, "time", lambda: later)
    assert not faults.take("ssh-drop", PLACES)
    assert faults.take("slow-create", PLACES)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"kind": "stock-out"}, "Use one of: .*stockout"),
        ({"kind": "flaky", "times": 0}, "times must"),
        ({"kind": "flaky", "seconds": float("nan")}, "seconds must"),
        ({"kind": "flaky", "where": ""}, "where must"),
    ],
)
def test_a_bad_fault_is_explained(arguments, words):
    with pytest.raises(CloudError, match=words):
        Faults().add(**arguments)


def test_state_and_calls_survive_a_restart(tmp_path):
    store = Store(tmp_path)
    thing = store.add(Resource("x:y:Z", "1", "one", labels={"a": "b"}))
    store.section("notes")["n"] = 1
    with pytest.raises(CloudError), store.call("delete", thing):
        raise CloudError("no")
    store.save()
    again = Store(tmp_path)
    assert [vars(resource) for resource in again.all()] == [vars(thing)]
    assert again.section("notes") == {"n": 1}
    (call,) = again.calls()
    assert call.keys() == {"time", "op", "type", "name", "location", "ok"}
    assert call["ok"] is False


def test_a_newer_format_is_not_overwritten(tmp_path):
    (tmp_path / "state.json").write_text('{"format": 2}')
    with pytest.raises(SystemExit, match="newer ebbtide"):
        Store(tmp_path)


values = st.recursive(
    st.none() | st.booleans() | st.sampled_from(["", "x", "y"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, database=None)
@given(values, values)
def test_a_diff_is_the_same_both_ways_and_empty_against_itself(old, new):
    assert set(changed_paths({"v": old}, {"v": new})) == set(changed_paths({"v": new}, {"v": old}))
    assert not list(changed_paths(old, old))
