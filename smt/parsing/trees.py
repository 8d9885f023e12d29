"""Phrase structure as flat arrays, from dependency trees or from bracketed ones."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.kernels import Array
from smt.nbest.sentences import owners_of

NO_PARENT = -1


class Trees(NamedTuple):
    """Nodes: first one for each word of a chunk, then the phrases, hypothesis by hypothesis."""

    names: list[str]
    labels: Array  # Per node, into `names`.
    parents: Array  # Per node.
    anchors: Array  # Per node, its head word.
    is_parsed: Array  # Per hypothesis. The words of the others have no parents.

    def families(self) -> tuple[Array, Array, Array]:
        """The phrases, all their children from left to right, and each phrase's span of those."""
        nodes = np.flatnonzero(self.parents != NO_PARENT)
        children = nodes[np.argsort(self.parents[nodes] * len(self.parents) + self.anchors[nodes])]
        parents = self.parents[children]
        starts = np.flatnonzero(np.diff(parents, prepend=NO_PARENT))
        return parents[starts], children, np.append(starts, len(children))


def from_dependencies(
    heads: Array, tags: Array, tag_names: list[str], offsets: Array, is_parsed: Array
) -> Trees:
    """Each head with its dependents is a phrase, named after its class; so is a lone root.

    ``heads`` count from 1 in each hypothesis, with 0 for the root, as in CoNLL-U.
    """
    class_names = [tag.partition(":")[0] or tag for tag in tag_names]
    count, owners = len(heads), owners_of(offsets)
    words, in_tree = np.arange(count), is_parsed[owners]
    is_dependent = in_tree & (heads > 0)
    governors = (offsets[owners] + heads - 1)[is_dependent]
    has_phrase = in_tree & (heads == 0)
    has_phrase[governors] = True
    above = np.full(count, NO_PARENT)
    above[is_dependent] = count + governors
    return Trees(
        [*class_names, *(f"{name}P" for name in class_names)],
        np.concatenate([tags, tags + len(class_names)]),
        np.append(
            np.where(has_phrase, count + words, above), np.where(has_phrase, above, NO_PARENT)
        ),
        np.concatenate([words, words]),
        is_parsed,
    )
