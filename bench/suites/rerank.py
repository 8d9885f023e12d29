"""Scoring and reranking. The peer is sacrebleu, scoring each sentence or hypothesis once; for
minimum risk by chrF, it is fastchrf.

Moses' ``extractor`` and ``kbmira`` together take 1.3 times as long as sacrebleu does on all the
hypotheses, which lets the MIRA workload be compared with them where Moses is not built.
"""

from __future__ import annotations

import contextlib
import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench.timing import LEVERET_SMT, Command, Run, Setting, Workload, run_once
from smt.rerank.synthetic import sample
from smt.text.lines import read_lines

_LISTS = {"train": 12_000, "dev": 2_000, "test": 300}
_GENERATED_LISTS, _GENERATED_SIZE = 1000, 100
_SEEDS = {"train": 5, "dev": 3, "test": 4}
#: sacrebleu keeps all it reads in memory, so it is given no more hypotheses than this.
_MOST_FOR_SACREBLEU = 1_300_000
_SACREBLEU = (sys.executable, "-m", "sacrebleu", "--tokenize", "none", "--force", "-b", "-w", "2")


class _Files(NamedTuple):
    lists: Path
    references: Path
    sources: Path
    hypotheses: Path  # Every hypothesis, a line each,
    repeated: Path  # and its reference.
    firsts: Path  # Each list's first hypothesis.
    size: int  # In hypotheses.
    list_count: int


def _sentences(setting: Setting, name: str) -> Iterator[tuple[list[str], str, str]]:
    """Without end: a list's lines after their id, its reference and its source."""
    generated = None if setting.data else sample(_GENERATED_LISTS, _SEEDS[name], _GENERATED_SIZE)
    stem = f"{setting.data}/nbest/{name}"
    while True:
        lines, references, sources = generated or (
            read_lines(f"{stem}.{kind}") for kind in ("nbest.xz", "ref.pl", "src.en")
        )
        grouped = itertools.groupby((line.partition(" ") for line in lines), lambda each: each[0])
        yield from zip(([each[2] for each in own] for _, own in grouped), references, sources)


def _written(setting: Setting, name: str) -> _Files:
    """Uncompressed lists, cut or repeated to the setting's scale."""
    paths = {kind: setting.folder / f"rerank-{name}.{kind}" for kind in _Files._fields[:-2]}
    list_count, count = max(10, round(_LISTS[name] * setting.scale)), 0
    sentences = itertools.islice(_sentences(setting, name), list_count)
    with contextlib.ExitStack() as stack:
        files = {
            role: stack.enter_context(paths[role].open("w", encoding="utf-8")) for role in paths
        }
        for at, (rests, reference, source) in enumerate(sentences):
            texts = [rest.split("|||")[1].strip() + "\n" for rest in rests]
            files["lists"].writelines(f"{at} {rest}\n" for rest in rests)
            files["references"].write(f"{reference}\n")
            files["sources"].write(f"{source}\n")
            files["firsts"].write(texts[0])
            if count < _MOST_FOR_SACREBLEU:
                files["hypotheses"].writelines(texts)
                files["repeated"].write(f"{reference}\n" * len(rests))
            count += len(rests)
    return _Files(**paths, size=count, list_count=list_count)


def _other_score(ours: Run, peer: Run) -> str | None:
    found, expected = (re.findall(r"\d+\.\d\d", run.output)[0] for run in (ours, peer))
    return None if found == expected else f"we score {found}, and sacrebleu {expected}"


def _other_choices(ours: Run, peer: Run) -> str | None:
    """Rounding may break a near tie the other way. The first line of each may be cut."""
    pairs = list(zip(*(run.output.splitlines()[:0:-1] for run in (ours, peer))))
    differing = sum(one != other for one, other in pairs)
    return f"{differing} of the last {len(pairs)} choices differ" if differing > 2 else None


def _scoring(metric: str, hypotheses: Path, references: Path, count: int) -> Workload:
    ours = (*LEVERET_SMT, "score", hypotheses, "-r", references, "-m", metric)
    peer = (*_SACREBLEU, references, "-i", hypotheses, "-m", metric)
    return Workload(f"score {metric}", ours, peer, "sacrebleu", count, "sentences", _other_score)


def workloads(setting: Setting) -> Iterator[Workload]:
    train, dev = _written(setting, "train"), _written(setting, "dev")
    model, count = setting.folder / "rerank.model", train.size
    data: Command = (train.lists, "-r", train.references, "-s", train.sources, "--dev", dev.lists)
    data = (*data, "--dev-ref", dev.references, "--dev-source", dev.sources)
    scoring_all = (*_SACREBLEU, train.repeated, "-i", train.hypotheses)
    peer = scoring_all if count < _MOST_FOR_SACREBLEU else None

    def on_lists(name: str, *arguments: str | Path, peer: Command | None = None) -> Workload:
        return Workload(name, (*LEVERET_SMT, *arguments), peer, "sacrebleu", count, "hypotheses")

    yield _scoring("bleu", dev.hypotheses, dev.repeated, min(dev.size, _MOST_FOR_SACREBLEU))
    for metric in ("chrf", "ter"):  # sacrebleu is slow at these, so fewer lines will do.
        yield _scoring(metric, train.firsts, train.references, train.list_count)
    yield on_lists("oracle", "oracle", train.lists, "-r", train.references, peer=peer)
    yield on_lists("rerank mbr", "rerank", "mbr", train.lists)
    few = _written(setting, "test")  # fastchrf takes about a minute for a thousand lists.
    by_chrf = (*LEVERET_SMT, "rerank", "mbr", few.lists, "--metric", "chrf", "--sharpness", "0")
    by_peer = (sys.executable, "-m", "bench.pairwise_chrf", few.lists)
    yield Workload(
        "rerank mbr, chrf", by_chrf, by_peer, "fastchrf", few.size, "hypotheses", _other_choices
    )
    training = ("rerank", "train", *data, "-o", model)
    mira = ("--learner", "mira", "--features", "dense", "--epochs", "60")
    yield on_lists("rerank train, mira", *training, *mira, peer=peer)
    for learner in ("mert", "pro"):
        dense = ("--learner", learner, "--features", "dense")
        yield on_lists(f"rerank train, {learner}", *training, *dense)
    perceptron = ("--learner", "perceptron", "--features", "ngram")
    yield on_lists("rerank train, perceptron", *training, *perceptron)
    yield on_lists("rerank train, defaults", *training)
    yield on_lists("ablate", "ablate", *data, "--features", "dense,ngram,dense+ngram")

    applied = setting.folder / "rerank-applied.model"
    small = (dev.lists, "-r", dev.references, "-s", dev.sources)
    if setting.wants("rerank apply"):
        run_once((*LEVERET_SMT, "rerank", "train", *small, "-o", applied))
    yield on_lists("rerank apply", "rerank", "apply", applied, train.lists, "-s", train.sources)
    yield Workload("demo", (*LEVERET_SMT, "demo"))
