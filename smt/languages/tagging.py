"""The features of new taggers, and what a language adds. A trained tagger carries its own copy."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from smt.templates import listed


class NearestWord(NamedTuple):
    """A link to the nearest word of some kind."""

    side: int  # -1 for left, 1 for right.
    finds: str  # Words, classes, or classes with a case; after "not", all but these.
    stops: str = ""


class TagFeatures(NamedTuple):
    """The templates of one pass. ``0`` is the bias."""

    #: Paired with each attribute of a candidate's tag.
    contexts: list[str]
    #: A key of the candidate, such as ``tag``; perhaps its agreement with all the tags at a place
    #: (``agree@place``) or with the first pass's guess there (``match@place``); and then terms.
    candidates: list[str]
    links: dict[str, NearestWord] = {}  # noqa: RUF012 (never changed in place)


class NetworkFeatures(NamedTuple):
    """What a network reads, besides a word's possible tags."""

    #: Templates of the word alone.
    words: list[str]
    #: Templates of candidates, as in `TagFeatures` but without links.
    candidates: list[str]


class TaggingRules(NamedTuple):
    """For a language with a dictionary and positional tags."""

    #: One or two, with the same links.
    passes: list[TagFeatures]
    network: NetworkFeatures
    #: Classes whose words can stand for one another, given the same tag.
    open_classes: tuple[str, ...]
    #: From a form and its tag, whether running text may join it to the word before.
    is_clitic: Callable[[str, str], bool]
    #: Between them, they have the tags of all such joined words.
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

#: Too many tags for each to be an attribute, so the candidates' features name the whole tag.
MANY_TAGS = TagFeatures(
    contexts=ANY_LANGUAGE.contexts + listed("kin kinship, kin suffix1, kin suffix2"),
    candidates=listed("""
        prior, source, tag, tag word, tag suffix2, tag suffix3, class agree@1 likely[1]
    """),
)
