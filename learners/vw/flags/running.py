"""The flags that say what a run reads and writes."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable

from learners.console import at_least
from learners.linear.settings import LINKS, METRICS
from learners.vw.flags.flag import Flag, count, namespace_ids, one_of


def _interaction(order: int) -> Callable[[str], str]:
    def convert(text: str) -> str:
        if len(ids := namespace_ids(text)) != order:
            raise argparse.ArgumentTypeError(
                f"'{text}' is not the first letters of {order} namespaces"
            )
        return ids

    return convert


def _interval(text: str) -> int | float:
    """A number of examples or, as a float, a factor. As in VW, only a point tells which."""
    number = float(text)
    if not 0 <= number < 1 << 62:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of 0 or more")
    return number + (number <= 1) if "." in text else max(math.ceil(number), 1)


def _metrics(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(one_of(*METRICS)(it.strip().lower()) for it in text.split(",")))


def _limit(text: str) -> int | None:
    return None if text == "-1" else at_least(0)(text)


def _seed(text: str) -> int:
    if not (text.isdecimal() and int(text) < 1 << 64):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number that fits 64 bits")
    return int(text)


def _port(text: str) -> int:
    if (port := at_least(0)(text)) >> 16:
        raise argparse.ArgumentTypeError(f"{port} is past the last port, 65535")
    return port


LOG_LEVELS = ("info", "warn", "error", "critical", "off")
GROUPS: dict[str, list[Flag]] = {
    "input": [
        Flag("-d --data", "VW text, maybe compressed; -d may be left out (default: stdin)", "FILE"),
        Flag("--skip_bad_lines", "skip and count malformed lines, instead of stopping at one"),
        Flag("--no_stdin", "without a file, read no examples"),
        Flag("--examples", "read only the first N lines", "N", _limit),
        Flag("--initial_pass_length", "begin with passes over N lines", "N", _limit),
        Flag("--cache_file", "keep the data here; without data, read it", "FILE", repeats=True),
        Flag("-c --cache", "the same in DATA.cache, which only names a file's data"),
        Flag("-k --kill_cache", "never read the cache"),
        Flag("--noop", "read the data and learn nothing, as to build a cache"),
        Flag("--dry_run", "print the settings; read no data, and replace no file"),
        Flag("--random_seed", "for learners that draw random numbers (0)", "N", _seed),
        Flag("--threads", "threads to use; results do not depend on it", "N", count),
        Flag("--dask", "train on a Dask cluster, or start one with N workers", "ADDRESS|local:N"),
    ],
    "models": [
        Flag("-f --final_regressor", "save the model", "FILE"),
        Flag("-i --initial_regressor", "start from a model of Leveret's or of VW's", "FILE"),
        Flag("-t --testonly", "predict without learning"),
        Flag("--predict_only_model", "save the weights without the optimiser's state"),
        Flag("--export_vw", "save a model that VW loads", "FILE"),
        Flag("--readable_model", "write the weights as text", "FILE"),
        Flag("--invert_hash", "write the weights as text, with their features' names", "FILE"),
        Flag("--dump_json_weights_experimental", "write the weights as JSON", "FILE"),
        Flag("--save_per_pass", "save each pass's model too, as FILE.1, FILE.2 and so on"),
        Flag("--save_folder", "let a line 'save_NAME|' of the data save the model here", "FOLDER"),
        Flag("--preserve_performance_counters", "go on from the loaded model's totals"),
    ],
    "output": [
        Flag("-p --predictions", "write predictions; 'stdout' or - for standard output", "FILE"),
        Flag("-r --raw_predictions", "write scores", "FILE"),
        Flag("--probabilities", "predict a probability for each class or candidate"),
        Flag("--scores", "predict a score for each class of --oaa"),
        Flag("--csoaa_rank", "predict a ranking of the candidates"),
        Flag("--link", f"applied to predictions: {', '.join(LINKS)}", "NAME", one_of(*LINKS)),
        Flag("-a --audit", "print each example's features and weights"),
    ],
    "serving": [
        Flag("--daemon", "answer lines over TCP, in the background"),
        Flag("--foreground", "do not go to the background"),
        Flag("--port", "0 picks a free one (26542)", "N", _port),
        Flag("--bind", "listen here, so that other machines may connect (127.0.0.1)", "ADDRESS"),
        Flag("--port_file", "write the port here, once ready", "FILE"),
        Flag("--pid_file", "write the process's id here", "FILE"),
        Flag("--num_children", "with -t, requests to work on at once (the cores)", "N", count),
        Flag("--no_daemon", "cancel these flags"),
    ],
    "logging": [
        Flag(
            "-P --progress", "a row every N examples; with a point, a factor (2.0)", "N", _interval
        ),
        Flag("--quiet", "print no progress and no summary, and log errors only"),
        Flag("--driver_output_off", "print no progress and no summary"),
        Flag("--driver_output", "print them here (stderr)", "STREAM", one_of("stdout", "stderr")),
        Flag("--dont_output_best_constant", "leave that out of the summary"),
        Flag("--log_level", ", ".join(LOG_LEVELS), "LEVEL", one_of(*LOG_LEVELS)),
        Flag("--log_output", "log here (stderr)", "STREAM", one_of("stdout", "stderr", "compat")),
        Flag("--limit_output", "log at most N messages; 0 for all", "N", at_least(0)),
    ],
    "features (a namespace is named by its first letter; : is every one)": [
        Flag("-b --bit_precision", "the table has 2^N weights (18)", "N", count),
        Flag("-q --quadratic", "cross two namespaces", "AB", _interaction(2), True),
        Flag("--cubic", "cross three", "ABC", _interaction(3), True),
        Flag("--interactions", "cross any number", "AB...", namespace_ids, True),
        Flag("--experimental_full_name_interactions", "cross whole names", "A|B...", repeats=True),
        Flag("--permutations", "cross a namespace with itself in every order"),
        Flag("--leave_duplicate_interactions", "keep both ab and ba"),
        Flag("--ngram", "add n-grams, in all namespaces or in one", "[A]N", namespace_ids, True),
        Flag("--skips", "let n-grams skip up to N words", "[A]N", namespace_ids, True),
        Flag("--affix", "add prefixes and suffixes, as in +3a,-2", "LIST", namespace_ids),
        Flag(
            "--spelling", "add words' shapes; _ is the default namespace", "A", namespace_ids, True
        ),
        Flag(
            "--ignore",
            "drop namespaces; or a table's columns, as a,b",
            "AB...",
            namespace_ids,
            True,
        ),
        Flag("--keep", "drop all other namespaces", "AB...", namespace_ids, True),
        Flag(
            "--ignore_linear", "use namespaces in interactions only", "AB...", namespace_ids, True
        ),
        Flag("--redefine", "let the namespaces S count as N", "N:=S", namespace_ids, True),
        Flag("--dictionary", "add the features that a file gives words", "[A:]FILE", repeats=True),
        Flag("--dictionary_path", "look for dictionaries here first", "FOLDER", repeats=True),
        Flag("--sort_features", "sort each namespace by hash, and drop repeats"),
        Flag("--feature_limit", "keep N features of a namespace", "[A]N", namespace_ids, True),
        Flag("--hash", "'all' hashes numeric names too", "strings|all", one_of("strings", "all")),
        Flag("--hash_seed", "seed of the hash (0)", "N", at_least(0)),
        Flag("--noconstant", "add no constant feature"),
        Flag("-C --constant", "the constant's first weight", "X", float),
    ],
    "passes": [
        Flag("--passes", "passes over the data; the best on held-out examples is kept", "N", count),
        Flag("--holdout_off", "hold nothing out"),
        Flag("--holdout_period", "hold out every Nth example (10)", "N", count),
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
        Flag("--compressed", "compression is recognised by content"),
        Flag("--save_resume", "models can always be resumed"),
        Flag("--sparse_weights", "memory always follows the weights in use"),
        Flag("--strict_parse", "malformed lines are always refused"),
        Flag("--chain_hash", "string values are always hashed this way"),
        Flag("--per_model_save_load", "every class's state is always saved"),
        Flag("--onethread", "see --threads"),
        Flag("--ring_size", "buffers size themselves", "N", count),
        Flag("--example_queue_limit", "likewise", "N", count),
    ],
}
