"""This module reads VW's JSON examples into a batch, for ``--json`` and ``--dsjson``.

A line is one example. Its keys are features, and an object or an array inside it is a namespace. A
key that starts with ``_`` is not a feature: it holds a label, a tag, words or a group's actions, or
else it is ignored. A decision service's log has the example under the key ``c``, in an *envelope*.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from features.batch import SAVE_LINE, Batch
from features.errors import InputError
from features.hashing import hash_name, murmur, padded
from features.kernels import Array, jit, kernel
from features.memory import reserve
from features.names import Name
from features.numbers import LOWER_CASE_BIT
from features.vw.json_tokens import (
    ARRAY,
    FALSE,
    NULL,
    NUMBER,
    OBJECT,
    STRING,
    TOKEN,
    TRUE,
    read_tokens,
    syntax_errors,
)
from features.vw.lines import (
    clear_label,
    end_group,
    end_run,
    hash_features,
    is_save_tag,
    keep_place,
    read_head,
    read_save,
    record_fault,
)
from features.vw.namespaces import Names, add_feature
from features.vw.parser import CAUSES, RequestParser
from features.vw.syntax import (
    BAR,
    COLON,
    LARGEST_FLOAT,
    LEAST_PROBABILITY,
    NEWLINE,
    NUL,
    SPACE,
    Fault,
    Grammar,
    LabelKind,
    Syntax,
    has_groups,
    is_blank,
    is_probability,
    look_up,
    spells,
)

_DEEPEST, _UNDERSCORE, _NOWHERE = 64, ord("_"), -1
_CHECKPOINT = ord("[")  # A decision service starts its own notes in a log with this.
_CAUSES = CAUSES | {
    Fault.NOT_JSON: "the line is not a JSON object{word}",
    Fault.WRONG_TYPE: "'{word}' has a value of the wrong type",
    Fault.UNKNOWN_KEY: "'{word}' is not a part of a label that this task takes",
    Fault.TOO_DEEP: f"'{{word}}' is nested more than {_DEEPEST} deep, which is the limit",
    Fault.LABEL_INDEX: "_labelIndex must give the chosen action's place in _multi, from 0",
    Fault.NO_ACTIONS: "the example has no actions: list them in _multi, which --dsjson seeks in c",
    Fault.UNWANTED_ACTIONS: "only the top of an example can have _multi, under --cb_explore_adf"
    " or --cb_adf",
    Fault.DROP: "pdrop must be at least 0, and below 1",
    Fault.WRONG_LABEL: "the label in '{word}' does not suit this task",
    Fault.COST: "the cost is not a finite number",
    Fault.PROBABILITY: "the cost needs a probability above 0 and at most 1; "
    f"the least is {LEAST_PROBABILITY}",
    Fault.SLOTS: "the example has _slots, and Leveret has no conditional bandits or slates",
}
_LABEL, _INDEX, _TEXT, _TAG, _MULTI, _SLOTS, _SKIP_LEARN, _PDROP, _CONTEXT = (
    np.frombuffer(word.encode(), np.uint8)
    for word in ("label", "index", "text", "tag", "multi", "slots", "skiplearn", "pdrop", "c")
)
_WEIGHT, _INITIAL, _ACTION, _COST, _PROBABILITY = (
    np.frombuffer(word.encode(), np.uint8)
    for word in ("weight", "initial", "action", "cost", "probability")
)
_DEFAULT_NAME = padded(b" ")

#: An object or an array that is being read, with the namespace that it stands for.
_OPEN_VALUE = np.dtype(
    [(name, "i8") for name in ("kind", "after", "start", "end", "seed", "identity", "index")]
)
#: What a line has said besides its rows. A message names the token `key`, and `actions` is _multi.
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
    tokens: Array  # Those of the current line.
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
def _open(walk: _Walk, depth: int, token: np.record, start: int, end: int) -> None:
    """Begin an object or an array as the namespace ``text[start:end]``, or as the default one."""
    opened, grammar = walk.open_values[depth], walk.grammar
    opened.kind, opened.after, opened.index = token.kind, token.after, 0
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
def _add_string(walk: _Walk, row: int, space: np.record, key: np.record, value: np.record) -> None:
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
def _add_words(walk: _Walk, row: int, space: np.record, words: np.record) -> None:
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
    walk: _Walk, start: int, end: int, value: np.record, label: np.record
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
def _read_label_string(walk: _Walk, value: np.record, label: np.record) -> Fault:
    """Read a label that is written as in VW text."""
    head, size, tag = walk.names.shape, value.end - value.start, (label.tag_start, label.tag_end)
    for at in range(size):
        head[at] = walk.text[value.start + at]
    head[size], head[size + 1], head[size + 2] = SPACE, BAR, NEWLINE
    label.cost_end = label.cost_start
    end, fault = read_head(head, 0, walk.grammar, label, walk.out.costs)
    label.tag_start, label.tag_end = tag
    return Fault.WRONG_LABEL if fault == Fault.NONE and end != size + 1 else fault


@jit
def _is_label_key(text: Array, start: int, end: int) -> bool:
    """Return whether the key ``text[start - 1 : end]`` holds a label, or a part of one."""
    rest = start + len(_LABEL)
    return _is(text, start, min(rest, end), _LABEL) and (
        rest == end or text[rest] == _UNDERSCORE or _is(text, rest, end, _INDEX)
    )


@jit
def _read_label(walk: _Walk, at: int, label: np.record) -> Fault:
    """Read the value of the key ``tokens[at]``, which starts with ``_label``."""
    line, key, value = walk.line[0], walk.tokens[at], walk.tokens[at + 1]
    rest = key.start + 1 + len(_LABEL)
    if _is(walk.text, rest, key.end, _INDEX):
        line.label_index = value.number if value.kind == NUMBER else np.nan
        return Fault.NONE
    if rest == key.end and value.kind == STRING:
        line.key = at + 1
        return _read_label_string(walk, value, label)
    # What is left is an object of parts, one part as in _label_cost, or the number of _label.
    is_object = rest == key.end and value.kind == OBJECT
    prefix = 0 if is_object else 1 if rest == key.end else len(_LABEL) + 2
    for part in range(at + 2 * is_object, value.after, 2):
        line.key, name = part, walk.tokens[part]
        fault = _read_label_part(walk, name.start + prefix, name.end, walk.tokens[part + 1], label)
        if fault != Fault.NONE:
            return fault
    return Fault.NONE


@jit
def _read_setting(walk: _Walk, row: int, space: np.record, at: int, is_envelope: bool) -> Fault:
    """Read the key ``tokens[at]``, which is not a feature, and its value."""
    key, value = walk.tokens[at], walk.tokens[at + 1]
    text, line, label, name = walk.text, walk.line[0], walk.out.labels[row], key.start + 1
    if text[key.start] != _UNDERSCORE:
        if spells(text, key.start, key.end, _PDROP, 0) and value.kind != NULL:
            line.drop = value.number if value.kind == NUMBER else np.nan
    elif _is_label_key(text, name, key.end):
        return _read_label(walk, at, label)
    elif is_envelope:
        if _is(text, name, key.end, _MULTI):
            return Fault.NO_ACTIONS
        line.is_skipped |= _is(text, name, key.end, _SKIP_LEARN) and value.kind == TRUE
    elif value.kind == NULL:
        return Fault.NONE
    elif _is(text, name, key.end, _SLOTS):
        return Fault.SLOTS
    elif _is(text, name, key.end, _MULTI):
        if line.actions != _NOWHERE or not has_groups(walk.grammar.label_kind):
            return Fault.UNWANTED_ACTIONS
        line.actions = at + 1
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
def _read_row(walk: _Walk, top: int, row: int, has_envelope: bool) -> Fault:
    """Read the features and the label of the object ``tokens[top]`` into a row."""
    text, out, tokens, line = walk.text, walk.out, walk.tokens, walk.line[0]
    at, depth = top + 1, 0
    _open(walk, 0, tokens[top], _NOWHERE, _NOWHERE)
    while depth >= 0:
        space, is_envelope = walk.open_values[depth], has_envelope and depth == 0
        if at == space.after:
            _end_run(out, row, space.identity)
            depth -= 1
            continue
        key = value = tokens[at]
        if space.kind == OBJECT:
            line.key, value, at = at, tokens[at + 1], at + 1
        at += 1
        is_context = is_envelope and spells(text, key.start, key.end, _CONTEXT, 0)
        is_setting = space.kind == OBJECT and key.end > key.start and text[key.start] == _UNDERSCORE
        if is_setting or (is_envelope and not is_context):
            fault, at = _read_setting(walk, row, space, at - 2, is_envelope), value.after
            if fault != Fault.NONE:
                return fault
        elif value.kind == OBJECT or (value.kind == ARRAY and space.kind == OBJECT):
            if depth + 1 == _DEEPEST:
                return Fault.TOO_DEEP
            _end_run(out, row, space.identity)
            name = (key.start, key.end) if space.kind == OBJECT else (space.start, space.end)
            depth += 1
            _open(walk, depth, value, _NOWHERE if is_context else name[0], name[1])
        elif value.kind != NULL and (is_context or (space.kind == ARRAY and value.kind != NUMBER)):
            return Fault.WRONG_TYPE
        elif value.kind == STRING:
            _add_string(walk, row, space, key, value)
        elif value.kind not in (NULL, FALSE):
            if not abs(value.number) <= LARGEST_FLOAT:
                return Fault.NOT_FINITE
            # A number in an array has an empty name, and its place is added to the seed.
            _add(walk, row, space, (key.start, key.end), space.seed + space.index, value.number)
            space.index += space.kind == ARRAY
    return Fault.NONE


@jit
def _settle_costs(walk: _Walk, labels: Array) -> Fault:
    """Move an event's cost to the chosen action's row, check it, and weigh the event by pdrop."""
    line, shared, costs = walk.line[0], labels[0], 0
    if shared.is_shared and not np.isnan(shared.target):
        if not (0 <= line.label_index < len(labels) - 1 and line.label_index % 1 == 0):
            return Fault.LABEL_INDEX
        chosen = labels[1 + int(line.label_index)]
        if not np.isnan(chosen.target):
            return Fault.TWO_COSTS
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
        elif not is_probability(label.probability):
            return Fault.PROBABILITY
        costs += label.probability > 0
        label.importance /= np.float32(1) - np.float32(line.drop)
    return Fault.TWO_COSTS if costs > 1 else Fault.NONE


@jit
def _begin_row(out: Batch, row: int, line_number: int) -> None:
    label = out.labels[row]
    clear_label(label)
    label.line, label.text_start = line_number, 0
    label.cost_start = label.cost_end = out.labels[row - 1].cost_end if row else 0
    out.row_offsets[row + 1], out.run_offsets[row + 1] = out.row_offsets[row], out.run_offsets[row]


@jit
def _read_save_object(walk: _Walk, label: np.record) -> bool:
    """Return whether the line is ``{"_tag": "save"}``, or the like. If so, fill ``label``."""
    if walk.tokens[0].after != 3:
        return False
    text, key, tag = walk.text, walk.tokens[1], walk.tokens[2]
    is_tag = text[key.start] == _UNDERSCORE and _is(text, key.start + 1, key.end, _TAG)
    if is_tag and tag.kind == STRING and is_save_tag(text, tag.start, tag.end):
        label.role, label.tag_start, label.tag_end = SAVE_LINE, tag.start, tag.end
    return label.role == SAVE_LINE


@jit
def _read_example(walk: _Walk, first: int, line_number: int) -> tuple[int, Fault]:
    """Read a line's tokens into the rows from ``first`` on. Return their end, and a `Fault`."""
    out, tokens, line, kind = walk.out, walk.tokens, walk.line[0], walk.grammar.label_kind
    line.key, line.actions, line.label_index = 0, _NOWHERE, np.nan
    line.drop, line.is_skipped = 0, False
    is_log = walk.grammar.syntax == Syntax.DSJSON
    if tokens[0].kind != OBJECT:
        return first, Fault.NOT_JSON
    if _read_save_object(walk, out.labels[first]):
        return first + 1, Fault.NONE
    at, end, row = 0, 1, first
    while at < end:  # The example itself comes first, and then each of its actions.
        _begin_row(out, row, line_number)
        if tokens[at].kind != OBJECT:
            return first, Fault.NO_ACTIONS
        fault = _read_row(walk, at, row, is_log and row == first)
        if fault != Fault.NONE:
            return first, fault
        out.labels[row].is_shared = row == first and has_groups(kind)
        at, row = tokens[at].after, row + 1
        if row == first + 1 and line.actions != _NOWHERE:
            at, end = line.actions + 1, tokens[line.actions].after
    lacks_actions = has_groups(kind) and row == first + 1
    is_no_event = is_log and lacks_actions and np.isnan(out.labels[first].target)
    if (line.is_skipped or is_no_event) and not walk.keeps_skipped:
        return first, Fault.NONE
    if lacks_actions or not 0 <= line.drop < 1:
        return first, Fault.NO_ACTIONS if lacks_actions else Fault.DROP
    if kind >= LabelKind.ACTION:
        return row, _settle_costs(walk, out.labels[first:row])
    return row, Fault.NONE


