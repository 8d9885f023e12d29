"""This module learns where a treebank's tokens and sentences end, and splits text likewise.

Text is first cut into *atoms*, which are strings of letters, strings of digits, and single marks.
A CRF then says whether each atom is inside a token, ends a token, or ends a sentence too.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import regex

from features.hashing import hash_names
from features.kernels import Array
from features.spans import offsets_of, owners_at, owners_of
from learners.model_file import StoredModel
from learners.structured.sequence import (
    Labels,
    Lattice,
    SequenceLearner,
    SequenceModel,
    UpdateOptions,
)
from learners.structured.weights import bits_for
from smt.corpus import Corpus
from smt.corpus.surface import GAP, PARAGRAPH_END, Split, Surface, surface_of
from smt.morphology.spelling import SPELLING_FACTS, spelling_facts
from smt.segmentation.multiwords import Splitter
from smt.templates import Tokens, listed, template_set
from smt.text.markup import PLACEHOLDER
from smt.text.sentences import Sentences
from smt.text.tokenizer import ADDRESS, ESCAPE, Span, Tokenizer
from smt.text.vocabulary import Coded, PerWord, Vocabulary, canonical, coded, named

_UNSPACED_SCRIPT = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_ATOM = regex.compile(
    rf"""
      {ADDRESS} | {ESCAPE} | {PLACEHOLDER}
    | (?:(?=[\p{{L}}\u00ad\u2060])(?!{_UNSPACED_SCRIPT})\X)+ | (?:(?=\p{{N}})\X)+ | \X
    """,
    regex.VERBOSE,
)
#: An atom's fact ``kind`` is the first of these that it matches. Stored models depend on them.
_KINDS = {
    "initial": r"\p{Lu}\p{M}*",
    "capitals": r"[\p{Lu}\p{M}]+",
    "title": r"[\p{Lu}\p{Lt}].*",
    "unspaced": rf"{_UNSPACED_SCRIPT}.*",
    "word": r"\p{L}.*",
    "number": r"\p{N}.*",
    "stop": r"\.",
    "end": r"[\p{Sentence_Terminal}…]",
    "apostrophe": "['’]",
    "quote": r"\p{Quotation_Mark}",
    "dash": r"\p{Dash}",
    "opening": r"\p{Ps}",
    "closing": r"\p{Pe}",
    "comma": ",",
    "colon": "[:;]",
    "other": ".*",
}
_KIND = regex.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _KINDS.items()))
_CAPITALISED = ("initial", "capitals", "title")
_LETTERS = (*_CAPITALISED, "word")

#: ``gap`` says whether a space follows, and ``common`` whether the word is known in lower case and
#: without a full stop. The links ``left`` and ``right`` lead to the nearest words or numbers.
_CONTEXTS = listed("""
    gap guess, kind gap, gap kind[1], word gap, gap word[1], kind gap kind[1],
    kind gap kind[1] gap[1], gap[-1] kind gap kind[1], kind[-1] gap[-1] kind gap kind[1],
    kind gap kind[1] gap[1] kind[2], kind[-1] gap[-1] kind gap kind[1] gap[1] kind[2],
    kind[-2] gap[-2] kind[-1] gap[-1] kind gap kind[1], kind[-1] kind gap kind[right],
    word gap kind[1], kind gap word[1], word gap word[1], word[-1] gap[-1] kind gap,
    word[-1] kind gap kind[1], word[-1] word gap word[1], word[-2] word[-1] kind gap,
    word[-3] word[-2] word[-1] kind gap, word gap word[1] word[2], kind gap kind[1] gap[1] word[2],
    length[-1] kind[-1] kind gap kind[1], common[-1] kind[-1] kind gap kind[1],
    common[left] length[left] kind gap common[right] kind[right],
    common length kind gap kind[1], common kind gap kind[1] gap[1] kind[2],
    kind gap kind[1] common[1], kind gap kind[1] length[1] kind[2],
    kind gap kind[1] gap[1] kind[2] common[2], length kind gap length[1] kind[1],
    suffix1[-1] kind gap kind[1], suffix2[-1] kind gap kind[1], suffix1 gap kind[1],
    suffix2 gap kind[1], kind gap kind[1] suffix2[1], kind gap kind[1] gap[1] suffix2[2],
    kind[bracket] kind gap kind[1], kind[next_bracket] kind gap kind[1],
    gap[quote] kind gap kind[1], gap[next_quote.-1] kind gap kind[1],
    kind[-2] kind[-1] length[-1] kind gap, kind gap kind[1] kind[2] kind[3]
