"""This module has the feature sets that read tags or trees.

``morph`` describes the lemmas, word classes and agreement of neighbouring words. The other sets are
Carter and Monz's syntactic reranking features. Each set that reads trees also has a feature for
hypotheses that could not be parsed.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from features.hashing import extend_ngram, interact
from features.kernels import Array, kernel
from features.spans import offsets_of, owners_at, owners_of
from smt.languages import ALL_WORDS
from smt.morphology.tags import AGREEING, CLASHES, GENDER, NUMBER, PERSON, agreement
from smt.rerank.features.parts import Dense, Events, View
from smt.rerank.features.words import ngrams_of
from smt.templates import Term
from smt.trees import Trees

NEIGHBOURS = [
    "lemma",
    "lemma[-1] lemma",
    "class[-1] class",
    "lemma[-1] class",
    "class[-1] lemma",
    "class[-1] class agreement[-1]",
    "lemma[-1] case",
    "lemma[-1] class case",
]
#: Words that govern or agree are often apart: a preposition and its noun, a subject and its verb.
AT_A_DISTANCE = [
    "class[-2] class[-1] class",
    "class[-2] class[-1] class agreement[-2]",
    "class[inflected] class agreement[inflected]",
    "lemma[governor] class case",
    "class[verb] class agreement[verb]",
    "class[verb] negation[verb] class case",
]
NOUNS_AND_VERBS = [
    "class class[next_noun] agreement[next_noun]",
    "class[noun] case[noun] class agreement[noun]",
    "lemma[verb] case",
    "class case class[next_verb] agreement[next_verb]",
]


def _agreement_name(code: int) -> str:
    """Name an agreement code: ``+number-case`` means agreement in number and a clash in case."""
    signs = (" +-?"[code >> 2 * at & 3] for at in range(len(AGREEING)))
    return "".join(sign + name for sign, name in zip(signs, AGREEING) if sign != " ") or "none"


_AGREEMENT_NAMES = list(map(_agreement_name, range(4 ** len(AGREEING))))


def morph(view: View) -> Iterator[Events]:
    names = view.symbols.hash(_AGREEMENT_NAMES)

    def column(term: Term) -> Array:
        if term.fact != "agreement":
            return view.column(term)
        return names[agreement(view.column(term._replace(fact="grammar")), view["grammar"][:-1])]

    view.links["inflected"] = view.before(view["grammar"] != 0)
    for kind in ("noun", "verb"):
        view.links[kind] = view.before(view[f"is_{kind}"])
        view.links[f"next_{kind}"] = view.after(view[f"is_{kind}"])
    view.links["governor"] = view.before(view["is_verb"] | view["is_preposition"])
    view.facts["negation"] = view.has("lemma", *ALL_WORDS.negation)[view.follow("-1")]
    for templates in (NEIGHBOURS, AT_A_DISTANCE, NOUNS_AND_VERBS):
        yield view.at_each_token(templates, column)


#: `CLASHES` in each of the four categories of an agreement.
_CLASH_BITS = CLASHES * 0b01010101


def sequence(view: View, column: str) -> Iterator[Events]:
    yield view.at_each_token(ngrams_of(column))
    yield view.at_each_token([f"word {column}"])


def pos(view: View) -> Iterator[Events | Dense]:
    """Yield tag n-grams, and the tagger's score, which acts as a language model over tags."""
    yield from sequence(view, "tag")
    if view.readings is not None and view.readings.scores is not None:
        yield Dense(["the tagger's score"], view.readings.scores[None])


def _count_with_length(view: View, is_counted: Array) -> Iterator[Events]:
    _, offsets = view.chosen_words(is_counted)
    columns = {"length": view.lists.hypotheses.lengths, "count": np.diff(offsets)}
    yield Events.of(np.arange(len(offsets)), ["length count"], columns)


def vn(view: View) -> Iterator[Events]:
    """Yield one feature per hypothesis, which pairs its length with its number of verbs."""
    return _count_with_length(view, view["is_verb"])


def dn(view: View) -> Iterator[Events]:
    """Yield one feature per hypothesis, which pairs its length with its number of determiners."""
    is_listed = view.has("lemma", *ALL_WORDS.determiners) | view.has("word", *ALL_WORDS.possessives)
    return _count_with_length(view, view["is_determiner"] | (is_listed & (view["grammar"] != 0)))


def _class_counts(view: View) -> tuple[Array, Array]:
    """Return the word classes, and each class' count in each hypothesis."""
    assert view.readings is not None
    classes, class_of_tag = np.unique(view.readings.table["class"], return_inverse=True)
    owners = owners_of(view.lists.hypotheses.offsets).astype(np.int64)
    cells = owners * len(classes) + class_of_tag[view.readings.rows]
    counts = np.bincount(cells, minlength=len(view.lists.totals) * len(classes))
    return classes, counts.reshape(-1, len(classes))


def allnum(view: View) -> Iterator[Events]:
    """Yield a feature (length, word class, count) for each word class that a hypothesis has.

    One more feature, the length alone, stands in for all the classes whose count is 0.
    """
    classes, counts = _class_counts(view)
    owners, present = np.nonzero(counts)
    lengths, everyone = view.lists.hypotheses.lengths, np.arange(len(counts) + 1)
    columns = {
        "length": lengths[owners],
        "class": classes[present],
        "count": counts[owners, present],
    }
    yield Events.of(np.searchsorted(owners, everyone), ["length class count"], columns)
    yield Events(everyone, ["length"], lambda _: lengths)


def noall(view: View) -> Iterator[Events]:
    """Yield a feature for each word class that a hypothesis lacks but another in its list has."""
    classes, counts = _class_counts(view)
    offsets = view.lists.offsets
    is_in_list = np.add.reduceat(counts, offsets[:-1]) > 0
    owners, absent = np.nonzero((counts == 0) & is_in_list[owners_of(offsets)])
    spans = np.searchsorted(owners, np.arange(len(counts) + 1))
    yield Events(spans, ["absent"], lambda _: classes[absent])


def verbagr(view: View) -> Iterator[Events]:
    """Yield whether the nearest verbs on both sides of each coordinating conjunction agree."""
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
    """Yield n-grams of chunk (shallow parse) tags, and each word with its chunk tag."""
    _add_chunks(view)
    yield from sequence(view, "chunk")
    yield _failures(view)


def seq_c(view: View) -> Iterator[Events]:
    """Yield n-grams of (part-of-speech tag, chunk tag) pairs, and each word with its pair."""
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
    """Yield the context-free rule of each phrase."""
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
    """Yield each dependency between a phrase's head and another of its children."""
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
    """Return the offsets that divide events among the hypotheses.

    ``tokens`` has the token index of each event. The events must be in order of hypothesis.
    """
    return offsets_of(
        np.bincount(owners_at(view.offsets, tokens), minlength=len(view.lists.totals))
    )
