"""The learners beyond the linear model, beside VW. At scale 1, VW needs about 10 seconds."""

from __future__ import annotations

import functools
import shlex
from collections.abc import Iterator

import numpy as np

from bench.suites.linear import LOGISTIC, beside_vw, worse_loss
from bench.synthetic import SHAPES, Random, generate, topics
from bench.timing import Setting, Workload
from features.kernels import Array

_USERS, _ITEMS, _GENRES = 2_000, 500, 40


@functools.cache
def _tastes() -> Array:
    return np.random.default_rng(1).normal(0, 0.6, (_USERS + _ITEMS, 4))


def ratings(rng: Random) -> str:
    """Stars that depend on how a user's tastes meet an item's, which no linear model sees."""
    user, item = int(rng.integers(_USERS)), int(rng.integers(_ITEMS))
    stars = np.clip(3 + _tastes()[user] @ _tastes()[_USERS + item] + rng.normal(0, 0.3), 1, 5)
    genres = " ".join(f"genre{item * factor % _GENRES}" for factor in (1, 7))
    return f"{stars:.1f} |user u{user} |item i{item} {genres} |context hour{rng.integers(24)}\n"


def rings(rng: Random) -> str:
    """Whether a point lies far from the centre, in the first few of its dimensions."""
    values = rng.normal(size=40)
    features = " ".join(f"{at}:{value:.3f}" for at, value in enumerate(values.tolist()))
    return f"{1 if values[:3] @ values[:3] > 2.37 else -1} |x {features}\n"


def several_topics(rng: Random) -> str:
    labels, texts = zip(*(topics(20, rng).split(" |w") for _ in range(rng.integers(1, 3))))
    listed = ",".join(map(str, sorted({int(label) - 1 for label in labels})))
    return f"{listed} |w{''.join(text.rstrip() for text in texts)}\n"


SHAPES.update({shape.__name__: shape for shape in (ratings, rings, several_topics)})

#: Shape, megabytes at scale 1, and flags. CACHE is a file to write.
GENERATED = [
    ("text", 400, f"--nn 10 {LOGISTIC} -b 22"),
    ("text", 400, f"--nn 10 --inpass {LOGISTIC} -b 22"),
    ("rings", 240, f"--nn 32 --dropout {LOGISTIC}"),
    ("ratings", 150, "--lrq ui10 -b 22 -l 0.1"),
    ("ratings", 150, "--lrq ui16 --lrqdropout -b 22 -l 0.02"),
    ("short_lines", 95, f"--lrqfa ui8 {LOGISTIC} -b 24"),
    ("ratings", 500, "--rank 10 -q ui -l 0.05 --power_t 0"),
    ("text", 400, f"--bootstrap 10 {LOGISTIC} -b 22"),
    ("topics1000", 400, "--ect 1000 -b 24"),
    ("topics1000", 48, "--oaa 1000 --oaa_subsample 20 -b 24"),
    ("several_topics", 400, "--multilabel_oaa 20 -b 22"),
    ("candidates", 95, "--wap_ldf m -q st -b 22"),
    ("text", 150, f"--bfgs --l2 1 {LOGISTIC} --passes 20 --holdout_off -k --cache_file CACHE"),
    ("text", 1900, f"--pistol --ftrl_beta 0.05 {LOGISTIC}"),
    ("text", 1900, f"--classweight 1:3 {LOGISTIC}"),
    ("dense", 1900, "--loss_function expectile --expectile_q 0.2"),
]


def workloads(setting: Setting) -> Iterator[Workload]:
    cache = shlex.quote(str(setting.folder / "learners.cache"))
    for shape, megabytes, flags in GENERATED:
        if setting.wants(name := flags.replace(f" {LOGISTIC}", "").partition(" --holdout")[0]):
            data = generate(setting.folder, shape, megabytes * setting.scale)
            workload = beside_vw(name, data, flags.replace("CACHE", cache))
            if "subsample" in flags:  # VW reports no loss there.
                workload = workload._replace(disagreement=None)
            elif flags.startswith(("--nn", "--lrq", "--ect")):
                workload = workload._replace(disagreement=worse_loss)
            yield workload
