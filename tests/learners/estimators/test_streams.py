"""`learn_one`, `predict_one` and `predict_proba_one`."""

import copy
import math
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import learners
from features import InputError
from learners import LinearRegressor, LogisticRegression, OneAgainstAll
from tests.learners.tools import numbers_in, ours, vw


def stream(count=300, seed=0):
    rng = np.random.default_rng(seed)
    rows = [
        {"year": 2000 + 10 * a, "area": 0.01 * b, "rooms": int(c > 0)}
        for a, b, c in rng.normal(size=(count, 3)).tolist()
    ]
    return rows, [(row["year"] - 2000) / 10 - 100 * row["area"] for row in rows]


def taught(model, rows, labels):
    for row, label in zip(rows, labels):
        model.learn_one(row, label)
    return model


@pytest.mark.shipped
@pytest.mark.parametrize("is_regression", [True, False])
def test_it_is_vw_on_numbers_that_are_standardised_as_they_come(here, is_regression):
    rows, labels = stream()
    labels = labels if is_regression else [label > 0 for label in labels]
    matrix, lines = pd.DataFrame(rows).to_numpy(float), []

    def features(numbers, seen):
        deviation = seen.std(axis=0)
        scaled = (numbers - seen.mean(axis=0)) / np.where(deviation > 0, deviation, np.inf)
        return " ".join(f"|{name} :{value:.9g}" for name, value in zip(rows[0], scaled))

    model, answers = LinearRegressor() if is_regression else LogisticRegression(), []
    for at, (row, label) in enumerate(zip(rows, labels)):
        if at:
            answer = model.predict_one(row) if is_regression else model.predict_proba_one(row)[True]
            answers.append(answer)
            lines.append(features(matrix[at], matrix[:at]))
        model.learn_one(row, label)
        target = label if is_regression else 2 * label - 1
        lines.append(f"{target} {features(matrix[at], matrix[: at + 1])}")
    (here / "data").write_text("\n".join(lines) + "\n")
    flags = "-l 0.02 --min_prediction -99 --max_prediction 99"
    flags = flags if is_regression else "-l 0.1 --loss_function logistic --link logistic"
    vw(f"-d data --invariant --power_t 0 -b 22 -p out {flags}")
    assert answers == pytest.approx(numbers_in((here / "out").read_text())[1::2], abs=2e-4)


def test_the_order_of_keys_and_gaps_between_them_change_nothing():
    rows, labels = stream()
    rows[50]["area"], rows[60]["area"] = math.nan, None
    shuffled = [
        dict([*row.items()][at % 3 :] + [*row.items()][: at % 3] + [("gap", pd.NA)] * (at % 2))
        for at, row in enumerate(rows)
    ]
    plain, mixed = (taught(LinearRegressor(), given, labels) for given in (rows, shuffled))
    assert [*map(plain.predict_one, rows)] == pytest.approx(mixed.predict(rows), abs=1e-5)


def test_before_any_learning_it_answers_as_river_does():
    assert LinearRegressor().predict_one({"a": 1}) == 0
    assert LogisticRegression().predict_one({"a": 1}) is None
    assert OneAgainstAll().predict_proba_one({"a": 1}) == {}


@pytest.mark.parametrize("kind", [LogisticRegression, OneAgainstAll])
@pytest.mark.parametrize("names", [["tea", "jam", "ink", "oat", "ale"], [1, -1, 0, 7, 3]])
@pytest.mark.parametrize("update", [{}, {"update": "ftrl"}, {"interactions": [("n", "word")]}])
def test_classes_and_keys_may_appear_at_any_time(here, kind, names, update):
    model = kind(**update)
    for count in range(1, 6):
        rows = [{f"key{name}": 1, "word": f"w{name}", "n": 3} for name in names[:count]]
        model.learn_one(rows[-1], names[count - 1])
        if not update:  # What it knew of the older classes is kept.
            older = [model.predict_proba_one(row) for row in rows[:-1]]
            assert [max(names[: count - 1], key=chances.get) for chances in older] == names[
                : count - 1
            ]
        taught(model, rows * 60, names[:count] * 60)
        model.save("model")
        for same in (model, learners.load("model"), copy.deepcopy(model)):
            assert same.classes_.tolist() == sorted(names[:count])
            assert [*map(same.predict_one, rows)] == same.predict(rows).tolist() == names[:count]
            chances = [[*same.predict_proba_one(row).values()] for row in rows]
            np.testing.assert_allclose(chances, same.predict_proba(rows), atol=1e-6)


