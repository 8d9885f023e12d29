"""This module holds `LinearModel`: the settings, the weight table and the optimiser's state.

Its functions find, read and write rows of the weight table, ``table[block, row, field, lane]``.
They also build the `BaseLearner` and the `Config` that the model's kernel needs.

The package `reductions` is imported only for models that use it, to keep start-up quick.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from features.errors import InputError
from features.kernels import Array, Fixed, kernel
from features.memory import HUGE_PAGE, require_memory, reserve
from features.threads import map_on_all_cores
from learners.linear.base import CLASS_WEIGHT, BaseLearner, linear_base, weighted_importance
from learners.linear.index import BLANK, RowIndex
from learners.linear.rows import scratch_for
from learners.linear.rules.rule import Rule, rule_of
from learners.linear.settings import Settings
from learners.linear.state import (
    EXTENT,
    PARAMETERS,
    SCALE,
    SQUARES,
    STATE,
    UNDECIDED,
    WEIGHT,
    WIDEST,
    Config,
    Learner,
    fold_regularisation,
)
from learners.linear.tasks.task import Task, task_of
from learners.options.table import LINKS, LOSSES

Result = TypeVar("Result")

_PART_BYTES = 2 << 20


@kernel
def _find_rows(
    words: Array, blank: Array, width: int, first: int, end: int, changed_rows: Array
) -> int:
    count = 0
    for row in range(first, end):
        difference = np.uint32(0)
        for block in range(len(words)):
            for column in range(width):
                difference |= words[block, row, column] ^ blank[block, column]
        changed_rows[count] = row
        count += difference != 0
    return count


@kernel
def _copy_rows(
    table: Array, rows: Array, values: Array, fields: int, lanes: int, into_table: bool
) -> None:
    for block in range(len(table)):
        first = block * lanes
        for entry in range(len(rows)):
            for field in range(fields):
                stored, outside = table[block][rows[entry]][field], values[entry][field]
                for lane in range(1 if lanes == 1 else min(lanes, len(outside) - first)):
                    if into_table:
                        stored[lane] = outside[first + lane]
                    else:
                        outside[first + lane] = stored[lane]


def _fixed_if(usual: int, number: int) -> int:
    """Return ``number``, as a compile-time constant if it is ``usual``.

    Very short loops are several times as fast when their length is compiled in.
    """
    return Fixed(number) if number == usual else number


def rows_unlike(table: Array, fields: Array, part: slice) -> Array:
    """Return the indices of the rows in ``table[:, part]`` that differ from a reference row.

    That row is ``fields[block, field, lane]``. If it has fewer fields, only those are compared.
    """
    words = table.reshape(*table.shape[:2], -1).view(np.uint32)
    blank = np.ascontiguousarray(fields).reshape(len(table), -1).view(np.uint32)
    changed_rows = np.empty(part.stop - part.start + 1, np.uint32)
    width = _fixed_if(2, blank.shape[1])
    return changed_rows[: _find_rows(words, blank, width, part.start, part.stop, changed_rows)]


def copy_rows(table: Array, rows: Array, values: Array, into_table: bool) -> None:
    """Copy the table's ``rows`` to ``values[row, field, class]``, or back if ``into_table``.

    Only the leading fields that both arrays have are copied.
    """
    fields = min(values.shape[1], table.shape[2])
    _copy_rows(table, rows, values, fields, _fixed_if(1, table.shape[3]), into_table)


def map_parts(
    function: Callable[[slice], Result], start: int, end: int, row_bytes: int
) -> Iterator[Result]:
    """Call ``function`` on each cache-sized slice of the rows ``start:end``, using all cores."""
    step = max(1, _PART_BYTES // row_bytes)
    parts = [slice(at, min(at + step, end)) for at in range(start, end, step)]
    return map_on_all_cores(function, parts)


#: A block has at most this many lanes, unless wider blocks would still give two cores one each.
MOST_LANES = 8


def block_width(task: Task, lanes: int, index: RowIndex) -> int:
    if task.settings.is_nonlinear:
        from learners.linear.reductions.stack import flat_field_size

        return flat_field_size(task.settings, index)
    if task.picks_problems and not task.settings.bootstrap:
        return 1
    most = WIDEST if lanes >= 2 * WIDEST or not is_parallel(task) else MOST_LANES
    return min(1 << (lanes - 1).bit_length(), most)


def is_parallel(task: Task) -> bool:
    return task.is_parallel and not task.settings.reductions


def score_count(task: Task) -> int:
    """Return how many numbers the kernel writes to `Results.scores` for each row and variant.

    These are the task's scores. If the task has only one score, a reduction may write extra numbers
    after it, which become `ScoredGroups.details`.
    """
    if not (task.has_one_score and task.settings.reductions):
        return task.score_count()
    from learners.linear.reductions.stack import top_reduction

    return 1 + top_reduction(task.settings).detail_count()


def base_of(model: LinearModel, rule: type[Rule]) -> BaseLearner:
    task, settings, base = model.task, model.settings, linear_base(rule)  # type: ignore[arg-type]
    if model.takes_grids:
        from learners.linear.grids import with_grids

        base = with_grids(base)
    if settings.reductions:
        from learners.linear.reductions.stack import stacked_base

        base = stacked_base(base, settings.reductions, task.has_one_score)
    return base._replace(importance_of=weighted_importance) if settings.class_weights else base


def for_task(plain: Learner, task: Task, index: RowIndex, is_training: bool) -> Learner:
    """Return the `Learner` ``plain`` with a task's arrays, reductions and class weights added."""
    learner, settings = plain, task.settings
    if settings.reductions:
        from learners.linear.reductions.stack import stacked

        learner = stacked(plain, settings, index, is_training)
    if settings.class_weights:
        learner = learner._replace(class_weights=np.array([*settings.class_weights], CLASS_WEIGHT))
    return learner._replace(task=task.workings(len(plain.rows)))


