"""This package is the ``leveret-smt`` command. It imports only the subcommand that is being run.

A subcommand's module has ``add_NAME(parser)``, which adds its arguments and sets ``run`` to the
function to call. NumPy and the rest are imported inside that function, so that ``--help`` is quick.
"""

from __future__ import annotations

import argparse
import importlib
import sys
from typing import NoReturn

from features.errors import InputError
from learners.console import release, run_command
from smt.cli.options import add_action, check_paths

COMMANDS = {
    "demo": "train and apply a reranker on a small synthetic sample",
    "score": "score translations against references",
    "oracle": "pick the best hypothesis of each list, given the references",
    "merge": "make one set of n-best lists from several systems' outputs or lists",
    "rerank": "train or apply a reranker of n-best lists",
    "ablate": "compare the reranker's feature sets",
    "mertdir": "write the programs for Moses' mert-moses.pl --mertdir",
    "tagger": "train, apply or evaluate a tagger",
    "parser": "train, apply or evaluate a dependency parser",
    "inflect": "inflect Polish phrases, or choose word forms from lemmas",
    "postedit": "repair the inflection of Polish translations",
}
#: These subcommands live in a module of another name.
_MODULES = {"oracle": "rerank", "ablate": "rerank", "tagger": "annotators", "parser": "annotators"}


def _run() -> None:
    parser = argparse.ArgumentParser(
        prog="leveret-smt", description="Rerank, repair and score machine translation."
    )
    # Looking the version up takes a while.
    parser.add_argument(
        "--version", action="version", version=release() if "--version" in sys.argv else ""
    )
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = add_action(subcommands, name, summary)
        if sys.argv[1:2] == [name]:
            module = importlib.import_module(f"smt.cli.{_MODULES.get(name, name)}")
            getattr(module, f"add_{name}")(subparser)
    arguments = parser.parse_args()
    for name, value in vars(arguments).items():  # An unset shell variable gives an empty value.
        if value == "" or (isinstance(value, list) and "" in value):
            raise InputError(f"the argument '{name.replace('_', '-')}' is empty")
    check_paths(arguments)
    from features.kernels.cache import notice

    notice.is_wanted = True
    arguments.run(arguments)


def main() -> NoReturn:
    run_command(_run)
