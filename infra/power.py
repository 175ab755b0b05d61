"""Stopping kept machines, so that they no longer bill and their disks stay."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from .cloud import Cloud
from .request import LaunchRequest
from .step import Builder, Pause


@dataclass(frozen=True)
class MachineBilling:
    """Whether one machine bills now."""

    bills: bool
    since: float | None = None
    """Epoch seconds at which it last started or stopped. None where the cloud does not say."""


class Power(Protocol):
    """Stops and starts one environment's machines. Every failure is a `CloudError`."""

    @property
    def self_stop_command(self) -> Sequence[str]:
        """What a machine's login user runs to end its bill. If it fails, it is tried again."""
        ...

    @property
    def self_stop_check(self) -> str | None:
        """A shell command that fails, and says why, if the machine could not stop itself."""
        ...

    def billing(self) -> list[MachineBilling]:
        """One entry for each machine, as the cloud reports it now."""
        ...

    def stop(self, pause: Pause) -> None:
        """Stop every machine and wait until none bills. Safe to repeat."""
        ...

    def start(self, pause: Pause) -> None:
        """Start the stopped machines and wait until they run. Safe to repeat."""
        ...


@runtime_checkable
class Stoppable(Protocol):
    """A cloud that can stop kept machines. Its `provision` starts the stopped ones again."""

    def stop_refusal(self, request: LaunchRequest) -> str | None:
        """Why a stop would not end the bill or would lose the disk. It asks the cloud nothing."""
        ...

    def power(self, request: LaunchRequest, builder: Builder) -> Power:
        """What stops and starts the machines of a kept request that has no `stop_refusal`."""
        ...


def stop_refusal(cloud: Cloud[Any], request: LaunchRequest) -> str | None:
    """Why these machines cannot be stopped with their disks kept. None if they can."""
    if not isinstance(cloud, Stoppable):
        return f"ebbtide cannot stop the machines of {request.resources.cloud}."
    return cloud.stop_refusal(request)


def power_of(cloud: Cloud[Any], request: LaunchRequest, builder: Builder) -> Power | None:
    """What stops and starts the request's machines, if they are kept and can be stopped."""
    if request.kept and isinstance(cloud, Stoppable) and not cloud.stop_refusal(request):
        return cloud.power(request, builder)
    return None


def idle_warnings(cloud: Cloud[Any], request: LaunchRequest) -> list[str]:
    """The warning that `plan` and a run give where `idle_timeout` cannot end a kept bill."""
    wanted = request.kept and getattr(request.spec, "idle_timeout", None)
    if not (refusal := wanted and stop_refusal(cloud, request)):
        return []
    return [
        f"idle_timeout stops an idle job, but not the kept machine's bill. {refusal} "
        "Only keep_for or `ebbtide down` ends that."
    ]
