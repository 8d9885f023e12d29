"""The dictionary as arrays, filled once for each distinct word.

A *word* is a lemma in a class. Its *forms* are the distinct spellings of its paradigm, and its
*cells* pair each form with each tag that it can have.
"""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from features.kernels import Array
from features.spans import offsets_of
from smt.morphology import Dictionary, Form, parse_tag
from smt.morphology.clitics import with_clitics
from smt.paradigms.templates import Symbols
from smt.text.vocabulary import composed

#: What the features know of a word; see `_describe`.
WORD_FACTS = ("lemma", "class", "kind", "sketch", "gender", "sort", "shape", "prefix", "suffix")
#: Whole verbs may move among these classes, as from the infinitive to the present.
VERB_CLASSES = frozenset(("fin", "bedzie", "praet", "impt", "inf"))
_FUNCTION_CLASSES = ("prep", "ppron12", "interp", "comp", "conj", "qub", "part")
_MOST_WORDS = 150_000  # About 300 MB.


class Lexicon:
    """Grows as words are met. With ``whole_words``, forms have their clitics, as in running text.

    A class may fix categories, as ``adj:pos`` does. A word that the dictionary lacks has one
    cell: its lemma, with its class as the tag.
    """

    def __init__(self, tagset: str, whole_words: bool = False) -> None:
        self.dictionary, self.whole_words = Dictionary(tagset), whole_words
        self._clear()

    def _clear(self) -> None:
        self.symbols = Symbols()
        self.tags: tuple[str, ...] = ()
        self._tag_ids: dict[str, int] = {}
        self._word_ids: dict[tuple[str, str], int] = {}
        empty = np.empty(0, np.int32)
        self.word_facts = dict.fromkeys(WORD_FACTS, empty)
        self.form_facts = dict.fromkeys(("form", "spelling", "ending", "qualifiers"), empty)
        self.cell_tags = empty
        self.form_offsets = np.zeros(1, np.int64)  # Each word's span of forms.
        self.cell_offsets = np.zeros(1, np.int64)  # Each form's span of cells.

    def forget_if_full(self) -> None:
        """Call between chunks, so that an endless input takes bounded memory. Ids change."""
        if len(self._word_ids) > _MOST_WORDS or len(self.symbols.texts) > 20 * _MOST_WORDS:
            self._clear()

    def word_ids(self, lemmas: Sequence[str], classes: Sequence[str]) -> Array:
        words = list(zip(lemmas, classes))
        new = defaultdict(list)
        for lemma, word_class in dict.fromkeys(words):
            if (lemma, word_class) not in self._word_ids:
                new[lemma].append(word_class)
        if new:
            self._add(new)
        return np.fromiter(map(self._word_ids.__getitem__, words), np.int32, len(words))

    def find_tags(self, tags: Sequence[str]) -> Array:
        """The id of each tag, or -1 if no cell has it."""
        return np.fromiter(map(self._tag_ids.get, tags, itertools.repeat(-1)), np.int32, len(tags))

    def _add(self, classes_by_lemma: dict[str, list[str]]) -> None:
        """Nothing is kept until all is looked up, so that an interruption does no harm."""
        words, facts, form_counts, forms = [], [], [], []
        for given, classes in classes_by_lemma.items():
            lemma, look_up = composed(given), functools.cache(self.dictionary.paradigm)
            for word_class in classes:
                words.append((given, word_class))
                for spelling in (lemma, lemma.lower(), lemma.capitalize()):
                    if own := self._select(look_up(spelling), word_class):
                        break
                facts.append(_describe(lemma, word_class.partition(":")[0], own, look_up(spelling)))
                if spelling != lemma:
                    own = [form._replace(text=cased_like(lemma, form.text.lower())) for form in own]
                merged = _merge(own) or [(fold(lemma), given, "", "", (word_class,))]
                form_counts.append(len(merged))
                forms += merged
        self._word_ids.update(zip(words, itertools.count(len(self._word_ids))))
        *form_facts, tag_sets = zip(*forms)
        for table, columns in ((self.word_facts, zip(*facts)), (self.form_facts, form_facts)):
            for name, column in zip(table, columns):
                table[name] = np.append(table[name], self.symbols.ids(column))
        distinct = dict.fromkeys(tag_sets)
        for tag in itertools.chain.from_iterable(distinct):
            self._tag_ids.setdefault(tag, len(self._tag_ids))
        self.tags = tuple(self._tag_ids)
        packed = {tags: self.find_tags(tags).tobytes() for tags in distinct}
        cell_tags = np.frombuffer(b"".join(map(packed.__getitem__, tag_sets)), np.int32)
        self.cell_tags = np.append(self.cell_tags, cell_tags)
        self.form_offsets = _extended(self.form_offsets, form_counts)
        self.cell_offsets = _extended(self.cell_offsets, list(map(len, tag_sets)))

    def _select(self, paradigm: list[Form], word_class: str) -> list[Form]:
        own = [form for form in paradigm if _fits(form.tags[0], word_class, self.whole_words)]
        if not self.whole_words:
            return own
        return [word for form in own for word in with_clitics(form, self.dictionary.tagset)]


