"""Sixteen settings in one run: beside VW's sixteen runs on its cache, and beside one of ours."""

from __future__ import annotations

import itertools
import shlex
from collections.abc import Iterator

from bench.suites.linear import LOGISTIC
from bench.suites.passes import sample_file
from bench.timing import LEVERET, VW, Run, Setting, Workload, reported

_RATES, _PENALTIES = ("0.1", "0.3", "1", "3"), ("0", "1e-8", "1e-7", "1e-6")
#: As `passes.PASSES`, and the penalty that is swept beside the rate.
SWEEPS = [
    ("one pass", ("imdb", 10), ("text", 250), LOGISTIC, "l2"),
    ("passes", ("imdb", 1), ("text", 25), f"{LOGISTIC} --ngram 2 -b 22 --passes 5", "l1"),
    ("short lines", ("obd_ctr", 4), ("short_lines", 30), f"{LOGISTIC} -q ui --passes 5", "l2"),
    ("--oaa 20", ("news20", 1), ("topics20", 18), "--oaa 20 -b 22", "l2"),
]


def _different_winner(ours: Run, theirs: Run) -> str | None:
    lines = theirs.output.splitlines()
    best = min(float(line.split()[3]) for line in lines if line.startswith("average loss"))
    is_equal = abs(reported(ours, "average loss") - best) <= 1e-5 + 5e-3 * best
    return None if is_equal else f"VW's best loss is {best}, and ours is not"


def workloads(setting: Setting) -> Iterator[Workload]:
    cache = f"--cache_file {shlex.quote(str(setting.folder))}/vw.cache"
    for name, real, generated, flags, penalty in SWEEPS:
        name = f"16 settings, {name}"
        if not setting.wants(name):
            continue
        given = ["-d", str(sample_file(setting, real, generated)), *flags.split()]
        swept = f"--sweep l={','.join(_RATES)} --sweep {penalty}={','.join(_PENALTIES)}"
        runs = [
            f"{shlex.join([*VW, *given])} -l {rate} --{penalty} {size} {cache} {'-k' * (at == 0)}"
            for at, (rate, size) in enumerate(itertools.product(_RATES, _PENALTIES))
        ]
        script = "; ".join(f"{run} 2>&1 | grep 'average loss'" for run in runs)
        ours = [*LEVERET, *given, *swept.split()]
        yield Workload(name, ours, ["sh", "-c", script], disagreement=_different_winner)
        yield Workload(f"{name}, beside one", ours, [*LEVERET, *given], "one run of ours")
