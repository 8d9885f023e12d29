"""This module has the tools for training on a Dask cluster, which it connects to or starts.

Each worker learns from a shard of the data. After each pass, the workers' sparse changes to the
weight table are merged.
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array

if TYPE_CHECKING:
    from distributed import Client, Future


class Changes(NamedTuple):
    """`Changes` holds new ``values`` for some ``rows`` of a weight table.

    ``mass`` says how much each value counts in an average. It broadcasts to the shape of
    ``values``.
    """

    rows: Array  # Ascending.
    values: Array
    mass: Array

    @property
    def size_in_bytes(self) -> int:
        return sum(array.nbytes for array in self)


def spread(rows: Array, values: Array, over: Array) -> Array:
    """Return an array with an entry for each row number in ``over``, to align sparse rows.

    The row numbers that are also in ``rows`` get their ``values``, and the others get 0. ``over``
    must be sorted, and include all ``rows``.
    """
    result = np.zeros((len(over), *values.shape[1:]), values.dtype)
    result[np.searchsorted(over, rows)] = values
    return result


def union(left: Array, right: Array) -> Array:
    rows = np.sort(np.concatenate([left, right]), kind="stable")  # Merges the two sorted runs.
    return rows[np.append(True, rows[1:] != rows[:-1])[: len(rows)]]


def average(left: Changes, right: Changes) -> Changes:
    """Return the mean of two `Changes`, weighted by their ``mass``.

    A row that appears in only one of the two keeps its values.
    """
    rows = union(left.rows, right.rows)
    values, mass = spread(left.rows, left.values, rows), spread(left.rows, left.mass, rows)
    places = np.searchsorted(rows, right.rows)
    mass[places] += right.mass
    share = right.mass / np.where(mass[places] > 0, mass[places], 1)
    values[places] = values[places] * (1 - share) + right.values * share
    return Changes(rows, values, mass)


def merge_in_tree(
    client: Client, futures: Sequence[Future], merge: Callable[[Any, Any], object]
) -> Future:
    """Reduce the futures to one, by calling ``merge`` on pairs of them on the workers.

    The order is fixed, so that the result is reproducible.
    """
    while len(futures) > 1:
        pairs = zip(futures[::2], futures[1::2])
        merged = [client.submit(merge, *pair, pure=False) for pair in pairs]
        futures = [*merged, *futures[2 * len(merged) :]]
    return futures[0]


def _unwrap(wrapped: Sealed) -> object:
    return wrapped.content


class Sealed:
    """`Sealed` wraps a named tuple, so that Dask does not take it apart in search of futures."""

    def __init__(self, content: Any) -> None:
        self.content = content


def upload(client: Client, content: object) -> Future:
    """Send ``content`` to the cluster, and return a future that survives a worker's loss."""
    import warnings

    with warnings.catch_warnings():  # Dask warns of large tasks, but the scheduler needs the copy.
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(_unwrap, Sealed(content), pure=False)


MAX_LOCAL_WORKERS = 256
_LOOPBACK = "127.0.0.1"
_SECONDS_TO_WAIT = 30


@contextlib.contextmanager
def connect(address: str | Client) -> Iterator[Client]:
    """Yield a client of the scheduler at an address. ``local:N`` starts N workers on loopback.

    If ``address`` is a client already, it is yielded, and stays open.
    """
    if not isinstance(address, str):
        yield address
        return
    try:
        import distributed
    except ImportError:
        raise InputError("--dask needs Dask: install Leveret with its [dask] extra") from None
    with contextlib.ExitStack() as stack:
        target: object = address
        if address.startswith("local:"):
            count = address.removeprefix("local:")
            if not (count.isdecimal() and 1 <= int(count) <= MAX_LOCAL_WORKERS):
                raise InputError(f"--dask {address}: N must be from 1 to {MAX_LOCAL_WORKERS}")
            # Dask serves HTTP even without a dashboard, on every interface unless told otherwise.
            target = stack.enter_context(
                distributed.LocalCluster(
                    n_workers=int(count),
                    threads_per_worker=1,
                    host=_LOOPBACK,
                    dashboard_address=f"{_LOOPBACK}:0",
                    worker_dashboard_address=f"{_LOOPBACK}:0",
                    scheduler_kwargs={"dashboard": False},
                    memory_limit=0,
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            client = distributed.Client(target, timeout=_SECONDS_TO_WAIT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"--dask {address}: no scheduler answers there ({error})") from None
        yield stack.enter_context(client)


def worker_count(client: Client) -> int:
    """Return the number of workers, after checking that they and the scheduler run this code."""
    try:
        client.wait_for_workers(1, timeout=_SECONDS_TO_WAIT)
    except TimeoutError:
        raise InputError("the Dask cluster has no workers") from None

    def installed() -> tuple[str, str] | None:  # Nested, so that Dask pickles its code.
        import hashlib
        import pathlib
        from importlib.metadata import distributions
        from importlib.util import find_spec

        specs = [find_spec(name) for name in ("features", "learners", "smt", "numba")]
        origins = [pathlib.Path(spec.origin) for spec in specs if spec and spec.origin]
        if len(origins) < len(specs):
            return None
        sources = (path for origin in origins[:-1] for path in sorted(origin.parent.rglob("*.py")))
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
        return next((package.version for package in distributions(name="leveret")), ""), digest

    ours, workers = installed(), client.run(installed)
    by_worker = {f"the worker at {address}": theirs for address, theirs in workers.items()}
    for name, theirs in {"the scheduler": client.run_on_scheduler(installed), **by_worker}.items():
        if not theirs:
            raise InputError(f"Dask: {name} lacks Leveret: install it there")
        if ours and (theirs[1] != ours[1] or "" != theirs[0] != ours[0] != ""):
            cause = f"{name} has another release of Leveret ({theirs[0]}) than this ({ours[0]})"
            raise InputError(f"Dask: {cause}, or other code: install the same one there")
    return len(workers)
