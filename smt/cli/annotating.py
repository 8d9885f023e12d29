"""What ``leveret-smt tagger`` and ``leveret-smt parser`` share."""

from __future__ import annotations

import argparse
import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import smt
from learners.console import at_least
from smt.cli import options
from smt.cli.options import add_action

if TYPE_CHECKING:
    from smt.corpus import Corpus
    from smt.tagging import BoundTagger
    from smt.text.sentences import Sentences

_CORPUS = "CoNLL-U, two or three columns, or JSON; it may be compressed, and - is standard input"


def add_actions(
    parser: argparse.ArgumentParser, name: str, formats: list[str]
) -> tuple[argparse.ArgumentParser, argparse.ArgumentParser]:
    """Add ``train``, ``apply`` and ``eval``. Returns the first two, which have more arguments."""
    summaries = {
        "train": f"train a {name} on an annotated corpus",
        "apply": f"run a {name} on text, n-best lists or a corpus",
        "eval": f"print a {name}'s accuracy on an annotated corpus",
    }
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    train, apply, evaluate = (add_action(actions, *each) for each in summaries.items())
    train.add_argument("corpus", metavar="CORPUS", help=_CORPUS)
    train.add_argument("-o", "--output", required=True, metavar="MODEL")
    train.add_argument("--dev", metavar="CORPUS", help="chooses the epoch (default: set aside)")
    train.add_argument("--lang", help="pl uses Morfeusz; other languages need only the corpus")
    train.add_argument("--epochs", type=at_least(1), metavar="N")
    train.add_argument("--seed", type=int, default=0, metavar="N")
    apply.add_argument("model", metavar="MODEL")
    apply.add_argument("file", metavar="FILE", help=f"a sentence a line, n-best lists, {_CORPUS}")
    apply.add_argument(
        "--input",
        choices=["auto", "raw", "tokenized", "corpus"],
        default="auto",
        help="what FILE is; only raw text and lists are split at punctuation (default: auto)",
    )
    apply.add_argument("--format", choices=formats, default="conllu", help="(default: conllu)")
    evaluate.add_argument("model", metavar="MODEL")
    evaluate.add_argument("corpus", metavar="CORPUS", help=_CORPUS)
    evaluate.add_argument("--json", action="store_true")
    train.set_defaults(run=functools.partial(_train, name.title()))
    evaluate.set_defaults(run=functools.partial(_evaluate, name.title()))
    return train, apply


def _train(class_name: str, arguments: argparse.Namespace) -> None:
    from features.outputs import check_outputs

    check_outputs([arguments.output], options.input_paths(arguments, ["corpus", "dev", "tagger"]))
    given = {name: vars(arguments).get(name) for name in ("learner", "tagger", "epochs", "seed")}
    settings = {name: value for name, value in given.items() if value is not None}
    model = getattr(smt, class_name)(arguments.lang, log=options.note, **settings)
    model.fit(arguments.corpus, arguments.dev).save(arguments.output)


def print_chunks(
    arguments: argparse.Namespace,
    tagging: BoundTagger,
    render: Callable[[Corpus, Sentences], bytes],
) -> None:
    from features.threads import default_threads, map_ahead
    from smt.corpus.streams import token_chunks

    chunks = token_chunks(arguments.file, tagging.vocabulary, arguments.input, tagging.attested)
    # A thread that leaves a kernel would otherwise wait 5 ms for one that runs Python.
    sys.setswitchinterval(1e-4)
    sys.stdout.buffer.writelines(map_ahead(lambda chunk: render(*chunk), chunks, default_threads()))


def _evaluate(class_name: str, arguments: argparse.Namespace) -> None:
    import json

    options.input_paths(arguments, ["model", "corpus"])
    scores = getattr(smt, class_name).load(arguments.model).evaluate(arguments.corpus)
    if arguments.json:
        print(json.dumps(scores))
    else:
        for name, score in scores.items():
            print(f"{name.replace('_', ' '):<30}{score:6.2f}")
