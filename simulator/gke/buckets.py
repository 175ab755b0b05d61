"""Cloud Storage. A bucket is a folder, and one that the simulator never made is the user's own."""

import base64
import hashlib
import re
import secrets
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import CloudError
from ..gcp import base, errors, iam, listings
from ..plugin import Call, Handler, auto_name
from ..store import Json, Resource
from ..web import Request, Response, Route
from .names import BUCKET, project_number

if TYPE_CHECKING:
    from ..world import World

_LINK = "https://www.googleapis.com/storage/v1/b"
_API = "/gcp/storage/storage/v1/b"
_UPLOADS = "/gcp/storage/upload/storage/v1/b/{bucket}/o"


class Bucket(Handler):
    type = BUCKET
    replace_on = ("name", "project", "location")
    write_only = ("forceDestroy",)

    def fill(self, call: Call) -> None:
        call.inputs.setdefault("name", auto_name(call.name, call.old_inputs))

    def check(self, call: Call) -> None:
        base.require(call.inputs, "name", "location")

    def identify(self, call: Call) -> Resource:
        name, location = call.inputs["name"], call.inputs["location"].lower()
        project = base.setting(call, "project")
        outputs = {"project": project, "projectNumber": project_number(project)}
        outputs |= {"url": f"gs://{name}", "selfLink": f"{_LINK}/{name}"}
        labels = call.inputs.get("labels", {})
        return Resource(BUCKET, name, name, location, location, labels, outputs=outputs)

    def validate(self, resource: Resource, call: Call) -> None:
        valid = re.fullmatch(r"(?!goog)[a-z0-9][-_a-z0-9]{1,61}[a-z0-9]", resource.name)
        if not valid or "google" in resource.name:
            raise errors.bad_request(f"Invalid bucket name: '{resource.name}'")
        base.check_labels(resource.labels)
        if self.store.get(BUCKET, resource.id):
            text = (
                "Your previous request to create the named bucket succeeded and you already own it."
            )
            raise errors.GoogleError(text, 409, "conflict")

    def update(self, resource: Resource, call: Call) -> None:
        resource.labels = call.inputs.get("labels", {})

    def delete(self, resource: Resource) -> None:
        folder = _folder(self.world, resource.name)
        if _files(folder) and not resource.inputs.get("forceDestroy"):
            raise CloudError(f"Error trying to delete bucket {resource.name} containing objects")
        shutil.rmtree(folder, ignore_errors=True)
        for grant in self.store.all(iam.BucketMember.type):
            if grant.inputs["bucket"].removeprefix("b/") == resource.name:
                self.store.remove(grant)


