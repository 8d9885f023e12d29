"""From VW's flags to a model's settings, and back."""

from __future__ import annotations

import math
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from features.errors import InputError
from features.hashing import CONSTANT_HASH
from features.recipe import DEFAULT_NAMESPACE, WILDCARD, escaped
from learners.linear.model import Constant
from learners.linear.rules import RULES
from learners.linear.rules.rule import rule_of
from learners.linear.settings import RANDOM_STARTS, SWITCHES, Settings
from learners.linear.tasks import TASKS
from learners.linear.tasks.task import task_class, task_of
from learners.training.passes import Schedule
from learners.vw.feature_options import recipe_from

_OUTPUTS_NEED = {
    "scores": "--oaa",
    "probabilities": "--oaa, --multilabel_oaa or --csoaa_ldf; for two classes use --link logistic",
    "csoaa_rank": "--csoaa_ldf",
}
_SAME_NAME = (
    *("quantile_tau", "min_prediction", "max_prediction", "ftrl_alpha", "ftrl_beta", "minibatch"),
    *("learning_rate", "initial_t", "power_t", "decay_learning_rate", "l1", "l2", "initial_weight"),
    *("expectile_q", "termination", "bootstrap"),
)
#: Settings, and the flags that give them.
_OTHER_NAME = {
    **{"bits": "bit_precision", "loss": "loss_function", "link": "link", "model_id": "id"},
    **{"errors": "error", "subsample": "oaa_subsample", "memory": "mem", "hidden_units": "nn"},
    **{"field_aware": "lrqfa", "matrix_rank": "rank"},
}
_SWITCHES = {
    **{"passes_input": "inpass", "shares_hidden": "multitask", "dropout": "dropout"},
    **{"low_rank_dropout": "lrqdropout", "always_curvature": "hessian_on"},
}
#: Flags that mean nothing alone, and those of which they need one.
_NEEDS = {
    **dict.fromkeys(("inpass", "multitask", "dropout", "meanfield"), ("nn",)),
    **dict.fromkeys(("mem", "termination", "hessian_on"), ("bfgs",)),
    "lrqdropout": ("lrq",),
    "bs_type": ("bootstrap",),
    **dict.fromkeys(("ftrl_alpha", "ftrl_beta"), ("ftrl", "coin", "pistol")),
}


def settings_from(flags: Namespace, stored: Settings | None = None) -> Settings:
    """The settings that the flags give, on top of those of a loaded model."""
    base = stored or Settings()
    changes = {name: getattr(flags, name) for name in _SAME_NAME}
    changes |= {name: getattr(flags, flag) for name, flag in _OTHER_NAME.items()}
    changes |= {name: getattr(flags, flag) or None for name, flag in _SWITCHES.items()}
    changes |= _task(flags) | _rule(flags, base) | _others(flags)
    changes |= {"recipe": recipe_from(flags, base.recipe)}
    settings = base._replace(**{name: it for name, it in changes.items() if it is not None})
    if settings.matrix_rank:
        settings = _for_matrix(flags, settings)
    if stored:
        _refuse_changes(stored, settings)
        if rule_of(settings).is_plain_descent():
            # As in VW, --initial_t scales the plain rate only in the runs that name it.
            settings = settings._replace(initial_t=flags.initial_t)
    settings.check()
    for name, needs in _OUTPUTS_NEED.items():
        if getattr(flags, name) and name not in task_of(settings).outputs:
            raise InputError(f"--{name} needs {needs}")
    for name, needed in _NEEDS.items():
        is_given = getattr(flags, name) is not None and getattr(flags, name) is not False
        if is_given and not {settings.rule, *settings.reductions} & {*needed}:
            raise InputError(f"--{name} needs {' or '.join(f'--{it}' for it in needed)}")
    unaudited = (
        *settings.reductions,
        *[TASKS[settings.task].flag] * (not task_of(settings).can_audit),
    )
    for is_wrong, cause in (
        (flags.indexing is not None and not TASKS[settings.task].flag, "--indexing needs classes"),
        (
            flags.expectile_q is not None and settings.loss != "expectile",
            "--expectile_q needs --loss_function expectile",
        ),
        (flags.audit and unaudited, f"--audit cannot go with --{''.join(unaudited[:1])}"),
        (flags.minibatch and flags.invariant, "--minibatch cannot go with --invariant"),
    ):
        if is_wrong:
            raise InputError(cause)
    return settings


