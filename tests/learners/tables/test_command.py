"""The command on tables, and files as people save them."""

import numpy as np
import pandas as pd
import pytest

import learners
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


@pytest.mark.cluster
def test_sweeps_validation_weights_and_dask(sales, run):
    sales.assign(w=np.arange(len(sales)) % 3).to_csv("weighted.csv", index=False)
    flags = "weighted.csv --label price --weight w --validate sales.csv --metrics rmse"
    assert "best flags: --l2 0\n" in run(f"{flags} --sweep l2=0,1").stdout
    assert "--learning_rate" in run(f"{flags} --tune").stdout
    run(f"{flags} --dask local:2 --passes 9 -f m")
    assert learners.load("m").score(sales, sales.price) > 0.9


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("sales.csv -f m", "--label"),
        ("sales.csv --label prize -f m", "did you mean 'price'"),
        ("sales.csv --label price --save_per_pass -f m", "needs --passes"),
        ("sales.csv --label city --binary -f m", "has 3 classes"),
        ("sales.csv --label price -p sales.csv", "input"),
    ],
)
def test_mistakes_are_refused(sales, run, here, flags, cause):
    assert cause in run(flags, status=1).stderr
    assert not (here / "m").exists()


@pytest.mark.parametrize("flags", ["", "-q ab --csv_ns_value a:0.5", "--loss_function quantile"])
def test_vws_own_csv_gives_vws_answers(here, run, flags):
    rng = np.random.default_rng(0)
    columns = {
        "_label": rng.integers(1, 4, 99),
        "_tag": [f"t{row}" for row in range(99)],
        "a|sepal length": rng.normal(size=99).round(2),
        "b|place": rng.choice(["New York", "a:b", "Oslo", "", "3rd", "7", "1, 2"], 99),
        "plain": rng.choice(["x", "y"], 99),
    }
    pd.DataFrame(columns).to_csv("data.csv", index=False)
    vw(f"--csv -d data.csv {flags} -p theirs")
    run(f"--csv -d data.csv {flags} -p ours")
    assert_same_text(*((here / name).read_text() for name in ("ours", "theirs")))


def test_vws_own_csv_takes_the_flags_of_tables(here, run):
    (here / "clean.csv").write_text("_label,town\n1,Łódź\n2,Oslo\n1,Łódź\n")
    (here / "data.csv").write_bytes("_label,town\n1,Łódź\n2,Oslo\n1,Łódź\n3,a,b\n".encode("cp1250"))
    assert "--encoding" in run("--csv data.csv", 1).stderr
    answers = run("--csv data.csv --encoding cp1250 --skip_bad_lines -p -").stdout
    assert answers == run("--csv clean.csv -p -").stdout + "nan\n"


def test_models_of_several_labels_and_of_costs_predict_a_file(here, run):
    frame = pd.DataFrame({"word": list("abc") * 9})
    frame.to_csv("words.csv", index=False)
    learners.MultiLabelClassifier().fit(frame, [["hot", "red"], [], ["red"]] * 9).save("sets")
    assert run("words.csv -t -i sets -p -").stdout == "hot,red\n\nred\n" * 9
    learners.CostSensitiveOneAgainstAll().fit(frame, [[0, 1], [1, 0], [0, 2]] * 9).save("costs")
    assert run("words.csv -t -i costs -p -").stdout == "0\n1\n0\n" * 9
    assert "no probabilities" in run("words.csv -t -i costs --probabilities", 1).stderr
    assert "--label" in run("words.csv -t -i costs --label word", 1).stderr


def test_every_row_is_accounted_for(here, run):
    (here / "data.csv").write_text("x,c,y\n1,a,1\n2,b,\n,,\n3,a\n4,b,4\n5,a,6\nSource: an office\n")
    assert "data.csv:5: the row has 2 cell" in run("data.csv --label y -f m", 1).stderr
    report = run("data.csv --label y --skip_bad_lines -f m").stderr
    assert "7 rows read: 3 learned from, 2 unlabelled, 2 skipped" in report
    result = run("data.csv -t -i m --skip_bad_lines -p -")
    assert [line == "nan" for line in result.stdout.split()] == [0, 0, 0, 1, 0, 0]
    assert "7 rows read: 3 tested, 2 unlabelled, 2 skipped" in result.stderr
    assert "data.csv:5: skipped" in run("data.csv -t -i m --skip_bad_lines --quiet").stderr
    (here / "new.txt").write_text("x,c\n1,a\n,\n\n3,a\n,\n,\n")
    result = run("new.txt -t -i m -p -")
    assert len(result.stdout.split()) == 3 and "new.txt:3: the row is empty" in result.stderr


