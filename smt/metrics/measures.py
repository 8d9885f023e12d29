"""This module defines the metrics that ``leveret-smt score`` prints.

Each is a `Measure`, which counts statistics for each sentence and scores their sum.
"""

from __future__ import annotations

import string
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.kernels import Array
from smt.languages import language_for
from smt.metrics import bleu, chrf
from smt.metrics.metric import OWN_TOKENIZERS, cleaner_for, tokenizer_named
from smt.text.vocabulary import composed, unescape

Lines: TypeAlias = Sequence[str]
Tally: TypeAlias = Callable[[Lines, Sequence[Lines]], Array]

_ASCII_LOWER_CASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class MetricSettings(NamedTuple):
    """`MetricSettings` say how text is prepared for scoring, such as its tokenizer and case.

    They also hold what is reported in the signature, the sacrebleu-style summary after a score.
    """

    reference_count: int | None = 1  # None if it differs between sentences.
    lowercase: bool = False
    tokenize: str = "none"
    lang: str | None = None
    synonyms: FilePath | None = None
    paraphrases: FilePath | None = None
    #: The signature reports these traits of the text, which Leveret undoes and sacrebleu does not.
    has_escapes: bool = False
    has_decomposed: bool = False
    has_pieces: bool = False

    @property
    def normalise(self) -> Callable[[str], str]:
        clean = cleaner_for(self.tokenize)
        return (lambda line: clean(line).lower()) if self.lowercase else clean

    def describing(self, systems: Sequence[Lines], references: Sequence[Lines]) -> MetricSettings:
        """Return a copy that records the facts about these texts that a score's signature reports.

        The facts are the number of references, and whether the texts have Moses' escapes or
        decomposed Unicode characters.
        """
        counts = {len(_non_blank(lines)) for lines in zip(*references)}
        text = "\n".join("\n".join(lines) for lines in (*systems, *references))
        return self._replace(
            reference_count=counts.pop() if len(counts) == 1 else None,
            has_escapes=self.tokenize == "none" and unescape(text) != text,
            has_decomposed=composed(text) != text,
        )


class Measure(NamedTuple):
    """A `Measure` is a metric as ``leveret-smt score`` prints it, with a signature and details.

    BLEU and chrF take their statistics and score from their `CorpusMetric`. The other measures are
    counted in Python, a sentence at a time, and so serve only for scoring.
    """

    name: str
    signature: str
    tally: Tally  # From hypotheses and sets of references to a row for each sentence.
    score: Callable[[Array], Array]  # From a sum of rows, or from many, to 0-100.
    details: Callable[[Array], dict[str, Any]] = lambda _: {}
    remark: Callable[[dict[str, Any]], str] = lambda _: ""


def _non_blank(references: Lines) -> list[str]:
    """Return one sentence's references without the blank ones, or one blank if all are blank."""
    return [line for line in references if line.strip()] or [""]


def _on_prepared(count: Tally, prepare: Callable[[str], str]) -> Tally:
    def counted(hypotheses: Lines, references: Sequence[Lines]) -> Array:
        prepared = [list(map(prepare, lines)) for lines in (hypotheses, *references)]
        return count(prepared[0], prepared[1:])

    return counted


def _on_words(count: Tally, settings: MetricSettings) -> Tally:
    """Return a function that normalizes and tokenizes its lines, then passes them to ``count``."""
    tokenize, normalise = tokenizer_named(settings.tokenize), settings.normalise
    return _on_prepared(count, lambda line: tokenize(normalise(line)))


def _stand_in_references(settings: MetricSettings) -> list[list[Any]]:
    """Return dummy references, since sacrebleu gives no signature until it has counted some."""
    count = settings.reference_count
    return [["a"]] * count if count else [["a", "a"], ["a", None]]


def _signed(signature: object, settings: MetricSettings) -> str:
    escapes = "|unescape:moses" * settings.has_escapes
    forms = "|unicode:nfc" * settings.has_decomposed
    pieces = "|subwords:joined" * settings.has_pieces
    return f"{signature}{escapes}{forms}{pieces}"


def _signature(settings: MetricSettings, lowercase: bool = False) -> str:
    case = "lc" if settings.lowercase or lowercase else "mixed"
    count = settings.reference_count or "var"
    return _signed(f"nrefs:{count}|case:{case}|tok:{settings.tokenize}", settings)


def _bleu_details(totals: Array) -> dict[str, Any]:
    length, reference_length = int(totals[bleu.LENGTH]), int(totals[bleu.REFERENCE_LENGTH])
    return {
        "precisions": bleu.precisions(totals).tolist(),
        "brevity_penalty": float(bleu.brevity_penalty(totals)),
        "ratio": length / reference_length if reference_length else 0.0,
        "hyp_len": length,
        "ref_len": reference_length,
    }


def _bleu_remark(details: dict[str, Any]) -> str:
    return (
        "{0:.1f}/{1:.1f}/{2:.1f}/{3:.1f} (BP={brevity_penalty:.3f}, ratio={ratio:.3f}, "
        "hyp_len={hyp_len}, ref_len={ref_len})".format(*details["precisions"], **details)
    )


