"""The steps from a serving spec to a version that has passed."""

from ..infra.world import World
from ..runs.ledger import Ledger
from ..runs.run import Run
from ..runs.services import find_service
from ..spec.faults import SpecError
from ..spec.serve import ServeSpec
from .job import connect, provision


def provision_and_roll_out(run: Run) -> None:
    job = provision(run)
    if not job.ending:
        connect(job)
        run.perform("deliver the model", job.runner.stage)
        run.perform("roll out", job.execute)
    run.perform("collect", job.collect)


def spec_to_roll_back(world: World, name: str) -> ServeSpec:
    """The spec of the service's last good run, which leaves all but the pods as they are."""
    service = find_service(Ledger(world), name)
    if not service.history.earlier:
        raise SpecError(f"{service.spec.name} has no earlier version to go back to.")
    return service.spec
