"""How often target-side text has a form in a context, as a fact about each option."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from features.errors import InputError
from features.kernels import Array
from smt.paradigms.choices import Choices
from smt.paradigms.templates import combined, slots_of

_MOST_BITS = 26
#: A count's level rises by one as it doubles.
_LEVELS = np.array([count.bit_length() for count in range(256)], np.int32)


class Counts:
    """A hashed table of counts up to 255. ``contexts`` names the templates that are counted."""

    def __init__(self, contexts: Mapping[str, str], table: Array) -> None:
        if table.dtype != np.uint8 or table.ndim != 1 or len(table).bit_count() != 1:
            raise InputError("the model's counts are malformed")
        self.contexts, self.table = contexts, table

    @classmethod
    def empty(cls, contexts: Mapping[str, str], tokens: int) -> Counts:
        bits = min(_MOST_BITS, (1024 + tokens * len(contexts)).bit_length())
        return cls(contexts, np.zeros(1 << bits, np.uint8))

    def add(self, choices: Choices) -> None:
        """Count the written form at each position."""
        tokens, positions = choices.tokens, choices.positions
        forms = tokens.symbols.hashes[tokens.read("written", positions)]
        slots = [self._slots(context, forms) for context in self._contexts(choices)]
        distinct, counts = np.unique(np.concatenate(slots), return_counts=True)
        self.table[distinct] = np.minimum(self.table[distinct] + counts, 255)

    def describe(self, choices: Choices, is_written: Array) -> None:
        """Give each option its level in each context, and the written form's level there."""
        forms = choices.tokens.symbols.hashes[choices.option_facts["form"]]
        for name, context in zip(self.contexts, self._contexts(choices)):
            levels = _LEVELS[self.table[self._slots(choices.per_option(context), forms)]]
            written = np.maximum.reduceat(levels * is_written, choices.option_offsets[:-1])
            choices.option_facts[name] = levels
            choices.option_facts[f"written_{name}"] = choices.per_option(written)

    def _contexts(self, choices: Choices) -> Array:
        return choices.tokens.hashed(list(self.contexts.values()), choices.positions).T

    def _slots(self, contexts: Array, forms: Array) -> Array:
        return slots_of(combined(contexts, forms), len(self.table))
