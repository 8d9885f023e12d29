"""This module parses a command line into `Options` by VW's rules, and formats ``--help``."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Self

from features.errors import InputError
from learners.options.option import Option
from learners.options.table import SECTIONS, Options

#: Each option is here under its short flag and its long one.
BY_FLAG = {flag: option for option in Options.options.values() for flag in option.flags}
#: As in VW, these flags may be given twice, and the first value counts.
_FIRST_VALUE_COUNTS = ("learning_rate", "power_t")
#: These patterns match the start of VW's flags for what Leveret lacks.
_REFUSED = {
    r"ccb_|slates|all_slots": "Leveret has no conditional bandits or slates",
    r"cats|cbify_reg|cb_discrete|cb_explore_pdf|cbzo": "Leveret has no continuous actions",
    r"automl": "to choose a bandit's interactions, use --sweep",
    r"cb_force_legacy": "Leveret has only the bandits that VW has used since 8.11",
    r"cbify_|cb_dro|cb_sample|warm_cb|epsilon_decay|multiworld_test|rnd|synthcover|large_action": (
        "Leveret's bandits lack this part"
    ),
    r"search": "Leveret has no learning to search; for sequences, see learners.SequenceLabeler",
    r"lda": "Leveret has no topic models",
    r"(ksvm|kernel|reprocess)$": "Leveret has no kernel SVM; -q, --lrq and --nn fit curves too",
    r"span_server|(unique_id|total|node)$": "to train on several machines, use --dask",
    r"active|cs_active": "Leveret has no active learning",
    r"dump_json_weights_include": "--invert_hash has the names and the optimiser's state",
    r"flatbuffer$": "the data must be VW text, JSON or a table",
}
_SWITCH_WORDS = dict.fromkeys(("on", "true", "yes", "1"), "on")
_SWITCH_WORDS |= dict.fromkeys(("off", "false", "no", "0"), "off")
_HELP_WIDTH, _HELP_INDENT = 100, 36


class FlagOptions(Options):
    """`FlagOptions` are `Options` that came from a command line.

    A sweep over them uses the flags' names, and keeps the values as text.
    """

    def choices(self) -> dict[str, list[Any]]:
        choices: dict[str, list[Any]] = {}
        for argument in self.sweep:
            option, values = _swept(argument)
            if (name := option.flag.removeprefix("--")) in choices:
                raise InputError(f"--sweep names {name} twice: list all its values at once")
            choices[name] = list(dict.fromkeys(values))
        return choices

    def varied(self, values: Mapping[str, Any]) -> Self:
        """Return a copy of the options with the ``values`` of one trial of a sweep, keyed by flag.

        Each value replaces the flag's old value, except that a repeatable flag, such as ``-q``,
        keeps its old values too.
        """
        options = self.replace()
        for name, value in values.items():
            option, texts = BY_FLAG[f"--{name}"], _texts_of(name, value)
            if not option.value.repeats:
                options = options.without(option.name)
            for text in texts:
                options.add(option, text)
        return options

    def add(self, option: Option, text: str) -> None:
        """Parse ``text`` as the option's value, and set it, or append it if the flag may repeat."""
        value = option.parse(text)
        if option.value.repeats:
            value = (*getattr(self, option.name), *(value if isinstance(value, list) else [value]))
        setattr(self, option.name, value)


def _swept(argument: str) -> tuple[Option, list[str]]:
    """Return the option and the values in an argument of ``--sweep``, such as ``l2=0,1e-6``."""
    typed, equals, listed = argument.partition("=")
    name, values = typed.strip().lstrip("-"), [value.strip() for value in listed.split(",")]
    if not (equals and listed.strip()):
        raise InputError(f"--sweep {argument}: write a flag and its values, as in l2=0,1e-6")
    sweepable = {flag: option for flag, option in BY_FLAG.items() if option.can_sweep}
    if not (option := sweepable.get(f"-{name}") or sweepable.get(f"--{name.lower()}")):
        cause = _unknown_flag(f"--{name}", sweepable, "is not a setting that can be swept")
        raise InputError(f"--sweep {argument}: {cause}")
    if option.value.metavar:
        return option, ["none" if value.lower() in ("", "none") else value for value in values]
    if not {value.lower() for value in values} <= _SWITCH_WORDS.keys():
        raise InputError(f"--sweep {argument}: a switch is on or off")
    return option, [_SWITCH_WORDS[value.lower()] for value in values]


