"""The errors about a spec's `workdir`."""

from ...spec.errors import Fault, SpecError
from ...spec.models.train import TrainSpec


def too_large(spec: TrainSpec, detail: str = "") -> SpecError:
    return refusal(
        f"it is larger than max_upload, {spec.max_upload}.{detail} "
        "List what the job does not need in .ebbtideignore, use inputs, or raise max_upload."
    )


def too_many(spec: TrainSpec, detail: str = "") -> SpecError:
    return refusal(
        f"it has more files than max_upload_files, {spec.max_upload_files:,}.{detail} "
        "List what the job does not need in .ebbtideignore, or raise max_upload_files."
    )


def refusal(message: str) -> SpecError:
    return SpecError(Fault(message, field="workdir"))
