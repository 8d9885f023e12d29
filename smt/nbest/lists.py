"""This module holds a chunk of whole n-best lists as flat arrays."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.kernels import Array, kernel
from features.spans import offsets_of, owners_at, owners_of, take_spans
from smt.nbest.formats import restored
from smt.nbest.layout import Layout, detect_layout
from smt.text.sentences import Sentences
from smt.text.vocabulary import Vocabulary, composed, same_bytes, unescape


class Hypothesis(NamedTuple):
    """A `Hypothesis` is one entry of a list, for Python code that looks at only a few entries.

    >>> Hypothesis(0, "a b", {"LM0": [-3.0]}, -1.5, [(0, 0), (1, 1)]).scores["LM0"]
    [-3.0]
    """

    id: int
    text: str
    scores: dict[str, list[float]]  # Unlabelled scores are under "".
    total: float
    alignment: list[tuple[int, int]] | None  # (source, target) positions


class Links(NamedTuple):
    """`Links` holds word alignments. Positions count from 0 in the source and in the hypothesis."""

    sources: Array  # int32
    targets: Array  # int32
    offsets: Array  # int64, each hypothesis' span of links


class Scores(NamedTuple):
    """`Scores` holds the decoder's feature scores for the hypotheses of a chunk.

    In ``LM0= -3 TM0= -1 -2``, the labels are ``LM0`` and ``TM0``, with one value and two values.
    """

    label_offsets: Array  # int64, each hypothesis' span of labels
    label_starts: Array  # int32, where in the text each label lies
    label_lengths: Array  # int32
    value_offsets: Array  # int32, each label's span of values
    values: Array  # float32


@kernel
def _find_new_labels(text: Array, scores: Scores, places: Array, firsts: Array) -> int:
    """Find the score labels that need a look-up: those that do not repeat the line before.

    Put the indices of these new labels in ``firsts``, and return their count. Afterwards, label
    ``i`` has the same text as label ``firsts[places[i]]``.
    """
    count, starts, lengths = 0, scores.label_starts, scores.label_lengths
    for line in range(len(scores.label_offsets) - 1):
        first, end = scores.label_offsets[line], scores.label_offsets[line + 1]
        width = first - scores.label_offsets[max(line - 1, 0)]
        for label in range(first, end):
            above, size = label - width, lengths[label]
            is_as_long = above < first and lengths[above] == size
            if is_as_long and same_bytes(text, starts[above], text, starts[label], size):
                places[label] = places[above]
            else:
                places[label], firsts[count], count = count, label, count + 1
    return count


class Origin(NamedTuple):
    """An `Origin` holds a chunk's raw bytes, and the path and line numbers for error messages."""

    path: FilePath
    text: Array  # uint8, padded
    run_starts: Array  # Where in the text each run of the file's lines starts.
    run_lines: Array  # The number in the file of each run's first line.

    def error_at(self, place: int, cause: str) -> InputError:
        run = owners_at(self.run_starts, place)
        lines_before = np.count_nonzero(self.text[self.run_starts[run] : place] == 10)
        return InputError(cause, self.path, int(self.run_lines[run] + lines_before))

    def intern(self, vocabulary: Vocabulary, starts: Array, lengths: Array) -> Array:
        """Add the words at the byte positions ``starts`` to the vocabulary; return their ids."""
        try:
            return vocabulary.add_spans(self.text, starts, lengths)
        except UnicodeDecodeError:
            valid = self.text.tobytes().decode(errors="replace").partition("\ufffd")[0]
            raise self.error_at(len(valid.encode()), "the text is not UTF-8") from None


