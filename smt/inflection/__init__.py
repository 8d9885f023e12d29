"""This package chooses the forms of words from their lemmas, and inflects whole phrases."""

from features.lazy import lazy_exports

_HOMES = {"Inflector": "inflector", "inflect": "phrases"}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
