"""The averaged structured perceptron, over given candidates or a search of the user's."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.expansion import Expander
from features.kernels import Array
from features.memory import require_memory
from features.objects import finite_floats
from features.spans import split_spans
from learners.datasets.inputs import (
    Inputs,
    one_per_example,
    require_targets,
    set_candidate_costs,
    weigh,
)
from learners.estimators.base import Estimator
from learners.linear.data import Data
from learners.linear.settings import Settings
from learners.model_file import StoredModel
from learners.structured.ranking import (
    Candidates,
    best_of_groups,
    perceptron_epoch,
    score_candidates,
)
from learners.structured.weights import AveragedWeights
from learners.training.passes import PassRecord

Scorer = Callable[[Any], Array]


def _learn_batch(weights: AveragedWeights, batch: Batch) -> Array:
    """The mistakes made, and the groups seen. A group's importance scales its update."""
    candidates = Candidates.of(batch)
    importances = batch.labels["importance"][batch.group_offsets[1:] - 1]
    is_labeled = ~np.isnan(np.add.reduceat(candidates.costs, candidates.group_offsets[:-1]))
    order = np.flatnonzero(is_labeled & (importances > 0))
    if (importances != 1).any():  # Scaling all of a group's candidates leaves its ranking alone.
        sizes = np.diff(batch.row_offsets[batch.group_offsets])
        batch.values[:] *= np.repeat(importances, sizes)
    return np.array([perceptron_epoch(weights, candidates, order), len(order)])


def _epoch(settings: Settings, weights: AveragedWeights, data: Data, pass_index: int) -> Array:
    batches = data.batches(settings, True, pass_index)
    return sum((_learn_batch(weights, batch) for batch in batches), np.zeros(2, int))


