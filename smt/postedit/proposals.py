"""This module proposes new forms for the words of translations.

The post-editor's features are the inflector's features, plus what a translation adds. ``written``
is the decoder's form, and ``tag`` is the tagger's tag of that form. ``same`` is whether a possible
form is the written form. `smt.postedit.drafts` has the facts ``source_...`` and ``sketch_...``.

A `Proposer` finds the words whose form is likely wrong, and gives each change a confidence.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.hashing import interact
from features.kernels import Array
from features.spans import take_spans
from learners.model_file import StoredModel
from learners.structured.weights import slots_of
from smt.languages import FormRules
from smt.paradigms.choices import (
    EMBEDDED,
    FROM_LEMMAS,
    Choices,
    ChoiceTemplates,
    Lemmatized,
    chunks_of,
)
from smt.paradigms.choosers import EnsembleChooser, SentenceChooser
from smt.paradigms.table import Paradigms
from smt.postedit.trust import Evidence, chances, gather_evidence, logarithm
from smt.templates import listed

#: The contexts in which target-side text is counted.
COUNTED = {
    "alone": "class",
    "left": "written[-1]",
    "right": "written[+1]",
    "left2": "written[-2] written[-1]",
    "around": "written[-1] written[+1]",
    "right2": "written[+1] written[+2]",
    "governed": "lemma[gov]",
    "object": "lemma[verb] negated[verb] class[outer]",
    "modifier": "lemma[head]",
    "predicate": "lemma[actor]",
}
_CONTEXTS = listed(
    """
    tag, tag sketch[-1], tag sketch[outer], tag[-1], tag[+1], tag[verb], tag[actor], tag[head],
    tag[finite], tag[noun]
    """
)
_FORMS = listed(
    "same class, same tag, written form, same class class[outer], same class class[-1] class[+1]"
)
_SOURCE_CONTEXTS = listed(
    """
    source_word, source_first, source_ending, source_before, source_after, source_earlier,
    source_pronoun, source_preposition, source_auxiliary, source_person, source_opening,
    source_negation class[outer], source_pronoun source_auxiliary, source_ending source_auxiliary,
    source_preposition lemma[outer], source_before source_ending, source_ending[head],
    source_ending[actor], source_suffix, source_subject, source_tense, source_governor,
    source_before_first, source_word[verb] class[outer], source_word[gov], source_word[-1],
    source_word[+1], source_preposition sketch[outer], source_word written, source_pronoun tag,
    source_jump class[-1], source_next_subject sketch_word, sketch_word, sketch_word kind,
    sketch_word tag, sketch_first sketch_word, sketch_before sketch_word, sketch_word sketch_after,
    sketch_earlier sketch_before sketch_word, sketch_after sketch_later,
    sketch_word[-1] sketch_word sketch_word[+1], sketch_subject sketch_tense,
    sketch_tense sketch_word kind, sketch_tense[-1] sketch_word, sketch_tense class[finite],
    sketch_next_tense sketch_after, sketch_governor class[outer],
    source_first_auxiliary source_auxiliary sketch_word
    """
)
_SOURCE_FORMS = listed("source_word form, same class source_ending")
_SOURCE_EMBEDDED = listed(
    """
    source_word, source_subject, source_pronoun, source_auxiliary, source_preposition,
    source_governor, source_person, source_opening, sketch_word, sketch_before, sketch_after,
    sketch_tense
    """
)
_MOST_BITS = 26
#: A count's level rises by one each time the count doubles.
_LEVELS = np.array([count.bit_length() for count in range(256)], np.int32)


def repair_templates(with_source: bool, with_counts: bool) -> ChoiceTemplates:
    added = [f"group {template}" for template in _CONTEXTS + _SOURCE_CONTEXTS * with_source]
    counted = [f"group same {name} written_{name}" for name in COUNTED]
    return ChoiceTemplates(
        {group: [*templates, *added] for group, templates in FROM_LEMMAS.contexts.items()},
        [*FROM_LEMMAS.forms, *_FORMS, *_SOURCE_FORMS * with_source, *counted * with_counts],
        FROM_LEMMAS.edges,
    )


def embedded_templates(with_source: bool) -> list[str]:
    """Return the feature templates whose values the recurrent network embeds for every token."""
    return [*EMBEDDED, "written", "tag", *_SOURCE_EMBEDDED * with_source]


class FormCounts:
    """A `FormCounts` is a hashed table of how often target-side text has a form in a context.

    Counts stop at 255. ``contexts`` maps each context's name to the feature template that defines
    it, such as ``left`` to ``written[-1]``, the previous word.
    """

    def __init__(self, contexts: Mapping[str, str], table: Array) -> None:
        if table.dtype != np.uint8 or table.ndim != 1 or len(table).bit_count() != 1:
            raise InputError("the model's counts are malformed")
        self.contexts, self.table = contexts, table

    @classmethod
    def empty(cls, contexts: Mapping[str, str], tokens: int) -> FormCounts:
        bits = min(_MOST_BITS, (1024 + tokens * len(contexts)).bit_length())
        return cls(contexts, np.zeros(1 << bits, np.uint8))

    def add(self, choices: Choices) -> None:
        """Count each word's form in each of its contexts, if the word has several forms or tags."""
        forms = choices.tokens.facts["written"][choices.positions]
        slots = [self._slots(context, forms) for context in self._contexts(choices)]
        distinct, counts = np.unique(np.concatenate(slots), return_counts=True)
        self.table[distinct] = np.minimum(self.table[distinct] + counts, 255)

    def describe(self, choices: Choices, is_written: Array) -> None:
        """Add the counts to ``choices.option_facts``, on a log2 scale, for use in features.

        Each context gives two facts. For the context ``left``, the fact ``left`` is the count of
        each possible form, and ``written_left`` is the count of the form that the translation has.
        """
        forms = choices.paradigms.symbols.hashes[choices.option_facts["form"]]
        for name, context in zip(self.contexts, self._contexts(choices)):
            levels = _LEVELS[self.table[self._slots(choices.per_option(context), forms)]]
            written = np.maximum.reduceat(levels * is_written, choices.option_offsets[:-1])
            choices.option_facts[name] = levels
            choices.option_facts[f"written_{name}"] = choices.per_option(written)

    def _contexts(self, choices: Choices) -> Array:
        return choices.hashed(self.contexts.values(), choices.positions).T

    def _slots(self, contexts: Array, forms: Array) -> Array:
        return slots_of(np.asarray(interact(contexts, forms)), len(self.table))


