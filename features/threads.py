"""Work ahead on threads, and hand the results over in order."""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_END = object()


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_threads() -> int:
    """Work that one thread must take in order keeps few others busy."""
    return min(available_cores(), 4)


def map_on_all_cores(function: Callable[[Item], Result], items: list[Item]) -> Iterator[Result]:
    return map_ahead(function, items, max(0, min(default_threads(), len(items) // 2) - 1), True)


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, helps: bool = False
) -> Generator[Result, None, None]:
    """Like `map`, with ``threads`` threads taking items and staying a few results ahead.

    A result is yielded as soon as it is ready, even while the next item blocks on a pipe, and an
    error is raised at its place in the order. With 0 threads the caller does the work. If it
    ``helps``, it takes an item instead of waiting; then no item may block.
    """
    if threads == 0:
        yield from map(function, items)
        return
    source, taking = iter(items), threading.Lock()
    room, finished = threading.Semaphore(2 * threads + helps), threading.Condition()
    outcomes: dict[int, tuple[Any, BaseException | None]] = {}
    taken, stopped = 0, False

    def do_one() -> bool:
        nonlocal taken
        outcome: tuple[Any, BaseException | None]
        try:
            with taking:
                position, taken = taken, taken + 1
                item: Any = next(source, _END)
            outcome = (_END if item is _END else function(item), None)
        except Exception as error:
            outcome = (_END, error)
        with finished:
            outcomes[position] = outcome
            finished.notify()
        return outcome[0] is not _END

    def work() -> None:
        while room.acquire() and not stopped and do_one():
            pass

    for _ in range(threads):  # Daemons, because one may wait on a pipe for ever.
        threading.Thread(target=work, daemon=True).start()
    try:
        for position in itertools.count():
            while helps and position not in outcomes and room.acquire(blocking=False):
                helps = do_one()
            with finished:
                while position not in outcomes:
                    finished.wait()
                result, error = outcomes.pop(position)
            if error is not None:
                raise error
            if result is _END:
                return
            yield result
            room.release()
    finally:
        stopped = True
        room.release(threads)
