"""This module defines `CorpusMetric` and `Scoring`, by which hypotheses in lists are scored.

Rerankers, the oracle and minimum risk decoding all use them. A metric is a file in this folder that
sets ``METRIC``, and users choose it by the file's name. A `Scoring` pairs a metric with the
sacrebleu tokenizer that suits the text, so that its scores agree with ``leveret-smt score``.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil
import re
import sys
from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from smt.nbest import Lists
from smt.text.punctuation import looks_raw
from smt.text.sentences import Sentences
from smt.text.vocabulary import Vocabulary, canonical, composed

#: sacrebleu's tokenizers for the languages that 13a does not suit.
OWN_TOKENIZERS = {"zh": "zh", "ja": "ja-mecab", "ko": "ko-mecab"}
_SAMPLE_LINES = 300
_KANA = re.compile("[\u3041-\u30fa]")
_HAN_OR_KANA = re.compile("[\u3041-\u30ff\u3400-\u9fff]+")


def default_tokenizer(texts: Sequence[Sequence[str]], lang: str | None) -> str:
    """Return the name of the sacrebleu tokenizer for ``lang``, or "none" for tokenized ``texts``.

    One untokenized text is enough to need a tokenizer. Chinese and Japanese are also detected.

    >>> default_tokenizer([["It is."]], None), default_tokenizer([["我有一只猫"]], None)
    ('13a', 'zh')
    """
    samples = [lines[:: max(1, len(lines) // _SAMPLE_LINES)] for lines in texts]
    for sample in map("\n".join, samples):
        runs = _HAN_OR_KANA.findall(sample)
        letters = sum(map(len, runs))
        if lang is None and 3 * letters > len(sample):
            lang = "ja" if 10 * len(_KANA.findall(sample)) > letters else "zh"
        # Words of Chinese and Japanese have under two letters on average.
        if lang in ("zh", "ja") and letters > 3 * len(runs):
            return OWN_TOKENIZERS[lang]
    return OWN_TOKENIZERS.get(lang or "", "13a") if any(map(looks_raw, samples)) else "none"


def is_raw(lines: Sequence[str]) -> bool:
    """Return whether the lines look untokenized.

    They do if punctuation is attached to words, or if Chinese or Japanese text has no spaces.
    """
    return default_tokenizer([lines], None) != "none"


def cleaner_for(tokenizer: str) -> Callable[[str], str]:
    """Return the function that normalizes a line before the ``tokenizer`` sees it.

    Moses' escapes, such as ``&amp;``, are undone only for the tokenizer "none", which means that
    the text is already tokenized. Raw text keeps its escapes, as in sacrebleu.
    """
    return canonical if tokenizer == "none" else composed


@functools.cache
def tokenizer_named(name: str) -> Callable[[str], str]:
    """Return a function that tokenizes a line as sacrebleu's BLEU does, one space between words.

    >>> tokenizer_named("13a")("It is, 1.5.")
    'It is , 1.5 .'
    """
    if name == "none":
        return lambda line: " ".join(line.split())
    from sacrebleu import BLEU

    if name not in ("13a", "intl", "char", *OWN_TOKENIZERS.values()):
        raise InputError(f"there is no tokenizer '{name}'")
    try:
        tokenize = BLEU(tokenize=name).tokenizer
    except RuntimeError:  # sacrebleu raises this if MeCab is missing.
        cause = f"the tokenizer {name} needs: pip install 'sacrebleu[{name[:2]}]'"
        raise InputError(f"{cause}. Or choose another, such as --tokenize char") from None
    return lambda line: " ".join(tokenize(line.rstrip()).split())


def word_ids(lines: Sequence[str]) -> Sentences:
    return Sentences.of(lines, Vocabulary(str))


class CorpusMetric(NamedTuple):
    """A `CorpusMetric` gives statistics per sentence, and scores their sum. Higher is better."""

    name: str
    #: From hypotheses, sets of references with a sentence for each list, and each list's span of
    #: hypotheses, to a row of int32 for each hypothesis.
    statistics: Callable[[Sentences, Sequence[Sentences], Array], Array]
    #: From a sum of rows, or from many such sums, to 0-100.
    score: Callable[[Array], Array]
    #: From lines to the ids of the units counted. Words are tokenized first, as sacrebleu would.
    encode: Callable[[Sequence[str]], Sentences] = word_ids
    #: From rows to 0-1, where `score` does not suit single sentences.
    smoothed: Callable[[Array], Array] | None = None
    #: A `jit` function for `smt.metrics.consensus`, and the longest n-grams that it reads. Without
    #: it, minimum risk asks for the `statistics` of every pair.
    pairwise: tuple[Callable[..., None], int] | None = None

    def of_lines(self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> Array:
        """Return a row of statistics for each hypothesis, without normalizing or tokenizing it."""
        ours, *theirs = self.encode_together([hypotheses, *references])
        return self.statistics(ours, theirs, np.arange(len(hypotheses) + 1))

    def encode_together(self, texts: Sequence[Sequence[str]]) -> list[Sentences]:
        """Convert several ``texts`` to ids, so that a word or character has one id in them all."""
        everything = self.encode([*chain.from_iterable(texts)])
        ends = np.cumsum([0, *map(len, texts)])
        return [everything.take(np.arange(start, end)) for start, end in pairwise(ends)]

    def sentence_scores(self, statistics: Array) -> Array:
        """Return a score from 0 to 1 for each row of statistics."""
        return self.smoothed(statistics) if self.smoothed else self.score(statistics) / 100


def metric_named(name: str) -> CorpusMetric:
    """Return the ``METRIC`` of the module ``smt.metrics.<name>``. The name's case is ignored.

    >>> metric_named("chrf").name
    'chrF2'
    """

    def metric_in(module: str) -> CorpusMetric | None:
        return getattr(importlib.import_module(f"{__package__}.{module}"), "METRIC", None)

    modules = [info.name for info in pkgutil.iter_modules(sys.modules[__package__].__path__)]
    if name.lower() in modules and (metric := metric_in(name.lower())):
        return metric
    known = ", ".join(filter(metric_in, modules))
    raise InputError(f"there is no metric '{name}' to optimize; there are {known}")


class Scoring(NamedTuple):
    """A `Scoring` pairs a metric with one of sacrebleu's tokenizers.

    >>> Scoring.named("bleu", "13a").of_lines(["It is."], [["It is ."]]).tolist()
    [[3, 3, 3, 2, 1, 0, 3, 2, 1, 0]]
    """

    metric: CorpusMetric
    tokenizer: str

    @classmethod
    def named(cls, metric: str = "bleu", tokenizer: str = "none") -> Scoring:
        return cls(metric_named(metric), tokenizer)

    def encode(
        self, lists: Lists, references: Sequence[Sequence[str]] = ()
    ) -> tuple[Sentences, list[Sentences]]:
        """Return the hypotheses and each set of references as ids of what the metric counts.

        BLEU counts words, and chrF counts characters.
        """
        hypotheses, vocabulary = lists.hypotheses, lists.vocabulary
        counts_words = self.metric.encode is word_ids
        has_plain_words = not (vocabulary.has_spaced_words or lists.layout.keeps_spacing)
        if counts_words and self.tokenizer == "none" and has_plain_words:
            return hypotheses, [Sentences.of(lines, vocabulary) for lines in references]
        # In these cases no token spans a space, so each distinct word is split only once.
        if not counts_words or self.tokenizer in ("none", "13a"):
            words, places = hypotheses.distinct(vocabulary)
            parts, *encoded = self._encoded([words, *references])
            return places.expanded(parts), encoded
        hypotheses, *encoded = self._encoded([lists.texts(lists.everything), *references])
        return hypotheses, encoded

    def statistics(self, lists: Lists, references: Sequence[Sequence[str]]) -> Array:
        """Return a row of the metric's statistics for each hypothesis of ``lists``.

        Each set of ``references`` has a line for each list.
        """
        return self.metric.statistics(*self.encode(lists, references), lists.offsets)

    def of_lines(self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> Array:
        return self.metric.of_lines(self._prepared(hypotheses), [*map(self._prepared, references)])

    def _encoded(self, texts: Sequence[Sequence[str]]) -> list[Sentences]:
        return self.metric.encode_together([*map(self._prepared, texts)])

    def _prepared(self, lines: Sequence[str]) -> list[str]:
        """Return the lines cleaned and, if the metric counts words, tokenized."""
        lines = list(map(cleaner_for(self.tokenizer), lines))
        if self.metric.encode is not word_ids:
            return lines
        tokenize, skips_words = tokenizer_named(self.tokenizer), self.tokenizer == "13a"
        return [line if skips_words and line.isalnum() else tokenize(line) for line in lines]
