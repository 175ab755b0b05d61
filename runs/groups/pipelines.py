"""A pipeline's steps: whether each is to run, and what it takes from those before it."""

import os
import zlib

from ...jobs.runner import JobError
from ...spec.models.conditions import Metric
from ...spec.models.pipeline import PipelineSpec, PipelineStep, Spec
from ...spec.models.serve import ServeSpec
from ...spec.models.sweep import SweepSpec
from ...spec.models.train import TrainSpec
from ..ledger.queries import run_owner
from ..ledger.records import RunRow, member_key
from ..ledger.states import Outcome
from ..lifecycle.run import Cancelled, Run
from ..lifecycle.secrets import read_secrets
from ..reporting.summary import summarize
from ..reporting.summary_types import Summary


class Steps:
    def __init__(self, run: Run) -> None:
        assert isinstance(run.spec, PipelineSpec)
        self._run, self._pipeline = run, run.spec
        self._graph = run.spec.graph()
        self._skipped: dict[str, str] = {}

    def skips(self, step: PipelineStep) -> bool:
        """Decide whether to skip a step whose `needs` have ended, and record the reason."""
        need = next((name for name in self._graph[step.name] if name in self._skipped), None)
        reason = f"It waits for {need}, which was skipped." if need else self._false_when(step)
        if reason:
            run, self._skipped[step.name] = self._run, reason
            run.lease.write(run.ledger.db.fact_update(run_owner(run.id), "skipped", self._skipped))
            run.listeners.note(f"Step {step.name} is skipped. {reason}")
        return bool(reason)

    def spec_of(self, step: PipelineStep) -> Spec:
        """Return the step's spec with the outputs that it takes."""
        job = step.job
        if isinstance(job, ServeSpec):
            path = self._model(step.model) if step.model else job.model.path
            return job.model_copy(update={"model": job.model.model_copy(update={"path": path})})
        handed = {path: self._output(reference) for path, reference in step.inputs.items()}
        job = job.model_copy(update={"inputs": job.inputs | handed})
        is_sweep = isinstance(step.spec, SweepSpec)
        return step.spec.model_copy(update={"spec": job}) if is_sweep else job

    def require_success(self, name: str, message: str | None) -> None:
        """Raise unless the step has succeeded. `message` is the error for a step with no run."""
        self._run.pause(0)
        if not (child := self._run_of(name)):
            raise JobError(message)
        if child.outcome == Outcome.CANCELLED:
            raise Cancelled
        if child.outcome != Outcome.SUCCEEDED:
            raise JobError(f"The step {name} ({child.id}) {child.outcome}: {child.reason}")

    def _false_when(self, step: PipelineStep) -> str | None:
        """Return why the step's `when` is false, or None if it is true or not set."""
        condition = self._pipeline.condition(step)
        if condition is None:
            return None
        values = {metric: self._value(metric, step) for metric in condition.metrics}
        if condition.holds(values.__getitem__):
            return None
        found = " and ".join(f"{metric} is {value!r}" for metric, value in values.items())
        return f"{step.when} is false: {found}."

    def _value(self, metric: Metric, step: PipelineStep) -> float:
        metrics = self._summary_of(metric.step)["metrics"]
        if (value := metrics.get(metric.name)) is not None:
            return value
        has = f"It has {', '.join(list(metrics)[:20])}." if metrics else "It has none at all."
        cause = "it is not a number." if metric.name in metrics else f"it is missing. {has}"
        raise JobError(f"The step {step.name} depends on the metric {metric}, but {cause}")

    def _run_of(self, name: str) -> RunRow | None:
        return self._run.ledger.run_with_key(member_key(self._run.id, name))

    def _summary_of(self, name: str) -> Summary:
        child = self._run_of(name)
        assert child
        return summarize(self._run.ledger, child.id)

    def _output(self, reference: str) -> str:
        step, path = self._pipeline.source(reference)
        outputs = self._summary_of(step.name)["outputs"]
        if outputs is None:
            raise JobError(f"The step {step.name} saved no outputs, so there is no {reference}.")
        return f"{outputs}/{path}"

    def _model(self, reference: str) -> str:
        """Return a local folder with the model. The cluster may be unable to read its bucket."""
        from ...jobs.storage import download

        run, location = self._run, self._output(reference)
        if os.path.isdir(location):
            return location
        source = self._pipeline.source(reference)[0].job
        assert isinstance(source, TrainSpec)
        folder = run.world.folder("runs", run.id) / f"model-{zlib.crc32(reference.encode()):x}"
        secrets = read_secrets(source, run.read_block, strict=False)
        run.perform(
            "fetch the model", lambda: download(location, folder, source, run.world, secrets)
        )
        return str(folder)
