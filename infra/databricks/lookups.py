"""Whether a workspace offers what an entry asks for, checked before anything is created."""

import contextlib
import difflib
from dataclasses import dataclass

from databricks.sdk import WorkspaceClient

from ...spec.models.databricks import DEFAULT_VOLUME, DatabricksResources, Volume
from ...spec.models.runtimes import default_runtime
from ..errors import AuthError, CapacityError, InvalidError
from .api import MissingError, translated, unless_missing
from .storage import find_volume


@dataclass(frozen=True)
class NodeType:
    type: str
    gpu: bool
    diskless: bool = False
    listed: bool = True
    nearest: tuple[str, ...] = ()


def find_node(client: WorkspaceClient, entry: DatabricksResources) -> NodeType:
    """Look up the node type. An unlisted one is still tried, since the pool may accept it."""
    with translated():
        listed = client.clusters.list_node_types().node_types or []
    types = {node.node_type_id.lower(): node for node in listed}
    wanted = entry.instance_type.lower()
    if wanted not in types:
        nearest = tuple(types[key].node_type_id for key in difflib.get_close_matches(wanted, types))
        return NodeType(entry.instance_type, entry.has_gpu, listed=False, nearest=nearest)
    node = types[wanted]
    if node.node_info and node.node_info.status:
        why = ", ".join(status.value for status in node.node_info.status)
        raise CapacityError(f"This workspace cannot use {node.node_type_id}: {why}.", "entry")
    disks = node.node_instance_type
    diskless = not (disks and (disks.local_disks or disks.local_nvme_disks))
    return NodeType(node.node_type_id, bool(node.num_gpus), diskless)


def choose_runtime(entry: DatabricksResources, node: NodeType) -> str:
    """The runtime for the node, by the workspace's count of GPUs and not the catalog's guess."""
    runtime = entry.runtime or default_runtime(node.gpu)
    if node.gpu and "gpu" not in runtime:
        raise InvalidError(
            f"resources.runtime: {node.type} is a GPU node, which {runtime} cannot drive. "
            f"Use a GPU runtime, such as {default_runtime(gpu=True)}."
        )
    return runtime


def check_runtime(client: WorkspaceClient, runtime: str) -> None:
    with translated():
        offered = [version.key or "" for version in client.clusters.spark_versions().versions or []]
    if runtime not in offered:
        nearest = ", ".join(difflib.get_close_matches(runtime, offered, cutoff=0))
        raise InvalidError(
            f"The workspace does not offer {runtime}.\nSet resources.runtime, such as {nearest}."
        )


def choose_volume(client: WorkspaceClient, entry: DatabricksResources) -> tuple[str, bool]:
    """Return the volume's name, and whether it exists. Raises if it cannot be made."""
    wanted = entry.volume
    try:
        return wanted.name, _check_volume(client, wanted)
    except MissingError as error:
        # Workspaces made since late 2023 have a catalog of their own name, and no `main`.
        if wanted.name == DEFAULT_VOLUME and (catalog := _default_catalog(client)):
            name = f"{catalog}.{DEFAULT_VOLUME.partition('.')[2]}"
            with contextlib.suppress(MissingError):
                return name, _check_volume(client, wanted.model_copy(update={"name": name}))
        with translated():
            visible = sorted(found.name or "" for found in client.catalogs.list(max_results=0))
        raise MissingError(f"{error} You can see the catalogs: {', '.join(visible)}.") from error


def _default_catalog(client: WorkspaceClient) -> str | None:
    # The setting is absent until someone sets it, and may be for administrators only.
    with contextlib.suppress(AuthError), unless_missing():
        if name := client.settings.default_namespace.get().namespace.value:
            return name
    with unless_missing():
        return client.metastores.current().default_catalog_name
    return None


def _check_volume(client: WorkspaceClient, wanted: Volume) -> bool:
    """Return whether the volume exists. Raises if its schema does not, or it lies elsewhere."""
    found = find_volume(client, wanted.name)
    if found is None:
        with translated():
            client.schemas.get(wanted.name.rpartition(".")[0])
        return False
    location = (found.storage_location or "").rstrip("/")
    if wanted.location and location != wanted.location.rstrip("/"):
        raise InvalidError(
            f"resources.volume: {wanted.name} exists at {found.storage_location}, not at "
            f"{wanted.location}. Remove the location, or name another volume."
        )
    return True
