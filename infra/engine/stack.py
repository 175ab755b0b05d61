"""One step's Pulumi stack: apply it, destroy it, and repair it after a kill."""

import json
import re
import shutil
import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

import pulumi
from pulumi import automation

from ..errors import CloudError, InvalidError, NoAnswerError
from ..inventory import Key
from ..local.processes import end_process, is_alive, running_with
from ..step import Step
from ..world import World
from . import sdks, state_files
from .cli import CliError, DetachedCli, plugin_failure

T = TypeVar("T")

_PROJECT = "ebbtide"
_LOCKED = ("currently locked", "update is currently in progress")
_CUT_OFF = ("unexpected end of JSON input", "EOF")
_LOCK_HOLDER = re.compile(r"created by \S*@(?P<host>\S+) \(pid \d+\) at (?P<time>\S+)")


class LockedError(CloudError):
    """Another host's Pulumi may still be at work on this stack."""


@dataclass
class StackState:
    ids: dict[Key, str] = field(default_factory=dict[Key, str])
    """What the stack knows of."""
    in_flight: list[Key] = field(default_factory=list[Key])
    """Creates that a killed CLI had begun, with no known end."""


class Stack:
    def __init__(
        self,
        world: World,
        name: str,
        step: Step[Any],
        classify: Callable[[str], CloudError],
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """`check` is called before and during each CLI call, and raises to stop it."""
        self.name = name
        self._world = world
        self._step = step
        self._classify = lambda text: plugin_failure(text) or classify(text)
        self._check = check
        self._cli = DetachedCli(world.pulumi_program(), world.backend_url, check)
        self._folder = world.folder("stacks", name)
        self._lock_marker = self._folder / "locked"
        (self._folder / "Pulumi.yaml").write_text(f"name: {_PROJECT}\nruntime: python\n")
        self._environment = {
            "PULUMI_BACKEND_URL": world.backend_url,
            "PULUMI_CONFIG_PASSPHRASE": world.passphrase,
            # A local backend would otherwise keep a copy of every state of every stack for good.
            "PULUMI_DIY_BACKEND_DISABLE_CHECKPOINT_BACKUPS": "true",
            # Only the worker that made a stack has its settings file, which names the passphrase.
            "PULUMI_FALLBACK_TO_STATE_SECRETS_MANAGER": "true",
            # The user's own habits: a destroy has no program, and a kill needs the checkpoints.
            "PULUMI_RUN_PROGRAM": "false",
            "PULUMI_SKIP_CHECKPOINTS": "false",
            **step.environment(),
            **world.pulumi_environment(),
        }
        self.unanswered: list[Key] = []
        """The creates of the last `up` whose answer was lost."""
        self._half_made = False

    def create(self) -> None:
        """Make the empty stack, unless it exists."""
        sdks.load_ahead(self._step.sdk)
        if not state_files.create_empty(self._world.backend_url, _PROJECT, self.name):
            self._call("stack", "init", "--secrets-provider=passphrase", unless="already exists")

    def up(self, adopt: Mapping[Key, str] | None = None, *, refresh: bool = False) -> Any:
        """Apply the step and return its outputs. `adopt` gives the ids of orphans to adopt."""
        outputs: dict[str, Any] = {}
        program = self._program(adopt or {}, outputs)
        self.unanswered = []
        refresh = refresh or self._half_made
        try:
            self._unlocked(lambda: self._automation().up(program=program, refresh=refresh or None))
        except CliError as failure:
            if "no stack named" in str(failure):
                raise InvalidError(
                    f"This worker's Pulumi backend lacks the stack {self.name}.\nUse the "
                    "PULUMI_BACKEND_URL that made it. `ebbtide down` works without it."
                ) from None
            error = self._classify(str(failure))
            if isinstance(error, NoAnswerError):
                keys = map(_key, failure.urns)
                self.unanswered = [key for key in keys if not key[0].startswith("pulumi:")]
            raise error from None
        return self._step.outputs.model_validate(outputs)

    def preview(self) -> list[tuple[str, Key]]:
        """What `up` would do to each resource of the cloud: `create`, `update` and so on."""
        events: list[automation.EngineEvent] = []
        try:
            self._automation().preview(program=self._program({}, {}), on_event=events.append)
        except CliError as failure:
            raise self._classify(str(failure)) from None
        steps = (event.resource_pre_event.metadata for event in events if event.resource_pre_event)
        return [(step.op.value, _key(step.urn)) for step in steps if step.provider]

    def destroy(self, *, keep_stack: bool = False) -> None:
        flags = ["--yes", "--skip-preview", "--continue-on-error"]
        self._call(
            "destroy", *flags, *([] if keep_stack else ["--remove"]), unless="no stack named"
        )
        if not keep_stack:
            self._delete_files()

    def forget(self) -> None:
        """Drop the stack without touching its resources."""
        self._call("stack", "rm", "--yes", "--force", unless="no stack named")
        self._delete_files()

    def repair_state(self, record: Callable[[list[Key]], None]) -> StackState:
        """Wait for a CLI that outlived its flow, and clear what a killed one left pending.

        `record` is given the creates in flight before the stack forgets them.
        """
        self._wait_for_other_clis()
        exported = self._call("stack", "export", unless="no stack named")
        if exported is None:
            return StackState()
        whole = json.loads(exported)
        deployment = whole.get("deployment") or {}
        pending = deployment.pop("pending_operations", None) or []
        recorded = deployment.get("resources") or []
        # The old half of a replacement is deleted, and its entry would block adopting the new.
        resources = [found for found in recorded if not found.get("pendingReplacement")]
        # A provider records a create that failed late, and `up` would only update it, even if the
        # cloud has given it up since.
        self._half_made = any(found.get("initErrors") for found in resources)
        state = StackState(
            ids={_key(found["urn"]): found["id"] for found in resources if found.get("id")},
            in_flight=[
                _key(operation["resource"]["urn"])
                for operation in pending
                if operation["type"] == "creating"
                and operation["resource"].get("custom")
                and not operation["resource"]["type"].startswith("pulumi:")
            ],
        )
        if pending or len(resources) < len(recorded):
            record(state.in_flight)
            deployment["resources"] = resources
            repaired = self._folder / "repaired.json"
            repaired.write_text(json.dumps(whole))
            self._call("stack", "import", "--force", "--file", str(repaired))
        return state

    def _delete_files(self) -> None:
        state_files.drop_locks(self._world.backend_url, self.name)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _program(self, adopt: Mapping[Key, str], outputs: dict[str, Any]) -> Callable[[], None]:
        def adopt_orphan(
            resource: pulumi.ResourceTransformationArgs,
        ) -> pulumi.ResourceTransformationResult | None:
            orphan = adopt.get((resource.type_, resource.name))
            if orphan is None:
                return None
            # It was made from these very inputs, but an import reads some back in another form.
            given = [key for key, value in resource.props.items() if value is not None]
            adopted = pulumi.ResourceOptions(import_=orphan, ignore_changes=given)
            options = pulumi.ResourceOptions.merge(resource.opts, adopted)
            return pulumi.ResourceTransformationResult(resource.props, options)

        def program() -> None:
            sdks.load(self._step.sdk)
            if adopt:
                pulumi.runtime.register_stack_transformation(adopt_orphan)
            declared = pulumi.Output.from_input(dict(self._step.declare(self.name, self._world)))
            # Reading the outputs here saves two CLI calls. The export makes Pulumi wait for it.
            pulumi.export("outputs", declared.apply(lambda found: outputs.update(found) or found))

        sdks.load_ahead(self._step.sdk)
        return program

    def _automation(self) -> automation.Stack:
        workspace = automation.LocalWorkspace(
            work_dir=str(self._folder), env_vars=self._environment, pulumi_command=self._cli
        )
        return _LeanStack(self.name, workspace)

    def _call(self, *arguments: str, unless: str | None = None) -> str | None:
        """The CLI's output, or None if it failed with the words in `unless`."""
        command = [*arguments, "--stack", self.name]
        try:
            return self._unlocked(lambda: self._run(command), locks=arguments[0] == "destroy")
        except CliError as failure:
            if unless and unless in str(failure):
                return None
            raise self._classify(str(failure)) from None

    def _run(self, command: list[str]) -> str:
        return self._cli.run(command, str(self._folder), self._environment).stdout

    def _unlocked(self, operation: Callable[[], T], *, locks: bool = True) -> T:
        """Only an operation that `locks` shows, by getting through, that an old lock is gone."""
        text = ""
        try:
            return operation()
        except CliError as failure:
            if any(words in str(failure) for words in _CUT_OFF):
                self._wait_for_other_clis()
                if state_files.repair(self._world.backend_url, self.name):
                    return self._unlocked(operation, locks=locks)
            if not any(words in str(failure) for words in _LOCKED):
                raise
            text = str(failure)
        finally:
            if locks and not text:
                self._lock_marker.unlink(missing_ok=True)
        self._wait_for_other_clis()
        if (wait := seconds_until_stale(text, self._first_met_lock(), self._step.timeout)) > 0:
            raise LockedError(f"{text}\nThe lock is broken in {wait:.0f} s, if it is still there.")
        self._run(["cancel", "--yes", "--stack", self.name])
        self._lock_marker.unlink(missing_ok=True)
        return operation()

    def _first_met_lock(self) -> float:
        """When this worker first met the lock, for backends whose refusal gives no time."""
        if not self._lock_marker.exists():
            self._lock_marker.touch()
        return self._lock_marker.stat().st_mtime

    def _wait_for_other_clis(self) -> None:
        give_up = time.monotonic() + self._step.timeout
        for process in running_with("--non-interactive", self.name):
            while is_alive(process):
                if time.monotonic() > give_up:
                    end_process(process, patience=0)
                self._check()
                time.sleep(0.1)


def seconds_until_stale(refusal: str, first_met: float, timeout: float) -> float:
    """How long a lock must still be respected, given that no CLI on this host holds it."""
    holders = list(_LOCK_HOLDER.finditer(refusal))
    if not holders:
        return first_met + timeout - time.time()
    foreign = (found for found in holders if found["host"] != socket.gethostname())
    taken = [datetime.fromisoformat(found["time"]).timestamp() for found in foreign]
    return max(taken) + timeout - time.time() if taken else 0


class _LeanStack(automation.Stack):
    """Leaves out the three CLI calls that stock `up` adds to the one that does the work."""

    def __init__(self, name: str, workspace: automation.Workspace) -> None:
        self.name = name
        self.workspace = workspace

    def outputs(self) -> automation.OutputMap:
        return {}

    def info(self, show_secrets: bool = True) -> Any:
        return ()


def _key(urn: str) -> Key:
    _, _, types, name = urn.split("::", 3)
    return types.rpartition("$")[2], name