def test_a_saved_stream_goes_on_as_if_never_stopped(here):
    rows, labels = stream()
    taught(LinearRegressor(), rows[:99], labels[:99]).save("model")
    resumed = learners.load("model").partial_fit(pd.DataFrame(rows[99:]), labels[99:])
    whole = taught(LinearRegressor(), rows, labels)
    assert resumed.predict(pd.DataFrame(rows)) == pytest.approx(whole.predict(rows), abs=1e-5)


def test_it_explains_itself_and_serves_the_command_in_raw_units(here):
    rows, labels = stream(2000)
    model = taught(LinearRegressor(), rows, labels)
    row = rows[0] | {"town": "Lodz", "tags": ["new"]}
    assert {*dict(model.explain(row))} == {*rows[0], "town^Lodz", "tags^new", "Constant"}
    assert sum(dict(model.explain(row)).values()) == pytest.approx(model.predict_one(row), abs=1e-5)
    weights = dict(model.top_features(X=rows))
    assert (weights["year"], weights["area"]) == pytest.approx((0.1, -100), rel=0.02)
    model.save("model")
    line = " ".join(f"|{name} :{value}" for name, value in rows[0].items())
    (here / "data").write_text(line)
    ours("data -t -i model -p out")
    answers = float((here / "out").read_text()), model.predict([line])[0]
    assert answers == pytest.approx([model.predict_one(rows[0])] * 2, abs=1e-3)


def test_counts_of_words_are_not_centred_away():
    rng, model, right = np.random.default_rng(0), LogisticRegression(), 0
    for _ in range(2000):
        label = bool(rng.integers(2))
        row = {f"w{word + 50 * label}": 1 for word in rng.integers(100, size=8)}
        right += model.predict_one(row) == label
        model.learn_one(row, label)
    assert right > 1800


def test_it_follows_drift():
    rows, labels = stream(5000)
    model = taught(LogisticRegression(), rows, [label > 0 for label in labels])
    taught(model, rows[:500], [label < 0 for label in labels])
    assert model.score(rows, [label < 0 for label in labels]) > 0.9


@pytest.mark.parametrize(
    ("row", "label", "weight", "cause"),
    [
        ({"year": math.inf, "area": 0.1, "rooms": 1}, 1, 1, "'year' is infinite"),
        ({"year": 10**400, "area": 0.1, "rooms": 1}, 1, 1, "infinite or beyond"),
        ({"year": object()}, 1, 1, "'year' has the type object"),
        (["year", "area", "rooms"], 1, 1, "must be a dict"),
        ({"year": 1}, math.nan, 1, "cannot be a class|finite number"),
        ({"year": 1}, None, 1, "cannot be a class|finite number"),
        ({"year": 1}, [1], 1, "cannot be a class|finite number"),
        ({"year": 1}, pd.NA, 1, "cannot be a class|finite number"),
        ({"year": 1}, np.array([1, 2]), 1, "cannot be a class|finite number"),
        ({"year": "\ud800"}, 1, 1, "half of a character"),
        ({"year": 1}, 5, -1, "weight"),
    ],
)
@pytest.mark.parametrize("kind", [LinearRegressor, LogisticRegression])
def test_a_bad_example_is_refused_and_changes_nothing(kind, row, label, weight, cause):
    rows, labels = stream(50)
    fresh, model = kind(), taught(kind(), rows, [int(label > 0) for label in labels])
    before = [*map(model.predict_one, rows)], model.raw_scores(rows).tolist()
    for learner in (fresh, model):
        with pytest.raises(InputError, match=cause):
            learner.learn_one(row, label, weight)
    assert before == ([*map(model.predict_one, rows)], model.raw_scores(rows).tolist())
    assert not fresh.is_fitted


