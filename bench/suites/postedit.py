"""Post-editing. Its generated data is the inflection suite's toy grammar."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from bench.suites.inflection import generated_corpus, generated_lists
from bench.timing import LEVERET_SMT, Command, Setting, Workload, run_once
from smt.text.lines import read_lines

_SIZES = {"corpus": 28_500, "text": 145_000, "train": 12_000, "dev": 2_000}


def _write(path: Path, lines: Iterable[str]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)
    return path


def _text(setting: Setting, count: int) -> Iterable[str]:
    if not setting.data:
        return map(" ".join, generated_corpus(count, 1).sentences())
    return itertools.islice(itertools.cycle(read_lines(setting.data / "nbest/mono.pl.gz")), count)


def _lists(setting: Setting, name: str, count: int) -> list[Path]:
    """Lists, references and sources. Real lists are not repeated, so they may be fewer."""
    parts: tuple[Iterable[str], ...]
    if setting.data:
        lists, *texts = (
            read_lines(setting.data / f"nbest/{name}.{kind}")
            for kind in ("nbest.xz", "ref.pl", "src.en")
        )
        lists = itertools.takewhile(lambda line: int(line.partition(" ")[0]) < count, lists)
        parts = (lists, *(itertools.islice(text, count) for text in texts))
    else:
        parts = generated_lists(count, len(name))
    return [_write(setting.folder / f"postedit-{name}.{at}", part) for at, part in enumerate(parts)]


def workloads(setting: Setting) -> Iterator[Workload]:
    if not any(map(setting.wants, ("postedit train", "postedit apply"))):
        return
    sizes = {name: max(50, round(size * setting.scale)) for name, size in _SIZES.items()}
    corpus, editor, text = (
        setting.folder / f"postedit.{suffix}" for suffix in ("conllu", "model", "text")
    )
    tagger = setting.folder / f"postedit-{'real' if setting.data else setting.scale}.tagger"
    if setting.data:
        corpus = setting.data / "polish/train.conllu.gz"
    else:
        corpus.write_text(generated_corpus(sizes["corpus"], 0).conllu(), encoding="utf-8")
    if not tagger.exists():  # It is an input here, which --work keeps.
        options = (*setting.dev("polish"), "--lang", "pl", "-o", tagger)
        run_once((*LEVERET_SMT, "tagger", "train", corpus, *options))
    _write(text, _text(setting, sizes["text"]))
    tokens = sum(len(line.split()) for line in read_lines(text))
    (lists, references, sources), dev = (
        _lists(setting, split, sizes[split]) for split in ("train", "dev")
    )
    training: Command = (
        *(*LEVERET_SMT, "postedit", "train", lists, "-r", references, "--tagger", tagger),
        *("--mono", text, "--dev", dev[0], "--dev-ref", dev[1], "-o", editor),
    )
    with_source = (*training, "-s", sources, "--dev-source", dev[2])
    warm_up = (
        *LEVERET_SMT,
        "postedit",
        "train",
        dev[0],
        "-r",
        dev[1],
        "--tagger",
        tagger,
        "-o",
        editor,
    )
    yield Workload("postedit train", with_source, items=tokens, unit="tokens", warm_up=warm_up)
    if setting.wants(name := "postedit apply"):
        run_once(training)
        applying = (*LEVERET_SMT, "postedit", "apply", editor, text)
        yield Workload(name, applying, items=tokens, unit="tokens")