def config_of(model: LinearModel) -> Config:
    variants, rule, table = model.variants, model.rule, model.table
    settings, row_size, field_size = variants[0], table[0, 0].size, table.shape[3]
    # The commonest switches are compiled in; the others share one kernel.
    has_usual_power = all(variant.power_t == 0.5 for variant in variants)
    switch = Fixed if settings.adaptive and settings.normalized and has_usual_power else int
    size = int if settings.is_nonlinear else Fixed
    return Config(
        row_size=size(row_size),
        field_size=size(field_size),
        row_step=Fixed(1 if settings.is_nonlinear else row_size),
        is_flat=Fixed(settings.is_nonlinear),
        fetches_early=Fixed(settings.is_nonlinear or field_size == 1),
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
        has_scales=Fixed(model.has_scales),
        takes_grids=Fixed(model.takes_grids),
        adaptive=switch(settings.adaptive),
        normalized=switch(settings.normalized),
        invariant=bool(settings.invariant),
        has_usual_power=switch(has_usual_power),
        regularises=any(variant.l1 or variant.l2 for variant in variants),
        couples_classes=rule.couples_classes(),
        minibatch=settings.minibatch,
    )


#: The constant feature's slot and initial weights. A NaN leaves that weight unchanged.
Constant = tuple[int, tuple[float, ...]]

_LOGIT_LIMIT, _SOFTMAX_LIMIT = 50, 1e30
_MOST_FLAT_BYTES = 4 << 32  # Places have 32 bits.
_ROOMY_BYTES, _CACHED_BYTES, _BLANKED_BYTES = 256 << 20, 8 << 20, 1 << 16
_fold = kernel(fold_regularisation)


