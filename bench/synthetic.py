"""Seeded VW text in the shapes that people train on. The labels can be learned."""

from __future__ import annotations

import functools
import gzip
import json
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from features.kernels import Array

Random = np.random.Generator

# A file repeats one block, which is far larger than any processor's caches.
_BLOCK_BYTES = 48 << 20


@functools.cache
def _vocabulary(size: int) -> Array:
    """Words in which the common ones are short, as in a language."""
    rng = np.random.default_rng(size)
    lengths = (2 + np.log2(np.arange(size) + 2) / 3 + rng.exponential(1.2, size)).astype(int)
    letters = rng.integers(ord("a"), ord("z") + 1, lengths.sum(), np.uint8).tobytes().decode()
    ends = np.cumsum(lengths).tolist()
    return np.array([letters[start:end] for start, end in zip([0, *ends], ends)], object)


def _zipf(rng: Random, size: int, count: int) -> Array:
    return (size ** rng.random(count)).astype(int) - 1


def _words(rng: Random, count: int, topic: int = 0, size: int = 200_000) -> str:
    """A tenth of the words depend on the topic."""
    ranks = _zipf(rng, size, count)
    ranks = np.where(rng.random(count) < 0.1, (ranks + 37 * topic) % size, ranks)
    return " ".join(_vocabulary(size)[ranks])


def text(rng: Random) -> str:
    topic = int(rng.integers(2))
    return f"{2 * topic - 1} |w {_words(rng, int(rng.integers(20, 400)), topic)}\n"


def long_lines(rng: Random) -> str:
    topic = int(rng.integers(2))
    return f"{2 * topic - 1} |w {_words(rng, 10_000, topic)}\n"


def short_lines(rng: Random) -> str:
    """A dozen categories, as in click logs."""
    ids = _zipf(rng, 100_000, 12).tolist()
    label = 1 if rng.random() < (0.3 if ids[0] % 3 == 0 else 0.05) else -1
    names = [f"{field}={value:x}" for field, value in zip("abcdefghijkl", ids)]
    return f"{label} |u {' '.join(names[:4])} |i {' '.join(names[4:8])} |c {' '.join(names[8:])}\n"


def two_fields(rng: Random) -> str:
    topic = int(rng.integers(2))
    return (
        f"{2 * topic - 1} |q {_words(rng, 8, topic)} |d {_words(rng, int(rng.integers(10, 50)))}\n"
    )


def dense(rng: Random) -> str:
    values = rng.normal(size=100)
    features = " ".join(f"{at}:{value:.4f}" for at, value in enumerate(values.tolist()))
    return f"{values[:10].sum() + rng.normal():.3f} |x {features}\n"


def topics(classes: int, rng: Random) -> str:
    topic = int(rng.integers(classes))
    return f"{topic + 1} |w {_words(rng, int(rng.integers(20, 200)), topic)}\n"


def costs(rng: Random) -> str:
    topic = int(rng.integers(10))
    listed = " ".join(f"{label + 1}:{min(abs(label - topic), 3) / 2}" for label in range(10))
    return f"{listed} |w {_words(rng, int(rng.integers(20, 200)), topic)}\n"


def candidates(rng: Random) -> str:
    topic, count = int(rng.integers(10)), int(rng.integers(2, 11))
    rows = [
        f"{label + 1}:{int(label != topic % count)} |t form{label} {_words(rng, 4, size=300)}\n"
        for label in range(count)
    ]
    return f"shared |s {_words(rng, 20, topic)}\n{''.join(rows)}\n"


def _event(rng: Random) -> tuple[dict[str, str], list[dict[str, str]], int, int]:
    """A visitor, 10 to 100 articles out of 5,000, the one shown at random, and -1 for a click."""
    visitor = [*rng.integers(10, size=4).tolist(), *_zipf(rng, 1000, 8).tolist()]
    ids = rng.choice(5000, rng.integers(10, 101), replace=False).tolist()
    shown = int(rng.integers(len(ids)))
    articles = [
        {"id": f"{id_}", "topic": f"{id_ % 10}", "author": f"{id_ % 301}", "age": f"{id_ % 7}"}
        for id_ in ids
    ]
    is_clicked = rng.random() < (0.5 if ids[shown] % 10 == visitor[0] else 0.05)
    return dict(zip("abcdefghijkl", map(str, visitor))), articles, shown, -int(is_clicked)


def events(rng: Random) -> str:
    visitor, articles, shown, cost = _event(rng)
    user, *items = (" ".join(map("=".join, one.items())) for one in (visitor, *articles))
    labels = [f"0:{cost}:{1 / len(items):.6f} " * (at == shown) for at in range(len(items))]
    rows = "".join(f"{label}|item {item}\n" for label, item in zip(labels, items))
    return f"shared |user {user}\n{rows}\n"


def events_in_dsjson(rng: Random) -> str:
    visitor, articles, shown, cost = _event(rng)
    chance, count = round(1 / len(articles), 6), len(articles)
    event = {
        "_label_cost": cost,
        "_label_probability": chance,
        "_label_Action": shown + 1,
        "_labelIndex": shown,
        "EventId": rng.bytes(16).hex(),
        "a": [(shown + at) % count + 1 for at in range(count)],
        "c": {"user": visitor, "_multi": [{"item": article} for article in articles]},
        "p": [chance] * count,
    }
    return json.dumps(event, separators=(",", ":")) + "\n"


SHAPES: dict[str, Callable[[Random], str]] = {
    **{
        shape.__name__: shape
        for shape in (text, long_lines, short_lines, two_fields, dense, costs, candidates)
    },
    **{shape.__name__: shape for shape in (events, events_in_dsjson)},
    **{f"topics{count}": functools.partial(topics, count) for count in (10, 20, 1000)},
}


def _examples(shape: str, size: float) -> Iterator[bytes]:
    rng = np.random.default_rng(0)
    while size > 0:
        yield (example := SHAPES[shape](rng).encode())
        size -= len(example)


def repeated(block: bytes, times: int, path: Path) -> Path:
    """Write a block so many times, unless the file is there; compressed if its name says so."""
    if not path.exists():
        block = gzip.compress(block, 6) if path.suffix == ".gz" else block
        with (draft := path.with_suffix(".draft")).open("wb") as file:
            file.writelines([block] * times)
        draft.rename(path)
    return path


def generate(folder: Path, shape: str, megabytes: float, suffix: str = ".vw") -> Path:
    times = -int(-megabytes * 1e6 // _BLOCK_BYTES)
    size = min(megabytes * 1e6, _BLOCK_BYTES)
    block = folder / f"{shape}-{size:.0f}.block"
    if not block.exists():
        repeated(b"".join(_examples(shape, size)), 1, block)
    path = folder / f"{shape}-{size:.0f}x{times}{suffix}"
    return path if path.exists() else repeated(block.read_bytes(), times, path)
