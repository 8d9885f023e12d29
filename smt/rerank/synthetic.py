"""This module makes up an English-to-Polish sample for the demo, the tests and the benchmarks.

A tiny grammar makes the references. The "decoder" gets cases and genders wrong, as phrase-based
systems do, and its scores only weakly favour the right forms.
"""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from smt.corpus import Corpus

# Feminine and masculine (inanimate) nouns in the nominative, accusative, genitive and instrumental.
_NOUNS = {
    "book": ("f", "książka książkę książki książką"),
    "map": ("f", "mapa mapę mapy mapą"),
    "lamp": ("f", "lampa lampę lampy lampą"),
    "bag": ("f", "torba torbę torby torbą"),
    "newspaper": ("f", "gazeta gazetę gazety gazetą"),
    "wardrobe": ("f", "szafa szafę szafy szafą"),
    "bicycle": ("m", "rower rower roweru rowerem"),
    "table": ("m", "stół stół stołu stołem"),
    "key": ("m", "klucz klucz klucza kluczem"),
    "ticket": ("m", "bilet bilet biletu biletem"),
    "house": ("m", "dom dom domu domem"),
    "car": ("m", "samochód samochód samochodu samochodem"),
}
_ADJECTIVES = {"new": "now", "old": "star", "small": "mał", "red": "czerwon", "white": "biał"}
_ENDINGS = {"f": ("a", "ą", "ej", "ą"), "m": ("y", "y", "ego", "ym")}
_SUBJECTS = {"Anna": "a", "Maria": "a", "Ewa": "a", "Piotr": "", "Jan": "", "Adam": ""}
_CASES = ("nom", "acc", "gen", "inst")
_ACCUSATIVE, _GENITIVE, _INSTRUMENTAL = 1, 2, 3
_VERBS = {
    "saw": ("widział", _ACCUSATIVE, "widzieć", "imperf"),
    "bought": ("kupił", _ACCUSATIVE, "kupić", "perf"),
    "left": ("zostawił", _ACCUSATIVE, "zostawić", "perf"),
    "sought": ("szukał", _GENITIVE, "szukać", "imperf"),
    "used": ("używał", _GENITIVE, "używać", "imperf"),
}
_PREPOSITIONS = {
    "beside": ("obok", _GENITIVE),
    "behind": ("za", _INSTRUMENTAL),
    "under": ("pod", _INSTRUMENTAL),
}
_LIST_SIZE = 10


class SyntheticLists(NamedTuple):
    lists: list[str]  # Moses' lines, with word alignments.
    references: list[str]
    sources: list[str]

    def write(self, folder: Path, name: str) -> tuple[Path, Path, Path]:
        """Write ``name.nbest``, ``name.ref`` and ``name.src``, and return their paths."""
        paths = (folder / f"{name}.nbest", folder / f"{name}.ref", folder / f"{name}.src")
        for path, lines in zip(paths, self):
            _write_lines(path, lines)
        return paths


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", newline="\n")


class _AlignedWord(NamedTuple):
    source: str
    forms: list[str]  # The right one first; none for a word that Polish leaves out.
    lemma: str = ""
    tag: str = ""


def _noun_phrase(chance: random.Random, case: int) -> list[_AlignedWord]:
    noun, adjective = chance.choice(list(_NOUNS)), chance.choice(list(_ADJECTIVES))
    gender, forms = _NOUNS[noun]
    endings = [_ENDINGS[gender][case], *itertools.chain(*_ENDINGS.values())]
    stem, nouns = _ADJECTIVES[adjective], forms.split()
    categories = f"sg:{_CASES[case]}:{gender.replace('m', 'm3')}"
    return [
        _AlignedWord("the", []),
        _AlignedWord(
            adjective, [stem + ending for ending in endings], f"{stem}y", f"adj:{categories}:pos"
        ),
        _AlignedWord(noun, [nouns[case], *nouns], nouns[0], f"subst:{categories}"),
    ]


