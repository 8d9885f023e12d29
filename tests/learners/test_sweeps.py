"""Sweeps beside separate runs, and metrics beside scikit-learn's."""

import itertools
import re
import subprocess
import sys

import numpy as np
import pytest
from sklearn import metrics

import learners
from features.errors import InputError
from learners.sklearn import LeveretClassifier
from tests.learners.tools import assert_same_text, ours, random_examples

LOGISTIC = "--loss_function logistic"


def learnable(rng, count, labels):
    lines = []
    for label in rng.integers(len(labels), size=count):
        words = rng.zipf(1.4, 12) % 300 + label * (rng.random(12) < 0.3)
        text = " ".join(f"w{word}" for word in words)
        lines.append(
            f"{labels[label]} {rng.choice([1, 1, 2])} |a {text} |b u{label + rng.integers(5)}"
        )
    return lines


@pytest.fixture
def data(here):
    def write(labels=(-1, 1)):
        rng = np.random.default_rng(0)
        for name, count in (("data", 600), ("later", 300)):
            (here / name).write_text("\n".join(learnable(rng, count, labels)) + "\n")
        return np.loadtxt(here / "later", usecols=(0, 1), comments="|").T

    write()
    return write


def reported(report, name):
    return float(re.search(rf"(?m)^{name} = (\S+)", report)[1])


def table_of(output):
    heading, *rows, flags = output.splitlines()
    return [dict(zip([*heading.split(), "mark"], row.split())) for row in rows], flags.partition(
        ": "
    )[2]


@pytest.mark.shipped
@pytest.mark.parametrize(
    ("flags", "swept"),
    [
        (LOGISTIC, "learning_rate=0.1,0.5,3 l2=0,1e-4,0.01"),
        (f"{LOGISTIC} --passes 9 -q ab", "power_t=0,0.5,0.8 l1=0,1e-4 decay_learning_rate=1,0.5"),
        ("--passes 6 --validate later -C 0.5", "learning_rate=0.01,0.1,1,10"),
        (f"{LOGISTIC} --ftrl --passes 2 --holdout_off", "ftrl_alpha=0.1,1 ftrl_beta=0.1,1 l1=0,1"),
        ("--sgd -l 0.01 --initial_t 4", "power_t=0,0.3,0.5 l2=0,0.01"),
        ("--binary --passes 3", "loss_function=logistic,squared learning_rate=0.1,0.3,1"),
        ("", "quadratic=none,ab bit_precision=8,18 ngram=none,2"),
        ("--coin", "ftrl_alpha=1,2,4"),
        ("--minibatch 10", "learning_rate=0.1,0.3,1 passes=1,3"),
        ("--oaa 3 --passes 4", "learning_rate=0.1,1,5 l2=0,1e-5"),
        ("--csoaa_ldf mc -q ac", "learning_rate=0.01,0.1,1,10"),
        ("-i start", "learning_rate=0.1,0.5,2 l1=0,1e-5"),
        ("-i start --ftrl", "ftrl_alpha=0.1,0.5,2 l1=0,1"),
    ],
)
def test_each_result_equals_that_of_a_separate_run(here, data, capsys, flags, swept):
    if "--oaa" in flags:
        data(labels=(1, 2, 3))
    for name in ("data", "later") if "ldf" in flags else ():
        (here / name).write_text(random_examples(np.random.default_rng(0), "ldf", 200))
    if "-i " in flags:
        ours(f"later --l1 1e-6 --decay_learning_rate 0.3 -f start {'--ftrl' * ('ftrl' in flags)}")
    choices = dict(sweep.split("=") for sweep in swept.split())
    ours(f"data {flags} {' '.join(f'--sweep {sweep}' for sweep in swept.split())} -f swept")
    rows, best_flags = table_of(capsys.readouterr().out)
    combinations = list(itertools.product(*(listed.split(",") for listed in choices.values())))
    assert [tuple(row[name] for name in choices) for row in rows] == combinations
    for row in rows:
        own = " ".join(f"--{name} {row[name]}" for name in choices if row[name] != "none")
        expected = reported(ours(f"data {flags} {own}"), "average loss")
        assert float(row["loss"]) == pytest.approx(expected, rel=1e-4, abs=2e-6)
        if "mark" in row:
            assert (
                own == best_flags
                and row["loss"] == min(rows, key=lambda trial: float(trial["loss"]))["loss"]
            )
    ours(f"data {flags} {best_flags} -f alone")
    for name in ("swept", "alone"):  # Going on shows that the optimiser's state is right too.
        ours(f"later -i {name} -r {name}.r")
    assert_same_text((here / "swept.r").read_text(), (here / "alone.r").read_text(), 1e-3)


