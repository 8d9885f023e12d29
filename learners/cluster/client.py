"""Reaches a Dask cluster, or starts one."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

from features.errors import InputError

MAX_LOCAL_WORKERS = 256
_LOOPBACK = "127.0.0.1"
_SECONDS_TO_WAIT = 30


@contextlib.contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client of the scheduler at ``address``; ``local:N`` starts N workers on loopback."""
    try:
        import distributed
    except ImportError:
        raise InputError("--dask needs Dask: install Leveret with its [dask] extra") from None
    with contextlib.ExitStack() as stack:
        target: Any = address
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


def worker_count(client: Any) -> int:
    """How many workers there are. All of them, and the scheduler, must run this very code."""
    try:
        client.wait_for_workers(1, timeout=_SECONDS_TO_WAIT)
    except TimeoutError:
        raise InputError("the Dask cluster has no workers") from None

    def installed() -> tuple[str, str] | None:  # Local, so that it travels whole.
        import hashlib
        import pathlib
        from importlib.metadata import distributions
        from importlib.util import find_spec

        specs = [find_spec(name) for name in ("features", "learners", "smt", "numba")]
        origins = [pathlib.Path(it.origin) for it in specs if it and it.origin]
        if len(origins) < len(specs):
            return None
        sources = (path for it in origins[:-1] for path in sorted(it.parent.rglob("*.py")))
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
        return next((it.version for it in distributions(name="leveret")), ""), digest

    ours, workers = installed(), client.run(installed)
    found = {f"the worker at {address}": theirs for address, theirs in workers.items()}
    for name, theirs in {"the scheduler": client.run_on_scheduler(installed), **found}.items():
        if not theirs:
            raise InputError(f"Dask: {name} lacks Leveret: install it there")
        if ours and (theirs[1] != ours[1] or "" != theirs[0] != ours[0] != ""):
            cause = f"{name} has another release of Leveret ({theirs[0]}) than this ({ours[0]})"
            raise InputError(f"Dask: {cause}, or other code: install the same one there")
    return len(workers)
