"""This module adds and reads the arguments that several commands share."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from features.errors import InputError
from features.outputs import check_outputs
from learners.console import at_least

if TYPE_CHECKING:
    from smt.data.dataset import Dataset
    from smt.report import Comparison

#: The arguments of any command that name inputs. ``dev`` also stands for ``dev_ref`` and so on.
_INPUTS = (
    *("model", "tagger", "parser", "postedit", "ini", "file", "corpus", "text", "mono"),
    *("lists", "ref", "source", "trees", "scores", "dev", "test", "translations"),
    *("hypotheses", "baseline", "synonyms", "paraphrases"),
)


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _delimiter(text: str) -> str:
    if len(text.encode()) != 1 or text.isspace():
        raise argparse.ArgumentTypeError("the delimiter is one ASCII character")
    return text


def add_action(
    actions: argparse._SubParsersAction[argparse.ArgumentParser],
    name: str,
    summary: str,
    run: Callable[[argparse.Namespace], None] | None = None,
) -> argparse.ArgumentParser:
    """Add a subcommand such as ``train`` to the ``actions`` that ``add_subparsers`` returned."""
    action = actions.add_parser(name, help=summary, description=summary)
    if run:
        action.set_defaults(run=run)
    return action


def _seed(text: str) -> int:
    try:
        return int(text) % 2**64
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number") from None


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=_seed, default=0, metavar="N", help="(default: 0)")


def add_epochs(parser: argparse.ArgumentParser, explanation: str = "the best is kept") -> None:
    parser.add_argument("--epochs", type=at_least(1), metavar="N", help=explanation)


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="MODEL", required=True)


def add_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE", help="also write a self-contained HTML page")


def settings_of(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return a model's keyword arguments: ``log``, and those options in ``names`` that are set."""
    values = {name: vars(arguments).get(name) for name in names}
    return {name: value for name, value in values.items() if value is not None} | {"log": note}


def add_references(parser: argparse.ArgumentParser) -> None:
    explanation = "references, a line for each sentence; repeat for more of them"
    parser.add_argument("-r", "--ref", action="append", required=True, help=explanation)


def named_file(text: str) -> tuple[str, str]:
    name, _, path = text.partition("=")
    if not (name and path):
        raise InputError(f"'{text}' should read NAME=FILE")
    return name, path


def add_tokenize(parser: argparse.ArgumentParser) -> None:
    tokenizers = ("none", "13a", "intl", "zh", "ja-mecab", "ko-mecab", "char")
    explanation = "for BLEU (default: sacrebleu's for raw text, and none for tokenized text)"
    parser.add_argument("--tokenize", choices=tokenizers, help=explanation)


def add_lists(parser: argparse.ArgumentParser, trees: bool = False) -> None:
    """Add the argument NBEST, ``--source``, and the options that say how to read n-best lists.

    With ``trees``, also add ``--trees`` and ``--scores``.
    """
    add = parser.add_argument
    add("lists", metavar="NBEST", help="n-best lists, which may be compressed; - is standard input")
    add("-s", "--source", metavar="SRC", help="the sentences that were translated")
    if trees:
        add("--trees", metavar="FILE", help="a tree for each hypothesis: bracketed, or CoNLL-U")
        explanation = "a number for each hypothesis, a line each, in any units; repeatable"
        add("--scores", metavar="NAME=FILE", action="append", help=explanation)
    explanation = "for flat lists, which have no ids: the number of lines for each sentence"
    add("--list-size", type=at_least(1), metavar="N", help=explanation)
    add("--factor-delimiter", type=_delimiter, default="|", metavar="C", help="(default: |)")
    add_clip_inf(parser)


def add_clip_inf(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clip-inf", action="store_true", help="read a score of -inf as -100")


def add_held_out(parser: argparse.ArgumentParser, name: str, purpose: str, trees: bool) -> None:
    """Add the options for a held-out set: if ``name`` is "dev", ``--dev``, ``--dev-ref`` and so on.

    ``purpose`` is their heading in ``--help``.
    """
    add = parser.add_argument_group(purpose).add_argument
    add(f"--{name}", metavar="NBEST")
    add(f"--{name}-ref", metavar="REF", action="append")
    add(f"--{name}-source", metavar="SRC")
    if trees:
        add(f"--{name}-trees", metavar="FILE")
        add(f"--{name}-scores", metavar="NAME=FILE", action="append")


def open_lists(arguments: argparse.Namespace, name: str | None = None) -> Dataset:
    """Open the `Dataset` that the command line names: the lists, references, source and so on.

    ``name`` selects a held-out set instead: "dev" reads ``--dev``, ``--dev-ref`` and so on.
    """
    from smt.data.dataset import open_dataset
    from smt.nbest import read_nbest
    from smt.text.sentences import read_text

    options, prefix = vars(arguments), f"{name}_" if name else ""
    nbest = read_nbest(
        options[name or "lists"],
        factor_delimiter=arguments.factor_delimiter,
        clip_infinity=arguments.clip_inf,
        list_size=arguments.list_size,
    )
    references = [read_text(path) for path in options.get(f"{prefix}ref") or ()] or None
    scores = list(map(named_file, options.get(f"{prefix}scores") or ()))
    if len(dict(scores)) < len(scores):
        raise InputError("two files of scores have the same name")
    others = options[f"{prefix}source"], options.get(f"{prefix}trees"), dict(scores)
    dataset = open_dataset(nbest, references, *others)
    if missing := dataset.size - len(nbest.ids):
        note(f"{nbest.path}: {missing} of {dataset.size} sentences have no list, and stay empty")
    return dataset


def open_held_out(arguments: argparse.Namespace, name: str) -> Dataset | None:
    options = vars(arguments)
    if options[name] and options[f"{name}_ref"]:
        return open_lists(arguments, name)
    if any(value for key, value in options.items() if key.partition("_")[0] == name):
        raise InputError(f"the --{name} options need both --{name} and --{name}-ref")
    return None


def refuse_second_stdin(paths: list[str]) -> None:
    if paths.count("-") > 1:
        raise InputError("only one input can be standard input (-)")


def check_paths(arguments: argparse.Namespace) -> None:
    """Check the command line's file arguments before any work is done.

    Standard input may be named only once. An output must be writable, and must not also be an
    input. ``--report`` needs its libraries to be installed.
    """
    options = vars(arguments)
    values = [
        [named_file(text)[1] for text in value or ()] if name.endswith("scores") else value
        for name, value in options.items()
        if name.partition("_")[0] in _INPUTS
    ]
    paths = [p for value in values for p in (value if isinstance(value, list) else [value]) if p]
    refuse_second_stdin(paths)
    check_outputs([options.get("output"), options.get("report")], paths)
    if options.get("report"):
        from learners.report.page import require_libraries

        require_libraries()


def show_report(report: Comparison, path: str | None) -> None:
    from smt.report import write_report

    print(report.table())
    note("\n".join(report.notes))
    if path:
        write_report(path, report)


def print_lines(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)
