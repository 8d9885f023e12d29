"""This module inflects a Polish noun phrase from the dictionary alone.

The phrase is given in the nominative. Each noun that could be its *head* gives a `_Parse`:
the words that agree with that head, and a score. The best parse is inflected, and other words stay.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import regex

from features.errors import InputError
from smt.languages.polish_agreement import DIRECT_CASES, FIRST_NAME, SURNAME, agree, counted
from smt.languages.polish_words import CLASSES, WOMEN, WORDS
from smt.morphology import CATEGORIES, Dictionary, Form, Tag, convert_tag, parse_tag
from smt.morphology.spelling import EditRule, cased_like, shared_length
from smt.text.markup import FILLERS, masked
from smt.text.vocabulary import composed

_LONGEST_PHRASE = 60
_WORD = regex.compile(rf"\w+(?:[-'’]\w+)*|[^\s{FILLERS}]")
_PART = regex.compile(r"[^-]+|-")
_NOUNS, _ADJECTIVES = ("subst", "ger", *CLASSES.pronoun), CLASSES.adjective
_JOINERS = (",", "i", "oraz", "lub", "albo", "czy", "ani", "a", "ale", "/", "bądź")
_QUOTES = frozenset("\"„”“«»'‘’")
_ORDINAL = re.compile(r"\d+|[IVXLC]+")
_COMMON, _PLACE = "nazwa_pospolita", "geograficzn"
#: A word with one of these labels is seldom meant. Any other label only names a field or a style.
_RARE = re.compile(r"daw|przest|arch|rzad|gwar|niepopr|indyw|slang|środ|pot\.|pogard|żart|wulg|reg")
#: Nothing else tells homonyms such as pilot apart, so these are tried in turn.
_GENDERS = ("m3", "m1", "f", "n", "m2")
#: A noun of these genders may be a title that a name follows.
_TITLE_GENDERS = ("m1", "f")
_AFTER_NUMBERS = {"raz": "razy", "procent": "procent"}
_DATE = re.compile(
    r"\s*\d\d?\.? +(stycznia|lutego|marca|kwietnia|maja|czerwca|lipca|sierpnia|września"
    r"|października|listopada|grudnia)\b",
    re.IGNORECASE,
)
_COURTESY_TITLES = ("pan", "pani")
_ADJECTIVE_ENDINGS = ("ski", "cki", "dzki", "wy", "ny", "ska", "cka", "owa", "lna", "czna")
#: An unknown word is inflected like the word of the first of these endings that it has.
_ADJECTIVE_MODELS = {
    "ski": "polski", "cki": "turecki", "dzki": "ludzki", "ska": "polska", "cka": "turecka",
    "dzka": "ludzka", "skie": "polskie", "owa": "domowa", "owe": "domowe", "na": "ważna",
    "ne": "ważne", "y": "domowy",
}  # fmt: skip
_NOUN_MODELS = {
    "ość": "radość", "cja": "stacja", "ia": "linia", "ja": "nadzieja", "ka": "matka",
    "ga": "waga", "la": "sala", "ca": "ulica", "ra": "kara", "ta": "gazeta", "da": "woda",
    "sa": "kasa", "sza": "dusza", "cza": "tarcza", "za": "waza", "ła": "skała", "a": "zmiana",
    "nie": "zdanie", "um": "muzeum", "ek": "znaczek", "k": "znak", "g": "ring", "ch": "dach",
    "sz": "kapelusz", "cz": "klucz", "rz": "talerz", "c": "koc", "j": "kraj", "l": "hotel",
    "r": "komputer", "t": "temat", "d": "układ", "s": "proces", "z": "wyraz", "ł": "kanał",
    "b": "klub", "f": "paragraf", "m": "film", "n": "plan", "p": "sklep", "w": "staw",
}  # fmt: skip
#: An unknown name that ends in a consonant is most often a man's.
_NAME_MODELS = {
    "ek": "dziadek", "k": "rybak", "g": "chirurg", "ch": "mnich", "sz": "listonosz",
    "cz": "gracz", "rz": "lekarz", "c": "kibic", "j": "złodziej", "l": "nauczyciel", "r": "autor",
    "t": "student", "d": "Szwed", "s": "prezes", "z": "intruz", "ł": "generał", "b": "snob",
    "f": "fotograf", "m": "astronom", "n": "kapitan", "p": "biskup", "w": "detektyw",
}  # fmt: skip


class _WordReading(NamedTuple):
    """A `_WordReading` is one analysis of a word. An unknown word borrows a ``model`` word's."""

    lexeme: str
    tag: Tag
    name: str
    rarity: float
    model: str = ""

    @property
    def is_noun(self) -> bool:
        return self.tag.word_class in _NOUNS

    @property
    def is_adjective(self) -> bool:
        return self.tag.word_class in _ADJECTIVES


