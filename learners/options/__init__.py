"""This package declares every option once, in `table`, and reads them from flags or parameters.

It imports nothing heavy, so that ``--help`` is quick.
"""
