"""This module trains a reranker on each of several feature sets, and compares the results.

The features are extracted only once.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from learners.structured.ranking import best_of_groups
from smt.data.dataset import Dataset, RawChunk
from smt.metrics import bleu
from smt.metrics.bootstrap import paired_bootstrap
from smt.metrics.metric import CorpusMetric
from smt.report import Comparison, Difference, SystemScore
from smt.rerank.config import split_features
from smt.rerank.extraction import Extracted, Extractor
from smt.rerank.features import TREES, needs_of
from smt.rerank.features.parts import Events, distinct_events, template_hashes
from smt.rerank.preparation import as_model_reads, extract_all
from smt.rerank.reranker import Reranker
from smt.rerank.selection import DecisionRule
from smt.rerank.training import Development, TrainedRanker
from smt.templates import template_set
from smt.text.sentences import TextInput
from smt.text.vocabulary import Vocabulary, unescape

#: Gains are also reported for each of these ranges of reference length.
LENGTHS = {"1-6 words": (0, 6), "7-10": (7, 10), "11-20": (11, 20), "21+": (21, np.inf)}
_FEATURES_SHOWN, _CHANGES_SHOWN = 15, 40


class _AblationRow(NamedTuple):
    name: str
    picks: list[Array]  # For each chunk of the test lists.
    sets: Sequence[str] = ()
    curve: Sequence[float] = ()
    fell_back: bool = False  # Training found nothing better than the decoder's choice.


def default_rows(reranker: Reranker, dataset: Dataset, has_mono: bool = False) -> list[str]:
    """Return the feature choices that `ablate` compares by default, one for each table row.

    They are each feature set that the inputs allow, and then the default sets joined by ``+``.
    """
    combination = "+".join(reranker.default_features(dataset, has_mono))
    return [*reranker.usable_features(dataset, has_mono), combination]


def _by_set(extractor: Extractor, piece: RawChunk, fold: int | None) -> Extracted:
    return extractor.extract(piece, fold)[1]


def ablate(
    reranker: Reranker,
    rows: Sequence[str],
    dataset: Dataset,
    held: Dataset | None = None,
    test: Dataset | None = None,
    with_details: bool = False,
    base: str | None = None,
    mono: TextInput | None = None,
) -> Comparison:
    """Train a model like ``reranker`` on each choice of features in ``rows``, and compare them.

    A row names feature sets, as in ``"ngram+pos"``. The sets in ``base`` are added to every row,
    and gains are then measured against ``base`` alone instead of the decoder. If ``with_details``
    is true, the report also describes the row that does best on held-out lists: its strongest
    features, and some sentences that it changed.
    """
    if base:
        rows = [base, *(f"{base}+{row}" for row in rows)]
    combinations = {"+".join(sets): sets for sets, _ in map(split_features, rows)}
    is_split = held is None and test is None  # The table needs lists that training has not seen.
    if is_split:
        dataset, held = dataset.split(reranker.seed)
    others = {name: data for name, data in (("dev", held), ("test", test)) if data is not None}
    config = reranker.configure(list(combinations), dataset, others, mono)
    config, folds, extracted = extract_all(config, dataset, list(others.values()), _by_set)
    judged, testing = list(others.values())[-1], extracted[-1]
    gaps = {name: data.gap_statistics(config.scoring) for name, data in others.items()}
    if is_split:  # The sentences without a list are no part of the tenth that was set aside.
        gaps["dev"] = gaps["dev"][:0]
    training, metric = reranker.training(dataset), config.scoring.metric

    def picks_of(rule: DecisionRule, sets: Sequence[str]) -> list[Array]:
        return [
            best_of_groups(rule.scores(chunk.example(sets), metric), chunk.offsets)
            for chunk in testing
        ]

    name = config.baseline.removeprefix("the ")
    first = _AblationRow(name, [chunk.baseline for chunk in testing])
    # The best row on held-out lists decides whether all rows choose by minimum risk. Otherwise
    # the gain of minimum risk would be credited to the features of the rows that use it.
    by_sharpness = {rule.sharpness: [first] for rule in (DecisionRule(None), *training.rules)}
    results: list[tuple[int, TrainedRanker]] = []
    for row, (name, sets) in enumerate(combinations.items(), 1):
        reranker.log(f"{reranker.learner} on {name}")
        development = held and Development(
            [chunk.example(sets) for chunk in extracted[0]], gaps["dev"]
        )
        result = training.run(
            [[chunk.example(sets) for chunk in fold] for fold in folds], development
        )
        for sharpness, systems in by_sharpness.items():
            picks = picks_of(result.rule._replace(sharpness=sharpness), sets)
            systems.append(
                _AblationRow(name, picks, sets, result.curve, result.rule.weights is None)
            )
        results = [max([*results, (row, result)], key=lambda pair: pair[1].score)]
    ((row, result),) = results
    systems = by_sharpness[result.rule.sharpness]
    best, baseline = systems[row], 1 if base else 0
    oracles = [
        best_of_groups(metric.sentence_scores(chunk.statistics), chunk.offsets) for chunk in testing
    ]
    systems.append(_AblationRow("oracle", oracles))

    columns, cells = _table(systems, testing, judged, [*gaps.values()][-1], baseline, metric)
    rival = systems[baseline].name if base else config.baseline
    notes = _notes(reranker.learner, result.rule, rival, dataset, held, test)
    if any(system.fell_back for system in systems):
        notes.append(
            f"A model that fell back did no better than {config.baseline} in training, and keeps "
            "its choices. That row's gain is no effect of its features."
        )
    title = "Reranking: feature sets compared"
    report = Comparison(title, metric.name, cells, columns, notes, baseline=baseline)
    if not with_details:
        return report
    pieces = as_model_reads(config, dataset).pieces()
    features = _strongest_features(result, Extractor(config), best.sets, pieces, _FEATURES_SHOWN)
    changes = _changes(first, best, testing, judged, metric)
    return report._replace(subject=best.name, features=features, changes=changes)


def _notes(
    learner: str,
    rule: DecisionRule,
    rival: str,
    dataset: Dataset,
    held: Dataset | None,
    test: Dataset | None,
) -> list[str]:
    tuned = f"on {len(held.chosen)}" if held else "by cross-validation"
    scored = f"{len(test.chosen)} others" if test else "those same ones, which flatters it"
    return [
        f"The {learner} learner, trained on {len(dataset.chosen)} lists, tuned {tuned} and scored "
        f"on {scored}.",
        f"Every model chooses by {'minimum risk' if rule.sharpness else 'its highest score'}.",
        f"Gains, intervals and p-values are against {rival}, by paired bootstrap.",
        "The last columns have the gain by the number of words in the reference.",
    ]


def _table(
    systems: list[_AblationRow],
    testing: list[Extracted],
    dataset: Dataset,
    gaps: Array,
    base: int,
    metric: CorpusMetric,
) -> tuple[list[str], list[SystemScore]]:
    statistics = [
        np.concatenate([*(c.statistics[picks] for c, picks in zip(testing, system.picks)), gaps])
        for system in systems
    ]
    _, *estimates = paired_bootstrap([statistics[base], *statistics], metric.score)
    baseline = estimates[base].score
    parsed = sum(c.parsed_count for c in testing) / sum(len(c.totals) for c in testing)
    references = dataset.references[0].lines
    words = np.array([len(references[at].split()) for chunk in testing for at in chunk.ids])
    bands = {name: np.flatnonzero((a <= words) & (words <= b)) for name, (a, b) in LENGTHS.items()}
    orders = range(bleu.ORDERS if metric is bleu.METRIC else 0)
    has_remarks = any(system.fell_back for system in systems)
    rows: list[SystemScore] = []
    for system, system_rows, estimate in zip(systems, statistics, estimates):
        gain = [
            f"{estimate.score - baseline:+.2f}",
            f"{estimate.gain_low:+.2f} to {estimate.gain_high:+.2f}",
            f"{estimate.p_value:.3f}",
        ]
        sums = [
            np.stack([system_rows[band], statistics[base][band]]).sum(axis=1)
            for band in bands.values()
        ]
        by_length = [f"{np.subtract(*metric.score(pair)):+.2f}" * bool(pair.any()) for pair in sums]
        is_base = len(rows) == base
        cells = [
            *(cell * (not is_base) for cell in gain),
            *["fell back" * system.fell_back] * has_remarks,
            *(f"{bleu.precisions(system_rows.sum(axis=0))[order]:.1f}" for order in orders),
            f"{parsed:.1%}" if TREES in needs_of(system.sets) else "",
            *(cell * (not is_base) for cell in by_length),
        ]
        interval = (baseline + estimate.gain_low, baseline + estimate.gain_high)
        is_yardstick = not system.sets
        rows.append(
            SystemScore(system.name, estimate.score, interval, cells, is_yardstick, system.curve)
        )
    precisions = (f"{order + 1}-grams" for order in orders)
    return [
        "Gain",
        "95% interval",
        "p",
        *["Model"] * has_remarks,
        *precisions,
        "Parsed",
        *bands,
    ], rows


def _changes(
    first: _AblationRow,
    system: _AblationRow,
    testing: list[Extracted],
    dataset: Dataset,
    metric: CorpusMetric,
) -> list[Difference]:
    """Return the first few sentences where the table rows ``first`` and ``system`` disagree."""
    changes: list[Difference] = []
    for chunk, before, after in zip(testing, first.picks, system.picks):
        if len(changes) >= _CHANGES_SHOWN:
            break
        lists = dataset.nbest.read(np.searchsorted(dataset.nbest.ids, chunk.ids), Vocabulary())
        for at in np.flatnonzero(before != after)[: _CHANGES_SHOWN - len(changes)]:
            pair, sentence = np.array([before[at], after[at]]), chunk.ids[at]
            source = unescape(dataset.source.lines[sentence]) if dataset.source else ""
            old, new = 100 * metric.sentence_scores(chunk.statistics[pair])
            remark = f"Line {sentence + 1}: sentence {metric.name} {old:.0f} → {new:.0f}"
            reference = unescape(dataset.references[0].lines[sentence])
            was, now = lists.texts(pair)
            changes.append(Difference(was, now, source, reference, remark))
    return changes


def _strongest_features(
    result: TrainedRanker,
    extractor: Extractor,
    sets: Sequence[str],
    pieces: Iterable[RawChunk],
    count: int,
) -> list[tuple[str, float]]:
    """Return (name, weight) for the ``count`` most positive and ``count`` most negative features.

    A model stores no names of sparse features, so they are found by hashing the training input
    again. Where hashes collide, the commonest feature gives the name. A dense weight is multiplied
    by its feature's usual difference within a list.
    """
    weights = result.rule.weights
    if weights is None:
        return []
    slots = len(weights) - len(result.dense_names)
    used = np.flatnonzero(weights[:slots])
    by_weight = used[np.argsort(weights[used])]
    is_strong = np.zeros(slots, bool)
    is_strong[by_weight[:count]] = is_strong[by_weight[-count:]] = True
    by_slot: defaultdict[int, Counter[tuple[str, str, tuple[int, ...]]]] = defaultdict(Counter)
    spelling: dict[int, str] = {}
    for piece in pieces:
        view = extractor.view(piece)
        for name, events in extractor.features(view, sets):
            if not isinstance(events, Events):
                continue
            spelling |= events.spellings()
            terms_of = template_set(*events.templates).terms_of
            columns = distinct_events(events, view.lists.offsets).columns
            places = template_hashes(name, events.templates, columns) & np.uint32(slots - 1)
            for part, at in zip(*np.nonzero(is_strong[places])):
                values = tuple(int(columns[term][part]) for term in terms_of[at])
                by_slot[int(places[part, at])][name, events.templates[at], values] += 1

    spelling |= extractor.spellings()
    named = list(zip(result.dense_names, (weights[slots:] * result.dense_scales).tolist()))
    for slot, features in by_slot.items():
        (name, template, values), _ = features.most_common(1)[0]
        terms = (f"{t}={spelling.get(value, value)}" for t, value in zip(template.split(), values))
        named.append((f"{name}: {' '.join(terms)}", float(weights[slot])))
    named.sort(key=lambda feature: -abs(feature[1]))
    return [entry for sign in (1, -1) for entry in [f for f in named if f[1] * sign > 0][:count]]
