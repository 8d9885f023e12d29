"""Repairs the inflection of translations."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.files import FilePath
from learners.epochs import Log, check_epochs, silent
from learners.model import Model
from learners.model_file import StoredModel
from learners.structured.sequence import Beam, UpdateOptions
from smt.data.dataset import Dataset, ReferenceInput, open_dataset, open_development
from smt.data.translations import open_translations, read_sentences
from smt.nbest import Nbest
from smt.nbest.reader import NbestInput
from smt.paradigms.choices import ChoiceTemplates, migrated
from smt.paradigms.features import FROM_LEMMAS
from smt.paradigms.sentence_chooser import (
    SentenceChooser,
    SentenceTrainer,
    SequenceOptions,
    table_bits,
)
from smt.paradigms.table import tagger_language
from smt.postedit.drafts import DraftReader, Drafts
from smt.postedit.features import FormCounts, repair_templates
from smt.postedit.repairs import Change, propose, repaired_lines
from smt.postedit.training import choose_margin, learn_lists, learn_text
from smt.tagging import Tagger
from smt.text.sentences import TextInput, read_text
from smt.text.vocabulary import canonical, unescape

_OPTIONS = SequenceOptions("crf", Beam(8, 6.0), UpdateOptions(rate=0.05, margin=0, tolerance=0.01))
_LINES_AT_ONCE = 10_000
_MOST_WORDS = 400_000  # Then what is known of them is dropped, so that memory stays bounded.


class Edited(NamedTuple):
    """Consecutive lines of output, and what was changed in them."""

    lines: list[str]
    changes: list[Change]


class PostEditor(Model):
    """Changes a word's form when another form of its lemma is likelier by a margin.

    ``tagger`` is a tagger with a dictionary, or its path; the model carries it when saved. Each of
    ``epochs`` learns from another entry of each list, in an order that ``seed`` sets. ``log`` is
    given each line of progress. After `fit`, ``margin_`` is the margin that did best on dev, or
    None if none helped: such a model changes nothing.

    >>> from smt.corpus import Corpus
    >>> corpus = Corpus.of(
    ...     [["kot", "siedzi", "przy", "oknie"]],
    ...     lemma=[["kot", "siedzieć", "przy", "okno"]],
    ...     xpos=[["subst:sg:nom:m2", "fin:sg:ter:imperf", "prep:loc", "subst:sg:loc:n"]],
    ... )
    >>> lists = [f"{at} ||| kot siedzi przy okno ||| LM0= 0 ||| 0" for at in range(30)]
    >>> editor = PostEditor(Tagger("pl").fit(corpus)).fit(lists, ["kot siedzi przy oknie"] * 30)
    >>> editor.predict(["Kot siedzi przy okno."])
    ['Kot siedzi przy oknie.']
    >>> [(change.before, change.after) for change in editor.explain(lists[:1])]
    [('okno', 'oknie')]
    """

    kind = "posteditor"
    version = 2

    def __init__(
        self, tagger: Tagger | FilePath, epochs: int = 5, seed: int = 0, log: Log = silent
    ) -> None:
        self.tagger = tagger if isinstance(tagger, Tagger) else Tagger.load(tagger)
        tagger_language(self.tagger.lang, tagger)
        check_epochs(epochs, seed)
        self.epochs, self.seed, self.log = epochs, seed, log
        self.margin_: float | None = None
        self.uses_source_ = False
        self._counts: FormCounts | None = None
        self._reader = DraftReader(self.tagger)

    def fit(
        self,
        lists: NbestInput,
        references: ReferenceInput,
        source: TextInput | None = None,
        *,
        mono: TextInput | None = None,
        dev: NbestInput | None = None,
        dev_references: ReferenceInput | None = None,
        dev_source: TextInput | None = None,
    ) -> PostEditor:
        """Learn from n-best ``lists`` and their ``references``.

        Each input is a path or its lines. With a ``source``, the lists need word alignments.
        ``mono`` is target-side text, a sentence a line. The ``dev`` inputs choose the margin;
        without them, some lists are set aside.
        """
        held = open_development(dev, dev_references, dev_source)
        return self.fit_dataset(open_dataset(lists, references, source), held, mono)

    def fit_dataset(
        self, corpus: Dataset, held: Dataset | None, mono: TextInput | None
    ) -> PostEditor:
        """As `fit`, on opened inputs. If it fails, the post-editor stays as it was."""
        uses_source = corpus.source is not None
        corpus, held = corpus.split(self.seed) if held is None else (corpus, held)
        corpus, held = _checked(corpus, uses_source), _checked(held, uses_source, "--dev-source")
        reader, random = DraftReader(self.tagger), np.random.default_rng(self.seed)
        answers = [line for it in (corpus, held) for text in it.references for line in text.lines]
        lines = [] if mono is None else _without(read_sentences(mono), answers)
        size = sum(line.count(" ") + 1 for line in chain(lines, answers))
        rules, bits = reader.paradigms.rules, table_bits(size, 22)
        trainer, counts = SentenceTrainer(FROM_LEMMAS, _OPTIONS, rules, bits, self.seed), None
        if lines:
            self.log(f"Learning from {len(lines)} lines of text")
            counts = learn_text(trainer, reader, lines, random)
        self.log(f"Learning from {len(corpus.chosen)} lists; {len(held.chosen)} choose the margin")
        trainer.switch_task(repair_templates(uses_source, bool(lines)))
        weights = learn_lists(trainer, reader, corpus, counts, self.epochs, random)
        chooser = SentenceChooser(weights, trainer.templates, "crf", rules)
        self.margin_ = choose_margin(chooser, counts, reader, held, self.log)
        self._chooser, self._counts, self.uses_source_ = chooser, counts, uses_source
        self.is_fitted = True
        return self

    def predict(self, translations: NbestInput, source: TextInput | None = None) -> list[str]:
        """A repaired line for each line of text, or for the first entry of each n-best list.

        ``translations`` and ``source`` are paths or lines.
        """
        return [line for edited in self.edit(translations, source) for line in edited.lines]

    def explain(self, translations: NbestInput, source: TextInput | None = None) -> list[Change]:
        """The changes that `predict` makes to the same arguments."""
        return [change for edited in self.edit(translations, source) for change in edited.changes]

    def edit(self, translations: NbestInput, source: TextInput | None = None) -> Iterator[Edited]:
        """As `predict` and `explain` together, a chunk at a time."""
        self.require_fitted()
        opened = open_translations(translations)
        if isinstance(opened, Nbest):
            return self._edit_lists(_checked(open_dataset(opened, None, source), self.uses_source_))
        if not self.uses_source_:
            return self._edit_text(opened)
        path = translations if isinstance(translations, (str, os.PathLike)) else None
        if any(map(str.strip, opened)):
            raise InputError(
                "this model uses the source and word alignments, and plain text has no alignments:"
                " give n-best lists and -s, or train a model without -s",
                path,
            )
        if source is not None and read_text(source).filled_count:
            raise InputError("there are no n-best lists in it, but the source has sentences", path)
        return iter(())

    def _stored(self) -> StoredModel:
        chooser, counts = self._chooser, self._counts
        settings = {
            "options": {"epochs": self.epochs, "seed": self.seed},
            "margin": self.margin_,
            "source": self.uses_source_,
            "templates": chooser.templates._asdict(),
            "counted": counts and counts.contexts,
        }
        parts = {"weights": chooser.to_stored(), "tagger": self.tagger.to_stored()}
        return StoredModel(self.kind, settings, {"counts": counts.table} if counts else {}, parts)

    @classmethod
    def _parameters(cls, stored: StoredModel) -> dict[str, Any]:
        return {**stored.settings["options"], "tagger": Tagger.from_stored(stored.parts["tagger"])}

    def _restore(self, stored: StoredModel) -> None:
        settings, rules = stored.settings, self._reader.paradigms.rules
        templates = ChoiceTemplates(**settings["templates"])
        self._chooser = SentenceChooser(stored.parts["weights"], templates, "crf", rules)
        self.margin_ = None if settings["margin"] is None else float(settings["margin"])
        self.uses_source_ = bool(settings["source"])
        if settings["counted"]:
            self._counts = FormCounts(settings["counted"], stored.arrays["counts"])

    @classmethod
    def _migrated(cls, stored: StoredModel, version: int) -> StoredModel:
        old = stored.settings
        changed = {
            "options": {},
            "templates": ChoiceTemplates(**old["templates"]).migrated()._asdict(),
            "counted": {name: migrated(it) for name, it in (old["counted"] or {}).items()},
        }
        return stored._replace(settings=old | changed)

    def _fresh_reader(self) -> DraftReader:
        if len(self._reader.vocabulary) > _MOST_WORDS:
            self._reader = DraftReader(self.tagger)
        return self._reader

    def _changes(self, reader: DraftReader, drafts: Drafts) -> list[Change]:
        if self.margin_ is None:
            return []
        return list(propose(self._chooser, self._counts, reader, drafts, self.margin_))

    def _edit_lists(self, corpus: Dataset) -> Iterator[Edited]:
        done = 0
        self._reader.tokenizer.start_text()
        for piece in corpus.pieces():
            reader = self._fresh_reader()
            drafts = reader.read_entries(piece, [0])
            changes = self._changes(reader, drafts)
            lines = np.full(drafts.ids[-1] + 1 - done, "", object)
            lines[drafts.ids - done] = list(map(unescape, repaired_lines(drafts, reader, changes)))
            yield Edited(lines.tolist(), changes)
            done += len(lines)
        yield Edited([""] * (corpus.size - done), [])

    def _edit_text(self, text: Iterator[str]) -> Iterator[Edited]:
        done = 0
        while lines := list(islice(text, _LINES_AT_ONCE)):
            reader = self._fresh_reader()
            drafts = reader.read_lines(lines, done)
            changes = self._changes(reader, drafts)
            yield Edited(repaired_lines(drafts, reader, changes), changes)
            done += len(lines)


def _checked(corpus: Dataset, uses_source: bool, flag: str = "-s") -> Dataset:
    """The corpus with a source exactly if the features use one."""
    if not uses_source:
        return corpus._replace(source=None)
    if corpus.source is None:
        raise InputError(f"the model's features use the source sentences: give them ({flag})")
    if len(corpus.chosen) and not corpus.nbest.has_alignments:
        cause = "the features of the source need word alignments, and these lists have none"
        raise InputError(cause, corpus.nbest.path)
    return corpus


def _without(lines: list[str], answers: list[str]) -> list[str]:
    """Text that held the references would seem, in training, to know every right form."""

    def letters(line: str) -> str:
        return "".join(canonical(line).lower().split())

    known = {"", *map(letters, answers)}
    return [line for line in lines if letters(line) not in known]
