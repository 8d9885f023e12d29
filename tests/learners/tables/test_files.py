"""Files as people and programs save them: every row is read, or is accounted for."""

import csv
import io
import random
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import learners
from features import InputError
from features.tables.cells import plain_numbers
from features.tables.formats import open_source
from features.tables.options import TableOptions
from learners import LinearRegressor, LogisticRegression
from tests.learners.tools import in_polars

pytestmark = pytest.mark.filterwarnings("ignore:.* rows read", "ignore:.* left out")


@pytest.fixture
def saved(here):
    def save(text, encoding="utf-8"):
        (here / "data.csv").write_bytes(text.encode(encoding, "surrogateescape"))
        return "data.csv"

    return save


def cells_in(path, label="y", **options):
    """The names, and the rows with their lines."""
    table = open_source(path, TableOptions.of(options), label=label).whole()
    columns = [[cell or "" for cell in table.cells(name).to_pylist()] for name in table.names]
    return table.names, dict(zip(table.positions.tolist(), map(list, zip(*columns))))


CLEAN = "when,size,city,price\n" + "".join(
    f"2024-01-{day:02},{day * 101.5},{'aó'[day % 2]},{day**2}.5\n" for day in range(1, 29)
)
HEADER, _, BODY = CLEAN.partition("\n")
DECIMAL_COMMAS = CLEAN.replace(",", ";").replace(".", ",")
DAY_FIRST = "".join(f"{row[8:10]}/01/2024{row[10:]}" for row in BODY.splitlines(True))
SAVED = {
    "semicolons and decimal commas": (DECIMAL_COMMAS, {}),
    "thousands": (DECIMAL_COMMAS.replace("1015,0", "1.015"), {"decimal_mark": ","}),
    "spaced thousands": (DECIMAL_COMMAS.replace("1015,0", "1\xa0015"), {}),
    "a BOM and CRLF": ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
    "carriage returns": (CLEAN.replace("\n", "\r") + "\x1a", {}),
    "blank lines": (CLEAN.replace(".5\n", ".5\n\n  \n") + ",,,\n" * 500, {}),
    "a title": ('Sales and price,,,\n"Q1, 2024"\n,,,\n' + CLEAN, {}),
    "a separator named": ("sep=|\n" + CLEAN.replace(",", "|"), {}),
    "capitals and spaces": (f"{HEADER.upper()}\n{BODY}".replace(",", " , "), {}),
    "quotes after spaces": (CLEAN.replace(",a,", ', "a",'), {}),
    "aligned with spaces": (" " + CLEAN.replace(",", "   ").replace("\n", " \n "), {}),
    "the day first": (f"{HEADER}\n{DAY_FIRST}", {"date_order": "dmy"}),
    "money": (CLEAN.replace("1015.0", '"$1,015.00"').replace("203.0", "CHF 203"), {}),
    "last separators": (f"{HEADER}\n" + BODY.replace("\n", ",\n"), {}),
    "a last separator in the header": (f"{HEADER},\n{BODY}", {}),
    "R's row names": (f'{HEADER}\n"r",' + BODY.replace("\n", '\n"r",')[:-4], {}),
    "a source": (CLEAN + "\nSource: an office, 2024\n* estimated\n", {}),
    "a padded source": (CLEAN + ",,,\nSource: an office,,,\n", {}),
    "totals": (CLEAN + "Total,41209,,7728\n", {}),
    "totals without a name": (CLEAN + ",41209,,7728\n", {}),
    "two files joined": (CLEAN.replace("2024-01-15", f"{HEADER}\n2024-01-15"), {}),
    "no header": (BODY, {"csv_no_file_header": True, "csv_header": HEADER.split(",")}),
    "cp1252": (CLEAN, {"encoding": "cp1252"}),
    "utf-16": (CLEAN.replace(",", "\t"), {"encoding": "utf-16"}),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_file_gives_the_clean_files_result(here, saved, name):
    (here / "clean.csv").write_text(CLEAN, "utf-8")
    clean, (text, options) = LinearRegressor().fit("clean.csv", "price"), SAVED[name]
    path, expected = saved(text, options.get("encoding", "utf-8")), clean.predict("clean.csv")
    # The decimal mark and the order of dates are needed only where the model has others.
    needed = {key: options[key] for key in options.keys() - {"decimal_mark", "date_order"}}
    model = LinearRegressor(**needed).fit(path, "price")
    assert model.row_counts_.learned == 28
    np.testing.assert_array_equal(model.predict(path), expected)
    np.testing.assert_array_equal(clean.set_params(**options).predict(path), expected)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("304.5", "3o4.5", "5: column 'size': '3o4.5' is not a number.*--missing"),
        ("304.5", "10 11", "5: column 'size': '10 11' is not a number"),
        (",304.5", "", "5: the row has 3 cell.*--skip_bad_lines"),
        (",9.5", ",9.5,7", "5: the row has 5 cell"),
        (",9.5", ',"9.5', "5: .*a quote is not closed"),
        ("01-03", "02-30", "5: column 'when'"),
        ("304.5", "inf", "5: column 'size': infinity"),
    ],
)
def test_a_bad_row_is_refused_by_its_line_or_is_skipped(saved, old, new, cause):
    path = saved("\n" + CLEAN.replace(old, new, 1))
    with pytest.raises(InputError, match=f"data.csv:{cause}"):
        LinearRegressor().fit(path, "price")
    with pytest.warns(UserWarning, match="27 learned from, 0 unlabelled, 1 skipped\ndata.csv:5: "):
        model = LinearRegressor(skip_bad_lines=True).fit(path, "price")
    without = "".join(line for line in CLEAN.splitlines(True) if "01-03" not in line)
    expected = LinearRegressor().fit(saved(without), "price").predict("data.csv")
    np.testing.assert_array_equal(model.predict("data.csv"), expected)


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        ("town,y\nKraków,1", "cp1252", "csv:2: it is not UTF-8 text: give its --encoding"),
        ("town,y\nKraków,1", "utf-16", "csv:1: it is not UTF-8 text: give its --encoding"),
        ("name,y\nann,1\nJosé, Jr,2", "cp1252", "csv:3: it is not UTF-8"),
        ('x,y\n"1,231",a\n"1,233",b', "ascii", "csv:2: column 'x'.*thousands: give --decimal_mark"),
        ("x;y\n1.231;a\n1.233;b", "ascii", "csv:2: column 'x'.*thousands: give --decimal_mark"),
        ("x,y\n01/02/2024,a\n03/02/2024,b", "ascii", "csv:2: column 'x'.*give --date_order"),
        ("1.5,2.5,a\n3.5,0.5,b", "ascii", "csv:1: .*--csv_no_file_header"),
        ("1.5,2.5,y\n3.5,0.5,n", "ascii", "csv:1: .*--csv_no_file_header"),
        ("red,big,y\nred,old,n\nblue,big,y", "ascii", "csv:1: .*--csv_no_file_header"),
        ("red,big\nblue,old", "ascii", "no column 'y'.*--csv_no_file_header"),
        ("y,x,y\na,1,a\nb,2,b", "ascii", "two columns are named 'y'"),
        ("x,z,y\n1,2,a\n3,4,b\n5,6", "ascii", "csv:4: the row has 2 cell"),
        ('y,t\np,"good\nn,bad\np,12"\nn,bad', "ascii", "csv:2: a quote is not closed"),
        ("x,y\n", "ascii", "no rows"),
        ("x,y\n1,\n2,\n", "ascii", "no row has a label"),
        ("\n\n", "ascii", "the file is empty"),
        ("PK\3\4", "ascii", "workbook"),
        ("PAR1\x15\0\0", "ascii", "damaged"),
    ],
)
def test_a_refusal_names_the_cause_and_the_remedy(saved, text, encoding, cause):
    with pytest.raises(InputError, match=cause):
        LogisticRegression().fit(saved(text, encoding), "y")


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("note,x,note,y\na,1,b,2", ["note", "x", "note.1", "y"], {2: ["a", "1", "b", "2"]}),
        ('"net\nprice",y\n1,2', ["net price", "y"], {3: ["1", "2"]}),
        ("x,y,z\n1,2,\n3,4", ["x", "y", "z"], {2: ["1", "2", ""], 3: ["3", "4", ""]}),
        ("PAR1,y\n1,2", ["PAR1", "y"], {2: ["1", "2"]}),
        ("net, in euros;y\n1,5;1\n", ["net, in euros", "y"], {2: ["1,5", "1"]}),
        ("2019,2020,y\n1,2,a\n3,4,b", ["2019", "2020", "y"], {2: [*"12a"], 3: [*"34b"]}),
        ('t y\n"a b"\t1\n', ["t", "y"], {2: ["a b", "1"]}),
        ('t,y\n"a \\"b\\", c",1\n', ["t", "y"], {2: ['a "b", c', "1"]}),
        ('t,y\n5",1\n"a\nb",2\n\nc,3', [*"ty"], {2: ['5"', "1"], 3: ["a\nb", "2"], 6: [*"c3"]}),
        ("t,y\na,1\nb,2\nTotal,7", [*"ty"], {2: [*"a1"], 3: [*"b2"], 4: ["Total", "7"]}),
    ],
)
def test_odd_but_sound_files_are_read(saved, text, names, rows):
    assert cells_in(saved(text)) == (names, rows)


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("third", ['"good jam', "good jam", '"good" jam', '"good jam"'])
def test_a_stray_quote_swallows_no_row(saved, separator, third):
    text = f'y\tt\np\t"good tea\nn\tbad jam\np\t{third}\nn\tbad tea'.replace("\t", separator)
    _, rows = cells_in(saved(text))
    assert {line: row[0] for line, row in rows.items()} == dict(zip(range(2, 6), "pnpn"))