def _texts_of(name: str, value: object) -> list[str]:
    """Turn a swept value into the flag's arguments, one for each use of the flag.

    For ``quadratic``, "ab ac" gives ``["ab", "ac"]``. "none" and "off" give ``[]``, and a switch
    that is "on" gives ``[""]``.
    """
    kind = BY_FLAG[f"--{name}"].value
    if not kind.metavar or value == "none":
        return [""] * (value == "on")
    return str(value).split() if kind.repeats else [str(value)]


def words_for(values: Mapping[str, object]) -> list[str]:
    """Return the command-line words that set these ``values``, such as those of a sweep's trial.

    >>> words_for({"l2": 1e-06, "ftrl": "on", "quadratic": "ab ac", "ngram": "none"})
    ['--l2', '1e-06', '--ftrl', '--quadratic', 'ab', '--quadratic', 'ac']
    """
    pairs = ((f"--{name}", text) for name in values for text in _texts_of(name, values[name]))
    return [word for pair in pairs for word in pair if word]


def parse_flags(words: Sequence[str]) -> FlagOptions:
    """Return the options that a command line gives.

    >>> parse_flags("a.vw -q ab ac --passes 3".split()).given
    {'data': 'a.vw', 'quadratic': ('ab', 'ac'), 'passes': 3}
    """
    options, first_texts = FlagOptions(), dict[str, str]()
    for option, text in _with_data_file(_flags_in(words)):
        if text is None:
            raise InputError(f"{option.flag}: expected one argument")
        first = first_texts.setdefault(option.name, text)
        if option.value.repeats or option.name not in options.given:
            options.add(option, text)
        elif option.parse(text) != option.parse(first) and option.name not in _FIRST_VALUE_COUNTS:
            what = (
                "two data files are given,"
                if option.name == "data"
                else f"{option.flag} is given twice,"
            )
            raise InputError(f"{what} as {first} and as {text}")
    _add_implied(options)
    return options


def _add_implied(options: Options) -> None:
    if options.noop or options.audit_regressor:
        options.testonly = True
    if options.daemon or options.given.keys() & {"port", "pid_file"}:
        options.daemon = not (options.no_daemon or options.dry_run)
    if options.quiet and "log_level" not in options.given:
        options.log_level = "error"
    if options.driver_output_off:
        options.quiet = True


def _flags_in(words: Sequence[str]) -> list[tuple[Option, str | None, bool]]:
    """Split a command line into tuples of (option, text of its value, is an extra value).

    As in VW, a flag that may repeat takes all the words up to the next flag. In ``-q ab ac``, "ac"
    is such an extra value.
    """
    flags: list[tuple[Option, str | None, bool]] = []
    waiting = list(reversed(words))
    while waiting:
        word, (option, text, _) = waiting.pop(), flags[-1] if flags else (BY_FLAG["-h"], "", False)
        is_long = word.startswith("--")
        if text is None and not is_long and word not in BY_FLAG:
            # A value may start with a minus, as the -2a of --affix does.
            flags[-1] = (option, word, False)
        elif word.startswith("-") and word != "-":
            flag, equals, rest = word.partition("=") if is_long else (word[:2], word[2:3], word[2:])
            if flag not in BY_FLAG:
                raise InputError(_unknown_flag(flag, BY_FLAG))
            option, rest = BY_FLAG[flag], rest if is_long else rest.removeprefix("=")
            if option.value.metavar:
                flags.append((option, rest if equals else None, False))
                continue
            if equals and (is_long or f"-{rest[:1]}" not in BY_FLAG):
                raise InputError(f"{flag} is a switch, and takes no value such as '{rest}'")
            flags.append((option, "", False))
            waiting += [f"-{rest}"] * bool(rest)  # Short switches may be joined, as in -kc.
        elif option.value.repeats and (option.name != "sweep" or "=" in word):
            flags.append((option, word, option.name != "dictionary" or word[1:2] != ":"))
        else:
            flags.append((BY_FLAG["--data"], word, False))
    return flags


