"""This module sets up and runs the kernel that reads VW text, and turns faults into errors."""

from __future__ import annotations

import functools
import re
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from features.batch import SPARE_FEATURES, Batch
from features.errors import InputError
from features.hashing import TEXT_PADDING, default_namespace_hash, hash_names
from features.kernels import Array
from features.memory import reserve
from features.recipe import WHOLE_NAME_IDS, Recipe
from features.vw.dictionaries import NO_WORDS, DictionaryTable
from features.vw.lines import COUNTS, read_lines
from features.vw.namespaces import Delimiters, Names
from features.vw.syntax import (
    AFFIX,
    FAULT,
    KNOWN_NAME,
    LEAST_PROBABILITY,
    NEWLINE,
    Fault,
    Grammar,
    LabelKind,
    Syntax,
)

_TAG_ADVICE = "; a tag starts with ' or touches the |"
CAUSES = {
    Fault.LABEL: "the label '{word}' is not a number",
    Fault.IMPORTANCE: "the importance '{word}' is not a number" + _TAG_ADVICE,
    Fault.INITIAL: "the initial value '{word}' is not a number" + _TAG_ADVICE,
    Fault.TOO_MANY_WORDS: "'{word}' is one word too many for a label; features go after a |",
    Fault.LABEL_OR_TAG: "'{word}' may be a label or a tag: write \"{word} |\" for a label, "
    'or "\'{word}|" for a tag',
    Fault.NO_BAR: "'{word}' is not an example: write a label, a space, a | and features",
    Fault.CLASS: "the class in '{word}' is not a whole number; see --named_labels",
    Fault.UNKNOWN_NAME: "the class in '{word}' is not among the named labels",
    Fault.COST: "the cost in '{word}' is not a finite number",
    Fault.NO_ID: "the line has no id: write id:cost, or the id alone, and a space before the |",
    Fault.LABEL_DEFINITION: "'label:' lines are not supported: put the features on each candidate",
    Fault.LATE_SHARED: "a shared line must come first in its group; an empty line ends a group",
    Fault.LONE_SHARED: "the shared line has no candidates after it",
    Fault.VALUE: "the value in '{word}' is not a number",
    Fault.NOT_FINITE: "the value in '{word}' is NaN, infinite or too large for 32 bits",
    Fault.SCALE: "the scale in '|{word}' needs a namespace and a number; "
    "a feature needs a space after the |",
    Fault.STRAY_RETURN: "a carriage return inside the line: lines must end with LF or CRLF",
    Fault.SAVE_IN_GROUP: "a save line must stand between groups, after an empty line",
    Fault.PROBABILITY: "'{word}' needs a probability above 0 and at most 1, as in 2:0.5:0.25; "
    f"the least is {LEAST_PROBABILITY}",
    Fault.TWO_COSTS: "a second action of this event has a cost, and only the chosen one can",
    Fault.SHARED_COST: "the shared line has a cost, which belongs on the chosen action's line",
    Fault.ACTION: "the action in '{word}' is not a whole number",
    Fault.NUL_BYTE: "a NUL byte: the file is binary or UTF-16, and must be UTF-8 text",
}
#: These match from the start of a text to the end of its last whole line, or group of lines.
WHOLE_LINES, WHOLE_GROUPS = re.compile(rb"(?s).*\n"), re.compile(rb"(?s).*\n[ \t\r]*\n")
_LOW_BITS = (1 << 32) - 1  # Only these bits of a hash matter.
_MOST_ENTRY_FEATURES = 200_000_000
_GROUP_OR_BANDIT = re.compile(r"shared|\d+:[^:]+:[^:]+")
_WORD = re.compile(rb"[^ \t\r\n|]{0,80}(?:(?<=:)[ \t]+[^ \t\r\n|]{1,80})?")


def make_grammar(
    recipe: Recipe,
    label_kind: LabelKind = LabelKind.NUMBER,
    class_names: Sequence[str] = (),
    is_training: bool = True,
    skips_bad_lines: bool = False,
    syntax: Syntax = Syntax.TEXT,
) -> Grammar:
    letters = [bytes([byte]) for byte in range(256)]
    spelled = np.zeros(256, bool)
    spelled[list(recipe.spelling.encode("latin-1"))] = True
    return Grammar(
        int(label_kind),
        is_training,
        skips_bad_lines,
        recipe.hash_all,
        recipe.hash_seed,
        default_seed=default_namespace_hash(recipe.hash_seed),
        letter_seeds=hash_names(letters, recipe.hash_seed, recipe.hash_all),
        class_names=_known_names(class_names, range(1, len(class_names) + 1)),
        whole_names=_known_names(recipe.whole_names, WHOLE_NAME_IDS),
        affixes=np.array(recipe.affix_rules(), AFFIX),
        spelled=spelled,
        derives_features=bool(recipe.affixes or recipe.spelling or recipe.dictionaries),
        renamed=np.array(recipe.renamed_ids(), np.uint8),
        dictionary=_dictionary_table(recipe) if recipe.dictionaries else NO_WORDS,
        syntax=int(syntax),
        chains_hashes=recipe.chain_hash,
    )


