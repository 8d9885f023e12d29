"""This module trains the post-editor, and tunes it on held-out data.

The CRF and the network learn first from target-side text, and then from translations. Held-out data
calibrates the confidence of changes, and chooses the *margin*, the threshold for accepting one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from features.spans import owners_of, shuffled_within
from features.threads import one_blas_thread
from learners.epochs import Log
from learners.structured.network import NetworkLearner, NetworkOptions
from learners.structured.sequence import Beam, UpdateOptions
from smt.data.dataset import Dataset
from smt.metrics.bleu import bleu
from smt.paradigms.choices import EMBEDDED, FROM_LEMMAS, Choices, Lemmatized, chunks_of, labels_of
from smt.paradigms.choosers import (
    EnsembleChooser,
    EnsembleTrainer,
    SentenceTrainer,
    SequenceOptions,
    table_bits,
)
from smt.postedit.changes import changes_of, repaired_lines
from smt.postedit.drafts import DraftReader, borrow_source, find_in_lines
from smt.postedit.proposals import (
    COUNTED,
    FormCounts,
    Proposals,
    Proposer,
    draft_choices,
    embedded_templates,
    judged,
    repair_templates,
)
from smt.postedit.trust import STRANGENESS, learn_trust
from smt.text.sentences import Sentences

_OPTIONS = SequenceOptions("crf", Beam(8, 6.0), UpdateOptions(rate=0.05, margin=0, tolerance=0.01))
_NETWORK = NetworkOptions(
    units=64,
    dropout=0.1,
    feature_dropout=0.2,
    rare=3.0,
    matrix_rate=0.0025,
    embedding_rate=0.04,
    decay=0.1,
)
#: Each epoch has the same sentences, which the CRF would otherwise learn by heart.
_LIST_RATE, _LIST_DROPOUT = 0.08, 0.3
_LINES_AT_ONCE = 50_000
#: The share of the text that teaches inflection from lemmas alone. The rest teaches repairs.
_FROM_LEMMAS = 0.6
#: To teach repairs, a sentence takes one of these shares of its words from other sentences.
_GARBLED = (0, 0.25, 0.5)
#: In each epoch, this share of the references is used as input, besides the decoder's output.
_UNCHANGED = 0.6


class TaggedLists(NamedTuple):
    """A `TaggedLists` holds n-best entries and their references, both tagged.

    The references give the correct forms, and also serve as examples of input that needs no change.
    """

    entries: Lemmatized
    lines: Array  # Each entry's line among the references.
    turns: Array  # The index of each entry's rank in the ranks that were read.
    references: list[Lemmatized]
    usable: Array  # The lines whose first reference can stand as an input.

    @classmethod
    def read(cls, reader: DraftReader, dataset: Dataset, ranks: Sequence[int]) -> TaggedLists:
        parts = [reader.read_entries(piece, ranks) for piece in dataset.pieces()]
        entries = Lemmatized.joined([part.words for part in parts])
        ids = np.concatenate([part.ids for part in parts])
        lines = dataset.nbest.ids[dataset.chosen].searchsorted(ids)
        turns = [np.arange(len(ranks)).repeat(len(part.ids) // len(ranks)) for part in parts]
        references = [reader.read_lines(texts).words for texts in reference_lines(dataset)]
        usable = np.arange(len(dataset.chosen))
        if dataset.source is not None:
            references[0], usable = borrow_source(reader.paradigms, references[0], entries, lines)
        return cls(entries, lines, np.concatenate(turns), references, usable)


def reference_lines(dataset: Dataset) -> list[list[str]]:
    """Return the references of the n-best lists that ``dataset`` uses, a list for each file."""
    ids = dataset.nbest.ids[dataset.chosen].tolist()
    return [[text.lines[at] for at in ids] for text in dataset.references]


@one_blas_thread()
def train_proposer(
    reader: DraftReader, dataset: Dataset, mono: list[str], epochs: int, seed: int
) -> Proposer:
    """Train a `Proposer` of new word forms on target-side text, and then on the n-best lists.

    The text is ``mono``. If that is empty, the references are used instead, but their forms are not
    counted (`FormCounts`), since such counts would leak the answers.
    """
    rules, random = reader.paradigms.rules, np.random.default_rng(seed)
    # Lower entries make other mistakes, and a reranker may choose them. Rank 0 is learned last.
    examples = TaggedLists.read(reader, dataset, range(2 * epochs - 2, -1, -2))
    text, surface = _read_text(reader, mono or reference_lines(dataset)[0])
    size = len(text.words) + len(examples.references[0].words)
    crf = SentenceTrainer(FROM_LEMMAS, _OPTIONS, rules, table_bits(size, 22), seed)
    network = NetworkLearner(labels_of(rules).width, size, 1, _NETWORK, seed)
    trainer = EnsembleTrainer(crf, [network], EMBEDDED)
    counts = FormCounts.empty(COUNTED, len(text.words)) if mono else None
    _learn_text(trainer, reader, text, surface, counts, random)
    crf.set_rate(_LIST_RATE, _LIST_DROPOUT)
    _learn_lists(trainer, reader, examples, counts, epochs, random)
    return Proposer(EnsembleChooser(trainer.snapshot(), crf.templates, rules), counts, {})


def _read_text(reader: DraftReader, lines: list[str]) -> tuple[Lemmatized, Array]:
    """Return the tagged words, and the vocabulary id of each word as it is written."""
    starts = range(0, len(lines), _LINES_AT_ONCE)
    blocks = [reader.read_lines(lines[at : at + _LINES_AT_ONCE]) for at in starts]
    surface = np.concatenate([block.tokens.sentences.words for block in blocks])
    return Lemmatized.joined([block.words for block in blocks]), surface


def _learn_text(
    trainer: EnsembleTrainer,
    reader: DraftReader,
    text: Lemmatized,
    surface: Array,
    counts: FormCounts | None,
    random: np.random.Generator,
) -> None:
    """Train on target-side text in one pass: first to inflect lemmas, then to repair garbled text.

    A chunk's forms are added to ``counts`` only after training on it, or they would leak answers.
    """
    paradigms, order = reader.paradigms, random.permutation(len(text.offsets) - 1)
    plain, mended = np.split(order, [int(len(order) * _FROM_LEMMAS)])
    donors = garbling_donors(paradigms.word_facts["lemma"][text.words], text.offsets, random)
    garbled = Sentences(
        np.where(text.forms[donors] == text.forms, surface, surface[donors]), text.offsets
    )
    for sentences in (plain, mended):
        if sentences is mended:
            size = int(np.diff(text.offsets)[mended].sum())
            templates = repair_templates(False, counts is not None)
            trainer.switch_task(templates, embedded_templates(False), size, 1)
        for chunk in chunks_of(text.offsets, sentences):
            right = text.take(chunk)
            inputs = reader.read(garbled.take(chunk)) if sentences is mended else right
            choices = draft_choices(paradigms, inputs, counts if sentences is mended else None)
            trainer.learn(choices, choices.gold_candidates(right))
            if counts:
                counts.add(choices if inputs is right else draft_choices(paradigms, right))


def garbling_donors(lemmas: Array, offsets: Array, random: np.random.Generator) -> Array:
    """Choose how to garble correct text, by replacing forms with other forms of the same lemma.

    Return, for each token, the index of the token whose form it takes: usually its own index.
    Sometimes two adjacent words are copied together, to imitate a decoder's phrases.
    """
    shares = random.choice(_GARBLED, len(offsets) - 1).repeat(np.diff(offsets))
    is_single, is_paired = random.random((2, len(lemmas))) < np.outer((0.6, 0.4), shares)
    donors = np.where(is_single, shuffled_within(lemmas, random), np.arange(len(lemmas)))
    pairs = np.flatnonzero(is_paired[:-1])
    firsts = shuffled_within(lemmas[:-1].astype(np.int64) << 32 | lemmas[1:], random)[pairs]
    donors[pairs], donors[pairs + 1] = firsts, firsts + 1
    return donors


def _learn_lists(
    trainer: EnsembleTrainer,
    reader: DraftReader,
    examples: TaggedLists,
    counts: FormCounts | None,
    epochs: int,
    random: np.random.Generator,
) -> None:
    """Train on the n-best lists, taking a different entry of each list in each epoch.

    Each epoch also has a random sample of the references, as input that needs no change.
    """
    entries, lines, turns, references, usable = examples
    with_source, unchanged = "source_word" in entries.facts, references[0].take(usable)
    size = round(len(entries.words) / epochs + len(unchanged.words) * _UNCHANGED)
    templates = repair_templates(with_source, counts is not None)
    trainer.switch_task(templates, embedded_templates(with_source), size, epochs)
    inputs, lines = Lemmatized.joined([entries, unchanged]), np.append(lines, usable)
    for epoch in range(epochs):
        chosen = np.flatnonzero(np.append(turns == epoch, random.random(len(usable)) < _UNCHANGED))
        for chunk in chunks_of(inputs.offsets, random.permutation(chosen)):
            choices = draft_choices(reader.paradigms, inputs.take(chunk), counts)
            chunk_references = [reference.take(lines[chunk]) for reference in references]
            trainer.learn(choices, reference_candidates(choices, chunk_references))


def find_in_references(lines: Array, forms: Array, references: Sequence[Lemmatized]) -> Array:
    """Find each form in its own sentence's references. ``lines`` has each form's sentence number.

    Return its index in all the references' words joined together, or -1 if it is absent.
    """
    owners = np.concatenate([owners_of(reference.offsets) for reference in references])
    return find_in_lines(
        (lines, forms), (owners, np.concatenate([reference.forms for reference in references]))
    )


def reference_candidates(choices: Choices, references: Sequence[Lemmatized]) -> Array:
    """Return a mask of the candidates (forms with tags) that the references show to be correct.

    If the decoder's form of a word occurs in the sentence's references, only that form is correct.
    Otherwise, every form of the word that occurs in those references is correct.
    """
    lines = choices.tokens.sentence[choices.option_tokens]
    matches = find_in_references(lines, choices.option_facts["form"], references)
    tags = np.concatenate([*(reference.tags for reference in references), [-1]])
    is_present, is_written = matches >= 0, choices.option_facts["same"] > 0
    stays = choices.per_option(choices.any_option(is_present & is_written))
    return choices.correct_candidates(np.where(stays, is_written, is_present), tags[matches])


#: The margins start with the most cautious, which wins a tie.
MARGINS = tuple(step / 20 for step in range(19, -1, -1))
#: The share of the references' words that a margin may change. Trust was learned from these words,
#: so new text fares somewhat worse, and should still stay under a half percent.
_MOST_HARM = 0.003
#: A model that has seen no other text does several times this harm outside its lists' domain.
_MOST_HARM_WITHOUT_TEXT = 0.001
#: References are free translations, so their source often calls for another tense or person.
_MOST_HARM_WITH_SOURCE = 0.011
#: A decoder copies phrases from its training text, and good text does not. Correct text with a
#: source is too scarce to learn this weight from, so it was set on a neural system's output.
_TRUST_IN_STRANGE = -1.0
_RANKS = (0, 1, 2, 4, 8)


def tune(
    proposer: Proposer, reader: DraftReader, held: Dataset, text: list[str], log: Log
) -> tuple[Proposer, float | None]:
    """Calibrate the proposer's confidence on the dev lists ``held``, and choose the margin.

    The margin is how much likelier a new form must be to replace the old. ``text`` is correct,
    held-out text. Return the calibrated proposer and the margin. The margin is None if every margin
    either fails to raise BLEU or changes too many words of the references.
    """
    paradigms, examples = reader.paradigms, TaggedLists.read(reader, held, _RANKS)
    correct = reader.read_lines(reference_lines(held)[0])._replace(words=examples.references[0])
    is_usable = np.isin(owners_of(correct.words.offsets), examples.usable)
    harmful = proposer.propose(paradigms, correct.words)
    harmful = harmful.take(is_usable[harmful.tokens])
    needless = [harmful]
    if text:
        needless.append(proposer.propose(paradigms, reader.read_lines(text).words))
    decided, is_right = _decided(proposer.propose(paradigms, examples.entries), examples)
    trust = learn_trust(Proposals.joined([decided, *needless]).evidence, is_right)
    is_wary = held.source is not None and proposer.counts is not None
    trust |= {STRANGENESS: _TRUST_IN_STRANGE} if is_wary else {}
    proposer = proposer._replace(trust=trust)

    leads = np.array(
        [change.lead for change in changes_of(reader, correct, judged(harmful, trust), 0)]
    )
    words = sum(form[0].isalpha() for form in paradigms.spell(correct.words.forms[is_usable]))
    harms = {margin: int((leads > margin).sum()) / max(words, 1) for margin in MARGINS}
    most = _MOST_HARM_WITH_SOURCE if is_wary else _MOST_HARM if text else _MOST_HARM_WITHOUT_TEXT
    margin = _best_margin(
        proposer, reader, held, [margin for margin in MARGINS if harms[margin] <= most], log
    )
    if margin is not None:
        log(f"It changes {harms[margin]:.2%} of {words} correct words, in the dev references.")
    return proposer, margin


def _decided(proposals: Proposals, examples: TaggedLists) -> tuple[Proposals, Array]:
    """Return the proposals that the references can label, and whether each new form is right.

    A proposal can be labelled if its sentence's references have the old or new form, but not both.
    """
    entries = examples.entries
    lines = examples.lines[owners_of(entries.offsets)[proposals.tokens]]
    has_new, has_old = (
        find_in_references(lines, forms, examples.references) >= 0
        for forms in (proposals.forms, entries.forms[proposals.tokens])
    )
    return proposals.take(has_new != has_old), has_new[has_new != has_old]


def _best_margin(
    proposer: Proposer, reader: DraftReader, held: Dataset, allowed: list[float], log: Log
) -> float | None:
    """Return the margin (the threshold for changing a word) that gives ``held`` the best BLEU.

    ``allowed`` lists the margins to try, highest first. Return None if none beats changing nothing.
    """
    margins, scoring = (1.0, *allowed), held.scoring()
    totals = np.tile(held.gap_statistics(scoring).sum(axis=0), (len(margins), 1))
    counted = np.zeros(len(margins), np.int64)
    for piece in held.pieces():
        drafts = reader.read_entries(piece, [0])
        proposals = proposer.propose(reader.paradigms, drafts.words)
        proposed = changes_of(reader, drafts, proposals, margins[-1])
        for at, margin in enumerate(margins):
            changes = [change for change in proposed if change.lead > margin]
            lines = repaired_lines(drafts, reader, changes)
            totals[at] += scoring.of_lines(lines, piece.references).sum(axis=0)
            counted[at] += len(changes)
    scores = bleu(totals)
    best = int(np.argmax(scores))
    if not best:
        log(
            f"No margin raises dev BLEU from {scores[0]:.2f} and leaves the references alone, "
            "so the model changes nothing."
        )
        return None
    gain = f"dev BLEU {scores[best]:.2f} ({scores[best] - scores[0]:+.2f})"
    log(f"Kept margin {margins[best]}: {gain}, with {counted[best]} words changed.")
    return margins[best]
