import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbtide.deployments.alerts import HIGHEST_MIN, AlertError, read


def demands(body, event=None):
    reading = read(json.dumps(body).encode(), event)
    return [(alert.event, alert.payload.get("min")) for alert in reading.alerts], reading.faults


def firing(status="firing", annotations=None, **labels):
    return {"status": status, "labels": labels, "annotations": annotations}


def incident(state="open", **labels):
    return {"incident": {"state": state, "policy_name": "Queue deep", "policy_user_labels": labels}}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"event": "a.b"}, [("a.b", None)]),
        ({"event": "a.b", "min": " 4.0"}, [("a.b", 4)]),
        ({"event": "a.b", "payload": {"min": 4}}, [("a.b", 4)]),
        ({"event": "a.b", "status": "resolved"}, []),
        ({"alerts": [firing(alertname="Deep")]}, [("Deep", None)]),
        ({"alerts": [firing(alertname="Deep", event="a.b", min="2")]}, [("a.b", 2)]),
        ({"alerts": [firing(event="a.b", min="2", annotations={"min": "7"})]}, [("a.b", 7)]),
        ({"alerts": [firing("resolved", event="a", min="9"), firing(event="a")]}, [("a", None)]),
        ({"alerts": [firing(event="a", min=m) for m in "232" * 10]}, [("a", 2), ("a", 3)]),
        (incident(), [("Queue-deep", None)]),
        (incident(event="queue_deep", min="3"), [("queue_deep", 3)]),
        (incident("closed", min="3"), []),
    ],
)
def test_each_senders_body_gives_its_distinct_demands(body, expected):
    assert demands(body) == (expected, [])


def test_the_url_names_the_event_and_a_byte_order_mark_is_no_fault():
    assert demands(incident(event="other", min="3"), "a.b") == ([("a.b", 3)], [])
    assert read(b'\xef\xbb\xbf{"event": "a"}').alerts[0].event == "a"


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ({}, "names no event"),
        ({"event": "two words"}, "not an event's name"),
        ({"event": "prefect.flow-run.Crashed"}, "would pass for"),
        ({"event": "ebbtide.promoted"}, "would pass for"),
        *(({"event": "a", "min": floor}, "whole number") for floor in (0, -1, 2.5, True, 10**9)),
    ],
)
def test_a_bad_alert_is_named_and_the_rest_of_its_batch_counts(labels, words):
    found, (fault,) = demands({"alerts": [firing(**labels), firing(event="good")]})
    assert (found, words in fault) == ([("good", None)], True)


@pytest.mark.parametrize(
    "body",
    [
        *(b"", b"[]", b"\xff\xfe\xfd", b"[" * 100_000, b'{"alerts": 1}', b'{"alerts": [1]}'),
        *(b'{"event": "a", "x": %s}' % value for value in (b"NaN", b"1e999", b'"\\ud800"')),
    ],
    ids=lambda body: repr(body[:30]),
)
def test_a_malformed_body_is_refused(body):
    with pytest.raises(AlertError, match=r"JSON|list"):
        read(body)


_KEYS = "alerts incident labels annotations policy_user_labels payload event min status state"
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(_KEYS.split()), inner),
    max_leaves=10,
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(_JSON)
def test_any_json_is_refused_or_gives_sound_demands(body):
    with contextlib.suppress(AlertError):
        for event, floor in demands(body, "a.b")[0]:
            assert event == "a.b"
            assert floor is None or 1 <= floor <= HIGHEST_MIN
