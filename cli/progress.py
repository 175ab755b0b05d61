"""Shows a run's progress: each task with its duration, and the job's own output."""

import sys
import threading
from collections import defaultdict
from collections.abc import Callable

from rich.status import Status

from ..infra.local.terminal import set_overflow_hint
from ..runs.ledger import Ledger
from ..runs.reporting.listeners import Listener
from ..runs.reporting.logs import Lines, marked
from .output import console, printable
from .trials import LiveTrials


class ProgressDisplay(Listener):
    def __init__(self, *, as_json: bool, password_hint: str = "", simulated: bool = False) -> None:
        self._flag = " --simulate" if simulated else ""
        self.run_id: str | None = None
        self._hint = password_hint
        self._console = console(stderr=as_json)
        self._stream = (sys.stderr if as_json else sys.stdout).buffer
        self._lock = threading.RLock()
        self._spinner: Status | None = None
        self._lines: dict[int, Lines] = defaultdict(Lines)
        self._mid_line = False
        self._table: LiveTrials | None = None
        self.on_began: list[Callable[[str], None]] = []
        """Each is called with the id of a run that begins, or of a pipeline's step."""

    def command(self, name: str) -> str:
        """Return the named command for this run, as the user would type it."""
        return f"ebbtide {name} {self.run_id}{self._flag}"

    def began(self, run_id: str, link: str | None) -> None:
        first, self.run_id = self.run_id is None, self.run_id or run_id
        set_overflow_hint(f"`{self.command('logs')}` has the job's output.")
        self.print(f"Run {run_id}", "bold")
        if link and first:
            self.print(f"  {link}{self._hint}", "dim")
        for call in self.on_began:
            call(run_id)

    def task_started(self, title: str) -> None:
        with self._lock:
            self._stop_spinner()
            if self._console.is_terminal and not self._table:
                self._spinner = self._console.status(title)
                self._spinner.start()

    def task_ended(self, title: str, seconds: float, ok: bool) -> None:
        with self._lock:
            self._stop_spinner()
            for node, lines in self._lines.items():
                self._write(marked(lines.flush(), node))
            self.print(*_task_line(title, seconds, ok))

    def note(self, text: str) -> None:
        self.print(text, "dim")

    def warn(self, text: str) -> None:
        self.print(f"Warning: {text}", "yellow")

    def output(self, node: int | None, data: bytes) -> None:
        with self._lock:
            self._stop_spinner()
            self._write(data if node is None else marked(self._lines[node].feed(data), node))

    def beside_others(self, title: str, *, quiet: bool) -> Listener:
        return _MemberDisplay(self, title, quiet=quiet)

    def show_trials(self, ledger: Ledger, run_id: str) -> None:
        """On a terminal, keep a table of a sweep's trials below all else, until the next run."""
        with self._lock:
            self.close()
            if self._console.is_terminal and ledger.run(run_id).kind in ("sweep", "group"):
                self._table = LiveTrials(ledger, run_id, self._console)

    def write_lines(self, lines: bytes) -> None:
        with self._lock:
            self._write(b"\n" if self._mid_line and lines else b"")
            self._write(lines)

    def close(self) -> None:
        with self._lock:
            self._stop_spinner()
            if self._table:
                self._table.close()
                self._table = None

    def _stop_spinner(self) -> None:
        if self._spinner:
            self._spinner.stop()
            self._spinner = None

    def _write(self, data: bytes) -> None:
        if data:
            self._stream.write(data)
            self._stream.flush()
            self._mid_line = not data.endswith(b"\n")

    def print(self, text: str, style: str) -> None:
        with self._lock:
            self._write(b"\n" if self._mid_line else b"")
            self._console.print(text, style=style)


class _MemberDisplay(Listener):
    """Shows one of several runs, with its title on each line. Of a trial it shows warnings only."""

    def __init__(self, display: ProgressDisplay, title: str, *, quiet: bool) -> None:
        self._display, self._title, self._quiet = display, printable(title), quiet
        self._lines: dict[int | None, Lines] = defaultdict(Lines)

    def began(self, run_id: str, link: str | None) -> None:
        self._print(f"Run {run_id}", "bold")

    def task_ended(self, title: str, seconds: float, ok: bool) -> None:
        for node, lines in self._lines.items():
            self._write(node, lines.flush())
        self._print(*_task_line(title, seconds, ok))

    def note(self, text: str) -> None:
        self._print(text, "dim")

    def warn(self, text: str) -> None:
        self._display.print(f"[{self._title}] Warning: {text}", "yellow")

    def output(self, node: int | None, data: bytes) -> None:
        if not self._quiet:
            self._write(node, self._lines[node].feed(data))

    def beside_others(self, title: str, *, quiet: bool) -> Listener:
        return _MemberDisplay(self._display, f"{self._title} {title}", quiet=quiet or self._quiet)

    def _write(self, node: int | None, lines: bytes) -> None:
        self._display.write_lines(
            marked(lines if node is None else marked(lines, node), self._title)
        )

    def _print(self, text: str, style: str) -> None:
        if not self._quiet:
            self._display.print(f"[{self._title}] {text}", style)


def _task_line(title: str, seconds: float, ok: bool) -> tuple[str, str]:
    return f"{'✓' if ok else '✗'} {title:<24} {seconds:6.1f} s", "green" if ok else "red"
