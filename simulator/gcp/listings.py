"""Paging, and the failures of a listing."""

import base64
from collections.abc import Callable

from ..faults import Faults
from ..store import Json, Resource
from ..web import Request
from . import errors, filters

# Far below the real 500, so that a client which reads only the first page is caught.
PAGE_SIZE = 2


def page(request: Request, items: list[Json], key: str = "selfLink") -> tuple[list[Json], Json]:
    """One page of the items that pass the filter, and the fields that lead to the next."""
    wanted = filters.parse(request.query.get("filter", ""))
    token = request.query.get("pageToken", "")
    try:
        after = base64.urlsafe_b64decode(token).decode()
        size = int(request.query.get("maxResults") or request.query.get("pageSize") or 0)
    except ValueError:
        raise errors.invalid("pageToken", token, "The token or page size is malformed.") from None
    size = size if 0 < size < PAGE_SIZE else PAGE_SIZE
    rest = sorted((i for i in items if i[key] > after and wanted(i)), key=lambda i: i[key])
    if len(rest) <= size:
        return rest, {}
    token = base64.urlsafe_b64encode(rest[size - 1][key].encode()).decode()
    return rest[:size], {"nextPageToken": token}


def plain(
    request: Request, faults: Faults, places: list[str], kind: str, items: list[Json]
) -> Json:
    if faults.take("list-fails", ["gcp", *places]):
        raise errors.unavailable()
    shown, more = page(request, items)
    # An empty listing has no "items" at all.
    return {"kind": f"compute#{kind}List"} | ({"items": shown} if shown else {}) | more


def aggregated(
    request: Request,
    faults: Faults,
    collection: str,
    resources: list[Resource],
    view: Callable[[Resource], Json],
) -> Json:
    """Lists all scopes. A fault in one makes the listing partial, if the client allows that."""
    if faults.take("list-fails", ["gcp"]):
        raise errors.unavailable()
    places = {_scope(resource.id): resource.places for resource in resources}
    down = [scope for scope in places if faults.take("list-fails", places[scope])]
    if down and request.query.get("returnPartialSuccess", "").lower() != "true":
        raise errors.unavailable()
    shown, more = page(request, [view(r) for r in resources if _scope(r.id) not in down])
    scopes: Json = {}
    for item in shown:
        scopes.setdefault(_scope(item["selfLink"]), {collection: []})[collection].append(item)
    for scope in down:
        scopes[scope] = _warning("UNREACHABLE", f"The scope '{scope}' could not be reached.")
    empty = "regions/us-west8"
    scopes.setdefault(empty, _warning("NO_RESULTS_ON_PAGE", f"No results for scope '{empty}'."))
    return {"items": scopes} | ({"unreachables": down} if down else {}) | more


def _scope(path: str) -> str:
    return "/".join(path.split("/")[-4:-2])


def _warning(code: str, message: str) -> Json:
    return {"warning": {"code": code, "message": message}}
