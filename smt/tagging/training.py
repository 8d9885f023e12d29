"""This module trains a tagger's tagset, lexicon, sequence models and chunker from a corpus.

MT output is truecased, and is tokenized differently from a treebank. Some training sentences are
changed to look like it, so that one model tags both corpus text and translations.
"""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.spans import owners_of
from features.threads import available_cores, map_ahead, one_blas_thread
from learners.epochs import EarlyStopping, Log, best_epoch, silent
from learners.structured.sequence import (
    Beam,
    Labels,
    Lattice,
    SequenceLearner,
    SequenceModel,
    UpdateOptions,
)
from learners.structured.weights import bits_for
from smt.corpus import MISSING, Corpus
from smt.corpus.annotation import cleared, words_of
from smt.languages import ALL_WORDS, Language
from smt.languages.tagging import ANY_LANGUAGE, MANY_TAGS, TaggingRules
from smt.morphology import GLUE, class_of, detect_tagset, parse_tag
from smt.tagging.chunker import CONTEXTS, Chunker, chunk_contexts, chunk_scores, with_ends
from smt.tagging.lattices import shortlist
from smt.tagging.lexicon import DictionaryLookup, TagLexicon
from smt.tagging.model import LEAST_BY_FIRST_PASS, BoundTagger, TagModel
from smt.tagging.network import NetworkReader, TagNetworkTrainer, scored_attributes
from smt.tagging.tagset import FEW_TAGS, Tagset, full_tags, glued, labels_for, tag_of, unknown_tag
from smt.text.vocabulary import Vocabulary, numbered

Token = tuple[str, str, str]  # Form, lemma and full tag.

_NEGATIONS = ALL_WORDS.negative_clitics


def truecased(corpus: Corpus) -> Corpus:
    """Lower-case the first word of every second sentence, as truecased MT output would have it.

    A word is changed only if its lemma is in lower case or, when it has no lemma, if the corpus
    also has the word in lower case.
    """
    forms = list(corpus["form"])
    known, lemmas = set(forms), corpus["lemma"]
    for first in corpus.offsets[:-1][np.diff(corpus.offsets) > 0][::2].tolist():
        lowered, lemma = forms[first].lower(), lemmas[first]
        if forms[first].istitle() and (lowered in known if lemma == MISSING else lemma.islower()):
            forms[first] = lowered
    return corpus.replace(form=forms)


def respelled(
    corpus: Corpus,
    columns: Sequence[str],
    rules: TaggingRules | None,
    analyse: DictionaryLookup | None,
) -> tuple[Corpus, list[Token]]:
    """Retokenize the corpus' sentences as they would be tokenized in MT output.

    Moses cuts ``did n't`` as ``didn 't``, and leaves ``chciał by m`` as ``chciałbym``. Return a
    corpus of only the sentences that changed, and the form, lemma and full tag of each new token.
    """
    tokens = list(zip(corpus["form"], corpus["lemma"], corpus["xpos"]))
    clitics = (
        {token for token in set(tokens) if rules.is_clitic(token[0], token[2])} if rules else set()
    )
    suspects = [at for at, token in enumerate(tokens) if token[0] in _NEGATIONS or token in clitics]
    sentences: list[list[Token]] = []
    new_tokens: list[Token] = []
    for sentence, _ in groupby(owners_of(corpus.offsets)[suspects].tolist()):
        original = tokens[corpus.offsets[sentence] : corpus.offsets[sentence + 1]]
        copy = _respell(original, columns, clitics, analyse)
        if copy != original:
            sentences.append(copy)
            new_tokens += [token for token in copy if token not in original]
    forms, lemmas, tags = ([[token[at] for token in row] for row in sentences] for at in range(3))
    return Corpus.of(forms, lemma=lemmas, xpos=tags), new_tokens


def _respell(
    sentence: list[Token],
    columns: Sequence[str],
    clitics: set[Token],
    analyse: DictionaryLookup | None,
) -> list[Token]:
    copy = sentence[:1]
    for form, lemma, tag in sentence[1:]:
        stem, stem_lemma, stem_tag = copy[-1]
        joined = analyse(stem + form) if analyse and (form, lemma, tag) in clitics else []
        if form in _NEGATIONS:
            copy[-1:] = [(stem + form[0], stem_lemma, stem_tag), (form[1:], lemma, tag)]
        elif joined and tag_of(whole := glued(stem_tag, tag, columns)) in [
            analysis.tag for analysis in joined
        ]:
            copy[-1] = (stem + form, stem_lemma, whole)
        else:
            copy.append((form, lemma, tag))
    return copy


