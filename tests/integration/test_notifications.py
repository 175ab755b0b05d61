"""A webhook hears of a failure, a leak and a spent budget, once each."""

import signal

from ebbtide.tests.support.clouds import traces, write_job
from ebbtide.tests.support.deployed import Server
from ebbtide.tests.support.gated import GatedJob
from ebbtide.tests.support.lab import until
from ebbtide.tests.support.receiver import SECRET


def until_sent(lab):
    senders = ("ebbtide.runs.reporting.url_sender", "ebbtide.tasks._support.notifications")
    until(lambda: not any(map(lab.processes, senders)), "the senders to end", every=0.5)


def events_of(server, name, run_id):
    return [found for found in server.events(name) if found["payload"].get("run") == run_id]


def test_a_failure_is_told_once_and_a_receiver_that_hangs_delays_nothing(
    lab, receiver, prefect_env
):
    server = Server(prefect_env)
    lab.python(f"""
        from prefect.blocks.notifications import CustomWebhookNotificationBlock as Hook
        body = {{"title": "block: {{{{subject}}}}"}}
        hook = Hook(name="hook", url="http://{receiver.address}", json_data=body)
        hook.save("team", overwrite=True)
    """)
    lab.env |= {"HOOK": receiver.url, "STUCK": f"{receiver.url}/hang?rto=600"}
    lab.configure(
        notify=[{"url_from": "STUCK"}, {"url_from": "HOOK"}, {"block": "custom-webhook/team"}]
    )
    result = lab.ebbtide("run", write_job(lab, "gcp", "raise ValueError('bad')"), "--json", code=1)
    run = result.json
    until(lambda: len(receiver.messages) == 2 and receiver.hanging, "the messages")
    assert lab.processes("ebbtide.runs.reporting.url_sender"), "the run has ended without it"
    lab.ebbtide("reap")

    title = f"[simulated] {run['id']} failed"
    assert (receiver.titles().count(title), len(receiver.hanging)) == (1, 1)
    assert sorted(receiver.titles()) == [title, f"block: {title}"]
    (text,) = (each["message"] for each in receiver.messages if each["title"] == title)
    for words in ("run exited 1", "Estimated cost: $0.", run["flow_run"]):
        assert words in text
    assert len(until(lambda: events_of(server, "ebbtide.failed", run["id"]), every=1)) == 1
    stored = [path.read_bytes() for path in (lab.home / "simulated").rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in each for each in [*stored, result.text.encode()])


def test_the_watchdog_tells_of_a_cleanup_that_stays_pending(lab, receiver, prefect_env):
    server = Server(prefect_env)
    lab.env["HOOK"] = receiver.url
    lab.configure(notify={"url_from": "HOOK", "events": "cleanup_pending"})
    run = lab.start("run", GatedJob(lab, grace="1s").spec)
    run.until_printed("waiting")
    lab.sim.fault("delete-fails")
    run.signal(signal.SIGKILL)
    until(lambda: receiver.messages, "the message", every=0.5)
    lab.ebbtide("reap", code=4)
    until_sent(lab)

    (message,), summary = receiver.messages, lab.status("job")
    assert message["title"] == f"[simulated] {summary['id']} may still be billing"
    assert f"an hour\nTo end it: ebbtide down {summary['id']} --simulate" in message["message"]
    lab.sim.clear_faults()
    lab.python("from ebbtide.flows import reap; reap()")
    assert traces(lab) == []
    until(lambda: events_of(server, "ebbtide.cleanup-pending", summary["id"]), every=1)
    query = {"flow_runs": {"id": {"any_": [summary["flow_run"]]}}}
    cards = [found["description"] for found in server.ask("POST", "/artifacts/filter", query)]
    assert any("interrupted (simulated), cleanup clean" in card for card in cards)


def test_a_budget_stops_a_job_in_time_and_then_refuses_the_next(lab, receiver):
    lab.env["HOOK"] = receiver.url
    job = GatedJob(lab, stop_timeout="20s")
    lab.configure(
        notify={"url_from": "HOOK", "events": "budget"}, budgets={"usd": 9, "per": "month"}
    )
    run = lab.start("run", job.spec, "--json")
    run.until_printed("waiting")
    now = lab.ebbtide("cost", "--json").json
    assert now["budgets"][0]["reserved_usd"] > 0
    usd = now["month_usd"] + now["usd_per_hour"] / 60
    lab.configure(
        notify={"url_from": "HOOK", "events": "budget"}, budgets={"usd": usd, "per": "month"}
    )
    summary = run.wait(1).json

    assert (summary["reason"], summary["cleanup"]) == ("budget was reached", "clean")
    assert summary["outputs"] and summary["cost_usd"] <= usd
    refused = lab.ebbtide("run", job.spec, "--json", code=2).json
    assert "It starts again on" in refused["reason"]
    assert (len(lab.calls("create")), traces(lab)) == (1, [])
    until(lambda: any("refused by a budget" in title for title in receiver.titles()))
