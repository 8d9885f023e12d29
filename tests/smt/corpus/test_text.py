import random
import unicodedata

import numpy as np
import pytest
import regex

from features.errors import InputError
from features.hashing import padded
from smt.corpus import Corpus
from smt.segmentation.inputs import token_chunks
from smt.text.punctuation import looks_raw
from smt.text.sentences import Sentences
from smt.text.tokenizer import Tokenizer, token_spans, word_spans
from smt.text.vocabulary import Vocabulary


def split_word(word):
    return [word[start:end] for start, end in token_spans(word)]


@pytest.fixture
def tokens(tmp_path):
    def read(text, kind="auto"):
        (tmp_path / "file").write_text(text)
        chunks = token_chunks(tmp_path / "file", Vocabulary(), kind)
        return Corpus.joined([corpus for corpus, _ in chunks]).sentences()

    return read


@pytest.mark.parametrize(
    "line", ["भारत देश है", "தமிழ் ஒரு மொழி", "می\u200cخواهم كَتَبَ", "မြန်မာ น้ำ", "👩‍👩‍👧 🇵🇱 👍🏽 #️⃣ ❤️"]
)
def test_words_of_any_script_stay_whole(tokens, line):
    assert tokens(line, "raw") == [line.split()]


@pytest.mark.parametrize("spans", [token_spans, word_spans])
def test_tokens_are_whole_clusters_and_the_same_in_any_normal_form(spans):
    rng = random.Random(0)
    pieces = [*"aÉż1.,'-(@≠한\u0301\u200d\u093f\u037e", "n't", "🇵", "👩", "A."]
    for _ in range(2000):
        run = "".join(rng.choices(pieces, k=rng.randrange(1, 9)))
        found = []
        for form in ("NFC", "NFD"):
            text = unicodedata.normalize(form, run)
            edges = {cluster.end() for cluster in regex.finditer(r"\X", text)}
            assert {end for _, end in spans(text)} <= edges
            found.append([unicodedata.normalize("NFC", text[a:b]) for a, b in spans(text)])
        assert found[0] == found[1] and "".join(found[0]) == unicodedata.normalize("NFC", run)


@pytest.mark.parametrize("word", ["kota.", "है।", "猫。", "كتاب؟", "ነው።", "է։", "się."])
@pytest.mark.parametrize("head", ["", "bez kropki\n", "z kropką .\n"])
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_final_mark_is_split_off_whatever_came_before(tokens, word, head, form):
    word = unicodedata.normalize(form, word)
    assert looks_raw([word])
    assert tokens(head * 300 + word)[-1] == split_word(word) == [word[:-1], word[-1]]


@pytest.mark.parametrize("spans", [token_spans, word_spans])
def test_the_tokenizers_short_cuts_change_nothing(spans):
    rng = random.Random(0)
    pieces = ["kota", "żółw", "дом", "Mrs", "www", "A", "ൎ", "n't", *'.,:;!?")“”-(']
    runs = ["".join(rng.choices(pieces, k=rng.randrange(1, 5))) for _ in range(5000)]
    tokenizer = Tokenizer(vocabulary := Vocabulary(str), spans)
    expected = [" ".join(run[start:end] for start, end in spans(run)) for run in runs]
    assert tokenizer.read(runs, "raw").sentences.lines(vocabulary) == expected


def test_clitics_numbers_and_apostrophes():
    assert split_word("(\"isn't,") == ["(", '"', "is", "n't", ","]
    assert (split_word("3,5%"), split_word("Kennedy'ego")) == (["3,5", "%"], ["Kennedy'ego"])


def test_tokenized_lines_stay_whole_after_raw_ones(tokens):
    line = "don &apos;t e-mail &quot; np. ."
    assert not looks_raw(["&quot; tak &quot;"])
    assert tokens("Mam kota.\n" * 300 + line)[-1] == line.split()


def test_a_line_without_marks_is_read_as_the_others_are(tokens):
    assert tokens("I don't\n" * 300 + "Yes.")[0] == ["I", "do", "n't"]
    assert tokens("I don't\n" * 300 + "Yes .")[0] == ["I", "don't"]
    assert tokens("Mam kota. A ty") == [["Mam", "kota", ".", "A", "ty"]]


def test_raw_lists_are_split_unless_said_to_be_tokenized(tokens):
    lists = "0 ||| Mam kota. ||| F= 1 ||| 1\n"
    assert tokens(lists) == tokens(lists, "raw") == [["Mam", "kota", "."]]
    assert tokens(lists, "tokenized") == [["Mam", "kota."]]


def test_two_tabbed_columns_are_a_corpus(tokens):
    assert tokens("a\tdet\nhare\tnoun\n\nNew York\tname\n") == [["a", "hare"], ["New York"]]


@pytest.mark.parametrize(
    "text",
    [
        "a DT\nhare NN\n. .\n",
        "Ala Ala subst:sg:nom:f\nma mieć fin:sg:ter:imperf\n",
        "a,DT\nhare,NN\n",
        "1\tHares run.\n2\tSo do bears.\n",
        "a\tDT\tB-NP\tO\nhare\tNN\tI-NP\tO\n",
    ],
)
def test_columns_that_may_be_sentences_are_refused(tokens, text):
    with pytest.raises(InputError, match=r"file:1: .*--input corpus.*--input raw"):
        tokens(text)
    assert tokens(text, "tokenized") == [line.split() for line in text.splitlines()]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('"a"\t"DT"\n"hare"\t"NN"\n', ":1: the cells are in quotation marks"),
        ('"a"\tDT\n"hare"\tNN\n', ":1: the cells are in quotation marks"),
        ('"a" "DT"\n"hare" "NN"\n', ":1: the cells are in quotation marks"),
        ('a\tDT\n""""\tSYM\nhare\tNN\n', ":2: the cells are in quotation marks"),
        ("My corpus\na\tdet\nhare\tnoun\n", ":1: this line is a title"),
        ("Słowo\tZnacznik\nAla\tsubst:sg\nma\tfin:sg\n", ":1: this line is a title"),
        ("text\tpart of speech\na\tDT\nhare\tNN\n", ":1: this line is a title"),
    ],
)
def test_quoted_cells_and_titles_are_refused(tokens, text, cause):
    with pytest.raises(InputError, match=cause):
        tokens(text)


def test_quotation_marks_may_be_tokens_and_text(tokens):
    assert tokens('"\tinterp\nNie\tqub\n"\tinterp\n') == [['"', "Nie", '"']]
    assert tokens('"Nie."\n') == [['"', "Nie", ".", '"']]


@pytest.mark.parametrize("comment", ["# tagged today", "// tagged today"])
def test_json_may_follow_a_comment(tokens, comment):
    token = '{"orth": "kota", "lexes": [{"base": "kot", "CTag": "subst"}]}'
    assert tokens(f"{comment}\n[[{token}]]\n") == [["kota"]]


def test_a_vocabulary_keeps_its_ids_as_it_grows_and_after_bad_bytes():
    words = [f"w{number}" for number in range(200_000)] + ["long" * 2_000_000]
    vocabulary = Vocabulary()
    Sentences.of([" ".join(words[:5000])], vocabulary)
    with pytest.raises(UnicodeDecodeError):
        vocabulary.add_spans(padded(b"new \xff"), np.array([0, 4]), np.array([3, 1]))
    for _ in range(2):
        ids = Sentences.of([" ".join(words)], vocabulary).words
        assert ids.tolist() == list(range(len(words)))
    assert vocabulary.words == words
    assert len(set(vocabulary.hashes.tolist())) < len(words)  # Some hashes collided.
