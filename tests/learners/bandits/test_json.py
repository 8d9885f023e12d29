"""--json and --dsjson give VW's features, and refuse what they cannot read."""

import json
from pathlib import Path

import numpy as np
import pytest

from features.errors import InputError
from learners import Workspace
from tests.learners.test_serving import service
from tests.learners.tools import assert_same_text, ours, vw

WORDS = ["red", "7", "tea pot", "a:b|c", "żółw", "😀", 'say "hi"', "back\\", "tab\there", "x" * 40]
ADF = "--cb_explore_adf -q ui"


def random_object(rng, depth=0):
    makers = [
        lambda: round(rng.normal(), 3),
        lambda: int(rng.integers(-2, 3)),
        lambda: str(rng.choice(WORDS)),
        lambda: [True, False, None][rng.integers(3)],
        lambda: [round(rng.normal(), 2), 0, 3e-2],
        lambda: random_object(rng, depth + 1),
        lambda: [random_object(rng, depth + 1), random_object(rng, depth + 1)],
    ]
    keys = rng.choice(["user", "item", "12", "aü", "other key", "_note"], rng.integers(0, 4), False)
    made = {str(key): makers[rng.integers(7 if depth < 2 else 5)]() for key in keys}
    return made | ({"_text": " ".join(rng.choice(WORDS, 3))} if rng.random() < 0.2 else {})


def json_lines(rng, kind, count=40):
    lines = []
    for number in range(count):
        example = {"user": random_object(rng, 1) | {"id": 1}, "_tag": f"t{number}"} | random_object(
            rng
        )
        actions = [
            {"item": {f"id{at}": at + 1}, "more": random_object(rng, 1)}
            for at in range(rng.integers(1, 5))
        ]
        index, cost = int(rng.integers(len(actions))), round(rng.normal(), 2)
        logged = {
            "_label_cost": cost,
            "_label_probability": 0.5,
            "_label_Action": index + 1,
            "_labelIndex": index,
        }
        if kind == "regression":
            example["_label"] = [cost, f"{cost} 2", {"Label": cost, "Weight": 0.5}][number % 3]
        elif kind == "json" and number % 2:
            actions[index]["_label"] = f"0:{cost}:0.25"
            example = {"_multi": actions} | example
        elif kind == "json":
            example |= {"_multi": actions} | logged
        else:
            envelope = {
                "a": [*range(1, len(actions) + 1)],
                "pdrop": number % 3 / 4,
                "_skipLearn": number % 7 == 0,
            }
            example = (
                logged
                | envelope
                | {"c": example | {"_multi": actions}, "p": [0.5], "VWState": {"m": "x"}}
            )
        lines.append(json.dumps(example, ensure_ascii=bool(number % 2), separators=(",", ":")))
    return lines


# VW misreads what follows a null, so that is checked by itself below.
def for_vw(lines):
    return "".join(f"{line}\n" for line in lines if "null" not in line)


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("regression", "--json -q ui"),
        ("regression", "--json --chain_hash --hash all --hash_seed 3"),
        ("json", f"--json {ADF}"),
        ("dsjson", f"--dsjson {ADF}"),
    ],
)
def test_random_objects_give_vws_answers(kind, flags):
    Path("log").write_text(for_vw(json_lines(np.random.default_rng(0), kind, 80)), "utf-8")
    ours(f"log {flags} -p ours --readable_model ours.txt --predict_only_model")
    vw(f"-d log {flags} -p theirs --readable_model theirs.txt --predict_only_model")
    assert_same_text(Path("ours").read_text(), Path("theirs").read_text())
    weights = (
        Path(name).read_text("utf-8").partition("\n:0\n")[2] for name in ("ours.txt", "theirs.txt")
    )
    assert_same_text(*weights)


def test_json_as_people_save_it_gives_the_features_of_text():
    Path("text").write_text("1 |u żółw:2 a b\n-1 |u a a\n1 |u a b żółw\n", "utf-8")
    lines = [
        '\ufeff{ "_label" : 1, "u" : { "\\u017c\\u00f3\\u0142w": 2e0, "c": null,'
        ' "_text": "a\\tb" } } ',
        " ",
        '{"u":{"a":1,"a":true},"_LABEL":"-1"}',
        '{"u":{"a":1},"u":{"b":1,"żółw":1},"_label":{"label":1}}',
    ]
    Path("json").write_bytes("\r\n".join(lines).encode())
    ours("text -p expected")
    ours("json --json -p actual")
    assert Path("actual").read_text() == Path("expected").read_text()