def test_the_class_na_counts_in_a_test(here, run):
    (here / "data.csv").write_text("x,y\n" + "a,EU\nb,NA\nc,APAC\n" * 9)
    assert "--missing" in run("data.csv --label y -f m", 1).stderr
    run("data.csv --label y --missing= -f m")
    (here / "test.csv").write_text("x,y\na,EU\na,NA\nc,APAC\n")
    assert "accuracy = 0.666667" in run("test.csv -t -i m").stderr
    assert "18 learned from, 9 unlabelled" in run("data.csv --label y --missing NA -f m").stderr
    assert "2 tested, 1 unlabelled" in run("test.csv -t -i m").stderr


def test_the_flags_for_how_a_file_is_written(here, run):
    (here / "data").write_bytes("1 Łódź 1,500 a\n2 Oslo 2,500 b\n".encode("cp1250"))
    flags = "data --encoding cp1250 --csv_no_file_header"
    report = run(f"{flags} --label 4 --ignore 1 --decimal_mark , -f m").stderr
    assert "1  ignored\n2  category\n3  number    mean 2, " in report
    assert run(f"{flags} -t -i m -p -").stdout == "a\nb\n"
    assert "--encoding" in run("data --csv_no_file_header -t -i m", 1).stderr
    named = f"{flags} --csv_header n,town,x,y --label y --ignore n,x -p -"
    assert run(named).stdout == "a\nb\n"


def test_a_model_remembers_its_column_of_weights(here, run):
    (here / "data.csv").write_text("x,w,y\n" + "a,1,1\na,0,9\nb,1,2\nb,1,3\n" * 50)
    run("data.csv --label y --weight w -f m")
    assert "50 with a weight of 0" in run("data.csv -i m -f m").stderr
    assert learners.load("m").predict([{"x": "a"}]) == pytest.approx(1, abs=0.1)


def test_the_loss_that_is_printed_is_named(here, run):
    (here / "data.csv").write_text("x,y\n" + "a,p\nb,q\nc,r\n" * 20)
    assert " h (log loss)" in run("data.csv --label y").stderr
    assert "(error rate)" in run("data.csv --label y --passes 2").stderr


def test_a_failed_output_replaces_no_model(sales, here, run):
    (here / "m").write_text("old")
    assert "No space" in run("sales.csv --label price -f m -p /dev/full", 1).stderr
    assert (here / "m").read_text() == "old"


def test_labels_stay_text_in_a_spreadsheet(here, run):
    labels = ["=1+1", "@a", "-2+3*cos(0)", "+", "-", "-1.5", "a,=1"]
    pd.DataFrame({"x": [*"abcdefg"], "y": labels}).to_csv("data.csv", index=False)
    run("data.csv --label y -p out.csv -f m")
    safe = ["'=1+1", "'@a", "'-2+3*cos(0)", "+", "-", "-1.5", "a,'=1"]
    assert (here / "out.csv").read_text().split() == safe
    assert run("data.csv -t -i m -p -").stdout.split() == labels
    (here / "text").write_text("=A1 |a x\n")
    run("text --oaa 2 --named_labels =A1,=B1 -p out.csv")
    assert (here / "out.csv").read_text().startswith("'=")


def test_a_small_table_imports_no_pandas(sales, leveret):
    pd.DataFrame({"_label": [1], "a": ["x y"], "b": [2]}).to_csv("vw.csv", index=False)
    sales.to_parquet("all.parquet")
    for flags in ("sales.csv --label city -f m", "all.parquet -t -i m -p -", "vw.csv --csv"):
        imports = leveret(*flags.split(), env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        assert "pyarrow" in imports and "pandas" not in imports.replace("pandas_shim", "")
