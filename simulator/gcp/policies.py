"""Organisation policies, which the fault `org-policy` sets for every project.

Its `where` is a constraint, with the allowed values of a list after an equals sign:
`compute.requireOsLogin`, or `gcp.resourceLocations=europe-west4,europe-west1`.
"""

from ..faults import Faults
from ..store import Json, Resource
from ..web import Request, Route
from . import errors

FAULT = "org-policy"

_BOOLEANS = (
    "compute.requireOsLogin",
    "compute.requireShieldedVm",
    "compute.disableGuestAttributesAccess",
    "iam.disableServiceAccountCreation",
)
_LISTS = ("compute.vmExternalIpAccess", "compute.trustedImageProjects", "gcp.resourceLocations")


class Policies:
    def __init__(self, faults: Faults) -> None:
        self._faults = faults

    def routes(self) -> list[Route]:
        path = "/gcp/cloudresourcemanager/v1/projects/{project}:getEffectiveOrgPolicy"
        return [Route("POST", path, self._effective)]

    def enforces(self, constraint: str) -> bool:
        return self._allowed(constraint) is not None

    def refuse(self, constraint: str, project: str, advice: str = "") -> None:
        """Raises if the constraint is enforced."""
        if self.enforces(constraint):
            text = f"Constraint constraints/{constraint} violated for project {project}. {advice}"
            raise errors.GoogleError(text.strip(), 412, "conditionNotMet")

    def check_location(self, resource: Resource) -> None:
        """Applies `gcp.resourceLocations`, which covers machines and disks but not networks."""
        allowed = self._allowed("gcp.resourceLocations")
        if allowed is not None and "/zones/" in resource.id and resource.region not in allowed:
            text = (
                f"Location ZONE:{resource.location} violates constraint "
                f"constraints/gcp.resourceLocations on the resource {resource.id}."
            )
            raise errors.GoogleError(text, 412, "conditionNotMet")

    def check_image(self, image: str, project: str) -> None:
        owner = image.removeprefix("projects/").partition("/")[0] if "/" in image else project
        if f"projects/{owner}" not in (self._allowed("compute.trustedImageProjects") or ()):
            advice = f"Use of images from project {owner} is prohibited."
            self.refuse("compute.trustedImageProjects", project, advice)

    def check_instance(self, instance: Resource, inputs: Json) -> None:
        project = instance.id.split("/")[1]
        public = inputs["networkInterfaces"][0].get("accessConfigs")
        if public and instance.id not in (self._allowed("compute.vmExternalIpAccess") or ()):
            advice = f"Add instance {instance.id} to the constraint to use external IP with it."
            self.refuse("compute.vmExternalIpAccess", project, advice)
        if inputs.get("metadata", {}).get("enable-oslogin", "TRUE").upper() != "TRUE":
            self.refuse("compute.requireOsLogin", project)
        if not inputs.get("shieldedInstanceConfig", {}).get("enableSecureBoot"):
            advice = "Secure Boot is not enabled in the 'shielded_instance_config' field."
            self.refuse("compute.requireShieldedVm", project, advice)
        if image := inputs["bootDisk"].get("initializeParams", {}).get("image"):
            self.check_image(image, project)

    def _allowed(self, constraint: str) -> list[str] | None:
        """Returns the constraint's allowed values, or None if no policy sets it."""
        for target in reversed(self._faults.targets(FAULT)):
            name, _, values = target.removeprefix("constraints/").partition("=")
            if name == constraint:
                return [value for value in values.split(",") if value]
        return None

    def _effective(self, request: Request, project: str) -> Json:
        given = request.json().get("constraint", "")
        name = given.removeprefix("constraints/")
        if name == given or name not in (*_BOOLEANS, *_LISTS):
            raise errors.GoogleError("Request contains an invalid argument.", 400, "badRequest")
        allowed = self._allowed(name)
        if name in _BOOLEANS:
            policy = {} if allowed is None else {"enforced": True}
            return {"constraint": given, "booleanPolicy": policy}
        everything = {"allValues": "ALLOW" if allowed is None else "DENY"}
        return {
            "constraint": given,
            "listPolicy": {"allowedValues": allowed} if allowed else everything,
        }
