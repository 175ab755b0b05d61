"""Which notifications are written, and how often. No process is started to send them."""

import time

import pytest

from ebbtide.jobs.runner import JobError
from ebbtide.runs.ledger.records import ChargeRow
from ebbtide.runs.ledger.states import Cleanup, Outcome, Phase
from ebbtide.runs.lifecycle import finalize
from ebbtide.runs.reaper import conclude_pass
from ebbtide.runs.reporting import concerns, links, notifications, outbox, url_sender
from ebbtide.runs.reporting.listeners import Listener
from ebbtide.tests.support.receiver import SECRET

EVERY = ["failed", "budget", "idle", "expiring", "preempted", "rolled_back", "cleanup_pending"]
BILLING = ChargeRow(1, "run", "step", "gcp", 2.0, 1, 0, None)


@pytest.fixture
def deliver(ledger, receiver, configure, monkeypatch):
    monkeypatch.setattr(outbox, "start_sender", lambda *_: None)
    monkeypatch.setenv("HOOK", receiver.url)
    budgets = [{"usd": 10, "per": "month", "labels": {"team": "vision"}}]
    configure(notify=[{"url_from": "HOOK", "events": EVERY}], budgets=budgets)

    def deliver():
        receiver.messages.clear()
        outbox.deliver(ledger, "url", url_sender._send)
        return sorted(title.removeprefix("[simulated] ") for title in receiver.titles())

    return deliver


def test_each_pass_of_the_reaper_tells_only_what_is_new(
    ledger, begin, charge, deliver, monkeypatch
):
    now, run = ledger.db.now(), begin(labels={"team": "vision"})
    run.update(phase=Phase.CLEANING_UP, outcome=Outcome.SUCCEEDED, ended_at=now - 7200)
    run.update(phase=Phase.SETTLED, cleanup=Cleanup.KEPT)
    run.update_environment(expires_at=now + 600)
    charge(run, 8.5 * 3600, now - 1, now)
    monkeypatch.setattr(ledger, "open_charges", lambda _: [BILLING])
    conclude_pass(ledger)
    conclude_pass(ledger)
    budget = "The budget of $10 a month for team=vision is"
    assert deliver() == [
        f"{budget} 80% spent",
        f"{run.id} is idle",
        f"{run.id} will soon be torn down",
    ]
    charge(run, 2 * 3600, now - 1, now)
    conclude_pass(ledger)
    assert deliver() == [f"{budget} spent"]
    events = [message.to for message in outbox.due(ledger, "event").values()]
    assert sorted(events) == ["ebbtide.budget"] * 2 + ["ebbtide.expiring", "ebbtide.idle"]


def test_a_runs_events_are_told_once_and_a_trials_failure_is_left_to_its_group(begin, deliver):
    run, trial = begin(), begin()
    trial.update(parent=run.id)
    for name in ("failed", "failed", "succeeded", "provisioned", "rolled-back"):
        run.notifier.event(name, {"reason": "why"})
    trial.notifier.event("failed", {})
    assert deliver() == [f"{run.id} failed", f"{run.id} was rolled back"]
    run.update(ended_at=time.time())
    run.notifier.event("failed", {})
    assert deliver() == [f"{run.id} failed"], "a resumed run has failed again"


@pytest.mark.parametrize(
    ("url", "words"),
    [("", "HOOK is not set"), (f"what://{SECRET}", "no Apprise URL"), ("{}/refuse", "refused")],
)
def test_what_cannot_be_sent_is_shown_without_its_url_and_sent_later(
    ledger, receiver, deliver, monkeypatch, caplog, url, words
):
    monkeypatch.setenv("HOOK", url.format(receiver.url))
    notifications.notify(ledger, "budget", "once", "why", title="a title")
    assert deliver() == []
    (concern,) = concerns.find_concerns(ledger, [], [], time.time())
    assert words in concern.text
    assert SECRET not in f"{concern} {caplog.text} {ledger.facts('outbox')}"
    monkeypatch.setenv("HOOK", receiver.url)
    assert deliver() == []
    monkeypatch.setattr(outbox, "_RETRY_SECONDS", 0)
    assert (deliver(), deliver()) == (["a title"], [])


def test_an_outcome_is_announced_once_however_often_the_teardown_is_tried(begin):
    run, heard = begin(), []
    listener = Listener()
    listener.event = lambda name, _: heard.append(name)
    run.listeners.add(listener)
    finalize.finalize_run(run, JobError("it broke"))
    run.update(phase=Phase.CLEANING_UP)
    finalize.finalize_orphaned(run)
    run.listeners.flush()
    assert heard == ["failed"]


def test_a_page_on_loopback_does_not_replace_the_teams_link(ledger):
    for url in ("http://127.0.0.1:1", "http://worker:4281", "http://127.0.0.1:2"):
        links.note_overview(ledger, url)
    assert links.overview(ledger, "job-x") == "http://worker:4281/runs/job-x"


def test_a_message_whose_sender_died_is_sent_once_its_claim_expires(ledger, deliver, monkeypatch):
    def die(_):
        raise SystemExit

    notifications.notify(ledger, "budget", "once", "why", title="a title")
    outbox.deliver(ledger, "url", die)
    assert deliver() == []
    monkeypatch.setattr(outbox, "_CLAIM_SECONDS", -1)
    assert (deliver(), deliver()) == (["a title"], [])
    assert ledger.facts("sending") == {}


@pytest.mark.parametrize("fails", [False, True])
def test_senders_that_saw_the_same_message_try_it_once(ledger, deliver, monkeypatch, fails):
    notifications.notify(ledger, "budget", "once", "why", title="a title")
    seen, sent = outbox.due(ledger, "url"), []
    monkeypatch.setattr(outbox, "due", lambda *_: seen)

    def send(message):
        sent.append(message)
        outbox.deliver(ledger, "url", sent.append)
        if fails:
            raise outbox.DeliveryError("refused")

    outbox.deliver(ledger, "url", send)
    outbox.deliver(ledger, "url", sent.append)
    assert len(sent) == 1
