"""Tells a table from VW text by its path and its first line. It imports nothing heavy."""

from __future__ import annotations

import os
import re

from features.errors import FilePath
from features.files import open_input

_TABLE_NAME = re.compile(r"(?i)\.(csv|tsv|parquet|pq)(\.(gz|bz2|xz|zst))?$")
_VW_LINE = re.compile(rb"([-+.\d][^|\n]*|[^|,;\t\n]* )?\|")


def names_a_table(path: FilePath, whatever_its_name: bool = False) -> bool:
    """Return whether a path is a folder, or is named like a table and does not hold VW text.

    Where a table is expected, a file counts as one ``whatever_its_name``, if it has no bar.
    """
    has_suffix = bool(_TABLE_NAME.search(os.fspath(path)))
    if not os.path.isfile(path):
        return has_suffix or (whatever_its_name and os.path.isdir(path))
    if not (has_suffix or whatever_its_name):
        return False
    with open_input(path) as file:
        head = file.peek()
    if has_suffix:
        return not _VW_LINE.match(head)
    return head.startswith(b"PAR1") or (bool(head.strip()) and b"|" not in head)
