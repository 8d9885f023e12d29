"""The command's flags on a table, which are the same flags as on VW text."""

import numpy as np
import pandas as pd
import pytest

import learners
from features import InputError
from learners.cli.table_service import TableService
from learners.options.flags import parse_flags
from learners.options.table import Options
from tests.learners.tools import ours, vw


@pytest.fixture
def flats(here):
    random, count = np.random.default_rng(0), 400
    frame = pd.DataFrame(
        {"area": random.uniform(30, 120, count).round(1), "town": random.choice([*"ABC"], count)}
    )
    premium = frame.town.map({"A": 0, "B": 50, "C": -80})
    frame["price"] = (1000 + 4 * frame.area + premium + random.normal(size=count)).round(2)
    frame.to_csv("flats.csv", index=False)
    kinds = np.array(["low", "mid", "high"])[np.digitize(frame.price, [1230, 1360])]
    frame.drop(columns="price").assign(kind=kinds).to_csv("kinds.csv", index=False)
    return frame


def named_weights(path):
    with open(path) as file:
        cells = [line.split()[0].split(":") for line in file if line.count(":") == 2]
    return {name: float(weight) for name, _, weight in cells}


def test_named_weights_are_in_the_tables_own_units(flats):
    ours("flats.csv --label price --invert_hash names --readable_model plain --predict_only_model")
    weights = named_weights("names")
    assert weights["area"] == pytest.approx(4, abs=0.02)
    assert weights["town^B"] - weights["town^A"] == pytest.approx(50, abs=0.5)
    assert weights["Constant"] + weights["town^A"] == pytest.approx(1000, abs=1)
    with open("plain") as plain:
        values = [float(line.split(":")[1]) for line in plain.read().split(":0\n")[-1].splitlines()]
    assert sorted(values) == sorted(weights.values())


def test_the_weights_of_a_loaded_model_are_audited(flats):
    ours("flats.csv --label price -f model")
    ours("flats.csv -i model --audit_regressor names")
    assert named_weights("names")["area"] == pytest.approx(4, abs=0.02)


def test_vw_predicts_the_same_with_an_exported_model(flats, here):
    ours("flats.csv --label price --export_vw exported -p ours")
    (here / "text").write_text(
        "".join(f"|area :{area} |town {town}\n" for area, town, _ in flats.values)
    )
    vw("-d text -t -i exported -p theirs")
    np.testing.assert_allclose(np.loadtxt("theirs"), np.loadtxt("ours"), rtol=1e-5)


@pytest.mark.parametrize("flags", ["flats.csv --label price", "flats.csv -t -i model"])
def test_an_audit_adds_up_to_the_prediction(flats, leveret, flags):
    ours("flats.csv --label price -f model")
    lines = leveret(*flags.split(), "--audit", "-p", "out").stdout.splitlines()
    assert len(lines) == 2 * len(flats)
    np.testing.assert_allclose(np.array(lines[::2], float), np.loadtxt("out"), rtol=1e-5)
    for score, features, town in zip(lines[::2], lines[1::2], flats.town):
        parts = {
            name: float(value) * float(weight)
            for name, _, value, weight in (feature.split(":") for feature in features.split())
        }
        assert parts.keys() == {"area", f"town^{town}", "Constant"}
        assert sum(parts.values()) == pytest.approx(float(score), rel=1e-4)


@pytest.mark.parametrize(
    "flag", ["--lrq ui2", "--lrq user,item,2", "--lrq USER,item,2 -q user,item"]
)
def test_factors_learn_a_product_of_two_columns(here, flag):
    random = np.random.default_rng(0)
    (tastes, traits), (users, items) = (
        random.normal(size=(2, 25)),
        random.integers(25, size=(2, 3000)),
    )
    frame = pd.DataFrame({"user": [f"u{n}" for n in users], "item": [f"i{n}" for n in items]})
    frame.assign(rating=tastes[users] * traits[items]).to_csv("ratings.csv", index=False)
    ours(f"ratings.csv --label rating {flag} -f model")
    model = learners.load("model")
    assert model.settings_.low_rank and model.score(frame, tastes[users] * traits[items]) > 0.9


