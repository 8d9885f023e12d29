"""Trains a reranker on each of several feature sets, extracted once, and compares them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from learners.structured.ranking import best_of_groups
from smt.data.dataset import Dataset, RawChunk
from smt.metrics.bleu import bleu, precisions, sentence_bleu
from smt.metrics.bootstrap import paired_bootstrap
from smt.report import Comparison, Difference, SystemScore
from smt.rerank.config import DEFAULT_FEATURES, make_config, possible_features, split_features
from smt.rerank.decision import Development
from smt.rerank.extraction import Extracted, Extractor
from smt.rerank.features import FEATURE_SETS, TREES
from smt.rerank.features.parts import Events, distinct_events, template_hashes
from smt.rerank.reranker import Reranker, development_split
from smt.rerank.training import TrainingResult, method_named
from smt.templates import template_set
from smt.text.vocabulary import Vocabulary, unescape

COLUMNS = ("Gain", "95% interval", "p", "1-grams", "2-grams", "3-grams", "4-grams", "Parsed")
_FEATURES_SHOWN, _CHANGES_SHOWN = 15, 40


class _AblationRow(NamedTuple):
    name: str
    picks: list[Array]  # For each chunk of the test lists.
    sets: Sequence[str] = ()
    curve: Sequence[float] = ()


def default_rows(reranker: Reranker, dataset: Dataset) -> list[str]:
    """Each set that the inputs allow, then the default combination."""
    possible = possible_features(dataset, reranker.lang, reranker.tagger, reranker.parser)
    return [*possible, "+".join(name for name in DEFAULT_FEATURES if name in possible)]


def ablate(
    reranker: Reranker,
    rows: Sequence[str],
    dataset: Dataset,
    held: Dataset | None = None,
    test: Dataset | None = None,
    with_details: bool = False,
    base: str | None = None,
) -> Comparison:
    """Each row, such as ``"ngram+pos"``, trains as ``reranker`` would with those features.

    ``base`` is added to every row, and they are tested against it instead of the decoder.
    ``with_details`` adds the features and changes of the row that does best on dev.
    """
    if base:
        rows = [base, *(f"{base}+{row}" for row in rows)]
    combinations = {"+".join(sets): sets for sets, _ in map(split_features, rows)}
    tools = reranker.lang, reranker.tagger, reranker.parser
    config = make_config(list(combinations), dataset, *tools)
    gaps_count = held is not None or test is not None
    dataset, held, gaps = development_split(config, dataset, held, reranker.seed)
    if test is not None:
        config.check(test, "test-")
    extractor = Extractor(config)

    def extract(each: Dataset) -> list[Extracted]:
        return list(each.map(lambda piece: extractor.extract(piece)[1]))

    training = extract(dataset)
    fuller = config.with_missed_scores((it.missed_scores for it in training), dataset)
    if fuller is not config:
        extractor = Extractor(fuller)
        training = extract(dataset)
    development = extract(held)
    testing = development if test is None else extract(test)
    decoder = _AblationRow("decoder", [chunk.offsets[:-1] for chunk in testing])
    # The row that is best on dev settles for all whether to choose by minimum risk, whose gain
    # would otherwise be credited to the features of some rows.
    sharpnesses = method_named(reranker.learner).sharpnesses if reranker.minimum_risk else ()
    by_sharpness = {sharpness: [decoder] for sharpness in (0.0, *sharpnesses)}
    results: list[tuple[int, TrainingResult]] = []
    for row, (name, sets) in enumerate(combinations.items(), 1):
        reranker.log(f"{reranker.learner} on {name}")
        judges = Development([chunk.example(sets) for chunk in development], gaps)
        result = reranker.train_on([chunk.example(sets) for chunk in training], judges)
        examples = [chunk.example(sets) for chunk in testing]
        for sharpness, systems in by_sharpness.items():
            scores = result.rule._replace(sharpness=sharpness).scores
            picks = [
                best_of_groups(scores(each), each.candidates.group_offsets) for each in examples
            ]
            systems.append(_AblationRow(name, picks, sets, result.curve))
        results = [max([*results, (row, result)], key=lambda pair: pair[1].bleu)]
    ((row, result),) = results
    systems = by_sharpness[result.rule.sharpness]
    best, baseline = systems[row], 1 if base else 0
    oracles = [best_of_groups(sentence_bleu(chunk.statistics), chunk.offsets) for chunk in testing]
    systems.append(_AblationRow("oracle", oracles))

    judged = test or held
    rule = "minimum risk" if result.rule.sharpness else "its highest score"
    report = Comparison(
        "Reranking: feature sets compared",
        "BLEU",
        _rows(systems, testing, judged, gaps_count, baseline),
        COLUMNS,
        [
            f"The {reranker.learner} learner, trained on {len(dataset.chosen)} lists, tuned on "
            f"{len(held.chosen)} and scored on "
            + (f"{len(test.chosen)} others." if test else "those same ones, which flatters it."),
            f"Every model chooses by {rule}.",
            "Gains, intervals and p-values are against "
            f"{systems[baseline].name if base else 'the decoder'}, by paired bootstrap.",
        ],
        baseline=baseline,
    )
    if not with_details:
        return report
    features = _strongest_features(result, extractor, best.sets, dataset.pieces(), _FEATURES_SHOWN)
    changes = _changes(best, testing, judged, extractor.vocabulary)
    return report._replace(subject=best.name, features=features, changes=changes)


def _rows(
    systems: list[_AblationRow],
    testing: list[Extracted],
    dataset: Dataset,
    gaps_count: bool,
    base: int,
) -> list[SystemScore]:
    missing = np.setdiff1d(np.arange(dataset.size * gaps_count), dataset.nbest.ids)
    gaps = dataset.gap_statistics()[missing]
    statistics = [
        np.concatenate([*(c.statistics[picks] for c, picks in zip(testing, system.picks)), gaps])
        for system in systems
    ]
    _, *estimates = paired_bootstrap([statistics[base], *statistics], bleu)
    baseline = estimates[base].score
    parsed = sum(c.parsed_count for c in testing) / sum(len(c.totals) for c in testing)
    rows: list[SystemScore] = []
    for system, own, estimate in zip(systems, statistics, estimates):
        gain = [
            f"{estimate.score - baseline:+.2f}",
            f"{estimate.gain_low:+.2f} to {estimate.gain_high:+.2f}",
            f"{estimate.p_value:.3f}",
        ]
        uses_trees = any(TREES in FEATURE_SETS[n].needs for n in system.sets if n in FEATURE_SETS)
        cells = [
            *(gain if len(rows) != base else [""] * len(gain)),
            *(f"{precision:.1f}" for precision in precisions(own.sum(axis=0))),
            f"{parsed:.1%}" if uses_trees else "",
        ]
        interval = (baseline + estimate.gain_low, baseline + estimate.gain_high)
        is_yardstick = not system.sets
        rows.append(
            SystemScore(system.name, estimate.score, interval, cells, is_yardstick, system.curve)
        )
    return rows


def _changes(
    system: _AblationRow, testing: list[Extracted], dataset: Dataset, vocabulary: Vocabulary
) -> list[Difference]:
    """The first sentences that changed, whether for better or for worse."""
    changes = []
    for chunk, picks in zip(testing, system.picks):
        for at in np.flatnonzero(picks != chunk.offsets[:-1])[:_CHANGES_SHOWN]:
            pair, sentence = np.array([chunk.offsets[at], picks[at]]), chunk.ids[at]
            before, after = chunk.hypotheses.take(pair).lines(vocabulary)
            source = dataset.source.lines[sentence] if dataset.source else ""
            scores = 100 * sentence_bleu(chunk.statistics[pair])
            remark = f"Line {sentence + 1}: sentence BLEU {scores[0]:.0f} → {scores[1]:.0f}"
            reference = dataset.references[0].lines[sentence]
            changes.append(Difference(before, after, unescape(source), unescape(reference), remark))
    return changes[:_CHANGES_SHOWN]


def _strongest_features(
    result: TrainingResult,
    extractor: Extractor,
    sets: Sequence[str],
    pieces: Iterable[RawChunk],
    count: int,
) -> list[tuple[str, float]]:
    """Up to ``count`` features for a hypothesis and as many against, with their weights.

    They are found by hashing the training input again. A dense weight is per usual difference in
    its feature. Where features share a slot, the commonest names it.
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
            terms_of = template_set(*events.templates).terms_of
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
