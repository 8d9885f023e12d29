"""Names each arc of a finished tree: subject, object and so on."""

from __future__ import annotations

import numpy as np

from features.kernels import Array
from learners.structured.sequence import Labels, Lattice, SequenceModel
from smt.morphology import agreement
from smt.parsing.features import RELATION_PLACES, TOKEN_FACTS
from smt.parsing.transitions import TaggedTokens
from smt.templates.hashing import TemplatePlan, TemplateSet, hash_tables

ROOT, UNSPECIFIED = "root", "dep"
_FACTS = (*TOKEN_FACTS, "side", "distance", "dependents", "agreement")


def relation_labels(count: int) -> Labels:
    """Arcs are named one by one, so there are no edge features."""
    return Labels.plain(count, edge_features=0)


def relation_names(learned: list[str]) -> list[str]:
    """A treebank's relations, and then any that CoNLL-U needs and it lacks."""
    return learned + [ROOT] * (ROOT not in learned) + [UNSPECIFIED] * all(map(_is_root, learned))


def _is_root(name: str) -> bool:
    return name.partition(":")[0].lower() == ROOT


def name_arcs(model: SequenceModel, learned: list[str], lattice: Lattice, heads: Array) -> Array:
    """Each token's place in `relation_names`. Exactly those with a head of 0 are `ROOT`."""
    names, is_root = relation_names(learned), np.array(list(map(_is_root, learned)))
    found = lattice.labels[model.decode(lattice).chosen]
    wrong, others = np.flatnonzero(is_root[found] & (heads > 0)), np.flatnonzero(~is_root)
    if not len(others):
        found[wrong] = names.index(UNSPECIFIED)
    elif len(wrong):
        again = Lattice.full([0, len(wrong)], lattice.contexts[wrong], len(others))
        again.labels[:] = others[again.labels]
        found[wrong] = again.labels[model.decode(again).chosen]
    found[heads == 0] = names.index(ROOT)
    return found


def relation_plan(templates: list[str]) -> TemplatePlan:
    return TemplateSet(templates).plan(_FACTS, RELATION_PLACES)


def relation_lattice(plan: TemplatePlan, count: int, tokens: TaggedTokens, heads: Array) -> Lattice:
    """``heads`` are numbered as `TaggedTokens` are, with a first entry for no token."""
    numbers = np.arange(len(heads), dtype=np.int32)
    gaps = np.where(heads > 0, heads - numbers, 0)
    first, last = np.zeros((2, len(heads)), np.int32)
    first[heads[::-1]], last[heads] = numbers[::-1], numbers
    # Whether a dependent is, say, a copula or a conjunction: a bit for each class, by its hash.
    dependents = np.zeros(len(heads), np.uint32)
    classes = tokens.facts[:, TOKEN_FACTS.index("class")]
    np.bitwise_or.at(dependents, heads, np.uint32(1) << (classes & 31))
    first[0] = last[0] = dependents[0] = 0
    before, after = numbers - 1, numbers + 1
    before[np.isin(before, tokens.offsets)] = 0
    after[tokens.offsets] = 0
    agreements = agreement(tokens.grammars, tokens.grammars[heads])
    of_arcs = np.column_stack([np.sign(gaps), gaps.clip(-5, 5), dependents, agreements])
    facts = np.hstack([tokens.facts, of_arcs.astype(np.uint32)])
    neighbours = np.column_stack([numbers, heads, heads[heads], first, last, before, after])
    return Lattice.full(tokens.offsets, hash_tables(plan, facts, neighbours[1:]), count)
