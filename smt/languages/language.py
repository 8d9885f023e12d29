"""What the tools ask of a language. The answers here serve one that has no file of its own."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from features.kernels import Array
    from smt.morphology import Dictionary
    from smt.templates import Tokens


class WordClasses(NamedTuple):
    """Word classes by role. A class is a positional tag's first field, or all of a plain tag."""

    verb: tuple[str, ...] = ()
    #: Verbs that can head a clause.
    finite_verb: tuple[str, ...] = ()
    infinitive: tuple[str, ...] = ()
    #: Verbs that are uninflected, and so show neither tense nor agreement.
    uninflected_verb: tuple[str, ...] = ()
    #: Classes among which one verb moves as it is conjugated.
    conjugation: tuple[str, ...] = ()
    #: With the pronouns that stand for nouns.
    noun: tuple[str, ...] = ()
    pronoun: tuple[str, ...] = ()
    #: A reflexive pronoun, where it has a class of its own.
    reflexive: tuple[str, ...] = ()
    adjective: tuple[str, ...] = ()
    adverb: tuple[str, ...] = ()
    numeral: tuple[str, ...] = ()
    preposition: tuple[str, ...] = ()
    determiner: tuple[str, ...] = ()
    coordinator: tuple[str, ...] = ()
    subordinator: tuple[str, ...] = ()
    particle: tuple[str, ...] = ()
    punctuation: tuple[str, ...] = ()


class FunctionWords(NamedTuple):
    """Lemmas by role, for the roles that word classes do not show."""

    negation: tuple[str, ...] = ()
    reflexive: tuple[str, ...] = ()
    relative: tuple[str, ...] = ()
    copula: tuple[str, ...] = ()
    determiners: tuple[str, ...] = ()
    #: These are forms, since their lemma is a personal pronoun.
    possessives: tuple[str, ...] = ()


class Language:
    """A language that is known only from a corpus, with Penn's or the universal tags.

    A subclass for a language says what more there is to know, and is listed in `LANGUAGES`.
    """

    #: Whether `dictionary` gives one, which may take an optional package to open.
    has_dictionary = False
    classes = WordClasses(
        verb=("VB", "VBD", "VBG", "VBN", "VBP", "VBZ", "MD", "VERB", "AUX"),
        finite_verb=("VBD", "VBP", "VBZ", "MD"),
        infinitive=("VB",),
        noun=("NN", "NNS", "NNP", "NNPS", "PRP", "NOUN", "PROPN", "PRON"),
        pronoun=("PRP", "PRON"),
        adjective=("JJ", "JJR", "JJS", "ADJ"),
        adverb=("RB", "RBR", "RBS", "ADV"),
        numeral=("CD", "NUM"),
        preposition=("IN", "TO", "ADP"),
        determiner=("DT", "PDT", "DET"),
        coordinator=("CC", "CCONJ"),
        subordinator=("SCONJ",),
        particle=("RP", "PART"),
        punctuation=("PUNCT",),
    )
    words = FunctionWords()

    def __init__(self, code: str | None = None) -> None:
        self.code = code

    def dictionary(self, tagset: str = "nkjp") -> Dictionary | None:
        """A new dictionary that analyses and generates words, if the language has one."""
        return None

    def link_tokens(self, tokens: Tokens) -> None:
        """Add the links and facts of a rough syntax to tokens that have a lemma and a class."""

    def link_chain(self, tokens: Tokens, is_member: Array) -> None:
        """Link each token to the previous member of a chain, and say what divides the two."""
