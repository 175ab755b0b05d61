"""Does independent pieces of work at the same time."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed

_AT_ONCE = 4


def side_by_side(
    works: Iterable[Callable[[], object]], on_error: Callable[[], None] = lambda: None
) -> None:
    """Returns once all of the work has ended, and raises the first error.

    After an error nothing more begins, and `on_error` is called to stop what is under way.
    """
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        futures = [pool.submit(work) for work in works]
        try:
            for future in as_completed(futures):
                future.result()
        except BaseException:
            for future in futures:
                future.cancel()
            on_error()
            raise