MOST_TAGS, _SUSPECT_TAGS = 20_000, 2500
#: A corpus of fewer tokens cannot spare its held-out sentences, and is quick to learn twice.
_SMALL_CORPUS = 100_000
#: On fewer tokens a network is no better than the first pass.
_LEAST_FOR_NETWORK = 10_000

_BEAMS = {"perceptron": Beam(6), "crf": Beam(8, 8.0)}
_UPDATES = {
    "perceptron": UpdateOptions(rate=0.15, margin=2.0, dropout=0.2),
    "crf": UpdateOptions(rate=0.15, margin=1.0, dropout=0.2),
}
_QUICK_UPDATES, _QUICK_EPOCHS, _FOLDS = UpdateOptions(rate=0.07, margin=0.5), 3, 3
#: Many tags make many features, most of them rare.
_CAUTIOUS_UPDATES = UpdateOptions(rate=0.05, margin=2.0, dropout=0.3)
#: A second pass has several times the features, so each weight takes smaller steps.
_SECOND_RATE = 0.04


class _CorpusLattice:
    """A `_CorpusLattice` holds a corpus' lattice of candidate tags for the current tagging pass.

    ``gold`` has each training token's correct full tag. It is None for a dev corpus.
    """

    def __init__(self, tagger: BoundTagger, corpus: Corpus, gold: Array | None = None) -> None:
        self._model, self._corpus, self._gold = tagger.model, corpus, gold
        self.words = tagger.look_up(words_of(corpus, tagger.vocabulary))
        self.lattice, self._entries = self._model.builders[0].build(*self.words, gold)

    def advance(self, marginals: Array) -> None:
        """Replace the first pass's lattice with the second pass's lattice."""
        first_pass = (*self.words, self.lattice, self._entries, marginals, LEAST_BY_FIRST_PASS)
        words, sentences, _ = shortlist(self._model.analyser, *first_pass)
        del first_pass, self.lattice  # Frees memory for the next lattice.
        self.lattice, _ = self._model.builders[1].build(words, sentences, self._gold)

    def correct(self) -> Array:
        assert self._gold is not None
        return self.lattice.marks(self._gold)

    def accuracy(self, model: TagModel) -> float:
        """Return the percentage of tokens that are right in every tag column of the corpus."""
        lattice = model.last_lattice(*self.words, True)[0] if model.network else self.lattice
        chosen = lattice.labels[model.passes[-1].with_summed_edges().decode(lattice).chosen]
        is_right = np.ones(len(chosen), bool)
        for name in filter(self._corpus.has, model.tagset.columns):
            names, ids = model.tagset.column(name, chosen)
            is_right &= ids == numbered(self._corpus[name], list(names))
        return 100 * float(is_right.mean())


