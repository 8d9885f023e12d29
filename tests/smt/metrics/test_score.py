import itertools
import json
import random
import tracemalloc
from collections import Counter

import pytest
from sacrebleu import BLEU, CHRF, TER
from sacrebleu.significance import PairedTest

from smt.metrics.measures import Settings, measure_named
from smt.metrics.meteor import Meteor, meteor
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
    measure = measure_named(name, Settings(len(references), **settings))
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
    assert found["p_value"] == pytest.approx(expected.p_value)
    assert (found["interval"][1] - found["interval"][0]) / 2 == pytest.approx(expected.ci, 1e-4)
    assert "p = 1.000" in score("--baseline", "hyp").stdout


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
    assert "look untokenized" in score(ref=[x.replace(" .", ".") for x in DATA.references]).stderr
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
    assert leveret_smt(*scoring, "").stdout.startswith("BLEU = 100.00")