def test_a_setting_that_diverges_only_loses(data, capsys):
    for rates in ("0.01,1e38", "0.01,1e38,0.02,0.03"):
        ours(f"data --sgd --loss_function classic --sweep l={rates}")
        rows, _ = table_of(capsys.readouterr().out)
        assert rows[1]["loss"] == "diverged"
        assert float(rows[0]["loss"]) == reported(
            ours("data --sgd --loss_function classic -l 0.01"), "average loss"
        )


def test_unlike_losses_are_judged_by_a_metric_and_outputs_are_the_winners(here, data, capsys):
    ours("data --sweep loss_function=squared,hinge,logistic --sweep ftrl=off,on -p swept")
    rows, best_flags = table_of(capsys.readouterr().out)
    assert "mark" in max(rows, key=lambda trial: float(trial["accuracy"]))
    ours(f"data {best_flags} -p alone")
    assert (here / "swept").read_text() == (here / "alone").read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--sweep learning_rat=1,2", "did you mean --learning_rate"),
        ("--sweep oaa=2,3", "not a setting that can be swept"),
        ("--sweep l2", "write a flag and its values"),
        ("--sweep l2=0,x", "l2=x: .* is not a number"),
        ("--sweep l2=0,-1", "l2=-1: .* is not a number from 0"),
        ("--sweep l=1 --sweep learning_rate=2", "twice"),
        ("--sweep bogus=1 --dry_run", "bogus"),
        ("--sweep ftrl=maybe", "on or off"),
        (
            " ".join(f"--sweep {name}={','.join('123456789')}" for name in ("l", "l1", "l2", "b")),
            "too many",
        ),
        ("--sweep l=1,2 -t", "cannot go with --sweep"),
        ("--metrics logloss", "needs --loss_function logistic"),
        ("--csoaa 3 --metrics auc", "has accuracy, and no auc"),
        ("--metrics roc", "not one of"),
        ("--validate missing", "missing: No such file"),
        ("--validate /dev/null", "no labelled example"),
    ],
)
def test_mistakes_are_refused_before_any_training(here, flags, cause):
    (here / "data").write_text("this line would be refused too\n")
    with pytest.raises(InputError, match=cause):
        ours(f"data {flags}")


@pytest.mark.parametrize(
    ("labels", "flags"),
    [
        ((-1, 1), f"{LOGISTIC} --link logistic"),
        ((0, 1), f"{LOGISTIC} --link logistic"),
        ((0, 1), ""),
        ((-1, 1), ""),
    ],
)
def test_two_classes_metrics_equal_scikit_learns(here, data, labels, flags):
    (truth, weights), names = data(labels), "auc,accuracy,f1,rmse,mae" + ",logloss" * bool(flags)
    trained = ours(f"data {flags} -f model --validate later --metrics {names}")
    tested = ours(f"later -t -i model -p out --metrics {names}")
    scores, weighted = np.loadtxt(here / "out"), {"sample_weight": weights}
    chosen = np.where(scores > (0.5 if flags or labels[0] == 0 else 0), 1, labels[0])
    expected = {
        "auc": metrics.roc_auc_score(truth, scores, **weighted),
        "accuracy": metrics.accuracy_score(truth, chosen, **weighted),
        "f1": metrics.f1_score(truth, chosen, **weighted),
        "rmse": metrics.root_mean_squared_error(truth, scores, **weighted),
        "mae": metrics.mean_absolute_error(truth, scores, **weighted),
    } | ({"logloss": metrics.log_loss(truth, scores, **weighted)} if flags else {})
    for report, (name, value) in itertools.product((trained, tested), expected.items()):
        assert reported(report, name) == pytest.approx(value, abs=2e-5), name
    assert reported(trained, "average loss") == reported(tested, "average loss")


def test_a_model_of_zeros_and_ones_parts_them_at_a_half_where_all_are_ones(here, data):
    data(labels=(0, 1))
    (here / "ones").write_text(re.sub("(?m)^0", "1", (here / "later").read_text()))
    ours("data -f model")
    report, weights = ours("ones -t -i model -p out --metrics accuracy"), data()[1]
    expected = np.average(np.loadtxt(here / "out") > 0.5, weights=weights)
    assert reported(report, "accuracy") == pytest.approx(expected, abs=1e-5)


