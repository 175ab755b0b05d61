"""The overview page and its metrics, in this process."""

import re

import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

from ebbtide.deployments.overview import charts
from ebbtide.deployments.overview.app import create_app
from ebbtide.runs.ledger.records import ChargeRow
from ebbtide.runs.ledger.spend import DAY, DaySpend
from ebbtide.runs.reporting import concerns
from ebbtide.runs.reporting.billing import read_billing
from ebbtide.runs.reporting.logs import log_path
from ebbtide.runs.reporting.usage import usage_facts

MARKUP = '"><script>alert(1)</script>'


@pytest.fixture
def page(ledger):
    with TestClient(create_app(ledger, "lead:made-up")) as client:
        client.auth = ("lead", "made-up")
        yield client


@pytest.mark.parametrize("path", ["/", "/runs/any", "/metrics", "/static/style.css", "/other"])
@pytest.mark.parametrize("login", [None, ("lead", "wrong"), ("lead", ""), ("l\xe9ad", "made-up")])
def test_there_is_no_answer_without_the_login(page, path, login):
    answer = page.get(path, auth=login)
    assert (answer.status_code, answer.text) == (401, "Log in as you do to Prefect.")


def test_an_empty_ledger_says_what_will_appear(page):
    text = page.get("/").text
    for words in ("Nothing is billing", "No runs yet", "No spend", "None is set", "Simulated"):
        assert words in text
    assert not re.search("https?://", text)
    assert (page.get("/runs/any").status_code, page.post("/").status_code) == (404, 405)


def test_users_text_stays_text(ledger, page, begin, charge, configure):
    run = begin()
    run.update(labels={MARKUP: MARKUP}, reason=MARKUP, standing=[MARKUP])
    run.lease.write(ledger.db.fact_update(f"run {run.id}", "link", "javascript:alert(1)"))
    charge(run, 1, ledger.db.now() - 60)
    configure(budgets=[{"usd": 0.001, "per": "month", "labels": {MARKUP: MARKUP}}])
    (log := log_path(ledger.world, run.id, 1, 0)).parent.mkdir(parents=True)
    log.write_text(MARKUP)
    for text in (page.get("/", params={"by": MARKUP}).text, page.get(f"/runs/{run.id}").text):
        assert "&lt;script&gt;alert" in text
        assert "<script>alert" not in text and "javascript:" not in text
    families = {
        each.name: each for each in text_string_to_metric_families(page.get("/metrics").text)
    }
    assert MARKUP in families["ebbtide_budget_usd"].samples[0].labels["budget"]


@pytest.mark.parametrize(("uses", "is_idle"), [([90, 0, 0], True), ([0, 0, 90, 0], False)])
def test_a_job_is_idle_once_its_gpus_have_been_for_long(ledger, begin, monkeypatch, uses, is_idle):
    run, now = begin(), ledger.db.now()
    samples = [[now + 600 * n, 600, [use], [0], 0, 0, 0] for n, use in enumerate(uses)]
    totals = {"gpu_seconds": 1, "gpu_percent_seconds": 1, "idle_seconds": 1}
    facts = usage_facts(run.id, (1, 1, 0), {"samples": samples, "totals": totals})
    run.lease.write(*(ledger.db.fact_update(*fact) for fact in facts))
    monkeypatch.setattr(ledger, "open_charges", lambda _: [ChargeRow(1, "", "", "", 2, 1, 0, None)])
    found = concerns.find_concerns(ledger, read_billing(ledger), [], now)
    assert [each.kind for each in found] == ["idle"] * is_idle + ["reaper"]


def test_the_chart_shows_every_dollar_however_many_groups_there_are():
    spend = [DaySpend(DAY * (100 - n % 3), f"user{n}", {}, n + 1) for n in range(9)]
    chart = charts.spend_chart(spend, "user", 100.5 * DAY)
    assert [group.title for group in chart.groups][::5] == ["user8", "4 more"]
    assert sum(bar.usd for bar in chart.bars) == sum(group.usd for group in chart.groups) == 45
    assert sum(bar.height for bar in chart.bars) == pytest.approx(45 / chart.top * 100)
    assert min(bar.y for bar in chart.bars) >= 0
