"""This module defines `Language`, and the records of word lists and rules that it provides.

The base class `Language` serves any language that has no module of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from features.kernels import Array
    from smt.languages.tagging import TaggingRules
    from smt.morphology import Dictionary, Form, Tag
    from smt.templates import Tokens


class TranslationCues(NamedTuple):
    """`TranslationCues` lists the source words that hint at the endings in a translation.

    The words are forms in lower case. Stored post-editors depend on the words of each list.
    """

    pronouns: tuple[str, ...]
    #: Pronouns that can be a verb's subject.
    subjects: tuple[str, ...]
    #: Pronouns that show the gender or the number of someone, even in a later clause.
    persons: tuple[str, ...]
    prepositions: tuple[str, ...]
    auxiliaries: tuple[str, ...]
    other_auxiliaries: tuple[str, ...]
    negations: tuple[str, ...]
    #: Adverbs that stand between a subject and its verb.
    adverbs: tuple[str, ...]
    determiners: tuple[str, ...]
    other_function_words: tuple[str, ...]
    #: A word's ending is the first of these that fits.
    endings: tuple[str, ...]
    past_ending: str
    #: Irregular past forms, which lack `past_ending`.
    past_forms: tuple[str, ...]
    participles: tuple[str, ...]


#: The values of the fact ``group``, which `Language.link_tokens` gives each token.
GROUPS = ("noun", "adjective", "verb", "other")


class WordClasses(NamedTuple):
    """`WordClasses` says which of a tagset's word classes are verbs, nouns, prepositions and so on.

    A class is a positional tag's first field, such as ``subst``, or a whole tag such as ``NN``.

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
    #: Nouns, and the pronouns that stand for nouns.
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
    """`FunctionWords` lists the lemmas that tags do not single out, such as negations and copulas.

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
    """`LemmaFacts` holds what the dictionary says of a lemma, such as a noun's gender."""

    kind: str  # The class, with what governs other words: a noun's gender, a preposition's cases.
    sketch: str  # The lemma of a function word, or the class of any other word.
    gender: str  # The gender of a noun, or the class of any other word.
    sort: str  # A subclass, such as surnames or transitive verbs.


class FormRules(NamedTuple):
    """`FormRules` holds what is needed, besides the dictionary, to choose among a lemma's forms.

    >>> from smt.languages import POLISH
    >>> POLISH.form_rules().attributes_of("prep:gen")
    ('gen',)
    """

    #: Tags share the weights of the attributes they have in common. Stored models need this order.
    attributes: tuple[str, ...]
    #: The attributes of spellings that depend on a neighbour.
    variants: tuple[str, ...]
    attributes_of: Callable[[str], tuple[str, ...]]
    #: This takes a lemma in lower case, its class, its forms in that class and all its forms.
    describe: Callable[[str, str, list[Form], list[Form]], LemmaFacts]
    #: This gives the words of running text that are made from a form, with tags of a given tagset.
    whole_words: Callable[[Form, str], Iterable[Form]]
    #: This classifies the first sounds of a lower-case lemma, if they may change the word before.
    cluster: Callable[[str], str]
    #: This gives the forms of a noun of several words, with tags of a given tagset, or none.
    phrase_forms: Callable[[str, str], list[Form]]


class Agreement(NamedTuple):
    """An `Agreement` holds pairs of tokens that have the same values in the given categories."""

    dependents: Array
    heads: Array
    categories: tuple[str, ...]


