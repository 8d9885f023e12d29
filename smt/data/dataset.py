"""This module joins n-best lists with the inputs that go with them, and checks that they agree.

References and the source have a line for each sentence. External scores, such as a quality
estimator's, have a number for each hypothesis. A file of trees from another parser has a tree for
each line of the lists, in the same order.
"""

from __future__ import annotations

import array
import contextlib
import os
import re
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from features.errors import InputError
from features.files import FilePath, bytes_at
from features.kernels import Array
from features.spans import less_firsts
from features.threads import available_cores, map_ahead
from smt.metrics.metric import Scoring, default_tokenizer
from smt.nbest import Nbest, read_nbest
from smt.nbest.parser import RawLists
from smt.nbest.reader import NbestInput, head_of, with_random_access
from smt.text.punctuation import ATTACHED_MARK, looks_untokenized
from smt.text.sentences import Sentences, Text, TextInput, read_text, single_spaced
from smt.text.subwords import in_whole_words
from smt.text.vocabulary import Vocabulary, composed, named
from smt.trees import Annotation, parse_trees

#: Each score's name maps to a file or to the numbers, which may be grouped by list.
ScoresInput: TypeAlias = Mapping[str, FilePath | Iterable[Any]]

_LARGEST = 1e150
#: Scores may differ in scale from training by this factor, or by its square on `_FEW_LISTS` lists.
_MOST_RATIO, _FEW_LISTS = 4, 8


def _cells(line: str) -> list[str]:
    """Split a line of a score file into its numbers, as strings.

    The line may have one number, several between spaces, or a JSON list of them.
    """
    line = line.strip()
    if line.startswith("[") and line.endswith("]"):
        return line[1:-1].replace(",", " ").split()
    return line.split()


def _as_row(item: Any) -> list[Any]:
    is_group = isinstance(item, (list, tuple)) or getattr(item, "ndim", 0) > 0
    return list(item) if is_group else [item]


def _is_number(cell: Any) -> bool:
    try:
        return abs(float(cell)) <= _LARGEST
    except (TypeError, ValueError, OverflowError):
        return False


def _check_sizes(rows: list[list[Any]], nbest: Nbest, path: FilePath) -> None:
    sizes = np.fromiter(map(len, rows), np.int64, len(rows))
    expected, rows_in_use = np.ones(nbest.hypothesis_count, np.int64), np.flatnonzero(sizes)
    if sizes.max(initial=0) > 1 and len(rows_in_use) < len(expected):
        expected = nbest.list_sizes_in_file()
    elif sizes.sum() != len(expected):  # Then a blank line stands for a number that is missing.
        rows_in_use = np.arange(len(rows))
    compared = min(len(expected), len(rows_in_use))
    for at in np.flatnonzero(sizes[rows_in_use[:compared]] != expected[:compared])[:1]:
        cause = f"this line has {sizes[rows_in_use[at]]} numbers, and should have {expected[at]}"
        raise InputError(cause, path, int(rows_in_use[at]) + 1)
    if sizes.sum() != nbest.hypothesis_count:
        cause = (
            f"has {sizes.sum()} numbers, but {nbest.path} has {nbest.hypothesis_count} hypotheses"
        )
        raise InputError(cause, path)


def read_scores(name: str, given: FilePath | Iterable[Any], nbest: Nbest) -> Array:
    """Read external scores, such as a quality estimator's, as a float64 for each hypothesis.

    ``given`` is a path or the numbers, which may be grouped by list. They follow the order of the
    lines in ``nbest``'s file, and so does the result.

    >>> read_scores("qe", [[0.5, 2], [1]], Nbest([["a", "b"], ["c"]])).tolist()
    [0.5, 2.0, 1.0]
    """
    path: FilePath = f"<scores '{name}'>"
    if isinstance(given, (str, os.PathLike)):
        text, path = read_text(given), given
        items: list[Any] = text.lines[: text.filled_count]
    elif isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError(f"give a path or a list of numbers, not a {type(given).__name__}", path)
    else:
        items = list(given)
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        values = np.array(items, np.float64)  # The usual case, without a loop in Python.
        if values.shape == (nbest.hypothesis_count,) and (np.abs(values) <= _LARGEST).all():
            return values
    rows = [_cells(item) if isinstance(item, str) else _as_row(item) for item in items]
    for number, row in enumerate(rows, 1):
        for cell in row:
            if not _is_number(cell):
                cause = f"'{str(cell)[:40]}' is not a finite number, such as 0.5 or -1e3"
                raise InputError(cause, path, number)
    _check_sizes(rows, nbest, path)
    return np.array(list(map(float, chain.from_iterable(rows))))


