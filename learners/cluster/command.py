"""``leveret --dask``."""

from __future__ import annotations

import os
from argparse import Namespace

from features.errors import InputError
from features.files import rereadable
from features.outputs import is_stream
from learners.cluster.client import connect
from learners.cluster.linear import NEEDS_A_FILE, ClusterTrainer
from learners.linear.data import InFile
from learners.linear.passes import Schedule, Training, run_passes
from learners.linear.runner import Runner
from learners.vw.report import Report

_NEED_ONE_PROCESS = (
    *("testonly", "predictions", "raw_predictions", "audit", "invert_hash", "probabilities"),
    *("holdout_after", "skip_bad_lines"),
)


def train_from_flags(
    flags: Namespace, runner: Runner, schedule: Schedule, report: Report | None
) -> Training:
    for name in _NEED_ONE_PROCESS:
        if getattr(flags, name):
            raise InputError(f"--{name} cannot go with --dask, which only trains")
    if is_stream(flags.data or "-"):
        raise InputError(NEEDS_A_FILE)
    with rereadable(os.path.abspath(flags.data)) as source, connect(flags.dask) as client:
        trainer = ClusterTrainer(client, runner, InFile(source))

        def one_pass() -> None:
            trainer.one_pass()
            if report:
                report.begin()
                report.row()
                report.passes_done += 1

        training = run_passes(runner, schedule, one_pass)
    if report:
        report.say(f"bytes sent per pass = {sum(trainer.bytes_sent) // len(trainer.bytes_sent)}")
    return training
