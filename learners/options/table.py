"""This module declares every option of the command and of the estimators.

A declaration gives an option's flags, help, range and default, and its name in the estimators. The
flag, ``--help``, docs/flags.md, the estimators' parameter and sweeps all follow from it. The
options in `ModelOptions` are also stored in the model file. `option.Option` explains a
declaration's other fields.
"""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from features.errors import InputError
from features.tables.options import AUTO, DATE_ORDERS, DECIMAL_MARKS, DEFAULT_BINS
from learners.epochs import Log, silent
from learners.options.bandits import BANDITS, EXPLORATION, BanditOptions
from learners.options.option import (
    OFF_SWITCH,
    SWITCH,
    Option,
    Parameter,
    Section,
    Value,
    one_of,
    real,
    several,
    whole,
)


class TaskFlag(NamedTuple):
    """A `TaskFlag` describes the flag that chooses a task, such as ``--oaa``."""

    flag: str = ""
    help: str = ""
    modes: tuple[str, ...] = ()  # The flag takes one of these. Without any, it takes the classes.
    suits_tables: bool = False
    is_switch: bool = False  # The flag takes nothing.
    module: str = ""  # The task's file, if that has another name.
    builds_on: tuple[str, ...] = ()  # VW stores these tasks' flags too, and they may be given.

    @property
    def is_bandit(self) -> bool:
        return bool(self.builds_on)

    @property
    def has_classes(self) -> bool:
        return bool(self.flag and not (self.modes or self.is_switch))


_LDF_MODES = ("m", "mc", "multiline", "multiline-classifier")
_ADF = ("cb_adf", "csoaa_ldf")
#: Each task is a file of that name in learners/linear/tasks.
TASKS = {
    "scalar": TaskFlag(),
    "oaa": TaskFlag("oaa", "K classes, one against all", suits_tables=True),
    "csoaa": TaskFlag("csoaa", "K classes with costs"),
    "ect": TaskFlag("ect", "K classes in a tournament, in time log K", suits_tables=True),
    "multilabel": TaskFlag("multilabel_oaa", "any number of the labels 0 to K-1"),
    "ldf": TaskFlag("csoaa_ldf", "candidates with costs: regress (m) or classify (mc)", _LDF_MODES),
    "wap": TaskFlag("wap_ldf", "candidates with costs: compare all pairs", _LDF_MODES),
    "cb_adf": TaskFlag(
        "cb_adf",
        "choose among actions that have a line each",
        is_switch=True,
        builds_on=("csoaa_ldf",),
    ),
    "cb_explore_adf": TaskFlag(
        "cb_explore_adf",
        "give each of those actions a probability",
        is_switch=True,
        module="cb_adf",
        builds_on=_ADF,
    ),
    "cb": TaskFlag("cb", "choose among the actions 1 to K", builds_on=_ADF),
    "cb_explore": TaskFlag(
        "cb_explore",
        "give each of the actions 1 to K a probability",
        module="cb",
        builds_on=("cb_explore_adf", *_ADF),
    ),
    "cbify": TaskFlag(
        "cbify",
        "simulate a bandit on examples of K classes",
        builds_on=("cb_explore", "cb_explore_adf", *_ADF),
    ),
}
#: Each update rule is a file of that name in learners/linear/rules. One with help gets a flag.
RULES = {
    "online": "",
    "minibatch": "",
    "ftrl": "follow the regularised leader (FTRL-Proximal)",
    "coin": "coin betting, which needs no learning rate",
    "pistol": "PiSTOL, which needs no learning rate",
    "bfgs": "L-BFGS, which takes one step for each pass",
}
UPDATE_SWITCHES = ("adaptive", "normalized", "invariant")
LOSSES = ("squared", "classic", "hinge", "quantile", "logistic", "poisson", "expectile")
LINKS = ("identity", "logistic", "glf1", "poisson")
POLICY_METRICS = ("ips", "snips", "dr")
METRICS = ("auc", "logloss", "accuracy", "f1", "rmse", "mae", *POLICY_METRICS)
RANDOM_STARTS = ("random_weights", "normal_weights", "truncated_normal_weights")
LOG_LEVELS = ("info", "warn", "error", "critical", "off")
#: As a mini-batch size, this means the whole pass.
WHOLE_PASS = -1
MAX_BITS, MAX_CLASSES = 32, 1 << 20
#: On a table, this argument of --bins or --interactions switches their automatic choice off.
NONE = "none"
#: This limits hidden units, factors, bootstrap rounds, and the steps that L-BFGS remembers.
MAX_SIZE = 1 << 12


def namespace_ids(text: str) -> str:
    r"""Turn a flag's argument into namespace ids, which are one character for each of its bytes.

    An escape such as \x20 stands for one byte.
    """
    ids = text.encode(errors="surrogateescape").decode("latin-1")
    return re.sub(r"\\x([0-9a-fA-F]{2})", lambda escape: chr(int(escape[1], 16)), ids)


