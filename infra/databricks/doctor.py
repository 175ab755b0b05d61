"""`doctor` for Databricks: the login, the node type, the runtime and the volume."""

from ...spec.models.databricks import DatabricksResources
from ..cloud import CheckResult
from ..errors import CloudError, InvalidError
from ..world import World
from . import stages
from .steps import Workspace


def diagnose(world: World, resources: DatabricksResources | None) -> list[CheckResult]:
    try:
        workspace, user = stages.sign_in(world, resources.profile if resources else None)
    except CloudError as error:
        return [CheckResult.failure("Databricks credentials", error)]
    where = f" at {workspace.host}" if workspace.host else ""
    findings = [CheckResult("Databricks credentials", True, f"signed in as {user}{where}")]
    return findings + (_diagnose_entry(world, workspace, resources) if resources else [])


def _diagnose_entry(
    world: World, workspace: Workspace, entry: DatabricksResources
) -> list[CheckResult]:
    from . import lookups

    client = workspace.client(world)

    def node_type() -> str:
        node = lookups.find_node(client, entry)
        if not node.listed:
            fix = f"Try {', '.join(node.nearest) or 'a type of the cloud that it is on'}."
            raise InvalidError(f"The workspace does not list {node.type}.\n{fix}")
        lookups.check_runtime(client, runtime := lookups.choose_runtime(entry, node))
        return f"{node.type} with {runtime}; Databricks does not show its cloud's quota"

    def volume() -> str:
        name, exists = lookups.choose_volume(client, entry)
        return f"{name} {'exists' if exists else 'will be created'}"

    findings = []
    for subject, check in (("Databricks node type", node_type), ("Databricks volume", volume)):
        try:
            findings.append(CheckResult(subject, True, check()))
        except CloudError as error:
            findings.append(CheckResult.failure(subject, error))
    return findings
