"""The reader of VW text: files as people save them, bad lines, limits, and noise."""

import bz2
import gzip
import lzma

import numpy as np
import pytest

from features import InputError, Recipe, expansion, read_vw
from features.files import open_input
from features.names import NameIndex
from features.vw import reader
from features.vw.names import text_namer
from features.vw.parser import make_grammar
from features.vw.syntax import LabelKind
from tests.learners.tools import random_examples

RICH = Recipe(("::", "aab"), ngrams=("a3",), skips=("1",), affixes="+2a,-1", spelling="b ")
KINDS = {"regression": LabelKind.NUMBER, "csoaa": LabelKind.COSTS, "ldf": LabelKind.CANDIDATE}


@pytest.fixture
def read(tmp_path):
    def content(text, kind=LabelKind.NUMBER, recipe=None, threads=None):
        (tmp_path / "data").write_bytes(text if isinstance(text, bytes) else text.encode())
        batches = list(read_vw(tmp_path / "data", recipe, kind, threads))
        parts = [
            (
                batch.hashes,
                batch.values,
                np.diff(batch.row_offsets),
                np.diff(batch.group_offsets),
                batch.labels["target"],
            )
            for batch in batches
        ]
        return [np.concatenate(arrays).tobytes() for arrays in zip(*parts)]

    return content


@pytest.mark.parametrize("task", KINDS)
def test_files_as_people_save_them(read, task):
    clean = random_examples(np.random.default_rng(0), task, unlabeled=0)
    expected = read(clean, KINDS[task])
    for variant in (
        clean.replace("\n", "\r\n"),
        "\ufeff" + clean,
        clean.rstrip("\n"),
        "\n\n" + clean + "\n\n",
        clean.replace(" ", "\t"),
        clean.replace(" ", "  "),
        clean.replace("shared", "Shared"),
        clean.replace("\n\n", "\n \t\n\n") if task == "ldf" else clean,
        *(packer.compress(clean.encode()) for packer in (gzip, bz2, lzma)),
    ):
        assert read(variant, KINDS[task]) == expected


@pytest.mark.parametrize("task", ["regression", "ldf"])
def test_chunks_pieces_and_threads_change_nothing(read, task, monkeypatch):
    text = random_examples(np.random.default_rng(0), task, 300)
    expected = read(text, KINDS[task], RICH, 1)
    monkeypatch.setattr(reader, "CHUNK_BYTES", 20)
    monkeypatch.setattr(reader, "_SMALLEST_CHUNK", 20)
    monkeypatch.setattr(expansion, "PIECE_FEATURES", 10)
    for threads in (1, 3):
        assert read(text, KINDS[task], RICH, threads) == expected


def test_long_runs_of_features_equal_the_same_read_one_by_one(read):
    rng = np.random.default_rng(0)
    forms = [
        "{:.0f}",
        "{:.3f}",
        "{:.17f}",
        "{:.0f}.",
        "0",
        "-0.0",
        "{:.2e}",
        "{:+.1f}",
        "{:.0f}000000000",
    ]
    values = [
        rng.choice(forms, p=[0.4, 0.39, *[0.03] * 7]).format(number)
        for number in rng.normal(0, 99, 3000)
    ]
    names = rng.choice(["7", "0123456789012", "7b", "tea", "żółw", "x" * 40], 3000)
    lines = [" ".join(names), " ".join(map("{}:{}".format, names, values))]
    text = "".join(f"1 |a:0.5 {line}\n" for line in lines)
    actual, expected = read(text), read(text.replace(" ", "\t"))  # Tabs keep to the general path.
    assert actual[0] == expected[0]
    np.testing.assert_allclose(
        *(np.frombuffer(parsed[1], "f4") for parsed in (actual, expected)), rtol=2e-7
    )


def test_strides_of_decimals_equal_pythons(tmp_path):
    rng = np.random.default_rng(0)
    wholes, fractions = (
        ["".join(rng.choice([*"0012345679"], size)) for size in rng.integers(most, size=4000)]
        for most in (12, 16)
    )
    signs, points = rng.choice(["", "-"], 4000), rng.choice([".", ".", ""], 4000)
    values = [
        value for value in map("".join, zip(signs, wholes, points, fractions)) if value.strip("-.")
    ]
    lines = np.split(values, np.sort(rng.integers(len(values), size=150)))
    text = "".join(f"1 |{''.join(f' x:{value}' for value in line)}\n" for line in lines)
    (tmp_path / "data").write_text(text)
    batches = read_vw(tmp_path / "data", Recipe(constant=False))
    expected = [float(value) for value in values if float(value)]
    np.testing.assert_allclose(
        np.concatenate([batch.values for batch in batches]), expected, rtol=1e-7
    )