def output_from(flags: Namespace) -> str:
    """What ``-p`` writes."""
    return "probabilities" if flags.probabilities else "scores" if flags.scores else "predictions"


def schedule_from(flags: Namespace) -> Schedule:
    passes, holds_out = flags.passes or 1, not (flags.holdout_off or flags.validate)
    after = flags.holdout_after if holds_out and flags.holdout_after else 0
    period = (flags.holdout_period or 10) if holds_out and passes > 1 and not after else 0
    patience = 3 if flags.early_terminate is None else flags.early_terminate
    return Schedule(passes, period, after, patience, flags.predict_only_model, flags.metrics or ())


def constant_from(flags: Namespace, settings: Settings) -> Constant | None:
    """For ``-C``, a slot and its weights. VW sets the one that the constant has without classes."""
    slot, place = divmod(CONSTANT_HASH % (1 << settings.bits), 1 << settings.class_bits)
    weights = [flags.constant if it == place else math.nan for it in range(settings.weight_count)]
    return (slot, tuple(weights)) if flags.constant else None


def penalties_from(flags: Namespace) -> dict[str, float]:
    """The pending L1 and L2 that the flags set, as fields of a learner's state."""
    given = {"gravity": flags.l1_state, "contraction": flags.l2_state}
    if not all(it is None or 0 <= it < 1e38 for it in given.values()) or flags.l2_state == 0:
        raise InputError("--l1_state must be 0 or more, and --l2_state above 0")
    return {name: it for name, it in given.items() if it is not None}


def _only_one(flags: Namespace, names: Iterable[str]) -> str | None:
    chosen = [name for name in names if getattr(flags, name, None)]
    if len(chosen) > 1:
        raise InputError(f"--{chosen[0]} cannot go with --{chosen[1]}")
    return chosen[0] if chosen else None


def _task(flags: Namespace) -> dict[str, Any]:
    changes = {
        "class_names": flags.named_labels and tuple(flags.named_labels.split(",")),
        "first_class": flags.indexing,
        "binary": flags.binary or None,
        "ldf_ranks": flags.csoaa_rank or None,
    }
    by_flag = {listing.flag: name for name, listing in TASKS.items()}
    if flag := _only_one(flags, by_flag):
        changes |= {
            "task": by_flag[flag],
            **task_class(by_flag[flag]).settings_for(getattr(flags, flag)),
        }
    return changes


def _others(flags: Namespace) -> dict[str, Any]:
    changes = {
        "class_weights": tuple(dict(it for some in flags.classweight for it in some).items())
        or None,
        "low_rank": tuple(sorted({*flags.lrq})) or None,
        "bootstrap_votes": flags.bs_type and flags.bs_type == "vote",
        "random_start": _only_one(flags, RANDOM_STARTS),
        "random_seed": None if flags.random_seed is None else int(flags.random_seed),
        "masked": bool(flags.feature_mask) or None,
        "regularises_constant": False if flags.no_bias_regularization else None,
    }
    if flags.conjugate_gradient:
        changes |= {"memory": 0, "termination": 0.0}
    return changes | ({"dropout": False} if flags.meanfield else {})


def _for_matrix(flags: Namespace, settings: Settings) -> Settings:
    """Under --rank the interactions are the pairs to factorise, and the update is plain SGD."""
    if any(WILDCARD in it for it in settings.recipe.interactions):
        raise InputError("--rank takes only pairs of named namespaces, as in -q ui")
    return settings._replace(
        recipe=settings.recipe._replace(interactions=()),
        matrix_pairs=tuple(settings.recipe.expanded_interactions(())) or settings.matrix_pairs,
        adaptive=flags.adaptive,
        normalized=flags.normalized,
    )