@pytest.mark.parametrize(
    ("flags", "setting", "value"),
    [
        ("--ftrl --ftrl_alpha 0.7 --ftrl_beta 2", "ftrl_alpha", 0.7),
        ("--ftrl -l 0.7", "ftrl_alpha", 0.7),
        ("--bfgs --passes 20 --mem 5", "memory", 5),
        ("--bootstrap 3", "bootstrap", 3),
        ("--loss_function expectile --expectile_q 0.4", "expectile_q", 0.4),
        ("--passes 9 --decay_learning_rate 0.9 --holdout_after 300", "decay_learning_rate", 0.9),
        ("--initial_t 5 --random_weights --id flats", "model_id", "flats"),
    ],
)
def test_a_flag_reaches_the_model_which_still_learns(flats, flags, setting, value):
    ours(f"flats.csv --label price {flags} -f model")
    model = learners.load("model")
    assert getattr(model.settings_, setting) == value and model.score(flats, flats.price) > 0.9


def test_limits_on_predictions_are_in_the_labels_units(flats):
    ours("flats.csv --label price --min_prediction 1200 --max_prediction 1400 -p out")
    np.testing.assert_allclose(np.loadtxt("out"), flats.price.clip(1200, 1400), atol=5)


@pytest.mark.parametrize("flags", ["--ect 3", "--oaa 3 --oaa_subsample 1"])
def test_other_tasks_for_classes_predict_the_tables_own_labels(flats, here, flags):
    ours(f"kinds.csv --label kind {flags} -f model")
    report = ours("kinds.csv -t -i model -p out")
    accuracy = np.mean((here / "out").read_text().split() == pd.read_csv("kinds.csv").kind)
    assert accuracy > 0.6 and f"accuracy = {accuracy:.6f}" in report


def test_class_weights_go_by_the_tables_labels(flats):
    ours("kinds.csv --label kind --classweight low:5 -f model")
    expected = learners.LogisticRegression(class_weight={"low": 5}).fit("kinds.csv", "kind")
    np.testing.assert_allclose(learners.load("model").coef_, expected.coef_)
    with pytest.raises(InputError, match="the classes are high, low, mid"):
        ours("kinds.csv --label kind --classweight cheap:5")


def test_flags_choose_rows_and_columns(flats):
    report = ours("flats.csv --label price --examples 100 --keep area -f model")
    expected = learners.LinearRegressor().fit(flats[["area"]][:100], flats.price[:100])
    assert "100 rows read" in report
    np.testing.assert_allclose(learners.load("model").predict(flats), expected.predict(flats))
    flags = "-q area,town --ignore_linear town --invert_hash names --predict_only_model"
    ours(f"flats.csv --label price {flags}")
    assert "area*town^A" in named_weights("names") and "town^A" not in named_weights("names")


def test_each_pass_is_saved_and_training_goes_on_with_other_flags(flats):
    ours("flats.csv --label price --passes 2 --save_per_pass -f model")
    np.testing.assert_array_equal(
        *(learners.load(name).predict(flats) for name in ("model", "model.2"))
    )
    ours("flats.csv -i model.1 -l 0.25 --passes 3 -f later --predict_only_model")
    later = learners.load("later")
    assert (later.settings_.learning_rate, len(later.history_)) == (0.25, 3)
    assert later.score(flats, flats.price) > 0.999
    assert not np.array_equal(later.coef_, learners.load("model.1").coef_)


def test_the_best_flags_of_a_sweep_give_its_model(flats, capsys):
    ours("flats.csv --label price --sweep q=none,at --sweep l2=0,10 -f swept")
    best = capsys.readouterr().out.splitlines()[-1].removeprefix("best flags: ")
    ours(f"flats.csv --label price {best} -f alone")
    swept = learners.load("swept")
    np.testing.assert_allclose(swept.predict(flats), learners.load("alone").predict(flats))
    assert swept.best_params_["l2"] == 0 and len(swept.trials_) == 4
    ours("flats.csv -i swept")  # A swept model can go on learning.


@pytest.mark.parametrize(
    "option",
    [option for option in Options.options.values() if option.data == "text"],
    ids=lambda option: option.name,
)
def test_a_flag_for_text_alone_is_refused_by_name(flats, option):
    value = (
        option.value.choices[0]
        if option.value.choices
        else "all"
        if option.flag == "--hash"
        else "1"
    )
    with pytest.raises(InputError, match=f"{option.flag} is for VW text"):
        ours(["flats.csv", "--label", "price", option.flag, *[value] * bool(option.value.metavar)])


