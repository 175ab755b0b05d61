"""The overview page in Chromium, and its metrics in Prometheus, over a team's untidy afternoon."""

import contextlib
import itertools
import json
import random
import re
import shlex
import signal
import sqlite3
import time
import urllib.error

import pytest
from playwright.sync_api import expect

from ebbtide.infra.local.daemon import direct
from ebbtide.runs.ledger.queries import new_id
from ebbtide.tests.support.browser import PATIENCE, chromium, photograph
from ebbtide.tests.support.clouds import RESOURCES
from ebbtide.tests.support.lab import GCP
from ebbtide.tests.support.ports import free_port

MARKUP = "<img src=x onerror=\"document.title='broken'\">"


def write(lab, name, run, team, resources=GCP, **fields):
    given = {"name": name, "resources": resources, "run": json.dumps(run)}
    given |= {"labels": f"{{team: {team}}}"} | fields
    return lab.spec("".join(f"{key}: {value}\n" for key, value in given.items()), f"{name}.yaml")


def arrange(lab):
    """A kept pool, an idle machine, a pending cleanup and a running job, with some history."""
    lab.configure(
        budgets=[
            {"usd": 5000, "per": "month"},
            {"usd": 200, "per": "day", "labels": {"team": "vision"}},
        ]
    )
    kept = {"teardown": "never", "keep_for": "8h"}
    pool = RESOURCES["oci-pool"].replace("min: 1", "min: 2")
    waits = f"echo {shlex.quote(MARKUP)}; echo training; sleep 900"
    others = [
        lab.start("run", write(lab, "actors", "true", "agents", pool, **kept)),
        lab.start("run", write(lab, "notebook", "true", "speech", **kept)),
    ]
    running = lab.start("run", write(lab, "finetune", waits, "vision"))
    for run in others:
        run.wait(0)
    running.until_printed("training")
    lab.sim.fault("delete-fails")
    lab.ebbtide("run", write(lab, "evaluate", "true", "vision"), code=4)
    with (
        contextlib.closing(sqlite3.connect(lab.home / "simulated/ledger.db", 60)) as ledger,
        ledger,
    ):
        earlier = "created_at = created_at - 11000, ended_at = ended_at - 10800"
        ledger.execute(f"update runs set {earlier} where name = 'notebook'")
        add_history(ledger)


def add_history(ledger):
    """Copies of three of the runs, as if each had run and ended on each of the last 30 days."""
    chance = random.Random(1)
    for days, name in itertools.product(range(1, 31), ("actors", "notebook", "evaluate")):
        ledger.execute(
            "create temp table copy as select * from runs where name = ? limit 1", [name]
        )
        began, id = time.time() - days * 86400, new_id(name)
        ended = began + chance.uniform(1, 9) * 3600
        ledger.execute(
            "update copy set id = ?, created_at = ?, ended_at = ?, phase = 'settled', "
            "cleanup = 'clean', standing = '[]'",
            [id, began, ended],
        )
        ledger.execute("insert into runs select * from copy")
        ledger.execute("drop table copy")
        ledger.execute(
            "insert into facts select ?, key, value from facts where key = 'user' limit 1",
            [f"run {id}"],
        )
        ledger.execute(
            "insert into charges (run_id, step, cloud, usd_hour, machines, started_at, ended_at) "
            "values (?, 'earlier', 'gcp', 2, ?, ?, ?)",
            [id, chance.randint(1, 6), began, ended],
        )


def dollars_in(locator):
    return float(re.search(r"\$([\d,.]+)", locator.inner_text())[1].replace(",", ""))


