"""What the input asks of each word: its class, and the categories in its XPOS and FEATS.

Given categories as bit sets, and the candidates that have them.

A token's *constraint* is an int64 with a bit for each value that it may have, in each category
that is given. A category without bits is left to the model.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from features.errors import InputError
from features.hashing import hash_names
from features.kernels import Array
from features.spans import offsets_of, owners_of
from smt.corpus import MISSING, Corpus
from smt.inflection.guesser import GuessingParadigms
from smt.languages import Language
from smt.morphology import CATEGORIES, GLUE, class_of, parse_tag
from smt.morphology.tags import AGREEING, categories_in, class_in, format_feats, parse_feats
from smt.paradigms.choices import Choices
from smt.paradigms.table import Paradigms
from smt.templates import Tokens

#: More facts of a lemma. Its onset may change the preposition before it, and verbs that differ only
#: in a prefix often govern alike.
_PARTS = {"onset": slice(2), **{f"suffix{size}": slice(-size, None) for size in (2, 4, 5, 6)}}


class Categories:
    """A language's categories. Of those that cannot all be had, the earlier ones are kept."""

    def __init__(self, language: Language) -> None:
        if (rules := language.category_rules()) is None:
            raise InputError(f"the categories of the language '{language.code}' are not known")
        self.rules, self.values = rules, {**CATEGORIES, **rules.categories}
        self.category_of = {it: name for name, values in self.values.items() for it in values}
        self._bits = {value: 1 << at for at, value in enumerate(self.category_of)}
        self.masks = {name: self.bits(values) for name, values in self.values.items()}
        self.of_tag = functools.cache(self._of_tag)

    def bits(self, values: Iterable[str]) -> int:
        return sum({self._bits.get(value, 0) for value in values})

    def spell(self, bits: int) -> str:
        return " or ".join(value for value, bit in self._bits.items() if bits & bit)

    def _of_tag(self, tag: str) -> int:
        fields = tag.partition(GLUE)[0].split(":")[1:]
        return self.bits([*fields, parse_tag(tag).person, *self.rules.implied(tag)])

    def narrowed(self, constraints: Array, offsets: Array, bits: Array) -> tuple[Array, Array]:
        """Which cells to keep, and the part of each constraint that no cell meets.

        Each constraint has a span of cells, whose tags have these ``bits``. None is left empty.
        """
        is_kept, unmet = np.ones(len(bits), bool), np.zeros_like(constraints)
        owners, used = owners_of(offsets), np.bitwise_or.reduce(constraints)
        shared = bits & constraints[owners]
        for mask in (it for it in self.masks.values() if it & used):
            fits = is_kept & (shared & mask != 0)
            is_met = np.logical_or.reduceat(fits, offsets[:-1])
            is_kept = np.where(is_met[owners], fits, is_kept)
            unmet |= constraints & mask * ~is_met
        return is_kept, unmet

    def of_tags(self, tags: Iterable[str]) -> Array:
        return np.fromiter(map(self.of_tag, tags), np.int64)

    def share(self, tokens: Tokens, constraints: Array, asked: Array) -> None:
        """Add to the constraints what those of agreeing words imply.

        ``asked`` also has what no candidate meets, such as the person of a past verb.
        """

        def may_be(value: str) -> Array:
            given = np.append(asked, 0) & self.masks[self.category_of[value]]
            return (given == 0) | (given & self._bits[value] != 0)

        agreements = self.rules.agreements(tokens, may_be)
        # Both ways, so that a verb reaches its subject's adjectives, and they the verb.
        for dependents, heads, names in agreements + agreements[::-1]:
            for mask in map(self.masks.__getitem__, names):
                for givers, takers in (dependents, heads), (heads, dependents):
                    is_open = (constraints[takers] & mask == 0) & (constraints[givers] & mask != 0)
                    constraints[takers[is_open]] |= constraints[givers[is_open]] & mask

    def unmet(self, constraints: Array, bits: Array) -> Array:
        """The part of each constraint that a tag with these ``bits`` does not meet."""
        return self.narrowed(constraints, np.arange(len(bits) + 1), bits)[1]


