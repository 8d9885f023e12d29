"""This module estimates what a policy would have cost on logged events, and how surely.

An event's *weight* is the policy's probability of the logged action, over the logged probability.

- ``ips`` is the mean of the weight times the cost.
- ``snips`` divides by the sum of the weights, and not by the number of events.
- ``dr`` is the cost that the policy predicts for itself, plus the weight times its error.

Each estimate is a ratio of two sums, so its interval follows from running sums of powers, and
memory stays flat. Weighted costs are very skewed, and the intervals correct for that (Hall, 1992).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import Array
from learners.linear.results import OUTCOME, ScoredGroups
from learners.options.table import POLICY_METRICS

#: The ratios that are summed: the estimates, the logged cost, and the mean weight.
_IPS, _SNIPS, _DR, _LOGGED, _WEIGHT = range(5)
_POWERS = 5  # From 0 to 4.
_CHOOSING, _REPORTING = range(2)
_Z_95, _Z_9999 = 1.959964, 3.890592
#: With fewer effective events than these, in all or in an estimate's variance, intervals fail.
_FEWEST_EVENTS, _FEWEST_TELLING = 100, 20
_EVENTS_AT_ONCE = 1 << 13


def _power_sums(tops: Array, bottoms: Array, centre: float) -> Array:
    """Return ``sums[i, j]``, the sum of ``(top - centre * bottom) ** i * bottom ** j``.

    A centre near the ratio keeps rounding from swamping the higher powers.
    """
    left, right = (
        np.vander(values, _POWERS, increasing=True) for values in (tops - centre * bottoms, bottoms)
    )
    return np.einsum("ei,ej->ij", left, right)


def _sums_of(outcomes: Array, centre: float) -> Array:
    """Return the `_power_sums` of each ratio, over these events."""
    importance, cost, weight, corrected = (
        outcomes[name].astype(float)
        for name in ("weight", "target", "chance_ratio", "corrected_cost")
    )
    ratios = {
        _IPS: (importance * weight * cost, importance, centre),
        _SNIPS: (importance * weight * cost, importance * weight, centre),
        _DR: (importance * corrected, importance, centre),
        _LOGGED: (importance * cost, importance, centre),
        _WEIGHT: (importance * weight, importance, 0.0),
    }
    return np.array([_power_sums(*ratio) for ratio in ratios.values()])


class CostEstimate(NamedTuple):
    """A `CostEstimate` is a mean cost with its interval."""

    value: float
    low: float
    high: float
    telling_events: float  # In effect, this many events make up the variance.

    @classmethod
    def of(cls, sums: Array, centre: float, z: float = _Z_95) -> CostEstimate:
        """Return the ratio that these `_power_sums` give, with ``z`` standard errors around it."""
        if not (total := float(sums[0, 1])):
            return cls(math.nan, math.nan, math.nan, 0)
        ratio = float(sums[1, 0]) / total
        second, third, fourth = (
            sum(
                math.comb(order, j) * (-ratio) ** j * float(sums[order - j, j])
                for j in range(order + 1)
            )
            for order in (2, 3, 4)
        )
        value = centre + ratio
        if not (second > 1e-12 * sums[2, 0] and fourth > 0):
            return cls(value, value, value, 0)
        error, skew = math.sqrt(second) / total, third / second**1.5

        def end(normal: float) -> float:
            bend = math.cbrt(1 + skew * (normal - skew / 6))
            return value - error * (3 * (bend - 1) / skew if abs(skew) > 1e-6 else normal)

        return cls(value, end(z), end(-z), second**2 / fourth)

    def __str__(self) -> str:
        if math.isnan(self.value):
            return "n.a."
        return f"{self.value:.6f} (95% interval {self.low:.6f} to {self.high:.6f})"


class PolicyEstimates(NamedTuple):
    """`PolicyEstimates` are the estimated costs of a policy, and how far the log bears them out."""

    by_name: dict[str, CostEstimate]  # The last is the logging policy's, under the name "logged".
    events: int
    effective_events: float  # So many events of the policy's own would tell as much.
    doubts: list[str]
    is_half: bool  # Whether the other half of the events served to choose the policy.

    def as_numbers(self) -> dict[str, float]:
        numbers = {
            "effective_sample_size": self.effective_events,
            "is_supported": float(not self.doubts),
        }
        for name, estimate in self.by_name.items():
            numbers |= {
                name: estimate.value,
                f"{name}_low": estimate.low,
                f"{name}_high": estimate.high,
            }
        return numbers

    def lines(self) -> list[str]:
        lines = [
            "these estimates use the half of the events that took no part in the choice"
        ] * self.is_half
        lines += [
            f"{'logging policy' if name == 'logged' else name} = {estimate}"
            for name, estimate in self.by_name.items()
        ]
        lines.append(f"effective sample size = {self.effective_events:.0f} of {self.events} events")
        return lines + [f"the log cannot support these estimates: {doubt}" for doubt in self.doubts]


class PolicyEvaluation:
    """A `PolicyEvaluation` does for a bandit what `metrics.Evaluation` does for other models.

    The best of several noisy estimates is too good. So if the results ``choose`` a policy or a
    pass, a random half of the events gives the metrics that choose, and the rest gives `estimates`.
    If the model ``learns`` the events that it is judged on, only its first pass can be trusted.
    """

    def __init__(self, names: Sequence[str], chooses: bool, learns: bool) -> None:
        self._names, self._chooses, self._learns, self._passes = names, chooses, learns, 0
        self._waiting, self._centre = bytearray(), math.nan
        self._begin_pass()
        #: These are the estimates of the latest pass.
        self.estimates: PolicyEstimates | None = None

    def _begin_pass(self) -> None:
        self._halving = np.random.default_rng(0)  # Every policy and pass gets the same halves.
        self._sums = np.zeros((2, 2, _WEIGHT + 1, _POWERS, _POWERS))  # By holdout, half and ratio.

    def add(self, batch: Batch, scored: ScoredGroups) -> None:
        self._waiting += scored.outcomes.view(np.uint8).data
        if len(self._waiting) > _EVENTS_AT_ONCE * OUTCOME.itemsize:
            self._add_waiting()

    @np.errstate(all="ignore")  # An overflow becomes a doubt.
    def _add_waiting(self) -> None:
        outcomes, self._waiting = np.frombuffer(self._waiting, OUTCOME), bytearray()
        outcomes = outcomes[~np.isnan(outcomes["target"])]
        if math.isnan(self._centre) and len(outcomes):
            self._centre = float(outcomes["target"][0])
        parts = 2 * outcomes["is_held_out"] + (self._halving.random(len(outcomes)) < 0.5)
        for part in np.unique(parts):
            self._sums[divmod(part, 2)] += _sums_of(outcomes[parts == part], self._centre)

    @np.errstate(all="ignore")
    def take(self) -> dict[str, float]:
        """Return the metrics of the pass that has ended. Held-out events count alone."""
        self._add_waiting()
        is_held_out, self._passes = self._sums[1].any(), self._passes + 1
        halves, centre = self._sums[int(is_held_out)], self._centre
        self._begin_pass()
        if not self._chooses:
            halves[:] = halves.sum(axis=0)
        is_learned = self._learns and self._passes > 1 and not is_held_out
        self.estimates = self._estimates_from(halves[_REPORTING], centre, is_learned)
        chosen_by = self._estimates_from(halves[_CHOOSING], centre, is_learned).by_name
        return {name: chosen_by[name].value for name in self._names}

    def _estimates_from(self, sums: Array, centre: float, is_learned: bool) -> PolicyEstimates:
        by_name = {
            name: CostEstimate.of(sums[POLICY_METRICS.index(name)], centre) for name in self._names
        }
        effective = sums[_SNIPS, 0, 1] ** 2 / sums[_SNIPS, 0, 2] if sums[_SNIPS, 0, 2] else 0.0
        # Every estimate rests on the events that tell for ips, whether that is asked for or not.
        telling = CostEstimate.of(sums[_IPS], centre).telling_events
        weight = CostEstimate.of(sums[_WEIGHT], 0, _Z_9999)  # Its true mean is 1.
        doubts = {
            "the weighted costs are too large for 32 bits": not np.isfinite(sums).all(),
            "later passes meet events that are already learned; hold some out": is_learned,
            "the policy seldom takes the logged action; log more events, or explore more": effective
            < _FEWEST_EVENTS,
            "they rest on the costs of very few events": effective >= _FEWEST_EVENTS
            and telling < _FEWEST_TELLING,
            f"the mean weight is {weight.value:.3g} and not 1, so the policy takes actions that the"
            " log never tried, or the logged probabilities are wrong": effective >= _FEWEST_EVENTS
            and not weight.low - 1e-3 <= 1 <= weight.high + 1e-3,
        }
        by_name["logged"] = CostEstimate.of(sums[_LOGGED], centre)
        events = int(sums[_LOGGED, 0, 0])
        return PolicyEstimates(
            by_name, events, float(effective), [*filter(doubts.get, doubts)], self._chooses
        )