def scraped(lab, address, user, password):
    job = {"job_name": "ebbtide", "basic_auth": {"username": user, "password": password}}
    job |= {"scrape_interval": "2s", "static_configs": [{"targets": [address]}]}
    config, own = (
        lab.write("prometheus.json", json.dumps({"scrape_configs": [job]})),
        f"127.0.0.1:{free_port()}",
    )
    flags = {
        "config.file": config,
        "storage.tsdb.path": lab.folder / "tsdb",
        "web.listen-address": own,
    }
    prometheus = lab.start(*(f"--{k}={v}" for k, v in flags.items()), program=["prometheus"])
    prometheus.until_printed("ready to receive web requests")

    def values():
        with direct.open(f"http://{own}/api/v1/query?query=%7Bjob%3D%22ebbtide%22%7D") as answer:
            found = json.load(answer)["data"]["result"]
        named = {(s["metric"]["__name__"], s["metric"].get("period")): s["value"][1] for s in found}
        return named.get(("up", None)) == "1" and {
            key: float(value) for key, value in named.items()
        }

    return prometheus.until(values, "a scrape", every=1)


def test_the_page_and_prometheus_agree_with_cost(lab):
    arrange(lab)
    served = lab.start("dashboard", "--port", "0", "--json")
    served.until_printed("\n}")
    facts = json.loads(served.text)
    url = facts["overview"]
    assert url.startswith("http://127.0.0.1:")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        direct.open(url)
    user, _, password = lab.env["PREFECT_API_AUTH_STRING"].partition(":")

    with chromium() as browser:
        page = browser.new_page(http_credentials={"username": user, "password": password})
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        before = lab.ebbtide("cost", "--json").json
        page.goto(f"{url}/?by=label:team")
        shown = {name: dollars_in(page.locator(f"#{name}")) for name in ("rate", "today", "month")}
        left = dollars_in(page.locator(".budget strong").first)
        after = lab.ebbtide("cost", "--json").json

        assert (
            shown["rate"] == pytest.approx(after["usd_per_hour"], abs=0.005) and shown["rate"] > 4
        )
        for name in ("today", "month"):
            assert before[f"{name}_usd"] - 0.005 <= shown[name] <= after[f"{name}_usd"] + 0.005
        assert (
            after["budgets"][0]["left_usd"] - 0.005
            <= left
            <= before["budgets"][0]["left_usd"] + 0.005
        )
        expect(page.locator("#billing tbody tr")).to_have_count(4)
        expect(page.locator("#billing tr", has_text="actors")).to_contain_text(
            re.compile("2 . A10:1")
        )
        expect(page.locator("#billing tr", has_text="finetune")).to_contain_text(
            "90%", timeout=PATIENCE
        )
        concerns = ["teardown did not finish", "no job for 3 h", "No reaper"]
        expect(page.locator("#concerns li")).to_contain_text(concerns)
        page.locator("#billing a", has_text="finetune").click()
        expect(page.locator("#log pre")).to_contain_text(MARKUP)
        expect(page.locator("#usage polyline")).not_to_have_count(0)
        expect(page.get_by_role("link", name="Open in Prefect")).to_be_visible()
        assert page.locator("main img").count() == 0

        for name, address in {"run": page.url, "overview": f"{url}/?by=label:team"}.items():
            for width, scheme in ((1440, "light"), (390, "dark")):
                page.set_viewport_size({"width": width, "height": 900})
                page.emulate_media(color_scheme=scheme)
                page.goto(address)
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                photograph(lab, page, f"{name}-{width}.png", full_page=True)
        assert all(address.startswith(url) for address in asked)

        metrics = scraped(lab, url.removeprefix("http://"), user, password)
        assert metrics["ebbtide_usd_per_hour", None] == pytest.approx(
            after["usd_per_hour"], abs=1e-5
        )
        assert metrics["ebbtide_spend_usd", "month"] == pytest.approx(after["month_usd"], abs=1)
        assert metrics["ebbtide_pending_cleanups", None] == 1
        assert metrics["ebbtide_reaper_last_pass_timestamp_seconds", None] == 0

        served.signal(signal.SIGTERM)
        expect(page.get_by_role("alert")).to_contain_text("figures are old", timeout=PATIENCE)