class TagTrainer(NamedTuple):
    """A `TagTrainer` trains a `TagModel` or a `Chunker` with the given settings.

    The corpora for a chunker must have their part-of-speech tags in the XPOS column.
    """

    language: Language
    learner: str
    epochs: int
    seed: int
    log: Log

    def tag_model(self, corpus: Corpus, dev: Corpus | None, columns: Sequence[str]) -> TagModel:
        """Train and return a `TagModel` that predicts ``columns``, such as XPOS and FEATS."""
        rules = self.language.tagging_rules()
        is_whole = dev is not None or self.learner == "unigram"
        dev = dev if is_whole else corpus.set_aside()[1]
        corpus = _with_full_tags(corpus, columns, bool(rules))
        part, names = corpus if is_whole else corpus.set_aside()[0], _checked_tags(corpus)
        dictionary_tagset, analyse = self._dictionary(corpus, names)
        copies, new_tokens = respelled(part, columns, rules, analyse)
        names = sorted({*names, *(tag for _, _, tag in new_tokens)} - {MISSING})
        if self.learner == "unigram":
            tagset = Tagset([*names, unknown_tag(columns)], columns, bool(rules))
            return TagModel(self.language, tagset, _count(corpus, new_tokens, names))
        features = [ANY_LANGUAGE if len(names) <= FEW_TAGS else MANY_TAGS]
        if rules and analyse:
            seen, words = Tagset(names, columns, True), {*corpus["form"], *rules.words_with_clitics}
            names = names + seen.completed(_unseen_tags(seen.tags, words, analyse))
            features = rules.passes
        tagset = Tagset(names, columns, bool(rules))

        def trained(trainer: TagTrainer, part: Corpus, dev: Corpus | None) -> tuple[TagModel, int]:
            lexicon = _count(part, new_tokens, names)
            draft = TagModel(
                self.language, tagset, lexicon, features, dictionary_tagset, analyse=analyse
            )
            return trainer._with_passes(draft, truecased(Corpus.joined([part, copies])), dev)

        model, epoch = trained(self, part, dev)
        if part is not corpus and corpus.token_count < _SMALL_CORPUS:
            self.log("training again, with the held-out sentences")
            model, _ = trained(self._replace(epochs=epoch, log=silent), corpus, None)
        # Once the epoch is chosen, the held-out words are worth knowing.
        lexicon = model.lexicon if part is corpus else _count(corpus, new_tokens, names)
        return dataclasses.replace(model, lexicon=lexicon, analyse=None)

    def _dictionary(
        self, corpus: Corpus, names: list[str]
    ) -> tuple[str | None, DictionaryLookup | None]:
        """Open the language's dictionary, set to the tagset that the tags in ``names`` are from.

        Return that tagset's name, and a cached function from a word to its analyses. The function
        is None if there is no dictionary, and both are None for a language without tagging rules.
        """
        if not self.language.tagging_rules():
            return None, None
        tags = list(map(tag_of, names))
        if not any(parse_tag(tag).case for tag in tags):
            cause = f"'{self.language.code}' needs positional tags such as subst:sg:nom:f"
            remedy = "give no language to learn its own tags"
            raise InputError(f"{cause}, which the corpus lacks; {remedy}", corpus.source)
        dictionary = self.language.dictionary(tagset := detect_tagset(tags))
        return tagset, functools.cache(dictionary.analyses) if dictionary else None

    def chunker(self, corpus: Corpus, dev: Corpus | None) -> Chunker:
        corpus, dev = corpus.set_aside() if dev is None else (corpus, dev)
        gold = with_ends(corpus)
        labels = sorted(set(gold))
        contexts = np.vstack([contexts for _, _, contexts in chunk_contexts(CONTEXTS, corpus)])
        lattice = Lattice.full(corpus.offsets, contexts, len(labels))
        learner = self._new_learner(Labels.plain(len(labels)), corpus, 22, _UPDATES[self.learner])

        def judge(chunker: Chunker) -> float:
            assert dev is not None
            return chunk_scores(chunker.chunk(dev), dev["chunk"], dev.offsets)["chunk_f1"]

        return best_epoch(
            self.epochs,
            functools.partial(learner.learn, lattice, lattice.marks(numbered(gold, labels))),
            lambda: Chunker(labels, CONTEXTS, learner.model()),
            judge if dev is not None and dev.has("chunk") else None,
            "chunk F1",
            self.log,
        )

    def _new_learner(
        self, labels: Labels, corpus: Corpus, most_bits: int, updates: UpdateOptions
    ) -> SequenceLearner:
        bits = bits_for(corpus.token_count, most_bits)
        return SequenceLearner(labels, self.learner, bits, _BEAMS[self.learner], updates, self.seed)

    @one_blas_thread()
    def _with_passes(
        self, draft: TagModel, corpus: Corpus, dev: Corpus | None
    ) -> tuple[TagModel, int]:
        """Train a sequence model for each tagging pass, to complete the `TagModel` ``draft``.

        Return the complete model, and the number of the epoch that was kept.
        """
        counts = np.bincount(draft.lexicon.tags, draft.lexicon.counts, len(draft.tagset))
        labels, tagger = labels_for(draft.tagset, counts), BoundTagger(draft, Vocabulary())
        tags = numbered(corpus["xpos"], draft.tagset.names)
        gold = _CorpusLattice(tagger, corpus, tags)
        held = None if dev is None else _CorpusLattice(tagger, dev)
        passes, updates, network = [], _UPDATES[self.learner], None
        if draft.features == [MANY_TAGS]:
            updates = _CAUTIOUS_UPDATES
        if len(draft.features) > 1:
            network = self._network_trainer(draft, counts, gold, tags)
            passes = [self._first_pass(labels, corpus, gold, held)]
            updates = updates._replace(rate=_SECOND_RATE)
        learner, correct = self._new_learner(labels, corpus, 22, updates), gold.correct()
        stopping = EarlyStopping[TagModel](prefers_later=True)

        def learn() -> None:
            learner.learn(gold.lattice, correct)
            if network:
                network.learn()

        def snapshot() -> TagModel:
            beside = network.snapshot() if network else None
            return dataclasses.replace(draft, passes=[*passes, learner.model()], network=beside)

        judge = held.accuracy if held else None
        model = best_epoch(self.epochs, learn, snapshot, judge, "tag accuracy", self.log, stopping)
        return model, stopping.best_epoch

    def _network_trainer(
        self, draft: TagModel, counts: Array, gold: _CorpusLattice, tags: Array
    ) -> TagNetworkTrainer | None:
        rules = self.language.tagging_rules()
        if not rules or self.learner != "crf" or len(tags) < _LEAST_FOR_NETWORK:
            return None
        attributes = scored_attributes(draft.tagset, counts)
        reader = NetworkReader(rules.network, draft.tagset, attributes)
        given = reader.input_for(*gold.words, reader.builder.build(*gold.words, tags)[0])
        is_open = np.isin(draft.finder.classes, rules.open_classes)
        return TagNetworkTrainer(reader, given, tags, is_open, self.epochs, self.seed)

    def _first_pass(
        self, labels: Labels, corpus: Corpus, gold: _CorpusLattice, held: _CorpusLattice | None
    ) -> SequenceModel:
        """Train and return the first tagging pass's model, and prepare for the second pass.

        ``gold`` and ``held``, the training and dev lattices, are pruned to the likely tags. The
        second pass must learn from guesses as poor as those on new text, so each third of the
        corpus is tagged by a model that was trained on the other two.
        """

        def train_quickly(sentences: Array) -> SequenceModel:
            learner = self._new_learner(labels, corpus, 21, _QUICK_UPDATES)
            for _ in range(_QUICK_EPOCHS):
                learner.learn(gold.lattice, correct, sentences)
            return learner.model().with_summed_edges()

        self.log("training the first pass")
        folds, correct = np.arange(len(corpus)) % _FOLDS, gold.correct()
        parts = [np.flatnonzero(folds != fold) for fold in range(_FOLDS + 1)]  # The last has all.
        *stand_ins, first = map_ahead(train_quickly, parts, min(available_cores(), len(parts)))
        marginals = np.zeros(len(correct))
        for fold, stand_in in enumerate(stand_ins):
            marginals += stand_in.marginals(gold.lattice, np.flatnonzero(folds == fold))
        gold.advance(marginals)
        if held:
            held.advance(first.marginals(held.lattice))
        return first


