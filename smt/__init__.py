"""This package reranks, tags, parses and inflects text for machine translation."""

from features.lazy import lazy_exports

_HOMES = {
    "read_nbest": "nbest",
    "merge": "data.translations",
    "Reranker": "rerank.reranker",
    "Tagger": "tagging.tagger",
    "Parser": "parsing.parser",
    "Inflector": "inflection.inflector",
    "inflect": "inflection.phrases",
    "PostEditor": "postedit.posteditor",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
