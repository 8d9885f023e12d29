"""This module reads VW's JSON examples into a batch, for ``--json`` and ``--dsjson``.

A line is one example. Its keys are features, and an object or an array inside it is a namespace. A
key that starts with ``_`` is not a feature: it holds a label, a tag, words or a group's actions, or
else it is ignored. A decision service's log has the example under the key ``c``, in an *envelope*.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from features.batch import SPARE_FEATURES, Batch
from features.errors import InputError
from features.hashing import hash_name, murmur, padded
from features.kernels import Array, Bindings, jit, kernel
from features.memory import reserve
from features.names import Name
from features.numbers import LOWER_CASE_BIT
from features.vw.json_values import (
    ARRAY,
    FALSE,
    INVALID,
    NULL,
    NUMBER,
    OBJECT,
    STRING,
    TRUE,
    JsonToken,
    end_of_value,
    pack_lines,
    token_at,
)
from features.vw.lines import (
    clear_label,
    end_group,
    end_run,
    hash_features,
    keep_place,
    read_head,
    record_fault,
)
from features.vw.namespaces import Names, add_feature
from features.vw.parser import CAUSES, RequestParser
from features.vw.syntax import (
    BAR,
    COLON,
    LARGEST_FLOAT,
    NEWLINE,
    SPACE,
    Fault,
    Grammar,
    LabelKind,
    Syntax,
    has_groups,
    is_blank,
    look_up,
    spells,
)

_DEEPEST, _UNDERSCORE, _NOWHERE = 64, ord("_"), -1
_CAUSES = CAUSES | {
    Fault.NOT_JSON: "the line is not a JSON object{word}",
    Fault.WRONG_TYPE: "'{word}' has a value of the wrong type",
    Fault.UNKNOWN_KEY: "'{word}' is not a part of a label that this task takes",
    Fault.TOO_DEEP: f"'{{word}}' is nested more than {_DEEPEST} deep, which is the limit",
    Fault.LABEL_INDEX: "_labelIndex must give the chosen action's place in _multi, from 0",
    Fault.NO_ACTIONS: "the example has no actions: list them in _multi",
    Fault.UNWANTED_ACTIONS: "only the top of an example can have _multi, under --cb_explore_adf"
    " or --cb_adf",
    Fault.DROP: "pdrop must be at least 0, and below 1",
    Fault.WRONG_LABEL: "the label in '{word}' does not suit this task",
    Fault.COST: "the cost is not a finite number",
    Fault.PROBABILITY: "the cost needs a probability above 0 and at most 1",
}
_LABEL, _INDEX, _TEXT, _TAG, _MULTI, _SKIP_LEARN, _PDROP, _CONTEXT = (
    np.frombuffer(word.encode(), np.uint8)
    for word in ("label", "index", "text", "tag", "multi", "skiplearn", "pdrop", "c")
)
_WEIGHT, _INITIAL, _ACTION, _COST, _PROBABILITY = (
    np.frombuffer(word.encode(), np.uint8)
    for word in ("weight", "initial", "action", "cost", "probability")
)
_DEFAULT_NAME = padded(b" ")

#: An object or an array that is being read, with the namespace that it stands for.
_OPEN_VALUE = np.dtype(
    [(name, "i8") for name in ("kind", "left", "start", "end", "seed", "identity", "index")]
)
#: What a line has said besides its rows. The offsets are those of tokens.
_LINE = np.dtype(
    [("key", "i8"), ("actions", "i8"), ("label_index", "f8"), ("drop", "f8"), ("is_skipped", "?")],
    align=True,
)
#: Where a feature's namespace and its key are named. In an array, the key is `_NOWHERE`.
_ORIGIN = np.dtype([(name, "i4") for name in ("start", "end", "key_start", "key_end", "index")])


class _Walk(NamedTuple):
    """A `_Walk` holds the text and the arrays that the kernel needs to read it."""

    text: Array
    grammar: Grammar
    out: Batch
    names: Names
    origins: Array  # By feature.
    open_values: Array  # A stack, with the innermost last.
    line: Array  # One element.
    keeps_skipped: bool  # Whether an event with _skipLearn is kept, without its label.


@jit
def _is(text: Array, start: int, end: int, word: Array) -> bool:
    return spells(text, start, end, word, LOWER_CASE_BIT)


@jit
def _trimmed(walk: _Walk, start: int, end: int) -> tuple[int, int]:
    """Return a name without the blanks around it, which only ``--hash all`` counts."""
    while start < end and walk.text[start] <= SPACE and not walk.grammar.hash_all:
        start += 1
    while start < end and walk.text[end - 1] <= SPACE and not walk.grammar.hash_all:
        end -= 1
    return start, end


@jit
def _open(walk: _Walk, depth: int, token: JsonToken, start: int, end: int) -> None:
    """Begin an object or an array as the namespace ``text[start:end]``, or as the default one."""
    opened, grammar = walk.open_values[depth], walk.grammar
    opened.kind, opened.left, opened.index = token.kind, token.size, 0
    opened.start, opened.end = start, end
    if start == _NOWHERE:
        opened.identity = SPACE
        opened.seed = hash_name(_DEFAULT_NAME, 0, int(grammar.hash_all), grammar.hash_seed, True)
        return
    named = (
        look_up(grammar.whole_names, murmur(walk.text, start, end, 0))
        if len(grammar.whole_names)
        else -1
    )
    opened.identity = named if named >= 0 else walk.text[start] * (end > start)
    start, end = _trimmed(walk, start, end)
    opened.seed = hash_name(walk.text, start, end, grammar.hash_seed, grammar.hash_all)


@jit
def _end_run(out: Batch, row: int, identity: int) -> None:
    """Give the row's features that have no run yet to a namespace."""
    runs, size = out.run_offsets[row + 1], out.row_offsets[row + 1]
    if size > (out.runs[runs - 1].end if runs else 0):
        out.run_offsets[row + 1] = end_run(out, runs, identity, size)


