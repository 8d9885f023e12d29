"""The one engine of feature templates: facts about tokens, links between them, and their hashes.

A template is a list of terms, such as ``"class lemma[verb.-1]"``. A term is a *fact* at a *place*.
Without brackets the place is the token itself. In brackets it is a path of *links*, each an offset
or a name: ``lemma[verb.-1]`` is the lemma of the token before this token's verb.
"""

from smt.templates.hashing import TemplateSet, hash_tables, template_set
from smt.templates.links import follow_links
from smt.templates.notation import HERE, Term, listed, with_old_padding, with_seed_of
from smt.templates.tokens import Tokens

__all__ = [
    "HERE",
    "TemplateSet",
    "Term",
    "Tokens",
    "follow_links",
    "hash_tables",
    "listed",
    "template_set",
    "with_old_padding",
    "with_seed_of",
]
