"""Batches to weights to predictions."""
