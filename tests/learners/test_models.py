"""Model files: resuming, size, damage, and formats that releases have written."""

import gzip
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

import learners
from features.errors import InputError
from learners.linear import model as model_module
from learners.model_file import StoredModel, pack_strings, read_model, unpack_strings, write_model
from tests.learners.tools import MODES, assert_same_text, limit_file_size, ours, random_examples, vw


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "update",
    [
        "--l1 1e-3 --l2 1e-3 --initial_t 2 --initial_weight 0.1",
        "--sgd -l 0.01 --power_t 0.3 --max_prediction 0.4",
        "--ftrl --ftrl_alpha 0.2 --l1 0.01",
        "--coin --ftrl_alpha 2",
        "--minibatch 5 --permutations -q aa",
        "--minibatch 5 --sgd --l2 0.01 -l 0.05",
    ],
)
def test_two_halves_equal_one_run(here, mode, update):
    task, flags = MODES[mode]
    halves = [random_examples(np.random.default_rng(seed), task, unlabeled=0) for seed in (0, 1)]
    for name, text in zip(("first", "second", "whole"), (*halves, "".join(halves))):
        (here / name).write_text(text)
    ours(f"whole {flags} {update} -r whole.r")
    ours(f"first {flags} {update} -r first.r -f model")
    ours("second -i model -f model -r second.r")
    resumed = (here / "first.r").read_text() + (here / "second.r").read_text()
    assert resumed == (here / "whole.r").read_text()


def test_size_follows_the_weights_in_use(here):
    (here / "data").write_text("1 |a x y z\n")
    ours("data -b 24 --initial_weight 0.5 --initial_t 3 -f model")
    assert (here / "model").stat().st_size < 3000


@pytest.mark.parametrize("flags", ["", "--oaa 3 --ftrl", "--l1 0.01 --predict_only_model"])
def test_a_model_in_many_parts_is_the_same_file(here, monkeypatch, flags):
    (here / "data").write_text(random_examples(np.random.default_rng(0), "oaa"))
    ours(f"data -b 10 -q :: {flags} -f whole")
    (here / "packed").write_bytes(gzip.compress((here / "whole").read_bytes()))
    ours("data -i packed -f resumed_whole")
    monkeypatch.setattr(model_module, "_PART_BYTES", 100)
    ours(f"data -b 10 -q :: {flags} -f parts")
    ours("data -i parts -f resumed_parts")
    for first, second in ("whole", "parts"), ("resumed_whole", "resumed_parts"):
        assert (here / first).read_bytes() == (here / second).read_bytes()


def test_the_container_keeps_nested_models(tmp_path):
    inner = StoredModel(
        "inner", {}, {"words": pack_strings(["żółw", ""]), "none": np.zeros((0, 3))}
    )
    write_model(
        tmp_path / "m", StoredModel("outer", {"a": [1]}, {"x": np.eye(3)[:, 1]}, {"it": inner})
    )
    model = read_model(tmp_path / "m", "outer")
    assert model.settings == {"a": [1]} and model.arrays["x"].tolist() == [0, 1, 0]
    assert unpack_strings(model.parts["it"].arrays["words"]) == ["żółw", ""]
    with pytest.raises(InputError, match="kind 'outer'"):
        read_model(tmp_path / "m", "tagger")


@pytest.fixture
def model(here):
    (here / "data").write_text(random_examples(np.random.default_rng(0), "oaa", 5))
    ours("data --oaa 3 -b 6 -q ab --ngram 2 -f model")
    return (here / "model").read_bytes()


def test_cut_altered_and_newer_files_are_refused(here, model):
    for content, cause in [
        (model[:-1], "cut short"),
        (model[:12], "cut short"),
        (b"", "not a model"),
        (model[:-9] + bytes([model[-9] ^ 1]) + model[-8:], "altered"),
        (model + b"\0", "altered"),
        (model[:8] + struct.pack("<I", 99) + model[12:], "format 99.*upgrade"),
    ]:
        (here / "bad").write_bytes(content)
        with pytest.raises(InputError, match=f"^bad: .*{cause}"):
            ours("data -t -i bad")


@pytest.mark.parametrize("writer", ["ours", "vw"])
def test_noise_in_a_model_is_refused_or_harmless(here, model, writer):
    if writer == "vw":
        vw("-d data --oaa 3 -b 6 -q ab --ngram 2 -f model")
    rng, refused, original = np.random.default_rng(0), 0, (here / "model").read_bytes()
    for _ in range(400):
        content = bytearray(
            original[: rng.choice([len(original), rng.integers(5, len(original))], p=[0.9, 0.1])]
        )
        content[rng.integers(len(content))] = rng.choice([*b"0129-,[\xff\0", rng.integers(256)])
        if writer == "ours":  # With a right checksum, so that the noise gets further.
            content[-4:] = struct.pack("<I", zlib.crc32(content[:-4]))
        (here / "bad").write_bytes(content)
        try:
            ours("data -i bad -p out --quiet")
        except InputError:
            refused += 1
    assert 0 < refused < 400


@pytest.mark.unix("limit on a file's size")
def test_a_full_disk_leaves_the_old_model_whole(here, model):
    ours("data --oaa 3 --quiet -f other")  # Compiles what the limited process could not cache.
    result = subprocess.run(
        [sys.executable, "-B", "-m", "learners", *["data", "--oaa", "3", "--quiet", "-f", "model"]],
        preexec_fn=lambda: limit_file_size(500),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (1, "model: File too large\n")
    assert (here / "model").read_bytes() == model
    assert {path.name for path in here.iterdir()} == {"data", "model", "other"}


@pytest.mark.parametrize(("name", "rule"), [("linear", ""), ("ftrl", "--ftrl --ftrl_alpha 0.2")])
def test_format_1_still_opens(here, name, rule):
    """The first release wrote each file, from these lines and the flags that VW gets."""
    (here / "data").write_text("1 |a rain |b coat\n2 |a sun |b hat\n3 |a fog |b lamp:2\n")
    ours(f"data -i {Path(__file__).parent.as_posix()}/formats/{name}-1.model -r resumed")
    vw(f"-d data -b 8 --oaa 3 -q ab {rule} --passes 2 -c -r both")
    second_pass = (here / "both").read_text().splitlines(keepends=True)[3:]
    assert_same_text((here / "resumed").read_text(), "".join(second_pass))


def test_a_model_of_the_command_loads_with_its_settings_as_parameters(here):
    (here / "data").write_text("1 | a\n2 | b\n")
    ours("data -b 20 -l 0.1 --power_t 0.3 --l2 1e-6 -f model")
    parameters = learners.load("model").get_params()
    expected = {"bits": 20, "learning_rate": 0.1, "power_t": 0.3, "l2": 1e-6}
    assert {name: parameters[name] for name in expected} == expected
