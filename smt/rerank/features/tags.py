"""Carter and Monz's feature sets over tags."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from features.kernels import Array
from features.spans import owners_of
from smt.languages import ALL_WORDS
from smt.morphology.bits import CLASHES, GENDER, NUMBER, PERSON, agreement
from smt.rerank.features.parts import Dense, Events
from smt.rerank.features.view import View
from smt.rerank.features.words import ngrams_of

#: `CLASHES` in each of the four categories of an agreement.
_CLASH_BITS = CLASHES * 0b01010101


def sequence(view: View, column: str) -> Iterator[Events]:
    yield view.at_each_token(ngrams_of(column))
    yield view.at_each_token([f"word {column}"])


def pos(view: View) -> Iterator[Events | Dense]:
    """The tagger's score says how grammatical the best reading is: a language model over tags."""
    yield from sequence(view, "tag")
    if view.readings is not None and view.readings.scores is not None:
        yield Dense(["the tagger's score"], view.readings.scores[None])


def _count_with_length(view: View, is_counted: Array) -> Iterator[Events]:
    _, offsets = view.chosen_words(is_counted)
    columns = {"length": view.lists.hypotheses.lengths, "count": np.diff(offsets)}
    yield Events.of(np.arange(len(offsets)), ["length count"], columns)


def vn(view: View) -> Iterator[Events]:
    return _count_with_length(view, view["is_verb"])


def dn(view: View) -> Iterator[Events]:
    is_listed = view.has("lemma", *ALL_WORDS.determiners) | view.has("word", *ALL_WORDS.possessives)
    return _count_with_length(view, view["is_determiner"] | (is_listed & (view["grammar"] != 0)))


def _class_counts(view: View) -> tuple[Array, Array]:
    """The word classes, and each one's count in each hypothesis."""
    assert view.readings is not None
    classes, class_of_tag = np.unique(view.readings.table["class"], return_inverse=True)
    owners = owners_of(view.lists.hypotheses.offsets).astype(np.int64)
    cells = owners * len(classes) + class_of_tag[view.readings.rows]
    counts = np.bincount(cells, minlength=len(view.lists.totals) * len(classes))
    return classes, counts.reshape(-1, len(classes))


def allnum(view: View) -> Iterator[Events]:
    """Counts of zero are left out: a feature of the length alone stands for them all."""
    classes, counts = _class_counts(view)
    owners, found = np.nonzero(counts)
    lengths, everyone = view.lists.hypotheses.lengths, np.arange(len(counts) + 1)
    columns = {"length": lengths[owners], "class": classes[found], "count": counts[owners, found]}
    yield Events.of(np.searchsorted(owners, everyone), ["length class count"], columns)
    yield Events(everyone, ["length"], lambda _: lengths)


def noall(view: View) -> Iterator[Events]:
    """A class that a whole list lacks cannot change its order, and is left out."""
    classes, counts = _class_counts(view)
    offsets = view.lists.offsets
    is_in_list = np.add.reduceat(counts, offsets[:-1]) > 0
    owners, absent = np.nonzero((counts == 0) & is_in_list[owners_of(offsets)])
    spans = np.searchsorted(owners, np.arange(len(counts) + 1))
    yield Events(spans, ["absent"], lambda _: classes[absent])


def verbagr(view: View) -> Iterator[Events]:
    """At each coordinating conjunction, the nearest verb on either side."""
    is_verb = view["is_verb"]
    left, right = view.before(is_verb), view.after(is_verb)
    chosen, offsets = view.chosen_words(view["is_coordinator"] & is_verb[left] & is_verb[right])
    left, right = left[chosen], right[chosen]
    # A Penn tag is all class, and has no grammar to clash in.
    forms, grammars = view["class"], view["grammar"] & (NUMBER | GENDER | PERSON)
    clashes = agreement(grammars[left], grammars[right]) & _CLASH_BITS
    agrees = (forms[left] == forms[right]) & (clashes == 0)
    columns = {
        "verbs": view.symbols.hash(["disagree", "agree"])[agrees.astype(int)],
        "left": forms[left],
        "right": forms[right],
        "conjunction": view["word"][chosen],
    }
    yield Events.of(offsets, ["verbs", "verbs left right", "verbs conjunction"], columns)
