"""Scores hypotheses of lists as ``score`` would score them once they are printed."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from smt.metrics.metric import CorpusMetric, metric_named, word_ids
from smt.metrics.tokenizers import cleaner_for, tokenizer_named
from smt.nbest import Lists
from smt.text.sentences import Sentences


class Scoring(NamedTuple):
    """A metric with one of sacrebleu's tokenizers.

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
        """What the metric counts, of the hypotheses and of each set of references."""
        hypotheses, vocabulary = lists.hypotheses, lists.vocabulary
        counts_words = self.metric.encode is word_ids
        has_plain_words = not (vocabulary.has_spaced_words or lists.layout.keeps_spacing)
        if counts_words and self.tokenizer == "none" and has_plain_words:
            return hypotheses, [Sentences.of(lines, vocabulary) for lines in references]
        # These never look past a space, so each distinct word needs cutting only once.
        if not counts_words or self.tokenizer in ("none", "13a"):
            words, places = hypotheses.distinct(vocabulary)
            parts, *encoded = self._encoded([words, *references])
            return places.expanded(parts), encoded
        hypotheses, *encoded = self._encoded([lists.texts(lists.everything), *references])
        return hypotheses, encoded

    def statistics(self, lists: Lists, references: Sequence[Sequence[str]]) -> Array:
        """A row for each hypothesis. Each of ``references`` has a line for each list."""
        return self.metric.statistics(*self.encode(lists, references), lists.offsets)

    def of_lines(self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> Array:
        ours, *theirs = self._encoded([hypotheses, *references])
        return self.metric.statistics(ours, theirs, np.arange(len(hypotheses) + 1))

    def _encoded(self, texts: Sequence[Sequence[str]]) -> list[Sentences]:
        """In one call, so that they share their ids."""
        lines = list(map(cleaner_for(self.tokenizer), chain.from_iterable(texts)))
        if self.metric.encode is word_ids:
            tokenize, skips_words = tokenizer_named(self.tokenizer), self.tokenizer == "13a"
            lines = [line if skips_words and line.isalnum() else tokenize(line) for line in lines]
        everything = self.metric.encode(lines)
        ends = np.cumsum(list(map(len, texts)))
        return [everything.take(each) for each in np.split(np.arange(len(lines)), ends[:-1])]