def fold(text: str) -> str:
    """The spelling under which forms are compared."""
    return composed(text).lower()


def cased_like(model: str, form: str) -> str:
    """A folded form, in the letter case of its lemma or of the word that it replaces.

    >>> [cased_like(*pair) for pair in [("McCain", "mccaina"), ("KOT", "kota"), ("On", "jemu")]]
    ['McCaina', 'KOTA', 'Jemu']
    """
    if model.islower():
        return form
    if model.isupper() and len(model) > 1:
        stem, hyphen, ending = form.partition("-")  # As in PRL-u.
        return form.upper() if "-" in model else stem.upper() + hyphen + ending
    letters = (new.upper() if old.isupper() else new for old, new in zip(model, form))
    return "".join(letters) + form[len(model) :]


def _extended(offsets: Array, sizes: Any) -> Array:
    return np.append(offsets, offsets[-1] + offsets_of(sizes)[1:])


@functools.lru_cache(maxsize=1 << 16)
def _fits(tag: str, word_class: str, whole_words: bool) -> bool:
    found, wanted = parse_tag(tag), parse_tag(word_class)
    if whole_words and wanted.word_class in VERB_CLASSES:
        return found.word_class in VERB_CLASSES
    return all(value in ("", other) for value, other in zip(wanted, found))


def _merge(forms: list[Form]) -> list[tuple[str, str, str, str, tuple[str, ...]]]:
    """Each form's facts and all its tags. It has qualifiers only if each of its uses has some."""
    merged: dict[str, tuple[str, str, str, str, tuple[str, ...]]] = {}
    for text, tags, qualifiers, _ in forms:
        folded = text.lower()
        if earlier := merged.get(folded):
            # The first tag wins a tie, so it should not be that of an archaic homonym.
            tags = _union(tags, earlier[-1]) if earlier[-2] else _union(earlier[-1], tags)
            qualifiers = qualifiers and earlier[-2]
        merged[folded] = folded, text, folded[-2:], qualifiers, tags
    return list(merged.values())


@functools.lru_cache(maxsize=1 << 16)
def _union(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(first + second))


@functools.lru_cache(maxsize=1 << 14)
def _values(tag_sets: frozenset[tuple[str, ...]], category: str) -> str:
    return ".".join(sorted({getattr(parse_tag(t), category) for tags in tag_sets for t in tags}))


def _describe(lemma: str, word_class: str, own: list[Form], paradigm: list[Form]) -> list[str]:
    """The `WORD_FACTS`, from the lemma and the dictionary alone.

    The kind adds to the class what governs other words: a noun's gender, a preposition's cases.
    The sketch is the lemma of a function word, and the class of any other.
    """
    folded = fold(lemma)
    usual = [form for form in own if not form.qualifiers] or own
    values = functools.partial(_values, frozenset([form.tags for form in usual]))
    gender, sort = word_class, ""
    if lemma.isascii() and lemma.isdigit():
        is_few = lemma[-1] in "234" and lemma[-2:-1] != "1"  # 22 koty, but 12 kotów.
        kind = "year" if len(lemma) == 4 else "one" if lemma == "1" else "few" if is_few else "many"
    elif word_class == "subst":
        gender, sort = values("gender"), usual[0].name if usual else ""
        kind = f"{gender}:{values('number')}"
    elif word_class == "prep":
        kind = values("case")
    elif word_class in _FUNCTION_CLASSES or word_class.startswith("num"):
        kind = folded
    else:
        kind, sort = values("aspect"), values("degree")
        if any(form.tags[0].startswith("ppas") for form in paradigm):
            sort = "transitive"
    is_function_word = word_class in _FUNCTION_CLASSES or folded in ("który", "być", "to")
    shape = "upper" if lemma.isupper() else "title" if lemma[:1].isupper() else "lower"
    return [
        folded,
        word_class,
        f"{word_class}:{kind}",
        folded if is_function_word else word_class,
        gender,
        sort,
        shape,
        folded[:4],
        folded[-3:],
    ]
