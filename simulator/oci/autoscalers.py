"""Autoscalers, which apply their registered rules to a load that is set from outside."""

import math
import operator
import re
import time
from typing import TYPE_CHECKING

from ..errors import CloudError
from ..plugin import Call
from ..store import Json, Resource
from ..web import Request
from . import base, errors
from .base import OciHandler, dig
from .pools import Pools

if TYPE_CHECKING:
    from ..world import World

_OPERATORS = {"GT": operator.gt, "GTE": operator.ge, "LT": operator.lt, "LTE": operator.le}
_SIGNS = {">": "GT", ">=": "GTE", "<": "LT", "<=": "LTE"}
_METRICS = {"CPU_UTILIZATION": "cpu", "MEMORY_UTILIZATION": "memory"}
# A metric, an interval, a statistic and one comparison.
_ALARM = re.compile(r"[\w.$-]+\[\d+[mh]\](?:\{.*\})?(?:\.\w+\([^<>]*\))+ *([<>]=?) *([\d.]+)")
_SETTINGS = ("cpu", "memory", "custom", "cooldown")


class Autoscalers(OciHandler):
    type = base.AUTOSCALER
    required = ("compartmentId", "autoScalingResources.id", "autoScalingResources.type", "policies")
    replace_on = ("autoScalingResources", "policies")

    def __init__(self, world: "World", pools: Pools) -> None:
        super().__init__(world)
        self._pools = pools
        self._load = world.store.section("oci-load")

    def inspect(self, resource: Resource, inputs: Json) -> None:
        if dig(inputs, "autoScalingResources.type") != "instancePool":
            raise errors.invalid("resource.type must be instancePool.")
        pool = self.need(base.POOL, dig(inputs, "autoScalingResources.id"), resource)
        for other in self.store.all(self.type):
            if other is not resource and dig(other.inputs, "autoScalingResources.id") == pool.id:
                raise errors.conflict(f"{pool.id} already has an autoscaling configuration.")
        if inputs.get("coolDownInSeconds", 300) < 300:
            raise errors.invalid("coolDownInSeconds must be greater than or equal to 300.")
        if [policy.get("policyType") for policy in inputs["policies"]] != ["threshold"]:
            raise errors.invalid("The simulator plays exactly one threshold policy.")
        _inspect_policy(inputs["policies"][0])

    def create(self, resource: Resource, call: Call) -> None:
        resource.data["changed"] = time.time()
        if resource.inputs.get("isEnabled", True):
            self._resize(resource, resource.inputs["policies"][0]["capacity"]["initial"])

    def set_load(self, request: Request) -> Json:
        """Sets what every pool reports. `cooldown` replaces the seconds between two changes."""
        given = request.json()
        for key, value in given.items():
            if key not in _SETTINGS:
                raise CloudError(f"There is no load {key!r}. Use one of: {', '.join(_SETTINGS)}.")
            if value is not None and not (type(value) in (int, float) and 0 <= value < math.inf):
                raise CloudError(f"{key} must be a number from 0 up, not {value!r}.")
        self._load.update(given)
        return self._load

    def evaluate(self, scaler: Resource) -> None:
        pool = self._pool(scaler)
        wait = self._load.get("cooldown")
        if wait is None:
            wait = scaler.inputs.get("coolDownInSeconds", 300)
        members = self._pools.members(pool)
        steady = pool.phase == "ready" and len(members) == pool.data["size"]
        due = time.time() >= scaler.data["changed"] + wait
        if not (steady and due and scaler.inputs.get("isEnabled", True)):
            return
        monitored = any(member.data["launch"]["monitored"] for member in members)
        policy = scaler.inputs["policies"][0]
        for rule in policy["rules"]:
            metric, comparison, threshold = _condition(rule["metric"])
            value = self._load.get(metric) if monitored or metric == "custom" else None
            if value is not None and _OPERATORS[comparison](value, threshold):
                size, limits = pool.data["size"] + rule["action"]["value"], policy["capacity"]
                self._resize(scaler, min(max(size, limits["min"]), limits["max"]))
                return

    def _resize(self, scaler: Resource, size: int) -> None:
        pool = self._pool(scaler)
        if size != pool.data["size"]:
            pool.data["size"], scaler.data["changed"] = size, time.time()
            self._pools.settle(pool)

    def _pool(self, scaler: Resource) -> Resource:
        return self.need(base.POOL, dig(scaler.inputs, "autoScalingResources.id"), scaler)


def _inspect_policy(policy: Json) -> None:
    low, initial, high = (dig(policy, f"capacity.{key}") for key in ("min", "initial", "max"))
    if None in (low, initial, high) or not 0 <= low <= initial <= high:
        raise errors.invalid("capacity must have min <= initial <= max.")
    rules = policy.get("rules") or []
    for rule in rules:
        if dig(rule, "action.type") != "CHANGE_COUNT_BY" or not dig(rule, "action.value"):
            raise errors.invalid("A rule's action must be CHANGE_COUNT_BY, with a value.")
        if not rule.get("displayName"):
            raise CloudError('Missing required argument: "displayName" is required.')
        _condition(rule.get("metric") or {})
    if sorted(rule["action"]["value"] > 0 for rule in rules) != [False, True]:
        raise errors.invalid("A threshold policy needs one scale-out and one scale-in rule.")


def _condition(metric: Json) -> tuple[str, str, float]:
    """Returns a rule's metric, operator and threshold."""
    if metric.get("metricSource") == "CUSTOM_QUERY":
        alarm = _ALARM.fullmatch(metric.get("query") or "")
        if not (alarm and metric.get("namespace") and metric.get("metricCompartmentId")):
            raise errors.invalid(
                "A custom metric needs a namespace, a compartment, and a query with a metric, "
                "an interval, a statistic and a trigger rule."
            )
        return "custom", _SIGNS[alarm[1]], float(alarm[2])
    comparison, value = dig(metric, "threshold.operator"), dig(metric, "threshold.value")
    if metric.get("metricType") not in _METRICS or comparison not in _OPERATORS or value is None:
        raise errors.invalid(f"Invalid metricType or threshold: {metric}")
    return _METRICS[metric["metricType"]], comparison, value
