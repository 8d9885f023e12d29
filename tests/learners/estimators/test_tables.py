"""Tables in Python: the schema, its containers, and streams."""

import datetime
import pickle
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import learners
from features import InputError
from learners import LinearRegressor, LogisticRegression
from learners.datasets.preprocessing import rescaled
from tests.learners.tools import in_polars

GOOD, BAD, PLAIN = (
    ["superb", "lovely", "żywy"],
    ["dreadful", "stale", "dull"],
    ["the", "a", "film", "plot", "was", "and", "very", "it"],
)


def shop(count=300, seed=0):
    """A column of each kind, and a price that depends on all of them."""
    rng = np.random.default_rng(seed)
    is_liked = rng.random(count) < 0.5
    frame = pd.DataFrame(
        {
            "year": rng.integers(2005, 2025, count),
            "size": np.where(rng.random(count) < 0.2, np.nan, rng.normal(50, 5, count).round(2)),
            "city": rng.choice(["Łódź", "San Remo", "Oslo"], count),
            "is_new": rng.random(count) < 0.5,
            "sold": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(9000, size=count), "h"),
            "review": [
                " ".join([*rng.choice(PLAIN, 5), rng.choice(GOOD if liked else BAD).title() + "!"])
                for liked in is_liked
            ],
        }
    )
    price = 9 * (frame.year - 2015) + 2 * frame["size"].fillna(80) + 30 * (frame.city == "Oslo")
    return frame, price + 20 * frame.is_new + 40 * (frame.sold.dt.day_of_week == 6) + 25 * is_liked


@pytest.fixture(scope="module")
def model():
    return LinearRegressor().fit(*shop(1000))


def test_each_kind_of_column_is_guessed_and_learned(model):
    kinds = ["number", "number", "category", "boolean", "date", "text"]
    assert [*model.schema_.kinds().values()] == kinds
    assert str(model.schema_).startswith("year    number    mean 2014.")
    assert model.score(*shop(seed=1)) > 0.995


def test_weights_and_explanations_are_in_the_users_terms(model):
    weights = dict(model.top_features(1000))
    assert weights["year"] == pytest.approx(9, rel=0.01)
    assert weights["is_new"] == pytest.approx(20, rel=0.02)
    assert weights["sold^Sunday"] - weights["sold^Monday"] == pytest.approx(40, rel=0.02)
    assert weights["size^(missing)"] == pytest.approx(60, rel=0.02)
    assert weights["review^żywy"] > weights["review^dull"]
    row = shop()[0].iloc[0]
    assert sum(dict(model.explain(row)).values()) == pytest.approx(
        model.predict([row.to_dict()])[0]
    )


def test_every_container_gives_the_same_answers(model, tmp_path):
    frame, _ = shop(seed=2)
    expected, records = model.predict(frame), frame.to_dict("records")
    frame.to_csv(tmp_path / "rows.csv.gz")
    frame.to_csv(tmp_path / "rows.tsv", sep="\t", index=False, na_rep="NA")
    frame.to_parquet(tmp_path / "rows.parquet")
    forms = [
        records,
        *in_polars(lambda pl: pl.from_pandas(frame).cast({"city": pl.Categorical})),
        pa.table(frame),
        frame[frame.columns[::-1]].assign(extra=1).rename(columns=str.upper),
        frame.astype(object),
        frame.astype(str),
        frame.convert_dtypes(),
        frame.assign(sold=frame.sold.dt.tz_localize("Asia/Tokyo"), is_new=frame.is_new * 1.0),
        frame.assign(city=frame.city.str.normalize("NFD") + " "),
        *tmp_path.iterdir(),
    ]
    for form in forms:
        np.testing.assert_array_equal(model.predict(form), expected)
    for rows in (records, frame.assign(sold=frame.sold.astype(str)).to_dict("records")):
        np.testing.assert_array_equal([model.predict([row])[0] for row in rows], expected)


def test_a_model_holds_no_cells(model, tmp_path):
    model.save(tmp_path / "model")
    for stored in ((tmp_path / "model").read_bytes(), pickle.dumps(model)):
        assert b"review" in stored and b"Oslo" not in stored and b"superb" not in stored
    frame, _ = shop()
    np.testing.assert_array_equal(
        learners.load(tmp_path / "model").predict(frame), model.predict(frame)
    )


