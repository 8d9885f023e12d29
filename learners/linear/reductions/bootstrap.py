"""This module holds ``--bootstrap``, which predicts the mean or the vote of several *rounds*.

A round is one copy of the model. It learns each example a random number of times, drawn from a
Poisson distribution (Oza and Russell, 2001). A *problem* is one score that the task needs, such as
a class's. Each round of each problem has its own SIMD lane.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.kernels.lanes import Vector, first_lane, lane_bits, lane_count, load, store, where
from learners.linear.base import BaseLearner
from learners.linear.lines import DECIMALS, GENERAL, Lines, lines_of
from learners.linear.lookup import Lookup
from learners.linear.losses import IDENTITY_LINK, Float, apply_link
from learners.linear.probabilities import linked
from learners.linear.randomness import draw, poisson
from learners.linear.reductions.flat import Reduction, last_prediction
from learners.linear.results import ScoredGroups
from learners.linear.rows import Row
from learners.linear.state import ONE_LANE, WIDEST, Learner, clip, lanes_of, narrowed


class Rounds(NamedTuple):
    """`Rounds` holds a bootstrap's state, which kernels find in `Learner.reduction`."""

    below: Learner
    size: int
    votes: bool
    is_training: bool
    problems: Array  # The problem of each lane of `below`, or -1 for padding.
    by_round: Array  # The clipped prediction of each lane of `below`.
    predictions: Array  # By problem.
    numbers: Array  # Scratch, by lane of a block.
    initial: Array  # One element: the current row's initial score.


@jit
def _votes_for(vote: Float, votes: Array) -> int:
    count = 0
    for at in range(len(votes)):
        count += votes[at] == vote
    return count


@jit
def _elected(votes: Array) -> Float:
    """Return the majority vote, by Boyer and Moore's algorithm.

    Without a majority, follow VW: take the commonest vote, ignoring votes for the highest value.
    """
    leader, highest, lead, is_split = votes[0], votes[0], 0, False
    for at in range(len(votes)):
        is_split |= votes[0] != leader and votes[at] != leader and votes[at] != votes[0]
        leader, highest = leader if lead else votes[at], max(highest, votes[at])
        lead += 1 if votes[at] == leader else -1
    if is_split and 2 * _votes_for(leader, votes) <= len(votes):
        most = 1
        for at in range(len(votes)):
            count = _votes_for(votes[at], votes) * (votes[at] != highest)
            if count > most or (count == most > 1 and votes[at] < leader):
                leader, most = votes[at], count
    return leader


@jit
def _combined(rounds: Rounds, predictions: Array, link: int) -> Float:
    total = 0.0
    for at in range(rounds.size):
        prediction = first_lane(apply_link(link, load(predictions, at, ONE_LANE)))
        total += prediction
        if rounds.votes:
            rounds.numbers[at] = np.floor(prediction + 0.5)
    if rounds.votes:
        return _elected(rounds.numbers[: rounds.size])
    return np.float32(total) / np.float32(rounds.size)


@jit
def _is_chosen(learner: Learner, problem: int, learns: bool) -> bool:
    if not learner.first_block <= problem < learner.end_block:
        return False
    target = learner.per_lane.target[problem]
    return target == target if learns else learner.per_lane.wanted[problem] != 0


@jit
def _draw_counts(learner: Learner, block: int, learns: bool) -> Vector:
    """Draw and return how many times each bootstrap round in a block learns this example.

    Also set the rounds' targets, to NaN where the count is 0. As in VW, random numbers are drawn
    even when only predicting.
    """
    rounds = learner.reduction
    state = learner.state[0]
    width = lane_count(learner.reduction.below.lanes)
    per_lane, random = rounds.below.per_lane, state.random
    for at in range(width):
        lane, problem = block * width + at, rounds.problems[block * width + at]
        per_lane.wanted[lane] = rounds.numbers[at] = 0
        if _is_chosen(learner, problem, learns):
            random, rounds.numbers[at] = draw(random)
            per_lane.wanted[lane], per_lane.target[lane] = 1, learner.per_lane.target[problem]
    if rounds.is_training:
        state.random = random
    counts = poisson(load(rounds.numbers, 0, rounds.below.lanes))
    targets = where(counts > 0, lanes_of(rounds.below, per_lane.target, block), np.nan)
    store(per_lane.target, block * width, targets)
    return counts


@jit
def _describe(learner: Learner, details: Array) -> None:
    rounds = learner.reduction
    for at in range(rounds.size):
        details[at], details[rounds.size + at] = rounds.below.per_lane.raw[at], rounds.by_round[at]


