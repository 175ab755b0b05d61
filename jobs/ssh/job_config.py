"""Describes the job to one machine's supervisor."""

import zlib
from dataclasses import asdict
from typing import Any

from ...infra.fleet import Fleet, Node
from ...infra.power import Power, power_of
from ...spec.models.job import is_url
from ...spec.models.kubernetes import PodResources
from ...spec.models.train import TrainSpec
from ..results import is_ad_hoc
from ..runner import RunnerContext
from ..storage import run_location
from ..storage.access import address, machine_rclone
from . import software


def spec_of(context: RunnerContext) -> TrainSpec:
    return context.request.train_spec


def own_location(context: RunnerContext) -> str:
    return reachable(context, run_location(spec_of(context).storage, context.world, context.run_id))


def is_pod(context: RunnerContext) -> bool:
    return isinstance(context.request.resources, PodResources)


def has_engine(context: RunnerContext) -> bool:
    """Whether the supervisor starts the job's container. In a pod it is inside that already."""
    return spec_of(context).container is not None and not is_pod(context)


def reachable(context: RunnerContext, location: str) -> str:
    """The location. A pod cannot see a simulated bucket, so its files go through the worker."""
    stand_in = is_pod(context) and is_url(location) and context.world.bucket_stand_in(location)
    return str(stand_in.folder) if stand_in and stand_in.folder else location


def inputs_of(context: RunnerContext) -> dict[str, str]:
    return {name: reachable(context, place) for name, place in spec_of(context).inputs.items()}


def gpus_per_node(context: RunnerContext) -> int:
    return context.request.candidate.offer.gpu_count


def result_paths(context: RunnerContext) -> dict[str, Any]:
    """The spec's fields by which the machine tells results from other files."""
    spec = spec_of(context)
    return {
        "outputs": spec.outputs,
        "metrics": spec.metrics,
        "checkpoints": spec.checkpoints,
        "ad_hoc": is_ad_hoc(context),
        "has_writable_mounts": spec.has_writable_mounts,
        "keeps_checkpoints": is_ad_hoc(context) and not context.seed,
    }


def answers_for_outputs(fleet: Fleet, rank: int) -> bool:
    """Whether the node is expected to write every output. A group's other ranks seldom do."""
    return fleet.elastic or rank == 0


def defers_unlisted(context: RunnerContext) -> bool:
    """Whether `unlisted/` waits for `collect`, since a later command may yet write the outputs."""
    return context.command.run is not None


def powers_off(context: RunnerContext, fleet: Fleet) -> bool:
    """Whether a machine powers itself off when its job is over and no worker comes in `grace`."""
    in_bucket = is_url(own_location(context))
    return in_bucket and fleet.capabilities.power_off_stops_billing and not context.request.kept


def idle_power(context: RunnerContext) -> Power | None:
    """The machines' power, if they are to stop themselves when idle."""
    wanted = spec_of(context).idle_timeout
    return power_of(context.cloud, context.request, context.builder) if wanted else None


def idle_stop(context: RunnerContext) -> dict[str, Any] | None:
    """How a kept machine stops itself when it is idle. None if it does not."""
    timeout = spec_of(context).idle_timeout
    if not (timeout and (power := idle_power(context))):
        return None
    command = list(power.self_stop_command)
    return {"seconds": timeout.seconds, "gpus": gpus_per_node(context), "command": command}


def snapshot_sources(context: RunnerContext) -> list[str]:
    """The runs whose last checkpoint this attempt may start from, the first choice first."""
    if not spec_of(context).checkpoints:
        return []
    sources = [own_location(context)] if context.attempt > 1 else []
    if seed := context.seed:
        sources.append(reachable(context, run_location(seed.storage, context.world, seed.run_id)))
    return sources


def no_snapshot_warning(context: RunnerContext, rank: int) -> str:
    run = context.seed.run_id if context.seed else "This run"
    return (
        f"{run} has no checkpoint{f' for node {rank}' if rank else ''}, so the job starts afresh."
    )


