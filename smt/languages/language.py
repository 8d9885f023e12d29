"""What the tools ask of a language. The answers here serve one that has no file of its own.

What a source language's words tell of the endings in its translation.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple


class TranslationCues(NamedTuple):
    """Forms, in lower case. Stored post-editors depend on the words of each list."""

    pronouns: tuple[str, ...]
    #: Pronouns that can be a verb's subject.
    subjects: tuple[str, ...]
    #: Pronouns that show the gender or the number of someone, even in a later clause.
    persons: tuple[str, ...]
    prepositions: tuple[str, ...]
    auxiliaries: tuple[str, ...]
    other_auxiliaries: tuple[str, ...]
    negations: tuple[str, ...]
    #: Those that stand between a subject and its verb.
    adverbs: tuple[str, ...]
    determiners: tuple[str, ...]
    other_function_words: tuple[str, ...]
    #: The first that fits a word is its ending.
    endings: tuple[str, ...]
    past_ending: str
    #: Irregular ones, which lack that ending.
    past_forms: tuple[str, ...]
    participles: tuple[str, ...]


if TYPE_CHECKING:
    from features.kernels import Array
    from smt.languages.tagging import TaggingRules
    from smt.morphology import Dictionary, Form
    from smt.templates import Tokens

#: The values of the fact ``group``, which `Language.link_tokens` gives each token.
GROUPS = ("noun", "adjective", "verb", "other")


class WordClasses(NamedTuple):
    """Word classes by role. A class is a positional tag's first field, or all of a plain tag.

    >>> Language().classes.infinitive
    ('VB',)
    """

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
    abbreviation: tuple[str, ...] = ()


class FunctionWords(NamedTuple):
    """Lemmas by role, for the roles that word classes do not show.

    >>> FunctionWords(negation=("ne",)).copula
    ()
    """

    negation: tuple[str, ...] = ()
    reflexive: tuple[str, ...] = ()
    relative: tuple[str, ...] = ()
    copula: tuple[str, ...] = ()
    determiners: tuple[str, ...] = ()
    #: These are forms, since their lemma is a personal pronoun.
    possessives: tuple[str, ...] = ()
    #: Forms that treebanks split off a verb, and Moses splits one letter later.
    negative_clitics: tuple[str, ...] = ()


class LemmaFacts(NamedTuple):
    """What the dictionary alone tells of a lemma in a class."""

    kind: str  # The class, with what governs other words: a noun's gender, a preposition's cases.
    sketch: str  # The lemma of a function word, and the class of any other.
    gender: str  # A noun's, and the class of any other word.
    sort: str  # Such as a surname, or a transitive verb.


class FormRules(NamedTuple):
    """What it takes to choose among a lemma's forms, besides the dictionary.

    >>> from smt.languages import POLISH
    >>> POLISH.form_rules().attributes_of("prep:gen")
    ('gen',)
    """

    #: What tags may have in common, and so share weights by. Stored models depend on the order.
    attributes: tuple[str, ...]
    #: The attributes of spellings that depend on a neighbour.
    variants: tuple[str, ...]
    attributes_of: Callable[[str], tuple[str, ...]]
    #: From a lemma in lower case, its class, its forms in that class and all its forms.
    describe: Callable[[str, str, list[Form], list[Form]], LemmaFacts]
    #: The words of running text that are made from a form, with tags of the given tagset.
    whole_words: Callable[[Form, str], Iterable[Form]]
    #: From a lemma in lower case, the kind of its first sounds, if they may change the word before.
    cluster: Callable[[str], str]


class Agreement(NamedTuple):
    """Pairs of tokens that share some categories."""

    dependents: Array
    heads: Array
    categories: tuple[str, ...]


class CategoryRules(NamedTuple):
    """What it takes to give a lemma the categories that a user asks for.

    >>> from smt.languages import POLISH
    >>> POLISH.category_rules().classes_for("verb", {"Tense": "Past"})
    ('praet', 'winien', 'qub')
    """

    #: The categories of tags besides `smt.morphology.CATEGORIES`, with their values.
    categories: Mapping[str, tuple[str, ...]]
    #: From a tag, the values that it has without spelling them out, such as a tense.
    implied: Callable[[str], Iterable[str]]
    #: From parsed FEATS, what they say of those categories.
    read_feats: Callable[[Mapping[str, str]], dict[str, str]]
    #: From a class or a UPOS in lower case, and parsed FEATS: the classes to try, in order.
    classes_for: Callable[[str, Mapping[str, str]], tuple[str, ...]]
    #: The words that surely agree, from linked tokens and a test of which may have a value.
    agreements: Callable[[Tokens, Callable[[str], Array]], list[Agreement]]
    #: The class of endings that corpora split off, and the classes that take them.
    clitic: str
    hosts: tuple[str, ...]
    #: The lemma of the particle that makes them conditional.
    conditional: str
    #: The values that those classes have only with a clitic, and the genders that can speak.
    by_clitics: tuple[str, ...]
    speakers: tuple[str, ...]


class Language:
    """A language that is known only from a corpus, with Penn's or the universal tags.

    A subclass for a language says what more there is to know, and is listed in `LANGUAGES`.
    ``code`` is what ``--lang`` calls it.

    >>> class Czech(Language):
    ...     words = FunctionWords(reflexive=("se", "si"))
    >>> Czech("cs").words.reflexive, Czech("cs").dictionary()
    (('se', 'si'), None)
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

    def tagging_rules(self) -> TaggingRules | None:
        """The rules for tagging with the dictionary. Without them, only a corpus is used."""
        return None

    def form_rules(self) -> FormRules | None:
        """The rules for inflecting and post-editing, which also need a dictionary."""
        return None

    def category_rules(self) -> CategoryRules | None:
        """The rules by which the inflector reads the categories that it is given."""
        return None

    def link_tokens(self, tokens: Tokens, has_choice: Array) -> None:
        """Add a rough syntax: the links and facts that `smt.paradigms.choices` reads.

        The tokens have a lemma, a class and `LemmaFacts`. ``has_choice`` is whether each has
        several forms or tags, and the link ``previous`` chains those.
        """
