"""Runs the Pulumi CLI so that the death of this process does not take it along.

A CLI that dies in mid-create leaves a machine that no state knows of. So it gets a session of its
own and files for its output. It then sees its creates through and records them, whatever happens
to us.
"""

import contextlib
import functools
import json
import os
import re
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pulumi.automation import CommandResult, PulumiCommand
from semver import Version

from ...spec import settings
from ..errors import CloudError, InvalidError, TransientError
from ..local.files import write_whole

OLDEST = Version(3, 125)
# An older CLI would let a second worker encrypt a stack with the service's key, not the passphrase.
_OLDEST_FOR_PULUMI_CLOUD = Version(3, 134)
# The user's own habits, which would change what our commands do.
_FLAG_VARIABLES = ("PULUMI_OPTION_", "PULUMI_CONTINUE_ON_ERROR")
PLUGIN_FIX = "Pulumi downloads its providers from github.com or get.pulumi.com: allow one of them."
_NO_PLUGIN = ("Could not automatically download and install", "failed to download plugin")
# A bridged provider logs each error as well as returning it, wrapped in these.
_LOG_WRAPPING = re.compile(r"^\S+\.go:\d+: sdk\.helper_schema: |: provider=[\w-]+@\S+$")


class CliError(Exception):
    def __init__(self, result: CommandResult, events: list[dict[str, Any]]) -> None:
        diagnostics = [event["diagnosticEvent"] for event in events if "diagnosticEvent" in event]
        errors = [found for found in diagnostics if found["severity"] == "error"]
        # Errors of the stack itself only repeat that a resource failed.
        own = [e for e in errors if e.get("urn") and "::pulumi:pulumi:Stack::" not in e["urn"]]
        self.urns: list[str] = [error["urn"] for error in own]
        messages = dict.fromkeys(_tidy(error["message"]) for error in own or errors)
        printed = result.stdout.partition("Diagnostics:")[2] or result.stderr or result.stdout
        super().__init__("\n".join(messages) or _tidy(printed))


class DetachedCli(PulumiCommand):
    def __init__(self, program: Path, backend_url: str, check: Callable[[], None]) -> None:
        """`check` is called while waiting, and raises to interrupt the operation."""
        self.command = str(program)
        self.version = checked_version(program, backend_url)
        self._check = check

    def run(
        self,
        args: list[str],
        cwd: str,
        additional_env: Mapping[str, str],
        on_output: Callable[[str], Any] | None = None,
        on_error: Callable[[str], Any] | None = None,
    ) -> CommandResult:
        self._check()
        # Within the stack's folder, which goes with the stack even if this process is killed.
        with tempfile.TemporaryDirectory(dir=cwd, ignore_cleanup_errors=True) as scratch:
            out, err, events = (Path(scratch, name) for name in ("out", "err", "events"))
            command = [self.command, "--non-interactive", "--color=never", *args]
            if args[0] in ("up", "destroy"):
                command += ["--event-log", str(events)]
            with out.open("w") as stdout, err.open("w") as stderr:
                process = subprocess.Popen(
                    command,
                    cwd=cwd,
                    env=self._environment(additional_env),
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                )
            code = self._wait(process, interruptible=args[0] in ("up", "preview"))
            result = CommandResult(_read(out), _read(err), code)
            if code != 0:
                raise CliError(result, list(map(json.loads, _read(events).split("\n")[:-1])))
        return result

    def _wait(self, process: "subprocess.Popen[bytes]", *, interruptible: bool) -> int:
        # `wait` with a timeout polls, and would notice the end up to 50 ms late.
        ended = threading.Event()
        threading.Thread(target=lambda: (process.wait(), ended.set()), daemon=True).start()
        try:
            while not ended.wait(0.25):
                self._check()
            return process.returncode
        except BaseException:
            if interruptible:
                # One SIGINT lets the creates in flight finish. A second would abandon them.
                process.send_signal(signal.SIGINT)
            raise

    def _environment(self, additional: Mapping[str, str]) -> dict[str, str]:
        inherited = settings.child_environment().items()
        return {
            **{name: value for name, value in inherited if not name.startswith(_FLAG_VARIABLES)},
            "PATH": os.pathsep.join([str(Path(self.command).parent), os.environ.get("PATH", "")]),
            "PULUMI_AUTOMATION_API": "true",
            "PULUMI_DEBUG_COMMANDS": "true",  # enables --event-log
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "GOGC": "400",  # the CLI is short-lived, and collecting garbage is much of its time
            **additional,
        }


def plugin_failure(text: str) -> CloudError | None:
    """A provider is downloaded on its first use. If that fails, nothing has reached the cloud."""
    if not any(phrase in text for phrase in _NO_PLUGIN):
        return None
    return TransientError(f"{text}\n{PLUGIN_FIX}", "account")


def checked_version(program: Path, backend_url: str) -> Version:
    """Returns the CLI's version, and raises if that is too old for the backend."""
    is_service = backend_url.startswith(("https://", "http://"))
    oldest = _OLDEST_FOR_PULUMI_CLOUD if is_service else OLDEST
    if (version := _version(program)) < oldest:
        raise InvalidError(
            f"{program} is Pulumi {version}, and ebbtide needs {oldest} or later"
            f"{' with Pulumi Cloud' * is_service}.\n"
            "Upgrade it, or take it off PATH so that ebbtide installs its own."
        )
    return version


@functools.cache
def _version(program: Path) -> Version:
    # ebbtide's own copy never changes, so its answer is kept. The user's may be a shim.
    note = program.with_name("version") if program.is_relative_to(settings.cache()) else None
    if note and note.exists():
        return Version.parse(note.read_text())
    environment = {**os.environ, "PULUMI_SKIP_UPDATE_CHECK": "true"}
    text = subprocess.check_output([program, "version"], env=environment, text=True)
    version = Version.parse(text.strip().removeprefix("v"))
    if note:
        with contextlib.suppress(OSError):  # the cache may be read-only
            write_whole(note, str(version))
    return version


def _read(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""


def _tidy(message: str) -> str:
    lines = (_LOG_WRAPPING.sub("", line.strip()) for line in message.splitlines())
    kept = (line for line in lines if line and not re.search(r"errors? occurred:$", line))
    return "\n".join(line.removeprefix("* ") for line in kept)