def test_two_stray_quotes_among_tabs_are_not_one_cell(saved):
    assert [*cells_in(saved('y\tt\np\t"good tea\nn\tbad jam"\np\tjam'))[1]] == [2, 3, 4]


@pytest.mark.parametrize("seed", range(12))
def test_any_table_that_python_writes_is_read_back_across_blocks(saved, small_parts, seed):
    chance, text = random.Random(seed), io.StringIO()
    separator, pieces = ",;\t"[seed % 3], ["a", "é", " b", '"', ",", ";", "\n", "\n\n", "12"]
    quoting = csv.QUOTE_ALL if seed % 2 else csv.QUOTE_MINIMAL
    writer, rows = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n"), {}
    writer.writerow("xyz")
    for _ in range(400):
        row = ["".join(chance.choices(pieces, k=chance.choice([0, 1, 2, 30]))) for _ in "xy"]
        rows[text.getvalue().count("\n") + 1] = row = [*row, "z"]
        writer.writerow(row)
        text.write("\n" * (chance.random() < 0.05))
    assert cells_in(saved(text.getvalue())) == ([*"xyz"], rows)


def test_a_row_past_the_limit_is_refused(saved, small_parts, monkeypatch):
    monkeypatch.setattr("features.tables.csv_file.MAX_ROW_BYTES", 3000)
    with pytest.raises(InputError, match="csv:302: the row is past the limit"):
        cells_in(saved("x,y\n" + "1,2\n" * 300 + "a" * 9000 + ",1\n"))
    assert len(cells_in(saved('x,y\n1,"a\n' + "1,2\n" * 5000))[1]) == 5001


