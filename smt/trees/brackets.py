"""Bracketed trees, as in the Penn Treebank: ``(S (NP (PRP it)) (VP (VBZ is)))``."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array, jit, kernel
from features.spans import offsets_of
from smt.corpus import MISSING
from smt.text.cells import named
from smt.text.sentences import Sentences
from smt.text.vocabulary import Vocabulary, composed
from smt.trees.phrases import NO_PARENT, Annotation, Trees

_OPEN, _CLOSE, _TRACE, _ROOT = range(4)  # Their ids.
_FUNCTION_TAG = re.compile(r"(?<=\w)[-=].*")
#: The starts of the labels that may head each phrase, best first. A noun phrase is headed by the
#: last such child, and any other phrase by the first.
_HEADS = {
    "NP": ("NN", "PRP", "NP", "CD", "JJ"),
    "VP": ("VB", "MD", "VP", "TO"),
    "PP": ("IN", "TO", "PP"),
    "ADJP": ("JJ", "VBN", "VBG", "ADJP"),
    "ADVP": ("RB", "ADVP"),
    "SBAR": ("IN", "WH", "S"),
}
_HEADS_OF_CLAUSES = ("VB", "MD", "VP", "S")


class _Nodes(NamedTuple):
    """Words and phrases, each as its closing bracket is met, so children precede parents."""

    labels: Array
    words: Array  # -1 for a phrase.
    parents: Array
    offsets: Array  # Of each tree's nodes.


@jit
def _is_leaf(items: Array, at: int, end: int) -> bool:
    return at + 3 < end and min(items[at + 1], items[at + 2]) > _CLOSE and items[at + 3] == _CLOSE


@kernel
def _build(trees: Sentences, nodes: _Nodes, opened: Array, orphans: Array) -> int:
    """Returns the number of the first malformed tree, or -1."""
    items, count = trees.words, 0
    for tree in range(len(trees.offsets) - 1):
        at, end, depth, waiting = trees.offsets[tree], trees.offsets[tree + 1], 0, 0
        while at < end:
            label, word = -1, -1
            if items[at] == _OPEN and _is_leaf(items, at, end):
                if items[at + 1] != _TRACE:
                    label, word = items[at + 1], items[at + 2]
                at += 4
            elif items[at] == _OPEN:
                is_named = at + 1 < end and items[at + 1] > _CLOSE
                opened[depth, 0], opened[depth, 1] = items[at + 1] if is_named else _ROOT, waiting
                depth, at = depth + 1, at + 1 + is_named
            elif items[at] == _CLOSE and depth:
                depth, at = depth - 1, at + 1
                while waiting > opened[depth, 1]:
                    label, waiting = opened[depth, 0], waiting - 1
                    nodes.parents[orphans[waiting]] = count
            else:
                return tree
            if label >= 0:
                nodes.labels[count], nodes.words[count] = label, word
                nodes.parents[count], orphans[waiting] = NO_PARENT, count
                count, waiting = count + 1, waiting + 1
        if depth or waiting > 1:
            return tree
        nodes.offsets[tree + 1] = count
    return -1


@kernel
def _find_anchors(
    labels: Array, parents: Array, rules: Array, ranks: Array, anchors: Array, best: Array
) -> None:
    for node in range(len(parents)):
        parent = parents[node]
        if parent != NO_PARENT:
            rule = rules[labels[parent]]
            rank = ranks[rule, labels[node]]
            if rank < best[parent] or (rank == best[parent] and rule == 0):
                best[parent], anchors[parent] = rank, anchors[node]


def _rank(label: str, starts: tuple[str, ...]) -> int:
    return next((at for at, start in enumerate(starts) if label.startswith(start)), len(starts))


def parse_brackets(records: list[str], fail: Callable[[int, str], InputError]) -> Annotation:
    """A tree from each record. Parsers fail with ``(())``, ``null`` or nothing: no words."""
    vocabulary = Vocabulary(clean=str)
    vocabulary.add(["(", ")", "-NONE-", "ROOT"])
    texts = ("" if record.strip() == "null" else record for record in records)
    spaced = [text.replace("\n", " ").replace("(", " ( ").replace(")", " ) ") for text in texts]
    items = Sentences.of(spaced, vocabulary)
    room = np.count_nonzero(items.words == _OPEN)
    labels, words, parents, orphans = np.empty((4, room), np.int64)
    offsets = np.zeros(len(records) + 1, np.int64)
    nodes = _Nodes(labels, words, parents, offsets)
    if (bad := _build(items, nodes, np.empty((room, 2), np.int64), orphans)) >= 0:
        raise fail(bad, "this is not one whole bracketed tree, such as (S (NP (PRP it)) ...)")
    labels, words, parents = (column[: offsets[-1]] for column in nodes[:3])

    is_word = words >= 0
    distinct, labels = np.unique(2 * labels + is_word, return_inverse=True)
    names = [composed(vocabulary.words[key // 2]) for key in distinct.tolist()]
    names = [name if key % 2 else _FUNCTION_TAG.sub("", name) for name, key in zip(names, distinct)]
    rules = [list(_HEADS).index(name) if name in _HEADS else len(_HEADS) for name in names]
    preferences = (*_HEADS.values(), _HEADS_OF_CLAUSES)
    ranks = np.array([[_rank(name, starts) for name in names] for starts in preferences], np.int64)
    words_before = offsets_of(is_word)
    anchors, best = words_before[:-1].copy(), np.full(len(labels), 99)
    _find_anchors(labels, parents, np.array(rules, np.int64), ranks, anchors, best)

    order = np.argsort(~is_word, kind="stable")
    places = np.full(len(order) + 1, NO_PARENT)  # The last is where NO_PARENT points.
    places[order] = np.arange(len(order))
    forms = named(vocabulary.words, words[is_word])
    offsets = words_before[offsets]
    trees = Trees(
        names, labels[order], places[parents[order]], anchors[order], np.diff(offsets) > 0
    )
    return Annotation(named(names, labels[is_word]), [MISSING] * len(forms), trees, forms, offsets)
