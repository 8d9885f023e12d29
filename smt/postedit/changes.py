"""This module decides which proposed changes are made, adds those of rules, and makes them.

A word never changes if what decides its form may be out of sight: behind a placeholder, or on
another line of a subtitle.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import groupby, takewhile
from typing import NamedTuple

import numpy as np
import regex

from features.spans import owners_at
from smt.languages import WordClasses
from smt.languages.language import RepairRules, TaggedWord
from smt.morphology import Tag, parse_tag
from smt.morphology.spelling import cased_like
from smt.paradigms.table import Paradigms
from smt.postedit.drafts import DraftReader, Drafts
from smt.postedit.proposals import Proposals
from smt.text.markup import IN_PLACEHOLDER, IN_TAG, masked, without_fillers
from smt.text.vocabulary import named, unescape

_BEFORE_A_SENTENCE = frozenset('.!?…:"„“«-–—(')
#: In a part of a sentence, the margin is raised by this share of its distance from 1.
_CAUTION = 1 / 3
_REACH = 50  # Rules look this many words away, so that a very long line takes linear time.
_SENTENCE_END = regex.compile(r"[.!?…:][\s\p{Quotation_Mark})\]]*$")
#: Truecased output starts in lower case too, but it is tokenized.
_LATE_START = regex.compile(r"\W*\p{Ll}(?!.* [.!?]\W*$)")


class Change(NamedTuple):
    """A `Change` describes the repair of one word. Lines and words count from 0."""

    line: int
    word: int
    before: str
    after: str
    tag_before: str
    tag_after: str
    confidence: float  # The probability that the new form is right.
    lead: float  # The confidence minus the old form's probability.

    def __str__(self) -> str:
        return (
            f"line {self.line + 1}, word {self.word + 1}: {self.before} ({self.tag_before}) → "
            f"{self.after} ({self.tag_after}), confidence {self.confidence:.2f}"
        )


class _Line:
    """A `_Line` holds the words of one draft, for the few drafts that may change."""

    def __init__(self, reader: DraftReader, drafts: Drafts, at: int) -> None:
        self._reader, self._drafts = reader, drafts
        self._tokens = slice(*drafts.words.offsets[at : at + 2])
        self.text = masked(drafts.lines[at])
        self._plain = unescape(without_fillers(self.text)).strip()
        self.written = named(
            reader.tokenizer.spellings.words, drafts.tokens.spellings[self._tokens]
        )

    @functools.cached_property
    def starts(self) -> list[int]:
        """Return where each word starts in the line."""
        starts, end = [], 0
        for word in self.written:
            starts.append(self.text.index(word, end))
            end = starts[-1] + len(word)
        return starts

    @functools.cached_property
    def words(self) -> list[TaggedWord]:
        paradigms, words, tokens = self._reader.paradigms, self._drafts.words, self._tokens
        forms = named(self._reader.vocabulary.words, self._drafts.tokens.sentences.words[tokens])
        lemmas = paradigms.spell(paradigms.word_facts["lemma"][words.words[tokens]])
        tags = map(parse_tag, paradigms.spell(words.facts["tag"][tokens]))
        return list(map(TaggedWord, forms, lemmas, tags))

    def allows(self, at: int, new: Tag, is_sure: bool) -> bool:
        """Return whether enough of a word and its context is in sight to give it a ``new`` tag."""
        start, classes = self.starts[at], self._reader.paradigms.language.classes
        spelling = self.text[max(start - 1, 0) : start + len(self.written[at]) + 1]
        if IN_PLACEHOLDER in spelling or IN_TAG in self.written[at]:
            return False
        is_modifier = self.words[at].is_a(classes.adjective)
        nouns = [word.tag for word in self.words[at + 1 : at + 2] if word.is_a(classes.noun)]
        if is_modifier and nouns and nouns[0][1:4] == new[1:4] != self.words[at].tag[1:4]:
            return True  # An adjective agrees with the next word, whatever else there is.
        if self._is_part and not (
            is_sure and _is_governed_nearby(*self.around(at), self._starts_late, classes)
        ):
            return False
        return at not in self._unseen

    def around(self, at: int) -> tuple[list[TaggedWord], int]:
        """Return the words that rules may look at for a word, and its place among them."""
        start = max(at - _REACH, 0)
        return self.words[start : at + _REACH], at - start

    @functools.cached_property
    def _unseen(self) -> set[int]:
        """Return the words whose forms may depend on a placeholder."""
        classes = self._reader.paradigms.language.classes
        unseen = set[int]()
        if IN_PLACEHOLDER in self.text:
            ends = [0, *(start + len(word) for start, word in zip(self.starts, self.written))]
            for at, (end, start) in enumerate(zip(ends, [*self.starts, len(self.text)])):
                if IN_PLACEHOLDER in self.text[end:start]:
                    unseen.update(_beside_placeholder(self.words, at, classes))
        return unseen

    @functools.cached_property
    def _is_part(self) -> bool:
        """Return whether the line looks like only a part of a sentence."""
        ends = _SENTENCE_END.search(self._plain[-40:])
        return self._drafts.may_be_parts and (not ends or self._starts_late)

    @functools.cached_property
    def _starts_late(self) -> bool:
        return bool(_LATE_START.match(self._plain)) or self._starts_inside_a_name()

    def _starts_inside_a_name(self) -> bool:
        """Return whether the line starts with a name in a case that needs a word before it."""
        words = [word for word in self.words if word.form[0].isalpha()]
        if not words or words[0].tag.case in ("", "nom") or not words[0].form[0].isupper():
            return False
        first, *others = words
        analyses = self._reader.paradigms.dictionary.analyses(first.form)
        is_name = any(one.lemma[0].isupper() and not one.qualifiers for one in analyses)
        is_name &= first.form.lower() != first.lemma
        return not first.is_a(self._reader.paradigms.language.classes.preposition) and (
            is_name or any(word.form[0].isupper() for word in others[:1])
        )


def _beside_placeholder(words: Sequence[TaggedWord], at: int, classes: WordClasses) -> range:
    """Return the words that may agree with, or be governed by, a placeholder before word ``at``."""
    if not at and words and words[0].form[0].isupper():
        return range(0)  # The placeholder is no part of the sentence.
    stops = (*classes.punctuation, *classes.preposition)
    after = takewhile(lambda word: not word.is_a(stops), words[at:])
    before = takewhile(
        lambda word: not word.is_a((*classes.punctuation, *classes.noun)), words[:at][::-1]
    )
    return range(at - len([*before]), at + len([*after]))


def _is_governed_nearby(
    words: Sequence[TaggedWord], at: int, starts_late: bool, classes: WordClasses
) -> bool:
    """Return whether the word that decides a word's form stands next to its phrase.

    That word is a noun's preposition or verb, or a verb's subject. If the sentence ``starts_late``,
    on an earlier line, a subject or the negation that calls for a genitive may be out of sight.
    """
    word, passed = words[at], (*classes.adjective, *classes.adverb, *classes.particle)
    before = next((other for other in words[:at][::-1] if not other.is_a(passed)), None)
    if word.is_a(classes.preposition):
        return at + 1 < len(words)
    if before is None or all(other.is_a(classes.adjective) for other in words[at:]):
        return False
    if word.is_a(classes.verb):
        return not starts_late and before.is_a(classes.noun) and before.tag.case == "nom"
    is_object = before.is_a(classes.verb) and not (starts_late and word.tag.case == "gen")
    is_in_phrase = before.is_a(classes.noun) and at > 1 and words[at - 2].is_a(classes.preposition)
    return is_object or is_in_phrase or before.is_a(classes.preposition)


def changes_of(
    reader: DraftReader, drafts: Drafts, proposals: Proposals, margin: float
) -> list[Change]:
    """Return the changes that the language's rules call for, and the accepted proposals, in order.

    A proposal is accepted if its new form's probability exceeds the old form's by more than
    ``margin``, and nothing forbids it.
    """
    paradigms, words = reader.paradigms, drafts.words
    rules = paradigms.language.repair_rules()
    line_at = functools.cache(functools.partial(_Line, reader, drafts))
    accepted = proposals.take(proposals.lead > margin)
    columns = (
        paradigms.spell(accepted.forms),
        paradigms.spell(accepted.tags),
        accepted.confidence.tolist(),
        accepted.lead.tolist(),
    )
    edits = dict(zip(accepted.tokens.tolist(), zip(*columns)))
    for token in _suspects(rules, paradigms, drafts) if margin < 1 else ():
        sentence = int(owners_at(words.offsets, token))
        near, place = line_at(sentence).around(token - int(words.offsets[sentence]))
        for at, tag in rules.repairs(near, place, paradigms.dictionary).items():
            if form := _form_with(paradigms, near[at], tag):
                edits[token - place + at] = *form, 1.0, 1.0
    changes = []
    for token, (form, new_tag, *odds) in sorted(edits.items()):
        sentence = int(owners_at(words.offsets, token))
        at, line = token - int(words.offsets[sentence]), line_at(sentence)
        word, old_tag = line.words[at], paradigms.symbols.words[words.facts["tag"][token]]
        after = cased_like(word.form, form)
        is_copied = (
            "source_word" in words.facts and words.facts["source_word"][token] == words.forms[token]
        )
        may_be_common = not is_copied and (
            not at or line.words[at - 1].form[-1] in _BEFORE_A_SENTENCE
        )
        if (
            after != word.form
            and line.allows(at, parse_tag(new_tag), odds[1] > margin + _CAUTION * (1 - margin))
            and _may_change(paradigms, word.form, after, old_tag, may_be_common)
            and not (odds[0] < 1 and rules.is_grammatical(*line.around(at), parse_tag(new_tag)))
        ):
            number = int(drafts.ids[sentence])
            changes.append(Change(number, at, line.written[at], after, old_tag, new_tag, *odds))
    return changes


def _suspects(rules: RepairRules, paradigms: Paradigms, drafts: Drafts) -> list[int]:
    """Return the tokens whose tag, after the tag before it, may break one of the ``rules``."""
    tags = drafts.words.facts["tag"].astype(np.int64)
    pairs, which = np.unique(tags[:-1] << 32 | tags[1:], return_inverse=True)
    sides = (map(parse_tag, paradigms.spell(side)) for side in np.divmod(pairs, 1 << 32))
    tokens = 1 + np.flatnonzero(np.array([*map(rules.may_break, *sides)], bool)[which])
    return np.setdiff1d(tokens, drafts.words.offsets).tolist()


def _form_with(paradigms: Paradigms, word: TaggedWord, tag: Tag) -> tuple[str, str] | None:
    """Return the form of the word's lemma that has a tag, and that tag's name.

    The word's own form is preferred, and then one that the dictionary does not mark as unusual.
    """
    fitting = [
        (form.text != word.form.lower(), bool(form.qualifiers), form.text, name)
        for form in paradigms.dictionary.paradigm(word.lemma)
        for name in form.tags
        if parse_tag(name)[:-1] == tag[:-1] and parse_tag(name).rest != "agl"
    ]
    return min(fitting, key=lambda entry: entry[:2])[2:] if fitting else None


def _may_change(
    paradigms: Paradigms, before: str, after: str, tag: str, may_be_common: bool
) -> bool:
    """Return whether a word may change. Abbreviations and words with digits never do.

    A capitalised word may change only if its old and new forms share a dictionary lemma. That lemma
    must be a proper name, unless ``may_be_common`` is set, as at the start of a sentence.
    """
    if tag.startswith(paradigms.language.classes.abbreviation) or any(map(str.isdigit, before)):
        return False
    if before.islower():
        return True
    old, new = (
        {analysis.lemma for analysis in paradigms.dictionary.analyses(word)}
        for word in (before, after)
    )
    return any(may_be_common or not lemma.islower() for lemma in old & new)


def repaired_lines(drafts: Drafts, reader: DraftReader, changes: list[Change]) -> list[str]:
    """Return the drafts' lines with only ``changes`` made. The changes must be in order."""
    lines = list(drafts.lines)
    for number, edits in groupby(changes, lambda change: change.line):
        at = int(drafts.ids.searchsorted(number))
        starts, pieces, end = _Line(reader, drafts, at).starts, [], 0
        for change in edits:
            pieces += [lines[at][end : starts[change.word]], change.after]
            end = starts[change.word] + len(change.before)
        lines[at] = "".join([*pieces, lines[at][end:]])
    return lines
