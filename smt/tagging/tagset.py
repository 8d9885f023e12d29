"""This module describes the *full tags* that a tagger chooses among.

A full tag has a value for every column that the tagger learns, of XPOS, UPOS and FEATS. It is one
string, with tabs between its values. The first value is the *tag*: XPOS if the corpus has that, and
otherwise UPOS.

`labels_for` describes the full tags to the sequence learner. Tags share weights through their
*attributes*, such as a case. *Edge features* score two adjacent tags, from parts of each tag that
are called its *views*. Tags with the same views form an *edge class*.
"""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeAlias, TypeVar

import numpy as np

from features.errors import InputError
from features.hashing import INTERACTION_PRIME, hash_names
from features.kernels import Array
from learners.structured.sequence import Labels
from smt.corpus import MISSING, Corpus
from smt.corpus.corpus import UNKNOWN
from smt.morphology import GLUE, WITH_FEATS, Tag, agreement, class_of, grammar_table, parse_tag
from smt.morphology.tags import format_feats, parse_feats
from smt.text.vocabulary import Coded, coded

TAG_COLUMNS = ("xpos", "upos", "feats")
#: With up to this many tags, a rare word may have any of them.
FEW_TAGS = 63
_BETWEEN = "\t"
#: A word inherits these FEATS from a clitic that is joined to it.
_FROM_CLITICS = ("Number", "Person")


def full_tags(corpus: Corpus, columns: Sequence[str]) -> list[str]:
    """Return each token's full tag, or `MISSING` if the token has no value in any column."""
    empty, rows = _BETWEEN.join([MISSING] * len(columns)), zip(*map(corpus.__getitem__, columns))
    joined = list(map(_BETWEEN.join, rows))
    return list(map({empty: MISSING}.get, joined, joined))


def unknown_tag(columns: Sequence[str]) -> str:
    """Return the full tag that the unigram tagger gives an unknown word.

    Its first column is ``<UNK>``. Of the other ``columns``, UPOS is ``X`` and FEATS is ``_``.
    """
    return _BETWEEN.join([UNKNOWN, *("X" if name == "upos" else MISSING for name in columns[1:])])


def tag_of(full_tag: str) -> str:
    return full_tag.partition(_BETWEEN)[0]


def glued(stem: str, clitic: str, columns: Sequence[str]) -> str:
    """Return the full tag of a whole word, from the full tags of its stem and its clitic."""
    values, clitic_values = (dict(zip(columns, tag.split(_BETWEEN))) for tag in (stem, clitic))
    values[columns[0]] += GLUE + tag_of(clitic)
    if "feats" in values:
        added = parse_feats(clitic_values.get("feats", MISSING))
        added = {name: added[name] for name in _FROM_CLITICS if name in added}
        values["feats"] = format_feats(added | parse_feats(values["feats"]))
    return _BETWEEN.join(values.values())


