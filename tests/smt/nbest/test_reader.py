import gzip
import json
import math
import random

import numpy as np
import pytest

from features.errors import InputError
from smt import read_nbest
from smt.nbest import Hypothesis, reader
from smt.text.sentences import Sentences
from smt.text.vocabulary import Vocabulary

SCORES = {"LM0": [-4.5], "TM0": [-1.0, 2e-3]}
CLEAN = (
    "0 ||| a ż  ||| LM0= -4.5 TM0= -1 2e-3 ||| -1.5 ||| 0-0 2-1 \n"
    "0 ||| a  ||| LM0= -5 TM0= 0 1 ||| -2 ||| 0-0 \n"
    "1 ||| b  ||| LM0= -6 TM0= 1 1 ||| -3 ||| 0-0\n"
)


def entries(source, **options):
    return [entry for hypotheses in read_nbest(source, **options) for entry in hypotheses]


def written(tmp_path, content):
    path = tmp_path / "lists"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    ("line", "scores", "total", "alignment"),
    [
        ("0 ||| a b  ||| LM0= -4.5 TM0= -1 2e-3 ||| -1.5", SCORES, -1.5, None),
        ("0|||a b|||LM0= -4.5 TM0= -1 2E-3|||-1.5|||0-0 1-1", SCORES, -1.5, [(0, 0), (1, 1)]),
        ("0 ||| a b ||| d: 0 -7 lm: -4 ||| +1", {"d": [0, -7], "lm": [-4]}, 1, None),
        ("0 ||| a b ||| 1 .5 ||| 1", {"": [1, 0.5]}, 1, None),
        ("0 ||| a b ||| 1 wt_a=b~c:= 2 ||| 1", {"": [1], "wt_a=b~c:": [2]}, 1, None),
        ("0 ||| a b ||| w= 1 ||| 1 ||| 0-1=0 2=1 ||| 2-1", {"w": [1]}, 1, [(2, 1)]),
        ("0 ||| a b ||| w= 1 ||| 1 ||| 0-1=0-1", {"w": [1]}, 1, None),
        ("0 ||| a b ||| w= 1 ||| 1 ||| 0-0 ||| [S [X a] b]", {"w": [1]}, 1, [(0, 0)]),
        ("0 ||| a |0-1| b |2-2|  ||| w= 1 ||| 1", {"w": [1]}, 1, None),
        ("0 ||| a|DT|x b|NN |0-1,wa=0-0 1-1 ,total=-1, 2| ||| w= 1 ||| 1", {"w": [1]}, 1, None),
        ("0 ||| a b ||| w= 1", {"w": [1]}, 0, None),
        ("0 ||| a b |||  ||| 1", {}, 1, None),
        ("0 ||| a b ||| Glue=2 LM=-4.5 ||| -1 ||| 0.3", {"Glue": [2], "LM": [-4.5]}, -1, None),
        ("0 ||| a b ||| tm_pt_0=-3.000 ||| -1", {"tm_pt_0": [-3]}, -1, None),
        ("0 ||| a b ||| 0-0 ||| WordScores= -1 -2 ||| F0= -4 ||| -2", {"F0": [-4]}, -2, [(0, 0)]),
        ("0 ||| a b ||| 0.9,0.1 0.2,0.8 ||| F0=-4 S= 1 ||| -2", {"F0": [-4], "S": [1]}, -2, None),
        ("0 ||| a b ||| F0= -1 WordScores= -.3 -.7 ||| -2", {"F0": [-1]}, -2, None),
        ("0 ||| a b ||| WordScores= -.3 -inf F0= -1 |||-2", {"F0": [-1]}, -2, None),
        ("0 ||| a b ||| -2.5 -7", {"": [-2.5, -7]}, -2.5, None),
    ],
)
def test_variants_of_the_line(line, scores, total, alignment):
    assert entries([line]) == [Hypothesis(0, "a b", scores, total, alignment)]


def test_escapes_bars_and_other_factor_delimiters():
    line = "0 ||| &amp;lt; &#124; | a|b &apos;s |x| c d ||| 1 ||| 1"
    assert entries([line])[0].text == "&lt; | | a|b 's |x| c d"
    assert entries(["0 ||| a/X b/Y ||| 1 ||| 1"], factor_delimiter="/")[0].text == "a b"


@pytest.mark.parametrize("text", ["wynik |2-1| dziś", "wynik |2-1|", "|0-0| do przerwy"])
def test_a_span_is_a_word_in_lists_that_are_not_segmented(text):
    assert entries([f"0 ||| {text} ||| F0= -1 ||| -1"])[0].text == text


