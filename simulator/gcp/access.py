"""What the worker's identity may do. By default it may do everything.

The faults' `where` is a service such as `container`, a permission such as `compute.disks.list`,
and a bucket's name.
"""

import re

from ..faults import Faults
from ..store import Json
from ..web import Request, Route
from . import errors

API_OFF, NO_PERMISSION, FOREIGN_BUCKET = FAULTS = ("api-off", "no-permission", "foreign-bucket")
WORKER = "worker@example.com"

_LISTING = re.compile(r"/gcp/compute/.*/(?:aggregated|global)/(\w+)")


class Access:
    def __init__(self, faults: Faults) -> None:
        self._faults = faults

    def routes(self) -> list[Route]:
        project = "/gcp/cloudresourcemanager/v1/projects/{project}:testIamPermissions"
        bucket = "/gcp/storage/storage/v1/b/{bucket}/iam/testPermissions"
        repository = (
            "/gcp/artifactregistry/v1/projects/{project}/locations/{location}/repositories/{name}"
        )
        return [
            Route("POST", f"{repository}:testIamPermissions", self._test_permissions),
            Route("GET", "/gcp/openidconnect/v1/userinfo", lambda _: {"email": WORKER}),
            Route("POST", project, self._test_permissions),
            Route("GET", bucket, self._test_bucket),
        ]

    def holds(self, permission: str) -> bool:
        return permission not in self._faults.targets(NO_PERMISSION)

    def require(self, permission: str, project: str) -> None:
        if not self.holds(permission):
            text = f"Required '{permission}' permission for 'projects/{project}'"
            raise errors.GoogleError(text, 403, "forbidden")

    def owns(self, bucket: str) -> bool:
        return bucket not in self._faults.targets(FOREIGN_BUCKET)

    def screen(self, request: Request) -> None:
        named = re.search(r"/projects/([^/:]+)", request.path)
        project = named[1] if named else request.query.get("projectId", "")
        for service in self._faults.targets(API_OFF):
            if request.path.startswith(f"/gcp/{service}/"):
                raise errors.disabled(project, f"{service}.googleapis.com")
        if request.method == "GET" and (listing := _LISTING.fullmatch(request.path)):
            self.require(f"compute.{listing[1]}.list", project)

    def _test_permissions(self, request: Request, **_: str) -> Json:
        held = [name for name in request.json().get("permissions", []) if self.holds(name)]
        return {"permissions": held} if held else {}

    def _test_bucket(self, request: Request, bucket: str) -> Json:
        held = {"permissions": [request.query["permissions"]]} if self.owns(bucket) else {}
        return {"kind": "storage#testIamPermissionsResponse"} | held


def is_public_read(request: Request) -> bool:
    """Whether the request lists a public bucket, which is one with `public` in its name."""
    listing = re.fullmatch(r"/gcp/storage/storage/v1/b/[^/]*public[^/]*/o", request.path)
    return request.method == "GET" and listing is not None
