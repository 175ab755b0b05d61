"""Decides whether a new version has passed. It acts on nothing."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...spec.loading.samples import Sample
from ...spec.models.serve import Canary
from ..runner import JobError

# With fewer real requests than this, one caller's mistake would fail the canary.
_ENOUGH_REQUESTS = 20


class CanaryFailedError(JobError):
    """The new version must not serve. The message says why."""


@dataclass(frozen=True)
class Answer:
    sample: Sample
    seconds: float
    prediction: Any = None
    error: str | None = None


@dataclass(frozen=True)
class Counts:
    """The numbers of predictions that succeeded and failed, from the server's own metrics."""

    succeeded: int = 0
    failed: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.succeeded + other.succeeded, self.failed + other.failed)

    def __sub__(self, other: "Counts") -> "Counts":
        return Counts(max(self.succeeded - other.succeeded, 0), max(self.failed - other.failed, 0))

    @property
    def total(self) -> int:
        return self.succeeded + self.failed

    @property
    def error_rate(self) -> float:
        return self.failed / self.total if self.total else 0


def judge_answers(answers: Sequence[Answer], rules: Canary) -> str:
    """Returns a line that sums up the samples' answers, or raises if they fail the rules."""
    wrong = [
        answer
        for answer in answers
        if answer.error or not agrees(answer.prediction, answer.sample.expect, rules.tolerance)
    ]
    right = len(answers) - len(wrong)
    summary = f"{right} of {len(answers)} samples were answered right"
    if right / len(answers) < rules.min_agreement:
        first = wrong[0]
        got = f"the error {first.error}" if first.error else _brief(first.prediction)
        raise CanaryFailedError(
            f"{summary}, and canary.min_agreement is {rules.min_agreement:g}. "
            f"Line {first.sample.line} expects {_brief(first.sample.expect)} and got {got}"
        )
    p95 = sorted(answer.seconds for answer in answers)[math.ceil(0.95 * len(answers)) - 1]
    latency = f"the 95th percentile of latency was {p95 * 1000:.0f} ms"
    if rules.max_p95 and p95 > rules.max_p95.seconds:
        raise CanaryFailedError(f"{latency}, and canary.max_p95 is {rules.max_p95}.")
    return f"{summary}, and {latency}."


def judge_errors(canary: Counts, replayed: Counts, stable: Counts, rules: Canary) -> str:
    """Compares the canary's error rate, `replayed` samples included, with the stable pods'."""
    if not canary.total:
        raise CanaryFailedError(
            "its metrics show no request, and no data means no promotion. "
            "Add canary.samples, or lengthen canary.bake."
        )
    # Real requests are also judged alone, or replayed samples could hide that all of them fail.
    live = canary - replayed
    for counts in [canary, live] if live.total >= _ENOUGH_REQUESTS else [canary]:
        if counts.error_rate > rules.max_error_rate + stable.error_rate:
            raise CanaryFailedError(
                f"{counts.failed} of its {counts.total} requests failed, against {stable.failed} "
                f"of {stable.total} on the old version, and canary.max_error_rate is "
                f"{rules.max_error_rate:g}."
            )
    return f"{canary.failed} of its {canary.total} requests failed; {live.total} came from callers."


def agrees(got: Any, expect: Any, tolerance: float) -> bool:
    """Whether an answer matches the expected one, which may omit keys. NaN matches nothing."""
    if isinstance(expect, dict):
        return (
            isinstance(got, dict)
            and bool(expect or not got)
            and all(key in got and agrees(got[key], expect[key], tolerance) for key in expect)
        )
    if isinstance(expect, list):
        return (
            isinstance(got, list)
            and len(got) == len(expect)
            and all(agrees(*pair, tolerance) for pair in zip(got, expect, strict=True))
        )
    if type(got) in (int, float) and type(expect) in (int, float):
        return got == expect or abs(got - expect) <= tolerance
    return type(got) is type(expect) and got == expect


def canary_size(stable: int, share: float) -> int:
    """Returns the number of canary pods for a share of traffic, which a Service splits by pod."""
    return max(1, round(stable * share / (1 - share)))


def _brief(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 200 else f"{text[:200]}…"
