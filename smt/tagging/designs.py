"""The features of new models. A trained model carries its own copy."""

from __future__ import annotations

from typing import NamedTuple


def templates(text: str) -> list[str]:
    return [" ".join(template.split()) for template in text.split(",")]


class Anchor(NamedTuple):
    side: int
    finds: str  # Word classes, words and sole cases; after "not", all but these.
    stops: str = ""


class Design(NamedTuple):
    #: Paired with each attribute of a candidate's tag.
    contexts: list[str]
    #: One of `KEYS` for the candidate, then terms, and perhaps ``agree@place``.
    candidates: list[str]
    #: Paired with the first edge features.
    edges: list[str]
    anchors: dict[str, Anchor]


ANY_LANGUAGE = Design(
    contexts=templates("""
        bias, word[0], shape[0], shape[0] shape[-1], shape[-1] shape[0] shape[1],
        suffix1[0], suffix2[0], suffix3[0], suffix4[0], suffix5[0],
        prefix1[0], prefix2[0], prefix3[0], prefix4[0], shape[0] suffix2[0], length[0] shape[0],
        word[-2], word[-1], word[1], word[2], word[-1] word[0], word[0] word[1], word[-1] word[1],
        suffix3[-1], suffix3[1], suffix2[1], tags[0], tags[1], tags[-1], likely[2], likely[-2],
        likely[1] likely[2], likely[-2] likely[-1], likely[-1] likely[1], word[0] likely[1],
        word[0] likely[-1], tags[0] likely[1], relatives[0], relatives[0] suffix2[0]
    """),
    candidates=templates("prior"),
    edges=[],
    anchors={},
)

#: Too many tags for each to be an attribute, so the candidates' features name the whole tag.
MANY_TAGS = ANY_LANGUAGE._replace(
    candidates=templates("""
        prior, source, tag, tag word[0], tag suffix2[0], tag suffix3[0], tag word[-1],
        tag suffix2[-1], tag suffix2[1]
    """)
)

_VERBS = "fin praet impt imps inf pcon pant pred winien bedzie"
_FINITE = "fin praet winien bedzie"
_NOMINALS = "subst ger adj ppas pact num ppron3 ppron12"
_CLAUSE_ENDS = ", . ; : ? ! - – — comp"

POLISH = Design(
    contexts=templates("""
        bias, word[0], lemma[0], shape[-1] shape[0], suffix2[0], suffix3[0], tags[0],
        word[-2], word[-1], word[1], word[2], word[-1] word[0], word[0] word[1],
        lemma[-1], lemma[1], tags[-1], tags[1], likely[1] cases[1] likely[2] cases[2],
        likely[-2] likely[-1] cases[-1], cases[0] likely[-1] likely[1], word[0] likely[1],
        word[0] likely[-1], lemma[governor] cases[0], likely[governor] cases[governor] cases[0],
        lemma[verb_left], lemma[verb_right], word[preposition] likely[-1] cases[0],
        word[negation] likely[verb_left] cases[0], likely[verb_left] likely[verb_right] cases[0],
        cases[noun_left] cases[noun_right] cases[0], likely[head] cases[head] word[0],
        tags[finite_left], tags[finite_right], likely[verb_left] likely[verb_right],
        lemma[verb_far] cases[0], lemma[verb_left] likely[preposition] cases[0],
        lemma[verb_right] likely[verb_left] cases[0],
        cases[0] cases[nom_left] cases[nom_right] likely[preposition],
        cases[0] word[sie_left] word[sie_right] likely[preposition],
        lemma[-1] lemma[0], lemma[0] lemma[1], word[-1] word[1], word[-2] word[-1],
        word[1] word[2], suffix4[0], suffix1[0], prefix3[0], suffix2[1], suffix2[-1],
        lemma[governor], word[preposition_far] cases[0], shape[0] shape[1],
        word[0] likely[-1] likely[1], word[0] likely[verb_left] likely[verb_right]
    """),
    candidates=templates("""
        prior, source shape[0] shape[-1], lemma_prior, lemma, tag, tag word[0], tag tags[0],
        class_case agree@-2 likely[-2] likely[-1], class_case agree@2 likely[1] likely[2],
        class agree@head likely[head] likely[1], class_case agree@noun_left likely[-1] likely[1],
        class_case agree@finite_left likely[finite_left] cases[0],
        class_case agree@finite_right likely[finite_right] cases[0],
        class_case agree@noun_right cases[noun_right],
        class agree@past_left lemma[0], class agree@past_right lemma[0],
        class agree@noun_left lemma[0], class agree@noun_right lemma[0],
        class agree@1 likely[1], class agree@-1 likely[-1],
        class agree@nominal_left likely[nominal_left] word[-1],
        class agree@nominal_right likely[nominal_right] word[1],
        class agree@noun_right likely[1] likely[2], class agree@3 likely[1] likely[2] likely[3],
        class agree@-3 likely[-1] likely[-2] likely[-3],
        class_case agree@verb_left grammar[verb_left] likely[preposition],
        class_case agree@finite_right grammar[finite_right] likely[verb_left],
        class_case agree@finite_left lemma[verb_left],
        class_case agree@finite_right lemma[verb_right],
        tag word[-1], tag suffix3[0], tag suffix2[0] shape[0], tag tags[1], tag tags[-1],
        prior likely[0], class_case word[-1] cases[0]
    """),
    edges=templates("word[-1], likely[-2] likely[1]"),
    anchors={
        "governor": Anchor(-1, 'not adj adv qub part ppas pact adja "'),
        "head": Anchor(1, 'not adj adv qub part ppas pact adja "'),
        "preposition": Anchor(-1, "prep", f"{_VERBS} {_CLAUSE_ENDS}"),
        "negation": Anchor(-1, "nie", _CLAUSE_ENDS),
        "verb_left": Anchor(-1, _VERBS, _CLAUSE_ENDS),
        "verb_right": Anchor(1, _VERBS, _CLAUSE_ENDS),
        "finite_left": Anchor(-1, _FINITE, ". ;"),
        "finite_right": Anchor(1, _FINITE, _CLAUSE_ENDS),
        "noun_left": Anchor(-1, "subst ger"),
        "noun_right": Anchor(1, "subst ger", _CLAUSE_ENDS),
        "nominal_left": Anchor(-1, _NOMINALS),
        "nominal_right": Anchor(1, _NOMINALS, ". ;"),
        "nom_left": Anchor(-1, "only_nom", _CLAUSE_ENDS),
        "nom_right": Anchor(1, "only_nom", _CLAUSE_ENDS),
        "sie_left": Anchor(-1, "się", _CLAUSE_ENDS),
        "sie_right": Anchor(1, "się", _CLAUSE_ENDS),
        "past_left": Anchor(-1, "praet"),
        "past_right": Anchor(1, "praet"),
        "verb_far": Anchor(-1, _VERBS, ". ;"),
        "preposition_far": Anchor(-1, "prep", f"{_VERBS} . ;"),
    },
)
