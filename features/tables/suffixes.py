"""This module tells a table from VW text by its path and first line, with no heavy imports."""

from __future__ import annotations

import codecs
import os
import re

from features.errors import FilePath
from features.files import open_input

_TABLE_NAME = re.compile(r"(?i)\.(csv|tsv|parquet|pq)(\.(gz|bz2|xz|zst))?$")
_VW_LINE = re.compile(rb"([-+.\d][-+.,:\de]*( [^|,;\t\n]*)?|[^|,;\t\n]* )?\|")
#: Text for a table's model must name a column as a namespace, or give a number after a colon.
_NAMES_A_FEATURE = re.compile(rb"[^\n]*(\|[^\s|]+ [^\s|]|:)")


def names_a_table(path: FilePath, is_expected: bool = False) -> bool:
    """Return whether a path has a table's suffix, such as .csv, and does not hold VW text.

    With ``is_expected``, the caller expects a table, so a folder or a file of any name counts too.
    """
    has_suffix = bool(_TABLE_NAME.search(os.fspath(path)))
    if not os.path.isfile(path):
        return has_suffix or (is_expected and os.path.isdir(path))
    if not (has_suffix or is_expected):
        return False
    with open_input(path) as file:
        head = file.peek().removeprefix(codecs.BOM_UTF8).lstrip()
    if head.startswith(b"PAR1") or not head:
        return has_suffix or bool(head)
    return not (_VW_LINE.match(head) and (not is_expected or _NAMES_A_FEATURE.match(head)))
