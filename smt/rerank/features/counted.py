"""This module has the feature sets ``lm``, ``references`` and ``lexicon``.

They score hypotheses by n-gram language models and IBM Model 1 lexicons, learned from text.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from features.kernels import Array
from features.spans import offsets_of, owners_of
from smt.data.aligner import Aligner, stems_of
from smt.rerank.counted_models import CountedModels
from smt.rerank.features.parts import Dense, View
from smt.text.language_model import LanguageModel
from smt.text.sentences import Sentences

#: Each model's n-gram order, for words with readings and without. `_symbols` defines the models.
MONO_ORDERS = (
    {"word": 3, "lemma": 3, "tag": 5, "class": 7, "skeleton": 5}
    | {"factored": 5, "government": 4, "clause": 5, "content": 3},
    {"word": 4, "skeleton": 5},
)
REFERENCE_ORDERS = (
    {"word": 3, "lemma": 3, "skeleton": 4, "factored": 4, "government": 4, "clause": 4},
    {"word": 3, "skeleton": 4},
)
_FREQUENT_WORDS, _ENDING_LETTERS = 150, 2
_FORWARD, _BACKWARD = "source to target", "target to source"


def endings_of(view: View) -> Array:
    return view.spelled(view.lists.hypotheses, lambda word: f"-{word[-_ENDING_LETTERS:].lower()}")


def _symbols(view: View, name: str, words: Array, frequent: Array, has_readings: bool) -> Sentences:
    """Return the hypotheses as input for the language model ``name``: as tags, for example.

    Saved language models hold n-grams of this input, so its definition must not change.
    """
    offsets = view.lists.hypotheses.offsets

    def fact(name: str) -> Array:
        return view[name].take(view.words)

    def only(symbols: Array, is_kept: Array) -> Sentences:
        return Sentences(symbols[is_kept], offsets_of(is_kept)[offsets])

    if name in ("skeleton", "clause"):  # Frequent words, and the inflection of the others.
        is_frequent = np.isin(words, frequent)
        symbols = np.where(
            is_frequent, words, fact("inflection") if has_readings else endings_of(view)
        )
        if name == "clause":
            return only(symbols, fact("is_verb") | is_frequent & ~fact("is_preposition"))
        return Sentences(symbols, offsets)
    if name == "factored":
        return Sentences(np.stack([fact("inflection"), fact("lemma")], axis=1).ravel(), 2 * offsets)
    if name == "government":  # Verbs and prepositions, among the cases that they call for.
        is_governed = (fact("case") != view.symbols.hash(["-"])[0]) & ~fact("is_preposition")
        return Sentences(np.where(is_governed, fact("case"), fact("lemma")), offsets)
    if name == "content":
        return only(fact("lemma"), fact("is_verb") | fact("is_noun"))
    return Sentences(words if name == "word" else fact(name), offsets)


def _lowered(view: View) -> Array:
    return view.spelled(view.lists.hypotheses, str.lower)


def language_models(
    text: View, orders: tuple[Mapping[str, int], ...], subsets: list[Array], prunes: bool = False
) -> list[CountedModels]:
    """Fit language models to each of the ``subsets`` of a text's sentences.

    ``orders`` has two dicts from model name to n-gram order. The first is used if the text has
    lemmas and tags, and the second if not. Return a `CountedModels` for each subset.
    """
    words, has_readings = _lowered(text), text.readings is not None
    distinct, counts = np.unique(words, return_counts=True)
    frequent = distinct[np.argsort(-counts, kind="stable")[:_FREQUENT_WORDS]]
    models: list[dict[str, LanguageModel]] = [{} for _ in subsets]
    for name, order in orders[not has_readings].items():
        sentences = _symbols(text, name, words, frequent, has_readings)
        for by_name, subset in zip(models, subsets):
            by_name[name] = LanguageModel.fit(*sentences.take(subset), order, prunes)
    return [CountedModels(by_name, frequent, has_readings=has_readings) for by_name in models]


def _fluency(view: View, counts: CountedModels, text: str) -> Iterator[Dense]:
    words, models = _lowered(view), counts.language_models
    for name, model in models.items():
        symbols, offsets = _symbols(view, name, words, counts.frequent_words, counts.has_readings)
        logs, orders = model.score(symbols, offsets)
        starts = offsets[:-1] + view.lists.everything  # Each sentence's end is scored too.
        yield Dense([f"{name} model of {text}"], np.add.reduceat(logs, starts)[None])
        if name == "word":
            unknown = np.add.reduceat(orders == 0, starts, dtype=np.float32)
            yield Dense([f"words missing from {text}"], unknown[None])


def lm(view: View) -> Iterator[Dense]:
    return _fluency(view, view.mono, "the text")


def references(view: View) -> Iterator[Dense]:
    return _fluency(view, view.references, "the references")


def _sides(view: View, uses_lemmas: bool) -> tuple[Sentences, Sentences]:
    assert view.sources is not None
    hypotheses, vocabulary = view.lists.hypotheses, view.lists.vocabulary
    targets = stems_of(hypotheses, vocabulary)
    if uses_lemmas:
        targets = Sentences(view["lemma"][view.words], hypotheses.offsets)
    return stems_of(view.sources, vocabulary), targets


def with_lexicons(
    text: View, subsets: list[Array], known: list[CountedModels]
) -> list[CountedModels]:
    """Return a copy of each `CountedModels` in ``known``, with IBM Model 1 lexicons added.

    The lexicons for ``known[i]``, one in each direction, are learned from the sentence pairs of
    ``text`` at the indices ``subsets[i]``.
    """
    uses_lemmas, extended = text.readings is not None, []
    sources, targets = _sides(text, uses_lemmas)
    for subset, counts in zip(subsets, known):
        pair = sources.take(subset), targets.take(subset)
        lexicons = {_FORWARD: Aligner.fit(*pair), _BACKWARD: Aligner.fit(*pair[::-1])}
        extended.append(counts._replace(lexicons=lexicons, has_readings=uses_lemmas))
    return extended


def lexicon(view: View) -> Iterator[Dense]:
    """Yield each hypothesis' IBM Model 1 scores in both directions.

    P(hypothesis | source) detects added words, and P(source | hypothesis) detects omitted words.
    """
    lists, lexicons = view.lists, view.references.lexicons
    sources, targets = _sides(view, view.references.has_readings)
    repeated, singly = sources.take(owners_of(lists.offsets)), np.arange(len(lists.totals) + 1)
    forward = lexicons[_FORWARD].log_likelihoods(sources, targets, lists.offsets)
    backward = lexicons[_BACKWARD].log_likelihoods(targets, repeated, singly)
    yield Dense([_FORWARD, _BACKWARD], np.stack([forward, backward]))
