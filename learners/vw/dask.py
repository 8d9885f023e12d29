"""``leveret --dask``."""

from __future__ import annotations

import contextlib
import os
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from features.errors import InputError
from features.outputs import is_stream
from learners.cluster import connect
from learners.linear.data import InFile
from learners.linear.runner import Runner
from learners.training.cluster import NEEDS_A_FILE, ClusterTrainer
from learners.vw.flags.flag import refuse_flags
from learners.vw.report import Report

_NEED_ONE_PROCESS = (
    *("testonly", "predictions", "raw_predictions", "audit", "invert_hash", "probabilities"),
    *("holdout_after", "skip_bad_lines", "audit_regressor", "examples", "initial_pass_length"),
)


def check_flags(flags: Namespace) -> None:
    refuse_flags(flags, _NEED_ONE_PROCESS, "--dask, which only trains")
    if flags.metrics and not flags.validate:
        raise InputError("with --dask, --metrics needs --validate")
    if is_stream(flags.data or "-") or (flags.cache_file and not os.path.exists(flags.data)):
        raise InputError(NEEDS_A_FILE)
    flags.data = os.path.abspath(flags.data)  # The workers have other working folders.


@contextlib.contextmanager
def cluster_passes(
    address: str, runner: Runner, data: InFile, report: Report | None
) -> Iterator[Any]:
    """A function that makes one pass on the cluster."""
    with connect(address) as client:
        trainer = ClusterTrainer(client, runner, data)

        def one_pass() -> None:
            trainer.one_pass()
            if report:
                report.begin()
                report.row()
                report.passes_done += 1

        yield one_pass
    if report:
        report.say(f"bytes sent per pass = {sum(trainer.bytes_sent) // len(trainer.bytes_sent)}")