class _PhraseWord(NamedTuple):
    text: str
    start: int
    end: int
    readings: tuple[_WordReading, ...]

    def has(self, *classes: str) -> bool:
        return any(reading.tag.word_class in classes for reading in self.readings)

    def best(self, test: Callable[[_WordReading], bool]) -> _WordReading | None:
        fitting = filter(test, self.readings)
        return min(fitting, key=lambda one: (one.rarity, self.is_indeclinable(one)), default=None)

    @property
    def is_capitalised(self) -> bool:
        return self.text[0].isupper()

    def is_indeclinable(self, reading: _WordReading) -> bool:
        """Return whether the reading is of a noun with one form, as a woman's Nowak is."""
        alike = (one.tag for one in self.readings if one.lexeme == reading.lexeme)
        return len({tag.case for tag in alike if tag.gender == reading.tag.gender}) > 5

    @property
    def may_be_genitive(self) -> bool:
        """Return whether the word is well known as a noun that could complement another."""
        return any(
            one.is_noun and one.tag.case == "gen" and not (one.rarity or self.is_indeclinable(one))
            for one in self.readings
        )


class _Member(NamedTuple):
    """A `_Member` is a word that is inflected, with the noun that it agrees with."""

    place: int
    reading: _WordReading
    noun: Tag


class _Parse(NamedTuple):
    score: float
    members: list[_Member]  # The head is first.


class WantedForm(NamedTuple):
    """A `WantedForm` says which form a phrase should take. An empty ``number`` keeps its own."""

    case: str
    number: str = ""
    quantity: float | None = None


@functools.cache
def _dictionary() -> Dictionary:
    return Dictionary("morfeusz")


@functools.lru_cache(1 << 16)
def _readings(word: str) -> list[_WordReading]:
    ways = _dictionary().segmentations(word)
    analyses = ways[0][0].analyses if ways and len(ways[0]) == 1 else ()
    is_common = word.islower() or word.lower() in _COURTESY_TITLES
    is_common &= any(analysis.lemma.islower() for analysis in analyses)
    readings = [
        _WordReading(lexeme, parse_tag(tag), name, 2.0 * bool(_RARE.search(labels)))
        for lemma, tag, labels, name, lexeme in analyses
        if lemma.islower() or not is_common
    ]
    if readings or not word.isalpha() or word.isupper():
        return readings
    is_name = word[0].isupper() and word.endswith(tuple(_NAME_MODELS))
    for models in (_ADJECTIVE_MODELS, _NAME_MODELS if is_name else _NOUN_MODELS):
        model = next((models[end] for end in models if word.endswith(end)), "")
        readings += [
            one._replace(name="", rarity=1.0, model=model)
            for one in (_readings(model) if model else ())
            if one.tag.case == "nom"
            and not one.rarity
            and one.is_adjective == (models is _ADJECTIVE_MODELS)
        ]
    return readings


def _words(text: str) -> Iterator[_PhraseWord]:
    """Yield the words and marks. A word is cut at its hyphens, unless the dictionary has it."""
    for match in _WORD.finditer(masked(text)):
        is_whole = "-" not in match[0] or _readings(composed(match[0]))
        for part in [match] if is_whole else _PART.finditer(text, *match.span()):
            yield _PhraseWord(
                composed(part[0]), part.start(), part.end(), tuple(_readings(composed(part[0])))
            )


