"""This module orders an event's actions, finds ties, and keeps probabilities above a floor.

The order and the ties are VW's, as they decide which action a seeded draw picks.
"""

from __future__ import annotations

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import load, store, where
from learners.linear.bandits.events import BanditState
from learners.linear.losses import Float
from learners.linear.rows import are_first
from learners.linear.state import WIDE, WIDEST

_TIE, _NEARLY_ONE = np.float32(1e-4), np.float32(0.999)


@jit
def sort_by(state: BanditState, order: Array, values: Array, sign: int) -> None:
    """Sort the actions in ``order`` by their ``values`` times ``sign``. Equals keep their order.

    An action's place is the number of actions that go before it. Counting those for 16 actions at
    once beats a sort with branches, up to about a thousand actions.
    """
    count, keys, places, actions = len(order), state.sorting[0], state.sorting[1], state.sorting[2]
    for at in range(count):
        keys[at], actions[at] = values[order[at]] * np.float32(sign), order[at]
    for first in range(0, count, WIDEST):
        own, before, end = load(keys, first, WIDE), WIDE, min(first + WIDEST, count)
        for other in range(first):
            before += where(own >= keys[other], WIDE + 1, 0)
        for other in range(first, end):
            wins_ties = ~are_first(other - first + 1)
            before += where((own > keys[other]) | ((own == keys[other]) & wins_ties), WIDE + 1, 0)
        for other in range(end, count):
            before += where(own > keys[other], WIDE + 1, 0)
        store(places, first, before)
    for at in range(count):
        order[int(places[at])] = actions[at]


@jit
def rank(state: BanditState, order: Array, values: Array, sign: int) -> None:
    """Fill ``order`` with all the actions, sorted by their ``values`` times ``sign``."""
    for action in range(len(order)):
        order[action] = action
    sort_by(state, order, values, sign)


@jit
def cheapest(costs: Array) -> int:
    best = 0
    for action in range(len(costs)):
        best = action if costs[action] < costs[best] else best
    return best


@jit
def is_tied(costs: Array, action: int, best: int, first_only: bool) -> bool:
    """Return whether an action shares the vote of the ``best``, as it does if they nearly tie."""
    is_close = abs(costs[action] - costs[best]) <= _TIE * (abs(costs[action]) + abs(costs[best]))
    return action == best if first_only else is_close


@jit
def count_tied(costs: Array, best: int, first_only: bool) -> Float:
    count = 0
    for action in range(len(costs)):
        count += is_tied(costs, action, best, first_only)
    return np.float32(count)


@jit
def vote(costs: Array, weight: Float, first_only: bool, votes: Array) -> None:
    """Add a policy's ``weight`` to the ``votes`` of its cheapest actions, in equal shares."""
    best = cheapest(costs)
    share = weight / count_tied(costs, best, first_only)
    for action in range(len(costs)):
        votes[action] += share if is_tied(costs, action, best, first_only) else np.float32(0)


@jit
def fill(values: Array, value: Float) -> None:
    for at in range(len(values)):
        values[at] = value


@jit
def raise_to_floor(state: BanditState, chances: Array, epsilon: Float, raises_zeros: bool) -> None:
    """Give each action at least an equal share of ``epsilon``, at an equal cost to the others.

    Unless it ``raises_zeros``, actions that have no chance are left out.
    """
    one, support = np.float32(1), np.float32(0)
    for action in range(len(chances) if epsilon else 0):
        support += np.float32(raises_zeros or chances[action] > 0)
    floor, cut = epsilon / support if epsilon <= _NEARLY_ONE else one / support, one
    if 0 < epsilon <= _NEARLY_ONE:
        # This finds the most actions that stay above the floor after they have paid for the rest.
        order, total = state.sorted[: len(chances)], np.float32(0)
        rank(state, order, chances, -1)
        for place in range(int(support)):
            total, payers = total + chances[order[place]], np.float32(place + 1)
            cost = ((support - payers) * floor + total - one) / payers
            cut = cost if place == 0 or chances[order[place]] > cost + floor else cut
    for action in range(len(chances) if epsilon else 0):
        if raises_zeros or chances[action] > 0:
            chances[action] = max(chances[action] - cut, floor)
