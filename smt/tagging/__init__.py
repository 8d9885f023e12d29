"""This package predicts tags, lemmas and chunks, from a corpus alone or with a dictionary."""

from typing import TYPE_CHECKING

from features.lazy import lazy_exports

if TYPE_CHECKING:
    from smt.tagging.model import BoundTagger, Tagged
    from smt.tagging.tagger import Tagger
    from smt.tagging.tagset import Tagset

__all__ = ["BoundTagger", "Tagged", "Tagger", "Tagset"]
_HOMES = {"BoundTagger": "model", "Tagged": "model", "Tagger": "tagger", "Tagset": "tagset"}
__getattr__ = lazy_exports(__name__, _HOMES)
