"""This package reads Vowpal Wabbit's text format and its caches."""
