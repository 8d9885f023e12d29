"""This package turns text, tables and Python objects into batches of hashed sparse features."""

from features.lazy import lazy_exports

_HOMES = {
    "Batch": "batch",
    "FeatureHasher": "objects",
    "InputError": "errors",
    "Recipe": "recipe",
    "read_vw": "vw.reader",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
