"""This module reads the categories, such as case, that the input asks each word to have.

A *request* is a word's class, with the categories in its XPOS and FEATS. These categories become
the token's *constraint*: an int64 with a bit set for each allowed value, such as ``sg`` or ``gen``.
Forms that break the constraint are dropped. A category with no bit set is left to the model.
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

#: These slices of a lemma are facts too. The onset may change the preposition before the word, and
#: verbs that differ only in a prefix often govern alike.
_PARTS = {"onset": slice(2), **{f"suffix{size}": slice(-size, None) for size in (2, 4, 5, 6)}}


class Categories:
    """A `Categories` encodes grammatical values, such as ``sg`` and ``gen``, as bits of an int.

    If a word cannot have all the categories asked of it, those earlier in ``self.values`` win.
    """

    def __init__(self, language: Language) -> None:
        if (rules := language.category_rules()) is None:
            raise InputError(f"the categories of the language '{language.code}' are not known")
        self.rules, self.values = rules, {**CATEGORIES, **rules.categories}
        self.category_of = {value: name for name, values in self.values.items() for value in values}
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
        """Keep each token's candidate tags that have the values, such as ``sg``, asked of it.

        ``constraints`` has the values asked of each token, and ``bits`` those of each tag, as bit
        sets. ``offsets`` divides the tags among the tokens. A category is ignored if it would leave
        a token no tag. Return a mask of the tags to keep, and the ignored bits of each constraint.
        """
        is_kept, unmet = np.ones(len(bits), bool), np.zeros_like(constraints)
        owners, used = owners_of(offsets), np.bitwise_or.reduce(constraints)
        shared = bits & constraints[owners]
        for mask in (bit_set for bit_set in self.masks.values() if bit_set & used):
            fits = is_kept & (shared & mask != 0)
            is_met = np.logical_or.reduceat(fits, offsets[:-1])
            is_kept = np.where(is_met[owners], fits, is_kept)
            unmet |= constraints & mask * ~is_met
        return is_kept, unmet

    def of_tags(self, tags: Iterable[str]) -> Array:
        return np.fromiter(map(self.of_tag, tags), np.int64)

    def share(self, tokens: Tokens, constraints: Array, asked: Array) -> None:
        """Copy requested categories between words that agree, updating ``constraints`` in place.

        For example, an adjective with no given number takes its noun's. ``asked`` has the original
        requests, even for values that no form can have, such as a past verb's person.
        """

        def may_be(value: str) -> Array:
            bits = np.append(asked, 0) & self.masks[self.category_of[value]]
            return (bits == 0) | (bits & self._bits[value] != 0)

        agreements = self.rules.agreements(tokens, may_be)
        # Going both ways carries values from a verb to its subject's adjectives, and back.
        for dependents, heads, names in agreements + agreements[::-1]:
            for mask in map(self.masks.__getitem__, names):
                for givers, takers in (dependents, heads), (heads, dependents):
                    is_open = (constraints[takers] & mask == 0) & (constraints[givers] & mask != 0)
                    constraints[takers[is_open]] |= constraints[givers[is_open]] & mask

    def lacking(self, tokens: Tokens, bits: Array, constraints: Array) -> Array:
        """Return the values that the language's sure rules call for, and the chosen ``bits`` lack.

        A category that the ``constraints`` give is left alone.
        """
        wanted = np.zeros_like(bits)
        for value, is_required in self.rules.required(tokens).items():
            wanted[is_required[:-1]] |= self._bits[value]
        for dependents, heads, names in self.rules.name_parts(tokens):
            wanted[dependents] |= bits[heads] & sum(map(self.masks.__getitem__, names))
        for mask in self.masks.values():
            wanted[constraints & mask != 0] &= ~mask
        return wanted * (wanted & ~bits != 0)

    def unmet(self, constraints: Array, bits: Array) -> Array:
        """Return, for each token, the requested values that its tag lacks. All are bit sets."""
        return self.narrowed(constraints, np.arange(len(bits) + 1), bits)[1]


@functools.cache
def categories_of(language: Language) -> Categories:
    return Categories(language)


class ConstrainedChoices(Choices):
    """A `ConstrainedChoices` keeps only the forms and tags that have the requested categories.

    ``constraints`` has each token's requested values as a bit set, which features read as facts
    such as ``given_case``. A word stays in the lattice even with one candidate left, so that its
    neighbours agree with it. If ``shares`` is set, requests are copied between words that agree.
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
            self.tokens.add_fact(name, hash_names(lemma[letters] for lemma in lemmas)[which])
        self.tokens.add_fact("cluster", hash_names(map(paradigms.rules.cluster, lemmas))[which])
        asked, constraints = constraints, constraints.copy()
        constraints[self.positions] &= ~self._keep(constraints)
        if shares and constraints.any():
            categories.share(self.tokens, constraints, asked)
            constraints[self.positions] &= ~self._keep(constraints)
        for name in AGREEING:
            self.tokens.add_fact(f"given_{name}", constraints & categories.masks[name])

    def _keep(self, constraints: Array) -> Array:
        """Drop the candidates whose tags lack the requested values, such as ``sg``.

        Return, for each token in `positions`, the requested bits that no candidate could meet.
        """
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
    """A `GivenCategories` says which categories to read from the input, for each word class.

    The ``text`` is ``all``, ``none``, or a list such as ``case,verb:number+person``, where the
    colon limits number and person to verbs. Any class or `WordClasses` field can set such a limit.
    """

    def __init__(self, text: str, language: Language) -> None:
        categories, roles = categories_of(language), language.classes._asdict()
        masks = {**categories.masks, "all": -1, "none": 0}
        roles["verb"] += (categories.rules.clitic,)
        self._everywhere = 0
        self._by_class: dict[str, int] = {}
        for item in text.lower().replace(" ", "").split(","):
            scope, _, names = item.rpartition(":")
            if (
                scope
                and scope not in roles
                and not any(scope in classes for classes in roles.values())
            ):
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
    """A `Request` holds the classes and categories that a token's XPOS, UPOS and FEATS ask for."""

    classes: tuple[str, ...]  # The first class that the lemma has is used.
    constraint: int
    problems: tuple[str, ...]