@pytest.mark.parametrize(
    ("name", "values"), [("loss", ["squared", "poisson"]), ("constant", [False])]
)
def test_a_sweep_scales_only_what_every_trial_allows(flats, name, values):
    swept = learners.LinearRegressor(sweep={name: values}).fit(flats, "price")
    row = flats.drop(columns="price")[:1]
    assert len(swept.trials_) == len(values)
    assert sum(dict(swept.explain(row)).values()) == pytest.approx(flats.price[0], rel=0.05)


def test_a_tables_model_keeps_its_schema_after_learning_vw_text(flats):
    model = learners.LinearRegressor().fit(flats, "price")
    before = model.predict(flats)
    model.partial_fit([f"{before[0]} |area :{flats.area[0]} |town {flats.town[0]}"]).save("model")
    np.testing.assert_allclose(learners.load("model").predict("flats.csv"), before, rtol=1e-3)
    np.testing.assert_allclose(model.partial_fit(flats, "price").predict(flats), before, rtol=0.01)


def test_a_daemon_learns_a_table_with_the_flags_that_it_is_given(flats):
    ours("flats.csv --label price -f model")
    with TableService(
        parse_flags(["--daemon", "-i", "model", "-l", "0", "-f", "later"])
    ) as service:
        service.answer(b'{"area": 50, "town": "A", "price": 1300}\n')
    later, model = learners.load("later"), learners.load("model")
    np.testing.assert_allclose(later.predict(flats), model.predict(flats), rtol=1e-6)


@pytest.mark.parametrize("flags", ["--ignore_linear town", "--keep area,town --ignore town"])
def test_a_column_that_is_left_out_has_no_effect(flats, flags):
    ours(f"flats.csv --label price {flags} -f model")
    model = learners.load("model")
    np.testing.assert_allclose(model.predict(flats), model.predict(flats.assign(town="A")))


def test_the_loss_of_a_test_is_that_of_the_clipped_predictions(flats):
    ours("flats.csv --label price --max_prediction 1300 -f model")
    report = ours("flats.csv -t -i model --max_prediction 1300 -p out")
    loss = float(report.partition("average loss = ")[2].split()[0])
    assert loss == pytest.approx(np.mean((np.loadtxt("out") - flats.price) ** 2), rel=1e-3)


def test_bfgs_chooses_its_passes_and_refuses_a_single_one(flats):
    ours("flats.csv --label price --bfgs -f model")
    assert learners.load("model").score(flats, flats.price) > 0.99
    with pytest.raises(InputError, match="needs --passes"):
        ours("flats.csv -i model -f later")


@pytest.mark.parametrize(
    "flags",
    [
        "--max_prediction 9",
        "--ignore town",
        "--keep area",
        "--nn 3",
        "--lrq at2",
        "--ect 3",
        "--binary",
        "-b 12",
        "--loss_function quantile",
        "--lrq area,town,3",
        "--ignore_linear area",
    ],
)
@pytest.mark.parametrize("use", ["flats.csv -t", "flats.csv -f later"])
def test_a_flag_that_contradicts_the_loaded_model_is_refused(flats, use, flags):
    ours("flats.csv --label price --ignore_linear town -q area,town --passes 1 -f model")
    with pytest.raises(InputError, match="differs from the model"):
        ours(f"{use} -i model {flags}")


def test_flags_that_repeat_the_loaded_model_are_harmless(flats):
    flags = "--lrq Area,town,2 -b 20 --loss_function quantile --passes 2"
    ours(f"flats.csv --label price {flags} -f model")
    ours("flats.csv -t -i model -p plain")
    ours(f"flats.csv -t -i model {flags} -p repeated")
    assert np.array_equal(np.loadtxt("plain"), np.loadtxt("repeated"))
    with pytest.raises(InputError, match="--lrq differs from the model"):
        ours("flats.csv -t -i model --lrq area,town,3")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        *(
            (f"--lrq {value}", "write a,b,4")
            for value in ("area,town", "area,3", "area,town,0", "at")
        ),
        ("--dry_run --ftrl --coin", "--coin"),
    ],
)
def test_a_malformed_flag_is_refused_with_its_cause(flats, flags, cause):
    with pytest.raises(InputError, match=cause):
        ours(f"flats.csv --label price {flags}")
