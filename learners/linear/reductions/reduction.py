"""How a reduction describes itself to Python."""

from __future__ import annotations

from features.kernels import Array
from learners.linear.printing import Lines
from learners.linear.results import Span
from learners.linear.settings import Settings


class Reduction:
    """A reduction under some settings."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def detail_count(self) -> int:
        """The numbers that `BaseLearner.describe` gives."""
        return 0

    def lines(self, output: str, span: Span, labels: Array) -> Lines | None:
        """What VW writes for a task with one score, if that is not the usual."""
        return None