class Tagset:
    """A `Tagset` lists the full tags that a tagger can give.

    Each of the ``names`` is a full tag: a value for each of the ``columns``, joined by tabs.
    ``is_positional`` says that XPOS spells out the word class and categories, as ``subst:sg:nom:f``
    does.

    >>> tagset = Tagset(["NNS\\tNOUN\\tNumber=Plur"], TAG_COLUMNS, is_positional=False)
    >>> tagset.tags, tagset.fine_class(0)
    (['NNS'], 'NOUN NNS')
    """

    def __init__(self, names: list[str], columns: Sequence[str], is_positional: bool) -> None:
        self.names, self.columns, self.is_positional = names, tuple(columns), is_positional
        rows = [name.split(_BETWEEN) for name in names]
        if {*map(len, rows)} != {len(columns)} or not {*columns} <= {*TAG_COLUMNS}:
            raise InputError("the model's tags are malformed")
        #: For each column, the value of each full tag.
        self.values: dict[str, Coded] = dict(zip(columns, map(coded, map(list, zip(*rows)))))
        self.tags = [row[0] for row in rows]
        self.distinct_tags = list(self.values[columns[0]].names)
        #: Whether the tags are mere word classes, as Penn's are.
        self.is_coarse = len(self.distinct_tags) <= FEW_TAGS
        #: Each full tag as `smt.morphology.parse_tag` and `class_of` read it.
        self.described = self.tags
        if len(columns) > 1 and not is_positional:
            self.described = [_described(dict(zip(columns, row))) for row in rows]

    def __len__(self) -> int:
        return len(self.names)

    def column(self, name: str, ids: Array) -> Coded:
        """Return the values that the full tags ``ids`` have in the column ``name``."""
        return Coded(self.values[name].names, self.values[name].ids[ids])

    def fine_class(self, at: int) -> str:
        """Return the word class of full tag number ``at``, followed by its XPOS, as in "NOUN NNS".

        XPOS is added only if it refines the class and the tagset is small, as Penn's is.
        """
        word_class, tag = class_of(self.described[at]), self.tags[at]
        is_finer = self.is_coarse and self.described[at] != tag != word_class
        return f"{word_class} {tag}" if is_finer else word_class

    @functools.cached_property
    def parts(self) -> list[frozenset[str]]:
        """Return each full tag's UPOS and FEATS as a set, such as ``{"NOUN", "Number=Plur"}``.

        The first column is left out, so a tagset without XPOS gives only FEATS.
        """
        return [frozenset(name.replace(_BETWEEN, "|").split("|")[1:]) for name in self.names]

    def completed(self, tags: Iterable[str]) -> list[str]:
        """Add UPOS and FEATS to XPOS ``tags`` that the tagset lacks, such as ``subst:pl:voc:n``.

        The added values are adapted from the known full tag whose XPOS is the most similar.
        """
        if len(self.columns) == 1:
            return list(tags)
        complete = functools.cache(self._complete)
        glue = functools.partial(glued, columns=self.columns)
        return [functools.reduce(glue, map(complete, tag.split(GLUE))) for tag in tags]

    def _complete(self, tag: str) -> str:
        fields = set(tag.split(":"))

        def closeness(at: int) -> tuple[bool, int, int]:
            known = self.tags[at]
            return (
                class_of(known) == class_of(tag),
                -len(fields ^ {*known.split(":")}),
                -len(self.parts[at]),
            )

        nearest = max(range(len(self)), key=closeness)
        values = dict(zip(self.columns, [tag, *self.names[nearest].split(_BETWEEN)[1:]]))
        if "feats" in values:
            nearest_fields = set(self.tags[nearest].split(":"))
            items = set(values["feats"].split("|"))
            items = items.difference(*map(self._implied, nearest_fields - fields))
            items = items.union(*map(self._implied, sorted(fields - nearest_fields)))
            values["feats"] = format_feats(parse_feats("|".join(sorted(items))))
        return _BETWEEN.join(values.values())

    def _implied(self, field: str) -> set[str]:
        """Return the FEATS that a field of XPOS implies, as ``pl`` implies ``Number=Plur``.

        An item of FEATS counts if over 80% of the full tags with this field have it, and under 55%
        of the other full tags do.
        """
        having, counts = self._by_field
        total, item_counts = having[field], counts.get(field, Counter())
        return {
            item
            for item, times in item_counts.items()
            if "=" in item
            and times > 0.8 * total
            and counts[""][item] - times < 0.55 * (len(self) - total)
        }

    @functools.cached_property
    def _by_field(self) -> tuple[Counter[str], dict[str, Counter[str]]]:
        having: Counter[str] = Counter()
        counts: dict[str, Counter[str]] = {}
        for tag, parts in zip(self.tags, self.parts):
            for field in {"", *tag.split(":")}:
                having[field] += 1
                counts.setdefault(field, Counter()).update(parts)
        return having, counts


def _described(values: dict[str, str]) -> str:
    word_class = values.get("upos") or class_of(values["xpos"])
    return word_class + WITH_FEATS + values.get("feats", MISSING)


#: Each attribute costs a weight in every context's row. More attributes did not help.
_MOST_ATTRIBUTES, _MOST_UNIVERSAL_ATTRIBUTES = 47, 111
_MOST_EDGE_CLASSES = 500
#: A tag's views are the parts of it that edge features see. The word class comes first.
_Views: TypeAlias = tuple[str, ...]
_Name = TypeVar("_Name", bound=Hashable)
_EDGE_FEATS = ("Case", "Gender", "Number", "Person", "VerbForm")
_FIELD = re.compile(r"[^:|+,;]+")


def labels_for(tagset: Tagset, counts: Array) -> Labels:
    """Return the full tags as the sequence learner's `Labels`, with attributes and edge features.

    ``counts`` has each full tag's count in the corpus.
    """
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
    """Split a tag into its word class and categories: by letter if ``is_lettered`` is true."""
    if is_lettered:
        return [tag[:2], *(f"{at} {letter}" for at, letter in enumerate(tag) if letter != "-")]
    return [*dict.fromkeys(_FIELD.findall(tag))] or [tag]


