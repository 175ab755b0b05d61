import math
import socket
import time
from datetime import UTC, datetime
from types import SimpleNamespace as Row

import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from ebbtide.infra import errors
from ebbtide.infra.engine.stack import seconds_until_stale
from ebbtide.infra.gcp.errors import RULES
from ebbtide.infra.inventory import Resource, ownership
from ebbtide.runs import registry
from ebbtide.runs.environment.step_store import name_prefix
from ebbtide.runs.guard import decide_cleanup
from ebbtide.runs.ledger.schema import charges
from ebbtide.runs.ledger.shared_state import unshared
from ebbtide.runs.ledger.spend import spend_by
from ebbtide.runs.lifecycle import limits
from ebbtide.runs.lifecycle.failover import CandidateIterator
from ebbtide.runs.lifecycle.outcomes import disposal
from ebbtide.runs.reaper import Reaper
from ebbtide.runs.reporting.logs import Lines, marked
from ebbtide.spec import from_dict

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "kind", "reach"),
    [
        (
            "The zone 'z' does not have enough resources available to fulfill the request.",
            errors.CapacityError,
            "zone",
        ),
        (
            "Quota 'NVIDIA_L4_GPUS' exceeded.  Limit: 0.0 in region us-east4.",
            errors.QuotaError,
            "region",
        ),
        ("Quota 'GPUS_ALL_REGIONS' exceeded.  Limit: 0.0 globally.", errors.QuotaError, "account"),
        ("Quota 'NETWORKS' exceeded.  Limit: 5.0 globally.", errors.QuotaError, "account"),
        (
            "Error 403: Quota exceeded for quota metric 'Queries' and limit 'Queries per minute'",
            errors.TransientError,
            "zone",
        ),
        (
            "Error 404: The resource 'zones/z/acceleratorTypes/nvidia-l4' was not found",
            errors.CapacityError,
            "zone",
        ),
        (
            "Error 400: The resource 'subnetworks/s' is not ready, resourceNotReady",
            errors.TransientError,
            "zone",
        ),
        ("Error 400: The network 'n' is already being used by 'f'", errors.ConflictError, "zone"),
        ("Error 403: Required 'compute.instances.create' permission", errors.AuthError, "account"),
        ("Error 400: Invalid value for field", errors.InvalidError, "zone"),
        ("read tcp: connection reset by peer", errors.NoAnswerError, "zone"),
        ("something never seen before", errors.CloudError, "zone"),
    ],
)
def test_gcp_errors_are_typed_by_their_remedy(text, kind, reach):
    error = errors.classify(text, RULES)
    assert (type(error), error.reach) == (kind, reach)
    assert str(error).startswith(text)


@pytest.mark.parametrize(
    ("reach", "following"),
    [
        ("zone", (0, "us-central1-b")),
        ("region", (0, "us-east4-a")),
        ("entry", (1, "us-central1-a")),
        ("account", (2, "us-central1-a")),
    ],
)
def test_a_refusal_rules_out_no_more_than_its_reach(ledger, reach, following):
    entry = {"cloud": "gcp", "project": "a", "accelerators": "L4:1"}
    resources = [entry | {"regions": ["us-central1", "us-east4"]}, entry, entry | {"project": "b"}]
    spec = from_dict({"name": "job", "run": "true", "resources": resources})
    candidates = CandidateIterator(
        spec,
        lambda name: registry.cloud(name, ledger.world),
        lambda cloud, entry, offer: [f"{offer.region}-a", f"{offer.region}-b"],
    )
    order = iter(candidates)
    candidates.rule_out(next(order), reach)
    second = next(order)
    assert (second.entry, second.location) == following


