"""Flat lists, and the other rules that keep each hypothesis with its sentence."""

import numpy as np
import pytest

from features.errors import InputError
from smt import merge, read_nbest


def entries(source, **options):
    return [[(one.text, one.total) for one in found] for found in read_nbest(source, **options)]


def drawn_lists(size):
    rng = np.random.default_rng(size)
    texts = ["Mam kota.", "AT&T |a|", "", "12", "[sic] tak", " żuk"]
    return [
        [(str(rng.choice(texts)), -round(rank + rng.random(), 2)) for rank in range(size)]
        for _ in range(15)
    ]


@pytest.mark.parametrize("size", [2, 5])
@pytest.mark.parametrize("line", ["{0}\t{1}", "{0}\t{1} ", "{1} ||| {0}"])
@pytest.mark.parametrize(("end", "between"), [("\n", ""), ("\r\n", "\r\n")])
def test_scored_lines_give_what_json_gives(tmp_path, size, line, end, between):
    lists, path = drawn_lists(size), tmp_path / "lists"
    blocks = ("".join(line.format(*entry) + end for entry in found) for found in lists)
    path.write_bytes(("\ufeff" + between.join(blocks) + end).encode())
    assert entries(path, list_size=size) == entries(path) == entries(lists)


def test_a_list_a_line_needs_no_size():
    lists = drawn_lists(3)
    lines = ["\t".join(f"{text}\t{score}" for text, score in found) for found in lists]
    assert entries(lines) == entries(lines, list_size=3) == entries(lists)


@pytest.mark.parametrize(
    ("text", "lists"),
    [
        ("a\nb\nc\nd\n\n", [["a", "b"], ["c", "d"]]),
        ("a\n\nc\n", [["a", ""], ["c", ""]]),
        ("a\nb\n\nc\nd\n", [["a", "b"], ["c", "d"]]),
        ("a\tb\nc\td\n", [["a", "b"], ["c", "d"]]),
        ("[a]\n{b}", [["[a]", "{b}"]]),
    ],
)
def test_lines_without_scores(text, lists):
    assert entries(text.split("\n"), list_size=2) == entries(lists)


@pytest.mark.parametrize(
    ("lines", "size", "message"),
    [
        (["Mam kota.\t-0.9", "Mam kot.\t-1.1"], None, "--list-size"),
        (["Mam kota.", "Mam kot."], None, "--list-size"),
        (["a", "b", "c"], 2, "3 hypotheses do not divide into lists of 2"),
        (["a\t-1", "b\t-2", "c", "d\t-3"], 2, ":3: .* lacks the score"),
        (["a\t-1", "b\tnan"], 2, ":2: the score nan"),
        (["a\t-1", "b\t-2", "c\t-3"] * 12, 2, "after every 3 lines"),
        (["a\t-1,5", "b\t-2,5"], 2, "written as -1.5"),
        (["a;-1.5", "b;-2.5"], 2, "follow a tab"),
        (["a"], 0, "from 1 up"),
        (['["a"]', "", '["b"]'], None, r":2: this line is blank: .* \[\]"),
        (['{"translation": "a", "score": 1}', ""] * 2, None, ":2: this line is blank"),
    ],
)
def test_lists_that_could_shift_are_refused(lines, size, message):
    with pytest.raises(InputError, match=message):
        read_nbest(lines, list_size=size)


def test_a_stray_joint_is_text_and_rare_pieces_are_not():
    plain = [["A whole sentence."]] * 400
    stray = ["Write to bob@@ home now.", "Write to bob@@ home."] * 30
    assert [text for text, _ in entries([*plain, stray])[-1]] == stray
    assert entries([*plain, ["a@@ b c@@ d e@@ f g@@ h"]])[-1][0][0] == "ab cd ef gh"


def test_merge_has_the_readers_limit():
    with pytest.raises(InputError, match="<b>:2: the hypothesis has more than 2000 words"):
        merge({"a": ["x", "y"], "b": ["x", "word " * 2001]})
    assert len(read_nbest(list(merge({"a": ["word " * 2000]})))) == 1
