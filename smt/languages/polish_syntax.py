"""A rough syntax from lemmas and word classes: who may govern each word, and what it agrees with.

The links are guesses. Templates name both their ends, so the learner finds out when to trust them.
"""

from __future__ import annotations

import functools

import numpy as np

from features.hashing import hash_names
from features.kernels import Array
from smt.languages.language import GROUPS
from smt.languages.polish_words import CLASSES, WORDS
from smt.templates import Tokens

_WOMEN = ("pani", "kobieta", "matka", "mama", "żona", "córka", "siostra", "dziewczyna")
_SPEAKERS = ("ja", "ty", "my", "wy", "mój", "twój", "nasz")
_SUBJECTLESS = (*CLASSES.infinitive, "pcon", "pred", "imps")
_DIVIDERS = (CLASSES.preposition, CLASSES.subordinator, _SUBJECTLESS, CLASSES.coordinator)
_QUOTES = ('"', "„", "”", "“", "«", "»", "'", "-")


def link_tokens(tokens: Tokens, has_choice: Array) -> None:
    links, nowhere = tokens.links, tokens.nowhere
    in_class = functools.partial(tokens.has, "class")
    noun, adjective = in_class(*CLASSES.noun), in_class(*CLASSES.adjective)
    numeral, preposition = in_class(*CLASSES.numeral, "dig"), in_class(*CLASSES.preposition)
    verb, finite = in_class(*CLASSES.verb), in_class(*CLASSES.finite_verb)
    infinitive, ending = in_class(*CLASSES.infinitive), in_class("aglt")
    quote, relative = tokens.has("lemma", *_QUOTES), tokens.has("lemma", *WORDS.relative)
    filler = in_class(*CLASSES.particle, *CLASSES.adverb, "adja") | ending | quote
    joiner = in_class(*CLASSES.coordinator) | tokens.has("lemma", ",")
    boundary = (in_class(*CLASSES.punctuation) & ~quote) | in_class(*CLASSES.subordinator)
    previous, following = tokens.follow("-1"), tokens.follow("1")
    joins_adjectives = joiner & adjective[previous] & (adjective & ~relative)[following]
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
    links["ruler"] = tokens.before(verb | in_class("ger", "pact", "ppas"), boundary)
    links["finite"] = tokens.before(finite)
    links["opener"] = tokens.before(boundary | joiner)
    links["ending"] = tokens.after(ending, boundary | verb)
    links["speaker"] = tokens.first_of(*_either_side(tokens, tokens.has("lemma", *_SPEAKERS)))
    links["last"] = np.append(tokens.offsets[1:] - 1, nowhere)[tokens.sentence]

    # A noun that no preposition or other noun governs is a subject or an object.
    free = noun & ~(preposition | (noun & ~in_class(*CLASSES.pronoun)))[outer]
    free &= ~in_class(*CLASSES.reflexive)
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

    groups = hash_names(GROUPS)
    members = [noun, adjective | numeral, finite | ending | infinitive]
    tokens.add_fact("group", np.select(members, groups[:-1], groups[-1]))
    negated = (tokens.has("lemma", *WORDS.negation) & ~noun)[previous]
    _add_number(tokens, "negated", negated + 2 * (infinitive & negated[links["lverb"]]))
    reflexive = tokens.has("lemma", *WORDS.reflexive)
    _add_number(tokens, "reflexive", _near(tokens, reflexive, boundary | finite))
    _add_number(tokens, "free", _near(tokens, free, boundary | verb))
    _add_number(tokens, "infinitive", _near(tokens, infinitive, boundary | finite))
    distance = np.where(links["lverb"] == nowhere, 0, tokens.positions - links["lverb"])
    _add_number(tokens, "distance", np.digitize(distance, [1, 2, 3, 4, 6, 9]))
    _add_number(tokens, "side", (links["lverb"] != nowhere) + 2 * (links["rverb"] != nowhere))
    _link_chain(tokens, has_choice)


def _link_chain(tokens: Tokens, is_member: Array) -> None:
    """Link each token to the previous member of a chain, and say what most divides the two."""
    tokens.links["previous"] = tokens.before(is_member)
    dividers = [
        *(tokens.has("class", *classes) for classes in _DIVIDERS),
        tokens.has("lemma", ","),
        tokens.has("class", *CLASSES.punctuation),
    ]
    found = [tokens.before(it & ~is_member, is_member) != tokens.nowhere for it in dividers]
    _add_number(tokens, "gap", np.select(found, range(1, len(found) + 1), 0))


def _add_number(tokens: Tokens, fact: str, digits: Array) -> None:
    """Stored models know a number by the hash of its digit."""
    tokens.add_fact(fact, hash_names("0123456789").take(digits))


def _either_side(tokens: Tokens, wanted: Array, barrier: Array | None = None) -> list[Array]:
    return [tokens.before(wanted, barrier), tokens.after(wanted, barrier)]


def _near(tokens: Tokens, wanted: Array, barrier: Array) -> Array:
    """1 if a wanted token is on the left, 2 if on the right, 3 if on both sides, or 0."""
    left, right = _either_side(tokens, wanted, barrier)
    return (left != tokens.nowhere) + 2 * (right != tokens.nowhere)
