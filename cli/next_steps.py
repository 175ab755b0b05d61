"""The commands that a summary suggests after a failure, or for a machine to work on."""

import shlex

from ..runs.ledger import Ledger
from ..runs.ledger.records import RunRow
from ..runs.reporting.summary_types import Summary

_LONGEST_COMMAND = 60


def next_steps(ledger: Ledger, summary: Summary, spec_file: str) -> list[str]:
    """Return a line for each command, with what it does."""
    if summary["kind"] != "train" or summary["active"] or summary["cleanup"] == "pending":
        return []
    row, is_kept = ledger.run(summary["id"]), summary["cleanup"] == "kept"
    flag = " --simulate" * summary["simulated"]
    failed = summary["outcome"] == "failed" and row.fault == "job"
    steps = [(f"logs {row.id}{flag}", "the job's output")] if failed else []
    if is_kept and (failed or (row.spec["run"] is None and not summary["stopped"])):
        if row.spec["resources"][0]["cloud"] != "databricks" and not summary["stopped"]:
            steps.append((f"ssh {row.id}{flag}", "a shell with the job's variables"))
        steps.append((f"exec {row.name}{flag} -- {_command(row)}", "your edits, on that machine"))
    if summary["outcome"] != "succeeded" and not row.parent:
        steps += _reruns(ledger, row, f"run {spec_file}{flag}", can_keep=failed and not is_kept)
    width = max((len(command) for command, _ in steps), default=0)
    return [f"ebbtide {command:<{width}}  # {purpose}" for command, purpose in steps]


def _reruns(ledger: Ledger, row: RunRow, run: str, *, can_keep: bool) -> list[tuple[str, str]]:
    steps = []
    if row.spec.get("checkpoints"):
        from ..runs.checkpoints import may_have_checkpoint

        if may_have_checkpoint(ledger.world, row):
            # Without it, a spec that was kept by --keep would get another machine.
            keep = f" --keep {row.spec['keep_for']}" * (row.spec["teardown"] == "never")
            steps.append((f"{run}{keep} --from {row.id}", "go on from its checkpoint"))
    if can_keep and row.spec["teardown"] == "always":
        steps.append((f"{run} --keep 1h", "keep the machine, to look into it"))
    return steps


def _command(row: RunRow) -> str:
    run = row.spec["run"]
    line = run.strip() if isinstance(run, str) else ""
    if not (0 < len(line) <= _LONGEST_COMMAND and line.isprintable()):
        return "COMMAND"
    return line if shlex.join(line.split()) == line else shlex.quote(line)
