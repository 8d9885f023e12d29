"""This module maps the grammatical categories that users ask for to Polish tags.

These tags have no field for tense or mood. The word class shows both: ``praet`` is the past.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from features.kernels import Array
from smt.languages.language import Agreement, CategoryRules
from smt.languages.polish_agreement import FIRST_NAME, IN_PHRASE, SURNAME
from smt.languages.polish_words import (
    CLASSES,
    CLITIC_HOSTS,
    PERSONAL_VERBS,
    SPEAKING_GENDERS,
    WORDS,
)
from smt.morphology import GLUE, parse_tag
from smt.morphology.tags import categories_in
from smt.templates import Tokens

#: Where a word has one spelling for both values, its tag names neither.
_VARIANTS = {
    "accent": ("akc", "nakc"),
    "prepositional": ("praep", "npraep"),
    "vocalicity": ("wok", "nwok"),
    "agglutination": ("agl", "nagl"),
    "government": ("congr", "rec"),
    "collectivity": ("col", "ncol", "pt"),
    "stop": ("pun", "npun"),
}
_CATEGORIES = {"tense": ("past", "pres", "fut"), "mood": ("ind", "imp", "cnd"), **_VARIANTS}
_IMPLIED = {
    "praet": ("past", "ind"),
    "imps": ("past", "ind"),
    "bedzie": ("fut", "ind"),
    "impt": ("imp", "pres"),
    "winien": ("pres", "ind"),
    "fin": ("ind",),
    "pcon": ("pres",),
    "pant": ("past",),
}
_FROM_FEATS = {
    "PrepCase=Pre": {"prepositional": "praep"},
    "PrepCase=Npr": {"prepositional": "npraep"},
    "Variant=Long": {"accent": "akc", "vocalicity": "wok"},
    "Variant=Short": {"accent": "nakc", "vocalicity": "nwok"},
    "Mood=Cnd": {"tense": ""},  # The conditional has no tenses.
    **{f"SubGender=Masc{digit}": {"gender": f"m{digit}"} for digit in "123"},
}
_FROM_UPOS = {
    "noun": ("subst", "brev"),
    "propn": ("subst", "brev"),
    "pron": ("ppron12", "ppron3", "siebie", "subst", "adj", "qub"),
    "det": ("adj", "num"),
    "adp": ("prep",),
    "cconj": ("conj",),
    "sconj": ("comp",),
    "punct": ("interp",),
    "intj": ("interj",),
}
_VERBS = ("verb", "aux")
_PERSONAL_NAMES = (FIRST_NAME, SURNAME, f"{FIRST_NAME},{SURNAME}")


def _implied(tag: str) -> Iterator[str]:
    parsed = parse_tag(tag)
    is_conditional = any(part in CLASSES.particle for part in tag.split(GLUE)[1:])
    yield from ("cnd", "past") if is_conditional else _IMPLIED.get(parsed.word_class, ())
    if parsed.word_class == "fin":
        yield "fut" if parsed.aspect == "perf" else "pres"
    if not parsed.person and parsed.word_class in (*RULES.hosts, *CLASSES.noun):
        yield "ter"
    yield from (parsed.degree or "pos", parsed.negation or "aff")
    for values in _VARIANTS.values():
        if set(values).isdisjoint(parsed.rest.split(":")):
            yield from values


def _read_feats(feats: Mapping[str, str]) -> dict[str, str]:
    categories = {name.lower(): feats[name].lower() for name in ("Tense", "Mood") if name in feats}
    if "Animacy" in feats and "Gender" not in feats:  # Only masculines differ in animacy.
        categories |= categories_in({"Gender": "Masc,Fem,Neut", "Animacy": feats["Animacy"]})
        categories |= {"gender": "m1"} if feats["Animacy"] == "Hum" else {}
    for name, value in feats.items():
        categories |= _FROM_FEATS.get(f"{name}={value}", {})
    # Treebanks also give the person of an owner, and 0 for an impersonal verb.
    return categories | ({"person": ""} if "Poss" in feats or feats.get("Person") == "0" else {})


def _verb_classes(feats: Mapping[str, str]) -> tuple[str, ...]:
    form, tense, mood, voice = map(feats.get, ("VerbForm", "Tense", "Mood", "Voice"))
    choices = [
        (form == "Inf", ("inf",)),
        (form == "Vnoun", ("ger",)),
        (form == "Conv", ("pant",) if tense == "Past" else ("pcon", "pant")),
        (form in ("Part", None) and voice == "Pass", ("ppas",)),
        (form == "Part" and voice is not None, ("pact",)),
        (form == "Part" and "Case" in feats, ("ppas", "pact")),
        (feats.get("Person") == "0", ("imps",)),
        (mood == "Imp", ("impt",)),
        (mood == "Cnd" or tense == "Past", CLITIC_HOSTS),
        (tense == "Fut", ("bedzie", "fin")),
        (tense == "Pres", ("fin", "winien", "pred")),
    ]
    return next((classes for holds, classes in choices if holds), ())


def _classes_for(name: str, feats: Mapping[str, str]) -> tuple[str, ...]:
    asked = _verb_classes(feats)
    if feats.get("Abbr") == "Yes" and name in (*_FROM_UPOS, "adj", "adv", "qub", "part"):
        return ("brev", *_FROM_UPOS.get(name, (name,)))
    if name == "adj" and ("Hyph" in feats or "PrepCase" in feats):  # biało-czerwony, po polsku
        return ("adja" if "Hyph" in feats else "adjp", name)
    if name == "aux" and "Person" in feats and not feats.keys().isdisjoint(("Variant", "Clitic")):
        return (RULES.clitic,)
    if name in _VERBS:
        # Treebanks call some particles auxiliaries, such as by and niech.
        return (*(asked or ("praet",) * ("Gender" in feats) + ("fin", "winien", "pred")), "qub")
    if name in CLASSES.conjugation and name not in asked:
        return (*(word_class for word_class in asked if word_class in CLASSES.conjugation), name)
    if name in ("noun", "adj") and feats.get("VerbForm") in ("Vnoun", "Part"):
        return (*_FROM_UPOS.get(name, (name,)), *asked)
    return _FROM_UPOS.get(name, (name,))


def _agreements(tokens: Tokens, may_be: Callable[[str], Array]) -> list[Agreement]:
    """Return the pairs of tokens that surely agree.

    An adjective agrees with the noun just after it, unless a noun also comes before it. A clause's
    first noun agrees in number with the verb that follows. A pronoun also gives that verb its
    gender and person, and agrees with an adjective after być (to be). ``may_be("nom")``, for
    example, marks the tokens that the user's request allows to be nominative.
    """
    links, in_class = tokens.links, functools.partial(tokens.has, "class")
    noun, relative = in_class("subst", "depr", "ger"), tokens.has("lemma", *WORDS.relative)
    heads = tokens.after(~in_class("adj") | relative)
    modifiers = np.flatnonzero(in_class("adj") & ~relative & noun[heads] & ~noun[links["gov"]])
    is_first = in_class(*CLASSES.subordinator)[links["gov"]] | (links["gov"] == tokens.nowhere)
    verb = in_class(*PERSONAL_VERBS) & may_be("ter")
    is_subject = (noun | in_class("ppron3")) & may_be("nom") & is_first & verb[links["right"]]
    subjects = np.flatnonzero(is_subject & ~tokens.has("lemma", *WORDS.copula))
    nexts = tokens.after(~in_class(*CLASSES.adverb, *CLASSES.particle))
    is_nominative = may_be("nom") & (is_first | ~may_be("acc"))
    has_gender = ~(may_be("m1") & may_be("f") & may_be("n"))
    is_third = in_class("ppron3") & has_gender & verb[nexts]
    is_speaker = in_class("ppron12") & in_class(*PERSONAL_VERBS)[nexts]
    pronouns = np.flatnonzero(is_nominative & (is_third | is_speaker))
    is_predicate = in_class("adj", "ppas") & may_be("nom") & ~noun[heads]
    described = pronouns[tokens.has("lemma", "być")[nexts[pronouns]]]
    described = described[is_predicate[nexts[nexts[described]]]]
    return [
        Agreement(pronouns, nexts[pronouns], ("number", "gender", "person")),
        Agreement(described, nexts[nexts[described]], ("number", "gender", "case")),
        *_name_parts(tokens),
        Agreement(modifiers, heads[modifiers], ("number", "case")),
        Agreement(subjects, links["right"][subjects], ("number",)),
    ]


def _name_parts(tokens: Tokens) -> list[Agreement]:
    """Pair a person's later names with the first, and the halves of one like Bielsko-Biała."""
    is_capitalised = tokens.has("class", "subst") & tokens.has("shape", "title")
    is_personal = is_capitalised & tokens.has("sort", *_PERSONAL_NAMES)
    previous, is_hyphen = tokens.follow("-1"), tokens.has("lemma", "-")
    is_later = is_personal & is_personal[previous]
    later = np.flatnonzero(is_later)
    firsts = tokens.before(is_personal & ~is_later)[later]
    halves = np.flatnonzero(is_capitalised & (is_hyphen & is_capitalised[previous])[previous])
    return [Agreement(later, firsts, IN_PHRASE), Agreement(halves, halves - 2, ("case",))]


def _required(tokens: Tokens) -> dict[str, Array]:
    """Mark the prepositions that take an e before the next word: we Wrocławiu, ze szkoły."""
    following = tokens.follow("1")
    is_vocalised = tokens.has("lemma", "w") & tokens.has("cluster", "w", "ws")[following]
    is_vocalised |= tokens.has("lemma", "z") & tokens.has("cluster", "z")[following]
    return {
        "wok": is_vocalised & tokens.has("class", "prep") & ~tokens.has("shape", "upper")[following]
    }


RULES = CategoryRules(
    _CATEGORIES,
    _implied,
    _read_feats,
    _classes_for,
    _agreements,
    _name_parts,
    _required,
    clitic="aglt",
    conditional="by",
    hosts=CLITIC_HOSTS,
    by_clitics=("pri", "sec", "cnd"),
    speakers=SPEAKING_GENDERS,
)
