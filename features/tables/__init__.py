"""This package turns tables into labelled batches. Start reading at `encoder.TableEncoder`.

A NumPy matrix needs no pyarrow, so the modules that use it are imported only where they are needed.
"""
