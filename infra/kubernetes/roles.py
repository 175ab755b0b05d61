"""The Role that a worker needs to train. `doctor` and the docs both take it from here."""

from typing import NamedTuple


class Rule(NamedTuple):
    group: str
    resource: str
    verbs: tuple[str, ...]


_MANAGE = ("get", "list", "watch", "create", "patch", "delete")

FOR_JOBS = (
    Rule("batch", "jobs", _MANAGE),
    Rule("", "services", _MANAGE),
    Rule("", "pods", ("list", "delete")),
    # A WebSocket is opened with a GET, and newer clusters also ask for create.
    Rule("", "pods/exec", ("get", "create")),
    Rule("", "events", ("list", "watch")),
    Rule("", "serviceaccounts", ("get",)),
    Rule("", "persistentvolumeclaims", ("get",)),
)
FOR_LOGIN = Rule("", "secrets", ("create",))
"""For `container.login`."""