@functools.cache
def categories_of(language: Language) -> Categories:
    return Categories(language)


class ConstrainedChoices(Choices):
    """Choices among the candidates that meet the constraints, which are also facts of the tokens.

    A word stays in the chain even with one candidate left, so that its neighbours agree with it.
    With ``shares``, words that surely agree also take each other's constraints.
    """

    def __init__(
        self,
        paradigms: Paradigms,
        words: Array,
        offsets: Array,
        constraints: Array,
        shares: bool = False,
    ) -> None:
        super().__init__(paradigms, words, offsets)
        categories = categories_of(paradigms.language)
        distinct, which = np.unique(paradigms.word_facts["lemma"][words], return_inverse=True)
        lemmas = paradigms.spell(distinct)
        for name, letters in _PARTS.items():
            self.tokens.add_fact(name, hash_names(it[letters] for it in lemmas)[which])
        self.tokens.add_fact("cluster", hash_names(map(paradigms.rules.cluster, lemmas))[which])
        asked, constraints = constraints, constraints.copy()
        constraints[self.positions] &= ~self._keep(constraints)
        if shares and constraints.any():
            categories.share(self.tokens, constraints, asked)
            constraints[self.positions] &= ~self._keep(constraints)
        for name in AGREEING:
            self.tokens.add_fact(f"given_{name}", constraints & categories.masks[name])

    def _keep(self, constraints: Array) -> Array:
        """Drop candidates. Returns the part of each position's constraint that none could meet."""
        categories, cells = categories_of(self.paradigms.language), self.candidate_offsets
        bits, spans = categories.of_tags(self.paradigms.tags)[self.tags], cells[self.option_offsets]
        is_kept, unmet = categories.narrowed(constraints[self.positions], spans, bits)
        sizes = np.diff(offsets_of(is_kept)[cells])
        options = np.flatnonzero(sizes)
        self.tags, self.candidate_offsets = self.tags[is_kept], offsets_of(sizes[options])
        self.option_offsets = np.searchsorted(options, self.option_offsets)
        self.forms, self.option_tokens = self.forms[options], self.option_tokens[options]
        self.option_facts = {name: fact[options] for name, fact in self.option_facts.items()}
        return unmet


#: A lemma, a tag, and perhaps FEATS as text or by name.
Word: TypeAlias = tuple[str, str] | tuple[str, str, str | Mapping[str, str]]
#: How far after its verb a corpus puts an ending: ``chciał by m``.
_CLITIC_DISTANCES = (1, 2)
_CLASS_CHANGING = ("tense", "mood")
#: The names that `str.title` would misspell.
_NAMES = {name.title(): name for name in ("VerbForm", "PrepCase", "SubGender")}


class GivenCategories:
    """Which categories to read: ``all``, ``none``, or a list such as ``case,verb:number+person``.

    Before a colon is a word class, or one of the roles of `WordClasses`.
    """

    def __init__(self, text: str, language: Language) -> None:
        categories, roles = categories_of(language), language.classes._asdict()
        masks = {**categories.masks, "all": -1, "none": 0}
        roles["verb"] += (categories.rules.clitic,)
        self._everywhere = 0
        self._by_class: dict[str, int] = {}
        for item in text.lower().replace(" ", "").split(","):
            scope, _, names = item.rpartition(":")
            if scope and scope not in roles and not any(scope in it for it in roles.values()):
                raise InputError(f"'{scope}' is neither a word class nor one of {', '.join(roles)}")
            for name in names.split("+"):
                if name not in masks:
                    raise InputError(f"'{name}' is not one of {', '.join(masks)}")
                self._everywhere |= 0 if scope else masks[name]
                for word_class in roles.get(scope, [scope]):
                    self._by_class[word_class] = self._by_class.get(word_class, 0) | masks[name]

    def mask(self, word_class: str) -> int:
        return self._everywhere | self._by_class.get(word_class, 0)


