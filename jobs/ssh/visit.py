"""Reaches a run's machine from a process that does not run its job."""

import contextlib
from collections.abc import Iterator

from ...infra.cloud import MachineCloud
from ...infra.fleet import Node
from ...spec.errors import SpecError
from ...spec.loading.env_files import job_variables
from ..runner import JobError, RunnerContext
from .channel import ConnectionLostError
from .host import Host
from .hosts import host_of
from .job_config import node_variables, spec_of
from .result import NodeRecord


class Visit:
    """The run's machines that run now, by rank."""

    def __init__(self, context: RunnerContext) -> None:
        if not isinstance(context.cloud, MachineCloud) or context.request.spec.kind != "train":
            cloud = context.request.resources.cloud
            raise SpecError(f"{context.run_id} runs on {cloud}, which has no SSH.")
        self.context = context
        self._fleet = context.cloud.fleet(context.request, context.builder)
        records = (context.store.get(f"node/{n}") for n in range(context.store.get("nodes") or 0))
        known = [NodeRecord.model_validate(record) for record in records]
        self._group = [record.node for record in known]
        ranks = {record.node.id: record.rank for record in known}
        found = ((ranks.get(node.id, node.rank), node) for node in self._fleet.nodes())
        self.nodes: dict[int, Node] = {rank: node for rank, node in found if rank is not None}

    def host(self, rank: int) -> Host:
        if node := self.nodes.get(rank):
            return host_of(self.context, self._fleet, node)
        context = self.context
        if context.request.kept and rank < context.request.num_nodes and not self._fleet.elastic:
            command = (
                f"ebbtide exec {spec_of(context).name}{' --simulate' * context.world.simulated}"
            )
            raise JobError(f"Node {rank} is not running. `{command} -- true` starts it again.")
        raise JobError(f"Node {rank} is not running. This run has {len(self.nodes)} running now.")

    def variables(self, rank: int) -> dict[str, str]:
        """What the job finds in its environment on that node, apart from the secrets."""
        whole = not self._fleet.elastic and rank < len(self._group)
        group = self._group if whole else [self.nodes[rank]]
        envs = job_variables(spec_of(self.context), strict=False)
        return envs | node_variables(self.context, rank, group)


@contextlib.contextmanager
def reaching(host: Host) -> Iterator[None]:
    """Explains a connection that fails within the block, and closes it at the end."""
    try:
        yield
    except ConnectionLostError as error:
        raise JobError(f"Could not reach {host.node.name}: {error}. {host.visit_hint}") from error
    finally:
        host.close()