def define(context: RunnerContext, fleet: Fleet, rank: int, group: list[Node]) -> dict[str, Any]:
    """Returns the description. It holds secrets, so it goes over stdin and is never stored."""
    spec, world, secrets = spec_of(context), context.world, dict(context.secrets())
    sources, own = snapshot_sources(context), own_location(context)
    capabilities = fleet.capabilities

    def machine_address(url: str) -> dict[str, Any]:
        return address(url, spec, world, secrets, worker=False)

    inputs = {name: machine_address(url) for name, url in inputs_of(context).items() if is_url(url)}
    restore = [machine_address(url) for url in sources if is_url(url)]
    storage = machine_address(own) if is_url(own) else None
    machine_restores_last = sources and is_url(sources[-1])
    command, uses_buckets = context.command, storage or inputs or restore or spec.bucket_mounts
    return {
        "attempt": context.attempt,
        "rank": rank,
        "setup": spec.setup,
        "run": (spec.run if command.run is None else command.run) or ":",
        "forces_setup": bool(context.options.get("setup")),
        "hands_over": bool(context.options.get("hands_over")),
        "envs": dict(context.envs()),
        "command_envs": dict(command.envs),
        "secrets": {name: value for name, value in secrets.items() if name in spec.secrets},
        "masked": [value for name, value in secrets.items() if name not in spec.secrets],
        **software.describe(spec, context.request.resources, world, capabilities, secrets),
        "variables": node_variables(context, rank, group),
        **result_paths(context),
        "answers_for_outputs": answers_for_outputs(fleet, rank),
        "defers_unlisted": defers_unlisted(context),
        "outputs_as_it_runs": fleet.elastic,
        "checkpoint_every": spec.checkpoint_every.seconds,
        "stop_timeout": spec.stop_timeout.seconds,
        "storage": storage,
        "inputs": inputs,
        "restore": restore,
        "if_no_snapshot": no_snapshot_warning(context, rank) if machine_restores_last else None,
        "rclone": machine_rclone(world, is_pod(context)) if uses_buckets else None,
        "access_patience": world.boot_timeout / 4,
        "notice": asdict(capabilities.notice) if capabilities.notice else None,
        "shutdown_seconds": capabilities.shutdown_seconds,
        "power_off_command": capabilities.power_off_command,
        "is_pod": is_pod(context),
        "self_deletion": _self_deletion(fleet, rank, group),
        "power_off_after": spec.grace.seconds if powers_off(context, fleet) else None,
        **_watching(context, rank, group),
    }


def _self_deletion(fleet: Fleet, rank: int, group: list[Node]) -> dict[str, Any] | None:
    if not (way := fleet.capabilities.self_deletion):
        return None
    return asdict(way) | {"url": way.folder_url + group[rank].name}


def _watching(context: RunnerContext, rank: int, group: list[Node]) -> dict[str, Any]:
    """What the supervisor needs to measure the job, and to end it with no worker attached."""
    spec = spec_of(context)
    rank0_decides = spec.finish_when == "rank0" and len(group) > 1
    talks = rank0_decides or (spec.idle_timeout and len(group) > 1)
    peers = [(node.private_address, _master_port(context) + n) for n, node in enumerate(group)]
    return {
        "gpus": gpus_per_node(context),
        "idle_timeout": spec.idle_timeout.seconds if spec.idle_timeout else None,
        "idle_stop": idle_stop(context),
        "waits_for_rank0": rank0_decides and rank > 0,
        "peers": peers if talks else [],
    }


def _master_port(context: RunnerContext) -> int:
    # Below the ports that the kernel hands out, and apart for runs that share a host.
    return 20000 + zlib.crc32(context.run_id.encode()) % 12000


def node_variables(context: RunnerContext, rank: int, group: list[Node]) -> dict[str, str]:
    own = {
        "EBBTIDE_RUN_ID": context.run_id,
        "EBBTIDE_ATTEMPT": str(context.attempt),
        "NODE_RANK": str(rank),
        "NUM_NODES": str(len(group)),
        "NODE_IPS": "\n".join(node.private_address for node in group),
        "GPUS_PER_NODE": str(gpus_per_node(context)),
        "MASTER_ADDR": group[0].private_address,
        "MASTER_PORT": str(_master_port(context)),
    }
    return own | software.compat_variables(spec_of(context), own)
