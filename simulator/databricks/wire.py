"""What the workspace's services have in common."""

import os
import re
import time
from typing import TYPE_CHECKING, Any

from ..errors import CloudError
from ..faults import COMPUTE_FAULTS
from ..plugin import Call
from ..store import Json
from ..web import Request

if TYPE_CHECKING:
    from ..world import World

USER = "rehearsal@example.com"

# No machine is asked for until a cluster starts, so these two show only then.
AT_START = ("quota", "stockout")
AT_CREATE = tuple(kind for kind in COMPUTE_FAULTS if kind not in AT_START)

# A cluster fails to start for a reason that names neither capacity nor quota.
LAUNCH_FAILS = "launch-fails"
# The workspace is a newer one: its only catalog is the one that the fault names.
ONLY_CATALOG = "only-catalog"
# The workspace has no classic compute.
SERVERLESS_ONLY = "serverless-only"
FAULTS = (LAUNCH_FAILS, ONLY_CATALOG, SERVERLESS_ONLY)

# A server may return less than was asked for. This is small, so that a client must page.
_PAGE = 3
# The keys in these mappings are the user's own, and keep their spelling.
_USERS_KEYS = ("customTags", "sparkConf", "sparkEnvVars")


def page(request: Request, key: str, items: list[Json]) -> Json:
    start = int(request.query.get("page_token") or 0)
    answer: Json = {key: items[start : start + _PAGE]} if items else {}
    if start + _PAGE < len(items):
        answer["next_page_token"] = str(start + _PAGE)
    return answer


def snake(value: Any) -> Any:
    """Converts a name, or a mapping's names, from Pulumi's spelling to the REST API's."""
    if isinstance(value, str):
        return re.sub(r"[A-Z]", lambda capital: f"_{capital[0].lower()}", value)
    return {
        snake(key): snake(item) if isinstance(item, dict) and key not in _USERS_KEYS else item
        for key, item in value.items()
    }


def camel(fields: Json) -> Json:
    """Converts a mapping's names from the REST API's spelling to Pulumi's."""
    spelled: Json = {}
    for key, item in fields.items():
        name = re.sub(r"_(\w)", lambda found: found[1].upper(), key)
        spelled[name] = camel(item) if isinstance(item, dict) and name not in _USERS_KEYS else item
    return spelled


def workspace_of(call: Call) -> str:
    return call.config.get("profile") or "default"


def new_id(infix: str = "") -> str:
    return f"{time.strftime('%m%d-%H%M%S')}-{infix}{os.urandom(4).hex()}"


def invalid(message: str) -> CloudError:
    return CloudError(message, 400, "INVALID_PARAMETER_VALUE")


def missing(message: str) -> CloudError:
    return CloudError(message, 404, "RESOURCE_DOES_NOT_EXIST")


def refuse_listing(world: "World") -> None:
    if world.faults.take("list-fails", ["databricks"]):
        raise CloudError("The service could not complete the request.", 500, "INTERNAL_ERROR")
