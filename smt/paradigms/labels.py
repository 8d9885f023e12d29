"""Tags as the learners see them: attributes that share weights, and agreement along edges."""

from __future__ import annotations

import functools

import numpy as np

from features.hashing import hash_names
from learners.structured.sequence import Labels
from smt.morphology import CATEGORIES, GLUE, agreement, grammar_table, parse_tag
from smt.paradigms.templates import combined

#: Stored models depend on this order.
ATTRIBUTES = (
    *(value for name in ("number", "case", "gender", "person") for value in CATEGORIES[name]),
    *("com", "sup", "neg", "nakc", "praep", "wok", "agl", "rec"),
    *("praet", "inf", "impt", "conditional"),
    *(f"pl.{value}" for value in CATEGORIES["case"][:-1]),
    *(f"sg.{value}" for value in CATEGORIES["case"][:-1]),
    *("pl.m1", "sg.f", "sg.n", "pl.pri", "sg.pri", "sg.sec"),
)
#: What `labels_of` compares along an edge, in the order of the edge templates.
COMPARISONS = ("agreement", "agreement", "case agreement", "cases", "cases", "numbers", "spelling")


@functools.lru_cache(maxsize=1 << 14)
def attributes_of(tag: str) -> tuple[str, ...]:
    """
    >>> attributes_of("fin:sg:pri:perf")
    ('sg', 'pri', 'sg.pri')
    """
    parsed = parse_tag(tag)
    present = {*parsed, *parsed.rest.split(":"), *(f"{parsed.number}.{value}" for value in parsed)}
    if f"{GLUE}qub" in tag or f"{GLUE}part" in tag:
        present.add("conditional")
    return tuple(name for name in ATTRIBUTES if name in present)


@functools.lru_cache(maxsize=2)
def labels_of(tags: tuple[str, ...]) -> Labels:
    """The labels of a lexicon's tags. Their features do not depend on which tags there are."""
    attributes = [[ATTRIBUTES.index(name) for name in attributes_of(tag)] for tag in tags]
    keys = [_edge_class(tag) for tag in tags]
    classes = {key: at for at, key in enumerate(dict.fromkeys([*keys, _edge_class("")]))}
    number, case, gender, person, spelling = map(hash_names, zip(*classes))
    grammars = grammar_table(":".join(("", *key)) for key in classes).astype(np.int64)
    agrees = agreement(grammars[:, None], grammars)
    compared = {
        "agreement": agrees,
        "case agreement": combined(case[:, None], case, agrees),
        "cases": combined(case[:, None], case),
        "numbers": combined(combined(number, person)[:, None], combined(number, person)),
        "spelling": combined(combined(number, gender)[:, None], spelling),
    }
    seeds = hash_names(f"{at} {name}" for at, name in enumerate(COMPARISONS))
    edges = [combined(seeds[[at]], compared[name]) for at, name in enumerate(COMPARISONS)]
    # A last, unused label has the last attribute, so that rows of weights always have one width.
    attributes.append([len(ATTRIBUTES) - 1])
    return Labels.of(attributes, np.stack(edges, axis=2), [*map(classes.get, keys), 0])


def _edge_class(tag: str) -> tuple[str, ...]:
    parsed = parse_tag(tag)
    spelling = [name for name in ("wok", "agl", "praep") if name in attributes_of(tag)]
    return parsed.number, parsed.case, parsed.gender, parsed.person, "".join(spelling)
