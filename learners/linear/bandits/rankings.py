"""This module orders an event's actions, finds ties, and keeps probabilities above a floor.

The order and the ties are VW's, as they decide which action a seeded draw picks.
"""

from __future__ import annotations

import numpy as np

from features.kernels import Array, jit
from learners.linear.bandits.events import BanditState
from learners.linear.losses import Float

_TIE, _NEARLY_ONE = np.float32(1e-4), np.float32(0.999)
_LOW_BITS, _SIGN = (1 << 32) - 1, 1 << 31


@jit
def _merge(source: Array, merged: Array, start: int, middle: int, end: int) -> None:
    left, right = start, middle
    for at in range(start, end):  # There are no branches, as they could not be predicted.
        low, high = source[min(left, middle - 1)], source[min(right, end - 1)]
        takes_left = (right == end) | ((left < middle) & (low < high))
        merged[at] = low if takes_left else high
        left, right = left + takes_left, right + 1 - takes_left


@jit
def sort_by(state: BanditState, order: Array, values: Array, sign: int) -> None:
    """Sort the actions in ``order`` by their ``values`` times ``sign``. Equals keep their order."""
    count, keys, merged = len(order), state.keys[0], state.keys[1]
    for place in range(
        count
    ):  # A key has the value's bits in the order of integers, and the place.
        bits = np.int64(np.float32(values[order[place]] * sign + 0.0).view(np.int32))
        keys[place] = (bits ^ (bits >> 31 & _SIGN - 1)) << 32 | place
    width = 1
    while width < count:
        for start in range(0, count, 2 * width):
            _merge(keys, merged, start, min(start + width, count), min(start + 2 * width, count))
        keys, merged, width = merged, keys, 2 * width
    for place in range(count):
        merged[place] = order[keys[place] & _LOW_BITS]
    for place in range(count):
        order[place] = merged[place]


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
