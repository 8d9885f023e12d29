"""Tables: beside LightGBM, EBM, our linear model, fastText, LinearSVC and ``vw --csv``."""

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
_BESIDE_EBM = "credit", "concrete", "Sacramento", "Saratoga", "spam"
_LARGE_TABLES = (2_000_000, 20), (20_000, 2000)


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


def _beside(peer: str, task: str, inputs: dict[str, list[str]], measure: str) -> Iterator[Workload]:
    """Time a task of `table_calls` on each input, and note our ``measure`` over the peer's."""
    ratios = {}
    for name, arguments in inputs.items():

        def note(ours: Run, theirs: Run, name: str = name) -> None:
            ratios[name] = reported(ours, measure) / reported(theirs, measure)
            ratio = f"{ratios[name]:.3f} times {peer}'s"
            note_once(f"<!-- {name}: {measure} {reported(ours, measure):.4g}, {ratio} -->")

        ours, theirs = ([*_CALLS, task, who, *arguments] for who in ("leveret", peer))
        yield Workload(
            f"{task} beside {peer}, {name}",
            ours,
            theirs,
            peer,
            disagreement=note,
            warm_up=[*_CALLS, "fit", "leveret", "penguins sex"],
            times_itself=True,
        )
    if ratios:
        print(
            f"<!-- {measure}: geometric mean {statistics.geometric_mean(ratios.values()):.3f} -->"
        )


def workloads(setting: Setting) -> Iterator[Workload]:
    path = None
    # --label scales the numbers, and so only --csv has VW's very loss.
    checks = {"--label _label --bins none --interactions none": worse_loss, "--csv": different_loss}
    for words, check in checks.items():
        flags = words.split()
        if setting.wants(name := f"one pass over a CSV, {flags[0]}"):
            path = generated_csv(setting.folder, round(_ROWS_IN_A_GIGABYTE * setting.scale))
            vw = [*VW, "--csv", "-d", str(path)]
            yield Workload(name, [*LEVERET, path, *flags], vw, "vw --csv", disagreement=check)
    if setting.scale != 1:  # Real tables have one size.
        return
    large = {
        f"{rows:,} by {columns:,}": [str(rows), str(columns)] for rows, columns in _LARGE_TABLES
    }
    for peer in ("LightGBM", "linear"):
        yield from _beside(peer, "fit", {name: [name] for name in TABLES}, "loss")
    yield from _beside("EBM", "fit", {name: [name, "1"] for name in _BESIDE_EBM}, "loss")
    yield from _beside("LightGBM", "generated", large, "loss")
    texts = sorted((setting.data / "labelled-text").glob("*.tsv")) if setting.data else []
    yield from _beside("LinearSVC", "labels", {path.stem: [str(path)] for path in texts}, "F1")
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
    calls = [*_CALLS, "dicts", "leveret", "late flights"]
    yield Workload("predict one dict", calls, None, "", 10_000, "calls", times_itself=True)
