"""This module computes exponentials and logarithms of whole vectors.

The results are float64 with nine or ten correct digits, which nearly always rounds to the best
float32. For a single lane, `exp` and `log` call the C library, which is quicker.
"""

from __future__ import annotations

import math

import numpy as np

from features.kernels import jit
from features.kernels.lanes import (
    Vector,
    broadcast,
    convert,
    first_lane,
    lane_count,
    reinterpret,
    where,
)

_LOG_2 = math.log(2)
_FRACTION_BITS, _EXPONENT_BIAS = 52, 1023
_ROUNDER = 1.5 * 2**_FRACTION_BITS  # Adding it leaves a number's whole part in the low bits.
_LARGEST_POWER = 700
_ROUNDER_BITS, _ROOT_HALF_BITS, _ONE_BITS = np.array([_ROUNDER, 0.5**0.5, 1]).view("i8").tolist()


@jit
def double(vector: Vector) -> Vector:
    return convert(vector, np.float64)


@jit
def single(vector: Vector) -> Vector:
    return convert(vector, np.float32)


@jit
def _exp_parts(power: Vector) -> tuple[Vector, Vector]:
    """Return ``exp(power)`` as two terms to be added: a power of two, and the remainder."""
    power = min(max(power, -_LARGEST_POWER), _LARGEST_POWER)
    rounded = power * (1 / _LOG_2) + _ROUNDER
    exponent = reinterpret(rounded, np.uint64) + _EXPONENT_BIAS
    scale = reinterpret(exponent << _FRACTION_BITS, np.float64)
    x = power - (rounded - _ROUNDER) * _LOG_2
    square = x * x  # Taylor's series, in pairs of terms that need not wait for each other.
    low = (1 + x * (1 / 2)) + square * (1 / 6 + x * (1 / 24))
    high = (1 / 120 + x * (1 / 720)) + square * (1 / 5040 + x * (1 / 40320))
    return scale, (scale * x) * (low + (square * square) * high)


@jit
def exp(power: Vector) -> Vector:
    if lane_count(power) == 1:
        return broadcast(math.exp(first_lane(power)), double(power))
    scale, rest = _exp_parts(double(power))
    return scale + rest


@jit
def expm1(power: Vector) -> Vector:
    scale, rest = _exp_parts(double(power))
    return (scale - 1) + rest


@jit
def _wide_log(number: Vector) -> Vector:
    bits = reinterpret(number, np.uint64)
    biased = (bits + (_ONE_BITS - _ROOT_HALF_BITS)) >> _FRACTION_BITS
    fraction = reinterpret(bits + _ONE_BITS - (biased << _FRACTION_BITS), np.float64)
    exponent = reinterpret(biased + _ROUNDER_BITS, np.float64) - (_ROUNDER + _EXPONENT_BIAS)
    x = (fraction - 1) / (fraction + 1)
    square = x * x  # The series of twice the inverse hyperbolic tangent.
    fourth = square * square
    high = (2 / 5 + square * (2 / 7)) + fourth * (2 / 9 + square * (2 / 11))
    return exponent * _LOG_2 + x * ((2 + square * (2 / 3)) + fourth * high)


@jit
def log(number: Vector) -> Vector:
    """Return the natural log of each lane, which should be positive and finite.

    With several lanes, 0 gives about -709 and infinity gives about 710.
    """
    if lane_count(number) == 1:
        return broadcast(math.log(first_lane(number)), double(number))
    return _wide_log(double(number))


@jit
def log1p(number: Vector) -> Vector:
    return where(abs(number) < 1e-8, double(number), log(1 + double(number)))


@jit
def power_of(base: Vector, exponent: Vector) -> Vector:
    return where(exponent == 0, 1, single(exp(log(base) * double(exponent))))