def column_names(text: str) -> tuple[str, ...]:
    """Split a comma-separated list of column names. A name that has a comma must be in quotes."""
    names = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    return tuple(name.strip() for name in names if name.strip())


def _path(text: str) -> str:
    if not text:
        raise ValueError("the file's name is empty")
    return text


def _crossing(order: int) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if len(ids := namespace_ids(text)) != order and len(column_names(text)) != order:
            raise ValueError(f"'{text}' is not the first letters of {order} namespaces")
        return ids

    return parse


def _is(yes: str, no: str) -> Value:
    """Return the `Value` of a flag that takes the word ``yes``, for True, or ``no``, for False."""

    def parse(text: str) -> bool:
        if text not in (yes, no):
            raise ValueError(f"'{text}' is not one of {no}, {yes}")
        return text == yes

    return Value(f"{no}|{yes}", parse)


def _count(text: str, lowest: int = 0) -> int:
    if not (text.isdecimal() and lowest <= int(text) < 1 << 62):
        raise ValueError(f"'{text}' is not a whole number of {lowest} or more")
    return int(text)


def _class_weights(text: str) -> list[tuple[str, float]]:
    try:
        pairs = [item.rsplit(":", 1) for item in text.rstrip(",").split(",")]
        return [(label.strip(), float(weight)) for label, weight in pairs]
    except ValueError:
        raise ValueError(f"'{text}' is not like 1:2,-1:0.5") from None


def _bins(text: str) -> dict[str, int] | str:
    if (word := text.strip().lower()) in (AUTO, NONE):
        return AUTO if word == AUTO else {}
    items = (name if ":" in name else f"{name}:{DEFAULT_BINS}" for name in column_names(text))
    return {name: _count(count) for name, count in (item.rsplit(":", 1) for item in items)}


def _interval(text: str) -> int | float:
    """Parse the argument of ``--progress``, which says how often to print a row.

    As in VW, an integer means every so many examples. A number with a decimal point is returned as
    a float: the factor by which the count of examples grows from one row to the next.
    """
    if not re.fullmatch(r"\d*\.?\d*(e\d+)?", text) or not 0 <= (number := float(text)) < 1 << 62:
        raise ValueError(f"'{text}' is not a number of 0 or more")
    return number + (number <= 1) if "." in text else max(math.ceil(number), 1)


def _metric_names(names: str | Iterable[object]) -> tuple[str, ...]:
    listed = names.lower().split(",") if isinstance(names, str) else map(str, names)
    metrics = tuple(dict.fromkeys(name.strip() for name in listed))
    for name in set(metrics) - set(METRICS):
        raise InputError(f"the metric '{name}' is not one of {', '.join(METRICS)}")
    return metrics


def _update_options(update: object) -> dict[str, Any]:
    names, rules = str(update).split("+"), ("sgd", *filter(RULES.get, RULES))
    if not ({*names} <= {*UPDATE_SWITCHES} or update in rules):
        choices = f"{', '.join(map(repr, ('default', *rules)))}, or some of"
        raise InputError(f"update must be {choices} '{'+'.join(UPDATE_SWITCHES)}', not {update!r}")
    return dict.fromkeys(names, True)


def _minibatch_options(size: object) -> dict[str, Any]:
    if size != "all" and not (isinstance(size, int) and size >= 1):
        raise InputError(f"minibatch must be 'all' or a whole number of 1 or more, not {size!r}")
    return {"minibatch": WHOLE_PASS if size == "all" else size}


_FILE, _FOLDER = Value("FILE", _path), Value("FOLDER", _path)
_COLUMN, _COLUMNS = Value("COLUMN"), Value("A,B", column_names)
_LINE_COUNT = Value("N", lambda text: None if text == "-1" else _count(text))
_BATCH_SIZE = Value(
    "N|all", lambda text: WHOLE_PASS if text == "all" else _count(text, 1), (WHOLE_PASS, 1 << 62)
)
_SIZE = whole(1, MAX_SIZE)
_STREAM = one_of("stdout", "stderr", metavar="STREAM")

INPUT = Section("input")
TABLES = Section("tables (.csv, .tsv, .parquet)", data="table")
CSV = Section("how a CSV is written")
TASK = Section("task (default: regression)", can_sweep=True)
NONLINEAR = Section("beyond a linear model", can_sweep=True, is_fixed=True, in_vw_model=True)
FEATURES = Section(
    "features (a namespace goes by its first letter; : is every one)", can_sweep=True
)
UPDATE = Section(
    "update (default: adaptive, normalized and invariant; naming any turns off the rest)",
    can_sweep=True,
)
PASSES = Section("passes", can_sweep=True)
SEARCH = Section("choosing settings")
MODELS = Section("models")
OUTPUT = Section("output")
SERVING = Section("serving")
LOGGING = Section("logging")
UNNEEDED = Section("accepted for VW's sake; Leveret needs none of them")
#: This is their order in ``--help``.
SECTIONS = [INPUT, TABLES, CSV, TASK, BANDITS, EXPLORATION, NONLINEAR, FEATURES, UPDATE]
SECTIONS += [PASSES, SEARCH, MODELS, OUTPUT, SERVING, LOGGING, UNNEEDED]


