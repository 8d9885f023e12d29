"""Compact rows, repeats and kept passes, beside plain Python and beside each other."""

import os
import subprocess
import sys

import numpy as np
import pytest

from features.batch import Batch
from features.recipe import Recipe
from learners.linear import runner
from learners.linear.index import BLANK, RowIndex
from learners.linear.lookup import IndexerPool
from learners.linear.settings import Settings
from tests.learners.tools import MODES, assert_same_text, limit_file_size, ours, random_examples, vw


@pytest.mark.parametrize("bits", [0, 3, 12, 19, 22, 32])
@pytest.mark.parametrize("stride", [1, 1 << 16, 2654435761])
def test_the_index_numbers_slots_in_order_of_first_use(bits, stride):
    rng, index, expected = np.random.default_rng(bits), RowIndex(bits), {}
    for size in (5, 3000, 40_000):
        hashes = (rng.integers(2 * size, size=size) * stride % (1 << 32)).astype(np.uint32)
        slots = (hashes.astype(np.int64) % (1 << bits)).tolist()
        assert index.rows_of(hashes).tolist() == [expected.get(slot, BLANK) for slot in slots]
        rows = [expected.setdefault(slot, len(expected) + 1) for slot in slots]
        assert index.rows_of(hashes, adds=True).tolist() == rows
    assert index.slots[1:].tolist() == list(expected)


@pytest.mark.parametrize("seed", range(12))
def test_rows_and_repeats_equal_a_plain_count(seed):
    rng, bits, is_unit = np.random.default_rng(seed), [4, 18, 31][seed % 3], seed % 2
    rows = [rng.zipf(1.2, size) * 77 % 2**32 for size in rng.choice([0, 1, 2, 17, 300, 9000], 12)]
    rows = [np.unique(row_hashes % 2**bits) for row_hashes in rows] if seed > 9 else rows
    hashes, offsets = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    batch = Batch.of(hashes, np.full(len(hashes), 1 if is_unit else 2), offsets)
    index = RowIndex(bits)
    indexer = IndexerPool(Settings(recipe=Recipe(constant=False)), index, True, True).new_indexer()
    for _ in range(2):  # At first all rows are missing, and then none.
        (piece,) = indexer.pieces(batch)
        lookup = indexer.complete(piece).lookup
        assert (index.slots[lookup.rows[: len(hashes)]] == hashes % 2**bits).all()
        assert lookup.summary["has_repeats"][0] == (seed <= 9)
        for number, row in enumerate(rows if seed <= 9 else ()):
            places, copies, pairs = {}, [], []
            for at, slot in enumerate((row % 2**bits).tolist()):
                pairs += [(earlier, at) for earlier in places.setdefault(slot, [])[-1:]]
                places[slot].append(at)
                copies.append(len(places[slot]))
            if is_unit:
                assert lookup.copies[offsets[number] : offsets[number + 1]].tolist() == copies
            else:
                assert lookup.repeats[slice(*lookup.repeat_offsets[number:][:2])].tolist() == pairs


def words(rng, count, classes, values=False):
    for _ in range(count):
        label = rng.integers(classes)
        names = (rng.zipf(1.3, rng.integers(1, 60)) + label * (rng.random() < 0.7)) % 5000
        features = [
            f"w{name}:{rng.uniform(0.1, 3):.2f}" if values else f"w{name}" for name in names
        ]
        yield f"{label + 1} t{label}|a {' '.join(features[:9])} |b {' '.join(features[9:])}\n"


