import pytest

pytest.importorskip("morfeusz2")

from bench.suites.inflection import generated_corpus, generated_lists
from smt import Inflector, PostEditor, Tagger


@pytest.fixture(scope="session")
def toy_corpus():
    return generated_corpus(800, 0)


@pytest.fixture(scope="session")
def inflector(toy_corpus):
    return Inflector().fit(toy_corpus)


@pytest.fixture(scope="session")
def polish_tagger(toy_corpus):
    return Tagger("pl", epochs=2).fit(toy_corpus)


@pytest.fixture(scope="session")
def editor(polish_tagger):
    """Trained without a source, so it takes plain text."""
    lists, references, _ = generated_lists(400, 1)
    return PostEditor(polish_tagger).fit(lists, references, mono=generated_lists(1500, 2)[1])


@pytest.fixture(scope="session")
def source_editor(polish_tagger):
    return PostEditor(polish_tagger).fit(*generated_lists(600, 1))
