"""Language codes as users write them."""

from __future__ import annotations


def language_code(lang: str | None) -> str | None:
    """The language alone, in lower case: ``pl`` for ``PL`` or ``pl_PL``."""
    return lang and lang.lower().replace("_", "-").partition("-")[0]
