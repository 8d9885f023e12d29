"""What both models do when they are loaded."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from features.errors import InputError
from features.files import FilePath


@contextlib.contextmanager
def malformed_as_input_error(path: FilePath) -> Iterator[None]:
    """A model that passes its checksum may still hold settings that this release cannot use."""
    try:
        yield
    except InputError as error:
        raise InputError(error.cause, path) from None
    except (ValueError, TypeError, KeyError, AttributeError, IndexError) as error:
        raise InputError(
            f"the model is malformed, or newer than Leveret: {error!r}", path
        ) from None
