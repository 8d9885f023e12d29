"""The flags that say what is learned, and how."""

from __future__ import annotations

import argparse

from learners.console import at_least
from learners.linear.rules import RULES
from learners.linear.settings import LOSSES, WHOLE_PASS
from learners.linear.tasks import TASKS, Listing
from learners.vw.flags.flag import Flag, count, namespace_ids, one_of


def _batch_size(text: str) -> int:
    return WHOLE_PASS if text == "all" else at_least(1)(text)


def _class_weights(text: str) -> tuple[tuple[int, float], ...]:
    try:
        pairs = [item.split(":") for item in text.rstrip(",").split(",")]
        return tuple((int(label), float(weight)) for label, weight in pairs)
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not like 1:2,-1:0.5") from None


def _task_flag(task: Listing) -> Flag:
    if task.has_classes:
        return Flag(f"--{task.flag}", task.help, "K", count)
    return Flag(f"--{task.flag}", task.help, "|".join(task.modes[:2]), one_of(*task.modes))


GROUPS: dict[str, list[Flag]] = {
    "task (default: regression)": [
        Flag("--binary", "two classes, 1 and -1 (or 0)"),
        *(_task_flag(it) for it in TASKS.values() if it.flag),
        Flag("--error", "the lost matches that --ect forgives (0)", "N", at_least(0)),
        Flag("--oaa_subsample", "let only N wrong classes learn from an example", "N", at_least(0)),
        Flag("--classweight", "multiply classes' importances", "A:X,...", _class_weights, True),
        Flag("--named_labels", "names for the classes", "A,B,..."),
        Flag("--indexing", "the first class (default: from the data)", "0|1", at_least(0)),
        Flag("--loss_function", ", ".join(LOSSES), "NAME", one_of(*LOSSES)),
        Flag("--quantile_tau", "the quantile to predict (0.5)", "X", float),
        Flag("--expectile_q", "for expectile loss: the weight of errors above, to 0.5", "X", float),
        Flag("--min_prediction", "clip predictions here, not at the lowest label", "X", float),
        Flag("--max_prediction", "clip predictions here, not at the highest label", "X", float),
    ],
    "task, beyond a linear model": [
        Flag("--nn", "a hidden layer of N tanh units", "N", count),
        Flag("--inpass", "let the output layer see the features too"),
        Flag("--multitask", "one hidden layer for all classes"),
        Flag("--dropout", "learn with random halves of the units"),
        Flag("--meanfield", "turn a model's --dropout off"),
        Flag("--lrq", "cross two namespaces through N factors", "ABN", namespace_ids, True),
        Flag("--lrqdropout", "learn with random halves of the factors"),
        Flag("--lrqfa", "cross every two, with N factors for each other", "AB...N", namespace_ids),
        Flag("--rank", "factorise the pairs of -q, by plain SGD", "N", count),
        Flag("--bootstrap", "N models, each on a resample of the data", "N", count),
        Flag("--bs_type", "how they agree (mean)", "mean|vote", one_of("mean", "vote")),
    ],
    "update (default: adaptive, normalized and invariant; naming any turns off the rest)": [
        Flag("--sgd", "plain gradient descent"),
        Flag("--adaptive", "a rate for each feature (AdaGrad)"),
        Flag("--normalized", "make each feature's scale not matter"),
        Flag("--invariant", "importance-aware steps"),
        Flag("--minibatch", "update once for N examples, or once a pass", "N|all", _batch_size),
        *(Flag(f"--{name}", text) for name, text in RULES.items() if text),
        Flag("--ftrl_alpha", "of --ftrl (0.5), --coin (4) or --pistol (1)", "X", float),
        Flag("--ftrl_beta", "likewise (1, 1, 0.5)", "X", float),
        Flag("--mem", "the steps that --bfgs remembers (15)", "N", at_least(0)),
        Flag("--termination", "stop it when the loss falls by a smaller share (0.001)", "X", float),
        Flag("--hessian_on", "let it find each step's length by a pass of its own"),
        Flag("--conjugate_gradient", "--bfgs --mem 0 --termination 0"),
        Flag("--no_bias_regularization", "exempt the constant from the --l2 of --bfgs"),
        Flag("-l --learning_rate", "(0.5; 10 unless both adaptive and normalized)", "X", float),
        Flag("--power_t", "how fast the rate decays (0.5)", "X", float),
        Flag("--initial_t", "start as if this many examples had been seen", "X", float),
        Flag("--decay_learning_rate", "multiply the rate by this after each pass", "X", float),
        Flag("--l1", "L1 regularisation", "X", float),
        Flag("--l2", "L2 regularisation", "X", float),
        Flag("--initial_weight", "every weight's first value", "X", float),
        Flag("--random_weights", "or uniform from -0.5 to 0.5"),
        Flag("--normal_weights", "or standard normal"),
        Flag("--truncated_normal_weights", "or that, within two deviations"),
    ],
    "parts of a model": [
        Flag("--feature_mask", "start from a model, and let only its weights learn", "FILE"),
        Flag("--audit_regressor", "write the weights of -i that the data names", "FILE"),
        Flag("--l1_state", "the L1 that is yet to be applied to all weights", "X", float),
        Flag("--l2_state", "the factor that L2 is yet to apply", "X", float),
        Flag("--id", "a name to keep in the model", "TEXT"),
    ],
}