def test_columns_without_a_header_are_numbered(saved):
    model = LogisticRegression(csv_no_file_header=True).fit(saved("a,1.5,2\nb,3.5,0\n"), "1")
    assert model.schema_.names == ["2", "3"]
    assert model.predict(saved("3.5,0\n1.5,2\n")).tolist() == ["b", "a"]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1", "?", "-", ".", "#DIV/0!", "n/a", "3"], [1, 3]),
        (['"0,50 zł"', '"1 200,50 zł"'], [0.5, 1200.5]),
        (["CHF 12", "CHF 1'200", "-€3", "(4)", "50%"], [12, 1200, -3, -4, 0.5]),
        (["$(9.50)", "5.5-", "$50.50"], [-9.5, -5.5, 50.5]),
        (['"€ 5,-"', '"1.200,- €"', '"0,5"'], [5, 1200, 0.5]),
        (["500", '"1,048"'], [500, 1048]),
        (['"12,34,567"', "1e3"], [1234567, 1000]),
    ],
)
def test_numbers_as_people_write_them(saved, cells, numbers):
    path = saved("x,y\n" + "".join(f"{cell},{row}.5\n" for row, cell in enumerate(cells)))
    for rows in (path, pd.read_csv(path)):
        scaling = LinearRegressor().fit(rows, "y").schema_.scaling
        assert (scaling.weight, scaling.mean) == (len(numbers), pytest.approx(np.mean(numbers)))


