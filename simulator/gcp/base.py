"""What Compute Engine's resource types share: ids, names, labels, and being in use."""

import json
import random
import re
from datetime import UTC, datetime

from ..errors import CloudError
from ..plugin import Call, Handler, auto_name
from ..store import Json, Resource, Store
from . import errors, hardware
from .policies import Policies

LINK = "https://www.googleapis.com/compute/v1/"

NETWORK = "gcp:compute/network:Network"
SUBNETWORK = "gcp:compute/subnetwork:Subnetwork"
FIREWALL = "gcp:compute/firewall:Firewall"
ROUTER = "gcp:compute/router:Router"
NAT = "gcp:compute/routerNat:RouterNat"
ADDRESS = "gcp:compute/address:Address"
FORWARDING_RULE = "gcp:compute/forwardingRule:ForwardingRule"
DISK = "gcp:compute/disk:Disk"
INSTANCE = "gcp:compute/instance:Instance"
ACCOUNT = "gcp:serviceaccount/account:Account"

NAME = r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?"


class ComputeHandler(Handler):
    """One Compute Engine type. A resource cannot be deleted while another's `uses` lists it."""

    # As in the REST API's paths: "global", "regions" or "zones", then such as "networks".
    scope = "global"
    collection = ""
    # The API's word for one of them.
    kind = ""
    # That word in the kind of an aggregated listing, where it differs.
    list_kind = ""
    required: tuple[str, ...] = ()
    takes_labels = False

    def fill(self, call: Call) -> None:
        call.inputs.setdefault("name", auto_name(call.name, call.old_inputs))

    def check(self, call: Call) -> None:
        require(call.inputs, *self.required)
        if "labels" in call.inputs and not self.takes_labels:
            raise CloudError(f'{self.type} has no argument "labels": Invalid or unknown key')

    @classmethod
    def id_of(cls, project: str, name: str, location: str = "global") -> str:
        return f"{scope_path(project, cls.scope, location)}/{cls.collection}/{name}"

    def identify(self, call: Call) -> Resource:
        name = call.inputs["name"]
        location = "global" if self.scope == "global" else setting(call, self.scope[:-1])
        location = location.rpartition("/")[2]
        region = hardware.region_of(location) if self.scope == "zones" else location
        id = self.id_of(setting(call, "project"), name, location)
        labels = self.labels(call) if self.takes_labels else described_labels(call.inputs)
        data = {"number": str(random.getrandbits(62)), "uses": []}
        return Resource(self.type, id, name, location, region, labels, data=data)

    def validate(self, resource: Resource, call: Call) -> None:
        if not re.fullmatch(NAME, resource.name):
            raise errors.invalid("resource.name", resource.name, f"Must match regex '{NAME}'")
        if self.scope == "zones":
            hardware.check_zone(resource.location)
        elif self.scope == "regions":
            hardware.check_region(resource.location)
        Policies(self.world.faults).check_location(resource)
        self.relabel(resource, call)
        if len(call.inputs.get("description", "")) > 2048:
            raise errors.invalid("resource.description", "...", "Must be at most 2048 characters.")
        if self.store.get(self.type, resource.id):
            raise errors.already_exists(resource.id)
        self.admit(resource, call.inputs)

    def admit(self, resource: Resource, inputs: Json) -> None:
        """Applies the type's own checks, and records what the resource uses in `data["uses"]`."""

    def create(self, resource: Resource, call: Call) -> None:
        deleted(self.store).pop(resource.id, None)
        resource.outputs |= {"project": project_of(resource), "selfLink": LINK + resource.id}
        resource.outputs["creationTimestamp"] = timestamp(resource.created)
        if self.scope != "global":
            resource.outputs[self.scope[:-1]] = resource.location
        self.read(resource)

    def update(self, resource: Resource, call: Call) -> None:
        self.admit(resource, call.inputs)
        self.relabel(resource, call)

    def delete(self, resource: Resource) -> None:
        if users := self.users(resource):
            raise errors.in_use(self.kind, resource.id, users[0].id)
        deleted(self.store)[resource.id] = True

    def view(self, resource: Resource) -> Json:
        """The resource as the REST API shows it."""
        shown = {
            "kind": f"compute#{self.kind}",
            "id": resource.data.get("number", "0"),
            "creationTimestamp": timestamp(resource.created),
            "name": resource.name,
            "description": resource.inputs.get("description"),
            "labels": resource.labels if self.takes_labels else None,
            "selfLink": LINK + resource.id,
            **self.details(resource),
        }
        if self.scope != "global":
            shown[self.scope[:-1]] = LINK + scope_of(resource)
        return {key: value for key, value in shown.items() if value not in (None, "", [], {})}

    def presumed(self, id: str) -> Json | None:
        """How the API shows the user's own resource with this id, if one is taken to exist."""
        return None

    def details(self, resource: Resource) -> Json:
        return {}

    def users(self, resource: Resource) -> list[Resource]:
        return [other for other in self.store.all() if resource.id in other.data.get("uses", ())]

    def labels(self, call: Call) -> dict[str, str]:
        defaults = call.config.get("defaultLabels")
        return (defaults if isinstance(defaults, dict) else {}) | call.inputs.get("labels", {})

    def relabel(self, resource: Resource, call: Call) -> None:
        if self.takes_labels:
            check_labels(self.labels(call) | {"goog-pulumi-provisioned": "true"})
            resource.labels = self.labels(call)

    def refer(self, owner: Resource, reference: str, collection: str) -> str:
        """Returns the id behind a name, a partial path or a link, unless that was deleted.

        An id that the simulator never made is taken for the user's own resource.
        """
        id = resolve(reference, collection, project_of(owner), owner.region, owner.location)
        if id in deleted(self.store):
            raise errors.not_found(id)
        return id


