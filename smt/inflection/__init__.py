"""This package chooses the forms of words from their lemmas."""

from smt.inflection.inflector import Inflector

__all__ = ["Inflector"]
