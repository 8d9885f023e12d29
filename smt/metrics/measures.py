"""Every metric of ``score``, as statistics per sentence and a function of their sum."""

from __future__ import annotations

import string
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.kernels import Array
from smt.metrics import bleu as ours
from smt.nbest import Vocabulary
from smt.nbest.vocabulary import unescape

Lines: TypeAlias = Sequence[str]
Tally: TypeAlias = Callable[[Lines, Sequence[Lines]], Array]

_ASCII_LOWER_CASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class Settings(NamedTuple):
    reference_count: int = 1
    lowercase: bool = False
    tokenize: str = "none"
    lang: str | None = None
    synonyms: FilePath | None = None
    paraphrases: FilePath | None = None


class Measure(NamedTuple):
    name: str
    signature: str
    tally: Tally  # From hypotheses and sets of references to a row for each sentence.
    score: Callable[[Array], Any]  # From a sum of rows, or from many, to 0-100.
    details: Callable[[Array], dict[str, Any]] = lambda _: {}
    remark: Callable[[dict[str, Any]], str] = lambda _: ""


def _on_prepared(count: Tally, prepare: Callable[[str], str]) -> Tally:
    def counted(hypotheses: Lines, references: Sequence[Lines]) -> Array:
        prepared = [list(map(prepare, lines)) for lines in (hypotheses, *references)]
        return count(prepared[0], prepared[1:])

    return counted


def _on_words(count: Tally, settings: Settings) -> Tally:
    """Count on lines as sacrebleu's BLEU sees them, with words one space apart."""
    tokenize: Callable[[str], str] = str
    if settings.tokenize != "none":
        from sacrebleu import BLEU

        tokenize = BLEU(tokenize=settings.tokenize).tokenizer
    case = str.lower if settings.lowercase else str
    return _on_prepared(count, lambda line: " ".join(tokenize(case(unescape(line))).split()))


def _signature(settings: Settings, lowercase: bool = False) -> str:
    case = "lc" if settings.lowercase or lowercase else "mixed"
    return f"nrefs:{settings.reference_count}|case:{case}|tok:{settings.tokenize}"


def _sacrebleu_signature(metric: Any, settings: Settings) -> str:
    metric.num_refs = settings.reference_count
    return str(metric.get_signature())


def _bleu_statistics(hypotheses: Lines, references: Sequence[Lines]) -> Array:
    return ours.line_statistics(hypotheses, references, Vocabulary(str))


def _bleu_details(totals: Array) -> dict[str, Any]:
    length, reference_length = int(totals[ours.LENGTH]), int(totals[ours.REFERENCE_LENGTH])
    return {
        "precisions": ours.precisions(totals).tolist(),
        "brevity_penalty": float(ours.brevity_penalty(totals)),
        "ratio": length / reference_length if reference_length else 0.0,
        "hyp_len": length,
        "ref_len": reference_length,
    }


def _bleu_remark(details: dict[str, Any]) -> str:
    return (
        "{0:.1f}/{1:.1f}/{2:.1f}/{3:.1f} (BP={brevity_penalty:.3f}, ratio={ratio:.3f}, "
        "hyp_len={hyp_len}, ref_len={ref_len})".format(*details["precisions"], **details)
    )


def _bleu(settings: Settings) -> Measure:
    from sacrebleu import BLEU

    signature = _sacrebleu_signature(BLEU(settings.lowercase, tokenize=settings.tokenize), settings)
    count = _on_words(_bleu_statistics, settings)
    return Measure("BLEU", signature, count, ours.bleu, _bleu_details, _bleu_remark)


def _multi_bleu(settings: Settings) -> Measure:
    """The script reads bytes: it lowercases only ASCII, and neither tokenizes nor unescapes."""
    table = _ASCII_LOWER_CASE if settings.lowercase else {}
    count = _on_prepared(_bleu_statistics, lambda line: line.translate(table))
    return Measure("BLEU", "", count, lambda t: ours.bleu(t, False), _bleu_details, _bleu_remark)


