"""``leveret-smt tagger``: tags, lemmas and chunks."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from smt.cli import options
from smt.cli.annotating import add_actions, print_chunks

if TYPE_CHECKING:
    from smt.corpus import Corpus
    from smt.text.sentences import Sentences


def configure(parser: argparse.ArgumentParser) -> None:
    train, apply = add_actions(parser, "tagger", ["conllu", "factors"])
    train.add_argument(
        "--learner",
        choices=["crf", "perceptron", "unigram"],
        default="crf",
        help="unigram gives each word its commonest tag, or <UNK> (default: crf)",
    )
    apply.set_defaults(run=_apply)


def _apply(arguments: argparse.Namespace) -> None:
    from smt.corpus.factors import factors
    from smt.tagging import Tagger
    from smt.text.vocabulary import Vocabulary

    options.input_paths(arguments, ["model", "file"])
    tagger = Tagger.load(arguments.model)
    bound = tagger.bind(Vocabulary())

    def render(corpus: Corpus, sentences: Sentences) -> bytes:
        corpus = tagger.fill(corpus, bound, bound.tag(sentences))
        if arguments.format == "factors":
            return factors(corpus, tagger.column_)
        return corpus.conllu_bytes()

    print_chunks(arguments, bound, render)
