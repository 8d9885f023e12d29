"""``leveret-smt score`` scores translations against references, and compares with a baseline."""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING, Any

from features.errors import InputError
from smt.cli import options
from smt.languages import language_code

if TYPE_CHECKING:
    from smt.metrics.measures import Measure

_METRICS = "bleu (the default), chrf, ter, multi-bleu, prf (word precision, recall, F), wer, meteor"
_ALIASES = dict.fromkeys(("f", "f1", "f-measure", "precision", "recall"), "prf")


def add_score(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("hypotheses", metavar="HYP", help="a translation a line; - is standard input")
    options.add_references(parser)
    add("-m", "--metrics", metavar="METRIC", action="extend", nargs="+", help=f"{_METRICS}; all")
    add("--baseline", metavar="HYP", help="another system, for a paired bootstrap test")
    add("--json", action="store_true", help="print one JSON object, keyed by metric")
    add("-lc", "--lowercase", action="store_true", help="ignore letter case")
    options.add_tokenize(parser)
    explanation = "chooses the tokenizer (zh, ja, ko), and METEOR's lemmas (pl) or stems (en, ...)"
    add("--lang", type=language_code, help=explanation)
    add = parser.add_argument_group("METEOR").add_argument
    add("--synonyms", metavar="FILE", help="a set of words a line")
    add("--paraphrases", metavar="FILE", help="'PHRASE ||| PHRASE' a line")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    from smt.metrics.measures import MEASURES, MetricSettings, measure_named
    from smt.metrics.metric import default_tokenizer
    from smt.text.subwords import in_whole_words

    systems, references = written = _read(arguments)
    if arguments.tokenize != "none":
        systems, references = (list(map(in_whole_words, texts)) for texts in written)
    settings = MetricSettings(
        lowercase=arguments.lowercase,
        tokenize=arguments.tokenize or default_tokenizer([*references, *systems], arguments.lang),
        lang=arguments.lang,
        synonyms=arguments.synonyms,
        paraphrases=arguments.paraphrases,
        has_pieces=(systems, references) != written,
    ).describing(systems, references)
    names = " ".join(arguments.metrics or ()).lower().replace(",", " ").split() or ["bleu"]
    names = list(MEASURES) if "all" in names else [_ALIASES.get(name, name) for name in names]
    measures = {name: measure_named(name, settings) for name in names}
    results = {name: _measure(measure, systems, references) for name, measure in measures.items()}
    if arguments.json:
        print(json.dumps(results, indent=2))
    else:
        options.print_lines(_described(measures[name], results[name]) for name in measures)


def _read(arguments: argparse.Namespace) -> tuple[list[list[str]], list[list[str]]]:
    """Return the lines of each system's output (any baseline first), and of each reference file."""
    from smt.nbest.formats import looks_like_lists
    from smt.text.punctuation import looks_untokenized
    from smt.text.sentences import read_text

    system, references = read_text(arguments.hypotheses), [read_text(p) for p in arguments.ref]
    baselines = [read_text(arguments.baseline)] if arguments.baseline else []
    if not system.lines:
        raise InputError("there are no sentences to score", system.name)
    texts = [*baselines, system, *references]
    for text in texts:
        if looks_like_lists("\n".join(text.lines[:100]).encode()):
            cause = "these are n-best lists; 'rerank apply' and 'oracle' print a line for each"
            raise InputError(cause, text.name, 1)
    size = max(system.filled_count, min(len(text.lines) for text in texts))
    expectation = f"{'standard input' if system.name == '-' else system.name} has {size}"
    lines = [text.fitted(size, expectation).lines for text in texts]
    for text in references if arguments.tokenize == "none" else ():
        if looks_untokenized(text.lines, system.lines):
            options.note(
                f"{text.name}: the references look untokenized and the translations tokenized, "
                "so words will fail to match: tokenize both alike, or leave out --tokenize none"
            )
    return lines[: -len(references)], lines[-len(references) :]


def _measure(
    measure: Measure, systems: list[list[str]], references: list[list[str]]
) -> dict[str, Any]:
    from smt.metrics.bootstrap import paired_bootstrap

    statistics = [measure.tally(lines, references) for lines in systems]
    totals = statistics[-1].sum(axis=0)
    result = {"name": measure.name, "score": float(measure.score(totals))}
    result |= {**measure.details(totals), "signature": measure.signature}
    if len(systems) > 1:
        baseline, ours = paired_bootstrap(statistics, measure.score)
        result |= {
            "interval": [ours.low, ours.high],
            "baseline": baseline.score,
            "difference": ours.score - baseline.score,
            "difference_interval": [ours.gain_low, ours.gain_high],
            "p_value": ours.p_value,
        }
    return result


def _described(measure: Measure, result: dict[str, Any]) -> str:
    score, remark = f"{measure.name} = {result['score']:.2f}", measure.remark(result)
    if measure.signature:
        line = "  ".join(filter(None, [score, remark, measure.signature]))
    else:
        line = f"{score}, {remark}"  # As multi-bleu.perl prints it.
    if "baseline" in result:
        line += (
            "\n  baseline {baseline:.2f}, difference {difference:+.2f} "
            "(95% interval {0:+.2f} to {1:+.2f}), p = {p_value:.3f}"
        ).format(*result["difference_interval"], **result)
    return line
