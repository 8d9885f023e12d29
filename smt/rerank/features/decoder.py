"""This module has the feature sets ``dense`` and ``scores``.

``dense`` is the hypothesis' length and the decoder's own scores, including its sparse ones.
``scores`` is the external scores that are given beside the lists.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.hashing import hash_names
from features.kernels import Array, kernel
from features.spans import offsets_of, owners_of
from smt.nbest import Lists
from smt.nbest.lists import Scores
from smt.rerank.features.parts import Dense, Events, View, template_hashes
from smt.templates import HERE, Term
from smt.text.vocabulary import Vocabulary, composed

DENSE, LENGTH = "dense", "length"
_SPARSE = "score"
_MOST_DENSE_VALUES = 1000
_NEARLY_ALL = 0.9


class DecoderScores(NamedTuple):
    """`DecoderScores` lists the scores that the training lists had, which a model then needs."""

    #: The number of values of each label that is dense, in the lists' order.
    widths: dict[str, int]
    #: The dense labels that a line may leave out for zero, as cdec does.
    optional: list[str]
    #: Labels, and Moses' sparse producers such as ``wt_``, that some line of any input must have.
    expected: list[str]
    has_sparse: bool

    @property
    def names(self) -> list[str]:
        return [f"{label}[{at}]" for label, width in self.widths.items() for at in range(width)]

    def extended(self, missed: Mapping[str, int]) -> DecoderScores:
        """Return a copy that also has the score labels in ``missed``.

        ``missed`` maps each label to its number of values, or to 0 if the label is sparse.
        """
        dense = {label: width for label, width in missed.items() if width}
        return self._replace(
            widths=self.widths | dense,
            optional=[*self.optional, *dense],
            has_sparse=self.has_sparse or len(dense) < len(missed),
        )


class _Survey(NamedTuple):
    labels: list[str]
    ids: Array  # Of each label in the text.
    is_attached: Array  # Per label: written ``name=1``, not as Moses' ``name= 1``.
    spellings: dict[str, int]  # The ids of labels as they are written, which Moses goes by.

    @classmethod
    def of(cls, lists: Lists) -> _Survey:
        written, vocabulary, scores = Vocabulary(str), Vocabulary(composed), lists.scores
        ids = lists.label_ids(written)
        merged = vocabulary.add(written.words)
        if len(vocabulary) < len(written):
            ids = merged[ids]
        an_example = np.zeros(len(vocabulary), np.int64)
        an_example[ids] = np.arange(len(ids))
        lengths = scores.label_lengths[an_example]
        after = lists.origin.text[scores.label_starts[an_example] + lengths + 1]
        spellings = dict(zip(written.words, merged.tolist()))
        return cls(vocabulary.words, ids, (after > ord(" ")) & (lengths > 0), spellings)

    def may_be_sparse(self) -> list[bool]:
        return [
            is_attached or "_" in label for label, is_attached in zip(self.labels, self.is_attached)
        ]

    def families(self) -> list[str]:
        """Return each label's prefix up to its first underscore, such as ``wt_`` for ``wt_a~b``.

        The prefix names the Moses feature function that produces these sparse scores. A label
        without an underscore, or one written ``name=1`` as cdec does, is returned whole.
        """
        return [
            label if is_attached else "".join(label.partition("_")[:2])
            for label, is_attached in zip(self.labels, self.is_attached)
        ]


def survey_scores(lists: Lists) -> DecoderScores:
    """Work out from a sample of lists which score labels are dense, and their numbers of values."""
    survey, count = _Survey.of(lists), len(lists.totals)
    owners = owners_of(lists.scores.label_offsets).astype(np.int64)
    families, family_ids = np.unique(np.array(survey.families(), str), return_inverse=True)

    def shares_of_lines(ids: Array) -> Array:
        pairs = np.sort(ids.astype(np.int64) * count + owners)
        return np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] // count) / count

    shares, family_shares = shares_of_lines(survey.ids), shares_of_lines(family_ids[survey.ids])
    sizes = np.diff(lists.scores.value_offsets)
    has_several = np.bincount(survey.ids, sizes > 1) > 0
    has_fractions = (
        np.bincount(survey.ids, lists.scores.values[lists.scores.value_offsets[:-1]] % 1) > 0
    )
    widths, optional = {}, []
    for at, label in enumerate(survey.labels):
        if survey.is_attached[at]:
            is_dense, is_optional = shares[at] >= 0.5, True
        elif "_" in label and not has_several[at]:
            # A count on every line of the sample may still be Moses' sparse score, left out at 0.
            is_dense = shares[at] >= _NEARLY_ALL
            is_optional = shares[at] < 1 or not has_fractions[at]
        else:
            is_dense, is_optional = True, shares[at] < 0.5
        if is_dense or has_several[at]:
            is_this = survey.ids == at
            per_line = np.bincount(owners[is_this], sizes[is_this])
            widths[label] = int(np.bincount(per_line[per_line > 0].astype(int)).argmax())
            if is_optional:
                optional.append(label)
    check_width(widths, lists.origin.path)
    expected = families[family_shares > _NEARLY_ALL].tolist()
    return DecoderScores(widths, optional, expected, len(widths) < len(survey.labels))


def check_width(widths: dict[str, int], path: FilePath) -> None:
    if sum(widths.values()) > _MOST_DENSE_VALUES:
        raise InputError(f"more than {_MOST_DENSE_VALUES} dense scores, which is the limit", path)


def require_scores(needed: DecoderScores, lists: Lists) -> None:
    """Refuse a sample of lists if one of the decoder's scores that the model uses is absent."""
    present = set(_Survey.of(lists).families())
    if missing := [family for family in needed.expected if family not in present]:
        names = ", ".join(map(_quoted_label, missing))
        cause = f"the lists lack scores that the model's 'dense' features use: {names}"
        raise lists.error(0, cause)