def test_calendar_parts_equal_pandas():
    seconds = np.random.default_rng(0).integers(-5e9, 8e9, 300)
    frame = pd.DataFrame({"at": pd.to_datetime(seconds, unit="s")})
    model = LinearRegressor().fit(frame, seconds)
    for moment in frame["at"]:
        parts = {moment.month_name(), moment.day_name(), f"day {moment.day}", f"hour {moment.hour}"}
        assert {name[3:] for name, _ in model.explain({"at": moment}) if "^" in name} == parts


@pytest.mark.parametrize("how", ["fit", "passes", "partial_fit", "sparse"])
@pytest.mark.parametrize(
    ("centre", "spread", "label_centre"),
    [(2015, 6, 0), (40.7, 0.05, 1.7e9), (1.7e9, 1e7, 5), (0, 1e-22, 0), (1e18, 1e18, 0)],
)
def test_any_offset_and_scale_is_learned(how, centre, spread, label_centre):
    z = np.random.default_rng(0).normal(size=600)
    X, y = (centre + spread * z)[:, None], label_centre + 900 * z
    X = sparse.csr_matrix(X) if how == "sparse" else X
    model = LinearRegressor(passes=3 if how == "passes" else None)
    assert (model.partial_fit if how == "partial_fit" else model.fit)(X, y).score(X, y) > 0.999


def test_passes_refuse_sparse_values_that_they_could_not_learn():
    for value in (1e-22, 1e18):
        with pytest.raises(InputError, match="scale it"):
            LinearRegressor(passes=2).fit(sparse.csr_matrix([[value, 1], [0, 1]]), [1, 0])


def test_a_stream_fixes_nothing_from_its_first_row():
    rng, model = np.random.default_rng(0), LinearRegressor()
    model.partial_fit([{"a": 0.0, "b": 0.01, "year": 2005, "late": None}], [1])
    for a, b, late in rng.random((400, 3)):
        row = {"a": a, "b": b, "year": (year := int(rng.integers(2005, 2025))), "late": late}
        model.partial_fit([row], [300 * a + 100 * b + 5 * (year - 2015) + 50 * late])
    row = {"a": 1, "b": 0, "year": 2015, "late": 0}
    assert model.predict([row])[0] == pytest.approx(300, rel=0.05)


def test_scaling_again_changes_no_prediction():
    frame, price = shop()
    model = LinearRegressor().partial_fit(frame, price)
    before = model.predict(frame)
    old = model.pipeline_.preprocessing
    far = (
        LinearRegressor()
        .fit(frame.assign(size=frame["size"] * 100), price * 100)
        .pipeline_.preprocessing
    )
    model.pipeline_.model, model.pipeline_.preprocessing = rescaled(model.model_, old, far), far
    np.testing.assert_allclose(model.predict(frame), before, atol=0.02)


def test_numbered_columns_and_values_stay_apart():
    for X in (pd.DataFrame([["1", "1"], ["2", "0"]]), [{0: "1", 1: "1"}, {0: "2", 1: "0"}]):
        weights = dict(LinearRegressor().fit(X, [0, 1]).top_features(9))
        assert weights["0^1"] == pytest.approx(-weights["1^0"]) and weights["1^0"] > 0.1


def test_a_category_is_the_same_however_it_is_spelled():
    frame = pd.DataFrame({"ad": [100, 200, 300], "on": [True, False, True]})
    model = LinearRegressor(categorical=["ad", "on"]).fit(frame, [1, 5, 2])
    expected = model.predict(frame)[1]
    for ad, on in (
        (200, False),
        (200.0, 0),
        ("200", "FALSE"),
        (" 200.0", 0.0),
        (Decimal(200), "0"),
    ):
        assert model.predict([{"ad": ad, "on": on}])[0] == expected
        assert model.predict([{"ad": ad, "on": on}, {"ad": None, "on": None}])[0] == expected


