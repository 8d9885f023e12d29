import itertools
import random

import numpy as np
import pytest
from sacrebleu import BLEU, CHRF

import smt.metrics
from features.errors import InputError
from smt import read_nbest
from smt.metrics.consensus import expected_scores
from smt.metrics.metric import Scoring, metric_named
from smt.text.vocabulary import Vocabulary

PIECES = [
    "a",
    "ab",
    "Ż",
    "1",
    "5.",
    ".",
    ",",
    "-",
    "&amp;",
    "|",
    '"',
    "我",
    "😀",
    " ",
    " ",
    " ",
    "\u00a0",
]


def raw_lines(count, seed):
    chance = random.Random(seed)
    return ["".join(chance.choices(PIECES, k=chance.randint(1, 14))) for _ in range(count)]


@pytest.mark.parametrize(
    ("metric", "tokenizer", "peer"),
    [
        ("chrf", "13a", CHRF()),
        *(("bleu", tokenize, BLEU(tokenize=tokenize)) for tokenize in ("13a", "zh", "intl")),
    ],
)
def test_raw_lists_score_as_in_sacrebleu(metric, tokenizer, peer):
    hypotheses = [*raw_lines(299, 0), ""]
    references = [[f"{line}a" for line in raw_lines(100, seed)] for seed in (1, 2)]
    (lists,) = read_nbest(zip(*[iter(hypotheses)] * 3)).chunks(Vocabulary())
    scoring = Scoring.named(metric, tokenizer)
    rows = scoring.statistics(lists, references)
    for rank in range(3):
        expected = peer.corpus_score(hypotheses[rank::3], references).score
        assert scoring.metric.score(rows[rank::3].sum(axis=0)) == pytest.approx(expected, abs=1e-9)
        assert (scoring.of_lines(hypotheses[rank::3], references) == rows[rank::3]).all()


def test_expected_chrf_equals_sacrebleu_on_every_pair():
    chrf, lines, offsets = metric_named("chrf"), ["", *raw_lines(24, 3)], np.array([0, 12, 13, 25])
    beliefs = np.random.default_rng(0).normal(size=(2, len(lines)))
    for metric in (chrf, chrf._replace(pairwise=None)):
        ours = expected_scores(metric, chrf.encode(lines), offsets, beliefs)
        for start, end in itertools.pairwise(offsets):
            own, weights = lines[start:end], np.exp(beliefs[:, start:end])
            gains = [[CHRF().sentence_score(h, [r]).score / 100 for h in own] for r in own]
            expected = weights @ gains / weights.sum(axis=1, keepdims=True)
            np.testing.assert_allclose(ours[:, start:end], expected, atol=1e-5)


def test_a_new_metric_is_one_file(tmp_path, monkeypatch):
    (tmp_path / "brevity.py").write_text(
        "import numpy as np\nfrom smt.metrics.metric import CorpusMetric\n"
        "rows = lambda said, meant, offsets: np.c_[said.lengths * 0 + 1, said.lengths]\n"
        "METRIC = CorpusMetric('Brevity', rows, lambda sums: 100 * sums[..., 0] / sums[..., 1])\n"
    )
    monkeypatch.setattr(smt.metrics, "__path__", [*smt.metrics.__path__, str(tmp_path)])
    lists = [["a b c", "a", "a b"]] * 20
    assert smt.Reranker(metric="brevity").fit(lists, ["a b c"] * 20).predict(lists[:1]) == ["a"]
    with pytest.raises(InputError, match="no metric 'meteor' .* there are bleu, chrf, brevity"):
        metric_named("meteor")