@jit
def _add(
    walk: _Walk, row: int, space: np.record, span: tuple[int, int], seed: int, value: float
) -> None:
    size, origin = walk.out.row_offsets[row + 1], walk.origins[walk.out.row_offsets[row + 1]]
    origin.start, origin.end, origin.index = space.start, space.end, space.index
    origin.key_start = origin.key_end = _NOWHERE if space.kind == ARRAY else 0
    start, end = _trimmed(walk, span[0], span[1])
    walk.out.row_offsets[row + 1] = add_feature(
        start, end, np.uint32(seed), np.float32(value), walk.out, walk.names, size
    )


@jit
def _add_string(walk: _Walk, row: int, space: np.record, key: JsonToken, value: JsonToken) -> None:
    """Add the feature that a key and its string make. As in VW, separators become ``_``."""
    text, start, seed = walk.text, value.start, space.seed
    for at in range(value.start, value.end):
        text[at] = _UNDERSCORE if is_blank(text[at]) or text[at] in (BAR, COLON) else text[at]
    if walk.grammar.chains_hashes:
        first, last = _trimmed(walk, key.start, key.end)
        seed = np.int64(hash_name(text, first, last, seed, walk.grammar.hash_all))
    else:
        for at in range(key.end - 1, key.start - 1, -1):  # The key moves up to touch the string.
            start -= 1
            text[start] = text[at]
    origin = walk.origins[walk.out.row_offsets[row + 1]]
    _add(walk, row, space, (start, value.end), seed, 1.0)
    if walk.grammar.chains_hashes:
        origin.key_start, origin.key_end = key.start, key.end


@jit
def _add_words(walk: _Walk, row: int, space: np.record, words: JsonToken) -> None:
    text, start = walk.text, words.start
    for at in range(words.start, words.end + 1):
        if at == words.end or is_blank(text[at]):
            if at > start:
                _add(walk, row, space, (start, at), space.seed, 1.0)
            start = at + 1
        elif text[at] in (BAR, COLON):
            text[at] = _UNDERSCORE


