"""A toy treebank of a language that is nothing like Polish: suffixes, many cases, no gender."""

import random

from smt.corpus import Corpus

CASES = {"Nom": "", "Par": "ta", "Ine": "ssa", "Ela": "sta", "Ade": "lla", "All": "lle"}
VERBS = {"Par": "ota", "Ine": "asu", "Ela": "puhu", "Ade": "aja", "All": "anna"}


def _stem(chance, last):
    return "".join(chance.choice("ktpmhv") + chance.choice("aeu") for _ in range(2)) + last


def _phrase(chance, case):
    number = chance.choice(["Sing", "Plur"])
    ending = "j" * (number == "Plur") + CASES[case]
    words = [(_stem(chance, "rei"), "ADJ", "A"), (_stem(chance, "no"), "NOUN", "N")]
    return [(stem + ending, stem, *tags, f"Case={case}|Number={number}") for stem, *tags in words]


def treebank(count, seed=0):
    """Nearly every noun and adjective is new."""
    chance, sentences = random.Random(seed), []
    for _ in range(count):
        subject, (case, verb) = _phrase(chance, "Nom"), chance.choice(list(VERBS.items()))
        number = subject[0][-1].partition("|")[2]
        predicate = (verb + "vat" * ("Plur" in number), verb, "VERB", "V", f"{number}|Person=3")
        stop = (".", ".", "PUNCT", "Punct", "_")
        sentences.append([*subject, predicate, *_phrase(chance, case), stop])
    forms, *columns = ([[row[at] for row in each] for each in sentences] for at in range(5))
    return Corpus.of(forms, **dict(zip(["lemma", "upos", "xpos", "feats"], columns)))
