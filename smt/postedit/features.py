"""The post-editor's features: the inflector's, and what a translation adds to them.

``written`` and ``tag`` are the decoder's form and the tagger's tag of it; ``same`` is whether an
option is that form.
"""

from __future__ import annotations

from smt.paradigms.choices import Templates
from smt.paradigms.features import FROM_LEMMAS
from smt.paradigms.templates import listed

#: The contexts in which target-side text is counted.
COUNTED = {
    "alone": "class",
    "left": "-1.written",
    "right": "+1.written",
    "left2": "-2.written -1.written",
    "around": "-1.written +1.written",
    "right2": "+1.written +2.written",
    "governed": "gov.lemma",
    "object": "verb.lemma verb.negated outer.class",
    "modifier": "head.lemma",
    "predicate": "actor.lemma",
}
_CONTEXTS = listed(
    """
    tag, tag -1.sketch, tag outer.sketch, -1.tag, +1.tag, verb.tag, actor.tag, head.tag,
    finite.tag, noun.tag
    """
)
_FORMS = listed(
    "same class, same tag, written form, same class outer.class, same class -1.class +1.class"
)
_SOURCE_CONTEXTS = listed(
    """
    source_word, source_first, source_ending, source_before, source_after, source_earlier,
    source_pronoun, source_preposition, source_auxiliary, source_person, source_opening,
    source_negation outer.class, source_pronoun source_auxiliary, source_ending source_auxiliary,
    source_preposition outer.lemma, source_before source_ending, head.source_ending,
    actor.source_ending
    """
)
_SOURCE_FORMS = listed("source_word form, same class source_ending")


def repair_templates(with_source: bool, with_counts: bool) -> Templates:
    added = [f"group {template}" for template in _CONTEXTS + _SOURCE_CONTEXTS * with_source]
    counted = [f"group same {name} written_{name}" for name in COUNTED]
    return Templates(
        {group: [*templates, *added] for group, templates in FROM_LEMMAS.contexts.items()},
        [*FROM_LEMMAS.forms, *_FORMS, *_SOURCE_FORMS * with_source, *counted * with_counts],
        FROM_LEMMAS.edges,
    )