@pytest.mark.parametrize(
    "cell",
    [
        *("1/6/2023, 10:00 PM", "1/6/23 10:00:00\u202fpm", "Fri, 06 Jan 2023 22:00:00 GMT"),
        *("January 6, 2023 at 10:00 p.m.", "6-Jan-23 22:00", "2023/1/6T22:00:00.5+0200"),
        *("2023-01-06 22:00:00 CET", "01.06.23 22:00", "1. 6. 2023 22:00", "2023-01-06T22"),
    ],
)
def test_dates_as_people_write_them(saved, cell):
    model = LinearRegressor().fit(saved(f'at,y\n"{cell}",1\n12/31/2022,2\n'), "y")
    parts = {name for name, _ in model.explain({"at": cell})}
    assert {"at^January", "at^day 6", "at^Friday", "at^hour 22"} <= parts


@pytest.mark.parametrize("digits", [3, 9, 10, 17])
def test_long_columns_of_decimals_are_read_exactly(digits):
    rng = np.random.default_rng(digits)
    wholes, points = rng.integers(10**digits, size=3000), rng.integers(digits + 1, size=3000)
    cells = [f"{whole:0{digits}}" for whole in wholes]
    cells = [f"{'-' * (at % 2)}{cell[:at]}.{cell[at:]}" for cell, at in zip(cells, points)]
    numbers = plain_numbers(pa.array([None, *cells]))
    np.testing.assert_array_equal(numbers, [np.nan, *map(float, cells)])
    assert all(plain_numbers(pa.array([*cells, odd])) is None for odd in ("-", ".", "1.2.3", "1-"))


def test_missing_names_other_marks(saved):
    path = saved("x,c,y\n1,a,1\n-999,none,2\nunknown,b,3\n3,NA,4\n")
    model = LinearRegressor(missing=[-999, "unknown", "none"]).fit(path, "y")
    assert model.schema_.scaling.mean[0] == 2
    for row in ({"x": -999.0, "c": "none"}, {"x": "unknown", "c": None}):
        assert model.predict([row]) == model.predict([{"x": None, "c": None}])
    assert "c^NA" in dict(model.explain({"x": 1, "c": "NA"}))


@pytest.mark.parametrize(
    ("rows", "missing", "classes", "unlabelled"),
    [
        ('1,EU\n2,"NA"\n3,APAC', None, ["APAC", "EU", "NA"], 0),
        ('1,"EU"\n2,"NA"\nNA,NA', None, ["EU", "NA"], 1),
        ("1,EU\nNA,NA\n3,APAC", None, ["APAC", "EU"], 1),
        ("1,EU\n?,?\n3,APAC", None, ["APAC", "EU"], 1),
        ("1,EU\n2,NA\n3,APAC", ["NA"], ["APAC", "EU"], 1),
        ("1,EU\n2,NA\n3,APAC", [], ["APAC", "EU", "NA"], 0),
        ("1,0\n2,NA\n3,1", None, [0, 1], 1),
        ("1,+\n2,-\n3,None", None, ["+", "-", "None"], 0),
    ],
)
def test_na_is_a_class_or_no_label_as_the_file_shows(saved, rows, missing, classes, unlabelled):
    model = LogisticRegression(missing=missing).fit(saved(f"x,y\n{rows}"), "y")
    assert (model.classes_.tolist(), model.row_counts_.unlabelled) == (classes, unlabelled)


@pytest.mark.parametrize("mark", ["NA", "null", "N/A"])
def test_a_label_that_may_be_a_class_is_refused(saved, mark):
    with pytest.raises(InputError, match=f"csv:3: .*--missing {mark} if .* --missing '' if"):
        LogisticRegression().fit(saved(f"x,y\n1,EU\n2,{mark}\n3,APAC"), "y")


@pytest.mark.parametrize("name", ["id", "PassengerId", "user_id", "Row"])
def test_an_identifier_is_left_out_and_years_are_not(name):
    frame = pd.DataFrame({name: range(40), "year": range(1980, 2020), "shop_id": [1, 2] * 20})
    model = LogisticRegression(ignore=["YEAR"]).fit(frame, np.arange(40) < 20)
    assert [*model.schema_.kinds().values()] == ["identifier", "ignored", "number"]
    assert "ignored" in str(model.schema_).splitlines()[0]
    np.testing.assert_array_equal(model.predict(frame[["shop_id"]]), model.predict(frame))
    assert LinearRegressor().fit(frame, frame.year * 2).score(frame, frame.year * 2) > 0.999
    assert LinearRegressor(categorical=name).fit(frame, "year").schema_.kinds()[name] == "category"


