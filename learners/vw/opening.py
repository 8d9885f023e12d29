"""Opens a model file, whether it is ours or VW's."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from features.files import FilePath, open_bytes
from learners.linear.storage import check_stored
from learners.model_file import StoredModel, is_model, parse_model, refusing_malformed


def parse_any(content: Any, path: FilePath) -> StoredModel:
    """A model of ours, of any kind, or one of VW's."""
    if is_model(content):
        return parse_model(content, path)
    from learners.vw.binary import parse_vw_model

    with refusing_malformed(path):
        return parse_vw_model(content[:])


@contextlib.contextmanager
def open_linear(path: FilePath) -> Iterator[StoredModel]:
    """A linear model, to `restore` within the block."""
    with open_bytes(path) as content:
        stored = parse_any(content, path)
        with refusing_malformed(path):
            check_stored(stored)
        yield stored