def test_what_a_stream_cannot_do_is_refused():
    with pytest.raises(InputError, match="call fit before"):
        LinearRegressor(ignore=["leak"]).learn_one({"leak": 1}, 1)
    network = taught(LogisticRegression(hidden_units=2), [{"a": 1}, {"a": 2}], [0, 1])
    with pytest.raises(InputError, match="cannot take the new class 2"):
        network.learn_one({"a": 3}, 2)


def test_weights_and_class_weights_multiply():
    rows, labels = stream(100)
    weighted, by_class = LogisticRegression(), LogisticRegression(class_weight={True: 3})
    for row, label in zip(rows, labels):
        weighted.learn_one(row, label > 0, 6 if label > 0 else 2)
        by_class.learn_one(row, label > 0, 2)
    assert weighted.predict_proba(rows).tolist() == by_class.predict_proba(rows).tolist()


def test_a_fitted_table_goes_on_one_dict_at_a_time_and_takes_a_new_class():
    rows, labels = stream()
    model = LogisticRegression().fit(rows, ["up" if label > 0 else "down" for label in labels])
    assert [*map(model.predict_one, rows)] == model.predict(rows).tolist()
    expected = copy.deepcopy(model).partial_fit(rows[:1], ["up"]).predict_proba(rows[1:2])
    model.learn_one(rows[0], "up")
    assert [*model.predict_proba_one(rows[1]).values()] == pytest.approx(expected[0])
    before = model.predict(rows)
    model.learn_one(rows[0], "level")
    assert model.classes_.tolist() == ["down", "level", "up"]
    assert np.mean(model.predict(rows) == before) > 0.8


def test_threads_may_share_a_model():
    rows, labels = stream(2000)
    model = taught(LinearRegressor(), rows, labels)
    with ThreadPoolExecutor(4) as threads:
        assert [*threads.map(model.predict_one, rows)] == [*map(model.predict_one, rows)]


@pytest.mark.parametrize("kind", [LinearRegressor, LogisticRegression, OneAgainstAll])
@pytest.mark.parametrize("parameters", [{}, {"passes": 2, "interactions": [("year", "town")]}])
def test_quick_rows_of_a_table_teach_what_slow_ones_do(kind, parameters):
    rows, numbers = stream(500)
    rows = [row | {"town": f"t{at // 90}"} for at, row in enumerate(rows)]
    rows[450]["area"], rows[460]["year"] = None, 2100
    labels = numbers if kind is LinearRegressor else [number > 0 for number in numbers]
    quick = kind(**parameters).fit(rows[:300], labels[:300])
    slow, passes = copy.deepcopy(quick), len(quick.history_)
    for row, label in zip(rows[300:], labels[300:]):
        quick.learn_one(row, label, 2)
        slow.partial_fit([row], np.array([label]), sample_weight=[2])
    assert quick.schema_.row_count < slow.schema_.row_count == 500
    np.testing.assert_allclose(quick.raw_scores(rows), slow.raw_scores(rows), atol=1e-4)
    np.testing.assert_allclose(quick.history_[passes:], slow.history_[passes:], atol=1e-4)
    assert "town^t5" in " ".join(dict(quick.top_features(99)))
    np.testing.assert_allclose(quick.schema_.scaling, slow.schema_.scaling, atol=1e-9)


def test_unusual_numbers_leave_the_quick_path_and_saving_counts_its_rows():
    rows, labels = stream()
    model = LinearRegressor().fit(rows, labels)
    with pytest.raises(InputError, match="not a number"):
        model.partial_fit([rows[0] | {"year": Fraction(4001, 2)}], [0.0])
    model.partial_fit(rows[:1], labels[:1], [Decimal(2)])
    for row, label in zip(rows[:50], labels):
        model.learn_one(row, label)
    assert copy.deepcopy(model).schema_.row_count == 351
