"""Estimates of a policy's cost, on simulated logs whose true costs are known."""

import re
from pathlib import Path

import numpy as np
import pytest

from learners import Workspace
from tests.learners.tools import ours

FLAGS = "--cb_explore 4 -q uu --quiet --metrics ips,snips,dr"
NAMES = "ips", "snips", "dr"


def simulate(rng, count, rates, logging=(0.6, 0.25, 0.1, 0.05), offset=0):
    """Write a log. A click costs -1, and `rates[context, action]` is its chance."""
    contexts, actions = rng.integers(len(rates), size=count), rng.choice(4, count, p=logging)
    costs, chances = (
        offset - 1.0 * (rng.random(count) < rates[contexts, actions]),
        np.array(logging)[actions],
    )
    rows = zip(actions + 1, costs.tolist(), chances.tolist(), contexts)
    Path("log").write_text("".join("{}:{}:{} |u c{}\n".format(*row) for row in rows))
    return contexts, actions, costs, chances


def policy_in(path):
    pairs = np.array(re.findall(r"(\d):([\d.]+)", Path(path).read_text()), float).reshape(-1, 4, 2)
    return np.take_along_axis(pairs[..., 1], pairs[..., 0].argsort(axis=1), axis=1)


def estimates(flags):
    with Workspace(f"-d log {flags}") as workspace:
        return workspace.get_learner_metrics()


def test_the_estimates_are_the_textbooks():
    rng = np.random.default_rng(0)
    _, actions, costs, chances = simulate(rng, 20_000, rng.random((3, 4)))
    found, events = estimates(f"{FLAGS} --epsilon 0.2 -p p -r r"), np.arange(len(costs))
    policy = policy_in("p")
    predicted = np.array(re.findall(r":(\S+)", Path("r").read_text()), float).reshape(-1, 4)
    weights = policy[events, actions] / chances
    corrected = (policy * predicted).sum(axis=1) + weights * (costs - predicted[events, actions])
    expected = {
        "ips": np.mean(weights * costs),
        "snips": weights @ costs / weights.sum(),
        "dr": corrected.mean(),
        "logged": costs.mean(),
        "effective_sample_size": weights.sum() ** 2 / (weights @ weights),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, 1e-4)
    width = 2 * 1.96 * corrected.std() / np.sqrt(len(costs))
    assert found["dr_high"] - found["dr_low"] == pytest.approx(width, 0.02)


@pytest.mark.parametrize(("highest_rate", "offset"), [(1, 0), (0.15, 0), (1, 100)])
def test_about_95_percent_of_the_intervals_cover_the_truth(highest_rate, offset):
    rng, covered = np.random.default_rng(1), []
    for _ in range(200):
        rates = highest_rate * rng.random((3, 4))
        contexts, *_ = simulate(rng, 2000, rates, offset=offset)
        found = estimates(f"{FLAGS} --epsilon 0.2 -p p")
        truth = offset - (policy_in("p") * rates[contexts]).sum(axis=1).mean()
        covered.append([found[f"{name}_low"] <= truth <= found[f"{name}_high"] for name in NAMES])
    assert np.mean(covered, axis=0) == pytest.approx([0.95] * 3, abs=0.04)


def test_the_winner_of_a_sweep_is_not_flattered(capfd):
    rng, chosen_by, reported = np.random.default_rng(2), [], []
    for _ in range(40):
        simulate(rng, 600, np.full((3, 4), 0.5))  # Every policy costs -0.5.
        report = ours(
            "log --cb_explore 4 --metrics ips --sweep l=0.01,0.1,1,10 --sweep power_t=0,0.5"
        )
        chosen_by.append(float(re.search(r"(\S+) +\*", capfd.readouterr().out)[1]))
        reported.append(float(re.search(r"\nips = (\S+)", report)[1]))
    error = np.std(reported) / np.sqrt(len(reported))
    assert np.mean(chosen_by) < -0.5 - 3 * error
    assert np.mean(reported) == pytest.approx(-0.5, abs=2.5 * error)


@pytest.mark.parametrize(
    ("count", "rate", "logging", "flags", "doubt"),
    [
        (5000, 0.5, (0.25,) * 4, "", None),
        (5000, 0.5, (0.25,) * 4, "--validate log", None),
        (100, 0.5, (0.25,) * 4, "", "seldom takes the logged action"),
        (5000, 0.002, (0.25,) * 4, "", "very few events"),
        (5000, 0.002, (0.25,) * 4, "--metrics dr", "very few events"),
        (5000, 0.5, (0.5, 0.5, 0, 0), "--epsilon 1", "mean weight is 0.5 and not 1"),
        (5000, 0.5, (0.25,) * 4, "--passes 2 --holdout_off", "already learned"),
    ],
)
def test_the_summary_says_when_the_log_cannot_support_an_estimate(
    count, rate, logging, flags, doubt
):
    simulate(np.random.default_rng(3), count, np.full((3, 4), rate), logging)
    report = ours(f"log --cb_explore 4 {'--metrics snips' * ('dr' not in flags)} {flags}")
    assert re.search(r"\w = \S+ \(95% interval \S+ to \S+\)\nlogging policy = ", report)
    doubts = re.findall("the log cannot support these estimates: (.*)", report)
    assert [doubt in said for said in doubts] == [True] * bool(doubt)


def test_an_estimate_that_overflows_is_not_supported():
    Path("log").write_text("1:1:0.5 |u a\n" * 500 + "1:1e30:1e-15 |u a\n")
    assert not estimates(f"{FLAGS} -t")["is_supported"]
