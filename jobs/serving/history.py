"""What an environment remembers of its rollouts, so that any worker can finish or undo one."""

from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from ...infra.kubernetes.revision import Revision
from ...infra.kubernetes.steps import AccountOutputs
from ..runner import JobError, KeyValueStore

_KEY = "rollout"
_FORMAT = 1
_EARLIER_KEPT = 3


class History(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = _FORMAT
    good: Revision | None = None
    """The last revision that passed. It is restored if a rollout fails."""
    earlier: tuple[Revision, ...] = ()
    """The revisions that `rollback` goes back to, the latest first."""
    owner: AccountOutputs | None = None
    """The service account under which `good` passed. Another one means another cluster."""
    node_selector: dict[str, str] = {}
    """The nodes on which `good` runs."""
    run_id: str = ""
    candidate: Revision | None = None
    phase: Literal["staged", "canary", "promoting", "undoing", "undone", "done"] = "done"
    reason: str | None = None
    """Why the candidate was refused."""

    @classmethod
    def read(cls, recall: Callable[[str], Any]) -> Self:
        stored = recall(_KEY) or {}
        if stored.get("format", _FORMAT) > _FORMAT:
            raise JobError("A newer ebbtide has rolled this service out. Upgrade this one.")
        return cls.model_validate(stored)

    def write(self, store: KeyValueStore) -> None:
        store.set(_KEY, self.model_dump(mode="json"))

    def serving(self, revision: Revision, *, going_back: bool) -> Self:
        """Returns the history after a promotion. A rollback drops the version that it leaves."""
        earlier = self.earlier if going_back or not self.good else (self.good, *self.earlier)
        kept = tuple(other for other in earlier if other != revision)[:_EARLIER_KEPT]
        return self.model_copy(update={"good": revision, "earlier": kept, "phase": "done"})

    @property
    def revisions(self) -> list[Revision]:
        """The revisions whose models must not be deleted."""
        return [self.good, *self.earlier] if self.good else []