def _modifier(word: _PhraseWord, noun: Tag) -> _WordReading | None:
    """Return the word's reading as an adjective that agrees with the noun, if it has one."""
    if word.text.lower() in WORDS.possessives:
        return None
    return word.best(lambda one: one.is_adjective and agree(one.tag, noun))


def _name_part(word: _PhraseWord, person: Tag) -> _WordReading | None:
    """Return a capitalised word's reading as a part of the person's name."""
    if not word.is_capitalised or len(word.text) == 1:
        return None
    readings = []
    for test in (
        lambda one: (
            one.is_noun and agree(one.tag, person) and one.name != _COMMON and not one.model
        ),
        lambda one: one.is_adjective and agree(one.tag, person) and word.text[-1] in "aiy",
        # A surname such as Wilk or Zaręba is inflected as the common noun is.
        lambda one: (
            one.is_noun
            and one.tag[1:3] == person[1:3] == ("sg", "nom")
            and (person.gender == "m1" or (one.tag.gender == "f" and word.text.endswith("a")))
        ),
    ):
        readings.append(word.best(test))
    # A man's name is inflected if it can be.
    found = [reading for reading in readings if reading]
    return min(
        found, key=lambda one: person.gender == "m1" and word.is_indeclinable(one), default=None
    )


class _Parser:
    """A `_Parser` finds the words that agree with one reading of one word, as the phrase's head."""

    def __init__(self, words: tuple[_PhraseWord, ...], at: int, head: _WordReading) -> None:
        self._words, self._head, self._at = words, head, at
        self.members = [_Member(at, head, head.tag)]
        self.score = self._likelihood()
        self._read_left()
        self._read_right()

    def _likelihood(self) -> float:
        """Return how likely the head's reading is by itself, on a rough scale."""
        word, head = self._words[self._at], self._head
        is_name = head.name not in ("", _COMMON) and _COMMON not in head.name
        score = -head.rarity - 0.1 * (head.tag.number == "pl") - 2.5 * head.is_adjective
        if is_name:
            is_known = FIRST_NAME in head.name or _PLACE in head.name
            score += -3 if not word.is_capitalised else 0.2 if is_known else -0.4
            score += 0.05 * (FIRST_NAME in head.name)
            score -= 0.5 * (head.tag.number == "pl" and head.tag.rest != "pt")
            # A woman's name is hardly ever plural, so Stany Zjednoczone is not of the name Stana.
            score -= 2 * (head.tag.number == "pl" and head.tag.gender == "f" and not is_known)
        if word.is_indeclinable(head):
            score += 0.5 if word.text.isupper() and SURNAME not in head.name else -1.5
        for following in self._words[self._at + 1 : self._at + 2]:
            # Some nouns are more often adjectives or adverbs, as in prawa człowieka and zbyt duży.
            score -= 0.4 * bool(following.may_be_genitive and _modifier(word, head.tag))
            score -= 2 * (word.has(*CLASSES.adverb, *CLASSES.particle) and following.has("adj"))
        follows_noun = self._at and self._words[self._at - 1].best(_is_subject)
        return score - 1.5 * bool(follows_noun and word.may_be_genitive)

    def _add(self, at: int, reading: _WordReading, score: float, noun: Tag | None = None) -> None:
        self.members.append(_Member(at, reading, noun or self._head.tag))
        self.score += score - reading.rarity / 2

    def _read_left(self) -> None:
        """Take the adjectives before the head. Any other noun there makes this head unlikely."""
        is_in_complement = False
        for at, word in enumerate(self._words[: self._at]):
            if _is_preposition(word):
                is_in_complement = len(self.members) > 1  # As in "ubrany w kurtkę mężczyzna".
                self.score -= 1 if is_in_complement else 5
            elif reading := _modifier(word, self._head.tag):
                self._add(at, reading, 2)
            elif word.has("num") and (
                numeral := word.best(lambda one: agree(one.tag, self._head.tag))
            ):
                self._add(at, numeral, 2)
            elif not self._is_inert(at):
                self.score -= 0.7 if is_in_complement else 2.5 if len(self.members) > 1 else 5

    def _is_inert(self, at: int) -> bool:
        """Return whether a word may stand among adjectives, and never changes there."""
        word, following = self._words[at], "".join(w.text for w in self._words[at + 1 : at + 2])
        grades = any(other.has("adj") for other in self._words[at + 1 : at + 2])
        return bool(
            not word.text.isalpha()
            or _ORDINAL.fullmatch(word.text)
            or word.text.lower() in (*_JOINERS, *WORDS.possessives)
            or (word.has("adja") and following == "-")
            or (word.has("brev") and (following == "." or not word.is_capitalised))
            or (len(word.text) == 1 and following == ".")
            or (
                word.has(*CLASSES.adverb, *CLASSES.particle)
                and (grades or not word.best(_is_subject))
            )
        )

    def _read_right(self) -> None:
        """Take the adjectives and names after the head, and a phrase that is joined to it."""
        words, noun = self._words, self._head.tag
        is_named = FIRST_NAME in self._head.name or SURNAME in self._head.name
        is_person = noun.gender in _TITLE_GENDERS and _PLACE not in self._head.name
        complements: list[_PhraseWord] = []
        for at in range(self._at + 1, len(words)):
            word, previous = words[at], words[at - 1]
            is_next = self.members[-1].place == at - 1 or at == self._at + 1
            is_hyphenated = previous.text == "-" and previous.end == word.start and not complements
            if (word.text in _QUOTES - {"'"} and word.start > previous.end) or _opens_clause(word):
                return
            is_compound = "".join(other.text for other in words[at + 1 : at + 2]) == "-"
            if word.has("adja") and is_compound and not (is_named and word.is_capitalised):
                continue
            if _is_preposition(word):
                complements.append(word)
            elif is_named and not complements and (reading := _name_part(word, noun)):
                is_hers = FIRST_NAME in reading.name and reading.tag.gender != noun.gender
                score = 2 if SURNAME in reading.name else 1.5
                self._add(
                    at, reading, score - 3 * (is_hers and FIRST_NAME not in self._head.name), noun
                )
            elif is_named and is_next and (reading := word.best(_is_family)):
                self._add(at, reading, 1, reading.tag)
            elif (reading := _modifier(word, noun)) and self._is_modifier(word, complements):
                self._add(at, reading, 1.5 if not complements else 0.3, noun)
            elif is_hyphenated and (reading := _second_half(word, noun)):
                self._add(at, reading, 2, noun := reading.tag)
            elif is_person and (reading := self._apposition(at, noun, is_next)):
                self._add(at, reading, 1, noun := reading.tag)
                is_named, complements = word.is_capitalised, []
            elif word.text in _JOINERS and (joined := self._conjunct(at, noun, complements)):
                self.members += joined.members
                self.score += 0.5
                return
            elif not self._is_inert(at) and not (is_named and word.is_capitalised):
                is_stray = word.best(_is_subject) and not (complements or word.may_be_genitive)
                self.score -= 1.5 * bool(is_stray and not word.is_capitalised)
                complements.append(word)

    def _is_modifier(self, word: _PhraseWord, complements: Sequence[_PhraseWord]) -> bool:
        """Return whether an adjective after the head belongs to it, and not to a complement."""
        if word.may_be_genitive:  # As in pas drogi, and mistrz Polski.
            is_name = word.is_capitalised and not self._words[self._at].is_capitalised
            if complements or is_name or not word.text.endswith(_ADJECTIVE_ENDINGS):
                return False
        if complements and _is_preposition(complements[-1]):
            return False
        return not any(
            noun.is_noun and noun.tag.case not in ("nom", "voc") and _modifier(word, noun.tag)
            for other in complements
            for noun in other.readings
        )

    def _apposition(self, at: int, title: Tag, is_next: bool) -> _WordReading | None:
        """Return a word's reading as the name or the second title of a person, as in pan Jan."""
        word, following = self._words[at], self._words[at + 1 : at + 2]
        if not word.is_capitalised:
            is_title = is_next and title.gender == "m1" and not word.may_be_genitive
            return (
                word.best(lambda one: one.is_noun and agree(one.tag, title)) if is_title else None
            )
        first_name = word.best(lambda one: FIRST_NAME in one.name and agree(one.tag, title))
        if first_name and following and _name_part(following[0], first_name.tag):
            is_sure = not (word.may_be_genitive and following[0].may_be_genitive)
            return first_name if is_sure else None
        if not is_next and self._words[at - 1].text != ".":
            return None
        is_human = title.gender == "m1" or self._words[self._at].text.lower() in WOMEN
        is_complement = word.best(
            lambda one: one.tag.case == "gen" and not (one.rarity or word.is_indeclinable(one))
        ) or (title.gender == "f" and not word.text.endswith("a"))
        if is_complement and self._words[self._at].text.lower() not in _COURTESY_TITLES:
            return None
        return first_name or (_name_part(word, title) if is_human else None)

    def _conjunct(self, at: int, noun: Tag, complements: list[_PhraseWord]) -> _Parse | None:
        """Return the parse of a second phrase in the nominative, after the conjunction ``at``."""
        rest = self._words[at + 1 :]
        if not rest or (complements and rest[0].may_be_genitive) or _opens_clause(rest[0]):
            return None
        if not all(word.may_be_genitive or word.has("adj") for word in complements):
            return None
        parses = _parses(rest, noun.case)
        if not parses or parses[0].score < -0.9:
            return None
        if complements and rest[parses[0].members[0].place].may_be_genitive:
            return None
        members = [member._replace(place=member.place + at + 1) for member in parses[0].members]
        return _Parse(parses[0].score, members)


