"""This module turns scores into what users see, by link functions or as probabilities."""

from __future__ import annotations

import numpy as np

from features.kernels import Array, kernel
from features.kernels.lanes import load, store
from learners.linear.losses import apply_link
from learners.linear.state import ONE_LANE
from learners.logistic import sigmoid, softmax
from learners.options.table import LINKS

_SIGNS = np.array([-1.0, 1.0])


@kernel
def _link_all(link: int, scores: Array) -> None:
    for position in range(len(scores)):
        store(scores, position, apply_link(link, load(scores, position, ONE_LANE)))


def linked(link: str, scores: Array) -> Array:
    if link == "identity":
        return scores
    result = np.array(scores, np.float32)
    _link_all(LINKS.index(link), result.reshape(-1))
    return result


@kernel
def _softmax_rows(scores: Array) -> None:
    for row in range(len(scores)):
        softmax(scores[row], scores.shape[1], -np.inf)


def class_probabilities(scores: Array, by_softmax: bool = False, is_binary: bool = False) -> Array:
    """Turn ``scores[example, class]`` into probabilities that sum to 1 for each example.

    By default, each score's sigmoid is divided by their sum. ``by_softmax`` uses softmax instead.
    With ``is_binary``, an example has a single score, the log odds of the second class.
    """
    if is_binary:
        return sigmoid(scores * _SIGNS)
    if by_softmax:
        _softmax_rows(chances := np.array(scores, np.float64, order="C"))
        return chances
    offsets = np.arange(0, scores.size + 1, scores.shape[1])
    return candidate_probabilities(-scores.reshape(-1), offsets).reshape(scores.shape)


def candidate_probabilities(costs: Array, offsets: Array) -> Array:
    """Return sigmoid(-cost) for each candidate, normalised to sum to 1 within its group."""
    chances = 1 / (1 + np.exp(np.minimum(costs, 700), dtype=np.float64))
    if len(chances):
        chances /= np.repeat(np.add.reduceat(chances, offsets[:-1]), np.diff(offsets))
    return chances
