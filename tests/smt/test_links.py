import numpy as np

from smt.templates import Tokens


def test_links_are_those_of_a_naive_search():
    chance = np.random.default_rng(0)
    offsets = np.cumsum([0, *chance.integers(0, 9, 40)])
    tokens = Tokens(offsets, 0)
    wanted, barrier = chance.random((2, tokens.nowhere + 1)) < 0.3
    for found, step in ((tokens.before(wanted, barrier), -1), (tokens.after(wanted, barrier), 1)):
        for start, end in zip(offsets, offsets[1:]):  # noqa: RUF007
            for token in range(start, end):
                at = token + step
                while start <= at < end and not (wanted[at] or barrier[at]):
                    at += step
                assert found[token] == (at if start <= at < end and wanted[at] else tokens.nowhere)
