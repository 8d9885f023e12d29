"""This module holds the averaged structured perceptron as an estimator."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.expansion import Expander
from features.files import Source
from features.kernels import Array
from features.memory import require_memory
from features.objects import Examples, finite_floats
from features.spans import split_spans
from learners.datasets.inputs import Columns, Inputs, require_targets, set_candidate_costs, weigh
from learners.datasets.objects import bits_for, data_of, pass_count, recipe_for
from learners.estimators.explanations import (
    Explanation,
    SeenNames,
    contributions,
    largest_first,
    strongest,
)
from learners.estimators.stored import as_plain_json, stored_parameters, with_estimator
from learners.linear.data import InFile, InMemory
from learners.linear.settings import Settings
from learners.model import Model, set_parameters
from learners.model_file import StoredModel
from learners.options.option import Parameter
from learners.options.parameters import ParameterOptions, with_parameters
from learners.structured.ranking import Candidates, best_of_groups, score_candidates
from learners.structured.weights import AveragedWeights
from learners.training.passes import PassRecord
from learners.training.perceptron import train_perceptron


class _Learned(NamedTuple):
    """`_Learned` holds all that a perceptron has learned."""

    settings: Settings
    weights: AveragedWeights
    averaged: Array
    columns: Columns
    history: list[PassRecord]
    names: SeenNames
    needs_search: bool


@with_parameters(
    "all",
    Parameter("features", None, "a function that describes an input and an output, as above"),
    Parameter("search", None, "a function that finds the best output, as above"),
)
class StructuredPerceptron(Model):
    """This estimator picks one candidate from each group, and predicts its index.

    It learns to give the highest score to the candidate with the lowest cost.

    >>> groups = [[["she", "go"], ["she", "goes"]], [["they", "go"], ["they", "goes"]]]
    >>> StructuredPerceptron(ngrams=2).fit(groups, [[1, 0], [0, 1]]).predict(groups).tolist()
    [1, 0]

    Where candidates are too many to list, give ``features(x, y)``, which returns the features of
    output y for input x, and ``search(x, score)``, which finds the best output. ``score`` takes a
    list of feature sets, each for a whole output or a part of one, and returns their scores. Then
    `fit` takes inputs and their right outputs.

    >>> def features(words, tags):
    ...     return [f"{word}/{tag}" for word, tag in zip(words, tags)]
    >>> def search(words, score):
    ...     return ["NV"[score([[f"{word}/N"], [f"{word}/V"]]).argmax()] for word in words]
    >>> model = StructuredPerceptron(features=features, search=search)
    >>> model.fit([["hares", "run"]], [["N", "V"]]).predict([["run", "hares"]])
    [['V', 'N']]
    """

    kind: ClassVar[str] = "perceptron"
    features: Callable[[Any, Any], Any] | None
    search: Callable[[Any, Callable[[Any], Array]], Any] | None
    _state: _Learned | None = None
    set_params = set_parameters

    def __init__(self, **parameters: Any) -> None:
        """Do nothing. `with_parameters` replaces this constructor with one that has keywords."""

    @property
    def _learned(self) -> _Learned:
        self.require_fitted()
        assert self._state
        return self._state

    @property
    def settings_(self) -> Settings:
        """Return all the settings of the fitted model, with the defaults filled in."""
        return self._learned.settings

    @property
    def history_(self) -> list[PassRecord]:
        """Return the share of mistakes in each pass."""
        return self._learned.history

    def fit(
        self,
        groups: Any,
        costs: Any = None,
        shared: Any = None,
        sample_weight: Any = None,
        *,
        client: Any = None,
    ) -> Self:
        """Train a new model. With a Dask ``client``, training runs on its cluster."""
        return self._fit(groups, costs, shared, sample_weight, client, is_partial=False)

    def partial_fit(
        self, groups: Any, costs: Any = None, shared: Any = None, sample_weight: Any = None
    ) -> Self:
        """Make one more pass, over these groups in their order."""
        return self._fit(groups, costs, shared, sample_weight, None, is_partial=True)

    def _fit(
        self, X: Any, y: Any, shared: Any, sample_weight: Any, client: Any, is_partial: bool
    ) -> Self:
        if (self.search is None) != (self.features is None):
            raise InputError("search and features go together: give both or neither")
        options, before = ParameterOptions.of(vars(self)), self._state if is_partial else None
        if self.features:
            X, y = _inputs_and_outputs(X, y, shared, client)
            inputs = Inputs([[self.features(*pair)] for pair in zip(X, y)], None, True, is_partial)
        else:
            inputs = Inputs(X, shared, True, is_partial)
            require_targets(inputs, y)
        settings = (
            before.settings if before else Settings(recipe=recipe_for(options, inputs), task="ldf")
        )
        examples = inputs.examples(settings, y is None, before.columns if before else None)
        if examples is not None and y is not None and not self.search:
            set_candidate_costs(examples, y)
        weigh(examples, sample_weight)
        passes = 1 if is_partial else options.passes or pass_count(examples)
        seed = options.random_seed if options.shuffle and not is_partial else None
        data = data_of(inputs, examples, seed, 0, rereads=passes > 1)
        if before:  # Training changes a copy, so that an error changes nothing.
            weights = AveragedWeights(*(array.copy() for array in before.weights))
            columns = before.columns
        else:
            columns = examples and examples.columns
            settings = settings.replace(bits=bits_for(options, settings, columns))
            weights = _blank_weights(settings)
        rivals_of = None
        if self.search and examples:
            rivals_of = functools.partial(self._rivals, Expander(settings.recipe), X, y, examples)
        stops_early = bool(self.search) and options.passes is None  # Searching is slow.
        history = train_perceptron(weights, settings, data, passes, client, rivals_of, stops_early)
        averaged = finite_floats(weights.averaged(), "the weights")
        history, names = (
            (before.history + history, before.names) if before else (history, SeenNames())
        )
        names.remember(inputs, examples, settings)
        self._state = _Learned(
            settings, weights, averaged, columns, history, names, bool(self.search)
        )
        self.is_fitted = True
        return self

    def _rivals(
        self,
        expander: Expander,
        X: list[Any],
        y: list[Any],
        examples: Examples,
        weights: Array,
        position: int,
    ) -> Batch:
        """Run the search on the input at ``position``, and return a batch to learn from.

        The batch is a group of two candidates: the output that was found, and the correct output.
        """
        assert self.search and self.features
        guess = self.search(X[position], functools.partial(_score_descriptions, expander, weights))
        # The output that was found goes first, so that it wins a tie with the right one.
        batch = _describe(
            expander, [self.features(X[position], output) for output in (guess, y[position])]
        )
        batch.labels["target"] = not _same_rows(batch), 0
        batch.labels["importance"] = examples.batch.labels["importance"][position]
        return batch

    def _examples(self, groups: Any, shared: Any) -> Examples | None:
        return Inputs(groups, shared, True).examples(self.settings_, False, self._learned.columns)

    def _scores(self, groups: Any, shared: Any) -> tuple[Array, Array]:
        examples = self._examples(groups, shared)
        data = InFile(Source(os.fspath(groups))) if examples is None else InMemory(examples.batch)
        scores, sizes = [np.zeros(0, np.float32)], [np.zeros(1, int)]
        for batch in data.batches(self.settings_, False):
            candidates = Candidates.of(batch)
            scores.append(score_candidates(self._learned.averaged, candidates))
            sizes.append(np.diff(candidates.group_offsets))
        return np.concatenate(scores), np.cumsum(np.concatenate(sizes))

    def predict(self, groups: Any, shared: Any = None) -> Any:
        """Return the index of each group's best candidate.

        If the estimator has a ``search``, return the best output that it finds for each input.
        """
        learned = self._learned
        if self.search:
            expander = Expander(learned.settings.recipe)
            score = functools.partial(_score_descriptions, expander, learned.averaged)
            return [self.search(example, score) for example in groups]
        if learned.needs_search:
            raise InputError(
                "a model file holds no code: set_params(search=..., features=...) first"
            )
        scores, offsets = self._scores(groups, shared)
        return best_of_groups(scores, offsets) - offsets[:-1]

    def decision_function(self, groups: Any, shared: Any = None) -> list[Array]:
        """Return the scores of each group's candidates. The highest wins."""
        scores, offsets = self._scores(groups, shared)
        return split_spans(scores.astype(np.float64), offsets)

    def explain(self, group: Any, shared: Any = None) -> list[Explanation]:
        """Return a list of (feature name, contribution to the score) for each candidate."""
        examples = self._examples([group], None if shared is None else [shared])
        return [*map(largest_first, contributions(self.settings_, examples, self._weights))]

    def top_features(self, count: int = 10, X: Any = None, *, shared: Any = None) -> Explanation:
        """Return the names and weights of the ``count`` strongest features, of either sign.

        Names come from the training data. A loaded model lacks them, so pass some groups as ``X``.
        """
        learned, data = self._learned, None if X is None else self._examples(X, shared) or X
        names = learned.names.by_slot(learned.settings, learned.columns, data)
        return [(name, weight) for name, _, weight in strongest(names, self._weights, count)]

    def _weights(self, slots: Array) -> Array:
        return self._learned.averaged[slots, None]

    def _stored(self) -> StoredModel:
        learned = self._learned
        current, stamped, steps = learned.weights
        rows = np.flatnonzero((current != 0) | (stamped != 0)).astype(np.uint32)
        header = {"settings": learned.settings.to_json(), "is_searched": learned.needs_search}
        arrays = {"rows": rows, "current": current[rows], "stamped": stamped[rows], "steps": steps}
        entry = {"columns": learned.columns, "history": learned.history}
        return with_estimator(StoredModel(self.kind, header, arrays), self, entry)

    def to_stored(self) -> StoredModel:
        return as_plain_json(super().to_stored())

    @classmethod
    def _parameters(cls, stored: StoredModel) -> dict[str, Any]:
        return stored_parameters(stored, cls)

    def _restore(self, stored: StoredModel) -> None:
        settings, arrays = Settings.from_json(stored.settings["settings"]), stored.arrays
        weights, entry = _blank_weights(settings), stored.settings["estimator"]
        weights.current[arrays["rows"]] = arrays["current"]
        weights.stamped[arrays["rows"]] = arrays["stamped"]
        weights.steps[:] = arrays["steps"]
        history = [PassRecord(*record) for record in entry["history"]]
        rest = entry["columns"], history, SeenNames(), stored.settings["is_searched"]
        self._state = _Learned(settings, weights, weights.averaged(), *rest)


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
    """Hash several results of the user's ``features`` function into one group of candidates.

    The batch that is returned includes their n-grams and interactions.
    """
    examples = Inputs([list(descriptions)], None, True).objects(expander.recipe)
    return next(expander.pieces(examples.batch))


def _score_descriptions(expander: Expander, weights: Array, descriptions: Any) -> Array:
    return score_candidates(weights, Candidates.of(_describe(expander, descriptions)))


def _same_rows(batch: Batch) -> bool:
    middle = batch.row_offsets[1]
    return all(
        np.array_equal(array[:middle], array[middle:]) for array in (batch.hashes, batch.values)
    )
