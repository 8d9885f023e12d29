"""This module has `Inflector`, which chooses forms from lemmas, classes and given categories.

The module also sets up the default learner, an ensemble of a CRF and recurrent networks, and
converts the models that earlier versions saved.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.spans import offsets_of, owners_of, take_spans
from features.threads import one_blas_thread
from learners.epochs import Log, best_epoch, check_epochs, silent
from learners.linear.settings import Settings
from learners.model import Model
from learners.model_file import StoredModel
from learners.structured.network import NetworkLearner, NetworkOptions
from learners.structured.sequence import Beam, UpdateOptions
from smt.corpus import Corpus, CorpusInput, read_corpus
from smt.corpus.annotation import cleared, differs, with_forms
from smt.inflection.guesser import GuessingParadigms, Precedents
from smt.inflection.phrases import Report, warn
from smt.inflection.requests import (
    ConstrainedChoices,
    GivenCategories,
    RequestReader,
    Word,
    categories_of,
    corpus_of_words,
)
from smt.inflection.results import FormAccuracy, Inflected, count_errors, spelled_out
from smt.inflection.word_chooser import CROSSED, WordChooser, WordTrainer, ldf_groups
from smt.languages import GROUPS, INFLECTED, FormRules, language_for
from smt.morphology import class_of, detect_tagset
from smt.morphology.tags import AGREEING, class_in
from smt.paradigms.choices import (
    EMBEDDED,
    FROM_LEMMAS,
    Choices,
    ChoiceTemplates,
    Lemmatized,
    chunks_of,
    labels_of,
    migrated,
    thesis_templates,
)
from smt.paradigms.choosers import (
    EnsembleChooser,
    EnsembleTrainer,
    SentenceChooser,
    SentenceTrainer,
    SequenceOptions,
    table_bits,
)
from smt.paradigms.table import Paradigms
from smt.templates import listed
from smt.text.vocabulary import lowered


def migrated_inflector(stored: StoredModel, version: int) -> StoredModel:
    if version == 1:
        stored = _in_one_notation(stored)
    weights = stored.parts["weights"]
    if weights.kind == "ensemble":  # In old versions, every hash slot had an embedding.
        rows = len(weights.arrays["embeddings"])
        arrays = {**weights.arrays, "slots": np.arange(rows, dtype=np.uint32)}
        parts = {**weights.parts, "network": StoredModel("network", {"slots": rows}, arrays)}
        weights = weights._replace(arrays={}, parts=parts)
    return stored._replace(parts={"weights": weights, "precedents": Precedents().to_stored()})


def _in_one_notation(stored: StoredModel) -> StoredModel:
    old, weights = stored.settings, stored.parts["weights"]
    if old["learner"] == "ensemble":
        embedded = list(map(migrated, weights.settings["embedded"]))
        weights = weights._replace(settings={"embedded": embedded})
    settings = {
        "options": {"learner": old["learner"]},
        "tagset": old["tagset"],
        "templates": ChoiceTemplates(**old["templates"]).migrated()._asdict(),
    }
    return stored._replace(settings=settings, parts={"weights": weights})


#: Hiding many features keeps the network from learning sentences by heart.
_NETWORK = NetworkOptions(
    inputs=64,
    units=96,
    dropout=0.1,
    feature_dropout=0.25,
    rare=6.0,
    matrix_rate=0.003,
    feature_rate=0.12,
    decay=0.1,
    most_features=40_000,
)
#: Networks from two seeds make different errors, so they are more accurate together.
_NETWORKS = 2

# More contexts for each of `GROUPS`. A fact such as `given_number` is 0 where none is given.
_NOUN = """
    given_number gender given_number[verb] given_gender[verb] given_person[verb] side class[outer],
    given_number[verb] given_gender[verb] given_person[verb] class[outer] gender,
    given_number[verb] given_gender[verb] given_number[rfree] gender[rfree] side class[outer],
    given_number[verb] given_gender[verb] given_number[lfree] gender[lfree] side class[outer],
    given_number kind[gov] given_number[gov], lemma given_number class[outer]
"""
_ADJECTIVE = """
    class given_number[head] given_case[head] class[head],
    class given_number[gov] given_case[gov] class[gov] class[head],
    given_number[noun] gender[noun] sketch[gov] class[head],
    given_number[verb] given_gender[verb] sketch[verb] class[gov] class[head]
