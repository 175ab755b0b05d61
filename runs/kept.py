"""Finds the spec under which `exec` runs a command on a kept machine."""

from ..spec.errors import SpecError
from ..spec.models.train import TrainSpec
from .ledger import Ledger
from .ledger.schema import runs
from .ledger.states import EnvironmentState, Phase
from .lifecycle.outcomes import disposal


def kept_spec(ledger: Ledger, id_or_name: str) -> TrainSpec:
    """Return the spec of the last `run` that kept the environment. Runs of `exec` do not count."""
    environment = ledger.kept_environment(id_or_name) or ledger.environment(
        ledger.find_run(id_or_name).environment
    )
    last, flag = ledger.run(environment.run_id), " --simulate" * ledger.world.simulated
    if environment.state != EnvironmentState.LIVE or environment.slot is None:
        raise SpecError(
            f"{id_or_name} has no kept machine. `ebbtide run SPEC --keep 2h{flag}` makes one."
        )
    if last.kind != "train":
        raise SpecError(f"{id_or_name} is a service, which has no machine to run a command on.")
    if last.phase != Phase.SETTLED:
        raise SpecError(
            f"{last.id} is still using the machine. Wait for it, or run a command beside it with "
            f"`ebbtide ssh {last.id}{flag} -- COMMAND`."
        )
    history = ledger.runs(runs.c.environment == environment.id)
    keeping = (row for row in history if disposal(row, row.spec["teardown"]) == "keep")
    base = next((row for row in keeping if not row.options.get("ad_hoc")), history[-1])
    return TrainSpec.model_validate(base.spec)
