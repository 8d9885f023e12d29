"""Toy Polish, for the tests of both inflection and post-editing."""

import pytest

import smt


@pytest.fixture(scope="session")
def toy_corpus():
    from bench.suites.inflection import generated_corpus

    return generated_corpus(800, 0)


@pytest.fixture(scope="session")
def polish_tagger(toy_corpus):
    return smt.Tagger("pl", epochs=2).fit(toy_corpus)


@pytest.fixture(scope="session")
def editor(polish_tagger):
    """Trained without a source, so it takes plain text."""
    from bench.suites.inflection import generated_lists

    lists, references, _ = generated_lists(400, 1)
    return smt.PostEditor(polish_tagger).fit(lists, references, mono=generated_lists(1500, 2)[1])


@pytest.fixture(scope="module")
def toy_folder(tmp_path_factory, toy_corpus, polish_tagger, editor):
    from bench.suites.inflection import generated_corpus, generated_lists

    folder = tmp_path_factory.mktemp("toy")
    (folder / "train").write_text(toy_corpus.conllu())
    (folder / "test").write_text(generated_corpus(80, 5).conllu())
    for seed, stem in enumerate(["a", "b"]):
        for kind, lines in zip(["nbest", "ref", "src"], generated_lists(200, seed)):
            (folder / f"{stem}.{kind}").write_text("\n".join([*lines, ""]))
    polish_tagger.save(folder / "tagger")
    editor.save(folder / "editor")
    return folder
