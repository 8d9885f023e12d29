import numpy as np

from smt.data.dataset import open_dataset
from smt.postedit.drafts import DraftReader
from smt.postedit.training import TaggedLists

SOURCES = ["she has never been liked by the old cats .", "a b c"]
LISTS = [
    "0 ||| lubi piękny kot nie . ||| LM0= 0 ||| 0 ||| 4-0 6-1 7-1 8-2 9-4",
    "1 ||| kot widzi dom ||| LM0= 0 ||| 0 ||| 0-0 1-1 2-2",
]
REFERENCES = ["piękne koty jej lubiły .", "ptak lubi most"]


def test_words_know_their_source_and_references_borrow_it(polish_tagger):
    reader = DraftReader(polish_tagger)
    examples = TaggedLists.read(reader, open_dataset(LISTS, REFERENCES, SOURCES), [0])

    def fact(words, name):
        return " ".join(reader.paradigms.spell(words.facts[name][:5])).replace("<none>", "_")

    for name, expected in {
        "source_word": "liked old cats _ .",
        "source_first": "_ the _ _ _",
        "sketch_word": "-ed - -s _ .",
        "source_subject": "she the old _ cats",
        "source_governor": "been by old _ cats",
        "source_first_auxiliary": "has has has _ has",
        "source_preposition": "_ by by _ by",
        "source_jump": "9 4 3 9 9",
    }.items():
        assert fact(examples.entries, name) == expected, name
    assert fact(examples.references[0], "source_word") == "old cats _ liked ."
    assert fact(examples.references[0], "written") == REFERENCES[0]
    assert np.array_equal(examples.usable, [0])
