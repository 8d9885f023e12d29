"""This module has `PostEditor`, the public class that repairs the inflection of translations."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.files import FilePath
from learners.epochs import Log, check_epochs, silent
from learners.model import Model
from learners.model_file import StoredModel
from smt.data.dataset import Dataset, ReferenceInput, open_dataset, open_development
from smt.data.translations import open_translations, read_sentences, without_answers
from smt.nbest import Nbest
from smt.nbest.reader import NbestInput
from smt.paradigms.choices import ChoiceTemplates, migrated
from smt.paradigms.table import tagger_language
from smt.postedit.changes import Change, changes_of, repaired_lines
from smt.postedit.drafts import DraftReader, Drafts
from smt.postedit.proposals import Proposer
from smt.postedit.training import train_proposer, tune
from smt.tagging import Tagger
from smt.text.sentences import TextInput, read_text
from smt.text.vocabulary import unescape

#: A tenth of ``mono``, up to this many lines, is held out to show how the model treats new text.
_MOST_HELD_LINES = 10_000
_LINES_AT_ONCE = 10_000
_MOST_WORDS = 400_000  # A reader with a larger vocabulary is replaced, to keep memory bounded.


class Edited(NamedTuple):
    """An `Edited` holds consecutive lines of output, and the changes made in them."""

    lines: list[str]
    changes: list[Change]


class PostEditor(Model):
    """A `PostEditor` changes a word's form where the line suggests that another form is right.

    ``tagger`` is a tagger with a dictionary, or its path. A saved model carries its tagger. Each of
    the ``epochs`` learns from a different entry of each n-best list, in an order that ``seed``
    sets. ``log`` is given each line of progress.

    A word changes if its new form's probability exceeds the old form's by more than a *margin*.
    After `fit`, ``margin_`` is the margin that did best on dev, among the margins that leave
    correct text alone. If no margin helped, ``margin_`` is None and the model changes nothing.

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
    version = 3

    def __init__(
        self, tagger: Tagger | FilePath, epochs: int = 5, seed: int = 0, log: Log = silent
    ) -> None:
        self.tagger = tagger if isinstance(tagger, Tagger) else Tagger.load(tagger)
        tagger_language(self.tagger.lang, tagger)
        check_epochs(epochs, seed)
        self.epochs, self.seed, self.log = epochs, seed, log
        self.margin_: float | None = None
        self.uses_source_ = False
        self._reader = DraftReader(self.tagger)

    @property
    def judges_input_(self) -> bool:
        """Return whether the model is slower to change a word in a line that otherwise looks good.

        A model of version 1 or 2 is not: it treats all text as a poor translation.
        """
        self.require_fitted()
        return self._proposer.trust is not None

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
        ``mono`` is target-side text, a sentence a line. The ``dev`` inputs are used to choose how
        sure the model must be to change a word. Without them, some lists are set aside.
        """
        held = open_development(dev, dev_references, dev_source)
        return self.fit_dataset(open_dataset(lists, references, source), held, mono)

    def fit_dataset(
        self, dataset: Dataset, held: Dataset | None, mono: TextInput | None
    ) -> PostEditor:
        """Do as `fit` does, with the training and dev (``held``) inputs each given as a `Dataset`.

        If training fails, the model stays as it was.
        """
        uses_source = dataset.source is not None
        dataset, held = dataset.split(self.seed) if held is None else (dataset, held)
        dataset, held = _checked(dataset, uses_source), _checked(held, uses_source, "--dev-source")
        answers = [
            line for part in (dataset, held) for text in part.references for line in text.lines
        ]
        lines = [] if mono is None else without_answers(read_sentences(mono), answers)
        # Text has no source, so a model that uses one is judged on the references alone.
        aside = 0 if uses_source else min(len(lines) // 10, _MOST_HELD_LINES)
        lines = [lines[at] for at in np.random.default_rng(self.seed).permutation(len(lines))]
        sizes = f"{len(lines)} lines of text and " * bool(lines) + f"{len(dataset.chosen)} lists"
        self.log(f"Learning from {sizes}; {len(held.chosen)} more choose the margin")
        reader = DraftReader(self.tagger)
        proposer = train_proposer(reader, dataset, lines[aside:], self.epochs, self.seed)
        self._proposer, self.margin_ = tune(proposer, reader, held, lines[:aside], self.log)
        self.uses_source_ = uses_source
        self.is_fitted = True
        return self

    def predict(
        self, translations: NbestInput, source: TextInput | None = None, margin: float | None = None
    ) -> list[str]:
        """Return a repaired line for each line of text, or for each n-best list's first entry.

        ``translations`` and ``source`` are paths or lines. A word changes if the new form is more
        probable than the old by over ``margin``, which is from 0 to 1 and defaults to ``margin_``.
        """
        return [line for edited in self.edit(translations, source, margin) for line in edited.lines]

    def explain(
        self, translations: NbestInput, source: TextInput | None = None, margin: float | None = None
    ) -> list[Change]:
        """Return the changes that `predict` makes with the same arguments."""
        return [
            change
            for edited in self.edit(translations, source, margin)
            for change in edited.changes
        ]

    def edit(
        self, translations: NbestInput, source: TextInput | None = None, margin: float | None = None
    ) -> Iterator[Edited]:
        """Yield the results of `predict` and `explain` together, a chunk at a time."""
        self.require_fitted()
        if margin is not None and not 0 <= margin <= 1:
            raise InputError(f"the margin must be from 0 to 1, not {margin}")
        margin = self.margin_ if margin is None else margin
        opened = open_translations(translations)
        if isinstance(opened, Nbest):
            dataset = _checked(open_dataset(opened, None, source), self.uses_source_)
            return self._edit_lists(dataset, margin)
        if not self.uses_source_:
            return self._edit_text(opened, margin)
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
        stored = self._proposer.to_stored()
        settings = {
            "options": {"epochs": self.epochs, "seed": self.seed},
            "margin": self.margin_,
            "source": self.uses_source_,
        }
        parts = {**stored.parts, "tagger": self.tagger.to_stored()}
        return StoredModel(self.kind, {**settings, **stored.settings}, stored.arrays, parts)

    @classmethod
    def _parameters(cls, stored: StoredModel) -> dict[str, Any]:
        return {**stored.settings["options"], "tagger": Tagger.from_stored(stored.parts["tagger"])}

    def _restore(self, stored: StoredModel) -> None:
        settings = stored.settings
        self._proposer = Proposer.from_stored(stored, self._reader.paradigms.rules)
        self.margin_ = None if settings["margin"] is None else float(settings["margin"])
        self.uses_source_ = bool(settings["source"])

    @classmethod
    def _migrated(cls, stored: StoredModel, version: int) -> StoredModel:
        settings: dict[str, Any] = {**stored.settings, "trust": None}
        if version == 1:
            settings |= {
                "options": {},
                "templates": ChoiceTemplates(**settings["templates"]).migrated()._asdict(),
                "counted": {
                    name: migrated(template)
                    for name, template in (settings["counted"] or {}).items()
                },
            }
        return stored._replace(settings=settings)

    def _fresh_reader(self) -> DraftReader:
        if len(self._reader.vocabulary) > _MOST_WORDS:
            self._reader = DraftReader(self.tagger)
        return self._reader

    def _changes(self, reader: DraftReader, drafts: Drafts, margin: float | None) -> list[Change]:
        if margin is None:
            return []
        proposals = self._proposer.propose(reader.paradigms, drafts.words)
        return changes_of(reader, drafts, proposals, margin)

    def _edit_lists(self, dataset: Dataset, margin: float | None) -> Iterator[Edited]:
        done, kind = 0, "raw" if self.judges_input_ else "auto"  # As in the model's training.
        self._reader.tokenizer.start_text()
        for piece in dataset.pieces():
            reader = self._fresh_reader()
            drafts = reader.read_entries(piece, [0], kind)
            changes = self._changes(reader, drafts, margin)
            lines = np.full(drafts.ids[-1] + 1 - done, "", object)
            lines[drafts.ids - done] = list(map(unescape, repaired_lines(drafts, reader, changes)))
            yield Edited(lines.tolist(), changes)
            done += len(lines)
        yield Edited([""] * (dataset.size - done), [])

    def _edit_text(self, text: Iterator[str], margin: float | None) -> Iterator[Edited]:
        done = 0
        while lines := list(islice(text, _LINES_AT_ONCE)):
            reader = self._fresh_reader()
            drafts = reader.read_lines(lines, done)._replace(may_be_parts=self.judges_input_)
            changes = self._changes(reader, drafts, margin)
            yield Edited(repaired_lines(drafts, reader, changes), changes)
            done += len(lines)


def _checked(dataset: Dataset, uses_source: bool, flag: str = "-s") -> Dataset:
    """Check that the dataset has a source and alignments, or drop its source if none is used."""
    if not uses_source:
        return dataset._replace(source=None)
    if dataset.source is None:
        raise InputError(f"the model's features use the source sentences: give them ({flag})")
    if len(dataset.chosen) and not dataset.nbest.has_alignments:
        cause = "the features of the source need word alignments, and these lists have none"
        raise InputError(cause, dataset.nbest.path)
    return dataset