def test_a_dates_trend_stays_level_outside_training():
    hours = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(72), "h")
    model = LinearRegressor().fit(pd.DataFrame({"at": hours}), np.arange(72))

    def trend(day):
        return dict(model.explain({"at": day}))["at"]

    assert trend("2024-02-03") == trend("2024-01-03 23:00") > trend("2024-01-03") > 0
    assert trend("2020-01-01") == trend("2024-01-01") < 0
    model.partial_fit([{"at": "2024-01-05"}], [96])
    assert trend("2024-02-03") == trend("2024-01-05") > trend("2024-01-04")


NESTED = {
    "words": pa.array([["a"], ["b", None]]),
    "map": pa.array([[("a", 1.0)], [("b", 2.0)]], pa.map_(pa.string(), pa.float64())),
    "struct": pa.array([{"wood": "oak", "size": {"inch": 2}}, {"wood": None, "size": None}]),
    "lists": pa.array([[["a"], ["b"]], [["c"]]]),
    "records": pa.array([[{"item": "tea", "count": 1}], []]),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(8).reshape(2, 2, 2)),
}


@pytest.mark.parametrize("name", NESTED)
def test_nested_parquet_is_read_and_decimal_classes_are_saved(here, name):
    labels = [Decimal("1.5"), Decimal(2)]
    pq.write_table(pa.table({"x": NESTED[name], "y": labels}), "rows.parquet")
    LogisticRegression().fit("rows.parquet", "y").save("model")
    model = learners.load("model")
    assert model.predict("rows.parquet").tolist() == [1.5, 2]
    expected = model.decision_function("rows.parquet")
    for rows in (
        pd.read_parquet("rows.parquet"),
        *in_polars(lambda pl: pl.read_parquet("rows.parquet")),
    ):
        np.testing.assert_array_equal(model.decision_function(rows), expected)


def signs(count):
    x = np.random.default_rng(0).normal(size=count)
    return pd.DataFrame({"x": 2000 + x, "y": np.where(x > 0, "up", "down")}, range(1, count + 1))


@pytest.mark.parametrize("streams", [False, True])
def test_folders_and_lazy_frames_are_read_a_part_at_a_time(here, request, streams):
    request.getfixturevalue("streaming" if streams else "small_parts")
    frame = signs(3000)
    dd.from_pandas(frame, 3).to_parquet("folder")
    frame.to_parquet("by class", partition_cols=["y"])
    for rows in (
        "folder",
        "by class",
        dd.from_pandas(frame, 3),
        *in_polars(lambda pl: pl.from_pandas(frame).lazy()),
    ):
        model = LogisticRegression().fit(rows, "y")
        assert (model.schema_.names, model.row_counts_.learned) == (["x"], 3000)
        assert bool(model.best_params_) != streams and model.score(frame, frame.y) > 0.95
        assert sorted(model.predict(rows)) == sorted(model.predict(frame))
    rows = dd.from_pandas(frame, 3)
    assert LogisticRegression().fit(rows[["x"]], rows["y"]).score(frame, frame.y) > 0.95


@pytest.mark.parametrize("surprise", ["none", "class", "scale", "column", "labels"])
def test_a_file_that_streams_is_not_judged_by_its_first_rows(here, streaming, surprise):
    rng, is_late = np.random.default_rng(0), np.arange(9000) > 300
    x = rng.normal(size=9000)
    y = np.where(x > 0, "up", np.where(is_late & (x < -1) & (surprise == "class"), "far", "down"))
    x = {"scale": x * is_late, "column": np.where(is_late, x, np.nan)}.get(surprise, x)
    frame = pd.DataFrame({"x": 2000 + x, "y": np.where(is_late | (surprise != "labels"), y, "")})
    frame.to_csv("data.csv", index=False)
    model = LogisticRegression().fit("data.csv", "y")
    assert len(model.history_) == 1 and {*model.classes_} == {*y}
    assert model.row_counts_[:3] == (9000, (frame.y != "").sum(), (frame.y == "").sum())
    assert model.score(frame[is_late], y[is_late]) > 0.9


def test_a_stream_finds_one_rare_class_and_one_rare_value_and_skips_bad_rows(here, streaming):
    frame = signs(5000).assign(rare=None).astype(object)
    frame.loc[1234, "y"], frame.loc[2345, "rare"], frame.loc[3456, "x"] = "odd", "here", "oops"
    frame.to_csv("data.csv", index=False)
    model = LogisticRegression(skip_bad_lines=True).fit("data.csv", "y")
    assert model.classes_.tolist() == ["down", "odd", "up"]
    assert model.schema_.kinds() == {"x": "number", "rare": "category"}
    assert (model.row_counts_.learned, model.row_counts_.skipped) == (4999, 1)


