"""Reads a run's stored output as it grows, for `logs` and `wait`."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from ...infra.world import World
from ..ledger.records import RunRow
from .logs import Lines, LogFile, log_files, marked

_BLOCK = 1 << 16


class OutputReader:
    """Passes each byte of one run's logs to `write` once. Several nodes' lines get their rank."""

    def __init__(
        self,
        world: World,
        run: RunRow,
        write: Callable[[bytes], object],
        tail: int | None = None,
        title: str = "",
    ) -> None:
        """With `tail`, it skips all but that many of each node's lines. `title` leads each line."""
        self._world, self._run, self._write, self._title = world, run, write, title
        self._lines: dict[Path, Lines] = defaultdict(Lines)
        self._several = False
        self._offsets: dict[Path, int] = defaultdict(int)
        if tail is not None:
            self._offsets |= tail_offsets(log_files(world, run.id), tail)

    def read(self, sizes: Mapping[str, int] | None = None) -> None:
        """Write what is new. `sizes` says, by file name, how far to read."""
        files = log_files(self._world, self._run.id)
        self._several = self._run.spec.get("num_nodes", 1) > 1 or any(file.node for file in files)
        for file in files:
            end = None if sizes is None else sizes.get(file.path.name, 0)
            for block in file.read(self._offsets[file.path]):
                if end is not None and not (block := block[: self._left(file, end)]):
                    break
                self._offsets[file.path] += len(block)
                by_line = self._several or self._title
                self._send(self._lines[file.path].feed(block) if by_line else block, file)

    def finish(self) -> None:
        """Write the rest, with any last line that has no end."""
        self.read()
        for file in log_files(self._world, self._run.id):
            self._send(self._lines[file.path].flush(), file)

    def _send(self, data: bytes, file: LogFile) -> None:
        data = marked(data, file.node) if self._several else data
        self._write(marked(data, self._title) if self._title else data)

    def _left(self, file: LogFile, end: int) -> int:
        return max(end - self._offsets[file.path], 0)


def tail_offsets(files: list[LogFile], count: int) -> dict[Path, int]:
    """Return where in each file its node's last `count` lines begin."""
    left: dict[int, int] = defaultdict(lambda: count)
    offsets = {}
    for file in reversed(files):
        offsets[file.path], found = _last_lines(file.path, left[file.node])
        left[file.node] -= found
    return offsets


def _last_lines(path: Path, count: int) -> tuple[int, int]:
    """Return the offset of the file's last `count` lines, and how many of them there are."""
    size, found = path.stat().st_size, 0
    if not count or not size:
        return size, 0
    with path.open("rb") as file:
        # The last byte starts no line, whether or not it ends one.
        for end in range(size - 1, 0, -_BLOCK):
            start = file.seek(max(end - _BLOCK, 0))
            block, at = file.read(end - start), end - start
            while (at := block.rfind(b"\n", 0, at)) >= 0:
                if (found := found + 1) == count:
                    return start + at + 1, found
    return 0, found + 1