@seeded
@given(
    state=some.sampled_from(["live", "ending", "ended"]),
    phase=some.sampled_from(["working", "tidying", "settled"]),
    held=some.booleans(),
    cancel=some.booleans(),
    expires=some.sampled_from([None, 0, 5000]),
    now=some.sampled_from([1001, 1500, 1700, 9000]),
)
def test_a_guard_acts_exactly_when_it_should(state, phase, held, cancel, expires, now):
    holder = "elsewhere/1 1 a" if held else None
    environment = Row(state=state, holder=holder, heartbeat_at=1000, expires_at=expires)
    acts = (
        decide_cleanup(
            environment, Row(spec={}, phase=phase, cancel_asked=cancel, grace=600), now
        ).wait
        == 0
    )
    if state == "ended" or (held and now < 1060):
        assert not acts
    elif state == "ending" or phase == "tidying":
        assert acts
    elif phase == "working":
        assert acts == (cancel or now >= 1600)
    else:
        assert acts == (expires is not None and now >= expires)


@pytest.mark.parametrize(
    ("teardown", "kind", "outcome", "fault", "inherited", "expected"),
    [
        ("always", "train", "succeeded", None, False, "destroy"),
        ("on_success", "train", "succeeded", None, False, "destroy"),
        ("on_success", "train", "failed", "job", False, "keep"),
        ("never", "train", "failed", "provision", False, "destroy"),
        ("never", "train", "cancelled", None, False, "destroy"),
        ("never", "train", "cancelled", None, True, "undo"),
        ("never", "train", "interrupted", None, True, "undo"),
        ("never", "serve", "failed", "job", False, "destroy"),
        ("never", "serve", "failed", "job", True, "undo"),
    ],
)
def test_what_becomes_of_an_environment(teardown, kind, outcome, fault, inherited, expected):
    row = Row(kind=kind, outcome=outcome, fault=fault, inherited=inherited)
    assert disposal(row, teardown) == expected


def charge(ledger, run, usd_hour, hours_ago, until_hours_ago=None, machines=1):
    now = ledger.db.now()
    ended = None if until_hours_ago is None else now - until_hours_ago * 3600
    row = {
        "run_id": run.id,
        "step": "s",
        "cloud": "gcp",
        "usd_hour": usd_hour,
        "machines": machines,
    }
    ledger.db.write(
        charges.insert().values(**row, started_at=now - hours_ago * 3600, ended_at=ended)
    )


def test_limits_hold_over_all_attempts(ledger, begin):
    run = begin(max_cost=10, max_duration="6h")
    run.update(first_machine_at=ledger.db.now() - 3 * 3600)
    charge(ledger, run, 2, 3, 2)
    limit = limits.first_limit(ledger, run.id, run.spec)
    assert (limit.name, round((limit.at - time.time()) / 3600, 1)) == ("max_duration", 3)
    charge(ledger, run, 2, 1, machines=2)
    limit = limits.first_limit(ledger, run.id, run.spec)
    assert (limit.name, round((limit.at - time.time()) / 3600, 1)) == ("max_cost", 1)
    endless = begin(max_duration="forever")
    assert limits.first_limit(ledger, endless.id, endless.spec) is None
    assert limits.seconds_of_budget(ledger, endless.id, None) == math.inf


def test_a_kept_step_and_a_later_one_share_what_is_left_of_their_pipelines_budget(ledger, begin):
    pipeline = begin(max_cost=10)
    kept, later = begin(max_cost=10), begin(max_cost=8)
    for step in (kept, later):
        step.update(parent=pipeline.id)
    charge(ledger, kept, 1, 3)
    charge(ledger, later, 2, 0.5)
    hours = [limits.seconds_of_budget(ledger, r.id, r.spec.max_cost) / 3600 for r in (kept, later)]
    assert hours == pytest.approx([2, 2], abs=0.05)


def test_a_shared_ledger_needs_a_shared_backend_and_passphrase(ledger, monkeypatch):
    assert list(unshared(ledger.world)) == []
    monkeypatch.setenv("EBBTIDE_SIM_LEDGER_URL", "postgresql://localhost/team")
    assert [found.subject for found in unshared(ledger.world)] == ["Pulumi backend", "passphrase"]
    monkeypatch.setenv("EBBTIDE_SIM_BACKEND_URL", "file:///shared")
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "made-up")
    assert list(unshared(ledger.world)) == []


