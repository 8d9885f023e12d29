"""This module fills in a report's template. Users' text is escaped, so it stays text."""

from __future__ import annotations

import importlib.resources
import importlib.util
from typing import Any

from features.errors import InputError
from features.files import FilePath
from features.outputs import atomic_output


def has_libraries() -> bool:
    return all(map(importlib.util.find_spec, ("jinja2", "matplotlib")))


def require_libraries() -> None:
    """Raise if the report's libraries are missing. Call this first, so that no work is lost."""
    if not has_libraries():
        raise InputError("a report needs matplotlib and jinja2: install Leveret's 'report' extra")


def rendered(package: str, template: str, **values: Any) -> str:
    """Return the page that a package's template makes of the values. It may extend base.html."""
    import jinja2

    def text_of(package: str, name: str) -> str:
        return importlib.resources.files(package).joinpath(name).read_text("utf-8")

    loader = jinja2.DictLoader({"base.html": text_of(__package__, "base.html")})
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.from_string(text_of(package, template)).render(values)


def write_page(path: FilePath, page: str) -> None:
    """Write a page to ``path``. A failure leaves any older file whole."""
    with atomic_output(path) as file:
        file.write(page.encode(errors="replace"))