@dataclass(kw_only=True, eq=False)
class StructuredPerceptron(Estimator):
    """Learns to score the cheapest candidate of each group highest, and predicts its index.

    >>> groups = [[["she", "go"], ["she", "goes"]], [["they", "go"], ["they", "goes"]]]
    >>> StructuredPerceptron(ngrams=2).fit(groups, [[1, 0], [0, 1]]).predict(groups).tolist()
    [1, 0]

    Where candidates are too many to list, give ``features(x, y)``, which describes an output, and
    ``search(x, score)``, which finds the best one; ``score`` maps a list of such descriptions, of
    whole outputs or of parts, to their scores. Then `fit` takes inputs and their right outputs.

    >>> def features(words, tags):
    ...     return [f"{word}/{tag}" for word, tag in zip(words, tags)]
    >>> def search(words, score):
    ...     return ["NV"[score([[f"{word}/N"], [f"{word}/V"]]).argmax()] for word in words]
    >>> model = StructuredPerceptron(features=features, search=search)
    >>> model.fit([["hares", "run"]], [["N", "V"]]).predict([["run", "hares"]])
    [['V', 'N']]
    """

    _manual: ClassVar[str] = "features, search: for outputs that are too many to list, as above."
    kind: ClassVar[str] = "perceptron"

    features: Callable[[Any, Any], Any] | None = None
    search: Callable[[Any, Scorer], Any] | None = None
    _is_grouped: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._state, self._averaged = AveragedWeights.zeros(1), np.zeros(1)
        self._is_searched = False

    def fit(
        self,
        groups: Any,
        costs: Any = None,
        shared: Any = None,
        sample_weight: Any = None,
        *,
        client: Any = None,
    ) -> Self:
        return self._fit(groups, costs, shared, sample_weight, client, is_partial=False)

    def partial_fit(
        self, groups: Any, costs: Any = None, shared: Any = None, sample_weight: Any = None
    ) -> Self:
        """One more pass, over these groups in their order."""
        return self._fit(groups, costs, shared, sample_weight, None, is_partial=True)

    def _fit(
        self, X: Any, y: Any, shared: Any, weights: Any, client: Any, is_partial: bool
    ) -> Self:
        if (self.search is None) != (self.features is None):
            raise InputError("search and features go together: give both or neither")
        goes_on, searches = is_partial and self.is_fitted, self.search is not None
        if self.features:
            X, y = _inputs_and_outputs(X, y, shared, client)
            inputs = Inputs([[self.features(*pair)] for pair in zip(X, y)], None, True, is_partial)
        else:
            inputs = Inputs(X, shared, True, is_partial)
            require_targets(inputs, y)
        settings = self.settings_ if goes_on else Settings(self._recipe(inputs), task="ldf")
        examples = inputs.examples(settings, y is None, self._columns if goes_on else None)
        if examples is not None and y is not None and not searches:
            set_candidate_costs(examples, y)
        weigh(examples, weights)
        rereads = not (is_partial or self.passes in (None, 1))
        data, columns = self._data(inputs, examples, 0, rereads), examples and examples.columns
        if goes_on:
            state = AveragedWeights(*(array.copy() for array in self._state))
        else:
            settings = settings._replace(bits=self._bits(settings, columns))
            state = _blank_weights(settings)

        epoch = functools.partial(_epoch, settings)
        if client is not None:
            from learners.training.cluster import mixed_epoch, on_cluster

            shards = on_cluster(client, data, settings)
        history = []
        for index in range(1 if is_partial else self._pass_count(data)):
            if searches:
                mistakes, seen = self._search_epoch(settings, state, X, y, weights, data, index)
            elif client is not None:
                mistakes, seen = mixed_epoch(client, epoch, state, shards, index)
            else:
                mistakes, seen = epoch(state, data, index)
            history.append(PassRecord(float(mistakes / seen) if seen else math.nan, math.nan))
            if mistakes == 0 and self.passes is None and searches:  # Searching is slow.
                break
        averaged = finite_floats(state.averaged(), "the weights")
        if not goes_on:
            self.__post_init__()
            self._settings, self._columns = settings, columns
        self._state, self._averaged, self._is_searched = state, averaged, searches
        self._history = self._history + history
        self._remember_names(inputs, examples)
        return self

    def _search_epoch(
        self,
        settings: Settings,
        state: AveragedWeights,
        X: Any,
        y: Any,
        weights: Any,
        data: Any,
        index: int,
    ) -> Array:
        assert self.search and self.features
        importances = (
            np.ones(len(X)) if weights is None else one_per_example(weights, len(X), "weights")
        )
        expander, counts = Expander(settings.recipe), np.zeros(2, int)
        score = functools.partial(_score_descriptions, expander, state.current)
        for place in data.order(index).tolist() or range(len(X)):
            found = self.search(X[place], score)
            # The output that was found goes first, so that it wins a tie with the right one.
            rivals = [self.features(X[place], output) for output in (found, y[place])]
            batch = _describe(expander, rivals)
            batch.labels["target"] = not _same_rows(batch), 0
            batch.labels["importance"] = importances[place]
            counts += _learn_batch(state, batch)
        return counts

    def _scores(self, groups: Any, shared: Any) -> tuple[Array, Array]:
        scores, sizes = [np.zeros(0, np.float32)], [np.zeros(1, int)]
        for batch in self._test_data(groups, shared).batches(self.settings_, False):
            candidates = Candidates.of(batch)
            scores.append(score_candidates(self._averaged, candidates))
            sizes.append(np.diff(candidates.group_offsets))
        return np.concatenate(scores), np.cumsum(np.concatenate(sizes))

    def predict(self, groups: Any, shared: Any = None) -> Any:
        """The index of each group's best candidate; with a search, each input's best output."""
        recipe = self.settings_.recipe
        if self.search:
            score = functools.partial(_score_descriptions, Expander(recipe), self._averaged)
            return [self.search(example, score) for example in groups]
        if self._is_searched:
            raise InputError(
                "a model file holds no code: set_params(search=..., features=...) first"
            )
        scores, offsets = self._scores(groups, shared)
        return best_of_groups(scores, offsets) - offsets[:-1]

    def decision_function(self, groups: Any, shared: Any = None) -> list[Array]:
        """For each group, its candidates' scores. The highest wins."""
        scores, offsets = self._scores(groups, shared)
        return split_spans(scores.astype(np.float64), offsets)

    def explain(self, group: Any, shared: Any = None) -> list[list[tuple[str, float]]]:
        """For each candidate of one group: its features' names and their parts in its score."""
        return self._explain([group], None if shared is None else [shared], None)

    def _weights(self, slots: Array, label: Any) -> Array:
        return self._averaged[slots, None]

    def _stored(self) -> StoredModel:
        current, stamped, steps = self._state
        rows = np.flatnonzero((current != 0) | (stamped != 0)).astype(np.uint32)
        header = {"settings": self.settings_.to_json(), "is_searched": self._is_searched}
        arrays = {"rows": rows, "current": current[rows], "stamped": stamped[rows], "steps": steps}
        return self._with_estimator(StoredModel(self.kind, header, arrays))

    def _restore(self, stored: StoredModel) -> None:
        super()._restore(stored)
        self._settings = Settings.from_json(stored.settings["settings"])
        self._state, arrays = _blank_weights(self._settings), stored.arrays
        self._state.current[arrays["rows"]] = arrays["current"]
        self._state.stamped[arrays["rows"]] = arrays["stamped"]
        self._state.steps[:] = arrays["steps"]
        self._averaged, self._is_searched = self._state.averaged(), stored.settings["is_searched"]


def _inputs_and_outputs(X: Any, y: Any, shared: Any, client: Any) -> tuple[list[Any], list[Any]]:
    if shared is not None or client is not None or y is None:
        raise InputError("with a search, fit takes inputs and outputs, and no shared or client")
    X, y = list(X), list(y)
    if len(X) != len(y):
        raise InputError(f"there are {len(X)} inputs, but {len(y)} outputs")
    return X, y


def _blank_weights(settings: Settings) -> AveragedWeights:
    settings.check()
    require_memory(32 << settings.bits, f"{settings.bits} bits", "use fewer")
    return AveragedWeights.zeros(1 << settings.bits)


def _describe(expander: Expander, descriptions: Any) -> Batch:
    """Descriptions of outputs, or of their parts, as one expanded group."""
    examples = Inputs([list(descriptions)], None, True).objects(expander.recipe)
    return next(expander.pieces(examples.batch))


def _score_descriptions(expander: Expander, weights: Array, descriptions: Any) -> Array:
    return score_candidates(weights, Candidates.of(_describe(expander, descriptions)))


def _same_rows(batch: Batch) -> bool:
    middle = batch.row_offsets[1]
    return all(np.array_equal(it[:middle], it[middle:]) for it in (batch.hashes, batch.values))
