"""This module holds a report's content, apart from its layout."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from typing import NamedTuple


class SystemScore(NamedTuple):
    """A `SystemScore` is one system's row in a `Comparison`.

    >>> SystemScore("decoder", 27.4, interval=(26.9, 27.9)).is_yardstick
    False
    """

    name: str
    score: float
    interval: tuple[float, float] | None = None  # Drawn around the score in the chart.
    cells: Sequence[str] = ()  # Under the report's `columns`.
    is_yardstick: bool = False  # A baseline or a ceiling, not a system under test.
    curve: Sequence[float] = ()  # The score on dev before training, then after each epoch.


class Difference(NamedTuple):
    """A `Difference` holds a sentence before and after a system changed it.

    >>> list(Difference("a b c", "a d c").marked(1))
    [('a', False), ('d', True), ('c', False)]
    """

    before: str
    after: str
    source: str = ""
    reference: str = ""
    remark: str = ""

    def marked(self, side: int) -> Iterator[tuple[str, bool]]:
        """Split one sentence into changed and unchanged phrases, and yield (text, is_changed).

        ``side`` is 0 for the sentence ``before``, and 1 for the sentence ``after``.
        """
        sides = (self.before.split(), self.after.split())
        for action, *bounds in difflib.SequenceMatcher(None, *sides, False).get_opcodes():
            if words := sides[side][bounds[2 * side] : bounds[2 * side + 1]]:
                yield " ".join(words), action != "equal"


class Comparison(NamedTuple):
    """A `Comparison` holds a whole report. Sections without content are left out of the page.

    >>> print(Comparison("Title", "BLEU", [SystemScore("decoder", 27.4)]).table())
    | System  |  BLEU |
    | ------- | ----: |
    | decoder | 27.40 |
    """

    title: str
    metric: str
    rows: Sequence[SystemScore]
    columns: Sequence[str] = ()
    notes: Sequence[str] = ()
    subject: str = ""  # The row that the features and the changes belong to.
    features: Sequence[tuple[str, float]] = ()  # Names and weights.
    changes: Sequence[Difference] = ()
    baseline: int = 0  # The row that gains are measured from.

    def cells(self) -> list[list[str]]:
        """Return the rows of the table, headings first."""
        body = ([row.name, f"{row.score:.2f}", *row.cells] for row in self.rows)
        return [["System", self.metric, *self.columns], *body]

    def table(self) -> str:
        """Return the table as aligned Markdown."""
        cells = self.cells()
        widths = [max(3, *map(len, column)) for column in zip(*cells)]
        cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
        aligned = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells)
        return "\n".join(f"| {' | '.join(row)} |" for row in aligned)
