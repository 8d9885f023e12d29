"""Models that release 0.4.0 wrote, from tiny made-up data, must predict what they did then.

``formats/predictions-2.json`` has that release's answers. Never write these files again: a later
format gets files of its own.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import learners
from tests.learners.tools import assert_same_text

FORMATS = Path(__file__).parent / "formats"
RELEASED = json.loads((FORMATS / "predictions-2.json").read_text("utf-8"))


def rows_for(name):
    """Most models share rows that have every kind of column."""
    if name != "table-types":
        return RELEASED[name].get("rows", RELEASED["table"]["rows"])
    days = np.array(["2024-01-01", "2024-01-02", "2024-01-03"] * 4, "datetime64[us]")
    return pd.DataFrame(
        {
            "day": days,
            "dose": np.float32([0.1, 0.7] * 6),
            "month": pd.period_range("2020-01", periods=12, freq="M"),
            "group": pd.cut(np.arange(1, 13), [0, 5, 20]),
        }
    )


@pytest.mark.parametrize("name", [name for name in RELEASED if "predictions" in RELEASED[name]])
def test_an_estimator_predicts_as_it_did_also_when_saved_again(name, tmp_path):
    then, rows = RELEASED[name], rows_for(name)
    released = learners.load(FORMATS / f"{name}-2.model.xz")
    released.save(tmp_path / "model")
    for model in (released, learners.load(tmp_path / "model")):
        if "scores" in then:
            assert list(model.predict(rows)) == then["predictions"]
            np.testing.assert_allclose(model.decision_function(rows), then["scores"], atol=1e-4)
        else:
            np.testing.assert_allclose(model.predict(rows), then["predictions"], atol=1e-3)


def test_a_released_model_of_a_table_goes_on_learning():
    model = learners.load(FORMATS / "table-regression-2.model.xz")
    rows = [row | {"price": 400} for row in rows_for("table-regression")]
    before = model.predict(rows)
    assert (before < model.partial_fit(rows, "price").predict(rows)).all()


@pytest.mark.parametrize("name", [name for name in RELEASED if "output" in RELEASED[name]])
def test_the_command_predicts_as_it_did(name, here, leveret):
    then = RELEASED[name]
    (here / then["name"]).write_text(then["data"], "utf-8")
    model = FORMATS / f"{name}-2.model.xz"
    output = leveret(then["name"], "-t", "-i", model, *then["flags"].split()).stdout
    assert_same_text(output, then["output"])
