import numpy as np
import pytest

from features.tables.unquoted import split_unquoted


@pytest.mark.parametrize("seed", range(10))
def test_cells_are_those_that_python_splits_off(seed):
    rng = np.random.default_rng(seed)
    for _ in range(30):
        width, count = rng.integers(2, 90), rng.integers(1, 30)
        lengths = rng.geometric(rng.choice([0.03, 0.3, 0.95]), (count, width)) - 1
        rows = [["".join(rng.choice([*"aż 1,"], size)) for size in row] for row in lengths]
        for _ in range(rng.integers(3)):  # A cell is lost, or moves to another row.
            cell = rows[rng.integers(count)].pop() if all(len(row) > 1 for row in rows) else ""
            rows[rng.integers(count)] += [cell] * rng.integers(2)
        text = "".join(";".join(row) + "\n" for row in rows)
        columns = split_unquoted(text.encode(), ";", count, width)
        if {*map(len, rows)} != {width}:
            assert columns is None
            continue
        for column, cells in zip(columns, zip(*rows), strict=True):
            column.validate(full=True)
            assert column.to_pylist() == [cell or None for cell in cells]
