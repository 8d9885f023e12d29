"""Learners that choose among candidates: rankers and searches."""
