"""A table's curves and pairs: how they are chosen, read, saved and exported."""

import contextlib
import copy
import functools
import html.parser

import distributed
import numpy as np
import pandas as pd
import pytest

import learners
from features import InputError
from features.tables import encoder
from features.tables.parts import VALUE, WORD
from features.tables.terms import ELSEWHERE, Axis, Side
from learners import LinearRegressor, LogisticRegression
from learners.term_matrix import PositionedRows, TermMatrix
from learners.training import additive
from tests.learners.tools import LINEAR, ours

MARKUP = "<script>alert('$x$')</script>"


def table(count=2000, seed=0):
    """Return a frame, and a score with a slope, a curve, a pair and an effect of missing."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-2, 2, (count, 4)), columns=["slope", "wave", "dose", "noise"])
    X["town"], X["is_new"] = rng.choice(["Lodz", "Rome", MARKUP], count), rng.random(count) < 0.5
    X.loc[rng.random(count) < 0.1, "wave"] = np.nan
    score = X.slope + np.sin(3 * X.wave).fillna(2) + X.dose * np.where(X.town == "Rome", 1, -0.5)
    return X, score + rng.normal(0, 0.2, count)


LABELS = {
    "numbers": lambda score: score,
    "prices": lambda score: np.exp(score / 2) * 1000,
    "two classes": lambda score: score > 0,
    "three classes": lambda score: pd.cut(score, [-99, -1, 1, 99], labels=[*"abc"]).astype(str),
}


@functools.cache
def fitted(labels="numbers"):
    X, score = table()
    return (LogisticRegression if "classes" in labels else LinearRegressor)().fit(
        X, LABELS[labels](score)
    )


def error_of(model):
    X, y = table(seed=1)
    return np.mean((model.predict(X) - y) ** 2)


@pytest.mark.parametrize("seed", range(5))
def test_the_term_matrix_equals_products_of_numpys_interpolation(seed):
    rng = np.random.default_rng(seed)
    axes = [
        Axis("a", VALUE, (*range(9),)),
        Axis("b", VALUE, (0, 1, 2)),
        Axis("c", WORD, (*range(40),), False),
    ]
    positions = np.stack(
        [rng.uniform(0, 8, 300), rng.integers(3, size=300), rng.integers(40, size=300)]
    )
    positions = np.where(rng.random(positions.shape) < 0.1, ELSEWHERE, positions).astype("f4")
    sides = Side(0, 6), Side(1, 4), Side(2, int(rng.choice([5, 41])))
    rows, terms = PositionedRows(axes, positions), [sides[:1], sides[1:], sides]

    def features(side, is_alone):
        last, axis = side.size - 1, axes[side.axis]
        places = positions[side.axis] * (
            (last - 1) / (len(axis.knots) - 1) if axis.is_smooth else 1
        )
        hats = np.stack([np.interp(places, range(side.size), hat) for hat in np.eye(side.size)], 1)
        return hats if (basis := rows.basis(side, is_alone)) is None else hats @ basis

    def crossed(fast, slow):
        return np.einsum("ri,rj->rji", fast, slow).reshape(300, -1)

    dense = np.hstack(
        [
            functools.reduce(crossed, [features(side, len(term) == 1) for side in term])
            for term in terms
        ]
    )
    matrix, shape = TermMatrix(rows, terms), (1 + seed, 2)
    weights, values = rng.normal(size=(matrix.width, *shape)), rng.normal(size=(300, *shape))
    np.testing.assert_allclose(matrix.scores(weights), np.tensordot(dense, weights, 1), atol=1e-4)
    np.testing.assert_allclose(matrix.sums(values), np.tensordot(dense.T, values, 1), atol=1e-4)


def test_the_default_finds_the_curve_and_the_pair():
    model, terms = fitted(), {term.name: term for term in fitted().terms_}
    assert error_of(model) < 0.06
    assert {*[*terms][:3]} == {"slope", "wave", "dose*town"}
    points, scores = terms["wave"].points["wave"], terms["wave"].scores
    assert np.std(scores - np.nan_to_num(np.sin(3 * points), nan=2)) < 0.06
    doses, towns = terms["dose*town"].points.values()
    slopes = dict(zip(towns, np.polyfit(doses, terms["dose*town"].scores, 1)[0]))
    assert slopes["Rome"] - slopes["Lodz"] == pytest.approx(1.5, abs=0.1)


@pytest.mark.parametrize(
    ("parameters", "orders"),
    [
        (LINEAR, set()),
        ({"passes": 3}, set()),
        ({"l2": 0.01}, set()),
        ({"interactions": None}, {1}),
        ({"interactions": [("dose", "town")]}, {1}),
    ],
)
def test_parameters_switch_the_search_off(parameters, orders):
    model = LinearRegressor(**parameters).fit(*table())
    assert {*map(len, model.schema_.terms.grids)} == orders
    assert copy.deepcopy(model).get_params() == model.get_params()


@pytest.mark.parametrize("seed", range(4))
def test_linear_data_gets_the_linear_model(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(600, 5))
    y = X @ rng.normal(size=5) + rng.normal(size=600)
    linear = LinearRegressor(**LINEAR).fit(X, y)
    assert (LinearRegressor().fit(X, y).predict(X) == linear.predict(X)).all()


def test_only_the_slope_goes_on_beyond_the_training_range():
    rows = table(1)[0].loc[[0] * 3].assign(slope=[10, 20, 30])
    np.testing.assert_allclose(np.diff(fitted().predict(rows)), 10 * fitted().coef_[0], rtol=1e-4)
    assert fitted().coef_[0] == pytest.approx(1, abs=0.1)


def test_whole_numbers_that_are_ids_need_no_hint():
    rng = np.random.default_rng(0)
    codes = rng.integers(600, size=12_000)
    X = pd.DataFrame({"app": rng.choice(10**9, 600)[codes], "size": rng.normal(size=12_000)})
    y = rng.normal(size=600)[codes] > 0
    model = LogisticRegression().fit(X[:9000], y[:9000])
    assert model.score(X[9000:], y[9000:]) > 0.97
    assert str(X.app[0]) not in str(
        [axis for axis in model.schema_.terms.axes if not axis.is_smooth]
    )
    assert (run_onnx(model, X)[0] == model.predict(X)).all()


def test_copies_of_short_rows_are_not_taken_for_held_out_rows():
    X, y = np.random.default_rng(0).normal(size=(300, 3)), np.random.default_rng(1).normal(size=300)
    model = LinearRegressor(metrics=["rmse"]).fit(X.repeat(4, axis=0), y.repeat(4))
    assert model.metrics_["rmse"] > 0.9 and model.predict(X).std() < 0.3


def test_a_number_that_is_only_there_or_missing_can_be_in_a_pair():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=600), "mark": rng.choice([1, np.nan], 600)})
    y = X["size"] * np.where(X.mark == 1, 1, -1)
    assert LinearRegressor().fit(X, y).score(X, y) > 0.95


def test_a_wide_table_gets_a_pair_whose_columns_have_no_effect_alone():
    X = np.random.default_rng(0).normal(size=(1500, 150))
    assert LinearRegressor().fit(X, X[:, 140] * X[:, 77]).terms_[0].name == "77*140"


def test_causes_that_multiply_get_the_log_link():
    model, (X, score) = fitted("prices"), table(seed=1)
    assert model.best_params_["loss"] == "poisson" and "loss" not in fitted().best_params_
    assert model.score(X, LABELS["prices"](score)) > 0.97
    assert (
        LinearRegressor(loss="squared").fit(X, LABELS["prices"](score)).settings_.link == "identity"
    )
    np.testing.assert_allclose(
        np.exp(model.raw_scores(X[:9])[:, 0]), model.predict(X[:9]), rtol=1e-5
    )


@pytest.mark.parametrize("labels", LABELS)
def test_the_parts_add_up_and_every_way_to_predict_agrees(labels, here):
    model, X = fitted(labels), table(30, 1)[0]
    model.save("model")
    loaded, scores = learners.load("model"), model.raw_scores(X)
    assert (loaded.raw_scores(X) == scores).all()
    assert [term[:2] for term in loaded.terms_] == [term[:2] for term in model.terms_]
    assert b"Lodz" not in (here / "model").read_bytes()
    for row, score in zip(X.to_dict("records"), scores):
        parts = dict(model.explain(row))
        assert parts.keys() == {"Constant", *(term.name for term in model.terms_)}
        assert sum(parts.values()) == pytest.approx(score.max(), abs=1e-4)
        np.testing.assert_allclose(model.raw_scores([row])[0], score, atol=1e-5)
    assert not any("node" in name for name, _ in loaded.top_features(99, X))


@pytest.mark.parametrize("labels", LABELS)
def test_partial_fit_keeps_the_fit(labels):
    model, (X, score), (later, later_score) = (
        copy.deepcopy(fitted(labels)),
        table(seed=1),
        table(seed=2),
    )
    y, before = LABELS[labels](score), fitted(labels).score(later, LABELS[labels](later_score))
    model.partial_fit(X[:1900], y[:1900])
    for row, label in zip(X[1900:].to_dict("records"), y[1900:]):
        model.learn_one(row, label)
    assert model.score(later, LABELS[labels](later_score)) > before - 0.01
    assert (model.raw_scores(later) != fitted(labels).raw_scores(later)).any()


@pytest.mark.parametrize("way", ["sampled", "too large", "streamed", "validated", "dask"])
def test_large_data_chooses_its_terms_on_a_sample(way, monkeypatch, here):
    X, y = table(6000)
    monkeypatch.setattr(additive, "_MOST_SAMPLED", 2000)
    if way == "too large":
        monkeypatch.setattr(additive, "MOST_VALUES", 0)
    if way == "streamed":
        monkeypatch.setattr(encoder, "IN_MEMORY_BYTES", 0)
        X.assign(y=y).to_csv("table.csv", index=False)
        X, y = "table.csv", "y"
    arguments = {"validation": table(500, 2)} if way == "validated" else {}
    with contextlib.ExitStack() as stack:
        if way == "dask":
            client = distributed.Client(
                processes=False, n_workers=2, dashboard_address=None, protocol="inproc"
            )
            arguments = {"client": stack.enter_context(client)}
        assert error_of(LinearRegressor().fit(X, y, **arguments)) < 0.06


def run_onnx(model, X, graph=None):
    onnxruntime = pytest.importorskip("onnxruntime", reason="the extra 'dev' installs it")
    session = onnxruntime.InferenceSession(graph or model.to_onnx(X).SerializeToString())

    def cells(column):
        if isinstance(X, np.ndarray):
            return X
        is_string = "string" in column.type
        return (X[[column.name]].fillna("") if is_string else X[[column.name]]).to_numpy(
            object if is_string else float
        )

    return session.run(None, {column.name: cells(column) for column in session.get_inputs()})


def assert_onnx_agrees(model, X, graph=None):
    outputs = run_onnx(model, X, graph)
    if hasattr(model, "classes_"):
        assert (outputs[0] == model.predict(X)).all()
        np.testing.assert_allclose(outputs[1], model.predict_proba(X), atol=1e-5)
    else:
        np.testing.assert_allclose(outputs[0][:, 0], model.predict(X), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("labels", LABELS)
def test_onnx_predicts_as_we_do_also_on_odd_rows(labels):
    X = table(300, 1)[0]
    graph = fitted(labels).to_onnx(X).SerializeToString()
    X.loc[:4, "town"], X.loc[5:9, "town"], X.loc[10, "town"] = "Oslo", None, "NA"
    X.loc[3:7, "dose"], X.loc[8:12, "slope"] = np.nan, 5
    assert_onnx_agrees(fitted(labels), X, graph)


@pytest.mark.parametrize("parameters", [{}, {"passes": 2}])
def test_onnx_covers_given_bins_and_interactions_and_matrices(parameters):
    X, score = table(500)
    y, crosses = LABELS["three classes"](score), [("dose", "town"), ("wave", "slope", "is_new")]
    assert_onnx_agrees(
        LogisticRegression(bins=["wave"], interactions=crosses, **parameters).fit(X, y), X
    )
    matrix = X.iloc[:, :4].to_numpy()
    assert_onnx_agrees(LinearRegressor(**parameters).fit(matrix, score), matrix)


def test_onnx_names_the_column_that_it_cannot_read():
    X, y = table(50)
    X["day"] = pd.date_range("2020-01-01", periods=50)
    with pytest.raises(InputError, match="'day' is of the kind 'date'"):
        LinearRegressor().fit(X, y).to_onnx(X)


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, _attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_the_command_writes_the_report_and_the_graph(here):
    X, y = table(1000)
    X = X.rename(columns={"wave": MARKUP})
    X.assign(y=y).to_csv("table.csv", index=False)
    assert "pairs" in ours("table.csv --label y -f model --report page.html --export_onnx graph")
    page, model = Page((here / "page.html").read_text("utf-8")), learners.load("model")
    assert "script" not in page.tags and MARKUP in page.text and "Root mean squared" in page.text
    assert page.tags.count("svg") == 1 + sum(len(term.points) < 3 for term in model.terms_)
    assert_onnx_agrees(model, X, (here / "graph").read_bytes())
    assert Page(model._repr_html_()).tags == ["iframe"]
    assert LinearRegressor()._repr_html_() is None
    ours("table.csv --label y -f linear --bins none --interactions none")
    linear = LinearRegressor(**LINEAR).fit(X, y)
    np.testing.assert_allclose(learners.load("linear").predict(X), linear.predict(X), atol=1e-5)
