"""The inflector's features. `templates` explains the notation, and `syntax` the links."""

from __future__ import annotations

from smt.languages.polish_syntax import GROUPS
from smt.paradigms.choices import Templates
from smt.paradigms.templates import listed

# The contexts of each of `syntax.GROUPS`, roughly from the most telling to the least.
_NOUN = """
    class sort, kind sort shape, class shape, class lemma, class prefix, class suffix,
    class verb.lemma, outer.lemma outer.left.lemma, class -1.kind, class +1.kind,
    lemma verb.lemma, lemma -1.lemma, sort outer.sketch, class -2.lemma, class -1.lemma,
    outer.class ruler.class ruler.sort ruler.negated,
    class lemma left.lemma, class head.kind, outer.class verb.sort verb.reflexive side free,
    lemma +1.sketch, class left.lemma, class +1.sketch rnoun.lemma, gov.lemma,
    outer.class outer.sort sort, class head.lemma, lemma -1.sketch, class +2.lemma,
    class lemma noun.lemma, class outer.sketch verb.negated side,
    outer.sketch ruler.lemma verb.reflexive, outer.lemma lemma, gov.lemma lemma,
    class -3.class -2.class -1.class, class lemma right.lemma, outer.kind outer.outer.sketch,
    class outer.sketch prep.lemma outer.prep.lemma, lemma outer.class side,
    class +1.sketch +2.sketch, outer.lemma gov.kind,
    outer.class verb.class verb.ending.class side verb.lfree.class,
    class outer.sketch distance free, outer.class verb.lemma side free,
    outer.class rfree.gender gender side verb.sort, outer.sketch outer.noun.outer.sketch
"""
_ADJECTIVE = """
    class suffix,
    class lemma, outer.lemma outer.left.lemma, gov.lemma, gov.lemma head.lemma,
    class lemma right.lemma, class outer.sketch prep.lemma outer.prep.lemma,
    class, kind sort, sort outer.sketch, class -1.kind, class +1.kind, class head.kind,
    class gov.kind, lemma gov.lemma, lemma head.lemma, class noun.kind gov.sketch,
    class noun.gender gov.class head.gender, class outer.sketch verb.negated side,
    class verb.actor.kind outer.class head.class verb.sketch, verb.lemma head.class gov.class,
    lemma -1.sketch, lemma +1.sketch, lemma outer.class side, gov.sketch head.sketch,
    noun.gender noun.noun.gender gov.sketch
"""
_VERB = """
    class lemma reflexive, class lemma right.lemma,
    class rfree.gender rfree.sort lfree.class sort reflexive, class speaker.lemma,
    class far.lemma, class noun.lemma, class actor.kind actor.sort side, class actor.lemma,
    class finite.actor.kind lfree.class,
    class -1.kind, class +1.kind, class lemma negated, class lemma infinitive,
    class person.kind person.sort, class person.gender lfree.class, class far.kind lfree.class,
    class actor.gender actor.left.sketch actor.right.sketch, class lfree.gender rfree.gender sort,
    class lfree.kind lfree.gov.kind, class lfree.gov.sketch lfree.+1.sketch, class subject.kind,
    class rfree.kind lfree.class, class rfree.lemma, class last.lemma, class first.lemma,
    class finite.lemma, class opener.+1.sketch opener.lemma, class ending.class +1.class,
    class +1.sketch rnoun.lemma, class +2.lemma, class -2.lemma,
    class, class lemma, class suffix, class -1.lemma, class +1.lemma, class lemma left.lemma,
    class lemma ending.class, class lemma lfree.class rfree.class,
    class relative.noun.kind relative.class
"""
_OTHER = """
    lemma +1.lemma, lemma -1.lemma, lemma verb.lemma, lemma +1.sketch, class +1.lemma,
    class -1.lemma,
    class lemma, lemma -1.sketch,
    lemma +1.prefix, lemma head.lemma, lemma head.kind, lemma left.lemma,
    lemma head.lemma verb.lemma, lemma head.suffix, class +1.prefix
"""
#: One for each of `labels.COMPARISONS`.
_EDGES = """
    class previous.class gap, class previous.class -1.sketch +1.class, group previous.group gap,
    class previous.class gap, group previous.sketch -1.sketch, class previous.class -1.sketch,
    class previous.class gap
"""
FROM_LEMMAS = Templates(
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
    group gov.sketch, group gov.kind, group head.kind, group outer.sketch, group verb.lemma,
    group actor.kind, class negated reflexive, group side free verb.negated
    """
)


def thesis_templates(*added: str) -> Templates:
    """Szklarska's (2016): the lemma and the class as shared features, and the form itself."""
    return Templates(dict.fromkeys(GROUPS, ("lemma", "class", *added)), forms=["form"])