@jit
def _finish(learner: Learner, outcomes: Array, scores: Array) -> None:
    """Redo the predictions in ``outcomes`` as VW does: apply the link to each round, then combine.

    If the rounds vote, the loss becomes 0/1 loss.
    """
    rounds, config = learner.reduction, learner.config
    is_due = not config.binary and (rounds.votes or config.link != IDENTITY_LINK)
    for at in range(len(outcomes) if is_due else 0):
        outcome, predictions = outcomes[at], scores[at * config.score_count + 1 + rounds.size :]
        outcome.prediction = _combined(rounds, predictions, config.link)
        if rounds.votes:
            outcome.loss = outcome.weight * (outcome.prediction != outcome.target)


def bootstrapped(base: BaseLearner, has_one_score: bool) -> BaseLearner:
    """Return a base learner that runs ``base`` for each round, and combines the predictions."""
    stage_below, score_below = base.stage, base.score
    update_below, predicted = base.update, base.predicted
    scores_itself, before_below = base.scores_itself, base.before_group

    @jit
    def stage(learner: Learner, batch: Batch, lookup: Lookup, number: int, learns: bool) -> Row:
        learner.reduction.initial[0] = batch.labels[number].initial
        return stage_below(learner.reduction.below, batch, lookup, number, learns)

    @jit
    def before_group(learner: Learner, batch: Batch, group: int, is_grouped: bool) -> None:
        before_below(learner.reduction.below, batch, group, is_grouped)

    @jit
    def run(learner: Learner, row: Row, importance: Float, learns: bool) -> bool:
        rounds, count = learner.reduction, learner.reduction.size
        per_lane, width = rounds.below.per_lane, lane_count(rounds.below.lanes)
        for block in range(
            learner.first_block * count // width, -(-learner.end_block * count // width)
        ):
            below, counts = narrowed(rounds.below, block, 0), _draw_counts(learner, block, learns)
            updates = learns and lane_bits(counts > 0) != 0
            needs_score = not (scores_itself and updates and width == 1)
            if needs_score and not score_below(below, row, rounds.initial[0], np.float32):
                return False
            store(
                per_lane.prediction,
                block * width,
                clip(below, lanes_of(below, per_lane.raw, block)),
            )
            if updates and not update_below(below, row, counts * importance):
                return False
            for lane in range(block * width, (block + 1) * width):
                if per_lane.wanted[lane]:
                    rounds.by_round[lane] = predicted(below, lane)
        for problem in range(learner.first_block, learner.end_block):
            if _is_chosen(learner, problem, learns):  # Costs go by the last round alone, as in VW.
                learner.per_lane.raw[problem] = per_lane.raw[(problem + 1) * count - 1]
                predictions = rounds.by_round[problem * count :]
                rounds.predictions[problem] = _combined(rounds, predictions, IDENTITY_LINK)
        return True

    @jit
    def score(learner: Learner, row: Row, initial: Float, precision: type) -> bool:
        return run(learner, row, np.float32(0), False)

    @jit
    def update(learner: Learner, row: Row, importance: Float) -> bool:
        return run(learner, row, importance, True)

    return BaseLearner(
        update,
        base.after_example,
        predicts_first=False,
        scores_itself=True,
        stage=stage,
        score=score,
        predicted=last_prediction,
        before_group=before_below and before_group,
        describe=_describe,
        finish=_finish if has_one_score else None,
    )


class Bootstrap(Reduction):
    def workings(self, below: Learner, is_training: bool) -> Rounds:
        count, problems = self.settings.bootstrap, self.settings.problems
        owners = np.append(np.arange(problems).repeat(count), [-1] * WIDEST)
        return Rounds(
            below,
            count,
            bool(self.settings.bootstrap_votes),
            is_training,
            owners,
            np.zeros(len(owners), np.float32),
            np.zeros(problems, np.float32),
            np.zeros(count + WIDEST, np.float32),
            np.zeros(1, np.float32),
        )

    def detail_count(self) -> int:
        return 2 * self.settings.bootstrap

    def lines(self, output: str, scored: ScoredGroups, labels: Array) -> Lines | None:
        count, offsets = self.settings.bootstrap, np.arange(len(labels) + 1)
        if output == "raw":
            keys = np.tile(np.arange(count) + 1, len(labels))
            return lines_of(labels, GENERAL, keys, scored.details[:, :count], offsets * count)
        by_round = linked(self.settings.link, scored.details[:, count:])
        values = np.column_stack(
            [scored.outcomes["prediction"], by_round.min(axis=1), by_round.max(axis=1)]
        )
        return lines_of(labels, DECIMALS, (), values, offsets * 3)._replace(items_after_tag=2)