@kernel
def _read_examples(walk: _Walk, is_sound: Array, faults: Array, tally: Array) -> None:
    """Read lines of JSON as `lines.read_lines` reads text. ``is_sound`` has an entry for each."""
    counts, grammar, text = tally[0], walk.grammar, walk.text
    counts.lines = counts.groups = counts.faults = at = rows = 0
    skips_checkpoints = grammar.syntax == Syntax.DSJSON and not walk.keeps_skipped
    while at < counts.bytes and (grammar.skips_bad_lines or not counts.faults):
        end, fault, key = rows, Fault.NOT_JSON, at
        _begin_row(walk.out, rows, counts.lines)
        if read_save(text, at, walk.out.labels[rows]):
            end, fault = rows + 1, Fault.NONE
        elif skips_checkpoints and text[at] == _CHECKPOINT:
            fault = Fault.NONE
        elif is_sound[counts.lines]:
            token_count, at = read_tokens(text, at, walk.tokens)
            end, fault = (
                _read_example(walk, rows, counts.lines) if token_count else (rows, Fault.NONE)
            )
        while text[at] != NEWLINE:
            at += 1
        if fault != Fault.NONE:
            if fault != Fault.NOT_JSON:  # A zero ends the word that the message shows.
                key, text[walk.tokens[walk.line[0].key].end] = (
                    walk.tokens[walk.line[0].key].start,
                    NUL,
                )
            record_fault(fault, counts.lines, key, faults, counts)
            _begin_row(walk.out, rows, counts.lines)
            keep_place(walk.out, rows)
            end = rows + grammar.skips_bad_lines
        rows, at = end_group(walk.out, end, grammar, faults, counts), at + 1
        counts.lines += 1
    hash_features(text, grammar, walk.out, walk.names, 0, rows, 0)


