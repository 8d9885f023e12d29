"""A linear model: its settings, its weight table and its optimiser's state."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from features.kernels import Array, Fixed, kernel
from features.kernels.lanes import Lanes
from features.memory import HUGE_PAGE, require_memory, reserve
from learners.linear.index import BLANK, RowIndex
from learners.linear.rows import STAGED_ARRAYS
from learners.linear.rules.rule import Rule, rule_of
from learners.linear.settings import LINKS, LOSSES, Settings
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
    PerLane,
    fold_regularisation,
)
from learners.linear.table import copy_rows, map_parts, rows_unlike
from learners.linear.tasks.task import task_of

#: In a block, until wider ones too are enough for two cores to share.
MOST_LANES = 8

#: The constant feature's slot, and its first weight for each class.
Constant = tuple[int, tuple[float, ...]]

_LOGIT_LIMIT = 50
_ROOMY_BYTES, _CACHED_BYTES, _BLANKED_BYTES = 256 << 20, 8 << 20, 1 << 16
_fold = kernel(fold_regularisation)


class LinearModel:
    """``table[block, row, field, lane]`` holds the weights, and ``index`` finds a hash's row.

    A model that ``can_learn`` is false has room for the weights alone. One without classes can
    train several ``variants`` of its settings at once, each in a lane.
    """

    def __init__(
        self,
        settings: Settings,
        can_learn: bool = True,
        index: RowIndex | None = None,
        variants: Sequence[Settings] = (),
    ) -> None:
        settings.check()
        self.settings, self.variants, self.can_learn = settings, variants or [settings], can_learn
        self.index, self.task = index or RowIndex(settings.slot_bits), task_of(settings)
        self.rule = rule_of(settings) if can_learn else Rule(settings)
        self.lane_count = settings.classes * len(self.variants)
        most = WIDEST if self.lane_count >= 2 * WIDEST else MOST_LANES
        self._width = min(1 << (self.lane_count - 1).bit_length(), most)
        blocks = -(-self.lane_count // self._width)
        #: Until a value other than 1 is learned from, rows are a third or a half shorter.
        self.has_scales = not self.rule.can_imply_scales()
        self.table = np.zeros((blocks, 1, self._row_fields(), self._width), np.float32)
        self._touched, self._extent = np.zeros(0, np.int64), np.zeros(1, EXTENT)
        self._extent["row_count"] = 1
        is_used = np.arange(blocks * self._width).reshape(blocks, -1) < self.lane_count
        for field, value in enumerate(self.rule.blank_fields()):
            self.table[:, BLANK, field] = is_used * value

        self.state, self._parameters = np.zeros(1, STATE), np.zeros(1, PARAMETERS)
        rules = [rule_of(it) for it in self.variants]
        rules += rules[:1] * (self._width - len(rules))
        for name in PARAMETERS.names or ():
            self._parameters[name] = np.resize([it.value_of(name) for it in rules], WIDEST)
        self.state["rate"] = np.resize([it.start_rate() for it in rules], WIDEST)
        self.state["time"], self.state["contraction"] = rules[0].start_time(), 1
        self.state["first_class"] = 1 if settings.class_names else UNDECIDED
        if settings.loss in ("logistic", "poisson"):
            self.state["lowest"], self.state["highest"] = -_LOGIT_LIMIT, _LOGIT_LIMIT
        self.impose_settings()
        #: For each lane: the sums of its examples' norms, and of their importances.
        self.normalisers = reserve(2 * blocks * self._width, np.float64).reshape(2, -1).T
        self.normalisers[: len(self.variants)] = rules[0].start_norm()
        #: The ids of the namespaces in the training data; kept if whole names are in use.
        self.namespaces_seen: set[int] = set()
        #: What the training data called the negative class: -1, or 0.
        self.negative_label = -1
        #: The totals of the runs so far, for --preserve_performance_counters.
        self.past_totals: dict[str, float] = {}
        #: A loaded model's first rate, and what it has decayed to. Any other starts afresh.
        self.resumed_rates: dict[float, float] = {}

    def impose_settings(self) -> None:
        """Put into the state what the settings fix."""
        for name, value in (
            ("lowest", self.settings.min_prediction),
            ("highest", self.settings.max_prediction),
            ("first_class", self.settings.first_class),
        ):
            if value is not None:
                self.state[name] = value

    def state_of(self, name: str, variant: int = 0) -> Any:
        value = self.state[name][0]
        return (value[variant] if value.ndim else value).item()

    @property
    def row_count(self) -> int:
        """The rows that are ready for use."""
        return int(self._extent["row_count"][0])

    @property
    def row_bytes(self) -> int:
        return self.table[:, 0].nbytes

    def _row_fields(self) -> int:
        return self.rule.row_fields(self._width) if self.has_scales else SCALE

    def add_scales(self) -> None:
        """Make room for them in each row. `table` changes."""
        if not self.has_scales:
            self.has_scales = True
            self._grow(self.row_count)
            used = self.table[:, : self.row_count]
            used[:, :, SCALE] = used[:, :, SQUARES] > 0

    def make_room(self) -> None:
        """Get ready the rows that the index has given out, and a few more. `table` may change."""
        ready, needed = self.row_count, self.index.row_count
        if ready >= needed:
            return
        needed = min(needed + _BLANKED_BYTES // self.row_bytes, self.index.slot_count + 1)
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
        # Measured: far enough to span an update, and near enough to stay in the cache.
        distance = 1536 if self.task.is_grouped else 512 if self._width == 1 else 192
        self._extent[0] = needed, distance * (table[0, :needed].nbytes > _CACHED_BYTES)

    def _grow(self, needed: int) -> None:
        """Room costs nothing until it is used, but for the rest of each block's last huge page."""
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
        """One variant as a model of its own; or as the start of several. The index is shared."""
        self.finish_minibatch()
        own = self.variants[variant]
        model = LinearModel((variants or [own])[0], self.can_learn, self.index, variants)
        lanes = slice(variant, variant + 1) if self.settings.classes == 1 else slice(None)
        model.has_scales = self.has_scales
        model._grow(self.row_count)
        model._take_rows(self.table, self.row_count, lanes)
        model._extent[:], model.normalisers[:] = self._extent, self.normalisers[lanes]
        model.state[:] = self.state
        for name in ("gravity", "contraction"):
            model.state[name] = self.state_of(name, variant)
        reached = self.resumed_rates | {rule_of(own).start_rate(): self.state_of("rate", variant)}
        rates = [rule_of(it).start_rate() for it in model.variants]
        model.state["rate"] = np.resize([reached.get(it, it) for it in rates], WIDEST)
        model.namespaces_seen, model.negative_label = {*self.namespaces_seen}, self.negative_label
        model.past_totals = self.past_totals
        return model

    def learner(self, longest_row: int = 0) -> Learner:
        """The model for kernels. Each has its own scratch, so that threads can predict at once."""
        room, blocks = -(-longest_row // WIDEST) * WIDEST + 2 * WIDEST, len(self.table)
        size = max(blocks * self._width, 3 * WIDEST)
        per_lane = PerLane(*np.zeros((len(PerLane._fields), size), np.float32))
        per_lane.wanted[:], per_lane.target[:] = 1, np.nan
        return Learner(
            self.table.reshape(blocks, -1),
            first_block=0 if blocks > 1 else Fixed(0),
            end_block=blocks if blocks > 1 else Fixed(1),
            config=self._config(),
            parameters=self._parameters,
            extent=self._extent,
            state=self.state,
            norm_sums=self.normalisers[:, 0],
            importance_sums=self.normalisers[:, 1],
            touched=self._touched,
            per_lane=per_lane,
            rows=reserve(room, np.uint32),
            staging=reserve(STAGED_ARRAYS * room, np.float32).reshape(-1, room),
            work=reserve(4 * room * self._width, np.float32),
            overflowed=np.zeros(1, np.uint64),
            lanes=Lanes(np.float32, self._width),
        )

    def _config(self) -> Config:
        settings, variants = self.settings, len(self.variants)
        # The commonest switches are compiled in; the others share one kernel.
        has_usual_power = all(it.power_t == 0.5 for it in self.variants)
        switch = Fixed if settings.adaptive and settings.normalized and has_usual_power else int
        return Config(
            row_size=Fixed(self.table[0, 0].size),
            classes=settings.classes,
            variants=Fixed(1) if variants == 1 else variants,
            loss=LOSSES.index(settings.loss),
            tau=np.float32(settings.quantile_tau),
            link=LINKS.index(settings.link),
            binary=bool(settings.binary),
            ldf_classifier=bool(settings.ldf_classifier),
            widens_down=settings.min_prediction is None,
            widens_up=settings.max_prediction is None,
            needs_running_sums=switch(self.rule.needs_running_sums()),
            has_scales=Fixed(self.has_scales),
            adaptive=switch(settings.adaptive),
            normalized=switch(settings.normalized),
            invariant=bool(settings.invariant),
            has_usual_power=switch(has_usual_power),
            regularises=any(it.l1 or it.l2 for it in self.variants),
            couples_classes=self.rule.couples_classes(),
            minibatch=settings.minibatch,
        )

    def _copy(self, rows: Array | list[int], values: Array, into_table: bool) -> Array:
        copy_rows(self.table, np.ascontiguousarray(rows, np.uint32), values, into_table)
        return values

    def get_rows(self, rows: Array | list[int], fields: int = 0) -> Array:
        """A copy of some rows' first fields, or of all stored ones, by row, field and class."""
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
        """As in VW, rules that work their weights out from their sums start from zero."""
        if constant and rule_of(self.settings).takes_switches:
            self.set_rows(self.index.rows_of([constant[0]], adds=True), np.array([[constant[1]]]))
        return self

    def used_rows(self) -> Array:
        """Those that are no longer as the blank one."""
        self.make_room()
        table, count = self.table, self.index.row_count
        blank = table[:, BLANK, : self.rule.stored_fields()]
        parts = map_parts(lambda part: rows_unlike(table, blank, part), 0, count, self.row_bytes)
        return np.concatenate(list(parts))

    def weights_of(self, hashes: Array) -> Array:
        """As they count in a score, by hash and class."""
        return self.effective(self.get_rows(self.index.rows_of(hashes), 1)[:, WEIGHT])

    def effective(self, weights: Array) -> Array:
        """Stored weights with the pending L1 and L2 applied."""
        gravity, contraction = (np.float32(self.state_of(it)) for it in ("gravity", "contraction"))
        if gravity:
            weights = np.sign(weights) * np.maximum(np.abs(weights) - gravity, 0)
        return weights * contraction + np.float32(0)  # Adding zero turns -0 into 0.

    def fold(self) -> None:
        """Apply the pending L1 and L2 to the table itself."""
        pending = self.state["gravity"] != 0, self.state["contraction"] != 1
        if np.any(pending, axis=0)[0, : len(self.variants)].any():
            _fold(self.learner(), False)

    def finish_minibatch(self) -> None:
        if self.rule.close_minibatch and self.state["batch_size"][0]:
            self.rule.close_minibatch(self.learner())

    def finish_pass(self) -> None:
        self.finish_minibatch()
        decays = np.array([it.decay_learning_rate for it in self.variants], np.float32)
        self.state["rate"][0, : len(decays)] *= decays
