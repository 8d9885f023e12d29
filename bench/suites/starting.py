"""First runs, each with an empty cache of kernels, beside the same run with a full cache."""

from __future__ import annotations

from collections.abc import Iterator

from bench.suites.tables import generated_csv
from bench.synthetic import generate
from bench.timing import LEVERET, Setting, Workload, run_once

_WITH_EMPTY_CACHE = 'LEVERET_CACHE_DIR="$(mktemp -d "$0/kernels.XXXXXX")" exec "$@"'


def workloads(setting: Setting) -> Iterator[Workload]:
    text, topics = (generate(setting.folder, shape, 0.5) for shape in ("text", "topics10"))
    table, model = generated_csv(setting.folder, 1000), setting.folder / "starting.model"
    predicting = ["-t", "-i", model, "-p", setting.folder / "starting.predictions"]
    runs = {
        "training": [text, "-f", model],
        "predicting": [text, *predicting],
        "--ftrl": [text, "--ftrl"],
        "--oaa": [topics, "--oaa", "10"],
        "--nn": [text, "--nn", "5"],
        "--tune": [text, "--tune"],
        "training on a table": [table, "--label", "_label", "-f", model],
        "predicting a table": [table, *predicting],
    }
    for name, flags in runs.items():
        warm = [*LEVERET, *map(str, flags)]
        if setting.wants(name):
            cold = ["sh", "-c", _WITH_EMPTY_CACHE, str(setting.folder), *warm]
            run_once(warm)
            yield Workload(f"first run: {name}", cold, warm, "a later run")
        elif "-f" in flags:  # The next run needs the model.
            run_once(warm)
