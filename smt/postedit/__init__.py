"""Repairing the inflection of translations."""
