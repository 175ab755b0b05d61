"""Keeps a table of a sweep's trials at the foot of the terminal."""

import contextlib
import math
import threading
from collections import Counter

from rich.console import Console
from rich.live import Live
from rich.text import Text

from ..runs.ledger import Ledger
from ..runs.ledger.database import LedgerError
from ..runs.reporting.formatting import dollars
from ..runs.reporting.summary import summarize
from ..runs.reporting.trials import TrialTable
from .output import table_lines

_REFRESH_SECONDS = 2
_MOST_ROWS = 16


class LiveTrials:
    def __init__(self, ledger: Ledger, run_id: str, console: Console) -> None:
        self._ledger, self._run_id = ledger, run_id
        self._live = Live(
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._closed = threading.Event()
        self._live.start()
        threading.Thread(target=self._refresh, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._live.stop()

    def _refresh(self) -> None:
        while not self._closed.wait(_REFRESH_SECONDS):
            with contextlib.suppress(LedgerError):
                text = Text("\n".join(self._lines()), no_wrap=True, overflow="ellipsis")
                self._live.update(text, refresh=not self._closed.is_set())

    def _lines(self) -> list[str]:
        summary, spec = summarize(self._ledger, self._run_id), self._ledger.run(self._run_id).spec
        header, rows = TrialTable.of(summary, spec).shown()
        running = [row for row in rows if row[-1] == "running"][:_MOST_ROWS]
        ended = [row for row in rows if row[-1] != "running"][: max(_MOST_ROWS - len(running), 1)]
        counts = Counter(trial["outcome"] for trial in summary.get("trials", []))
        if "matrix" in spec:  # a flow's group has none
            counts["waiting"] = math.prod(map(len, spec["matrix"].values())) - len(rows)
        tally = ", ".join(f"{count} {outcome}" for outcome, count in counts.items() if count > 0)
        budget = f" of {dollars(spec['max_cost'])}" if spec["max_cost"] else ""
        footer = f"{tally}. Spent {dollars(summary['cost_usd'])}{budget}."
        return ["", *table_lines(header, ended + running), footer]
