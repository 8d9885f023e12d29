"""Releases trained these models on a few toy sentences, and made these predictions."""

import json
from pathlib import Path

import pytest

from smt import PostEditor

pytestmark = pytest.mark.shipped
FOLDER = Path(__file__).parent / "formats"
RECORDED = json.loads((FOLDER / "predictions-1.json").read_text(encoding="utf-8"))


def assert_changes_as_recorded(editor, then):
    changes = editor.explain(then["lists"], then["sources"])
    assert [[change.line, change.word, change.after, change.confidence] for change in changes] == [
        [*place, pytest.approx(confidence, abs=1e-3)] for *place, confidence in then["changes"]
    ]


def test_the_post_editor_predicts_as_it_did(tmp_path):
    released = PostEditor.load(FOLDER / "posteditor-1.model.xz")
    released.save(tmp_path / "model")
    stored = released.to_stored()
    settings = {name: value for name, value in stored.settings.items() if name != "trust"}
    second_version = PostEditor.from_stored(stored._replace(settings=settings | {"version": 2}))
    for editor in (released, second_version, PostEditor.load(tmp_path / "model")):
        assert not editor.judges_input_
        assert_changes_as_recorded(editor, RECORDED)


def test_the_post_editor_that_judges_its_input_predicts_as_it_did():
    editor = PostEditor.load(FOLDER / "posteditor-2.model.xz")
    assert editor.judges_input_
    then = json.loads((FOLDER / "predictions-2.json").read_text(encoding="utf-8"))
    assert_changes_as_recorded(editor, then["posteditor"])
