"""What all estimators share: feature parameters, inputs, names and saving."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from features.errors import InputError
from features.expansion import Expander
from features.files import Source
from features.hashing import CONSTANT_HASH
from features.kernels import Array
from features.names import Namer
from features.objects import Examples
from features.outputs import is_stream
from features.recipe import WILDCARD, Recipe
from features.tables.schema import Schema
from learners.datasets.inputs import Inputs
from learners.datasets.labels import plain
from learners.estimators.naming import SeenNames
from learners.linear.data import Data, InFile, InMemory
from learners.linear.settings import MAX_BITS, Settings
from learners.model import Model
from learners.model_file import StoredModel
from learners.training.passes import PassRecord

_FEWEST_PASSES, _MOST_PASSES, _UPDATES_WANTED = 5, 500, 50_000
_FEATURES_AFFORDED = 20_000_000
_MOST_DEFAULT_BITS = 24
_MAPPINGS = ("class_weight", "bins")


@dataclass(kw_only=True, eq=False)
class Estimator(Model):
    """A model of hashed features. Subclasses get the text of `_manual` added to their own."""

    _manual: ClassVar[str] = """
    X is an array, a sparse matrix, a data frame, a list of dicts, of token lists or of lines of VW
    text, or the path of a file. VW text carries its own labels.

    Parameters, all keywords:

    passes: by default one over a file that streams, and in memory as many as suit the data.
    shuffle, seed: whether and how data in memory is shuffled for each pass.
    bits: the size of the hash; by default one that suits the data.
    interactions: namespaces to cross, as in ``[("user", "item")]``, or VW's ``["ui"]``.
    ngrams, skips: the longest n-gram to add, and how many words it may skip. A column of
        text has bigrams by default.
    constant: whether to add a constant feature.
    """

    passes: int | None = None
    shuffle: bool = True
    seed: int = 0
    bits: int | None = None
    interactions: Sequence[str | Sequence[str]] = ()
    ngrams: int | None = None
    skips: int = 0
    constant: bool = True

    #: Whether an example is a group of candidates.
    _is_grouped: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self._settings: Settings | None = None
        self._columns: int | list[str] | None = None
        self._names = SeenNames()
        self._history: list[PassRecord] = []

    def __init_subclass__(cls) -> None:
        manuals = filter(None, (vars(it).get("_manual") for it in reversed(cls.__mro__)))
        own = inspect.cleandoc(cls.__doc__ or "")
        cls.__doc__ = "\n".join([own, "", *map(inspect.cleandoc, manuals)])

    @property
    def is_fitted(self) -> bool:
        return self._settings is not None

    @is_fitted.setter
    def is_fitted(self, _value: bool) -> None:
        """It follows from the settings: scikit-learn lets `fit` add no such public attribute."""

    @property
    def history_(self) -> list[PassRecord]:
        """The losses of each pass."""
        return self._history

    def set_params(self, **parameters: Any) -> Self:
        """Change parameters, for the next `fit`."""
        if unknown := parameters.keys() - self.get_params().keys():
            raise TypeError(f"{type(self).__name__} has no parameter '{min(unknown)}'")
        vars(self).update(parameters)
        return self

    @property
    def settings_(self) -> Settings:
        """All that the fitted model uses, with the defaults filled in."""
        self.require_fitted()
        assert self._settings
        return self._settings

    def _seed(self) -> int:
        return self.seed

    def _recipe(self, inputs: Inputs) -> Recipe:
        """Return the recipe. In a table, only the columns that hold words get n-grams."""
        if not (encoder := inputs.encoder):
            ngrams = 1 if self.ngrams is None else self.ngrams
            return self._recipe_of(inputs, self.interactions, ngrams, self.skips)
        is_list = not isinstance(self.interactions, str)  # Or else the recipe refuses them.
        interactions = encoder.spelled_out(self.interactions) if is_list else self.interactions
        recipe = self._recipe_of(inputs, interactions, 1, 0)
        return encoder.with_ngrams(recipe, self.ngrams, self.skips)

    def _recipe_of(self, inputs: Inputs, interactions: Any, ngrams: int, skips: int) -> Recipe:
        names = inputs.namespace_names()
        recipe = Recipe.of(interactions, ngrams, skips, self.constant, names)
        if names is not None and not inputs.is_partial:
            for name in sorted(set(recipe.whole_names) - names - {WILDCARD}):
                raise InputError(f"the interactions name '{name}', which is not a namespace of X")
            letters = {WILDCARD, " ", *(chr(Recipe().namespace_id(name)) for name in names)}
            for pattern in interactions:
                if isinstance(pattern, str) and not set(pattern) <= letters:
                    cause = f"the interaction '{pattern}' is not the first letters of namespaces"
                    raise InputError(f"{cause}: write whole names as [('user', 'item')]")
        cross_shared = not interactions and inputs.shares_features()
        return recipe._replace(cross_shared=cross_shared, hash_all=inputs.hashes_all())

    def _bits(self, settings: Settings, columns: Any) -> int:
        """A row for each column of a matrix; for hashed features, VW's size for each class."""
        if self.bits is not None:
            return plain(self.bits)
        recipe = settings.recipe
        is_crossed = recipe.interactions or recipe.ngrams or recipe.cross_shared
        if isinstance(columns, Schema):  # Memory follows the weights in use, so room is cheap.
            return min((24 if is_crossed else 22) + settings.class_bits, MAX_BITS)
        if isinstance(columns, int) and not is_crossed:
            apart = (bits for bits in range(1, 25) if CONSTANT_HASH % (1 << bits) >= columns)
            return next(apart, columns.bit_length()) + settings.class_bits
        wanted = (22 if is_crossed else 18) + settings.class_bits
        return min(wanted, max(_MOST_DEFAULT_BITS, settings.class_bits + 14))

    def _pass_count(self, data: Data, examples_per_update: int = 1) -> int:
        """By default one pass over a file, and over data in memory enough to converge."""
        if self.passes is not None:
            if not (isinstance(plain(self.passes), int) and self.passes >= 1):
                raise InputError(f"passes must be a whole number of 1 or more, not {self.passes!r}")
            return self.passes
        if not isinstance(data, InMemory):
            return 1
        updates = max(1, data.batch.group_count // examples_per_update)
        wanted = _UPDATES_WANTED if examples_per_update == 1 else _UPDATES_WANTED // 10
        affordable = _FEATURES_AFFORDED // max(1, len(data.batch.hashes))  # For a few long rows.
        return max(_FEWEST_PASSES, min(_MOST_PASSES, wanted // updates, affordable))

    def _data(
        self,
        inputs: Inputs,
        examples: Examples | None,
        holdout_period: int = 0,
        rereads: bool = True,
        must_shuffle: bool = False,
    ) -> Data:
        """What to train on. `partial_fit` keeps the order that it is given."""
        if examples is None:
            return InFile(inputs.source(is_last_read=not rereads))
        if examples.batch.group_count == 0:
            raise InputError("there are no examples to learn from")
        is_shuffled = must_shuffle or (self.shuffle and not inputs.is_partial)
        return InMemory(
            examples.batch, self._seed() if is_shuffled else None, holdout_period, []
        ).numbered()

    def _remember_names(self, inputs: Inputs, examples: Examples | None) -> None:
        if inputs.encoder and inputs.encoder.schema.is_all_numbers():
            return  # The schema has all the names.
        if examples or not is_stream(inputs.X):
            self._names.add(examples or os.path.abspath(inputs.X), self.settings_)

    def _test_examples(self, X: Any, shared: Any = None) -> Examples | None:
        return Inputs(X, shared, self._is_grouped).examples(self.settings_, False, self._columns)

    def _test_data(self, X: Any, shared: Any = None) -> Data:
        examples = self._test_examples(X, shared)
        return InFile(Source(os.fspath(X))) if examples is None else InMemory(examples.batch)

    def _weights(self, slots: Array, label: Any) -> Array:
        """The weights of some slots for a label; for every class if that is None."""
        raise NotImplementedError

    def _class_suffixes(self, label: Any) -> list[str]:
        return [""]

    def _explain(self, X: Any, shared: Any, label: Any) -> list[list[tuple[str, float]]]:
        """For each row of one example: each feature's part in its score, the largest first."""
        settings, examples = self.settings_, self._test_examples(X, shared)
        if examples is None or examples.batch.group_count != 1:
            raise InputError("explain takes one example")
        namer = Namer(settings.recipe, examples.batch, examples.name_of)
        (piece,) = Expander(settings.recipe).pieces(examples.batch)
        rows = piece.hashes % (1 << settings.slot_bits)
        parts = (self._weights(rows, label)[:, 0] * piece.values).tolist()
        explanations = []
        for row in np.flatnonzero(~piece.labels["is_shared"]).tolist():
            totals: dict[str, float] = {}
            for origin, part in zip(namer.origins(row), parts[piece.row_offsets[row] :]):
                name = namer.describe(origin)
                totals[name] = totals.get(name, 0) + part
            explanations.append(sorted(totals.items(), key=lambda item: -abs(item[1])))
        return explanations

    def top_features(
        self, count: int = 10, X: Any = None, *, shared: Any = None, label: Any = None
    ) -> list[tuple[str, float]]:
        """The names and weights of the features with the largest weights, of either sign.

        Names come from the training data. A saved model holds none, so give it examples as ``X``.
        With several classes, a name ends in its class, unless ``label`` picks one.
        """
        settings, seen = self.settings_, self._names
        if X is not None:
            seen = SeenNames()
            seen.add(self._test_examples(X, shared) or X, settings)
        elif isinstance(self._columns, int):
            seen = seen or SeenNames.of_columns(self._columns, settings)
        elif not seen:
            cause = "a saved model, or one fitted on a stream, holds no names"
            raise InputError(f"{cause}: give top_features some examples as X")
        names = seen.by_row(settings)
        weights = self._weights(np.array(list(names), int), label)
        suffixes = self._class_suffixes(label)
        strongest = np.argsort(-np.abs(weights), axis=None, kind="stable")[:count]
        listed = list(names.values())
        return [
            (listed[row] + suffixes[position], float(weights[row, position]))
            for row, position in zip(*np.unravel_index(strongest, weights.shape))
        ]

    def _learned(self) -> dict[str, Any]:
        """What is stored besides the weights and the parameters. It holds no feature names."""
        return {"columns": self._columns, "history": self._history}

    def _with_estimator(self, stored: StoredModel) -> StoredModel:
        kind = next(it for it in type(self).__mro__ if it.__module__.startswith(__package__))
        names = inspect.signature(kind).parameters
        parameters = {name: it for name in names if not callable(it := getattr(self, name))}
        for name in _MAPPINGS:  # JSON would make strings of their keys.
            if isinstance(parameters.get(name), Mapping):
                parameters[name] = {"pairs": [*parameters[name].items()]}
        own = {"class": kind.__name__, "parameters": parameters, **self._learned()}
        return stored._replace(settings={**stored.settings, "estimator": own})

    def to_stored(self) -> StoredModel:
        stored = super().to_stored()
        try:
            settings = json.loads(json.dumps(stored.settings, default=_listed))
        except AttributeError:
            cause = "a model file holds only labels that are numbers, strings or tuples of them"
            raise InputError(f"{cause}: pickle this estimator instead") from None
        return stored._replace(settings=settings)

    @classmethod
    def _parameters(cls, stored: StoredModel) -> dict[str, Any]:
        own = stored.settings["estimator"]
        if own["class"] not in [it.__name__ for it in cls.__mro__]:
            raise InputError(f"this is a {own['class']}, where a {cls.__name__} is needed")
        parameters = dict(own["parameters"])
        for name in (it for it in _MAPPINGS if isinstance(parameters.get(it), dict)):
            parameters[name] = {hashable(key): it for key, it in parameters[name]["pairs"]}
        return parameters

    def _restore(self, stored: StoredModel) -> None:
        learned = stored.settings.get("estimator", {})
        self._columns = learned.get("columns")
        self._history = [PassRecord(*record) for record in learned.get("history", ())]


def _listed(values: Any) -> Any:
    return list(values) if isinstance(values, (range, set)) else values.tolist()


def hashable(label: Any) -> Any:
    """A label that JSON has given back, with tuples for its lists."""
    return tuple(map(hashable, label)) if isinstance(label, list) else label