def draft_choices(
    paradigms: Paradigms, drafts: Lemmatized, counts: FormCounts | None = None
) -> Choices:
    choices = Choices(paradigms, drafts.words, drafts.offsets, drafts.facts)
    is_written = choices.spelled(drafts.forms)
    choices.option_facts["same"] = is_written.astype(np.int32)
    if counts:
        counts.describe(choices, is_written)
    return choices


#: A form with less probability than this is not worth judging.
_LEAST_PROPOSED = 0.2


class Proposals(NamedTuple):
    """A `Proposals` holds proposed changes as columns, in the order of the text."""

    tokens: Array
    forms: Array  # The new forms. Both forms and tags are symbols.
    tags: Array
    confidence: Array  # The probability that the new form is right.
    lead: Array  # The confidence minus the written form's probability.
    evidence: Evidence

    @classmethod
    def joined(cls, parts: Sequence[Proposals]) -> Proposals:
        tokens, forms, tags, confidence, lead = map(
            np.concatenate, zip(*(part[:-1] for part in parts))
        )
        names = parts[0].evidence
        evidence = {name: np.concatenate([part.evidence[name] for part in parts]) for name in names}
        return cls(tokens, forms, tags, confidence, lead, evidence)

    def take(self, chosen: Array) -> Proposals:
        tokens, forms, tags, confidence, lead = (column[chosen] for column in self[:-1])
        evidence = {name: column[chosen] for name, column in self.evidence.items()}
        return Proposals(tokens, forms, tags, confidence, lead, evidence)


