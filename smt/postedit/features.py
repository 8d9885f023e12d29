"""The post-editor's features: the inflector's, and what a translation adds to them.

``written`` and ``tag`` are the decoder's form and the tagger's tag of it; ``same`` is whether an
option is that form. `smt.postedit.source` has the facts ``source_...`` and ``sketch_...``.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from features.errors import InputError
from features.hashing import interact
from features.kernels import Array
from learners.structured.rows import slots_of
from smt.paradigms.choices import Choices, ChoiceTemplates, Lemmatized
from smt.paradigms.features import EMBEDDED, FROM_LEMMAS
from smt.paradigms.table import Paradigms
from smt.templates import listed

#: The contexts in which target-side text is counted.
COUNTED = {
    "alone": "class",
    "left": "written[-1]",
    "right": "written[+1]",
    "left2": "written[-2] written[-1]",
    "around": "written[-1] written[+1]",
    "right2": "written[+1] written[+2]",
    "governed": "lemma[gov]",
    "object": "lemma[verb] negated[verb] class[outer]",
    "modifier": "lemma[head]",
    "predicate": "lemma[actor]",
}
_CONTEXTS = listed(
    """
    tag, tag sketch[-1], tag sketch[outer], tag[-1], tag[+1], tag[verb], tag[actor], tag[head],
    tag[finite], tag[noun]
    """
)
_FORMS = listed(
    "same class, same tag, written form, same class class[outer], same class class[-1] class[+1]"
)
_SOURCE_CONTEXTS = listed(
    """
    source_word, source_first, source_ending, source_before, source_after, source_earlier,
    source_pronoun, source_preposition, source_auxiliary, source_person, source_opening,
    source_negation class[outer], source_pronoun source_auxiliary, source_ending source_auxiliary,
    source_preposition lemma[outer], source_before source_ending, source_ending[head],
    source_ending[actor], source_suffix, source_subject, source_tense, source_governor,
    source_before_first, source_word[verb] class[outer], source_word[gov], source_word[-1],
    source_word[+1], source_preposition sketch[outer], source_word written, source_pronoun tag,
    source_jump class[-1], source_next_subject sketch_word, sketch_word, sketch_word kind,
    sketch_word tag, sketch_first sketch_word, sketch_before sketch_word, sketch_word sketch_after,
    sketch_earlier sketch_before sketch_word, sketch_after sketch_later,
    sketch_word[-1] sketch_word sketch_word[+1], sketch_subject sketch_tense,
    sketch_tense sketch_word kind, sketch_tense[-1] sketch_word, sketch_tense class[finite],
    sketch_next_tense sketch_after, sketch_governor class[outer],
    source_first_auxiliary source_auxiliary sketch_word
    """
)
_SOURCE_FORMS = listed("source_word form, same class source_ending")
_SOURCE_EMBEDDED = listed(
    """
    source_word, source_subject, source_pronoun, source_auxiliary, source_preposition,
    source_governor, source_person, source_opening, sketch_word, sketch_before, sketch_after,
    sketch_tense
    """
)
_MOST_BITS = 26
#: A count's level rises by one as it doubles.
_LEVELS = np.array([count.bit_length() for count in range(256)], np.int32)


def repair_templates(with_source: bool, with_counts: bool) -> ChoiceTemplates:
    added = [f"group {template}" for template in _CONTEXTS + _SOURCE_CONTEXTS * with_source]
    counted = [f"group same {name} written_{name}" for name in COUNTED]
    return ChoiceTemplates(
        {group: [*templates, *added] for group, templates in FROM_LEMMAS.contexts.items()},
        [*FROM_LEMMAS.forms, *_FORMS, *_SOURCE_FORMS * with_source, *counted * with_counts],
        FROM_LEMMAS.edges,
    )


def embedded_templates(with_source: bool) -> list[str]:
    """What the network reads of every token."""
    return [*EMBEDDED, "written", "tag", *_SOURCE_EMBEDDED * with_source]


class FormCounts:
    """How often target-side text has a form in a context: a hashed table of counts up to 255.

    ``contexts`` names the templates that are counted.
    """

    def __init__(self, contexts: Mapping[str, str], table: Array) -> None:
        if table.dtype != np.uint8 or table.ndim != 1 or len(table).bit_count() != 1:
            raise InputError("the model's counts are malformed")
        self.contexts, self.table = contexts, table

    @classmethod
    def empty(cls, contexts: Mapping[str, str], tokens: int) -> FormCounts:
        bits = min(_MOST_BITS, (1024 + tokens * len(contexts)).bit_length())
        return cls(contexts, np.zeros(1 << bits, np.uint8))

    def add(self, choices: Choices) -> None:
        """Count the written form at each position."""
        forms = choices.tokens.facts["written"][choices.positions]
        slots = [self._slots(context, forms) for context in self._contexts(choices)]
        distinct, counts = np.unique(np.concatenate(slots), return_counts=True)
        self.table[distinct] = np.minimum(self.table[distinct] + counts, 255)

    def describe(self, choices: Choices, is_written: Array) -> None:
        """Give each option its level in each context, and the written form's level there."""
        forms = choices.paradigms.symbols.hashes[choices.option_facts["form"]]
        for name, context in zip(self.contexts, self._contexts(choices)):
            levels = _LEVELS[self.table[self._slots(choices.per_option(context), forms)]]
            written = np.maximum.reduceat(levels * is_written, choices.option_offsets[:-1])
            choices.option_facts[name] = levels
            choices.option_facts[f"written_{name}"] = choices.per_option(written)

    def _contexts(self, choices: Choices) -> Array:
        return choices.hashed(self.contexts.values(), choices.positions).T

    def _slots(self, contexts: Array, forms: Array) -> Array:
        return slots_of(np.asarray(interact(contexts, forms)), len(self.table))


def draft_choices(
    paradigms: Paradigms, drafts: Lemmatized, counts: FormCounts | None = None
) -> Choices:
    choices = Choices(paradigms, drafts.words, drafts.offsets, drafts.facts)
    is_written = choices.spelled(drafts.forms)
    choices.option_facts["same"] = is_written.astype(np.int32)
    if counts:
        counts.describe(choices, is_written)
    return choices
