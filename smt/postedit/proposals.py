"""Finds the words whose form is likely wrong, and says how sure it is of each change."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from features.spans import take_spans
from learners.model_file import StoredModel
from smt.languages import FormRules
from smt.paradigms.choices import ChoiceTemplates, Lemmatized, chunks_of
from smt.paradigms.ensemble_chooser import EnsembleChooser
from smt.paradigms.sentence_chooser import SentenceChooser
from smt.paradigms.table import Paradigms
from smt.postedit.features import FormCounts, draft_choices
from smt.postedit.trust import Evidence, chances, gather_evidence, logarithm

#: A form with less probability than this is not worth judging.
_LEAST_PROPOSED = 0.2


class Proposals(NamedTuple):
    """Changes, in the order of the text."""

    tokens: Array
    forms: Array  # Symbols, as the tags are.
    tags: Array
    confidence: Array  # That the new form is right.
    lead: Array  # How far that is above the written form's chance.
    evidence: Evidence

    @classmethod
    def joined(cls, parts: Sequence[Proposals]) -> Proposals:
        tokens, forms, tags, confidence, lead = map(np.concatenate, zip(*(it[:-1] for it in parts)))
        names = parts[0].evidence
        evidence = {name: np.concatenate([it.evidence[name] for it in parts]) for name in names}
        return cls(tokens, forms, tags, confidence, lead, evidence)

    def take(self, chosen: Array) -> Proposals:
        tokens, forms, tags, confidence, lead = (column[chosen] for column in self[:-1])
        evidence = {name: column[chosen] for name, column in self.evidence.items()}
        return Proposals(tokens, forms, tags, confidence, lead, evidence)


class Proposer(NamedTuple):
    """All that the post-editor learns but its margin.

    A model of version 1 or 2 has no network and no ``trust``: it takes its CRF at its word.
    """

    chooser: EnsembleChooser | SentenceChooser
    counts: FormCounts | None
    trust: Mapping[str, float] | None

    def to_stored(self) -> StoredModel:
        """As the settings, arrays and parts of a post-editor's file."""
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
        tokens, rivals, new, old = (it[picked] for it in (choices.positions, rivals, new, old))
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
    """With the confidence that their evidence gives, of the new form against the written one."""
    confidence = chances(trust, proposals.evidence)
    return proposals._replace(confidence=confidence, lead=2 * confidence - 1)