@pytest.mark.parametrize("value", ["nancy", "info", "e5", "-", "http://a.b"])
def test_words_after_a_colon_are_strings(tmp_path, value):
    (tmp_path / "data").write_text(f"1 |a x:{value}|b y\n")
    (batch,) = read_vw(tmp_path / "data")
    assert batch.values.tolist() == [1, 1, 1]
    assert batch.hashes[0] != next(read_vw(tmp_path / "data", Recipe(ignore="a"))).hashes[0]


@pytest.mark.parametrize(
    ("kind", "line", "cause"),
    [
        ("regression", "oops ", "label 'oops'"),
        ("regression", "1,5 |a x", "decimal comma"),
        ("regression", "1-2 |a x", "label '1-2'"),
        ("regression", "nan |a x", "label 'nan'"),
        ("regression", "1e39 |a x", "label '1e39'"),
        ("regression", "1 foo |a x", "importance 'foo'"),
        ("regression", "1 1 1 1 |a x", "too many"),
        ("regression", "1|a x", '"1 \\|" for a label, or "\'1\\|" for a tag'),
        ("regression", "1,2,3", "not an example"),
        ("regression", "1 |a x:1,5 y", "'x:1,5'.*decimal comma"),
        ("regression", "1 |a t:12:30", "'t:12:30'"),
        ("regression", "1 |a x:1.5abc", "'x:1.5abc'"),
        ("regression", "1 |a " + "x:1 " * 9 + "x:1.2.3 " * 9, "'x:1.2.3'"),
        ("regression", "1 |a x:NaN", "NaN, infinite"),
        ("regression", "1 |a x:-inf", "NaN, infinite"),
        ("regression", "1 |a x:1e256", "too large"),
        ("regression", "1 |a:1e30 x:1e30", "too large"),
        ("regression", "1 |a:b x", "scale"),
        ("regression", "1 |:2 x", "scale"),
        ("regression", "1 |a x\r1 |a y", "carriage return"),
        ("regression", "1\0 \0|\0a\0", "UTF-16"),
        ("csoaa", "1:0,5 |a x", "decimal comma"),
        ("csoaa", "1.5:0 |a x", "whole number"),
        ("ldf", "|a x", "no id"),
        ("ldf", "label:3 |a x", "'label:' lines"),
        ("ldf", "shared |a x", "must come first"),
    ],
)
def test_a_bad_line_is_refused_with_its_place_and_cause(read, kind, line, cause):
    with pytest.raises(InputError, match=f"data:3: .*{cause}"):
        read(f"\n1 |a x\n{line}\n1 |a x\n", KINDS[kind])


def test_line_numbers_hold_across_chunks(read):
    with pytest.raises(InputError, match="data:200001: "):
        read("1 |a some words\n" * 200_000 + "oops |a x\n")


@pytest.mark.parametrize("packer", [gzip, bz2, lzma])
def test_a_cut_archive_is_an_error(read, packer):
    with pytest.raises(InputError, match="data: .*cut short"):
        read(packer.compress(b"1 |a x\n" * 1000)[:-6])


def test_limits(read, monkeypatch):
    with pytest.raises(InputError, match="data:2: .*50,000,000 features"):
        read("1 |a x\n1 |a " + "x " * 2000, recipe=Recipe(("aaaaaaaa",)))
    monkeypatch.setattr(reader, "MAX_LINE_BYTES", 1 << 20)
    with pytest.raises(InputError, match="data:2: the line is longer than 1 MB"):
        read("1 |a x\n1 |a " + "x " * (1 << 20))


@pytest.mark.parametrize("kind", LabelKind)
def test_noise_stays_in_bounds(tmp_path, kind):
    rng = np.random.default_rng(kind)
    atoms = [
        *b"||||    \n\n\t\r:::'-+.e0011ab\0\xff",
        b"shared ",
        b"\xef\xbb\xbf",
        b"x" * 70,
        b"1:1 |",
    ]
    atoms = [atom if isinstance(atom, bytes) else bytes([atom]) for atom in atoms]
    texts = [
        b"".join(atoms[at] for at in rng.integers(len(atoms), size=size)) for size in (9, 50_000)
    ]
    texts += [
        unit * 40_000
        for unit in (
            b"|",
            b"|\n",
            b"1 ",
            b"| a",
            b"\n",
            b"x\n",
            b"|a :1 ",
            b"|" + b" a:1" * 9 + b"\n",
        )
    ]
    recipe, faults = RICH._replace(interactions=("ab",)), []
    grammar = make_grammar(recipe, kind, is_training=False, skips_bad_lines=True)
    for text in texts:
        (tmp_path / "data").write_bytes(text)
        with open_input(tmp_path / "data") as file:
            for piece in reader.Reader(recipe, grammar, 1, faults.append).pieces(file, "data"):
                assert (np.diff(piece.batch.row_offsets) >= 0).all()
                assert np.isfinite(piece.batch.values).all()
                if len(piece.batch.hashes) < 50_000:
                    NameIndex(256).add(piece.batch, text_namer(recipe, piece), piece.first_row)
    assert faults
