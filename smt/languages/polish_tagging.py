"""This module holds the features for tagging Polish.

A quick first pass picks each word's likely tags. A second pass chooses among them, with features
that test agreement between words.
"""

from smt.languages.polish_words import CLASSES, PERSONAL_VERBS
from smt.languages.tagging import NearestWord, NetworkFeatures, TagFeatures, TaggingRules
from smt.templates import listed

_VERBS = " ".join(CLASSES.verb)
_FINITE = " ".join(PERSONAL_VERBS)
_NOMINALS = "subst ger adj ppas pact num ppron3 ppron12"
_SUBJECTS = "subst_nom ger_nom ppron12_nom ppron3_nom num_nom"
_OBJECTS = _SUBJECTS.replace("_nom", "_acc")
_MODIFIERS = 'adj adv qub part ppas pact adja "'
#: Genitives are passed over, as they mostly belong to the noun before them.
_CONJUNCTS = f"subst_nom subst_acc subst_inst subst_loc subst_dat prep {_VERBS}"
_CLAUSE_ENDS = ", . ; : ? ! - – — comp"

_LINKS = {
    "governor": NearestWord(-1, f"not {_MODIFIERS}"),
    "head": NearestWord(1, f"not {_MODIFIERS}"),
    "preposition": NearestWord(-1, "prep", f"{_VERBS} {_CLAUSE_ENDS}"),
    "negation": NearestWord(-1, "nie", _CLAUSE_ENDS),
    "verb_left": NearestWord(-1, _VERBS, _CLAUSE_ENDS),
    "verb_right": NearestWord(1, _VERBS, _CLAUSE_ENDS),
    "finite_left": NearestWord(-1, _FINITE, ". ;"),
    "finite_right": NearestWord(1, _FINITE, _CLAUSE_ENDS),
    "noun_left": NearestWord(-1, "subst ger"),
    "noun_right": NearestWord(1, "subst ger", _CLAUSE_ENDS),
    "nominal_left": NearestWord(-1, _NOMINALS),
    "nominal_right": NearestWord(1, _NOMINALS, ". ;"),
    "subject_left": NearestWord(-1, _SUBJECTS, _CLAUSE_ENDS),
    "subject_right": NearestWord(1, _SUBJECTS, _CLAUSE_ENDS),
    "object_left": NearestWord(-1, _OBJECTS, _CLAUSE_ENDS),
    "object_right": NearestWord(1, _OBJECTS, _CLAUSE_ENDS),
    "conjunct": NearestWord(-1, f"{_CONJUNCTS} ger_nom ger_acc ger_inst ger_loc", ". ;"),
    "conjunct_right": NearestWord(1, _CONJUNCTS, ". ;"),
    "opener": NearestWord(-1, "comp conj , ; : - – —"),
    "finite_far": NearestWord(1, _FINITE, ". ;"),
    "subject_far": NearestWord(-1, _SUBJECTS),
    "sie_left": NearestWord(-1, "się", _CLAUSE_ENDS),
    "sie_right": NearestWord(1, "się", _CLAUSE_ENDS),
    "past_left": NearestWord(-1, "praet"),
    "past_right": NearestWord(1, "praet"),
}

_SHORTLIST = TagFeatures(
    contexts=listed("""
        0, word, suffix3, tags, word[-1], word[1], tags[1], tags[-1],
        shape[-1] shape, lemma[governor] cases, lemma[verb_left],
        likely[verb_left] likely[verb_right] cases
    """),
    candidates=listed("""
        prior, lemma_prior, source shape shape[-1], tag, tag word,
        class agree@head likely[head] likely[1], class_case agree@noun_left likely[-1] likely[1],
        class_case agree@finite_left likely[finite_left] cases
    """),
    links=_LINKS,
)

