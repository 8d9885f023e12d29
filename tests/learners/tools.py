"""Runs Leveret and VW with the same flags, and compares what they write."""

import contextlib
import importlib.util
import io
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

from learners import cli

NUMBER = re.compile(r"(?<![\w.])-?\d+\.?\d*(?:e[-+]\d+)?(?![\w.])")


#: With these parameters, a table gets no curves and no pairs.
LINEAR = {"bins": None, "interactions": ()}


def words_of(flags):
    return shlex.split(flags) if isinstance(flags, str) else list(flags)


def ours(flags):
    """Run `leveret` in this process, and return its report."""
    with contextlib.redirect_stderr(io.StringIO()) as report:
        cli.run(words_of(flags))
    return re.sub(r"(?m)^(Compiling the kernels|  compiling ).*\n", "", report.getvalue())


def vw(flags):
    if not importlib.util.find_spec("vowpalwabbit"):
        pytest.skip("needs Vowpal Wabbit, which the extra 'dev' installs")
    command = [sys.executable, "-m", "vowpalwabbit", *words_of(flags)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def in_polars(make):
    """A list of what `make` builds with polars. It is empty under Wine, which cannot load that."""
    return [make(importlib.import_module("polars"))] if importlib.util.find_spec("polars") else []


def limit_file_size(size):
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def numbers_in(text):
    return np.array(NUMBER.findall(text), float)


def assert_same_text(actual, expected, tolerance=1e-4):
    """The text must be equal, and the numbers in it close."""
    assert NUMBER.sub("#", actual).splitlines() == NUMBER.sub("#", expected).splitlines()
    np.testing.assert_allclose(
        numbers_in(actual), numbers_in(expected), rtol=tolerance, atol=tolerance
    )


def random_features(rng, letters="abc"):
    """The part of a line from its first bar, with every form of namespace and feature."""
    words = ["red", "Blue", "x1", "7", "007", "tea-pot", "żółw", "a.b", "antidisestablishmentarian"]
    line = ""
    for letter in rng.choice([*letters, ""], rng.integers(1, 5)):
        name = letter + rng.choice(["", "", "lpha"]) if letter else ""
        line += f"|{name}{rng.choice(['', '', '', ':0.5']) if name else ''} "
        for word in rng.choice(words, rng.integers(0, 5)):
            forms = [word, word, f"{word}:{rng.normal():.3f}", f"{word}:{rng.integers(4)}"]
            forms += [f"{word}:bob", f":{rng.uniform(0.1, 2):.2f}"]
            line += rng.choice(forms) + " "
    return line


def random_examples(rng, task, count=40, classes=3, unlabeled=0.1):
    """VW text for a task: regression, binary, counts, oaa, csoaa, labels or ldf."""
    lines = []
    for index in range(count):
        tag = rng.choice(["", "", f"t{index}", f"'t{index} "])
        is_labeled = rng.random() >= unlabeled
        if task == "ldf":
            if rng.random() < 0.7:
                lines.append(f"shared {tag}{random_features(rng, 'ab')}")
            for action in rng.permutation(9)[: rng.integers(1, 5)] + 1:
                cost = f":{rng.integers(0, 5) / 2}" if is_labeled else ""
                # A feature of its own keeps candidates from tying, where rounding would decide.
                lines.append(f"{action}{cost} {random_features(rng, 'bc')}|c id{action}:{action}")
            lines.append("")
            continue
        listed = rng.permutation(classes)[: rng.integers(1, classes + 1)] + 1
        label = {
            "regression": f"{rng.normal():.3f} {rng.choice(['', '', '2', '0.5 0.1', '0'])}",
            "binary": f"{rng.choice([-1, 1])} {rng.choice(['', '', '2'])}",
            "counts": f"{rng.integers(0, 5)}",
            "oaa": f"{listed[0]} {rng.choice(['', '', '2'])}",
            "csoaa": " ".join(f"{candidate}:{rng.uniform(0, 2):.2f}" for candidate in listed),
            "labels": ",".join(map(str, sorted(listed - 1))),
        }[task]
        lines.append(f"{label if is_labeled else ''} {tag}{random_features(rng)}")
    return "\n".join(lines) + "\n"


#: For each mode: the kind of data, and the flags.
MODES = {
    "regression": ("regression", ""),
    "logistic": ("binary", "--loss_function logistic"),
    "oaa": ("oaa", "--oaa 3"),
    "csoaa": ("csoaa", "--csoaa 3"),
    "ldf": ("ldf", "--csoaa_ldf mc -q ac"),
}