def test_a_sweep_can_go_on_from_the_models_totals(data):
    ours("later -f start")
    report = ours("data -i start --preserve_performance_counters --sweep l=1,2")
    assert reported(report, "number of examples per pass") * 2 == 900  # As VW counts them.


def test_several_classes_metrics_equal_scikit_learns(data):
    truth, weights = data(labels=(1, 2, 3, 4))
    names, weighted = ["auc", "logloss", "accuracy", "f1"], {"sample_weight": weights}
    model = learners.OneAgainstAll(metrics=names).fit("data", validation="later")
    chances, chosen = model.predict_proba("later"), model.predict("later")
    assert model.metrics_ == pytest.approx(
        {
            "auc": metrics.roc_auc_score(truth, chances, multi_class="ovr", **weighted),
            "logloss": metrics.log_loss(truth, chances, **weighted),
            "accuracy": metrics.accuracy_score(truth, chosen, **weighted),
            "f1": metrics.f1_score(truth, chosen, average="macro", **weighted),
        }
    )


@pytest.mark.parametrize("metric", ["average loss", "auc"])
def test_validation_keeps_the_best_pass_and_holds_nothing_out(data, metric):
    flags, results = f"data {LOGISTIC} --ngram 2 -l 0.2", []
    for passes in range(1, 9):
        ours(f"{flags} --passes {passes} --holdout_off -f model")
        results.append(reported(ours("later -t -i model --metrics auc"), metric))
    judge = "--metrics auc" * (metric == "auc")
    ours(f"{flags} --passes 8 --early_terminate 8 --validate later {judge} -f model")
    best = reported(ours("later -t -i model --metrics auc"), metric)
    assert best == (max if judge else min)(results) != results[-1]


def test_tuning_beats_the_default_and_its_flags_give_its_model(here, data, capsys):
    flags = f"data {LOGISTIC} --validate later"
    tuned = reported(ours(f"{flags} --tune"), "average loss")
    _, best_flags = table_of(capsys.readouterr().out)
    assert reported(ours(f"{flags} {best_flags}"), "average loss") == pytest.approx(tuned, rel=1e-4)
    for rate, passes in itertools.product((0.01, 0.1, 0.5, 3), (1, 5)):
        assert tuned < reported(ours(f"{flags} -l {rate} --passes {passes}"), "average loss")


@pytest.mark.parametrize("kind", [learners.LogisticRegression, learners.LinearRegressor])
@pytest.mark.parametrize("validates", [False, True])
def test_an_estimators_sweep_equals_separate_fits(here, kind, validates):
    rng, lines = np.random.default_rng(0), []
    X = rng.normal(size=(300, 8))
    y = (X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=300) > 0).astype(int)
    fit = {"X": X[:200], "y": y[:200], "validation": (X[200:], y[200:]) if validates else None}
    sweep = {"learning_rate": np.array([0.03, 0.3, 3]), "interactions": [(), ["  "]]}
    model = kind(passes=6, sweep=sweep, log=lines.append).fit(**fit)
    alone = [
        kind(passes=6, holdout_period=10, **trial["params"]).fit(**fit) for trial in model.trials_
    ]
    losses = [min(record.held_out_loss for record in fitted.history_) for fitted in alone]
    assert [trial["loss"] for trial in model.trials_] == pytest.approx(losses, rel=1e-4)
    assert model.best_params_ == model.trials_[np.argmin(losses)]["params"] and lines
    model.save("model")
    loaded, expected = learners.load("model"), alone[np.argmin(losses)].raw_scores(X)
    np.testing.assert_allclose(loaded.raw_scores(X), expected, atol=1e-4)
    assert loaded.best_params_["learning_rate"] == model.best_params_["learning_rate"]


def test_an_estimator_tunes_itself_and_refuses_a_bad_sweep(data):
    tuned = learners.LogisticRegression(tune=True).fit("data", validation="later")
    again = learners.LogisticRegression(**tuned.best_params_).fit("data", validation="later")
    np.testing.assert_allclose(
        *(fitted.predict_proba("later") for fitted in (tuned, again)), atol=1e-4
    )
    for sweep, cause in (
        ({"rate": [1]}, "not 'rate'"),
        ({"l2": 1}, "a list"),
        ({"l2": [-1]}, "l2 must"),
    ):
        with pytest.raises(InputError, match=cause):
            tuned.set_params(sweep=sweep).fit("data")
    assert tuned.best_params_["passes"] == again.passes