class LinearModel:
    """A `LinearModel` holds weights in ``table[block, row, field, lane]``.

    A row belongs to a hash slot, and ``index`` finds it. The fields are the weight and, if the
    model ``can_learn``, the optimiser's accumulators. A lane (of a SIMD vector) is a class, and a
    block is one vector of lanes.

    A model without classes can train several ``variants`` of its settings at once, each in a lane.
    """

    def __init__(
        self,
        settings: Settings,
        can_learn: bool = True,
        index: RowIndex | None = None,
        variants: Sequence[Settings] = (),
    ) -> None:
        settings.check()
        self.settings, self.variants = settings, variants or [settings]
        self.index, self.task = index or RowIndex(settings.slot_bits), task_of(settings)
        self.task.variants = self.variants
        #: As in VW, only the default rule has a sensitivity that needs no accumulators under -t.
        self.always_needs_rule = self.task.needs_sensitivity and settings.rule != "online"
        self.can_learn = can_learn = can_learn or self.always_needs_rule
        self.rule = rule_of(settings) if can_learn else Rule(settings)
        self.lane_count = settings.weight_count * len(self.variants)
        self._width = block_width(self.task, self.lane_count, self.index)
        blocks = -(-self.lane_count // self._width)
        #: Whether the model can run groups as grids. Of the update rules, only the default can.
        self.takes_grids = (
            self.task.takes_grids
            and self.lane_count == 1
            and not settings.reductions
            and (not can_learn or (self.rule.takes_switches and self.rule.needs_running_sums()))
        )
        #: Until a value other than 1 is learned from, rows are a third or a half shorter.
        self.has_scales = (
            settings.is_nonlinear or self.task.needs_sensitivity or not self.rule.can_imply_scales()
        )
        self.table = np.zeros((blocks, 1, self._row_fields(), self._width), np.float32)
        self._touched, self._extent = np.zeros(0, np.int64), np.zeros(1, EXTENT)
        self._extent["row_count"] = 1
        is_used = np.arange(blocks * self._width).reshape(blocks, -1) < self.lane_count
        for field, value in enumerate(self.rule.blank_fields()):
            self.table[:, BLANK, field] = is_used * value

        self.state, self._parameters = np.zeros(1, STATE), np.zeros(1, PARAMETERS)
        rules = [rule_of(variant) for variant in self.variants]
        rules += rules[:1] * (min(self._width, WIDEST) - len(rules))
        for name in PARAMETERS.names or ():
            self._parameters[name] = np.resize([rule.value_of(name) for rule in rules], WIDEST)
        self.state["rate"] = np.resize([rule.start_rate() for rule in rules], WIDEST)
        self.state["time"], self.state["contraction"] = rules[0].start_time(), 1
        self.state["first_class"] = 1 if settings.class_names else UNDECIDED
        if settings.loss in ("logistic", "poisson"):
            self.state["lowest"], self.state["highest"] = -_LOGIT_LIMIT, _LOGIT_LIMIT
        self.impose_settings()
        self.seed_generators()
        #: For each lane: the sums of its examples' norms, and of their importances.
        lanes = max(blocks * self._width, settings.normaliser_count)
        self.normalisers = reserve(2 * lanes, np.float64).reshape(2, -1).T
        self.normalisers[: len(self.variants)] = rules[0].start_norm()
        #: The ids of the namespaces in the training data; kept if whole names are in use.
        self.namespaces_seen: set[int] = set()
        #: What the training data called the negative class: -1, or 0.
        self.negative_label = -1
        #: The totals of the runs so far, for --preserve_performance_counters.
        self.past_totals: dict[str, float] = {}
        #: Maps a loaded model's initial rate to its decayed rate. Any other rate starts afresh.
        self.resumed_rates: dict[float, float] = {}

    def impose_settings(self) -> None:
        """Apply ``min_prediction``, ``max_prediction`` and ``first_class``, if set, to `state`."""
        if self.settings.softmax:  # Only the scores' differences count, which clipping would erase.
            self.state["lowest"], self.state["highest"] = -_SOFTMAX_LIMIT, _SOFTMAX_LIMIT
        for name, value in (
            ("lowest", self.settings.min_prediction),
            ("highest", self.settings.max_prediction),
            ("first_class", self.settings.first_class),
        ):
            if value is not None:
                self.state[name] = value

    def seed_generators(self) -> None:
        if self.settings.draws:
            from learners.linear.randomness import first_states

            for name, value in first_states(self.settings).items():
                self.state[name] = value

    def state_of(self, name: str, variant: int = 0) -> Any:
        value = self.state[name][0]
        return (value[variant] if value.ndim else value).item()

    @property
    def row_count(self) -> int:
        """Return the number of rows of the weight table that have been initialised."""
        return int(self._extent["row_count"][0])

    @property
    def row_bytes(self) -> int:
        return self.table[:, 0].nbytes

    def _row_fields(self) -> int:
        return self.rule.row_fields(self._width) if self.has_scales else SCALE

    def add_scales(self) -> None:
        """Replace `table` by one whose rows have a scale field, unless they already have one.

        A weight's scale is the largest absolute feature value that it has met. The field can be
        left out for as long as all values are 1.
        """
        if not self.has_scales:
            self.has_scales = True
            self._grow(self.row_count)
            used = self.table[:, : self.row_count]
            used[:, :, SCALE] = used[:, :, SQUARES] > 0

    def make_room(self) -> None:
        """Initialise the table rows that the index has newly assigned, and a few spare ones.

        `table` may be replaced by a larger array.
        """
        ready, needed = self.row_count, self.index.row_count
        if ready >= needed:
            return
        needed = min(needed + _BLANKED_BYTES // self.row_bytes, self.index.slot_count + 1)
        if self.settings.is_nonlinear and needed * self.row_bytes > _MOST_FLAT_BYTES:
            raise InputError("the weights in use are past the limit of 16 GB: use fewer bits (-b)")
        if needed > self.table.shape[1]:
            self._grow(needed)
        table, by_field = self.table, self.table.shape[2:]
        whole_rows = table.reshape(*table.shape[:2], -1).view(f"V{4 * math.prod(by_field)}")

        def blank(part: slice) -> None:
            if table[:, BLANK].any():
                whole_rows[:, part] = whole_rows[:, BLANK, None]
            else:  # Writing first keeps huge pages whole.
                table[:, part] = 0

        list(map_parts(blank, ready, needed, self.row_bytes))
        # These measured prefetch distances span an update, yet keep the rows in the cache.
        distance = 1536 if self.task.is_grouped else 512 if self._width == 1 else 192
        self._extent[0] = needed, distance * (table[0, :needed].nbytes > _CACHED_BYTES)

    def _grow(self, needed: int) -> None:
        """Replace `table` by a copy that has room for at least ``needed`` rows.

        Unused room costs no memory, except for the rest of each block's last huge page.
        """
        old, fields = self.table, self._row_fields()
        row_bytes = self.row_bytes // old.shape[2] * fields
        size = needed * row_bytes
        require_memory(size, "the weights in use", "use fewer bits (-b)")
        is_roomy = len(old) * HUGE_PAGE <= (4 * size if len(old) <= 4 else size)
        rows = max(4 * needed, _ROOMY_BYTES // row_bytes) if is_roomy else 3 * needed
        shape = len(old), -(-min(rows, self.index.slot_count + 1) // 16) * 16, fields, self._width
        self.table = reserve(math.prod(shape), np.float32, huge_pages=True).reshape(shape)
        self._take_rows(old, self.row_count, slice(None))
        if self.rule.close_minibatch:
            touched, self._touched = self._touched, reserve(shape[1] + 1, np.int64)
            count = self.state["touched_count"][0]
            self._touched[:count] = touched[:count]

    def _take_rows(self, source: Array, count: int, lanes: slice) -> None:
        fields = slice(min(source.shape[2], self.table.shape[2]))

        def take(part: slice) -> None:
            self.table[:, part, fields] = source[:, part, fields, lanes]

        list(map_parts(take, 0, count, self.row_bytes))

    def copy(self, variant: int = 0, variants: Sequence[Settings] = ()) -> LinearModel:
        """Return a separate model with a copy of one variant's weights. The `RowIndex` is shared.

        If ``variants`` lists settings, the copy trains them all, each starting from those weights.
        """
        self.finish_minibatch()
        settings = self.variants[variant]
        model = LinearModel((variants or [settings])[0], self.can_learn, self.index, variants)
        lanes = slice(variant, variant + 1) if self.settings.normaliser_count == 1 else slice(None)
        model.has_scales = self.has_scales
        model._grow(self.row_count)
        model._take_rows(self.table, self.row_count, lanes)
        model._extent[:], model.normalisers[:] = self._extent, self.normalisers[lanes]
        model.state[:], model.task.counters[:] = self.state, self.task.counters
        if model.settings.softmax != settings.softmax:
            model.impose_settings()
        for name in ("gravity", "contraction"):
            model.state[name] = self.state_of(name, variant)
        reached = self.resumed_rates | {
            rule_of(settings).start_rate(): self.state_of("rate", variant)
        }
        rates = [rule_of(variant_settings).start_rate() for variant_settings in model.variants]
        model.state["rate"] = np.resize([reached.get(rate, rate) for rate in rates], WIDEST)
        model.namespaces_seen, model.negative_label = {*self.namespaces_seen}, self.negative_label
        model.past_totals = self.past_totals
        return model

    def learner(self, longest_row: int = 0) -> Learner:
        """Return the model as a `Learner`, the tuple that an update rule's kernels take.

        Each `Learner` has its own scratch arrays, so several threads can predict at once.
        """
        blocks, width = len(self.table), 1 if self.settings.is_nonlinear else self._width
        return Learner(
            first_block=0 if blocks > 1 else Fixed(0),
            end_block=blocks if blocks > 1 else Fixed(1),
            first_lane=Fixed(0),
            table=self.table.reshape(blocks, -1),
            config=config_of(self),
            parameters=self._parameters,
            extent=self._extent,
            state=self.state,
            norm_sums=self.normalisers[:, 0],
            importance_sums=self.normalisers[:, 1],
            touched=self._touched if self.rule.close_minibatch else (),
            overflowed=np.zeros(1, np.uint64),
            **scratch_for(longest_row, width, blocks),
        )

    def task_learner(self, longest_row: int, is_training: bool) -> Learner:
        """Return the `Learner` that the task's kernel takes, with any reductions stacked on it."""
        plain = self.learner(self.task.room_for(longest_row) + self.settings.hidden_units)
        return for_task(plain, self.task, self.index, is_training)

    def _copy(self, rows: Array | list[int], values: Array, into_table: bool) -> Array:
        copy_rows(self.table, np.ascontiguousarray(rows, np.uint32), values, into_table)
        return values

    def get_rows(self, rows: Array | list[int], fields: int = 0) -> Array:
        """Return a copy of these rows of the weight table, as ``values[row, field, class]``.

        ``fields`` is how many leading fields to copy. By default, all the stored fields are copied.
        """
        self.make_room()
        shape = len(rows), fields or self.rule.stored_fields(), self.lane_count
        values = self._copy(rows, np.empty(shape, np.float32), False)
        if values.shape[1] > self.table.shape[2]:
            values[:, SCALE] = values[:, SQUARES] > 0
        return values

    def set_rows(self, rows: Array, values: Array) -> None:
        """Write ``values[row, field, class]``, leaving out the fields that this model lacks."""
        self.make_room()
        values = values[:, : self.rule.stored_fields()]
        if self.needs_scales_for(values):
            self.add_scales()
        values = self.rule.with_derived_fields(values) if values.shape[1] > 1 else values
        self._copy(rows, np.ascontiguousarray(values, np.float32), True)

    def needs_scales_for(self, values: Array) -> bool:
        is_lacking = not self.has_scales and values.shape[1] > SCALE
        return is_lacking and bool((values[:, SCALE] != (values[:, SQUARES] > 0)).any())

    def starting_from(self, constant: Constant | None) -> LinearModel:
        """Give a new model any random initial weights and its initial bias, and return the model.

        ``constant`` is the bias: the constant feature's slot and initial weights. As in VW, it is
        ignored unless the rule is gradient descent.
        """
        settings = self.settings
        if settings.matrix_rank or (settings.random_start and not settings.initial_weight):
            from learners.linear.randomness import random_weights

            size = self.index.slot_count * self.row_bytes
            require_memory(size, "a random weight for every slot", "use fewer bits (-b)")
            rows = self.index.rows_of(np.arange(self.index.slot_count, dtype=np.uint32), adds=True)
            for part in random_weights(settings, self.state["random"]):
                self.set_rows(rows[: len(part)], part[:, None])
                rows = rows[len(part) :]
        if constant and rule_of(settings).takes_switches and not settings.matrix_rank:
            row = self.index.rows_of([constant[0]], adds=True)
            weights, initial = self.get_rows(row, 1), np.array(constant[1])
            np.copyto(weights[0, 0, : len(initial)], initial, where=~np.isnan(initial))
            self.set_rows(row, weights)
        return self

    def used_rows(self) -> Array:
        """Return the indices of the table rows that no longer hold their default initial values."""
        self.make_room()
        table, count = self.table, self.index.row_count
        blank = table[:, BLANK, : self.rule.stored_fields()]
        parts = map_parts(lambda part: rows_unlike(table, blank, part), 0, count, self.row_bytes)
        return np.concatenate(list(parts))

    def weights_of(self, hashes: Array) -> Array:
        """Return ``weights[hash, class]`` for these hashes, with the pending L1 and L2 applied."""
        return self.effective(self.get_rows(self.index.rows_of(hashes), 1)[:, WEIGHT])

    def effective(self, weights: Array) -> Array:
        """Return stored weights as predictions use them, with the pending L1 and L2 applied.

        Regularisation is lazy: training sums it in the state, and leaves the table as it is.
        """
        gravity, contraction = (
            np.float32(self.state_of(name)) for name in ("gravity", "contraction")
        )
        if gravity:
            weights = np.sign(weights) * np.maximum(np.abs(weights) - gravity, 0)
        return weights * contraction + np.float32(0)  # Adding zero turns -0 into 0.

    def fold(self) -> None:
        """Apply to the table's weights the L1 and L2 shrinkage that training has put off so far."""
        pending = self.state["gravity"] != 0, self.state["contraction"] != 1
        if np.any(pending, axis=0)[0, : len(self.variants)].any():
            _fold(self.learner(), False)

    def finish_minibatch(self) -> None:
        if self.rule.close_minibatch and self.state["batch_size"][0]:
            self.rule.close_minibatch(self.learner())

    def finish_pass(self) -> None:
        self.finish_minibatch()
        decays = np.array([variant.decay_learning_rate for variant in self.variants], np.float32)
        self.state["rate"][0, : len(decays)] *= decays
        self.rule.finish_pass(
            self.table[:, : self.row_count], self.index, self.state, self.normalisers
        )

    def take_step(self) -> None:
        """Apply the update that a rule such as L-BFGS planned at the end of a pass, if any."""
        self.rule.take_step(self.table)
