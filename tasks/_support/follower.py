"""Synchronizes a run with its flow run, from a thread that the run never waits for."""

import contextlib
import contextvars
import threading
import time

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.context import FlowRunContext
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

from ...runs.lifecycle.run import Run
from .buttons import follow_buttons
from .notifications import pass_on_waiting
from .summary_artifact import write_summary

_POLL_SECONDS, _RENEWAL_SECONDS = 5, 60


class Follower:
    """Obeys Prefect's buttons, renews the summary, and passes notifications on."""

    def __init__(self, run: Run) -> None:
        self._run, self._stopped = run, threading.Event()
        self._renew_at = 0.0
        if context := FlowRunContext.get():
            follow = contextvars.copy_context().run
            threading.Thread(target=follow, args=(self._follow, context), daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _follow(self, context: FlowRunContext) -> None:
        if self._stopped.wait(_POLL_SECONDS):
            return
        # A client of its own, which gives up soon. A short outage must not reach the flow's client.
        with (
            temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}),
            get_client({"timeout": 2 * _POLL_SECONDS}, sync_client=True) as client,
        ):
            while not self._stopped.is_set():
                with contextlib.suppress(Exception):  # an outage changes nothing about the run
                    follow_buttons(self._run, context, client)
                with contextlib.suppress(Exception):
                    self._report(client)
                self._stopped.wait(_POLL_SECONDS)

    def _report(self, client: SyncPrefectClient) -> None:
        run = self._run
        if not run.row.parent:
            pass_on_waiting(run.ledger)
        if time.monotonic() >= self._renew_at and run.is_active:
            self._renew_at = time.monotonic() + _RENEWAL_SECONDS
            write_summary(client, run.ledger, run.id)
