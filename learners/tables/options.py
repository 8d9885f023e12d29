"""From the command's flags to an estimator's parameters."""

from __future__ import annotations

import csv
from argparse import Namespace
from typing import Any

from features.errors import InputError
from features.tables.options import DEFAULT_BINS, INPUT_OPTIONS, TableOptions
from learners.linear.rules import RULES
from learners.linear.settings import SWITCHES, WHOLE_PASS
from learners.vw.flags import parse_flags
from learners.vw.sweeping import swept_choices, swept_words

#: Flags, and the parameters that take their values.
PARAMETERS = {
    **{it: it for it in ("passes", "learning_rate", "power_t", "l1", "l2", "quantile_tau")},
    **{it: it for it in ("holdout_period", "metrics", "pass_memory")},
    **{
        "bit_precision": "bits",
        "loss_function": "loss",
        "random_seed": "seed",
        "nn": "hidden_units",
    },
}
_UPDATES = ("sgd", *SWITCHES, *(name for name, text in RULES.items() if text))
_CROSSES = ("quadratic", "cubic", "interactions")
_FOR_TRAINING = {
    *(*PARAMETERS, *_UPDATES, *_CROSSES, "minibatch", "noconstant", "ngram", "skips"),
    *("categorical", "text", "bins", "ignore", "sweep", "tune", "validate", "dask", "inpass"),
} - {"metrics"}
_OTHERS = {
    *(*INPUT_OPTIONS, "missing"),
    *("data", "label", "weight", "csv", "binary", "oaa", "metrics", "threads", "quiet"),
    *("initial_regressor", "final_regressor", "testonly", "predictions", "raw_predictions"),
    *(
        "probabilities",
        "link",
        "holdout_off",
        "driver_output_off",
        "driver_output",
        "log_level",
        "log_output",
        "limit_output",
    ),
    *("cache", "kill_cache", "compressed", "save_resume", "sparse_weights", "strict_parse"),
}


def check_flags(flags: Namespace) -> None:
    """Refuse those that would have no effect."""
    absent = vars(parse_flags([]))
    for name in (name for name, it in vars(flags).items() if it != absent.get(name)):
        if name not in _FOR_TRAINING | _OTHERS:
            raise InputError(f"--{name} is for VW text, and cannot go with a table")
        if name in _FOR_TRAINING and flags.initial_regressor and not flags.testonly:
            raise InputError(f"--{name} cannot go with -i, as the model of a table has its own")
    if flags.link not in (None, "identity", "logistic"):
        raise InputError("for a table, the link follows from --loss_function")
    if flags.testonly and not flags.initial_regressor:
        raise InputError("-t needs a model: give -i")
    if not (flags.initial_regressor or flags.label):
        cause = "to learn from a table, name the column to predict with --label COLUMN"
        raise InputError(cause, flags.data)


def _names(listed: str | None) -> list[str]:
    """Return the names in a list with commas. A name that has a comma is written in quotes."""
    names = next(csv.reader([" ".join((listed or "").splitlines())], skipinitialspace=True), [])
    return [name.strip() for name in names if name.strip()]


def _as_typed(ids: str) -> str:
    """Return the text of an argument that was taken for namespaces, one for each byte."""
    return ids.encode("latin-1").decode(errors="replace")


def _interaction(ids: str) -> list[str] | str:
    """Return the names, if they have commas between them, or else VW's first letters."""
    return _names(_as_typed(ids)) if "," in ids else ids


def _count(flag: str, text: str) -> int:
    if not text.isdecimal():
        raise InputError(f"for a table, --{flag} takes a whole number, and not '{text}'")
    return int(text)


def _plain_parameters(flags: Namespace) -> dict[str, Any]:
    bins = (
        it.rpartition(":") if ":" in it else (it, "", f"{DEFAULT_BINS}")
        for it in _names(flags.bins)
    )
    given = {name: getattr(flags, flag) for flag, name in PARAMETERS.items()} | {
        "update": "+".join(it for it in _UPDATES if getattr(flags, it, None)) or "default",
        "minibatch": "all" if flags.minibatch == WHOLE_PASS else flags.minibatch,
        "constant": not flags.noconstant,
        "ngrams": _count("ngram", flags.ngram[-1]) if flags.ngram else None,
        "skips": _count("skips", flags.skips[-1]) if flags.skips else 0,
        "interactions": [_interaction(it) for flag in _CROSSES for it in getattr(flags, flag)],
        "categorical": _names(flags.categorical),
        "text": _names(flags.text),
        "ignore": [name for ids in flags.ignore for name in _names(_as_typed(ids))],
        "missing": None if flags.missing is None else _names(flags.missing),
        "bins": {name: _count("bins", count) for name, _, count in bins},
        "tune": flags.tune,
        "holdout_period": None if flags.holdout_off else flags.holdout_period,
    }
    return {name: it for name, it in given.items() if it is not None}


def table_options(flags: Namespace, model: Any = None) -> TableOptions:
    """Return how to read the table. With a ``model``, the flags say only how it is written."""
    given = _plain_parameters(flags)
    if model:
        given = model.get_params() | {"missing": given.get("missing")}
    given |= {name: getattr(flags, name) for name in INPUT_OPTIONS}
    header = next(csv.reader([flags.csv_header]), None) if flags.csv_header else None
    return TableOptions.of(given | {"csv_header": header})


def parameters_from(flags: Namespace) -> tuple[dict[str, Any], dict[str, str]]:
    """The parameters; and for each one that is swept, its flag."""
    parameters, sweep, swept = _plain_parameters(flags), dict[str, list[Any]](), {}
    blank = _plain_parameters(parse_flags([]))
    for flag, values in swept_choices(flags.sweep).items():
        tries = [
            _plain_parameters(parse_flags([*swept_words(flag, it), "-d", "-"])) for it in values
        ]
        changed = {name for each in tries for name, it in each.items() if it != blank.get(name)}
        if len(changed) != 1:
            raise InputError(f"--{flag} cannot be swept on a table")
        name = changed.pop()
        sweep[name], swept[name] = [it.get(name) for it in tries], flag
    return parameters | ({"sweep": sweep} if sweep else {}), swept
