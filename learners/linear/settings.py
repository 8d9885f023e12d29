"""This module holds a linear model's `Settings`: what it learns, and how."""

from __future__ import annotations

import math
import re
from typing import Any

from features.errors import InputError
from features.recipe import Recipe
from learners.options.bandits import MAX_ACTIONS
from learners.options.option import LARGEST
from learners.options.table import (
    MAX_CLASSES,
    MAX_SIZE,
    RANDOM_STARTS,
    RULES,
    TASKS,
    ModelOptions,
)


class Settings(ModelOptions):
    """`Settings` are a linear model's options, as its file stores them. They never change in place.

    Most are inherited from `ModelOptions`. The fields below follow from several flags or the data.
    """

    recipe: Recipe = Recipe()
    task: str = "scalar"
    classes: int = 1
    softmax: bool = False  # A softmax gives the classes' probabilities. Learning ignores this.
    ldf_classifier: bool = False  # It is true for VW's mode "mc", and false for "m".
    rule: str = "online"
    random_start: str = ""  # If it is given, it is one of `RANDOM_STARTS`.
    masked: bool = False  # Weights that are zero stay zero.
    class_weights: tuple[tuple[int, float], ...] = ()  # Labels, and factors for their importances.
    matrix_pairs: tuple[str, ...] = ()  # The interactions that --rank factorises.

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FIELDS}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Settings) and self.as_dict() == other.as_dict()

    def __repr__(self) -> str:
        values = self.as_dict().items()
        changed = (
            f"{name}={value!r}" for name, value in values if value != getattr(Settings, name)
        )
        return f"Settings({', '.join(changed)})"

    @property
    def tau(self) -> float:
        """Return the parameter of the quantile or expectile loss."""
        return self.expectile_q if self.loss == "expectile" else self.quantile_tau

    @property
    def lowest_class(self) -> int:
        return int(self.first_class != 0)

    @property
    def problems(self) -> int:
        """Return how many scores the task needs: one for each class, or each tournament match."""
        if self.task == "ect":
            return max(1, self.classes * (self.errors + 1) - 1)
        return self.regressors if TASKS[self.task].is_bandit else self.classes

    @property
    def cost_type(self) -> str:
        """Return a bandit's estimator of costs. As in VW, ``--eval`` has dr in place of mtr."""
        given = self.cb_type or "mtr"
        return "dr" if self.evaluates and given == "mtr" else given

    @property
    def explorer(self) -> str:
        """Return how a bandit explores. The name is empty if it always takes the best action."""
        explores = "cb_explore_adf" in (self.task, *TASKS[self.task].builds_on)
        return next(iter(self.explorers), "greedy") if explores else ""

    @property
    def regressors(self) -> int:
        """Return how many regressors VW sets aside for a bandit: its policies and cost models."""
        for_each_policy = 2 if self.cost_type == "dr" else 1
        if self.cover and self.explorer:
            return (self.cover + 1) * (1 if self.cost_type == "ips" else 2)
        if self.bag and self.explorer:
            return self.bag * for_each_policy
        return self.classes * for_each_policy if self.evaluates else for_each_policy

    @property
    def copies(self) -> tuple[int, ...]:
        """Return the `Recipe.copies` that this task needs."""
        task = TASKS[self.task]
        is_copied = task.is_bandit and task.has_classes and not self.evaluates
        return (self.classes, self.regressors) if is_copied else ()

    @property
    def normaliser_count(self) -> int:
        """Return how many regressors keep the sums that ``--normalized`` needs."""
        return max(self.weight_count, self.problems)

    @property
    def factorised(self) -> list[tuple[str, int]]:
        """Return the namespaces and the rank of each ``--lrq``, ``--lrqfa`` or ``--rank`` term.

        For example, ``--lrq ab4`` gives ``[("ab", 4)]``.
        """
        specs = sorted({*self.low_rank, self.field_aware} - {""})
        ids = [spec[:2] if spec in self.low_rank else spec.rstrip("0123456789") for spec in specs]
        ranks = [int(spec[len(start) :]) for spec, start in zip(specs, ids)]
        return [*zip(ids, ranks), *((pair, self.matrix_rank) for pair in self.matrix_pairs)]

    @property
    def factored_ids(self) -> str:
        return "".join(sorted({letter for ids, _ in self.factorised for letter in ids}))

    @property
    def draws(self) -> bool:
        """Return whether the model uses random numbers."""
        return bool(
            self.reductions or self.random_start or self.subsample or self.bag or self.explore_eval
        )

    @property
    def is_nonlinear(self) -> bool:
        """Return whether the model uses ``--nn``, ``--lrq``, ``--lrqfa`` or ``--rank``.

        Such a model has a flat weight table, which the module `state` describes.
        """
        return bool(self.hidden_units or self.low_rank or self.field_aware or self.matrix_rank)

    @property
    def problem_size(self) -> int:
        """Return how many weights a feature has for one score, such as one class's.

        It is 1 unless there are factors or hidden units. Each bootstrap round has this many.
        """
        if self.matrix_rank:
            return 1 + 2 * self.matrix_rank
        sizes = (rank * (len(ids) if self.field_aware else 1) for ids, rank in self.factorised)
        return (1 + max(sizes, default=0)) * (1 + self.hidden_units)

    @property
    def weight_count(self) -> int:
        """Return how many weights a feature has, over all classes, rounds, factors and units.

        With ``--nn`` it is rounded up to a power of two, as VW's output layer may use the padding.
        """
        if self.copies:  # Each regressor has its own features instead.
            return 1
        count = self.problems * max(self.bootstrap, 1) * self.problem_size
        return 1 << (count - 1).bit_length() if self.hidden_units else count

    @property
    def class_bits(self) -> int:
        """Return how many low bits of a VW weight index choose among one feature's weights."""
        return 0 if self.matrix_rank else (self.weight_count - 1).bit_length()

    @property
    def reductions(self) -> tuple[str, ...]:
        """Return the flags of the reductions between the task and the rule, from the top down."""
        values = (
            self.bootstrap,
            self.field_aware,
            self.low_rank,
            self.hidden_units,
            self.matrix_rank,
        )
        flags = "bootstrap", "lrqfa", "lrq", "nn", "rank"
        return tuple(flag for flag, value in zip(flags, values) if value)

    def check(self) -> None:
        """Refuse settings that are out of range or contradict each other."""
        for name in self.given.keys() & self.options.keys():
            self.options[name].check(getattr(self, name), name)
        if self.task not in TASKS or self.rule not in RULES:
            raise InputError(f"the task '{self.task}' or the rule '{self.rule}' is unknown")
        if not (isinstance(self.classes, int) and 1 <= self.classes <= MAX_CLASSES):
            raise InputError(f"there are {self.classes} classes, and the limit is {MAX_CLASSES:,}")
        self.recipe.check()
        self._check_factors()
        self._check_bandit()
        limits = self.min_prediction, self.max_prediction
        names, has_classes = self.class_names, TASKS[self.task].has_classes
        what = "classes" if self.weight_count == self.classes else "weights for each feature"
        for is_wrong, cause in (
            (
                self.class_bits > self.bits,
                f"{self.weight_count} {what} need -b {self.class_bits} or more",
            ),
            (not has_classes and self.classes > 1, "this task has no classes"),
            (self.binary and TASKS[self.task].flag, "--binary cannot go with several classes"),
            (
                names and (not has_classes or self.task in ("cb", "cb_explore")),
                "--named_labels needs --oaa or --csoaa",
            ),
            (
                names and len(names) != self.classes,
                f"{len(names)} names for {self.classes} classes",
            ),
            (len(set(names)) < len(names) or "" in names, "the named labels must all differ"),
            (names and self.first_class == 0, "--named_labels cannot go with --indexing 0"),
            (
                bool(self.minibatch) != (self.rule == "minibatch"),
                f"--minibatch cannot go with --{self.rule}",
            ),
            (
                None not in limits and (limits[0] or 0) > (limits[1] or 0),
                "the prediction range is empty",
            ),
            (self.random_start not in ("", *RANDOM_STARTS), "the random start is unknown"),
            (not self.expectile_q, "expectile_q must be above 0"),
            (
                not all(0 <= factor <= LARGEST for _, factor in self.class_weights),
                "a class's weight must be a number of 0 or more",
            ),
            (self.errors and self.task != "ect", "--error needs --ect"),
            (self.errors >= max(self.classes - 1, 1), "--error must be 2 below --ect, or less"),
            (self.subsample and self.task != "oaa", "--oaa_subsample needs --oaa"),
        ):
            if is_wrong:
                raise InputError(cause)
        flags = self.flags_in_use
        for flag, others in _CONFLICTS.items():
            if flag in flags and (clashing := sorted(flags & {*others.split()})):
                named = TASKS[self.task].flag if flag == "cb_adf" else flag
                raise InputError(f"--{named} cannot go with --{clashing[0]}")

    def _check_bandit(self) -> None:
        explorers, cost_type, rows = self.explorers, self.cost_type, math.prod(self.copies)
        refused_types = {
            "cover": ("dm",),
            "squarecb": ("ips", "dm", "dr"),
            "regcb": ("ips", "dm", "dr"),
        }
        for is_wrong, cause in (
            (explorers[1:], f"--{' cannot go with --'.join(explorers[:2])}"),
            (
                cost_type in refused_types.get(self.explorer, ()),
                f"--{self.explorer} cannot go with --cb_type {cost_type}",
            ),
            (
                self.evaluates and cost_type == "dm",
                "--eval cannot go with --cb_type dm, which is biased",
            ),
            (self.evaluates and self.task != "cb", "--eval needs --cb"),
            (
                self.explore_eval and self.task != "cb_explore_adf",
                "--explore_eval needs --cb_explore_adf",
            ),
            (
                self.copies and rows.bit_length() > self.bits,
                f"{self.classes} actions need -b {rows.bit_length()} or more",
            ),
            (
                rows > MAX_CLASSES,
                f"the actions times the policies are over {MAX_CLASSES:,}, the limit",
            ),
            (
                TASKS[self.task].is_bandit and self.classes > MAX_ACTIONS,
                f"there are over {MAX_ACTIONS:,} actions, the limit",
            ),
            (self.recipe.copies != self.copies, "the features do not suit the task"),
        ):
            if is_wrong:
                raise InputError(cause)

    def _check_factors(self) -> None:
        for flag, pattern, specs in (
            ("--lrq", "[^:]{2}", self.low_rank),
            ("--lrqfa", "[^:]+[^:0-9]", [self.field_aware] * bool(self.field_aware)),
        ):
            for spec in specs:
                match = re.fullmatch(f"{pattern}([1-9][0-9]*)", spec)
                if not match or max(spec) > "\xff" or int(match[1]) > MAX_SIZE:
                    cause = f"write namespaces' first letters and a rank up to {MAX_SIZE}"
                    raise InputError(f"{flag} {spec}: {cause}, as in {flag} ab4")
        if any(len(pair) != 2 or ":" in pair for pair in self.matrix_pairs):
            raise InputError("--rank takes only pairs of named namespaces, as in -q ui")

    @property
    def flags_in_use(self) -> set[str]:
        """Return the flags in use that other flags may need, or conflict with."""
        task = TASKS[self.task]
        flags = {task.flag, *task.builds_on, self.rule, *self.reductions, *self.explorers}
        for flag, value in (
            ("explore_eval", self.explore_eval),
            ("classweight", self.class_weights),
            ("named_labels", self.class_names),
            ("indexing", self.first_class is not None),
            ("ignore_linear", self.recipe.ignore_linear),
            ("feature_mask", self.masked),
            ("adaptive", self.adaptive),
            ("normalized", self.normalized),
        ):
            flags |= {flag} if value else set()
        return flags

    @property
    def slot_bits(self) -> int:
        """Return how many low bits of a hash choose its slot."""
        return self.bits - self.class_bits

    def to_json(self) -> dict[str, Any]:
        return {**self.as_dict(), "recipe": self.recipe._asdict()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Settings:
        if "rule" not in stored:
            stored = _with_rule(stored)
        if unknown := stored.keys() - _FIELDS:
            raise ValueError(f"the setting '{min(unknown)}' is unknown")
        return cls(**{**_with_tuples(stored), "recipe": Recipe(**_with_tuples(stored["recipe"]))})


_FIELDS = (*Settings.__annotations__, *ModelOptions.options)
_LISTS = "csoaa csoaa_ldf wap_ldf multilabel_oaa"
#: For each flag, the flags that it cannot go with.
_CONFLICTS = {
    "cb_adf": "classweight indexing minibatch bfgs bootstrap lrq lrqfa nn rank",
    "classweight": _LISTS,
    "multilabel_oaa": "named_labels indexing",
    "ect": "indexing",
    "minibatch": "bootstrap lrq lrqfa nn rank",
    "bfgs": "bootstrap lrq lrqfa nn rank ect",
    "feature_mask": "minibatch ftrl coin pistol bfgs rank",
    "lrq": "lrqfa wap_ldf ignore_linear",
    "lrqfa": "wap_ldf ignore_linear",
    "rank": f"{_LISTS} oaa ect bootstrap lrq lrqfa nn ftrl coin pistol adaptive normalized"
    " ignore_linear",
}


def _with_rule(stored: dict[str, Any]) -> dict[str, Any]:
    """Upgrade settings that the first release saved, by adding the key ``rule``.

    That release had a switch for FTRL, and stored FTRL's defaults under any rule.
    """
    stored = dict(stored)
    if stored.pop("ftrl", False):
        return stored | {"rule": "ftrl"}
    rule = "minibatch" if stored.get("minibatch") else "online"
    return stored | {"rule": rule, "ftrl_alpha": None, "ftrl_beta": None}


def _with_tuples(stored: dict[str, Any]) -> dict[str, Any]:
    return {name: _frozen(value) for name, value in stored.items()}


def _frozen(value: object) -> object:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
