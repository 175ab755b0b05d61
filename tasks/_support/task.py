"""Turns functions into Prefect tasks with ebbtide's retry policy."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.context import TaskRunContext
from prefect.exceptions import Pause

from ...infra.world import World
from ...runs import retries
from . import graph

P = ParamSpec("P")
T = TypeVar("T")


def _is_transient(_task: Any, _task_run: Any, state: State[Any]) -> bool:
    return retries.is_retryable(state.data)


def plain_task(function: Callable[P, T], name: str | None = None) -> Task[P, T]:
    """Make a task that is never cached, and is retried after a cloud's transient error."""
    name = name or function.__name__
    return Task(
        function,
        name=name,
        task_run_name=name,
        retries=retries.RETRIES,
        retry_condition_fn=_is_transient,
        cache_policy=NO_CACHE,
        persist_result=False,
    )


def run_task(function: Callable[P, T], name: str | None = None) -> Task[P, T]:
    """Make a task of a function whose first argument is a run or an attempt."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        handle: Any = args[0] if args else next(iter(kwargs.values()))
        graph.note_task(handle)
        if retry := _retry_without_delay():
            handle.wait_to_retry(retry)
        return function(*args, **kwargs)

    return plain_task(wrapper, name)


def cloud_task(function: Callable[P, T]) -> Task[P, T]:
    """Make a provisioning task, named after its module too: `oci.create_pool`."""
    return run_task(function, f"{function.__module__.rpartition('.')[2]}.{function.__name__}")


def as_tasks(world: World, after: object = None) -> retries.Executor:
    """Make each piece of work that has no public task a task of its own, named by its title."""

    def perform(title: str, work: Callable[[], T], /) -> T:
        done: list[T] = []

        def step(after: object) -> T:
            graph.note_task(after)
            if retry := _retry_without_delay():
                retries.back_off(world, retry)
            done.append(work())
            return done[-1]

        try:
            return plain_task(step, title)(after)
        except Pause:  # a paused flow run starts no task, and its machines must still go
            return done[-1] if done else retries.retrying(world, work)

    return perform


def _retry_without_delay() -> int:
    """The number of this retry, or 0 for a first try or if the user has set Prefect's own delay.

    The default back-off is ours, because it depends on the cloud and must notice a cancel.
    """
    context = TaskRunContext.get()
    if context is None or context.task.retry_delay_seconds:
        return 0
    return context.task_run.run_count - 1
