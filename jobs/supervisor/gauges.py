"""Reads how busy the machine is. A reading that cannot be had is None, never 0."""

from __future__ import annotations

import contextlib
import glob
import math
import os
import select
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

PROC, CGROUP = Path("/proc"), Path("/sys/fs/cgroup")
_QUERY = "--query-gpu=utilization.gpu,memory.used,memory.total"
_SMI_TIMEOUT = 20.0
# The processes of a container are children of Docker's daemon, not of the job that started it.
_CONTAINERS = "/sys/fs/cgroup/system.slice/docker-*.scope/cpu.stat"


class Gpu(NamedTuple):
    """One GPU, in percent."""

    utilization: float | None
    memory: float | None


class Disk(NamedTuple):
    percent: float
    free: int
    """Bytes."""

    @property
    def is_nearly_full(self) -> bool:
        return self.percent >= 90 and self.free < 5e9

    @property
    def is_full(self) -> bool:
        # A failed write often deletes its own partial file, which frees some room again.
        return self.percent >= 98 and self.free < 1e9


class GpuGauge:
    """Asks `nvidia-smi`, and never has two of them running."""

    def __init__(self, count: int, timeout: float = _SMI_TIMEOUT) -> None:
        self._count, self._timeout = count, timeout
        self._stuck: subprocess.Popen[bytes] | None = None
        self.cpu_seconds = 0.0
        """What the last call of `nvidia-smi` cost."""

    def read(self) -> list[Gpu]:
        """Returns one entry for each GPU that the machine should have."""
        found = parse_gpus(self._ask()) if self._count else []
        return found + [Gpu(None, None)] * (self._count - len(found))

    def _ask(self) -> str:
        # Inside a broken driver, even SIGKILL does not end it.
        if self._stuck and self._stuck.poll() is None:
            return ""
        try:
            process = subprocess.Popen(
                ["nvidia-smi", _QUERY, "--format=csv,noheader,nounits"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        except OSError:
            return ""
        assert process.stdout
        with process.stdout as pipe:
            answer = _read_to_end(pipe.fileno(), self._timeout)
        if answer is None:
            process.kill()
            self._stuck = process
            return ""
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        self.cpu_seconds = usage.ru_utime + usage.ru_stime
        return "" if process.returncode else answer.decode(errors="replace")


def parse_gpus(text: str) -> list[Gpu]:
    """Parses the query's answer. A value such as `[N/A]` or `[GPU is lost]` becomes None."""
    rows = (line.split(",") for line in text.splitlines())
    values = ([_number(cell) for cell in row] for row in rows if len(row) == 3)
    return [Gpu(_percent(busy, 100), _percent(used, total)) for busy, used, total in values]


class MachineGauge:
    """The CPUs and the memory of a whole machine."""

    disk_fix = "Raise disk_size, or keep fewer files"

    def __init__(self) -> None:
        self._last_ticks = self._ticks()

    def cpu(self) -> float | None:
        """The percent of the CPUs that was in use since the last reading."""
        before, now = self._last_ticks, self._ticks()
        self._last_ticks = now
        return _percent(now[0] - before[0], now[1] - before[1]) if before and now else None

    def memory(self) -> float | None:
        """The percent of memory that programs cannot get. The page cache counts as free."""
        fields = _fields(PROC / "meminfo")
        total, available = fields.get("MemTotal"), fields.get("MemAvailable")
        return _percent(total - available, total) if total and available is not None else None

    def oom_kills(self) -> int:
        """How many processes the kernel has killed for lack of memory so far."""
        return _fields(PROC / "vmstat").get("oom_kill", 0)

    @staticmethod
    def _ticks() -> tuple[int, int] | None:
        with contextlib.suppress(OSError, ValueError), (PROC / "stat").open() as file:
            user, nice, system, idle, waiting, *rest = map(int, file.readline().split()[1:9])
            busy = user + nice + system + sum(rest)
            return busy, busy + idle + waiting
        return None


class PodGauge:
    """The same for a container's cgroup, of either version. /proc would show the whole node."""

    disk_fix = "Keep fewer files, or use a larger disk or a claim"

    def __init__(self) -> None:
        self._is_v2 = (CGROUP / "cgroup.controllers").exists()
        self._last: tuple[float, float] | None = None

    def cpu(self) -> float | None:
        if self._is_v2:
            used = _fields(CGROUP / "cpu.stat").get("usage_usec")
            quota, period = _values(CGROUP / "cpu.max") or (None, None)
        else:
            used = (_value(CGROUP / "cpuacct/cpuacct.usage") or 0) / 1000
            quota, period = (_value(CGROUP / f"cpu/cpu.cfs_{n}_us") for n in ("quota", "period"))
        cores = quota / period if quota and period and quota > 0 else os.cpu_count() or 1
        before, now = self._last, time.monotonic()
        self._last = (used, now) if used else None
        return (
            _percent((used - before[0]) / 1e6, (now - before[1]) * cores)
            if before and used
            else None
        )

    def memory(self) -> float | None:
        if self._is_v2:
            used, limit = (_value(CGROUP / f"memory.{name}") for name in ("current", "max"))
            cache = _fields(CGROUP / "memory.stat").get("inactive_file", 0)
        else:
            used, limit = (
                _value(CGROUP / f"memory/memory.{n}_in_bytes") for n in ("usage", "limit")
            )
            cache = _fields(CGROUP / "memory/memory.stat").get("total_inactive_file", 0)
        of_node = _fields(PROC / "meminfo").get("MemTotal", 0) * 1024
        return _percent(used and used - cache, min(limit or of_node, of_node))

    def oom_kills(self) -> int:
        name = "memory.events" if self._is_v2 else "memory/memory.oom_control"
        return _fields(CGROUP / name).get("oom_kill", 0)


class ProcessGauge:
    """The CPU time of some processes and of all containers, in percent of one CPU."""

    def __init__(self, pids: Callable[[], Iterable[int]]) -> None:
        self._pids = pids
        self._last: tuple[float, float] | None = None

    def read(self) -> float | None:
        if not (PROC / "stat").exists():
            return None
        used = sum(map(_process_seconds, self._pids())) + _container_seconds()
        before, now = self._last, time.monotonic()
        self._last = used, now
        # The sum falls when a process ends, and then says nothing.
        return _percent(used - before[0], now - before[1]) if before else None


def disk(path: Path) -> Disk | None:
    """How full the disk is, as `df` counts it: the blocks reserved for root are left out."""
    with contextlib.suppress(OSError):
        usage = shutil.disk_usage(path)
        if (percent := _percent(usage.used, usage.used + usage.free)) is not None:
            return Disk(percent, usage.free)
    return None


def _process_seconds(pid: int) -> float:
    """Includes the time of the children that the process has waited for."""
    with contextlib.suppress(OSError, ValueError):
        fields = (PROC / str(pid) / "stat").read_bytes().rpartition(b")")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return 0


def _container_seconds() -> float:
    return sum(_fields(Path(path)).get("usage_usec", 0) for path in glob.glob(_CONTAINERS)) / 1e6


def _fields(path: Path) -> dict[str, int]:
    with contextlib.suppress(OSError, ValueError):
        rows = (line.split() for line in path.read_text().splitlines())
        return {row[0].rstrip(":"): int(row[1]) for row in rows if len(row) > 1}
    return {}


def _values(path: Path) -> list[float | None]:
    """The file's words as numbers. One such as `max` becomes None."""
    with contextlib.suppress(OSError):
        return [_number(word) for word in path.read_text().split()]
    return []


def _value(path: Path) -> float | None:
    return next(iter(_values(path)), None)


def _read_to_end(descriptor: int, timeout: float) -> bytes | None:
    data, give_up = b"", time.monotonic() + timeout
    while (left := give_up - time.monotonic()) > 0 and select.select([descriptor], [], [], left)[0]:
        if not (chunk := os.read(descriptor, 1 << 16)):
            return data
        data += chunk
    return None


def _number(text: str) -> float | None:
    with contextlib.suppress(ValueError):
        return value if math.isfinite(value := float(text)) else None
    return None


def _percent(part: float | None, whole: float | None) -> float | None:
    if part is None or whole is None or part < 0 or whole <= 0:
        return None
    return round(min(100 * part / whole, 100), 1)
