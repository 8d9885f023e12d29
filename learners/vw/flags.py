"""The flags of the ``leveret`` command. This imports nothing heavy, so ``--help`` is quick."""

from __future__ import annotations

import argparse
import math
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from features.errors import InputError
from learners.console import at_least
from learners.linear.rules import RULES
from learners.linear.settings import LINKS, LOSSES, METRICS, WHOLE_PASS
from learners.linear.tasks import TASKS, Listing


class Flag(NamedTuple):
    names: str
    help: str
    metavar: str = ""  # Empty for a switch.
    convert: Callable[[str], Any] = str
    repeats: bool = False


def _one_of(*choices: str) -> Callable[[str], str]:
    def convert(text: str) -> str:
        if text not in choices:
            raise argparse.ArgumentTypeError(f"'{text}' is not one of {', '.join(choices)}")
        return text

    return convert


def _namespace_ids(text: str) -> str:
    r"""One character for each byte of the argument, after undoing escapes such as \x20."""
    ids = text.encode(errors="surrogateescape").decode("latin-1")
    return re.sub(r"\\x([0-9a-fA-F]{2})", lambda escape: chr(int(escape[1], 16)), ids)


def _interaction(order: int) -> Callable[[str], str]:
    def convert(text: str) -> str:
        if len(ids := _namespace_ids(text)) != order:
            raise argparse.ArgumentTypeError(
                f"'{text}' is not the first letters of {order} namespaces"
            )
        return ids

    return convert


def _batch_size(text: str) -> int:
    return WHOLE_PASS if text == "all" else at_least(1)(text)


def _interval(text: str) -> int | float:
    """A number of examples or, as a float, a factor. As in VW, only a point tells which."""
    number = float(text)
    if not 0 <= number < 1 << 62:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of 0 or more")
    return number + (number <= 1) if "." in text else max(math.ceil(number), 1)


def _path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the file's name is empty")
    return text


_count = at_least(1)


def _task_flag(task: Listing) -> Flag:
    if task.has_classes:
        return Flag(f"--{task.flag}", task.help, "K", _count)
    return Flag(f"--{task.flag}", task.help, "|".join(task.modes[:2]), _one_of(*task.modes))


def _metrics(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_one_of(*METRICS)(it.strip().lower()) for it in text.split(",")))


