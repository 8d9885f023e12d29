"""Tables: beside a tuned scikit-learn pipeline, fastText and ``vw --csv``."""

from __future__ import annotations

import shutil
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.real_tables import TABLES
from bench.suites.linear import different_loss, worse_loss
from bench.suites.python import lower_accuracy, note_once
from bench.timing import LEVERET, VW, Run, Setting, Workload, reported

_CALLS = (sys.executable, "-m", "bench.table_calls")
_ROWS_IN_A_GIGABYTE, _ROWS_AT_ONCE = 7_400_000, 100_000
_MOST_LOSS_OVER_PEERS = 1.05


def generated_csv(folder: Path, rows: int) -> Path:
    """Ten numbers and ten categories, of which the label is a noisy sum."""
    import pyarrow as pa
    import pyarrow.csv

    if (path := folder / f"table-{rows}.csv").exists():
        return path
    random, words = np.random.default_rng(0), pa.array([f"v{number}x" for number in range(1000)])
    effects = random.normal(size=(10, 1000))
    with open(path, "wb") as file:
        for start in range(0, rows, _ROWS_AT_ONCE):
            numbers, codes = (
                random.normal(size=(10, _ROWS_AT_ONCE)),
                random.integers(1000, size=(10, _ROWS_AT_ONCE)),
            )
            total = numbers.sum(axis=0) + np.take_along_axis(effects, codes, 1).sum(axis=0)
            columns = {"_label": random.normal(total).round(1)}
            columns |= {f"n{at}": column.round(4) for at, column in enumerate(numbers)}
            columns |= {f"c{at}": words.take(column) for at, column in enumerate(codes)}
            options = pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns), file, options)
    return path


def workloads(setting: Setting) -> Iterator[Workload]:
    path = None
    # --label scales the numbers, and so only --csv has VW's very loss.
    checks = {"--label _label --passes 1": worse_loss, "--csv": different_loss}
    for words, check in checks.items():
        flags = words.split()
        if setting.wants(name := f"one pass over a CSV, {flags[0]}"):
            path = generated_csv(setting.folder, round(_ROWS_IN_A_GIGABYTE * setting.scale))
            peer = [*VW, "--csv", "-d", str(path)]
            yield Workload(name, [*LEVERET, path, *flags], peer, "vw --csv", disagreement=check)
    if setting.scale != 1:  # Real tables have one size.
        return
    ratios = {}
    for name in TABLES:

        def check_loss(ours: Run, theirs: Run, name: str = name) -> str | None:
            ratios[name] = reported(ours, "loss") / reported(theirs, "loss")
            note_once(f"<!-- {name}: {ratios[name]:.3f} times the peer's loss -->")
            is_worse = not 0 < ratios[name] <= _MOST_LOSS_OVER_PEERS
            return f"our loss is {ratios[name]:.3f} times the peer's" if is_worse else None

        ours, theirs = ([*_CALLS, "fit", who, name] for who in ("leveret", "peer"))
        yield Workload(
            f"fit, {name}",
            ours,
            theirs,
            "scikit-learn",
            disagreement=check_loss,
            times_itself=True,
        )
    if ratios:
        print(f"<!-- loss: geometric mean {statistics.geometric_mean(ratios.values()):.3f} -->")
    for name in ("imdb", "news20") if setting.data and shutil.which("fasttext") else ():
        files = [setting.data / "vw-bench" / f"{name}.{part}.vw.gz" for part in ("train", "test")]  # type: ignore[operator]
        ours, theirs = ([*_CALLS, "text", who, *map(str, files)] for who in ("leveret", "peer"))
        yield Workload(
            f"a column of text, {name}",
            ours,
            theirs,
            "fastText",
            disagreement=lower_accuracy,
            times_itself=True,
        )
    calls = [*_CALLS, "dicts", "leveret", "nycflights13 late"]
    yield Workload("predict one dict", calls, None, "", 10_000, "calls", times_itself=True)