def _through_sacrebleu(name: str, metric: Any, settings: Settings) -> Measure:
    def count(hypotheses: Lines, references: Sequence[Lines]) -> Array:
        return np.array(metric._extract_corpus_statistics(hypotheses, references))

    def score(totals: Array) -> Any:
        return np.apply_along_axis(lambda t: metric._compute_score_from_stats(t).score, -1, totals)

    signature = _sacrebleu_signature(metric, settings)
    return Measure(name, signature, _on_prepared(count, unescape), score)


def _chrf(settings: Settings) -> Measure:
    from sacrebleu import CHRF

    return _through_sacrebleu("chrF2", CHRF(lowercase=settings.lowercase), settings)


def _ter(settings: Settings) -> Measure:
    from sacrebleu import TER

    return _through_sacrebleu("TER", TER(), settings)


def _by_best_reference(
    count: Callable[[Lines, Lines], Array], merit: Callable[[Array], Any]
) -> Tally:
    def counted(hypotheses: Lines, references: Sequence[Lines]) -> Array:
        rows = np.stack([count(hypotheses, lines) for lines in references])
        return rows[merit(rows).argmax(axis=0), np.arange(len(hypotheses))]

    return counted


def _f_measure(settings: Settings) -> Measure:
    def count(hypotheses: Lines, references: Lines) -> Array:
        columns = [ours.MATCHES, ours.LENGTH, ours.REFERENCE_LENGTH]
        return _bleu_statistics(hypotheses, [references])[:, columns]

    def score(totals: Array) -> Any:
        return 200 * totals[..., 0] / np.maximum(totals[..., 1] + totals[..., 2], 1)

    def details(totals: Array) -> dict[str, Any]:
        precision, recall = (100 * totals[0] / np.maximum(totals[1:], 1)).tolist()
        return {"precision": precision, "recall": recall}

    counter = _on_words(_by_best_reference(count, score), settings)
    remark = "(precision={precision:.2f}, recall={recall:.2f})".format_map
    return Measure("F-measure", _signature(settings), counter, score, details, remark)


def _wer(settings: Settings) -> Measure:
    from rapidfuzz.distance import Levenshtein

    def count(hypotheses: Lines, references: Lines) -> Array:
        pairs = zip(map(str.split, hypotheses), map(str.split, references))
        return np.array([(Levenshtein.distance(said, meant), len(meant)) for said, meant in pairs])

    def score(totals: Array) -> Any:
        return 100 * totals[..., 0] / np.maximum(totals[..., 1], 1)

    counter = _on_words(_by_best_reference(count, lambda rows: -score(rows)), settings)
    return Measure("WER", _signature(settings), counter, score)


def _meteor(settings: Settings) -> Measure:
    from smt.metrics.meteor import Meteor, meteor

    matcher = Meteor(settings.lang, settings.synonyms, settings.paraphrases)
    stages = {
        "exact": True,
        f"{'lemma' if settings.lang == 'pl' else 'stem'}.{settings.lang}": settings.lang,
        "synonym": settings.synonyms,
        "paraphrase": settings.paraphrases,
    }
    signature = f"{_signature(settings, True)}|match:{'+'.join(filter(stages.get, stages))}"

    def count(hypotheses: Lines, references: Lines) -> Array:
        return np.array(list(map(matcher.statistics, hypotheses, references)))

    counter = _on_words(_by_best_reference(count, meteor), settings)
    return Measure("METEOR", signature, counter, meteor)


MEASURES = {
    "bleu": _bleu,
    "multi-bleu": _multi_bleu,
    "chrf": _chrf,
    "ter": _ter,
    "prf": _f_measure,
    "wer": _wer,
    "meteor": _meteor,
}


def measure_named(name: str, settings: Settings) -> Measure:
    """One of `MEASURES`.

    >>> wer = measure_named("wer", Settings())
    >>> float(wer.score(wer.tally(["a b c d"], [["a x c d"]]).sum(axis=0)))
    25.0
    """
    if name not in MEASURES:
        raise InputError(f"there is no metric '{name}'; there are {', '.join(MEASURES)}")
    return MEASURES[name](settings)
