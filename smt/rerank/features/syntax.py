"""Carter and Monz's feature sets over trees. Each also marks the hypotheses that have no parse."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from features.hashing import extend_ngram, interact
from features.kernels import Array, kernel
from features.spans import offsets_of, owners_at
from smt.rerank.features.parts import Events
from smt.rerank.features.tags import sequence
from smt.rerank.features.view import View
from smt.trees.phrases import Trees

_DEPENDENCY = "parent head child side"
HEAD_TEMPLATES = [
    _DEPENDENCY,
    *(f"{_DEPENDENCY} head_{a} child_{b}" for a in ("word", "tag") for b in ("word", "tag")),
]
_SIDES = ["far left", "left", "", "right", "far right"]


def _trees_of(view: View) -> Trees:
    assert view.trees is not None
    return view.trees


def _failures(view: View) -> Events:
    has_failed = ~_trees_of(view).is_parsed
    flags = view.symbols.hash(["none"]).repeat(has_failed.sum())
    return Events(offsets_of(has_failed), ["parse"], lambda _: flags)


def _add_chunks(view: View) -> None:
    names, chunks = _trees_of(view).chunks(len(view.words))
    view.add_word_fact("chunk", view.symbols.hash(names)[chunks])


def seq_b(view: View) -> Iterator[Events]:
    _add_chunks(view)
    yield from sequence(view, "chunk")
    yield _failures(view)


def seq_c(view: View) -> Iterator[Events]:
    _add_chunks(view)
    for terms in (["tag", "chunk"], ["word", "tag", "chunk"]):
        yield view.at_each_token([" ".join(terms)])
    bigram = "tag[-1] chunk[-1] tag chunk"
    yield view.at_each_token([bigram, f"tag[-2] chunk[-2] {bigram}"])
    yield _failures(view)


@kernel
def _hash_rules(labels: Array, children: Array, offsets: Array, rules: Array) -> None:
    for phrase in range(len(rules)):
        for child in children[offsets[phrase] : offsets[phrase + 1]]:
            rules[phrase] = extend_ngram(interact(rules[phrase], 1), labels[child])


def cfg(view: View) -> Iterator[Events]:
    trees = _trees_of(view)
    labels = view.symbols.hash(trees.names)[trees.labels]
    phrases, children, offsets = trees.families()
    rules = labels[phrases]
    _hash_rules(labels, children, offsets, rules)

    def spelled(at: int) -> str:
        nodes = [phrases[at], *children[offsets[at] : offsets[at + 1]]]
        parent, *rest = (trees.names[label] for label in trees.labels[nodes])
        return " ".join([parent, "->", *rest])

    def spellings() -> dict[int, str]:
        return {int(rule): spelled(at) for rule, at in zip(*np.unique(rules, return_index=True))}

    spans = _spans(view, view.words[trees.anchors[phrases]])
    yield Events(spans, ["rule"], lambda _: rules, spellings=spellings)
    yield _failures(view)


def head(view: View) -> Iterator[Events]:
    trees = _trees_of(view)
    labels = view.symbols.hash(trees.names)[trees.labels]
    phrases, children, offsets = trees.families()
    sizes = np.diff(offsets)
    parents = np.repeat(phrases, sizes)
    is_head = trees.anchors[children] == trees.anchors[parents]
    head_places, places = np.repeat(np.flatnonzero(is_head), sizes), np.flatnonzero(~is_head)
    parents, heads, others = parents[places], children[head_places[places]], children[places]
    head_tokens, other_tokens = (view.words[trees.anchors[n]] for n in (heads, others))
    columns = {
        "parent": labels[parents],
        "head": labels[heads],
        "child": labels[others],
        "side": view.symbols.hash(_SIDES)[np.clip(places - head_places[places], -2, 2) + 2],
    }
    for name in ("word", "tag"):
        columns[f"head_{name}"] = view[name][head_tokens]
        columns[f"child_{name}"] = view[name][other_tokens]
    yield Events.of(_spans(view, head_tokens), HEAD_TEMPLATES, columns)
    yield _failures(view)


def _spans(view: View, tokens: Array) -> Array:
    """Each hypothesis' span of events, which come hypothesis by hypothesis at these tokens."""
    return offsets_of(
        np.bincount(owners_at(view.offsets, tokens), minlength=len(view.lists.totals))
    )
