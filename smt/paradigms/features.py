"""Features of lemmas. `smt.templates` explains the notation, and a language makes the links."""

from __future__ import annotations

from smt.languages import GROUPS
from smt.paradigms.choices import ChoiceTemplates
from smt.templates import listed

# The contexts of each of `GROUPS`, roughly from the most telling to the least.
_NOUN = """
    class sort, kind sort shape, class shape, class lemma, class prefix, class suffix,
    class lemma[verb], lemma[outer] lemma[outer.left], class kind[-1], class kind[+1],
    lemma lemma[verb], lemma lemma[-1], sort sketch[outer], class lemma[-2], class lemma[-1],
    class[outer] class[ruler] sort[ruler] negated[ruler], class lemma lemma[left], class kind[head],
    class[outer] sort[verb] reflexive[verb] side free, lemma sketch[+1], class lemma[left],
    class sketch[+1] lemma[rnoun], lemma[gov], class[outer] sort[outer] sort, class lemma[head],
    lemma sketch[-1], class lemma[+2], class lemma lemma[noun],
    class sketch[outer] negated[verb] side, sketch[outer] lemma[ruler] reflexive[verb],
    lemma[outer] lemma, lemma[gov] lemma, class class[-3] class[-2] class[-1],
    class lemma lemma[right], kind[outer] sketch[outer.outer],
    class sketch[outer] lemma[prep] lemma[outer.prep], lemma class[outer] side,
    class sketch[+1] sketch[+2], lemma[outer] kind[gov],
    class[outer] class[verb] class[verb.ending] side class[verb.lfree],
    class sketch[outer] distance free, class[outer] lemma[verb] side free,
    class[outer] gender[rfree] gender side sort[verb], sketch[outer] sketch[outer.noun.outer]
"""
_ADJECTIVE = """
    class suffix, class lemma, lemma[outer] lemma[outer.left], lemma[gov], lemma[gov] lemma[head],
    class lemma lemma[right], class sketch[outer] lemma[prep] lemma[outer.prep], class, kind sort,
    sort sketch[outer], class kind[-1], class kind[+1], class kind[head], class kind[gov],
    lemma lemma[gov], lemma lemma[head], class kind[noun] sketch[gov],
    class gender[noun] class[gov] gender[head], class sketch[outer] negated[verb] side,
    class kind[verb.actor] class[outer] class[head] sketch[verb],
    lemma[verb] class[head] class[gov], lemma sketch[-1], lemma sketch[+1], lemma class[outer] side,
    sketch[gov] sketch[head], gender[noun] gender[noun.noun] sketch[gov]
"""
_VERB = """
    class lemma reflexive, class lemma lemma[right],
    class gender[rfree] sort[rfree] class[lfree] sort reflexive, class lemma[speaker],
    class lemma[far], class lemma[noun], class kind[actor] sort[actor] side, class lemma[actor],
    class kind[finite.actor] class[lfree], class kind[-1], class kind[+1], class lemma negated,
    class lemma infinitive, class kind[person] sort[person], class gender[person] class[lfree],
    class kind[far] class[lfree], class gender[actor] sketch[actor.left] sketch[actor.right],
    class gender[lfree] gender[rfree] sort, class kind[lfree] kind[lfree.gov],
    class sketch[lfree.gov] sketch[lfree.+1], class kind[subject], class kind[rfree] class[lfree],
    class lemma[rfree], class lemma[last], class lemma[first], class lemma[finite],
    class sketch[opener.+1] lemma[opener], class class[ending] class[+1],
    class sketch[+1] lemma[rnoun], class lemma[+2], class lemma[-2], class, class lemma,
    class suffix, class lemma[-1], class lemma[+1], class lemma lemma[left],
    class lemma class[ending], class lemma class[lfree] class[rfree],
    class kind[relative.noun] class[relative]
"""
_OTHER = """
    lemma lemma[+1], lemma lemma[-1], lemma lemma[verb], lemma sketch[+1], class lemma[+1],
    class lemma[-1], class lemma, lemma sketch[-1], lemma prefix[+1], lemma lemma[head],
    lemma kind[head], lemma lemma[left], lemma lemma[head] lemma[verb], lemma suffix[head],
    class prefix[+1]
"""
#: One for each of `labels.COMPARISONS`.
_EDGES = """
    class class[previous] gap, class class[previous] sketch[-1] class[+1],
    group group[previous] gap, class class[previous] gap, group sketch[previous] sketch[-1],
    class class[previous] sketch[-1], class class[previous] gap
"""
FROM_LEMMAS = ChoiceTemplates(
    {
        group: [f"group {template}" for template in listed(templates)]
        for group, templates in zip(GROUPS, (_NOUN, _ADJECTIVE, _VERB, _OTHER))
    },
    forms=listed("lemma form, class qualifiers, class ending"),
    edges=listed(_EDGES),
)
#: What the network reads of every token. More links than these made it worse.
EMBEDDED = listed(
    """
    lemma class, class, kind, sketch, class sort, shape, class suffix, class prefix,
    group sketch[gov], group kind[gov], group kind[head], group sketch[outer], group lemma[verb],
    group kind[actor], class negated reflexive, group side free negated[verb]
    """
)


def thesis_templates(*added: str) -> ChoiceTemplates:
    """Szklarska's (2016): the lemma and the class as shared features, and the form itself."""
    return ChoiceTemplates(dict.fromkeys(GROUPS, ("lemma", "class", *added)), forms=["form"])