def _sentence(chance: random.Random) -> list[_AlignedWord]:
    subject, verb, place = (chance.choice(list(c)) for c in (_SUBJECTS, _VERBS, _PREPOSITIONS))
    (stem, case, lemma, aspect), (preposition, place_case) = _VERBS[verb], _PREPOSITIONS[place]
    gender = "f" if _SUBJECTS[subject] else "m1"
    verbs = [stem + ending for ending in (_SUBJECTS[subject], "", "a")]
    words = [
        _AlignedWord(subject, [subject], subject, f"subst:sg:nom:{gender}"),
        _AlignedWord(verb, verbs, lemma, f"praet:sg:{gender}:{aspect}"),
        *_noun_phrase(chance, case),
    ]
    if chance.random() < 0.8:
        tag = f"prep:{_CASES[place_case]}" + ":nwok" * (preposition == "pod")
        words.append(_AlignedWord(place, [preposition], preposition, tag))
        words += _noun_phrase(chance, place_case)
    return [*words, _AlignedWord(".", ["."], ".", "interp")]


def _decode(
    sentence: int, words: list[_AlignedWord], size: int, chance: random.Random
) -> list[str]:
    kept = [(at, word.forms) for at, word in enumerate(words) if word.forms]
    # Each form has a fluency, which mildly favours the right one, and a translation score.
    options = [
        {
            form: (chance.gauss(-3, 0.6) + 0.8 * (form == forms[0]), -chance.random())
            for form in forms
        }
        for _, forms in kept
    ]
    beam: list[tuple[float, float, tuple[str, ...]]] = [(0.0, 0.0, ())]
    for scores in options:
        extended = [
            (fluency + more, fidelity + also, (*chosen, form))
            for fluency, fidelity, chosen in beam
            for form, (more, also) in scores.items()
        ]
        beam = sorted(extended, key=lambda entry: -entry[0] - entry[1])[:size]
    links = " ".join(f"{source}-{target}" for target, (source, _) in enumerate(kept))
    return [
        f"{sentence} ||| {' '.join(chosen)}  ||| LM0= {fluency:.4f} WordPenalty0= {-len(chosen)} "
        f"TranslationModel0= {fidelity:.4f} ||| {(fluency + fidelity) / 2:.5f} ||| {links}"
        for fluency, fidelity, chosen in beam
    ]


def _decoded(count: int, seed: int, size: int) -> Iterator[tuple[list[_AlignedWord], list[str]]]:
    """Yield the words of each sentence, and the lines of its list."""
    chance = random.Random(seed)
    for sentence in range(count):
        words = _sentence(chance)
        yield words, _decode(sentence, words, size, chance)


def sample(sentences: int, seed: int = 0, list_size: int = _LIST_SIZE) -> SyntheticLists:
    """Make up ``sentences`` lists of ``list_size`` hypotheses, with references and sources.

    The same ``seed`` gives the same sample. In the decoder's total, ``LM0`` and
    ``TranslationModel0`` each have the weight 0.5, and ``WordPenalty0`` has 0.

    >>> made = sample(2, list_size=3)
    >>> len(made.lists), len(made.references), len(made.sources)
    (6, 2, 2)
    """
    made = SyntheticLists([], [], [])
    for words, lines in _decoded(sentences, seed, list_size):
        made.lists.extend(lines)
        made.references.append(" ".join(word.forms[0] for word in words if word.forms))
        made.sources.append(" ".join(word.source for word in words))
    return made


def write_extras(folder: Path, name: str, sentences: int, seed: int) -> None:
    """Write a tagged corpus and three systems' outputs, for the sentences that `sample` makes.

    Give the same ``sentences`` and ``seed`` as to `sample`. ``name.conllu`` has the references with
    their lemmas and tags. ``name.a``, ``name.b`` and ``name.c`` have the translations of the three
    systems, which make independent mistakes.
    """
    made = [words for words, _ in _decoded(sentences, seed, _LIST_SIZE)]
    polish = [[word for word in words if word.forms] for words in made]
    corpus = Corpus.of(
        [[word.forms[0] for word in words] for words in polish],
        lemma=[[word.lemma for word in words] for words in polish],
        xpos=[[word.tag for word in words] for words in polish],
    )
    (folder / f"{name}.conllu").write_text(corpus.conllu(), encoding="utf-8", newline="\n")
    for system in "abc":
        chance = random.Random(f"{system}{seed}")
        entries = (_decode(0, words, 1, chance)[0] for words in made)
        _write_lines(
            folder / f"{name}.{system}", (entry.split("|||")[1].strip() for entry in entries)
        )
