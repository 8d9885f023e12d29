"""This module learns which tokens a treebank splits into several words, and into which.

A token may be split as it was in training, or by a rule that several training tokens followed. A
CRF chooses among those ways and leaving the token whole, by the token's spelling and neighbours.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np

from features.hashing import hash_names, interact
from features.kernels import Array
from features.spans import offsets_of, take_spans
from learners.model_file import StoredModel
from learners.structured.sequence import (
    Labels,
    Lattice,
    SequenceLearner,
    SequenceModel,
    UpdateOptions,
)
from learners.structured.weights import bits_for
from smt.corpus.surface import Split, Surface
from smt.morphology.spelling import SPELLING_FACTS, fold, shared_length, spelling_facts
from smt.templates import Tokens, listed, template_set
from smt.text.vocabulary import coded, composed, named

_CONTEXTS = listed("""
    word, suffix2, suffix3, suffix4, suffix5, prefix3, shape suffix2, length suffix3,
    word word[-1], word word[1], word word[-2], word word[2], word suffix1[-1], word suffix2[-1],
    word suffix3[-1], word suffix2[1], word shape[-1] shape, word shape[1] length[1],
    word length[-1] length[-2], suffix2 word[-1], suffix2 suffix2[-1], suffix2 word[1]
""")
_LABELS = Labels.plain(2)  # Whole, or split.
_UPDATES, _EPOCHS = UpdateOptions(rate=0.15, margin=1.0, dropout=0.3), 10
_SHORTEST_STEM, _FEWEST_FOR_ANALOGY = 2, 2


def _folded(token: str) -> str:
    """Return the token as `fold` does, but always with as many characters as it has in NFC."""
    return fold(composed(token).replace("İ", "i"))


class SplitRule(NamedTuple):
    """A `SplitRule` keeps a token's stem in one word, and makes other words of what is around it.

    >>> SplitRule.of("dámelo", Split(("da", "me", "lo"), True)).apply("Dámelo").words
    ('Da', 'me', 'lo')
    >>> SplitRule.of("byłem", Split(("był", "em"), True)).apply("Miałem").words
    ('Miał', 'em')
    """

    prefix: str
    ending: str
    before: Sequence[str]
    new_ending: str
    after: Sequence[str]
    is_range: bool

    @classmethod
    def of(cls, token: str, split: Split) -> SplitRule:
        token, words = _folded(token), list(map(_folded, split.words))
        places = [(0, 0), *((at, start) for at in range(1, len(words)) for start in range(1, 8))]
        host, start = max(places, key=lambda at: shared_length(token[at[1] :], words[at[0]]))
        size = shared_length(token[start:], words[host])
        is_range = split.is_range or "".join(words) != token
        before, after = tuple(words[:host]), tuple(words[host + 1 :])
        return cls(
            token[:start], token[start + size :], before, words[host][size:], after, is_range
        )

    def stem_of(self, token: str) -> str:
        return token[len(self.prefix) : len(token) - len(self.ending)]

    def fits(self, folded: str) -> bool:
        is_long = len(folded) >= len(self.prefix) + len(self.ending) + _SHORTEST_STEM
        return is_long and folded.endswith(self.ending) and folded.startswith(self.prefix)

    def apply(self, token: str) -> Split:
        """Return the words of a token that the rule fits, in the token's letter case."""
        letters = composed(token)
        words = [*self.before, self.stem_of(letters) + self.new_ending, *self.after]
        if _folded("".join(words)) == _folded(letters):
            words = [letters[a:b] for a, b in pairwise(accumulate(map(len, words), initial=0))]
        elif letters.isupper() and len(letters) > 1:
            words = list(map(str.upper, words))
        elif letters[0].isupper():
            words[0] = words[0][:1].upper() + words[0][1:]
        # Without a line of its own, the token could be rebuilt only if the words spell it.
        return Split(tuple(words), self.is_range or "".join(words) != token)


