"""Pulumi's provider protocol, answered from the world's handlers."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from .errors import CloudError
from .peers import is_own_user
from .plugin import UNKNOWN, Call
from .store import Json, Resource
from .world import World

log = logging.getLogger(__name__)

# Above any that an SDK asks for.
VERSION = "99.0.0"
SERVICE = "pulumirpc.ResourceProvider"
# Provider settings that say where its resources live.
PLACING = ("project", "region", "zone", "host", "context")


class ProviderServer(grpc.GenericRpcHandler):
    """Serves one Pulumi package on loopback, on `port` if that is free."""

    def __init__(self, world: World, package: str, port: int = 0) -> None:
        self._world = world
        self._package = package
        # Pulumi opens a connection for each provider resource, and configures each by itself.
        self._configs: dict[str, Json] = {}
        self._methods: dict[str, Callable[[Any, str], Json]] = {
            "Attach": lambda *_: {},
            "Cancel": lambda *_: {},
            "GetPluginInfo": lambda *_: {"version": VERSION},
            "CheckConfig": lambda request, _: {"inputs": request.news},
            "DiffConfig": self._diff_config,
            "Configure": self._configure,
            "Parameterize": self._parameterize,
            "Invoke": self._invoke,
            "Call": self._invoke,
            "Construct": self._construct,
            "Check": self._check,
            "Diff": self._diff,
            "Create": self._create,
            "Read": self._read,
            "Update": self._update,
            "Delete": self._delete,
        }
        # With gRPC's default, a second simulator could share the port and take half the calls.
        options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", 400 << 20)]
        self._server = grpc.server(ThreadPoolExecutor(256), [self], options=options)
        try:
            self.port = self._server.add_insecure_port(f"127.0.0.1:{port}")
        except RuntimeError:
            self.port = self._server.add_insecure_port("127.0.0.1:0")
        self._server.start()

    def service(self, handler_call_details: Any) -> Any:
        service, _, name = handler_call_details.method.lstrip("/").partition("/")
        if service != SERVICE or name not in self._methods:
            return None
        return grpc.unary_unary_rpc_method_handler(
            lambda data, context: self._answer(name, data, context)
        )

    def _answer(self, name: str, data: bytes, context: grpc.ServicerContext) -> bytes:
        # Loaded by the first call, since it takes longer than all the rest of the start.
        from google.protobuf.message_factory import GetMessageClass
        from pulumi.runtime.proto import provider_pb2

        method = provider_pb2.DESCRIPTOR.services_by_name["ResourceProvider"].methods_by_name[name]
        request = GetMessageClass(method.input_type).FromString(data)
        try:
            with self._world.locked():
                self._world.last_call = time.monotonic()
                fields = self._methods[name](request, context.peer())
                return GetMessageClass(method.output_type)(**fields).SerializeToString()
        except CloudError as error:
            message = error.message
        except Exception as error:
            log.exception("%s %s failed", self._package, name)
            message = f"The simulator failed: {error!r}"
        context.abort(grpc.StatusCode.UNKNOWN, message)

    def _diff_config(self, request: Any, _: str) -> Json:
        old, new = _plain(request.old_inputs or request.olds), _plain(request.news)
        changed = [key for key in PLACING if old.get(key) != new.get(key)]
        return {"changes": "DIFF_SOME" if changed else "DIFF_NONE", "diffs": changed}

    def _configure(self, request: Any, peer: str) -> Json:
        # The protocol has no token, and a machine runs commands as the simulator's user.
        if not is_own_user(peer, self.port):
            raise CloudError("The simulator answers only the user who started it.")
        self._configs[peer] = _plain(request.args)
        # Not accepting secrets has the engine unwrap them for us, and wrap them again for state.
        return {"supportsPreview": True}

    def _invoke(self, request: Any, peer: str) -> Json:
        for plugin in self._world.plugins:
            if plugin.provider == self._package and request.tok in (invokes := plugin.invokes()):
                call = Call(_plain(request.args), self._config(peer), request.tok)
                return {"return": _struct(invokes[request.tok](call))}
        raise CloudError(
            f"The simulator does not model the function {request.tok}, and cannot make up its "
            "result. To simulate this program, give it the value instead of looking it up."
        )

    def _parameterize(self, request: Any, _: str) -> Json:
        return {"name": request.value.name, "version": request.value.version}

    def _construct(self, request: Any, _: str) -> Json:
        raise CloudError(
            f"The simulator cannot build the component {request.type}, whose code is in its "
            "provider's plugin. To simulate this program, declare the resources one by one."
        )

    def _check(self, request: Any, peer: str) -> Json:
        call = self._call(request, peer, request.news)
        handler = self._world.handler(call.type)
        call.old_inputs = _plain(request.olds)
        handler.fill(call)
        if not _has_unknown(call.inputs):
            handler.check(call)
        return {"inputs": _struct(call.inputs)}

    def _diff(self, request: Any, peer: str) -> Json:
        # The engine has already put the old value of each ignored input into the new ones.
        call = self._call(request, peer, request.news)
        diff = self._world.handler(call.type).diff(_plain(request.old_inputs), call.inputs)
        return {
            "changes": "DIFF_SOME" if diff.changed or diff.replaces else "DIFF_NONE",
            "diffs": sorted({path.split(".")[0] for path in diff.changed}),
            "replaces": sorted({path.split(".")[0] for path in diff.replaces}),
            "deleteBeforeReplace": diff.delete_before_replace,
        }

    def _create(self, request: Any, peer: str) -> Json:
        if request.preview:
            return {"properties": request.properties}
        resource = self._world.create(self._call(request, peer, request.properties))
        return {"id": resource.id, "properties": _state(resource, resource.inputs)}

    def _read(self, request: Any, peer: str) -> Json:
        call = self._call(request, peer, request.inputs)
        handler = self._world.handler(call.type)
        resource = handler.find(request.id, call)
        if resource is None:
            return {}
        inputs = {k: v for k, v in handler.read(resource).items() if k not in handler.write_only}
        # What the cloud does not keep stays as it is in Pulumi's state. An import has none.
        inputs |= {k: v for k, v in call.inputs.items() if k in handler.write_only}
        inputs |= handler.drift(resource, call.inputs)
        return {
            "id": resource.id,
            "properties": _state(resource, inputs),
            "inputs": _struct(inputs),
        }

    def _update(self, request: Any, peer: str) -> Json:
        call = self._call(request, peer, request.news)
        if request.preview:
            return {"properties": _struct(_merged(_plain(request.olds), call.inputs))}
        call.old_inputs = _plain(request.old_inputs)
        resource = self._world.handler(call.type).find(request.id, call)
        if resource is None:
            raise CloudError(f"Error 404: The resource '{request.id}' was not found", 404)
        self._world.update(resource, call)
        return {"properties": _state(resource, resource.inputs)}

    def _delete(self, request: Any, peer: str) -> Json:
        call = self._call(request, peer, request.old_inputs)
        handler = self._world.handler(call.type)
        if resource := handler.find(request.id, call):
            self._world.delete(resource)
        else:
            handler.delete_missing(request.id)
        return {}

    def _call(self, request: Any, peer: str, inputs: Any) -> Call:
        _, _, types, name = request.urn.split("::", 3)
        *parents, type = types.split("$")
        # Only users' resources may be echoed. An echo would hide any mistake in ebbtide's own.
        built_in = any(parent.startswith("ebbtide:") for parent in parents)
        if built_in and type not in self._world.modelled_types:
            raise CloudError(f"The simulator does not model {type}, which ebbtide uses.", 501)
        return Call(_plain(inputs), self._config(peer), type, name)

    def _config(self, peer: str) -> Json:
        if peer not in self._configs:
            raise CloudError("connection reset by peer: the provider is no longer configured")
        return self._configs[peer]


def _state(resource: Resource, inputs: Json) -> Any:
    return _struct(_merged(inputs, resource.outputs))


def _merged(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: _merged(under.get(key), value) for key, value in over.items()}
    if isinstance(under, list) and isinstance(over, list) and len(under) == len(over):
        return [_merged(*pair) for pair in zip(under, over, strict=True)]
    return over


def _struct(value: Json) -> Any:
    from google.protobuf.struct_pb2 import Struct

    struct = Struct()
    struct.update(value)
    return struct


def _plain(value: Any) -> Any:
    """A protobuf Struct as JSON values, in a stable order."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if value is None or isinstance(value, str | bool):
        return value
    if hasattr(value, "keys"):
        return {key: _plain(value[key]) for key in sorted(value.keys())}
    return [_plain(item) for item in value]


def _has_unknown(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_unknown, value.values() if isinstance(value, dict) else value))
    return value == UNKNOWN
