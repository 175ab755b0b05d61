"""The errors by which a run's failure reaches a flow."""

from ...runs.reporting.summary_types import Summary


class RunFailedError(Exception):
    """The run failed, or something may still be billing. `summary` is what `status` shows."""

    def __init__(self, summary: Summary) -> None:
        super().__init__(summary)
        self.summary = summary

    def __str__(self) -> str:
        summary = self.summary
        head = f"{summary['id']} {summary['outcome']}, and its cleanup is {summary['cleanup']}."
        return "\n".join(filter(None, [head, summary["reason"], *summary["standing"]]))


class NotStartedError(RunFailedError):
    """A limit of its group kept the run from starting. `summary` is the group's."""

    def __init__(self, summary: Summary, message: str) -> None:
        super().__init__(summary)
        self.args = (summary, message)

    def __str__(self) -> str:
        return self.args[1]
