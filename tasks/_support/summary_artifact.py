"""A run's summary in Prefect: one artifact, which is rewritten until nothing of the run bills."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterator
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.exceptions import ObjectNotFound

from ...runs.ledger.queries import Ledger, run_owner
from ...runs.ledger.schema import facts
from ...runs.reporting import links
from ...runs.reporting.formatting import cleanup_word, dollars, gpu_line, results_line
from ...runs.reporting.summary import summarize
from ...runs.reporting.summary_types import Summary
from .artifacts import store
from .log_forwarder import flow_logger
from .markdown import mark, table

_UNFINISHED, _ARTIFACT = "unfinished summaries", "summary_artifact"
_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)


def expect_summary(ledger: Ledger, run_id: str) -> None:
    """Give this try of the flow a summary of its own, which the reaper renews until all is over."""
    ledger.db.write(
        ledger.db.fact_update(_UNFINISHED, run_id, True),
        ledger.db.fact_update(run_owner(run_id), _ARTIFACT, None),
    )


def publish_summary(ledger: Ledger, run_id: str) -> None:
    try:
        write_summary(get_client(sync_client=True), ledger, run_id)
    except Exception as error:  # a server that is down changes nothing about the run
        flow_logger().warning("Could not store the summary of %s: %s", run_id, error)


def write_summary(client: SyncPrefectClient, ledger: Ledger, run_id: str) -> None:
    with _locks[run_id]:  # so that an older summary never overwrites a newer one
        _write(client, ledger, summarize(ledger, run_id))


def renew_summaries(ledger: Ledger) -> None:
    """Rewrite the summaries that no flow updates: of kept runs, and of runs that guards ended."""
    for run_id in ledger.facts(_UNFINISHED):
        if not summarize(ledger, run_id)["active"]:
            publish_summary(ledger, run_id)


def _write(client: SyncPrefectClient, ledger: Ledger, summary: Summary) -> None:
    run_id, flow_run = summary["id"], summary["flow_run"]
    if flow_run:
        known = ledger.fact(run_owner(run_id), _ARTIFACT)
        about = f"{run_id} {summary['outcome']}{mark(summary['simulated'])}"
        about += f", cleanup {cleanup_word(summary)}, {dollars(summary['cost_usd'])}"
        markdown = _markdown(summary, links.overview(ledger, run_id))
        with _unless_deleted():
            made = store(
                client,
                flow_run,
                f"{summary['name']}-summary",
                about,
                markdown,
                known and UUID(known),
            )
            if not known:
                ledger.db.write(ledger.db.fact_update(run_owner(run_id), _ARTIFACT, str(made)))
    if summary["cleanup"] == "clean":
        ledger.db.write(facts.delete().where(facts.c.owner == _UNFINISHED, facts.c.key == run_id))


@contextlib.contextmanager
def _unless_deleted() -> Iterator[None]:
    try:
        yield
    except ObjectNotFound:
        pass
    except httpx.HTTPStatusError as error:
        if error.response.status_code != httpx.codes.NOT_FOUND:
            raise


def _markdown(summary: Summary, link: str | None) -> str:
    rows = [
        ("Outcome", summary["outcome"]),
        ("Reason", summary["reason"]),
        ("Cleanup", cleanup_word(summary)),
        ("Kept until", summary["expires_at"]),
        ("Remaining", "\n".join(summary["standing"])),
        ("Best trial", summary.get("best")),
        *((f"Step {s.get('step')}", f"{s['id']} {s['outcome']}") for s in summary.get("steps", [])),
        ("Results", results_line(summary)),
        ("Missing outputs", ", ".join(summary["missing_outputs"])),
        ("Endpoint", summary["endpoint"]),
        ("Estimated cost", dollars(summary["cost_usd"])),
        ("Billing each hour", summary["usd_per_hour"] != 0 and dollars(summary["usd_per_hour"])),
        ("GPU use", gpu_line(summary)),
        *(("Warning", text) for text in summary["warnings"]),
    ]
    columns = ("cloud", "location", "machine", "accelerators", "ended_by", "detail")
    attempts = [[attempt[key] or "" for key in columns] for attempt in summary["attempts"]]
    timings = [(timing["step"], f"{timing['seconds']:.1f}") for timing in summary["timings"]]
    parts = [
        f"# {summary['id']}{mark(summary['simulated'])}",
        table(("Run", summary["id"]), [row for row in rows if row[1]]),
        "## Attempts",
        table(("Cloud", "Location", "Machine", "GPU", "Ended by", "Detail"), attempts),
        "## Steps",
        table(("Step", "Seconds"), timings),
    ]
    if summary["metrics"]:
        parts[2:2] = ["## Metrics", table(("Metric", "Value"), summary["metrics"].items())]
    if link:
        parts.insert(1, f"[This run on the overview page]({link})")
    return "\n\n".join(parts)