def _is_subject(reading: _WordReading) -> bool:
    return reading.is_noun and reading.tag.case == "nom" and reading.rarity < 1


def _is_lone_nominative(word: _PhraseWord) -> bool:
    """Return whether a word is a common noun in the nominative, which cannot be a complement."""
    noun = word.best(_is_subject) if word.text.islower() and not word.may_be_genitive else None
    return bool(noun and not word.is_indeclinable(noun))


def _is_family(reading: _WordReading) -> bool:
    """Return whether a reading is a surname in the plural, as in Jan i Anna Kowalscy."""
    return SURNAME in reading.name and reading.tag[1:4] == ("pl", "nom", "m1")


def _second_half(word: _PhraseWord, first: Tag) -> _WordReading | None:
    """Return the reading of a noun after a hyphen, as in Golub-Dobrzyń. A place is preferred."""

    def fits(reading: _WordReading) -> bool:
        return reading.is_noun and (reading.tag.number, reading.tag.case) == first[1:3]

    return word.best(lambda one: fits(one) and _PLACE in one.name) or word.best(fits)


def _opens_clause(word: _PhraseWord) -> bool:
    lemmas = {reading.lexeme.partition(":")[0] for reading in word.readings}
    return word.text in ":(" or not lemmas.isdisjoint((WORDS.relative[0], "że", "gdzie"))