_DECISION = TagFeatures(
    contexts=listed("""
        0, word, lemma, tags, shape[-1] shape, shape shape[1], suffix1,
        suffix2, suffix3, suffix4, prefix3, suffix2[-1], suffix2[1], word[-2],
        word[-1], word[1], word[2], lemma[-1], lemma[1], tags[-1], tags[1], word[-1] word,
        word word[1], guess[-2], guess[2], likely[-2] guess_case[-2] likely[-1] guess_case[-1],
        likely[1] guess_case[1] likely[2] guess_case[2], cases likely[-1] likely[1],
        word likely[1] guess_case[1], word likely[-1] guess_case[-1], lemma[governor],
        likely[governor] cases[governor] cases, lemma[verb_left], lemma[verb_right],
        lemma[verb_left] likely[preposition] cases, word[negation] likely[verb_left] cases,
        word[preposition] guess_case[preposition] likely[-1],
        likely[verb_left] likely[verb_right] cases,
        word[sie_left] word[sie_right] likely[preposition] cases,
        guess_case[noun_left] word[-1] cases,
        guess_case[noun_left] guess_case[noun_right] cases,
        likely[subject_left] likely[subject_right] likely[verb_left] likely[verb_right] cases,
        likely[object_left] likely[object_right] cases,
        guess[finite_left] guess_grammar[subject_left] cases,
        guess[finite_right] guess_grammar[subject_right] cases,
        lemma[verb_left] likely[object_left] likely[object_right],
        lemma[verb_right] likely[object_right] likely[subject_right] cases,
        likely[conjunct] guess_case[conjunct] likely[governor] cases,
        guess_case[conjunct] word[opener] likely[verb_left],
        likely[conjunct_right] guess_case[conjunct_right] likely[1] cases
    """),
    candidates=listed("""
        prior, prior likely, lemma_prior, source shape shape[-1], lemma, tag, tag word,
        tag tags, tag word[-1], tag suffix3, tag suffix2 shape, tag tags[1],
        tag tags[-1], class_case word[-1] cases, class agree@1 likely[1],
        class agree@-1 likely[-1], class_case agree@-2 likely[-2] likely[-1],
        class_case agree@2 likely[1] likely[2], class_case match@-2 likely[-2] likely[-1],
        class_case match@2 likely[1] likely[2], class match@3 likely[1] likely[2] likely[3],
        class match@-3 likely[-1] likely[-2] likely[-3], class agree@head likely[head] likely[1],
        class match@head likely[head] likely[1], class_case match@noun_left likely[-1] likely[1],
        class match@noun_left lemma, class match@noun_right lemma,
        class match@noun_right likely[1] likely[2], class_case agree@noun_right cases[noun_right],
        class match@nominal_left likely[nominal_left] word[-1],
        class match@nominal_right likely[nominal_right] word[1], class agree@past_left lemma,
        class agree@past_right lemma, class_case agree@finite_left likely[finite_left] cases,
        class_case agree@finite_right likely[finite_right] cases,
        class_case match@verb_left guess_grammar[verb_left] likely[preposition],
        class_case match@finite_right guess_grammar[finite_right] likely[verb_left],
        class_case match@finite_left lemma[verb_left],
        class_case match@finite_right lemma[verb_right],
        class_case agree@finite_left likely[subject_left] likely[subject_right] likely[preposition],
        class_case agree@finite_right likely[subject_left] likely[subject_right] likely[verb_left],
        class_case agree@finite_far likely[verb_left] likely[subject_far],
        class match@subject_far lemma,
        class match@subject_left likely[subject_left] lemma[verb_left],
        class match@conjunct likely[conjunct] likely[governor], class match@conjunct lemma
    """),
    links=_LINKS,
)

_STEMS = """robił robiła robiło robili robiły zrobił zrobiła zrobiło zrobili zrobiły
    mógł mogł pomógł pomogł powinien powinna powinni powinny gdy"""
_ENDINGS = "m ś em eś śmy ście by bym byś byśmy byście"

RULES = TaggingRules(
    passes=[_SHORTLIST, _DECISION],
    network=NetworkFeatures(
        listed(
            "word, lemma, likely, shape, suffix1, suffix2, suffix3, suffix4, prefix3, tags, cases"
        ),
        listed("prior, lemma_prior, source shape shape[-1], tag"),
    ),
    open_classes=("subst", "adj"),
    is_clitic=lambda form, tag: form == "by" or tag.startswith("aglt"),
    words_with_clitics=[stem + end for stem in _STEMS.split() for end in _ENDINGS.split()],
    name_kinds=("nazwisko", "imię", "nazwa_geograficzna"),
)
