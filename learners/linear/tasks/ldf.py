"""This module holds label-dependent features (LDF): a group's lowest-scoring row wins."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.kernels.lanes import broadcast, lane_count, store
from features.recipe import Recipe, escaped
from features.spans import offsets_of, owners_of
from features.vw.reader import Piece
from features.vw.syntax import LabelKind
from learners.linear.base import BaseLearner
from learners.linear.lines import (
    FIXED,
    GENERAL,
    MOST_SHORT_ITEMS,
    OMITTED,
    TRIMMED,
    Lines,
    ShortCut,
    cost_shares,
    fixed_number,
    line_end,
    lines_of,
    ranking_items,
)
from learners.linear.lookup import Lookup
from learners.linear.losses import Float
from learners.linear.probabilities import candidate_probabilities
from learners.linear.results import LastExample, Results, ScoredGroups, Status
from learners.linear.rows import Row
from learners.linear.state import Learner, clip, lanes_of, widen_range
from learners.linear.tasks.task import Task, TaskMetrics, TaskOutput
from learners.linear.trace import trace_row
from learners.options.table import TASKS


@jit
def _candidates(batch: Batch, group: int) -> range:
    first = batch.group_offsets[group]
    return range(first + batch.labels[first].is_shared, batch.group_offsets[group + 1])


@functools.cache
def regression_for(base: BaseLearner) -> Callable[..., bool]:
    """Return a jit function with which a learner on one block learns a staged row's ``target``.

    The row is scored first, unless it ``is_scored`` already. The result is False after an overflow.
    """
    score, update, scores_itself = base.score, base.update, base.scores_itself

    @jit
    def regress(
        learner: Learner,
        row: Row,
        target: Float,
        importance: Float,
        is_scored: bool,
        number: int,
        trace: Array,
    ) -> bool:
        per_lane, block = learner.per_lane, learner.first_block
        widen_range(learner, target)
        needs_score = importance <= 0 or len(trace) > 0 if scores_itself else not is_scored
        if needs_score and not score(learner, row, np.float32(0), np.float32):
            return False
        trace_row(learner, row, number, trace)
        place = block * lane_count(learner.lanes)
        store(per_lane.prediction, place, clip(learner, lanes_of(learner, per_lane.raw, block)))
        store(per_lane.target, place, broadcast(target, learner.lanes))
        return importance <= 0 or update(learner, row, importance)

    return regress


@jit
def _finish(
    batch: Batch, learner: Learner, start: int, outcomes: Array, scores: Array, variant: int
) -> None:
    scores, stride = scores[variant:], learner.config.variants
    for at in range(len(outcomes)):
        rows, origin = _candidates(batch, start + at), batch.group_offsets[start]
        best = rows.start
        for row in rows:
            is_lower = scores[(row - origin) * stride] < scores[(best - origin) * stride]
            best = row if is_lower else best
        outcomes[at].prediction = best - batch.group_offsets[start + at]
        outcomes[at].loss = batch.labels[best].target


class _CandidateRows:
    """`_CandidateRows` holds the rows of the scored groups, without the shared rows."""

    def __init__(self, batch: Batch, scored: ScoredGroups) -> None:
        row_offsets = batch.group_offsets[scored.start : scored.end + 1]
        labels = batch.labels[row_offsets[0] : row_offsets[-1]]
        starts, is_candidate = row_offsets[:-1] - row_offsets[0], ~labels["is_shared"]
        self.labels, self.scores = labels[is_candidate], scored.scores[is_candidate]
        self.first_labels = labels[starts]
        self.offsets = offsets_of(np.diff(row_offsets) - self.first_labels["is_shared"])
        self.groups = owners_of(self.offsets)
        self.chosen = labels["action"][starts + scored.outcomes["prediction"].astype(np.int64)]

    def probabilities(self) -> Array:
        return candidate_probabilities(self.scores, self.offsets)


def _few_candidates(last: LastExample) -> range:
    """Return the range of the last example's candidate rows, which omits a shared row.

    The range is empty if there are too many candidates to format in plain Python.
    """
    rows = range(last.is_shared[0], last.group_offsets[1])
    return rows if len(rows) <= MOST_SHORT_ITEMS else range(0)


def _choice_lines(last: LastExample, text: Array) -> bytes:
    actions, rows = last.actions, _few_candidates(last)
    chosen = actions[int(last.prediction[0])]
    lines = [
        b"%d%b" % (chosen * (actions[row] == chosen), line_end(last, text, row)) for row in rows
    ]
    return b"".join(lines) + b"\n" if rows else b""


def _probability_lines(last: LastExample, text: Array) -> bytes:
    rows, ending = _few_candidates(last), line_end(last, text)
    shares = cost_shares(last.scores[rows.start : rows.stop])
    return ending.join([*map(fixed_number, shares), b"\n"]) if rows else b""


def _ranking_line(last: LastExample, text: Array) -> bytes:
    items = ranking_items(
        sorted([(last.scores[row], last.actions[row]) for row in _few_candidates(last)])
    )
    return items and items + line_end(last, text) + b"\n"


def notes_on_shared(parsed: Batch, recipe: Recipe) -> Iterator[str]:
    """Yield a hint if a batch has shared features that nothing crosses with the candidates'."""
    is_shared = np.repeat(parsed.labels["is_shared"], np.diff(parsed.run_offsets))
    shared, unshared = (parsed.runs["namespace"][mask].tolist() for mask in (is_shared, ~is_shared))
    crossed = "".join(recipe.expanded_interactions({*shared, *unshared})).encode("latin-1")
    if shared and unshared and not (recipe.cross_shared or set(shared) & set(crossed)):
        pair = escaped(chr(shared[0]) + chr(unshared[0]))
        pair = pair if pair.isalnum() else f"'{pair}'"
        yield (
            "shared features add the same to every candidate's score, so they cannot affect"
            f" the ranking; -q {pair} would cross them with the candidates' features"
        )


