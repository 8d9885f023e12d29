import gzip
import json
import random

import conllu
import numpy as np
import pytest

from features.errors import InputError
from smt.corpus import Corpus, read_corpus
from smt.corpus.corpus import FIELDS, factors
from smt.segmentation.inputs import token_chunks
from smt.text.punctuation import looks_raw
from smt.text.tokenizer import token_spans
from smt.text.vocabulary import Coded, Vocabulary
from tests.smt.grammar import treebank

CONLLU = """\
# sent_id = 1
# text = Byłem w Nowym Jorku
1-2	Byłem	_	_	_	_	_	_	_	_
1	Był	być	AUX	praet	_	0	root	_	_
2	em	być	AUX	aglt	_	1	aux	_	_
2.1	tam	tam	ADV	adv	_	_	_	1:advmod	_
3	Nowy Jork	Nowy Jork	PROPN	subst	Case=Nom	1	obl	_	SpaceAfter=No

1	#	#	SYM	interp	_	0	root	_	_

"""
COLUMNS = "<s>\nAla\tAla\tsubst\n10 000\t10 000\tnum\n</s>\n<s>\nkota\tkot\tsubst\n</s>\n"
CHUNKED = "Hares NNS B-NP\nrun VBP B-VP\n\nGo VB B-VP\n! . O\n"


def split_word(word):
    return [word[start:end] for start, end in token_spans(word)]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "file"

    return save


def streamed(path, kind="auto"):
    return Corpus.joined([corpus for corpus, _ in token_chunks(path, Vocabulary(), kind)])


def test_conllu_matches_the_reference_reader_and_is_written_back(saved):
    corpus = read_corpus(saved(CONLLU))
    words = [each.filter(id=lambda id: isinstance(id, int)) for each in conllu.parse(CONLLU)]
    for name in ("form", "lemma", "upos", "xpos", "deprel"):
        assert corpus.sentences(name) == [[word[name] for word in each] for each in words]
    assert corpus.conllu() == CONLLU


@pytest.mark.parametrize("text", [CONLLU, COLUMNS, CHUNKED])
@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.rstrip(),
        lambda text: "\n \n" + text.replace("\n\n", "\n\n\t\n"),
        lambda text: text.replace("\n", " \n"),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_files_as_people_save_them(saved, text, resave):
    clean = read_corpus(saved(text)).conllu()
    assert read_corpus(saved(resave(text))).conllu() == clean


@pytest.mark.parametrize("size", [300, 777])
def test_block_size_changes_neither_sentences_nor_line_numbers(saved, monkeypatch, size):
    text = treebank(30).conllu()
    whole = read_corpus(saved(text))
    monkeypatch.setattr("smt.text.lines.BLOCK_BYTES", size)
    cut = read_corpus(saved(text))
    assert cut.conllu() == text
    assert cut.line_numbers.tolist() == whole.line_numbers.tolist()


def test_columns_are_told_apart(saved):
    thesis, chunked = read_corpus(saved(COLUMNS)), read_corpus(saved(CHUNKED))
    assert thesis.sentences("lemma") == [["Ala", "10 000"], ["kot"]]
    assert chunked.sentences("xpos") == [["NNS", "VBP"], ["VB", "."]]
    assert read_corpus(saved(chunked.conllu()))["chunk"] == ["B-NP", "B-VP", "B-VP", "O"]
    assert streamed(saved("hares\tNNS\thare\nran\tVBD\trun\n"))["lemma"] == ["hare", "run"]
    assert read_corpus(saved("a DT\nhare NN\n"))["xpos"] == ["DT", "NN"]
    assert streamed(saved("DT\ta\nNN\thare\nNN\trun\n"))["form"] == ["a", "hare", "run"]


