"""This module does greedy arc-hybrid parsing (Kuhlmann et al., 2011), with a dynamic oracle.

Tokens are numbered from 1 through a whole batch of sentences, and 0 means no token. The root comes
last: it is the one word left on the stack when the buffer is empty. Every step takes constant time.

The feature templates here are for new parsers, since a trained parser carries its own copy. The
template ``0`` is the bias.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import Lanes, first_lane
from learners.structured.greedy import GreedySearch, TransitionSystem
from smt.morphology import agreement
from smt.templates import TemplatePlan, TemplateSet, hash_template, listed

#: For Penn tags ``tag`` is the tag and ``class`` its first two letters. For positional tags
#: ``tag`` is the word class with the case. With UPOS, ``class`` is the UPOS, and ``tag`` adds the
#: case and a coarse XPOS.
TOKEN_FACTS = ("word", "lemma", "suffix", "tag", "class")

TRANSITIONS = listed("""
    0, word[s0], tag[s0], word[s0] tag[s0], word[s1], tag[s1], word[s1] tag[s1],
    word[b0], tag[b0], word[b0] tag[b0], word[b1], word[b1] tag[b1], word[b2],
    lemma[s0] lemma[b0], lemma[s0] tag[s0] tag[b0], tag[s0] lemma[b0] tag[b0], tag[s0] tag[b0],
    lemma[s1] lemma[s0], lemma[s1] tag[s1] tag[s0], tag[s1] lemma[s0] tag[s0], tag[s1] tag[s0],
    tag[b0] tag[b1], word[b0] tag[b1] class[s0], word[b1] tag[b0] class[s0], suffix[s0] suffix[b0],
    tag[s0] tag[b0] tag[b1], tag[b0] tag[b1] tag[b2], tag[s1] tag[s0] tag[b0],
    tag[s2] tag[s1] tag[s0], class[s1] class[s0] class[b0] class[b1],
    class[s0] class[b0] class[b1] class[b2], class[s2] class[s1] class[s0] class[b0],
    class[b0] class[b1] class[b2] class[b3], class[s1] class[s0] word[b0],
    tag[s0] tag[s0l] tag[b0], tag[s0] tag[s0r] tag[b0], tag[s0] tag[b0] tag[b0l],
    tag[s1] tag[s0] tag[s0l], tag[s1] tag[s0] tag[s0r], tag[s1] tag[s1r] tag[s0],
    tag[s1] tag[s1l] tag[s0], tag[s0] tag[s0l] tag[s0l2], tag[s0] tag[s0r] tag[s0r2],
    tag[b0] tag[b0l] tag[b0l2], tag[s1] tag[s1r] tag[s1r2],
    word[s0l] class[s0] class[s1], word[s0l] lemma[s1], word[s0l] lemma[s0] class[s1],
    word[b0l] class[b0] class[s0], word[b0l] lemma[s0], word[s0l] class[s0] class[b0],
    word[s0r] class[s0], word[s1l] class[s1] class[s0], word[s0l] word[s1l], word[s0l] word[b0l],
    word[s0l2] class[s0] class[s1], word[b0l2] class[b0] class[s0],
    class[s0] class[s0l] class[b0] class[b0l], class[s1] class[s1l] class[s0] class[s0l],
    tag[s0before] tag[s0] tag[s0after], class[s0] class[s0after] class[b0before] class[b0],
    distance[b0] word[s0], distance[b0] word[b0], distance[b0] tag[s0] tag[b0],
    distance[s1] word[s0], distance[s1] word[s1], distance[s1] tag[s1] tag[s0],
    lefts[s0] tag[s0], rights[s0] tag[s0], lefts[s0] lemma[s0], rights[s0] lemma[s0],
    lefts[b0] tag[b0] class[s0], rights[s1] tag[s1] class[s0], rights[s1] lemma[s1]
""")
AGREEMENTS = listed("""
    agreement[b0] tag[s0] class[b0], agreement[s1] tag[s0] class[s1],
    agreement[b1] class[s0] class[b0] class[b1], agreement[s1] agreement[b0] class[s0] class[b0],
    agreement[s2] agreement[s1] class[s0]