class LdfOutput(TaskOutput):
    """An `LdfOutput` formats each group's chosen candidate, ranking or probabilities."""

    ends_with_empty_line = True

    def notes_on(self, first: Piece) -> Iterator[str]:
        return notes_on_shared(first.parsed, self.settings.recipe)

    def lines(self, output: str, batch: Batch, scored: ScoredGroups, labels: Array) -> Lines:
        if output == "raw":
            return lines_of(labels, GENERAL, labels["action"], scored.scores)
        rows = _CandidateRows(batch, scored)
        actions, groups = rows.labels["action"], rows.groups
        if self.settings.ldf_ranks:
            order = np.lexsort((actions, rows.scores, groups))
            ends = np.ones(len(rows.chosen), bool)
            ranked = actions[order], rows.scores[order], rows.offsets
            return lines_of(rows.first_labels, TRIMMED, *ranked, ends)._replace(separator=ord(","))
        ends = np.diff(groups, append=-1) != 0
        if output == "probabilities":
            return lines_of(
                rows.first_labels[groups], FIXED, values=rows.probabilities(), ends=ends
            )
        keys = np.where(actions == rows.chosen[groups], actions, 0)
        return lines_of(rows.labels, OMITTED, keys, ends=ends)

    def gap(self, output: str, labels: Array) -> bytes:
        if output == "raw":
            return b"nan\n" * len(labels)
        count = 1 if self.settings.ldf_ranks else max(1, len(labels) - labels["is_shared"][0])
        return b"nan\n" * count + b"\n"

    def answer(
        self, output: str, batch: Batch, prediction: float, scores: Array
    ) -> int | list[float]:
        if not (self.settings.ldf_ranks or output == "probabilities"):
            return int(batch.labels["action"][int(prediction)])
        scores = scores[int(batch.labels["is_shared"][0]) : batch.group_offsets[1]]
        if self.settings.ldf_ranks:
            return scores.tolist()
        return candidate_probabilities(scores, np.array([0, len(scores)])).tolist()

    def shown(self, output: str, batch: Batch, scored: ScoredGroups) -> tuple[str, str]:
        label, place = super().shown(output, batch, scored)
        action = batch.labels["action"][batch.group_offsets[scored.end - 1] + int(place)]
        return label, f"{action}....." if self.settings.ldf_ranks else str(action)

    def short_cut(self, output: str) -> ShortCut | None:
        if self.settings.ldf_ranks:
            return _ranking_line
        return _choice_lines if output == "predictions" else _probability_lines


