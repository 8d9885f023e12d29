"""A rough syntax from lemmas and word classes: who may govern each word, and what it agrees with.

The links are guesses. Templates name both their ends, so the learner finds out when to trust them.
"""

from __future__ import annotations

import numpy as np

from features.kernels import Array
from smt.paradigms.templates import Tokens

NOUNS = ("subst", "depr", "ger", "ppron12", "ppron3", "siebie")
ADJECTIVES = ("adj", "ppas", "pact")
NUMERALS = ("num", "numcol", "dig")
FINITE_VERBS = ("fin", "bedzie", "praet", "impt", "winien", "imps", "pred")
OTHER_VERBS = ("inf", "pcon", "pant")
PARTICLES = ("qub", "part", "adv", "adja")
#: Each has templates of its own.
GROUPS = ("noun", "adjective", "verb", "other")
_WOMEN = ("pani", "kobieta", "matka", "mama", "żona", "córka", "siostra", "dziewczyna")
_DIVIDERS = (("prep",), ("comp",), ("inf", "pcon", "pred", "imps"), ("conj",))
_QUOTES = ('"', "„", "”", "“", "«", "»", "'", "-")


def link_tokens(tokens: Tokens) -> None:
    """Add the links and the facts that depend on them. The tokens need a lemma and a class."""
    links, nowhere = tokens.links, tokens.nowhere
    noun, adjective = tokens.has("class", *NOUNS), tokens.has("class", *ADJECTIVES)
    numeral, preposition = tokens.has("class", *NUMERALS), tokens.has("class", "prep")
    finite = tokens.has("class", *FINITE_VERBS)
    verb = finite | tokens.has("class", *OTHER_VERBS)
    quote = tokens.has("lemma", *_QUOTES)
    filler = tokens.has("class", *PARTICLES, "aglt") | quote
    joiner = tokens.has("class", "conj") | tokens.has("lemma", ",")
    boundary = (tokens.has("class", "interp") & ~quote) | tokens.has("class", "comp")
    relative = tokens.has("lemma", "który", "jaki")
    joins_adjectives = joiner & adjective[links["-1"]] & (adjective & ~relative)[links["+1"]]
    modifier = adjective | filler | joins_adjectives

    links["left"], links["right"] = tokens.before(~filler), tokens.after(~filler)
    links["head"] = tokens.after(~modifier)
    links["gov"] = tokens.before(~modifier)
    links["outer"] = outer = tokens.before(~(modifier | numeral))
    links["noun"] = tokens.before(noun)
    links["prep"] = tokens.before(preposition, verb | boundary)
    links["lverb"] = tokens.before(verb, boundary)
    links["rverb"] = tokens.after(verb, boundary)
    links["verb"] = tokens.first_of(links["lverb"], links["rverb"], tokens.before(verb))
    links["ruler"] = tokens.before(verb | tokens.has("class", "ger", "pact", "ppas"), boundary)
    links["finite"] = tokens.before(finite)
    links["opener"] = tokens.before(boundary | joiner)
    links["ending"] = tokens.after(tokens.has("class", "aglt"), boundary | verb)
    links["speaker"] = tokens.first_of(
        *_either_side(tokens, tokens.has("lemma", "ja", "ty", "my", "wy", "mój", "twój", "nasz"))
    )
    links["last"] = np.append(tokens.offsets[1:] - 1, nowhere)[tokens.sentence]

    # A noun that no preposition or other noun governs is a subject or an object.
    free = noun & ~(preposition | (noun & ~tokens.has("class", "ppron12", "ppron3")))[outer]
    free &= ~tokens.has("class", "siebie")
    links["lfree"] = tokens.before(free, boundary | finite)
    links["rfree"] = tokens.after(free, boundary | finite)
    links["far"] = tokens.before(free)
    links["subject"] = tokens.first_of(links["lfree"][links["lfree"]], links["lfree"])
    links["relative"] = tokens.before(relative, boundary | finite)

    links["first"] = np.append(tokens.offsets[:-1], nowhere)[tokens.sentence]
    links["rnoun"] = tokens.after(noun)
    links["actor"] = tokens.first_of(
        links["noun"][links["relative"]], links["subject"], links["rfree"], links["far"]
    )
    is_name = tokens.has("sort", "imię", "nazwisko") | tokens.has("lemma", *_WOMEN)
    links["person"] = tokens.first_of(*_either_side(tokens, is_name | tokens.has("gender", "m1")))

    groups = tokens.symbols.ids(GROUPS)
    members = [noun, adjective | numeral, finite | tokens.has("class", "aglt", "inf")]
    tokens.add_fact("group", np.select(members, groups[:-1], groups[-1]))
    negated = (tokens.has("lemma", "nie") & ~noun)[links["-1"]]
    is_infinitive = tokens.has("class", "inf")
    tokens.add_fact("negated", negated + 2 * (is_infinitive & negated[links["lverb"]]))
    tokens.add_fact("reflexive", _near(tokens, tokens.has("lemma", "się"), boundary | finite))
    tokens.add_fact("free", _near(tokens, free, boundary | verb))
    tokens.add_fact("infinitive", _near(tokens, is_infinitive, boundary | finite))
    distance = np.where(links["lverb"] == nowhere, 0, tokens.positions - links["lverb"])
    tokens.add_fact("distance", np.digitize(distance, [1, 2, 3, 4, 6, 9]))
    tokens.add_fact("side", (links["lverb"] != nowhere) + 2 * (links["rverb"] != nowhere))


def link_chain(tokens: Tokens, is_member: Array) -> None:
    """Link each token to the previous member of a chain, and say what most divides the two."""
    tokens.links["previous"] = tokens.before(is_member)
    dividers = [
        *(tokens.has("class", *classes) for classes in _DIVIDERS),
        tokens.has("lemma", ","),
        tokens.has("class", "interp"),
    ]
    found = [tokens.before(it & ~is_member, is_member) != tokens.nowhere for it in dividers]
    tokens.add_fact("gap", np.select(found, range(1, len(found) + 1), 0))


def _either_side(tokens: Tokens, wanted: Array, barrier: Array | None = None) -> list[Array]:
    return [tokens.before(wanted, barrier), tokens.after(wanted, barrier)]


def _near(tokens: Tokens, wanted: Array, barrier: Array) -> Array:
    """1 if a wanted token is on the left, 2 if on the right, 3 if on both sides, or 0."""
    left, right = _either_side(tokens, wanted, barrier)
    return (left != tokens.nowhere) + 2 * (right != tokens.nowhere)
