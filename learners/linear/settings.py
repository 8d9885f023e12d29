"""What a linear model learns and how. All of it is saved with the model."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from features.errors import InputError
from features.recipe import Recipe
from learners.linear.rules import RULES
from learners.linear.tasks import TASKS

SWITCHES = ("adaptive", "normalized", "invariant")
LOSSES = ("squared", "classic", "hinge", "quantile", "logistic", "poisson")
LINKS = ("identity", "logistic", "glf1", "poisson")
METRICS = ("auc", "logloss", "accuracy", "f1", "rmse", "mae")
WHOLE_PASS = -1  # As a mini-batch size.

MAX_BITS = 32
MAX_CLASSES = 1 << 20
_LARGEST = 3e38


class Settings(NamedTuple):
    recipe: Recipe = Recipe()
    task: str = "scalar"
    bits: int = 18
    classes: int = 1
    class_names: tuple[str, ...] = ()
    first_class: int | None = None  # 0 or 1; None leaves it to the data.
    binary: bool = False
    softmax: bool = False  # How the classes' scores become probabilities. Learning ignores it.
    ldf_classifier: bool = False  # VW's "mc", rather than "m".
    ldf_ranks: bool = False
    loss: str = "squared"
    quantile_tau: float = 0.5
    link: str = "identity"
    min_prediction: float | None = None
    max_prediction: float | None = None
    rule: str = "online"
    adaptive: bool = True
    normalized: bool = True
    invariant: bool = True
    minibatch: int = 0  # The size, under that rule.
    ftrl_alpha: float | None = None  # For these four, None is the rule's default.
    ftrl_beta: float | None = None
    learning_rate: float | None = None
    initial_t: float | None = None
    power_t: float = 0.5
    decay_learning_rate: float = 1.0
    l1: float = 0.0
    l2: float = 0.0
    initial_weight: float = 0.0

    @property
    def class_bits(self) -> int:
        """The low bits of a slot's number, which say its class."""
        return (self.classes - 1).bit_length()

    def check(self) -> None:
        """Refuse settings that are out of range or contradict each other."""
        for name, choices in (("task", TASKS), ("rule", RULES), ("loss", LOSSES), ("link", LINKS)):
            if getattr(self, name) not in choices:
                raise InputError(
                    f"{name} '{getattr(self, name)}' is not one of {', '.join(choices)}"
                )
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not (_is_like(value, low) and low <= value <= high):
                kind = "a whole number" if isinstance(low, int) else "a number"
                raise InputError(
                    f"{name} must be {kind} from {low:.7g} to {high:.7g}, not {value!r}"
                )
        self.recipe.check()
        limits = self.min_prediction, self.max_prediction
        names, has_classes = self.class_names, TASKS[self.task].has_classes
        for is_wrong, cause in (
            (
                self.class_bits > self.bits,
                f"{self.classes} classes need -b {self.class_bits} or more",
            ),
            (not has_classes and self.classes > 1, "this task has no classes"),
            (self.binary and TASKS[self.task].flag, "--binary cannot go with several classes"),
            (names and not has_classes, "--named_labels needs --oaa or --csoaa"),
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
        ):
            if is_wrong:
                raise InputError(cause)

    @property
    def slot_bits(self) -> int:
        """The low bits of a hash that choose its weights."""
        return self.bits - self.class_bits

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "recipe": self.recipe._asdict()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Settings:
        if "rule" not in stored:
            stored = _with_rule(stored)
        return cls(**{**_with_tuples(stored), "recipe": Recipe(**_with_tuples(stored["recipe"]))})


_RANGES: dict[str, tuple[float, float]] = {
    "bits": (1, MAX_BITS),
    "classes": (1, MAX_CLASSES),
    "first_class": (0, 1),
    "minibatch": (WHOLE_PASS, 1 << 62),
    "quantile_tau": (0.0, 1.0),
    "min_prediction": (-_LARGEST, _LARGEST),
    "max_prediction": (-_LARGEST, _LARGEST),
    "ftrl_alpha": (1e-30, _LARGEST),
    "ftrl_beta": (0.0, _LARGEST),
    "learning_rate": (0.0, _LARGEST),
    "initial_t": (0.0, _LARGEST),
    "power_t": (0.0, 5.0),
    "decay_learning_rate": (0.0, _LARGEST),
    "l1": (0.0, _LARGEST),
    "l2": (0.0, _LARGEST),
    "initial_weight": (-_LARGEST, _LARGEST),
}


def _is_like(value: object, example: float) -> bool:
    return isinstance(value, int) or (
        isinstance(example, float) and isinstance(value, float) and math.isfinite(value)
    )


def _with_rule(stored: dict[str, Any]) -> dict[str, Any]:
    """The first release had a switch for FTRL, and stored FTRL's defaults under any rule."""
    stored = dict(stored)
    if stored.pop("ftrl", False):
        return stored | {"rule": "ftrl"}
    rule = "minibatch" if stored.get("minibatch") else "online"
    return stored | {"rule": rule, "ftrl_alpha": None, "ftrl_beta": None}


def _with_tuples(stored: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(it) if isinstance(it, list) else it for name, it in stored.items()}
