"""This module has ``leveret-smt tagger`` (tags, lemmas, chunks) and ``parser`` (dependencies)."""

from __future__ import annotations

import argparse
import functools
import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import smt
from smt.cli import options
from smt.cli.options import add_action

if TYPE_CHECKING:
    from smt.corpus import Corpus
    from smt.segmentation.segmenter import Segmenter
    from smt.tagging import BoundTagger, Tagger
    from smt.text.sentences import Sentences

_CORPUS = "CoNLL-U, two or three columns, or JSON; it may be compressed, and - is standard input"


def _add_actions(
    parser: argparse.ArgumentParser, name: str, formats: list[str]
) -> tuple[argparse.ArgumentParser, argparse.ArgumentParser]:
    """Add the subcommands ``train``, ``apply`` and ``eval`` for a tagger or a parser.

    Return the argument parsers of ``train`` and ``apply``, so that the caller can add options.
    """
    summaries = {
        "train": f"train a {name} on an annotated corpus",
        "apply": f"run a {name} on text, n-best lists or a corpus",
        "eval": f"print a {name}'s accuracy on an annotated corpus",
    }
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    train, apply, evaluate = (add_action(actions, *entry) for entry in summaries.items())
    train.add_argument("corpus", metavar="CORPUS", help=_CORPUS)
    options.add_output(train)
    train.add_argument("--dev", metavar="CORPUS", help="chooses the epoch (default: set aside)")
    train.add_argument("--lang", help="pl uses Morfeusz; other languages need only the corpus")
    options.add_epochs(train)
    options.add_seed(train)
    apply.add_argument("model", metavar="MODEL")
    apply.add_argument("file", metavar="FILE", help=f"a sentence a line, n-best lists, {_CORPUS}")
    apply.add_argument(
        "--input",
        choices=["auto", "raw", "tokenized", "corpus", "paragraphs"],
        default="auto",
        help="what FILE is: raw or tokenized lines or lists, a corpus, or paragraphs, which are"
        " split into sentences (default: auto, which is never paragraphs)",
    )
    apply.add_argument("--format", choices=formats, default="conllu", help="(default: conllu)")
    evaluate.add_argument("model", metavar="MODEL")
    evaluate.add_argument("corpus", metavar="CORPUS", help=_CORPUS)
    evaluate.add_argument(
        "--input",
        choices=["corpus", "raw", "paragraphs"],
        default="corpus",
        help="what the model is given: the corpus' words, each sentence's text, or the whole text"
        " (default: corpus)",
    )
    evaluate.add_argument("--json", action="store_true")
    train.set_defaults(run=functools.partial(_train, name.title()))
    evaluate.set_defaults(run=functools.partial(_evaluate, name.title()))
    return train, apply


def _train(class_name: str, arguments: argparse.Namespace) -> None:
    settings = options.settings_of(arguments, "lang", "learner", "tagger", "epochs", "seed")
    model = getattr(smt, class_name)(**settings)
    model.fit(arguments.corpus, arguments.dev).save(arguments.output)


def _print_chunks(
    arguments: argparse.Namespace,
    tagger: Tagger,
    tagging: BoundTagger,
    segmenter: Segmenter | None,
    render: Callable[[Corpus, Sentences], bytes],
) -> None:
    from features.threads import default_threads, map_ahead
    from smt.segmentation.inputs import token_chunks

    spans = tagger.spans(tagging)
    chunks = token_chunks(arguments.file, tagging.vocabulary, arguments.input, spans, segmenter)
    # A thread that leaves a kernel would otherwise wait 5 ms for one that runs Python.
    sys.setswitchinterval(1e-4)
    sys.stdout.buffer.writelines(map_ahead(lambda chunk: render(*chunk), chunks, default_threads()))


def _evaluate(class_name: str, arguments: argparse.Namespace) -> None:
    model = getattr(smt, class_name).load(arguments.model)
    scores = model.evaluate(arguments.corpus, arguments.input)
    if arguments.json:
        print(json.dumps(scores))
    else:
        for name, score in scores.items():
            print(f"{name.replace('_', ' '):<30}{score:6.2f}")


def add_tagger(parser: argparse.ArgumentParser) -> None:
    train, apply = _add_actions(parser, "tagger", ["conllu", "factors"])
    train.add_argument(
        "--learner",
        choices=["crf", "perceptron", "unigram"],
        default="crf",
        help="unigram gives each word its commonest tag, or <UNK> (default: crf)",
    )
    apply.set_defaults(run=_apply_tagger)


def _apply_tagger(arguments: argparse.Namespace) -> None:
    from smt.corpus.corpus import factors
    from smt.tagging import Tagger
    from smt.text.vocabulary import Vocabulary

    tagger = Tagger.load(arguments.model)
    bound = tagger.bind(Vocabulary())

    def render(corpus: Corpus, sentences: Sentences) -> bytes:
        corpus = tagger.fill(corpus, bound, bound.tag(sentences))
        if arguments.format == "factors":
            lemmas = corpus.columns["lemma" if tagger.gives_lemmas_ else "form"]
            return factors(corpus.replace(lemma=lemmas), tagger.column_)
        return corpus.conllu_bytes()

    _print_chunks(arguments, tagger, bound, tagger.segmenter_, render)


def add_parser(parser: argparse.ArgumentParser) -> None:
    train, apply = _add_actions(parser, "parser", ["conllu", "brackets"])
    explanation = "the tagger to parse with (default: one trained on CORPUS)"
    train.add_argument("--tagger", metavar="MODEL", help=explanation)
    apply.set_defaults(run=_apply_parser)


def _apply_parser(arguments: argparse.Namespace) -> None:
    from smt.parsing import Parser
    from smt.text.vocabulary import Vocabulary

    parser = Parser.load(arguments.model)
    bound = parser.bind(Vocabulary())

    def render(corpus: Corpus, sentences: Sentences) -> bytes:
        if arguments.format == "conllu":
            parsed = bound.parse(sentences, relations=True)
            return parser.fill(corpus, bound, parsed).conllu_bytes()
        lines = bound.parse(sentences).trees().bracketed(corpus["form"], corpus.offsets)
        return "\n".join([*lines, ""]).encode()

    _print_chunks(arguments, parser.tagger, bound.tagging, parser.segmenter_, render)
