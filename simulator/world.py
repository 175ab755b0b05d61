"""The simulated clouds as a whole: their state, their one lock, and the life of a resource."""

import hmac
import importlib
import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from . import control, transcript
from .echo import Echo
from .errors import CloudError
from .faults import DEFAULT_DELAY, Faults
from .machines import Machines
from .plugin import Call, Handler, Plugin
from .registry import PLUGINS
from .store import Resource, Store, write_private
from .web import Request, Response

log = logging.getLogger(__name__)


class World:
    def __init__(self, home: Path, plugins: Sequence[str] = PLUGINS) -> None:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.home = home
        # Kept across restarts, since stacks and running flows hold it.
        if not (home / "token").exists():
            write_private(home / "token", secrets.token_urlsafe(32))
        self.token = (home / "token").read_text()
        # The HTTP side's address, once it listens.
        self.url = ""
        self.store = Store(home)
        self._changed = threading.Condition(threading.Lock())
        self.machines = Machines(self)
        self.plugins: list[Plugin] = [_load(name)(self) for name in plugins]
        self.faults = Faults(kind for plugin in self.plugins for kind in plugin.fault_kinds)
        self._handlers = {
            handler.type: (plugin, handler)
            for plugin in self.plugins
            for handler in plugin.handlers()
        }
        echo = Echo(self)
        self._echo = echo, echo.handlers()[0]
        self._routes = [
            (plugin, route)
            for plugin in (control.Control(self), *self.plugins)
            for route in plugin.routes()
        ]
        self.last_call = self._looked = time.monotonic()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """For threads of your own: plugins and handlers are called with it held. Not reentrant."""
        with self._changed:
            try:
                yield
            finally:
                self._publish()

    @contextmanager
    def unlocked(self) -> Iterator[None]:
        """Lets other calls in during slow work. Anything may have changed afterwards."""
        self._publish()
        self._changed.release()
        try:
            yield
        finally:
            self._changed.acquire()

    def wait(self, seconds: float, until: Callable[[], object] = lambda: False) -> bool:
        """Lets other calls in until the time is up or `until` holds. Returns whether it does."""
        self._publish()
        return bool(self._changed.wait_for(until, min(seconds, threading.TIMEOUT_MAX)))

    def spawn(self, work: Callable[[], object]) -> None:
        """Runs `work` soon, on another thread, with the lock held."""

        def run() -> None:
            with self.locked():
                work()

        threading.Thread(target=run, daemon=True).start()

    @property
    def modelled_types(self) -> list[str]:
        """The Pulumi types that have a handler. Every other type is echoed."""
        return sorted(self._handlers)

    def handler(self, type: str) -> Handler:
        return self._serving(type)[1]

    def create(self, call: Call) -> Resource:
        plugin, handler = self._serving(call.type)
        resource = handler.identify(call)
        resource.inputs, resource.phase = call.inputs, "creating"
        with self.store.call("create", resource):
            self._refuse(resource, "denied", "flaky")
            handler.validate(resource, call)
            if self.store.get(resource.type, resource.id):
                raise CloudError(f"{resource.id} already exists", 409)
            if not handler.is_reserved(resource):
                self._refuse(resource, "quota", "stockout")
            self.store.add(resource)
            try:
                self._delay("slow-create", resource)
                if not self.store.holds(resource):
                    raise CloudError(f"{resource.id} was deleted while it was being created", 404)
                handler.create(resource, call)
            except BaseException:
                self.store.remove(resource)
                raise
            resource.phase = "ready"
        if "lost-reply" in handler.faults and self.faults.take("lost-reply", resource.places):
            raise plugin.refusal("lost-reply", resource)
        return resource

    def update(self, resource: Resource, call: Call) -> None:
        with self.store.call("update", resource):
            self._refuse(resource, "denied", "flaky")
            self.handler(resource.type).update(resource, call)
            resource.inputs = call.inputs

    def delete(self, resource: Resource) -> None:
        """A delete that a client asked for, by Pulumi or by REST: it is logged, and can fail."""
        with self.store.call("delete", resource):
            self._refuse(resource, "delete-fails")
            self.wait(3600, lambda: resource.phase == "ready" or not self.store.holds(resource))
            resource.phase = "deleting"
            try:
                self._delay("slow-delete", resource)
                if self.store.holds(resource):
                    self.handler(resource.type).delete(resource)
                    self.store.remove(resource)
            finally:
                resource.phase = "ready"

    def answer(self, request: Request) -> Response:
        response = self._route(request)
        transcript.record(request, response)
        return response

    def _route(self, request: Request) -> Response:
        for plugin, route in self._routes:
            if (parts := route.match(request)) is None:
                continue
            with self.locked():
                try:
                    if route.bearer and not self._lets_in(request):
                        raise CloudError("The bearer token is missing or wrong.", 401)
                    for each in self.plugins:
                        each.screen(request)
                    if request.path != control.HEALTH:
                        self.last_call = time.monotonic()
                    result = route.answer(request, **parts)
                except CloudError as error:
                    result = plugin.error_response(error)
                # Encoded under the lock, since the body may be live state.
                return (result if isinstance(result, Response) else Response(result)).encoded()
        # Not 404, which a client could take as proof that a resource is gone.
        return Response(
            {"message": f"Not simulated: {request.method} {request.path}"}, 501
        ).encoded()

    def authorized(self, request: Request) -> bool:
        given = request.headers.get("Authorization", "")
        return hmac.compare_digest(given.encode(), f"Bearer {self.token}".encode())

    def resume(self) -> None:
        """Takes up the state that an earlier simulator left."""
        for resource in self.store.all():
            if resource.phase == "creating":
                self.store.remove(resource)
            resource.phase = "ready"
        self.machines.resume()

    def tick(self) -> None:
        for plugin in self.plugins:
            try:
                plugin.tick()
            except Exception:
                log.exception("%s failed in its tick", type(plugin).__name__)

    def idle_for(self, seconds: float) -> bool:
        """Whether there has been neither a call nor a job for that long. Call without the lock."""
        now = time.monotonic()
        if now - self._looked > min(seconds / 4, 60):
            self._looked = now
            with self.locked():
                if self.busy():
                    self.last_call = now
        return self._looked - self.last_call > seconds

    def busy(self) -> bool:
        return (
            any(resource.phase != "ready" for resource in self.store.all())
            or any(plugin.busy() for plugin in self.plugins)
            or self.machines.busy()
        )

    def reset(self) -> None:
        self.faults.clear()
        for plugin in self.plugins:
            plugin.reset()
        self.machines.reset()
        self.store.clear()

    def close(self) -> None:
        self.machines.close()
        for plugin in self.plugins:
            plugin.close()

    def _lets_in(self, request: Request) -> bool:
        return self.authorized(request) or any(p.vouches_for(request) for p in self.plugins)

    def _serving(self, type: str) -> tuple[Plugin, Handler]:
        return self._handlers.get(type, self._echo)

    def _refuse(self, resource: Resource, *kinds: str) -> None:
        plugin, handler = self._serving(resource.type)
        for kind in kinds:
            if kind in handler.faults and self.faults.take(kind, resource.places):
                raise plugin.refusal(kind, resource)

    def _delay(self, kind: str, resource: Resource) -> None:
        applies = kind in self.handler(resource.type).faults
        if applies and (fault := self.faults.take(kind, resource.places)):
            self.wait(fault.seconds or DEFAULT_DELAY, lambda: fault.cleared)

    def _publish(self) -> None:
        self.store.save()
        self._changed.notify_all()


def _load(name: str) -> type[Plugin]:
    module, _, attribute = name.partition(":")
    return getattr(importlib.import_module(f".{module}", __package__), attribute)