def usual_size(differences: Array) -> float:
    """Return the median absolute value of the non-zero ``differences``, or 1 if there are none.

    A mean would be dominated by a single huge value, such as a penalty.
    """
    sizes = np.abs(differences)
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0


def _differences(scores: Array, nbest: Nbest) -> Array:
    by_list = scores[nbest.line_positions(np.arange(len(nbest.ids)))]
    return less_firsts(by_list, nbest.list_offsets())


def unit_of(scores: Array, nbest: Nbest) -> float:
    """Return the scale of external ``scores``: how much they typically differ within a list.

    That is the `usual_size` of each score minus the score of its list's first hypothesis.
    """
    return usual_size(_differences(scores, nbest))


def require_unit(name: str, scores: Array, nbest: Nbest, unit: float) -> None:
    """Refuse external scores whose scale is far from ``unit``, the scale they had in training."""
    differences = _differences(scores, nbest)
    count = np.logical_or.reduceat(differences != 0, nbest.list_offsets()[:-1]).sum()
    ratio = usual_size(differences) / unit
    if count and max(ratio, 1 / ratio) > _MOST_RATIO ** (1 + _FEW_LISTS / count):
        change = f"{ratio:.3g} times more" if ratio > 1 else f"{1 / ratio:.3g} times less"
        cause = (
            f"the scores '{name}' differ {change} within a list than they did in training: "
            "give them in the same units, or train again"
        )
        raise InputError(cause, nbest.path)


_CONLLU_WORD = re.compile(rb"^\d+\t", re.MULTILINE)


class TreeLines(NamedTuple):
    """A `TreeLines` holds the trees of a chunk as unparsed text."""

    path: FilePath
    is_conllu: bool
    records: list[bytes]
    lines: list[int]

    def parse(self, hypotheses: Sentences, with_feats: bool) -> Annotation:
        records = [composed(record.decode(errors="replace")) for record in self.records]
        lengths = hypotheses.lengths
        return parse_trees(records, self.lines, self.path, self.is_conllu, lengths, with_feats)


class TreeFile:
    """A `TreeFile` reads a file of parse trees, which has one tree for each hypothesis.

    The trees are bracketed, one a line, or in CoNLL-U. Only their byte offsets stay in memory.
    """

    def __init__(self, path: FilePath, nbest: Nbest) -> None:
        file = with_random_access(path)
        weakref.finalize(self, file.close)
        self._path, self._descriptor = path, file.fileno()
        self._is_conllu = bool(_CONLLU_WORD.search(head_of(file)))
        self._starts, self._lines = array.array("q"), array.array("q")
        place, after_blank, filled = file.tell(), True, 0
        for number, line in enumerate(file, 1):
            is_blank = line.isspace()
            if not self._is_conllu or (after_blank and not is_blank):
                self._starts.append(place)
                self._lines.append(number)
            place, after_blank = place + len(line), is_blank
            filled = filled if is_blank else len(self._lines)
        self._starts.append(place)
        if not filled <= nbest.hypothesis_count <= len(self._lines):
            cause = f"has {filled} trees, but {nbest.path} has {nbest.hypothesis_count} hypotheses"
            raise InputError(cause, path)

    def fetch(self, positions: Array) -> TreeLines:
        starts, chosen = self._starts, positions.tolist()
        records = [bytes_at(self._descriptor, starts[n], starts[n + 1] - starts[n]) for n in chosen]
        return TreeLines(self._path, self._is_conllu, records, [self._lines[n] for n in chosen])


#: One reference a sentence, as a path or as lines, or a sequence of such sets.
ReferenceInput: TypeAlias = TextInput | Sequence[TextInput]