GOOD = '{"_multi":[{"a":1,"_label":"0:1:0.5"},{"b":1}]}\n'


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"a":1', "not a JSON object: Input data was truncated"),
        ('{"a":NaN}', "not a JSON object: invalid character"),
        ("[1]", "not a JSON object$"),
        ('{"a":1}', "no actions"),
        ('{"_multi":[1]}', "no actions"),
        ('{"_multi":[{"_multi":[]}]}', "only the top"),
        ('{"a":["x"],"_multi":[{}]}', "'a' has a value of the wrong type"),
        ('{"a":1e39,"_multi":[{}]}', "'a' is NaN, infinite or too large"),
        ('{"_label":1,"_multi":[{}]}', "'_label' is not a part of a label"),
        ('{"_label_cost":"NaN","_multi":[{}]}', "not a finite number"),
        ('{"_label_cost":1,"_labelIndex":0,"_multi":[{}]}', "probability above 0"),
        ('{"_label_cost":1,"_label_probability":1,"_labelIndex":1,"_multi":[{}]}', "_labelIndex"),
        ('{"_multi":[{"_label":"0:1:1"},{"_label":"0:1:1"}]}', "second action"),
        (
            '{"_label":"0:1:1","_labelIndex":0,"_multi":[{"_label":"0:1:1"}]}',
            "second action",
        ),
        ('{"_multi":[{}],"_slots":[{}]}', "no conditional bandits"),
        ('{"a":' * 70 + "1" + "}" * 70, "nested more than 64"),
    ],
)
def test_a_bad_line_is_refused_or_skipped(bad, cause):
    Path("log").write_text(f"{GOOD}\n{bad}\n{GOOD}")
    with pytest.raises(InputError, match=f"^log:3: .*{cause}"):
        ours(f"log --json {ADF}")
    ours(f"log --json {ADF} --skip_bad_lines -p actual")
    assert Path("actual").read_text() == "0:0.5,1:0.5\n\nnan\n\n1:0.975,0:0.025\n\n"


@pytest.mark.parametrize("bad", ['{"_label_cost":1,"c":{}}', GOOD])
def test_a_decision_log_loses_only_lines_that_are_not_events(bad):
    lines = f'[CHECKPOINT 1]\n{{"RewardValue":1}}\n{{"_labels":[],"c":{GOOD.strip()}}}\n'
    Path("log").write_text(lines)
    assert "number of examples = 1\n" in ours(f"log --dsjson {ADF}")
    Path("log").write_text(lines + bad)
    with pytest.raises(InputError, match=r"^log:4: .*no actions"):
        ours(f"log --dsjson {ADF}")


@pytest.mark.parametrize("line", [b"save|\n", b'{"_tag": "save"}\n'])
@pytest.mark.parametrize(
    ("flags", "event"), [("--json", '{"_label":1}\n'), (f"--json {ADF}", GOOD)]
)
def test_a_daemon_saves_when_told_to(flags, event, line):
    with service(f"{flags} -f model") as served:
        served.answer(event.encode())
        assert served.answer(line) == b""
        assert Path("model").exists()


def test_json_without_its_flag_is_named():
    Path("log").write_text(GOOD)
    for flags in "", ADF, "--cb 2":
        with pytest.raises(InputError, match="needs --json"):
            ours(f"log {flags}")


def test_damaged_lines_never_crash():
    rng = np.random.default_rng(0)
    lines = [bytearray(line.encode()) for line in json_lines(rng, "dsjson", 2000)]
    for line in lines:
        for at in rng.integers(len(line), size=2):
            line[at] = rng.choice(list(b'{}[]",:\\0u_a\xff\0 '))
    Path("log").write_bytes(b"\n".join(lines))
    assert "number of examples" in ours(f"log --dsjson {ADF} --skip_bad_lines -p out")


@pytest.mark.parametrize(
    ("kind", "flags"), [("regression", "--json"), ("dsjson", f"--dsjson {ADF}")]
)
def test_the_workspace_and_the_daemon_read_json_as_the_command_does(kind, flags):
    lines = [
        line for line in json_lines(np.random.default_rng(1), kind) if 'Learn":true' not in line
    ]
    Path("log").write_text("\n".join(lines), "utf-8")
    ours(f"log {flags} -p expected")
    with service(flags) as served:
        answers = b"".join(served.answer(f"{line}\n".encode()) for line in lines)
    assert answers.decode() == Path("expected").read_text()
    with Workspace(f"{flags} -p actual --quiet") as workspace:
        for number, line in enumerate(lines):
            workspace.learn(
                workspace.parse(line) if number % 2 else json.dumps(json.loads(line), indent=1)
            )
    assert Path("actual").read_text() == Path("expected").read_text()


@pytest.mark.parametrize(("flag", "name"), [("", "a^bc_d"), ("--chain_hash", "a^b^c_d")])
def test_features_have_vws_names(flag, name):
    Path("log").write_text('{"_label":1,"a":{"b":"c d"},"x":[1,2],"t":true}')
    ours(f"log --json {flag} --invert_hash names --predict_only_model")
    names = {line.split(":")[0] for line in Path("names").read_text().split("\n:0\n")[1].split()}
    assert names == {name, "x^[0]", "x^[1]", "t", "Constant"}
