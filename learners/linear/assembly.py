"""From a model's settings to what its kernel is made of, and given.

`reductions` is imported only where there are some, as a linear model's start-up time counts.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from features.kernels import Array, Fixed
from learners.linear.base import CLASS_WEIGHT, BaseLearner, linear_base, weighted_importance
from learners.linear.index import RowIndex
from learners.linear.rules.rule import Rule
from learners.linear.settings import LINKS, LOSSES, Settings
from learners.linear.state import WIDEST, Config, Learner
from learners.linear.tasks.task import Task, task_of

#: In a block, until wider ones too are enough for two cores to share.
MOST_LANES = 8


def block_width(task: Task, lanes: int, index: RowIndex) -> int:
    if task.settings.is_flat:
        from learners.linear.reductions.stack import flat_field_size

        return flat_field_size(task.settings, index)
    if task.picks_problems and not task.settings.bootstrap:
        return 1
    most = WIDEST if lanes >= 2 * WIDEST or not is_parallel(task) else MOST_LANES
    return min(1 << (lanes - 1).bit_length(), most)


def is_parallel(task: Task) -> bool:
    return task.is_parallel and not task.settings.reductions


def score_count(task: Task) -> int:
    """For each row, of one variant. A lone score is followed by `Span.details`."""
    if not (task.has_one_score and task.settings.reductions):
        return task.score_count()
    from learners.linear.reductions.stack import top_reduction

    return 1 + top_reduction(task.settings).detail_count()


def base_of(task: Task, rule: type[Rule]) -> BaseLearner:
    settings, base = task.settings, linear_base(rule)  # type: ignore[arg-type]
    if settings.reductions:
        from learners.linear.reductions.stack import stacked_base

        base = stacked_base(base, settings.reductions, task.has_one_score)
    return base._replace(importance_of=weighted_importance) if settings.class_weights else base


def for_task(plain: Learner, task: Task, index: RowIndex, is_training: bool) -> Learner:
    learner, settings = plain, task.settings
    if settings.reductions:
        from learners.linear.reductions.stack import stacked

        learner = stacked(plain, settings, index, is_training)
    if settings.class_weights:
        learner = learner._replace(class_weights=np.array([*settings.class_weights], CLASS_WEIGHT))
    return learner._replace(task=task.workings(len(plain.rows)))


def config_of(variants: Sequence[Settings], rule: Rule, table: Array, has_scales: bool) -> Config:
    settings, row_size, field_size = variants[0], table[0, 0].size, table.shape[3]
    # The commonest switches are compiled in; the others share one kernel.
    has_usual_power = all(it.power_t == 0.5 for it in variants)
    switch = Fixed if settings.adaptive and settings.normalized and has_usual_power else int
    size = int if settings.is_flat else Fixed
    return Config(
        row_size=size(row_size),
        field_size=size(field_size),
        row_step=Fixed(1 if settings.is_flat else row_size),
        is_flat=Fixed(settings.is_flat),
        fetches_early=Fixed(settings.is_flat or field_size == 1),
        masks=Fixed(settings.masked),
        classes=settings.classes,
        score_count=score_count(task_of(settings)) * len(variants),
        variants=Fixed(1) if len(variants) == 1 else len(variants),
        loss=LOSSES.index(settings.loss),
        tau=np.float32(settings.tau),
        link=LINKS.index(settings.link),
        binary=bool(settings.binary),
        ldf_classifier=bool(settings.ldf_classifier),
        widens_down=settings.min_prediction is None,
        widens_up=settings.max_prediction is None,
        needs_running_sums=switch(rule.needs_running_sums()),
        has_scales=Fixed(has_scales),
        adaptive=switch(settings.adaptive),
        normalized=switch(settings.normalized),
        invariant=bool(settings.invariant),
        has_usual_power=switch(has_usual_power),
        regularises=any(it.l1 or it.l2 for it in variants),
        couples_classes=rule.couples_classes(),
        minibatch=settings.minibatch,
    )
