"""Training the post-editor: on target-side text, then on translations; then its margin."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from features.kernels import Array
from features.spans import owners_of
from learners.epochs import Log, best_epoch
from learners.model_file import StoredModel
from smt.data.dataset import Dataset
from smt.metrics.bleu import bleu, line_statistics
from smt.paradigms.choices import Choices, Lemmatized, chunks_of
from smt.paradigms.sentence_chooser import SentenceChooser, SentenceTrainer
from smt.postedit.drafts import DraftReader
from smt.postedit.features import COUNTED, FormCounts, draft_choices
from smt.postedit.repairs import propose, repaired_lines

#: From the most cautious, which wins a tie.
MARGINS = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
_LINES_AT_ONCE = 50_000


def learn_text(
    trainer: SentenceTrainer, reader: DraftReader, lines: list[str], random: np.random.Generator
) -> FormCounts:
    """Learn to inflect the text's lemmas, and count its forms, in one pass."""
    blocks = (lines[at : at + _LINES_AT_ONCE] for at in range(0, len(lines), _LINES_AT_ONCE))
    text = Lemmatized.joined([reader.read_lines(block).words for block in blocks])
    counts = FormCounts.empty(COUNTED, len(text.words))
    for chunk in chunks_of(text.offsets, random.permutation(len(text.offsets) - 1)):
        part = text.take(chunk)
        choices = draft_choices(reader.paradigms, part)
        counts.add(choices)
        trainer.learn(choices, choices.gold_candidates(part))
    return counts


def learn_lists(
    trainer: SentenceTrainer,
    reader: DraftReader,
    corpus: Dataset,
    counts: FormCounts | None,
    epochs: int,
    random: np.random.Generator,
) -> StoredModel:
    """Each epoch takes another entry of each list, and the last takes the first.

    Other entries make other mistakes, and a reranker may well choose one of them.
    """
    parts, ids, turns = [], [], []
    for piece in corpus.pieces():
        drafts = reader.read_entries(piece, range(2 * epochs - 2, -1, -2))
        parts.append(drafts.words)
        ids.append(drafts.ids)
        turns.append(np.arange(epochs).repeat(len(drafts.ids) // epochs))
    words, lines, epoch_of = Lemmatized.joined(parts), np.concatenate(ids), np.concatenate(turns)
    references = [reader.read_lines(it.lines, kind="auto").words for it in corpus.references]
    entries = (np.flatnonzero(epoch_of == epoch) for epoch in range(epochs))

    def learn() -> None:
        for chunk in chunks_of(words.offsets, random.permutation(next(entries))):
            choices = draft_choices(reader.paradigms, words.take(chunk), counts)
            own_references = [it.take(lines[chunk]) for it in references]
            trainer.learn(choices, reference_candidates(choices, own_references))

    return best_epoch(epochs, learn, trainer.snapshot, judge=None, measure="")


def reference_candidates(choices: Choices, references: Sequence[Lemmatized]) -> Array:
    """The written form is right if a reference has it; otherwise, any form that one has."""

    def keys(sentences: Array, forms: Array) -> Array:
        return sentences.astype(np.int64) << 32 | forms

    present = np.concatenate([*(keys(owners_of(it.offsets), it.forms) for it in references), [-1]])
    tags = np.concatenate([*(it.tags for it in references), [-1]])
    wanted = keys(choices.tokens.sentence[choices.option_tokens], choices.option_facts["form"])
    order = np.argsort(present, kind="stable")
    found = order[np.searchsorted(present, wanted, sorter=order).clip(max=len(order) - 1)]
    is_present, is_written = present[found] == wanted, choices.option_facts["same"] > 0
    stays = choices.per_option(choices.any_option(is_present & is_written))
    return choices.correct_candidates(np.where(stays, is_written, is_present), tags[found])


def choose_margin(
    chooser: SentenceChooser,
    counts: FormCounts | None,
    reader: DraftReader,
    held: Dataset,
    log: Log,
) -> float | None:
    """The margin with the best BLEU on the first entries, or None if no change is as good."""
    margins = (1.0, *MARGINS)
    totals = np.tile(held.gap_statistics().sum(axis=0), (len(margins), 1))
    counted = np.zeros(len(margins), np.int64)
    for piece in held.pieces():
        drafts = reader.read_entries(piece, [0])
        proposed = list(propose(chooser, counts, reader, drafts, MARGINS[-1]))
        for at, margin in enumerate(margins):
            changes = [change for change in proposed if at and change.lead > margin]
            lines = repaired_lines(drafts, reader, changes)
            totals[at] += line_statistics(lines, piece.references).sum(axis=0)
            counted[at] += len(changes)
    scores = bleu(totals)
    best = int(np.argmax(scores))
    if not best:
        log(f"No margin raises dev BLEU from {scores[0]:.2f}, so the model changes nothing.")
        return None
    gain = f"dev BLEU {scores[best]:.2f} ({scores[best] - scores[0]:+.2f})"
    log(f"Kept margin {margins[best]}: {gain}, with {counted[best]} words changed.")
    return margins[best]
