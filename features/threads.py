"""This module runs work ahead on threads, and hands the results over in order."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from features.limits import container_cores

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")

_END = object()
_core_limits: list[int] = []


def limit_cores(count: int) -> None:
    """Use at most ``count`` cores for the rest of the process."""
    _core_limits.append(count)


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *container_cores(), *_core_limits])


def default_threads() -> int:
    """Return the available cores, up to 4. Work that is consumed in order cannot use many more."""
    return min(available_cores(), 4)


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Let NumPy multiply matrices on one thread, within a block or a decorated function.

    Training multiplies only small matrices, for which more threads would just spin.
    """
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield


def map_on_all_cores(function: Callable[[Item], Result], items: list[Item]) -> Iterator[Result]:
    return map_ahead(function, items, max(0, min(default_threads(), len(items) // 2) - 1), True)


@functools.cache
def _pool(_process: int, threads: int) -> ThreadPoolExecutor:
    """Return a cached pool for short calls. Each process has its own, as a fork loses threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(threads)


def run_together(calls: list[Callable[[], Result]], threads: int | None = None) -> list[Result]:
    """Run the calls on ``threads`` threads, counting the caller's, and return the results.

    By default there is a thread for each call. No call is still running when this function returns
    or raises.
    """
    if len(calls) == 1:
        return [calls[0]()]
    waiting, results = deque(enumerate(calls)), dict[int, Result]()

    def work() -> None:
        while True:
            try:
                at, call = waiting.popleft()
            except IndexError:
                return
            results[at] = call()

    helper_count = min(threads or len(calls), len(calls)) - 1
    helpers = [_pool(os.getpid(), helper_count).submit(work) for _ in range(helper_count)]
    try:
        work()
    finally:
        waiting.clear()
        errors = [helper.cancel() or helper.exception() for helper in helpers]
    for error in errors:
        if isinstance(error, BaseException):
            raise error
    return [results[at] for at in range(len(calls))]


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, helps: bool = False
) -> Generator[Result, None, None]:
    """Yield what `map` would, while ``threads`` threads work a few results ahead.

    A result is yielded as soon as it is ready, even while the next item blocks on a pipe, and an
    error is raised at its place in the order. With 0 threads the caller does the work. With
    ``helps``, the caller works on a queued item instead of waiting.
    """
    if threads == 0:
        yield from map(function, items)
        return
    pipeline = _Pipeline(function, iter(items), threads + 3 if helps else 2 * threads, helps)
    for _ in range(threads):  # Daemons, because one may wait on a pipe for ever.
        threading.Thread(target=pipeline.work, daemon=True).start()
    try:
        while (result := pipeline.next_result()) is not _END:
            yield result
    finally:
        pipeline.stop()


class _Pipeline:
    """A `_Pipeline` is the work queue behind `map_ahead`.

    One thread at a time takes an item from the iterator, and any thread may then process it. With
    `concurrent.futures` the caller could not help, and a pass over a large file took 1.4 times as
    long on two cores. Its threads would also keep the process alive while a pipe is silent.
    """

    def __init__(
        self, function: Callable[[Any], Any], source: Iterator[Any], room: int, helps: bool
    ) -> None:
        self._function, self._source, self._room, self._helps = function, source, room, helps
        self._changed = threading.Condition(threading.Lock())  # Guards all that follows.
        self._waiting: deque[tuple[int, Any]] = deque()
        self._outcomes: dict[int, tuple[Any, Exception | None]] = {}
        self._taken, self._in_use = 0, -1  # The caller has the result at position `_in_use`.
        self._is_taking = self._has_ended = False

    def work(self) -> None:
        with self._changed:
            while self._waiting or not self._has_ended:
                has_room = self._taken < max(self._in_use, 0) + self._room
                may_take = has_room and not (self._is_taking or self._has_ended)
                # Taking an item, as by decompressing, is serial, so it has priority with `helps`.
                if may_take and (self._helps or not self._waiting):
                    self._take()
                elif self._waiting:
                    self._do_one()
                else:
                    self._changed.wait()

    def next_result(self) -> Any:
        with self._changed:
            self._in_use += 1
            self._changed.notify()
            while self._in_use not in self._outcomes:
                if self._helps and self._waiting:
                    self._do_one()
                else:
                    self._changed.wait()
            result, error = self._outcomes.pop(self._in_use)
        if error:
            raise error
        return result

    def stop(self) -> None:
        with self._changed:
            self._has_ended = True
            self._waiting.clear()
            self._changed.notify_all()

    def _take(self) -> None:
        position, self._taken, self._is_taking = self._taken, self._taken + 1, True
        item, error = self._unlocked(next, self._source, _END)
        if item is _END:
            self._has_ended, self._outcomes[position] = True, (_END, error)
        else:
            self._waiting.append((position, item))
        self._is_taking = False

    def _do_one(self) -> None:
        position, item = self._waiting.popleft()
        self._outcomes[position] = self._unlocked(self._function, item)

    def _unlocked(
        self, function: Callable[..., Any], *args: object
    ) -> tuple[Any, Exception | None]:
        """Call a function without the lock, and return its result and its error.

        The other threads wake once the caller has recorded the outcome and released the lock.
        """
        self._changed.release()
        try:
            return function(*args), None
        except Exception as error:
            return _END, error
        finally:
            self._changed.acquire()
            self._changed.notify_all()
