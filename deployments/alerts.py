"""Parses a webhook's body (plain JSON, Alertmanager or Cloud Monitoring) into events."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..spec.errors import shown

LARGEST_BODY = 1024**2
HIGHEST_MIN = 1_000_000
_RESERVED = ("prefect.", "prefect-cloud.", "ebbtide.")
_LONGEST_NAME = 200


class AlertError(Exception):
    """A body, or one alert in it, is invalid. The text goes back to the sender."""


@dataclass(frozen=True)
class Alert:
    event: str
    payload: dict[str, Any]


@dataclass
class ParsedBody:
    source: str
    alerts: list[Alert] = field(default_factory=list)
    """One for each distinct event and `min`."""
    resolved: int = 0
    errors: list[str] = field(default_factory=list)
    """Why alerts were refused. The other alerts of their batch still count."""
    _seen: set[tuple[str, int | None]] = field(default_factory=set, repr=False)

    def add(self, event: Any, minimum: Any, payload: dict[str, Any]) -> None:
        try:
            alert = Alert(_event(event), _with_min(payload, minimum))
        except AlertError as error:
            if str(error) not in self.errors:
                self.errors.append(str(error))
            return
        if (key := (alert.event, alert.payload.get("min"))) not in self._seen:
            self._seen.add(key)
            self.alerts.append(alert)


def read(body: bytes, event: str | None = None) -> ParsedBody:
    """Parse a body. `event` comes from the URL, and overrides any name in the body."""
    try:
        data = json.loads(body, parse_constant=_not_json)
        json.dumps(data, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        raise AlertError(f"The body is not JSON: {error}.") from None
    if not isinstance(data, dict):
        raise AlertError('The body must be a JSON object, such as {"event": "queue.deep"}.')
    if "alerts" in data and "event" not in data:
        return _from_alertmanager(data["alerts"], event)
    if "incident" in data and "event" not in data:
        return _from_cloud_monitoring(_mapping(data["incident"], "incident"), event)
    parsed = ParsedBody("json")
    rest = {key: value for key, value in data.items() if key not in ("event", "payload")}
    payload = rest | _mapping(data.get("payload"), "payload")
    if data.get("status") == "resolved":
        parsed.resolved = 1
    else:
        parsed.add(event or data.get("event"), payload.get("min"), payload)
    return parsed


def _from_alertmanager(alerts: Any, event: str | None) -> ParsedBody:
    parsed = ParsedBody("alertmanager")
    for alert in _mappings(alerts):
        labels = _mapping(alert.get("labels"), "labels")
        annotations = _mapping(alert.get("annotations"), "annotations")
        fields = labels | annotations
        if alert.get("status") == "resolved":
            parsed.resolved += 1
        else:
            name = event or fields.get("event") or labels.get("alertname")
            parsed.add(name, fields.get("min"), {"labels": labels, "annotations": annotations})
    return parsed


def _from_cloud_monitoring(incident: dict[str, Any], event: str | None) -> ParsedBody:
    parsed = ParsedBody("cloud-monitoring")
    if str(incident.get("state")).lower() == "closed":
        parsed.resolved = 1
        return parsed
    labels = _mapping(incident.get("policy_user_labels"), "policy_user_labels")
    policy = "-".join(str(incident.get("policy_name") or "").split())
    details = {key: incident.get(key) for key in ("policy_name", "summary", "url")}
    name = event or labels.get("event") or policy
    parsed.add(name, labels.get("min"), details | {"labels": labels})
    return parsed


def _event(name: Any) -> str:
    if not name:
        raise AlertError('The alert names no event. Give it "event", or post to /alerts/EVENT.')
    usable = isinstance(name, str) and name.isprintable() and " " not in name
    if not usable or len(name) > _LONGEST_NAME:
        raise AlertError(f"{shown(str(name))} is not an event's name. Write it like queue.deep.")
    if name.startswith(_RESERVED):
        raise AlertError(f"{name} would pass for an event of Prefect or ebbtide. Rename it.")
    return name


def _with_min(payload: dict[str, Any], minimum: Any) -> dict[str, Any]:
    if minimum is None or minimum == "":
        return {key: value for key, value in payload.items() if key != "min"}
    # Labels are text, and a template that computes one may print 4.0.
    whole = re.fullmatch(r"\s*([0-9]{1,7})(\.0*)?\s*", str(minimum))
    if not whole or not 1 <= int(whole[1]) <= HIGHEST_MIN:
        raise AlertError(
            f"min is {shown(str(minimum))}. Use a whole number from 1 to {HIGHEST_MIN:,}."
        )
    return payload | {"min": int(whole[1])}


def _mappings(alerts: Any) -> Iterator[dict[str, Any]]:
    if not isinstance(alerts, list):
        raise AlertError("alerts must be a list, as Alertmanager sends it.")
    return (_mapping(alert, "each of alerts") for alert in alerts)


def _mapping(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise AlertError(f"{what} must be a JSON object.")
    return value or {}


def _not_json(word: str) -> None:
    raise ValueError(f"{word} is not a JSON number")
