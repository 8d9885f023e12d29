"""This module has `Tagger`, the public class that trains, applies and stores a tagger."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, Self

from features.errors import InputError
from features.spans import split_spans
from learners.epochs import Log, check_epochs, silent
from learners.model import Model
from learners.model_file import StoredModel
from smt.corpus import MISSING, Corpus, CorpusInput, read_corpus
from smt.corpus.annotation import SentencesInput, cleared, corpus_of, differs, words_of
from smt.languages import language_code, language_for
from smt.morphology import class_of
from smt.morphology.spelling import fold
from smt.morphology.tags import in_order
from smt.segmentation.inputs import segment_text, segmented
from smt.segmentation.scores import conll_scores
from smt.segmentation.segmenter import Segmenter
from smt.tagging.chunker import Chunker, chunk_scores
from smt.tagging.model import BoundTagger, Tagged, TagModel
from smt.tagging.tagset import TAG_COLUMNS, Tagset
from smt.tagging.training import TagTrainer
from smt.templates import with_old_padding
from smt.text.tokenizer import Span, token_spans
from smt.text.vocabulary import Coded, Column, Vocabulary, named

LEARNERS = ("crf", "perceptron", "unigram")


def _canonical(corpus: CorpusInput) -> Corpus:
    """Return the corpus in NFC, with FEATS in the order that CoNLL-U asks for."""
    corpus = read_corpus(corpus).composed()
    if not corpus.has("feats"):
        return corpus
    ordered = {feats: in_order(feats) for feats in set(corpus["feats"])}
    return corpus.replace(feats=list(map(ordered.__getitem__, corpus["feats"])))


def _gold(corpus: CorpusInput, column: str) -> Corpus:
    """Read a corpus as `_canonical` does, and raise `InputError` if its ``column`` has no tags."""
    corpus = _canonical(corpus)
    if not corpus.has(column):
        raise InputError(f"the corpus has no tags in {column.upper()}", corpus.source)
    return corpus


def accuracy(found: Sequence[str], gold: Sequence[str], view: Callable[[str], str] = str) -> float:
    """Return the percentage of correct values among the tokens that have a gold value.

    Both values go through ``view`` before they are compared, so `str.lower` ignores letter case.
    """
    hits = [view(guess) == view(right) for guess, right in zip(found, gold) if right != MISSING]
    return 100 * sum(hits) / max(1, len(hits))


class Tagger(Model):
    """A `Tagger` predicts whichever of XPOS, UPOS, FEATS, lemmas and chunks its corpus had.

    With ``lang="pl"`` the tagger chooses among Morfeusz's analyses. It learns any other language
    from the corpus alone. The ``learner`` is ``"crf"``, ``"perceptron"``, or ``"unigram"``, which
    gives a word's commonest tag or ``<UNK>``. Training makes ``epochs`` passes, shuffled by the
    ``seed``, and reports its progress to ``log``. If the corpus shows how its words were written,
    the tagger also learns to `segment` text.

    >>> corpus = Corpus.of([["hares", "run"]], lemma=[["hare", "run"]], xpos=[["NNS", "VBP"]])
    >>> Tagger().fit(corpus).predict(["bears run"])
    [[('bear', 'NNS'), ('run', 'VBP')]]
    """

    kind, version = "tagger", 3

    def __init__(
        self,
        lang: str | None = None,
        learner: str = "crf",
        epochs: int = 8,
        seed: int = 0,
        log: Log = silent,
    ) -> None:
        if learner not in LEARNERS:
            raise InputError(f"the learner is '{learner}', not one of {', '.join(LEARNERS)}")
        self.lang = language_code(lang)
        self.learner, self.epochs, self.seed, self.log = learner, epochs, seed, log
        self.chunker_: Chunker | None = None
        self.segmenter_: Segmenter | None = None

    @property
    def model(self) -> TagModel:
        self.require_fitted()
        return self._model

    @property
    def tags(self) -> list[str]:
        """Return the tags that the tagger can give."""
        return self.tagset.distinct_tags

    @property
    def tagset(self) -> Tagset:
        """Return the combinations of XPOS, UPOS and FEATS that the tagger can give."""
        return self.model.tagset

    @property
    def column_(self) -> str:
        """Return the column that `tags` belong in: XPOS, or UPOS if the corpus had no XPOS."""
        return self.tagset.columns[0]

    def fit(self, corpus: CorpusInput, dev: CorpusInput | None = None) -> Tagger:
        """Learn to predict whichever of XPOS, UPOS, FEATS, LEMMA and chunks the corpus has.

        The model is kept from the epoch that scores best on ``dev``, or by default on sentences
        held out of the corpus. If training fails, the tagger stays as it was.
        """
        check_epochs(self.epochs, self.seed)
        corpus, language = read_corpus(corpus), language_for(self.lang)
        if not corpus.has(column := corpus.tag_column):
            raise InputError("the corpus has no tags in XPOS or UPOS", corpus.source)
        corpus, held = _gold(corpus, column), None if dev is None else _gold(dev, column)
        columns = list(filter(corpus.has, TAG_COLUMNS))
        trainer = TagTrainer(language, self.learner, self.epochs, self.seed, self.log)
        model, chunker = trainer.tag_model(corpus, held, columns), None
        if corpus.has("chunk") and self.learner != "unigram":
            held = None if held is None else held.replace(xpos=held[column])
            chunker = trainer.chunker(corpus.replace(xpos=corpus[column]), held)
        self.segmenter_, self._keeps_placeholders = Segmenter.train(corpus, self.seed), True
        self.gives_lemmas_ = corpus.has("lemma") or model.dictionary_tagset is not None
        self._model, self.chunker_, self.is_fitted = model, chunker, True
        return self

    def bind(self, vocabulary: Vocabulary, network: bool = True) -> BoundTagger:
        """Return a `BoundTagger`, which quickly tags arrays of word ids from ``vocabulary``.

        It analyses each distinct word once. ``network=False`` skips the tagger's neural network, if
        it has one, which is quicker and a little less accurate.
        """
        return BoundTagger(self.model, vocabulary, network)

    def spans(self, bound: BoundTagger) -> Callable[[str], list[Span]]:
        """Return the rules that split raw n-best lists, and raw lines if there is no segmenter."""
        return functools.partial(
            token_spans, attested=bound.attested, placeholders=self._keeps_placeholders
        )

    def segment(self, text: str) -> Corpus:
        """Split text into sentences and words as the treebank did, for `annotate` or `predict`."""
        self.require_fitted()
        return segment_text(self.segmenter_, text)

    def require_lang(self, lang: str | None) -> None:
        """Raise `InputError` if this tagger is for a language other than ``lang``."""
        if lang and self.lang not in (None, language_code(lang)):
            raise InputError(f"the tagger is for '{self.lang}', not for '{lang}'")

    def knows(self, word: str) -> bool:
        """Return whether the training corpus had the word, in any letter case."""
        return self.model.lexicon.likeliest_tag(fold(word)) is not None

    def annotate(self, sentences: SentencesInput) -> Corpus:
        """Tag the sentences, and return a `Corpus` with the predicted lemmas and tags in it.

        Predictions replace any values that the input had in the same columns.
        """
        corpus, bound = corpus_of(sentences), self.bind(Vocabulary())
        return self.fill(corpus, bound, bound.tag(words_of(corpus, bound.vocabulary)))

    def fill(self, corpus: Corpus, bound: BoundTagger, tagged: Tagged) -> Corpus:
        """Return the corpus with ``tagged``, a result of ``bound.tag``, written into its columns.

        A tag column that the tagger did not learn is cleared where it may contradict the new tag.
        For example, a token's old FEATS are removed if its XPOS changes.
        """
        learned, tagset = self.tagset.columns, self.tagset
        columns: dict[str, Column] = {
            name: tagset.column(name, tagged.full_tags) for name in learned
        }
        if self.gives_lemmas_:
            columns["lemma"] = Coded(bound.lemmas.words, tagged.lemmas)
        if self.chunker_:
            columns["chunk"] = self.chunker_.chunk(corpus.replace(xpos=columns[self.column_]))
        filled = corpus.replace(**columns)
        for name in TAG_COLUMNS if corpus.has(self.column_) else ():
            if name not in learned:
                view = str if name == "feats" else class_of
                filled = cleared(filled, name, differs(corpus, filled, self.column_, view))
        return filled

    def predict(self, sentences: SentencesInput) -> list[list[tuple[str, str]]]:
        """Return a lemma and a tag for each token of tokenized lines, or of lists of tokens.

        A tagger that learned no lemmas gives each word as its own lemma.
        """
        corpus, bound = corpus_of(sentences), self.bind(Vocabulary())
        tagged = bound.tag(words_of(corpus, bound.vocabulary))
        pairs = zip(named(bound.lemmas.words, tagged.lemmas), named(self.tags, tagged.tags))
        return split_spans(list(pairs), corpus.offsets)

    @property
    def learned_columns(self) -> list[str]:
        return [*self.tagset.columns, *["lemma"] * self.gives_lemmas_]

    def evaluate(self, corpus: CorpusInput, input: str = "corpus") -> dict[str, float]:
        """Tag a corpus, and return the CoNLL 2018 measures and others by name, in percent.

        By default the tagger is given the corpus' words. With the ``input`` ``"raw"`` it is given
        each sentence's text, and with ``"paragraphs"`` the whole text. Chunks are predicted from
        the corpus' own tags, as in CoNLL-2000, except in ``chunk_f1_from_predicted_tags``.
        """
        gold = _canonical(corpus)
        shared = list(filter(gold.has, self.tagset.columns))
        if not shared:
            raise InputError(f"the corpus has no tags in {self.column_.upper()}", gold.source)
        given = gold if input == "corpus" else segmented(self.segmenter_, gold, input)
        predicted = self.annotate(given).composed()
        scores = conll_scores(gold, predicted, self.learned_columns)
        if given is not gold:
            return scores
        if "lemma" in scores:
            scores["lemma_ignoring_case"] = accuracy(predicted["lemma"], gold["lemma"], str.lower)
        scores |= self._tag_scores(predicted, gold) if self.column_ in shared else {}
        if self.chunker_ and gold.has("chunk") and self.column_ in shared:
            from_gold = self.chunker_.chunk(gold.replace(xpos=gold[self.column_]))
            scores |= chunk_scores(from_gold, gold["chunk"], gold.offsets)
            from_predicted = chunk_scores(predicted["chunk"], gold["chunk"], gold.offsets)
            scores["chunk_f1_from_predicted_tags"] = from_predicted["chunk_f1"]
        return scores

    def _tag_scores(self, predicted: Corpus, gold: Corpus) -> dict[str, float]:
        tags = predicted[self.column_], gold[self.column_]
        scores = {"tag": accuracy(*tags)}
        if any(class_of(tag) != tag for tag in self.tags):
            scores["word_class"] = accuracy(*tags, class_of)
        if unseen := {form for form in set(gold["form"]) if not self.knows(form)}:
            is_unseen = list(map(unseen.__contains__, gold["form"]))
            guesses, right = (list(compress(column, is_unseen)) for column in tags)
            scores["tag_of_unseen_words"] = accuracy(guesses, right)
        return scores

    @classmethod
    def from_stored(cls, stored: StoredModel, **parameters: Any) -> Self:
        """Rebuild a stored tagger, or the tagger inside a stored parser or post-editor."""
        return super().from_stored(stored.parts.get("tagger", stored), **parameters)

    def _stored(self) -> StoredModel:
        options = {name: getattr(self, name) for name in ("lang", "learner", "epochs", "seed")}
        parts = {"tags": self.model.to_stored()}
        if self.chunker_:
            parts["chunker"] = self.chunker_.to_stored()
        if self.segmenter_:
            parts["segmenter"] = self.segmenter_.to_stored()
        settings = {
            "options": options,
            "gives_lemmas": self.gives_lemmas_,
            "keeps_placeholders": self._keeps_placeholders,
        }
        return StoredModel(self.kind, settings, {}, parts)

    @classmethod
    def _parameters(cls, stored: StoredModel) -> dict[str, Any]:
        return stored.settings["options"]

    def _restore(self, stored: StoredModel) -> None:
        self.gives_lemmas_ = stored.settings["gives_lemmas"]
        self._model = TagModel.from_stored(stored.parts["tags"], language_for(self.lang))
        self._keeps_placeholders = stored.settings.get("keeps_placeholders", False)
        if "segmenter" in stored.parts:
            self.segmenter_ = Segmenter.from_stored(stored.parts["segmenter"])
        if "chunker" in stored.parts:
            self.chunker_ = Chunker.from_stored(stored.parts["chunker"])

    @classmethod
    def _migrated(cls, stored: StoredModel, version: int) -> StoredModel:
        if version == 1:
            stored = _in_one_notation(stored)
        tags = stored.parts["tags"]
        tags = tags._replace(
            settings={
                **tags.settings,
                "columns": [stored.settings["column"]],
                "edits_lemmas": False,
            }
        )
        settings = {**stored.settings, "gives_lemmas": True}
        return stored._replace(settings=settings, parts=stored.parts | {"tags": tags})


def _in_one_notation(stored: StoredModel) -> StoredModel:
    tags = stored.parts["tags"]
    features = [
        [
            with_old_padding(design["contexts"]),
            with_old_padding(design["candidates"]),
            design["anchors"],
        ]
        for design in tags.settings["designs"]
    ]
    parts = {"tags": tags._replace(settings={**tags.settings, "features": features})}
    if old := stored.parts.get("chunker"):
        contexts = with_old_padding(old.settings["contexts"])
        parts["chunker"] = old._replace(settings={**old.settings, "contexts": contexts})
    return stored._replace(parts=parts)
