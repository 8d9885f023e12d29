"""Lists of strings, JSON lines and subword pieces."""

import json

import numpy as np
import pytest

from features.errors import InputError
from smt import merge, read_nbest
from smt.data.dataset import open_dataset, read_scores
from smt.data.translations import system_names
from smt.nbest import reader

AWKWARD = [
    " two  spaces ",
    "a ||| b|c",
    "AT&T &amp; &#124;",
    "tab\there",
    "line\r\nbreak",
    "",
    "z\u0307",
    "\x1c\x1e\n\x1d\x1e",
]


def texts(source, **options):
    return [[entry.text for entry in entries] for entries in read_nbest(source, **options)]


def test_strings_come_back_as_they_were_given():
    assert texts([["a", "b"]]) == [["a", "b"]]
    assert texts(iter([AWKWARD, [], ("x",), []])) == [AWKWARD, [], ["x"], []]


def test_scores_may_be_any_number_and_some_lists_may_lack_them():
    lists = [["a", "b"], [("c", np.float32(-1.5)), ["d", -2]], [{"text": "e", "score": 3}]]
    assert [[hypothesis.total for hypothesis in own] for own in read_nbest(lists)] == [
        [0, -1],
        [-1.5, -2],
        [3],
    ]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\n\n"])
def test_json_lines_equal_pythons_lists(tmp_path, end):
    lists = [[], [(text, -at) for at, text in enumerate(AWKWARD)], []]
    lines = (json.dumps(own, ensure_ascii=False) + end for own in lists)
    (tmp_path / "lists").write_bytes("".join(["\ufeff", *lines]).encode())
    assert list(read_nbest(tmp_path / "lists")) == list(read_nbest(lists))


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ([["a"], "b"], ":2: a list holds strings"),
        ([("a", -1.5)], ":1: a list holds .* not -1.5"),
        ([["a"], ["b", ("c", 1)]], ":2: some hypotheses of this list have a score"),
        ([[("a", float("nan"))]], ":1: the score nan"),
        ([[("a", -np.inf)]], "--clip-inf"),
        ([[("a", "1")]], ":1: a list holds"),
        ([["a " * 2001]], ":1: .* more than 2000 words"),
        (['["a"]', '["b",'], ":2: each line must be a whole list in JSON"),
        (["[", ' ["a"]', "]"], ":1: each line must be a whole list in JSON"),
    ],
)
def test_malformed_lists_are_refused(lists, message):
    with pytest.raises(InputError, match=message):
        read_nbest(lists)


@pytest.mark.parametrize(
    ("pieces", "words"),
    [
        ("▁Mam ▁czar nego ▁kota .", "Mam czarnego kota."),
        ("▁ <0xC5> <0xBC> uk ▁ <0xFF>", "żuk \ufffd"),
        ("<s> ▁a ▁< s > . </s> <pad>", "a <s>."),
        ("he sle@@ eps un@@ end@@", "he sleeps unend"),
        ("@@ -1 +1 @@ a@b", "@@ -1 +1 @@ a@b"),
    ],
)
def test_pieces_are_joined(pieces, words):
    lines = [f"0 ||| {pieces} ||| F0= -1 ||| -1 ||| 0-0", "0 |||  ||| F0= -2 ||| -2 ||| "]
    assert texts(lines) == texts([[pieces, ""]]) == [[words, ""]]
    assert read_nbest(lines).has_alignments == (pieces == words)
    assert texts(read_nbest(lines).verbatim()) == [[pieces, ""]]


def test_pieces_are_found_far_into_a_file(monkeypatch):
    monkeypatch.setattr(reader, "_SAMPLE_BYTES", 64)
    assert texts([["whole"]] * 500 + [["sle@@ eps"]] * 100)[-1] == ["sleeps"]


def test_fairseq_gives_its_finished_text():
    lines = ["S-0\tx", "H-0\t-1\tit 's sle@@ eping .", "D-0\t-1\tIt's sleeping.", "A-0\t0-0"]
    ((entry,),) = lists = read_nbest(lines)
    assert (entry.text, entry.alignment) == ("It's sleeping.", None)
    assert texts(lists.verbatim()) == [["it 's sle@@ eping ."]]


def test_merging_counts_votes_and_keeps_the_text():
    outputs = {
        "a": [" AT&T |x. ", "b."],
        "b_1": ["AT&T  |x.", ""],
        "c": [[("y.", -1), ("AT&T |x.", -3)], []],
    }
    (agreed, other), (said, empty) = read_nbest(list(merge(outputs)))
    assert [hypothesis.text for hypothesis in (agreed, other, said, empty)] == [
        " AT&T |x. ",
        "y.",
        "b.",
        "",
    ]
    votes = {"Votes": [2.5], "System.a": [1], "System.b-1": [1], "System.c": [0.5], "Gap.c": [-2]}
    assert agreed.scores == votes and agreed.total == pytest.approx(np.log(2.5))


