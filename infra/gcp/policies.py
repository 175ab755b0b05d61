"""The organisation policies that are in force in a project."""

from ..errors import AuthError, InvalidError
from .api import GcpApi, Json

OS_LOGIN = "compute.requireOsLogin"
SHIELDED_VM = "compute.requireShieldedVm"


class Policies:
    """Reads a project's policies. A run may lack the permission, and an answer is then None."""

    def __init__(self, api: GcpApi, project: str) -> None:
        self._api = api
        self._project = project

    def enforces(self, constraint: str) -> bool | None:
        policy = self._effective(constraint)
        return None if policy is None else bool(policy.get("booleanPolicy", {}).get("enforced"))

    def allowed_values(self, constraint: str) -> list[str] | None:
        """All that a list constraint allows. None where it names no such list."""
        policy = (self._effective(constraint) or {}).get("listPolicy", {})
        return [] if policy.get("allValues") == "DENY" else policy.get("allowedValues")

    def requires_os_login(self) -> bool:
        """Whether OS Login is enforced. If the policy is unreadable, project metadata decides."""
        if (enforced := self.enforces(OS_LOGIN)) is not None:
            return enforced
        project = self._api.get(f"compute/v1/projects/{self._project}") or {}
        items = project.get("commonInstanceMetadata", {}).get("items", [])
        metadata = {item["key"]: item.get("value", "") for item in items}
        return metadata.get("enable-oslogin", "").upper() == "TRUE"

    def _effective(self, constraint: str) -> Json | None:
        path = f"cloudresourcemanager/v1/projects/{self._project}:getEffectiveOrgPolicy"
        try:
            return self._api.call("POST", path, {"constraint": f"constraints/{constraint}"})
        except (AuthError, InvalidError):
            return None
