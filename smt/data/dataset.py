"""Lists with their references and source, checked against each other."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.kernels import Array
from features.threads import available_cores, map_ahead
from smt.data.outside_scores import ScoresInput, read_scores
from smt.metrics.scoring import Scoring
from smt.metrics.tokenizers import default_tokenizer
from smt.nbest import Nbest, read_nbest
from smt.nbest.parsing import RawLists
from smt.nbest.reader import NbestInput
from smt.text.cells import named
from smt.text.punctuation import ATTACHED_MARK, looks_untokenized
from smt.text.sentences import Text, TextInput, read_text, single_spaced
from smt.text.subwords import in_whole_words
from smt.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from smt.data.tree_files import TreeFile, TreeLines

#: One reference a sentence, as a path or as lines, or a sequence of such sets.
ReferenceInput: TypeAlias = TextInput | Sequence[TextInput]

_SAMPLE_LISTS, _SAMPLE_LINES = 100, 1000
_MOST_THREADS = 8
FOLDS, _LISTS_TOGETHER = 5, 20
_Result = TypeVar("_Result")


def thread_count() -> int:
    """NumPy's share of the work holds the GIL, so many threads would only take memory."""
    return min(available_cores(), _MOST_THREADS)


class RawChunk(NamedTuple):
    """All the input for one chunk of lists. It can be sent to another process."""

    raw: RawLists
    references: list[list[str]]
    sources: list[str] | None
    trees: TreeLines | None
    scores: Mapping[str, Array] = {}


class Dataset(NamedTuple):
    nbest: Nbest
    references: list[Text]  # Each with `size` lines, as the source has.
    source: Text | None
    trees: TreeFile | None
    size: int  # Sentences, with those that have no list.
    chosen: Array  # The lists in use, as positions in `nbest.ids`.
    scores: Mapping[str, Array] = {}  # From outside, for each hypothesis in the file's order.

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
        """A function of each of the `pieces`, worked out ahead on threads."""
        return map_ahead(function, self.pieces(), thread_count())

    def sampled_choices(self) -> list[str]:
        return _sampled_choices(self.nbest)

    def scoring(
        self, metric: str = "bleu", tokenizer: str | None = None, lang: str | None = None
    ) -> Scoring:
        """By default with the ``tokenizer`` that ``score`` would choose for these texts."""
        if tokenizer is None:
            texts = [*(text.lines for text in self.references), self.sampled_choices()]
            tokenizer = default_tokenizer(texts, lang)
        return Scoring.named(metric, tokenizer)

    def gap_statistics(self, scoring: Scoring) -> Array:
        """The statistics of an empty output, for each sentence that has no list."""
        gaps = np.setdiff1d(np.arange(self.size), self.nbest.ids)
        references = [named(text.lines, gaps) for text in self.references]
        return scoring.of_lines([""] * len(gaps), references)

    def require_lists(self, has_development: bool) -> None:
        """Refuse too few lists to train on."""
        if len(self.chosen) < (1 if has_development else 2):
            cause = "without development lists, training needs two lists or more"
            raise InputError(cause, self.nbest.path)

    def folds(self) -> list[Dataset]:
        """Up to `FOLDS` parts. Neighbours stay together, since they may share a document."""
        block = min(max(len(self.chosen) // (2 * FOLDS), 1), _LISTS_TOGETHER)
        folds = np.arange(len(self.chosen)) // block % FOLDS
        return [self._replace(chosen=self.chosen[folds == fold]) for fold in np.unique(folds)]

    def split(self, seed: int) -> tuple[Dataset, Dataset]:
        """Training lists, and a tenth (at most 2,000) set aside for development."""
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
    """The number of sentences comes from the source if there is one, else from the last id."""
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
        from smt.data.tree_files import TreeFile

        tree_file = TreeFile(trees, nbest)
    if not (scores is None or isinstance(scores, Mapping)):
        raise InputError("scores go by name, as in scores={'qe': numbers}")
    numbers = {name: read_scores(name, given, nbest) for name, given in (scores or {}).items()}
    return Dataset(nbest, texts, source_text, tree_file, size, np.arange(len(nbest.ids)), numbers)


def open_development(
    lists: NbestInput | None, references: ReferenceInput | None, *others: Any
) -> Dataset | None:
    """As `open_dataset`, for lists that need not be given."""
    if (lists is None) != (references is None):
        raise InputError("development lists and their references go together")
    return None if lists is None else open_dataset(lists, references, *others)


def read_references(references: ReferenceInput) -> list[Text]:
    """Sets of references. In a sequence, a string is a sentence, never a path."""
    if isinstance(references, (str, os.PathLike, Text)):
        return [read_text(references)]
    items: list[Any] = list(references)
    are_sets = any(
        isinstance(it, (os.PathLike, Iterable)) and not isinstance(it, str) for it in items
    )
    return [read_text(each, "<references>") for each in (items if are_sets else [items])]


def _sampled_choices(nbest: Nbest) -> list[str]:
    """The first choices of lists from all over the file."""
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