@pytest.mark.shipped
@pytest.mark.parametrize("flags", ["", "--oaa 3", "--oaa 20 -b 27", "--power_t 0.3 -q ab"])
def test_values_that_come_late_find_their_scales(here, flags):
    """Rows have no scales while all values are 1, which here is for several chunks of text."""
    rng = np.random.default_rng(0)
    (here / "early").write_text("".join(words(rng, 1500, 3)))
    (here / "late").write_text("".join(words(rng, 300, 3, values=True)))
    (here / "both").write_text((here / "early").read_text() + (here / "late").read_text())
    ours(f"both {flags} -r whole -f whole.model")
    vw(f"-d both {flags} -r vw")
    assert_same_text((here / "whole").read_text(), (here / "vw").read_text(), 2e-3)
    ours(f"early {flags} -r first -f model")
    ours("late -i model -r second")
    resumed = (here / "first").read_text() + (here / "second").read_text()
    assert_same_text(resumed, (here / "whole").read_text())


def test_a_word_that_repeats_past_16_bits(here):
    (here / "data").write_text(f"1 | {'a ' * 70_000}b\n-1 | a b\n1 | a\n")
    ours("data -r ours")
    vw("-d data -r vw")
    assert_same_text((here / "ours").read_text(), (here / "vw").read_text(), 2e-3)


@pytest.mark.parametrize("mode", MODES)
def test_kept_passes_equal_those_in_a_file_and_those_read_again(here, mode, capfd):
    task, flags = MODES[mode]
    (here / "data").write_text(random_examples(np.random.default_rng(0), task, 900))
    for name, extra in (("memory", ""), ("file", "--pass_memory 0"), ("again", "--audit")):
        ours(f"data {flags} --passes 2 {extra} -p {name}.p -f {name}.model")
    for name in ("file", "again"):
        for kind in ("p", "model"):
            assert (here / f"{name}.{kind}").read_bytes() == (here / f"memory.{kind}").read_bytes()


@pytest.mark.parametrize("flags", ["--oaa 20", "--oaa 40 --ftrl", "--oaa 20 --sgd", "--csoaa 20"])
def test_no_result_depends_on_the_threads(here, monkeypatch, flags):
    monkeypatch.setattr(runner, "_WORTH_SHARING", 0)
    lines = words(np.random.default_rng(0), 3000, 20)
    if "csoaa" in flags:
        lines = (f"{line.split()[0]}:0 20:2 1:1 9:1.5 {line.partition(' ')[2]}" for line in lines)
    (here / "data").write_text("".join(lines))
    reports = [
        ours(f"data {flags} -q ab -b 26 --passes 2 --pass_memory 2 --threads {n} -r r{n} -f m{n}")
        for n in (1, 2, 5)
    ]
    assert len({report.partition("Reading datafile")[2] for report in reports}) == 1
    for name in "rm":
        assert len({(here / f"{name}{n}").read_bytes() for n in (1, 2, 5)}) == 1


@pytest.mark.unix("getrusage")
def test_memory_follows_the_weights_in_use(here):
    (here / "data").write_text("".join(words(np.random.default_rng(0), 3000, 2)))
    measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    measure += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    for flags in ("-b 32 --ngram 2 --passes 2 --initial_weight 0.1 -f model", "-t -i model -p out"):
        ours(f"data {flags}")  # Compiling takes more.
        command = [sys.executable, "-c", measure, sys.executable, "-m", "learners", "data"]
        peak = int(subprocess.check_output([*command, *flags.split()]))
        assert peak * (1 if sys.platform == "darwin" else 1024) < 200e6


@pytest.mark.unix("limit on a file's size")
def test_a_full_disk_is_an_error_that_leaves_nothing(here):
    (here / "data").write_text("".join(words(np.random.default_rng(0), 3000, 2)))
    (here / "scratch").mkdir()
    flags = "data --passes 2 --pass_memory 0 --quiet"
    ours(flags)  # Compiles what the limited process could not cache.
    result = subprocess.run(
        [sys.executable, "-B", "-m", "learners", *flags.split(), "-f", "model"],
        preexec_fn=lambda: limit_file_size(100_000),
        env=os.environ | {"TMPDIR": str(here / "scratch")},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert result.stderr.startswith(f"a temporary file in {here}/scratch: File too large")
    assert {path.name for path in here.rglob("*")} == {"data", "scratch"}
