"""Reads Vowpal Wabbit's text format."""
