"""Training the post-editor: on target-side text, then on translations; then its margin."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from features.kernels import Array
from features.spans import owners_of
from smt.data.dataset import Dataset
from smt.metrics.bleu import bleu, line_statistics
from smt.paradigms.choices import Choices, Words, chunks_of
from smt.paradigms.sentence_chooser import SentenceChooser, SentenceTrainer
from smt.postedit.counts import Counts
from smt.postedit.drafts import DraftReader
from smt.postedit.features import COUNTED
from smt.postedit.repairs import draft_choices, propose, repaired_lines

#: From the most cautious, which wins a tie.
MARGINS = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
_LINES_AT_ONCE = 50_000


def read_text_words(reader: DraftReader, lines: Sequence[str]) -> Words:
    starts = range(0, max(1, len(lines)), _LINES_AT_ONCE)
    return Words.joined([reader.read_lines(lines[at : at + _LINES_AT_ONCE]).words for at in starts])


def learn_text(
    trainer: SentenceTrainer, reader: DraftReader, text: Words, random: np.random.Generator
) -> Counts:
    """Learn to inflect the text's lemmas, and count its forms, in one pass."""
    counts = Counts.empty(COUNTED, len(text.words))
    for chunk in chunks_of(text.offsets, random.permutation(len(text.offsets) - 1)):
        part = text.take(chunk)
        choices = draft_choices(reader.lexicon, part)
        counts.add(choices)
        trainer.learn(choices, choices.gold_marks(part))
    return counts


def translation_epochs(
    reader: DraftReader,
    corpus: Dataset,
    counts: Counts | None,
    epochs: int,
    random: np.random.Generator,
) -> Iterator[tuple[Choices, Array]]:
    """Examples for all epochs. Each takes another entry of each list; the last takes the first.

    Other entries make other mistakes, and a reranker may well choose one of them.
    """
    parts, ids, turns = [], [], []
    for piece in corpus.pieces():
        drafts = reader.read_entries(piece, range(2 * epochs - 2, -1, -2))
        parts.append(drafts.words)
        ids.append(drafts.ids)
        turns.append(np.arange(epochs).repeat(len(drafts.ids) // epochs))
    words, lines, epoch_of = Words.joined(parts), np.concatenate(ids), np.concatenate(turns)
    references = [reader.read_lines(it.lines, kind="auto").words for it in corpus.references]
    for epoch in range(epochs):
        for chunk in chunks_of(
            words.offsets, random.permutation(np.flatnonzero(epoch_of == epoch))
        ):
            choices = draft_choices(reader.lexicon, words.take(chunk), counts)
            yield choices, reference_marks(choices, [it.take(lines[chunk]) for it in references])


def reference_marks(choices: Choices, references: Sequence[Words]) -> Array:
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
    return choices.marks(np.where(stays, is_written, is_present), tags[found])


def choose_margin(
    chooser: SentenceChooser,
    counts: Counts | None,
    reader: DraftReader,
    held: Dataset,
    log: Callable[[str], None],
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