def _fields_of_tags(tagset: Tagset) -> list[list[str]]:
    """Split every tag into its word class and categories, with `_fields`.

    If the tags are many and nearly all of one length, as in the Prague tagset, each letter is a
    category. Otherwise tags are split at separators such as ``:``.
    """
    sizes = Counter(map(len, tagset.tags))
    is_lettered = not tagset.is_coarse and sizes.most_common(1)[0][1] > 0.9 * len(tagset)
    return [_fields(tag, is_lettered) for tag in tagset.tags]


def _of_fields(tagset: Tagset) -> tuple[list[list[str]], list[_Views]]:
    """Return each tag's *attributes* and *views*, for a tagset with only one column.

    Attributes let tags share weights: they are the whole tag and its fields. Views are what is
    compared between adjacent tags: the word class, the whole tag and the first three categories.
    """
    pairs = list(zip(tagset.tags, _fields_of_tags(tagset)))
    views: list[_Views] = [
        (fields[0], tag, *("".join(fields[at : at + 1]) for at in (1, 2, 3)))
        for tag, fields in pairs
    ]
    return [[*dict.fromkeys([tag, *fields])] for tag, fields in pairs], views


def _of_feats(tagset: Tagset) -> tuple[list[list[str]], list[_Views]]:
    """Return each full tag's *attributes* and *views*, for a tagset with several columns.

    Attributes let tags share weights: they are the word class, UPOS and FEATS. Views are what is
    compared between adjacent tags: the word class and a few FEATS, such as the case. XPOS joins
    both if it has few values, or if there are no FEATS.
    """
    names: list[list[str]] = []
    views: list[_Views] = []
    uses_tags = tagset.is_coarse or "feats" not in tagset.columns
    for at, fields in enumerate(_fields_of_tags(tagset)):
        word_class, _, feats = tagset.described[at].partition(WITH_FEATS)
        from_tag = [f"tag {field}" for field in fields if uses_tags]
        names.append(
            [*dict.fromkeys([word_class, *sorted(tagset.parts[at] - {MISSING}), *from_tag])]
        )
        core = {name: value for name, value in parse_feats(feats).items() if name in _EDGE_FEATS}
        kind = f"{word_class} {core.get('VerbForm')} {tagset.tags[at] * uses_tags}"
        views.append((word_class, word_class + WITH_FEATS + format_feats(core), kind))
    return names, views


def _edge_classes(views: list[_Views], counts: Array) -> tuple[list[_Views], list[int]]:
    """Group the tags that look the same to the features of adjacent tags, to save memory.

    ``views`` has the parts of each tag that those features read. Return each group's parts, and
    each tag's group number. Rare tags are grouped by their word class alone.
    """
    common = _commonest([[view] for view in views], counts, _MOST_EDGE_CLASSES)
    classes = _commonest([view[:1] for view in views], counts, _MOST_EDGE_CLASSES // 4)
    blanks = ("",) * (len(views[0]) - 1)
    views = [
        view if view in common else (view[0] * (view[0] in classes), *blanks) for view in views
    ]
    numbers = {view: at for at, view in enumerate(dict.fromkeys(views))}
    return list(numbers), [numbers[view] for view in views]


def _commonest(names: Sequence[Sequence[_Name]], counts: Array, most: int) -> dict[_Name, int]:
    tally: Counter[_Name] = Counter()
    for tag_names, count in zip(names, counts.tolist()):
        tally.update(dict.fromkeys(tag_names, count))
    return {name: at for at, (name, _) in enumerate(tally.most_common(most))}


def commonest_attributes(
    names: list[list[str]], counts: Array, most: int = _MOST_ATTRIBUTES
) -> list[list[int]]:
    """Return a list of attribute ids for each tag, leaving out the rare attributes.

    ``names`` lists each tag's attributes, such as its case, and ``counts`` has each tag's count.
    ``most`` is the number of distinct attributes to keep.
    """
    numbers = _commonest(names, counts, most)
    return [[numbers[name] for name in tag_names if name in numbers] for tag_names in names]


def _positional_attributes(tag: Tag) -> list[str]:
    return [tag.word_class, *filter(None, (tag.number, tag.case, tag.gender, tag.aspect))]


def _positional_edges(tags: list[Tag]) -> tuple[Array, list[int]]:
    """Return the hashed features of adjacent tags as ``edges[left, right]``, and each tag's index.

    The features read only the word class, number, case, gender and person. Tags that are equal in
    these share an index, which keeps the table small.
    """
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
    """Return a matrix whose entry ``[i, j]`` hashes ``name``, ``views[i]`` and ``views[j]``."""
    left = hash_names(f"{name} {view}" for view in views)
    return left[:, None] * np.uint32(INTERACTION_PRIME) ^ hash_names(views)
