"""``leveret-smt parser``: dependency trees."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from smt.cli import options
from smt.cli.annotating import add_actions, print_chunks

if TYPE_CHECKING:
    from smt.corpus import Corpus
    from smt.text.sentences import Sentences


def configure(parser: argparse.ArgumentParser) -> None:
    train, apply = add_actions(parser, "parser", ["conllu", "brackets"])
    explanation = "the tagger to parse with (default: one trained on CORPUS)"
    train.add_argument("--tagger", metavar="MODEL", help=explanation)
    apply.set_defaults(run=_apply)


def _apply(arguments: argparse.Namespace) -> None:
    from smt.parsing import Parser
    from smt.text.vocabulary import Vocabulary

    options.input_paths(arguments, ["model", "file"])
    parser = Parser.load(arguments.model)
    bound = parser.bind(Vocabulary())

    def render(corpus: Corpus, sentences: Sentences) -> bytes:
        if arguments.format == "conllu":
            parsed = bound.parse(sentences, relations=True)
            return parser.fill(corpus, bound, parsed).conllu_bytes()
        lines = bound.parse(sentences).trees().bracketed(corpus["form"], corpus.offsets)
        return "\n".join([*lines, ""]).encode()

    print_chunks(arguments, bound.tagging, render)
