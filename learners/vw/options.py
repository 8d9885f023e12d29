"""From VW's flags to a model's settings, and back."""

from __future__ import annotations

import re
from argparse import Namespace
from typing import Any

import numpy as np

from features.errors import InputError
from features.recipe import DEFAULT_NAMESPACE, Recipe
from learners.linear.settings import Settings

_SWITCHES = ("adaptive", "normalized", "invariant")
_SAME_NAME = (
    *("quantile_tau", "min_prediction", "max_prediction", "ftrl_alpha", "ftrl_beta", "minibatch"),
    *("learning_rate", "initial_t", "power_t", "decay_learning_rate", "l1", "l2", "initial_weight"),
)


def settings_from(flags: Namespace, stored: Settings | None = None) -> Settings:
    """The settings that the flags give, on top of those of a loaded model."""
    base = stored or Settings()
    changes = {name: getattr(flags, name) for name in _SAME_NAME}
    changes |= {"bits": flags.bit_precision, "loss": flags.loss_function, "link": flags.link}
    changes |= _task(flags) | _update(flags, base) | {"recipe": _recipe(flags, base.recipe)}
    settings = base._replace(**{name: it for name, it in changes.items() if it is not None})
    if stored:
        _refuse_changes(stored, settings)
        if not (settings.has_accumulators or settings.minibatch):
            # As in VW, --initial_t scales the plain rate only in the runs that name it.
            settings = settings._replace(initial_t=flags.initial_t)
    settings.check()
    is_ldf, has_ftrl_flag = settings.task == "ldf", {flags.ftrl_alpha, flags.ftrl_beta} != {None}
    for is_wrong, cause in (
        (flags.scores and settings.task != "oaa", "--scores needs --oaa"),
        (flags.probabilities and not (is_ldf or settings.task == "oaa"), _NO_PROBABILITIES),
        (flags.csoaa_rank and not (is_ldf or flags.csoaa), "--csoaa_rank needs --csoaa_ldf"),
        (flags.indexing is not None and settings.task == "scalar", "--indexing needs classes"),
        (has_ftrl_flag and not settings.ftrl, "--ftrl_alpha and --ftrl_beta need --ftrl"),
        (flags.minibatch and flags.invariant, "--minibatch cannot go with --invariant"),
    ):
        if is_wrong:
            raise InputError(cause)
    return settings


_NO_PROBABILITIES = (
    "--probabilities needs --oaa or --csoaa_ldf; for two classes use --link logistic"
)


def _task(flags: Namespace) -> dict[str, Any]:
    chosen = [name for name in ("oaa", "csoaa", "csoaa_ldf") if getattr(flags, name)]
    if len(chosen) > 1:
        raise InputError(f"--{chosen[0]} cannot go with --{chosen[1]}")
    return {
        "task": chosen[0].removeprefix("csoaa_") if chosen else None,
        "classes": flags.oaa or flags.csoaa,
        "class_names": flags.named_labels and tuple(flags.named_labels.split(",")),
        "first_class": flags.indexing,
        "binary": flags.binary or None,
        "ldf_classifier": flags.csoaa_ldf and flags.csoaa_ldf in ("mc", "multiline-classifier"),
        "ldf_ranks": flags.csoaa_rank or None,
    }


def _update(flags: Namespace, base: Settings) -> dict[str, Any]:
    named = [name for name in ("sgd", *_SWITCHES) if getattr(flags, name)]
    if named and (flags.ftrl or base.ftrl):
        raise InputError(f"--{named[0]} cannot go with --ftrl")
    if not named:
        return {"ftrl": flags.ftrl or None}
    if not all(getattr(base, name) for name in _SWITCHES):  # As if the model's were named again.
        named += [name for name in _SWITCHES if getattr(base, name)]
    return {name: name in named for name in _SWITCHES}