@pytest.mark.parametrize("streams", [False, True])
def test_a_file_sorted_by_its_classes_is_learned_as_a_shuffled_one(here, request, streams):
    request.getfixturevalue("streaming" if streams else "small_parts")
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=9000)
    frame = pd.DataFrame(np.eye(3)[y] * 2 + rng.normal(size=(9000, 3)), columns=[*"abc"])
    scores = []
    for rows in (frame.assign(y=y), frame.assign(y=y).sort_values("y")):
        rows.to_csv("data.csv", index=False)
        scores.append(LogisticRegression().partial_fit("data.csv", "y").score(frame, y))
    assert scores[1] == pytest.approx(scores[0], abs=0.01) and scores[0] > 0.85


@pytest.mark.parametrize(
    "text",
    [
        "text\nsee you\nwin cash\nsend me a text\n",
        "text\nsee you\nwin cash\nhello, text\n",
        "id,text\n0,see you\n1,is this text spam\n2,win\n",
        ",,text,spam\n0,0,hi you,ham\n0,1,win cash,spam\n0,2,bye,ham\n",
        "text,spam\nwin cash,spam\nsee you,ham\nNote: call me,\n",
        'spam\ttext\nham\t"good tea\n\nspam\tbad jam\nham\tgood jam"\n',
        "text | spam\nsee you | ham\nwin | spam\nbye | ham\n",
        "n,text\n1,Action|Drama\n2,a\n3,b\n",
    ],
)
def test_every_row_to_predict_gets_an_answer(saved, text):
    rows = [{"text": "see you", "spam": "ham"}, {"text": "win cash", "spam": "spam"}]
    assert len(LogisticRegression().fit(rows, "spam").predict(saved(text))) == 3


@pytest.mark.parametrize("ending", [",15\n", "Total,15\nAverage,3\n", "Total,99\n"])
def test_a_row_that_only_may_be_totals_is_kept_and_named(saved, ending):
    path = saved("region,y\n" + "".join(f"r{size},{size}\n" for size in range(1, 6)) + ending)
    with pytest.warns(UserWarning, match="0 skipped\ndata.csv:7: kept as data"):
        LinearRegressor().fit(path, "y")


def test_bars_in_cells_make_neither_vw_text_nor_a_separator(saved):
    for separator in ",\t":
        path = saved(
            "".join(f"{x},Action|Drama,{2 * x}\n" for x in range(30)).replace(",", separator)
        )
        model = LinearRegressor(csv_no_file_header=True).fit(path, "3")
        np.testing.assert_allclose(model.predict(path), range(0, 60, 2), atol=0.01)


@pytest.mark.parametrize(
    "labels", [["?"] * 300 + ["0", "1"] * 300, ["1", "-"] * 300 + ["a"] * 300, [*"12a"] * 300]
)
def test_a_stream_has_the_classes_of_the_same_rows_in_memory(saved, request, labels):
    path = saved("x,y\n" + "".join(f"{row % 7},{label}\n" for row, label in enumerate(labels)))
    whole = LogisticRegression().fit(path, "y")
    request.getfixturevalue("streaming")
    streamed = LogisticRegression().fit(path, "y")
    assert streamed.classes_.tolist() == whole.classes_.tolist()
    assert streamed.row_counts_ == whole.row_counts_


@pytest.mark.parametrize(
    "cells",
    [
        [{"v": [1.0, 2.0], "k": "a"}, {"v": [3.0, 0.5], "k": "b"}],
        [[1, None], [2, 3]],
        [1e-5, 2.5e-8],
    ],
)
def test_pandas_gives_the_answers_of_the_file_that_it_read_or_wrote(here, cells):
    pq.write_table(pa.table({"c": cells * 9, "y": [1.0, 5.0] * 9}), path := "data.parquet")
    frame, is_nested = pd.read_parquet(path), not isinstance(cells[0], float)
    if not is_nested:
        frame.to_csv(path := "data.csv")
    model = LinearRegressor(categorical=() if is_nested else "c").fit(path, "y")
    np.testing.assert_allclose(model.predict(frame), frame.y, atol=0.01)


def test_no_output_may_go_into_a_folder_of_input(here, leveret):
    (here / "parts").mkdir()
    pq.write_table(pa.table({"x": [1, 2], "y": [3, 5]}), "parts/a.parquet")
    assert "input" in leveret("parts", "--label", "y", "-f", "parts/a.parquet", status=1).stderr
