"""This module is the only wrapper of Morfeusz, which analyses and generates Polish words."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from features.errors import InputError
from smt.morphology.tags import GLUE, TAGSETS, expand_tag
from smt.text.vocabulary import composed

#: Longer words count as unknown, since Morfeusz's time grows faster than a word's length.
LONGEST_WORD = 64
UNKNOWN_TAG = "ign"
_ABBREVIATION = re.compile(r"[^\W\d_]{1,7}(\.[^\W\d_]{1,7})*")  # Such as np or m.in
# Morfeusz splits at spaces, stops at a NUL, and complains on stderr about U+FFFD.
_LOOKED_UP = re.compile(rf"[^\s\x00-\x1f\u180e\u200b\u2060\ud800-\udfff\ufffd]{{1,{LONGEST_WORD}}}")
_CLITIC_CLASSES = ("aglt", "part", "qub", "ppron3")


class Analysis(NamedTuple):
    """An `Analysis` is one possible lemma and tag of a word, with the dictionary's labels.

    >>> Dictionary().analyses("kotu")[0].lemma
    'kot'
    """

    lemma: str  # Without the suffix that tells homonyms apart.
    tag: str
    qualifiers: str = ""  # Such as ``daw.`` (archaic) or ``pot.`` (colloquial).
    name: str = ""  # Such as ``nazwisko`` (surname) or ``nazwa_pospolita`` (common noun).
    lexeme: str = ""  # The lemma with its homonym suffix, for which `paradigm` gives no homonyms.


class Segment(NamedTuple):
    """A `Segment` is a word, or a part of a word that corpora treat as a token."""

    text: str
    analyses: tuple[Analysis, ...]


class Form(NamedTuple):
    """A `Form` is one inflected form of a lemma, with all the tags that the form can have.

    >>> Dictionary().paradigm("rzeka")[0].text
    'rzeka'
    """

    text: str
    tags: tuple[str, ...]
    qualifiers: str
    name: str


@functools.cache
def _morfeusz(generate: bool) -> Any:
    try:
        import morfeusz2
    except ImportError:
        raise InputError(
            "Polish needs the morfeusz2 package, which is not installed: run "
            "'pip install morfeusz2' (it has wheels for x86-64 Linux, macOS and Windows)"
        ) from None
    # The bindings' own wrapper spells out each tag, name and label anew, which doubles the time.
    return morfeusz2.Morfeusz(analyse=not generate, generate=generate)._morfeusz_obj


def _bare(lemma: str) -> str:
    """Drop Morfeusz's homonym suffix from a lemma (``kot:Sm1``), and turn underscores into spaces.

    The first character always stays, because ``:`` and ``_`` are themselves lemmas.
    """
    return lemma[0] + lemma[1:].partition(":")[0].replace("_", " ")


class Dictionary:
    """A `Dictionary` analyses and inflects Polish words, using Morfeusz and its dictionary, SGJP.

    Tags are in the ``"nkjp"`` or the ``"morfeusz"`` tagset. Unknown words have no analyses and no
    forms. A look-up takes tens of microseconds and is not cached, so look each distinct word up
    only once. Use a dictionary from one thread at a time.

    >>> polish = Dictionary("nkjp")
    >>> [analysis[:2] for analysis in polish.analyses("informację")]
    [('informacja', 'subst:sg:acc:f')]
    >>> [[segment.text for segment in way] for way in polish.segmentations("miałem")]
    [['miałem'], ['miał', 'em']]
    """

    def __init__(self, tagset: str = "nkjp") -> None:
        if tagset not in TAGSETS:
            raise InputError(f"the tagset is '{tagset}', not one of {', '.join(TAGSETS)}")
        self.tagset = tagset
        self._meanings: dict[tuple[int, int, int], tuple[tuple[str, ...], str, str]] = {}

    def _meaning(self, entry: Any, morfeusz: Any) -> tuple[tuple[str, ...], str, str]:
        """Return an entry's tags, its qualifiers (such as archaic) and its kind of proper name.

        An unknown word has no tags.
        """
        ids = (entry.tagId, entry.labelsId, entry.nameId)
        if ids not in self._meanings:
            tags = () if entry.isIgn() else expand_tag(entry.getTag(morfeusz), self.tagset)
            labels, names = entry.getLabels(morfeusz), entry.getName(morfeusz)
            self._meanings[ids] = tags, ",".join(labels), ",".join(names)
        return self._meanings[ids]

    def segmentations(self, word: str) -> list[tuple[Segment, ...]]:
        """Return the ways to read a word as a stem and its clitics, the unsplit way first.

        Hyphens and other punctuation are not split off: that is a tokenizer's job.
        """
        word = composed(word)
        if not _LOOKED_UP.fullmatch(word):
            return []
        # Most abbreviations are known only before a full stop, which is a token of its own.
        stop = "." if _ABBREVIATION.fullmatch(word) else ""
        edges: dict[tuple[int, int, str], list[Analysis]] = {}
        analyser = _morfeusz(generate=False)
        for entry in analyser.analyse(word + stop):
            start, text = entry.startNode, entry.orth
            if start and text == stop:
                continue
            (tags, qualifiers, name), lexeme = self._meaning(entry, analyser), entry.lemma
            lemma = _bare(lexeme)
            analyses = [Analysis(lemma, tag, qualifiers, name, lexeme) for tag in tags]
            edges.setdefault((start, entry.endNode, text), []).extend(analyses)
        return sorted(_paths(edges, 0, word), key=len)

    def analyses(self, word: str) -> list[Analysis]:
        """Return the analyses of a whole word, with each pair of lemma and tag once.

        A word with clitics gets its stem's lemma, and the tags of all its parts joined by ``+``:

        >>> [analysis[:2] for analysis in Dictionary().analyses("chciałabym")]
        [('chcieć', 'praet:sg:f:imperf+qub+aglt:sg:pri:imperf:nwok')]
        """
        distinct: dict[tuple[str, str], Analysis] = {}
        for stem, *clitics in self.segmentations(word):
            for endings in itertools.product(*(clitic.analyses for clitic in clitics)):
                suffix = "".join([GLUE + ending.tag for ending in endings])
                for analysis in stem.analyses:
                    if suffix:
                        analysis = analysis._replace(tag=analysis.tag + suffix)
                    key = analysis[:2]
                    if key not in distinct or not analysis.qualifiers:
                        distinct[key] = analysis
        return list(distinct.values())

    def paradigm(self, lemma: str) -> list[Form]:
        """Return the forms of a lemma and its homonyms. Letter case matters.

        Clitics are left off, since corpora treat them as separate tokens.

        >>> [form.text for form in Dictionary().paradigm("kot") if "subst:pl:inst:m2" in form.tags]
        ['kotami']
        """
        lemma = composed(lemma)
        spelling = lemma.replace(" ", "_").replace("\xa0", "_")  # As in na_przykład, for "np".
        if not _LOOKED_UP.fullmatch(spelling):
            return []
        generator = _morfeusz(generate=True)
        entries = generator.generate(spelling)
        forms = [Form(entry.orth, *self._meaning(entry, generator)) for entry in entries]
        return [form for form in forms if form.tags]


def _paths(
    edges: dict[tuple[int, int, str], list[Analysis]], node: int, rest: str
) -> Iterator[tuple[Segment, ...]]:
    """Yield each sequence of segments that starts at ``node`` and spells the text ``rest``.

    ``edges`` is Morfeusz's graph of the ways to split a word. Every segment after the word's first
    must be a clitic.
    """
    for (start, end, text), analyses in edges.items():
        if start != node or not rest.startswith(text):
            continue
        if node:
            analyses = [reading for reading in analyses if reading.tag.startswith(_CLITIC_CLASSES)]
        if not analyses or (text != rest and not text.isalpha()):
            continue
        segment = Segment(text, tuple(analyses))
        if text == rest:
            yield (segment,)
        else:
            yield from ((segment, *tail) for tail in _paths(edges, end, rest[len(text) :]))
