"""This module reproduces VW's random numbers, and the initial weights that VW draws from them."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from features.kernels import Array, jit, kernel
from features.kernels.lanes import Vector, where
from learners.linear.rules.rule import rule_of
from learners.linear.settings import Settings

_MULTIPLIER, _INCREMENT = np.uint64(0xEECE66D5DEECE66D), np.uint64(0x7FFFFFFF)
_DROPPED_BITS, _FRACTION = np.uint64(25), np.uint64((1 << 23) - 1)
_FACTOR_SEED = 8675309
_WEIGHTS_AT_ONCE = 1 << 20
#: This is the Poisson distribution function at 0, 1, 2 and so on, to the generator's 23 bits.
_AT_MOST = np.cumsum([1 / (math.e * math.factorial(count)) for count in range(9)])
_AT_MOST = (np.floor(_AT_MOST * 2**23) / 2**23).astype(np.float32)


@jit
def draw(state: np.uint64) -> tuple[np.uint64, np.float32]:
    """Return the generator's next state, and a number from 0 up to 1."""
    state = np.uint64(state) * _MULTIPLIER + _INCREMENT
    return state, np.float32(np.int32(state >> _DROPPED_BITS & _FRACTION)) * np.float32(2.0**-23)


@jit
def poisson(numbers: Vector) -> Vector:
    """Turn numbers from `draw` into counts that follow a Poisson distribution with a mean of 1."""
    counts = numbers * 0
    for at in range(len(_AT_MOST)):
        counts = where(numbers > _AT_MOST[at], counts + 1, counts)
    return counts


@kernel
def _fill_uniform(state: Array, numbers: Array) -> None:
    for at in range(len(numbers)):
        state[0], numbers[at] = draw(state[0])


@kernel
def _fill_normal(first: int, stride: int, numbers: Array) -> None:
    """Fill ``numbers`` with normally distributed initial weights, by the polar method.

    As in VW, each weight's seed is its offset in VW's array of weights.
    """
    for at in range(len(numbers)):
        state, x, square = np.uint64((first + at) * stride), np.float32(0), np.float32(0)
        while not 0 < square < 1:
            state, x = draw(state)
            state, y = draw(state)
            x, y = np.float32(2 * x - 1), np.float32(2 * y - 1)
            square = x * x + y * y
        numbers[at] = x * math.sqrt(-2 * math.log(square) / square)


@kernel
def _fill_factors(first: int, stride: int, numbers: Array) -> None:
    for at in range(len(numbers)):
        state = np.uint64((first + at) * stride)
        for factor in range(numbers.shape[1]):
            state, number = draw(state)
            numbers[at, factor], state = np.float32(0.1) * number, state + np.uint64(1)


def shuffled_classes(settings: Settings) -> tuple[Array, int]:
    """Shuffle the classes for ``--oaa_subsample``, as VW does.

    Return their order, and the random generator's state after the shuffle.
    """
    state, count = np.array([settings.random_seed], np.uint64), settings.classes
    order, numbers = [*range(count)], np.empty(count, np.float32)
    _fill_uniform(state, numbers)
    skips = numbers * np.arange(count, 0, -1, dtype=np.float32)
    for at, skip in enumerate(skips.astype(int).tolist()):
        order[at], order[at + skip] = order[at + skip], order[at]
    return np.array(order), int(state[0])


def first_states(settings: Settings) -> dict[str, int]:
    """Return the initial state of each random generator, keyed by its field's name in `STATE`."""
    is_sampled = 0 < settings.subsample < settings.classes
    state = shuffled_classes(settings)[1] if is_sampled else settings.random_seed
    return {"random": state, "unit_random": state, "factor_random": state | _FACTOR_SEED}


def random_weights(settings: Settings, state: Array) -> Iterator[Array]:
    """Yield VW's random initial weights in chunks. Each has a row of weights for each hash slot.

    ``state`` holds the state of VW's shared generator, which ``--random_weights`` advances.
    """
    count, slots = settings.weight_count, 1 << settings.slot_bits
    width = count if settings.matrix_rank else 1 << settings.class_bits
    step, stride = max(1, _WEIGHTS_AT_ONCE // width), rule_of(settings).vw_stride()

    def parts() -> Iterator[Array]:
        for first in range(0, slots, step):
            part = np.empty((min(step, slots - first), width), np.float32)
            if settings.matrix_rank:
                _fill_factors(first, 1 << (count - 1).bit_length(), part)
            elif settings.random_start == "random_weights":
                _fill_uniform(state_copy := state.copy(), part.reshape(-1))
                state[:] = state_copy  # A field of a record is not contiguous.
                part -= np.float32(0.5)
            else:
                _fill_normal(first * width, stride, part.reshape(-1))
            yield part

    limit = math.inf
    if settings.random_start == "truncated_normal_weights":
        sums = sum(
            np.array([part.sum(dtype=float), (part * part).sum(dtype=float)]) for part in parts()
        )
        mean, mean_square = np.divide(sums, slots * width)
        limit = 2 * math.sqrt(mean_square - mean**2)
    for part in parts():
        is_far = np.abs(part) > limit
        part[is_far] -= limit * np.rint(part[is_far] / limit)
        yield part[:, :count]
