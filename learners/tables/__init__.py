"""The ``leveret`` command on tables."""
