"""Tagging, chunking and parsing. The peer is python-crfsuite, on the same features."""

from __future__ import annotations

import itertools
import random
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from bench.suites.inflection import generated_corpus, generated_lists
from bench.timing import LEVERET_SMT, Command, Run, Setting, Workload, one_epoch, run_once
from smt.corpus import Corpus, read_corpus
from smt.text.lines import read_lines

_CRFSUITE = (sys.executable, "-m", "bench.crfsuite")
#: In sentences, or for lists in hypotheses.
_SIZES = {"english": 12_544, "polish": 28_478, "text": 145_656, "lists": 1_197_362}
_TAGS, _WORDS = 45, 20_000


def _generated_treebank(count: int, seed: int) -> Corpus:
    """Tags in a Markov chain, words by Zipf's law, and heads that follow from the tags."""
    chance, forms, tags, heads = random.Random(seed), [], [], []
    for _ in range(count):
        steps = chance.choices([1, 2, 7, 11], k=chance.randint(3, 29))
        numbers = list(itertools.accumulate(steps, lambda tag, step: (3 * tag + step) % _TAGS))
        stems = [int(_WORDS ** chance.random() ** 2) for _ in numbers]
        endings = ["aeiou"[tag % 5] + "xyz"[tag % 3] for tag in numbers]
        forms.append([f"w{stem}{ending}" for stem, ending in zip(stems, endings)])
        tags.append([f"T{tag}" for tag in numbers])
        tops = [0, *(at for at, tag in enumerate(numbers[:-1], 1) if tag % 3 == 0), len(numbers)]
        above = [0, *tops[1:]]
        spans = zip(itertools.pairwise(tops), above)
        heads.append([str(head) for (a, b), up in spans for head in [b] * (b - a - 1) + [up]])
    return Corpus.of(forms, xpos=tags, head=heads, deprel=tags)


def _corpus(setting: Setting, language: str) -> tuple[Path, int]:
    count = max(50, round(_SIZES[language] * setting.scale))
    if setting.data:
        whole = read_corpus(setting.data / language / "train.conllu.gz")
        corpus = whole.take(np.arange(count) % len(whole))
    else:
        corpus = (generated_corpus if language == "polish" else _generated_treebank)(count, 0)
    path = setting.folder / f"tagging-{language}.conllu"
    path.write_text(corpus.conllu(), encoding="utf-8")
    return path, corpus.token_count


def _sample(setting: Setting, name: str) -> Iterable[str]:
    if not setting.data:
        if name == "lists":
            return generated_lists(2000, 1)[0]
        generate = generated_corpus if name == "text" else _generated_treebank
        return map(" ".join, generate(20_000, 1).sentences())
    if name == "english":
        lines = read_lines(setting.data / "nbest-english/train.nbest.xz")
        return (line.split("|||")[1].strip() for line in lines)
    file = "mono.pl.gz" if name == "text" else "train.nbest.xz"
    return read_lines(setting.data / "nbest" / file)


def _input(setting: Setting, name: str) -> tuple[Path, int]:
    """Polish ``text``, Polish ``lists`` or ``english`` text, cut or repeated to scale."""
    count = round(_SIZES["lists" if name == "lists" else "text"] * setting.scale)
    lines = itertools.chain.from_iterable(_sample(setting, name) for _ in itertools.count())
    path, tokens = setting.folder / f"tagging-{name}.txt", 0
    with path.open("w", encoding="utf-8") as file:
        for number, line in enumerate(itertools.islice(lines, count)):
            tokens += len((line.split("|||")[1] if name == "lists" else line).split())
            renumbered = f"{number // 100} {line.partition(' ')[2]}" if name == "lists" else line
            file.write(f"{renumbered}\n")
    return path, tokens


def _ours(name: str, tokens: int, *arguments: str | Path, peer: Command | None = None) -> Workload:
    command = (*LEVERET_SMT, *arguments)
    warm_up = one_epoch(command)
    return Workload(name, command, peer, "crfsuite", tokens, "tokens", warm_up=warm_up)


def _less_accurate(ours: Run, peer: Run) -> str | None:
    found, theirs = (float(re.findall(r"\d+\.\d\d", run.output)[0]) for run in (ours, peer))
    return f"our accuracy is {found}, and crfsuite's {theirs}" if found < theirs - 1 else None


def _english_tagging(setting: Setting) -> Iterator[Workload]:
    (corpus, size), (text, tokens) = _corpus(setting, "english"), _input(setting, "english")
    model, theirs = setting.folder / "english.tagger", setting.folder / "english.crfsuite"

    def peer(action: str, path: Path) -> Command | None:
        """Past the large size, crfsuite would train for over half an hour in each run."""
        return (*_CRFSUITE, action, "tags", model, theirs, path) if setting.scale <= 1 else None

    training = ("tagger", "train", corpus, *setting.dev("english"), "-o")
    for learner in ("unigram", "perceptron"):
        name = f"tagger train, English, {learner}"
        yield _ours(name, size, *training, setting.folder / learner, "--learner", learner)
    yield _ours("tagger train, English, crf", size, *training, model, peer=peer("train", corpus))
    if any(map(setting.wants, ("tagger apply, English", "tagger eval, English"))):
        if not setting.wants("tagger train, English, crf"):
            for command in filter(None, [(*LEVERET_SMT, *training, model), peer("train", corpus)]):
                run_once(command)
        test = setting.data / "english/test.conllu.gz" if setting.data else corpus
        evaluating = _ours("tagger eval, English", 0, "tagger", "eval", model, test)
        if judged := peer("eval", test):
            evaluating = evaluating._replace(peer=judged, disagreement=_less_accurate)
        yield evaluating
        applying = ("tagger", "apply", model, text)
        yield _ours("tagger apply, English", tokens, *applying, peer=peer("apply", text))

    parser = setting.folder / "english.parser"
    training = ("parser", "train", corpus, *setting.dev("english"), "-o", parser)
    yield (parsing := _ours("parser train", size, *training))
    if any(map(setting.wants, ("parser apply", "parser eval"))):
        if not setting.wants(parsing.name):
            run_once(parsing.ours)
        yield _ours("parser apply", tokens, "parser", "apply", parser, text)
        yield _ours("parser eval", size, "parser", "eval", parser, corpus)


def _polish_tagging(setting: Setting) -> Iterator[Workload]:
    (corpus, size), model = _corpus(setting, "polish"), setting.folder / "polish.tagger"
    command = ("tagger", "train", corpus, *setting.dev("polish"), "--lang", "pl", "-o", model)
    yield (training := _ours("tagger train, Polish", size, *command))
    names = {kind: f"tagger apply, Polish {kind}" for kind in ("text", "lists")}
    if any(map(setting.wants, names.values())) and not setting.wants(training.name):
        run_once(training.ours)
    for kind, name in names.items():
        if setting.wants(name):
            text, tokens = _input(setting, kind)
            yield _ours(name, tokens, "tagger", "apply", model, text)


def _treebanks(setting: Setting) -> Iterator[Workload]:
    """Small ones, with hundreds of full tags. They have no generated stand-in."""
    for path in sorted(setting.data.glob("ud/*-train.conllu.gz")) if setting.data else ():
        name, model = path.name.partition("-")[0], setting.folder / "treebank.tagger"
        size = read_corpus(path).token_count
        yield _ours(f"tagger train, {name}", size, "tagger", "train", path, "-o", model)


def workloads(setting: Setting) -> Iterator[Workload]:
    yield from _treebanks(setting)
    yield from _english_tagging(setting)
    yield from _polish_tagging(setting)
