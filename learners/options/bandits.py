"""This module declares the options of contextual bandits, with a class for each part.

The parts themselves are in `learners.linear.bandits`. Their options stand here, so that a command
line can be parsed without loading them.
"""

from __future__ import annotations

from learners.options.option import OptionSet, Section, one_of, real, whole

#: Each estimator of costs is a function in learners/linear/bandits/costs.py.
COST_TYPES = ("ips", "dm", "dr", "mtr")
#: These flags choose a way to explore, in learners/linear/bandits. The default is epsilon-greedy.
EXPLORERS = ("first", "softmax", "bag", "cover", "squarecb", "regcb")
MAX_ACTIONS, _MOST_POLICIES = 1 << 16, 1 << 10
_EXPLORING = ("cb_explore_adf", "cb_explore", "cbify")
_BY_RANGES = ("regcb", "squarecb")

BANDITS = Section("contextual bandits", can_sweep=True, data="text", needs=("cb_adf", "cb"))
EXPLORATION = Section("exploration", can_sweep=True, data="text", needs=_EXPLORING)


class CostOptions(OptionSet):
    """These options say how a bandit learns from the one cost that each event shows."""

    cb_type: str | None = BANDITS.option(
        "--cb_type", "the estimator of costs (mtr; dr under --eval)", one_of(*COST_TYPES)
    )
    clip_p: float = BANDITS.option(
        "--clip_p", "learn as if no probability were below this", real(0, 1), 0.0
    )
    rank_all: bool = BANDITS.option(
        "--rank_all", "let --cb_adf give every action with its cost", can_sweep=False
    )


class GreedyOptions(OptionSet):
    """These options belong to epsilon-greedy exploration, and most other ways take them too."""

    epsilon: float | None = EXPLORATION.option(
        "--epsilon", "spread this probability over all actions (0.05 if greedy)", real(0, 1)
    )
    first_only: bool = EXPLORATION.option("--first_only", "give a tie to its first action")


class FirstOptions(OptionSet):
    """This option makes a bandit explore first, and exploit afterwards."""

    first: int | None = EXPLORATION.option("--first", "choose evenly for N events", whole(0))


class SoftmaxOptions(OptionSet):
    """These options belong to exploration by a softmax."""

    is_softmax: bool = EXPLORATION.option("--softmax", "choose by exp(-lambda * cost)")
    softmax_scale: float = EXPLORATION.option(
        "--lambda", "the lambda of --softmax", real(), 1.0, needs=("softmax",)
    )


class BagOptions(OptionSet):
    """These options belong to exploration by bagging."""

    bag: int | None = EXPLORATION.option(
        "--bag", "let N policies learn resampled events, and vote", whole(1, _MOST_POLICIES)
    )
    greedify: bool = EXPLORATION.option(
        "--greedify", "let the first policy learn each event once", needs=("bag",)
    )


class CoverOptions(OptionSet):
    """These options belong to exploration by an online cover."""

    cover: int | None = EXPLORATION.option(
        "--cover", "let N policies learn to differ, and vote", whole(1, _MOST_POLICIES)
    )
    psi: float = EXPLORATION.option(
        "--psi", "the reward for differing", real(), 1.0, needs=("cover",)
    )
    nounif: bool = EXPLORATION.option(
        "--nounif", "never choose an action that has no vote", needs=("cover",)
    )


class RegCbOptions(OptionSet):
    """These options belong to RegCB, which finds a plausible range for each action's cost."""

    regcb: bool = EXPLORATION.option("--regcb", "choose evenly among the plausibly best actions")
    regcbopt: bool = EXPLORATION.option("--regcbopt", "choose the lowest plausible cost")
    mellowness: float | None = EXPLORATION.option(
        "--mellowness",
        "widen the plausible ranges (0.1; 0.001 under --squarecb)",
        real(0),
        needs=_BY_RANGES,
    )
    cb_min_cost: float | None = EXPLORATION.option(
        "--cb_min_cost", "the lowest possible cost (0)", real(), needs=_BY_RANGES
    )
    cb_max_cost: float | None = EXPLORATION.option(
        "--cb_max_cost", "the highest possible cost (1)", real(), needs=_BY_RANGES
    )


class SquareCbOptions(OptionSet):
    """These options belong to SquareCB."""

    squarecb: bool = EXPLORATION.option(
        "--squarecb", "choose by 1 / (actions + gamma * the gap to the lowest cost)"
    )
    gamma_scale: float = EXPLORATION.option(
        "--gamma_scale", "gamma at the first event", real(0), 10.0, needs=("squarecb",)
    )
    gamma_exponent: float = EXPLORATION.option(
        "--gamma_exponent",
        "gamma grows as this power of the events",
        real(0),
        0.5,
        needs=("squarecb",),
    )
    elim: bool = EXPLORATION.option(
        "--elim", "choose only among the plausibly best actions", needs=("squarecb",)
    )


class SimulationOptions(OptionSet):
    """These options belong to ``--cbify``, ``--eval`` and ``--explore_eval``."""

    loss0: float = BANDITS.option(
        "--loss0", "the cost of the right class", real(), 0.0, needs=("cbify",)
    )
    loss1: float = BANDITS.option(
        "--loss1", "the cost of a wrong class", real(), 1.0, needs=("cbify",)
    )
    flip_loss_sign: bool = BANDITS.option("--flip_loss_sign", "negate both", needs=("cbify",))
    evaluates: bool = BANDITS.option(
        "--eval",
        "estimate the cost of the action that starts each line",
        needs=("cb",),
        can_sweep=False,
    )
    explore_eval: bool = BANDITS.option(
        "--explore_eval",
        "learn from only such events as the policy would have logged itself",
        needs=("cb_explore_adf",),
    )
    multiplier: float | None = BANDITS.option(
        "--multiplier", "multiply the chance of taking an event", real(0), needs=("explore_eval",)
    )
    target_rate: float | None = BANDITS.option(
        "--target_rate", "aim to take this share of the events", real(0), needs=("explore_eval",)
    )


class BanditOptions(
    CostOptions,
    GreedyOptions,
    FirstOptions,
    SoftmaxOptions,
    BagOptions,
    CoverOptions,
    RegCbOptions,
    SquareCbOptions,
    SimulationOptions,
):
    """`BanditOptions` are the options of all the parts of a bandit."""

    @property
    def explorers(self) -> list[str]:
        """Return the flags of `EXPLORERS` that are in use. At most one may be."""
        values = self.first is not None, self.is_softmax, self.bag, self.cover, self.squarecb
        return [
            name for name, value in zip(EXPLORERS, (*values, self.regcb or self.regcbopt)) if value
        ]
