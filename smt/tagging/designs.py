"""The features of new models. A trained model carries its own copy."""

from __future__ import annotations

from typing import NamedTuple


def templates(text: str) -> list[str]:
    return [" ".join(template.split()) for template in text.split(",")]


class Anchor(NamedTuple):
    side: int
    finds: str  # Words, classes, or classes with a case; after "not", all but these.
    stops: str = ""


class Design(NamedTuple):
    #: Paired with each attribute of a candidate's tag.
    contexts: list[str]
    #: One of `KEYS` for the candidate, then terms, and perhaps its agreement with all the tags
    #: at a place (``agree@place``) or with the first pass's guess there (``match@place``).
    candidates: list[str]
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
_SUBJECTS = "subst_nom ger_nom ppron12_nom ppron3_nom num_nom"
_OBJECTS = _SUBJECTS.replace("_nom", "_acc")
_MODIFIERS = 'adj adv qub part ppas pact adja "'
#: Genitives are passed over, as they mostly belong to the noun before them.
_CONJUNCTS = f"subst_nom subst_acc subst_inst subst_loc subst_dat prep {_VERBS}"
_CLAUSE_ENDS = ", . ; : ? ! - – — comp"

_ANCHORS = {
    "governor": Anchor(-1, f"not {_MODIFIERS}"),
    "head": Anchor(1, f"not {_MODIFIERS}"),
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
    "subject_left": Anchor(-1, _SUBJECTS, _CLAUSE_ENDS),
    "subject_right": Anchor(1, _SUBJECTS, _CLAUSE_ENDS),
    "object_left": Anchor(-1, _OBJECTS, _CLAUSE_ENDS),
    "object_right": Anchor(1, _OBJECTS, _CLAUSE_ENDS),
    "conjunct": Anchor(-1, f"{_CONJUNCTS} ger_nom ger_acc ger_inst ger_loc", ". ;"),
    "conjunct_right": Anchor(1, _CONJUNCTS, ". ;"),
    "opener": Anchor(-1, "comp conj , ; : - – —"),
    "finite_far": Anchor(1, _FINITE, ". ;"),
    "subject_far": Anchor(-1, _SUBJECTS),
    "sie_left": Anchor(-1, "się", _CLAUSE_ENDS),
    "sie_right": Anchor(1, "się", _CLAUSE_ENDS),
    "past_left": Anchor(-1, "praet"),
    "past_right": Anchor(1, "praet"),
}

_SHORTLIST = Design(
    contexts=templates("""
        bias, word[0], suffix3[0], tags[0], word[-1], word[1], tags[1], tags[-1],
        shape[-1] shape[0], lemma[governor] cases[0], lemma[verb_left],
        likely[verb_left] likely[verb_right] cases[0]
    """),
    candidates=templates("""
        prior, lemma_prior, source shape[0] shape[-1], tag, tag word[0],
        class agree@head likely[head] likely[1], class_case agree@noun_left likely[-1] likely[1],
        class_case agree@finite_left likely[finite_left] cases[0]
    """),
    anchors=_ANCHORS,
)

_DECISION = Design(
    contexts=templates("""
        bias, word[0], lemma[0], tags[0], shape[-1] shape[0], shape[0] shape[1], suffix1[0],
        suffix2[0], suffix3[0], suffix4[0], prefix3[0], suffix2[-1], suffix2[1], word[-2],
        word[-1], word[1], word[2], lemma[-1], lemma[1], tags[-1], tags[1], word[-1] word[0],
        word[0] word[1], guess[-2], guess[2], likely[-2] guess_case[-2] likely[-1] guess_case[-1],
        likely[1] guess_case[1] likely[2] guess_case[2], cases[0] likely[-1] likely[1],
        word[0] likely[1] guess_case[1], word[0] likely[-1] guess_case[-1], lemma[governor],
        likely[governor] cases[governor] cases[0], lemma[verb_left], lemma[verb_right],
        lemma[verb_left] likely[preposition] cases[0], word[negation] likely[verb_left] cases[0],
        word[preposition] guess_case[preposition] likely[-1],
        likely[verb_left] likely[verb_right] cases[0],
        word[sie_left] word[sie_right] likely[preposition] cases[0],
        guess_case[noun_left] word[-1] cases[0],
        guess_case[noun_left] guess_case[noun_right] cases[0],
        likely[subject_left] likely[subject_right] likely[verb_left] likely[verb_right] cases[0],
        likely[object_left] likely[object_right] cases[0],
        guess[finite_left] guess_grammar[subject_left] cases[0],
        guess[finite_right] guess_grammar[subject_right] cases[0],
        lemma[verb_left] likely[object_left] likely[object_right],
        lemma[verb_right] likely[object_right] likely[subject_right] cases[0],
        likely[conjunct] guess_case[conjunct] likely[governor] cases[0],
        guess_case[conjunct] word[opener] likely[verb_left],
        likely[conjunct_right] guess_case[conjunct_right] likely[1] cases[0]
    """),
    candidates=templates("""
        prior, prior likely[0], lemma_prior, source shape[0] shape[-1], lemma, tag, tag word[0],
        tag tags[0], tag word[-1], tag suffix3[0], tag suffix2[0] shape[0], tag tags[1],
        tag tags[-1], class_case word[-1] cases[0], class agree@1 likely[1],
        class agree@-1 likely[-1], class_case agree@-2 likely[-2] likely[-1],
        class_case agree@2 likely[1] likely[2], class_case match@-2 likely[-2] likely[-1],
        class_case match@2 likely[1] likely[2], class match@3 likely[1] likely[2] likely[3],
        class match@-3 likely[-1] likely[-2] likely[-3], class agree@head likely[head] likely[1],
        class match@head likely[head] likely[1], class_case match@noun_left likely[-1] likely[1],
        class match@noun_left lemma[0], class match@noun_right lemma[0],
        class match@noun_right likely[1] likely[2], class_case agree@noun_right cases[noun_right],
        class match@nominal_left likely[nominal_left] word[-1],
        class match@nominal_right likely[nominal_right] word[1], class agree@past_left lemma[0],
        class agree@past_right lemma[0], class_case agree@finite_left likely[finite_left] cases[0],
        class_case agree@finite_right likely[finite_right] cases[0],
        class_case match@verb_left guess_grammar[verb_left] likely[preposition],
        class_case match@finite_right guess_grammar[finite_right] likely[verb_left],
        class_case match@finite_left lemma[verb_left],
        class_case match@finite_right lemma[verb_right],
        class_case agree@finite_left likely[subject_left] likely[subject_right] likely[preposition],
        class_case agree@finite_right likely[subject_left] likely[subject_right] likely[verb_left],
        class_case agree@finite_far likely[verb_left] likely[subject_far],
        class match@subject_far lemma[0],
        class match@subject_left likely[subject_left] lemma[verb_left],
        class match@conjunct likely[conjunct] likely[governor], class match@conjunct lemma[0]
    """),
    anchors=_ANCHORS,
)

POLISH = [_SHORTLIST, _DECISION]
