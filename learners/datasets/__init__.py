"""This package turns what a caller gives `fit` into labelled batches."""
