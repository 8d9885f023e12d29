"""``leveret-smt postedit`` repairs the inflection of Polish translations."""

from __future__ import annotations

import argparse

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
    options.add_epochs(train, "(default: 5)")
    options.add_seed(train)
    options.add_output(train)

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

    editor = PostEditor(**options.settings_of(arguments, "tagger", "epochs", "seed"))
    dataset, held = options.open_lists(arguments), options.open_held_out(arguments, "dev")
    editor.fit_dataset(dataset, held, arguments.mono).save(arguments.output)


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
