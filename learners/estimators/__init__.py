"""This package holds the estimators, which are the learners as Python classes."""
