"""The Python classes beside scikit-learn's, river's and VW's, imports not counted; and Dask."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.suites.linear import real_file
from bench.synthetic import generate
from bench.timing import LEVERET, Run, Setting, Workload, reported

_CALLS = (sys.executable, "-m", "bench.python_calls")
_FITS = [("SGDClassifier", "logistic"), ("SGDClassifier", "hinge"), ("vowpalwabbit", "logistic")]


note_once = functools.lru_cache(maxsize=1)(print)


def lower_accuracy(ours: Run, theirs: Run) -> str | None:
    our_accuracy, their_accuracy = (reported(run, "accuracy") for run in (ours, theirs))
    note_once(f"<!-- accuracy: ours {our_accuracy:.3f}, the peer's {their_accuracy:.3f} -->")
    is_lower = our_accuracy < their_accuracy - 0.01
    return f"our accuracy is {our_accuracy}, and the peer's {their_accuracy}" if is_lower else None


def _different_prediction(ours: Run, theirs: Run) -> str | None:
    gap = abs(reported(ours, "prediction") - reported(theirs, "prediction"))
    return f"the predictions differ by {gap}" if gap > 1e-2 else None


def workloads(setting: Setting) -> Iterator[Workload]:
    def file(shape: str, real_name: str, megabytes: float) -> str:
        if setting.data:
            return str(real_file(setting, real_name, max(1, round(setting.scale))))
        return str(generate(setting.folder, shape, megabytes * setting.scale))

    for classes, shape, real_name in ((2, "text", "imdb"), (20, "topics20", "news20")):
        for peer, loss in _FITS:
            if setting.wants(name := f"fit, {classes} classes, {loss} loss, beside {peer}"):
                data = file(shape, real_name, 25)
                ours, theirs = (
                    [*_CALLS, f"{library}/{loss}", data] for library in ("leveret", peer)
                )
                yield Workload(
                    name, ours, theirs, peer, disagreement=lower_accuracy, times_itself=True
                )
    for method in ("learn", "predict"):
        if setting.wants(name := f"Workspace.{method}"):
            data = file("short_lines", "obd_ctr", 10)
            ours, theirs = (
                [*_CALLS, f"{library}:{method}", data] for library in ("learners", "vowpalwabbit")
            )
            calls = Path(data).read_bytes().count(b"\n")
            yield Workload(
                name, ours, theirs, "VW", calls, "calls", _different_prediction, None, True
            )
    if setting.wants(name := "predict_one and learn_one"):
        data = file("short_lines", "obd_ctr", 10)
        ours, theirs = ([*_CALLS, f"{library}:stream", data] for library in ("learners", "river"))
        calls = Path(data).read_bytes().count(b"\n")
        yield Workload(name, ours, theirs, "river", calls, "dicts", lower_accuracy, None, True)
    if setting.wants(name := "--dask local:2, 5 passes"):
        flags = ["--oaa", "20", "-b", "22", "--passes", "5", "--holdout_off"]
        alone = [*LEVERET, file("topics20", "news20", 400), *flags]
        yield Workload(name, [*alone, "--dask", "local:2"], alone, "one process")
