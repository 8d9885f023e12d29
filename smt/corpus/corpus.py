"""This module holds annotated sentences by column, and writes CoNLL-U and Moses' factors."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, groupby, repeat

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.kernels import Array
from features.spans import offsets_of, owners_of, places_in_spans, split_spans, take_spans
from smt.text.vocabulary import Coded, Column, OtherLines, coded, composed, named, table_text

#: CoNLL-U's columns after ID.
FIELDS = ("form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
MISSING = "_"
#: The tag of a word that a tagger or a parser could not analyse.
UNKNOWN = "<UNK>"
#: CoNLL-U has no way to write a sentence without words, so this comment stands for one.
EMPTY_SENTENCE = "# text ="
_IN_WORDS = str.maketrans({"|": "&#124;", " ": "_"})
_IN_FACTORS = _IN_WORDS | str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", "[": "&#91;", "]": "&#93;"}
)


@dataclasses.dataclass(frozen=True)
class Corpus:
    """A `Corpus` holds annotated sentences by column.

    Sentence ``s`` is ``offsets[s]:offsets[s + 1]`` of each column. The columns are `FIELDS` and
    ``"chunk"``. A column that the source lacks reads as underscores.

    >>> corpus = Corpus.of([["Hares", "run"]], xpos=[["NNS", "VBP"]])
    >>> corpus.sentences("xpos"), corpus["lemma"]
    ([['NNS', 'VBP']], ['_', '_'])
    """

    columns: Mapping[str, Column]
    offsets: Array  # int64
    source: FilePath = "<sentences>"
    line_numbers: Array | None = None  # Each token's line in the source.
    others: OtherLines | None = None  # CoNLL-U's comments, ranges, empty nodes and blanks.
    _decoded: dict[str, list[str]] = dataclasses.field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, forms: Iterable[Sequence[str]], **columns: Iterable[Sequence[str]]) -> Corpus:
        """Build a corpus from nested lists: ``Corpus.of([["a", "b"]], xpos=[["X", "Y"]])``.

        ``forms`` and each other column is a list of sentences, with a value for each token.
        """
        nested = {name: list(column) for name, column in {"form": forms, **columns}.items()}
        sizes = list(map(len, nested["form"]))
        for name, sentences in nested.items():
            if name not in (*FIELDS, "chunk"):
                raise InputError(f"'{name}' is not one of {', '.join(FIELDS)}, chunk")
            if any(isinstance(sentence, str) for sentence in sentences):
                raise InputError("a sentence must be a list of tokens, not one string")
            if list(map(len, sentences)) != sizes:
                raise InputError(f"'{name}' does not have a value for each token")
        flat = {
            name: list(map(str, chain.from_iterable(column))) for name, column in nested.items()
        }
        return cls(flat, offsets_of(sizes))

    @classmethod
    def joined(cls, parts: Sequence[Corpus]) -> Corpus:
        """Concatenate corpora.

        Line numbers are kept only if every part has them. The same goes for comment lines.
        """
        names = dict.fromkeys(name for part in parts for name in part.columns)
        numbers = [part.line_numbers for part in parts if part.line_numbers is not None]
        others, joined_others = [part.others for part in parts if part.others], None
        if len(others) == len(parts):
            starts = offsets_of([part.token_count for part in parts])
            joined_others = OtherLines(
                list(chain.from_iterable(other.lines for other in others)),
                np.concatenate([other.places + start for other, start in zip(others, starts)]),
            )
        return cls(
            {name: list(chain.from_iterable(part[name] for part in parts)) for name in names},
            offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
            parts[0].source,
            np.concatenate(numbers) if len(numbers) == len(parts) else None,
            joined_others,
        )

    def __len__(self) -> int:
        """Return the number of sentences."""
        return len(self.offsets) - 1

    def __getitem__(self, name: str) -> list[str]:
        column = self.columns.get(name)
        if not isinstance(column, Coded):
            return column or [MISSING] * self.token_count
        if name not in self._decoded:
            self._decoded[name] = named(*column)
        return self._decoded[name]

    def coded(self, name: str) -> Coded:
        """Return the column ``name`` as its distinct values, and each token's index among them."""
        return coded(self.columns.get(name) or self[name])

    @property
    def token_count(self) -> int:
        return int(self.offsets[-1])

    @property
    def tag_column(self) -> str:
        """Return the name of the tags' column: "xpos", unless the corpus has only "upos"."""
        return "upos" if self.has("upos") and not self.has("xpos") else "xpos"

    def has(self, name: str) -> bool:
        column = self.columns.get(name, [])
        values = coded(column).names if isinstance(column, Coded) else column
        return any(map(MISSING.__ne__, values))

    def sentences(self, name: str = "form") -> list[list[str]]:
        return split_spans(self[name], self.offsets)

    def replace(self, **columns: Column) -> Corpus:
        """Return the corpus with these columns replaced, and with everything else unchanged."""
        return dataclasses.replace(self, columns={**self.columns, **columns})

    def composed(self) -> Corpus:
        """Return the corpus in Unicode's NFC, in which models are trained and evaluated."""
        changed: dict[str, Column] = {}
        for name in self.columns:
            if spellings := {old: new for old in set(self[name]) if (new := composed(old)) != old}:
                changed[name] = list(map(spellings.get, self[name], self[name]))
        return self.replace(**changed) if changed else self

    def take(self, chosen: Array) -> Corpus:
        """Return a corpus of the sentences at the indices ``chosen``, without their comments."""
        tokens, offsets = take_spans(self.offsets, chosen)
        columns = {name: named(self[name], tokens) for name in self.columns}
        lines = None if self.line_numbers is None else self.line_numbers[tokens]
        return Corpus(columns, offsets, self.source, lines)

    def set_aside(self) -> tuple[Corpus, Corpus | None]:
        """Split the corpus into training sentences and held-out ones, for choosing the best epoch.

        Every 20th sentence is held out, or about 500 evenly spread ones in a large corpus. With
        fewer than 200 sentences, the held-out part is None.
        """
        if len(self) < 200:
            return self, None
        is_held = np.arange(1, len(self) + 1) % max(20, len(self) // 500) == 0
        return self.take(np.flatnonzero(~is_held)), self.take(np.flatnonzero(is_held))

    def error(self, token: int, cause: str) -> InputError:
        """Return an `InputError` that names the token's line, or else its sentence."""
        if self.line_numbers is not None:
            return InputError(cause, self.source, int(self.line_numbers[token]))
        return InputError(f"sentence {owners_of(self.offsets)[token] + 1}: {cause}", self.source)

    def conllu(self) -> str:
        """Return the corpus as CoNLL-U. Chunk labels go in MISC."""
        return self.conllu_bytes().decode()

    def conllu_bytes(self) -> bytes:
        present, count = dict(self.columns), self.token_count
        if "chunk" in present:
            present["misc"] = list(map(_with_chunk, self["misc"], self["chunk"]))
        columns = [Coded.numbers(places_in_spans(self.offsets) + 1)]
        for kind, group in groupby(FIELDS, lambda name: type(present.get(name))):
            names = list(group)
            if kind is Coded:
                columns += [coded(present[name]).spelled("\t{}".format) for name in names]
            elif names[0] in present:
                rows = map("\t".join, zip(repeat(""), *(present[name] for name in names)))
                columns.append(Coded(list(rows), np.arange(count)))
            else:
                columns.append(Coded.constant(f"\t{MISSING}" * len(names), count))
        columns.append(Coded.constant("\n", count))
        ends = np.where(np.diff(self.offsets), "", EMPTY_SENTENCE + "\n")
        return table_text(columns, self.others or OtherLines(ends.tolist(), self.offsets[1:]))


def _with_chunk(misc: str, chunk: str) -> str:
    kept = [item for item in misc.split("|") if item != MISSING and not item.startswith("Chunk=")]
    return "|".join([f"Chunk={chunk}", *kept])


def factors(corpus: Corpus, tag_column: str = "xpos") -> bytes:
    """Return the corpus in Moses' factored format, as UTF-8: ``word|lemma|tag`` for each token.

    Each sentence is a line. In every factor, ``|`` is escaped and a space becomes ``_``. In lemmas
    and tags, ``&``, ``<``, ``>`` and square brackets are escaped too.

    >>> factors(Corpus.of([["a", "|"]], lemma=[["a", "|"]], xpos=[["DT", "SYM"]]))
    b'a|a|DT &#124;|&#124;|SYM\\n'
    """
    columns = [corpus.coded("form").spelled(lambda word: word.translate(_IN_WORDS))]
    for name in ("lemma", tag_column):
        columns.append(corpus.coded(name).spelled(lambda value: f"|{value.translate(_IN_FACTORS)}"))
    ends, is_empty = corpus.offsets[1:], np.diff(corpus.offsets) == 0
    is_last = np.zeros(corpus.token_count, np.int32)
    is_last[ends[~is_empty] - 1] = 1
    blanks = OtherLines([""] * int(is_empty.sum()), ends[is_empty])
    return table_text([*columns, Coded([" ", "\n"], is_last)], blanks)
