"""The flags that say what is learned, and how."""

from __future__ import annotations

from learners.console import at_least
from learners.linear.rules import RULES
from learners.linear.settings import LOSSES, WHOLE_PASS
from learners.linear.tasks import TASKS, Listing
from learners.vw.flags.flag import Flag, count, one_of


def _batch_size(text: str) -> int:
    return WHOLE_PASS if text == "all" else at_least(1)(text)


def _task_flag(task: Listing) -> Flag:
    if task.has_classes:
        return Flag(f"--{task.flag}", task.help, "K", count)
    return Flag(f"--{task.flag}", task.help, "|".join(task.modes[:2]), one_of(*task.modes))


GROUPS: dict[str, list[Flag]] = {
    "task (default: regression)": [
        Flag("--binary", "two classes, 1 and -1 (or 0)"),
        *(_task_flag(it) for it in TASKS.values() if it.flag),
        Flag("--named_labels", "names for the classes", "A,B,..."),
        Flag("--indexing", "the first class (default: from the data)", "0|1", at_least(0)),
        Flag("--loss_function", ", ".join(LOSSES), "NAME", one_of(*LOSSES)),
        Flag("--quantile_tau", "the quantile to predict (0.5)", "X", float),
        Flag("--min_prediction", "clip predictions here, not at the lowest label", "X", float),
        Flag("--max_prediction", "clip predictions here, not at the highest label", "X", float),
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
}
