"""``morph``: lemmas, classes and agreement of neighbouring words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from features.kernels import Array
from smt.morphology.bits import AGREEING, agreement
from smt.rerank.features.parts import Events
from smt.rerank.features.view import View

NEIGHBOURS = [
    "lemma",
    "lemma[-1] lemma",
    "class[-1] class",
    "lemma[-1] class",
    "class[-1] lemma",
    "class[-1] class agreement[-1]",
    "lemma[-1] case",
    "lemma[-1] class case",
]
#: Words that govern or agree are often apart: a preposition and its noun, a subject and its verb.
AT_A_DISTANCE = [
    "class[-2] class[-1] class",
    "class[-2] class[-1] class agreement[-2]",
    "class[inflected] class agreement[inflected]",
    "lemma[governor] class case",
    "class[verb] class agreement[verb]",
    "class[verb] negation[verb] class case",
]
NOUNS_AND_VERBS = [
    "class class[next_noun] agreement[next_noun]",
    "class[noun] case[noun] class agreement[noun]",
    "lemma[verb] case",
    "class case class[next_verb] agreement[next_verb]",
]


def _agreement_name(code: int) -> str:
    """Such as ``+number-case``, for words that agree in number and clash in case."""
    signs = (" +-?"[code >> 2 * at & 3] for at in range(len(AGREEING)))
    return "".join(sign + name for sign, name in zip(signs, AGREEING) if sign != " ") or "none"


_AGREEMENT_NAMES = list(map(_agreement_name, range(4 ** len(AGREEING))))


def morph(view: View) -> Iterator[Events]:
    names = view.symbols(_AGREEMENT_NAMES)

    def read(term: str, slots: Array) -> Array:
        name, places = view.locate(term, slots)
        if name != "agreement":
            return view[name][places]
        return names[agreement(view["grammar"][places], view["grammar"][slots])]

    previous = view.slots.previous
    view.columns["inflected"] = previous(view["grammar"] != 0)
    for kind in ("noun", "verb"):
        view.columns[kind] = previous(view[f"is_{kind}"])
        view.columns[f"next_{kind}"] = view.slots.following(view[f"is_{kind}"])
    view.columns["governor"] = previous(view["is_verb"] | view["is_preposition"])
    view.columns["negation"] = np.roll(view["lemma"], 1) == view.symbols(["nie"])[0]
    for templates in (NEIGHBOURS, AT_A_DISTANCE, NOUNS_AND_VERBS):
        yield view.windows(templates, read)
