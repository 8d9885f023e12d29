"""Chooses each word's form from the lemmas and the word classes of its sentence."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.kernels import Array
from features.spans import offsets_of, take_spans
from learners.linear.settings import Settings
from learners.model_file import StoredModel, read_model, refusing_malformed, write_model
from learners.structured.sequence import Beam, Training
from smt.corpus import Corpus, read_corpus
from smt.corpus.reading import CorpusInput
from smt.corpus.revising import cleared, differs, with_forms
from smt.corpus.splitting import set_aside
from smt.inflection.ensemble_chooser import EnsembleChooser, EnsembleTrainer
from smt.inflection.evaluation import Evaluation, count_errors
from smt.inflection.word_chooser import CROSSED, WordChooser, WordTrainer
from smt.morphology import detect_tagset
from smt.morphology.tags import class_in
from smt.paradigms.choices import Choices, Templates, Words, chunks_of, describe_tokens
from smt.paradigms.features import FROM_LEMMAS, thesis_templates
from smt.paradigms.sentence_chooser import Design, SentenceChooser, SentenceTrainer, table_bits
from smt.paradigms.table import Lexicon, fold
from smt.tagging.schedule import Schedule, best_epoch

KIND = "inflector"
#: The learners, best first, and how many epochs each runs by default.
EPOCHS = {"ensemble": 4, "crf": 4, "perceptron": 5, "ldf": 2}
_DESIGNS = {
    "crf": Design("crf", Beam(24, 9.0), Training(rate=0.05, margin=0.5), 24),
    "perceptron": Design("perceptron", Beam(16, 8.0), Training(margin=3.0, dropout=0.2), 24),
}


class Inflector:
    """Inflects Polish lemmas, choosing among the forms that Morfeusz generates.

    ``"crf"`` and ``"perceptron"`` choose a sentence's forms together, with agreement between
    words; ``"ensemble"`` adds a recurrent network to the CRF; ``"ldf"`` chooses word by word.
    The epoch that does best on dev is kept.

    >>> corpus = Corpus.of(
    ...     [["bez", "wody"], ["z", "wodą"]] * 9,
    ...     lemma=[["bez", "woda"], ["z", "woda"]] * 9,
    ...     xpos=[["prep:gen:nwok", "subst:sg:gen:f"], ["prep:inst:nwok", "subst:sg:inst:f"]] * 9,
    ... )
    >>> Inflector().fit(corpus).predict([[("z", "prep"), ("Anna", "subst")]])
    [['z', 'Anną']]
    """

    def __init__(
        self,
        learner: str = "ensemble",
        epochs: int | None = None,
        seed: int = 0,
        log: Callable[[str], None] = lambda message: None,
    ) -> None:
        if learner not in EPOCHS:
            raise InputError(f"the learner is '{learner}', not one of {', '.join(EPOCHS)}")
        self.learner, self.epochs, self.seed, self.log = learner, epochs, seed, log
        self._schedule()
        self.templates: Templates = FROM_LEMMAS
        self.ldf_settings: Settings = CROSSED
        self.lexicon = Lexicon("nkjp")
        self._weights: StoredModel | None = None

    def fit(self, corpus: CorpusInput, dev: CorpusInput | None = None) -> Inflector:
        """Learn from forms, lemmas and tags. Without ``dev``, some are set aside.

        If it fails, the inflector stays as it was.
        """
        trained = copy.copy(self)
        trained._train(corpus, dev)
        vars(self).update(vars(trained))
        return self

    def _train(self, corpus: CorpusInput, dev: CorpusInput | None) -> None:
        corpus = read_corpus(corpus)
        corpus, held = set_aside(corpus) if dev is None else (corpus, read_corpus(dev))
        self._adopt_tagset(corpus)
        training, random = self._encode(corpus), np.random.default_rng(self.seed)
        if not (np.diff(self.lexicon.form_offsets)[training.words] > 1).any():
            cause = "no word has forms to choose from: are the lemmas Polish, and XPOS positional?"
            raise InputError(cause, corpus.source)
        schedule = self._schedule()
        trainer = self._trainer(len(training.words), schedule.epochs)

        def learn() -> None:
            for choices, correct in self._examples(training, random.permutation(len(corpus))):
                trainer.learn(choices, correct)

        judge = None if held is None else functools.partial(self._accuracy, self._encode(held))
        self._use(best_epoch(schedule, learn, trainer.snapshot, judge, "form accuracy"))

    def predict(self, sentences: Iterable[Sequence[tuple[str, str]]]) -> list[list[str]]:
        """The forms of sentences of (lemma, word class) pairs."""
        sentences = list(sentences)
        pairs = [pair for sentence in sentences for pair in sentence]
        if not all(map(_is_pair, pairs)):
            raise InputError("a sentence must be a list of (lemma, word class) pairs of strings")
        offsets = offsets_of(np.array(list(map(len, sentences)), np.int64))
        forms, _ = self.inflect([pair[0] for pair in pairs], [pair[1] for pair in pairs], offsets)
        return [forms[start:end] for start, end in pairwise(offsets.tolist())]

    def annotate(self, corpus: Corpus) -> Corpus:
        """The corpus with FORM and XPOS filled, from LEMMA and the first field of XPOS alone.

        Ranges and ``# text`` follow the new forms, and FEATS go where the tag changes.
        """
        _require(corpus, "lemma", "xpos")
        forms, tags = self.inflect(corpus["lemma"], corpus["xpos"], corpus.offsets)
        filled = with_forms(corpus, forms).replace(xpos=tags)
        return cleared(filled, "feats", differs(corpus, filled, "xpos"))

    def inflect(
        self, lemmas: Sequence[str], classes: Sequence[str], offsets: Array
    ) -> tuple[list[str], list[str]]:
        """The form and the tag of each token, given flat columns and the sentences' offsets."""
        lexicon = self.lexicon
        lexicon.forget_if_full()
        forms, tags = self._choose(self._word_ids(lemmas, classes), offsets)
        spellings = lexicon.symbols.spell(lexicon.form_facts["spelling"][forms])
        return spellings, list(map(lexicon.tags.__getitem__, tags.tolist()))

    def evaluate(self, corpus: CorpusInput) -> Evaluation:
        corpus, lexicon = read_corpus(corpus), self.lexicon
        gold = self._encode(corpus)
        forms, tags = self._choose(gold.words, gold.offsets)
        is_right = lexicon.form_facts["form"][forms] == gold.forms
        is_ambiguous = np.diff(lexicon.form_offsets)[gold.words] > 1
        wrong = np.flatnonzero(~is_right)
        options, spans = take_spans(lexicon.form_offsets, gold.words[wrong])
        is_gold = lexicon.form_facts["form"][options] == gold.forms[wrong].repeat(np.diff(spans))
        avoidable, gold_tags = wrong[np.logical_or.reduceat(is_gold, spans[:-1])], corpus["xpos"]
        pairs = ((gold_tags[at], lexicon.tags[tags[at]]) for at in avoidable.tolist())
        counts = (is_right, is_ambiguous, is_right & is_ambiguous)
        correct, ambiguous, both = (int(each.sum()) for each in counts)
        errors = count_errors(pairs, len(wrong) - len(avoidable))
        return Evaluation(len(forms), correct, ambiguous, both, errors)

    def ldf_text(self, corpus: CorpusInput, as_thesis: bool = False) -> Iterator[str]:
        """A corpus as VW's ``--csoaa_ldf`` text, a group at a time. It needs no training."""
        from smt.inflection.ldf_text import ldf_groups

        corpus = read_corpus(corpus)
        if self._weights is None:
            self._adopt_tagset(corpus)
        templates = thesis_templates() if as_thesis else self.templates
        for choices, correct in self._examples(self._encode(corpus)):
            yield from ldf_groups(choices, templates, correct, as_thesis)

    def save(self, path: FilePath) -> None:
        settings = {
            "learner": self.learner,
            "tagset": self.lexicon.dictionary.tagset,
            "templates": self.templates._asdict(),
        }
        write_model(path, StoredModel(KIND, settings, {}, {"weights": self._trained()}))

    @classmethod
    def load(cls, path: FilePath) -> Inflector:
        stored = read_model(path, KIND)
        with refusing_malformed(path):
            inflector = cls(stored.settings["learner"])
            inflector.lexicon = Lexicon(stored.settings["tagset"])
            inflector.templates = Templates(**stored.settings["templates"])
            inflector._use(stored.parts["weights"])
            inflector.predict([])  # Follows every template.
        return inflector

    def _adopt_tagset(self, corpus: Corpus) -> None:
        tagset = detect_tagset(set(corpus["xpos"]))
        if tagset != self.lexicon.dictionary.tagset:
            self.lexicon = Lexicon(tagset)

    def _schedule(self) -> Schedule:
        epochs = EPOCHS[self.learner] if self.epochs is None else self.epochs
        return Schedule(self.learner, epochs, self.seed, self.log).checked()

    def _trainer(self, tokens: int, epochs: int) -> WordTrainer | SentenceTrainer | EnsembleTrainer:
        if self.learner == "ldf":
            settings = self.ldf_settings._replace(bits=table_bits(tokens, 24))
            return WordTrainer(self.templates, settings)
        if self.learner == "ensemble":
            crf = SentenceTrainer(self.templates, _DESIGNS["crf"], tokens, self.seed)
            return EnsembleTrainer(crf, tokens, epochs, self.seed)
        return SentenceTrainer(self.templates, _DESIGNS[self.learner], tokens, self.seed)

    def _trained(self) -> StoredModel:
        if self._weights is None:
            raise InputError("the inflector is not trained: call fit or load first")
        return self._weights

    def _use(self, weights: StoredModel) -> None:
        self._weights = weights
        self._chooser: WordChooser | SentenceChooser | EnsembleChooser
        if self.learner == "ldf":
            self._chooser = WordChooser(weights, self.templates)
        elif self.learner == "ensemble":
            self._chooser = EnsembleChooser(weights, self.templates)
        else:
            self._chooser = SentenceChooser(weights, self.templates, self.learner)

    def _accuracy(self, gold: Words, weights: StoredModel) -> float:
        self._use(weights)
        forms, _ = self._choose(gold.words, gold.offsets)
        return 100 * float(np.mean(self.lexicon.form_facts["form"][forms] == gold.forms))

    def _word_ids(self, lemmas: Sequence[str], tags: Sequence[str]) -> Array:
        class_of = functools.cache(functools.partial(class_in, self.lexicon.dictionary.tagset))
        return self.lexicon.word_ids(lemmas, list(map(class_of, tags)))

    def _encode(self, corpus: Corpus) -> Words:
        _require(corpus, "form", "lemma", "xpos")
        words = self._word_ids(corpus["lemma"], corpus["xpos"])
        forms = self.lexicon.symbols.ids(list(map(functools.cache(fold), corpus["form"])))
        return Words(words, corpus.offsets, forms, self.lexicon.find_tags(corpus["xpos"]))

    def _choices(self, words: Array, offsets: Array) -> Choices:
        """Features come from here alone, and it is given no form and no tag."""
        return Choices(self.lexicon, words, describe_tokens(self.lexicon, words, offsets))

    def _examples(self, gold: Words, order: Array | None = None) -> Iterator[tuple[Choices, Array]]:
        for part in map(gold.take, chunks_of(gold.offsets, order)):
            choices = self._choices(part.words, part.offsets)
            yield choices, choices.gold_marks(part)

    def _choose(self, words: Array, offsets: Array) -> tuple[Array, Array]:
        """Each token's form and tag, as ids in the lexicon."""
        self._trained()
        forms = self.lexicon.form_offsets[words]
        tags = self.lexicon.cell_tags[self.lexicon.cell_offsets[forms]]
        for sentences in chunks_of(offsets):
            tokens, own_offsets = take_spans(offsets, sentences)
            choices = self._choices(words[tokens], own_offsets)
            _, options, best_tags = choices.likeliest(self._chooser.rate(choices))
            places = tokens[choices.positions]
            forms[places], tags[places] = choices.forms[options], best_tags
        return forms, tags


def _is_pair(token: object) -> bool:
    if isinstance(token, str) or not isinstance(token, Collection) or len(token) != 2:
        return False
    return all(isinstance(it, str) for it in token)


def _require(corpus: Corpus, *columns: str) -> None:
    for name in columns:
        # A sentence may well be a lone underscore, but then its class is known.
        if corpus.token_count and not corpus.has(name) and set(corpus["xpos"]) != {"interp"}:
            raise corpus.error(0, f"the {name.upper()} column is empty, and the inflector needs it")
