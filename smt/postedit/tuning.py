"""What the post-editor learns from held-out data: whom to trust, and then its margin."""

from __future__ import annotations

import numpy as np

from features.kernels import Array
from features.spans import owners_of
from learners.epochs import Log
from smt.data.dataset import Dataset
from smt.metrics.bleu import bleu
from smt.postedit.drafts import DraftReader
from smt.postedit.proposals import Proposals, Proposer, judged
from smt.postedit.repairs import changes_of, repaired_lines
from smt.postedit.training import TaggedLists, find_in_references, reference_lines
from smt.postedit.trust import learn_trust

#: From the most cautious, which wins a tie.
MARGINS = tuple(step / 20 for step in range(19, -1, -1))
#: The share of the references' words that a margin may change. Trust was learned from them, so
#: new text fares somewhat worse, and should still stay under a half percent.
_MOST_HARM = 0.003
#: A model that has seen no other text does several times this harm outside its lists' domain.
_MOST_HARM_WITHOUT_TEXT = 0.001
#: References are free translations, so their source often calls for another tense or person.
_MOST_HARM_WITH_SOURCE = 0.015
_RANKS = (0, 1, 2, 4, 8)


def tune(
    proposer: Proposer, reader: DraftReader, held: Dataset, text: list[str], log: Log
) -> tuple[Proposer, float | None]:
    """The proposer with its trust, and a margin. ``text`` is correct, and was not learned from."""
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
    proposer = proposer._replace(trust=trust)

    leads = np.array([it.lead for it in changes_of(reader, correct, judged(harmful, trust), 0)])
    words = sum(form[0].isalpha() for form in paradigms.spell(correct.words.forms[is_usable]))
    harms = {margin: int((leads > margin).sum()) / max(words, 1) for margin in MARGINS}
    most = _MOST_HARM if text else _MOST_HARM_WITHOUT_TEXT
    most = most if held.source is None else _MOST_HARM_WITH_SOURCE
    margin = _best_margin(proposer, reader, held, [it for it in MARGINS if harms[it] <= most], log)
    if margin is not None:
        log(f"It changes {harms[margin]:.2%} of {words} correct words, in the dev references.")
    return proposer, margin


def _decided(proposals: Proposals, examples: TaggedLists) -> tuple[Proposals, Array]:
    """The proposals of which the references have one form only, and whether that is the new one."""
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
    """The one with the best BLEU on the first entries, or None if no change is as good."""
    margins, scoring = (1.0, *allowed), held.scoring()
    totals = np.tile(held.gap_statistics(scoring).sum(axis=0), (len(margins), 1))
    counted = np.zeros(len(margins), np.int64)
    for piece in held.pieces():
        drafts = reader.read_entries(piece, [0])
        proposals = proposer.propose(reader.paradigms, drafts.words)
        proposed = list(changes_of(reader, drafts, proposals, margins[-1]))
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