def _is_preposition(word: _PhraseWord) -> bool:
    return word.has(*CLASSES.preposition) and word.text.islower() and not word.best(_is_subject)


def _order_of_homonyms(reading: _WordReading) -> tuple[int, bool, bool]:
    """Return a sort key that puts first the homonym that is more often meant, such as oczy."""
    gender = _GENDERS.index(reading.tag.gender or "m1")
    return gender, reading.tag.rest != "col", not reading.lexeme.endswith("~u")


@functools.lru_cache(256)  # Each head parses the phrases joined to it, which would take long.
def _parses(words: tuple[_PhraseWord, ...], case: str) -> list[_Parse]:
    """Return a parse for each possible head in this ``case``, best first."""
    parses = []
    for at, word in enumerate(words):
        heads = [one for one in word.readings if one.is_noun or one.is_adjective]
        heads = [one for one in heads if one.tag.case == case]
        for head in sorted(heads, key=_order_of_homonyms):
            parser = _Parser(words, at, head)
            parses.append(_Parse(parser.score, parser.members))
        follows_noun = at and words[at - 1].best(_is_subject) and not words[at - 1].has("adj")
        if word.text in _JOINERS and follows_noun:
            break  # What follows is a phrase of its own.
    return sorted(parses, key=lambda parse: -parse.score)


