"""This module estimates the probability that a proposed change is right, by logistic regression.

The regression's features are called *evidence*, and its weights are called *trust*. A poor
translation has several doubtful words close together, while good text has at most a lone doubtful
word. So the features describe a word's neighbours, in windows that do not grow with the line.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from features.hashing import hash_names
from features.kernels import Array
from learners.logistic import logistic_regression, sigmoid
from smt.languages import GROUPS
from smt.morphology import parse_tag
from smt.paradigms.choices import Choices

#: Evidence maps each feature's name to a value for each proposal. A model stores a weight per name.
Evidence: TypeAlias = Mapping[str, Array]

_LEAST_PROBABILITY = 1e-4
_WINDOWS = (1, 3, 8)
#: The total weight of the proposals for correct text, relative to the proposals for translations.
_SHARE_IN_WEIGHTS, _SHARE_IN_BIAS = 0.7, 0.1
#: If proposals for correct text are outnumbered by more than this, their total weight shrinks.
#: Otherwise each of them would be learned by heart.
_MOST_OUTNUMBERED = 6
_RIDGE = 2.0
#: This evidence counts the neighbours in contexts that the target-side text lacks, past a few.
STRANGENESS, _FEW_STRANGE = "strange neighbours", 1.25


def logarithm(probabilities: Array) -> Array:
    """Return the logarithms of probabilities, smoothed so that 0 also gives a finite value.

    A candidate has the probability 0 if the beam search pruned it.
    """
    return np.log(probabilities + _LEAST_PROBABILITY)


def gather_evidence(
    choices: Choices,
    opinions: Mapping[str, Array],
    counted: Iterable[str],
    picked: Array,
    rivals: Array,
    tags: Array,
) -> dict[str, Array]:
    """Return the features, by name, from which the confidence of each proposed change is computed.

    Three arrays have an entry for each change: ``picked`` is the word's index in
    ``choices.positions``, ``rivals`` is the new form's index in ``choices.forms``, and ``tags`` is
    the old and new tag, as symbol ids. ``opinions`` has each model's probability of every form.
    ``counted`` names the contexts, such as ``left``, in which `FormCounts` has counted forms.
    """
    tokens, starts = choices.positions[picked], choices.option_offsets[:-1]
    is_written = choices.option_facts["same"] > 0
    is_known, windows = choices.any_option(is_written), _windows(choices, tokens)

    def nearby(by_position: Array, size: int) -> Array:
        """Sum the values ``by_position`` over the words up to ``size`` tokens from each change.

        A word is skipped if its form in the translation is not among its possible forms.
        """
        by_token = np.zeros(choices.tokens.nowhere + 1)
        by_token[choices.positions] = by_position * is_known
        return by_token[windows[:, : 2 * size]].sum(axis=1)

    rated = {size: nearby(is_known, size) + 1 for size in _WINDOWS}
    evidence = {"bias": np.ones(len(picked)), "neighbours": rated[_WINDOWS[-1]]}
    for name, probabilities in opinions.items():
        written = np.add.reduceat(probabilities * is_written, starts)
        doubts = -logarithm(written)
        evidence |= {
            f"{name} new": probabilities[rivals],
            f"{name} old": written[picked],
            f"{name} log new": logarithm(probabilities[rivals]),
            f"{name} log old": -doubts[picked],
        }
        for size in _WINDOWS:
            evidence[f"{name} doubt within {size}"] = np.log1p(nearby(doubts, size).clip(0))
            evidence[f"{name} share within {size}"] = nearby(1 - written, size) / rated[size]
    for name in counted:
        levels = choices.option_facts[f"written_{name}"][starts]
        evidence |= {
            f"{name} count new": np.log1p(choices.option_facts[name][rivals]),
            f"{name} count old": np.log1p(levels[picked]),
            f"{name} unseen": nearby(levels == 0, _WINDOWS[-1]) / rated[_WINDOWS[-1]],
        }
    if unseen := [evidence[f"{name} unseen"] for name in counted]:
        strange = np.mean(unseen, axis=0) * evidence["neighbours"]
        evidence[STRANGENESS] = (strange - _FEW_STRANGE).clip(0)
    return evidence | _kinds_of_change(choices, tokens, tags)


def _windows(choices: Choices, tokens: Array) -> Array:
    """Return a row for each token with the indices of its neighbours on both sides, nearest first.

    A neighbour outside the sentence is ``choices.tokens.nowhere``.
    """
    steps = np.outer(np.arange(1, _WINDOWS[-1] + 1), (-1, 1)).ravel()
    sentence, nowhere = choices.tokens.sentence, choices.tokens.nowhere
    others = (tokens[:, None] + steps).clip(-1, nowhere)
    return np.where(sentence[others] == sentence[tokens, None], others, nowhere)


def _kinds_of_change(choices: Choices, tokens: Array, tags: Array) -> dict[str, Array]:
    """Return Boolean features such as ``"noun case"``, which marks the changes of a noun's case.

    A change of case mends grammar more often than a change of number or tense does.
    """
    paradigms, facts = choices.paradigms, choices.tokens.facts
    distinct, which = np.unique(tags, axis=0, return_inverse=True)
    parsed = [list(map(parse_tag, paradigms.spell(pair))) for pair in distinct]
    groups, kinds = facts["group"][tokens, None] == hash_names(GROUPS), {}
    for category in ("word_class", "number", "case", "gender", "person"):
        differs = np.array([getattr(a, category) != getattr(b, category) for a, b in parsed], bool)
        for group, members in zip(GROUPS, groups.T):
            kinds[f"{group} {category}"] = members & differs[which]
    return kinds


def chances(weights: Mapping[str, float], evidence: Evidence) -> Array:
    """Return the probability that each change is right rather than wrong."""
    return sigmoid(_log_odds(weights, evidence))


def learn_trust(evidence: Evidence, is_right: Array) -> dict[str, float]:
    """Fit the logistic model of whether a change is right, and return each feature's weight.

    The first rows of ``evidence`` are changes to translations, and ``is_right`` has their labels.
    The remaining rows are changes to correct text, so they count as wrong. They get a high sample
    weight at first, so that the model learns to spare correct text. The bias is then refitted with
    a low weight on them, so that the probabilities are calibrated for translations.
    """
    judged, needless = len(is_right), len(evidence["prior"]) - len(is_right)

    def importance(share: float) -> Array:
        weight = share * max(judged, 1) / max(needless, judged / _MOST_OUTNUMBERED, 1)
        return np.repeat([1.0, weight], [judged, needless])

    is_right = np.pad(is_right, (0, needless))
    weights = _regression(evidence, is_right, importance(_SHARE_IN_WEIGHTS))
    offset = {"prior": _log_odds(weights, evidence), "bias": evidence["bias"]}
    weights["bias"] += _regression(offset, is_right, importance(_SHARE_IN_BIAS), ["bias"])["bias"]
    return weights


def _regression(
    evidence: Evidence, is_right: Array, importance: Array, names: Sequence[str] = ()
) -> dict[str, float]:
    """Fit a logistic regression on the features ``names``, or on all, and return their weights.

    ``evidence["prior"]`` is a fixed offset to the log-odds. The weights are regularised, so with
    few examples the predictions stay near that offset.
    """
    names = names or [name for name in evidence if name != STRANGENESS]
    table = np.array([evidence[name] for name in names], float)
    weights = logistic_regression(table, is_right, importance, evidence["prior"], _RIDGE)
    return dict(zip(names, weights.tolist()))


def _log_odds(weights: Mapping[str, float], evidence: Evidence) -> Array:
    return sum((weight * evidence[name] for name, weight in weights.items()), evidence["prior"])
