"""Tags as the learners see them: attributes that share weights, and agreement along edges."""

from __future__ import annotations

import functools
from typing import Any, cast

import numpy as np

from features.hashing import hash_names, interact
from features.kernels import Array
from learners.structured.sequence import Labels
from smt.languages import FormRules
from smt.morphology import agreement, grammar_table, parse_tag

#: What `labels_of` compares along an edge, in the order of the edge templates.
COMPARISONS = ("agreement", "agreement", "case agreement", "cases", "cases", "numbers", "spelling")


@functools.lru_cache(maxsize=2)
def labels_of(rules: FormRules, tags: tuple[str, ...] = ()) -> Labels:
    """The labels of a table's tags. Their features do not depend on which tags there are."""
    attributes = [list(map(rules.attributes.index, rules.attributes_of(tag))) for tag in tags]
    keys = [_edge_class(rules, tag) for tag in tags]
    classes = {key: at for at, key in enumerate(dict.fromkeys([*keys, _edge_class(rules, "")]))}
    number, case, gender, person, spelling = map(hash_names, zip(*classes))
    grammars = grammar_table(":".join(("", *key)) for key in classes).astype(np.int64)
    agrees = agreement(grammars[:, None], grammars)
    compared = {
        "agreement": agrees,
        "case agreement": _combined(case[:, None], case, agrees),
        "cases": _combined(case[:, None], case),
        "numbers": _combined(_combined(number, person)[:, None], _combined(number, person)),
        "spelling": _combined(_combined(number, gender)[:, None], spelling),
    }
    seeds = hash_names(f"{at} {name}" for at, name in enumerate(COMPARISONS))
    edges = [_combined(seeds[[at]], compared[name]) for at, name in enumerate(COMPARISONS)]
    # A last, unused label has the last attribute, so that rows of weights always have one width.
    attributes.append([len(rules.attributes) - 1])
    return Labels.of(attributes, np.stack(edges, axis=2), [*map(classes.get, keys), 0])


def _edge_class(rules: FormRules, tag: str) -> tuple[str, ...]:
    parsed = parse_tag(tag)
    spelling = [name for name in rules.variants if name in rules.attributes_of(tag)]
    return parsed.number, parsed.case, parsed.gender, parsed.person, "".join(spelling)


def _combined(*hashes: Array) -> Array:
    """One hash of several, element by element."""
    return functools.reduce(cast(Any, interact), hashes)
