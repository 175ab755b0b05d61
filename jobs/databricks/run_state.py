"""How a Databricks run ended. Its life cycle alone says nothing of success."""

from typing import Any

from databricks.sdk.service.jobs import Run, RunLifeCycleState, RunResultState, TerminationCodeCode

from ..runner import AttemptResult

_FINAL = (RunLifeCycleState.TERMINATED, RunLifeCycleState.SKIPPED, RunLifeCycleState.INTERNAL_ERROR)


def is_over(run: Run) -> bool:
    return run.state is not None and run.state.life_cycle_state in _FINAL


def is_running(run: Run) -> bool:
    return run.state is not None and run.state.life_cycle_state is RunLifeCycleState.RUNNING


def judge(
    run: Run, result: dict[str, Any] | None, stopped_by: str | None, error: str
) -> AttemptResult:
    """Decides how the job ended. Success needs the sidecar's `result` and Databricks' state."""
    state = run.state.result_state if run.state else None
    details = run.status.termination_details if run.status else None
    code = result["exit_code"] if result else None
    stopped_by = result["stopped_by"] if result else stopped_by
    if stopped_by == "limit" or state is RunResultState.TIMEDOUT:
        return AttemptResult("limit", "the job ran into its limit", code)
    if result and code is not None and not stopped_by:
        if result["reason"] and state is not RunResultState.CANCELED:
            return AttemptResult("exit", result["reason"], code)
        # A job that had already succeeded still counts when its run is then cancelled.
        if not result["reason"] and state in (RunResultState.SUCCESS, RunResultState.CANCELED):
            return AttemptResult("exit", None, code)
    if stopped_by or state is RunResultState.CANCELED:
        return AttemptResult("cancel", "the Databricks run was cancelled", code)
    job_failed = details is not None and details.code is TerminationCodeCode.RUN_EXECUTION_ERROR
    message = (details and details.message) or (run.state and run.state.state_message)
    # For the job's own failure the message only says to see the output.
    cause = (error or message) if job_failed else (message or error)
    if state is RunResultState.SUCCESS:
        cause = "its log and outputs were never saved. A notebook must not restart Python"
    reason = f"the Databricks run failed: {cause or 'it gave no reason'}"
    if result and result["reason"]:
        reason = f"{result['reason']}; {reason}"
    return AttemptResult("exit" if job_failed else "error", reason)
