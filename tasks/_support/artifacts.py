"""A run's plan and summary, as artifacts of its flow run."""

import contextlib
import contextvars
import re
import threading
import time
from collections.abc import Iterable, Sequence
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.runtime import flow_run

from ...runs.ledger import Ledger
from ...runs.ledger.database import LedgerError
from ...runs.lifecycle.run import Run
from ...runs.reporting.summary import dollars, gpu_line, summarize
from ...runs.reporting.summary_types import Summary
from ...runs.reporting.trials import TrialTable
from ...spec.models.group import GroupSpec
from ...spec.models.pipeline import PipelineSpec, resource_entries
from ...spec.models.sweep import SweepSpec
from .log_forwarder import flow_logger

_RENEWAL_SECONDS = 10


def publish_plan(run: Run) -> None:
    spec = run.spec
    if isinstance(spec, PipelineSpec):
        graph = spec.graph()
        rows = [
            (
                step.name,
                step.spec.kind,
                step.spec.name,
                ", ".join(graph[step.name]),
                step.when or "",
            )
            for step in spec.steps
        ]
        body = _table(("Step", "Kind", "Spec", "Needs", "When"), rows)
    elif isinstance(spec, SweepSpec):
        values = [(key, ", ".join(values)) for key, values in spec.matrix.items()]
        body = _table(("Parameter", "Values"), values)
        body += f"\n\n{spec.size} trials, {spec.max_parallel} at once."
    elif isinstance(spec, GroupSpec):
        body = "Its flow submits the runs."
    else:
        offers = (
            offer
            for entry in resource_entries(spec)
            for offer in run.cloud(entry.cloud).offers(entry)
        )
        body = _table(
            ("Cloud", "Region", "Machine", "Spot", "Each hour"),
            [(o.cloud, o.region, o.machine, _yes(o.spot), dollars(o.usd_hour)) for o in offers],
        )
    cost = f"max_cost is {dollars(spec.max_cost)}" if spec.max_cost else "there is no max_cost"
    limits = _text(f"max_duration is {spec.max_duration}, and {cost}.")
    _publish(
        f"{spec.name}-plan", f"# Plan of {run.id}{_mark(run.world.simulated)}\n\n{body}\n\n{limits}"
    )


def publish_summary(summary: Summary) -> None:
    facts = [
        ("Outcome", summary["outcome"]),
        ("Reason", summary["reason"]),
        ("Cleanup", summary["cleanup"]),
        ("Still standing", "\n".join(summary["standing"])),
        ("Best trial", summary.get("best")),
        *((f"Step {s.get('step')}", f"{s['id']} {s['outcome']}") for s in summary.get("steps", [])),
        ("Results", summary["outputs"]),
        ("Missing outputs", ", ".join(summary["missing_outputs"])),
        ("Endpoint", summary["endpoint"]),
        ("Estimated cost", dollars(summary["cost_usd"])),
        ("Billing each hour", summary["usd_per_hour"] != 0 and dollars(summary["usd_per_hour"])),
        ("GPU use", gpu_line(summary)),
        *(("Warning", text) for text in summary["warnings"]),
    ]
    columns = ("cloud", "location", "machine", "ended_by", "detail")
    attempts = [[attempt[key] or "" for key in columns] for attempt in summary["attempts"]]
    timings = [(timing["step"], f"{timing['seconds']:.1f}") for timing in summary["timings"]]
    parts = [
        f"# {summary['id']}{_mark(summary['simulated'])}",
        _table(("Run", summary["id"]), [fact for fact in facts if fact[1]]),
        "## Attempts",
        _table(("Cloud", "Location", "Machine", "Ended by", "Detail"), attempts),
        "## Steps",
        _table(("Step", "Seconds"), timings),
    ]
    if summary["metrics"]:
        parts[2:2] = ["## Metrics", _table(("Metric", "Value"), summary["metrics"].items())]
    _publish(f"{summary['name']}-summary", "\n\n".join(parts))


class TrialsArtifact:
    """The table of a sweep's trials: one artifact, which is rewritten as they start and end."""

    def __init__(self, ledger: Ledger, run_id: str) -> None:
        self._ledger, self._run_id = ledger, run_id
        self._id: UUID | None = None
        self._due = 0.0
        self._lock = threading.Lock()

    def renew(self, *, at_once: bool = False) -> None:
        """No trial waits for it, since its machine may be billing."""
        if at_once:
            self._write()
        elif time.monotonic() >= self._due:
            self._due = time.monotonic() + _RENEWAL_SECONDS
            write = contextvars.copy_context().run
            threading.Thread(target=write, args=(self._write,), daemon=True).start()

    def _write(self) -> None:
        with self._lock, contextlib.suppress(LedgerError):
            summary = summarize(self._ledger, self._run_id)
            if not summary.get("trials"):
                return
            table = _table(*TrialTable.of(summary, self._ledger.run(self._run_id).spec).shown())
            markdown = f"# Trials of {self._run_id}{_mark(summary['simulated'])}\n\n{table}"
            self._id = _publish(f"{summary['name']}-trials", markdown, self._id) or self._id


def _publish(key: str, markdown: str, replacing: UUID | None = None) -> UUID | None:
    """Return the id of a new artifact."""
    if not (flow_run_id := flow_run.get_id()):
        return None
    # By its id, since Prefect would give the artifact to a task that has called this flow.
    artifact = ArtifactCreate(
        key=key, type="markdown", data=markdown, flow_run_id=UUID(flow_run_id)
    )
    try:
        client = get_client(sync_client=True)
        if not replacing:
            return client.create_artifact(artifact).id
        client.update_artifact(replacing, ArtifactUpdate(data=markdown))
    except Exception as error:  # a server that is down changes nothing about the run
        flow_logger().warning("Could not store the artifact %s: %s", key, error)
    return None


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [map(_text, header), ["---"] * len(header), *(map(_text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _text(value: object) -> str:
    """Text that neither Markdown nor HTML can read as anything else."""
    one_line = " ".join(str(value).split())
    return re.sub(r"[\\`*\[\]<>|&~#]|(?<!\w)_|_(?!\w)", lambda m: f"&#{ord(m[0])};", one_line)


def _yes(value: bool) -> str:
    return "yes" if value else "no"


def _mark(simulated: bool) -> str:
    return " (simulated)" if simulated else ""