class StorageApi:
    def __init__(self, world: "World") -> None:
        self._world = world
        self._uploads: dict[str, Json] = {}

    def routes(self) -> list[Route]:
        rewrite = "/{bucket}/o/{name*}/rewriteTo/b/{to}/o/{new_name*}"
        return [
            Route("GET", _API, self._buckets),
            Route("DELETE", _API + "/{bucket}", self._delete_bucket),
            Route("GET", _API + "/{bucket}/o", self._objects),
            Route("DELETE", _API + "/{bucket}/o/{name*}", self._delete),
            Route("POST", _API + rewrite, self._rewrite),
            Route("POST", _UPLOADS, self._begin),
            Route("PUT", _UPLOADS, self._receive),
            Route("DELETE", _UPLOADS, self._abandon),
        ]

    def _buckets(self, request: Request) -> Json:
        items = [
            {"name": found.name, "location": found.location.upper(), "labels": found.labels}
            for found in self._world.store.all(BUCKET)
            if found.outputs["project"] == request.query["project"]
        ]
        return _page(request, "buckets", items)

    def _delete_bucket(self, _: Request, bucket: str) -> None:
        if not (found := self._world.store.get(BUCKET, bucket)):
            raise errors.GoogleError("The specified bucket does not exist.", 404, "notFound")
        if _files(_folder(self._world, bucket)):
            raise errors.GoogleError(
                "The bucket you tried to delete is not empty.", 409, "conflict"
            )
        self._world.delete(found)

    def _objects(self, request: Request, bucket: str) -> Json:
        folder = _folder(self._world, bucket)
        names = [{"name": file.relative_to(folder).as_posix()} for file in _files(folder)]
        page = _page(request, "objects", names)
        for item in page.get("items", []):
            file = folder / item["name"]
            item |= {"generation": _generation(file), "md5Hash": _md5(file)}
        return page

    def _delete(self, _: Request, bucket: str, name: str) -> None:
        self._existing(bucket, name).unlink()

    def _rewrite(self, request: Request, bucket: str, name: str, to: str, new_name: str) -> Json:
        source = self._existing(bucket, name)
        if request.query.get("sourceGeneration", _generation(source)) != _generation(source):
            raise errors.GoogleError(f"No such object: {bucket}/{name}", 404, "notFound")
        # As for a large object, the first call does not finish.
        size = str(source.stat().st_size)
        if "rewriteToken" not in request.query:
            progress = {"objectSize": size, "totalBytesRewritten": "0"}
            return {"done": False, "rewriteToken": secrets.token_hex(8)} | progress
        target = _folder(self._world, to, new_name)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
        made = {"bucket": to, "name": new_name, "generation": _generation(target)}
        return {"done": True, "objectSize": size, "totalBytesRewritten": size, "resource": made}

    def _begin(self, request: Request, bucket: str) -> Response:
        wanted, key = request.json(), secrets.token_hex(16)
        target = _folder(self._world, bucket, wanted["name"])
        if request.query.get("ifGenerationMatch") == "0" and target.exists():
            raise errors.GoogleError("A pre-condition did not hold.", 412, "conditionNotMet")
        self._uploads[key] = {"target": target, "md5": wanted.get("md5Hash"), "size": 0}
        return Response(headers={"Location": f"{self._world.url}{request.path}?upload_id={key}"})

    def _receive(self, request: Request, bucket: str) -> Response:
        key = request.query.get("upload_id", "")
        given = request.headers["Content-Range"] or ""
        span = re.fullmatch(r"bytes (?:(\d+)-\d+|\*)/(\d+|\*)", given)
        if not (upload := self._uploads.get(key)):
            raise errors.GoogleError("No such upload.", 410, "gone")
        if not span or int(span[1] or upload["size"]) != upload["size"]:
            raise errors.bad_request("Invalid request: the Content-Range does not follow on.")
        upload["size"] += len(request.body)
        unfinished = span[2] == "*" or upload["size"] < int(span[2])
        if unfinished and len(request.body) % (256 << 10):
            raise errors.bad_request("Invalid request: a chunk must be a multiple of 262144 bytes.")
        draft = self._world.home / f"upload-{key}"
        with draft.open("ab") as file:
            file.write(request.body)
        if unfinished:
            return Response(status=308, headers={"Range": f"bytes=0-{upload['size'] - 1}"})
        del self._uploads[key]
        if upload["md5"] not in (None, _md5(draft)):
            draft.unlink()
            raise errors.bad_request("Provided MD5 hash doesn't match calculated MD5 hash.")
        upload["target"].parent.mkdir(parents=True, exist_ok=True)
        draft.replace(upload["target"])
        return Response({"bucket": bucket})

    def _abandon(self, request: Request, bucket: str) -> Response:
        if self._uploads.pop(key := request.query.get("upload_id", ""), None):
            (self._world.home / f"upload-{key}").unlink(missing_ok=True)
        return Response(status=499)

    def _existing(self, bucket: str, name: str) -> Path:
        if not (file := _folder(self._world, bucket, name)).is_file():
            raise errors.GoogleError(f"No such object: {bucket}/{name}", 404, "notFound")
        return file


def root(world: "World") -> Path:
    """Returns the folder that holds a folder for each bucket."""
    return world.home / "buckets" / "gs"


def _folder(world: "World", bucket: str, name: str = "") -> Path:
    parts = [bucket, *name.split("/")]
    if ".." in parts:
        raise errors.bad_request("The simulator keeps no object with .. in its name.")
    return root(world).joinpath(*parts)


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def _page(request: Request, kind: str, items: list[Json]) -> Json:
    chosen = [item for item in items if item["name"].startswith(request.query.get("prefix", ""))]
    shown, more = listings.page(request, chosen, key="name")
    return {"kind": f"storage#{kind}"} | ({"items": shown} if shown else {}) | more


def _generation(file: Path) -> str:
    return str(file.stat().st_mtime_ns // 1000)


def _md5(file: Path) -> str:
    with file.open("rb") as content:
        return base64.b64encode(hashlib.file_digest(content, "md5").digest()).decode()
