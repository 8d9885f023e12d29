"""The command on tables, and files as people save them."""

import numpy as np
import pandas as pd
import pytest

import learners
from features import InputError
from learners.estimators import surveying
from tests.learners.estimators.test_tables import shop
from tests.learners.tools import assert_same_text, vw


@pytest.fixture
def run(leveret):
    return lambda flags, status=0: leveret(*flags.split(), status=status)


@pytest.fixture
def sales(here):
    frame, price = shop()
    frame = frame.assign(price=price.round(2))
    frame.to_csv("sales.csv", index=False)
    frame.drop(columns="price").to_parquet("new.parquet")
    return frame


def test_models_cross_between_python_and_the_command(sales, run):
    assert "chose l2" in run("sales.csv --label price -f m").stderr
    model = learners.LinearRegressor().fit(sales, "price")
    np.testing.assert_allclose(learners.load("m").predict(sales), model.predict(sales), atol=1e-3)
    model.save("python")
    run("new.parquet -t -i python -p out")
    np.testing.assert_allclose(np.loadtxt("out"), model.predict(sales), atol=1e-3)
    sales.drop(columns="price").to_csv("new.txt")
    assert (
        run("new.txt -t -i python --csv -p -").stdout == run("new.parquet -t -i python -p -").stdout
    )
    error = np.abs(model.predict(sales) - sales.price).mean()
    assert f"mae = {error:.3f}"[:-1] in run("sales.csv -t -i python --metrics mae").stderr


def test_predictions_carry_the_users_labels(sales, run):
    sales.assign(size=sales["size"].fillna(0)).assign(
        city=sales.city.mask(sales.index == 1)
    ).to_csv("cities.csv")
    lines = run("cities.csv --label CITY --categorical year -f m -p -").stdout.splitlines()
    assert len(lines) == len(sales) and np.mean(lines == sales.city) > 0.5
    assert run("sales.csv -t -i m -p - --probabilities").stdout.startswith("Oslo:0.")
    assert {*run("sales.csv --label is_new -p -").stdout.split()} == {"True", "False"}


def test_sweeps_validation_weights_and_dask(sales, run):
    sales.assign(w=np.arange(len(sales)) % 3).to_csv("weighted.csv", index=False)
    flags = "weighted.csv --label price --weight w --validate sales.csv --metrics rmse"
    assert "best flags: --l2 0.0\n" in run(f"{flags} --sweep l2=0,1").stdout
    assert "--learning_rate" in run(f"{flags} --tune").stdout
    run(f"{flags} --dask local:2 --passes 9 -f m")
    assert learners.load("m").score(sales, sales.price) > 0.9


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("sales.csv -f m", "--label"),
        ("sales.csv --label prize -f m", "did you mean 'price'"),
        ("sales.csv --label price --audit", "--audit is for VW text"),
        ("sales.csv --label city --binary -f m", "has 3 classes"),
        ("sales.csv --label price -p sales.csv", "input"),
    ],
)
def test_mistakes_are_refused(sales, run, here, flags, cause):
    assert cause in run(flags, status=1).stderr
    assert not (here / "m").exists()


CLEAN = "when,size,city,price\n" + "".join(
    f"2024-01-{day:02},{day * 101.5},{'ab'[day % 2]},{day**2}.5\n" for day in range(1, 29)
)
SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1015,0", "1.015"),
    "a BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": CLEAN.replace(".5\n", ".5\n\n,,,\n  \n"),
    "a title": 'Sales and price,,,\n"Q1, 2024"\n,,,\n' + CLEAN,
    "capitals and spaces": CLEAN.replace("size", "SIZE")
    .replace("price", "Price")
    .replace(",", " , "),
    "the day first": "".join(
        f"{it[8:10]}/01/2024{it[10:]}" if it[0] == "2" else it for it in CLEAN.splitlines(True)
    ),
    "money": CLEAN.replace("1015.0", '"$1,015.00"'),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_spreadsheets_save_it(here, name):
    (here / "clean.csv").write_text(CLEAN)
    (here / "saved.csv").write_bytes(SAVED[name].encode())
    clean, saved = (
        learners.LinearRegressor().fit(it, "price") for it in ("clean.csv", "saved.csv")
    )
    for model, path in ((saved, "saved.csv"), (saved, "clean.csv"), (clean, "saved.csv")):
        np.testing.assert_array_equal(model.predict(path), clean.predict("clean.csv"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("304.5", "3o4.5", "data.csv:5: column 'size': '3o4.5' is not a number"),
        (",304.5", "", "data.csv:5: the row has 3 cell"),
        (",9.5", ',"9.5', "data.csv:5: a quote is not closed"),
        ("304.5,b", "304.5,\udce9", "data.csv:5: it is not UTF-8"),
        ("01-03", "02-30", "data.csv:5: column 'when'"),
        ("size", "city", "two columns are named 'city'"),
    ],
)
def test_a_bad_file_gets_its_line_and_cause(here, old, new, cause):
    (here / "data.csv").write_text("\n" + CLEAN.replace(old, new, 1), errors="surrogateescape")
    with pytest.raises(InputError, match=cause):
        learners.LinearRegressor().fit("data.csv", "price")


