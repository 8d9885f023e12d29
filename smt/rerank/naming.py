"""Names for a model's strongest weights, found by hashing its training input again."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from smt.data.dataset import RawChunk
from smt.rerank.extraction import Extractor
from smt.rerank.features.parts import Events, distinct_events, template_hashes, template_set
from smt.rerank.training import TrainingResult


def strongest_features(
    result: TrainingResult,
    extractor: Extractor,
    sets: Sequence[str],
    pieces: Iterable[RawChunk],
    count: int,
) -> list[tuple[str, float]]:
    """Up to ``count`` features for a hypothesis and as many against, with their weights.

    A dense weight is per usual difference in its feature. Where features share a slot, the
    commonest names it.
    """
    weights = result.rule.weights
    if weights is None:
        return []
    slots = len(weights) - len(result.dense_names)
    used = np.flatnonzero(weights[:slots])
    by_weight = used[np.argsort(weights[used])]
    is_strong = np.zeros(slots, bool)
    is_strong[by_weight[:count]] = is_strong[by_weight[-count:]] = True
    found: defaultdict[int, Counter[tuple[str, str, tuple[int, ...]]]] = defaultdict(Counter)
    spelling: dict[int, str] = {}
    for piece in pieces:
        view = extractor.view(piece)
        for name, events in extractor.features(view, sets):
            if not isinstance(events, Events):
                continue
            spelling |= events.spellings()
            terms_of = template_set(name, *events.templates).terms_of
            columns = distinct_events(events, view.lists.offsets).columns
            places = template_hashes(name, events.templates, columns) & np.uint32(slots - 1)
            for part, at in zip(*np.nonzero(is_strong[places])):
                values = tuple(int(columns[term][part]) for term in terms_of[at])
                found[int(places[part, at])][name, events.templates[at], values] += 1

    spelling |= extractor.spellings()
    named = list(zip(result.dense_names, (weights[slots:] * result.dense_scales).tolist()))
    for slot, features in found.items():
        (name, template, values), _ = features.most_common(1)[0]
        terms = (f"{t}={spelling.get(value, value)}" for t, value in zip(template.split(), values))
        named.append((f"{name}: {' '.join(terms)}", float(weights[slot])))
    named.sort(key=lambda feature: -abs(feature[1]))
    return [each for sign in (1, -1) for each in [f for f in named if f[1] * sign > 0][:count]]
