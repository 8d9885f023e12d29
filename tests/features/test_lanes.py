"""Each vector operation beside NumPy."""

import numpy as np
import pytest

from features.kernels import kernel
from features.kernels.lanes import (
    Lanes,
    compress,
    convert,
    gather,
    gather_columns,
    gather_words,
    halves,
    interleave,
    load,
    load_first,
    reinterpret,
    rotate_left,
    scatter,
    scatter_columns,
    spread,
    store,
    sum_pieces,
    unzip,
)

FLOATS, WORDS = Lanes(np.float32, 16), Lanes(np.uint32, 16)


@kernel
def _by_pieces(numbers, starts, piece, out):
    vector = load(numbers, 0, FLOATS)
    store(out, 0, gather(numbers, starts, 1, piece, FLOATS))
    store(out, 16, spread(vector, piece))
    store(out, 32, sum_pieces(vector, piece))


@pytest.mark.parametrize("width", [1, 4, 16])
def test_pieces(width):
    rng, out = np.random.default_rng(width), np.zeros(32 + width, np.float32)
    numbers, starts = rng.integers(99, size=99).astype("f4"), rng.integers(80, size=16, dtype="u4")
    _by_pieces(numbers, starts, Lanes(np.float32, width), out)
    gathered = numbers[starts[:, None] + np.arange(width)].reshape(-1)[:16]
    sums = numbers[:16].reshape(-1, width).sum(axis=0)
    assert out.tolist() == [*gathered, *numbers.repeat(width)[:16], *sums]


@kernel
def _rearrange(numbers, count, out):
    vector = load(numbers, 0, FLOATS)
    low, high = halves(vector)
    even, odd = unzip(low, high)
    store(out, 0, odd)
    store(out, 8, even)
    store(out, 48, interleave(even, odd)[0])
    store(out, 56, interleave(even, odd)[1])
    store(out, 16, load_first(numbers, 14, count, FLOATS))
    store(out, 32, min(max(-vector, -1), 0.5))
    store(out, 64, compress(vector, ~(vector > 0)))


@pytest.mark.parametrize("count", [-3, 0, 2])
def test_rearranging_and_reading_up_to_an_end(count):
    numbers, out = np.random.default_rng(0).normal(size=16).astype("f4"), np.zeros(80, "f4")
    _rearrange(numbers, count, out)
    first, kept = numbers[14 : 14 + max(count, 0)], numbers[numbers <= 0]
    expected = [*numbers[1::2], *numbers[::2], *first, *[0] * (16 - len(first))]
    assert out[: 64 + len(kept)].tolist() == [
        *expected,
        *np.clip(-numbers, -1, 0.5),
        *numbers,
        *kept,
    ]


@kernel
def _words(text, starts, out):
    words = gather_words(text, load(starts, 0, WORDS))
    for index in range(4):
        store(out, 16 * index, words[index])
    store(out, 64, rotate_left(words[0], 8))
    store(out, 80, reinterpret(convert(words[0], np.float32), np.uint32))


def test_words():
    rng, out = np.random.default_rng(0), np.zeros((6, 16), np.uint32)
    text, starts = rng.integers(256, size=99, dtype="u1"), rng.integers(80, size=16, dtype="u4")
    _words(text, starts, out.reshape(-1))
    words = text[starts[:, None] + np.arange(16)].view("<u4").T
    rotated, floats = words[0] << 8 | words[0] >> 24, words[0].astype("f4").view("u4")
    np.testing.assert_array_equal(out, [*words, rotated, floats])


@kernel
def _scatter(numbers, starts, piece, pieces, words):
    scatter(pieces, starts, 2, piece, load(numbers, 0, FLOATS))
    scatter_columns(words, starts, 1, gather_columns(numbers, starts[16:], 1, FLOATS))


@pytest.mark.parametrize("width", [1, 4, 16])
def test_scattering_goes_in_order(width):
    rng, (actual, expected) = np.random.default_rng(width), np.zeros((2, 2, 70), np.float32)
    numbers, starts = rng.normal(size=40).astype("f4"), rng.integers(24, size=32, dtype="u4")
    _scatter(numbers, starts, Lanes(np.float32, width), *actual)
    for start, piece in zip(starts, numbers[:16].reshape(-1, width)):
        expected[0, 2 * start : 2 * start + width] = piece
    for start, source in zip(starts, starts[16:]):
        expected[1, start : start + 4] = numbers[source : source + 4]
    np.testing.assert_array_equal(actual, expected)
