"""Tags as labels for the sequence learner: what they have in common, and their edge features."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from features.hashing import INTERACTION_PRIME, hash_names
from features.kernels import Array
from learners.structured.sequence import Labels
from smt.corpus import MISSING
from smt.morphology import WITH_FEATS, Tag, agreement, grammar_table, parse_tag
from smt.morphology.feats import format_feats, parse_feats
from smt.tagging.tagset import FEW_TAGS, Tagset

#: Each costs a weight in every context's row. More did not help.
_MOST_ATTRIBUTES, _MOST_UNIVERSAL_ATTRIBUTES = 47, 111
_MOST_EDGE_CLASSES = 500
#: What edges see of a tag, its word class first.
_Views: TypeAlias = tuple[str, ...]
_EDGE_FEATS = ("Case", "Gender", "Number", "Person", "VerbForm")
_FIELD = re.compile(r"[^:|+,;]+")


def labels_for(tagset: Tagset, counts: Array) -> Labels:
    """``counts`` says how often the corpus has each full tag."""
    tags = tagset.described
    if tagset.is_positional:
        parsed = list(map(parse_tag, tags))
        attributes = commonest_attributes(list(map(_positional_attributes, parsed)), counts)
        return Labels.of(attributes, *_positional_edges(parsed))
    if len(tags) <= FEW_TAGS:
        return Labels.plain(len(tags))
    names, views = (_of_feats if len(tagset.columns) > 1 else _of_fields)(tagset)
    classes, places = _edge_classes(views, counts)
    edges = [_pairs(f"view {at}", column) for at, column in enumerate(zip(*classes))]
    if len(tagset.columns) > 1:
        edges[:2] = _agreement_edges([view[1] or view[0] for view in classes])
    attributes = commonest_attributes(names, counts, _MOST_UNIVERSAL_ATTRIBUTES)
    return Labels.of(attributes, np.stack(edges, axis=2), places)


def _fields(tag: str, is_lettered: bool) -> list[str]:
    """The word class, and then the categories."""
    if is_lettered:
        return [tag[:2], *(f"{at} {letter}" for at, letter in enumerate(tag) if letter != "-")]
    return [*dict.fromkeys(_FIELD.findall(tag))] or [tag]


def _fields_of_tags(tagset: Tagset) -> list[list[str]]:
    """Long tags of one length, as Prague's are, have a letter for each field."""
    sizes = Counter(map(len, tagset.tags))
    is_lettered = not tagset.is_coarse and sizes.most_common(1)[0][1] > 0.9 * len(tagset)
    return [_fields(tag, is_lettered) for tag in tagset.tags]


def _of_fields(tagset: Tagset) -> tuple[list[list[str]], list[_Views]]:
    """The attributes and the views of tags that say nothing but by their spelling."""
    pairs = list(zip(tagset.tags, _fields_of_tags(tagset)))
    views: list[_Views] = [
        (own[0], tag, *("".join(own[at : at + 1]) for at in (1, 2, 3))) for tag, own in pairs
    ]
    return [[*dict.fromkeys([tag, *own])] for tag, own in pairs], views


def _of_feats(tagset: Tagset) -> tuple[list[list[str]], list[_Views]]:
    """Edges see the class, the categories that agree, a verb's form, and XPOS if that is coarse."""
    names: list[list[str]] = []
    views: list[_Views] = []
    uses_tags = tagset.is_coarse or "feats" not in tagset.columns
    for at, fields in enumerate(_fields_of_tags(tagset)):
        word_class, _, feats = tagset.described[at].partition(WITH_FEATS)
        own = [f"tag {it}" for it in fields if uses_tags]
        names.append([*dict.fromkeys([word_class, *sorted(tagset.parts[at] - {MISSING}), *own])])
        core = {name: it for name, it in parse_feats(feats).items() if name in _EDGE_FEATS}
        kind = f"{word_class} {core.get('VerbForm')} {tagset.tags[at] * uses_tags}"
        views.append((word_class, word_class + WITH_FEATS + format_feats(core), kind))
    return names, views


def _edge_classes(views: list[_Views], counts: Array) -> tuple[list[_Views], list[int]]:
    """Edges take room for each pair of classes, so rare views keep only their word class."""
    common = _commonest([[view] for view in views], counts, _MOST_EDGE_CLASSES)
    classes = _commonest([view[:1] for view in views], counts, _MOST_EDGE_CLASSES // 4)
    blanks = ("",) * (len(views[0]) - 1)
    views = [it if it in common else (it[0] * (it[0] in classes), *blanks) for it in views]
    numbers = {view: at for at, view in enumerate(dict.fromkeys(views))}
    return list(numbers), [numbers[view] for view in views]


def _commonest(names: Sequence[Sequence[Any]], counts: Array, most: int) -> dict[Any, int]:
    tally: Counter[Any] = Counter()
    for each, count in zip(names, counts.tolist()):
        tally.update(dict.fromkeys(each, count))
    return {name: at for at, (name, _) in enumerate(tally.most_common(most))}


def commonest_attributes(
    names: list[list[str]], counts: Array, most: int = _MOST_ATTRIBUTES
) -> list[list[int]]:
    """Each tag's attributes as numbers, without those too rare to earn a place in every row."""
    numbers = _commonest(names, counts, most)
    return [[numbers[name] for name in each if name in numbers] for each in names]


def _positional_attributes(tag: Tag) -> list[str]:
    return [tag.word_class, *filter(None, (tag.number, tag.case, tag.gender, tag.aspect))]


def _positional_edges(tags: list[Tag]) -> tuple[Array, list[int]]:
    """Edges see only the class and the categories that agree, which leaves a third of the tags."""
    cores = [Tag(*tag[:5]) for tag in tags]
    numbers = {core: at for at, core in enumerate(dict.fromkeys(cores))}
    edges = _agreement_edges([":".join(core) for core in numbers])
    return np.stack(edges, axis=2), [numbers[core] for core in cores]


def _agreement_edges(tags: list[str]) -> list[Array]:
    grammars, classes = grammar_table(tags), [parse_tag(tag).word_class for tag in tags]
    agreements = agreement(grammars[:, None], grammars).astype(np.uint32)
    cases = [name + parse_tag(tag).case for name, tag in zip(classes, tags)]
    return [
        _pairs("cases", cases),
        _pairs("cases and agreement", cases) + agreements,
        _pairs("agreement", classes) + agreements,
        _pairs("tags", tags),
    ]


def _pairs(name: str, views: Sequence[str]) -> Array:
    """A hash for each pair of a left and a right view."""
    left = hash_names(f"{name} {view}" for view in views)
    return left[:, None] * np.uint32(INTERACTION_PRIME) ^ hash_names(views)
