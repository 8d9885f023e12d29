"""This module holds error-correcting tournaments (Beygelzimer, Langford and Ravikumar, 2009).

Classes play knock-out matches, each of which is a problem with two classes. A match's loser goes
on to the next tournament, if there is one, and a play-off chooses among the tournaments' winners.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.vw.syntax import LabelKind
from learners.linear.base import BaseLearner
from learners.linear.lines import (
    OMITTED,
    Lines,
    ShortCut,
    lines_of,
    number_line,
)
from learners.linear.lookup import Lookup
from learners.linear.losses import Float
from learners.linear.results import Results, ScoredGroups, Status
from learners.linear.rows import Row
from learners.linear.state import Learner, clip, narrowed, widen_range
from learners.linear.tasks.oaa import unknown_class
from learners.linear.tasks.task import Task, TaskMetrics, TaskOutput, commonest

#: A node is a class or a match, and the classes come first. "left" and "right" are the nodes that
#: meet. "winner" and "loser" are the matches that follow, or 0 if there is none.
NODE = np.dtype([(name, "i4") for name in ("left", "right", "winner", "loser", "is_final")])


class Bracket(NamedTuple):
    """A `Bracket` holds the matches of all the tournaments."""

    nodes: Array  # NODE
    finals: Array  # Each tournament's last match.
    height: int  # The play-off's height. Its problems are numbered after the matches.
    has_won: Array  # Scratch, by tournament.


@functools.lru_cache(maxsize=8)
def _draw_up(classes: int, tournaments: int) -> tuple[Array, Array]:
    """Build the bracket, and return its `NODE` records and the index of each tournament's final.

    In each round, a tournament pairs its first player with its second, and so on.
    """
    nodes = [dict.fromkeys(NODE.names or (), 0) for _ in range(classes)]
    homes, finals = [0] * classes, []
    fields = [[*range(classes)], *([] for _ in range(tournaments - 1))]
    while classes > 1 and any(fields):
        following: list[list[int]] = [[] for _ in range(tournaments + 1)]
        for number, field in enumerate(fields):
            is_final = len(field) == 2 and not (number and fields[number - 1])
            for left, right in zip(field[::2], field[1::2]):
                match = len(nodes)
                for player in (left, right):
                    nodes[player]["winner" if homes[player] == number else "loser"] = match
                if nodes[left]["is_final"]:
                    nodes[left]["winner"] = match
                nodes.append(dict(zip(NODE.names or (), (left, right, 0, 0, is_final))))
                homes.append(number)
                finals += [match] * is_final
                following[number + is_final].append(match)
                following[number + 1].append(match)
            following[number] += field[len(field) // 2 * 2 :]
        fields = following[:-1]
    return np.array([tuple(node.values()) for node in nodes], NODE), np.array(finals or [0])


@jit
def _count_mistakes(
    batch: Batch, learner: Learner, start: int, outcomes: Array, scores: Array, variant: int
) -> None:
    for at in range(len(outcomes)):
        outcomes[at].loss = outcomes[at].weight * (outcomes[at].prediction != outcomes[at].target)


def _player_for(base: BaseLearner) -> tuple[Callable[..., Float], Callable[..., Float]]:
    """Return two jit functions: one predicts a match's winner, and the other learns a match.

    Both return the match's score, or NaN after an overflow.
    """
    score, update = base.score, base.update
    predicted, scores_itself = base.predicted, base.scores_itself

    @jit
    def predict(learner: Learner, row: Row, problem: int, learns: bool) -> Float:
        view, problem_row = narrowed(learner, problem, 0), Row(row.size, learns, *row[2:])
        is_finite = score(view, problem_row, np.float32(0), np.float32)
        return predicted(learner, problem) if is_finite else np.float32(np.nan)

    @jit
    def learn(learner: Learner, row: Row, problem: int, is_left: bool, importance: Float) -> Float:
        target = learner.per_lane.target[problem] = np.float32(-1 if is_left else 1)
        widen_range(learner, target)
        is_finite = scores_itself or not np.isnan(predict(learner, row, problem, True))
        learner.per_lane.prediction[problem] = clip(learner, learner.per_lane.raw[problem])
        is_finite &= importance <= 0 or update(narrowed(learner, problem, 0), row, importance)
        return predicted(learner, problem) if is_finite else np.float32(np.nan)

    return predict, learn


class EctOutput(TaskOutput):
    """An `EctOutput` formats the class that wins the tournaments."""

    def lines(self, output: str, batch: Batch, scored: ScoredGroups, labels: Array) -> Lines:
        return lines_of(labels, OMITTED, keys=scored.outcomes["prediction"])

    def short_cut(self, output: str) -> ShortCut | None:
        return number_line


class EctMetrics(TaskMetrics):
    """An `EctMetrics` gives the metrics the true class and the predicted class."""

    def columns(self) -> tuple[str, ...]:
        return "truth", "predicted"

    def observe(self, column: str, batch: Batch, scored: ScoredGroups) -> Array:
        numbers = scored.outcomes["target" if column == "truth" else "prediction"]
        return np.nan_to_num(numbers - 1).astype(np.int32)

    def columns_from(self, scores: Array, targets: Array) -> dict[str, Array]:
        """Return the true and the predicted classes. Here ``scores`` holds the predicted classes.

        That is because tournaments give a winner, but no score for each class.
        """
        return {"truth": targets[:, 0].astype(int), "predicted": scores[:, 0].astype(int)}

    def constant_losses(self, labels: Array, weights: Array) -> tuple[float, Array]:
        return commonest(labels, weights)


class Ect(Task):
    output_class, metrics_class = EctOutput, EctMetrics
    label_kind, finish = LabelKind.CLASS, _count_mistakes
    picks_problems, scores_each, is_parallel, can_audit = True, False, False, False

    @classmethod
    def runner_for(cls, base: BaseLearner) -> Callable[..., Status]:
        stage, importance_of, (predict, learn) = base.stage, base.importance_of, _player_for(base)

        @jit
        def champion(learner: Learner, row: Row) -> int:
            """Return the winning class, counted from 0, or -1 after an overflow."""
            bracket, classes, total, chosen = learner.task, learner.config.classes, np.float32(0), 0
            for level in range(bracket.height - 1, -1, -1):
                if chosen | 1 << level < len(bracket.finals):
                    problem = (classes - 1) * len(bracket.finals) + (chosen | 1 << level) - 1
                    margin = predict(learner, row, problem, False)
                    chosen, total = chosen | (margin > 0) << level, total + margin * 0
            node = bracket.finals[chosen]
            while node >= classes:
                margin, match = predict(learner, row, node - classes, False), bracket.nodes[node]
                node, total = match.right if margin > 0 else match.left, total + margin * 0
            return node if total == 0 else -1

        @jit
        def play_tournaments(learner: Learner, row: Row, place: int, importance: Float) -> int:
            """Learn each match that the true class, ``place``, plays in the bracket.

            Record in ``has_won`` whether the class won, for each tournament that it finished.
            Return the number of those tournaments, or -1 after an overflow.
            """
            nodes = learner.task.nodes
            has_won = learner.task.has_won
            classes = learner.config.classes
            node, ended = nodes[place].winner, 0
            is_left = nodes[node].left == place
            while node:
                before = learn(learner, row, node - classes, is_left, importance)
                margin, match = predict(learner, row, node - classes, False), nodes[node]
                if np.isnan(before + margin):
                    return -1
                wins = margin < 0 if is_left else margin > 0
                following = match.winner if wins else match.loser
                if match.is_final or not (wins or following):
                    has_won[ended], ended = wins, ended + 1
                is_left = is_left if match.is_final else nodes[following].left == node
                node = following
            return ended

        @jit
        def play_off(learner: Learner, row: Row, count: int, importance: Float) -> bool:
            """Learn the play-off among the tournaments' winners. Return False after an overflow.

            As in VW, the clock for learning-rate decay advances by the importance of the last match
            learned, instead of the example's importance.
            """
            bracket, has_won, last = learner.task, learner.task.has_won, importance
            first = (learner.config.classes - 1) * len(bracket.finals)
            for level in range(bracket.height):
                pair = 0
                while pair < count // 2:
                    left, right = has_won[2 * pair], has_won[2 * pair + 1]
                    has_won[pair] = left
                    if left != right:
                        last = np.float32(1 << bracket.height - level - 1)
                        problem = first + (2 * pair + 1 << level) - 1
                        margin = learn(learner, row, problem, left, last)
                        if np.isnan(margin):
                            return False
                        has_won[pair] = right if margin > 0 else left
                    if count % 2:
                        has_won[count // 2] = has_won[count - 1]
                    pair, count = pair + 1, (count + 1) // 2
            learner.state[0].time += (last - importance) * (not learner.config.minibatch)
            return True

        @jit
        def run(
            batch: Batch,
            lookup: Lookup,
            group: int,
            scores: Array,
            learner: Learner,
            may_learn: bool,
            results: Results,
        ) -> Status:
            number, outcome = batch.group_offsets[group], results.outcomes[0][group]
            label = batch.labels[number]
            if label.target < 1 or label.target > learner.config.classes:
                return Status.BAD_LABEL
            learns = may_learn and not np.isnan(label.target)
            importance = importance_of(learner, label, learns)
            row = stage(learner, batch, lookup, number, learns)
            outcome.target, outcome.weight = label.target, importance
            place = champion(learner, row)
            last_match = max(learner.task.nodes[max(place, 0)].winner - learner.config.classes, 0)
            outcome.prediction, scores[0] = 1 + place, learner.per_lane.raw[last_match]
            is_finite = place >= 0
            if learns and is_finite and importance > 0:
                ended = play_tournaments(learner, row, int(label.target) - 1, importance)
                is_finite = ended >= 0 and play_off(learner, row, ended, importance)
            return Status.DONE if is_finite else Status.DIVERGED

        return run

    def workings(self, room: int) -> Bracket:
        errors = self.settings.errors
        nodes, finals = _draw_up(self.settings.classes, errors + 1)
        return Bracket(nodes, finals, errors.bit_length(), np.zeros(2 * errors + 2, bool))

    def vw_options(self) -> list[tuple[str, object]]:
        return [*super().vw_options(), ("error", self.settings.errors)]

    def label_fault(self, batch: Batch, group: int, first_class: int) -> str:
        return unknown_class([int(batch.labels["target"][group])], 1, self.settings.classes)


TASK = Ect
