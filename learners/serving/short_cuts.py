"""The usual answers to a single example, in plain Python.

They equal the tasks' own lines. Those take dozens of NumPy calls, which are nothing to a batch, but
would double or triple a round trip.
"""

from __future__ import annotations

import functools
import math
from array import array
from collections.abc import Callable, Iterable

from features.vw.syntax import LabelKind
from learners.linear.tasks.ldf import Ldf
from learners.linear.tasks.oaa import Oaa
from learners.linear.tasks.task import Task
from learners.vw.feeding import Feeder

_EXACT = 1e9  # Below it, Python writes the digits that the kernel does.
_MOST_ITEMS = 100
#: It may decline, with an empty answer.
ShortCut = Callable[[Feeder], bytes]


def short_cut(task: Task, output: str) -> ShortCut | None:
    settings = task.settings
    if settings.class_names or settings.bootstrap:
        return None
    if isinstance(task, Ldf):
        return _ranking if settings.ldf_ranks else _choice if output == "predictions" else _chances
    if output == "predictions":
        return _number if task.label_kind <= LabelKind.COSTS else None
    is_plain = not settings.softmax if output == "probabilities" else settings.link == "identity"
    if isinstance(task, Oaa) and is_plain and settings.classes <= _MOST_ITEMS:
        return functools.partial(_by_class, settings.classes, output == "probabilities")
    return None


def _fixed(number: float) -> bytes:
    return b"%d" % number if number.is_integer() else b"%.6f" % number


def _ending(feeder: Feeder, row: int = 0) -> bytes:
    start, end = feeder.views.tag_starts[row], feeder.views.tag_ends[row]
    return b" %b\n" % feeder.parser.text[start:end].tobytes() if end > start else b"\n"


def _shares(costs: Iterable[float]) -> array[float]:
    chances = [1 / (1 + math.exp(min(cost, 700))) for cost in costs]
    total = sum(chances)
    return array("f", [it / total for it in chances])


def _number(feeder: Feeder) -> bytes:
    number = feeder.views.prediction[0]
    return _fixed(number) + _ending(feeder) if abs(number) < _EXACT else b""


@functools.cache
def _class_template(first: int, count: int) -> bytes:
    return b" ".join(b"%d:%%g" % it for it in range(first, first + count))


def _by_class(count: int, as_probabilities: bool, feeder: Feeder) -> bytes:
    scores = feeder.views.scores[:count]
    values = _shares([-it for it in scores]) if as_probabilities else [it + 0 for it in scores]
    return _class_template(feeder.views.first_class[0], count) % tuple(values) + _ending(feeder)


def _candidates(feeder: Feeder) -> range:
    rows = range(feeder.views.is_shared[0], feeder.views.group_offsets[1])
    return rows if len(rows) <= _MOST_ITEMS else range(0)


def _choice(feeder: Feeder) -> bytes:
    actions, rows = feeder.views.actions, _candidates(feeder)
    chosen = actions[int(feeder.views.prediction[0])]
    lines = [b"%d%b" % (chosen * (actions[row] == chosen), _ending(feeder, row)) for row in rows]
    return b"".join(lines) + b"\n" if rows else b""


def _chances(feeder: Feeder) -> bytes:
    rows, ending = _candidates(feeder), _ending(feeder)
    chances = _shares(feeder.views.scores[rows.start : rows.stop])
    return ending.join([*map(_fixed, chances), b"\n"]) if rows else b""


def _ranking(feeder: Feeder) -> bytes:
    views = feeder.views
    ranked = sorted([(views.scores[row], views.actions[row]) for row in _candidates(feeder)])
    if not ranked or max(-ranked[0][0], ranked[-1][0]) >= _EXACT:
        return b""
    items = [(b"%d:%.6f" % (action, it + 0)).rstrip(b"0").rstrip(b".") for it, action in ranked]
    return b",".join(items) + _ending(feeder) + b"\n"