class SplitFinder:
    """A `SplitFinder` lists the `SplitRule`s that each token may follow, and their features.

    ``seen`` has the numbers of the ``rules`` that each token followed in training.
    """

    def __init__(self, rules: Sequence[SplitRule], seen: dict[str, list[int]]) -> None:
        self.rules, self.seen = rules, seen
        uses = Counter(chain.from_iterable(seen.values()))
        self._general = [number for number, count in uses.items() if count >= _FEWEST_FOR_ANALOGY]
        self._endings = tuple({rules[number].ending for number in self._general} - {""})
        self._prefixes = tuple({rules[number].prefix for number in self._general} - {""})
        self._rules_for = functools.lru_cache(1 << 18)(self._find)

    def _find(self, token: str) -> list[int]:
        """Return the numbers of the token's rules, after -1, which leaves it whole."""
        folded = _folded(token)
        numbers = [-1, *self.seen.get(folded, ())]
        if folded.endswith(self._endings) or folded.startswith(self._prefixes):
            numbers += [number for number in self._general if self.rules[number].fits(folded)]
        return list(dict.fromkeys(numbers))

    def lattice(
        self, surface: Surface, contexts: Sequence[str], common_words: Array
    ) -> tuple[Lattice, Array, Array]:
        """Return a lattice with a sequence for each token that may be split.

        Also return the indices of those tokens, and each candidate's rule.
        """
        names, ids = coded(surface.tokens)
        rules_by_name = list(map(self._rules_for, names))
        sizes = np.fromiter(map(len, rules_by_name), np.int64, len(names))
        sizes[sizes == 1] = 0
        pairs = [
            (_folded(names[at]), number)
            for at in np.flatnonzero(sizes).tolist()
            for number in rules_by_name[at]
        ]
        numbers = np.array([number for _, number in pairs], np.int64)
        hosts = [self._host(folded, number) for folded, number in pairs]
        rules = hash_names(map(str, numbers.tolist()))
        features = [
            np.isin(hash_names(hosts), common_words).astype(np.uint32),
            hash_names(folded for folded, _ in pairs),
            hash_names(host[-2:] for host in hosts),
        ]
        table = np.column_stack([rules, *(interact(rules, feature) for feature in features)])

        positions = np.flatnonzero(sizes[ids])
        tokens = Tokens(surface.offsets, outside=0)
        nearby = np.unique(ids[(positions[:, None] + np.arange(-2, 3)).clip(0, len(ids) - 1)])
        facts = np.zeros((len(names), len(SPELLING_FACTS)), np.uint32)
        facts[nearby] = spelling_facts(named(names, nearby))
        for name, column in zip(SPELLING_FACTS, facts.T):
            tokens.add_fact(name, column[ids])
        read = functools.partial(tokens.read, tokens=positions)
        hashes = template_set(*contexts).hash_columns(read, len(positions))
        candidates, offsets = take_spans(offsets_of(sizes), ids[positions])
        sequences, labels = np.arange(len(positions) + 1), numbers[candidates] >= 0
        lattice = Lattice.of(sequences, offsets, labels, hashes, table[candidates])
        return lattice, positions, numbers[candidates]

    def _host(self, folded: str, number: int) -> str:
        rule = self.rules[number]
        return rule.stem_of(folded) + rule.new_ending if number >= 0 else folded


class Splitter(NamedTuple):
    """A `Splitter` splits tokens into words as its treebank does.

    Its methods take ``common_words``, the hashes of words that the treebank has by themselves.
    """

    finder: SplitFinder
    contexts: list[str]
    model: SequenceModel

    @classmethod
    def train(cls, surface: Surface, common_words: Array, seed: int) -> Splitter:
        numbers: dict[SplitRule, int] = {}
        seen: dict[str, set[int]] = defaultdict(set)
        gold = np.full(len(surface.tokens), -1)
        for at, split in surface.splits.items():
            gold[at] = numbers.setdefault(SplitRule.of(surface.tokens[at], split), len(numbers))
            seen[_folded(surface.tokens[at])].add(int(gold[at]))
        finder = SplitFinder([*numbers], {token: sorted(rules) for token, rules in seen.items()})
        lattice, positions, rules = finder.lattice(surface, _CONTEXTS, common_words)
        correct = rules == gold[positions].repeat(np.diff(lattice.candidate_offsets))
        bits = bits_for(len(positions), 18, spare=7)
        learner = SequenceLearner(_LABELS, "crf", bits, training=_UPDATES, seed=seed)
        for _ in range(_EPOCHS):
            learner.learn(lattice, correct)
        return cls(finder, _CONTEXTS, learner.model())

    def splits(self, surface: Surface, common_words: Array) -> dict[int, Split]:
        """Return the words of each token that has several."""
        lattice, positions, rules = self.finder.lattice(surface, self.contexts, common_words)
        chosen = rules[self.model.decode(lattice).chosen]
        apply = functools.cache(lambda number, token: self.finder.rules[number].apply(token))
        pairs = zip(positions[chosen >= 0].tolist(), chosen[chosen >= 0].tolist())
        return {at: apply(number, surface.tokens[at]) for at, number in pairs}

    def to_stored(self) -> StoredModel:
        settings = {"rules": self.finder.rules, "seen": self.finder.seen, "contexts": self.contexts}
        return StoredModel("splitter", settings, {}, {"sequence": self.model.to_stored()})

    @classmethod
    def from_stored(cls, stored: StoredModel) -> Splitter:
        settings = stored.settings
        finder = SplitFinder([SplitRule(*rule) for rule in settings["rules"]], settings["seen"])
        model = SequenceModel.from_stored(stored.parts["sequence"], _LABELS)
        return cls(finder, settings["contexts"], model)
