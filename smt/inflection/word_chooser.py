"""This module chooses each form separately, by cost-sensitive learning with LDF.

LDF stands for label-dependent features. Each token is a multi-line example, called a *group*. Its
shared row has the context features, in namespace ``s``. Each form has a row with the attributes of
all its tags in ``t``, and the features of its spelling in ``w``. `ldf_groups` writes the same
problem as Vowpal Wabbit's text, for ``--csoaa_ldf``.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from features.batch import RUN, Batch
from features.hashing import hash_names
from features.kernels import Array
from features.recipe import Recipe
from features.spans import offsets_of, places_in_spans, take_spans
from learners.linear import storage
from learners.linear.data import InMemory, scored_pass
from learners.linear.model import LinearModel
from learners.linear.runner import Runner
from learners.linear.settings import Settings
from learners.model_file import StoredModel
from learners.structured.ranking import best_of_groups
from smt.paradigms.choices import Choices, ChoiceTemplates
from smt.paradigms.table import NOTHING
from smt.templates import Term, template_set

#: Shared features add the same to every form's score, so they matter only when crossed.
CROSSED = Settings(
    recipe=Recipe(interactions=("st",), ignore_linear="s"),
    task="ldf",
    ldf_classifier=True,
    learning_rate=0.15,
)


class Groups(NamedTuple):
    """A `Groups` holds the LDF examples of a `Choices`: one for each token with several forms.

    In training, a token is left out if none of its forms is correct.
    """

    positions: Array  # Indices into the positions of the choices.
    options: Array
    offsets: Array  # Each group's span of `options`.
    costs: Array  # The cost of each of `options`.

    @classmethod
    def of(cls, choices: Choices, correct: Array | None = None) -> Groups:
        is_wanted = np.diff(choices.option_offsets) > 1
        is_right = np.zeros(len(choices.forms), bool)
        if correct is not None:
            is_right = np.logical_or.reduceat(correct, choices.candidate_offsets[:-1])
            is_wanted &= choices.any_option(is_right)
        positions = np.flatnonzero(is_wanted)
        options, offsets = take_spans(choices.option_offsets, positions)
        return cls(positions, options, offsets, 1 - is_right[options])


def attribute_sets(choices: Choices, options: Array) -> tuple[list[list[str]], Array]:
    """Collect the attributes, such as ``sg`` and ``gen``, that each form has in any of its tags.

    Return the distinct sets of attributes, and an index into them for each form in ``options``.
    """
    names, places = choices.paradigms.rules.attributes, choices.labels.attributes.astype(np.int64)
    bits = np.bitwise_or.reduce((places < len(names)) << places, axis=1)[choices.tags]
    unions = np.bitwise_or.reduceat(bits, choices.candidate_offsets[:-1])
    distinct, which = np.unique(unions[options], return_inverse=True)
    sets = [[name for at, name in enumerate(names) if mask >> at & 1] for mask in distinct.tolist()]
    return sets, which


def _batch(choices: Choices, templates: ChoiceTemplates, groups: Groups) -> Batch:
    sets, which = attribute_sets(choices, groups.options)
    named = [[*names, "+".join(names)] for names in sets]
    set_hashes = hash_names([f"f^{name}" for names in named for name in names])
    in_sets, set_offsets = take_spans(offsets_of(np.array(list(map(len, named)))), which)
    contexts = choices.contexts(templates)[groups.positions]
    spellings = choices.option_features(templates)[groups.options]

    # The runs of a group are s, then t and w for each of its options.
    namespaces = np.insert(np.tile(list(b"tw"), len(which)), 2 * groups.offsets[:-1], ord("s"))
    runs, sizes = np.zeros(len(namespaces), RUN), np.zeros(len(namespaces), np.int64)
    sizes[namespaces == ord("s")] = np.count_nonzero(contexts, axis=1)
    sizes[namespaces == ord("t")] = np.diff(set_offsets)
    sizes[namespaces == ord("w")] = spellings.shape[1]
    runs["namespace"], runs["end"] = namespaces, np.cumsum(sizes)
    hashes, homes = np.empty(sizes.sum(), np.uint32), np.repeat(runs["namespace"], sizes)
    for name, values in zip(b"stw", (contexts[contexts != 0], set_hashes[in_sets], spellings)):
        hashes[homes == name] = values.ravel()

    run_offsets = np.append(np.flatnonzero(namespaces != ord("w")), len(runs))
    group_offsets = groups.offsets + np.arange(len(groups.offsets))
    costs = np.insert(groups.costs.astype(np.float32), groups.offsets[:-1], np.nan)
    row_offsets = offsets_of(sizes)[run_offsets]
    batch = Batch.of(hashes, np.ones(len(hashes), np.float32), row_offsets, group_offsets, costs)
    batch.labels["is_shared"][group_offsets[:-1]] = True
    return batch._replace(runs=runs, run_offsets=run_offsets)


def _run(runner: Runner, choices: Choices, templates: ChoiceTemplates, groups: Groups) -> Array:
    """Run the LDF examples in ``groups`` through the learner, and return each form's cost.

    These are the predicted costs, in the order of ``groups.options``.
    """
    if not len(groups.positions):
        return np.empty(0)
    batch = _batch(choices, templates, groups)
    scores = [span.scores.copy() for _, span in scored_pass(InMemory(batch), runner)]
    return np.concatenate(scores)[~batch.labels["is_shared"]]


class WordChooser:
    """A `WordChooser` chooses each token's form separately, with a linear LDF model.

    `rate` gives 1 to the best form with its first tag, and 0 to every other candidate.
    """

    def __init__(self, stored: StoredModel, templates: ChoiceTemplates) -> None:
        storage.check_stored(stored)
        self._runner = Runner(storage.restore(stored, can_learn=False), learns=False)
        self._templates = templates

    def rate(self, choices: Choices) -> Array:
        groups = Groups.of(choices)
        costs = _run(self._runner, choices, self._templates, groups)
        best = groups.options[best_of_groups(-costs, groups.offsets)]
        return np.bincount(choices.candidate_offsets[best], minlength=len(choices.tags))


class WordTrainer:
    def __init__(self, templates: ChoiceTemplates, settings: Settings) -> None:
        self.templates, self._runner = templates, Runner(LinearModel(settings), learns=True)

    def learn(self, choices: Choices, correct: Array) -> None:
        _run(self._runner, choices, self.templates, Groups.of(choices, correct))

    def snapshot(self) -> StoredModel:
        return storage.snapshot(self._runner.model, weights_only=True)


_MIXER = 0x5851F42D4C957F2D  # Odd, so that 64-bit keys of different ids almost never collide.
_SPECIAL = re.compile(r"[%:|\s\x00-\x1f]")


def escape(word: str) -> str:
    """Percent-encode the characters of a word that have a meaning in VW's text format.

    >>> escape("10:30|a b")
    '10%3A30%7Ca%20b'
    """
    return _SPECIAL.sub(lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), word)


def _symbols_of(choices: Choices, fact: str) -> Array:
    """Return each token's value of ``fact`` as an id in `Paradigms.symbols`.

    Unlike a hash, such an id can be turned back into text. The last entry is for `Tokens.nowhere`.
    """
    paradigms = choices.paradigms
    if fact in paradigms.word_facts:
        return np.append(paradigms.word_facts[fact][choices.words], NOTHING)
    # The language's own facts have a few values, which are the first symbols.
    distinct, which = np.unique(choices.tokens.facts[fact], return_inverse=True)
    return np.array([np.argmax(paradigms.symbols.hashes == value) for value in distinct])[which]


def ldf_groups(
    choices: Choices, templates: ChoiceTemplates, correct: Array, as_thesis: bool
) -> Iterator[str]:
    """Yield VW's multi-line example for each token with several forms, ending in a blank line.

    Correct forms cost 0, and others 1. With ``as_thesis``, features have no template number in
    front, and a form's spelling is in namespace ``t`` with its tags, as in Szklarska's thesis.
    """
    groups, paradigms = Groups.of(choices, correct), choices.paradigms
    symbols_of = functools.cache(functools.partial(_symbols_of, choices))

    def read_tokens(term: Term, tokens: Array) -> Array:
        return symbols_of(term.fact)[choices.tokens.follow(term.place)[tokens]]

    def read_options(term: Term) -> Array:
        if choices.is_option_fact(term):
            return choices.option_facts[term.fact][groups.options]
        return read_tokens(term, choices.option_tokens[groups.options])

    def spell(names: Sequence[str], read: Callable[[Term], Array]) -> list[str]:
        """Return a string of VW features for each token or form. ``names`` lists the templates."""
        columns = []
        for number, terms in enumerate(template_set(*names).terms_of):
            symbols = list(map(read, terms))
            key = functools.reduce(lambda key, ids: key * _MIXER + ids, symbols, np.zeros(1, int))
            _, first, which = np.unique(key, return_index=True, return_inverse=True)
            values = map("^".join, zip(*(paradigms.spell(ids[first]) for ids in symbols)))
            prefix = "" if as_thesis else f"{number}="
            columns.append(
                np.array([prefix + escape(value) for value in values], object)[which].tolist()
            )
        return list(map(" ".join, zip(*columns)))

    shared = np.empty(len(groups.positions), object)
    for members, names in choices.groups(templates):
        tokens = choices.positions[groups.positions[members[groups.positions]]]
        read = functools.partial(read_tokens, tokens=tokens)
        shared[members[groups.positions]] = spell(names, read)
    spellings = spell(templates.forms, read_options)
    sets, which = attribute_sets(choices, groups.options)
    if as_thesis:
        layout = "{}:{} |t {} {}\n"
        sets = [[name for name in row if "." not in name] for row in sets]
    else:
        layout, sets = "{0}:{1} |t {3} |w {2}\n", [[*row, "+".join(row)] for row in sets]
    attributes = np.array([" ".join(f"f^{name}" for name in row) for row in sets], object)
    numbers = places_in_spans(groups.offsets) + 1
    columns = (numbers.tolist(), groups.costs.tolist(), spellings, attributes[which].tolist())
    rows = list(map(layout.format, *columns))
    for context, (start, end) in zip(shared, pairwise(groups.offsets.tolist())):
        yield f"shared |s {context}\n{''.join(rows[start:end])}\n"
