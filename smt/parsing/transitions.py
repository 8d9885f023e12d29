"""Greedy arc-hybrid parsing (Kuhlmann et al., 2011), taught by a dynamic oracle.

Tokens are numbered from 1 within a piece of text, and 0 is no token. The root comes last: the one
word left on the stack when the buffer is empty. Every step takes constant time.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit, kernel
from features.kernels.lanes import Lanes, first_lane, prefetch
from learners.structured.averaging import AveragedWeights, finish_step
from learners.structured.sequence.rows import prefer, slot_of, sum_rows
from smt.morphology import agreement
from smt.tagging.templates import Templates, hash_template

SHIFT, LEFT, RIGHT = range(3)
ROW_WIDTH = 4
_ONE_TOKEN = Lanes(np.uint32, 1)
_ROW = Lanes(np.float32, ROW_WIDTH)

#: ``s`` counts down the stack and ``b`` along the buffer. Then come outermost dependents (``l``,
#: ``r``), the next ones in (``l2``, ``r2``), and the words just before and after the stack's top.
PLACES = (
    *("s0", "s1", "s2", "b0", "b1", "b2", "b3", "s0before", "s0after", "b0before"),
    *("s0l", "s0l2", "s0r", "s0r2", "s1l", "s1r", "s1r2", "b0l", "b0l2"),
)
#: These facts follow a token's own. ``distance`` and ``agreement`` are measured from ``s0``.
STATE_FACTS = ("lefts", "rights", "distance", "agreement")
_LEFTS, _RIGHTS, _DISTANCE, _AGREEMENT = range(len(STATE_FACTS))
_LEFTMOST, _NEXT_LEFT, _RIGHTMOST, _NEXT_RIGHT = range(2, 6)

#: The right action must win by this much in training.
_MARGIN = 30.0


class Tokens(NamedTuple):
    facts: Array  # uint32 (tokens + 1, facts)
    grammars: Array  # uint32 (tokens + 1,)
    offsets: Array  # int64, of sentences, counting tokens from 0


class Machine(NamedTuple):
    """The state of the search, and scratch."""

    templates: Templates
    stack: Array  # int64; three zeros lie under the words.
    heads: Array  # int32 (tokens + 1,)
    children: Array  # int32 (tokens + 1, 6): counts on each side, then the outer dependents
    places: Array  # int64
    values: Array  # uint32, of the terms
    slots: Array  # int64, of the templates
    scores: Array  # float32, of the actions

    @classmethod
    def fitting(cls, templates: Templates, tokens: Tokens) -> Machine:
        return cls(
            templates,
            np.zeros(np.diff(tokens.offsets).max(initial=0) + 4, np.int64),
            np.zeros(len(tokens.facts), np.int32),
            np.zeros((len(tokens.facts), 6), np.int32),
            np.zeros(len(PLACES), np.int64),
            np.zeros(len(templates.facts) + 1, np.uint32),
            np.zeros(len(templates.seeds), np.int64),
            np.zeros(ROW_WIDTH, np.float32),
        )


_EMPTY = 2  # The top of an empty stack.


@jit
def _find_places(machine: Machine, top: int, front: int, first: int, end: int) -> None:
    places, stack, children = machine.places, machine.stack, machine.children
    for depth in range(3):
        places[depth] = stack[top - depth]
    for ahead in range(4):
        places[3 + ahead] = front + ahead if front + ahead < end else 0
    s0, s1, b0 = places[0], places[1], places[3]
    places[7] = s0 - 1 if s0 > first else 0
    places[8] = s0 + 1 if s0 + 1 < end else 0
    places[9] = front - 1
    for at in range(4):
        places[10 + at] = children[s0, _LEFTMOST + at]
    places[14], places[15] = children[s1, _LEFTMOST], children[s1, _RIGHTMOST]
    places[16] = children[s1, _NEXT_RIGHT]
    places[17], places[18] = children[b0, _LEFTMOST], children[b0, _NEXT_LEFT]


@jit
def _score_actions(weights: Array, tokens: Tokens, machine: Machine) -> None:
    templates, own_facts, s0 = machine.templates, tokens.facts.shape[1], machine.places[0]
    for term in range(len(templates.facts)):
        token, fact = machine.places[templates.places[term]], templates.facts[term]
        if fact < own_facts:
            value = tokens.facts[token, fact]
        elif fact - own_facts == _DISTANCE:
            gap = abs(token - s0) if token else 0
            value = min(gap, 5) + (gap > 7) + (gap > 12)
        elif fact - own_facts == _AGREEMENT:
            value = agreement(tokens.grammars[token], tokens.grammars[s0])
        else:
            value = min(machine.children[token, fact - own_facts], 4)
        machine.values[term] = value
    for at in range(len(machine.slots)):
        hashed = first_lane(hash_template(templates, at, machine.values, _ONE_TOKEN))
        machine.slots[at] = slot_of(weights, ROW_WIDTH, hashed)
        prefetch(weights, machine.slots[at])
    sum_rows(weights, ROW_WIDTH, machine.slots, machine.scores, _ROW)


@jit
def _possible(top: int, front: int, end: int) -> int:
    """A bit for each action that can be taken."""
    has_front = front < end
    return has_front << SHIFT | (has_front and top > _EMPTY) << LEFT | (top > _EMPTY + 1) << RIGHT


@jit
def _best(scores: Array, actions: int) -> int:
    best = -1
    for action in range(3):
        if actions >> action & 1 and (best < 0 or scores[action] > scores[best]):
            best = action
    return best


@jit
def _attach(machine: Machine, dependent: int, head: int) -> None:
    children, side = machine.children, _RIGHTS if dependent > head else _LEFTS
    outermost = _RIGHTMOST if dependent > head else _LEFTMOST
    machine.heads[dependent] = head
    children[head, side] += 1
    children[head, outermost + 1], children[head, outermost] = children[head, outermost], dependent


@jit
def _take(machine: Machine, action: int, top: int, front: int) -> tuple[int, int]:
    stack = machine.stack
    if action == SHIFT:
        stack[top + 1] = front
        return top + 1, front + 1
    _attach(machine, stack[top], front if action == LEFT else stack[top - 1])
    return top - 1, front


@kernel
def parse(weights: Array, tokens: Tokens, machine: Machine) -> None:
    """Fill the heads of a fresh machine."""
    for sentence in range(len(tokens.offsets) - 1):
        first, end = tokens.offsets[sentence] + 1, tokens.offsets[sentence + 1] + 1
        top, front = _EMPTY, first
        for _ in range(2 * (end - first) - 1):
            actions = _possible(top, front, end)
            if actions & (actions - 1):
                _find_places(machine, top, front, first, end)
                _score_actions(weights, tokens, machine)
            top, front = _take(machine, _best(machine.scores, actions), top, front)


class Oracle(NamedTuple):
    heads: Array  # int32 (tokens + 1,), the gold
    waiting: Array  # int32 (tokens + 1,), a token's dependents that are still in the buffer
    stacked: Array  # int32 (tokens + 1,), and those on the stack


@jit
def _cheapest(oracle: Oracle, machine: Machine, top: int, front: int, actions: int) -> int:
    """The actions that lose the fewest gold arcs (Goldberg and Nivre, 2013), as bits."""
    s0, s1, b0 = machine.places[0], machine.places[1], machine.places[3]
    head, front_head = oracle.heads[s0], oracle.heads[b0]
    # Only the bottom of the stack can become the root: shifting the root onto a word loses it.
    buries_head = 0 < front_head < s0 and machine.heads[front_head] == 0
    costs = (
        np.int64(oracle.stacked[b0] + buries_head + (front_head == 0)),
        np.int64(oracle.waiting[s0] + (head != b0 and (head >= front or head == s1))),
        np.int64(oracle.waiting[s0] + (head >= front)),
    )
    least, cheapest = np.int64(1 << 30), 0
    for action in range(3):
        if actions >> action & 1 and costs[action] <= least:
            cheapest = (cheapest if costs[action] == least else 0) | 1 << action
            least = costs[action]
    return cheapest


@kernel
def learn(
    weights: AveragedWeights,
    tokens: Tokens,
    machine: Machine,
    oracle: Oracle,
    order: Array,
    explores: bool,
) -> None:
    """One pass with a fresh machine. When it explores, the parser follows its own mistakes."""
    scores = machine.scores
    for sentence in order:
        first, end = tokens.offsets[sentence] + 1, tokens.offsets[sentence + 1] + 1
        top, front = _EMPTY, first
        for _ in range(2 * (end - first) - 1):
            actions = _possible(top, front, end)
            action = _best(scores, actions)
            if actions & (actions - 1):
                _find_places(machine, top, front, first, end)
                _score_actions(weights.current, tokens, machine)
                cheapest = _cheapest(oracle, machine, top, front, actions)
                good, bad = _best(scores, cheapest), _best(scores, actions & ~cheapest)
                if bad >= 0 and scores[good] < scores[bad] + _MARGIN:
                    prefer(weights, machine.slots, good, bad)
                action = _best(scores, actions) if explores else good
            if action == SHIFT:
                oracle.waiting[oracle.heads[front]] -= 1
                oracle.stacked[oracle.heads[front]] += 1
            else:
                oracle.stacked[oracle.heads[machine.stack[top]]] -= 1
            top, front = _take(machine, action, top, front)
        finish_step(weights)
