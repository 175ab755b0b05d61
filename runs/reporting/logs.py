"""A run's job output on this worker: one file for each attempt, command and node, byte for byte."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ...infra.world import World
from ..ledger.reserve import is_nearly_full

_NAME = re.compile(r"attempt-(\d+)(?:\.command-(\d+))?\.node-(\d+)\.log")
_BLOCK = 1 << 18
MOST_UNWRITTEN = 16 << 20
"""Bytes of one node's output that wait in memory for room on the disk. Older ones are dropped."""


@dataclass(frozen=True, order=True)
class LogFile:
    attempt: int
    command: int
    node: int
    path: Path

    def read(self, offset: int = 0) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            file.seek(offset)
            yield from iter(lambda: file.read(_BLOCK), b"")

    def last_lines(self, count: int) -> list[str]:
        tail = b"".join(self.read(max(self.path.stat().st_size - 16384, 0)))
        return [as_shown(line) for line in tail.rstrip(b"\n").split(b"\n") if tail][-count:]


class LogWriter:
    """Appends to a log file. While the disk is full, it holds the output back in memory."""

    def __init__(
        self, path: Path, show: Callable[[bytes], None], warn: Callable[[str], None]
    ) -> None:
        self._path, self._show, self._warn = path, show, warn
        self.size = path.stat().st_size if path.exists() else 0
        self._unwritten = bytearray()
        self._warned = False

    def append(self, data: bytes) -> None:
        self.size += len(data)
        self._unwritten += data
        del self._unwritten[:-MOST_UNWRITTEN]
        if not self._flush() and not self._warned:
            self._warned = True
            self._warn(f"There is no room for the log {self._path}. The job goes on.")
        self._show(data)

    def close(self) -> None:
        if self._unwritten and not self._flush():
            self._warn(f"The log {self._path} lacks its end, for which there was no room.")

    def _flush(self) -> bool:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if is_nearly_full(self._path.parent):
                return False
            # Each byte keeps its offset, by which a resume reads on. Dropped bytes leave a hole.
            with open(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
                start = self.size - len(self._unwritten)
                if (dropped := start - file.seek(0, os.SEEK_END)) > 0:
                    file.write(b"\n[%d bytes lost: the disk was full]\n" % dropped)
                file.seek(start)
                file.write(self._unwritten)
        except OSError:
            return False
        self._unwritten.clear()
        return True


class Lines:
    """Cuts a stream at line ends. A line that never ends, as a progress bar's, comes in parts."""

    def __init__(self) -> None:
        self._rest = b""

    def feed(self, data: bytes) -> bytes:
        """The whole lines so far."""
        held = self._rest + data
        cut = held.rfind(b"\n") + 1
        if len(held) - cut > 4096:
            self._rest = b""
            return held + b"\n"
        self._rest = held[cut:]
        return held[:cut]

    def flush(self) -> bytes:
        rest, self._rest = self._rest, b""
        return rest + b"\n" if rest else b""


def marked(lines: bytes, source: int | str) -> bytes:
    """Whole lines, each led by its node's rank, or by the title of a group's member."""
    title = f"rank {source}" if isinstance(source, int) else " ".join(source.split())
    mark = f"[{title}] ".encode(errors="replace")
    return mark + lines[:-1].replace(b"\n", b"\n" + mark) + b"\n" if lines else b""


def as_shown(line: bytes) -> str:
    """What a terminal would be left showing: a progress bar's last state, without colours."""
    text = line.decode(errors="replace").rstrip("\r").rpartition("\r")[2]
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\x00", "", text)


def log_folder(world: World, run_id: str) -> Path:
    return world.root / "runs" / run_id / "logs"


def is_log_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def last_lines(world: World, run_id: str, count: int) -> list[str]:
    """The end of the last command's log. Several nodes each give fewer lines, led by their rank."""
    files = log_files(world, run_id)
    last = [f for f in files if (f.attempt, f.command) == (files[-1].attempt, files[-1].command)]
    if len(last) == 1:
        return last[0].last_lines(count)
    return [f"[rank {f.node}] {line}" for f in last for line in f.last_lines(count * 2 // 5)]


def log_path(world: World, run_id: str, attempt: int, node: int, command: int = 1) -> Path:
    later = f".command-{command}" if command > 1 else ""
    return log_folder(world, run_id) / f"attempt-{attempt}{later}.node-{node}.log"


def log_files(world: World, run_id: str) -> list[LogFile]:
    paths = log_folder(world, run_id).glob("*.log")
    named = ((_NAME.fullmatch(path.name), path) for path in paths)
    return sorted(
        LogFile(int(name[1]), int(name[2] or 1), int(name[3]), path) for name, path in named if name
    )


def log_sizes(world: World, run_id: str) -> dict[str, int]:
    """Return the bytes in each of the run's log files, by file name."""
    return {file.path.name: file.path.stat().st_size for file in log_files(world, run_id)}