class LdfMetrics(TaskMetrics):
    """An `LdfMetrics` tells the metrics whether a group's cheapest candidate was chosen.

    It also gives the probability that the model gave to that candidate.
    """

    def columns(self) -> tuple[str, ...]:
        return "is_right", "chance"

    def observe(self, column: str, batch: Batch, scored: ScoredGroups) -> Array:
        rows = _CandidateRows(batch, scored)
        cheapest = np.lexsort((rows.labels["target"], rows.groups))[rows.offsets[:-1]]
        if column == "chance":
            return rows.probabilities()[cheapest]
        return scored.outcomes["loss"] == rows.labels["target"][cheapest]


class Ldf(Task):
    output_class, metrics_class = LdfOutput, LdfMetrics
    label_kind, is_grouped, finish = LabelKind.CANDIDATE, True, _finish
    outputs, has_clock, takes_grids = ("probabilities", "ldf_ranks"), False, True

    @staticmethod
    def teacher_for(base: BaseLearner) -> Callable[..., bool]:
        """Return a jit function that learns from a group's candidates.

        The first candidate must be the row that was scored most recently, as its score is reused.
        """
        stage, regress = base.stage, regression_for(base)

        @jit
        def teach(
            batch: Batch, lookup: Lookup, rows: range, learner: Learner, trace: Array
        ) -> bool:
            labels = batch.labels
            cheapest, dearest = np.float32(np.inf), np.float32(-np.inf)
            for number in rows:
                cost = labels[number].target
                cheapest, dearest = min(cheapest, cost), max(dearest, cost)
            for number in rows:
                target, importance = labels[number].target, labels[number].importance
                if learner.config.ldf_classifier:
                    importance *= (dearest if target == cheapest else target) - cheapest
                    target = np.float32(-1) if target == cheapest else np.float32(1)
                row = stage(learner, batch, lookup, number, True)
                # Later rows are scored again, as earlier rows have moved the weights.
                if not regress(
                    learner, row, target, importance, number == rows.start, number, trace
                ):
                    return False
            return True

        return teach

    @classmethod
    def runner_for(cls, base: BaseLearner) -> Callable[..., Status]:
        stage, score, teach = base.stage, base.score, cls.teacher_for(base)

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
            labels, variants, is_labeled = batch.labels, learner.config.variants, True
            first, rows = batch.group_offsets[group], _candidates(batch, group)
            scores[:variants] = 0
            # Going backwards leaves the first candidate's score ready for `teach`.
            for number in range(rows.stop - 1, rows.start - 1, -1):
                row = stage(learner, batch, lookup, number, may_learn and number == rows.start)
                if not score(learner, row, labels[number].initial, np.float64):
                    return Status.DIVERGED
                for variant in range(variants):
                    scores[(number - first) * variants + variant] = learner.per_lane.raw[variant]
                is_labeled &= not np.isnan(labels[number].target)
            outcome = results.outcomes[0][group]
            outcome.target, outcome.weight = 0 if is_labeled else np.nan, 1
            if may_learn and is_labeled and not teach(batch, lookup, rows, learner, results.trace):
                return Status.DIVERGED
            return Status.DONE

        return run

    @classmethod
    def settings_for(cls, value: object) -> dict[str, object]:
        return {"ldf_classifier": value in ("mc", "multiline-classifier")}

    def vw_options(self) -> list[tuple[str, object]]:
        mode = "mc" if self.settings.ldf_classifier else "m"
        return [(TASKS[self.settings.task].flag, mode), ("csoaa_rank", self.settings.ldf_ranks)]


TASK = Ldf