def _quoted_label(label: str) -> str:
    return f"'{label}{'...' * label.endswith('_')}'" if label else "the unlabelled scores"


@kernel
def _fill_columns(
    scores: Scores, places: Array, firsts: Array, counts: Array, values: Array
) -> None:
    """Copy the decoder's dense scores into ``values``, which has a column for each hypothesis.

    ``places`` numbers the label of each score, with -1 for labels to skip. Label number ``r`` fills
    the rows ``firsts[r]:firsts[r + 1]``. ``counts[r]`` gets how many values that label has on each
    line, so that the caller can detect missing or extra values.
    """
    for hypothesis in range(len(scores.label_offsets) - 1):
        for label in range(scores.label_offsets[hypothesis], scores.label_offsets[hypothesis + 1]):
            place = places[label]
            if place < 0:
                continue
            for at in range(scores.value_offsets[label], scores.value_offsets[label + 1]):
                column = firsts[place] + counts[place, hypothesis]
                if column < firsts[place + 1]:
                    values[column, hypothesis] = scores.values[at]
                counts[place, hypothesis] += 1


def sparse_hashes(names: list[str]) -> Array:
    columns = {Term(_SPARSE, HERE): hash_names(map(composed, names))}
    return template_hashes(DENSE, [_SPARSE], columns)[:, 0]


def scores_named(lists: Lists, labels: Sequence[str]) -> Array:
    """Return the decoder's scores, with a row for each of ``labels`` and a column per hypothesis.

    Every line must have exactly one value for each of these labels.
    """
    needed = DecoderScores(dict.fromkeys(labels, 1), [], [], False)
    return _dense_scores(lists, needed, _Survey.of(lists))[:-1]


def _wrong_count(lists: Lists, hypothesis: int, label: str, count: int, width: int) -> InputError:
    return lists.error(
        hypothesis,
        f"the 'dense' features need {width} value{'s' * (width != 1)} for {_quoted_label(label)}, "
        f"and this line has {count or 'none'}",
    )


def _missed(scores: Scores, survey: _Survey, needed: DecoderScores) -> dict[str, int]:
    """Find the score labels that this chunk has but the model's list, ``needed``, lacks.

    Return a dict from each such label to its number of values, or to 0 if it is sparse.
    """
    if all(map(needed.widths.__contains__, survey.labels)):
        return {}
    widths = np.zeros(len(survey.labels), np.int32)
    np.maximum.at(widths, survey.ids, np.diff(scores.value_offsets))
    missed: dict[str, int] = {}
    for label, width, may_be_sparse in zip(survey.labels, widths.tolist(), survey.may_be_sparse()):
        is_sparse = may_be_sparse and width == 1
        if label not in needed.widths and not (is_sparse and needed.has_sparse):
            missed[label] = 0 if is_sparse else width
    return missed


def _dense_scores(lists: Lists, needed: DecoderScores, survey: _Survey) -> Array:
    """Return a column per hypothesis, which holds its dense scores and then its length."""
    place_of = {label: place for place, label in enumerate(needed.widths)}
    places = np.array([place_of.get(label, -1) for label in survey.labels], np.int32)[survey.ids]
    firsts = offsets_of(np.array(list(needed.widths.values()), np.int64))
    value_counts = np.zeros((len(place_of), len(lists.totals)), np.int32)
    values = np.zeros((firsts[-1] + 1, len(lists.totals)), np.float32)
    _fill_columns(lists.scores, places, firsts, value_counts, values)
    for (label, width), counts in zip(needed.widths.items(), value_counts):
        is_wrong = (counts != width) & ((counts > 0) | (label not in needed.optional))
        for at in np.flatnonzero(is_wrong)[:1]:
            raise _wrong_count(lists, at, label, counts[at], width)
    values[-1] = lists.decoded_lengths
    return values


def decoder_features(view: View, needed: DecoderScores) -> Iterator[Dense | Events]:
    scores, survey = view.lists.scores, _Survey.of(view.lists)
    values = _dense_scores(view.lists, needed, survey)
    is_sparse = [
        needed.has_sparse and label not in needed.widths and may_be_sparse
        for label, may_be_sparse in zip(survey.labels, survey.may_be_sparse())
    ]
    sparse_names = [name for name, label in survey.spellings.items() if is_sparse[label]]
    yield Dense([*needed.names, LENGTH], values, sparse_names, _missed(scores, survey, needed))
    if needed.has_sparse:
        sparse = np.flatnonzero(np.array(is_sparse, bool)[survey.ids])
        names = view.symbols.hash(survey.labels)[survey.ids[sparse]]
        offsets = np.searchsorted(sparse, scores.label_offsets)
        sparse_values = scores.values[scores.value_offsets[sparse]]
        yield Events(offsets, [_SPARSE], lambda _: names, sparse_values)


def outside(view: View) -> Iterator[Dense]:
    """Yield the external scores that were given beside the lists, as the feature set ``scores``."""
    yield Dense(list(view.scores), np.stack(list(view.scores.values())))
