"""Tells a table from VW text by its file's name. It imports nothing heavy."""

from __future__ import annotations

import os
import re

from features.errors import FilePath
from features.files import open_input


def names_a_table(path: FilePath) -> bool:
    """Whether it ends in .csv, .tsv or .parquet, maybe compressed, and does not hold VW text."""
    if not re.search(r"(?i)\.(csv|tsv|parquet|pq)(\.(gz|bz2|xz|zst))?$", os.fspath(path)):
        return False
    if not os.path.isfile(path):
        return True
    with open_input(path) as file:
        return not re.match(rb"([-+.\d][^|\n]*|[^|,;\t\n]* )?\|", file.peek())
