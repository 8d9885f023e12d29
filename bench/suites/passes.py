"""Many passes with ``-f``, beside VW with a cache that it builds within the run."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from pathlib import Path

from bench.suites.linear import LOGISTIC, beside_vw, real_file
from bench.synthetic import generate
from bench.timing import Setting, Workload

#: Name; a real file and how often it is repeated; a shape and its megabytes; and the flags.
PASSES = [
    ("words, 100 passes", ("imdb", 1), ("text", 25), f"{LOGISTIC} --passes 100 --holdout_off"),
    ("words, 3 passes", ("imdb", 20), ("text", 500), f"{LOGISTIC} --passes 3 -b 24"),
    ("hinge, L2", ("imdb", 4), ("text", 100), "--loss_function hinge --l2 1e-7 --passes 20 -b 20"),
    ("n-grams", ("imdb", 1), ("text", 25), f"{LOGISTIC} --ngram 2 --passes 20 -b 24"),
    ("skip-grams", ("imdb", 1), ("text", 25), "--binary --ngram 3 --skips 1 --passes 5 -b 28"),
    ("interactions", ("obd_ctr", 4), ("two_fields", 20), f"{LOGISTIC} -q :: --passes 10 -b 22"),
    ("short lines", ("obd_ctr", 4), ("short_lines", 30), f"{LOGISTIC} -q ui --passes 30 -b 26"),
    ("--oaa 20", ("news20", 1), ("topics20", 18), f"{LOGISTIC} --oaa 20 --passes 10 -b 24"),
    ("--oaa 20, n-grams", ("news20", 1), ("topics20", 18), "--oaa 20 --ngram 2 --passes 5 -b 26"),
    ("dense numbers", ("fashion14", 1), ("dense", 50), "--passes 40"),
    ("dense, --oaa 10", ("fashion14", 1), ("topics10", 50), f"{LOGISTIC} --oaa 10 --passes 15"),
    (
        "LDF",
        ("inflect", 1),
        ("candidates", 60),
        "--csoaa_ldf mc -q st --passes 3 -b 24 --holdout_off",
    ),
    (
        "FTRL",
        ("imdb", 2),
        ("text", 50),
        f"{LOGISTIC} --ftrl --ftrl_alpha 0.1 --l1 1 --passes 20 -b 22",
    ),
]


def sample_file(setting: Setting, real: tuple[str, int], generated: tuple[str, int]) -> Path:
    if setting.data:
        return real_file(setting, real[0], max(1, int(real[1] * setting.scale)))
    return generate(setting.folder, generated[0], generated[1] * setting.scale)


def workloads(setting: Setting) -> Iterator[Workload]:
    folder = shlex.quote(str(setting.folder))
    cache = f"--cache_file {folder}/vw.cache"
    for name, real, generated, flags in PASSES:
        if setting.wants(name):  # Where both stop early, rounding could stop them apart.
            flags += f" --early_terminate 99 -f {folder}/model"
            yield beside_vw(name, sample_file(setting, real, generated), flags, f"-k {cache}")
