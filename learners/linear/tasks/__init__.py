"""VW's reductions. To add one, write a file that sets ``TASK`` to a `Task`, and list it here."""

from typing import NamedTuple


class Listing(NamedTuple):
    """What the command must know of a task before it imports anything heavy."""

    flag: str = ""
    help: str = ""
    modes: tuple[str, ...] = ()  # The flag takes one of these; without any, a number of classes.

    @property
    def has_classes(self) -> bool:
        return bool(self.flag and not self.modes)


#: By name, which is also the file's.
TASKS = {
    "scalar": Listing(),
    "oaa": Listing("oaa", "K classes, one against all"),
    "csoaa": Listing("csoaa", "K classes with costs"),
    "ldf": Listing(
        "csoaa_ldf",
        "candidates with costs: regress (m) or classify (mc)",
        ("m", "mc", "multiline", "multiline-classifier"),
    ),
}
