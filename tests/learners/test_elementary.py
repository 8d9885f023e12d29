import numpy as np
import pytest

from features.kernels import kernel
from features.kernels.lanes import load, store
from learners.linear.state import WIDE
from learners.linear.vector_math import exp, expm1, log, log1p


@kernel
def _apply_all(powers, positives, results):
    for at in range(0, len(powers), 16):
        store(results[0], at, exp(load(powers, at, WIDE)))
        store(results[1], at, expm1(load(powers, at, WIDE)))
        store(results[2], at, log(load(positives, at, WIDE)))
        store(results[3], at, log1p(load(positives, at, WIDE)))


@pytest.mark.parametrize("seed", range(2))
def test_vectors_round_as_numpy_does_in_double_precision(seed):
    rng, results = np.random.default_rng(seed), np.zeros((4, 16_000))
    powers = (rng.uniform(-87, 87, 16_000) * 10.0 ** rng.integers(-9, 1, 16_000)).astype("f4")
    positives = np.exp(rng.permutation(powers) * rng.choice([1, -1], 16_000), dtype="f4")
    _apply_all(powers, positives, results)
    x, y = powers.astype(float), positives.astype(float)
    expected = np.array([np.exp(x), np.expm1(x), np.log(y), np.log1p(y)])
    np.testing.assert_allclose(results, expected, rtol=2e-8)
    assert np.mean(results.astype("f4") == expected.astype("f4")) > 0.998
