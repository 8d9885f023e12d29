"""This package has the learners that choose among candidates: rankers and searches."""