""")

#: A relation is chosen for ``d``, a dependent of ``h``, which depends on ``g``. ``first`` and
#: ``last`` are the outermost dependents of ``d``. The side and distance are those of the arc.
RELATION_PLACES = ("d", "h", "g", "first", "last", "before", "after")
RELATIONS = listed("""
    0, word[d], tag[d] side[d], lemma[d] class[h] side[d], lemma[h] tag[d] side[d],
    tag[d] tag[h] side[d], class[d] class[h] distance[d], lemma[d] lemma[h], suffix[d] class[h],
    word[first] class[d] class[h], tag[first] tag[d] class[h] side[d], word[first] lemma[h],
    tag[last] tag[d] side[d], class[d] tag[h] class[g] side[d], tag[before] tag[d] side[d],
    tag[after] tag[d] side[d], word[before] class[d], word[after] class[d],
    dependents[d] class[d] class[h], dependents[h] tag[d] side[d], agreement[d] tag[d] class[h]
""")


SHIFT, LEFT, RIGHT = range(3)
_ONE_TOKEN = Lanes(np.uint32, 1)

#: ``s`` counts down the stack and ``b`` along the buffer. Then come outermost dependents (``l``,
#: ``r``), second outermost ones (``l2``, ``r2``), and adjacent words (``before``, ``after``).
PLACES = (
    *("s0", "s1", "s2", "b0", "b1", "b2", "b3", "s0before", "s0after", "b0before"),
    *("s0l", "s0l2", "s0r", "s0r2", "s1l", "s1r", "s1r2", "b0l", "b0l2"),
)
_S0, _S1, _B0 = map(PLACES.index, ("s0", "s1", "b0"))
#: These facts come after `TOKEN_FACTS`. ``distance`` and ``agreement`` are measured from ``s0``.
STATE_FACTS = ("lefts", "rights", "distance", "agreement")
_LEFTS, _RIGHTS, _DISTANCE, _AGREEMENT = range(len(TOKEN_FACTS), len(TOKEN_FACTS + STATE_FACTS))

#: A token's dependents on one side.
_DEPENDENTS = np.dtype([(name, np.int32) for name in ("count", "outermost", "next")])
#: The top of the stack, the front of the buffer, and the sentence's tokens.
_CURSOR = np.dtype([(name, np.int64) for name in ("top", "front", "first", "end")])
_EMPTY = 2  # The top of an empty stack.


class TaggedTokens(NamedTuple):
    """A `TaggedTokens` holds the parser's input, with a row for each token.

    The tokens start at row 1. Row 0 is a dummy, which features read where there is no token.
    """

    facts: Array  # uint32 (tokens + 1, TOKEN_FACTS)
    grammars: Array  # uint32 (tokens + 1,)
    offsets: Array  # int64, of sentences, counting tokens from 0


class ParserState(NamedTuple):
    """A `ParserState` holds the stack, the buffer and the arcs so far, for a batch of sentences."""

    plan: TemplatePlan
    tokens: TaggedTokens
    cursor: Array  # _CURSOR, one element
    stack: Array  # int64; three zeros lie under the words.
    heads: Array  # int32 (tokens + 1,)
    lefts: Array  # _DEPENDENTS (tokens + 1,)
    rights: Array
    places: Array  # int64, the token at each of `PLACES`
    values: Array  # uint32, the value of each of the templates' terms

    @classmethod
    def initial(cls, plan: TemplatePlan, tokens: TaggedTokens) -> ParserState:
        return cls(
            plan,
            tokens,
            np.zeros(1, _CURSOR),
            np.zeros(np.diff(tokens.offsets).max(initial=0) + 4, np.int64),
            np.zeros(len(tokens.facts), np.int32),
            np.zeros(len(tokens.facts), _DEPENDENTS),
            np.zeros(len(tokens.facts), _DEPENDENTS),
            np.zeros(len(PLACES), np.int64),
            np.zeros(len(plan.facts) + 1, np.uint32),
        )


@jit
def _start(state: ParserState, sentence: int) -> None:
    cursor, offsets = state.cursor[0], state.tokens.offsets
    cursor["first"], cursor["end"] = offsets[sentence] + 1, offsets[sentence + 1] + 1
    cursor["top"], cursor["front"] = _EMPTY, cursor["first"]


@jit
def _legal(state: ParserState) -> int:
    cursor = state.cursor[0]
    has_front, depth = cursor["front"] < cursor["end"], cursor["top"] - _EMPTY
    return has_front << SHIFT | (has_front and depth > 0) << LEFT | (depth > 1) << RIGHT


@jit
def _find_places(state: ParserState) -> None:
    places, cursor, lefts, rights = state.places, state.cursor[0], state.lefts, state.rights
    front, end = cursor["front"], cursor["end"]
    for depth in range(3):
        places[depth] = state.stack[cursor["top"] - depth]
    for ahead in range(4):
        places[3 + ahead] = front + ahead if front + ahead < end else 0
    s0, s1, b0 = places[_S0], places[_S1], places[_B0]
    places[7] = s0 - 1 if s0 > cursor["first"] else 0
    places[8] = s0 + 1 if s0 + 1 < end else 0
    places[9] = front - 1
    places[10], places[11] = lefts[s0]["outermost"], lefts[s0]["next"]
    places[12], places[13] = rights[s0]["outermost"], rights[s0]["next"]
    places[14] = lefts[s1]["outermost"]
    places[15], places[16] = rights[s1]["outermost"], rights[s1]["next"]
    places[17], places[18] = lefts[b0]["outermost"], lefts[b0]["next"]


@jit
def _features(state: ParserState, hashes: Array) -> None:
    _find_places(state)
    plan, tokens, s0 = state.plan, state.tokens, state.places[_S0]
    for term in range(len(plan.facts)):
        token, fact = state.places[plan.places[term]], plan.facts[term]
        if fact < _LEFTS:
            value = tokens.facts[token, fact]
        elif fact == _DISTANCE:
            gap = abs(token - s0) if token else 0
            value = min(gap, 5) + (gap > 7) + (gap > 12)
        elif fact == _AGREEMENT:
            value = agreement(tokens.grammars[token], tokens.grammars[s0])
        else:
            value = min((state.rights if fact == _RIGHTS else state.lefts)[token]["count"], 4)
        state.values[term] = value
    for template in range(len(hashes)):
        hashes[template] = first_lane(hash_template(plan, template, state.values, _ONE_TOKEN))


@jit
def _take(state: ParserState, action: int) -> None:
    stack, cursor = state.stack, state.cursor[0]
    top, front = cursor["top"], cursor["front"]
    if action == SHIFT:
        stack[top + 1], cursor["top"], cursor["front"] = front, top + 1, front + 1
        return
    dependent, head = stack[top], front if action == LEFT else stack[top - 1]
    side = (state.lefts if action == LEFT else state.rights)[head]
    side["count"] += 1
    side["next"], side["outermost"] = side["outermost"], dependent
    state.heads[dependent], cursor["top"] = head, top - 1


class DynamicOracle(NamedTuple):
    """A `DynamicOracle` tracks the gold arcs, to find the best actions from any configuration."""

    heads: Array  # int32 (tokens + 1,), the gold heads
    waiting: Array  # int32 (tokens + 1,), a token's dependents that are still in the buffer
    stacked: Array  # int32 (tokens + 1,), a token's dependents that are on the stack

    @classmethod
    def initial(cls, heads: Array) -> DynamicOracle:
        dependents = np.bincount(heads[1:], minlength=len(heads)).astype(np.int32)
        return cls(heads, dependents, np.zeros_like(dependents))


@jit
def _cheapest(oracle: DynamicOracle, state: ParserState, actions: int) -> int:
    """Return a bit set of the actions that lose the fewest gold arcs (Goldberg and Nivre, 2013)."""
    s0, s1, b0 = state.places[_S0], state.places[_S1], state.places[_B0]
    head, front_head, front = oracle.heads[s0], oracle.heads[b0], state.cursor[0]["front"]
    # Only the bottom of the stack can become the root: shifting the root onto a word loses it.
    buries_head = 0 < front_head < s0 and state.heads[front_head] == 0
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


@jit
def _observe(oracle: DynamicOracle, state: ParserState, action: int) -> None:
    cursor = state.cursor[0]
    if action == SHIFT:
        oracle.waiting[oracle.heads[cursor["front"]]] -= 1
        oracle.stacked[oracle.heads[cursor["front"]]] += 1
    else:
        oracle.stacked[oracle.heads[state.stack[cursor["top"]]]] -= 1


ARC_HYBRID = GreedySearch(TransitionSystem(_start, _legal, _features, _take, _cheapest, _observe))


def transition_plan(templates: list[str]) -> TemplatePlan:
    return TemplateSet(templates).plan(TOKEN_FACTS + STATE_FACTS, PLACES)


def find_heads(weights: Array, plan: TemplatePlan, tokens: TaggedTokens) -> Array:
    state = ParserState.initial(plan, tokens)
    ARC_HYBRID.decode(weights, state, len(tokens.offsets) - 1, len(plan.seeds))
    return state.heads