@pytest.mark.parametrize(
    ("cell", "cause"), [('"1,23{}"', "decimals or thousands"), ("0{}/02/2024", "day or the month")]
)
def test_ambiguous_cells_are_refused(here, cell, cause):
    (here / "data.csv").write_text(
        "x,y\n" + "".join(f"{cell.format(it)},{it}\n" for it in (1, 3, 4))
    )
    with pytest.raises(InputError, match=f"data.csv:2: column 'x'.*{cause}"):
        learners.LinearRegressor().fit("data.csv", "y")


@pytest.mark.parametrize("surprise", ["none", "class", "scale", "column"])
def test_a_file_that_streams_is_not_judged_by_its_first_rows(here, monkeypatch, surprise):
    monkeypatch.setattr(surveying, "IN_MEMORY_BYTES", 1)
    monkeypatch.setattr(surveying, "_HEAD_BYTES", 1)
    monkeypatch.setattr("features.tables.files.BLOCK_BYTES", 2000)
    rng, is_late = np.random.default_rng(0), np.arange(9000) > 300
    x = rng.normal(size=9000)
    y = np.where(x > 0, "up", np.where(is_late & (x < -1) & (surprise == "class"), "far", "down"))
    x = {"scale": x * is_late, "column": np.where(is_late, x, np.nan)}.get(surprise, x)
    frame = pd.DataFrame({"x": 2000 + x, "y": y})
    frame.to_csv("data.csv", index=False)
    model = learners.LogisticRegression().fit("data.csv", "y")
    assert len(model.history_) == 1 and {*model.classes_} == {*y}
    assert model.score(frame[is_late], y[is_late]) > 0.9


@pytest.mark.parametrize("flags", ["", "-q ab --csv_ns_value a:0.5", "--loss_function quantile"])
def test_vws_own_csv_gives_vws_answers(here, run, flags):
    rng = np.random.default_rng(0)
    columns = {
        "_label": rng.integers(1, 4, 99),
        "_tag": [f"t{it}" for it in range(99)],
        "a|sepal length": rng.normal(size=99).round(2),
        "b|place": rng.choice(["New York", "a:b", "Oslo", "", "3rd", "7", "1, 2"], 99),
        "plain": rng.choice(["x", "y"], 99),
    }
    pd.DataFrame(columns).to_csv("data.csv", index=False)
    vw(f"--csv -d data.csv {flags} -p theirs")
    run(f"--csv -d data.csv {flags} -p ours")
    assert_same_text(*((here / it).read_text() for it in ("ours", "theirs")))


def test_a_header_may_hold_other_separators(here):
    (here / "data.csv").write_text("price, net, in euros;y\n1,5;1\n2,5;2\n")
    assert learners.LinearRegressor().fit("data.csv", "y").schema_.scaling.mean == [2]


def test_models_of_several_labels_and_of_costs_predict_a_file(here, run):
    frame = pd.DataFrame({"word": list("abc") * 9})
    frame.to_csv("words.csv", index=False)
    learners.MultiLabelClassifier().fit(frame, [["hot", "red"], [], ["red"]] * 9).save("sets")
    assert run("words.csv -t -i sets -p -").stdout == "hot,red\n\nred\n" * 9
    learners.CostSensitiveOneAgainstAll().fit(frame, [[0, 1], [1, 0], [0, 2]] * 9).save("costs")
    assert run("words.csv -t -i costs -p -").stdout == "0\n1\n0\n" * 9
    assert "no probabilities" in run("words.csv -t -i costs --probabilities", 1).stderr
    assert "--label" in run("words.csv -t -i costs --label word", 1).stderr