@pytest.mark.parametrize("indent", [None, 2])
def test_json_takes_the_chosen_reading(saved, indent):
    lexes = [{"base": "mama", "CTag": "subst"}, {"base": "mieć", "CTag": "fin", "disamb": True}]
    corpus = read_corpus(saved(json.dumps([[{"orth": "mam", "lexes": lexes}]], indent=indent)))
    assert (corpus["form"], corpus["lemma"], corpus["xpos"]) == (["mam"], ["mieć"], ["fin"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CONLLU.replace("\taux\t_", "\taux"), ":5: CoNLL-U needs 10 fields"),
        (CONLLU.replace("\t", " "), ":3: CoNLL-U needs 10 fields"),
        (CONLLU.replace("\n\n1\t#", "\n1\t#"), ":8: the ID is 1, not 4; is a blank line"),
        (CONLLU.replace("2.1", "x"), ":6: 'x' is not a token's ID"),
        (CONLLU.replace("\tem\t", "\t\t"), ":5: field 2 is empty"),
        (CONLLU.encode("iso-8859-2"), ":2: the text is not UTF-8"),
        (CONLLU.replace("\n", "\r"), "bare carriage returns"),
        (CHUNKED + "a b c d\n", ":6: the file's columns are 'form xpos chunk'"),
        ("form lemma tag\n" + COLUMNS, ":1: this line comes before the first <s>"),
        (CHUNKED + "a DT NP\n", ":6: 'NP' is not a chunk label"),
        ('[[{"orth":\n}]]', ":2: the JSON is malformed"),
        ('[[{"orth": "a"}]]', "sentence 1, token 1: it needs"),
        ("this is only a line of text\n", "not an annotated corpus"),
        ("Word\tPOS\na\tDT\n", ":1: this line names the columns"),
        ("a\tDET\tDT\nhare\tNOUN\tNN\n", "not an annotated corpus"),
        ("1\ta\tDT\n2\thare\tNN\n", "not an annotated corpus"),
        ("", "no tokens"),
    ],
)
def test_a_malformed_corpus_is_refused_by_line(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_corpus(saved(content))


def test_tokens_cover_exactly_what_is_not_space():
    rng = random.Random(0)
    pieces = [*"ab ż1 .,'’-\"(@\u00a0\u0301", "n't", "www.", "Mr."]
    for _ in range(500):
        line = "".join(rng.choices(pieces, k=rng.randrange(20)))
        tokens = [line[start:end] for start, end in token_spans(line)]
        assert "".join(tokens) == "".join(line.split())
        assert tokens == [token for run in line.split() for token in split_word(run)]


def test_raw_text_is_split_and_keeps_its_spacing(saved):
    corpus = streamed(saved("Mr. Hare won't pay $3.50, ok?\n\nNo.\n"))
    first = ["Mr.", "Hare", "wo", "n't", "pay", "$", "3.50", ",", "ok", "?"]
    assert corpus.sentences() == [first, [], ["No", "."]]
    spaced = zip(first, corpus["misc"])
    assert (
        "".join(w + " " * (misc == "_") for w, misc in spaced) == "Mr. Hare won't pay $3.50, ok? "
    )
    assert read_corpus(saved(corpus.conllu())).sentences() == corpus.sentences()


def test_tokenized_text_and_lists_keep_their_tokens(saved):
    line = "e-mail , np. &quot; a|b ."
    assert not looks_raw([line])
    assert streamed(saved(line)).sentences() == [line.split()]
    lists = streamed(saved("3 ||| a b-c ||| F= 1 ||| 1\n3 |||  ||| F= 1 ||| 0\n"))
    assert lists.sentences() == [["a", "b-c"], []]
    assert "# sent_id = 3-2\n" in lists.conllu()


def test_factors_never_break_a_token():
    corpus = Corpus.of([["a b", "&quot;"], []], lemma=[["a b", "<"], []], xpos=[["X|Y", "."], []])
    assert factors(corpus) == b"a_b|a_b|X&#124;Y &quot;|&lt;|.\n\n"


@pytest.mark.parametrize(
    "lists",
    [
        "S-0\tx\nH-0\t-0.5\ta b\nH-0\t-0.7\tc\n",
        '{"scores": [1, 2], "translations": ["a b", "c"]}\n',
    ],
)
def test_lists_of_neural_decoders_are_not_taken_for_text(saved, lists):
    assert streamed(saved(lists)).sentences() == [["a", "b"], ["c"]]
    assert streamed(saved("{name} left\n")).sentences() == [["{name}", "left"]]


def test_bare_carriage_returns_are_refused_even_before_a_last_line_feed(saved):
    with pytest.raises(InputError, match="file:1: lines end in bare carriage returns"):
        streamed(saved("a b\rc d\r\n"))


def test_chunks_are_read_when_the_first_word_has_none(saved):
    rows = "1\tOh\t_\t_\tUH\t_\t_\t_\t_\t_\n2\tgo\t_\t_\tVB\t_\t_\t_\t_\tChunk=B-VP\n"
    assert read_corpus(saved(rows))["chunk"] == ["O", "B-VP"]


def test_columns_of_ids_are_written_as_their_strings_are():
    chance, names = np.random.default_rng(0), ["unused", "a", "żółć", "long" * 30, "_"]
    for _ in range(30):
        offsets = np.append(0, chance.integers(4, size=chance.integers(5)).cumsum())
        fields = ["form", *chance.choice(FIELDS[1:], 4).tolist()]
        coded = {field: Coded(names, chance.integers(1, 5, offsets[-1])) for field in fields}
        corpus = Corpus(coded, offsets)
        corpus = corpus.replace(**{field: corpus[field] for field in fields[3:]})
        expected = ""
        for sentence in zip(*map(corpus.sentences, FIELDS)):
            rows = ["\t".join([str(at), *row]) for at, row in enumerate(zip(*sentence), 1)]
            expected += "\n".join(rows or ["# text ="]) + "\n\n"
        assert corpus.conllu() == expected
