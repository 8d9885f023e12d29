"""This module lists Polish function words, and the word classes of Morfeusz and of the NKJP."""

from smt.languages.language import FunctionWords, WordClasses

#: Verbs that agree with a subject, and the verbs that take their person from a clitic.
PERSONAL_VERBS, CLITIC_HOSTS = ("fin", "praet", "winien", "bedzie"), ("praet", "winien")
#: The genders of speakers. Any other gender has the same forms, or has no first or second person.
SPEAKING_GENDERS = ("m1", "f")
#: Stored models depend on this list.
WOMEN = ("pani", "kobieta", "matka", "mama", "żona", "córka", "siostra", "dziewczyna")
_FINITE = ("fin", "bedzie", "praet", "impt", "winien", "imps", "pred")
_PRONOUNS = ("ppron12", "ppron3")

CLASSES = WordClasses(
    verb=(*_FINITE, "inf", "pcon", "pant"),
    finite_verb=_FINITE,
    infinitive=("inf",),
    uninflected_verb=("pred", "pcon", "pant"),
    conjugation=("fin", "bedzie", "praet", "impt", "inf"),
    noun=("subst", "depr", "ger", *_PRONOUNS, "siebie"),
    pronoun=_PRONOUNS,
    reflexive=("siebie",),
    adjective=("adj", "ppas", "pact"),
    adverb=("adv",),
    numeral=("num", "numcol"),
    preposition=("prep",),
    coordinator=("conj",),
    subordinator=("comp",),
    particle=("qub", "part"),
    punctuation=("interp",),
    abbreviation=("brev",),
)
WORDS = FunctionWords(
    negation=("nie",),
    reflexive=("się",),
    relative=("który", "jaki"),
    copula=("być", "to"),
    # Polish has no articles, and its tagsets call these adjectives.
    determiners=("ten", "tamten", "ów", "taki", "mój", "twój", "swój", "nasz", "wasz"),
    possessives=("jego", "jej", "ich"),
)
