"""Phrase structure as flat arrays, from dependency trees or from bracketed ones."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.kernels import Array
from features.spans import owners_of
from smt.languages import ALL_CLASSES
from smt.morphology import class_of

NO_PARENT = -1

#: The word classes that head each kind of phrase.
_HEADED_BY = {
    "NP": ALL_CLASSES.noun,
    "VP": ALL_CLASSES.verb,
    "ADJP": ALL_CLASSES.adjective,
    "ADVP": ALL_CLASSES.adverb,
    "PP": ALL_CLASSES.preposition,
    "QP": ALL_CLASSES.numeral,
}
_PHRASE_OF = {name: phrase for phrase, names in _HEADED_BY.items() for name in names}


class Trees(NamedTuple):
    """Nodes: first one for each word, then the phrases, sentence by sentence.

    >>> heads, tags, offsets = np.array([2, 0]), np.array([0, 1]), np.array([0, 2])
    >>> trees = from_dependencies(heads, tags, ["DT", "NN"], offsets, np.array([True]))
    >>> trees.bracketed(["the", "sky"], offsets)
    ['(NP (DT the) (NN sky))']
    """

    names: list[str]
    labels: Array  # Per node, into `names`.
    parents: Array  # Per node.
    anchors: Array  # Per node, its head word.
    is_parsed: Array  # Per sentence. The words of the others have no parents.

    def families(self) -> tuple[Array, Array, Array]:
        """The phrases, all their children from left to right, and each phrase's span of those."""
        nodes = np.flatnonzero(self.parents != NO_PARENT)
        children = nodes[np.argsort(self.parents[nodes] * len(self.parents) + self.anchors[nodes])]
        parents = self.parents[children]
        starts = np.flatnonzero(np.diff(parents, prepend=NO_PARENT))
        return parents[starts], children, np.append(starts, len(children))

    def chunks(self, word_count: int) -> tuple[list[str], Array]:
        """Chunk labels such as ``NP-b``, and each word's place among them.

        A word's chunk is the lowest phrase above it, which it begins (b) or continues (c).
        """
        phrases = self.parents[:word_count]
        continues = np.append(False, phrases[1:] == phrases[:-1])[:word_count]
        names = [*(f"{name}-{mark}" for name in self.names for mark in "bc"), "O"]
        labels = 2 * self.labels[phrases] + continues
        return names, np.where(phrases == NO_PARENT, len(names) - 1, labels)

    def bracketed(self, forms: list[str], offsets: Array) -> list[str]:
        """A line for each sentence, which is empty if it has no parse."""
        phrases, children, spans = (part.tolist() for part in self.families())
        below = {phrase: children[at:end] for phrase, at, end in zip(phrases, spans, spans[1:])}
        labels = [f" ({_bracket_free(name)}" for name in self.names]
        tops = [phrase for phrase in phrases if self.parents[phrase] == NO_PARENT]
        lines: list[list[str]] = [[] for _ in self.is_parsed]
        for top, owner in zip(tops, owners_of(offsets)[self.anchors[tops]]):
            pending = [top]
            while pending:
                if (node := pending.pop()) == NO_PARENT:
                    lines[owner].append(")")
                elif node in below:
                    lines[owner].append(labels[self.labels[node]])
                    pending += [NO_PARENT, *reversed(below[node])]
                else:
                    word = _bracket_free(forms[node])
                    lines[owner].append(f"{labels[self.labels[node]]} {word})")
        return ["".join(line).lstrip() for line in lines]


class Annotation(NamedTuple):
    """What `read_trees` found."""

    tags: list[str]  # Per word.
    lemmas: list[str]  # Per word; "_" where there is none.
    trees: Trees
    forms: list[str]
    offsets: Array  # Of each sentence's words.


def _bracket_free(text: str) -> str:
    return text.replace("(", "-LRB-").replace(")", "-RRB-").replace(" ", "_")


def from_dependencies(
    heads: Array, tags: Array, tag_names: list[str], offsets: Array, is_parsed: Array
) -> Trees:
    """Each head with its dependents is a phrase, named after its class; so is a lone root.

    ``heads`` count from 1 in each sentence, with 0 for the root, as in CoNLL-U.
    """
    class_names = list(map(class_of, tag_names))
    count, owners = len(heads), owners_of(offsets)
    words, in_tree = np.arange(count), is_parsed[owners]
    is_dependent = in_tree & (heads > 0)
    governors = (offsets[owners] + heads - 1)[is_dependent]
    has_phrase = in_tree & (heads == 0)
    has_phrase[governors] = True
    above = np.full(count, NO_PARENT)
    above[is_dependent] = count + governors
    over_words = np.where(has_phrase, count + words, above)
    return Trees(
        [*class_names, *(_PHRASE_OF.get(name, f"{name}_P") for name in class_names)],
        np.concatenate([tags, tags + len(class_names)]),
        np.append(over_words, np.where(has_phrase, above, NO_PARENT)),
        np.concatenate([words, words]),
        is_parsed,
    )
