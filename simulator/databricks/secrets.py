"""Secret scopes. The values stay in memory, so that a rehearsal never writes one to disk."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..errors import CloudError
from ..plugin import Call, Handler
from ..store import Json, Resource
from ..web import Request, Route
from .wire import invalid, missing, workspace_of

if TYPE_CHECKING:
    from ..world import World

SCOPE = "databricks:index/secretScope:SecretScope"
_NAME = re.compile(r"[\w.-]{1,128}", re.ASCII)


class Scopes(Handler):
    type = SCOPE
    replace_on = ("*",)

    def __init__(self, world: "World") -> None:
        super().__init__(world)
        self.values: dict[str, dict[str, str]] = {}

    def identify(self, call: Call) -> Resource:
        return Resource(SCOPE, call.inputs["name"], call.inputs["name"], workspace_of(call))

    def validate(self, resource: Resource, call: Call) -> None:
        if not _NAME.fullmatch(resource.name):
            raise invalid(f"Scope name {resource.name} is invalid.")
        if self.store.get(SCOPE, resource.id):
            message = f"cannot create secret scope: Scope {resource.name} already exists!"
            raise CloudError(message, 400, "RESOURCE_ALREADY_EXISTS")

    def delete(self, resource: Resource) -> None:
        self.values.pop(resource.id, None)

    def routes(self) -> Sequence[Route]:
        base = "/api/2.0/secrets"
        return [
            Route("GET", f"{base}/scopes/list", self._list_scopes),
            Route("POST", f"{base}/scopes/delete", lambda r: self.world.delete(self._of(r.json()))),
            Route("GET", f"{base}/list", self._list),
            Route("POST", f"{base}/put", self._put),
            Route("POST", f"{base}/delete", self._delete),
        ]

    def _of(self, given: Json) -> Resource:
        if not (scope := self.store.get(SCOPE, given.get("scope", ""))):
            raise missing(f"Scope {given.get('scope')} does not exist!")
        return scope

    def _held(self, given: Json) -> dict[str, str]:
        return self.values.setdefault(self._of(given).id, {})

    def _list_scopes(self, _: Request) -> Json:
        scopes = [{"name": s.name, "backend_type": "DATABRICKS"} for s in self.store.all(SCOPE)]
        return {"scopes": scopes} if scopes else {}

    def _list(self, request: Request) -> Json:
        return {"secrets": [{"key": key} for key in self._held(request.query)]}

    def _put(self, request: Request) -> None:
        given = request.json()
        value = given.get("string_value")
        if value is None or not _NAME.fullmatch(given.get("key", "")):
            raise invalid("A secret needs a valid key and a value.")
        if len(value.encode(errors="replace")) > 128 * 1024:
            raise invalid("Secret value exceeds the maximum size of 128 KB.")
        self._held(given)[given["key"].lower()] = value  # keys are case-insensitive

    def _delete(self, request: Request) -> None:
        given = request.json()
        if self._held(given).pop(given.get("key", "").lower(), None) is None:
            raise missing(f"Secret {given.get('key')} does not exist!")
