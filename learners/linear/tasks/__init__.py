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


_LDF_MODES = ("m", "mc", "multiline", "multiline-classifier")
#: By name, which is also the file's.
TASKS = {
    "scalar": Listing(),
    "oaa": Listing("oaa", "K classes, one against all"),
    "csoaa": Listing("csoaa", "K classes with costs"),
    "ect": Listing("ect", "K classes in a tournament, in time log K"),
    "multilabel": Listing("multilabel_oaa", "any number of the labels 0 to K-1"),
    "ldf": Listing("csoaa_ldf", "candidates with costs: regress (m) or classify (mc)", _LDF_MODES),
    "wap": Listing("wap_ldf", "candidates with costs: compare all pairs", _LDF_MODES),
}