def test_cost_counts_what_stands_clips_to_since_and_never_calls_the_unknown_zero(ledger, begin):
    vision, speech = begin(labels={"team": "vision"}), begin(labels={"team": "speech"})
    charge(ledger, vision, 2, 10, 8)
    charge(ledger, vision, 3, 1)
    charge(ledger, speech, None, 2, 1)
    groups = {
        spend.group: spend for spend in spend_by(ledger, "team", ledger.db.now() - 9 * 3600)[0]
    }
    assert (round(groups["vision"].usd, 1), groups["vision"].standing) == (5, True)
    assert (groups["speech"].usd, groups["speech"].standing) == (None, False)


def test_another_hosts_lock_is_respected_until_the_timeout():
    def refusal(host, seconds_ago):
        when = datetime.fromtimestamp(time.time() - seconds_ago, UTC)
        return f"locked by 1 lock(s).\n  a.json: created by me@{host} (pid 7) at {when:%FT%TZ}"

    assert seconds_until_stale(refusal(socket.gethostname(), 1), time.time(), 1200) == 0
    assert seconds_until_stale(refusal("elsewhere", 100), time.time(), 1200) > 1000
    assert seconds_until_stale(refusal("elsewhere", 1300), time.time(), 1200) < 0
    assert seconds_until_stale("another update is in progress", time.time(), 1200) > 1000


class Listing:
    def __init__(self, *resources):
        self.held = list(resources)

    def resources(self):
        return list(self.held)

    def delete(self, resource):
        self.held.remove(resource)


def test_the_sweep_deletes_only_what_is_ours_and_over(ledger, begin):
    live, ended = begin(), begin()
    ended.update_environment(state="ending")
    ended.update_environment(state="ended")
    ended.release()
    ours, past, future = ledger.installation, time.time() - 60, time.time() + 600
    owners = {
        "live-but-expired": (ours, live.id, past),
        "ended": (ours, ended.id, future),
        "unknown-expired": (ours, "lost-1", past),
        "unknown-early": (ours, "lost-2", future),
        "unknown-kept": (ours, "lost-3", None),
        "foreign-expired": ("iother", "lost-4", past),
    }
    listing = Listing(*(Resource("vm", n, n, labels=ownership(*o)) for n, o in owners.items()))
    Reaper(ledger, dry_run=True).sweep(listing)
    assert len(listing.held) == len(owners)
    Reaper(ledger).sweep(listing)
    assert set(owners) - {found.name for found in listing.held} == {"ended", "unknown-expired"}


@seeded
@given(some.from_regex(r"[a-z]([a-z0-9-]{0,38}[a-z0-9])?", fullmatch=True), some.integers(1, 99))
def test_a_steps_name_fits_every_cloud_and_claims_only_its_own_resources(name, number):
    step = f"{name_prefix(f'{name}-bcdfgh')}-{number}"
    assert len(step) <= 30
    assert Resource("vm", f"{step}-0", "").named_after(step)
    assert not Resource("vm", f"{step}0-0", "").named_after(step)


def test_no_resource_is_named_like_google():
    assert name_prefix("google-g00gle-bcdfgh") == "ebb-ggle-ggle-bcdfgh"


@seeded
@given(some.lists(some.binary(max_size=40) | some.just(b"\n"), max_size=20))
def test_marking_lines_by_rank_loses_nothing_however_the_stream_is_cut(pieces):
    lines = Lines()
    shown = b"".join(marked(lines.feed(piece), 3) for piece in pieces) + marked(lines.flush(), 3)
    whole = b"".join(pieces)
    expected = whole.removesuffix(b"\n").split(b"\n") if whole else []
    assert shown == b"".join(b"[rank 3] " + line + b"\n" for line in expected)
