"""A run's plan and a sweep's trials, as artifacts of its flow run."""

import contextlib
import contextvars
import threading
import time
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.runtime import flow_run

from ...runs.ledger import Ledger
from ...runs.ledger.database import LedgerError
from ...runs.lifecycle.run import Run
from ...runs.reporting.formatting import dollars
from ...runs.reporting.summary import summarize
from ...runs.reporting.trials import TrialTable
from ...spec.catalog import Offer
from ...spec.models.group import GroupSpec
from ...spec.models.pipeline import PipelineSpec, resource_entries
from ...spec.models.sweep import SweepSpec
from .log_forwarder import flow_logger
from .markdown import mark, table, text

_RENEWAL_SECONDS = 10


def publish_plan(run: Run) -> None:
    spec, body = run.spec, _plan_body(run)
    cost = f"max_cost is {dollars(spec.max_cost)}" if spec.max_cost else "there is no max_cost"
    limits = text(f"max_duration is {spec.max_duration}, and {cost}.")
    title = f"Plan of {run.id}{mark(run.world.simulated)}"
    _publish(f"{spec.name}-plan", title, f"# {title}\n\n{body}\n\n{limits}")


def _plan_body(run: Run) -> str:
    spec = run.spec
    if isinstance(spec, PipelineSpec):
        needs = {name: ", ".join(names) for name, names in spec.graph().items()}
        rows = [(s.name, s.spec.kind, s.spec.name, needs[s.name], s.when or "") for s in spec.steps]
        return table(("Step", "Kind", "Spec", "Needs", "When"), rows)
    if isinstance(spec, SweepSpec):
        values = [(key, ", ".join(values)) for key, values in spec.matrix.items()]
        matrix = table(("Parameter", "Values"), values)
        return f"{matrix}\n\n{spec.size} trials, {spec.max_parallel} at once."
    if isinstance(spec, GroupSpec):
        return "Its flow submits the runs."
    entries = resource_entries(spec)
    offers = (offer for entry in entries for offer in run.cloud(entry.cloud).offers(entry))
    header = ("Cloud", "Region", "Machine", "GPU", "Spot", "Each hour")
    return table(header, map(_offer_cells, offers))


def _offer_cells(offer: Offer) -> tuple[str, ...]:
    gpus = offer.accelerators or "none"
    spot = "yes" if offer.spot else "no"
    return offer.cloud, offer.region, offer.machine, gpus, spot, dollars(offer.usd_hour)


class TrialsArtifact:
    """The table of a sweep's trials: one artifact, which is rewritten as they start and end."""

    def __init__(self, ledger: Ledger, run_id: str) -> None:
        self._ledger, self._run_id = ledger, run_id
        self._id: UUID | None = None
        self._due = 0.0
        self._lock = threading.Lock()

    def renew(self, *, at_once: bool = False) -> None:
        """Rewrite the artifact. Unless `at_once`, that is throttled and runs in a thread."""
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
            body = table(*TrialTable.of(summary, self._ledger.run(self._run_id).spec).shown())
            title = f"Trials of {self._run_id}{mark(summary['simulated'])}"
            key, markdown = f"{summary['name']}-trials", f"# {title}\n\n{body}"
            self._id = _publish(key, title, markdown, self._id) or self._id


def _publish(key: str, about: str, markdown: str, replacing: UUID | None = None) -> UUID | None:
    """Store an artifact of the current flow run, and return its id. None if that fails."""
    if not (flow_run_id := flow_run.get_id()):
        return None
    try:
        return store(get_client(sync_client=True), flow_run_id, key, about, markdown, replacing)
    except Exception as error:  # a server that is down changes nothing about the run
        flow_logger().warning("Could not store the artifact %s: %s", key, error)
    return None


def store(
    client: SyncPrefectClient,
    flow_run_id: str,
    key: str,
    about: str,
    markdown: str,
    replacing: UUID | None,
) -> UUID:
    """Create or rewrite an artifact, and return its id. `about` is what its card says."""
    if replacing:
        client.update_artifact(replacing, ArtifactUpdate(data=markdown, description=about))
        return replacing
    # By its id, since Prefect would give the artifact to a task that has called this flow.
    artifact = ArtifactCreate(
        key=key, type="markdown", description=about, data=markdown, flow_run_id=UUID(flow_run_id)
    )
    return client.create_artifact(artifact).id
