"""Samples the machine while the job's scripts run, and tells when the job has gone idle."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import gauges, layout
from .peers import Peers
from .state import State
from .usage import IDLE_PERCENT, Sample, Usage, is_idle

_FIRST_PAUSE, _USUAL_PAUSE = 0.25, 10.0
# nvidia-smi costs more with each GPU. Samples are spaced so that it takes 0.4% of a CPU at most.
_PAUSE_PER_CPU_SECOND = 250


def pause_between_samples(gpus: gauges.GpuGauge, idle_timeout: float | None) -> float:
    affordable = max(_USUAL_PAUSE, gpus.cpu_seconds * _PAUSE_PER_CPU_SECOND)
    return min(affordable, (idle_timeout or math.inf) / 4)


class Sampler:
    def __init__(
        self,
        job: Mapping[str, Any],
        folder: layout.JobFolder,
        state: State,
        peers: Peers,
        job_pids: Callable[[], Iterable[int]],
    ) -> None:
        self._folder, self._state, self._peers = folder, state, peers
        self._timeout: float | None = job["idle_timeout"]
        self._gpus = gauges.GpuGauge(job["gpus"])
        self._node = gauges.PodGauge() if job["is_pod"] else gauges.MachineGauge()
        self._job_cpu = gauges.ProcessGauge(job_pids)
        self._usage = Usage()
        self._over = threading.Event()
        self._lock = threading.Lock()
        self._warned: set[str] = set()
        self._oom_kills = self._node.oom_kills()
        self.idle_reason: str | None = None
        """Set once the job has been idle for `idle_timeout`."""

    def start(self, phase: str, is_running: Callable[[], bool]) -> None:
        """Samples until `stop`, or the next `start`. Only in `run` does idleness count."""
        self.stop()
        self._over = threading.Event()
        arguments = (self._over, is_running, phase == "run")
        threading.Thread(target=self._sample, args=arguments, daemon=True).start()

    def stop(self) -> None:
        """Does not wait for a reading in progress, which may hang. That reading is dropped."""
        with self._lock:
            self._over.set()

    def shortage(self, failed: bool) -> str | None:
        """Returns what the machine ran out of, for a failed job. Any other job gets a warning."""
        killed = self._node.oom_kills() > self._oom_kills
        words = "the machine ran out of memory, and the kernel killed a process"
        if killed and failed:
            return f"{words}. Use smaller batches, fewer loader workers or more memory"
        if killed:
            self._state.warn(f"While the job ran, {words}.")
        disk = gauges.disk(layout.workdir())
        if failed and disk and disk.is_full:
            return f"the machine's disk is full. {self._node.disk_fix}"
        self._warn_of_disk(disk)
        return None

    def _sample(self, over: threading.Event, is_running: Callable[[], bool], counts: bool) -> None:
        last = busy_at = time.monotonic()
        pause = _FIRST_PAUSE
        self._node.cpu()
        while not over.wait(pause):
            gpus, disk, now = self._gpus.read(), gauges.disk(layout.workdir()), time.monotonic()
            sample = Sample(
                round(time.time(), 1),
                round(now - last, 2),
                [gpu.utilization for gpu in gpus],
                [gpu.memory for gpu in gpus],
                self._node.cpu(),
                self._node.memory(),
                disk.percent if disk else None,
            )
            with self._lock:
                if over.is_set() or not is_running():
                    return
                self._usage.add(sample)
                with contextlib.suppress(OSError):  # the disk may be full
                    self._folder.set("usage", self._usage.to_json())
            self._warn_of_disk(disk)
            if counts and self._timeout:
                busy_at = busy_at if is_idle(sample.gpus or [self._job_cpu.read()]) else now
                self._judge(sample, now - busy_at, self._timeout)
            last, pause = now, min(pause * 2, pause_between_samples(self._gpus, self._timeout))

    def _judge(self, sample: Sample, idle_for: float, timeout: float) -> None:
        if None in sample.gpus:
            text = "nvidia-smi gives no utilization. While it gives none, the job counts as busy."
            self._warn_once("unmeasured", text)
        self._peers.report_idle(idle_for)
        if idle_for < timeout:
            return
        if (others := self._peers.idle_for()) is None:
            self._warn_once(
                "unheard",
                "This node is idle, but idle_timeout cannot tell whether the others are. "
                "It needs UDP between the nodes.",
            )
        elif others >= timeout:
            what = "every GPU" if sample.gpus else "the job's use of the CPU"
            self.idle_reason = f"{what} stayed under {IDLE_PERCENT}%"

    def _warn_of_disk(self, disk: gauges.Disk | None) -> None:
        if disk and disk.is_nearly_full:
            self._warn_once(
                "disk",
                f"The machine's disk is nearly full: {disk.percent:.0f}% is used, and "
                f"{disk.free / 1e9:.1f} GB is left. {self._node.disk_fix}.",
            )

    def _warn_once(self, subject: str, text: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            self._state.warn(text)