""")
_INSIDE, _TOKEN_END, _SENTENCE_END = range(3)
#: The two kinds of end share an attribute, and so the weights that tell an end from no end.
_LABELS = Labels.of([[0], [1, 2], [1, 3]], np.zeros((3, 3, 0)))
_UPDATES, _EPOCHS = UpdateOptions(rate=0.1, margin=1.0, dropout=0.3), 6
#: A rule of thumb gets this score, and so decides where the treebank shows nothing.
_GUESS_SCORE = 2.0
_GAPS_IN_TOKENS = ("", " ", "\xa0", "\u202f")
_TRAINED_AT_ONCE = 16


def _atom_spans(run: str) -> list[Span]:
    return [match.span() for match in _ATOM.finditer(run)]


def _atom_facts(atoms: list[str]) -> Array:
    """Return a row for each atom with its `SPELLING_FACTS`, and then its kind."""
    plain = list(map(canonical, atoms))
    kinds = hash_names(match.lastgroup for match in map(_KIND.fullmatch, plain))
    return np.column_stack([spelling_facts(plain), kinds])


class _Atoms(NamedTuple):
    """`_Atoms` holds *passages*, which are lines or paragraphs, cut into atoms."""

    spellings: Coded
    gaps: Coded
    tokens: Tokens  # The facts of the atoms' spellings, and the passages' offsets.

    def has_gap(self, *gaps: str) -> Array:
        return np.isin(self.gaps.ids, [at for at, gap in enumerate(self.gaps.names) if gap in gaps])

    def joined(self, is_end: Array) -> tuple[list[str], list[str]]:
        """Return the tokens that end at the atoms which ``is_end`` marks, and their gaps."""
        atoms, gaps, ends = named(*self.spellings), named(*self.gaps), np.flatnonzero(is_end)
        tokens, starts = named(atoms, ends), np.append(0, ends[:-1] + 1)[: len(ends)]
        for at in np.flatnonzero(ends > starts).tolist():
            inside = slice(starts[at], ends[at])
            tokens[at] = "".join([*chain(*zip(atoms[inside], gaps[inside])), tokens[at]])
        return tokens, named(gaps, ends)


class AtomReader:
    """An `AtomReader` cuts text into atoms. It analyses each distinct string once."""

    def __init__(self) -> None:
        self._tokenizer = Tokenizer(Vocabulary(), _atom_spans)
        self._facts = PerWord(self._tokenizer.spellings, _atom_facts)

    def read(self, passages: Sequence[str]) -> _Atoms:
        """Cut passages into atoms. A passage must not start with a gap, and must end with one."""
        parts = [GAP.split(passage)[:-1] for passage in passages]
        flat, spellings = list(chain.from_iterable(parts)), self._tokenizer.spellings
        runs = Sentences(spellings.add(flat[::2]), offsets_of(list(map(len, parts))) // 2)
        atoms, names = self._tokenizer.split(runs, "raw"), coded(["", *flat[1::2]])
        gaps = np.zeros(len(atoms.spellings), np.int32)
        gaps[offsets_of(atoms.sizes)[1:] - 1] = names.ids[1:]
        tokens = Tokens(atoms.sentences.offsets, outside=0)
        for name, column in zip((*SPELLING_FACTS, "kind"), self._facts.rows().T):
            tokens.add_fact(name, column.take(atoms.spellings))
        tokens.add_fact("gap", 1 + (gaps > 0))
        return _Atoms(Coded(spellings.words, atoms.spellings), Coded(names.names, gaps), tokens)


def _guesses(atoms: _Atoms) -> Array:
    """Return each atom's label by rules that suit most languages."""
    tokens, is_glued = atoms.tokens, np.append(atoms.has_gap(""), False)
    kind, following = functools.partial(tokens.has, "kind"), tokens.follow("1")
    letters, number = kind(*_LETTERS), kind("number")
    is_between_numbers = number[tokens.follow("-1")] & is_glued & number[following]
    is_between_letters = letters[tokens.follow("-1")] & is_glued & letters[following]
    is_inner = kind("stop", "comma") & is_between_numbers | kind("apostrophe") & is_between_letters
    is_inner &= is_glued[tokens.follow("-1")]
    is_part, words = letters | number | is_inner, tokens.facts["word"]
    goes_on = is_part & is_part[following] | kind("stop", "dash") & (words == words[following])
    ends_sentence = kind("stop", "end") & ~is_glued & kind(*_CAPITALISED)[following]
    return np.select([is_glued & goes_on, ends_sentence], [_INSIDE, _SENTENCE_END], _TOKEN_END)


