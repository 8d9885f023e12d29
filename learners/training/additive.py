"""This module trains a table's default model: a linear one, plus the curves and pairs that help.

The terms are chosen on a sample of the rows. The batch solver then fits them to all the rows or, if
those are streamed or too many, the online learner goes on from the sample's model.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from features.hashing import CONSTANT_HASH
from features.kernels import Array
from features.tables.assembly import AS_DATE
from features.tables.axes import axes_for
from features.tables.terms import Axis, Terms
from learners.linear.model import LinearModel
from learners.linear.runner import Runner
from learners.linear.settings import Settings
from learners.options.table import MAX_BITS, Options
from learners.solver import Solver
from learners.term_matrix import PositionedRows, TermMatrix
from learners.training.configuration import Configuration, Schedule
from learners.training.cross_validation import MOST_VALUES, SolverProblem, set_weights
from learners.training.passes import Callbacks, HeldOut, PassRecord, TrainingResult, run_passes
from learners.training.table_rows import TableRows
from learners.training.term_search import SIGNIFICANT, Fit, Folds, TermSearch, strengths_of

#: The sample has about this many cells or scores, within these limits on its rows.
_SAMPLE_CELLS, _SAMPLE_SCORES, _FEWEST_SAMPLED, _MOST_SAMPLED = 4_000_000, 400_000, 4000, 100_000
_FOLD_COUNT = 4
#: To be kept, terms must lead the linear model by 1 + _CAUTION / rows standard errors.
_CAUTION = 500
#: A number has heavy tails if a value is this many standard deviations from its mean.
_FAR = 4
#: The nodes take one stretch of the weight table, which these bits make easy to keep free.
_SLOT_BITS = 28
#: The log link is dropped at once if its curves have this many times the loss.
_HOPELESS = 1.1
#: Under the log link, a prediction is at most this many times the largest label.
_HEADROOM, _SCORE_RANGE = 1.5, 50
#: The last solution may take only a few more steps than those that the search judged, since
#: stopping early regularises too. It gets more if there are rows that the search has not seen.
_TOLERANCE, _STEPS, _STEPS_FOR_NEW_ROWS = 1e-4, 15, 40
#: After a fit, the root of a weight's AdaGrad sum is this share of the loss's curvature by it.
_STEADINESS = 0.5


class _LogLink(NamedTuple):
    """A `_LogLink` lets a regression multiply its terms, and not add them.

    The terms are fitted with Poisson loss, to the labels over their ``mean``.
    """

    centre: float  # This and `scale` are those of the labels' usual scaling.
    scale: float
    mean: float
    highest: float  # The limit on the score.

    @classmethod
    def of(cls, scaled: Array, centre: float, scale: float) -> _LogLink | None:
        """Return the link for these scaled labels, or None if any is negative."""
        labels = scaled.astype(float) * scale + centre
        if labels.min() < -1e-6 * abs(centre) or not labels.mean() > 0:  # Scaling has rounded them.
            return None
        return cls(centre, scale, labels.mean(), math.log(_HEADROOM * labels.max() / labels.mean()))

    def targets(self, scaled: Array) -> Array:
        return np.maximum(scaled * self.scale + self.centre, 0) / self.mean

    def predictions(self, scores: Array) -> Array:
        """Return what the scores predict, as scaled labels."""
        return (np.exp(np.minimum(scores, self.highest)) * self.mean - self.centre) / self.scale

    def settings(self, settings: Settings) -> Settings:
        highest = self.highest + math.log(self.mean)
        limits = {"min_prediction": highest - _SCORE_RANGE, "max_prediction": highest}
        return settings.replace(loss="poisson", link="poisson", **limits)


class _Choice(NamedTuple):
    """A `_Choice` is the outcome of the search: a fit, and the link that it needs."""

    fit: Fit
    link: _LogLink | None
    held_out: HeldOut


def train_additive(
    table: TableRows,
    configuration: Configuration,
    train_linear: Callable[[Callbacks], TrainingResult],
    callbacks: Callbacks,
) -> TrainingResult:
    """Train a model with the terms that held-out rows choose, or else call ``train_linear``."""
    options, settings = configuration.options, configuration.settings
    schedule = configuration.schedule
    size = min(_SAMPLE_CELLS // len(table.assembler.columns), _SAMPLE_SCORES // settings.classes)
    sample = table.sample(min(max(size, _FEWEST_SAMPLED), _MOST_SAMPLED), options.random_seed)
    problem = SolverProblem.of(configuration, *sample.batches)
    if not (problem and problem.can_validate):
        return train_linear(callbacks)
    is_large = len(table.training.batch.hashes) * settings.classes > MOST_VALUES
    is_solved = not (table.stream or options.dask or is_large)
    linear = problem.solve(callbacks)
    choice = _search(sample, problem, linear, is_solved, options, callbacks)
    if not choice:
        return linear if sample is table and is_solved else train_linear(callbacks)
    if "bits" not in options.given:
        settings = settings.replace(bits=min(_SLOT_BITS + settings.class_bits, MAX_BITS))
    configuration = configuration._replace(settings=settings)
    model, terms, loss = _solved(choice, problem, table if is_solved else sample, configuration)
    table.use(terms, scales_labels=not choice.link)
    if not is_solved:
        schedule = Schedule(
            options.passes or 1, patience=schedule.patience, metrics=schedule.metrics
        )
        data = table.online_data(options.random_seed)
        result = run_passes(
            Runner(model), *data, configuration._replace(schedule=schedule), callbacks
        )
        return result._replace(held_out=choice.held_out)
    return linear._replace(
        model=model,
        history=[PassRecord(loss, choice.fit.loss)],
        metrics=choice.held_out.measure(schedule.metrics),
        chosen=linear.chosen | ({"loss": "poisson"} if choice.link else {}),
        loss_name="squared error" if choice.link else "",
        held_out=choice.held_out,
    )


def _positions(table: TableRows, axes: Sequence[Axis]) -> Array:
    parts = [table.assembler.along(axes, cells) for cells in table.cells]
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def _search(
    sample: TableRows,
    problem: SolverProblem,
    linear: TrainingResult,
    may_link: bool,
    options: Options,
    callbacks: Callbacks,
) -> _Choice | None:
    """Search for terms, and for the link. Return None if the ``linear`` model does as well."""
    if not (axes := axes_for(sample.assembler, sample.cells[0])):
        return None
    rows = PositionedRows(axes, _positions(sample, axes))
    targets, solver, scaling = problem.targets, problem.solver(), sample.label_scaling
    strength = linear.chosen["l2"] * problem.importances.sum()
    link = None
    if may_link and scaling and options.chooses_curves and "loss" not in options.given:
        labels = targets.values[targets.importances > 0]
        link = _LogLink.of(labels, scaling.centre.item(), scaling.scale.item())
    folds = _folds(problem)
    fields = sample.assembler.layout.fields
    is_number = np.zeros(problem.matrix.width, bool)
    is_number[problem.model.index.rows_of(fields["seed"][fields["reading"] <= AS_DATE])] = True
    is_heavy_tailed = is_number & (solver.largest > _FAR)

    def predictions(scores: Array, link: _LogLink | None) -> Array:
        return link.predictions(scores) if link else scores

    def started(link: _LogLink | None) -> TermSearch:
        own = problem.solver("poisson", link.targets(targets.values)) if link else solver
        search = TermSearch(
            own,
            rows,
            folds,
            strength / 2 if link else strength,  # Squared loss has twice the curvature.
            lambda scores: solver.losses(predictions(scores, link), folds.rows),
            problem.log(callbacks),
        )
        if options.chooses_curves:
            search.add_curves(is_number, is_heavy_tailed)
        return search

    search = started(None)
    baseline, rival = search.linear, started(link) if link else None
    if rival and rival.fit.loss > _HOPELESS * search.fit.loss:
        rival = None
    goes_on = options.chooses_crosses and search.add_crosses()
    if rival:
        rival_goes_on = options.chooses_crosses and rival.add_crosses()
        if rival.lead(rival.fit, search.fit) > SIGNIFICANT / 2:
            search, goes_on = rival, rival_goes_on
    while goes_on:
        goes_on = search.add_crosses()
    link, fit = link if search is rival else None, search.fit
    if search.lead(fit, baseline) < 1 + _CAUTION / len(folds.rows):
        return None
    held_out = HeldOut(
        problem.model.task,
        predictions(fit.scores, link),
        targets.values[folds.rows],
        folds.importances,
    )
    return _Choice(fit, link, held_out)


def _folds(problem: SolverProblem) -> Folds:
    count, importances = 1 if problem.is_validated else _FOLD_COUNT, problem.targets.importances
    folds = problem.folds_without_copies()
    rows, learned = (
        np.flatnonzero((folds >= 0) & (importances > 0)),
        np.tile(importances[:, None], count),
    )
    learned[rows, folds[rows] % count] = 0
    return Folds(learned, rows, folds[rows] % count, importances[rows])


def _solved(
    choice: _Choice, searched: SolverProblem, table: TableRows, configuration: Configuration
) -> tuple[LinearModel, Terms, float]:
    """Fit the chosen terms to all the rows of ``table``. Return the model, its terms and its loss.

    Each term gets the mean of the folds' variances, so one that few folds chose is held back.
    """
    fit, link, rows = choice.fit, choice.link, choice.fit.matrix.rows
    terms = Terms(tuple(rows.axes), tuple(fit.matrix.terms)).without_unused_axes()
    matrix = TermMatrix(rows.moved_to(terms.axes, _positions(table, terms.axes)), terms.grids)
    final = SolverProblem.of(configuration, *table.batches, is_limited=False)
    assert final
    plain = final.solver()
    solver = final.solver("poisson", link.targets(final.targets.values)) if link else plain
    solver = solver.with_terms(matrix)
    index = final.model.index
    old_rows = searched.model.index.rows_of(index.slots)
    old_rows[0] = 0
    linear = np.where(old_rows, fit.strengths[old_rows], np.median(fit.strengths))
    strengths = strengths_of(matrix, linear, fit.variances.mean(axis=1, keepdims=True))
    start = np.concatenate([fit.weights[old_rows], fit.weights[searched.matrix.width :]])
    importances = final.importances[:, None]
    steps = _STEPS_FOR_NEW_ROWS if len(importances) > len(searched.importances) else _STEPS
    weights = solver.solve(
        importances, strengths, start.mean(axis=1, keepdims=True), _TOLERANCE, steps
    )
    scores = solver.scores(weights)[:, 0]
    losses = plain.losses(link.predictions(scores) if link else scores, np.arange(len(scores)))
    loss = float(np.average(losses, weights=final.importances))
    model = final.model
    if link:
        model = LinearModel(link.settings(model.settings), index=index)
        weights[index.rows_of([CONSTANT_HASH])] += math.log(link.mean)
    terms = terms._replace(first_hash=_free_stretch(index.slots[1:], index.slot_count))
    _install(model, solver, terms, weights[:, 0], linear, link.mean if link else 1)
    model.state["time"] = final.importances.sum()
    return model, terms, loss


def _install(
    model: LinearModel, solver: Solver, terms: Terms, weights: Array, strengths: Array, unit: float
) -> None:
    """Copy the solver's weights into the model, and prepare it for further online learning.

    AdaGrad's usual steps would undo the fit, as all the terms take them at once. So its sums are
    set to make the steps about as small as Newton's. The model's labels are the solver's times
    ``unit``, and ``strengths`` are the linear features' L2.
    """
    assert solver.terms
    width, unit = solver.matrix.width, unit * _STEADINESS
    curvatures = solver.powers(solver.curvatures)[:, 2] + strengths * solver.penalties[:width]
    rows = np.arange(1, width)
    set_weights(model, rows, weights[rows], (unit * curvatures[rows]) ** 2, solver.largest[rows])
    nodes = solver.terms.to_nodes(weights[width:])[:, : solver.outputs]
    rows = model.index.rows_of((terms.first_hash + np.arange(len(nodes))).astype("u4"), adds=True)
    nodes += model.get_rows(rows, 1)[:, 0]  # In a crowded table, a node may share its slot.
    counts = np.diff(terms.node_offsets())
    # A node has fewer rows than this says, but online steps are not smoothed across nodes.
    curvatures = np.repeat(solver.curvatures.sum() / counts**0.25, counts)
    set_weights(model, rows, nodes, (unit * curvatures) ** 2, np.ones(len(nodes)))


def _free_stretch(used: Array, slot_count: int) -> int:
    """Return the first slot of the longest stretch in which none is ``used``."""
    ends = np.sort(used).astype(np.int64)
    return int(ends[np.diff(ends, append=ends[0] + slot_count).argmax()] + 1) % slot_count
