"""Choosing the forms of words from their lemmas."""
