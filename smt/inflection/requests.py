"""What the input asks of each word: its class, and the categories in its XPOS and FEATS."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.spans import owners_of
from smt.corpus import MISSING, Corpus
from smt.inflection.constraints import categories_of
from smt.languages import Language
from smt.morphology import GLUE, class_of
from smt.morphology.feats import categories_in, format_feats, parse_feats
from smt.morphology.tags import class_in
from smt.paradigms.table import Paradigms

#: A lemma, a tag, and perhaps FEATS as text or by name.
Word: TypeAlias = tuple[str, str] | tuple[str, str, str | Mapping[str, str]]
#: How far after its verb a corpus puts an ending: ``chciał by m``.
_CLITIC_DISTANCES = (1, 2)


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
    def __init__(self, paradigms: Paradigms, given: str) -> None:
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
        endings = self._endings(np.array(classes, object), constraints, corpus.offsets)
        troubled = np.flatnonzero(np.array([bool(it.problems) for it in requests], bool)[which])
        problems = {at: list(requests[which[at]].problems) for at in troubled.tolist()}
        return TokenRequests(words, constraints, endings, problems)

    def _request(self, xpos: str, upos: str, feats_text: str) -> Request:
        categories, rules = self._categories, self._categories.rules
        feats = {it[:1].upper() + it[1:]: v.title() for it, v in parse_feats(feats_text).items()}
        name = self._class_in(upos if xpos == MISSING else xpos)
        plain = rules.classes_for(name, {})
        is_open = name not in plain or self._given.mask(name) & categories.masks["tense"]
        classes = tuple(map(self._class_in, rules.classes_for(name, feats) if is_open else plain))
        mask, constraint, problems = self._given.mask(classes[0]), 0, []
        said = (categories_in(feats) | rules.read_feats(feats)).items()
        for category, values in [*self._in_tag(xpos), *said]:
            own, bits = categories.masks.get(category, -1), categories.bits(values.split("."))
            if not (values and mask & own == own):
                continue
            if not bits & own:
                problems.append(f"'{values}' is no {category} that the inflector knows")
            elif constraint & own and not constraint & own & bits:
                earlier, later = categories.spell(constraint & own), categories.spell(bits)
                problems.append(f"the {category} is given both as {earlier} and as {later}")
            else:
                constraint = constraint & ~own | bits & (constraint & own or own)
        problems += [f"'{it}' in FEATS lacks a value" for it in feats if mask and not feats[it]]
        return Request(classes, constraint, tuple(problems))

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
        look_up = self._paradigms.dictionary.paradigm
        found = {class_of(form.tags[0]) for form in look_up(lemma) or look_up(lemma.lower())}
        return next((name for name in classes if name in found), classes[0])

    def _endings(self, classes: Array, constraints: Array, offsets: Array) -> Array:
        """Take them out of the constraints. A clitic that is its own token gets them instead."""
        categories, rules = self._categories, self._categories.rules
        is_host, sentences = np.isin(classes, rules.hosts), owners_of(offsets)
        endings = np.zeros_like(constraints)
        for mask in categories.masks.values():
            given = constraints & mask
            endings |= given * (is_host & (given & ~categories.bits(rules.by_clitics) == 0))
        constraints &= ~endings
        hosts = np.flatnonzero(endings)
        for distance in _CLITIC_DISTANCES:
            near = np.minimum(hosts + distance, len(classes) - 1)
            is_split = (classes[near] == rules.clitic) & (sentences[near] == sentences[hosts])
            is_free = is_split & (constraints[near] & categories.masks["person"] == 0)
            constraints[near[is_free]] |= endings[hosts[is_free]] & categories.masks["person"]
            endings[hosts[is_split]] = 0
        speakers, gender = categories.bits(rules.speakers), categories.masks["gender"]
        may_speak = (constraints & gender == 0) | (constraints & speakers != 0)
        speaking = np.flatnonzero((endings & categories.masks["person"] != 0) & may_speak)
        constraints[speaking] |= gender * (constraints[speaking] & gender == 0)
        constraints[speaking] &= speakers | ~gender
        return endings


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