def test_each_hypothesis_keeps_its_spelling():
    texts = ["ż &amp; ż", "z\u0307 &amp; ż"]
    found = entries([f"0 ||| {text} ||| 1 ||| 1" for text in texts])
    assert [entry.text for entry in found] == ["ż & ż", "z\u0307 & ż"]


def test_rising_numbers_are_costs():
    def totals(*numbers):
        return [entry.total for entry in entries([f"0 ||| a ||| {n}" for n in numbers])]

    assert totals(0, 0.5, 9) == [0, -0.5, -9]
    assert totals(9, 0.5, 0) == [9, 0.5, 0]
    assert totals(-9, -0.5) == [-9, -0.5]
    with pytest.raises(InputError, match="costs or merits"):
        totals(1, 9, 2)


@pytest.mark.parametrize("form", ["{} ||| a ||| 1 ||| 1", "H-{}\t-1\ta"])
def test_joined_shards_are_refused(form):
    with pytest.raises(InputError, match="<lists>:4: the ids start again"):
        entries([form.format(sentence) for sentence in (0, 1, 2, 0, 1)])


def test_a_list_larger_than_a_block_is_one_list():
    (lists,) = read_nbest([f"0 ||| {'a' * 2**18} ||| 1 ||| 1"] * 9).chunks(Vocabulary())
    assert lists.offsets.tolist() == [0, 9]


def test_gaps_and_empty_hypotheses():
    lists = list(read_nbest(["1 |||  ||| w= 0 ||| 0 ||| ", "1 ||| a ||| w= 1 ||| -1 ||| 0-0"]))
    assert [[(h.text, h.alignment) for h in each] for each in lists] == [
        [],
        [("", []), ("a", [(0, 0)])],
    ]


@pytest.mark.parametrize("first_id", [0, 1])
def test_sockeye(first_id):
    records = [
        {"translation": "a", "score": 1, "translations": ["a", "b ||| c"], "scores": [[1], [2]]},
        {"translation": "", "score": math.inf},
        {"translation": "d", "score": 0.5},
    ]
    lines = [json.dumps({"sentence_id": n, **each}) for n, each in enumerate(records, first_id)]
    found = [(entry.id, entry.text, entry.total) for entry in entries(lines)]
    assert found == [(0, "a", -1), (0, "b ||| c", -2), (1, "", 0), (2, "d", -0.5)]