@functools.lru_cache(1 << 14)
def _paradigm(lexeme: str) -> list[tuple[str, Tag, str]]:
    forms = _dictionary().paradigm(lexeme)
    return [(form.text, parse_tag(tag), form.qualifiers) for form in forms for tag in form.tags]


def _order_of_variants(word: str, cell: tuple[str, Tag, str]) -> tuple[int, ...]:
    """Return a sort key that puts the usual one of a word's equivalent forms first."""
    form, tag, labels = cell
    is_bound = "nakc" in tag.rest or tag.rest.endswith(":praep")
    stems = (text.lower().replace("ó", "o") for text in (word, form))
    return (
        bool(_RARE.search(labels)) or is_bound,
        (form == word) != (word.isupper() or tag.case in DIRECT_CASES),  # Acronyms need not change.
        -min(shared_length(*stems), len(word) - 1),
        "ó" in form[:-3],
        form.endswith(("czów", "szów", "rzów", "żów", "lów")),
        not form.endswith(("u", "ów") if tag.word_class == "subst" else "ch"),
    )


def _form(word: str, member: _Member, number: str, case: str) -> str | None:
    """Return a word in a number and a case, or None if it has no such form."""
    reading, gender = member.reading, member.reading.tag.gender
    if (number, case) == reading.tag[1:3]:
        return word
    if reading.is_noun and member.noun.gender == "m1" and gender in ("m2", "m3") and case == "acc":
        case = "gen"
    wanted = reading.tag._replace(number=number, case=case, rest="")
    forms = [cell for cell in _paradigm(reading.lexeme) if cell[1]._replace(rest="") == wanted]
    if not forms:
        return None
    form = min(forms, key=functools.partial(_order_of_variants, word))[0]
    if reading.model:
        rule = EditRule.between(reading.model, form)
        return rule._replace(lowers=False).apply(word) if rule else None
    return cased_like(word, form.lower())


class InflectedPhrase(NamedTuple):
    text: str
    doubts: list[str]
    tag: Tag | None = None  # The head's.


def _spelled(
    text: str, words: Sequence[_PhraseWord], parse: _Parse, request: WantedForm
) -> InflectedPhrase:
    """Return the text with the words of a parse in the requested form."""
    doubts, head = [], parse.members[0].reading.tag
    for member in sorted(parse.members, key=lambda member: -member.place):
        word, number, case = words[member.place], request.number or member.noun.number, request.case
        if request.quantity is not None:
            number, case = counted(request.quantity, case, member.noun)
            number = "pl" if member.noun.rest == "pt" else number
        form = _form(word.text, member, number, case)
        if request.quantity is not None and (number, case) == ("pl", "gen"):
            form = _AFTER_NUMBERS.get(word.text, form)
        if form is None:
            doubts.append(f"'{word.text}' has no {number} {case}, so it keeps its number")
            form = _form(word.text, member, member.noun.number, case) or word.text
        if member.reading.model:
            doubts.append(f"the dictionary lacks '{word.text}', so '{form}' is a guess")
        text = text if form == word.text else text[: word.start] + form + text[word.end :]
    number = request.number or head.number
    return InflectedPhrase(text, doubts[::-1], head._replace(number=number, case=request.case))