def _with_full_tags(corpus: Corpus, columns: Sequence[str], is_positional: bool) -> Corpus:
    """Return the corpus with each token's full tag, joined from ``columns``, in the XPOS column.

    With ``is_positional``, a token without an XPOS gets no full tag, as the dictionary needs XPOS.
    """
    for name in ("form", "lemma", *columns):
        for value in filter(re.compile(r"[\t\n]").search, set(corpus[name])):
            raise corpus.error(corpus[name].index(value), f"a {name} has a tab or a line break")
    is_useless = is_positional & (np.array(corpus["xpos"], object) == MISSING)
    return cleared(corpus.replace(xpos=full_tags(corpus, columns)), "xpos", is_useless)


def _checked_tags(corpus: Corpus) -> list[str]:
    tags = sorted(set(corpus["xpos"]) - {MISSING})
    if len(tags) > MOST_TAGS:
        cause = f"the corpus has {len(tags)} different tags, and the limit is {MOST_TAGS}"
    elif len(tags) > max(_SUSPECT_TAGS, 2 * (words := len(set(corpus["form"])))):
        cause = f"the corpus has {len(tags)} different tags, but only {words} different words"
    else:
        return tags
    raise InputError(f"{cause}; are its columns in the right order?", corpus.source)


def _count(corpus: Corpus, more: list[Token], tags: list[str]) -> TagLexicon:
    ids = {tag: at for at, tag in enumerate(tags)}
    tokens = [*zip(corpus["form"], corpus["lemma"], corpus["xpos"]), *more]
    return TagLexicon.count((form, ids[tag], lemma) for form, lemma, tag in tokens if tag in ids)


def _unseen_tags(tags: list[str], words: set[str], analyse: DictionaryLookup) -> list[str]:
    """Return the tags that the dictionary gives to ``words``, but that are not among ``tags``.

    A tag is left out if none of ``tags`` has its word class.
    """
    unseen = {analysis.tag for word in words for analysis in analyse(word)}.difference(tags)
    classes = {class_of(tag.partition(GLUE)[0]) for tag in tags}
    return sorted(tag for tag in unseen if class_of(tag.partition(GLUE)[0]) in classes)
