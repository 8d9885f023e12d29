import gc
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from learners import Workspace, pyvw
from tests.learners.tools import ours, random_examples

# One program for both packages, which differs in its import alone.
PROGRAM = """import Workspace
import json, os, sys
workspace, answers = Workspace(sys.argv[1], quiet=True), []
for example in json.loads(sys.argv[2]):
    answers.append(workspace.predict(example))
    workspace.learn(example)
print(json.dumps(answers), flush=True)
os._exit(0)  # VW can abort while it frees its examples.
"""


@pytest.mark.parametrize(
    ("task", "flags"),
    [
        ("regression", "-q :: --ngram 2"),
        ("binary", "--loss_function logistic --link logistic"),
        ("oaa", "--oaa 3"),
        ("oaa", "--oaa 3 --probabilities --loss_function logistic"),
        ("csoaa", "--csoaa 3"),
        ("ldf", "--csoaa_ldf mc -q ac"),
        ("ldf", "--csoaa_ldf m --csoaa_rank"),
        ("ldf", "--csoaa_ldf mc --probabilities"),
    ],
)
def test_it_answers_as_vws_workspace_does(task, flags):
    pytest.importorskip("vowpalwabbit")
    text = random_examples(np.random.default_rng(0), task, unlabeled=0).strip("\n")
    examples = (
        [block.split("\n") for block in text.split("\n\n")] if task == "ldf" else text.split("\n")
    )
    for group in examples if "--csoaa_rank" in flags else ():  # VW's list is indexed by id.
        first = int(group[0].startswith("shared"))
        group[first:] = [f"{at}{line[1:]}" for at, line in enumerate(group[first:])]
    actual, expected = (
        json.loads(
            subprocess.check_output(
                [sys.executable, "-c", f"from {package} {PROGRAM}", flags, json.dumps(examples)]
            )
        )
        for package in ("learners", "vowpalwabbit")
    )
    for ours_, theirs in zip(actual, expected, strict=True):
        assert ours_ == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize("writes", [False, True])
def test_it_equals_the_command(here, writes, capsys):
    lines = random_examples(np.random.default_rng(0), "regression").splitlines()
    lines.insert(
        9, "1 |a " + " ".join(f"long{number}" for number in range(20_000)) + "|b " + "x " * 40
    )
    (here / "data").write_text("\n".join(lines))
    report = ours("data -q ab -f expected -p expected.p --predict_only_model")
    with Workspace(
        q=["ab"], f="actual", p="actual.p" if writes else None, predict_only_model=True
    ) as workspace:
        for line in lines:
            workspace.learn(line)
    assert (here / "actual").read_bytes() == (here / "expected").read_bytes()
    assert capsys.readouterr().err.split("\nfinished")[1] == report.split("\nfinished")[1]
    if writes:
        assert (here / "actual.p").read_text() == (here / "expected.p").read_text()


def test_it_trains_on_a_file_saves_and_resumes(here):
    (here / "data").write_text(random_examples(np.random.default_rng(0), "regression"))
    first = Workspace("-d data --passes 20 --quiet")
    first.save("model")
    second = Workspace(i="model", quiet=True)
    for workspace in (first, second):
        workspace.learn("1 |a red")
    assert first.predict("|a red") == second.predict("|a red") != 0


def test_bad_examples_are_refused_and_harmless():
    workspace = Workspace("--oaa 2 --indexing 1 --quiet")
    for line, cause in [("7 | a", "class 7"), ("a,b", "not an example")]:  # Also as the very first.
        with pytest.raises(ValueError, match=cause):
            workspace.learn(workspace.parse(line))
    workspace.learn(workspace.parse("\n1 | a\n  "))
    for line in ("1 | a", "2 | b"):
        workspace.learn(line)
    for line, cause in [("7 | a", "class 7"), ("1 | a:1,5", "comma"), ("1 | a\n2 | b", "holds 2")]:
        with pytest.raises(ValueError, match=cause):
            workspace.learn(line)
    assert [workspace.predict(query) for query in ("| a", "| b")] == [1, 2]
    workspace.finish()
    with pytest.raises(ValueError, match="finished"):
        workspace.predict("| a")


def test_threads_can_share_it_and_dropping_it_saves(here):
    workspace = Workspace("--quiet -f model")
    for line in ("1 | a", "-1 | b"):
        workspace.learn(line)
    lines = ["| a", "| b"] * 3000
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(workspace.predict, lines)) == list(map(workspace.predict, lines))
    del workspace
    gc.collect()
    assert Workspace("--quiet -i model").predict("| a") > 0