GROUPS: dict[str, list[Flag]] = {
    "input": [
        Flag("-d --data", "VW text, maybe compressed; -d may be left out (default: stdin)", "FILE"),
        Flag("--skip_bad_lines", "skip and count malformed lines, instead of stopping at one"),
        Flag("--no_stdin", "without a file, read no examples"),
        Flag("--threads", "threads to use; results do not depend on it", "N", _count),
        Flag("--dask", "train on a Dask cluster, or start one with N workers", "ADDRESS|local:N"),
    ],
    "models": [
        Flag("-f --final_regressor", "save the model", "FILE"),
        Flag("-i --initial_regressor", "start from a model of Leveret's or of VW 9's", "FILE"),
        Flag("-t --testonly", "predict without learning"),
        Flag("--predict_only_model", "save the weights without the optimiser's state"),
        Flag("--export_vw", "save a model that VW loads", "FILE"),
        Flag("--readable_model", "write the weights as text", "FILE"),
        Flag("--invert_hash", "write the weights as text, with their features' names", "FILE"),
        Flag("--save_folder", "let a line 'save_NAME|' of the data save the model here", "FOLDER"),
        Flag("--preserve_performance_counters", "go on from the loaded model's totals"),
    ],
    "output": [
        Flag("-p --predictions", "write predictions; 'stdout' or - for standard output", "FILE"),
        Flag("-r --raw_predictions", "write scores", "FILE"),
        Flag("--probabilities", "predict a probability for each class or candidate"),
        Flag("--scores", "predict a score for each class of --oaa"),
        Flag("--csoaa_rank", "predict a ranking of the candidates"),
        Flag("--link", f"applied to predictions: {', '.join(LINKS)}", "NAME", _one_of(*LINKS)),
        Flag("-a --audit", "print each example's features and weights"),
        Flag(
            "-P --progress", "a row every N examples; with a point, a factor (2.0)", "N", _interval
        ),
        Flag("--quiet", "print no progress and no summary"),
    ],
    "task (default: regression)": [
        Flag("--binary", "two classes, 1 and -1 (or 0)"),
        *(_task_flag(it) for it in TASKS.values() if it.flag),
        Flag("--named_labels", "names for the classes", "A,B,..."),
        Flag("--indexing", "the first class (default: from the data)", "0|1", at_least(0)),
        Flag("--loss_function", ", ".join(LOSSES), "NAME", _one_of(*LOSSES)),
        Flag("--quantile_tau", "the quantile to predict (0.5)", "X", float),
        Flag("--min_prediction", "clip predictions here, not at the lowest label", "X", float),
        Flag("--max_prediction", "clip predictions here, not at the highest label", "X", float),
    ],
    "features (a namespace is named by its first letter; : is every one)": [
        Flag("-b --bit_precision", "the table has 2^N weights (18)", "N", _count),
        Flag("-q --quadratic", "cross two namespaces", "AB", _interaction(2), True),
        Flag("--cubic", "cross three", "ABC", _interaction(3), True),
        Flag("--interactions", "cross any number", "AB...", _namespace_ids, True),
        Flag("--permutations", "cross a namespace with itself in every order"),
        Flag("--leave_duplicate_interactions", "keep both ab and ba"),
        Flag("--ngram", "add n-grams, in all namespaces or in one", "[A]N", _namespace_ids, True),
        Flag("--skips", "let n-grams skip up to N words", "[A]N", _namespace_ids, True),
        Flag("--affix", "add prefixes and suffixes, as in +3a,-2", "LIST", _namespace_ids),
        Flag(
            "--spelling", "add words' shapes; _ is the default namespace", "A", _namespace_ids, True
        ),
        Flag("--ignore", "drop namespaces", "AB...", _namespace_ids, True),
        Flag("--keep", "drop all other namespaces", "AB...", _namespace_ids, True),
        Flag(
            "--ignore_linear", "use namespaces in interactions only", "AB...", _namespace_ids, True
        ),
        Flag("--hash", "'all' hashes numeric names too", "strings|all", _one_of("strings", "all")),
        Flag("--hash_seed", "seed of the hash (0)", "N", at_least(0)),
        Flag("--noconstant", "add no constant feature"),
        Flag("-C --constant", "the constant's first weight", "X", float),
    ],
    "update (default: adaptive, normalized and invariant; naming any turns off the rest)": [
        Flag("--sgd", "plain gradient descent"),
        Flag("--adaptive", "a rate for each feature (AdaGrad)"),
        Flag("--normalized", "make each feature's scale not matter"),
        Flag("--invariant", "importance-aware steps"),
        Flag("--minibatch", "update once for N examples, or once a pass", "N|all", _batch_size),
        *(Flag(f"--{name}", text) for name, text in RULES.items() if text),
        Flag(
            "--ftrl_alpha", "the rate of --ftrl (0.5), or first capital of --coin (4)", "X", float
        ),
        Flag("--ftrl_beta", "their smoothing (1)", "X", float),
        Flag("-l --learning_rate", "(0.5; 10 unless both adaptive and normalized)", "X", float),
        Flag("--power_t", "how fast the rate decays (0.5)", "X", float),
        Flag("--initial_t", "start as if this many examples had been seen", "X", float),
        Flag("--decay_learning_rate", "multiply the rate by this after each pass", "X", float),
        Flag("--l1", "L1 regularisation", "X", float),
        Flag("--l2", "L2 regularisation", "X", float),
        Flag("--initial_weight", "every weight's first value", "X", float),
    ],
    "passes": [
        Flag(
            "--passes", "passes over the data; the best on held-out examples is kept", "N", _count
        ),
        Flag("--holdout_off", "hold nothing out"),
        Flag("--holdout_period", "hold out every Nth example (10)", "N", _count),
        Flag("--holdout_after", "hold out the examples after the Nth instead", "N", at_least(0)),
        Flag("--early_terminate", "stop after N passes without a gain (3)", "N", at_least(0)),
        Flag(
            "--pass_memory",
            "keep so much of the data in memory, the rest on disk (1024)",
            "MB",
            at_least(0),
        ),
    ],
    "choosing settings": [
        Flag(
            "--sweep",
            "train with each value of a flag; -f saves the best",
            "NAME=A,B",
            repeats=True,
        ),
        Flag("--tune", "find the rate, L1, L2 and the number of passes"),
        Flag("--validate", "judge passes and settings on this, in place of a holdout", "FILE"),
        Flag("--metrics", f"report {', '.join(METRICS)}; the first one judges", "A,B", _metrics),
    ],
    "accepted for VW's sake; Leveret needs none of them": [
        Flag("-c --cache", "passes need no cache"),
        Flag("-k --kill_cache", "there is no cache to go stale"),
        Flag("--cache_file", "is neither read nor written", "FILE", repeats=True),
        Flag("--compressed", "compression is recognised by content"),
        Flag("--save_resume", "models can always be resumed"),
        Flag("--sparse_weights", "memory always follows the weights in use"),
        Flag("--strict_parse", "malformed lines are always refused"),
        Flag("--chain_hash", "string values are always hashed this way"),
        Flag("--random_seed", "nothing here is random", "N"),
    ],
}
_FIRST_VALUE_COUNTS = ("--learning_rate", "--power_t")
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


class _FlagParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message.removeprefix("argument "))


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
    return arguments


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
            later_values.append(len(pairs))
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

    similar = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
    advice = f"did you mean {similar[0]}?" if similar else "see leveret --help"
    return f"{name} {fault}; {advice}"