def _recipe(flags: Namespace, base: Recipe) -> Recipe:
    def merged(stored: Any, given: Any) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*stored, *given]))

    interactions = (*flags.quadratic, *flags.cubic, *flags.interactions)
    spelling = [DEFAULT_NAMESPACE if it[0] == "_" else it[0] for it in flags.spelling if it]
    return base._replace(
        interactions=interactions or base.interactions,
        whole_names=() if interactions else base.whole_names,
        ngrams=merged(base.ngrams, flags.ngram),
        skips=merged(base.skips, flags.skips),
        affixes=flags.affix or base.affixes,
        spelling="".join(merged(base.spelling, spelling)),
        ignore="".join(merged(base.ignore, "".join(flags.ignore))),
        keep="".join(merged(base.keep, "".join(flags.keep))),
        ignore_linear="".join(merged(base.ignore_linear, "".join(flags.ignore_linear))),
        hash_all=flags.hash == "all" if flags.hash else base.hash_all,
        hash_seed=base.hash_seed if flags.hash_seed is None else flags.hash_seed,
        constant=base.constant and not flags.noconstant,
        permutations=base.permutations or flags.permutations,
        duplicate_interactions=base.duplicate_interactions or flags.leave_duplicate_interactions,
    )


def _refuse_changes(stored: Settings, new: Settings) -> None:
    """These decide what a weight means, so a loaded model cannot take others."""
    for what, was, now in (
        ("-b", stored.bits, new.bits),
        ("the task", stored.task, new.task),
        ("the number of classes", stored.classes, new.classes),
        ("the LDF mode (is it mc?)", stored.ldf_classifier, new.ldf_classifier),
        ("--hash all", stored.recipe.hash_all, new.recipe.hash_all),
        ("--hash_seed", stored.recipe.hash_seed, new.recipe.hash_seed),
        ("--affix", stored.recipe.affixes or new.recipe.affixes, new.recipe.affixes),
        ("--named_labels", stored.class_names or new.class_names, new.class_names),
        ("--link", new.link if stored.link == "identity" else stored.link, new.link),
    ):
        if was != now:
            raise InputError(f"{what} is {was} in the model, and cannot become {now}")


def escaped(ids: str) -> str:
    """Namespace ids as a flag's argument."""
    return re.sub(r"[^!-~]", lambda byte: f"\\x{ord(byte[0]):02x}", ids)


def _as_float32(number: float) -> str:
    return f"{float(np.float32(number)):.15g}"


def stored_options(settings: Settings, is_resumable: bool) -> str:
    """The flags that VW keeps as text in a model with these settings, in its order."""
    recipe = settings.recipe
    options: list[tuple[str, Any]] = [
        ("affix", recipe.affixes),
        ("binary", settings.binary),
        ("csoaa_rank", settings.ldf_ranks and settings.task == "ldf"),
        ("ftrl", settings.ftrl),
        ("hash", recipe.hash_all and "all"),
        ("hash_seed", recipe.hash_seed),
        ("indexing", settings.first_class is not None and str(settings.first_class)),
        ("leave_duplicate_interactions", recipe.duplicate_interactions),
        ("link", settings.link != "identity" and settings.link),
        ("named_labels", ",".join(settings.class_names)),
        ("noconstant", not recipe.constant),
        ("permutations", recipe.permutations),
    ]
    if settings.task == "ldf":
        options.append(("csoaa_ldf", "mc" if settings.ldf_classifier else "m"))
    elif settings.task != "scalar":
        options.append((settings.task, settings.classes))
    for pattern in recipe.interactions:
        flag = {2: "quadratic", 3: "cubic"}.get(len(pattern), "interactions")
        options.append((flag, escaped(pattern)))
    options += [("spelling", escaped(it.replace(DEFAULT_NAMESPACE, "_"))) for it in recipe.spelling]
    if is_resumable and not settings.ftrl:
        switches = [name for name in _SWITCHES if getattr(settings, name)]
        options += [(name, len(switches) < len(_SWITCHES)) for name in switches or ["sgd"]]
        options.append(
            (
                "learning_rate",
                settings.learning_rate is not None and _as_float32(settings.learning_rate),
            )
        )
        options.append(("power_t", settings.power_t != 0.5 and _as_float32(settings.power_t)))
    options.sort(key=lambda option: option[0])
    options += [(it, escaped(getattr(recipe, it))) for it in ("ignore", "ignore_linear", "keep")]
    return "".join(f" --{flag}" if it is True else f" --{flag} {it}" for flag, it in options if it)
