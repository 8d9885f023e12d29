"""This module guesses the lemma of a word that the training corpus lacks, or lacks with its tag."""

from __future__ import annotations

import functools
from collections import defaultdict

from smt.corpus import MISSING
from smt.morphology.spelling import EditRule, fold
from smt.tagging.lexicon import TagLexicon, endings_of
from smt.text.vocabulary import coded

_DOTLESS = "\N{LATIN SMALL LETTER DOTLESS I}"
_UNCHANGED = EditRule("", "", "", False)
#: An example in the same word class has this vote, whether or not it has the same tag.
_OTHER_TAG = 0.125
#: A suffix's own examples outweigh the shorter suffix's examples once there are this many.
_SMOOTHING = 3.0
#: A guess that is a lemma of the corpus, in that word class, is this many times as likely.
_ATTESTED = 30.0
#: Few words have any one prefix, so a rule whose prefix fits has its share multiplied by this.
_PREFIXED = 10.0
_MOST_RULES, _MOST_VOTERS = 12, 30
#: This is long enough for a chain of suffixes, or for the last part of a compound.
_LONGEST_SUFFIX = 8


class LemmaGuesser:
    """A `LemmaGuesser` guesses a lemma by analogy with corpus words of a similar ending and tag.

    If "hares" has the lemma "hare", then "bears" gets "bear". ``classes`` has the word class of
    each full tag.
    """

    def __init__(self, lexicon: TagLexicon, classes: list[str]) -> None:
        self._lexicon, self._classes = lexicon, coded(classes).ids
        self._class_of: list[int] = self._classes.tolist()
        self._attested = set(zip(lexicon.lemmas, self._classes[lexicon.tags].tolist()))
        pairs = zip(lexicon.forms, lexicon.lemmas)
        lowers = [lemma[:1] for form, lemma in pairs if form[:1] == "I"]
        #: Whether the small letter of I has no dot, as in Turkish.
        self._is_dotless = lowers.count(_DOTLESS) > lowers.count("i")
        self._rule = functools.cache(self._find_rule)
        self._shares = functools.lru_cache(1 << 15)(self._find_shares)

    def guess(self, word: str, tag: int) -> str:
        word_class, readings = self._class_of[tag], self._lexicon.readings(fold(word))
        undotted = self._undotted(word)
        readings = readings or self._lexicon.readings(fold(undotted.replace("İ", "i")))
        for reading in readings:
            is_alike = reading.form == word or reading.form.islower()
            if is_alike and self._class_of[reading.tag] == word_class and reading.lemma != MISSING:
                return reading.lemma
        guesses: dict[str, float] = {}
        for rule, share in self._shares(endings_of([word])[0][: 1 + _LONGEST_SUFFIX], tag):
            if lemma := rule.apply(undotted if rule.lowers else word):
                share *= _ATTESTED if (lemma, word_class) in self._attested else 1
                guesses[lemma] = guesses.get(lemma, 0) + share * (_PREFIXED if rule.prefix else 1)
        return max(guesses, key=guesses.__getitem__, default=word).strip() or word

    def _undotted(self, word: str) -> str:
        return word.replace("I", _DOTLESS) if self._is_dotless else word

    def _find_rule(self, reading: int) -> EditRule | None:
        form, lemma = self._lexicon.forms[reading], self._lexicon.lemmas[reading]
        if lemma == MISSING:
            return _UNCHANGED
        if lemma.islower() and (undotted := self._undotted(form)) != form:
            rule = EditRule.between(undotted, lemma)
            return rule and rule._replace(lowers=True)
        return EditRule.between(form, lemma)

    def _find_shares(self, ending: str, tag: int) -> list[tuple[EditRule, float]]:
        """Return the likeliest rules for making the lemma of a word with this ending and tag.

        Each `EditRule` has a probability, smoothed with that for the ending one letter shorter.
        """
        if not ending:
            return []
        shorter, (readings, tags) = self._shares(ending[:-1], tag), self._lexicon.examples(ending)
        votes: defaultdict[EditRule, float] = defaultdict(float)
        same_tag, same_class = tags == tag, self._classes[tags] == self._class_of[tag]
        for voters, weight in (readings[same_tag], 1), (readings[same_class], _OTHER_TAG):
            for rule in map(self._rule, voters[:: 1 + len(voters) // _MOST_VOTERS].tolist()):
                if rule:
                    votes[rule] += weight
        if not votes:
            return shorter
        total = sum(votes.values()) + _SMOOTHING
        for rule, share in shorter:
            votes[rule] += _SMOOTHING * share
        likeliest = sorted(votes, key=votes.__getitem__, reverse=True)[:_MOST_RULES]
        return [(rule, votes[rule] / total) for rule in likeliest]