def test_merging_refuses_unequal_lengths_but_for_blank_lines():
    assert len(list(merge({"a": ["x", "", ""], "b": ["x"]}))) == 1
    with pytest.raises(InputError, match="<b>: has 1 sentences, but <a> has 2"):
        merge({"a": ["x", "y"], "b": ["x"]})


@pytest.mark.parametrize("pattern", ["{}/hyp.{}.gz", "{}.{}", "out/{1}/{0}.txt", "{1}_{0}.cs"])
def test_systems_have_the_same_names_in_training_and_in_use(pattern):
    for part in ("train", "test-2"):
        paths = [pattern.format(part, name) for name in ("Online-A", "Online-B", "ours")]
        assert system_names(paths) == ["Online-A", "Online-B", "ours"]


@pytest.mark.parametrize(
    "text", ["1\n2e0\n-3\n", "\ufeff 1\r\n+2\r\n-3.\r\n\r\n", "[1, 2]\n[]\n[-3]", "1 2\n-3"]
)
def test_scores_in_any_layout(tmp_path, text):
    (tmp_path / "qe").write_bytes(text.encode())
    assert read_scores("qe", tmp_path / "qe", read_nbest([["a", "b"], [], ["c"]])).tolist() == [
        1,
        2,
        -3,
    ]


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (["1", "2"], "has 2 numbers, but <lists> has 3 hypotheses"),
        (["1", "nan", "3"], ":2: 'nan' is not a finite number"),
        (["1", "0,5", "3"], ":2: '0,5' is not"),
        (["1", "", "3"], ":2: this line has 0 numbers"),
        ([[1], [2, 3]], ":1: this line has 1 numbers, and should have 2"),
    ],
)
def test_scores_that_do_not_fit_are_refused(scores, message):
    with pytest.raises(InputError, match=message):
        read_scores("qe", scores, read_nbest([["a", "b"], ["c"]]))


@pytest.mark.parametrize("lists", [[["a"], ["c"]], list(merge({"x": ["a", "c"]}))])
def test_lists_with_a_line_for_every_sentence_refuse_a_longer_source(lists):
    with pytest.raises(InputError, match="<source>:3: has 3 lines, but <lists> has lists for 2"):
        open_dataset(lists, None, ["A", "B", "C"])
    with pytest.raises(InputError, match=r"\(ids 0 to 1\)$"):
        open_dataset(lists, ["a", "b", "c"])
    assert open_dataset(lists, ["a", "c"], ["A", "C", ""]).size == 2


def test_merging_keeps_sentences_that_no_system_translated():
    lines = list(merge({1: [["a"], []], 2: [["b"], []]}))
    assert texts(lines) == [["a", "b"], [""]]
    assert texts(merge({"a": np.array([["x", "y"]])})) == [["x", "y"]]


def test_merging_reads_files_of_objects_and_clips_on_request(tmp_path, leveret_smt):
    path = tmp_path / "beam"
    path.write_text('[{"text": "a", "score": -1}, {"text": "b", "score": -Infinity}]\n')
    with pytest.raises(InputError, match="beam:1: the score -inf .* --clip-inf"):
        merge({"a": path})
    assert "Gap.a= -99 " in leveret_smt("merge", f"a={path}", "--clip-inf").stdout


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([["a", "b"], ["c"]], indent=1),
        "['a', 'b']\n[('c', -1)]",
        '# beam 2\n["a", "b"]\n["c"]',
        '{"text": "a"}\n{"text": "b"}',
    ],
)
def test_lists_in_another_form_are_not_merged_as_sentences(text):
    with pytest.raises(InputError, match="<a>:1: this is neither a translation a line nor lists"):
        merge({"a": text.split("\n")})
    speech = ['"Yes," he said.', '"No."', '"Go",', '"Stay",', '"Now",', "[Music]"]
    assert texts(merge({"a": speech})) == [[line] for line in speech]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"lists": {"0": ["a"]}}, "<lists>: give a path, lines, or a list for each sentence"),
        ({"references": ["a", np.nan]}, "<references>:2: a sentence must be a string, not nan"),
        ({"source": ["A", None]}, "<source>:2: a sentence must be a string, not None"),
        ({"scores": np.array([1, 2])}, "scores go by name"),
        ({"scores": {"qe": {0: 0.9, 1: 0.1}}}, "list of numbers, not a dict"),
    ],
)
def test_pythons_inputs_of_the_wrong_kind_are_refused(inputs, message):
    with pytest.raises(InputError, match=message):
        open_dataset(**{"lists": [["a"], ["b"]]} | inputs)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('["a"]\r["b"]\r', "bare carriage returns"),
        ('{"hyps": ["a"]}', "JSON needs a line for each"),
    ],
)
def test_json_that_cannot_be_read_gets_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_nbest([text])