@functools.lru_cache(maxsize=2)
def _dictionary_table(recipe: Recipe) -> DictionaryTable:
    from features.vw.dictionaries import dictionary_table_of

    plain = make_grammar(Recipe(hash_all=recipe.hash_all, hash_seed=recipe.hash_seed))
    return dictionary_table_of(recipe, lambda text, source: parse_text(plain, text, source)[1])


def parse_text(grammar: Grammar, text: bytes, source: str) -> tuple[TextParser, Batch]:
    """Parse whole lines that are in memory. A bad line raises an error."""
    parser = TextParser(grammar, len(text))
    parser.text[: len(text)] = np.frombuffer(text, np.uint8)
    batch = parser.parse(len(text))
    if len(parser.faults):
        raise parser.explain(parser.faults[0], source, 0)
    return parser, batch


def _known_names(names: Sequence[str], numbers: Iterable[int]) -> Array:
    return np.array(sorted(zip(hash_names(names).tolist(), numbers)), KNOWN_NAME)


class TextParser:
    """A `TextParser` parses the VW text in its buffer `text` into a `Batch`.

    Its arrays are reused, and are sized for the most features that a full buffer could give.
    """

    #: Whether `names` says where in the text the features' names are.
    has_names = True

    def __init__(self, grammar: Grammar, capacity: int) -> None:
        self.grammar = grammar
        self.tally = np.zeros(1, COUNTS)
        self._allocate(capacity)

    def _allocate(self, capacity: int) -> None:
        self.capacity = capacity
        self.text = reserve(capacity + TEXT_PADDING, np.uint8)
        words = capacity // 2 + 2  # Each row, feature and cost takes two bytes at least.
        features = self._most_features() + int(self.tally["entry_room"][0])
        derives = self.grammar.derives_features
        self.arrays = Batch.with_room(features, words, words, words * (6 if derives else 1))
        self.names = Names(
            reserve(features + SPARE_FEATURES, np.uint32),
            reserve(features + SPARE_FEATURES, np.uint32),
            reserve(capacity + TEXT_PADDING, np.uint8),
            Delimiters(
                *(reserve(capacity + TEXT_PADDING, dtype) for dtype in (np.uint32, np.uint8))
            ),
        )
        self._faults = reserve(words, FAULT)
        self.read = self._bind()

    def _most_features(self) -> int:
        for_each_word = 2 + len(self.grammar.affixes) if self.grammar.derives_features else 1
        return (self.capacity // 2 + 2) * for_each_word

    def _bind(self) -> Callable[[], None]:
        return read_lines.bind(
            self.text, self.grammar, self.arrays, self.names, self._faults, self.tally
        )

    def whole_groups(self, size: int) -> int:
        """Return how many of the buffer's first ``size`` bytes make up complete examples.

        An ordinary example ends at a line feed, and a multiline example ends at an empty line.
        """
        pattern = WHOLE_GROUPS if self.grammar.spans_lines else WHOLE_LINES
        whole = pattern.match(self.text[:size].data)
        return whole.end() if whole else 0

    def end_text(self, size: int) -> int:
        """Add a line feed after the input's last line if it lacks one, and return the new size."""
        self.text[size] = NEWLINE
        return size + int(size > 0 and self.text[size - 1] != NEWLINE)

    def make_room(self, capacity: int, keep: int = 0) -> None:
        """Grow the buffer to ``capacity`` bytes if need be, keeping its first ``keep`` bytes."""
        if capacity > self.capacity:
            kept = self.text[:keep]
            self._allocate(capacity)
            self.text[:keep] = kept

    def parse(self, size: int) -> Batch:
        """Read the buffer's first ``size`` bytes, which end with a line feed."""
        self.tally["bytes"] = size
        self.read()
        self.fit_entries()
        return self.arrays.first_groups(int(self.tally["groups"][0]))

    def fit_entries(self) -> None:
        """If the last parse had no room for its ``--dictionary`` features, grow and parse again."""
        needed, room = self.tally[["entries", "entry_room"]].item()
        if needed > room:
            if needed > _MOST_ENTRY_FEATURES:
                raise InputError(
                    "the dictionaries add too many features at once: the limit is 200,000,000"
                )
            self.tally["entry_room"], text = 2 * needed, self.text
            self._allocate(self.capacity)
            self.text[: self.capacity] = text[: self.capacity]
            self.read()

    @property
    def size(self) -> int:
        return int(self.tally["bytes"][0])

    @property
    def line_count(self) -> int:
        return int(self.tally["lines"][0])

    @property
    def faults(self) -> Array:
        return self._faults[: self.tally["faults"][0]]

    def explain(self, entry: np.void, source: str | None, lines_before: int) -> InputError:
        """Return the `InputError` for a bad line, given the line's ``entry`` in `faults`."""
        fault, line, position = entry.tolist()
        context = self.text[position : position + 200].tobytes()
        match = _WORD.match(context)
        word = match[0].decode(errors="replace") if match else ""
        cause = CAUSES[Fault.NUL_BYTE if b"\0" in context.partition(b"\n")[0] else Fault(fault)]
        cause = cause.format(word="".join(char if char.isprintable() else "?" for char in word))
        if context.startswith(b'{"') or context.startswith(b'{ "'):
            cause = "the line looks like JSON, which needs --json or --dsjson"
        elif fault in (Fault.LABEL, Fault.CLASS) and _GROUP_OR_BANDIT.fullmatch(word):
            cause += "; it suits another task, such as --cb K, --cb_explore_adf or --csoaa_ldf"
        elif fault == Fault.NO_BAR and re.search("[,;]", word) and word.isprintable():
            cause += "; a table such as a CSV file is not VW text"
        elif re.search(r"(^|:)\s*[-+]?[0-9]+,[0-9]+$", word):
            cause += "; it has a decimal comma, where a point is needed"
        return InputError(cause, source, lines_before + line + 1)


#: These are the hashes and the values of a line's features, by the id of their namespace.
Namespaces = dict[int, list[tuple[int, float]]]


class RequestParser(TextParser):
    """A `RequestParser` parses a few lines at a time quickly, for a `Workspace` or the daemon."""

    def __init__(self, grammar: Grammar, has_dictionaries: bool) -> None:
        super().__init__(grammar, 1 << 16)
        self._has_dictionaries = has_dictionaries
        self._size = self.tally["bytes"].data
        self.group_count, self.fault_count = self.tally["groups"].data, self.tally["faults"].data

    def _allocate(self, capacity: int) -> None:
        super()._allocate(capacity)
        # These are views, as NumPy's own indexing takes as long as a kernel.
        self._text = self.text.data
        self._views: Any = Batch(*(array.data for array in self.arrays))  # type: ignore[arg-type]

    def parse_lines(self, text: bytes) -> bool:
        """Parse whole lines into the batch `arrays`. Return whether they are one valid example."""
        size = len(text)
        if size > self.capacity:
            self.make_room(2 * size)
        self._text[:size], self._size[0], self.has_names = text, size, True
        self.read()
        if self._has_dictionaries:
            self.fit_entries()
        return self.group_count[0] == 1 and not self.fault_count[0]

    def parse_hashed(self, heads: bytes, rows: list[Namespaces]) -> bool:
        """Do as `parse_lines` does, for examples whose features are already hashed.

        For each row, ``heads`` has a line of VW text that holds only the label, and ``rows`` has a
        dict from namespace ids to (hash, value) pairs.
        """
        features, runs, ends = list[tuple[int, float]](), list[int](), []
        for row in rows:
            for identity, members in row.items():
                features += members
                runs += len(features), identity
            ends.append((len(features), len(runs) // 2))
        self.make_room(2 * len(features) + len(runs))
        is_one_group = self.parse_lines(heads)
        arrays, self.has_names, size = self._views, False, len(features)
        for number, (end, run_end) in enumerate(ends, 1):
            arrays.row_offsets[number], arrays.run_offsets[number] = end, run_end
        # `struct` writes a few numbers several times as fast as NumPy does.
        hashes, values = zip(*features) if features else ((), ())
        struct.pack_into("qB7x" * (len(runs) // 2), arrays.runs, 0, *runs)
        struct.pack_into(f"{size}I", arrays.hashes, 0, *[hash_ & _LOW_BITS for hash_ in hashes])
        struct.pack_into(f"{size}f", arrays.values, 0, *values)
        return is_one_group
