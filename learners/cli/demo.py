"""``python -m learners.cli.demo`` runs the command on a table that it generates itself."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

_COMMANDS = ("flats.csv --label price -f model", "new.csv -t -i model -p prices --metrics mae")
_REMARKS = {"a sunny balcony": 20, "a new kitchen": 10, "damp walls": -30, "a noisy street": -15}
_TOWNS = {"Gdansk": 30, "Lodz": 0, "Nowy Sacz": -20}


def _flats(count: int, seed: int) -> list[str]:
    """Return the CSV lines of flats whose prices follow from the other columns, plus noise."""
    random, lines = np.random.default_rng(seed), ["built,area,town,listed,remarks,price"]
    for _ in range(count):
        built, area = random.integers(1950, 2025), random.integers(25, 120)
        town, remarks = random.choice([*_TOWNS]), random.choice([*_REMARKS], 2, replace=False)
        listed = np.datetime64("2022-01-01") + (day := random.integers(1000))
        price = 4 * area + (built - 1950) + day / 20 + _TOWNS[town] + random.normal(0, 5)
        price += sum(map(_REMARKS.__getitem__, remarks))
        lines.append(f"{built},{area},{town},{listed},{' and '.join(remarks)},{price:.0f}")
    return lines


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, lines in (("new.csv", _flats(200, 1)), ("flats.csv", _flats(500, 0))):
            Path(folder, name).write_text("\n".join(lines))
        print("A synthetic table, flats.csv, starts:", *lines[:3], sep="\n  ")
        for command in _COMMANDS:
            print(f"\n$ leveret {command}", flush=True)
            subprocess.check_call([sys.executable, "-m", "learners", *command.split()], cwd=folder)
    print()


if __name__ == "__main__":
    main()
