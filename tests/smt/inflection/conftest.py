import pytest

pytest.importorskip("morfeusz2")

from smt import Inflector


@pytest.fixture(scope="session")
def inflector(toy_corpus):
    return Inflector(epochs=4).fit(toy_corpus)