# Notes all that the two packages should agree on.
EXAMPLES_PROGRAM = """import pyvw
import json, os, sys
seen = {}
def note(name, thing, *getters):
    for getter in getters:
        seen[f"{len(seen)} {name}.{getter}"] = eval(f"thing.{getter}")
def look(name, ex):
    bits = lambda index: index % ex.vw.num_weights()
    seen[f"{len(seen)} {name}"] = [part for f, v in ex.iter_features() for part in (bits(f), v)]
    note(name, ex, "num_namespaces()", "namespace(0)", "num_features_in('a')", "get_tag()")
    note(name, ex, "sum_feat_sq('a')", "feature_weight('a', 0)", "setup_done")
for flags, labels, getters in json.loads(sys.argv[1]):
    vw = pyvw.Workspace(flags, quiet=True)
    note(flags, vw, "get_label_type()", "get_prediction_type()", "num_weights()", "get_stride()")
    note(flags, vw, "hash_space('user')", "hash_space(' ')", "hash_feature('12', 5)")
    for label in labels * 2:
        text = vw.parse(f"{label} 'tag|a x y:2 |b z | 7:0.5")
        built = vw.example({"a": ["x", ("y", 3.0), 11], "item": {"tea": 0.5, "jam": 0}})
        built.set_label_string(label)
        built.push_features("b", ["z", ("gone", 2.0)])
        built.push_feature("a", "last", 0.25)
        note(flags, built, "pop_feature('b')", "get_feature_id('a', 'x')")
        changed = vw.example(f"{label} |a x |c w |d dropped")
        if "ngram" not in flags:
            changed.push_hashed_feature("c", 99, 2.0)
            changed.pop_namespace()
        for ex in (text, built, changed):
            look(flags, ex)
            seen[f"{len(seen)} {flags} predict"] = vw.predict(ex)
            vw.learn(ex)
            look(flags, ex)
            note(flags, ex, "get_prediction()", "get_feature_number()", *getters)
            if ex is text:
                vw.finish_example(ex)
        if label == labels[-1]:
            note(flags, vw, "get_weight(116060)", "get_weight(202097)", "get_weight(55432)")
            vw.set_weight(55432, 0, 0.75)
            vw.set_weight(221729, 0, -0.75)
vw, other = pyvw.Workspace(quiet=True), pyvw.Workspace(quiet=True)
for ex in map(vw.parse, ["1 |a x", "2 3 |a y", "4 |a x y"]):
    vw.predict(ex)
    if ex.get_simplelabel_label() != 2:
        vw.learn(ex)
    vw.finish_example(ex)
note("totals", vw, "get_sum_loss()", "get_weighted_examples()", "get_weight_from_name('x', 'a')")
note("state", vw, "get_weight(55432, 1)", "get_weight(55432, 2)")
other.learn("-1 |a x z")
both = pyvw.merge_models(None, [vw, other])
note("merged", both, *(f"get_weight_from_name('{name}', 'a')" for name in "xyz"))
vw = pyvw.Workspace("--csoaa_ldf m -q sa", quiet=True)
for _ in range(2):
    group = [vw.example(line) for line in ("shared |s u", "1:0 |a x", "2:1 |a y")]
    vw.learn(group)
    for ex in group[1:]:
        note("ldf", ex, "get_costsensitive_class(0)", "get_label().costs[0].cost")
    seen[f"{len(seen)} ldf"] = vw.predict(vw.parse("shared |s u\\n1 |a y\\n2 |a x"))
print(json.dumps(seen), flush=True)
os._exit(0)
"""
SCALAR = ["get_partial_prediction()", "get_loss()", "get_total_sum_feat_sq()"]
SCALAR += [f"get_label().{field}" for field in ("label", "weight", "initial", "prediction")]
COSTS = [f"get_label().costs[1].{field}" for field in ("label", "cost", "partial_prediction")]
CASES = [
    ("-q ab", ["1", "-2 3 0.5"], SCALAR),
    ("--ngram 2 --loss_function logistic --hash all --hash_seed 3 --ftrl", ["1", "-1"], SCALAR[3:]),
    ("--oaa 3", ["2", "3 2"], ["get_multiclass_label()", "get_label().weight"]),
    ("--oaa 3 --probabilities --loss_function logistic", ["1", "2"], ["get_scalars()"]),
    ("--csoaa 3", ["1:1 2:0.5", "3:0 1:2"], [*COSTS, "get_costsensitive_prediction()"]),
]


def test_examples_hashes_and_weights_are_as_in_vw():
    pytest.importorskip("vowpalwabbit")
    actual, expected = (
        json.loads(
            subprocess.check_output(
                [sys.executable, "-c", f"from {package} {EXAMPLES_PROGRAM}", json.dumps(CASES)]
            )
        )
        for package in ("learners", "vowpalwabbit")
    )
    assert actual.keys() == expected.keys()
    wrong = {
        name: (value, expected[name])
        for name, value in actual.items()
        if value != pytest.approx(expected[name], abs=1e-4)
    }
    assert not wrong, "\n".join(map(str, wrong.items()))


