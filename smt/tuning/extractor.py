"""This module has ``extractor`` and ``evaluator``, the programs that read lists and references."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.spans import offsets_of, owners_at, owners_of, take_spans
from smt.data.dataset import RawChunk, open_dataset
from smt.data.translations import first_entries, open_translations
from smt.metrics import bleu
from smt.metrics.metric import Scoring
from smt.nbest import Lists, Nbest
from smt.text.sentences import Text, read_text
from smt.text.subwords import in_whole_words
from smt.text.vocabulary import Vocabulary, canonical
from smt.tuning.pool import Pool

_SETTINGS = {"case": ("true", "false"), "reflen": ("closest", "shortest", "average")}


class _Scorer(NamedTuple):
    """A `_Scorer` holds the settings of Moses' ``--sctype`` and ``--scconfig``."""

    metric: str
    keeps_case: bool
    reference_length: str

    @classmethod
    def of(cls, arguments: argparse.Namespace) -> _Scorer:
        pairs = [pair.partition(":")[::2] for pair in arguments.scconfig.split(",") if pair]
        for key, value in pairs:
            if value not in _SETTINGS.get(key, ()):
                known = ", ".join(f"{key}:{'|'.join(values)}" for key, values in _SETTINGS.items())
                raise InputError(f"--scconfig cannot have '{key}:{value}' here, only {known}")
        settings = {key: values[0] for key, values in _SETTINGS.items()} | dict(pairs)
        metric = (arguments.sctype or "bleu").lower()
        return cls(metric, settings["case"] == "true", settings["reflen"])

    def clean(self, text: str) -> str:
        return canonical(text) if self.keeps_case else canonical(text).lower()

    def with_reference_lengths(
        self, rows: Array, references: Sequence[Sequence[str]], owners: Array
    ) -> Array:
        if self.metric == "bleu" and self.reference_length != "closest":
            lengths = np.ma.masked_equal(
                [[len(line.split()) for line in lines] for lines in references], 0
            )
            chosen = lengths.min(0) if self.reference_length == "shortest" else lengths.mean(0)
            rows[:, bleu.REFERENCE_LENGTH] = chosen.filled(0)[owners]
        return rows


def _scores_of(lists: Lists) -> tuple[list[str], list[str], list[Array]]:
    """Split the decoder's scores into dense and sparse ones, in the form that a `Pool` holds.

    As in Moses, a label with an underscore is sparse. Return the dense names, the sparse names, and
    the `Pool` fields ``[dense, sparse_sizes, sparse_ids, sparse_values]``.
    """
    scores, labels = lists.scores, Vocabulary(str)
    ids, sizes = lists.label_ids(labels), np.diff(scores.value_offsets)
    is_sparse_name = np.array(["_" in label for label in labels.words], bool)
    is_sparse = is_sparse_name[ids]
    sparse, dense = np.flatnonzero(is_sparse), np.flatnonzero(~is_sparse)
    for label in sparse[sizes[sparse] > 1][:1]:
        name = labels.words[ids[label]]
        cause = f"'{name}' has several values, but its underscore makes it sparse"
        raise lists.error(owners_at(scores.label_offsets, label), cause)
    values, spans = take_spans(scores.value_offsets, dense)
    spans = spans[np.searchsorted(dense, scores.label_offsets)]
    owners = ids[dense].repeat(sizes[dense])
    is_like_first = np.diff(spans) == spans[1]
    if is_like_first.all():
        is_like_first = (owners.reshape(len(lists.totals), -1) == owners[: spans[1]]).all(axis=1)
    for at in np.flatnonzero(~is_like_first)[:1]:
        raise lists.error(at, "this line's dense scores are not those of the lines before it")
    first = owners[: spans[1]].tolist()
    names = [f"{labels.words[owner]}_{first[:at].count(owner)}" for at, owner in enumerate(first)]
    return (
        names,
        [label for label in labels.words if "_" in label],
        [
            scores.values[values].reshape(len(lists.totals), -1),
            np.diff(offsets_of(is_sparse)[scores.label_offsets]),
            (np.cumsum(is_sparse_name) - 1)[ids[sparse]],
            scores.values[scores.value_offsets[sparse]],
        ],
    )


def extractor(arguments: argparse.Namespace) -> None:
    """Save the scores and the metric's statistics of one tuning round's lists."""
    scorer, references = _Scorer.of(arguments), list(map(read_text, arguments.reference))
    scoring, vocabulary = Scoring.named(scorer.metric), Vocabulary(scorer.clean)

    def pool_of(piece: RawChunk) -> Pool:
        lists, texts = piece.raw.parse(vocabulary), piece.references
        texts = texts if scorer.keeps_case else [list(map(str.lower, lines)) for lines in texts]
        names, sparse_names, (dense, *sparse) = _scores_of(lists)
        owners = owners_of(lists.offsets)
        rows = scorer.with_reference_lengths(scoring.statistics(lists, texts), texts, owners)
        return Pool(scorer.metric, names, sparse_names, lists.ids[owners], dense, rows, *sparse)

    pools: list[Pool] = []
    for path in arguments.nbest:
        # The first references stand in for the source, to say how many sentences there are.
        pools += open_dataset(path, references, references[0]).map(pool_of)
        if any(pool.dense_names != pools[0].dense_names for pool in pools):
            raise InputError("the lines differ in their dense scores", path)
    Pool.joined(pools).save(arguments.ffile, arguments.scfile)


def evaluator(arguments: argparse.Namespace) -> None:
    """Print the corpus score, from 0 to 1, of the lists' first hypotheses or of plain text."""
    scorer, references = _Scorer.of(arguments), list(map(read_text, arguments.reference))
    scoring, opened = Scoring.named(scorer.metric), open_translations(arguments.nbest)
    lines = first_entries(opened, references[0]) if isinstance(opened, Nbest) else list(opened)
    texts = [Text(lines, arguments.nbest), *references]
    longest = max(texts, key=lambda text: text.filled_count)
    size = longest.filled_count
    fitted = (text.fitted(size, f"{longest.name} has {size}").lines for text in texts)
    ours, *theirs = (list(map(scorer.clean, in_whole_words(lines))) for lines in fitted)
    rows = scorer.with_reference_lengths(scoring.of_lines(ours, theirs), theirs, np.arange(size))
    print(f"{scoring.metric.score(rows.sum(axis=0)) / 100:.4f}")
