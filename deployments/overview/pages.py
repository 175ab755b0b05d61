"""Renders the pages from the ledger. The templates escape every value."""

import contextlib
import time
from datetime import datetime
from typing import Any

import jinja2

from ...jobs.storage import StorageError
from ...runs.ledger import Ledger
from ...runs.ledger.schema import runs
from ...runs.ledger.team_budget import WARNING_SHARE
from ...runs.remote_logs import update_logs
from ...runs.reporting import links
from ...runs.reporting.billing import read_billing, read_totals
from ...runs.reporting.concerns import find_concerns
from ...runs.reporting.formatting import cleanup_word, dollars, span
from ...runs.reporting.logs import last_lines
from ...runs.reporting.summary import summaries
from ...runs.reporting.trials import number
from ...runs.reporting.usage import usage_rows
from ...spec.loading.config import current_team
from . import charts

_RECENT_RUNS, _LOG_LINES, _MOST_MEMBERS = 12, 40, 200


def _seconds(moment: str | float) -> float:
    return datetime.fromisoformat(moment).timestamp() if isinstance(moment, str) else moment


def _utc(moment: str | float, form: str = "%Y-%m-%d %H:%M UTC") -> str:
    return time.strftime(form, time.gmtime(_seconds(moment)))


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("ebbtide.deployments.overview"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "cleanup": cleanup_word,
    "dollars": dollars,
    "number": number,
    "seconds": _seconds,
    "span": span,
    "utc": _utc,
}


def overview(ledger: Ledger, by: str) -> str:
    totals, billing = read_totals(ledger, current_team().budgets), read_billing(ledger)
    return _render(
        "overview.html",
        ledger,
        now=totals.now,
        totals=totals,
        billing=billing,
        concerns=find_concerns(ledger, billing, totals.budgets, totals.now),
        by=by,
        warning_share=WARNING_SHARE,
        keys=charts.label_keys(totals.days),
        chart=charts.spend_chart(totals.days, by, totals.now),
        recent=summaries(ledger, ledger.newest_outermost(_RECENT_RUNS)),
    )


def run(ledger: Ledger, run_id: str) -> str | None:
    if not (rows := ledger.runs(runs.c.id == run_id)):
        return None
    (summary,), link = summaries(ledger, rows), links.flow_run(ledger, run_id)
    with contextlib.suppress(StorageError):  # the page then says that it has no log
        update_logs(ledger, rows[0], None)
    members = [*summary.get("steps", ()), *summary.get("trials", ())]
    return _render(
        "run.html",
        ledger,
        now=ledger.db.now(),
        run=summary,
        parent=rows[0].parent,
        members=members[:_MOST_MEMBERS],
        more_members=len(members[_MOST_MEMBERS:]),
        prefect=link if link and link.startswith(("http://", "https://")) else None,
        chart=charts.usage_chart(usage_rows(ledger, [run_id])),
        lines=last_lines(ledger.world, run_id, _LOG_LINES),
    )


def notice(ledger: Ledger, text: str) -> str:
    return _render("notice.html", ledger, now=time.time(), text=text)


def _render(name: str, ledger: Ledger, **values: Any) -> str:
    simulated = ledger.world.simulated
    flag = " --simulate" * simulated
    return _templates.get_template(name).render(simulated=simulated, flag=flag, **values)
