"""Bytes and objects to hashed sparse batches."""