def _lattice(atoms: _Atoms, contexts: Sequence[str], common_words: Array) -> Lattice:
    tokens, guesses = atoms.tokens, _guesses(atoms)
    kind = functools.partial(tokens.has, "kind")
    is_word, is_bracket = kind(*_LETTERS, "number", "unspaced"), kind("opening", "closing")
    tokens.add_fact("guess", guesses)
    tokens.add_fact("common", 1 + np.isin(tokens.facts["word"], common_words))
    for before, after, wanted in (
        ("left", "right", is_word),
        ("bracket", "next_bracket", is_bracket),
        ("quote", "next_quote", kind("quote")),
    ):
        tokens.links |= {before: tokens.before(wanted), after: tokens.after(wanted)}
    read = functools.partial(tokens.read, tokens=tokens.positions[:-1])
    lattice = Lattice.full(
        tokens.offsets, template_set(*contexts).hash_columns(read, tokens.nowhere), 3
    )
    priors = np.float32(_GUESS_SCORE) * (guesses[:-1, None] == np.arange(3))
    priors[~atoms.has_gap(*_GAPS_IN_TOKENS), _INSIDE] = -np.inf
    return lattice._replace(priors=priors.ravel())


class Segmenter(NamedTuple):
    """A `Segmenter` splits text into sentences, tokens and words, as its treebank does."""

    contexts: list[str]
    common_words: Array  # The hashes of the words seen in lower case and without a full stop.
    model: SequenceModel
    splitter: Splitter | None

    @classmethod
    def train(cls, corpus: Corpus, seed: int) -> Segmenter | None:
        """Learn from a corpus. Return None if it does not show how its words were written."""
        gold = surface_of(corpus)
        if all(gold.gaps) and not gold.splits:
            return None
        atoms = AtomReader().read(paragraphs_of(_running_text(gold)))
        atom_ends = np.cumsum(_lengths(atoms.spellings))
        token_ends = np.cumsum(_lengths(coded(gold.tokens).spelled(lambda t: GAP.sub("", t))))
        labels = np.isin(atom_ends, token_ends).astype(int)
        labels += np.isin(atom_ends, token_ends[gold.offsets[1:] - 1])

        tokens = atoms.tokens
        is_common = tokens.has("kind", "word") & ~tokens.has("kind", "stop")[tokens.follow("1")]
        common_words = np.unique(tokens.facts["word"][is_common])
        lattice = _lattice(atoms, _CONTEXTS, common_words)
        pieces = np.append(np.arange(0, len(labels), _TRAINED_AT_ONCE), len(labels))
        lattice = lattice._replace(sequence_offsets=pieces, priors=lattice.priors.clip(-50))
        bits = bits_for(len(labels), 19)
        learner = SequenceLearner(_LABELS, "crf", bits, training=_UPDATES, seed=seed)
        for _ in range(_EPOCHS):
            learner.learn(lattice, lattice.marks(labels))

        surface = _surface(atoms, labels)
        owners = np.searchsorted(atom_ends[labels != _INSIDE], token_ends)
        surface.splits.update(_splits_within(gold, owners))
        splitter = Splitter.train(surface, common_words, seed) if surface.splits else None
        return cls(_CONTEXTS, common_words, learner.model(), splitter)

    def paragraphs(self, reader: AtomReader, text: str) -> Surface:
        """Split text into sentences, tokens and words. An empty line always ends a sentence."""
        atoms = reader.read(paragraphs_of(text))
        labels = self._labels(atoms)
        labels[atoms.tokens.offsets[1:] - 1] = _SENTENCE_END
        return self._with_words(_surface(atoms, labels))

    def lines(self, reader: AtomReader, lines: Sequence[str], is_raw: Array) -> Surface:
        """Split each line, which is one sentence. A line that is not raw is split at its spaces."""
        atoms = reader.read([_passage(line, " ") for line in lines])
        offsets = atoms.tokens.offsets
        is_spaced = atoms.has_gap(*(gap for gap in atoms.gaps.names if min(gap or "~") <= " "))
        is_end = np.where(is_raw[owners_of(offsets)], self._labels(atoms) != _INSIDE, is_spaced)
        is_end[offsets[1:][np.diff(offsets) > 0] - 1] = True
        surface = Surface(*atoms.joined(is_end), offsets_of(is_end)[offsets], {})
        splits = self._with_words(surface).splits
        is_kept = is_raw[owners_at(surface.offsets, [*splits])]
        return surface._replace(splits={at: splits[at] for at, ok in zip(splits, is_kept) if ok})

    def _labels(self, atoms: _Atoms) -> Array:
        lattice = _lattice(atoms, self.contexts, self.common_words)
        return lattice.labels[self.model.decode(lattice).chosen]

    def _with_words(self, surface: Surface) -> Surface:
        if not (self.splitter and surface.tokens):
            return surface
        return surface._replace(splits=self.splitter.splits(surface, self.common_words))

    def to_stored(self) -> StoredModel:
        parts = {"sequence": self.model.to_stored()}
        if self.splitter:
            parts["splitter"] = self.splitter.to_stored()
        arrays = {"common_words": self.common_words}
        return StoredModel("segmenter", {"contexts": self.contexts}, arrays, parts)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> Segmenter:
        _, settings, arrays, parts = stored
        model = SequenceModel.from_stored(parts["sequence"], _LABELS)
        splitter = Splitter.from_stored(parts["splitter"]) if "splitter" in parts else None
        return cls(settings["contexts"], arrays["common_words"], model, splitter)


