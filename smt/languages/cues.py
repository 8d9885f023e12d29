"""What a source language's words tell of the endings in its translation."""

from typing import NamedTuple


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
