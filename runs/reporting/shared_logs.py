"""Copies a run's logs to its `storage` and back, for workers that share a ledger."""

import contextlib
import shutil
import tempfile
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from ...infra.world import World
from ...jobs.storage import StorageError, run_location
from ...jobs.storage.access import open_location
from ...jobs.supervisor.locations import Folder, Location
from ...spec.models.train import TrainSpec
from .listeners import Listener
from .logs import is_log_name, log_folder, log_sizes

_LEAST_PAUSE = 15
# A copy is of the whole file, so a long log is copied less often.
_BYTES_PER_SECOND = 100_000


def shared_place(
    world: World, spec: TrainSpec, run_id: str, secrets: Mapping[str, str]
) -> Location:
    location = run_location(spec.storage, world, run_id)
    return open_location(location, spec, world, secrets).at("logs")


def fetch_logs(world: World, run_id: str, place: Location) -> None:
    """Download each log of which this worker has less."""
    own = log_sizes(world, run_id)
    stored = {name: size for name, size in place.sizes().items() if is_log_name(name)}
    if longer := [name for name, size in stored.items() if size > own.get(name, 0)]:
        with tempfile.TemporaryDirectory() as folder:
            place.download(folder, longer)
            Folder(str(log_folder(world, run_id))).upload({n: f"{folder}/{n}" for n in longer})


class LogSharer(Listener):
    """Copies the logs soon after they have grown, and when the run ends."""

    def __init__(
        self, world: World, run_id: str, place: Callable[[], Location], warn: Callable[[str], None]
    ) -> None:
        self._world, self._run_id, self._place, self._warn = world, run_id, place, warn
        self._copied: dict[str, int] = {}
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None

    def output(self, node: int | None, data: bytes) -> None:
        if self._timer is None:
            pause = max(_LEAST_PAUSE, sum(self._copied.values()) / _BYTES_PER_SECOND)
            self._timer = threading.Timer(pause, self._copy)
            self._timer.daemon = True
            self._timer.start()

    def task_ended(self, title: str, seconds: float, ok: bool) -> None:
        if timer := self._timer:
            timer.cancel()
        self._copy()

    def _copy(self) -> None:
        with self._lock, contextlib.suppress(OSError), tempfile.TemporaryDirectory() as folder:
            self._timer, sizes = None, log_sizes(self._world, self._run_id)
            if not (grown := [name for name in sizes if sizes[name] != self._copied.get(name)]):
                return
            # From a copy, since rclone refuses a file that changes under it.
            source = log_folder(self._world, self._run_id)
            files = {name: str(shutil.copy(source / name, Path(folder, name))) for name in grown}
            try:
                self._place().upload(files)
                self._copied = sizes
            except StorageError:
                self._warn("The log could not be copied to `storage`, so other workers lack some.")
