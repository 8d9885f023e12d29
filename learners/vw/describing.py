"""The part of a `Workspace` that tells of its model: flags, hashes, weights, totals and logs."""

from __future__ import annotations

import functools
import threading
from typing import Any, NamedTuple

from features.errors import InputError
from features.vw.syntax import LabelKind
from learners.linear.results import HELD_OUT, IN_USE
from learners.linear.rules.rule import rule_of
from learners.vw.flags import GROUPS
from learners.vw.inspecting import Inspector, name_hasher
from learners.vw.labels import LabelType, PredictionType
from learners.vw.options import output_from, stored_options
from learners.vw.readable import as_json
from learners.vw.session import Session
from learners.vw.weights import Weights

_LABEL_TYPES = {
    LabelKind.NUMBER: LabelType.SIMPLE,
    LabelKind.CLASS: LabelType.MULTICLASS,
    LabelKind.COSTS: LabelType.COST_SENSITIVE,
    LabelKind.CANDIDATE: LabelType.COST_SENSITIVE,
}


class VWOption(NamedTuple):
    """A flag, as `Workspace.get_config` lists it."""

    name: str
    help_str: str
    short_name: str
    value: Any
    value_supplied: bool

    def is_flag(self) -> bool:
        return isinstance(self.value, bool)

    def __str__(self) -> str:
        values = self.value if isinstance(self.value, list) else [self.value]
        words = [f"--{self.name}" if it is True else f"--{self.name}={it}" for it in values]
        return " ".join(words) * self.value_supplied


class Description:
    #: VW's older names for the kinds of label and prediction.
    lDefault, lBinary = 0, LabelType.SIMPLE
    lSimple, lMulticlass, lCostSensitive, lMultilabel = tuple(LabelType)
    pSCALAR, pSCALARS, pACTION_SCORES, pACTION_PROBS = tuple(PredictionType)[:4]
    pMULTICLASS, pMULTILABELS, pPROB, pMULTICLASSPROBS = tuple(PredictionType)[4:]

    def _describe(self, session: Session, words: list[str]) -> None:
        self._session, self._words, self._model = session, words, session.runner.model
        self._lock = threading.RLock()  # Kernels release the GIL, and all calls share their arrays.
        self._weights, settings = Weights(self._model, session.flags.testonly), self._model.settings
        self._hash_space = name_hasher(settings.recipe, 32)
        self.feature_hasher = name_hasher(settings.recipe, settings.bits)

    @functools.cached_property
    def inspector(self) -> Inspector:
        return Inspector(self._session)

    def hash_space(self, name: str) -> int:
        """The seed that a namespace gives its features."""
        return self._hash_space(name, self._model.settings.recipe.hash_seed)

    def hash_feature(self, name: str, namespace_hash: int) -> int:
        """Without classes, this is the index of the feature's weight."""
        return self.feature_hasher(name, namespace_hash)

    def namespace_id(self, name: str) -> int:
        """The code of its first letter, unless it is crossed by its whole name."""
        recipe = self._model.settings.recipe
        return recipe.namespace_id(name) if name in recipe.whole_names else name.encode()[0]

    def num_weights(self) -> int:
        return 1 << self._model.settings.bits

    def get_stride(self) -> int:
        """The numbers that VW keeps for each weight."""
        return self._weights.stride

    def get_weight(self, index: int, offset: int = 0) -> float:
        """As it is stored: pending L1 and L2 are not applied, as in VW."""
        with self._lock:
            return self._weights.get(index, offset)

    def set_weight(self, index: int, offset: int, value: float) -> None:
        with self._lock:
            self._weights.set(index, offset, value)
            self._session.has_weights = True

    def _index_of(self, feature_name: str, namespace_name: str) -> int:
        hash_ = self.hash_feature(feature_name, self.hash_space(namespace_name))
        return hash_ << self._model.settings.class_bits

    def get_weight_from_name(self, feature_name: str, namespace_name: str = " ") -> float:
        """With classes, the first one's."""
        return self.get_weight(self._index_of(feature_name, namespace_name))

    def set_weight_from_name(self, feature_name: str, namespace_name: str, value: float) -> None:
        self.set_weight(self._index_of(feature_name, namespace_name), 0, value)

    def json_weights(self) -> str:
        """Those that are not 0, with their indices."""
        with self._lock:
            return as_json(self._model)

    def get_label_type(self) -> LabelType:
        return _LABEL_TYPES.get(self._model.task.label_kind, LabelType.MULTILABEL)

    def get_prediction_type(self) -> PredictionType:
        if self._model.settings.ldf_ranks and self._model.task.is_grouped:
            return PredictionType.ACTION_SCORES
        if output_from(self._session.flags) != "predictions":
            return PredictionType.SCALARS
        return {
            LabelType.SIMPLE: PredictionType.SCALAR,
            LabelType.MULTILABEL: PredictionType.MULTILABELS,
        }.get(self.get_label_type(), PredictionType.MULTICLASS)

    def get_sum_loss(self) -> float:
        return float(self._session.runner.totals["loss"][IN_USE])

    def get_holdout_sum_loss(self) -> float:
        return float(self._session.runner.totals["loss"][HELD_OUT])

    def get_weighted_examples(self) -> float:
        return float(self._session.runner.totals["weight"][IN_USE])

    def get_id(self) -> str:
        return self._model.settings.model_id

    def get_arguments(self) -> str:
        """The flags that were given, and then those that a loaded model adds."""
        stored = stored_options(self._model.settings, False).split(" --")[1:]
        options = {it.name: it for it in self._options()}
        added = [f"--{it}" for it in stored if not options[it.split()[0]].value_supplied]
        return "".join(f" {word}" for word in (*self._words, *added))

    def _options(self, titles: Any = GROUPS) -> list[VWOption]:
        options = []
        for flag in (it for title in titles for it in GROUPS[title]):
            *short, long = names = flag.names.split()
            value = getattr(self._session.flags, long[2:])
            is_given = any(word.partition("=")[0] in names for word in self._words)
            options.append(VWOption(long[2:], flag.help, "".join(short)[1:], value, is_given))
        return options

    def get_config(self, filtered_enabled_reductions_only: bool = True) -> dict[str, Any]:
        """In VW's shape, the flags of each group of ``--help``."""
        return {title: [(title, self._options([title]))] for title in GROUPS}

    def get_enabled_learners(self) -> list[str]:
        """VW's names for the update rule, the link, the task and the reductions between them."""
        settings = self._model.settings
        rule = "gd" if rule_of(settings).takes_switches else settings.rule
        tasks = [flag for flag, value in self._model.task.vw_options()[:1] if value]
        return [rule, f"scorer-{settings.link}", *reversed(settings.reductions), *tasks]

    get_enabled_reductions = get_enabled_learners

    def get_learner_metrics(self) -> dict[str, float]:
        """Those of ``--metrics``."""
        return dict(self._session.trial.metrics)

    def get_driver_output(self) -> list[str]:
        """The lines of the report so far."""
        if not self._session.logs.keeps:
            raise InputError("lines are kept only with enable_logging=True")
        return list(self._session.logs.reported)

    def get_log_output(self) -> list[str]:
        """The notes and warnings so far."""
        return self.get_log()[len(self._session.logs.reported) :]

    def get_log(self) -> list[str]:
        return self.get_driver_output() + self._session.logs.noted
