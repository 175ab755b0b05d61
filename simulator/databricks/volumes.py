"""Unity Catalog volumes, and the Files API. A volume is a folder in the simulator's home."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from ..errors import CloudError
from ..plugin import Call, Handler
from ..store import Json, Resource
from ..web import Request, Response, Route
from .wire import ONLY_CATALOG, invalid, missing, page, snake, workspace_of

VOLUME = "databricks:index/volume:Volume"


class Volumes(Handler):
    type = VOLUME
    replace_on = ("catalogName", "schemaName", "volumeType", "storageLocation")

    @property
    def root(self) -> Path:
        """The local folder that stands in for /Volumes."""
        return self.world.home / "databricks" / "Volumes"

    def identify(self, call: Call) -> Resource:
        name = ".".join(call.inputs[part] for part in ("catalogName", "schemaName", "name"))
        return Resource(VOLUME, name.lower(), name.lower(), workspace_of(call))

    def validate(self, resource: Resource, call: Call) -> None:
        if not re.fullmatch(r"[^\s./]+(\.[^\s./]+){2}", resource.id):
            raise invalid(f'"{resource.id}" is not a valid name.')
        self._schema(resource.id.rpartition(".")[0])
        kind, location = call.inputs.get("volumeType"), call.inputs.get("storageLocation")
        if kind != ("EXTERNAL" if location else "MANAGED"):
            raise invalid(
                "An EXTERNAL volume needs a storage_location, and a MANAGED one has none."
            )
        if self.store.get(VOLUME, resource.id):
            message = f"cannot create volume: Volume '{resource.id}' already exists"
            raise CloudError(message, 409, "RESOURCE_ALREADY_EXISTS")

    def create(self, resource: Resource, call: Call) -> None:
        self.root.joinpath(*resource.id.split(".")).mkdir(parents=True, exist_ok=True)
        resource.outputs = {"volumePath": "/Volumes/" + resource.id.replace(".", "/")}

    def delete(self, resource: Resource) -> None:
        shutil.rmtree(self.root.joinpath(*resource.id.split(".")), ignore_errors=True)

    def local(self, path: str) -> Path:
        """Returns the local path of `catalog/schema/volume/...`, whose volume must exist."""
        parts = path.strip("/").split("/")
        if len(parts) < 3 or {"", ".", ".."} & set(parts) or "\0" in path:
            raise invalid(f"Invalid path: /Volumes/{path}")
        self._volume(".".join(parts[:3]))
        return self.root.joinpath(*parts)

    def routes(self) -> Sequence[Route]:
        files = "/api/2.0/fs/files/Volumes/{path*}"
        folders = "/api/2.0/fs/directories/Volumes/{path*}"
        return [
            Route("GET", "/api/2.0/settings/types/default_namespace_ws/names/default", _unset),
            Route("GET", "/api/2.1/unity-catalog/current-metastore-assignment", self._assignment),
            Route("GET", "/api/2.1/unity-catalog/catalogs", self._catalogs),
            Route(
                "GET", "/api/2.1/unity-catalog/schemas/{name}", lambda _, name: self._schema(name)
            ),
            Route("GET", "/api/2.1/unity-catalog/volumes/{name}", self._read),
            Route("PUT", files, self._upload),
            Route("GET", files, lambda _, path: Response(self._file(path).read_bytes())),
            Route("DELETE", files, lambda _, path: self._file(path).unlink()),
            Route("PUT", folders, lambda _, path: self.local(path).mkdir(0o777, True, True)),
            Route("GET", folders, self._list),
            Route("DELETE", folders, self._remove_folder),
        ]

    def _assignment(self, _: Request) -> Json:
        default = next(iter(self.world.faults.targets(ONLY_CATALOG)), "hive_metastore")
        return {"workspace_id": 1, "metastore_id": "simulated", "default_catalog_name": default}

    def _catalogs(self, request: Request) -> Json:
        names = [*(self.world.faults.targets(ONLY_CATALOG) or ["main"]), "samples", "system"]
        return page(request, "catalogs", [{"name": name} for name in names])

    def _schema(self, name: str) -> Json:
        # Every catalog and schema is taken to exist, but the old metastore is not in Unity Catalog.
        catalog, only = name.partition(".")[0], self.world.faults.targets(ONLY_CATALOG)
        if catalog == "hive_metastore" or catalog not in (only or [catalog]):
            raise CloudError(f"Catalog '{catalog}' does not exist.", 404, "CATALOG_DOES_NOT_EXIST")
        return {"full_name": name}

    def _volume(self, name: str) -> Resource:
        if not (volume := self.store.get(VOLUME, name.lower())):
            raise missing(f"Volume '{name}' does not exist.")
        return volume

    def _read(self, _: Request, name: str) -> Json:
        volume = self._volume(name)
        managed = f"s3://metastore/volumes/{volume.id}"
        return {"storage_location": managed, **snake(volume.inputs), "full_name": volume.id}

    def _file(self, path: str) -> Path:
        if not (file := self.local(path)).is_file():
            raise CloudError("The file being accessed is not found.", 404, "NOT_FOUND")
        return file

    def _folder(self, path: str) -> Path:
        if not (folder := self.local(path)).is_dir():
            raise CloudError("The directory being accessed is not found.", 404, "NOT_FOUND")
        return folder

    def _upload(self, request: Request, path: str) -> Response:
        file = self.local(path)
        if file.is_dir() or (file.exists() and request.query.get("overwrite") == "false"):
            raise CloudError("The file being created already exists.", 409, "ALREADY_EXISTS")
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = self.root.with_name("upload")
        draft.write_bytes(request.body)
        draft.replace(file)
        return Response(status=204)

    def _list(self, request: Request, path: str) -> Json:
        entries = []
        for child in sorted(self._folder(path).iterdir()):
            entry: Json = {"name": child.name, "path": f"/Volumes/{child.relative_to(self.root)}"}
            try:
                size = {} if child.is_dir() else {"file_size": child.stat().st_size}
            except FileNotFoundError:
                continue  # a running job has just renamed it
            entries.append({**entry, **size, "is_directory": not size})
        return page(request, "contents", entries)

    def _remove_folder(self, _: Request, path: str) -> None:
        folder = self._folder(path)
        if folder.parent.parent.parent == self.root:
            raise invalid("The root of a volume cannot be deleted.")
        try:
            folder.rmdir()
        except OSError:
            raise CloudError("The directory is not empty.", 400, "BAD_REQUEST") from None


def _unset(_: Request) -> Json:
    raise missing("Setting default_namespace_ws does not exist.")