class Request(NamedTuple):
    """What one combination of XPOS, UPOS and FEATS says."""

    classes: tuple[str, ...]  # The first that the lemma has is meant.
    constraint: int
    problems: tuple[str, ...]


class TokenRequests(NamedTuple):
    """For each token."""

    words: Array
    constraints: Array
    #: What a verb has only with a clitic joined to it, such as the first person in the past.
    endings: Array
    problems: dict[int, list[str]]


class RequestReader:
    def __init__(self, paradigms: GuessingParadigms, given: str) -> None:
        self._paradigms, self._given = paradigms, GivenCategories(given, paradigms.language)
        self._categories = categories_of(paradigms.language)
        self._class_in = functools.partial(class_in, paradigms.dictionary.tagset)

    def read(self, corpus: Corpus) -> TokenRequests:
        keys = list(zip(corpus["xpos"], corpus["upos"], corpus["feats"]))
        numbers = {key: at for at, key in enumerate(dict.fromkeys(keys))}
        which = np.fromiter(map(numbers.__getitem__, keys), np.int64, len(keys))
        requests = [self._request(*key) for key in numbers]

        @functools.cache
        def class_for(lemma: str, request: int) -> str:
            return self._first_class(lemma, requests[request].classes)

        classes = list(map(class_for, corpus["lemma"], which.tolist()))
        words = self._paradigms.word_ids(corpus["lemma"], classes)
        constraints = np.array([it.constraint for it in requests], np.int64)[which]
        troubled = np.flatnonzero(np.array([bool(it.problems) for it in requests], bool)[which])
        problems = {at: list(requests[which[at]].problems) for at in troubled.tolist()}
        endings = self._endings(corpus, np.array(classes, object), constraints, problems)
        return TokenRequests(words, constraints, endings, problems)

    def _request(self, xpos: str, upos: str, feats_text: str) -> Request:
        categories, rules = self._categories, self._categories.rules
        feats, problems = _tidy_feats(feats_text)
        in_tag = list(self._in_tag(xpos))
        name = self._class_in(upos if xpos == MISSING else xpos)
        classes = tuple(
            map(self._class_in, rules.classes_for(name, self._hints(name, feats, in_tag)))
        )
        mask, constraint = self._given.mask(classes[0]), 0
        problems = problems if mask else []
        said = (categories_in(feats) | rules.read_feats(feats)).items()
        for category, values in [*in_tag, *said]:
            own, bits = categories.masks.get(category, -1), categories.bits(values.split("."))
            if not (values and mask & own == own):
                continue
            for value in values.split("."):
                if not categories.bits([value]) & own:
                    problems.append(f"'{value}' is no {category} that the inflector knows")
            if not bits & own:
                continue
            if constraint & own and not constraint & own & bits:
                earlier, later = categories.spell(constraint & own), categories.spell(bits)
                problems.append(f"the {category} is given both as {earlier} and as {later}")
            else:
                constraint = constraint & ~own | bits & (constraint & own or own)
        return Request(classes, constraint, tuple(problems))

    def _hints(
        self, name: str, feats: dict[str, str], in_tag: list[tuple[str, str]]
    ) -> dict[str, str]:
        """The FEATS that may choose the class: all for a UPOS, and otherwise those to be read."""
        masks, mask = self._categories.masks, self._given.mask(name)
        hidden = {it.title() for it in _CLASS_CHANGING if not mask & masks[it]}
        tagged = {it.title(): value.title() for it, value in in_tag if it in _CLASS_CHANGING}
        if name not in self._categories.rules.classes_for(name, {}):
            return feats | tagged
        if len(hidden) == len(_CLASS_CHANGING):
            return {}
        return {it: value for it, value in (feats | tagged).items() if it not in hidden}

    def _in_tag(self, xpos: str) -> Iterator[tuple[str, str]]:
        """Fields may come in any order, and dots join alternatives. An underscore says nothing."""
        tag, category_of = "".join(xpos.lower().split()), self._categories.category_of
        stem, glue, _ = tag.partition(GLUE)
        fields = stem.split(":")[1:]
        if glue:
            joined = self._categories.of_tag(tag)
            fields += [
                it
                for it in self._categories.rules.by_clitics
                if self._categories.bits([it]) & joined
            ]
        for field in fields:
            if field != MISSING:
                yield category_of.get(field.partition(".")[0], "category"), field

    def _first_class(self, lemma: str, classes: Sequence[str]) -> str:
        if len(classes) == 1:
            return classes[0]
        found = {class_of(form.tags[0]) for form in self._paradigms.in_dictionary(lemma)}
        return next((name for name in classes if name in found), classes[0])

    def _endings(
        self, corpus: Corpus, classes: Array, constraints: Array, problems: dict[int, list[str]]
    ) -> Array:
        """Take them out of the constraints. A clitic that is its own token gets them instead."""
        categories, rules = self._categories, self._categories.rules
        is_host, sentences = np.isin(classes, rules.hosts), owners_of(corpus.offsets)
        endings = np.zeros_like(constraints)
        for mask in categories.masks.values():
            given = constraints & mask
            endings |= given * (is_host & (given & ~categories.bits(rules.by_clitics) == 0))
        constraints &= ~endings
        hosts, person = np.flatnonzero(endings), categories.masks["person"]
        is_particle = np.array(corpus["lemma"], object) == rules.conditional
        for distance in _CLITIC_DISTANCES:
            near = np.minimum(hosts + distance, len(classes) - 1)
            is_near = sentences[near] == sentences[hosts]
            if distance == 1:
                endings[hosts[is_near & is_particle[near]]] &= ~categories.masks["mood"]
            is_split = is_near & (classes[near] == rules.clitic)
            verbs, clitics = hosts[is_split], near[is_split]
            asked, own = endings[verbs] & person, constraints[clitics] & person
            for verb in verbs[(asked != 0) & (own != 0) & (asked & own == 0)].tolist():
                problems.setdefault(verb, []).append("its ending is given another person")
            constraints[clitics] |= asked * (own == 0)
            endings[verbs] &= ~person
        speakers, gender = categories.bits(rules.speakers), categories.masks["gender"]
        may_speak = (constraints & gender == 0) | (constraints & speakers != 0)
        speaking = np.flatnonzero((endings & person != 0) & may_speak)
        constraints[speaking] |= gender * (constraints[speaking] & gender == 0)
        constraints[speaking] &= speakers | ~gender
        return endings