_EMPTY_LINE = regex.compile(r"\n[^\S\n]*\n\s*")


def paragraphs_of(text: str) -> list[str]:
    """Cut text after each empty line. Each paragraph ends with a gap, and none starts with one."""
    ends = [0, *(match.end() for match in _EMPTY_LINE.finditer(text)), len(text)]
    return list(filter(None, (_passage(text[start:end], "") for start, end in pairwise(ends))))


def _passage(text: str, last_gap: str) -> str:
    """Return text without a gap at its start, and with one at its end: ``last_gap``, if given."""
    text = text[first.end() :] if (first := GAP.match(text)) else text
    text = text.rstrip() if last_gap else text
    return text if not text or GAP.match(text[-1]) else text + (last_gap or " ")


def _running_text(gold: Surface) -> str:
    """Return a corpus' text for training. Only a paragraph without a final mark is set apart.

    Running the other paragraphs together gives more examples of how sentences end.
    """
    gaps = [
        " " if gap == PARAGRAPH_END and not token[-1:].isalnum() else gap
        for token, gap in zip(gold.tokens, gold.gaps)
    ]
    return gold._replace(gaps=gaps).text()


def _lengths(column: Coded) -> Array:
    return np.fromiter(map(len, column.names), np.int64, len(column.names))[column.ids]


def _surface(atoms: _Atoms, labels: Array) -> Surface:
    is_end = labels != _INSIDE
    offsets = np.append(0, np.flatnonzero(labels[is_end] == _SENTENCE_END) + 1)
    return Surface(*atoms.joined(is_end), offsets, {})


def _splits_within(gold: Surface, owners: Array) -> dict[int, Split]:
    """Return the words of each string of atoms that has several.

    ``owners`` has the string that each of ``gold``'s tokens ends in. Some treebanks split a string
    of letters without a multiword token, and then several tokens have one owner.
    """
    offsets, splits = offsets_of(np.bincount(owners)), {}
    for owner in np.union1d(np.flatnonzero(np.diff(offsets) > 1), owners[[*gold.splits]]).tolist():
        members = range(offsets[owner], offsets[owner + 1])
        parts = [gold.splits.get(at, Split((gold.tokens[at],), False)) for at in members]
        words = tuple(chain.from_iterable(part.words for part in parts))
        if len(words) > 1 and all(map(str.strip, words)):
            splits[owner] = Split(words, any(part.is_range for part in parts))
    return splits