def inflect_phrase(text: str, request: WantedForm) -> InflectedPhrase:
    """Return a phrase in the requested form, and the reasons to doubt that form."""
    words = tuple(_words(text))
    if len(words) > _LONGEST_PHRASE:
        raise InputError(f"a phrase may have {_LONGEST_PHRASE} words and marks, not {len(words)}")
    if _DATE.match(text):  # The day is in digits, and the month is its complement.
        return InflectedPhrase(text, [])
    parses = _parses(words, "nom")
    if (not parses or parses[0].score < 0) and (phrase := _with_numeral(text, words, request.case)):
        return phrase
    if not parses or parses[0].score < -4:
        unknown = [word.text for word in words if word.text.isalpha() and not word.readings]
        cause = (
            f"the dictionary lacks '{unknown[0]}'" if unknown else "no noun is in the nominative"
        )
        return InflectedPhrase(text, [f"{cause}, so nothing is changed"])
    ties = (parse for parse in parses if math.isclose(parse.score, parses[0].score, abs_tol=0.11))
    best, *others = (_spelled(text, words, parse, request) for parse in ties)
    best.doubts.extend(_doubts_about(words, parses[0]))
    if rivals := dict.fromkeys(other.text for other in others if other.text != best.text):
        choices = " or ".join(f"'{rival}'" for rival in rivals)
        best.doubts.append(f"it is ambiguous: '{best.text}' may also be {choices}")
    return best


def _doubts_about(words: Sequence[_PhraseWord], parse: _Parse) -> Iterator[str]:
    """Yield the reasons to doubt a parse, whatever form is wanted of it."""
    head = parse.members[0]
    if head.reading.rarity > 1 and words[head.place].best(
        lambda one: one.is_noun and not one.rarity
    ):
        yield f"'{words[head.place].text}' is taken for a rare noun in the nominative"
    is_member = head.place + 1 in (member.place for member in parse.members)
    for word in () if is_member else words[head.place + 1 : head.place + 2]:
        # Both nouns change in samochód pułapka, but only the first does in kategoria sport.
        if _is_lone_nominative(word) and words[head.place].text.lower() not in _COURTESY_TITLES:
            yield f"'{word.text}' stays as it is, but may be meant to change too"
    for member in parse.members:
        for word in words[member.place + 1 : member.place + 2]:
            if member.noun.gender == "m1" and word.text.istitle() and not word.readings:
                yield f"the dictionary lacks '{word.text}', so it stays as it is"


def _with_numeral(text: str, words: tuple[_PhraseWord, ...], case: str) -> InflectedPhrase | None:
    """Inflect a phrase such as pięć plików, whose noun is in the genitive. Else return None."""
    if not (words and (words[0].text.isdecimal() or words[0].has("num"))):
        return None
    for parse in _parses(words[1:], "gen"):
        if (noun := parse.members[0].noun).number == "pl":
            phrase = _spelled(
                text, words[1:], parse, WantedForm("gen" if case in DIRECT_CASES else case)
            )
            numeral = words[0].best(lambda one: one.tag[:4] == ("num", "pl", "nom", noun.gender))
            form = numeral and _form(words[0].text, _Member(0, numeral, noun), "pl", case)
            return phrase._replace(
                text=phrase.text.replace(words[0].text, form or words[0].text, 1)
            )
    return None


def phrase_forms(phrase: str, tagset: str) -> list[Form]:
    """Return a phrase's form in each case, or nothing if any is in doubt.

    >>> phrase_forms("Bielsko-Biała", "nkjp")[5][:2]
    ('Bielsku-Białej', ('subst:sg:loc:n',))
    """
    forms = []
    for case in (
        CATEGORIES["case"]
        if len(_WORD.findall(phrase.replace("-", " - "))) <= _LONGEST_PHRASE
        else ()
    ):
        text, doubts, tag = inflect_phrase(phrase, WantedForm(case))
        if doubts or tag is None:
            return []
        name = ":".join(filter(None, ("subst", tag.number, case, tag.gender, tag.rest)))
        forms.append(Form(text, (convert_tag(name, tagset),), "", ""))
    return forms
