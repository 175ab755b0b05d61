"""A run's job output on this worker: one file for each attempt and node, byte for byte."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..infra.world import World

_NAME = re.compile(r"attempt-(\d+)\.node-(\d+)\.log")
_BLOCK = 1 << 18


@dataclass(frozen=True, order=True)
class LogFile:
    attempt: int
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
    def __init__(
        self, world: World, run_id: str, attempt: int, node: int, show: Callable[[bytes], None]
    ) -> None:
        self._path = world.folder("runs", run_id, "logs") / f"attempt-{attempt}.node-{node}.log"
        self._show = show

    @property
    def size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    def append(self, data: bytes) -> None:
        with self._path.open("ab") as file:
            file.write(data)
        self._show(data)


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


def marked(lines: bytes, node: int) -> bytes:
    """Whole lines, each led by its node's rank."""
    mark = b"[rank %d] " % node
    return mark + lines[:-1].replace(b"\n", b"\n" + mark) + b"\n" if lines else b""


def as_shown(line: bytes) -> str:
    """What a terminal would be left showing: a progress bar's last state, without colours."""
    text = line.decode(errors="replace").rstrip("\r").rpartition("\r")[2]
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\x00", "", text)


def log_files(world: World, run_id: str) -> list[LogFile]:
    paths = (world.root / "runs" / run_id / "logs").glob("*.log")
    named = ((_NAME.fullmatch(path.name), path) for path in paths)
    return sorted(LogFile(int(name[1]), int(name[2]), path) for name, path in named if name)