_SAMPLE_LISTS, _SAMPLE_LINES = 100, 1000
_MOST_THREADS = 8
FOLDS, _LISTS_TOGETHER = 5, 20
_Result = TypeVar("_Result")


def thread_count() -> int:
    """Return how many threads to use: one for each core, up to `_MOST_THREADS`.

    Much of the NumPy work holds the GIL, so more threads would only take more memory.
    """
    return min(available_cores(), _MOST_THREADS)


class RawChunk(NamedTuple):
    """A `RawChunk` holds all the input for a chunk of lists, and can be sent to another process."""

    raw: RawLists
    references: list[list[str]]
    sources: list[str] | None
    trees: TreeLines | None
    scores: Mapping[str, Array] = {}


class Dataset(NamedTuple):
    """A `Dataset` holds n-best lists with their references, source, trees and external scores."""

    nbest: Nbest
    references: list[Text]  # Each with `size` lines, as the source has.
    source: Text | None
    trees: TreeFile | None
    size: int  # The number of sentences, including those that have no list.
    chosen: Array  # The lists in use, as positions in `nbest.ids`.
    scores: Mapping[str, Array] = {}  # External scores, per hypothesis in the file's order.

    def piece(self, chosen: Array) -> RawChunk:
        ids = self.nbest.ids[chosen]
        is_by_line = self.trees is not None or self.scores
        lines = self.nbest.line_positions(chosen) if is_by_line else chosen[:0]
        return RawChunk(
            self.nbest.fetch(chosen),
            [named(text.lines, ids) for text in self.references],
            None if self.source is None else named(self.source.lines, ids),
            None if self.trees is None else self.trees.fetch(lines),
            {name: values[lines] for name, values in self.scores.items()},
        )

    def pieces(self) -> Iterator[RawChunk]:
        return map(self.piece, self.nbest.plan(self.chosen))

    def map(self, function: Callable[[RawChunk], _Result]) -> Iterator[_Result]:
        """Apply ``function`` to each `RawChunk` on threads, and yield the results in order."""
        return map_ahead(function, self.pieces(), thread_count())

    def sampled_choices(self) -> list[str]:
        return _sampled_choices(self.nbest)

    def scoring(
        self, metric: str = "bleu", tokenizer: str | None = None, lang: str | None = None
    ) -> Scoring:
        """Return a `Scoring` for ``metric``. Without a ``tokenizer``, guess one from the text.

        The guess is the same as that of ``leveret-smt score``.
        """
        if tokenizer is None:
            texts = [*(text.lines for text in self.references), self.sampled_choices()]
            tokenizer = default_tokenizer(texts, lang)
        return Scoring.named(metric, tokenizer)

    def gap_statistics(self, scoring: Scoring) -> Array:
        """Return the metric's statistics of an empty translation of each sentence with no list."""
        gaps = np.setdiff1d(np.arange(self.size), self.nbest.ids)
        references = [named(text.lines, gaps) for text in self.references]
        return scoring.of_lines([""] * len(gaps), references)

    def require_lists(self, has_development: bool) -> None:
        """Refuse too few lists to train on."""
        if len(self.chosen) < (1 if has_development else 2):
            cause = "without development lists, training needs two lists or more"
            raise InputError(cause, self.nbest.path)

    def folds(self) -> list[Dataset]:
        """Split the lists into up to `FOLDS` datasets, for cross-validation.

        Blocks of consecutive sentences go into the same fold, as they may share a document.
        """
        block = min(max(len(self.chosen) // (2 * FOLDS), 1), _LISTS_TOGETHER)
        folds = np.arange(len(self.chosen)) // block % FOLDS
        return [self._replace(chosen=self.chosen[folds == fold]) for fold in np.unique(folds)]

    def split(self, seed: int) -> tuple[Dataset, Dataset]:
        """Split the lists at random into a training dataset and a development dataset.

        The development dataset usually gets a tenth of the lists, and at most 2,000.
        """
        self.require_lists(has_development=False)
        shuffled = np.random.default_rng(seed).permutation(self.chosen)
        aside = min(max(len(shuffled) // 10, min(len(shuffled) // 3, 50), 1), 2000)
        training, development = np.sort(shuffled[aside:]), np.sort(shuffled[:aside])
        return self._replace(chosen=training), self._replace(chosen=development)


def open_dataset(
    lists: NbestInput,
    references: ReferenceInput | None = None,
    source: TextInput | None = None,
    trees: FilePath | None = None,
    scores: ScoresInput | None = None,
) -> Dataset:
    """Read the inputs, and check that they agree.

    The number of sentences comes from the source, or without one from the highest sentence id.
    """
    nbest = read_nbest(lists)
    size = len(nbest)
    expectation = f"{nbest.path} has lists for {size} sentences (ids 0 to {size - 1})"
    source_text = None
    if source is not None:
        source_text = read_text(source, "<source>")
        is_longer = nbest.has_every_sentence and source_text.filled_count > size
        if len(source_text.lines) < size or is_longer:
            source_text.fitted(size, expectation)
        size = max(size, source_text.filled_count)
        expectation = f"{source_text.name} has {size}"
    texts = [] if references is None else read_references(references)
    if (texts or size) and not len(nbest.ids):
        raise InputError("there are no n-best lists in it", nbest.path)
    counts = [text.filled_count for text in (source_text, *texts) if text is not None]
    if not counts or max(counts) > len(nbest):
        nbest.refuse_restarts()
    may_go_on = source_text is None and not nbest.has_every_sentence
    if may_go_on and any(text.filled_count > size for text in texts):
        expectation += "; if the last sentences have no lists, give the source too"
    texts = [text.fitted(size, expectation) for text in texts]
    texts = [Text(in_whole_words(single_spaced(lines)), name) for lines, name in texts]
    # Decoders of pieces keep letter case, so the metric's tokenizer makes both sides alike.
    if texts and not (nbest.layout.subwords or nbest.layout.keeps_spacing):
        _refuse_untokenized(texts, nbest)
    elif not texts and source_text is not None:
        size = len(source_text.lines)  # Blank lines at its end are sentences too.
    tree_file = None
    if trees is not None:
        tree_file = TreeFile(trees, nbest)
    if not (scores is None or isinstance(scores, Mapping)):
        raise InputError("scores go by name, as in scores={'qe': numbers}")
    numbers = {name: read_scores(name, values, nbest) for name, values in (scores or {}).items()}
    return Dataset(nbest, texts, source_text, tree_file, size, np.arange(len(nbest.ids)), numbers)


def open_development(
    lists: NbestInput | None, references: ReferenceInput | None, *others: Any
) -> Dataset | None:
    """Open the development inputs as a `Dataset`, or return None if there are none."""
    if (lists is None) != (references is None):
        raise InputError("development lists and their references go together")
    return None if lists is None else open_dataset(lists, references, *others)


def read_references(references: ReferenceInput) -> list[Text]:
    """Read one set of references or several, and return a `Text` for each set.

    A lone string is a path, but a string inside a sequence is always a sentence.
    """
    if isinstance(references, (str, os.PathLike, Text)):
        return [read_text(references)]
    items: list[Any] = list(references)
    are_sets = any(
        isinstance(item, (os.PathLike, Iterable)) and not isinstance(item, str) for item in items
    )
    return [read_text(lines, "<references>") for lines in (items if are_sets else [items])]


def _sampled_choices(nbest: Nbest) -> list[str]:
    """Return the first hypotheses of lists sampled from all over the file."""
    spread = np.arange(0, len(nbest.ids), len(nbest.ids) // _SAMPLE_LISTS + 1)
    chunks = (nbest.read(chosen, Vocabulary()) for chosen in nbest.plan(spread)[:1])
    return [line for lists in chunks for line in lists.texts(lists.offsets[:-1])]


def _refuse_untokenized(references: list[Text], nbest: Nbest) -> None:
    first_choices = _sampled_choices(nbest)
    for text in references:
        if looks_untokenized(text.lines[:_SAMPLE_LINES], first_choices):
            line = next(at for at, line in enumerate(text.lines, 1) if ATTACHED_MARK.search(line))
            cause = (
                "the references look untokenized (punctuation clings to words) and the lists "
                "tokenized: tokenize and case the references as the decoder's output is"
            )
            raise InputError(cause, text.name, line)