def resolve(reference: str, collection: str, project: str, region: str, zone: str) -> str:
    if "projects/" in reference:
        return reference[reference.index("projects/") :]
    if "/" in reference:
        return f"projects/{project}/{reference}"
    scope = {"networks": "global", "disks": f"zones/{zone}"}.get(collection, f"regions/{region}")
    return f"projects/{project}/{scope}/{collection}/{reference}"


def scope_path(project: str, scope: str, location: str) -> str:
    return f"projects/{project}/" + ("global" if scope == "global" else f"{scope}/{location}")


def project_of(resource: Resource) -> str:
    return resource.id.split("/")[1]


def scope_of(resource: Resource) -> str:
    """Returns the start of a Compute Engine id, such as "projects/P/zones/Z"."""
    return resource.id.rsplit("/", 2)[0]


def deleted(store: Store) -> Json:
    """Returns the table of deleted ids and service accounts' emails. Others are taken to exist."""
    return store.section("gcp-deleted")


def setting(call: Call, name: str) -> str:
    if value := call.inputs.get(name) or call.config.get(name):
        return value
    raise CloudError(
        f"Cannot determine {name}: set in this resource, or set provider-level {name}."
    )


def require(block: Json, *names: str) -> None:
    for name in names:
        if block.get(name) in (None, "", []):
            raise CloudError(f'Missing required argument. The argument "{name}" is required.')


def one_of(block: Json, name: str, *allowed: str) -> None:
    if block.get(name) and block[name] not in allowed:
        raise CloudError(f"expected {name} to be one of {list(allowed)}, got {block[name]}")


def check_labels(labels: dict[str, str]) -> None:
    if len(labels) > 64:
        raise errors.invalid("resource.labels", "", "At most 64 labels are allowed.")
    for key, value in labels.items():
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,62}", key):
            raise errors.invalid("resource.labels", "", f"Label key '{key}' violates format.")
        if not re.fullmatch(r"[a-z0-9_-]{0,63}", str(value)):
            raise errors.invalid("resource.labels", "", f"Label value '{value}' violates format.")


def described_labels(inputs: Json) -> dict[str, str]:
    """For `sim resources`: a type that takes no labels may have them in its description."""
    try:
        labels = json.loads(inputs.get("description", ""))
    except ValueError:
        return {}
    return labels if isinstance(labels, dict) else {}


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
