"""The tagger's public face."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import compress

from features.errors import InputError
from features.files import FilePath
from learners.model_file import (
    StoredModel,
    read_model,
    refusing_malformed,
    require_kind,
    write_model,
)
from smt.corpus import Corpus, CorpusInput, read_corpus
from smt.corpus.revising import cleared, differs
from smt.corpus.splitting import set_aside
from smt.corpus.streams import words_of
from smt.languages import language_code
from smt.tagging.chunker import Chunker
from smt.tagging.evaluation import accuracy, chunk_scores
from smt.tagging.lexicon import fold
from smt.tagging.model import TagModel
from smt.tagging.schedule import Schedule
from smt.tagging.session import Tagged, TagSession
from smt.tagging.tagset import word_class
from smt.tagging.training import train_tags
from smt.text.cells import Coded, Column
from smt.text.vocabulary import Vocabulary

LEARNERS = ("crf", "perceptron", "unigram")
#: Rises when facts about words change their meaning; older meanings must then be kept.
FEATURES_VERSION = 1


def corpus_of(sentences: Corpus | Iterable[str | Sequence[str]]) -> Corpus:
    """Sentences given as a corpus, as lists of tokens, or as tokenized lines."""
    if isinstance(sentences, Corpus):
        return sentences
    if isinstance(sentences, str):
        raise InputError("give a list of sentences, not one string")
    return Corpus.of(each.split() if isinstance(each, str) else each for each in sentences)


def check_release(stored: StoredModel, kind: str) -> None:
    require_kind(stored, kind)
    if stored.settings["features"] > FEATURES_VERSION:
        raise InputError(f"this {kind} has features from a later release: upgrade Leveret")


def _gold(corpus: CorpusInput, column: str) -> Corpus:
    """A corpus to learn from or to score on, with its tags in XPOS."""
    corpus = read_corpus(corpus).composed()
    if not corpus.has(column):
        raise InputError(f"the corpus has no tags in {column.upper()}", corpus.source)
    return corpus.replace(xpos=corpus[column])


class Tagger:
    """Gives each token a tag and a lemma, and a chunk label if its corpus had those.

    With ``lang="pl"`` it chooses among Morfeusz's analyses; any other language it learns from
    the corpus alone. The ``"unigram"`` learner gives a word's commonest tag, or ``<UNK>``.

    >>> corpus = Corpus.of([["hares", "run"]], lemma=[["hare", "run"]], xpos=[["NNS", "VBP"]])
    >>> Tagger().fit(corpus).predict(["bears run"])
    [[('bear', 'NNS'), ('run', 'VBP')]]
    """

    def __init__(
        self, lang: str | None = None, learner: str = "crf", epochs: int = 8, seed: int = 0
    ) -> None:
        if learner not in LEARNERS:
            raise InputError(f"the learner is '{learner}', not one of {', '.join(LEARNERS)}")
        self.lang = language_code(lang)
        self.learner, self.epochs, self.seed = learner, epochs, seed
        self.column_ = "xpos"
        self.chunker_: Chunker | None = None
        self._model: TagModel | None = None

    @property
    def model(self) -> TagModel:
        if self._model is None:
            raise InputError("the tagger is not trained: call fit or load first")
        return self._model

    @property
    def tags(self) -> list[str]:
        return self.model.tags

    def fit(
        self,
        corpus: CorpusInput,
        dev: CorpusInput | None = None,
        report: Callable[[str], object] = lambda _: None,
    ) -> Tagger:
        """Learn XPOS or, if the corpus has none, UPOS. ``dev`` chooses the epoch.

        If it fails, the tagger stays as it was.
        """
        corpus = read_corpus(corpus)
        column = corpus.tag_column
        corpus, held = _gold(corpus, column), None if dev is None else _gold(dev, column)
        schedule = Schedule(self.learner, self.epochs, self.seed, report).checked()
        model, chunker = train_tags(corpus, held, self.lang, schedule), None
        if corpus.has("chunk") and self.learner != "unigram":
            parts = set_aside(corpus) if held is None else (corpus, held)
            chunker = Chunker.train(*parts, schedule)
        self.column_, self._model, self.chunker_ = column, model, chunker
        return self

    def bind(self, vocabulary: Vocabulary) -> TagSession:
        """The fast way: a session tags arrays of ids, and analyses each distinct word once."""
        return TagSession(self.model, vocabulary)

    def annotate(self, sentences: Corpus | Iterable[str | Sequence[str]]) -> Corpus:
        """The sentences with their lemmas and tags replaced."""
        corpus, session = corpus_of(sentences), self.bind(Vocabulary())
        return self.fill(corpus, session, session.tag(words_of(corpus, session.vocabulary)))

    def fill(self, corpus: Corpus, session: TagSession, tagged: Tagged) -> Corpus:
        """Write what a session found into the corpus' columns.

        Where it replaces a tag, the FEATS and the other tag that went with the old one go.
        """
        tags = Coded(self.tags, tagged.tags)
        lemmas = Coded(session.lemmas.words, tagged.lemmas)
        columns: dict[str, Column] = {"lemma": lemmas, self.column_: tags}
        if self.chunker_:
            columns["chunk"] = self.chunker_.chunk(corpus.replace(xpos=tags))
        filled = corpus.replace(**columns)
        if corpus.has(self.column_):
            other = "upos" if self.column_ == "xpos" else "xpos"
            filled = cleared(filled, "feats", differs(corpus, filled, self.column_))
            filled = cleared(filled, other, differs(corpus, filled, self.column_, word_class))
        return filled

    def predict(self, sentences: Iterable[str | Sequence[str]]) -> list[list[tuple[str, str]]]:
        """A lemma and a tag for each token of tokenized lines, or of lists of tokens."""
        tagged = self.annotate(sentences)
        pairs = map(zip, tagged.sentences("lemma"), tagged.sentences(self.column_))
        return list(map(list, pairs))

    def evaluate(self, corpus: CorpusInput) -> dict[str, float]:
        """Percentages on gold tokens. Chunks come from the corpus' own tags, as in CoNLL-2000."""
        gold = _gold(corpus, self.column_)
        found = self.annotate(gold).composed()
        tags, lexicon = found[self.column_], self.model.lexicon
        scores = {"tag": accuracy(tags, gold["xpos"])}
        if any(word_class(tag) != tag for tag in self.tags):
            scores["word_class"] = accuracy(tags, gold["xpos"], word_class)
        unseen = {form for form in set(gold["form"]) if lexicon.likeliest_tag(fold(form)) is None}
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

    def as_unigram(self) -> Tagger:
        """The unigram tagger of the same corpus."""
        unigram = Tagger(self.lang, "unigram")
        unigram.column_, unigram._model = self.column_, self.model.as_unigram()
        return unigram

    def to_stored(self) -> StoredModel:
        options = {name: getattr(self, name) for name in ("lang", "learner", "epochs", "seed")}
        settings = {"features": FEATURES_VERSION, "options": options, "column": self.column_}
        parts = {"tags": self.model.to_stored()}
        if self.chunker_:
            parts["chunker"] = self.chunker_.to_stored()
        return StoredModel("tagger", settings, {}, parts)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> Tagger:
        check_release(stored, "tagger")
        tagger = cls(**stored.settings["options"])
        tagger.column_ = stored.settings["column"]
        tagger._model = TagModel.from_stored(stored.parts["tags"])
        if "chunker" in stored.parts:
            tagger.chunker_ = Chunker.from_stored(stored.parts["chunker"])
        return tagger

    def save(self, path: FilePath) -> None:
        write_model(path, self.to_stored())

    @classmethod
    def load(cls, path: FilePath) -> Tagger:
        with refusing_malformed(path):
            return cls.from_stored(read_model(path))
