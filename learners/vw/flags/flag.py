"""A flag of the command, and the conversions that several kinds of flag share."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from features.errors import InputError
from learners.console import at_least


class Flag(NamedTuple):
    names: str
    help: str
    metavar: str = ""  # Empty for a switch.
    convert: Callable[[str], Any] = str
    repeats: bool = False


def one_of(*choices: str) -> Callable[[str], str]:
    def convert(text: str) -> str:
        if text not in choices:
            raise argparse.ArgumentTypeError(f"'{text}' is not one of {', '.join(choices)}")
        return text

    return convert


def namespace_ids(text: str) -> str:
    r"""One character for each byte of the argument, after undoing escapes such as \x20."""
    ids = text.encode(errors="surrogateescape").decode("latin-1")
    return re.sub(r"\\x([0-9a-fA-F]{2})", lambda escape: chr(int(escape[1], 16)), ids)


count = at_least(1)


def refuse_flags(flags: argparse.Namespace, names: Iterable[str], other: str) -> None:
    """Raise if any of them is given."""
    for name in names:
        if getattr(flags, name):
            raise InputError(f"--{name} cannot go with {other}")