def _rule(flags: Namespace, base: Settings) -> dict[str, Any]:
    rule = _only_one(flags, (*RULES, "conjugate_gradient")) or base.rule
    rule = "bfgs" if rule == "conjugate_gradient" else rule
    if not (named := [name for name in ("sgd", *SWITCHES) if getattr(flags, name)]):
        return {"rule": rule}
    if not rule_of(base._replace(rule=rule)).takes_switches:
        raise InputError(f"--{named[0]} cannot go with --{rule}")
    if not all(getattr(base, name) for name in SWITCHES):  # As if the model's were named again.
        named += [name for name in SWITCHES if getattr(base, name)]
    return {"rule": rule} | {name: name in named for name in SWITCHES}


def _refuse_changes(stored: Settings, new: Settings) -> None:
    """These decide what a weight means, so a loaded model cannot take others."""
    for what, was, now in (
        ("-b", stored.bits, new.bits),
        ("the task", stored.task, new.task),
        ("the number of classes", stored.classes, new.classes),
        ("--error", stored.errors, new.errors),
        ("--bootstrap", stored.bootstrap, new.bootstrap),
        ("--nn", stored.hidden_units, new.hidden_units),
        ("--inpass", stored.passes_input, new.passes_input),
        ("--multitask", stored.shares_hidden, new.shares_hidden),
        ("--lrq", " ".join(stored.low_rank) or None, " ".join(new.low_rank) or None),
        ("--lrqdropout", stored.low_rank_dropout, new.low_rank_dropout),
        ("--lrqfa", stored.field_aware or None, new.field_aware or None),
        ("--rank", stored.matrix_rank, new.matrix_rank),
        ("the LDF mode (is it mc?)", stored.ldf_classifier, new.ldf_classifier),
        ("--hash all", stored.recipe.hash_all, new.recipe.hash_all),
        ("--hash_seed", stored.recipe.hash_seed, new.recipe.hash_seed),
        ("--affix", stored.recipe.affixes or new.recipe.affixes, new.recipe.affixes),
        ("--named_labels", stored.class_names or new.class_names, new.class_names),
        ("--link", new.link if stored.link == "identity" else stored.link, new.link),
    ):
        if was != now:
            raise InputError(f"{what} is {was} in the model, and cannot become {now}")


def stored_options(settings: Settings, is_resumable: bool, random_state: int = 0) -> str:
    """The flags that VW keeps as text in a model with these settings, in its order."""
    recipe = settings.recipe
    options: list[tuple[str, Any]] = [
        ("affix", recipe.affixes),
        *task_of(settings).vw_options(),
        *rule_of(settings).vw_options(is_resumable and not settings.matrix_rank),
        *(
            (flag, getattr(settings, name))
            for name, flag in _SWITCHES.items()
            if flag != "hessian_on"
        ),
        *(("lrq", escaped(it)) for it in settings.low_rank),
        ("bootstrap", settings.bootstrap),
        ("bs_type", settings.bootstrap_votes and "vote"),
        ("lrqfa", escaped(settings.field_aware)),
        ("nn", settings.hidden_units),
        ("rank", settings.matrix_rank),
        ("hash", recipe.hash_all and "all"),
        ("hash_seed", recipe.hash_seed),
        ("indexing", settings.first_class is not None and str(settings.first_class)),
        ("leave_duplicate_interactions", recipe.duplicate_interactions),
        ("link", settings.link != "identity" and settings.link),
        ("named_labels", ",".join(settings.class_names)),
        ("noconstant", not recipe.constant),
        ("permutations", recipe.permutations),
    ]
    for pattern in (*recipe.interactions, *settings.matrix_pairs):
        flag = {2: "quadratic", 3: "cubic"}.get(len(pattern), "interactions")
        options.append((flag, escaped(pattern)))
    options += [("spelling", escaped(it.replace(DEFAULT_NAMESPACE, "_"))) for it in recipe.spelling]
    options += [("redefine", escaped(it)) for it in recipe.redefinitions]
    options += [("dictionary", it) for it in recipe.dictionaries]
    options.sort(key=lambda option: option[0])
    options += [(it, escaped(getattr(recipe, it))) for it in ("ignore", "ignore_linear", "keep")]
    options.append(("random_seed", random_state))
    return "".join(f" --{flag}" if it is True else f" --{flag} {it}" for flag, it in options if it)