def test_a_number_is_the_same_however_it_is_spelled():
    rows = [{"x": float(number), "v": [10.0, number / 2]} for number in range(6)]
    model = LinearRegressor().fit(rows, range(6))
    for x in ("4.0", Decimal("4"), 4, np.float32(4)):
        assert model.predict([{"x": x, "v": [10, 2]}]) == model.predict(rows[4:5])
    frame = pa.table({"price": [Decimal("2.10"), Decimal("3")], "zip": ["10", "20"]})
    assert LinearRegressor().fit(frame, [1, 2]).schema_.kinds() == {
        "price": "number",
        "zip": "category",
    }


def test_what_does_not_fit_the_schema_is_refused_by_name(model):
    frame, _ = shop(3)
    row = frame.to_dict("records")[0]
    misspelt = {name.replace("year", "yeer"): cell for name, cell in row.items()}
    for X, cause in [
        (frame.drop(columns="city"), "column 'city' is missing"),
        ([misspelt], "'yeer' is not a column; did you mean 'year'"),
        ([{name: cell for name, cell in row.items() if name != "year"}], "'year' is missing"),
        ([row | {"year": "soon"}], "row 0, column 'year': 'soon' is not a number"),
        ([row | {"year": datetime.date(2020, 1, 1)}], "'year': '2020-01-01' is not a number"),
        ([row, row | {"sold": "2020-02-30"}], "row 1, column 'sold'"),
        ([row | {"size": np.inf}], "'size': infinity"),
        ([row | {"city": ["a"]}], "'city': it holds a list"),
        (np.zeros((1, 6)), "fitted on the columns year"),
    ]:
        with pytest.raises(InputError, match=cause):
            model.predict(X)
    with pytest.raises(InputError, match="no column 'cty'; did you mean 'city'"):
        LinearRegressor(text=["cty"]).fit(frame, [1, 2, 3])


def test_bins_bend_a_number_and_cross_it():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.uniform(0, 90, 900), "sex": rng.choice(["f", "m"], 900)})
    y = np.where(frame.sex == "f", 1, -1) * abs(frame.age - 45)
    assert LinearRegressor(interactions=[("age", "sex")]).fit(frame, y).score(frame, y) < 0.8
    model = LinearRegressor(bins=["age"], interactions=[("age", "sex")]).fit(frame, y)
    assert model.score(frame, y) > 0.98
    model = LinearRegressor(bins={"age": [18, 65]}, interactions=()).fit(frame, y)
    assert "age^(18, 65]" in dict(model.explain({"age": 30, "sex": "f"}))


@pytest.mark.parametrize("value", [1, True, 0.5])
def test_bags_of_words_are_no_table_and_store_no_word(value):
    bags = [
        dict.fromkeys(text.split(), value)
        for text in ("has Flu now", "had flu once", "is well today")
    ]
    streamed = LogisticRegression()
    for bag, label in zip(bags * 9, [1, 0, 0] * 9):
        streamed.partial_fit([bag], [label])
    for model in (streamed, LogisticRegression().fit(bags, [1, 0, 0])):
        assert model.schema_ is None and b"Flu" not in pickle.dumps(model)
        assert model.predict([bags[0] | {"unseen": 1}, {"flu": 1}]).tolist() == [1, 0]


def test_only_an_early_category_can_turn_out_to_be_text():
    survey = [{"q": "I agree with most of what is said here"}, {"q": "No"}] * 200
    model = LogisticRegression().fit(survey, [0, 1] * 200).partial_fit(survey[:1], [0])
    assert model.schema_.kinds() == {"q": "category"}
    model = LogisticRegression().partial_fit(survey[1:2], [1]).partial_fit(survey[:1], [0])
    assert model.schema_.kinds() == {"q": "text"}


def test_intervals_periods_and_arrays_of_strings():
    ages, months = np.arange(1, 61), pd.period_range("2020-01", periods=60, freq="M")
    frame = pd.DataFrame({"group": pd.cut(ages, [0, 18, 90]), "month": months})
    model = LinearRegressor().fit(frame, ages + 50 * (ages > 18))
    assert model.schema_.kinds() == {"group": "category", "month": "date"}
    np.testing.assert_array_equal(model.predict(frame.to_dict("records")), model.predict(frame))
    X = np.array([["a", "b"], ["b", "a"]])
    assert LogisticRegression().fit(X, [0, 1]).predict(X).tolist() == [0, 1]


