"""This module parses the command lines of Moses' programs. Unsupported flags are refused."""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Callable
from itertools import chain, pairwise
from pathlib import Path
from typing import NoReturn

from features.errors import InputError
from features.outputs import check_outputs
from learners.console import at_least
from smt.tuning.folder import MERT_RESULT, PRO_HEADER, PROGRAMS

#: These arguments name files.
_FILES = {"reference", "nbest", "ffile", "scfile", "ifile", "output_file"}
_FILES |= {"sparse_weights", "dense_init", "sparse_init"}


class _ProgramParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = message.replace("unrecognized arguments", "cannot do what these ask for")
        raise InputError(f"Leveret's {self.prog}: {message}")


def _listed(text: str) -> list[str]:
    if not text.strip(","):
        raise argparse.ArgumentTypeError("it is empty")
    return list(filter(None, text.split(",")))


def _positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("it must be above 0")
    return float(text)


def _add_scorer(add: Callable[..., argparse.Action], short: bool = False) -> None:
    add(*["-s"] * short, "--sctype", help="BLEU or CHRF")
    add("-c", "--scconfig", default="", help="case:true|false, reflen:closest|shortest|average")


def _add_pool(add: Callable[..., argparse.Action]) -> None:
    for flags in (("-F", "--ffile"), ("-S", "--scfile")):
        add(*flags, type=_listed, action="extend", required=True, help="from 'extractor'")
    add("-r", "--random-seed", "--rseed", dest="seed", type=at_least(0), default=0)


def _extractor(add: Callable[..., argparse.Action]) -> None:
    _add_scorer(add, short=True)
    add("-r", "--reference", type=_listed, required=True)
    add("-n", "--nbest", type=_listed, required=True)
    add("-F", "--ffile", default="features.data")
    add("-S", "--scfile", default="statscore.data")
    add("-b", "--binary", action="store_true", help="the files always are")
    add("-v", "--verbose", metavar="LEVEL")


def _evaluator(add: Callable[..., argparse.Action]) -> None:
    _add_scorer(add, short=True)
    add("-R", "--reference", type=_listed, required=True)
    add("-n", "--nbest", "-C", "--candidate", required=True, help="lists, or a translation a line")


def _mert(add: Callable[..., argparse.Action]) -> None:
    _add_scorer(add, short=True)
    _add_pool(add)
    add("-d", "--pdim", type=at_least(1), required=True)
    add("-i", "--ifile", type=_listed, required=True)
    add("-n", "--ntry", type=at_least(0), default=1, help="random starts")
    add("-m", "--nrandom", type=at_least(0), default=0, help="random directions")
    add("-t", "--type", choices=("powell", "random-direction"), default="powell")
    add("-o", "--optimize", type=_listed, help="the weights to tune, such as LM0_0")
    add("-p", "--sparse-weights", help="their sum is one more dense score")
    add("-T", "--threads", type=at_least(1), default=1)
    add("-v", "--verbose", metavar="LEVEL")


def _kbmira(add: Callable[..., argparse.Action]) -> None:
    _add_scorer(add)
    _add_pool(add)
    add("-d", "--dense-init")
    add("-s", "--sparse-init")
    add("-o", "--output-file", required=True)
    add("-J", "--iters", type=at_least(1), default=60)
    add("-C", "--cparam", type=_positive, default=0.01)
    add("-D", "--decay", type=_positive, default=0.999)
    add("-t", "--type", choices=("nbest",), default="nbest")
    add("--verbose", action="store_true")


def _pro(add: Callable[..., argparse.Action]) -> None:
    _add_pool(add)
    add("-o", "--output-file", required=True)
    add("-b", "--smooth-brevity-penalty", action="store_true")


def _megam(add: Callable[..., argparse.Action]) -> None:
    for flag in ("-fvals", "-nobias"):
        add(flag, action="store_true")
    add("-maxi")
    add("kind", choices=("binary",))
    add("file", help="from 'pro', which has already found the weights")


def _remove_result(path: Path) -> None:
    """Delete ``path`` if it holds the weights from an earlier run of ``pro``.

    Otherwise ``mert-moses.pl`` would use those stale weights if this run failed.
    """
    if path.is_file():
        with path.open("rb") as file:
            is_result = file.read(len(PRO_HEADER)) == PRO_HEADER.encode()
        if is_result:
            path.unlink()


def _check_paths(program: str, arguments: argparse.Namespace) -> None:
    """Refuse an output that would replace an input."""
    files = {name: value for name, value in vars(arguments).items() if name in _FILES and value}
    written = ("ffile", "scfile") if program == "extractor" else ("output_file",)
    outputs = [MERT_RESULT] if program == "mert" else [files.pop(name, None) for name in written]
    inputs = (value if isinstance(value, list) else [value] for value in files.values())
    check_outputs(outputs, chain.from_iterable(inputs))


def run_program() -> None:
    """Run the tuning program, such as ``mert``, that the first command-line argument names."""
    name, *words = sys.argv[1:] or [""]
    if name not in PROGRAMS:
        raise InputError(f"name one of {', '.join(PROGRAMS)}; 'leveret-smt mertdir' sets them up")
    for flag, value in pairwise(words):  # Before parsing, which may refuse another flag.
        if name == "pro" and flag in ("-o", "--output-file"):
            _remove_result(Path(value))
    parser = _ProgramParser(prog=name, allow_abbrev=False)
    adders = (_extractor, _mert, _kbmira, _pro, _evaluator, _megam)
    adders[PROGRAMS.index(name)](parser.add_argument)
    arguments = parser.parse_args(words)
    _check_paths(name, arguments)

    from smt.tuning import extractor, optimizers

    runs = {"extractor": extractor.extractor, "evaluator": extractor.evaluator}
    runs |= {"mert": optimizers.mert, "kbmira": optimizers.kbmira, "pro": optimizers.pro}
    runs.get(name, optimizers.megam)(arguments)
