"""How many forms are right, and in which categories the wrong ones err."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from smt.morphology import parse_tag

ERROR_CATEGORIES = ("case", "number", "gender", "person")
OTHER, UNREACHABLE = "other", "not in the dictionary"


class FormAccuracy(NamedTuple):
    """Forms are compared ignoring letter case. An *ambiguous* token has several to choose from."""

    tokens: int
    correct: int
    ambiguous: int
    correct_ambiguous: int
    errors: dict[str, int]  # One wrong form may err in several categories.

    @property
    def accuracy(self) -> float:
        return 100 * self.correct / max(1, self.tokens)

    @property
    def ambiguous_accuracy(self) -> float:
        return 100 * self.correct_ambiguous / max(1, self.ambiguous)

    def __str__(self) -> str:
        wrong = self.tokens - self.correct
        return "\n".join(
            [
                f"accuracy   {self.accuracy:6.2f}  of {self.tokens} tokens",
                f"ambiguous  {self.ambiguous_accuracy:6.2f}  of {self.ambiguous} tokens",
                f"errors     {wrong:6}  (one may be in several categories)",
                *(
                    f"  {name:21} {count:7} {count / max(1, wrong):6.1%}"
                    for name, count in self.errors.items()
                ),
            ]
        )


def count_errors(tag_pairs: Iterable[tuple[str, str]], unreachable: int) -> dict[str, int]:
    """Sort wrong forms by the gold tag and the chosen one.

    >>> count_errors([("subst:sg:acc:f", "subst:pl:gen:f")], 0)["number"]
    1
    """
    errors = dict.fromkeys((*ERROR_CATEGORIES, OTHER), 0)
    for tags, count in Counter(tag_pairs).items():
        gold, chosen = (parse_tag(tag)._asdict() for tag in tags)
        differing = [name for name in ERROR_CATEGORIES if gold[name] not in ("", chosen[name])]
        for name in differing or [OTHER]:
            errors[name] += count
    return {**errors, UNREACHABLE: unreachable}
