"""Contextual bandits beside VW, on a generated log whose events have 10 to 100 actions."""

from __future__ import annotations

import itertools
import shlex
import sys
from collections.abc import Iterator

from bench.suites.linear import beside_vw
from bench.synthetic import generate
from bench.timing import LEVERET, VW, Run, Setting, Workload, reported

_BANDIT = "--cb_explore_adf -q ui"
#: Each way to explore, and its megabytes at scale 1.
_EXPLORERS = {
    "--epsilon 0.1": 336,
    "--first 1000": 240,
    "--softmax --lambda 10": 240,
    "--bag 5": 96,
    "--cover 3": 48,
    "--squarecb": 240,
    "--regcb": 96,
    "--regcbopt": 144,
}
_EPSILONS, _RATES = ("0.02", "0.05", "0.1", "0.2"), ("0.01", "0.03", "0.1", "0.5")


def _different_cost(ours: Run, theirs: Run) -> str | None:
    """Rounding settles near ties, and a tie that goes the other way moves the loss a little."""
    our_loss, their_loss = (reported(run, "average loss") for run in (ours, theirs))
    is_equal = abs(our_loss - their_loss) <= 0.02 + 0.05 * abs(their_loss)
    return None if is_equal else f"our loss is {our_loss}, and VW's is {their_loss}"


def workloads(setting: Setting) -> Iterator[Workload]:
    def log(megabytes: float, shape: str = "events") -> str:
        return str(generate(setting.folder, shape, megabytes * setting.scale))

    runs = [(flags, size, "events") for flags, size in _EXPLORERS.items()]
    runs += [("--cb_type dr", 48, "events"), ("--dsjson", 480, "events_in_dsjson")]
    for flags, megabytes, shape in runs:
        if setting.wants(flags):
            workload = beside_vw(flags, log(megabytes, shape), f"{_BANDIT} {flags}")
            yield workload._replace(disagreement=_different_cost)
    if setting.wants(name := "16 policies"):
        given = ["-d", log(96), *_BANDIT.split()]
        swept = f"--sweep epsilon={','.join(_EPSILONS)} --sweep l={','.join(_RATES)}"
        script = "; ".join(
            f"{shlex.join([*VW, *given])} --quiet --epsilon {epsilon} -l {rate}"
            for epsilon, rate in itertools.product(_EPSILONS, _RATES)
        )
        yield Workload(name, [*LEVERET, *given, *swept.split()], ["sh", "-c", script])
    if setting.wants(name := "Workspace.predict and learn"):
        ours, theirs = (
            [sys.executable, "-m", "bench.python_calls", f"{library}:events", log(10)]
            for library in ("learners", "vowpalwabbit")
        )
        yield Workload(name, ours, theirs, times_itself=True)
