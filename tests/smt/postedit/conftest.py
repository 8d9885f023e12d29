import pytest

pytest.importorskip("morfeusz2")

from bench.suites.inflection import generated_lists
from smt import PostEditor


@pytest.fixture(scope="session")
def source_editor(polish_tagger):
    return PostEditor(polish_tagger).fit(*generated_lists(600, 1))
