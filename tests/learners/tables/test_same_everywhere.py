"""A cell's features depend only on that cell and the schema, whatever holds it and is beside it."""

import csv
import datetime
import json
import random
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from features import InputError
from learners import LinearRegressor, LogisticRegression
from learners.cli.table_service import TableService
from learners.options.flags import parse_flags
from tests.learners.tools import in_polars

WORDS = ["good", "bad", "tea", "Żółw", "7", "007", 'a "quote"', "line\nbreak", "so,", "NA"]
OPTIONS = {"categorical": ["shop", "opened", "dose"], "bins": {"size": 4}}
KINDS = {
    **dict.fromkeys(["count", "size", "money"], "number"),
    "is_new": "boolean",
    **dict.fromkeys(["sold", "listed", "zoned"], "date"),
    **dict.fromkeys(["city", "code", "shop", "opened", "dose"], "category"),
    "review": "text",
    **dict.fromkeys(["tags", "ids", "parts"], "features"),
    "place": "vector",
    "unused": "empty",
}


def drawn_rows(seed, count):
    """Rows with every kind of column. Many of their cells could be read in another way."""
    chance = random.Random(seed)
    day_format = ["%d/%m/%Y", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M"][seed % 3]
    amounts = [["2.500", "10,50", "1.000,50", "7"], ["2,500", "10.50", "$1,000.50", "7"]][seed % 2]

    def moment():
        return datetime.datetime(2023, 1, 1) + datetime.timedelta(minutes=chance.randrange(10**6))

    draws = {
        "count": lambda: chance.randrange(2000),
        "size": lambda: round(chance.gauss(50, 5), 3),
        "money": lambda: chance.choice([*amounts, "?"]),
        "is_new": lambda: chance.random() < 0.5,
        "sold": moment,
        "listed": lambda: moment().strftime(day_format),
        "zoned": lambda: moment().isoformat() + chance.choice(["+01:00", "-07:00", ".25Z"]),
        "city": lambda: chance.choice(["Łódź", "San Remo", "a;b", "-"]),
        "code": lambda: chance.choice(["007", "7", "07", "A1"]),
        "shop": lambda: chance.choice([200, 200 + 2**32, -1]),
        "opened": lambda: datetime.datetime(2020, 1, chance.randint(1, 3)),
        "dose": lambda: chance.choice([0.1, 0.25, 3.0]),
        "review": lambda: " ".join(chance.choices(WORDS, k=6)),
        "tags": lambda: chance.sample(["red", "big", "old"], chance.randint(0, 2)),
        "ids": lambda: chance.sample(range(6), chance.randint(1, 3)),
        "parts": lambda: {"legs": chance.randint(1, 4), "wood": chance.choice(["oak", None])},
        "place": lambda: [round(chance.random(), 2), float(chance.randrange(3))],
        "unused": lambda: None,
    }
    return [
        {name: None if chance.random() < 0.1 else draw() for name, draw in draws.items()}
        for _ in range(count)
    ]


def write_csv(path, rows, seed):
    separator, blank = [(",", ""), (";", "NA"), ("\t", "null")][seed % 3]

    def cell(value):
        is_nested = isinstance(value, (list, dict))
        return blank if value is None else json.dumps(value) if is_nested else value

    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerows([[*KINDS], *([cell(row[name]) for name in KINDS] for row in rows)])
    return path


def containers(rows, schema, folder, seed):
    arrow = pa.Table.from_pylist(rows, schema)
    pq.write_table(arrow, parquet := folder / "rows.parquet", row_group_size=7)
    yield "dicts", rows
    yield "Arrow", arrow
    yield "pandas", pd.DataFrame(rows)
    yield "pandas from Arrow", arrow.to_pandas()
    yield from in_polars(lambda pl: ("polars", pl.from_arrow(arrow)))
    yield "Parquet", parquet
    yield "CSV", write_csv(folder / "rows.csv", rows, seed)


@pytest.mark.parametrize("seed", range(6))
def test_every_container_and_every_order_gives_the_same_answers(seed, here, small_parts):
    training, rows = drawn_rows(seed, 150), drawn_rows(seed + 6, 30)
    schema, labels = pa.Table.from_pylist(training).schema, np.random.default_rng(seed).random(150)
    *typed, _csv = containers(training, schema, here, seed)
    _, fitted_on = typed[seed % len(typed)]
    # One fast pass leaves every feature a weight of its own, so any misreading shows.
    model = LinearRegressor(passes=1, **OPTIONS).fit(fitted_on, labels)
    assert model.schema_.kinds() == KINDS
    expected, order = model.predict(rows), random.Random(seed).sample(range(30), 30)
    assert len({*expected}) == len(rows)
    for chosen in (range(30), order, order[:9], *([row] for row in range(6))):
        for name, held in containers([rows[row] for row in chosen], schema, here, seed):
            np.testing.assert_array_equal(model.predict(held), expected[[*chosen]], name)

    model.save("model")
    daemon = TableService(parse_flags(["-i", "model", "-t", "--daemon"]))
    requests = [json.dumps(row, default=str).encode() + b"\n" for row in rows]
    together = daemon.answer(b"".join(requests))
    assert b"".join(map(daemon.answer, requests)) == together
    np.testing.assert_allclose(np.array(together.split(), float), expected, atol=1e-6)


def test_the_short_cut_for_one_dict_agrees_with_a_batch():
    flat = [name for name, kind in KINDS.items() if kind not in ("features", "vector")]
    rows = [{name: row[name] for name in flat} for row in drawn_rows(0, 200)]
    for row in rows:  # The short cut declines what needs converting.
        del row["money"], row["listed"]
    model = LinearRegressor(passes=1, missing=["NA", "-"]).fit(rows, np.arange(200) % 7)
    np.testing.assert_array_equal([model.predict([row])[0] for row in rows], model.predict(rows))


def test_the_schema_stores_the_decimal_mark(here):
    (here / "train.tsv").write_text("x\ty\n1.000,50\t1000,5\n2.000,50\t2000,5\n")
    model = LinearRegressor().fit("train.tsv", "y")
    for text in ("x\n2.500\n", "x\n2.500\n10,50\n"):
        (here / "new.tsv").write_text(text)
        assert model.predict("new.tsv")[0] == pytest.approx(2500, abs=2)
    answers = model.predict([{"x": "2.500"}, {"x": 2.125}])
    assert answers == pytest.approx([2500, 2.125], abs=2)
    # Beside a decimal point it may well be 2.5, so it gets no answer at all.
    with pytest.raises(InputError, match="row 0, column 'x'.*--decimal_mark"):
        model.predict([{"x": "2.500"}, {"x": "10.5"}])
    answers = model.set_params(decimal_mark=".").predict([{"x": "2.500"}, {"x": "10.5"}])
    assert answers == pytest.approx([2.5, 10.5], abs=2)


def parts_of(model, value):
    return {name for name, _ in model.explain({"at": value})}


def test_a_date_whose_order_training_did_not_settle_has_one_reading_or_none():
    model = LinearRegressor().fit([{"at": f"2024-0{month}-01"} for month in (1, 2, 3)], [1, 2, 3])
    for others in ([], [{"at": "13/03/2024"}], [{"at": "03/13/2024"}]):
        with pytest.raises(InputError, match="'02/03/2024' may have the day.*--date_order"):
            model.predict([{"at": "02/03/2024"}, *others])
    assert {"at^March", "at^day 13"} <= parts_of(model, "13/03/2024")
    assert {"at^February", "at^day 3"} <= parts_of(model.set_params(date_order="mdy"), "02/03/2024")


def test_each_datetime_keeps_its_own_clock():
    def at(hour, offset=None):
        zone = offset and datetime.timezone(datetime.timedelta(hours=offset))
        return {"at": datetime.datetime(2024, 1, 1, hour, tzinfo=zone)}

    model = LinearRegressor().fit([*map(at, range(24))], np.arange(24) ** 2)
    for first in (at(3, 1), at(3), {"at": datetime.date(2024, 1, 1)}):
        answers = model.predict([first, at(9, 2), at(9)])
        assert answers[1] == answers[2] == model.predict([at(9)])[0] == pytest.approx(81, abs=10)


IDS = [uuid.UUID(int=number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128) for number in (1, 2, 3)]
DAYS = np.array(["2024-01-01", "2024-01-02", "2024-01-02T10:30"], "datetime64[us]")
CATEGORIES = {
    "dates": DAYS,
    "days": [datetime.date(2024, 1, day) for day in (1, 2, 3)],
    "float32": np.float32([0.1, 0.7, 2]),
    "decimals": [Decimal("1.5"), Decimal("2.25"), Decimal(3)],
    "quarters": pd.period_range("2020-01", periods=3, freq="Q"),
    "months": pd.period_range("2020-01", periods=3, freq="M"),
    "intervals": pd.interval_range(0, 3),
    "uuids": IDS,
}


@pytest.mark.parametrize("name", CATEGORIES)
def test_a_category_is_the_same_in_every_container(name, here):
    frame = pd.DataFrame({"c": CATEGORIES[name]})
    frame.to_csv("rows.csv", index=False)
    stored = frame.assign(c=[value.bytes for value in IDS]) if name == "uuids" else frame
    stored.to_parquet("rows.parquet")
    forms = [frame, frame.to_dict("records"), "rows.parquet", pd.read_parquet("rows.parquet")]
    forms += [pq.read_table("rows.parquet"), *in_polars(lambda pl: pl.read_parquet("rows.parquet"))]
    forms += [frame.astype("datetime64[ns]")] if name == "dates" else []
    for training in forms:
        model = LinearRegressor(categorical=["c"]).fit(training, [1, 5, 9])
        for rows in (*forms, "rows.csv"):
            assert model.predict(rows).round().tolist() == [1, 5, 9]
        assert model.predict(frame.to_dict("records")[:1]).round() == [1]


def test_categories_that_look_alike_have_their_own_weights():
    codes = ["007", "7", "07", "1", str(1 + 2**32), str(1 + 2**22)]
    model = LinearRegressor(categorical=["c"]).fit([{"c": code} for code in codes], range(6))
    assert model.predict([{"c": code} for code in codes]).round().tolist() == [*range(6)]
    assert len({*model.predict([{"c": 7}, {"c": 7.0}, {"c": "7"}])}) == 1


def test_a_list_of_whole_numbers_is_what_the_schema_says(here):
    for lists, kind in (([[1], [2, 3], [3, None], None], "features"), ([[1, 0], [0, 2]], "vector")):
        of_type = pa.list_(pa.int64(), 2 if kind == "vector" else -1)
        pq.write_table(pa.table({"ids": pa.array(lists, of_type)}), "rows.parquet")
        for training in ("rows.parquet", frame := pd.read_parquet("rows.parquet")):
            model = LinearRegressor().fit(training, np.arange(len(lists)) ** 2)
            assert model.schema_.kinds() == {"ids": kind}
            np.testing.assert_array_equal(model.predict(frame), model.predict("rows.parquet"))


def test_a_saved_index_is_left_out_in_every_container(here):
    frame = pd.DataFrame({"x": [3, 1, 2, 5], "y": [0, 0, 1, 1]}, index=[1, 2, 8, 9])
    frame.to_parquet("rows.parquet")
    frame.to_csv("rows.csv")
    forms = [
        pq.read_table("rows.parquet"),
        *in_polars(lambda pl: pl.read_parquet("rows.parquet")),
        "rows.parquet",
    ]
    for rows in (
        *forms,
        "rows.csv",
        pd.read_csv("rows.csv"),
        *in_polars(lambda pl: pl.read_csv("rows.csv")),
    ):
        assert LogisticRegression().fit(rows, "y").schema_.names == ["x"]


@pytest.mark.parametrize(
    "series", [*in_polars(lambda pl: pl.Series), pd.Series, pa.array, list, np.array]
)
def test_a_null_label_is_no_class(series):
    rows = [{"x": word} for word in "abc"]
    for X in (rows, [[word] for word in "abc"]):
        model = LogisticRegression().fit(X, series(["a", "b", None]))
        assert model.classes_.tolist() == ["a", "b"]
        assert model.score(X, series(["a", "b", None])) == 1
        assert LogisticRegression().fit(X, series([1, 2, None])).classes_.tolist() == [1, 2]
    assert model.fit(rows, series(["a", "b", None])).row_counts_[:3] == (3, 2, 1)
    if series is not np.array:
        model = LinearRegressor().fit(rows, series([1.0, 3.0, None]))
        assert model.predict(rows).round().tolist() == [1, 3, 2]


def test_sparks_last_day_is_that_day(here):
    days = pa.array([datetime.datetime(9999, 12, 31), datetime.datetime(2024, 3, 1)])
    pq.write_table(pa.table({"at": days}), "rows.parquet", use_deprecated_int96_timestamps=True)
    model = LinearRegressor().fit("rows.parquet", [1, 0])
    assert {"at^December", "at^day 31"} <= {name for name, _ in model.top_features(99)}
    np.testing.assert_array_equal(
        model.predict("rows.parquet"), model.predict(pa.table({"at": days}))
    )