@pytest.mark.parametrize("words", [["อร่อย", "แย่"], ["好吃", "难吃"], ["अच्छा।", "बुरा।"]])
def test_text_without_spaces(words):
    frame = pd.DataFrame(
        {"t": [f"{words[row % 2]}{words[row % 2][0] * (row // 2)}" for row in range(40)]}
    )
    model = LogisticRegression(text="t").fit(frame[:30], np.arange(30) % 2)
    assert model.score(frame[30:], np.arange(10) % 2) == 1


def test_labels_that_look_alike_stay_apart():
    frame = pd.DataFrame({"x": list("abc") * 9, "y": ["3.1", "3.10", "NA"] * 9})
    assert LogisticRegression().fit(frame, "y").partial_fit(frame, "y").score(frame, frame.y) == 1


def test_class_weights_are_saved(tmp_path):
    weights = dict(zip(np.arange(2), [5, 1]))
    LogisticRegression(class_weight=weights).fit(np.eye(2), [0, 1]).save(tmp_path / "model")
    assert learners.load(tmp_path / "model").partial_fit(np.eye(2), [0, 1]).class_weight == weights


def test_an_interrupted_partial_fit_leaves_single_predictions_alone():
    def interrupt(_line):
        raise KeyboardInterrupt

    rows = [{"x": number / 2} for number in range(-9, 9)]
    model = LinearRegressor().fit(rows, range(-9, 9))
    before = model.predict(rows[:1])
    with pytest.raises(KeyboardInterrupt):
        model.set_params(log=interrupt).partial_fit(rows, range(9, -9, -1))
    assert model.predict(rows[:1]) == before


@pytest.mark.parametrize("update", ["ftrl", "adaptive"])
def test_a_few_rows_do_not_upset_a_fair_scale(update):
    X, model = np.random.default_rng(1).normal(size=(200, 2)), LinearRegressor(update=update)
    for row in X:
        model.partial_fit([row], [row @ [3, 1]])
    assert model.score(X, X @ [3, 1]) > 0.95


def test_a_product_of_three_numbers_and_no_penalty():
    frame = pd.DataFrame(np.random.default_rng(0).uniform(1, 5, (200, 3)), columns=list("abc"))
    model = LinearRegressor(interactions=[("a", "b", "c")], l2=0, metrics="mae")
    assert model.fit(frame, frame.prod(axis=1)).metrics_["mae"] < 1e-3
    assert LogisticRegression(l2=0).fit(frame, frame.a > 3).score(frame, frame.a > 3) == 1


def test_a_model_of_a_table_reads_vw_text_in_raw_units():
    frame = pd.DataFrame({"year": [2001, 2010, 2020], "city": ["a", "b", "a"], "rooms": 3})
    model = LinearRegressor().fit(frame, [1000, 1500, 1200])
    lines = [f"|year :{year} |city {city} |rooms :3" for year, city, _ in frame.values]
    np.testing.assert_allclose(model.predict(lines), model.predict(frame), rtol=1e-4)
    with pytest.raises(InputError, match="needs a table"):
        LinearRegressor(interactions=[("year", "city")]).fit(frame, [1, 2, 3]).predict(lines)


def test_a_released_model_of_a_frame_predicts_as_it_did():
    model = learners.load(Path(__file__).parent.parent / "formats" / "frame-1.model")
    frame = pd.DataFrame({"year": [2001.0, 2010, 2020, 2005], "city": ["a", None, "7", "b"]})
    frame[0] = pd.Categorical([1, 2, 1, 3])
    assert model.schema_ is None
    np.testing.assert_allclose(model.predict(frame), [100.0, 20.0, 3.0, 40.0], atol=1e-3)


def test_a_few_dicts_are_read_as_many_are(model):
    records = shop(60, seed=3)[0].to_dict("records")
    few = [model.predict(records[at : at + 3]) for at in range(0, 60, 3)]
    np.testing.assert_array_equal(np.concatenate(few), model.predict(records))