def test_fairseq_in_batch_order():
    text = (
        "2024 | INFO | loading\nS-1\tx\nT-1\ty\nH-1\t-1\tb .\nD-1\t-1\tb .\nP-1\t-1 -1\nA-1\t0-0\n"
        "S-0\tx\nH-0\t-2\ta\nA-0\t1-0\nH-0\t-4\t\nA-0\t\nGenerate test with beam=2: BLEU4 = 1\n"
    )
    found = entries(text.splitlines())
    assert [(h.id, h.text, h.alignment) for h in found] == [
        (0, "a", [(1, 0)]),
        (0, "", []),
        (1, "b .", [(0, 0)]),
    ]
    assert found[0].total == pytest.approx(math.log(0.25))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.rstrip(),
        lambda text: "\n \n" + text.replace("\n", "\n\n"),
        lambda text: text.replace(" ", "\t"),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_files_as_people_save_them(tmp_path, spoil):
    assert entries(written(tmp_path, spoil(CLEAN))) == entries(CLEAN.splitlines())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"just words", r"has no '\|\|\|'"),
        (b"-1 ||| a ||| LM0= 1 ||| 1 ||| 0-0", "id '-1' is not a whole number"),
        (b"99999999999999999999999 ||| a ||| LM0= 1 ||| 1 ||| 0-0", "past the limit"),
        (b"2 ||| a ||| LM0= 1", "fewer fields"),
        (b"2 ||| a ||| LM0= 1 ||| 1", "fewer fields"),
        (b"2 ||| a ||| LM0= nan ||| 1 ||| 0-0", "'nan' in the scores"),
        (b"2 ||| a ||| LM0= -inf ||| 1 ||| 0-0", "--clip-inf"),
        (b"2 ||| a ||| LM0= 1e99 ||| 1 ||| 0-0", "'1e99' in the scores"),
        (b"2 ||| a ||| LM0= 1,5 ||| 1 ||| 0-0", "'1,5' in the scores"),
        (b"2 ||| a ||| LM0= TM0= 1 ||| 1 ||| 0-0", "'LM0=' has no value"),
        (b"2 ||| a ||| LM0= 1 ||| 1e ||| 0-0", "total score '1e'"),
        (b"2 ||| a ||| LM0= 1 ||| 1 ||| 0-x", "'0-x' in the word alignment"),
        (b"2 ||| \xb1 ||| LM0= 1 ||| 1 ||| 0-0", "not UTF-8"),
        (b"2 ||| " + b"a " * 2001 + b"||| LM0= 1 ||| 1 ||| 0-0", "more than 2000 words"),
        (b"2 ||| " + b"a" * 2**20, "longer than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    path = written(tmp_path, CLEAN.encode() + b"\n" + line + b"\n")
    with pytest.raises(InputError, match=cause) as caught:
        entries(path)
    assert str(caught.value).startswith(f"{path}:5: ")


def test_minus_infinity_is_clipped_on_request():
    (entry,) = entries(["0 ||| a ||| LM0= -inf ||| -Inf"], clip_infinity=True)
    assert (entry.scores, entry.total) == ({"LM0": [-100]}, -100)


@pytest.mark.parametrize(
    "lines",
    [
        ["H-0\t-1\ta", "H-0\t-inf\tb"],
        ['{"translations": ["a", "b"], "scores": [1, Infinity]}'],
    ],
)
def test_minus_infinity_in_other_formats(lines):
    assert entries(lines, clip_infinity=True)[1].total == -100
    with pytest.raises(InputError, match="--clip-inf"):
        entries(lines)


def test_a_clipped_total_beats_no_other():
    found = entries(["0 ||| a ||| -250", "0 ||| b ||| -inf"], clip_infinity=True)
    assert [entry.total for entry in found] == [-250, -250]


def test_any_order_and_chunking_gives_the_same_lists(monkeypatch):
    chance = random.Random(0)
    made = [
        (chance.randrange(300), f"w{chance.randrange(900)} {'x' * chance.randint(1, 70)}", n / 8)
        for n in range(20000)
    ]
    monkeypatch.setattr(reader, "CHUNK_BYTES", 50_000)
    nbest = read_nbest(f"{at} ||| {text} ||| f= 1 ||| {total}" for at, text, total in made)
    expected = sorted(made, key=lambda entry: entry[0])
    assert len(nbest.plan()) > 10
    assert [(h.id, h.text, h.total) for h in entries(nbest)] == expected
    positions = [at for chosen in nbest.plan() for at in nbest.line_positions(chosen)]
    assert [made[at] for at in positions] == expected


def test_mangled_lines_are_read_or_refused_but_never_crash(tmp_path):
    chance, refused = random.Random(1), 0
    for _ in range(400):
        text = bytearray(CLEAN.encode())
        for _ in range(3):
            at = chance.randrange(len(text))
            text[at : at + chance.randrange(4)] = chance.choice(
                [b"", b"|", b"|||", b"\n", b"=", b"-", b"|1-", b"e", b"\xff", b"\0", b":"]
            )
        try:
            entries(written(tmp_path, bytes(text)))
        except InputError:
            refused += 1
    assert 100 < refused < 400


def test_links_are_checked_against_both_sentences():
    vocabulary = Vocabulary()
    (lists,) = read_nbest(CLEAN.splitlines()).chunks(vocabulary)
    ends_dropped = lists.checked_links(Sentences.of(["x y", "x"], vocabulary))
    assert ends_dropped.offsets.tolist() == [0, 1, 2, 3]
    with pytest.raises(InputError, match="<lists>:1: the link 2-1 does not fit a source of 1"):
        lists.checked_links(Sentences.of(["x", "x"], vocabulary))


@pytest.mark.parametrize("name", ["align-seg", "report-seg", "sparse", "unlabeled"])
def test_moses_variants_hold_the_same_hypotheses(shared_data, name):
    plain, other = (entries(shared_data / f"nbest/samples/{n}.nbest") for n in ("plain", name))
    assert [(h.id, h.text, h.total) for h in other] == [(h.id, h.text, h.total) for h in plain]


def test_files_joined_with_their_byte_order_marks():
    lines = ["0 ||| a ||| F= 1 ||| 1", "0 ||| b ||| F= 1 ||| 0", "", "1 ||| c ||| F= 2 ||| 1"]
    assert list(read_nbest([f"\ufeff{line}" for line in lines])) == list(read_nbest(lines))


def test_short_and_long_decimals_read_as_python_reads_them():
    random = np.random.default_rng(0)
    sizes = zip(
        random.normal(size=500) * 10.0 ** random.integers(-3, 8, 500), random.integers(9, size=500)
    )
    numbers = [f"{number:.{decimals}f}" for number, decimals in sizes]
    numbers += ["5.", ".5", "-.5", "+1", "00000001", "99999999", "1e3", "-0"]
    (entry,) = entries([f"0 ||| a ||| F= {' '.join(numbers)}|||1.5"])
    assert np.float32(entry.scores["F"]).tolist() == np.float32(numbers).tolist()
