"""Inflection. The peer is VW, on the text that ``inflect ldf`` writes.

Generated data comes from a toy grammar with a small vocabulary, so it leaves out the time that
real text spends in the dictionary.
"""

from __future__ import annotations

import functools
import random
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.timing import LEVERET_SMT, VW, Command, Setting, Workload, one_epoch, run_once
from smt.corpus import Corpus, read_corpus
from smt.morphology import Dictionary

_NOUNS = {
    **dict.fromkeys(("student", "nauczyciel", "rolnik", "pisarz"), "m1"),
    **dict.fromkeys(("kot", "ptak", "koń"), "m2"),
    **dict.fromkeys(("dom", "stół", "ogród", "most"), "m3"),
    **dict.fromkeys(("książka", "kobieta", "droga", "szkoła", "ryba"), "f"),
    **dict.fromkeys(("okno", "miasto", "drzewo", "jezioro"), "n"),
}
_ADJECTIVES = {"sg": ("nowy", "stary", "mały", "piękny"), "pl": ("różny", "liczny")}
_VERBS = ("widzieć", "lubić", "znać", "malować", "oglądać", "pamiętać")
_PREPOSITIONS = {"obok": "gen", "przy": "loc", "dzięki": "dat", "według": "gen"}
_SPEAKERS = {"i": "sg:pri", "we": "pl:pri", "you": "sg:sec"}
_SENTENCES = 28_500
_LIST_SIZE = 10


class Token(NamedTuple):
    form: str
    lemma: str
    tag: str
    gloss: str  # Stands for the source word; empty if there is none.


@functools.cache
def _cells(lemma: str, word_class: str) -> dict[str, str]:
    forms = sorted(Dictionary().paradigm(lemma), key=lambda form: not form.qualifiers)
    return {
        tag: entry.text for entry in forms for tag in entry.tags if tag.startswith(f"{word_class}:")
    }


def inflected(lemma: str, tag: str, gloss: str = "") -> Token:
    return Token(_cells(lemma, tag.partition(":")[0])[tag], lemma, tag, gloss or lemma)


def _phrase(chance: random.Random, case: str) -> list[Token]:
    noun, number = chance.choice(list(_NOUNS)), chance.choice(("sg", "sg", "pl"))
    shared = f"{number}:{case}:{_NOUNS[noun]}"
    adjective = inflected(chance.choice(_ADJECTIVES[number]), f"adj:{shared}:pos")
    return [adjective, inflected(noun, f"subst:{shared}", noun + "s" * (number == "pl"))]


def sentence(chance: random.Random) -> list[Token]:
    """Lemmas tell every form but the person of a verb without a subject, which its gloss tells."""
    verb, is_negated = chance.choice(_VERBS), chance.random() < 0.3
    if chance.random() < 0.25:
        speaker = chance.choice(list(_SPEAKERS))
        tokens, predicate = [], inflected(verb, f"fin:{_SPEAKERS[speaker]}:imperf", speaker)
    else:
        tokens = _phrase(chance, "nom")
        _, number, _, gender = tokens[1].tag.split(":")
        tags = (f"fin:{number}:ter:imperf", f"praet:{number}:{gender}:imperf")
        is_past = chance.random() < 0.5
        predicate = inflected(verb, tags[is_past], verb + "ed" * is_past)
    tokens += [Token("nie", "nie", "qub", "not")] * is_negated
    tokens += [predicate, *_phrase(chance, "gen" if is_negated else "acc")]
    if chance.random() < 0.5:
        word, case = chance.choice(list(_PREPOSITIONS.items()))
        tokens += [Token(word, word, f"prep:{case}", word), *_phrase(chance, case)]
    return [*tokens, Token(".", ".", "interp", ".")]


def generated_corpus(count: int, seed: int) -> Corpus:
    chance = random.Random(seed)
    sentences = [sentence(chance) for _ in range(count)]
    forms, lemmas, tags = (
        [[token[at] for token in tokens] for tokens in sentences] for at in range(3)
    )
    return Corpus.of(forms, lemma=lemmas, xpos=tags)


def generated_lists(count: int, seed: int) -> tuple[list[str], list[str], list[str]]:
    """Lines of n-best lists in which some forms are wrong, their references and their sources."""
    chance, lists, references, sources = random.Random(seed), [], [], []

    def garbled(token: Token) -> str:
        cells = _cells(token.lemma, token.tag.partition(":")[0])
        forms = sorted(
            {spelling for tag, spelling in cells.items() if not tag.endswith((":com", ":sup"))}
        )
        return chance.choice(forms) if forms and chance.random() < 0.2 else token.form

    for number in range(count):
        tokens = sentence(chance)
        links = " ".join(f"{at}-{at}" for at in range(len(tokens)))
        for rank in range(_LIST_SIZE):
            words = " ".join(map(garbled, tokens))
            lists.append(f"{number} ||| {words} ||| LM0= {-rank} ||| {-rank} ||| {links}")
        references.append(" ".join(token.form for token in tokens))
        sources.append(" ".join(token.gloss for token in tokens))
    return lists, references, sources


def _corpus(setting: Setting, count: int) -> Corpus:
    if not setting.data:
        return generated_corpus(count, 0)
    corpus = read_corpus(setting.data / "polish/train.conllu.gz")
    return corpus.take(np.arange(count) % len(corpus))


def workloads(setting: Setting) -> Iterator[Workload]:
    corpus_file, ldf, model = (
        setting.folder / f"inflect.{suffix}" for suffix in ("conllu", "vw", "model")
    )
    corpus = _corpus(setting, max(50, round(_SENTENCES * setting.scale)))
    corpus_file.write_text(corpus.conllu(), encoding="utf-8")

    def ours(name: str, *arguments: str | Path) -> Workload:
        command = (*LEVERET_SMT, *arguments)
        warm_up = one_epoch(command)
        return Workload(name, command, items=corpus.token_count, unit="tokens", warm_up=warm_up)

    training: Command = ("inflect", "train", corpus_file, *setting.dev("polish"), "-o", model)
    writing = ours("inflect ldf", "inflect", "ldf", corpus_file)
    yield writing
    if setting.wants(name := "inflect train, ldf"):
        with ldf.open("wb") as file:
            subprocess.run(writing.ours, stdout=file, check=True)
        flags = ("--csoaa_ldf", "mc", "-q", "st", "--ignore_linear", "s", "-b", "24", "-l", "0.15")
        one_pass = ours(name, *training, "--learner", "ldf", "--epochs", "1")
        yield one_pass._replace(peer=(*VW, "-d", ldf, *flags, "--quiet"))
    yield ours("inflect train, perceptron", *training, "--learner", "perceptron")
    yield ours("inflect train, crf", *training, "--learner", "crf")
    yield ours("inflect train, ensemble", *training)
    if any(map(setting.wants, ("inflect apply", "inflect eval"))):
        if not setting.wants("inflect train, ensemble"):
            run_once((*LEVERET_SMT, *training))
        yield ours("inflect apply", "inflect", "apply", model, corpus_file)
        yield ours("inflect eval", "inflect", "eval", model, corpus_file)
    if setting.scale < 1:
        yield ours("inflect ablate", "inflect", "ablate", corpus_file, "--test", corpus_file)
