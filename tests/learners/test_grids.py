"""Groups whose candidates repeat one another's features are learned as grids, with VW's results."""

import numpy as np
import pytest

from features import Recipe
from features.grids import is_grid
from features.objects import from_lines
from learners import LDFClassifier
from learners.linear.data import InMemory, grammar_for
from learners.linear.model import LinearModel
from learners.linear.runner import Runner
from learners.linear.settings import Settings
from tests.learners.tools import assert_same_text, ours, vw


def groups(seed, count=60, odd=0.1):
    """Some groups are `odd`: with a number, a namespace on both sides, or no label."""
    rng, lines = np.random.default_rng(seed), []

    def words(vocabulary, most):
        return " ".join(f"w{number}" for number in rng.integers(vocabulary, size=most))

    for _ in range(count):
        number, both, is_unlabeled = (rng.random(3) < odd).tolist()
        lines.append(f"shared |s {words(400, rng.integers(12, 50))} |u {words(50, 14)}")
        for action in range(1, rng.integers(2, 14)):
            cost = "" if is_unlabeled else f":{rng.integers(4) / 2}"
            extra = " x:0.5" * number + " |s both" * both
            lines.append(f"{action}{cost} |t {words(7, rng.integers(5))} |w id{action}{extra}")
        lines.append("")
    return "\n".join(lines) + "\n"


@pytest.mark.shipped
@pytest.mark.parametrize(
    "flags",
    [
        "mc -q st",
        "m -q ts -q ut -b 22",
        "mc -q st -b 11",
        "mc -q st -q tw -q su -q ss --noconstant",
        "m -q :: --ngram s2 -l 0.1",
        "m -q st --cubic stw -l 0.1",
        "mc -q st --l2 1e-4 --l1 1e-6",
        "mc -q st --loss_function logistic --passes 3 -c -k --holdout_off",
        "m -q st --adaptive --power_t 0.4 -l 0.02",
        "mc -q st --ignore_linear s",
        "m -q st -q st --leave_duplicate_interactions -l 0.1",
    ],
)
@pytest.mark.parametrize("odd", [0, 0.1])
def test_grids_give_vws_scores(here, flags, odd):
    (here / "train").write_text(groups(0, odd=odd))
    (here / "test").write_text(groups(1, 20, odd))
    forgotten = "--leave_duplicate_interactions" * ("duplicate" in flags)  # By VW's model file.
    for name, program in (("ours", ours), ("vw", vw)):
        program(f"-d train --csoaa_ldf {flags} -r {name}.train -f {name}.model")
        program(f"-d test -t -i {name}.model -r {name}.test {forgotten}")
    for part in ("train", "test"):
        assert_same_text(*((here / f"{name}.{part}").read_text() for name in ("ours", "vw")), 5e-4)


def test_pending_shrinkage_is_applied_within_a_long_group(here):
    shared = "shared |s " + " ".join(f"w{number}" for number in range(30))
    group = [shared, *(f"{at}:{at % 3} |t c{at % 5} n{at % 7}" for at in range(1, 3000)), "\n"]
    (here / "data").write_text("\n".join(group) * 3)
    for name, program in (("ours", ours), ("vw", vw)):
        program(f"-d data --csoaa_ldf m -q st --l2 0.5 -r {name}")
    assert_same_text((here / "ours").read_text(), (here / "vw").read_text())


@pytest.mark.parametrize("interactions", [("st",), ("ts", "tw", "uu", "ut")])
def test_a_grids_rows_have_the_features_of_ordinary_rows(interactions):
    settings = Settings(task="ldf", recipe=Recipe(interactions=interactions))
    lines = groups(2, 400).splitlines()
    data = InMemory(from_lines(lines, settings.recipe, grammar_for(settings, True)).batch)
    found, grid_count = {}, 0
    for makes_grids in (True, False):
        indexers, rows = Runner(LinearModel(settings)).indexers, found.setdefault(makes_grids, [])
        indexers.makes_grids = makes_grids
        for batch, _, lookup, *_ in data.indexed(indexers):
            for row in np.flatnonzero(~batch.labels["is_shared"]):
                start, end = batch.row_offsets[row : row + 2]
                spans = [(0, end - start)]
                if is_grid(lookup.grids, row, row + 1):
                    columns = lookup.grids.columns[slice(*lookup.grids.offsets[row : row + 2])]
                    spans, grid_count = columns[["start", "size"]].tolist(), grid_count + 1
                cells = [batch.hashes[start + at : start + at + size] for at, size in spans]
                rows.append(sorted(np.concatenate(cells).tolist()))
    assert found[True] == found[False]
    assert len(found[True]) / 2 < grid_count < len(found[True])


def test_the_result_depends_on_neither_threads_nor_the_cache(here):
    (here / "data").write_text(groups(3, 300) * 10)
    flags = "data --csoaa_ldf mc -q st -b 20 --passes 2"
    reports = [
        ours(f"{flags} {choice} -r {at}")
        for at, choice in enumerate(["--threads 1", "--threads 3", "--pass_memory 0"])
    ]
    assert (here / "0").read_text() == (here / "1").read_text() == (here / "2").read_text()
    without_grids = ours(f"{flags} -f model --invert_hash names")
    counts = {report.partition("total feature number")[2].split()[1] for report in reports}
    assert len(counts) == 1 and f"total feature number = {counts.pop()}\n" in without_grids


def test_objects_with_shared_features_learn_as_their_text_does():
    rng = np.random.default_rng(0)
    shared = [[f"w{word}" for word in rng.choice(99, 30, replace=False)] for _ in range(50)]
    candidates = [[[f"c{at % 3}", f"n{at % 2}"] for at in range(6)]] * 50
    costs = rng.integers(2, size=(50, 6)).tolist()
    lines = [
        [f"shared |s {' '.join(words)}"]
        + [f"{at}:{cost} |t {' '.join(candidates[0][at])}" for at, cost in enumerate(group_costs)]
        for words, group_costs in zip(shared, costs)
    ]
    of_text = LDFClassifier(interactions=["st"], passes=2, shuffle=False, bits=24).fit(lines)
    groups_, shared = (
        [[{"t": row} for row in group] for group in candidates],
        [{"s": s} for s in shared],
    )
    of_objects = LDFClassifier(passes=2, shuffle=False, bits=24).fit(groups_, costs, shared=shared)
    assert of_objects.predict(groups_, shared=shared).tolist() == of_text.predict(lines).tolist()
