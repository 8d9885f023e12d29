"""Long runs on real data, where rounding has time to grow."""

import numpy as np
import pytest

from bench.suites.linear import REAL
from features.files import open_input
from tests.learners.tools import numbers_in, ours, vw


@pytest.mark.parametrize("name", REAL)
def test_predictions_are_as_close_to_vws_as_its_own_after_a_nudge(shared_data, here, name):
    for part in ("train", "test"):
        with open_input(next((shared_data / "vw-bench").glob(f"{name}.{part}.*"))) as file:
            (here / part).write_bytes(file.read())
    scores, losses, flags = [], [], REAL[name][1]
    loss_flag = "--loss_function logistic" * ("logistic" in flags)
    for program, nudge in ((ours, ""), (vw, ""), (vw, "--initial_weight 1e-8")):
        program(f"-d train {flags} {nudge} -f model")
        report = program(f"-d test -t -i model {loss_flag} -r scores")
        losses.append(
            float(getattr(report, "stderr", report).split("average loss = ")[1].split()[0])
        )
        scores.append(numbers_in((here / "scores").read_text()))
    ours_off, nudged_off = (np.abs(scores[at] - scores[1]).max() for at in (0, 2))
    print(f"{name}: ours {ours_off:.1e} from VW, nudged {nudged_off:.1e}; test losses {losses}")
    assert ours_off <= max(1e-4, 10 * nudged_off)
    assert losses[0] == pytest.approx(losses[1], abs=max(2e-4, 3 * abs(losses[2] - losses[1])))