class JsonParser(RequestParser):
    """A `JsonParser` parses the JSON in its buffer `text`, whose strings it changes in place.

    A parser for a log leaves out the events that say ``_skipLearn``. One that ``answers_requests``
    keeps them, as each request needs an answer.
    """

    def __init__(self, grammar: Grammar, answers_requests: bool) -> None:
        self._answers_requests, self._causes = answers_requests, dict[int, str]()
        super().__init__(grammar, has_dictionaries=False)

    def _bind(self) -> Callable[[], None]:
        self._origins = reserve(len(self.arrays.hashes), _ORIGIN)
        tokens, is_sound = reserve(self.capacity // 2 + 2, TOKEN), np.ones(self.capacity + 1, bool)
        scratch = tokens, self._origins, np.zeros(_DEEPEST, _OPEN_VALUE), np.zeros(1, _LINE)
        walk = _Walk(
            self.text, self.grammar, self.arrays, self.names, *scratch, self._answers_requests
        )
        read_examples = _read_examples.bind(walk, is_sound, self._faults, self.tally)

        def read() -> None:
            self._causes = syntax_errors(self.text[: self.size].tobytes())
            is_sound[[*self._causes]] = False
            read_examples()
            is_sound[[*self._causes]] = True

        return read

    def _string(self, start: int, end: int) -> str:
        return self.text[start:end].tobytes().decode(errors="replace") if start >= 0 else ""

    def explain(self, entry: np.void, source: str | None, lines_before: int) -> InputError:
        fault, line, position = entry.tolist()
        word = self._string(position, position + 80).partition("\0")[0]
        if fault == Fault.NOT_JSON:
            word = f": {self._causes[line]}" if line in self._causes else ""
        word = "".join(char if char.isprintable() else "?" for char in word)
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
