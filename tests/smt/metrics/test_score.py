import itertools
import json
import random
import tracemalloc
import unicodedata
from collections import Counter

import numpy as np
import pytest
from sacrebleu import BLEU, CHRF, TER
from sacrebleu.significance import PairedTest

from smt.metrics.bootstrap import paired_bootstrap
from smt.metrics.measures import MEASURES, MetricSettings, measure_named
from smt.metrics.meteor import Meteor, meteor
from smt.metrics.metric import default_tokenizer
from smt.nbest import read_nbest
from smt.rerank.synthetic import sample

DATA = sample(60, seed=5)
FIRST, SECOND = ([each[rank].text for each in read_nbest(DATA.lists)] for rank in (0, 1))


@pytest.fixture
def score(tmp_path, leveret_smt):
    def run(*flags, status=0, **texts):
        for name, lines in {"hyp": FIRST, "ref": DATA.references, **texts}.items():
            (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
        return leveret_smt("score", "hyp", "-r", "ref", *flags, cwd=tmp_path, status=status)

    return run


def total(name, hypotheses, references, **settings):
    measure = measure_named(name, MetricSettings(len(references), **settings))
    sums = measure.tally(hypotheses, references).sum(axis=0)
    return measure.score(sums), measure.details(sums)


def test_scores_and_signatures_equal_sacrebleus(score):
    found = json.loads(
        score("-r", "other", "-m", "bleu,chrF", "ter", "--json", other=SECOND).stdout
    )
    for name, peer in {"bleu": BLEU(tokenize="none"), "chrf": CHRF(), "ter": TER()}.items():
        expected = peer.corpus_score(FIRST, [DATA.references, SECOND])
        assert found[name]["score"] == pytest.approx(expected.score)
        assert found[name]["signature"] == str(peer.get_signature())


def test_tokenizing_and_lowercasing_equal_sacrebleus():
    hypotheses, references = ["Żółw, (a) cat sat on it."], [["żółw, (A) cat\u00a0sat on that."]]
    ours, details = total("bleu", hypotheses, references, tokenize="13a", lowercase=True)
    expected = BLEU(lowercase=True).corpus_score(hypotheses, references)
    assert (ours, *details["precisions"]) == pytest.approx((expected.score, *expected.precisions))


def test_the_multi_bleu_line_lowercases_only_ascii(score):
    found = score("-m", "multi-bleu", "-lc", hyp=["A b c d Ż"], ref=["a b c d ż f"])
    assert found.stdout == (
        "BLEU = 54.75, 80.0/75.0/66.7/50.0 (BP=0.819, ratio=0.833, hyp_len=5, ref_len=6)\n"
    )


def test_the_bootstrap_equals_sacrebleus(score):
    found = json.loads(score("--baseline", "other", "--json", other=SECOND).stdout)["bleu"]
    systems, metrics = [("old", SECOND), ("new", FIRST)], {"BLEU": BLEU(tokenize="none")}
    _, results = PairedTest(systems, metrics, [DATA.references], "bs", 1000)()
    baseline, expected = results["BLEU"]
    assert found["baseline"] == pytest.approx(baseline.score)
    assert (found["interval"][1] - found["interval"][0]) / 2 == pytest.approx(expected.ci, 1e-4)
    assert "p = 1.000" in score("--baseline", "hyp").stdout


def test_the_p_value_agrees_with_the_interval():
    chance, verdicts = np.random.default_rng(0), set()
    for _ in range(40):
        gains = chance.exponential(size=(30, 1)) ** 2 - 1
        _, found = paired_bootstrap([0 * gains, gains], lambda totals: totals[..., 0])
        verdicts.add((found.p_value < 0.05, found.gain_low > 0 or found.gain_high < 0))
    assert verdicts == {(True, True), (False, False)}


def assert_sacrebleus(found, hypotheses, references, **options):
    for name, peer in {"bleu": BLEU(**options), "chrf": CHRF(), "ter": TER()}.items():
        assert found[name]["score"] == pytest.approx(
            peer.corpus_score(hypotheses, references).score
        )
        assert found[name]["signature"] == str(peer.get_signature())


@pytest.mark.parametrize(
    ("said", "meant", "flags", "lang"),
    [
        ("Yes, the cat sat on it.", "Yes, the cat sat on that.", [], "en"),
        ("It&apos;s fine &amp; so on .", "It's fine & so on .", ["--tokenize", "13a"], "en"),
        ("वह एक बड़ा देश है, भारत।", "वह एक बड़ा देश है, चीन।", [], "hi"),
        ("我有一只黑色的猫", "我有一只白色的猫", ["--lang", "zh_CN"], "zh"),
        ("我有一只黑色的猫。", "我有一只白色的猫。", [], "zh"),
    ],
)
def test_raw_text_scores_as_in_sacrebleu(score, said, meant, flags, lang):
    found = json.loads(score("-m", "all", "--json", *flags, hyp=[said], ref=[meant]).stdout)
    assert_sacrebleus(found, [said], [[meant]], trg_lang=lang)


def test_segmented_chinese_is_not_tokenized_again():
    assert default_tokenizer([["我 有 一只 黑色 的 猫 。"]], "zh") == "none"
    assert default_tokenizer([["私は黒い猫を飼っています"]], None) == "ja-mecab"


def test_the_signature_shows_what_sacrebleu_would_not_do(score):
    said = unicodedata.normalize("NFD", "żółta łódź &apos; płynie dziś wolno .")
    found = score("-m", "bleu,chrf,ter,wer", hyp=[said], ref=["żółta łódź ' płynie dziś wolno ."])
    assert found.stdout.startswith("BLEU = 100.00")
    assert found.stdout.count("|unescape:moses|unicode:nfc\n") == 4


@pytest.mark.parametrize("name", MEASURES)
def test_canonically_equal_text_is_equal(name):
    line = "żółta łódź płynie 한국 Việt ."
    other = unicodedata.normalize("NFD", line)
    assert total(name, [other], [[line]]) == total(name, [line], [[other]])
    assert total(name, [other], [[line]]) == total(name, [line], [[line]])


def test_meteors_tables_may_be_decomposed(tmp_path):
    (tmp_path / "synonyms").write_text(unicodedata.normalize("NFD", "łódź żaglówka\n"))
    (tmp_path / "paraphrases").write_text(unicodedata.normalize("NFD", "dziś ||| tego dnia\n"))
    matcher = Meteor(None, tmp_path / "synonyms", tmp_path / "paraphrases")
    assert matcher.statistics("łódź dziś", "żaglówka tego dnia").tolist() == [2, 3, 2, 3, 1]


@pytest.mark.parametrize("name", MEASURES)
def test_a_blank_line_is_no_reference(name):
    hypotheses, full = ["a", "x", "a b c d e", ""], ["a b c d", "a b c", "a b c d e", ""]
    for references in ([full, [""] * 4], [[" "] * 4, full]):
        assert total(name, hypotheses, references) == total(name, hypotheses, [full])


def test_missing_references_score_as_in_sacrebleu(score):
    other = [line if at % 3 else None for at, line in enumerate(SECOND)]
    short = [" ".join(line.split()[: at % 9]) for at, line in enumerate(FIRST)]
    flags = ("-r", "other", "-m", "all", "--json", "--tokenize", "none")
    found = json.loads(score(*flags, hyp=short, other=[line or "" for line in other]).stdout)
    assert_sacrebleus(found, short, [DATA.references, other], tokenize="none")


def edit_distance(said, meant):
    row = list(range(len(meant) + 1))
    for at, word in enumerate(said, 1):
        above, row = row, [at]
        for column, other in enumerate(meant):
            row.append(min(above[column] + (word != other), above[column + 1] + 1, row[-1] + 1))
    return row[-1]


def test_word_measures_equal_naive_versions():
    hypotheses = [line.replace(" .", " , , .") for line in FIRST]
    pairs = [(said.split(), meant.split()) for said, meant in zip(hypotheses, DATA.references)]
    said, meant = (sum(len(pair[side]) for pair in pairs) for side in (0, 1))
    common = sum((Counter(a) & Counter(b)).total() for a, b in pairs)
    f_measure, details = total("prf", hypotheses, [DATA.references])
    assert details == pytest.approx(
        {"precision": 100 * common / said, "recall": 100 * common / meant}
    )
    assert f_measure == pytest.approx(200 * common / (said + meant))
    errors = sum(itertools.starmap(edit_distance, pairs))
    assert total("wer", hypotheses, [DATA.references])[0] == pytest.approx(100 * errors / meant)
    assert total("wer", hypotheses, [DATA.references, hypotheses])[0] == 0


def test_meteor_aligns_as_an_exhaustive_search_does():
    chance, matcher = random.Random(0), Meteor()
    for _ in range(150):
        ours, theirs = (chance.choices("abc", k=chance.randint(0, 6)) for _ in range(2))
        options = [[None, *(n for n, other in enumerate(theirs) if other == w)] for w in ours]
        best = (0, 0)
        for places in itertools.product(*options):
            links = {(at, place) for at, place in enumerate(places) if place is not None}
            if len({place for _, place in links}) == len(links):
                best = max(best, (len(links), -sum((a - 1, b - 1) not in links for a, b in links)))
        found = matcher.statistics(" ".join(ours), " ".join(theirs)).tolist()
        assert found == [len(ours), len(theirs), best[0], best[0], -best[1]]


def test_meteor_formula_and_tables(tmp_path):
    # Six of seven words match, in two chunks.
    statistics = Meteor().statistics("the cat was sat on the mat", "the cat sat on the mat")
    assert meteor(statistics) == pytest.approx(100 * 60 / 61 * (1 - 0.5 / 27))
    (tmp_path / "synonyms").write_text("sofa, couch\n")
    (tmp_path / "paraphrases").write_text("died ||| passed away\n\n")
    matcher = Meteor("en", tmp_path / "synonyms", tmp_path / "paraphrases")
    assert matcher.statistics("sofas passed away", "Couch died").tolist() == [3, 2, 3, 2, 1]


def test_meteor_matches_polish_lemmas():
    pytest.importorskip("morfeusz2")
    assert Meteor("pl").statistics("psy idą", "psem szedł").tolist() == [2, 2, 2, 2, 1]


def test_inputs_that_do_not_fit(score):
    assert (
        score(ref=DATA.references[:-1], status=1).stderr == "ref:60: has 59 lines, but hyp has 60\n"
    )
    assert "has 60 lines, but hyp has 59" in score(hyp=FIRST[:-1], status=1).stderr
    assert "n-best lists" in score(hyp=DATA.lists, status=1).stderr
    assert "no metric 'blue'" in score("-m", "blue", status=1).stderr
    raw = [line.replace(" .", ".") for line in DATA.references]
    assert "look untokenized" in score("--tokenize", "none", ref=raw).stderr
    assert "n-best lists" in score(ref=['{"translation": "a"}'] * 60, status=1).stderr
    assert score(ref=[*DATA.references, ""]).stdout == score().stdout


def test_meteor_needs_little_memory_for_a_line_of_one_word_repeated():
    line = "a " * 200
    tracemalloc.start()
    statistics = Meteor().statistics(line, line)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert statistics.tolist() == [200, 200, 200, 200, 1]
    assert peak < 10e6


def test_a_language_with_its_region_and_an_empty_list_of_metrics(leveret_smt, tmp_path):
    (text := tmp_path / "text").write_text("a b c d\n")
    scoring = ("score", text, "-r", text, "-m")
    assert "stem.en" in leveret_smt(*scoring, "meteor", "--lang", "en_US").stdout
    assert "'metrics' is empty" in leveret_smt(*scoring, "", status=1).stderr
    assert leveret_smt(*scoring, ",").stdout.startswith("BLEU = 100.00")
