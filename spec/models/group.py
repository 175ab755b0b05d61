"""The record of a `group` that a flow has opened. No file has this kind."""

from typing import Literal

from pydantic import Field

from .base import Limit, Model
from .common import Labels, Name
from .units import Duration


class GroupSpec(Model):
    """Runs that share one budget and one cancel."""

    name: Name
    kind: Literal["group"] = "group"
    max_cost: float | None = Field(default=None, gt=0)
    max_parallel: int | None = Field(default=None, ge=1)
    max_duration: Limit = Duration("forever")
    labels: Labels = Field(default={})
