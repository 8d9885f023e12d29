"""This module holds `train`, through which every front end trains a linear model.

The solver and the searches are imported only when they are chosen, as start-up time counts.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from features.errors import InputError
from features.threads import one_blas_thread
from learners.linear.runner import Runner
from learners.options.table import Options
from learners.training.configuration import BaseDataset, Configuration
from learners.training.passes import NOTHING_TO_LEARN, Callbacks, TrainingResult, run_passes

#: With fewer examples, a held-out tenth of them would tell nothing.
_FEWEST_TO_TUNE = 300
Method = Callable[[Callbacks], TrainingResult]


def train(
    dataset: BaseDataset, options: Options, callbacks: Callbacks, runner: Runner | None = None
) -> TrainingResult:
    """Train a new model on the data set or, given a ``runner``, continue training its model."""
    if runner:
        configuration = dataset.configure({})
        return run_passes(runner, *dataset.data_for(configuration), configuration, callbacks)
    if options.sweep or options.tune:
        return _choose_search(dataset, options)(callbacks)
    configuration = dataset.configure({})

    def train_linear(callbacks: Callbacks) -> TrainingResult:
        return _choose_method(dataset, configuration)(callbacks)

    if table := dataset.rows_for_terms(configuration):
        from learners.training.additive import train_additive

        with one_blas_thread():
            return train_additive(table, configuration, train_linear, callbacks)
    return train_linear(callbacks)


def _choose_method(dataset: BaseDataset, configuration: Configuration) -> Method:
    """Return the function that will train this configuration.

    The first choice is the batch solver. The second is `train_tuned`, which makes online passes and
    tunes their settings. If neither suits, plain online passes are made.
    """
    from learners.training.cross_validation import SolverProblem
    from learners.training.tuned_passes import train_tuned

    if not configuration.options.dask and (
        batches := dataset.batches_for_automatic_training(configuration)
    ):
        if problem := SolverProblem.of(configuration, *batches):
            return problem.solve
        if batches[0].group_count >= _FEWEST_TO_TUNE:
            return functools.partial(train_tuned, dataset, configuration)
    return functools.partial(_train_by_passes, dataset, configuration)


def _choose_search(dataset: BaseDataset, options: Options) -> Method:
    """Return the function that will run ``--sweep`` or ``--tune``.

    It uses the batch solver if that suits every trial of a sweep, and otherwise online passes.
    """
    from learners.training.cross_validation import solve_each, suits_each
    from learners.training.sweep import configurations_of, train_sweep

    if options.dask:
        raise InputError("sweep and tune cannot go with Dask")
    configurations = configurations_of(dataset, options)
    if not options.tune and suits_each(dataset, configurations):
        return functools.partial(solve_each, dataset, configurations)
    return functools.partial(train_sweep, dataset, options, configurations)


def _train_by_passes(
    dataset: BaseDataset, configuration: Configuration, callbacks: Callbacks
) -> TrainingResult:
    data, validation = dataset.data_for(configuration)
    runner = Runner(dataset.new_model(configuration))
    result = run_passes(runner, data, validation, configuration, callbacks)
    if not runner.totals["labeled_weight"].any():
        raise InputError(NOTHING_TO_LEARN)
    return result