def _bleu(settings: MetricSettings) -> Measure:
    from sacrebleu import BLEU

    count, references = _on_words(bleu.METRIC.of_lines, settings), _stand_in_references(settings)
    metric = BLEU(settings.lowercase, tokenize=settings.tokenize, references=references)
    signature = _signed(metric.get_signature(), settings)
    return Measure("BLEU", signature, count, bleu.bleu, _bleu_details, _bleu_remark)


def _multi_bleu(settings: MetricSettings) -> Measure:
    """Imitate multi-bleu.perl, which lowercases only ASCII, and neither tokenizes nor unescapes."""
    table = _ASCII_LOWER_CASE if settings.lowercase else {}
    count = _on_prepared(bleu.METRIC.of_lines, lambda line: composed(line).translate(table))
    return Measure("BLEU", "", count, lambda t: bleu.bleu(t, False), _bleu_details, _bleu_remark)


def _by_best_reference(
    count: Callable[[Lines, Lines], Array], merit: Callable[[Array], Array]
) -> Tally:
    """Wrap ``count`` so that each sentence is scored against its best non-blank reference.

    ``merit`` turns a row of statistics into a number, and the reference with the highest wins.
    """

    def counted(hypotheses: Lines, references: Sequence[Lines]) -> Array:
        rows = np.stack([count(hypotheses, lines) for lines in references])
        is_given = np.array([[bool(line.strip()) for line in lines] for lines in references])
        best = np.where(is_given, merit(rows), -np.inf).argmax(axis=0)
        return rows[best, np.arange(len(best))]

    return counted


def _chrf(settings: MetricSettings) -> Measure:
    from sacrebleu import CHRF

    peer = CHRF(lowercase=settings.lowercase, references=_stand_in_references(settings))
    count = _on_prepared(chrf.METRIC.of_lines, settings.normalise)
    return Measure(chrf.METRIC.name, _signed(peer.get_signature(), settings), count, chrf.chrf)


def _error_rate(totals: Array) -> Array:
    """Return the number of edits per 100 words of the reference."""
    return 100 * totals[..., 0] / np.maximum(totals[..., 1], 1)


def _ter(settings: MetricSettings) -> Measure:
    from sacrebleu import TER

    metric = TER(references=_stand_in_references(settings))

    def count(hypotheses: Lines, references: Sequence[Lines]) -> Array:
        scores: Any = map(metric.sentence_score, hypotheses, map(_non_blank, zip(*references)))
        return np.array([(score.num_edits, score.ref_length) for score in scores])

    def score(totals: Array) -> Array:
        return np.where(totals[..., 1] > 0, _error_rate(totals), 100.0 * (totals[..., 0] > 0))

    signature = _signed(metric.get_signature(), settings)
    return Measure("TER", signature, _on_prepared(count, cleaner_for(settings.tokenize)), score)


def _f_measure(settings: MetricSettings) -> Measure:
    def count(hypotheses: Lines, references: Lines) -> Array:
        columns = [bleu.MATCHES, bleu.LENGTH, bleu.REFERENCE_LENGTH]
        return bleu.METRIC.of_lines(hypotheses, [references])[:, columns]

    def score(totals: Array) -> Array:
        return 200 * totals[..., 0] / np.maximum(totals[..., 1] + totals[..., 2], 1)

    def details(totals: Array) -> dict[str, Any]:
        precision, recall = (100 * totals[0] / np.maximum(totals[1:], 1)).tolist()
        return {"precision": precision, "recall": recall}

    counter = _on_words(_by_best_reference(count, score), settings)
    remark = "(precision={precision:.2f}, recall={recall:.2f})".format_map
    return Measure("F-measure", _signature(settings), counter, score, details, remark)


def _wer(settings: MetricSettings) -> Measure:
    from rapidfuzz.distance import Levenshtein

    def count(hypotheses: Lines, references: Lines) -> Array:
        pairs = zip(map(str.split, hypotheses), map(str.split, references))
        return np.array(
            [(Levenshtein.distance(ours, theirs), len(theirs)) for ours, theirs in pairs]
        )

    counter = _on_words(_by_best_reference(count, lambda rows: -_error_rate(rows)), settings)
    return Measure("WER", _signature(settings), counter, _error_rate)


def _meteor(settings: MetricSettings) -> Measure:
    from smt.metrics.meteor import Meteor, meteor

    lang = None if settings.lang in OWN_TOKENIZERS else settings.lang  # No stemmer has these.
    matcher = Meteor(lang, settings.synonyms, settings.paraphrases)
    stages = {
        "exact": True,
        f"{'lemma' if language_for(lang).has_dictionary else 'stem'}.{lang}": lang,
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


def measure_named(name: str, settings: MetricSettings) -> Measure:
    """Return the measure that has this ``name`` in `MEASURES`.

    >>> wer = measure_named("wer", MetricSettings())
    >>> float(wer.score(wer.tally(["a b c d"], [["a x c d"]]).sum(axis=0)))
    25.0
    """
    if name not in MEASURES:
        raise InputError(f"there is no metric '{name}'; there are {', '.join(MEASURES)}")
    return MEASURES[name](settings)
