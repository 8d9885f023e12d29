"""Chooses the rate and the regularisation, in a few rounds of a sweep.

Early stopping chooses the passes. Each round has a multiple of eight settings, which fill lanes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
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


def tune(
    sweep: Sweep, combine: Callable[[dict[str, Any]], Combination], rate_name: str | None = None
) -> None:
    """Go on from the sweep's winner, if it has run. ``combine`` takes values by setting."""
    start = sweep.winner()[0] if sweep.has_winner else combine({})
    rule = rule_of(start.settings)
    setting, tried = rule.rate_setting, len(sweep.trials)
    rate_name = rate_name or setting

    def value_of(name: str, combination: Combination) -> float:
        return rule_of(combination.settings).value_of(name)

    def best() -> Combination:
        """Or while all have diverged, the one with the least rate."""
        if sweep.has_winner:
            return sweep.winner()[0]
        others = (it for it, _ in sweep.trials[tried:])
        return min(others, key=lambda it: value_of(setting, it), default=start)

    def attempt(changes: Iterable[dict[str, float]]) -> None:
        known, around = [it.values for it, _ in sweep.trials], best().values
        tidy = [{name: rounded(it) for name, it in each.items()} for each in changes]
        if untried := [around | it for it in tidy if around | it not in known]:
            sweep.run([combine(it)._replace(schedule=start.schedule) for it in untried])

    def scaled(name: str, value: float, powers: Iterable[float]) -> list[dict[str, float]]:
        return [{name: value * 2**power} for power in powers if value]

    def rate() -> float:
        return value_of(setting, best())

    attempt(scaled(rate_name, rate() or 1, range(-9, 7)))
    for _ in range(_MOST_WIDENINGS):  # While the best rate is the least or the greatest so far.
        rates = [value_of(setting, it) for it, _ in sweep.trials]
        if min(rates) < rate() < max(rates):
            break
        attempt(scaled(rate_name, rate(), range(1, 9) if rate() == max(rates) else range(-8, 0)))
    for name, values in rule.tuned_values.items():
        attempt({name: value} for value in values)
    attempt(scaled(rate_name, rate(), (-2, -1, -0.5, -0.25, 0.25, 0.5, 1, 2)))
    penalties = [(name, value_of(name, best())) for name in rule.tuned_values]
    attempt(it for name, value in penalties for it in scaled(name, value, (-1, -0.5, 0.5, 1)))


def tuned_passes(winner: Combination, trial: Trial) -> dict[str, int]:
    """The passes that give the winner in a run of its own. One alone would have no holdout."""
    fewest = 2 if winner.schedule.holdout_period else 1
    return {"passes": max(trial.best_pass, fewest)} if trial.is_tested else {}
