"""This module reads the names of parsed features back from their text."""

from __future__ import annotations

import bisect
import functools
import re
from collections.abc import Callable

from features.batch import Batch
from features.names import Name, Namer
from features.recipe import AFFIX_ID, DICTIONARY_ID, SPELLING_ID, Recipe
from features.vw.namespaces import SHAPES
from features.vw.parser import TextParser
from features.vw.reader import Piece
from features.vw.syntax import COLON

_NAME = re.compile(rb"[^ \t\r\n|:]*")
_STRING_VALUE = re.compile(rb":(?!-?\.?[0-9])")  # A number that it matches only takes longer.
_NAME_BEFORE_VALUE = re.compile(rb"(?s).*[ \t|]([^ \t|]*):[ \t]*$")


def decode(text: bytes) -> str:
    """Decode VW text, so that bytes that are not UTF-8 survive being written out again."""
    return text.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def text_namer(recipe: Recipe, piece: Piece) -> Namer:
    parser, parsed = piece.parser, piece.parsed
    name_of = text_names(recipe, parser, parsed)
    if not parser.has_names or parser.grammar.derives_features or parser.grammar.syntax:
        return Namer(recipe, parsed, name_of)
    return Namer(recipe, parsed, name_of, _PlainNames(parser, parsed).in_row)


class _PlainNames:
    """`_PlainNames` names a whole run of features at once, unless one may have a string value."""

    def __init__(self, parser: TextParser, parsed: Batch) -> None:
        self._parser, self._parsed = parser, parsed
        self._starts, self._lengths = parser.names.starts.data, parser.names.lengths.data
        self._run_ends, self._run_offsets = parsed.runs["end"].data, parsed.run_offsets.data

    @functools.cached_property
    def _text(self) -> bytes:
        return self._parser.text[: self._parser.size].tobytes()

    def in_row(self, row: int) -> dict[int, str]:
        names, text, starts, lengths = dict[int, str](), self._text, self._starts, self._lengths
        for run in range(self._run_offsets[row], self._run_offsets[row + 1]):
            start, end = self._run_ends[run - 1] if run else 0, self._run_ends[run]
            bar = text.rfind(b"|", 0, starts[start])
            if start < end and not _STRING_VALUE.search(text, bar, starts[end - 1] + 3):
                prefix = (namespace := _name_at(text, bar + 1)) and namespace + b"^"
                spans = zip(starts[start:end], lengths[start:end])
                joined = (b"\n" + prefix).join([text[at : at + length] for at, length in spans])
                names.update(enumerate(decode(prefix + joined).split("\n"), start))
        return names


def _name_at(text: bytes, start: int) -> bytes:
    match = _NAME.match(text, start)
    return match[0] if match else b""


def text_names(recipe: Recipe, parser: TextParser, parsed: Batch) -> Callable[[int], Name]:
    """Return a function that names each feature of the batch that the parser has just made."""
    if not parser.has_names:
        return lambda feature: Name("", str(parsed.hashes[feature]))
    if parser.grammar.syntax:
        return parser.name_of  # type: ignore[attr-defined]
    text, rules = parser.text[: parser.tally["bytes"][0]].tobytes(), recipe.affix_rules()
    starts, lengths = parser.names.starts.data, parser.names.lengths.data
    run_ends = parsed.runs["end"].copy().data
    derived = [AFFIX_ID] * bool(rules) + [SPELLING_ID] * bool(recipe.spelling)

    @functools.cache
    def run_facts(run: int) -> tuple[str, int, int | None]:
        """Describe a run, which is a stretch of consecutive features in one namespace.

        Return the namespace's name; the offset of its bar in the text; and the run's namespace id
        if it holds affix, spelling or dictionary features, or else None.
        """
        bar = text.rfind(b"|", 0, starts[run_ends[run] - 1])
        identity = parsed.runs["namespace"][run]
        # A written namespace may have such an id too, but two empty runs come before it.
        is_derived = identity in derived and run_ends[run - 1] > (run > 2 and run_ends[run - 3])
        is_derived |= identity == DICTIONARY_ID and bool(recipe.dictionaries)
        return decode(_name_at(text, bar + 1)), bar, identity if is_derived else None

    def derived_name(feature: int, run: int) -> Name:
        (namespace, _, kind), start = run_facts(run), starts[feature]
        while text[start - 1] not in b" \t|":  # A suffix starts inside its name.
            start -= 1
        name, letter = _name_at(text, start), namespace[:1]
        if kind == DICTIONARY_ID:
            hash_ = parsed.hashes[feature] & (1 << recipe.sort_bits) - 1
            return Name(
                "dictionary", f"{chr(recipe.namespace_id(namespace))}_{decode(name)}={hash_}"
            )
        if kind == SPELLING_ID:
            shape = decode(name.translate(SHAPES.tobytes()))
            return Name("spelling", f"{letter}_{shape}" if letter else shape)
        sizes = [size for owner, size in rules if owner == recipe.namespace_id(namespace)]
        size = sizes[(feature - run_ends[run - 1]) % len(sizes)]
        return Name("affix", f"{letter}{size:+}={decode(name[:size] if size > 0 else name[size:])}")

    def name_of(feature: int) -> Name:
        run = bisect.bisect_right(run_ends, feature)
        (namespace, bar, kind), start = run_facts(run), starts[feature]
        if kind is not None:
            return derived_name(feature, run)
        word, before = decode(text[start : start + lengths[feature]]), start - 1
        while text[before] in b" \t":
            before -= 1
        if text[before] == COLON and (named := _NAME_BEFORE_VALUE.match(text, bar, start)):
            return Name(namespace, decode(named[1]), word)
        return Name(namespace, word)

    return name_of
