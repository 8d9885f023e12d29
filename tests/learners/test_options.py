"""The one table of options, and all that follows from it."""

import inspect
import os
import shutil
import subprocess
import sys

import pytest

import learners
from features import InputError
from learners.linear.settings import Settings
from learners.options.flags import BY_FLAG, help_lines, manual_lines, parse_flags
from learners.options.parameters import BY_PARAMETER, ParameterOptions, parameters_from
from learners.options.table import ModelOptions, Options
from tests.conftest import ROOT


def test_the_manuals_list_of_flags_is_the_tables():
    """After a change to the table, run this test with LEVERET_REWRITE=1."""
    page = ROOT / "docs" / "flags.md"
    text = page.read_text()
    expected = text[: text.index("## ")] + "\n".join(manual_lines())
    if os.environ.get("LEVERET_REWRITE"):
        page.write_text(text := expected)
    assert text == expected


def test_help_lists_every_flag_once():
    listed = [
        word.rstrip(",") for line in help_lines() if line[:3] == "  -" for word in line.split()[:2]
    ]
    flags = [flag for option in Options.options.values() for flag in option.flags]
    assert len(flags) == len(BY_FLAG) and set(flags) <= set(listed)


def test_every_parameter_belongs_to_an_estimator_and_is_explained():
    kinds = [
        getattr(learners, name)
        for name in learners.__all__
        if hasattr(getattr(learners, name), "top_features") and name != "SequenceLabeler"
    ]
    for name in BY_PARAMETER:
        owners = [kind for kind in kinds if name in inspect.signature(kind).parameters]
        assert owners and all(f"\n{name}: " in kind.__doc__ for kind in owners), name


@pytest.mark.parametrize(
    ("flags", "parameters"),
    [
        (
            "--l2 0.5 -l 2 -b 20 --passes 3",
            {"l2": 0.5, "learning_rate": 2, "bits": 20, "passes": 3},
        ),
        ("--adaptive --invariant", {"update": "adaptive+invariant"}),
        ("--sgd --minibatch all", {"update": "sgd", "minibatch": "all"}),
        ("--ftrl --ngram 2 --skips 1", {"update": "ftrl", "ngrams": 2, "skips": 1}),
        ("--nn 3 --inpass --noconstant", {"hidden_units": 3, "constant": False}),
        ("--metrics auc,f1 --random_seed 4", {"metrics": ("auc", "f1"), "seed": 4}),
    ],
)
def test_flags_and_parameters_give_the_same_options(flags, parameters):
    options = parse_flags(flags.split())
    assert options.given == ParameterOptions.of(parameters).given
    assert parameters_from(options) == parameters


@pytest.mark.parametrize(
    "name", [name for name, option in ModelOptions.options.items() if option.value.limits]
)
def test_one_range_serves_the_flag_the_parameter_and_the_model_file(name):
    option = ModelOptions.options[name]
    too_large = option.value.limits[1] * 2
    with pytest.raises(InputError, match=option.flag):
        parse_flags([f"{option.flag}={too_large}"])
    with pytest.raises(InputError, match=f"{name} must be"):
        Settings.from_json(Settings().to_json() | {name: too_large}).check()
    if option.parameter:
        with pytest.raises(InputError, match=f"{option.parameter.name} must be"):
            ParameterOptions.of({option.parameter.name: too_large})


def test_short_switches_may_be_joined_and_take_no_value():
    assert parse_flags(["-kc", "-b4"]).given == {"kill_cache": True, "cache": True, "bits": 4}
    for words, cause in ((["--quiet=yes"], "takes no value"), (["-b"], "expected one argument")):
        with pytest.raises(InputError, match=cause):
            parse_flags(words)


def test_one_new_row_makes_a_flag_a_parameter_a_sweep_and_a_stored_setting(here):
    for package in ("features", "learners"):
        shutil.copytree(ROOT / package, here / package, copy_function=shutil.copyfile)
    table = here / "learners" / "options" / "table.py"
    row = '    gusto: float = UPDATE.option("--gusto", "a trial", real(0, 9), 1.0, "gusto")\n'
    table.write_text(table.read_text().replace("    l1: float = ", f"{row}    l1: float = "))
    (here / "data").write_text("1 | a\n")
    program = """
import learners
from learners.cli import run
run(["--help"])
run("data --quiet --sweep gusto=2,3 -f model".split())
print("from the command:", learners.load("model").settings_.gusto)
learners.LinearRegressor(passes=1, sweep={"gusto": [4, 5]}).fit("data").save("model")
print("from Python:", learners.load("model").settings_.gusto)
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "--gusto X" in output and "best flags: --gusto 2" in output
    assert "from the command: 2.0" in output and "from Python: 4" in output
