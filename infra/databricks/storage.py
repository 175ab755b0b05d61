"""Finding the user's volume, and removing our folders from it and from the workspace."""

from databricks.sdk import WorkspaceClient
from databricks.sdk.service.catalog import VolumeInfo

from ..errors import AuthError, TransientError
from .api import translated, unless_missing


def find_volume(client: WorkspaceClient, name: str) -> VolumeInfo | None:
    with unless_missing():
        return client.volumes.read(name)
    return None


def remove_staging(client: WorkspaceClient, folder: str, notebooks: str) -> None:
    """Delete our folders in the volume and the workspace, if they exist. Safe to repeat."""
    try:
        with unless_missing():
            next(client.files.list_directory_contents(folder), None)
    except AuthError:
        # With good credentials, a volume that we may not even read holds nothing of ours.
        with translated():
            client.current_user.me()
    else:
        remove_folder(client, folder)
    with unless_missing():
        client.workspace.delete(notebooks, recursive=True)


def remove_folder(client: WorkspaceClient, folder: str) -> None:
    """Delete a folder file by file, since the Files API deletes only empty ones."""
    with unless_missing():
        for entry in list(client.files.list_directory_contents(folder)):
            path = f"{folder}/{entry.name}"
            if entry.is_directory:
                remove_folder(client, path)
            else:
                with unless_missing():
                    client.files.delete(path)
        try:
            client.files.delete_directory(folder)
        except OSError as error:
            if "not empty" in str(error).lower():
                raise TransientError(f"The job still writes to {folder}: {error}") from error
            raise
