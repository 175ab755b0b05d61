"""Supervises one command: prepare, set up, run, stop what is left, save, power off."""

from __future__ import annotations

import math
import subprocess
import threading
import time
from collections.abc import Mapping
from typing import Any

from . import fresh_workdir, host, layout, links, outputs, virtualenv
from .buckets import Buckets
from .last_save import JobEnd
from .launchers import launcher_of
from .locations import StorageError
from .masking import Masker
from .mounts import Mounts
from .peers import Peers
from .preparation import bring_all
from .processes import Processes
from .sampler import Sampler
from .shutdown import ShutdownWatcher
from .state import State, recovery_follows
from .uploader import Uploader

_TICK = 0.1
_REAP_TICKS = 300


class _InterruptError(Exception):
    def __init__(self, by: str, reason: str | None = None) -> None:
        self.by, self.reason = by, reason


class Supervisor:
    def __init__(self, job: Mapping[str, Any], folder: layout.JobFolder) -> None:
        self._job, self._folder = job, folder
        masker = Masker([*job["secrets"].values(), *job["masked"]])
        folder.log.touch()
        self._state = State(folder, masker)
        self._launcher = launcher_of(job, folder, self._state)
        self._processes = Processes(folder, masker, self._launcher)
        self._buckets = Buckets(job, folder, self._state)
        self._mounts = Mounts(job, self._state, self._buckets)
        self._uploader = Uploader(job, folder, self._state, self._buckets, self._processes.pids)
        self._shutdown = ShutdownWatcher(job["notice"], job["shutdown_seconds"])
        self._peers = Peers(job, f"{folder.name} {folder.command}")
        self._sampler = Sampler(job, folder, self._state, self._peers, self._processes.pids)
        self._lingering = False
        self._phase: str | None = None
        self._shell: subprocess.Popen[bytes] | None = None
        self._exited_at = math.inf

    def run(self) -> None:
        self._shutdown.start()
        host.raise_file_limit()
        ending = self._state.values.get("ending") or self._stop_and_record(self._outcome())
        self._uploader.finish(ending)
        # A machine that is about to go has saved its checkpoint first.
        if _is_hurried(ending) and (unflushed := self._close_mounts(rescue=False)):
            self._state.warn(unflushed)
        self._state.update(phase="done", save_error=None)
        if self._job["power_off_after"] is not None:
            self._power_off_if_abandoned(self._job["power_off_after"])

    def _outcome(self) -> dict[str, Any]:
        try:
            if earlier := self._state.earlier:
                self._phase = {"setup": "setup", "run": "run"}.get(earlier["phase"])
                if earlier["boot"] != host.boot_id():
                    raise _InterruptError("preempted", "the machine restarted")
                raise _InterruptError("error", "the job's supervisor was killed")
            return {"by": "exit", "code": self._work()}
        except _InterruptError as interrupt:
            return {"by": interrupt.by, "reason": interrupt.reason}
        except Exception as error:
            words = str(error) if isinstance(error, (StorageError, OSError)) else repr(error)
            return {"by": "error", "reason": self._state.masked(words)}

    def _work(self) -> int:
        job, folder = self._job, self._folder
        # A later command does only what no earlier one has finished on this machine.
        if not folder.get("prepared"):
            self._prepare()
            folder.set("prepared", True)
        links.create_targets(job)
        self._mounts.open(self._pause)
        variables = {**self._launcher.prepare(self._pause), **job["envs"]}
        places = dict.fromkeys(job["workdir_variables"], str(layout.workdir()))
        fixed = {**job["secrets"], **job["variables"], **places}
        if job["setup"] and not folder.get("set_up"):
            if code := self._set_up({**variables, **fixed}):
                return code
            folder.set("set_up", True)
        self._state.update(phase="waiting")
        while not self._folder.get("go"):
            self._pause(_TICK)
        self._uploader.begin()
        code = self._execute("run", {**variables, **job["command_envs"], **fixed})
        if code == 0 and job["waits_for_rank0"] and self._processes.left_running():
            self._linger()
        return code

    def _prepare(self) -> None:
        bring_all(self._buckets, self._launcher, self._pause)
        outputs.record_inputs(self._job, self._folder)
        if self._job["checkpoints"]:
            self._prepare_checkpoints(self._job["checkpoints"])

    def _prepare_checkpoints(self, name: str) -> None:
        path = layout.workdir() / name
        path.mkdir(parents=True, exist_ok=True)
        # A kept machine's disk still holds what the preempted attempt was writing.
        if self._job["attempt"] > 1 and not self._folder.get("restored") and any(path.iterdir()):
            self._state.warn(
                f"{name} is not empty, though no snapshot was restored. "
                "What an earlier attempt left there may be torn."
            )

    def _set_up(self, variables: Mapping[str, str]) -> int:
        record = self._launcher.setup_record
        fingerprint = virtualenv.setup_fingerprint(self._job["setup"], self._job["envs"])
        if layout.read(record) == fingerprint and not self._job["forces_setup"]:
            again = "" if self._job["hands_over"] else " To run it again, add --setup."
            self._state.note(
                f"Skipped setup, which has not changed since it ran on this machine.{again}"
            )
            return 0
        record.unlink(missing_ok=True)
        before = None
        if self._job["hands_over"]:
            fresh_workdir.undo_setup()
            before = fresh_workdir.listing()
        if (code := self._execute("setup", variables)) == 0:
            layout.write(record, fingerprint)
            if before is not None:
                left_running = bool(self._processes.left_running())
                fresh_workdir.record_setup(before, left_running=left_running)
        return code

    def _execute(self, phase: str, variables: Mapping[str, str]) -> int:
        self._pause(0)
        self._phase = phase
        self._state.update(phase=phase)
        self._shell = shell = self._processes.start(phase, self._job[phase], variables)
        exited, ticks, self._exited_at = threading.Event(), 0, math.inf

        def await_exit() -> None:
            shell.wait()
            self._exited_at = time.time()
            exited.set()

        threading.Thread(target=await_exit, daemon=True).start()
        self._sampler.start(phase, lambda: not exited.is_set())
        while not exited.wait(_TICK):
            self._pause(0)
            if (ticks := ticks + 1) % _REAP_TICKS == 0:
                self._processes.living()
        # A shutdown signals the job and the supervisor in no fixed order.
        self._shutdown.wait(0.5 if _signalled(shell.returncode) else 0.02)
        if shell.returncode or self._shutdown.begun:
            self._pause(0)
        if failure := self._mounts.failure(now=True):
            raise _InterruptError("error", self._state.masked(failure))
        return shell.returncode if shell.returncode >= 0 else 128 - shell.returncode

    def _linger(self) -> None:
        """Leaves what the script started running until rank 0 ends, as a Ray worker needs."""
        self._lingering, ticks = True, 0
        self._state.note("`run` has exited 0. What it left running lives until rank 0 ends.")
        self._sampler.start("run", lambda: True)
        try:
            while 0 not in self._peers.ended:
                self._pause(_TICK)
                if (ticks := ticks + 1) % _REAP_TICKS == 0 and not self._processes.living():
                    return
        except _InterruptError as interrupt:
            if interrupt.by != "stop":
                raise

    def _pause(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while not (interrupt := self._interrupt()):
            if time.monotonic() >= until:
                return
            time.sleep(_TICK)
        raise interrupt

    def _interrupt(self) -> _InterruptError | None:
        if self._shutdown.preempted():
            return _InterruptError("preempted", "the machine was preempted")
        if self._shutdown.begun:
            return _InterruptError("shutdown", "the machine was shut down")
        if (limit := self._folder.get("limit")) and time.monotonic() >= limit["deadline"]:
            return _InterruptError("limit", limit["name"])
        if why := self._folder.get("stop"):
            return _InterruptError("stop", why)
        if self._sampler.idle_reason:
            return _InterruptError("limit", "idle_timeout")
        # A shutdown ends rclone too, perhaps a moment before it tells the supervisor.
        if failure := self._mounts.failure():
            is_shutdown = self._shutdown.wait(0.5)
            return (
                self._interrupt()
                if is_shutdown
                else _InterruptError("error", self._state.masked(failure))
            )
        return None

    def _stop_and_record(self, outcome: dict[str, Any]) -> dict[str, Any]:
        self._uploader.stop_snapshots()
        self._sampler.stop()
        cause = self._cause_of(outcome)
        exited = outcome["by"] == "exit" and not self._lingering
        if outcome["by"] == "exit":
            self._peers.report_exit()
        if exited and self._phase == "run":
            self._warn_of_leftovers()
        # A second SIGTERM would interrupt the save that the shutdown's own has prompted.
        signalled = self._shutdown.signalled_job_at() if self._launcher.hears_shutdown else None
        if signalled is None:
            signalled = self._processes.terminate(just_before=self._uploader.observe)
        gentle = self._processes.wait_or_kill(self._job["stop_timeout"], self._shutdown.job_seconds)
        self._processes.close_log()
        ending = {"code": None, "reason": None, **outcome, "step": self._phase, "cause": cause}
        if not _is_hurried(ending):
            ending["unflushed"] = self._close_mounts(rescue=True)
        outputs.review(self._job, self._folder, self._state, ending)
        self._state.update(phase="saving", ending=ending)
        if self._phase == "run":
            code = self._launcher.exit_code("run", self._shell) if self._shell else None
            if exited:
                end = JobEnd(self._exited_at, told=False, code=code)
            else:
                end = JobEnd(signalled, told=True, code=code if gentle else None)
            self._uploader.last_snapshot(end, _is_hurried(ending))
        return ending

    def _close_mounts(self, *, rescue: bool) -> str | None:
        """Says what the job wrote to a mount in vain, if anything."""
        try:
            failure = self._mounts.close(rescue=rescue)
        except (StorageError, OSError) as error:
            failure = f"A mount could not be flushed: {error}"
        return failure and self._state.masked(failure)

    def _cause_of(self, outcome: Mapping[str, Any]) -> str | None:
        """What the machine's own measurements say about this ending, if anything."""
        shortage = self._sampler.shortage(failed=bool(outcome.get("code")))
        return self._sampler.idle_reason if outcome.get("reason") == "idle_timeout" else shortage

    def _warn_of_leftovers(self) -> None:
        if not (commands := self._processes.left_running()):
            return
        # Masked before they are shortened, or a part of a secret would get through.
        lines = [" ".join(self._state.masked(command).split()) for command in commands]
        shown = [f"`{line[:100]}{'...' * (len(line) > 100)}`" for line in lines[:3]]
        more = f" and {len(lines) - 3} more" if len(lines) > 3 else ""
        self._state.warn(
            f"`run` ended while {', '.join(shown)}{more} still ran, so ebbtide stopped that. "
            "To let background work finish, end `run` with `wait`."
        )

    def _power_off_if_abandoned(self, grace: float) -> None:
        ended = time.monotonic()
        while time.monotonic() < max(ended, self._folder.get("contact") or 0) + grace:
            if self._shutdown.wait(1) or self._folder.get("stop") == "superseded":
                return
        saved = True
        if self._job["defers_unlisted"]:  # no worker has come to ask for them
            try:
                self._buckets.save_unlisted()
            except (StorageError, OSError) as error:
                self._state.warn(f"Could not save the job's other files: {error}")
                saved = False
        # A machine that is merely off has lost its deadline, and its disk would bill for good.
        if saved and (way := self._job.get("self_deletion")):
            if not (failure := host.delete_machine(way)):
                return
            self._state.warn(f"The machine could not delete itself: {failure}")
        if failure := host.power_off(self._job["power_off_command"]):
            self._state.warn(f"The machine could not power itself off: {failure}")


def _is_hurried(ending: Mapping[str, Any]) -> bool:
    return recovery_follows(ending) or ending["by"] == "shutdown"


def _signalled(code: int) -> bool:
    return not 0 <= code <= 128
