"""This module repeats the experiment of Szklarska's 2016 thesis on inflecting translations.

Every word is reduced to its lemma and inflected anew. Inflectors with the features of that thesis
are compared with Leveret's own.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from features.recipe import Recipe
from features.spans import split_spans
from learners.epochs import Log, silent
from learners.linear.settings import Settings
from smt.corpus import Corpus
from smt.inflection.inflector import EPOCHS, Inflector
from smt.inflection.requests import GivenCategories
from smt.inflection.tagged_text import split_clitics
from smt.metrics.bleu import bleu, line_statistics
from smt.metrics.bootstrap import paired_bootstrap
from smt.morphology.spelling import cased_like
from smt.paradigms.choices import thesis_templates
from smt.report import Comparison, Difference, SystemScore
from smt.tagging import Tagger
from smt.text.tokenizer import Tokenizer, word_spans
from smt.text.vocabulary import Vocabulary, lowered

_CLASSES, _LEMMAS = ("class[-1]", "class[+1]"), ("lemma[-1]", "lemma[+1]")
_TWO_LEMMAS = (*_LEMMAS, "lemma[-2]", "lemma[+2]")
#: Each set has the features added to the shared line, and whether they are crossed with candidates.
#: The thesis' last set put features on the correct candidate alone, which leaks the answer.
THESIS_SETS = {
    "lemma and class": ((), False),
    "+ neighbours' classes": (_CLASSES, False),
    "+ their classes and lemmas": ((*_CLASSES, *_LEMMAS), False),
    "+ two lemmas each side": (_TWO_LEMMAS, False),
    "+ two of both": ((*_TWO_LEMMAS, *_CLASSES, "class[-2]", "class[+2]"), False),
    "+ neighbours' classes, -q st": (_CLASSES, True),
}
_CHANGES_SHOWN = 40


class Translations(NamedTuple):
    """A `Translations` holds a decoder's output and the references for measuring its BLEU."""

    lines: list[str]
    references: list[list[str]]
    tagger: Tagger
    post_edited: list[str] | None = None

    def tokenized(self) -> Translations:
        """Return a copy with raw lines split into words, all in their canonical spelling."""

        def split(lines: list[str]) -> list[str]:
            tokenizer = Tokenizer(Vocabulary(), word_spans)
            return tokenizer.read(lines).sentences.lines(tokenizer.vocabulary)

        edited = self.post_edited and split(self.post_edited)
        references = list(map(split, self.references))
        return Translations(split(self.lines), references, self.tagger, edited)


class _SystemOutput(NamedTuple):
    name: str
    lines: list[str]
    cells: tuple[str, str] = ("", "")
    is_yardstick: bool = False


def _inflectors(seed: int, lang: str | None) -> Iterator[tuple[str, Inflector]]:
    for name, (added, is_crossed) in THESIS_SETS.items():
        # As `vw --csoaa_ldf m`. The thesis has a form's spelling in t, and we keep it in w.
        settings = Settings(recipe=Recipe(("st", "sw") * is_crossed), task="ldf")
        templates = thesis_templates(*added)
        yield (
            f"thesis: {name}",
            Inflector("ldf", 1, seed, lang=lang, templates=templates, ldf=settings),
        )
    for learner in reversed(EPOCHS):
        yield f"Leveret: {learner}", Inflector(learner, seed=seed, lang=lang)


def ablate(
    corpus: Corpus,
    dev: Corpus | None,
    test: Corpus,
    translations: Translations | None = None,
    seed: int = 0,
    log: Log = silent,
    given: str = "none",
    lang: str | None = None,
) -> Comparison:
    """Train and compare inflectors with the features of Szklarska's 2016 thesis, and with ours.

    BLEU is measured on the translations, after every word is inflected anew from its lemma. Without
    translations, the test corpus is inflected anew and scored against itself, ignoring letter case.
    ``given`` names the categories, such as number, that the inflectors may read from the tags.
    """
    if translations:
        translations = translations.tokenized()
        tagged = translations.tagger.annotate(translations.lines)
        references = translations.references
        systems = [_SystemOutput("decoder, untouched", translations.lines, is_yardstick=True)]
    else:
        tagged = test.replace(form=list(map(lowered, test["form"])))
        references, systems = [list(map(" ".join, tagged.sentences()))], []
    paradigms = Inflector(lang=lang).paradigms
    GivenCategories(given, paradigms.language)  # Refuses a bad list before any training.
    parts, spans = split_clitics(tagged, paradigms.language)

    def rewritten(forms: list[str]) -> list[str]:
        whole = (lowered("".join(word_parts)) for word_parts in split_spans(forms, spans))
        words = list(map(cased_like, tagged["form"], whole))
        return list(map(" ".join, tagged.replace(form=words).sentences()))

    copied = np.mean(
        [lowered(form) == lowered(lemma) for form, lemma in zip(test["form"], test["lemma"])]
    )
    cells = (f"{100 * copied:.2f}", "")
    systems.append(_SystemOutput("copy the lemma", rewritten(parts["lemma"]), cells, True))
    for name, inflector in _inflectors(seed, lang):
        log(name)
        inflector.paradigms = paradigms  # Sharing the table saves asking Morfeusz again.
        paradigms, scores = inflector.fit(corpus, dev).paradigms, inflector.evaluate(test, given)
        cells = (f"{scores.accuracy:.2f}", f"{scores.ambiguous_accuracy:.2f}")
        forms = inflector.annotate(parts, given, report=lambda _: None)["form"]
        systems.append(_SystemOutput(name, rewritten(forms), cells))
    if translations and translations.post_edited is not None:
        systems.append(_SystemOutput("Leveret: post-editor", translations.post_edited))

    estimates = paired_bootstrap(
        [line_statistics(system.lines, references) for system in systems], bleu
    )
    rows = [
        SystemScore(
            system.name,
            estimate.score,
            (estimate.low, estimate.high),
            system.cells,
            system.is_yardstick,
        )
        for system, estimate in zip(systems, estimates)
    ]
    originals = translations.lines if translations else references[0]
    changes = [
        Difference(before, after, reference=reference)
        for before, after, reference in zip(originals, systems[-1].lines, references[0])
        if before != after
    ]
    replaced = "the translations" if translations else "the test corpus, against itself,"
    notes = [
        f"Accuracy is of forms from gold lemmas and classes, on {test.token_count} tokens.",
        f"Categories given: {given}.",
        f"BLEU is of {replaced} after every word is replaced; a post-editor replaces only some.",
    ]
    title, columns = "Inflection: the thesis' features and ours", ("Accuracy", "Ambiguous")
    return Comparison(
        title, "BLEU", rows, columns, notes, systems[-1].name, (), changes[:_CHANGES_SHOWN]
    )
