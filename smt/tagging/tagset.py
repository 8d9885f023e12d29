"""Tags as labels for the sequence learner: what they have in common, and their edge features."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from features.hashing import INTERACTION_PRIME, hash_names
from features.kernels import Array
from learners.structured.sequence import Labels
from smt.morphology import Tag, agreement, class_of, grammar_table, parse_tag

#: With up to this many tags, a rare word may have any of them.
FEW_TAGS = 63
#: Each costs a weight in every context's row. More did not help.
_MOST_ATTRIBUTES = 47
_FIELD = re.compile(r"[^:|+,;]+")


def labels_for(tags: Sequence[str], counts: Array, is_positional: bool) -> Labels:
    if is_positional:
        parsed = list(map(parse_tag, tags))
        attributes = _commonest(list(map(_positional_attributes, parsed)), counts)
        return Labels.of(attributes, *_positional_edges(parsed))
    if len(tags) <= FEW_TAGS:
        return Labels.plain(len(tags))
    fields = [[*dict.fromkeys([tag, *_FIELD.findall(tag)])] for tag in tags]
    edges = [_pairs("tags", tags), _pairs("classes", list(map(class_of, tags)))]
    for at in (2, 3, 4):
        edges.append(_pairs(f"field {at}", ["".join(each[at : at + 1]) for each in fields]))
    return Labels.of(_commonest(fields, counts), np.stack(edges, axis=2))


def _commonest(names: list[list[str]], counts: Array) -> list[list[int]]:
    """Each tag's attributes as numbers, without those too rare to earn a place in every row."""
    tally: Counter[str] = Counter()
    for each, count in zip(names, counts.tolist()):
        tally.update(dict.fromkeys(each, count))
    numbers = {name: at for at, (name, _) in enumerate(tally.most_common(_MOST_ATTRIBUTES))}
    return [[numbers[name] for name in each if name in numbers] for each in names]


def _positional_attributes(tag: Tag) -> list[str]:
    return [tag.word_class, *filter(None, (tag.number, tag.case, tag.gender, tag.aspect))]


def _positional_edges(tags: list[Tag]) -> tuple[Array, list[int]]:
    """Edges see only the class and the categories that agree, which leaves a third of the tags."""
    cores = [Tag(*tag[:5]) for tag in tags]
    numbers = {core: at for at, core in enumerate(dict.fromkeys(cores))}
    whole = [":".join(core) for core in numbers]
    grammars = grammar_table(whole)
    agreements = agreement(grammars[:, None], grammars).astype(np.uint32)
    classes = [core.word_class for core in numbers]
    cases = [core.word_class + core.case for core in numbers]
    edges = [
        _pairs("cases", cases),
        _pairs("cases and agreement", cases) + agreements,
        _pairs("agreement", classes) + agreements,
        _pairs("tags", whole),
    ]
    return np.stack(edges, axis=2), [numbers[core] for core in cores]


def _pairs(name: str, views: Sequence[str]) -> Array:
    """A hash for each pair of a left and a right view."""
    left = hash_names(f"{name} {view}" for view in views)
    return left[:, None] * np.uint32(INTERACTION_PRIME) ^ hash_names(views)