@jit
def _read_label_part(
    walk: _Walk, start: int, end: int, value: JsonToken, label: np.record
) -> Fault:
    """Read one part of a label, such as its cost. The part's name is ``text[start:end]``."""
    text, kind, number = walk.text, walk.grammar.label_kind, value.number
    is_number = value.kind == NUMBER and abs(number) <= LARGEST_FLOAT
    is_whole = is_number and abs(number) <= 1 << 24 and number == int(number)
    if value.kind == NULL:
        return Fault.NONE
    if kind >= LabelKind.ACTION and _is(text, start, end, _COST):
        label.target = number
        return Fault.NONE if is_number else Fault.COST
    if kind >= LabelKind.ACTION and _is(text, start, end, _PROBABILITY):
        label.probability = number
    elif kind >= LabelKind.ACTION and _is(text, start, end, _ACTION):
        label.action, is_number = int(number) if is_whole else 0, is_whole
    elif kind <= LabelKind.CLASS and _is(text, start, end, _LABEL):
        label.target, is_number = number, is_whole if kind == LabelKind.CLASS else is_number
    elif kind <= LabelKind.CLASS and _is(text, start, end, _WEIGHT):
        label.importance = number
    elif kind == LabelKind.NUMBER and _is(text, start, end, _INITIAL):
        label.initial = number
    else:
        return Fault.UNKNOWN_KEY
    return Fault.NONE if is_number else Fault.WRONG_TYPE


@jit
def _read_label_string(walk: _Walk, value: JsonToken, label: np.record) -> Fault:
    """Read a label that is written as in VW text."""
    head, size, tag = walk.names.shape, value.size, (label.tag_start, label.tag_end)
    for at in range(size):
        head[at] = walk.text[value.start + at]
    head[size], head[size + 1], head[size + 2] = SPACE, BAR, NEWLINE
    label.cost_end = label.cost_start
    end, fault = read_head(head, 0, walk.grammar, label, walk.out.costs)
    label.tag_start, label.tag_end = tag
    return Fault.WRONG_LABEL if fault == Fault.NONE and end != size + 1 else fault


@jit
def _read_label(walk: _Walk, key: JsonToken, value: JsonToken, label: np.record) -> Fault:
    """Read the value of a key that starts with ``_label``."""
    text, rest, line = walk.text, key.start + 1 + len(_LABEL), walk.line[0]
    if _is(text, rest, key.end, _INDEX):
        line.label_index = value.number if value.kind == NUMBER else np.nan
        return Fault.NONE if value.kind in (NUMBER, NULL) else Fault.LABEL_INDEX
    if rest == key.end and value.kind == STRING:
        return _read_label_string(walk, value, label)
    # What is left is an object of parts, one part as in _label_cost, or the number of _label.
    is_object, fault, at = rest == key.end and value.kind == OBJECT, Fault.NONE, value.end
    start, end = rest + 1 if rest < key.end else key.start + 1, key.end
    for _ in range(value.size if is_object else 1):
        if is_object and fault == Fault.NONE:
            name = token_at(text, at)
            line.key, start, end, value = at, name.start, name.end, token_at(text, name.end)
            at = value.end
        if fault == Fault.NONE:
            fault = _read_label_part(walk, start, end, value, label)
    return fault


@jit
def _read_setting(
    walk: _Walk, row: int, space: np.record, key: JsonToken, value: JsonToken, is_envelope: bool
) -> Fault:
    """Read a key that is not a feature, and its value."""
    text, line, label, name = walk.text, walk.line[0], walk.out.labels[row], key.start + 1
    if text[key.start] != _UNDERSCORE:
        if spells(text, key.start, key.end, _PDROP, 0) and value.kind != NULL:
            line.drop = value.number if value.kind == NUMBER else np.nan
    elif _is(text, name, min(key.end, name + len(_LABEL)), _LABEL):
        return _read_label(walk, key, value, label)
    elif is_envelope:
        line.is_skipped |= _is(text, name, key.end, _SKIP_LEARN) and value.kind == TRUE
    elif value.kind == NULL:
        return Fault.NONE
    elif _is(text, name, key.end, _MULTI):
        if line.actions != _NOWHERE or not has_groups(walk.grammar.label_kind):
            return Fault.UNWANTED_ACTIONS
        line.actions = key.end
        return Fault.NONE if value.kind == ARRAY else Fault.WRONG_TYPE
    elif _is(text, name, key.end, _TEXT) or _is(text, name, key.end, _TAG):
        if value.kind != STRING:
            return Fault.WRONG_TYPE
        if key.end - name == len(_TEXT):
            _add_words(walk, row, space, value)
        else:
            label.tag_start, label.tag_end = value.start, value.end
            for at in range(value.start, value.end):  # A tag must not break its line of output.
                text[at] = max(text[at], SPACE)
    return Fault.NONE


