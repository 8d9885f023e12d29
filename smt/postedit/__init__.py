"""This package repairs the inflection of translations."""

from smt.postedit.posteditor import PostEditor

__all__ = ["PostEditor"]