"""
_VERB = """
    class given_number[actor] given_gender[actor] given_person[actor] kind[actor],
    class given_number[rfree] gender[rfree] class[lfree],
    class given_number[finite] given_gender[finite] given_person[finite] class[lfree]
"""
_OTHER = "lemma given_case[head] given_case[rnoun], lemma onset[+1], lemma cluster[+1]"
WITH_GIVEN = FROM_LEMMAS._replace(
    contexts={
        group: [*FROM_LEMMAS.contexts[group], *(f"group {template}" for template in listed(more))]
        for group, more in zip(GROUPS, (_NOUN, _ADJECTIVE, _VERB, _OTHER))
    },
    forms=[
        *FROM_LEMMAS.forms,
        "class suffix ending",
        *listed("lemma form onset[+1], lemma form cluster[+1]"),
    ],
)
_EMBEDDED = EMBEDDED + listed("""
    cluster, class suffix2, suffix4, suffix5, suffix6,
    lemma, group gender[verb.actor] class[verb], group lemma[outer],
    group given_number, group given_case, group given_gender given_person,
    group given_number[head] given_gender[head] given_case[head],
    group given_number[actor] given_gender[actor] given_person[actor],
    group given_number[verb] given_gender[verb] given_person[verb]
""")

#: Someone who generates text usually knows these categories.
_USUAL = "noun:number,verb:number+person+gender"
#: These shares of the training sentences are given the `_USUAL` categories, and random categories.
_USUAL_SHARE, _RANDOM_SHARE = 0.25, 0.12


class _HalfTimeTrainer(SentenceTrainer):
    """This CRF trainer skips every other chunk of sentences.

    The ensemble's networks need many epochs, and the CRF would overfit on that many passes over all
    the data.
    """

    _rests = True

    def learn(self, choices: Choices, correct: Array) -> None:
        self._rests = not self._rests
        if not self._rests:
            super().learn(choices, correct)


def ensemble_trainer(
    templates: ChoiceTemplates,
    crf: SequenceOptions,
    rules: FormRules,
    tokens: int,
    epochs: int,
    seed: int,
) -> EnsembleTrainer:
    """Return the trainer of the default learner, a CRF with recurrent networks.

    The CRF's weight table and the networks' embeddings are kept small, for a model under 40 MB.
    """
    trainer = _HalfTimeTrainer(templates, crf, rules, table_bits(tokens, 23), seed)
    width, seeds = labels_of(rules).width, range(_NETWORKS * seed, _NETWORKS * (seed + 1))
    networks = [NetworkLearner(width, tokens, epochs, _NETWORK, number) for number in seeds]
    return EnsembleTrainer(trainer, networks, _EMBEDDED, network_weight=0.6)


def random_constraints(
    paradigms: Paradigms, gold: Lemmatized, random: np.random.Generator
) -> Array:
    """Choose a random subset of each token's gold categories to reveal in training, as a bit set.

    This imitates users, who give some categories, such as a noun's number, and omit the rest.
    """
    categories = categories_of(paradigms.language)
    usual = GivenCategories(_USUAL, paradigms.language)
    tags = (*paradigms.tags, "")  # The last stands for a tag that no cell has.
    lots, shares = random.random((2, len(gold.offsets) - 1))[:, owners_of(gold.offsets)]
    masks = np.array([usual.mask(class_of(tag)) for tag in tags])[gold.tags] * (lots < _USUAL_SHARE)
    for name in AGREEING:
        is_given = (lots > 1 - _RANDOM_SHARE) & (random.random(len(lots)) < 0.6 * shares)
        masks |= categories.masks[name] * is_given
    return categories.of_tags(tags)[gold.tags] & masks


_Chooser: TypeAlias = WordChooser | SentenceChooser | EnsembleChooser

#: The learners, best first, and how many epochs each runs by default.
EPOCHS = {"ensemble": 9, "crf": 4, "perceptron": 5, "ldf": 2}
_CRF = SequenceOptions("crf", Beam(24, 9.0), UpdateOptions(rate=0.05, margin=0.5))
_PERCEPTRON = SequenceOptions("perceptron", Beam(16, 8.0), UpdateOptions(margin=3.0, dropout=0.2))


class Inflector(Model):
    """An `Inflector` chooses among the forms that the language's dictionary has for each lemma.

    With the ``learner`` ``"crf"`` or ``"perceptron"``, a sentence's forms are chosen together, with
    agreement between words. ``"ensemble"`` adds two recurrent networks to the CRF, and ``"ldf"``
    chooses word by word. Training runs for ``epochs`` (by default, the learner's `EPOCHS`), and
    keeps the epoch that does best on dev. ``seed`` orders the sentences, and ``log`` is given each
    line of progress. ``lang`` is a language with a dictionary, by default Polish. ``templates``
    replace the learner's features, and ``ldf`` has the settings of the ``"ldf"`` learner.

    >>> corpus = Corpus.of(
    ...     [["bez", "wody"], ["z", "wodą"]] * 9,
    ...     lemma=[["bez", "woda"], ["z", "woda"]] * 9,
    ...     xpos=[["prep:gen:nwok", "subst:sg:gen:f"], ["prep:inst:nwok", "subst:sg:inst:f"]] * 9,
    ... )
    >>> inflector = Inflector().fit(corpus)
    >>> inflector.predict([[("z", "prep"), ("Anna", "subst")]])
    [['z', 'Anną']]
    >>> inflector.predict([[("z", "prep"), ("woda", "subst:pl:inst")]])
    [['z', 'wodami']]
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
        lang: str | None = None,
        templates: ChoiceTemplates | None = None,
        ldf: Settings = CROSSED,
    ) -> None:
        if learner not in EPOCHS:
            raise InputError(f"the learner is '{learner}', not one of {', '.join(EPOCHS)}")
        check_epochs(epochs, seed)
        self.learner, self.epochs, self.seed, self.log = learner, epochs, seed, log
        language = language_for(lang) if lang else INFLECTED[0]
        self.templates = templates or (WITH_GIVEN if learner == "ensemble" else FROM_LEMMAS)
        self.lang, self.ldf = language.code, ldf
        self.paradigms = GuessingParadigms(language, detect_tagset(()))

    @one_blas_thread()
    def fit(self, corpus: CorpusInput, dev: CorpusInput | None = None) -> Inflector:
        """Learn from the forms, lemmas and tags of ``corpus``, which may be a path.

        The epoch that does best on ``dev`` is kept. Without it, some sentences are set aside.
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
        if not paradigms.precedents.lemmas:
            paradigms.follow(Precedents.of(corpus, paradigms, training.words))
            training = _encode(paradigms, corpus)
        epochs = self.epochs or EPOCHS[self.learner]
        trainer = self._trainer(len(training.words), epochs)

        def learn() -> None:
            order, reveals = random.permutation(len(corpus)), self.learner == "ensemble"
            for example in _examples(paradigms, training, order, random if reveals else None):
                trainer.learn(*example)

        def accuracy(gold: Lemmatized, weights: StoredModel) -> float:
            forms, _ = _choose(self._chooser_of(weights), paradigms, gold.words, gold.offsets)
            return 100 * float(np.mean(paradigms.form_facts["form"][forms] == gold.forms))

        judge = None if held is None else functools.partial(accuracy, _encode(paradigms, held))
        weights = best_epoch(epochs, learn, trainer.snapshot, judge, "form accuracy", self.log)
        self._chooser, self._weights = self._chooser_of(weights), weights
        self.paradigms, self.is_fitted = paradigms, True
        return self

    def predict(
        self, sentences: Iterable[Sequence[Word]], given: str = "all", report: Report = warn
    ) -> list[list[str]]:
        """Return the inflected words of ``sentences``, each a list of (lemma, tag) pairs.

        A tag is a word class with any of its categories, such as ``subst:pl``. CoNLL-U's FEATS may
        follow as a third item. ``given`` and ``report`` are as in `annotate`.
        """
        return self.annotate(corpus_of_words(sentences), given, report).sentences()

    def annotate(self, corpus: Corpus, given: str = "all", report: Report = warn) -> Corpus:
        """Return the corpus with FORM and XPOS filled, obeying the categories in XPOS and FEATS.

        ``given`` says which categories to obey: ``all``, ``none``, or a list such as
        ``case,verb:number+person``. ``report`` is called with an `InputError` for each word that
        cannot have its categories. CoNLL-U's multiword tokens and ``# text`` comments are updated
        to the new forms. FEATS that may no longer hold are cleared.
        """
        if corpus.columns.keys() == {"form", "xpos"}:  # Two-column input has lemmas as its words.
            corpus = corpus.replace(lemma=corpus["form"])
        _require(self.paradigms, corpus, "lemma", corpus.tag_column)
        inflected = self._inflect(corpus, given)
        for token, cause in inflected.causes.items():
            report(corpus.error(token, cause))
        filled = with_forms(corpus, inflected.forms).replace(xpos=inflected.tags)
        is_stale = differs(corpus, filled, "xpos") & (given.strip().lower() != "all")
        is_stale[list(inflected.causes)] = True
        return cleared(filled, "feats", is_stale)

    def evaluate(self, corpus: CorpusInput, given: str = "none") -> FormAccuracy:
        """Return how many forms of ``corpus`` are chosen correctly, and the kinds of errors.

        The gold categories are hidden, except for the categories that ``given`` names.
        """
        corpus, paradigms = read_corpus(corpus), self.paradigms
        _require(paradigms, corpus, "form", "lemma", "xpos")
        inflected = self._inflect(corpus, given)
        gold, predicted = (
            _symbols(paradigms, forms) for forms in (corpus["form"], inflected.forms)
        )
        is_right, words = predicted == gold, inflected.words
        is_ambiguous, wrong = np.diff(paradigms.form_offsets)[words] > 1, np.flatnonzero(~is_right)
        options, spans = take_spans(paradigms.form_offsets, words[wrong])
        is_gold = paradigms.form_facts["form"][options] == gold[wrong].repeat(np.diff(spans))
        avoidable, gold_tags = wrong[np.logical_or.reduceat(is_gold, spans[:-1])], corpus["xpos"]
        pairs = ((gold_tags[at], inflected.tags[at]) for at in avoidable.tolist())
        counts = (is_right, is_ambiguous, is_right & is_ambiguous)
        correct, ambiguous, both = (int(mask.sum()) for mask in counts)
        errors = count_errors(pairs, len(wrong) - len(avoidable))
        return FormAccuracy(len(words), correct, ambiguous, both, errors)

    def ldf_text(self, corpus: CorpusInput, as_thesis: bool = False) -> Iterator[str]:
        """Yield a corpus as VW's ``--csoaa_ldf`` text, one multi-line example at a time.

        The inflector need not be trained. ``as_thesis`` gives only the lemma and the class as
        features, in the layout of Szklarska's thesis.
        """
        corpus = read_corpus(corpus)
        paradigms = self.paradigms if self.is_fitted else self._paradigms_for(corpus)
        templates = FROM_LEMMAS if self.templates == WITH_GIVEN else self.templates
        templates = thesis_templates() if as_thesis else templates
        for choices, correct in _examples(paradigms, _encode(paradigms, corpus)):
            yield from ldf_groups(choices, templates, correct, as_thesis)

    def _inflect(self, corpus: Corpus, given: str) -> Inflected:
        self.require_fitted()
        paradigms = self.paradigms
        paradigms.forget_if_full()
        requests = RequestReader(paradigms, given).read(corpus)
        asked = requests.constraints | requests.endings
        chosen = _choose(self._chooser, paradigms, requests.words, corpus.offsets, asked)
        return spelled_out(paradigms, corpus, requests, *chosen)

    def _paradigms_for(self, corpus: Corpus) -> GuessingParadigms:
        """Return the table of paradigms with which to train on ``corpus``.

        The table is new, unless `ablate` has supplied one that was filled from the same corpus.
        """
        tagset, known = detect_tagset(set(corpus["xpos"])), self.paradigms
        is_usable = tagset == known.dictionary.tagset and not self.is_fitted
        return (
            known
            if is_usable and known.precedents.lemmas
            else GuessingParadigms(known.language, tagset)
        )

    def _trainer(self, tokens: int, epochs: int) -> WordTrainer | SentenceTrainer | EnsembleTrainer:
        bits, rules = table_bits(tokens, 24), self.paradigms.rules
        if self.learner == "ldf":
            return WordTrainer(self.templates, self.ldf.replace(bits=bits))
        if self.learner == "ensemble":
            return ensemble_trainer(self.templates, _CRF, rules, tokens, epochs, self.seed)
        options = _PERCEPTRON if self.learner == "perceptron" else _CRF
        return SentenceTrainer(self.templates, options, rules, bits, self.seed)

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
        parts = {"weights": self._weights, "precedents": self.paradigms.precedents.to_stored()}
        return StoredModel(self.kind, settings, {}, parts)

    @classmethod
    def _parameters(cls, stored: StoredModel) -> dict[str, Any]:
        templates = ChoiceTemplates(**stored.settings["templates"])
        return {**stored.settings["options"], "templates": templates}

    def _restore(self, stored: StoredModel) -> None:
        self.paradigms = GuessingParadigms(self.paradigms.language, stored.settings["tagset"])
        self.paradigms.follow(Precedents.from_stored(stored.parts["precedents"]))
        self._weights = stored.parts["weights"]
        self._chooser = self._chooser_of(self._weights)
        # Follows every template, so that a malformed one is refused now.
        _choose(self._chooser, self.paradigms, np.empty(0, np.int32), offsets_of([]))

    @classmethod
    def _migrated(cls, stored: StoredModel, version: int) -> StoredModel:
        return migrated_inflector(stored, version)


def _symbols(paradigms: Paradigms, forms: list[str]) -> Array:
    return paradigms.symbols.add(map(functools.cache(lowered), forms))


def _encode(paradigms: Paradigms, corpus: Corpus) -> Lemmatized:
    _require(paradigms, corpus, "form", "lemma", "xpos")
    class_of = functools.cache(functools.partial(class_in, paradigms.dictionary.tagset))
    words = paradigms.word_ids(corpus["lemma"], list(map(class_of, corpus["xpos"])))
    forms, tags = _symbols(paradigms, corpus["form"]), paradigms.find_tags(corpus["xpos"])
    return Lemmatized(words, corpus.offsets, forms, tags)


def _examples(
    paradigms: Paradigms,
    gold: Lemmatized,
    order: Array | None = None,
    random: np.random.Generator | None = None,
) -> Iterator[tuple[Choices, Array]]:
    """Yield the `Choices` of each chunk of sentences, with a mask of its correct candidates.

    If ``random`` is passed, some tokens reveal some of their gold categories, such as number.
    """
    for part in map(gold.take, chunks_of(gold.offsets, order)):
        constraints = (
            random_constraints(paradigms, part, random)
            if random
            else np.zeros(len(part.words), np.int64)
        )
        choices = ConstrainedChoices(paradigms, part.words, part.offsets, constraints)
        yield choices, choices.gold_candidates(part)


def _choose(
    chooser: _Chooser,
    paradigms: Paradigms,
    words: Array,
    offsets: Array,
    constraints: Array | None = None,
) -> tuple[Array, Array]:
    """Return each token's best form and tag, as ids in the paradigms."""
    constraints = np.zeros(len(words), np.int64) if constraints is None else constraints
    forms = paradigms.form_offsets[words]
    tags = paradigms.cell_tags[paradigms.cell_offsets[forms]]

    def choose(sentences: Array, constraints: Array) -> tuple[Array, ConstrainedChoices]:
        tokens, chunk_offsets = take_spans(offsets, sentences)
        choices = ConstrainedChoices(
            paradigms, words[tokens], chunk_offsets, constraints[tokens], shares=True
        )
        _, options, best_tags = choices.likeliest(chooser.rate(choices))
        places = tokens[choices.positions]
        forms[places], tags[places] = choices.forms[options], best_tags
        return tokens, choices

    categories, enforced = categories_of(paradigms.language), constraints.copy()
    for sentences in chunks_of(offsets):
        tokens, choices = choose(sentences, constraints)
        # A sentence that breaks a sure rule is inflected again, with that rule as a constraint.
        bits = categories.of_tags(paradigms.tags)[tags[tokens]]
        lacking = categories.lacking(choices.tokens, bits, constraints[tokens])
        enforced[tokens] |= lacking
        if len(wrong := np.unique(choices.tokens.sentence[np.flatnonzero(lacking)])):
            choose(sentences[wrong], enforced)
    return forms, tags


def _require(paradigms: Paradigms, corpus: Corpus, *columns: str) -> None:
    punctuation = set(paradigms.language.classes.punctuation)
    for name in columns:
        # A sentence may well be a lone underscore, but then its class is known.
        if not corpus.has(name) and not punctuation.issuperset(corpus["xpos"]):
            raise corpus.error(0, f"the {name.upper()} column is empty, and the inflector needs it")