class Proposer(NamedTuple):
    """A `Proposer` finds words whose form is likely wrong, and proposes a new form for each.

    ``chooser`` rates the forms, and ``counts`` says how often target-side text has them. ``trust``
    has the weights of the logistic model that gives each proposal its confidence. A model of
    version 1 or 2 has no ``trust``, and uses its CRF's probabilities as its confidence.
    """

    chooser: EnsembleChooser | SentenceChooser
    counts: FormCounts | None
    trust: Mapping[str, float] | None

    def to_stored(self) -> StoredModel:
        """Return the proposer as the settings, arrays and parts of a post-editor's file."""
        chooser, counts, trust = self
        settings = {
            "templates": chooser.templates._asdict(),
            "counted": counts and counts.contexts,
            "trust": trust,
        }
        arrays = {"counts": counts.table} if counts else {}
        return StoredModel("proposer", settings, arrays, {"weights": chooser.to_stored()})

    @classmethod
    def from_stored(cls, stored: StoredModel, rules: FormRules) -> Proposer:
        settings, weights = stored.settings, stored.parts["weights"]
        templates, counted = ChoiceTemplates(**settings["templates"]), settings["counted"]
        counts = FormCounts(counted, stored.arrays["counts"]) if counted else None
        if settings["trust"] is None:
            return cls(SentenceChooser(weights, templates, "crf", rules), counts, None)
        trust = {name: float(weight) for name, weight in settings["trust"].items()}
        return cls(EnsembleChooser(weights, templates, rules), counts, trust)

    def propose(self, paradigms: Paradigms, words: Lemmatized) -> Proposals:
        parts = []
        for chunk in chunks_of(words.offsets):
            part = self._propose(paradigms, words.take(chunk))
            parts.append(part._replace(tokens=take_spans(words.offsets, chunk)[0][part.tokens]))
        return Proposals.joined(parts)

    def _propose(self, paradigms: Paradigms, words: Lemmatized) -> Proposals:
        choices = draft_choices(paradigms, words, self.counts)
        is_written, starts = choices.option_facts["same"] > 0, choices.option_offsets[:-1]
        opinions = {}
        if isinstance(self.chooser, EnsembleChooser):
            crf, network = self.chooser.rate_each(choices)
            opinions = {"crf": crf, "network": network}
            rates = self.chooser.combined(crf, network)
        else:
            rates = self.chooser.rate(choices)
        totals, rivals, tags = choices.likeliest(rates * choices.per_candidate(~is_written))
        new, old = totals[rivals], np.add.reduceat(choices.totals(rates) * is_written, starts)
        # A form outside its lemma's paradigm is an unknown word, or has a wrongly guessed lemma.
        is_worthy = new > (_LEAST_PROPOSED if opinions else old)
        picked = np.flatnonzero(is_worthy & choices.any_option(is_written))
        tokens, rivals, new, old = (
            column[picked] for column in (choices.positions, rivals, new, old)
        )
        forms, tags = choices.option_facts["form"][rivals], paradigms.tag_symbols(tags[picked])
        if self.trust is None:
            return Proposals(tokens, forms, tags, new, new - old, {})
        evidence = gather_evidence(
            choices,
            {name: choices.totals(opinion) for name, opinion in opinions.items()},
            self.counts.contexts if self.counts else (),
            picked,
            rivals,
            np.column_stack([words.facts["tag"][tokens], tags]),
        )
        evidence["prior"] = logarithm(new) - logarithm(old)
        return judged(Proposals(tokens, forms, tags, new, new - old, evidence), self.trust)


def judged(proposals: Proposals, trust: Mapping[str, float]) -> Proposals:
    """Recompute the proposals' confidence with the logistic model whose weights are ``trust``.

    The field ``lead`` becomes P(the change is right) - P(the change is wrong).
    """
    confidence = chances(trust, proposals.evidence)
    return proposals._replace(confidence=confidence, lead=2 * confidence - 1)
