"""A linear model: its settings, its weight table and its optimiser's state."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from features.errors import InputError
from features.kernels import Array, Fixed, kernel
from features.kernels.lanes import Lanes
from features.memory import claim_pages, reserve
from learners.linear import ftrl, minibatch
from learners.linear.settings import LINKS, LOSSES, Settings
from learners.linear.state import (
    SQUARES,
    STATE,
    TILE,
    UNDECIDED,
    WEIGHT,
    WIDEST,
    Learner,
    PerClass,
    Row,
    Rule,
    fold_regularisation,
)
from learners.linear.table import Result, copy_rows, map_parts, rows_unlike

_LOGIT_LIMIT = 50
_LARGE_BATCH = 1000  # Features.
_fold = kernel(fold_regularisation)
_close_minibatch = kernel(minibatch.close_minibatch)


class LinearModel:
    """``table[row, field, class]`` holds the weights; a hash's row is its low bits.

    A model that ``can_learn`` is false has room for the weights alone.
    """

    def __init__(self, settings: Settings, can_learn: bool = True) -> None:
        settings.check()
        self.settings, self.can_learn = settings, can_learn
        width = _vector_width(settings)
        shape = (
            1 << (settings.bits - settings.class_bits),
            self._field_count(),
            -(-settings.classes // width) * width,
        )
        require_memory(4 * math.prod(shape), settings.bits)
        self.table = reserve(math.prod(shape), np.float32, huge_pages=True).reshape(shape)
        if self.blank_row().any():
            self.table[:, : self.stored_fields] = self.blank_row()

        self.state = np.zeros(1, STATE)
        self.state["time"] = 0 if settings.minibatch else settings.start_time
        self.state["contraction"], self.state["rate"] = 1, settings.start_rate
        self.state["first_class"] = 1 if settings.class_names else UNDECIDED
        if settings.loss in ("logistic", "poisson"):
            self.state["lowest"], self.state["highest"] = -_LOGIT_LIMIT, _LOGIT_LIMIT
        self.impose_settings()
        #: For each class: the sums of its examples' norms, and of their importances.
        self.normalisers = np.zeros((shape[2], 2), order="F")
        self.normalisers[0] = settings.start_time * settings.normalized
        #: The ids of the namespaces in the training data; kept if whole names are in use.
        self.namespaces_seen: set[int] = set()
        #: What the training data called the negative class: -1, or 0.
        self.negative_label = -1
        #: The totals of the runs so far, for --preserve_performance_counters.
        self.past_totals: dict[str, float] = {}

        self._has_claimed = False
        self._last_seen = reserve(2 * shape[0], np.int32, huge_pages=True)
        self._touched = reserve(shape[0] + 1 if settings.minibatch else 0, np.int64)

    def learner(self, longest_row: int = 0) -> Learner:
        """The model for kernels. Each has its own scratch, so that threads can predict at once."""
        width, room = _vector_width(self.settings), longest_row + 2 * WIDEST
        per_class = max(self.table.shape[2], 2 * WIDEST)
        classes = PerClass(*np.zeros((len(PerClass._fields), per_class), np.float32))
        classes.wanted[:], classes.target[:] = 1, np.nan
        row = Row(
            places=reserve(room, np.int64),
            upcoming=reserve(room, np.int64),
            values=reserve(room, np.float32),
            sizes=reserve(room, np.float32),
            rates=reserve(room * width, np.float32),
        )
        return Learner(
            self.table.reshape(-1),
            self._rule(),
            self.state,
            norm_sums=self.normalisers[:, 0],
            importance_sums=self.normalisers[:, 1],
            classes=classes,
            row=row,
            tile=reserve(4 * TILE, np.float32),
            last_seen=self._last_seen,
            touched=self._touched,
            lanes=Lanes(np.float32, width),
        )

    def claim_rows(self, hashes: Array) -> None:
        """Get the memory that the first large batch will write to."""
        if not self._has_claimed and len(hashes) >= _LARGE_BATCH:
            self._has_claimed = True
            rows = hashes[: 16 * _LARGE_BATCH].astype(np.int64) % len(self.table)
            claim_pages(self.table.reshape(-1), rows * self.table[0].size)

    def impose_settings(self) -> None:
        """Put into the state what the settings fix."""
        for name, value in (
            ("lowest", self.settings.min_prediction),
            ("highest", self.settings.max_prediction),
            ("first_class", self.settings.first_class),
        ):
            if value is not None:
                self.state[name] = value

    @property
    def update_name(self) -> str:
        if not self.can_learn:
            return "none"
        return (
            "ftrl" if self.settings.ftrl else "minibatch" if self.settings.minibatch else "online"
        )

    @property
    def stored_fields(self) -> int:
        """How many of a row's fields last from one example to the next."""
        return 3 if self.can_learn and self.settings.has_accumulators else 1

    def _field_count(self) -> int:
        if self.update_name == "minibatch":
            return minibatch.FIELDS
        has_fourth = self.settings.ftrl or self.settings.classes == 1
        return self.stored_fields + (self.stored_fields > 1 and has_fourth)

    def _rule(self) -> Rule:
        settings, (rows, fields, field_size) = self.settings, self.table.shape
        # The commonest shapes and switches are compiled in; the others share one kernel.
        shape = Fixed if field_size <= WIDEST else int
        switch = Fixed if settings.adaptive and settings.normalized else int
        return Rule(
            row_mask=rows - 1,
            row_size=shape(fields * field_size),
            field_size=shape(field_size),
            row_bits=(fields * field_size).bit_length() - 1,
            # Measured: far enough to span an update, and near enough to stay in the cache.
            prefetch_distance=1536 if settings.task == "ldf" else 512 if field_size == 1 else 192,
            prefetches_accumulators=fields > 1 and field_size <= 4 * WIDEST,
            classes=settings.classes,
            loss=LOSSES.index(settings.loss),
            tau=np.float32(settings.quantile_tau),
            link=LINKS.index(settings.link),
            binary=bool(settings.binary),
            ldf_classifier=bool(settings.ldf_classifier),
            widens_down=settings.min_prediction is None,
            widens_up=settings.max_prediction is None,
            adaptive=switch(settings.adaptive),
            normalized=switch(settings.normalized),
            invariant=bool(settings.invariant),
            power=np.float32(settings.power_t),
            l1=np.float32(settings.l1),
            l2=np.float32(settings.l2),
            ftrl_alpha=np.float32(settings.ftrl_alpha),
            ftrl_beta=np.float32(settings.ftrl_beta),
            minibatch=settings.minibatch,
        )

    def blank_row(self) -> Array:
        """The stored fields of a row that no example has touched."""
        row = np.zeros((self.stored_fields, self.table.shape[2]), np.float32)
        row[WEIGHT, : self.settings.classes] = self.settings.initial_weight
        if self.settings.adaptive and self.update_name == "online":
            row[SQUARES, : self.settings.classes] = self.settings.start_time
        return row

    def rows_unlike(self, fields: Array) -> Array:
        """The numbers of the rows whose first fields are not these."""
        parts = map_parts(lambda part: rows_unlike(self.table, fields, part), self.table)
        return np.concatenate(list(parts))

    def used_rows(self) -> Array:
        return self.rows_unlike(self.blank_row())

    def map_used_rows(self, function: Callable[[Array], Result]) -> Iterator[Result]:
        """On a part of `used_rows` at a time, since all can take hundreds of megabytes."""
        blank = self.blank_row()
        return map_parts(lambda part: function(rows_unlike(self.table, blank, part)), self.table)

    def get_rows(self, rows: Array, fields: int) -> Array:
        """A copy of the first fields of some rows, by row, field and class."""
        values = np.empty((len(rows), fields, self.settings.classes), np.float32)
        copy_rows(self.table, rows, values, fields, into_table=False)
        return values

    def set_rows(self, rows: Array, values: Array) -> None:
        """Write ``values[row, field, class]``, leaving out the fields that this model lacks."""
        fields = min(values.shape[1], self.stored_fields)
        copy_rows(self.table, rows, np.ascontiguousarray(values, np.float32), fields, True)
        if self.update_name == "ftrl":
            self.table[rows, ftrl.ROOT] = np.sqrt(self.table[rows, SQUARES])

    def effective(self, weights: Array) -> Array:
        """Stored weights as they count in a score, with the pending L1 and L2 applied."""
        gravity, contraction = (np.float32(self.state[it][0]) for it in ("gravity", "contraction"))
        if gravity:
            weights = np.sign(weights) * np.maximum(np.abs(weights) - gravity, 0)
        return weights * contraction + np.float32(0)  # Adding zero turns -0 into 0.

    @property
    def has_pending_regularisation(self) -> bool:
        return self.state["gravity"][0] != 0 or self.state["contraction"][0] != 1

    def fold(self) -> None:
        """Apply the pending L1 and L2 to the table itself."""
        if self.has_pending_regularisation:
            _fold(self.learner())

    def finish_minibatch(self) -> None:
        if self.state["batch_size"][0]:
            _close_minibatch(self.learner())

    def finish_pass(self) -> None:
        self.finish_minibatch()
        self.state["rate"] *= np.float32(self.settings.decay_learning_rate)

    def __reduce__(self) -> tuple[Any, ...]:
        from learners.linear.storage import restore, snapshot

        return restore, (snapshot(self),)


def _vector_width(settings: Settings) -> int:
    """As many classes at once as fit a vector, unless half of the last one would be padding."""
    wastes_half = (
        WIDEST < settings.classes < 4 * WIDEST and -settings.classes % WIDEST >= WIDEST // 2
    )
    return min(1 << settings.class_bits, WIDEST // 2 if wastes_half else WIDEST)


def require_memory(size: int, bits: int) -> None:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if size > memory:
        cause = f"-b {bits} needs {size / 1e9:.1f} GB, and this machine has {memory / 1e9:.1f} GB"
        raise InputError(f"{cause}: use fewer bits")
