"""Compute Engine's operations, which outlive the resources that they acted on."""

import os
import time

from ..errors import CloudError
from ..store import Json, Resource, Store
from .base import LINK, scope_of, timestamp
from .errors import text_of

PREEMPTED = "compute.instances.preempted"
GUEST_SHUTDOWN = "compute.instances.guestTerminate"
RUN_TIME_OVER = "compute.instances.deferredTerminate"

# The real service forgets old ones too.
_KEPT = 200
_CODES = {"resourceInUseByAnotherResource": "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE"}


def table(store: Store) -> Json:
    """Operations by their path, "projects/P/zones/Z/operations/NAME"."""
    return store.section("gcp-operations")


def begin(store: Store, target: Resource, type: str) -> Json:
    scope = scope_of(target)
    name = f"operation-{time.time_ns() // 1000}-{os.urandom(4).hex()}"
    operation = {
        "kind": "compute#operation",
        "name": name,
        "operationType": type,
        "targetLink": LINK + target.id,
        "targetId": target.data.get("number", "0"),
        "status": "RUNNING",
        "progress": 0,
        "insertTime": timestamp(time.time()),
        "selfLink": f"{LINK}{scope}/operations/{name}",
    }
    if not scope.endswith("/global"):
        operation["zone" if "/zones/" in scope else "region"] = LINK + scope
    known = table(store)
    known[f"{scope}/operations/{name}"] = operation
    for path in list(known)[:-_KEPT]:
        del known[path]
    return operation


def finish(operation: Json, error: CloudError | None = None) -> None:
    operation |= {"status": "DONE", "progress": 100, "endTime": timestamp(time.time())}
    if error:
        code = _CODES.get(error.code, error.code if error.code.isupper() else "INTERNAL_ERROR")
        operation["error"] = {"errors": [{"code": code, "message": text_of(error)}]}
        operation["httpErrorStatusCode"] = error.status


def record(store: Store, target: Resource, type: str) -> None:
    finish(begin(store, target, type))
