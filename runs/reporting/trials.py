"""The table of a sweep's trials, for the terminal, Prefect and CSV."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .formatting import dollars
from .members import ranked
from .summary_types import Summary

_MOST_METRICS_SHOWN = 5


@dataclass(frozen=True)
class TrialTable:
    parameters: list[str]
    metrics: list[str]
    """The metric that `best` ranks by comes first."""
    trials: list[Summary]
    """Best first."""
    best: str | None

    @classmethod
    def of(cls, summary: Summary, spec: Mapping[str, Any]) -> "TrialTable":
        """`spec` is the sweep's or group's, as the ledger has it."""
        trials, best = summary.get("trials", []), spec.get("best")
        parameters = [
            *spec.get("matrix", ()),
            *(k for t in trials for k in t.get("parameters", ())),
        ]
        metrics = [*([best["metric"]] if best else []), *(k for t in trials for k in t["metrics"])]
        parameters, metrics = (list(dict.fromkeys(names)) for names in (parameters, metrics))
        return cls(parameters, metrics, ranked(trials, best), summary.get("best"))

    def shown(self) -> tuple[list[str], list[list[str]]]:
        """The header and the rows, for a person."""
        metrics = self.metrics[:_MOST_METRICS_SHOWN]
        names = [key.removeprefix("envs.") for key in self.parameters]
        rows = [
            [
                trial["id"],
                *(trial.get("parameters", {}).get(key, "") for key in self.parameters),
                *(number(trial["metrics"][m]) if m in trial["metrics"] else "" for m in metrics),
                dollars(trial["cost_usd"]),
                "best" if trial["id"] == self.best else trial["outcome"],
            ]
            for trial in self.trials
        ]
        return ["TRIAL", *names, *metrics, "COST", "OUTCOME"], rows

    def complete(self) -> tuple[list[str], list[list[Any]]]:
        """The header and the rows, with every metric and unrounded numbers."""
        own = ("cost_usd", "outcome", "outputs", "simulated")
        rows = [
            [
                trial["id"],
                *(trial.get("parameters", {}).get(key) for key in self.parameters),
                *(trial["metrics"].get(name) for name in self.metrics),
                *(trial[key] for key in own),
            ]
            for trial in self.trials
        ]
        return ["id", *self.parameters, *(f"metrics.{m}" for m in self.metrics), *own], rows


def number(value: float | None) -> str:
    return "not a number" if value is None else f"{value:.6g}"


def ending_line(trial: Summary, spec: Mapping[str, Any]) -> str:
    """How a trial has ended, with the metric that `best` ranks by and its cost."""
    metric = (spec.get("best") or {}).get("metric")
    score = f", {metric} {number(trial['metrics'][metric])}" if metric in trial["metrics"] else ""
    reason = f". {trial['reason']}".partition("\n")[0] if trial["outcome"] == "failed" else ""
    return f"{trial['outcome']}{score}, {dollars(trial['cost_usd'])}{reason}"
