"""Keeps the outputs of a run's attempts apart, and reports on them, for every training runner."""

from collections.abc import Sequence

from ..infra.errors import TransientError
from ..spec.models.job import is_url
from ..spec.models.train import TrainSpec
from .runner import RunnerContext
from .storage import StorageError, outputs_location, run_location
from .storage.access import open_location
from .supervisor.locations import Location, amount
from .supervisor.results import UNLISTED, UNLISTED_LIMIT, Review

_EARLIER = "earlier-outputs"


def has_results(spec: TrainSpec) -> bool:
    """Whether there may be outputs to save. They include what a mount failed to upload."""
    return bool(spec.outputs or spec.metrics or spec.has_writable_mounts)


def is_ad_hoc(context: RunnerContext) -> bool:
    """Whether the run is a command of `exec`, or has none. Then it need write no outputs."""
    spec = context.request.spec
    return bool(context.options.get("ad_hoc")) or (isinstance(spec, TrainSpec) and not spec.run)


def set_aside_earlier_outputs(context: RunnerContext, spec: TrainSpec) -> None:
    """Moves away what earlier attempts saved. Call it before this attempt's job starts."""
    if context.attempt == 1 or not has_results(spec):
        return
    try:
        run = _open_run_storage(context, spec)
        aside = f"{_EARLIER}/before-{context.attempt}"
        if run.at("outputs").sizes():
            run.move("outputs", aside)
            context.note(f"Moved the outputs of an earlier attempt to {run.url}/{aside}.")
    except StorageError as error:
        raise TransientError(f"Could not move an earlier attempt's outputs: {error}") from error


def discard_earlier_outputs(context: RunnerContext, spec: TrainSpec) -> None:
    """Deletes what was set aside. Call it once a successful job's outputs are all saved."""
    if context.attempt == 1 or not has_results(spec):
        return
    try:
        _open_run_storage(context, spec).at(_EARLIER).clear()
    except StorageError as error:
        context.warn(f"An earlier attempt's outputs are still in storage: {error}")


def missing_outputs(spec: TrainSpec, reviews: Sequence[Review]) -> list[str]:
    """Returns the entries that no node wrote. With no review, none is known to be missing."""
    return [e for e in spec.outputs if reviews and all(e in r["missing"] for r in reviews)]


def report(context: RunnerContext, spec: TrainSpec, reviews: Sequence[Review]) -> None:
    """Puts the nodes' reviews, in order of rank, into the run's summary and warnings."""
    if not reviews:
        return
    missing = missing_outputs(spec, reviews)
    metrics = next((r["metrics"] for r in reviews if r["metrics"] is not None), None)
    context.report_results(missing_outputs=missing, metrics=metrics or {})
    warnings = [text for review in reviews for text in review["warnings"]]
    if spec.metrics and metrics is None and not is_ad_hoc(context):
        warnings.append(f"The job did not write its metrics file, {spec.metrics}.")
    if missing:
        warnings.append(_missing_warning(context, spec, missing, reviews))
    shown = context.store.get("result_warnings") or []
    if new := [text for text in dict.fromkeys(warnings) if text not in shown]:
        for text in new:
            context.warn(text)
        context.store.set("result_warnings", shown + new)


def _missing_warning(
    context: RunnerContext, spec: TrainSpec, missing: list[str], reviews: Sequence[Review]
) -> str:
    text = f"The job did not write these outputs: {', '.join(missing)}."
    if count := sum(review["unlisted"] for review in reviews):
        location = outputs_location(spec, context.world, context.run_id)
        files = "1 other file" if count == 1 else f"{count} other files"
        text += f" It wrote {files}: see {UNLISTED}/ in {location}."
    if count := sum(review["over_limit"] for review in reviews):
        text += f" {count} of its files did not fit in {UNLISTED}/'s {amount(UNLISTED_LIMIT)}."
    return text


def _open_run_storage(context: RunnerContext, spec: TrainSpec) -> Location:
    location = run_location(spec.storage, context.world, context.run_id)
    return open_location(
        location, spec, context.world, context.secrets() if is_url(location) else {}
    )
