"""The one engine of feature templates: facts about tokens, links between them, and their hashes.

A template is a list of terms, such as ``"class lemma[verb.-1]"``. A term is a *fact* at a *place*.
Without brackets the place is the token itself. In brackets it is a path of *links*, each an offset
or a name: ``lemma[verb.-1]`` is the lemma of the token before this token's verb.
"""

from smt.templates.hashing import TemplatePlan, TemplateSet, hash_tables, hash_template
from smt.templates.links import follow_links
from smt.templates.notation import HERE, ZERO, Term, listed, with_old_padding, with_seed_of
from smt.templates.tokens import Tokens

__all__ = [
    "HERE",
    "ZERO",
    "TemplatePlan",
    "TemplateSet",
    "Term",
    "Tokens",
    "follow_links",
    "hash_tables",
    "hash_template",
    "listed",
    "with_old_padding",
    "with_seed_of",
]
