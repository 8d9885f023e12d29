"""``morph``: lemmas, classes and agreement of neighbouring words."""

from __future__ import annotations

from collections.abc import Iterator

from features.kernels import Array
from smt.languages import ALL_WORDS
from smt.morphology.bits import AGREEING, agreement
from smt.rerank.features.parts import Events
from smt.rerank.features.view import View
from smt.templates import Term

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
    names = view.symbols.hash(_AGREEMENT_NAMES)

    def column(term: Term) -> Array:
        if term.fact != "agreement":
            return view.column(term)
        return names[agreement(view.column(term._replace(fact="grammar")), view["grammar"][:-1])]

    view.links["inflected"] = view.before(view["grammar"] != 0)
    for kind in ("noun", "verb"):
        view.links[kind] = view.before(view[f"is_{kind}"])
        view.links[f"next_{kind}"] = view.after(view[f"is_{kind}"])
    view.links["governor"] = view.before(view["is_verb"] | view["is_preposition"])
    view.facts["negation"] = view.has("lemma", *ALL_WORDS.negation)[view.follow("-1")]
    for templates in (NEIGHBOURS, AT_A_DISTANCE, NOUNS_AND_VERBS):
        yield view.at_each_token(templates, column)
