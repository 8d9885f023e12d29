import re

import numpy as np
import pytest
from sklearn.utils import murmurhash3_32

from features import FeatureHasher
from features.hashing import hash_names, padded
from features.kernels import kernel
from features.numbers import read_decimals, read_number


def test_murmur_equals_scikit_learns_at_every_length(tmp_path):
    rng = np.random.default_rng(0)
    names = [bytes(rng.integers(125, 256, size).tolist()) for size in rng.permutation(70) + 1]
    assert hash_names(names, 7).tolist() == [murmurhash3_32(name, 7, True) for name in names]
    # The reader hashes several names at once.
    batch = FeatureHasher(bits=32).transform([b"| " + b" ".join(names)])
    assert batch.hashes.tolist() == [murmurhash3_32(name, 0, True) for name in names]


@pytest.mark.parametrize("name", ["0", "007", "12345678", "123456789", "98765432109876543210"])
def test_digits_stand_for_themselves(name):
    assert hash_names([name, "1"], 5, hash_all=False)[0] == (int(name) + 5) % 2**32


@pytest.mark.parametrize(
    ("line", "options", "slots"),
    [
        ("|a x", {"constant": True}, [55432, 116060]),
        ("|10 5", {}, [15]),
        ("|a x y", {"ngrams": 2}, [55432, 42847, 230855]),
        ("|a x |b z", {"interactions": ["ab"]}, [55432, 80151]),
    ],
)
def test_slots_that_vw_prints(line, options, slots):
    assert set(slots) <= set(FeatureHasher(**options).transform([line]).hashes.tolist())


def test_scipy_matrix_adds_up_repeats():
    matrix = FeatureHasher(bits=8).to_scipy([{"": {"3": 2.0}}, [], ["3", "3", "5"]])
    assert matrix.toarray()[:, [3, 5]].tolist() == [[2, 0], [0, 0], [2, 1]]


@kernel
def _read(text, result):
    end, result[0] = read_number(text, 0)
    return end


def test_numbers_equal_pythons():
    rng, result = np.random.default_rng(0), np.zeros(1)
    numbers = rng.normal(size=300) * 10.0 ** rng.integers(-30, 30, 300)
    forms = ["{:e}", "{:+E}", "{:.20f}", "{:.0f}", "{!r}", "{:.3g}"]
    texts = [form.format(number) for number in numbers.tolist() for form in forms] + [
        ".5",
        "5.",
        "-.5e1",
    ]
    for text in texts:
        assert _read(padded(text.encode() + b" 1"), result) == len(text)
        assert result[0] == pytest.approx(float(text), rel=1e-14, abs=0)
    assert [_read(padded(literal), result) for literal in (b"-", b".", b"e5", b"0x", b"0x1F")] == [
        0,
        0,
        0,
        1,
        4,
    ]
    assert result[0] == 31


def test_decimals_read_in_lanes_are_exact_or_are_declined():
    rng, numbers = np.random.default_rng(0), np.zeros(16)
    starts, lengths = np.zeros((2, 16), np.uint32)
    for _ in range(5000):
        text = bytearray(rng.integers(ord("0"), ord("9") + 1, rng.integers(1, 20), np.uint8))
        for byte in (ord("."), rng.choice([*b"-./ +e"]), rng.integers(256)):
            if rng.random() < 0.4:
                text[rng.integers(len(text)) * (rng.random() < 0.7)] = byte
        lengths[0] = len(text)
        is_read = read_decimals(padded(bytes(text) + b"9.-"), starts, lengths, numbers)
        is_plain = re.fullmatch(rb"-?(\d+\.?\d*|\.\d+)", text)
        assert is_read == bool(is_plain and len(re.findall(rb"\d", text)) <= 15), text
        assert not is_read or numbers[0] == float(text), text
