"""The tagger's public face."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

from features.errors import InputError
from learners.epochs import Log, check_epochs, silent
from learners.model import Model
from learners.model_file import StoredModel
from smt.corpus import MISSING, Corpus, CorpusInput, read_corpus
from smt.corpus.revising import cleared, differs
from smt.corpus.streams import SentencesInput, corpus_of, words_of
from smt.languages import language_code, language_for
from smt.morphology import class_of
from smt.morphology.spelling import fold
from smt.tagging.bound import BoundTagger, Tagged
from smt.tagging.chunker import Chunker, chunk_scores
from smt.tagging.model import TagModel
from smt.tagging.training import TagTrainer
from smt.templates import with_old_padding
from smt.text.cells import Coded, Column
from smt.text.vocabulary import Vocabulary

LEARNERS = ("crf", "perceptron", "unigram")


def _gold(corpus: CorpusInput, column: str) -> Corpus:
    """A corpus to learn from or to score on, with its tags in XPOS."""
    corpus = read_corpus(corpus).composed()
    if not corpus.has(column):
        raise InputError(f"the corpus has no tags in {column.upper()}", corpus.source)
    return corpus.replace(xpos=corpus[column])


def accuracy(found: Sequence[str], gold: Sequence[str], view: Callable[[str], str] = str) -> float:
    """The percentage over the tokens that have a gold value."""
    hits = [view(one) == view(right) for one, right in zip(found, gold) if right != MISSING]
    return 100 * sum(hits) / max(1, len(hits))


class Tagger(Model):
    """Gives each token a tag and a lemma, and a chunk label if its corpus had those.

    With ``lang="pl"`` it chooses among Morfeusz's analyses; any other language it learns from
    the corpus alone. The ``learner`` is ``"crf"``, ``"perceptron"``, or ``"unigram"``, which gives
    a word's commonest tag or ``<UNK>``. Training makes ``epochs`` passes, shuffled by the
    ``seed``, and tells ``log`` how it goes.

    >>> corpus = Corpus.of([["hares", "run"]], lemma=[["hare", "run"]], xpos=[["NNS", "VBP"]])
    >>> Tagger().fit(corpus).predict(["bears run"])
    [[('bear', 'NNS'), ('run', 'VBP')]]
    """

    kind, version = "tagger", 2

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
        self.column_ = "xpos"
        self.chunker_: Chunker | None = None

    @property
    def model(self) -> TagModel:
        self.require_fitted()
        return self._model

    @property
    def tags(self) -> list[str]:
        """The tags that it can give."""
        return self.model.tags

    def fit(self, corpus: CorpusInput, dev: CorpusInput | None = None) -> Tagger:
        """Learn XPOS or, if the corpus has none, UPOS. ``dev`` chooses the epoch.

        If it fails, the tagger stays as it was.
        """
        check_epochs(self.epochs, self.seed)
        corpus = read_corpus(corpus)
        column = corpus.tag_column
        corpus, held = _gold(corpus, column), None if dev is None else _gold(dev, column)
        trainer = TagTrainer(
            language_for(self.lang), self.learner, self.epochs, self.seed, self.log
        )
        model, chunker = trainer.tag_model(corpus, held), None
        if corpus.has("chunk") and self.learner != "unigram":
            chunker = trainer.chunker(corpus, held)
        self.column_, self._model, self.chunker_, self.is_fitted = column, model, chunker, True
        return self

    def bind(self, vocabulary: Vocabulary) -> BoundTagger:
        """The fast way: the result tags arrays of ids, and analyses each distinct word once."""
        return BoundTagger(self.model, vocabulary)

    def require_lang(self, lang: str | None) -> None:
        """Refuse a tagger that was trained for another language than ``lang``."""
        if lang and self.lang not in (None, language_code(lang)):
            raise InputError(f"the tagger is for '{self.lang}', not for '{lang}'")

    def knows(self, word: str) -> bool:
        """Whether its training corpus had the word, in any letter case."""
        return self.model.lexicon.likeliest_tag(fold(word)) is not None

    def annotate(self, sentences: SentencesInput) -> Corpus:
        """The sentences with their lemmas and tags replaced."""
        corpus, bound = corpus_of(sentences), self.bind(Vocabulary())
        return self.fill(corpus, bound, bound.tag(words_of(corpus, bound.vocabulary)))

    def fill(self, corpus: Corpus, bound: BoundTagger, tagged: Tagged) -> Corpus:
        """Write what the bound tagger found into the corpus' columns.

        Where it replaces a tag, the FEATS and the other tag that went with the old one go.
        """
        tags = Coded(self.tags, tagged.tags)
        lemmas = Coded(bound.lemmas.words, tagged.lemmas)
        columns: dict[str, Column] = {"lemma": lemmas, self.column_: tags}
        if self.chunker_:
            columns["chunk"] = self.chunker_.chunk(corpus.replace(xpos=tags))
        filled = corpus.replace(**columns)
        if corpus.has(self.column_):
            other = "upos" if self.column_ == "xpos" else "xpos"
            filled = cleared(filled, "feats", differs(corpus, filled, self.column_))
            filled = cleared(filled, other, differs(corpus, filled, self.column_, class_of))
        return filled

    def predict(self, sentences: SentencesInput) -> list[list[tuple[str, str]]]:
        """A lemma and a tag for each token of tokenized lines, or of lists of tokens."""
        tagged = self.annotate(sentences)
        pairs = map(zip, tagged.sentences("lemma"), tagged.sentences(self.column_))
        return list(map(list, pairs))

    def evaluate(self, corpus: CorpusInput) -> dict[str, float]:
        """Percentages on gold tokens. Chunks come from the corpus' own tags, as in CoNLL-2000."""
        gold = _gold(corpus, self.column_)
        found = self.annotate(gold).composed()
        tags = found[self.column_]
        scores = {"tag": accuracy(tags, gold["xpos"])}
        if any(class_of(tag) != tag for tag in self.tags):
            scores["word_class"] = accuracy(tags, gold["xpos"], class_of)
        unseen = {form for form in set(gold["form"]) if not self.knows(form)}
        if unseen:
            is_unseen = list(map(unseen.__contains__, gold["form"]))
            ours, right = (list(compress(each, is_unseen)) for each in (tags, gold["xpos"]))
            scores["tag_of_unseen_words"] = accuracy(ours, right)
        if gold.has("lemma"):
            scores["lemma"] = accuracy(found["lemma"], gold["lemma"])
            scores["lemma_ignoring_case"] = accuracy(found["lemma"], gold["lemma"], str.lower)
        if self.chunker_ and gold.has("chunk"):
            scores |= chunk_scores(self.chunker_.chunk(gold), gold["chunk"], gold.offsets)
            with_ours = chunk_scores(found["chunk"], gold["chunk"], gold.offsets)
            scores["chunk_f1_from_predicted_tags"] = with_ours["chunk_f1"]
        return scores

    def _stored(self) -> StoredModel:
        options = {name: getattr(self, name) for name in ("lang", "learner", "epochs", "seed")}
        parts = {"tags": self.model.to_stored()}
        if self.chunker_:
            parts["chunker"] = self.chunker_.to_stored()
        return StoredModel(self.kind, {"options": options, "column": self.column_}, {}, parts)

    @classmethod
    def _parameters(cls, stored: StoredModel) -> dict[str, Any]:
        return stored.settings["options"]

    def _restore(self, stored: StoredModel) -> None:
        self.column_ = stored.settings["column"]
        self._model = TagModel.from_stored(stored.parts["tags"], language_for(self.lang))
        if "chunker" in stored.parts:
            self.chunker_ = Chunker.from_stored(stored.parts["chunker"])

    @classmethod
    def _migrated(cls, stored: StoredModel, version: int) -> StoredModel:
        tags = stored.parts["tags"]
        features = [
            [with_old_padding(it["contexts"]), with_old_padding(it["candidates"]), it["anchors"]]
            for it in tags.settings["designs"]
        ]
        parts = {"tags": tags._replace(settings={**tags.settings, "features": features})}
        if old := stored.parts.get("chunker"):
            contexts = with_old_padding(old.settings["contexts"])
            parts["chunker"] = old._replace(settings={**old.settings, "contexts": contexts})
        return stored._replace(parts=parts)
