"""What a tagger chooses among: *full tags*, each a value for every column that it learns.

A full tag is one string, with tabs between its values. The first value is the *tag*: XPOS if the
corpus has that, and otherwise UPOS.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Sequence

from features.errors import InputError
from features.kernels import Array
from smt.corpus import MISSING, Corpus
from smt.corpus.corpus import UNKNOWN
from smt.morphology import GLUE, WITH_FEATS, class_of
from smt.morphology.feats import format_feats, parse_feats
from smt.text.cells import Coded, coded

TAG_COLUMNS = ("xpos", "upos", "feats")
#: With up to this many tags, a rare word may have any of them.
FEW_TAGS = 63
_BETWEEN = "\t"
#: What a word has of the FEATS of a clitic that is joined to it.
_FROM_CLITICS = ("Number", "Person")


def full_tags(corpus: Corpus, columns: Sequence[str]) -> list[str]:
    """Each token's full tag, or `MISSING` if it has no value in any of the columns."""
    empty, rows = _BETWEEN.join([MISSING] * len(columns)), zip(*map(corpus.__getitem__, columns))
    joined = list(map(_BETWEEN.join, rows))
    return list(map({empty: MISSING}.get, joined, joined))


def unknown_tag(columns: Sequence[str]) -> str:
    """The full tag of a word of which nothing is known. As UPOS beside XPOS, that is ``X``."""
    return _BETWEEN.join([UNKNOWN, *("X" if name == "upos" else MISSING for name in columns[1:])])


def tag_of(full_tag: str) -> str:
    return full_tag.partition(_BETWEEN)[0]


def glued(stem: str, clitic: str, columns: Sequence[str]) -> str:
    """The full tag of a word, from those of its parts."""
    ours, theirs = (dict(zip(columns, it.split(_BETWEEN))) for it in (stem, clitic))
    ours[columns[0]] += GLUE + tag_of(clitic)
    if "feats" in ours:
        added = parse_feats(theirs.get("feats", MISSING))
        added = {name: added[name] for name in _FROM_CLITICS if name in added}
        ours["feats"] = format_feats(added | parse_feats(ours["feats"]))
    return _BETWEEN.join(ours.values())


class Tagset:
    """The ``names`` of full tags over some ``columns``.

    ``is_positional`` says that the tags themselves tell the word class and the categories.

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
        """The values of some full tags."""
        return Coded(self.values[name].names, self.values[name].ids[ids])

    def fine_class(self, at: int) -> str:
        """A full tag's word class, with an XPOS that is a finer class."""
        word_class, tag = class_of(self.described[at]), self.tags[at]
        is_finer = self.is_coarse and self.described[at] != tag != word_class
        return f"{word_class} {tag}" if is_finer else word_class

    @functools.cached_property
    def parts(self) -> list[frozenset[str]]:
        """Each full tag's UPOS and the items of its FEATS."""
        return [frozenset(it.replace(_BETWEEN, "|").split("|")[1:]) for it in self.names]

    def completed(self, tags: Iterable[str]) -> list[str]:
        """Full tags for positional tags that are not here, modelled on the nearest that are."""
        if len(self.columns) == 1:
            return list(tags)
        complete, glue = (
            functools.cache(self._complete),
            functools.partial(glued, columns=self.columns),
        )
        return [functools.reduce(glue, map(complete, tag.split(GLUE))) for tag in tags]

    def _complete(self, tag: str) -> str:
        fields = set(tag.split(":"))

        def closeness(at: int) -> tuple[bool, int, int]:
            own = self.tags[at]
            return (
                class_of(own) == class_of(tag),
                -len(fields ^ {*own.split(":")}),
                -len(self.parts[at]),
            )

        nearest = max(range(len(self)), key=closeness)
        values = dict(zip(self.columns, [tag, *self.names[nearest].split(_BETWEEN)[1:]]))
        if "feats" in values:
            theirs, items = set(self.tags[nearest].split(":")), set(values["feats"].split("|"))
            items = items.difference(*map(self._implied, theirs - fields))
            items = items.union(*map(self._implied, sorted(fields - theirs)))
            values["feats"] = format_feats(parse_feats("|".join(sorted(items))))
        return _BETWEEN.join(values.values())

    def _implied(self, field: str) -> set[str]:
        """The FEATS that nearly all tags with this field have, and few others."""
        having, counts = self._by_field
        total, own = having[field], counts.get(field, Counter())
        return {
            item
            for item, times in own.items()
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
