"""This package reranks n-best lists: it extracts features, trains, and chooses hypotheses."""
