"""Service accounts, and their roles on buckets, repositories and instances."""

import random
import re
import time

from ..errors import CloudError
from ..plugin import Call, Handler
from ..store import Json, Resource, Store
from . import base, errors
from .access import Access
from .policies import Policies

# IAM is eventually consistent: a deleted account stays in the listing for these seconds.
LISTING_LAG = 3


class Account(Handler):
    type = base.ACCOUNT
    replace_on = ("accountId", "project")

    def check(self, call: Call) -> None:
        base.require(call.inputs, "accountId")
        pattern, name = r"[a-z](?:[-a-z0-9]{4,28}[a-z0-9])", call.inputs["accountId"]
        if not re.fullmatch(pattern, name):
            raise CloudError(f'"account_id" ("{name}") doesn\'t match regexp "^{pattern}$"')
        for field, most in (("displayName", 100), ("description", 256)):
            if len(call.inputs.get(field, "").encode()) > most:
                raise CloudError(f"expected length of {field} to be in the range (0 - {most})")

    def identify(self, call: Call) -> Resource:
        project, name = base.setting(call, "project"), call.inputs["accountId"]
        email = f"{name}@{project}.iam.gserviceaccount.com"
        id = f"projects/{project}/serviceAccounts/{email}"
        outputs = {
            "name": id,
            "email": email,
            "member": f"serviceAccount:{email}",
            "project": project,
            "uniqueId": str(random.randrange(10**20, 2 * 10**20)),
        }
        return Resource(
            self.type, id, name, labels=base.described_labels(call.inputs), outputs=outputs
        )

    def validate(self, resource: Resource, call: Call) -> None:
        if Policies(self.world.faults).enforces("iam.disableServiceAccountCreation"):
            text = "Service account creation is not allowed on this project."
            raise errors.GoogleError(text, 400, "failedPrecondition")
        if self.store.get(self.type, resource.id):
            project = f"projects/{base.project_of(resource)}"
            text = f"Service account {resource.name} already exists within project {project}."
            raise errors.GoogleError(text, 409, "alreadyExists")

    def create(self, resource: Resource, call: Call) -> None:
        base.deleted(self.store).pop(resource.outputs["email"], None)

    def delete(self, resource: Resource) -> None:
        base.deleted(self.store)[resource.outputs["email"]] = True
        lagging = {"view": account_view(resource), "until": time.time() + LISTING_LAG}
        self.store.section("gcp-lagging")[resource.id] = lagging
        # A deleted account's bindings grant nothing, and Google purges them.
        for binding in (*self.store.all(BucketMember.type), *self.store.all(RepositoryMember.type)):
            if binding.inputs["member"] == resource.outputs["member"]:
                self.store.remove(binding)


class _Grant(Handler):
    """One member's role on one resource."""

    replace_on = ("*",)

    def validate(self, resource: Resource, call: Call) -> None:
        # Granting a role twice is no error.
        if granted := self.store.get(self.type, resource.id):
            self.store.remove(granted)


class BucketMember(_Grant):
    type = "gcp:storage/bucketIAMMember:BucketIAMMember"

    def check(self, call: Call) -> None:
        base.require(call.inputs, "bucket", "role", "member")

    def identify(self, call: Call) -> Resource:
        inputs = call.inputs
        parts = ["b", inputs["bucket"].removeprefix("b/"), inputs["role"], inputs["member"]]
        if title := inputs.get("condition", {}).get("title"):
            parts.append(title)
        return Resource(self.type, "/".join(parts), call.name, outputs={"etag": "CAE="})

    def validate(self, resource: Resource, call: Call) -> None:
        role, member = call.inputs["role"], call.inputs["member"]
        if not re.fullmatch(r"roles/(storage\.\w+)|(projects|organizations)/.+/roles/.+", role):
            raise errors.bad_request(f"Role {role} is not supported for this resource.")
        if not Access(self.world.faults).owns(call.inputs["bucket"].removeprefix("b/")):
            text = "The caller does not have storage.buckets.getIamPolicy access to the bucket."
            raise errors.GoogleError(text, 403, "forbidden")
        kind, _, who = member.partition(":")
        if not who and kind not in ("allUsers", "allAuthenticatedUsers"):
            raise CloudError(f'invalid value "{member}" for member: it needs a type prefix')
        if who in base.deleted(self.store):
            raise errors.bad_request(f"Service account {who} does not exist.")
        super().validate(resource, call)


class RepositoryMember(_Grant):
    type = "gcp:artifactregistry/repositoryIamMember:RepositoryIamMember"

    def check(self, call: Call) -> None:
        base.require(call.inputs, "repository", "role", "member")

    def identify(self, call: Call) -> Resource:
        inputs, project = call.inputs, base.setting(call, "project")
        path = (
            f"projects/{project}/locations/{inputs['location']}/repositories/{inputs['repository']}"
        )
        return Resource(self.type, "/".join([path, inputs["role"], inputs["member"]]), call.name)

    def validate(self, resource: Resource, call: Call) -> None:
        needed = "artifactregistry.repositories.setIamPolicy"
        Access(self.world.faults).require(needed, base.setting(call, "project"))
        if not call.inputs["role"].startswith("roles/artifactregistry."):
            raise errors.bad_request(
                f"Role {call.inputs['role']} is not supported for this resource."
            )
        super().validate(resource, call)


class InstanceMember(_Grant):
    type = "gcp:compute/instanceIAMMember:InstanceIAMMember"

    def check(self, call: Call) -> None:
        base.require(call.inputs, "instanceName", "role", "member")

    def identify(self, call: Call) -> Resource:
        zone = base.scope_path(base.setting(call, "project"), "zones", base.setting(call, "zone"))
        instance = f"{zone}/instances/{call.inputs['instanceName']}"
        id = "/".join([instance, call.inputs["role"], call.inputs["member"]])
        return Resource(self.type, id, call.name, data={"instance": instance})

    def validate(self, resource: Resource, call: Call) -> None:
        if not self.store.get(base.INSTANCE, resource.data["instance"]):
            raise errors.not_found(resource.data["instance"])
        super().validate(resource, call)


def grants_on(store: Store, instance: Resource) -> list[Resource]:
    return [g for g in store.all(InstanceMember.type) if g.data["instance"] == instance.id]


def may_delete_itself(store: Store, instance: Resource) -> bool:
    account = instance.inputs.get("serviceAccount", {})
    wanted = f"serviceAccount:{account.get('email')}", "roles/compute.instanceAdmin.v1"
    granted = [(g.inputs["member"], g.inputs["role"]) for g in grants_on(store, instance)]
    return wanted in granted and "cloud-platform" in account.get("scopes", [])


def account_view(account: Resource) -> Json:
    shown = {key: account.outputs[key] for key in ("name", "email", "uniqueId")}
    given = {key: account.inputs.get(key) for key in ("displayName", "description")}
    return shown | {"projectId": base.project_of(account)} | {k: v for k, v in given.items() if v}
