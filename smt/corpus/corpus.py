"""Annotated sentences, column by column."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from itertools import chain, groupby, pairwise, repeat

import numpy as np

from features.batch import offsets_of
from features.errors import InputError
from features.files import FilePath
from features.kernels import Array
from smt.nbest.sentences import owners_of, take_spans

#: CoNLL-U's columns after ID.
FIELDS = ("form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
MISSING = "_"
#: CoNLL-U has no way to write a sentence without words, so this comment stands for one.
EMPTY_SENTENCE = "# text ="


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Sentence ``s`` is ``offsets[s]:offsets[s + 1]`` of each column.

    The columns are `FIELDS` and ``"chunk"``. One that the source lacks reads as underscores.

    >>> corpus = Corpus.of([["Hares", "run"]], xpos=[["NNS", "VBP"]])
    >>> corpus.sentences("xpos"), corpus["lemma"]
    ([['NNS', 'VBP']], ['_', '_'])
    """

    columns: dict[str, list[str]]
    offsets: Array  # int64
    source: FilePath = "<sentences>"
    line_numbers: Array | None = None  # Of each token in the source.
    #: CoNLL-U's other lines (comments, ranges, empty nodes, blanks), with None for each token.
    layout: Array | None = None

    @classmethod
    def of(cls, forms: Iterable[Sequence[str]], **columns: Iterable[Sequence[str]]) -> Corpus:
        """A corpus from lists of sentences, one for each column."""
        nested = {name: list(column) for name, column in {"form": forms, **columns}.items()}
        sizes = list(map(len, nested["form"]))
        for name, sentences in nested.items():
            if name not in (*FIELDS, "chunk"):
                raise InputError(f"'{name}' is not one of {', '.join(FIELDS)}, chunk")
            if any(isinstance(sentence, str) for sentence in sentences):
                raise InputError("a sentence must be a list of tokens, not one string")
            if list(map(len, sentences)) != sizes:
                raise InputError(f"'{name}' does not have a value for each token")
        flat = {name: list(map(str, chain.from_iterable(each))) for name, each in nested.items()}
        return cls(flat, offsets_of(np.array(sizes, np.int64)))

    @classmethod
    def joined(cls, parts: Sequence[Corpus]) -> Corpus:
        """One after another. Line numbers and layout survive if all the parts have them."""

        def together(arrays: list[Array | None]) -> Array | None:
            present = [array for array in arrays if array is not None]
            return np.concatenate(present) if len(present) == len(arrays) else None

        names = dict.fromkeys(name for part in parts for name in part.columns)
        return cls(
            {name: list(chain.from_iterable(part[name] for part in parts)) for name in names},
            offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
            parts[0].source,
            together([part.line_numbers for part in parts]),
            together([part.layout for part in parts]),
        )

    def __len__(self) -> int:
        """The number of sentences."""
        return len(self.offsets) - 1

    def __getitem__(self, name: str) -> list[str]:
        return self.columns.get(name) or [MISSING] * self.token_count

    @property
    def token_count(self) -> int:
        return int(self.offsets[-1])

    @property
    def tag_column(self) -> str:
        """The language's own tags if there are any, and otherwise the universal ones."""
        return "upos" if self.has("upos") and not self.has("xpos") else "xpos"

    def has(self, name: str) -> bool:
        column = self.columns.get(name, [])
        return any(map(MISSING.__ne__, column))

    def sentences(self, name: str = "form") -> list[list[str]]:
        column = self[name]
        return [column[start:end] for start, end in pairwise(self.offsets.tolist())]

    def replace(self, **columns: list[str]) -> Corpus:
        """The same sentences, comments and other columns, with these columns replaced."""
        return dataclasses.replace(self, columns={**self.columns, **columns})

    def take(self, chosen: Array) -> Corpus:
        """The sentences with the given numbers, without their comments."""
        tokens, offsets = take_spans(self.offsets, chosen)
        columns = {name: named(each, tokens) for name, each in self.columns.items()}
        lines = None if self.line_numbers is None else self.line_numbers[tokens]
        return Corpus(columns, offsets, self.source, lines)

    def error(self, token: int, cause: str) -> InputError:
        """An error that names a token's line or, failing that, its sentence."""
        if self.line_numbers is not None:
            return InputError(cause, self.source, int(self.line_numbers[token]))
        return InputError(f"sentence {owners_of(self.offsets)[token] + 1}: {cause}", self.source)

    def token_numbers(self) -> Array:
        """Each token's place in its sentence, from 1."""
        starts = np.repeat(self.offsets[:-1], np.diff(self.offsets))
        return np.arange(1, self.token_count + 1) - starts

    def conllu(self) -> str:
        """The corpus as CoNLL-U. Chunk labels go in MISC."""
        given, numbers = dict(self.columns), self.token_numbers()
        if "chunk" in given:
            given["misc"] = list(map(_with_chunk, self["misc"], self["chunk"]))
        columns: list[Iterable[str]] = [as_text(numbers)]
        for is_given, names in groupby(FIELDS, given.__contains__):
            if is_given:
                columns += map(given.__getitem__, names)
            else:
                columns.append(repeat("\t".join(MISSING for _ in names)))
        rows = map("\t".join, zip(*columns))
        if self.layout is None:
            lines = np.full(self.token_count + len(self), None)
            ends = self.offsets[1:] + np.arange(len(self))
            lines[ends] = np.where(np.diff(self.offsets), "", EMPTY_SENTENCE + "\n")
        else:
            lines = self.layout.copy()
        lines[np.equal(lines, np.array(None))] = np.fromiter(rows, object, self.token_count)
        return "\n".join([*lines.tolist(), ""])


def named(names: Sequence[str], ids: Array) -> list[str]:
    """The name of each id."""
    if len(ids) > len(names):  # Then a table pays for itself.
        return np.array(names[:], object)[ids].tolist()
    return list(map(names.__getitem__, ids.tolist()))


def as_text(numbers: Array) -> list[str]:
    """Small numbers as strings, each made once."""
    return named(list(map(str, range(numbers.max(initial=0) + 1))), numbers)


def _with_chunk(misc: str, chunk: str) -> str:
    kept = [item for item in misc.split("|") if item != MISSING and not item.startswith("Chunk=")]
    return "|".join([f"Chunk={chunk}", *kept])