@jit
def _read_row(walk: _Walk, top: JsonToken, row: int, has_envelope: bool) -> tuple[int, Fault]:
    """Read an object's features and label into a row. Return the offset after it, and a `Fault`."""
    text, out, line = walk.text, walk.out, walk.line[0]
    at, depth = top.end, 0
    _open(walk, 0, top, _NOWHERE, _NOWHERE)
    while depth >= 0:
        space, is_envelope = walk.open_values[depth], has_envelope and depth == 0
        if not space.left:
            _end_run(out, row, space.identity)
            depth -= 1
            continue
        space.left -= 1
        key = value = token_at(text, at)
        if space.kind == OBJECT:
            line.key, value = at, token_at(text, key.end)
        at = value.end
        is_context = is_envelope and spells(text, key.start, key.end, _CONTEXT, 0)
        is_setting = space.kind == OBJECT and key.size > 0 and text[key.start] == _UNDERSCORE
        if is_setting or (is_envelope and not is_context):
            at = end_of_value(text, value)
            fault = _read_setting(walk, row, space, key, value, is_envelope)
            if fault != Fault.NONE:
                return at, fault
        elif value.kind == OBJECT or (value.kind == ARRAY and space.kind == OBJECT):
            if depth + 1 == _DEEPEST:
                return at, Fault.TOO_DEEP
            _end_run(out, row, space.identity)
            name = (key.start, key.end) if space.kind == OBJECT else (space.start, space.end)
            depth += 1
            _open(walk, depth, value, _NOWHERE if is_context else name[0], name[1])
        elif value.kind != NULL and (is_context or (space.kind == ARRAY and value.kind != NUMBER)):
            return at, Fault.WRONG_TYPE
        elif value.kind == STRING:
            _add_string(walk, row, space, key, value)
        elif value.kind not in (NULL, FALSE):
            number = 1.0 if value.kind == TRUE else value.number
            if not abs(number) <= LARGEST_FLOAT:
                return at, Fault.NOT_FINITE
            # A number in an array has an empty name, and its place is added to the seed.
            _add(walk, row, space, (key.start, key.end), space.seed + space.index, number)
            space.index += space.kind == ARRAY
    return at, Fault.NONE


@jit
def _settle_costs(walk: _Walk, labels: Array) -> Fault:
    """Move an event's cost to the chosen action's row, check it, and weigh the event by pdrop."""
    line, shared, costs = walk.line[0], labels[0], 0
    if shared.is_shared and not np.isnan(shared.target):
        if not (0 <= line.label_index < len(labels) - 1 and line.label_index % 1 == 0):
            return Fault.LABEL_INDEX
        chosen = labels[1 + int(line.label_index)]
        chosen.target, chosen.probability, chosen.action = (
            shared.target,
            shared.probability,
            shared.action,
        )
        shared.target = np.nan
    for row in range(len(labels)):
        label = labels[row]
        if line.is_skipped or np.isnan(label.target):
            label.target, label.probability = np.nan, 0
        elif not 0 < label.probability <= 1:
            return Fault.PROBABILITY
        costs += label.probability > 0
        label.importance /= np.float32(1) - np.float32(line.drop)
    return Fault.TWO_COSTS if costs > 1 else Fault.NONE


@jit
def _read_example(walk: _Walk, start: int, first: int, number: int) -> tuple[int, Fault]:
    """Read the line ``number`` into the rows from ``first`` on. Return their end, and a `Fault`."""
    text, out, line, kind = walk.text, walk.out, walk.line[0], walk.grammar.label_kind
    line.key, line.actions, line.label_index = start, _NOWHERE, np.nan
    line.drop, line.is_skipped = 0, False
    is_log, row, end, at = walk.grammar.syntax == Syntax.DSJSON, first, first + 1, start
    while row < end:
        label, token = out.labels[row], token_at(text, at)
        clear_label(label)
        label.line, label.text_start = number, start
        label.cost_start = label.cost_end = out.labels[row - 1].cost_end if row else 0
        out.row_offsets[row + 1], out.run_offsets[row + 1] = (
            out.row_offsets[row],
            out.run_offsets[row],
        )
        if token.kind != OBJECT:  # A log's checkpoints are arrays.
            is_checkpoint = (
                is_log and row == first and token.kind == ARRAY and not walk.keeps_skipped
            )
            return (
                first,
                Fault.NONE
                if is_checkpoint
                else Fault.NOT_JSON
                if row == first
                else Fault.NO_ACTIONS,
            )
        at, fault = _read_row(walk, token, row, is_log and row == first)
        if fault != Fault.NONE:
            return first, fault
        label.is_shared = row == first and has_groups(kind)
        if row == first and line.actions != _NOWHERE:
            actions = token_at(text, line.actions)
            at, end = actions.end, end + actions.size
        row += 1
    lacks_actions = has_groups(kind) and end == first + 1
    if (line.is_skipped or (is_log and lacks_actions)) and not walk.keeps_skipped:
        return first, Fault.NONE
    if lacks_actions or not 0 <= line.drop < 1:
        return first, Fault.NO_ACTIONS if lacks_actions else Fault.DROP
    return end, _settle_costs(
        walk, out.labels[first:end]
    ) if kind >= LabelKind.ACTION else Fault.NONE