def test_all_of_vws_public_names_are_there():
    vowpalwabbit = pytest.importorskip("vowpalwabbit")
    elsewhere = (
        r"_|.*(cb_eval|cb_cont|ccb|slates|search|pdf|decision|active|topic|options)|[lpt][A-Z]"
    )
    for name in ("Workspace", "Example", "ExampleNamespace"):
        lacking = set(dir(getattr(vowpalwabbit, name))) - set(dir(getattr(pyvw, name)))
        assert [member for member in lacking if not re.match(elsewhere, member)] == []
    for name in ("LabelType", "PredictionType"):
        for kind in getattr(pyvw, name):
            assert kind == getattr(vowpalwabbit, name)[kind.name]


def test_dicts_learn_as_their_text_does():
    text, dicts = (Workspace("--quiet -q ui") for _ in range(2))
    for price in (2.5, 1, 4):
        text.learn(f"{price} |user ann |item tea price:{price}")
        dicts.learn({"user": ["ann"], "item": {"tea": 1, "price": price}}, label=price)
    assert (
        dicts.predict({"user": ["ann"], "item": ["tea"]}) == text.predict("|user ann |item tea") > 0
    )
    for features in ("ann", [("a", "b")], [("a", float("nan"))], [1.5]):
        with pytest.raises(ValueError, match=r"a name or an index|a list or a dict"):
            dicts.predict({"user": features})
    ranker = Workspace("--quiet --csoaa_ldf m")
    ranker.learn([{"a": ["x"]}, {"a": ["y"]}], label=["0:1", "1:0"])
    assert ranker.predict([{"a": ["x"]}, {"a": ["y"]}]) == 1


def test_dicts_take_several_labels_and_whole_names():
    flags = "--quiet --multilabel_oaa 3 --probabilities --experimental_full_name_interactions us|it"
    text, dicts = Workspace(flags), Workspace(flags)
    text.learn("0,2 |us ann |it tea")
    dicts.learn({"us": ["ann"], "it": ["tea"]}, label=[0, 2])
    assert dicts.predict("|us ann |it tea") == text.predict("|us ann |it tea")
    assert text.example("|us ann bob")["us"].num_features_in() == 2


@pytest.mark.parametrize(("flags", "kept"), [("--rank 2 -q ui -l 0.05", 5), ("", 3)])
def test_every_offset_in_the_stride_can_be_read_and_set(flags, kept):
    vowpalwabbit = pytest.importorskip("vowpalwabbit")
    actual, expected = Workspace(flags, quiet=True), vowpalwabbit.Workspace(flags, quiet=True)
    index, rows = actual.hash_feature("a", actual.hash_space("u")), []
    for workspace in (actual, expected):
        workspace.learn("1 |u a |i b")
        rows.append(
            [workspace.get_weight(index, offset) for offset in range(workspace.get_stride())]
        )
        for offset in range(workspace.get_stride()):
            workspace.set_weight(index, offset, 0.1 + offset / 50)
    assert len(rows[0]) == len(rows[1]) and rows[0][:kept] == pytest.approx(rows[1][:kept], 1e-4)
    for line in ("|u a |i b", "", "\n"):
        assert actual.predict(line) == pytest.approx(expected.predict(line), 1e-4)
    assert ("rank" in actual.get_enabled_learners()) == bool(flags)


def test_a_tournaments_partial_prediction_is_vws():
    vowpalwabbit = pytest.importorskip("vowpalwabbit")
    scores = []
    for workspace in (Workspace("--ect 5 --quiet"), vowpalwabbit.Workspace("--ect 5 --quiet")):
        for label in range(1, 6):
            workspace.learn(f"{label} | w{label}")
        workspace.predict(example := workspace.example("| w3"))
        scores.append(example.get_partial_prediction())
    assert scores[0] == pytest.approx(scores[1], 1e-4)


def test_what_would_be_ignored_is_refused(here):
    (here / "data").write_text("1 | a\n-1 | b\n")
    with pytest.raises(ValueError, match="only from the file"):
        Workspace("-d data --bfgs --passes 3 --holdout_off --quiet").learn("1 | c")
    workspace = Workspace("--cache_file none --passes 1 --quiet")
    with pytest.raises(TypeError, match="None is not"):
        workspace.predict(None)


def test_it_keeps_its_log_and_saves_weights_that_were_set(here, capfd):
    workspace = pyvw.vw("-f model -b 20", enable_logging=True)
    workspace.set_weight_from_name("x", "a", 0.5)
    assert "Num weight bits = 20" in workspace.get_log()
    workspace.finish()
    assert "finished run" in workspace.get_driver_output() and capfd.readouterr().err == ""
    loaded = Workspace("-i model --quiet")
    (weight,) = json.loads(loaded.json_weights())["weights"]
    assert weight == {"index": loaded.hash_feature("x", loaded.hash_space("a")), "value": 0.5}
    loaded.audit_example(loaded.example("|a x"))
    assert f"a^x:{weight['index']}:1:0.5" in capfd.readouterr().out
    assert loaded.get_arguments() == " -i model --quiet"
