"""Chooses each word's form from the lemmas and the word classes of its sentence."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.spans import offsets_of, split_spans, take_spans
from learners.epochs import Log, best_epoch, check_epochs, silent
from learners.linear.settings import Settings
from learners.model import Model
from learners.model_file import StoredModel
from learners.structured.network import NetworkLearner
from learners.structured.sequence import Beam, UpdateOptions
from smt.corpus import Corpus, CorpusInput, read_corpus
from smt.corpus.revising import cleared, differs, with_forms
from smt.inflection.evaluation import FormAccuracy, count_errors
from smt.inflection.ldf_text import ldf_groups
from smt.inflection.migration import migrated_inflector
from smt.inflection.word_chooser import CROSSED, WordChooser, WordTrainer
from smt.languages import POLISH, language_for
from smt.morphology import detect_tagset
from smt.morphology.tags import class_in
from smt.paradigms.choices import Choices, ChoiceTemplates, Lemmatized, chunks_of
from smt.paradigms.ensemble_chooser import EnsembleChooser, EnsembleTrainer
from smt.paradigms.features import EMBEDDED, FROM_LEMMAS, thesis_templates
from smt.paradigms.labels import labels_of
from smt.paradigms.sentence_chooser import (
    SentenceChooser,
    SentenceTrainer,
    SequenceOptions,
    table_bits,
)
from smt.paradigms.table import Paradigms
from smt.text.vocabulary import lowered

_Chooser: TypeAlias = WordChooser | SentenceChooser | EnsembleChooser

#: The learners, best first, and how many epochs each runs by default.
EPOCHS = {"ensemble": 8, "crf": 4, "perceptron": 5, "ldf": 2}
_CRF = SequenceOptions("crf", Beam(24, 9.0), UpdateOptions(rate=0.05, margin=0.5))
_PERCEPTRON = SequenceOptions("perceptron", Beam(16, 8.0), UpdateOptions(margin=3.0, dropout=0.2))


class Inflector(Model):
    """Inflects lemmas, choosing among the forms that the language's dictionary generates.

    ``learner``: ``"crf"`` and ``"perceptron"`` choose a sentence's forms together, with agreement
    between words; ``"ensemble"`` adds a recurrent network to the CRF; ``"ldf"`` chooses word by
    word. Of ``epochs`` (by default, the learner's `EPOCHS`), the one that does best on dev is kept.
    ``seed`` orders the sentences, and ``log`` is given each line of progress. ``lang`` is a
    language with a dictionary. ``templates`` are the features, and ``ldf`` is how that learner
    is set up.

    >>> corpus = Corpus.of(
    ...     [["bez", "wody"], ["z", "wodą"]] * 9,
    ...     lemma=[["bez", "woda"], ["z", "woda"]] * 9,
    ...     xpos=[["prep:gen:nwok", "subst:sg:gen:f"], ["prep:inst:nwok", "subst:sg:inst:f"]] * 9,
    ... )
    >>> inflector = Inflector().fit(corpus)
    >>> inflector.predict([[("z", "prep"), ("Anna", "subst")]])
    [['z', 'Anną']]
    >>> inflector.annotate(corpus)["form"][:2], inflector.evaluate(corpus).accuracy
    (['bez', 'wody'], 100.0)
    """

    kind = "inflector"
    version = 3

    def __init__(
        self,
        learner: str = "ensemble",
        epochs: int | None = None,
        seed: int = 0,
        log: Log = silent,
        *,
        lang: str | None = POLISH.code,
        templates: ChoiceTemplates = FROM_LEMMAS,
        ldf: Settings = CROSSED,
    ) -> None:
        if learner not in EPOCHS:
            raise InputError(f"the learner is '{learner}', not one of {', '.join(EPOCHS)}")
        check_epochs(epochs, seed)
        self.learner, self.epochs, self.seed, self.log = learner, epochs, seed, log
        self.lang, self.templates, self.ldf = lang, templates, ldf
        self.paradigms = Paradigms(language_for(lang), detect_tagset(()))

    def fit(self, corpus: CorpusInput, dev: CorpusInput | None = None) -> Inflector:
        """Learn from the forms, lemmas and tags of ``corpus``, which may be a path.

        ``dev`` chooses the epoch; without it, some sentences are set aside.
        """
        check_epochs(self.epochs, self.seed)
        corpus = read_corpus(corpus)
        corpus, held = corpus.set_aside() if dev is None else (corpus, read_corpus(dev))
        paradigms, random = self._paradigms_for(corpus), np.random.default_rng(self.seed)
        training = _encode(paradigms, corpus)
        if not (np.diff(paradigms.form_offsets)[training.words] > 1).any():
            name = type(paradigms.language).__name__
            cause = f"no word has forms to choose from: are the lemmas {name}, and XPOS positional?"
            raise InputError(cause, corpus.source)
        epochs = self.epochs or EPOCHS[self.learner]
        trainer = self._trainer(len(training.words), epochs)

        def learn() -> None:
            for example in _examples(paradigms, training, random.permutation(len(corpus))):
                trainer.learn(*example)

        def accuracy(gold: Lemmatized, weights: StoredModel) -> float:
            forms, _ = _choose(self._chooser_of(weights), paradigms, gold.words, gold.offsets)
            return 100 * float(np.mean(paradigms.form_facts["form"][forms] == gold.forms))

        judge = None if held is None else functools.partial(accuracy, _encode(paradigms, held))
        weights = best_epoch(epochs, learn, trainer.snapshot, judge, "form accuracy", self.log)
        self._chooser, self._weights = self._chooser_of(weights), weights
        self.paradigms, self.is_fitted = paradigms, True
        return self

    def predict(self, sentences: Iterable[Sequence[tuple[str, str]]]) -> list[list[str]]:
        """The forms of ``sentences`` of (lemma, word class) pairs."""
        sentences = list(sentences)
        pairs = [pair for sentence in sentences for pair in sentence]
        if not all(map(_is_pair, pairs)):
            raise InputError("a sentence must be a list of (lemma, word class) pairs of strings")
        offsets = offsets_of(list(map(len, sentences)))
        forms, _ = self.inflect([pair[0] for pair in pairs], [pair[1] for pair in pairs], offsets)
        return split_spans(forms, offsets)

    def annotate(self, corpus: Corpus) -> Corpus:
        """The corpus with FORM and XPOS filled, from LEMMA and the first field of XPOS alone.

        Ranges and ``# text`` follow the new forms, and FEATS go where the tag changes.
        """
        _require(self.paradigms, corpus, "lemma", "xpos")
        forms, tags = self.inflect(corpus["lemma"], corpus["xpos"], corpus.offsets)
        filled = with_forms(corpus, forms).replace(xpos=tags)
        return cleared(filled, "feats", differs(corpus, filled, "xpos"))

    def inflect(
        self, lemmas: Sequence[str], classes: Sequence[str], offsets: Array
    ) -> tuple[list[str], list[str]]:
        """The form and the tag of each token, given flat columns and the sentences' offsets."""
        self.require_fitted()
        paradigms = self.paradigms
        paradigms.forget_if_full()
        forms, tags = _choose(
            self._chooser, paradigms, _word_ids(paradigms, lemmas, classes), offsets
        )
        spellings = paradigms.spell(paradigms.form_facts["spelling"][forms])
        return spellings, list(map(paradigms.tags.__getitem__, tags.tolist()))

    def evaluate(self, corpus: CorpusInput) -> FormAccuracy:
        """How many of the forms of ``corpus`` it chooses, and the kinds of its errors."""
        self.require_fitted()
        corpus, paradigms = read_corpus(corpus), self.paradigms
        gold = _encode(paradigms, corpus)
        forms, tags = _choose(self._chooser, paradigms, gold.words, gold.offsets)
        is_right = paradigms.form_facts["form"][forms] == gold.forms
        is_ambiguous = np.diff(paradigms.form_offsets)[gold.words] > 1
        wrong = np.flatnonzero(~is_right)
        options, spans = take_spans(paradigms.form_offsets, gold.words[wrong])
        is_gold = paradigms.form_facts["form"][options] == gold.forms[wrong].repeat(np.diff(spans))
        avoidable, gold_tags = wrong[np.logical_or.reduceat(is_gold, spans[:-1])], corpus["xpos"]
        pairs = ((gold_tags[at], paradigms.tags[tags[at]]) for at in avoidable.tolist())
        counts = (is_right, is_ambiguous, is_right & is_ambiguous)
        correct, ambiguous, both = (int(each.sum()) for each in counts)
        errors = count_errors(pairs, len(wrong) - len(avoidable))
        return FormAccuracy(len(forms), correct, ambiguous, both, errors)

    def ldf_text(self, corpus: CorpusInput, as_thesis: bool = False) -> Iterator[str]:
        """A corpus as VW's ``--csoaa_ldf`` text, a group at a time. It needs no training.

        ``as_thesis`` gives only the lemma and the class as features, in the thesis' layout.
        """
        corpus = read_corpus(corpus)
        paradigms = self.paradigms if self.is_fitted else self._paradigms_for(corpus)
        templates = thesis_templates() if as_thesis else self.templates
        for choices, correct in _examples(paradigms, _encode(paradigms, corpus)):
            yield from ldf_groups(choices, templates, correct, as_thesis)

    def _paradigms_for(self, corpus: Corpus) -> Paradigms:
        tagset, known = detect_tagset(set(corpus["xpos"])), self.paradigms
        return known if tagset == known.dictionary.tagset else Paradigms(known.language, tagset)

    def _trainer(self, tokens: int, epochs: int) -> WordTrainer | SentenceTrainer | EnsembleTrainer:
        bits, rules = table_bits(tokens, 24), self.paradigms.rules
        if self.learner == "ldf":
            return WordTrainer(self.templates, self.ldf._replace(bits=bits))
        options = _PERCEPTRON if self.learner == "perceptron" else _CRF
        trainer = SentenceTrainer(self.templates, options, rules, bits, self.seed)
        if self.learner == "ensemble":
            network = NetworkLearner(labels_of(rules).width, tokens, epochs, seed=self.seed)
            return EnsembleTrainer(trainer, network, EMBEDDED)
        return trainer

    def _chooser_of(self, weights: StoredModel) -> _Chooser:
        if self.learner == "ldf":
            return WordChooser(weights, self.templates)
        if self.learner == "ensemble":
            return EnsembleChooser(weights, self.templates, self.paradigms.rules)
        return SentenceChooser(weights, self.templates, self.learner, self.paradigms.rules)

    def _stored(self) -> StoredModel:
        options = {name: getattr(self, name) for name in ("learner", "epochs", "seed", "lang")}
        tagset, templates = self.paradigms.dictionary.tagset, self.templates._asdict()
        settings = {"options": options, "tagset": tagset, "templates": templates}
        return StoredModel(self.kind, settings, {}, {"weights": self._weights})

    @classmethod
    def _parameters(cls, stored: StoredModel) -> dict[str, Any]:
        templates = ChoiceTemplates(**stored.settings["templates"])
        return {**stored.settings["options"], "templates": templates}

    def _restore(self, stored: StoredModel) -> None:
        self.paradigms = Paradigms(self.paradigms.language, stored.settings["tagset"])
        self._weights = stored.parts["weights"]
        self._chooser = self._chooser_of(self._weights)
        # Follows every template, so that a malformed one is refused now.
        _choose(self._chooser, self.paradigms, np.empty(0, np.int32), offsets_of([]))

    @classmethod
    def _migrated(cls, stored: StoredModel, version: int) -> StoredModel:
        return migrated_inflector(stored, version)


def _word_ids(paradigms: Paradigms, lemmas: Sequence[str], tags: Sequence[str]) -> Array:
    class_of = functools.cache(functools.partial(class_in, paradigms.dictionary.tagset))
    return paradigms.word_ids(lemmas, list(map(class_of, tags)))


def _encode(paradigms: Paradigms, corpus: Corpus) -> Lemmatized:
    _require(paradigms, corpus, "form", "lemma", "xpos")
    words = _word_ids(paradigms, corpus["lemma"], corpus["xpos"])
    forms = paradigms.symbols.add(map(functools.cache(lowered), corpus["form"]))
    return Lemmatized(words, corpus.offsets, forms, paradigms.find_tags(corpus["xpos"]))


def _examples(
    paradigms: Paradigms, gold: Lemmatized, order: Array | None = None
) -> Iterator[tuple[Choices, Array]]:
    """Chunks with their correct candidates. Features are given no form and no tag."""
    for part in map(gold.take, chunks_of(gold.offsets, order)):
        choices = Choices(paradigms, part.words, part.offsets)
        yield choices, choices.gold_candidates(part)


def _choose(
    chooser: _Chooser, paradigms: Paradigms, words: Array, offsets: Array
) -> tuple[Array, Array]:
    """Each token's form and tag, as ids in the paradigms."""
    forms = paradigms.form_offsets[words]
    tags = paradigms.cell_tags[paradigms.cell_offsets[forms]]
    for sentences in chunks_of(offsets):
        tokens, own_offsets = take_spans(offsets, sentences)
        choices = Choices(paradigms, words[tokens], own_offsets)
        _, options, best_tags = choices.likeliest(chooser.rate(choices))
        places = tokens[choices.positions]
        forms[places], tags[places] = choices.forms[options], best_tags
    return forms, tags


def _is_pair(token: object) -> bool:
    if isinstance(token, str) or not isinstance(token, Collection) or len(token) != 2:
        return False
    return all(isinstance(it, str) for it in token)


def _require(paradigms: Paradigms, corpus: Corpus, *columns: str) -> None:
    punctuation = set(paradigms.language.classes.punctuation)
    for name in columns:
        # A sentence may well be a lone underscore, but then its class is known.
        if not corpus.has(name) and not punctuation.issuperset(corpus["xpos"]):
            raise corpus.error(0, f"the {name.upper()} column is empty, and the inflector needs it")
