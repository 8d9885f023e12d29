"""This module defines default feature templates for taggers, and a language's `TaggingRules`.

A trained tagger carries its own copy of its templates, so edits here affect only new taggers.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from smt.templates import listed


class NearestWord(NamedTuple):
    """A `NearestWord` defines a search for a nearby word, such as the last preposition on the left.

    Feature templates refer to the word that it finds by its key in `TagFeatures.links`.
    """

    side: int  # -1 for left, 1 for right.
    finds: str  # Words, classes, or classes with a case; after "not", all but these.
    stops: str = ""  # Words or classes that end the search.


class TagFeatures(NamedTuple):
    """`TagFeatures` holds the feature templates of one tagging pass. Template ``0`` is the bias."""

    #: These templates are paired with each attribute of a candidate's tag.
    contexts: list[str]
    #: Each template starts with a key of the candidate, such as ``tag``. Next may come its
    #: agreement with all the tags at a place (``agree@place``), or with the first pass's guess
    #: there (``match@place``). Ordinary terms follow.
    candidates: list[str]
    links: dict[str, NearestWord] = {}  # noqa: RUF012 (never changed in place)


class NetworkFeatures(NamedTuple):
    """`NetworkFeatures` holds the feature templates of a tagger's neural network.

    The network also reads each word's possible tags, which need no template.
    """

    #: Templates of the word alone.
    words: list[str]
    #: Templates of candidates, as in `TagFeatures` but without links.
    candidates: list[str]


class TaggingRules(NamedTuple):
    """`TaggingRules` says how to tag a language that has a dictionary and positional tags."""

    #: One or two passes, with the same links.
    passes: list[TagFeatures]
    network: NetworkFeatures
    #: Classes whose words can stand for one another, given the same tag.
    open_classes: tuple[str, ...]
    #: This tells, from a form and its tag, whether running text may join it to the word before.
    is_clitic: Callable[[str, str], bool]
    #: Sample words that together have every tag that a word with clitics can have.
    words_with_clitics: list[str]
    #: The dictionary's kinds of proper names. Stored models depend on their order.
    name_kinds: tuple[str, ...]


ANY_LANGUAGE = TagFeatures(
    contexts=listed("""
        0, word, shape, shape shape[-1], shape[-1] shape shape[1],
        suffix1, suffix2, suffix3, suffix4, suffix5,
        prefix1, prefix2, prefix3, prefix4, shape suffix2, length shape,
        word[-2], word[-1], word[1], word[2], word[-1] word, word word[1], word[-1] word[1],
        suffix3[-1], suffix3[1], suffix2[1], tags, tags[1], tags[-1], likely[2], likely[-2],
        likely[1] likely[2], likely[-2] likely[-1], likely[-1] likely[1], word likely[1],
        word likely[-1], tags likely[1], relatives, relatives suffix2
    """),
    candidates=listed("prior"),
)

#: In a large tagset not every tag can be an attribute, so candidates' features name the whole tag.
MANY_TAGS = TagFeatures(
    contexts=ANY_LANGUAGE.contexts + listed("kin kinship, kin suffix1, kin suffix2"),
    candidates=listed("""
        prior, source, tag, tag word, tag suffix2, tag suffix3, class agree@1 likely[1]
    """),
)