class ModelOptions(BanditOptions):
    """These options become a model's `Settings`, and its file stores them under these names."""

    binary: bool = TASK.option("--binary", "two classes, 1 and -1 (or 0)", can_sweep=False)
    errors: int = TASK.option(
        "--error", "the lost matches that --ect forgives", whole(0, 30), 0, is_fixed=True
    )
    subsample: int = TASK.option(
        "--oaa_subsample", "let only N wrong classes learn an example", whole(0, MAX_CLASSES), 0
    )
    class_names: tuple[str, ...] = TASK.option(
        "--named_labels",
        "names for the classes",
        Value("A,B,...", lambda text: tuple(text.split(",")) if text else ()),
        (),
        can_sweep=False,
        data="text",
    )
    first_class: int | None = TASK.option(
        "--indexing",
        "the first class's number (default: from the data)",
        whole(0, 1, "0|1"),
        can_sweep=False,
        data="text",
    )
    loss: str = TASK.option(
        "--loss_function",
        f"the loss: {', '.join(LOSSES)}",
        one_of(*LOSSES, metavar="NAME"),
        "squared",
        Parameter("loss", AUTO),
    )
    quantile_tau: float = TASK.option(
        "--quantile_tau",
        "the quantile that the loss 'quantile' predicts",
        real(0, 1),
        0.5,
        Parameter("quantile_tau", group="regressor"),
    )
    expectile_q: float = TASK.option(
        "--expectile_q", "the weight of too high a prediction in expectile loss", real(0, 0.5), 0.5
    )
    min_prediction: float | None = TASK.option(
        "--min_prediction", "clip predictions here, and not at the lowest label", real()
    )
    max_prediction: float | None = TASK.option(
        "--max_prediction", "clip predictions here, and not at the highest label", real()
    )

    hidden_units: int = NONLINEAR.option(
        "--nn",
        "add a hidden layer of N tanh units",
        _SIZE,
        0,
        Parameter(
            "hidden_units",
            help="the tanh units of a hidden layer, which stands beside the linear part",
            to_options=lambda units: {"hidden_units": units, "passes_input": True},
        ),
    )
    passes_input: bool = NONLINEAR.option(
        "--inpass", "let the output layer see the features too", needs=("nn",)
    )
    shares_hidden: bool = NONLINEAR.option(
        "--multitask", "give all classes one hidden layer", needs=("nn",)
    )
    dropout: bool = NONLINEAR.option(
        "--dropout", "learn with random halves of the units", needs=("nn",), is_fixed=False
    )
    low_rank: tuple[Any, ...] = NONLINEAR.option(
        "--lrq",
        "cross two namespaces through N factors; or two columns, as a,b,N",
        several("ABN", namespace_ids),
    )
    low_rank_dropout: bool = NONLINEAR.option(
        "--lrqdropout", "learn with random halves of the factors", needs=("lrq",)
    )
    field_aware: str = NONLINEAR.option(
        "--lrqfa",
        "cross every two namespaces, with N factors for each pair",
        Value("AB...N", namespace_ids),
        "",
    )
    matrix_rank: int = NONLINEAR.option("--rank", "factorise the pairs of -q, by SGD", _SIZE, 0)
    bootstrap: int = NONLINEAR.option("--bootstrap", "train N models on resampled data", _SIZE, 0)
    bootstrap_votes: bool = NONLINEAR.option(
        "--bs_type",
        "how those models' predictions are combined (mean)",
        _is("vote", "mean"),
        False,
        needs=("bootstrap",),
        is_fixed=False,
        in_vw_model=False,
    )

    bits: int = FEATURES.option(
        "-b --bit_precision",
        "the table has 2^N weights",
        whole(1, MAX_BITS),
        18,
        Parameter("bits", None, "the size of the hash; by default one that suits the data", "all"),
        is_fixed=True,
    )

    adaptive: bool = UPDATE.option("--adaptive", "give each feature a rate (AdaGrad)", default=True)
    normalized: bool = UPDATE.option("--normalized", "ignore the features' scales", default=True)
    invariant: bool = UPDATE.option("--invariant", "take importance-aware steps", default=True)
    minibatch: int = UPDATE.option(
        "--minibatch",
        "update once for N examples, or once a pass for 'all'",
        _BATCH_SIZE,
        0,
        Parameter("minibatch", None, to_options=_minibatch_options),
    )
    learning_rate: float | None = UPDATE.option(
        "-l --learning_rate",
        "the learning rate (0.5; 10 unless both adaptive and normalized)",
        real(0),
        parameter=Parameter("learning_rate", help="the rate; by default one that suits the data"),
    )
    power_t: float = UPDATE.option(
        "--power_t", "how fast the rate falls", real(0, 5), 0.5, "power_t"
    )
    initial_t: float | None = UPDATE.option(
        "--initial_t", "start as if this many examples had been seen", real(0)
    )
    decay_learning_rate: float = UPDATE.option(
        "--decay_learning_rate", "multiply the rate by this after each pass", real(0), 1.0
    )
    l1: float = UPDATE.option("--l1", "the strength of L1 regularisation", real(0), 0.0, "l1")
    l2: float = UPDATE.option(
        "--l2",
        "the strength of L2 regularisation",
        real(0),
        0.0,
        Parameter("l2", None, "the strength of L2; `fit` chooses it, unless ``passes`` is given"),
    )
    ftrl_alpha: float | None = UPDATE.option(
        "--ftrl_alpha",
        "the rate of --ftrl (0.5), --coin (4) or --pistol (1)",
        real(1e-30),
        needs=("ftrl", "coin", "pistol"),
    )
    ftrl_beta: float | None = UPDATE.option(
        "--ftrl_beta",
        "the smoothing of --ftrl (1), --coin (1) or --pistol (0.5)",
        real(0),
        needs=("ftrl", "coin", "pistol"),
    )
    memory: int = UPDATE.option(
        "--mem", "the steps that --bfgs remembers", whole(0, MAX_SIZE), 15, needs=("bfgs",)
    )
    termination: float = UPDATE.option(
        "--termination",
        "stop --bfgs when the loss falls by a smaller share",
        real(0),
        0.001,
        needs=("bfgs",),
    )
    always_curvature: bool = UPDATE.option(
        "--hessian_on", "let --bfgs find each step's length in an extra pass", needs=("bfgs",)
    )
    regularises_constant: bool = UPDATE.option(
        "--no_bias_regularization", "exempt the constant from the --l2 of --bfgs", OFF_SWITCH, True
    )
    initial_weight: float = UPDATE.option(
        "--initial_weight", "start every weight at this value", real(), 0.0
    )

    random_seed: int = INPUT.option(
        "--random_seed",
        "the seed for shuffling, and for learners that draw random numbers",
        whole(0, (1 << 64) - 1),
        0,
        Parameter("seed", group="all"),
    )
    model_id: str = MODELS.option("--id", "keep this name in the model", Value("TEXT"), "")
    link: str = OUTPUT.option(
        "--link",
        f"the function applied to predictions: {', '.join(LINKS)}",
        one_of(*LINKS, metavar="NAME"),
        "identity",
    )
    ldf_ranks: bool = OUTPUT.option("--csoaa_rank", "rank the candidates", data="text")