class TokenRequests(NamedTuple):
    """A `TokenRequests` holds what the input asks of each token, and any errors in the requests."""

    words: Array
    constraints: Array
    #: The values that a verb has only with a clitic joined on, such as the past's first person.
    endings: Array
    problems: dict[int, list[str]]


class RequestReader:
    """A `RequestReader` turns a corpus' XPOS, UPOS and FEATS into `TokenRequests`."""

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
        constraints = np.array([request.constraint for request in requests], np.int64)[which]
        troubled = np.flatnonzero(
            np.array([bool(request.problems) for request in requests], bool)[which]
        )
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
            scope, bits = categories.masks.get(category, -1), categories.bits(values.split("."))
            if not (values and mask & scope == scope):
                continue
            for value in values.split("."):
                if not categories.bits([value]) & scope:
                    problems.append(f"'{value}' is no {category} that the inflector knows")
            if not bits & scope:
                continue
            if constraint & scope and not constraint & scope & bits:
                earlier, later = categories.spell(constraint & scope), categories.spell(bits)
                problems.append(f"the {category} is given both as {earlier} and as {later}")
            else:
                constraint = constraint & ~scope | bits & (constraint & scope or scope)
        return Request(classes, constraint, tuple(problems))

    def _hints(
        self, name: str, feats: dict[str, str], in_tag: list[tuple[str, str]]
    ) -> dict[str, str]:
        """Return the FEATS that may decide a word's class, as ``Tense=Past`` selects ``praet``.

        If the class ``name`` is a UPOS, return all FEATS. If it is a class of the tagset, leave out
        tense and mood unless `GivenCategories` allows them, and return nothing if it allows
        neither.
        """
        masks, mask = self._categories.masks, self._given.mask(name)
        hidden = {category.title() for category in _CLASS_CHANGING if not mask & masks[category]}
        tagged = {
            category.title(): value.title()
            for category, value in in_tag
            if category in _CLASS_CHANGING
        }
        if name not in self._categories.rules.classes_for(name, {}):
            return feats | tagged
        if len(hidden) == len(_CLASS_CHANGING):
            return {}
        return {
            feature: value for feature, value in (feats | tagged).items() if feature not in hidden
        }

    def _in_tag(self, xpos: str) -> Iterator[tuple[str, str]]:
        """Yield the category and the value of each field of an XPOS.

        Fields may come in any order, and dots join alternatives. An underscore is skipped.
        """
        tag, category_of = "".join(xpos.lower().split()), self._categories.category_of
        stem, glue, _ = tag.partition(GLUE)
        fields = stem.split(":")[1:]
        if glue:
            joined = self._categories.of_tag(tag)
            fields += [
                value
                for value in self._categories.rules.by_clitics
                if self._categories.bits([value]) & joined
            ]
        for field in fields:
            if field != MISSING:
                yield category_of.get(field.partition(".")[0], "category"), field

    def _first_class(self, lemma: str, classes: Sequence[str]) -> str:
        if len(classes) == 1:
            return classes[0]
        in_dictionary = {class_of(form.tags[0]) for form in self._paradigms.in_dictionary(lemma)}
        return next((name for name in classes if name in in_dictionary), classes[0])

    def _endings(
        self, corpus: Corpus, classes: Array, constraints: Array, problems: dict[int, list[str]]
    ) -> Array:
        """Remove from ``constraints`` the values that only a clitic can show, and return them.

        An example is the first person, which ``m`` shows in ``czytała+m``. If the corpus has the
        clitic as a separate token, the person is moved to that token's constraint instead.
        """
        categories, rules = self._categories, self._categories.rules
        is_host, sentences = np.isin(classes, rules.hosts), owners_of(corpus.offsets)
        endings = np.zeros_like(constraints)
        for mask in categories.masks.values():
            bits = constraints & mask
            endings |= bits * (is_host & (bits & ~categories.bits(rules.by_clitics) == 0))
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
            asked, stated = endings[verbs] & person, constraints[clitics] & person
            for verb in verbs[(asked != 0) & (stated != 0) & (asked & stated == 0)].tolist():
                problems.setdefault(verb, []).append("its ending is given another person")
            constraints[clitics] |= asked * (stated == 0)
            endings[verbs] &= ~person
        speakers, gender = categories.bits(rules.speakers), categories.masks["gender"]
        may_speak = (constraints & gender == 0) | (constraints & speakers != 0)
        speaking = np.flatnonzero((endings & person != 0) & may_speak)
        constraints[speaking] |= gender * (constraints[speaking] & gender == 0)
        constraints[speaking] &= speakers | ~gender
        return endings


def _tidy_feats(text: str) -> tuple[dict[str, str], list[str]]:
    """Return FEATS in their usual letter case, and a list of the problems in them."""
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
    lemmas, tags, feats = ([[row[at] for row in words] for words in rows] for at in range(3))
    return Corpus.of([[MISSING] * len(row) for row in rows], lemma=lemmas, xpos=tags, feats=feats)


def _row(word: Word) -> tuple[str, ...]:
    row: list[Any] = [] if isinstance(word, str) or not isinstance(word, Collection) else list(word)
    if len(row) == 3 and isinstance(row[2], Mapping):
        row[2] = format_feats(row[2])
    if len(row) not in (2, 3) or not all(isinstance(value, str) for value in row):
        raise InputError(
            "a sentence must be a list of (lemma, tag) pairs of strings, or of (lemma, tag, FEATS)"
        )
    return (*row, MISSING)[:3]