def test_a_stream_serves_settings_with_and_without_a_holdout(here, data):
    command = [sys.executable, "-m", "learners", "--sweep", "passes=1,3"]
    text = (here / "data").read_text()
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    rows, _ = table_of(result.stdout)
    assert float(rows[1]["loss"]) == reported(ours("data --passes 3"), "average loss")
    assert "note: one pass has no holdout" in result.stderr


def test_a_doubtful_choice_comes_with_a_note(data):
    assert "overfit" in ours("data --passes 2 --holdout_off --sweep l=1,2")
    assert "no effect" in ours("data --ftrl --sweep l=1,2")
    assert "note:" not in ours("data --passes 2 --sweep l=1,2")


def test_threads_do_not_decide_a_tie(here, capsys):
    (here / "data").write_text("1 | a b\n-1 | a\n" * 3)
    outputs = set()
    for threads in (1, 2):  # With so many bits, there are only as many models at once as threads.
        flags = "--binary -b 32 --validate data --passes 20 --early_terminate 0 -C 1"
        ours(f"data {flags} --sweep l=0.1,1 --threads {threads}")
        outputs.add(capsys.readouterr().out)
    (rows, best_flags), *others = map(table_of, outputs)
    assert rows[0]["loss"] == rows[1]["loss"] and best_flags == "--learning_rate 1" and not others


def test_the_table_keeps_out_of_predictions_on_standard_output(data, capfd):
    assert "best flags" in ours("data --sweep l=1,2 -p stdout")
    assert len([float(line) for line in capfd.readouterr().out.splitlines()]) == 600


def test_the_best_flags_name_a_metric_that_chose_the_pass(data, capsys):
    ours("data --passes 3 --sweep loss_function=squared,logistic")
    assert table_of(capsys.readouterr().out)[1].endswith("--metrics accuracy")


def test_validation_with_classes_that_training_lacks(here):
    (here / "data").write_text("1 | a\n2 | b\n")
    (here / "later").write_text("0 | a\n2 | b\n7 | c\n")
    report = ours("data --oaa 3 --passes 2 --validate later --skip_bad_lines --metrics f1,accuracy")
    assert reported(report, "accuracy") == 0.5 and "skipped 1 bad line" in report


def test_tuning_goes_on_from_an_absent_value_and_from_rates_that_all_diverge(data):
    ours("data --sweep l=none --sweep l2=none --tune --passes 2")
    X = np.random.default_rng(0).normal(size=(200, 3)) * 1e3
    model = learners.LinearRegressor(update="sgd", tune=True, passes=5).fit(X, X[:, 0])
    np.testing.assert_allclose(model.predict(X), X[:, 0], atol=10)


@pytest.fixture
def matrix():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    return X, (X[:, 0] + rng.normal(size=300) > 0).astype(int)


def test_an_estimator_judges_all_settings_alike(here, matrix):
    model = learners.LogisticRegression(sweep={"loss": ["hinge", "logistic"]}).fit(*matrix)
    assert all("accuracy" in trial for trial in model.trials_)
    model = learners.LogisticRegression(sweep={"passes": range(1, 3)}, log=None).fit(*matrix)
    assert not np.isnan(model.history_[0].held_out_loss)
    assert model.trials_[1]["loss"] <= model.trials_[0]["loss"]
    model.save("model")
    assert learners.load("model").sweep == {"passes": [1, 2]}


def test_an_adapter_sweeps_and_measures_errors_from_zero_and_one(matrix):
    (X, y), sweep = matrix, {"l2": [0, 0.1]}
    model = LeveretClassifier(sweep=sweep, metrics="auc, rmse").fit(X, y, validation=matrix)
    expected = metrics.root_mean_squared_error(y, model.predict_proba(X)[:, 1])
    assert model.metrics_["rmse"] == pytest.approx(expected, abs=1e-5)
    assert len(model.trials_) == 2


def test_validation_of_another_form_is_refused(matrix):
    for validation in ((), (*matrix, np.ones(300)), matrix[0]):
        with pytest.raises(InputError, match="validation is VW text"):
            learners.LogisticRegression().fit(*matrix, validation=validation)
