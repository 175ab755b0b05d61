"""Writes a notification for each event, once, to the receivers that `config.yaml` names."""

import time
from typing import Any, cast, get_args

from ...spec.loading.config import current_team
from ...spec.models.team import Event
from ..ledger import Ledger
from . import links, outbox
from .formatting import dollars
from .listeners import Listener
from .outbox import Message
from .summary import summarize
from .summary_types import Summary

_LONGEST_REASON = 1500
_HEADLINES: dict[Event, str] = {
    "failed": "failed",
    "succeeded": "succeeded",
    "cleanup_pending": "may still be billing",
    "preempted": "was preempted, and goes on",
    "rolled_back": "was rolled back",
    "idle": "is idle",
    "expiring": "will soon be torn down",
    "budget": "was refused by a budget",
}


class Notifier(Listener):
    """Notifies of a run's own events."""

    def __init__(self, ledger: Ledger, run_id: str) -> None:
        self._ledger, self._run_id = ledger, run_id
        self.has_flow = False
        """Set while a flow holds the run. That emits the Prefect events itself."""

    def event(self, name: str, details: dict[str, Any]) -> None:
        event = cast(Event, name.replace("-", "_"))
        if event not in get_args(Event) or (self.has_flow and not current_team().notify):
            return
        row = self._ledger.run(self._run_id)
        # A resumed run may end again, and each of its attempts may be preempted.
        occasion = len(self._ledger.attempts(row.id)) if event == "preempted" else row.ended_at
        reason = "\n".join(filter(None, [details.get("reason"), *details.get("standing", ())]))
        notify(
            self._ledger,
            event,
            f"{row.id} {occasion}",
            reason or details.get("location", ""),
            run_id=row.id,
            details=details,
            as_event=not self.has_flow,
            # People are told how the group ends, not how each of its members does.
            to_people=not (row.parent and event in ("failed", "succeeded")),
        )


def notify(
    ledger: Ledger,
    event: Event,
    occasion: str,
    reason: str,
    *,
    run_id: str | None = None,
    title: str | None = None,
    details: dict[str, Any] | None = None,
    as_event: bool = True,
    to_people: bool = True,
) -> None:
    """Queue the notification and start sending it, once for each `event` and `occasion`.

    `as_event` sends it to Prefect as an event, and `to_people` to the receivers in `config.yaml`.
    """
    addresses = _receivers(event) if to_people else []
    if as_event:
        addresses.append(("event", f"ebbtide.{event.replace('_', '-')}"))
    if not addresses or outbox.was_posted(ledger, key := f"{event} {occasion}"):
        return
    title = "[simulated] " * ledger.world.simulated + (title or f"{run_id} {_HEADLINES[event]}")
    payload = {"reason": reason, **(details or {})}
    if run_id:
        summary = summarize(ledger, run_id)
        payload |= {"run": run_id, "name": summary["name"], "cost_usd": summary["cost_usd"]}
        about = _about_run(ledger, summary)
    else:
        about = [links.overview(ledger)]
    body = "\n".join(line for line in [reason[:_LONGEST_REASON], *about] if line)
    messages = [Message(*address, title, body, payload, time.time()) for address in addresses]
    if outbox.post(ledger, key, messages):
        send_waiting(ledger)


def send_waiting(ledger: Ledger) -> None:
    outbox.start_sender(ledger, "url", "ebbtide.runs.reporting.url_sender")


def _receivers(event: Event) -> list[tuple[outbox.Channel, str]]:
    return [
        ("url", each.url_from) if each.url_from else ("block", each.block or "")
        for each in current_team().notify
        if event in each.events
    ]


def _about_run(ledger: Ledger, summary: Summary) -> list[str | None]:
    """Return the lines that say whose run it is, what it costs and where to see it."""
    run_id, rate = summary["id"], summary["usd_per_hour"]
    flag = " --simulate" * ledger.world.simulated
    billing = [f"Still billing: {dollars(rate)} an hour", f"To end it: ebbtide down {run_id}{flag}"]
    return [
        f"Run: {run_id}" + (f", started by {summary['user']}" if summary["user"] else ""),
        f"Estimated cost: {dollars(summary['cost_usd'])}",
        *(billing if rate != 0 else []),
        links.overview(ledger, run_id),
        links.flow_run(ledger, run_id),
    ]