def _tidy_feats(text: str) -> tuple[dict[str, str], list[str]]:
    """FEATS in their usual letter case, and what is wrong with them."""
    feats, problems = dict[str, str](), []
    for item in text.title().split("|"):
        for name, value in parse_feats(item).items():
            name = _NAMES.get(name, name)
            if not value:
                problems.append(f"'{name}' in FEATS lacks a value")
            elif feats.setdefault(name, value) != value:
                problems.append(f"{name} is given both as {feats[name]} and as {value}")
    return feats, problems


def corpus_of_words(sentences: Iterable[Sequence[Word]]) -> Corpus:
    rows = [list(map(_row, sentence)) for sentence in sentences]
    lemmas, tags, feats = ([[row[at] for row in each] for each in rows] for at in range(3))
    return Corpus.of([[MISSING] * len(it) for it in rows], lemma=lemmas, xpos=tags, feats=feats)


def _row(word: Word) -> tuple[str, ...]:
    row: list[Any] = [] if isinstance(word, str) or not isinstance(word, Collection) else list(word)
    if len(row) == 3 and isinstance(row[2], Mapping):
        row[2] = format_feats(row[2])
    if len(row) not in (2, 3) or not all(isinstance(it, str) for it in row):
        raise InputError(
            "a sentence must be a list of (lemma, tag) pairs of strings, or of (lemma, tag, FEATS)"
        )
    return (*row, MISSING)[:3]
