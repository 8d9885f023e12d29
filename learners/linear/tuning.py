"""Chooses the rate and the regularisation, in a few rounds of a sweep.

Early stopping chooses the passes. Each round has a multiple of eight settings, which fill lanes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from learners.linear.passes import Trial
from learners.linear.rules.rule import rule_of
from learners.linear.sweep import Combination, Sweep

#: Unless the user gives another limit.
MOST_PASSES = 30
_MOST_WIDENINGS = 3


def rounded(setting: float) -> float:
    """To three digits, so that a user can type what was chosen."""
    return float(f"{setting:.3g}")


class Search:
    """Changes one setting at a time, in the best combination that a sweep has had so far.

    ``combine`` takes values by setting, and calls the rule's rate ``rate_name`` if that is given.
    """

    def __init__(
        self,
        sweep: Sweep,
        combine: Callable[[dict[str, Any]], Combination],
        rate_name: str | None = None,
    ) -> None:
        self._sweep, self._combine, self._earlier = sweep, combine, len(sweep.trials)
        self._start = sweep.winner()[0] if sweep.has_winner else combine({})
        self.rule = rule_of(self._start.settings)
        self._rate_name = rate_name or self.rule.rate_setting

    def _rate_of(self, combination: Combination) -> float:
        return rule_of(combination.settings).value_of(self.rule.rate_setting)

    def best(self) -> Combination:
        """Or while all have diverged, the one with the least rate."""
        if self._sweep.has_winner:
            return self._sweep.winner()[0]
        others = (it for it, _ in self._sweep.trials[self._earlier :])
        return min(others, key=self._rate_of, default=self._start)

    def attempt(self, changes: Iterable[tuple[str, float]]) -> None:
        """One round, with each of some settings and their values that is new."""
        known, around = [it.values for it, _ in self._sweep.trials], self.best().values
        candidates = (around | {name: rounded(value)} for name, value in changes)
        if untried := [self._combine(it) for it in candidates if it not in known]:
            self._sweep.run([it._replace(schedule=self._start.schedule) for it in untried])

    def attempt_rates(self, powers: Iterable[float]) -> None:
        """The best rate times these powers of 2."""
        rate = self._rate_of(self.best()) or 1
        self.attempt((self._rate_name, rate * 2**it) for it in powers)

    def find_rate(self, powers: Iterable[float], further: Sequence[float]) -> None:
        """While the best rate is the greatest or the least so far, go ``further`` up or down."""
        self.attempt_rates(powers)
        for _ in range(_MOST_WIDENINGS):
            rates = [self._rate_of(it) for it, _ in self._sweep.trials]
            if min(rates) < (best := self._rate_of(self.best())) < max(rates):
                break
            self.attempt_rates(further if best == max(rates) else [-it for it in further[::-1]])


def tune(
    sweep: Sweep, combine: Callable[[dict[str, Any]], Combination], rate_name: str | None = None
) -> None:
    """A thorough `Search`, from the sweep's winner if it has run."""
    search = Search(sweep, combine, rate_name)
    search.find_rate(range(-9, 7), further=range(1, 9))
    for name, values in search.rule.tuned_values.items():
        search.attempt((name, it) for it in values)
    search.attempt_rates((-2, -1, -0.5, -0.25, 0.25, 0.5, 1, 2))
    best = rule_of(search.best().settings)
    penalties = [(name, value) for name in best.tuned_values if (value := best.value_of(name))]
    search.attempt((name, value * 2**it) for name, value in penalties for it in (-1, -0.5, 0.5, 1))


def tuned_passes(winner: Combination, trial: Trial) -> dict[str, int]:
    """The passes that give the winner in a run of its own. One alone would have no holdout."""
    fewest = 2 if winner.schedule.holdout_period else 1
    return {"passes": max(trial.best_pass, fewest)} if trial.is_tested else {}
