"""How the default learner is set up, and how it learns to use categories that are given."""

from __future__ import annotations

import numpy as np

from features.kernels import Array
from features.spans import owners_of
from learners.structured.network import NetworkLearner, NetworkOptions
from smt.inflection.constraints import categories_of
from smt.inflection.requests import GivenCategories
from smt.languages import GROUPS, FormRules
from smt.morphology import class_of
from smt.morphology.bits import AGREEING
from smt.paradigms.choices import Choices, ChoiceTemplates, Lemmatized
from smt.paradigms.ensemble_chooser import EnsembleTrainer
from smt.paradigms.features import EMBEDDED, FROM_LEMMAS
from smt.paradigms.labels import labels_of
from smt.paradigms.sentence_chooser import SentenceTrainer, SequenceOptions, table_bits
from smt.paradigms.table import Paradigms
from smt.templates import listed

#: Hiding many features keeps it from learning sentences by heart.
_NETWORK = NetworkOptions(
    inputs=96,
    units=128,
    dropout=0.2,
    feature_dropout=0.3,
    rare=6.0,
    matrix_rate=0.003,
    feature_rate=0.12,
    decay=0.1,
    most_features=40_000,
)
#: Networks from two seeds err differently enough to gain 0.15 together.
_NETWORKS = 2

# More contexts for each of `GROUPS`. A fact such as `given_number` is 0 where none is given.
_NOUN = """
    given_number gender given_number[verb] given_gender[verb] given_person[verb] side class[outer],
    given_number[verb] given_gender[verb] given_person[verb] class[outer] gender,
    given_number[verb] given_gender[verb] given_number[rfree] gender[rfree] side class[outer],
    given_number[verb] given_gender[verb] given_number[lfree] gender[lfree] side class[outer],
    given_number kind[gov] given_number[gov], lemma given_number class[outer]
"""
_ADJECTIVE = """
    class given_number[head] given_case[head] class[head],
    class given_number[gov] given_case[gov] class[gov] class[head],
    given_number[noun] gender[noun] sketch[gov] class[head],
    given_number[verb] given_gender[verb] sketch[verb] class[gov] class[head]
"""
_VERB = """
    class given_number[actor] given_gender[actor] given_person[actor] kind[actor],
    class given_number[rfree] gender[rfree] class[lfree],
    class given_number[finite] given_gender[finite] given_person[finite] class[lfree]
"""
_OTHER = "lemma given_case[head] given_case[rnoun], lemma onset[+1], lemma cluster[+1]"
WITH_GIVEN = FROM_LEMMAS._replace(
    contexts={
        group: [*FROM_LEMMAS.contexts[group], *(f"group {it}" for it in listed(more))]
        for group, more in zip(GROUPS, (_NOUN, _ADJECTIVE, _VERB, _OTHER))
    },
    forms=[
        *FROM_LEMMAS.forms,
        "class suffix ending",
        *listed("lemma form onset[+1], lemma form cluster[+1]"),
    ],
)
_EMBEDDED = EMBEDDED + listed("""
    cluster, class suffix2, suffix4, suffix5, suffix6,
    lemma, group gender[verb.actor] class[verb], group lemma[outer],
    group given_number, group given_case, group given_gender given_person,
    group given_number[head] given_gender[head] given_case[head],
    group given_number[actor] given_gender[actor] given_person[actor],
    group given_number[verb] given_gender[verb] given_person[verb]
""")

#: What someone who generates text knows.
_USUAL = "noun:number,verb:number+person+gender"
#: The shares of training sentences that are given that, and that are given categories at random.
_USUAL_SHARE, _RANDOM_SHARE = 0.25, 0.12


class _HalfTimeTrainer(SentenceTrainer):
    """Learns from every other chunk, since a CRF overfits in the epochs that a network needs."""

    _rests = True

    def learn(self, choices: Choices, correct: Array) -> None:
        self._rests = not self._rests
        if not self._rests:
            super().learn(choices, correct)


def ensemble_trainer(
    templates: ChoiceTemplates,
    crf: SequenceOptions,
    rules: FormRules,
    tokens: int,
    epochs: int,
    seed: int,
) -> EnsembleTrainer:
    """Its CRF has half the usual table, and its networks few vectors, to stay under 40 MB."""
    trainer = _HalfTimeTrainer(templates, crf, rules, table_bits(tokens, 23), seed)
    width, seeds = labels_of(rules).width, range(_NETWORKS * seed, _NETWORKS * (seed + 1))
    networks = [NetworkLearner(width, tokens, epochs, _NETWORK, it) for it in seeds]
    return EnsembleTrainer(trainer, networks, _EMBEDDED, network_weight=0.6)


def revealed(paradigms: Paradigms, gold: Lemmatized, random: np.random.Generator) -> Array:
    """Constraints that give some sentences some of their gold categories, as users will."""
    categories, usual = (
        categories_of(paradigms.language),
        GivenCategories(_USUAL, paradigms.language),
    )
    tags = (*paradigms.tags, "")  # The last stands for a tag that no cell has.
    lots, shares = random.random((2, len(gold.offsets) - 1))[:, owners_of(gold.offsets)]
    masks = np.array([usual.mask(class_of(tag)) for tag in tags])[gold.tags] * (lots < _USUAL_SHARE)
    for name in AGREEING:
        is_given = (lots > 1 - _RANDOM_SHARE) & (random.random(len(lots)) < 0.6 * shares)
        masks |= categories.masks[name] * is_given
    return categories.of_tags(tags)[gold.tags] & masks