class Options(ModelOptions):
    """`Options` are all that a user can ask for: the model's options, and those of one run.

    The flags of `TASKS` and `RULES` are added below the class.
    """

    help: bool = INPUT.option("-h --help", "print this list")
    version: bool = INPUT.option("--version", "print the version")
    compile: bool = INPUT.option(
        "--compile", "compile the kernels of the usual work now, as when building a container"
    )
    data: str | None = INPUT.option(
        "-d --data", "VW text or a table, maybe compressed; -d is optional (default: stdin)", _FILE
    )
    json: bool = INPUT.option("--json", "read an example in JSON from each line", data="text")
    dsjson: bool = INPUT.option("--dsjson", "read a decision service's log in JSON", data="text")
    skip_bad_lines: bool = INPUT.option(
        "--skip_bad_lines",
        "skip and count malformed lines or rows, instead of stopping at one",
        parameter=Parameter("skip_bad_lines", group="table"),
    )
    examples: int | None = INPUT.option("--examples", "read only the first N lines", _LINE_COUNT)
    dry_run: bool = INPUT.option("--dry_run", "check the flags; read no data, and replace no file")
    no_stdin: bool = INPUT.option("--no_stdin", "without a file, read no examples", data="text")
    initial_pass_length: int | None = INPUT.option(
        "--initial_pass_length", "begin with passes over N lines", _LINE_COUNT, data="text"
    )
    cache_file: tuple[str, ...] = INPUT.option(
        "--cache_file",
        "keep a copy of the data here; without data, read that copy",
        several("FILE", _path),
        data="text",
    )
    cache: bool = INPUT.option("-c --cache", "note the data's name in DATA.cache")
    kill_cache: bool = INPUT.option("-k --kill_cache", "never read a cache")
    noop: bool = INPUT.option("--noop", "learn nothing, as when building a cache", data="text")
    threads: int | None = INPUT.option(
        "--threads", "the threads to use; results do not depend on them", whole(1)
    )
    dask: Any = INPUT.option(  # From Python, it is a client.
        "--dask", "train on a Dask cluster, or start one with N workers", Value("ADDRESS|local:N")
    )

    label: str | None = TABLES.option("--label", "the column to predict", _COLUMN)
    weight: str | None = TABLES.option("--weight", "the column of importances", _COLUMN)
    categorical: Sequence[Any] = TABLES.option(
        "--categorical",
        "the columns of categories, even if they look like numbers",
        _COLUMNS,
        (),
        Parameter("categorical", group="table"),
    )
    text: Sequence[Any] = TABLES.option(
        "--text", "the columns to split into words", _COLUMNS, (), Parameter("text", group="table")
    )
    bins: Sequence[Any] | Mapping[Any, Any] = TABLES.option(
        "--bins",
        f"learn a curve for each number (auto), or cut some into N quantile bins ({DEFAULT_BINS})",
        Value("auto|none|A,B:N", _bins),
        (),
        Parameter(
            "bins",
            AUTO,
            "'auto' to learn a curve for each number, None for no curves, or numbers to cut into"
            " bins instead, as in ['age'], {'age': 5} or {'age': [18, 65]}",
            group="table",
        ),
    )
    ignored_columns: Sequence[Any] = TABLES.option(
        "", "the columns to leave out", Value(), (), Parameter("ignore", group="table")
    )
    missing: Sequence[Any] | None = TABLES.option(
        "--missing",
        "the cells that mean 'no value', in place of NA, null and the like",
        _COLUMNS,
        parameter=Parameter("missing", group="table"),
    )
    decimal_mark: str | None = TABLES.option(
        "--decimal_mark",
        "how to read 2.500, if the table does not show it: '.' or ','",
        one_of(*DECIMAL_MARKS),
        parameter=Parameter("decimal_mark", group="table"),
    )
    date_order: str | None = TABLES.option(
        "--date_order",
        "how to read 02/03/2024, if the table does not show it: 'dmy' or 'mdy'",
        one_of(*DATE_ORDERS),
        parameter=Parameter("date_order", group="table"),
    )

    encoding: str | None = CSV.option(
        "--encoding",
        "the CSV's encoding, such as cp1252 or utf-16 (utf-8)",
        Value("NAME"),
        parameter=Parameter("encoding", group="table"),
    )
    csv_separator: str | None = CSV.option(
        "--csv_separator",
        "what separates the CSV's cells, if the guess is wrong",
        Value("CHARACTER"),
        parameter=Parameter("csv_separator", group="table"),
    )
    csv_header: Sequence[str] = CSV.option(
        "--csv_header",
        "the names to use in place of the CSV's header",
        Value("A,B", lambda text: tuple(next(csv.reader([text]), ()))),
        (),
        Parameter("csv_header", group="table"),
    )
    csv_no_file_header: bool = CSV.option(
        "--csv_no_file_header",
        "the CSV starts with data, and its columns are numbered from 1",
        parameter=Parameter("csv_no_file_header", group="table"),
    )
    csv: bool = CSV.option("--csv", "without --label: read VW's CSV, with _label and a|b columns")
    csv_ns_value: str | None = CSV.option(
        "--csv_ns_value", "multiply the values of VW's CSV", Value("A:X,B:Y"), data="text"
    )

    classweight: tuple[tuple[str, float], ...] = TASK.option(
        "--classweight", "multiply the importances of classes", several("A:X,...", _class_weights)
    )
    class_weight: Mapping[Any, float] | str | None = TASK.option(
        "",
        "a factor for each class's examples, or 'balanced'",
        Value(),
        parameter=Parameter("class_weight", group="classifier"),
        can_sweep=False,
    )
    ldf_mode: str = TASK.option(
        "",
        "'mc' classifies each candidate as cheapest or not, and 'm' regresses its cost",
        one_of("m", "mc"),
        "mc",
        Parameter("mode", group="ldf"),
    )
    meanfield: bool = NONLINEAR.option(
        "--meanfield", "turn a loaded model's --dropout off", needs=("nn",)
    )
    factors: int = NONLINEAR.option(
        "", "learn each pair in ``interactions`` through this many factors", _SIZE, 0, "factors"
    )

    quadratic: tuple[str, ...] = FEATURES.option(
        "-q --quadratic",
        "cross two namespaces; or two columns, as a,b",
        several("AB", _crossing(2)),
    )
    cubic: tuple[str, ...] = FEATURES.option("--cubic", "cross three", several("ABC", _crossing(3)))
    interactions: Sequence[Any] = FEATURES.option(
        "--interactions",
        "cross any number of namespaces or columns; for a table, also auto (the default) or none",
        several("AB...", namespace_ids),
        parameter=Parameter(
            "interactions",
            AUTO,
            "the namespaces to cross, as in [('user', 'item')], or VW's ['ui']. 'auto' chooses"
            " pairs of a table's columns, and crosses nothing in other data",
            group="all",
        ),
    )
    named_interactions: tuple[str, ...] = FEATURES.option(
        "--experimental_full_name_interactions", "cross by whole names", several("A|B...")
    )
    permutations: bool = FEATURES.option(
        "--permutations",
        "cross a namespace with itself in every order",
        recipe_field="permutations",
    )
    keeps_duplicates: bool = FEATURES.option(
        "--leave_duplicate_interactions",
        "keep both ab and ba",
        recipe_field="duplicate_interactions",
    )
    ngram: tuple[str, ...] = FEATURES.option(
        "--ngram",
        "add n-grams of up to N words, in all namespaces or in one",
        several("[A]N", namespace_ids),
        parameter=Parameter(
            "ngrams",
            None,
            "the longest n-gram to add; a column of text has bigrams by default",
            "all",
            lambda longest: {"ngram": (str(longest),)},
        ),
        recipe_field="ngrams",
    )
    skips: tuple[str, ...] = FEATURES.option(
        "--skips",
        "let n-grams skip up to N words",
        several("[A]N", namespace_ids),
        parameter=Parameter("skips", 0, "", "all", lambda most: {"skips": (str(most),)}),
        recipe_field="skips",
    )
    affix: str = FEATURES.option(
        "--affix",
        "add prefixes and suffixes, as in +3a,-2",
        Value("LIST", namespace_ids),
        "",
        recipe_field="affixes",
        data="text",
    )
    spelling: tuple[str, ...] = FEATURES.option(
        "--spelling",
        "add the shapes of words; _ is the default namespace",
        several("A", lambda text: namespace_ids(text)[:1].replace("_", " ")),
        recipe_field="spelling",
        data="text",
    )
    ignore: tuple[str, ...] = FEATURES.option(
        "--ignore",
        "drop namespaces; or columns, as a,b",
        several("AB...", namespace_ids),
        recipe_field="ignore",
    )
    keep: tuple[str, ...] = FEATURES.option(
        "--keep",
        "drop all other namespaces or columns",
        several("AB...", namespace_ids),
        recipe_field="keep",
    )
    ignore_linear: tuple[str, ...] = FEATURES.option(
        "--ignore_linear",
        "use namespaces or columns in interactions only",
        several("AB...", namespace_ids),
        recipe_field="ignore_linear",
    )
    redefine: tuple[str, ...] = FEATURES.option(
        "--redefine",
        "let the namespaces S count as N",
        several("N:=S", namespace_ids),
        recipe_field="redefinitions",
        data="text",
    )
    dictionary: tuple[str, ...] = FEATURES.option(
        "--dictionary",
        "add the features that a file gives to words",
        several("[A:]FILE"),
        recipe_field="dictionaries",
        data="text",
    )
    dictionary_path: tuple[str, ...] = FEATURES.option(
        "--dictionary_path",
        "look for dictionaries here first",
        several("FOLDER", _path),
        data="text",
    )
    sort_features: bool = FEATURES.option(
        "--sort_features",
        "sort each namespace by hash, and drop repeats",
        recipe_field="sorts",
        data="text",
    )
    feature_limit: tuple[str, ...] = FEATURES.option(
        "--feature_limit",
        "keep N features of a namespace",
        several("[A]N", namespace_ids),
        recipe_field="limits",
        data="text",
    )
    hash_all: bool = FEATURES.option(
        "--hash",
        "'all' hashes numeric names too",
        _is("all", "strings"),
        False,
        recipe_field="hash_all",
        data="text",
    )
    chain_hash: bool = FEATURES.option(
        "--chain_hash",
        "hash a string in JSON as in text, apart from its key",
        recipe_field="chain_hash",
    )
    hash_seed: int = FEATURES.option(
        "--hash_seed", "the seed of the hash", whole(0, (1 << 32) - 1), 0, recipe_field="hash_seed"
    )
    has_constant: bool = FEATURES.option(
        "--noconstant",
        "add no constant feature",
        OFF_SWITCH,
        True,
        Parameter("constant", help="whether to add a constant feature", group="all"),
        recipe_field="constant",
    )
    initial_constant: float | None = FEATURES.option(
        "-C --constant", "start the constant's weight at this value", real()
    )

    sgd: bool = UPDATE.option(
        "--sgd",
        "plain gradient descent",
        parameter=Parameter(
            "update",
            "default",
            "'default', 'sgd', 'ftrl', 'coin', or some of 'adaptive+normalized+invariant'",
            to_options=_update_options,
        ),
    )
    conjugate_gradient: bool = UPDATE.option(
        "--conjugate_gradient", "the same as --bfgs --mem 0 --termination 0"
    )
    random_weights: bool = UPDATE.option("--random_weights", "start uniform from -0.5 to 0.5")
    normal_weights: bool = UPDATE.option("--normal_weights", "start standard normal")
    truncated_normal_weights: bool = UPDATE.option(
        "--truncated_normal_weights", "start standard normal, within two deviations"
    )

    passes: int | None = PASSES.option(
        "--passes",
        "the passes over the data; the best on held-out examples is kept",
        whole(1),
        parameter=Parameter(
            "passes",
            help="by default one over a file that streams, and in memory as many as suit the data",
            group="all",
        ),
    )
    shuffle: bool = PASSES.option(
        "",
        "whether data in memory is shuffled",
        Value(),
        True,
        Parameter("shuffle", group="all"),
        can_sweep=False,
    )
    # Sweeping the holdout would make the losses incomparable.
    holdout_off: bool = PASSES.option("--holdout_off", "hold nothing out", can_sweep=False)
    holdout_period: int = PASSES.option(
        "--holdout_period",
        "hold out every Nth example (10 for VW text)",
        whole(1),
        0,
        Parameter(
            "holdout_period", None, "hold out every nth example, stop early, and keep the best pass"
        ),
        can_sweep=False,
    )
    holdout_after: int = PASSES.option(
        "--holdout_after", "hold out all after the Nth instead", whole(0), 0, can_sweep=False
    )
    early_terminate: int = PASSES.option(
        "--early_terminate", "stop after N passes without a gain", whole(0), 3
    )
    pass_memory: int | None = PASSES.option(
        "--pass_memory",
        "the megabytes of examples to keep in memory between passes (1024)",
        whole(0, metavar="MB"),
        parameter="pass_memory",
        can_sweep=False,
    )

    sweep: Any = SEARCH.option(  # `choices` gives it one form.
        "--sweep",
        "train with each value of a flag; -f saves the best",
        several("NAME=A,B"),
        parameter=Parameter(
            "sweep",
            None,
            "values to try, as in {'l2': [0, 1e-6]}; see `trials_` and `best_params_`",
        ),
    )
    tune: bool = SEARCH.option("--tune", "find the rate, L1, L2 and the passes", parameter="tune")
    validate: str | None = SEARCH.option(
        "--validate", "judge passes and settings on this file, in place of a holdout", _FILE
    )
    metrics: tuple[str, ...] = SEARCH.option(
        "--metrics",
        f"report some of {', '.join(METRICS)}; the first judges passes and settings",
        Value("A,B", _metric_names),
        (),
        Parameter("metrics", to_options=lambda names: {"metrics": _metric_names(names)}),
    )

    final_regressor: str | None = MODELS.option("-f --final_regressor", "save the model", _FILE)
    initial_regressor: str | None = MODELS.option(
        "-i --initial_regressor", "start from a model of Leveret's or of VW's", _FILE
    )
    testonly: bool = MODELS.option("-t --testonly", "predict without learning")
    predict_only_model: bool = MODELS.option(
        "--predict_only_model", "save the weights without the optimiser's state"
    )
    export_vw: str | None = MODELS.option("--export_vw", "save a model that VW loads", _FILE)
    export_onnx: str | None = MODELS.option(
        "--export_onnx", "save a model that onnxruntime runs", _FILE, data="table"
    )
    report: str | None = MODELS.option(
        "--report", "write a page of HTML on the model's results and terms", _FILE, data="table"
    )
    readable_model: str | None = MODELS.option(
        "--readable_model", "write the weights as text", _FILE
    )
    invert_hash: str | None = MODELS.option(
        "--invert_hash", "write the weights as text, with their features' names", _FILE
    )
    audit_regressor: str | None = MODELS.option(
        "--audit_regressor", "write the weights of -i for the features in the data", _FILE
    )
    json_weights: str | None = MODELS.option(
        "--dump_json_weights_experimental", "write the weights as JSON", _FILE
    )
    save_per_pass: bool = MODELS.option(
        "--save_per_pass", "save each pass's model too, as FILE.1, FILE.2 and so on"
    )
    save_folder: str | None = MODELS.option(
        "--save_folder", "let a line 'save_NAME|' save the model here", _FOLDER, data="text"
    )
    preserve_performance_counters: bool = MODELS.option(
        "--preserve_performance_counters", "go on from the loaded model's totals", data="text"
    )
    feature_mask: str | None = MODELS.option(
        "--feature_mask", "start from a model, and let only its weights learn", _FILE, data="text"
    )
    l1_state: float | None = MODELS.option(
        "--l1_state", "the L1 that is yet to be applied to all weights", real(0, 1e38), data="text"
    )
    l2_state: float | None = MODELS.option(
        "--l2_state", "the factor that L2 is yet to apply", real(1e-300, 1e38), data="text"
    )

    predictions: str | None = OUTPUT.option(
        "-p --predictions", "write predictions; 'stdout' or - is standard output", _FILE
    )
    raw_predictions: str | None = OUTPUT.option("-r --raw_predictions", "write scores", _FILE)
    probabilities: bool = OUTPUT.option(
        "--probabilities", "predict a probability for each class or candidate"
    )
    scores: bool = OUTPUT.option("--scores", "predict a score for each class of --oaa")
    audit: bool = OUTPUT.option("-a --audit", "print each example's features and weights")

    daemon: bool = SERVING.option("--daemon", "answer lines over TCP, in the background")
    foreground: bool = SERVING.option("--foreground", "do not go to the background")
    port: int = SERVING.option("--port", "the port; 0 picks a free one", whole(0, 65535), 26542)
    bind: str = SERVING.option(
        "--bind", "listen here, so that other machines may connect", Value("ADDRESS"), "127.0.0.1"
    )
    port_file: str | None = SERVING.option("--port_file", "write the port here, once ready", _FILE)
    pid_file: str | None = SERVING.option("--pid_file", "write the process's id here", _FILE)
    num_children: int | None = SERVING.option(
        "--num_children", "with -t, the requests to work on at once (the cores)", whole(1)
    )
    no_daemon: bool = SERVING.option("--no_daemon", "cancel the flags for serving")

    progress: int | float = LOGGING.option(
        "-P --progress",
        "print a row every N examples; with a point, N is a factor",
        Value("N", _interval),
        2.0,
        data="text",
    )
    quiet: bool = LOGGING.option("--quiet", "print no progress or summary, and log errors only")
    driver_output_off: bool = LOGGING.option("--driver_output_off", "print no progress or summary")
    driver_output: str = LOGGING.option(
        "--driver_output", "print the progress and the summary here", _STREAM, "stderr"
    )
    dont_output_best_constant: bool = LOGGING.option(
        "--dont_output_best_constant", "leave the best constant out of the summary"
    )
    log_level: str = LOGGING.option(
        "--log_level",
        f"the least level to log: {', '.join(LOG_LEVELS)}",
        one_of(*LOG_LEVELS, metavar="LEVEL"),
        "info",
    )
    log_output: str = LOGGING.option(
        "--log_output", "log here", one_of("stdout", "stderr", "compat", metavar="STREAM"), "stderr"
    )
    limit_output: int = LOGGING.option("--limit_output", "log at most N messages", whole(0), 0)
    log: Log = LOGGING.option(
        "", "a function, such as `print`, that takes each line of progress", Value(), silent, "log"
    )

    compressed: bool = UNNEEDED.option("--compressed", "compression is recognised by content")
    save_resume: bool = UNNEEDED.option("--save_resume", "models can always be resumed")
    sparse_weights: bool = UNNEEDED.option("--sparse_weights", "memory follows the weights in use")
    strict_parse: bool = UNNEEDED.option("--strict_parse", "malformed lines are always refused")
    no_predict: bool = UNNEEDED.option("--no_predict", "a bandit scores its actions only once")
    per_model_save_load: bool = UNNEEDED.option(
        "--per_model_save_load", "all state is always saved"
    )
    onethread: bool = UNNEEDED.option("--onethread", "see --threads")
    ring_size: int | None = UNNEEDED.option("--ring_size", "buffers size themselves", whole(1))
    example_queue_limit: int | None = UNNEEDED.option(
        "--example_queue_limit", "buffers size themselves", whole(1)
    )

    @property
    def chooses_curves(self) -> bool:
        """Return whether training is to choose a table's curves."""
        bins = self.given.get("bins", AUTO)
        return isinstance(bins, str) and bins == AUTO

    @property
    def chooses_crosses(self) -> bool:
        """Return whether training is to choose a table's pairs and triples."""
        return "interactions" not in self.given

    def choices(self) -> dict[str, list[Any]]:
        """Return a dict from each swept option's name, as the user knows it, to its values."""
        raise NotImplementedError

    def varied(self, values: Mapping[str, Any]) -> Self:
        """Return the options of one trial of a sweep. ``values`` picks from each of `choices`."""
        raise NotImplementedError

    def given_in(self, *sections: Section) -> list[Option]:
        """Return the options in these sections of ``--help`` that were set explicitly."""
        titles = [section.title for section in sections]
        return [self.options[name] for name in self.given if self.options[name].section in titles]

    def refuse(self, names: Iterable[str], other: str) -> None:
        """Raise "FLAG cannot go with ``other``" if any of the named options is in use."""
        for name in names:
            if getattr(self, name):
                raise InputError(f"{self.options[name].flag} cannot go with {other}")


for _task in filter(lambda task: task.flag, TASKS.values()):
    _value = whole(1, MAX_CLASSES, "K")
    if _task.modes:
        _value = one_of(*_task.modes, metavar="|".join(_task.modes[:2]))
    _traits = {
        "can_sweep": bool(_task.modes),
        "data": "any" if _task.suits_tables else "text",
        "needs": (),
    }
    _section, _value = BANDITS if _task.is_bandit else TASK, SWITCH if _task.is_switch else _value
    Options.declare(_task.flag, _section.option(f"--{_task.flag}", _task.help, _value, **_traits))  # type: ignore[arg-type]
for _rule in filter(RULES.get, RULES):
    Options.declare(_rule, UPDATE.option(f"--{_rule}", RULES[_rule]))
