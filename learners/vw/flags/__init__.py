"""The flags of the ``leveret`` command. This imports nothing heavy, so ``--help`` is quick."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from features.errors import InputError
from learners.vw.flags import learning, running, tables
from learners.vw.flags.flag import Flag

GROUPS = learning.GROUPS | running.GROUPS | tables.GROUPS
_FIRST_VALUE_COUNTS = ("--learning_rate", "--power_t")
#: What VW has and Leveret lacks, by the start of its flags.
_REFUSED = {
    r"cb|ccb_|slates|cats|warm_cb|explore_eval|epsilon|dsjson|multiworld_test|automl": (
        "Leveret has no contextual bandits"
    ),
    r"search": "Leveret has no learning to search; for sequences, see learners.SequenceLabeler",
    r"lda": "Leveret has no topic models",
    r"(ksvm|kernel|reprocess)$": "Leveret has no kernel SVM; -q, --lrq and --nn fit curves too",
    r"span_server|(unique_id|total|node)$": "to train on several machines, use --dask",
    r"active|cs_active": "Leveret has no active learning",
    r"dump_json_weights_include": "--invert_hash has the names and the optimiser's state",
    r"(json|flatbuffer)$": "the data must be VW text or a table",
}
_FLAGS = [flag for group in GROUPS.values() for flag in group]
# These would make the losses incomparable, by changing the labels or the held-out examples.
_NOT_SWEPT = ("--binary", "--named_labels", "--indexing", "--holdout_", "--pass_memory")
#: The flags that --sweep takes, by each of their names.
SWEEPABLE = {
    name: flag
    for title, group in GROUPS.items()
    if title.startswith(("task", "features", "update", "passes"))
    for flag in group
    if flag.metavar != "K" and not flag.names.startswith(_NOT_SWEPT)
    for name in flag.names.split()
}


def _path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the file's name is empty")
    return text


class _FlagParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message.removeprefix("argument "))

    def print_help(self, file: Any = None) -> None:
        """argparse's own would hide a failure to write."""
        print(self.format_help(), end="", file=file)


def _make_parser(given: set[str]) -> _FlagParser:
    """Unless help is wanted, with the given flags alone: all take as long as a small file."""
    parser = _FlagParser(
        prog="leveret",
        usage="leveret [FILE] [flags]",
        description="Linear learning, with Vowpal Wabbit's flags and its answers.",
        epilog="Example: leveret train.vw --oaa 3 -f model && leveret test.vw -t -i model -p out",
        allow_abbrev=False,
        formatter_class=lambda prog: argparse.HelpFormatter(prog, max_help_position=36, width=100),
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    for title, flags in GROUPS.items():
        group = parser.add_argument_group(title)
        for flag in (it for it in flags if given & {"-h", "--help", *it.names.split()}):
            details: dict[str, Any] = {"action": "store_true"}
            if flag.metavar:
                convert = _path if flag.metavar in ("FILE", "FOLDER") else flag.convert
                details = {"action": "append", "metavar": flag.metavar, "type": convert}
            group.add_argument(*flag.names.split(), help=flag.help, **details)
    return parser


def parse_flags(words: Sequence[str]) -> argparse.Namespace:
    """Each flag's value under its long name: None if absent, and a list if it may repeat."""
    words = _one_word_each(words)
    arguments = _make_parser({word.partition("=")[0] for word in words}).parse_args(words)
    for flag in _FLAGS:
        name = flag.names.split()[-1]
        values = vars(arguments).setdefault(name[2:], None if flag.metavar else False)
        if flag.repeats:
            setattr(arguments, name[2:], values or [])
        elif flag.metavar and values:
            if len(set(values)) > 1 and name not in _FIRST_VALUE_COUNTS:
                given = (
                    "two data files are given," if name == "--data" else f"{name} is given twice,"
                )
                raise InputError(f"{given} as {values[0]} and as {values[-1]}")
            setattr(arguments, name[2:], values[0])
    _add_implied(arguments)
    return arguments


def _add_implied(flags: argparse.Namespace) -> None:
    flags.testonly |= flags.noop
    flags.daemon |= flags.port is not None or bool(flags.pid_file)
    flags.daemon &= not (flags.no_daemon or flags.dry_run)
    flags.log_level = flags.log_level or ("error" if flags.quiet else "info")
    flags.quiet |= flags.driver_output_off


def _one_word_each(words: Sequence[str]) -> list[str]:
    """Each value as ``--flag=value``, by VW's rules: a list flag takes all up to the next flag."""
    by_name = {name: flag for flag in _FLAGS for name in flag.names.split()}
    known = {*by_name, "-h", "--help", "--version"}
    pairs: list[tuple[str, str | None]] = []
    later_values: list[int] = []
    for word in words:
        name, value = pairs[-1] if pairs else ("--help", None)
        flag, is_long = by_name.get(name, Flag(name, "")), word.startswith("--")
        if flag.metavar and value is None and not is_long and word not in known:
            pairs[-1] = name, word  # Also one such as the -2a of --affix.
        elif word.startswith("-") and word != "-":
            name, equals, rest = word.partition("=") if is_long else (word[:2], word[2:3], word[2:])
            if name not in known:
                raise InputError(unknown_flag(name, known))
            pairs.append((name, rest.removeprefix("=" * (not is_long)) if equals else None))
        elif flag.repeats and (name != "--sweep" or "=" in word):
            later_values += [len(pairs)] * (name != "--dictionary" or word[1:2] != ":")
            pairs.append((name, word))
        else:
            pairs.append(("--data", word))
    if not any(name in ("-d", "--data") for name, _ in pairs):  # Then FILE may follow a list.
        for at in later_values[::-1]:
            if (
                (word := pairs[at][1] or "") == "-"
                or re.search(r"\w[./]|/\w", word)
                or _is_file(word)
            ):
                pairs[at] = "--data", word
                break
    return [name if value is None else f"{name}={value}" for name, value in pairs]


def _is_file(word: str) -> bool:
    return os.path.exists(word) and not os.path.isdir(word)


def unknown_flag(name: str, known: set[str], fault: str = "is not supported") -> str:
    import difflib

    for pattern, reason in _REFUSED.items():
        if re.match(pattern, name.removeprefix("--")):
            return f"{name} {fault}: {reason}"
    similar = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
    advice = f"did you mean {similar[0]}?" if similar else "see leveret --help"
    return f"{name} {fault}; {advice}"