def _with_data_file(
    flags: list[tuple[Option, str | None, bool]],
) -> list[tuple[Option, str | None]]:
    """Return (option, text) pairs, after finding a data file that a repeatable flag swallowed.

    In ``-q ab train.vw``, the file was parsed as an extra value of ``-q``. If no data is given
    otherwise, the last extra value that looks like a path becomes ``--data``.
    """
    pairs = [(option, text) for option, text, _ in flags]
    if not any(option.name == "data" for option, _ in pairs):
        for position, (_, text, is_later_word) in reversed([*enumerate(flags)]):
            if is_later_word and _looks_like_a_path(text or ""):
                pairs[position] = BY_FLAG["--data"], text
                break
    return pairs


def _looks_like_a_path(word: str) -> bool:
    is_file = os.path.exists(word) and not os.path.isdir(word)
    return word == "-" or bool(re.search(r"\w[./]|/\w", word)) or is_file


def _unknown_flag(flag: str, known: Collection[str], fault: str = "is not supported") -> str:
    import difflib

    for pattern, reason in _REFUSED.items():
        if re.match(pattern, flag.removeprefix("--")):
            return f"{flag} {fault}: {reason}"
    similar = difflib.get_close_matches(flag, known, n=1, cutoff=0.8)
    advice = f"did you mean {similar[0]}?" if similar else "see leveret --help"
    return f"{flag} {fault}; {advice}"


def flags_by_section() -> dict[str, list[Option]]:
    """Return the options that have flags, under the titles of their sections."""
    with_flags = [option for option in Options.options.values() if option.flags]
    return {
        section.title: [option for option in with_flags if option.section == section.title]
        for section in SECTIONS
    }


def _usage_and_help(option: Option) -> tuple[str, str]:
    has_default = option.value.metavar and option.default
    usage = f"{', '.join(option.flags)} {option.value.metavar}".rstrip()
    return usage, f"{option.help} ({option.default})" if has_default else option.help


def help_lines() -> Iterator[str]:
    """Yield the lines of ``leveret --help``."""
    import textwrap

    yield "usage: leveret [FILE] [flags]\n"
    yield "Linear learning on text and tables, with Vowpal Wabbit's flags and its answers."
    for title, options in flags_by_section().items():
        yield f"\n{title}:"
        for usage, text in map(_usage_and_help, options):
            first = f"  {usage} ".ljust(_HELP_INDENT)
            yield textwrap.fill(
                text, _HELP_WIDTH, initial_indent=first, subsequent_indent=" " * _HELP_INDENT
            )
    yield "\nExample: leveret train.vw --oaa 3 -f model && leveret test.vw -t -i model -p out"


def manual_lines() -> Iterator[str]:
    """Yield the tables of docs/flags.md."""
    for title, options in flags_by_section().items():
        yield from (f"## {title[0].upper()}{title[1:]}", "")
        yield from ("| Flag | Meaning | Only for | In Python |", "| --- | --- | --- | --- |")
        for option in options:
            usage, text = _usage_and_help(option)
            parameter = f"`{option.parameter.name}`" if option.parameter else ""
            only_for = {"any": "", "text": "VW text", "table": "tables"}[option.data]
            cells = f"`{usage}`", text, only_for, parameter
            yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
        yield ""
