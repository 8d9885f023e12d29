"""The accuracy of `smt.inflect` on the noun phrases and names of a Polish treebank.

    python -m bench.phrases TREEBANK

The treebank's tags put each phrase in the nominative, and `smt.inflect` must restore it.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import smt
from features.errors import InputError
from smt.corpus import read_corpus
from smt.corpus.surface import gap_after
from smt.morphology import Dictionary, Tag, parse_tag
from smt.morphology.spelling import cased_like, shared_length

_COLUMNS = ("form", "lemma", "upos", "xpos", "head", "deprel", "misc")
_AGREEING = ("amod", "det", "flat", "appos", "acl")
_LONGEST = 8


class Node(NamedTuple):
    place: int
    form: str
    lemma: str
    upos: str
    tag: Tag
    relation: str
    gap: str
    children: list[Node]

    def subtree(self) -> list[Node]:
        return [self, *(node for child in self.children for node in child.subtree())]

    def has(self, *relations: str) -> bool:
        return self.relation.startswith(relations)


def _sentences(path: str) -> Iterator[list[Node]]:
    corpus = read_corpus(path)
    for columns in zip(*map(corpus.sentences, _COLUMNS)):
        nodes = []
        for at, (form, lemma, upos, tag, _, relation, misc) in enumerate(zip(*columns)):
            form = form.lower() if not at and lemma.islower() else form
            nodes.append(Node(at, form, lemma, upos, parse_tag(tag), relation, gap_after(misc), []))
        for node, head in zip(nodes, map(int, columns[4])):
            if head:
                nodes[head - 1].children.append(node)
        yield nodes


def _phrase_of(head: Node) -> list[Node]:
    """Return a noun with its modifiers and complements, or nothing if they are no plain phrase."""
    is_noun = head.upos in ("NOUN", "PROPN") and head.tag.word_class in ("subst", "ger")
    if not is_noun or head.tag.case == "nom" or head.has("flat", "fixed", "appos"):
        return []
    nodes = [head]
    for child in head.children:
        if child.has("nummod", "det:num", "cop"):
            return []
        is_participle = child.relation == "acl" and child.tag.word_class in ("ppas", "pact")
        is_beside = child.has("appos") and abs(child.place - head.place) == 1
        if child.has("amod", "det", "nmod", "flat") or is_participle or is_beside:
            nodes += child.subtree()
    nodes.sort(key=lambda node: node.place)
    is_whole = nodes[-1].place - nodes[0].place + 1 == len(nodes) <= _LONGEST
    is_odd = "PUNCT" in (nodes[0].upos, nodes[-1].upos) or any(
        (node.upos == "PUNCT" and node.form != "-")
        or (node.form[1:].isupper() and node.lemma.islower())
        or node.lemma == "który"
        for node in nodes
    )
    return nodes if is_whole and not is_odd else []


def _agreeing(node: Node, case: str) -> Iterator[Node]:
    yield node
    for child in node.children:
        is_linked = child.has(*_AGREEING, "conj") and child.tag.word_class != "ppron3"
        has_preposition = any(other.has("case") for other in child.children)
        if is_linked and not has_preposition and child.tag.case in (case, ""):
            yield from _agreeing(child, case)


def _nominative(node: Node, dictionary: Dictionary) -> str | None:
    if not node.tag.case or not node.form.replace("-", "").isalpha() or node.form.isupper():
        return node.lemma if node.tag.word_class == "subst" else node.form
    if node.tag[:2] == ("subst", "sg"):
        return cased_like(node.form, node.lemma.lower())
    wanted = node.tag._replace(case="nom", rest="")
    forms = [
        (bool(form.qualifiers), -shared_length(form.text.lower(), node.form.lower()), form.text)
        for lemma in (node.lemma, node.lemma.lower())
        for form in dictionary.paradigm(lemma)
        if wanted in (parse_tag(tag)._replace(rest="") for tag in form.tags)
    ]
    return cased_like(node.form, min(forms, key=lambda one: one[:2])[2].lower()) if forms else None


def phrases(path: str) -> Iterator[tuple[str, str, str, str]]:
    """Yield each phrase's kind, its nominative, its case, and its form in that case."""
    dictionary = Dictionary("morfeusz")
    for head in (node for sentence in _sentences(path) for node in sentence):
        nodes = _phrase_of(head)
        places = [node.place for node in nodes]
        members = [node for node in _agreeing(head, head.tag.case) if node.place in places]
        changed = {node.place: _nominative(node, dictionary) for node in members}
        if nodes and all(changed.values()):
            given = "".join(f"{changed.get(node.place, node.form)}{node.gap}" for node in nodes)
            gold = "".join(node.form + node.gap for node in nodes)
            is_name = any(node.upos == "PROPN" for node in members)
            kind = "names" if is_name else "several words" if len(nodes) > 1 else "one noun"
            yield kind, given.strip(), head.tag.case, gold.strip()


def scores(path: str) -> dict[str, Counter[str]]:
    """Return, by kind, how many distinct phrases there are, and how many had each outcome."""
    counts = {kind: Counter[str]() for kind in ("one noun", "several words", "names", "all")}
    for kind, given, case, gold in set(phrases(path)):
        doubts: list[InputError] = []
        is_right = smt.inflect(given, case, report=doubts.append) == gold
        outcome = {"right": is_right, "warned": doubts, "silently wrong": not (is_right or doubts)}
        for name in kind, "all":
            counts[name].update(["phrases", *filter(outcome.get, outcome)])
    return counts


def main(path: str) -> None:
    for kind, counts in scores(path).items():
        total = counts.pop("phrases", 0)
        print(
            kind,
            total,
            *(f"{name} {counts[name] / total:.1%}" for name in sorted(counts)),
            sep="; ",
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