class Lists(NamedTuple):
    """`Lists` holds the n-best lists of a chunk of sentences.

    List ``l`` has the hypotheses ``offsets[l]:offsets[l + 1]``, at least one, in file order.

    >>> from smt.nbest import read_nbest
    >>> (lists,) = read_nbest(["1 ||| a b ||| F= 1 ||| -1"]).chunks(Vocabulary())
    >>> lists.ids.tolist(), lists.hypotheses.words.tolist(), lists.totals.tolist()
    ([1], [0, 1], [-1.0])
    """

    vocabulary: Vocabulary
    ids: Array  # int64, each list's sentence, rising; a sentence without a list is left out
    offsets: Array  # int64
    hypotheses: Sentences
    word_starts: Array  # int32, where in `origin.text` each word of the hypotheses lies
    word_lengths: Array  # int32
    totals: Array  # float64; where the decoder gave none, minus the place in the list
    scores: Scores
    links: Links | None  # As read: `checked_links` makes them safe to index with.
    line_starts: Array  # int64, each hypothesis' place in `origin.text`, and the text's end
    origin: Origin
    layout: Layout
    decoded_lengths: Array  # In the decoder's own tokens, which may be pieces.

    @classmethod
    def alone(cls, sentences: Sentences, vocabulary: Vocabulary) -> Lists:
        """Wrap each sentence as a list of one hypothesis, for code that reads only the words."""
        count, nothing = len(sentences.offsets) - 1, np.empty(0, np.int32)
        places, layout = np.arange(count + 1), detect_layout([], "|", False)
        words = (vocabulary, places[:-1], places, sentences, nothing, nothing)
        scores = np.zeros(count), Scores(places * 0, *[nothing] * 4), None
        lines = nothing, Origin("<text>", *[nothing] * 3), layout
        return cls(*words, *scores, *lines, sentences.lengths)

    @property
    def everything(self) -> Array:
        """Return the indices of all hypotheses, to pass to methods such as `texts` and `lines`."""
        return np.arange(len(self.totals))

    def error(self, hypothesis: int, cause: str) -> InputError:
        """Return an error that names the hypothesis' file and line."""
        return self.origin.error_at(self.line_starts[hypothesis], cause)

    def lines(self, chosen: Array) -> list[bytes]:
        """Return the chosen hypotheses' lines as they were read, without their line ends."""
        text = self.origin.text.tobytes()
        spans = zip(self.line_starts[chosen].tolist(), self.line_starts[1:][chosen].tolist())
        return [text[start:end].partition(b"\n")[0].rstrip(b"\r") for start, end in spans]

    def texts(self, chosen: Array) -> list[str]:
        """Return the text of the hypotheses at the indices ``chosen``, with escapes undone.

        The text is taken from the input lines, since the vocabulary normalizes spellings.
        """
        if self.layout.keeps_spacing:
            fields = (line.split(b"|||", 2)[1].decode() for line in self.lines(chosen))
            return [restored(field.removeprefix(" ").removesuffix(" ")) for field in fields]
        words, offsets = take_spans(self.hypotheses.offsets, chosen)
        spellings = Vocabulary(unescape)
        ids = self.origin.intern(spellings, self.word_starts[words], self.word_lengths[words])
        return Sentences(ids, offsets).lines(spellings)

    def label_ids(self, labels: Vocabulary) -> Array:
        """Return an id for each score label on each line, using the vocabulary ``labels``.

        To save time, only the labels that differ from the line before are looked up.
        """
        scores, places = self.scores, np.empty(len(self.scores.label_starts), np.int32)
        firsts = np.empty_like(places)
        firsts = firsts[: _find_new_labels(self.origin.text, scores, places, firsts)]
        spans = scores.label_starts[firsts], scores.label_lengths[firsts]
        return self.origin.intern(labels, *spans).take(places)

    def checked_links(self, sources: Sentences) -> Links:
        """Return the word alignments, and raise if a link points outside its source or hypothesis.

        Neural decoders also link the end-of-sentence token, one past the last word. Such links are
        dropped.
        """
        if self.links is None:
            raise self.error(0, "the lists have no word alignments")
        links = self.links
        owners = owners_of(links.offsets)
        source_lengths = np.repeat(sources.lengths, np.diff(self.offsets))[owners]
        target_lengths = self.hypotheses.lengths[owners]
        is_inside = (links.sources < source_lengths) & (links.targets < target_lengths)
        if is_inside.all():
            return links
        is_wrong = (links.sources > source_lengths) | (links.targets > target_lengths)
        for at in np.flatnonzero(is_wrong)[:1]:
            cause = (
                f"the link {links.sources[at]}-{links.targets[at]} does not fit a source of "
                f"{source_lengths[at]} words and a hypothesis of {target_lengths[at]}: "
                "is the source the one that was decoded?"
            )
            raise self.error(owners[at], cause)
        kept = offsets_of(is_inside)[links.offsets]
        return Links(links.sources[is_inside], links.targets[is_inside], kept)

    def named_scores(
        self, chosen: Array, is_composed: bool = False
    ) -> list[dict[str, list[float]]]:
        """Return a dict from score label to values for each hypothesis index in ``chosen``."""
        labels, scores = Vocabulary(composed if is_composed else str), self.scores
        ids = self.label_ids(labels)

        def scores_of(at: int) -> dict[str, list[float]]:
            named: dict[str, list[float]] = {}
            for label in range(scores.label_offsets[at], scores.label_offsets[at + 1]):
                values = scores.values[slice(*scores.value_offsets[label : label + 2])]
                named.setdefault(labels.words[ids[label]], []).extend(map(float, map(str, values)))
            return named

        return list(map(scores_of, chosen.tolist()))

    def as_objects(self, is_composed: bool = False) -> Iterator[list[Hypothesis]]:
        """Yield each list as `Hypothesis` objects, with text in Unicode NFC if ``is_composed``."""
        everything = self.everything
        texts = self.hypotheses.lines(self.vocabulary) if is_composed else self.texts(everything)
        scores = self.named_scores(everything, is_composed)

        def hypothesis(sentence: int, at: int) -> Hypothesis:
            alignment = None
            if (links := self.links) is not None:
                span = slice(*links.offsets[at : at + 2])
                alignment = list(zip(links.sources[span].tolist(), links.targets[span].tolist()))
            total = float(f"{self.totals[at]:.15g}")
            return Hypothesis(sentence, texts[at], scores[at], total, alignment)

        for sentence, start, end in zip(self.ids.tolist(), self.offsets, self.offsets[1:]):
            yield [hypothesis(sentence, at) for at in range(start, end)]
