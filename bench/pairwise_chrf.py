"""Minimum Bayes risk by fastchrf, as a peer: each hypothesis' mean chrF against its whole list.

python -m bench.pairwise_chrf NBEST
"""

from __future__ import annotations

import itertools
import sys

from fastchrf import pairwise_chrf

_LISTS_AT_ONCE = 100


def main(path: str) -> None:
    with open(path, encoding="utf-8") as file:
        rows = (line.split("|||", 2) for line in file)
        groups = itertools.groupby(rows, lambda row: row[0])
        lists = ([row[1].strip() for row in own] for _, own in groups)
        while batch := list(itertools.islice(lists, _LISTS_AT_ONCE)):
            for hypotheses, scores in zip(batch, pairwise_chrf(batch, batch)):
                sums = list(map(sum, scores))
                print(hypotheses[sums.index(max(sums))])


if __name__ == "__main__":
    main(sys.argv[1])
