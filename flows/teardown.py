"""The flow that destroys what a run has kept."""

from prefect import flow, get_run_logger

from ..runs import guard
from ..runs.ledger import Ledger
from ..runs.reporting.formatting import dollars
from ..runs.reporting.summary import summarize
from ..tasks import RunFailedError, Summary
from ..tasks._support.opening import choose_world, spec_name
from ..tasks._support.summary_artifact import renew_summaries
from ..tasks._support.task import as_tasks


@flow(name="teardown", flow_run_name="{run}", persist_result=False)
def teardown(run: str, simulate: bool = False) -> Summary:
    """Destroy a run's environment, and confirm by the cloud's listing that it is gone.

    Args:
        run: A run's id, or a spec's name.
        simulate: Act on simulated runs.
    """
    ledger = Ledger(choose_world(simulate))
    ended = as_tasks(ledger.world)("teardown", lambda: guard.down(ledger, spec_name(ledger, run)))
    summary = summarize(ledger, ended)
    cost = dollars(summary["cost_usd"])
    get_run_logger().info("%s cost %s, and its cleanup is %s.", ended, cost, summary["cleanup"])
    renew_summaries(ledger)
    if summary["cleanup"] != "clean":
        raise RunFailedError(summary)
    return summary