@kernel
def _read_examples(walk: _Walk, offsets: Array, faults: Array, tally: Array) -> None:
    counts, grammar, rows = tally[0], walk.grammar, 0
    line_count, counts.groups, counts.faults = counts.lines, 0, 0
    for number in range(line_count):
        if offsets[number + 1] > offsets[number] and (grammar.skips_bad_lines or not counts.faults):
            end, fault = _read_example(walk, offsets[number], rows, number)
            if fault != Fault.NONE:
                record_fault(fault, number, walk.line[0].key, faults, counts)
                keep_place(walk.out, rows)
                end = rows + grammar.skips_bad_lines
            rows = end_group(walk.out, end, grammar, faults, counts)
    hash_features(walk.text, grammar, walk.out, walk.names, 0, rows, 0)


class JsonParser(RequestParser):
    """A `JsonParser` parses the JSON in its buffer `text`, and leaves the packed values there.

    A parser for a log leaves out the events that say ``_skipLearn``. One that ``answers_requests``
    keeps them, as each request needs an answer.
    """

    def __init__(self, grammar: Grammar, answers_requests: bool) -> None:
        self._answers_requests = answers_requests
        super().__init__(grammar, has_dictionaries=False)

    def _bind(self) -> Callable[[], None]:
        self._origins = reserve(len(self.arrays.hashes) + SPARE_FEATURES, _ORIGIN)
        self._offsets = reserve(self.capacity + 1, np.int64)
        scratch = self._origins, np.zeros(_DEEPEST, _OPEN_VALUE), np.zeros(1, _LINE)
        walk = _Walk(
            self.text, self.grammar, self.arrays, self.names, *scratch, self._answers_requests
        )
        self._bound = functools.partial(
            Bindings(_read_examples).bind, walk, self._offsets, self._faults, self.tally
        )
        return self._read_json

    def _read_json(self) -> None:
        packed = pack_lines(self.text[: self.size].tobytes())
        size, self._causes = len(packed.content), packed.causes
        if 2 * size > self.capacity:  # A packed feature or row may take only one byte.
            self.make_room(3 * size)
        self.text[:size], self._offsets[: len(packed.offsets)] = packed.content, packed.offsets
        self.tally["bytes"], self.tally["lines"] = size, len(packed.offsets) - 1
        self._bound()()

    def _string(self, start: int, end: int) -> str:
        return self.text[start:end].tobytes().decode(errors="replace") if start >= 0 else ""

    def explain(self, entry: np.void, source: str | None, lines_before: int) -> InputError:
        fault, line, position = entry.tolist()
        if fault == Fault.NOT_JSON:
            is_invalid = token_at(self.text, position).kind == INVALID
            word = f": {self._causes[line]}" if is_invalid else ""
        else:
            key = token_at(self.text, position)
            value = token_at(self.text, key.end)
            shown = value if fault < Fault.NOT_JSON and value.kind == STRING else key
            word = repr(self._string(shown.start, min(shown.end, shown.start + 80)))[1:-1]
        return InputError(_CAUSES[Fault(fault)].format(word=word), source, lines_before + line + 1)

    def name_of(self, feature: int) -> Name:
        """Return the name of a feature of the batch that was last parsed."""
        start, end, key_start, key_end, index = self._origins[feature].tolist()
        namespace, first = self._string(start, end), int(self.names.starts[feature])
        name = self._string(first, first + self.names.lengths[feature])
        if key_start == _NOWHERE:
            return Name(namespace, f"[{index}]")
        if key_end > key_start:
            return Name(namespace, self._string(key_start, key_end), name)
        return Name(namespace, name)
