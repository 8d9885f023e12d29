"""This module reads translations as *drafts*: the tagged words that the post-editor works on.

Each word of a draft can also get facts from the source sentence, through the source word that it is
aligned with. Inline tags and placeholders are no words, in a draft or in its source.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from features.spans import offsets_of, owners_of, take_spans
from smt.data.dataset import RawChunk
from smt.languages import ENGLISH, language_for
from smt.morphology import detect_tagset, parse_tag
from smt.nbest.lists import Links
from smt.paradigms.choices import Lemmatized
from smt.paradigms.table import NOTHING, Paradigms
from smt.tagging import Tagger
from smt.templates import HERE, Tokens
from smt.text.markup import FILLERS, masked, without_fillers
from smt.text.sentences import Sentences
from smt.text.tokenizer import Span, Tokenized, Tokenizer, word_spans
from smt.text.vocabulary import PerWord, Vocabulary, canonical, lowered, named

# A model is not told its source language, so the cues are English. Any other source language still
# gets the features of the words themselves.
_CUES = ENGLISH.cues
_AUXILIARIES = (*_CUES.auxiliaries, *_CUES.other_auxiliaries)
_FUNCTION_WORDS = (
    *(_AUXILIARIES + _CUES.prepositions + _CUES.pronouns + _CUES.negations),
    *_CUES.other_function_words,
)
_PAST = f"-{_CUES.past_ending}"
_SKETCHES = {
    **dict.fromkeys(_CUES.participles, "<participle>"),
    **dict.fromkeys(_CUES.past_forms, _PAST),
    **dict.fromkeys(_CUES.determiners, "<determiner>"),
    **{word: word for word in _FUNCTION_WORDS},
}
#: The fact ``source_NAME`` is the word at a place, relative to a token's last aligned source word.
_WORDS = {"word": HERE, "before": "-1", "earlier": "-2", "after": "1"} | {
    link: link
    for link in (
        *("pronoun", "preposition", "auxiliary", "negation", "person", "opening"),
        *("subject", "governor", "tense", "next_subject", "first_auxiliary"),
    )
}
#: The fact ``sketch_NAME`` is the `_sketch` of the source word at a place.
_SKETCHED = {"later": "2", "next_tense": "next_tense"} | {
    name: _WORDS[name]
    for name in ("word", "before", "earlier", "after", "subject", "governor", "tense")
}
_UNLINKED = 9


def source_facts(
    paradigms: Paradigms, offsets: Array, sources: Sentences, links: Links
) -> dict[str, Array]:
    """Describe each target token by its aligned source word and by the words around that word.

    Return an array for each fact, such as ``source_word`` or ``source_preposition``. The values,
    like the words of ``sources``, are ids in ``paradigms.symbols``.
    """
    symbols, words = paradigms.symbols, np.append(sources.words, NOTHING)
    distinct, which = np.unique(sources.words, return_inverse=True)

    def described(describe: Callable[[str], str]) -> Array:
        return np.append(symbols.add(map(describe, paradigms.spell(distinct)))[which], NOTHING)

    sketches = described(_sketch)
    source = _linked(sources.offsets, symbols.hashes[words], symbols.hashes[sketches])
    owners = owners_of(links.offsets)
    targets, origins = offsets[owners] + links.targets, sources.offsets[owners] + links.sources
    first, last = np.full(offsets[-1], source.nowhere), np.full(offsets[-1], -1)
    np.minimum.at(first, targets, origins)
    np.maximum.at(last, targets, origins)
    last[last < 0] = source.nowhere
    previous = np.append(last, source.nowhere)[Tokens(offsets, 0).follow("-1")[:-1]]
    is_unlinked = np.maximum(previous, last) == source.nowhere
    facts = {
        **{f"source_{name}": words[source.follow(place)[last]] for name, place in _WORDS.items()},
        **{
            f"sketch_{name}": sketches[source.follow(place)[last]]
            for name, place in _SKETCHED.items()
        },
        "source_first": np.where(first == last, NOTHING, words[first]),
        "source_before_first": words[source.follow("-1")[first]],
        "sketch_first": sketches[first],
        "source_ending": described(_ending)[last],
        "source_suffix": described(lambda word: word[-3:])[last],
        "source_jump": np.where(is_unlinked, _UNLINKED, (first - previous).clip(-2, 3) + 2),
    }
    return {name: fact.astype(np.int32) for name, fact in facts.items()}


def borrow_source(
    paradigms: Paradigms, references: Lemmatized, entries: Lemmatized, lines: Array
) -> tuple[Lemmatized, Array]:
    """Give each reference word the `source_facts` of a word with its lemma in the n-best lists.

    References have no alignments of their own. ``entries`` are the hypotheses, and ``lines`` has
    the index of each one's reference. Return the new references, and the indices of the references
    in which at least 3/4 of the words found a match.
    """
    lemmas = paradigms.word_facts["lemma"]
    linked = np.flatnonzero(entries.facts["source_word"] != NOTHING)
    owners = owners_of(references.offsets)
    matches = find_in_lines(
        (owners, lemmas[references.words]),
        (lines[owners_of(entries.offsets)[linked]], lemmas[entries.words[linked]]),
    )
    donors = np.append(linked, -1)[matches]
    facts = {name: np.append(fact, NOTHING)[donors] for name, fact in entries.facts.items()}
    lacking = np.bincount(owners, matches < 0, len(references.offsets) - 1)
    is_linked = lacking <= np.diff(references.offsets) // 4
    return references._replace(facts={**facts, **references.facts}), np.flatnonzero(is_linked)


def find_in_lines(wanted: tuple[Array, Array], present: tuple[Array, Array]) -> Array:
    """Look up each word of ``wanted`` among the words of ``present`` that are on the same line.

    Each argument is a pair of arrays: line numbers and word ids. Return the index of each word's
    first match in ``present``, or -1 if it has none.

    >>> find_in_lines((np.array([0, 1]), np.array([7, 7])), (np.array([1, 1]), np.array([5, 7])))
    array([-1,  1])
    """
    sought, keys = (lines.astype(np.int64) << 32 | symbols for lines, symbols in (wanted, present))
    distinct, firsts = np.unique(keys, return_index=True)
    at = np.searchsorted(distinct, sought)
    return np.where(np.append(distinct, -1)[at] == sought, np.append(firsts, -1)[at], -1)


def _linked(offsets: Array, words: Array, sketches: Array) -> Tokens:
    """Return the source as `Tokens`, linking each word to its likely subject, auxiliary and so on.

    ``words`` has each token's hash, and ``sketches`` has the hash of its ending (see `_sketch`).
    Both arrays end with an entry for the dummy token, `Tokens.nowhere`.
    """
    source = Tokens(offsets, outside=words[-1])
    source.add_fact("word", words)
    source.add_fact("sketch", sketches)
    among = functools.partial(source.has, "word")
    stop, pronoun, auxiliary = among(*",;:.?!"), among(*_CUES.pronouns), among(*_CUES.auxiliaries)
    negation, subject = among(*_CUES.negations), among(*_CUES.subjects)
    adverb, any_auxiliary = among(*_CUES.adverbs) | negation, among(*_AUXILIARIES)
    tensed = any_auxiliary | source.has("sketch", _PAST)
    nearest_auxiliary = source.before(auxiliary, stop)
    source.links |= {
        "pronoun": source.before(pronoun, stop),
        "preposition": source.before(among(*_CUES.prepositions), stop | pronoun | auxiliary),
        "auxiliary": nearest_auxiliary,
        "first_auxiliary": source.before(any_auxiliary, stop | subject)[nearest_auxiliary],
        "negation": source.before(negation, stop),
        "person": source.before(among(*_CUES.persons)),
        "opening": np.append(offsets[:-1], source.nowhere)[source.sentence],
        "subject": source.before(~(any_auxiliary | adverb)),
        "next_subject": source.after(subject, stop),
        "governor": source.before(~(adverb | among(*_CUES.determiners))),
        "tense": np.where(tensed, source.positions, source.before(tensed, stop)),
        "next_tense": source.after(tensed, stop),
    }
    return source


def _ending(word: str) -> str:
    return next(filter(word.endswith, _CUES.endings), "")


def _sketch(word: str) -> str:
    """Return a function word unchanged, and reduce any other word to its grammatical ending.

    >>> list(map(_sketch, ["will", "went", "walked", "cats", "cat", "?"]))
    ['will', '-ed', '-ed', '-s', '-', '?']
    """
    return _SKETCHES.get(word, f"-{_ending(word)}" if word.isalpha() else word)


class Drafts(NamedTuple):
    """A `Drafts` holds translations as lines, as tokens, and as tagged words."""

    ids: Array  # Each draft's line number, from 0.
    lines: Sequence[str]  # The drafts as they are written.
    tokens: Tokenized
    words: Lemmatized
    may_be_parts: bool = False  # Whether a sentence may run over several lines, as in subtitles.


class DraftReader:
    """A `DraftReader` tokenizes and tags translations, and looks up each word's possible forms.

    Clitics stay joined to their words, as in running text.
    """

    def __init__(self, tagger: Tagger) -> None:
        self.vocabulary = Vocabulary(lambda word: canonical(without_fillers(word)))
        # The dictionary lacks plik.txt, @kot and 10-go, so as whole words they never change.
        self.tokenizer = Tokenizer(self.vocabulary, _visible_spans)
        self.paradigms = Paradigms(
            language_for(tagger.lang), detect_tagset(tagger.tags), whole_words=True
        )
        self._bound, self._tags = tagger.bind(self.vocabulary), tagger.tags
        self._classes = list(map(_fixed_part, tagger.tags))
        symbols = self.paradigms.symbols
        #: The symbol of each of the vocabulary's words, in lower case.
        self._lowered = PerWord(self.vocabulary, lambda words: symbols.add(map(lowered, words)))

    def read(self, sentences: Sentences) -> Lemmatized:
        tagged, paradigms = self._bound.tag(sentences), self.paradigms
        pairs = tagged.lemmas.astype(np.int64) * len(self._tags) + tagged.tags
        distinct, which = np.unique(pairs, return_inverse=True)
        lemmas, tags = np.divmod(distinct, len(self._tags))
        lemma_names = named(self._bound.lemmas.words, lemmas)
        words = paradigms.word_ids(lemma_names, named(self._classes, tags))[which]
        forms = self._lowered.rows()[sentences.words]
        facts = {"written": forms, "tag": paradigms.symbols.add(self._tags)[tagged.tags]}
        tag_ids = paradigms.find_tags(self._tags)[tagged.tags]
        return Lemmatized(words, sentences.offsets, forms, tag_ids, facts)

    def read_lines(self, lines: Sequence[str], first_line: int = 0) -> Drafts:
        tokens = self.tokenizer.read([masked(line).replace("\n", " ") for line in lines], "raw")
        return Drafts(
            first_line + np.arange(len(lines)), lines, tokens, self.read(tokens.sentences)
        )

    def read_entries(self, piece: RawChunk, ranks: Sequence[int], kind: str = "raw") -> Drafts:
        """Tokenize and tag the hypotheses at the given ``ranks`` of the n-best lists in ``piece``.

        The result is ordered by rank, and then by list. A list that is too short for a rank gives
        its last entry. ``kind`` says whether the text is raw or tokenized. It is not guessed by
        default, since a guess would depend on which other entries were read.
        """
        lists = piece.raw.parse(self.tokenizer.spellings)
        chosen = np.minimum(lists.offsets[:-1] + np.c_[list(ranks)], lists.offsets[1:] - 1).ravel()
        runs, ids = lists.hypotheses.take(chosen), np.tile(lists.ids, len(ranks))
        lines = runs.lines(self.tokenizer.spellings)
        runs, is_target_kept = _without_markup(runs, lines, self.tokenizer.spellings)
        tokens = self.tokenizer.split(runs, kind)
        words = self.read(tokens.sentences)
        if piece.sources is not None:
            sources = Sentences.of(piece.sources, self.vocabulary)
            links = lists.checked_links(sources)
            chosen_links, offsets = take_spans(links.offsets, chosen)
            links = Links(links.sources[chosen_links], links.targets[chosen_links], offsets)
            owners = owners_of(lists.offsets)[chosen]
            sources, is_source_kept = _without_markup(sources, piece.sources, self.vocabulary)
            links = _relinked(links, is_source_kept.take(owners), is_target_kept)
            sources = sources.take(owners)
            sources = sources._replace(words=self._lowered.rows()[sources.words])
            facts = source_facts(self.paradigms, runs.offsets, sources, links)
            of_tokens = {name: fact.repeat(tokens.sizes) for name, fact in facts.items()}
            words = words._replace(facts={**words.facts, **of_tokens})
        return Drafts(ids, lines, tokens, words)


def _visible_spans(run: str) -> list[Span]:
    """Return the `word_spans` that a `masked` string would have without its markup."""
    if (visible := without_fillers(run)) == run:
        return word_spans(run)
    places = [at for at, char in enumerate(run) if char not in FILLERS]
    return [(places[start], places[end - 1] + 1) for start, end in word_spans(visible)]


def _without_markup(
    runs: Sentences, lines: Sequence[str], vocabulary: Vocabulary
) -> tuple[Sentences, Sentences]:
    """Mask the markup in ``runs``, the words of ``lines``, and drop the words that are all markup.

    Also return sentences of the old lengths, which have 1 for each word that stays, and else 0.
    """
    is_kept, hidden = np.ones(len(runs.words), bool), list(map(masked, lines))
    if hidden != list(lines):
        runs = Sentences.of(hidden, vocabulary)
        words, places = runs.distinct(vocabulary)
        is_kept = np.array([bool(without_fillers(word).strip()) for word in words])[places.words]
    kept = Sentences(runs.words[is_kept], offsets_of(is_kept)[runs.offsets])
    return kept, Sentences(is_kept.astype(np.int32), runs.offsets)


def _relinked(links: Links, *sides: Sentences) -> Links:
    """Return the links between the source's and the target's words that `_without_markup` kept."""
    owners, is_kept, places = owners_of(links.offsets), np.ones(len(links.sources), bool), []
    for (stays, offsets), old in zip(sides, links):
        numbers, firsts = offsets_of(stays), offsets[owners]
        is_kept &= stays[firsts + old] > 0
        places.append(numbers[firsts + old] - numbers[firsts])
    return Links(places[0][is_kept], places[1][is_kept], offsets_of(is_kept)[links.offsets])


@functools.cache
def _fixed_part(tag: str) -> str:
    """Return a tag's class, degree and negation, as in ``adj:sup``.

    Degree and negation change a word's meaning, so the post-editor never edits them.
    """
    parsed = parse_tag(tag)
    return ":".join(filter(None, (parsed.word_class, parsed.degree, parsed.negation)))
