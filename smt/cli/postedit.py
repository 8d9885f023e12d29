"""``leveret-smt postedit``: repair the inflection of Polish translations."""

from __future__ import annotations

import argparse

from learners.console import at_least
from smt.cli import options
from smt.cli.options import add_action


def add_postedit(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    summary = "learn from n-best lists and their references"
    train = add_action(actions, "train", summary, _train)
    options.add_lists(train)
    options.add_references(train)
    purpose = "development data, for trust and the margin (default: some lists are set aside)"
    options.add_held_out(train, "dev", purpose, trees=False)
    add = train.add_argument
    add("--tagger", metavar="MODEL", required=True, help="from 'tagger train --lang pl'")
    add("--mono", metavar="TEXT", help="Polish text, a sentence a line")
    add("--epochs", type=at_least(1), default=5, metavar="N", help="(default: 5)")
    add("--seed", type=int, default=0, metavar="N", help="(default: 0)")
    add("-o", "--output", metavar="MODEL", required=True)

    add = add_action(actions, "apply", "print each sentence, repaired", _apply).add_argument
    add("model", metavar="MODEL")
    explanation = "text, or n-best lists, of which each first entry is edited; - is standard input"
    add("file", metavar="FILE", help=explanation)
    add("-s", "--source", metavar="SRC", help="needed if the model was trained with one")
    explanation = "from 0 to 1; the higher, the fewer words change (default: chosen in training)"
    add("--margin", type=float, metavar="X", help=explanation)
    add("--explain", action="store_true", help="list each change on standard error")


def _train(arguments: argparse.Namespace) -> None:
    from smt.postedit import PostEditor

    editor = PostEditor(arguments.tagger, arguments.epochs, arguments.seed % 2**64, options.note)
    corpus, held = options.open_lists(arguments), options.open_held_out(arguments, "dev")
    editor.fit_dataset(corpus, held, arguments.mono).save(arguments.output)


def _apply(arguments: argparse.Namespace) -> None:
    from smt.postedit import PostEditor

    editor = PostEditor.load(arguments.model)
    chunks = editor.edit(arguments.file, arguments.source, arguments.margin)
    if not editor.judges_input_:
        options.note("This model is of an earlier release, and harms correct text: retrain it.")
    if editor.margin_ is None and arguments.margin is None:
        options.note("This model changes nothing: no margin helped in training.")
    for lines, changes in chunks:
        options.print_lines(lines)
        if arguments.explain and changes:
            options.note("\n".join(map(str, changes)))