class CategoryRules(NamedTuple):
    """`CategoryRules` holds a language's rules for inflecting a lemma as a user asks.

    The user asks for grammatical categories, such as the plural or the past tense.

    >>> from smt.languages import POLISH
    >>> POLISH.category_rules().classes_for("verb", {"Tense": "Past"})
    ('praet', 'winien', 'qub')
    """

    #: The categories of tags besides `smt.morphology.CATEGORIES`, with their values.
    categories: Mapping[str, tuple[str, ...]]
    #: This gives the values that a tag has without spelling them out, such as a tense.
    implied: Callable[[str], Iterable[str]]
    #: This gives the values of categories that parsed FEATS have in this language.
    read_feats: Callable[[Mapping[str, str]], dict[str, str]]
    #: This gives the classes to try, in order, for a class or a lower-case UPOS, and parsed FEATS.
    classes_for: Callable[[str, Mapping[str, str]], tuple[str, ...]]
    #: This finds words that surely agree, given linked tokens and a test of which may have a value.
    agreements: Callable[[Tokens, Callable[[str], Array]], list[Agreement]]
    #: This pairs each later part of a name with an earlier one, given linked tokens.
    name_parts: Callable[[Tokens], list[Agreement]]
    #: This marks, for a value, the tokens that must have it whatever a model predicts.
    required: Callable[[Tokens], Mapping[str, Array]]
    #: The class of endings that corpora split off, and the classes that take them.
    clitic: str
    hosts: tuple[str, ...]
    #: The lemma of the particle that makes the hosts conditional.
    conditional: str
    #: The values that the hosts have only with a clitic, and the genders that a speaker can have.
    by_clitics: tuple[str, ...]
    speakers: tuple[str, ...]


class TaggedWord(NamedTuple):
    """A `TaggedWord` is one word of a sentence, for `RepairRules`. Its lemma is in lower case."""

    form: str
    lemma: str
    tag: Tag

    def is_a(self, classes: tuple[str, ...]) -> bool:
        return self.tag.word_class in classes


class RepairRules(NamedTuple):
    """`RepairRules` holds the rules that overrule the post-editor's models."""

    #: This says whether a word with the second tag is worth checking after one with the first.
    may_break: Callable[[Tag, Tag], bool]
    #: This checks such a word of a sentence, and gives the tags that words must have, by place.
    repairs: Callable[[Sequence[TaggedWord], int, Dictionary], dict[int, Tag]]
    #: This says whether a word of a sentence is right as it is, though a model prefers a new tag.
    is_grammatical: Callable[[Sequence[TaggedWord], int, Tag], bool]


class Language:
    """A `Language` provides a language's word classes, function words, dictionary and rules.

    This base class has only the classes of the Penn and universal tagsets, so models learn the rest
    from a corpus. A subclass adds what is known of one language, and is listed in `LANGUAGES`.
    ``code`` is the language's name for ``--lang``.

    >>> class Czech(Language):
    ...     words = FunctionWords(reflexive=("se", "si"))
    >>> Czech("cs").words.reflexive, Czech("cs").dictionary()
    (('se', 'si'), None)
    """

    #: Whether the language has a `dictionary`. Opening it may need an optional package.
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
        """Return a new dictionary that analyses and generates words, or None if there is none."""
        return None

    def tagging_rules(self) -> TaggingRules | None:
        """Return the rules for tagging with the dictionary. Without them, only a corpus is used."""
        return None

    def form_rules(self) -> FormRules | None:
        """Return the rules for inflecting and post-editing, which also need a dictionary."""
        return None

    def category_rules(self) -> CategoryRules | None:
        """Return the inflector's rules for the categories that users ask for, such as tense."""
        return None

    def repair_rules(self) -> RepairRules:
        """Return the rules that the post-editor follows besides its models. This class has none."""
        return RepairRules(lambda *_: False, lambda *_: {}, lambda *_: False)

    def link_tokens(self, tokens: Tokens, has_choice: Array) -> None:
        """Add a rough syntax to ``tokens``, such as a link from each word to its likely verb.

        The features in `smt.paradigms.choices` use this syntax to choose word forms. The tokens
        already have a lemma, a class and `LemmaFacts`. ``has_choice`` marks the tokens with several
        forms or tags, and the link ``previous`` leads to the nearest of those on the left.
        """
