import random
import re
import unicodedata

import pytest
import sacrebleu

from bench.suites.inflection import generated_lists
from features.errors import InputError
from smt import PostEditor, Tagger
from smt.data.translations import first_entries, read_sentences
from smt.morphology import Dictionary
from smt.nbest import Nbest
from smt.postedit import posteditor

LISTS, REFERENCES, SOURCES = generated_lists(150, 7)
FIRST = [line.split(" ||| ")[1] for line in LISTS[::10]]


def bleu(lines):
    return sacrebleu.corpus_bleu(lines, [REFERENCES], tokenize="none", force=True).score


def test_repairs_raise_bleu(editor, source_editor):
    plain, informed = editor.predict(LISTS), source_editor.predict(LISTS, SOURCES)
    assert bleu(FIRST) + 20 < min(bleu(plain), bleu(informed))
    assert plain == editor.predict(FIRST)


def test_the_source_tells_the_person(source_editor):
    entry = "{} ||| widzi nowy dom . ||| LM0= 0 ||| 0 ||| 0-0 1-1 2-2 3-3"
    repaired = source_editor.predict(
        [entry.format(0), entry.format(1)], ["we nowy dom .", "i nowy dom ."]
    )
    assert repaired == ["widzimy nowy dom .", "widzę nowy dom ."]


def test_raw_text_keeps_its_spacing_case_and_escapes(editor):
    lines = [
        "  Piękna\tkobieta  widzi (piękny szkołę),\u00a0&quot; ",
        "",
        "„piękny kobieta widzi stary dom”...",
        " ",
    ]
    assert editor.predict(lines) == [
        "  Piękna\tkobieta  widzi (piękną szkołę),\u00a0&quot; ",
        "",
        "„piękna kobieta widzi stary dom”...",
        " ",
    ]


@pytest.mark.parametrize(
    "word",
    [
        "Kserokopiarka",
        "Xyzka",
        "szkoła.txt",
        "@szkoła",
        "x_szkoła",
        "szkoła2",
        "12",
        "np",
        "<szkoła>",
    ],
)
def test_unknown_names_numbers_and_identifiers_never_change(editor, word):
    frame = "nowy kot widzi stary dom przy nowej {} ."
    assert editor.predict([frame.format("szkoła")]) == [frame.format("szkole")]
    assert editor.predict([frame.format(word)])[0].split()[-2] == word


def test_a_known_name_inflects(editor):
    assert editor.predict(["nowy kot widzi stary dom przy nowej Warszawa ."])[0].endswith(
        "Warszawie ."
    )


def test_only_inflection_changes_whatever_the_text(editor):
    chance, polish = random.Random(0), Dictionary()
    words = [
        *" ".join(FIRST).split(),
        *["Tom", "Mary", "KOT", "3,5", "byłem", "większy", "nieznany", "(", "?!", "żebym", "ﬁ", "İ"]
        * 30,
    ]
    lines = [
        "".join(
            chance.choice(words) + chance.choice([" ", " ", "  ", ", "])
            for _ in range(chance.randrange(12))
        )
        for _ in range(300)
    ]
    edited, changes = editor.predict(lines), editor.explain(lines)
    differing = []
    for before, after in zip(lines, edited, strict=True):
        assert re.split(r"[^\W\d]+", before) == re.split(r"[^\W\d]+", after)
        pairs = zip(re.findall(r"\w+", before), re.findall(r"\w+", after), strict=True)
        differing += [(old, new) for old, new in pairs if old != new]
    assert (
        differing == [(change.before, change.after) for change in changes] and len(differing) > 30
    )
    for old, new in differing:
        assert {analysis.lemma for analysis in polish.analyses(old)} & {
            analysis.lemma for analysis in polish.analyses(new)
        }
    assert all(editor.margin_ < change.lead <= change.confidence < 1.001 for change in changes)


def test_chunks_and_forgetting_change_nothing(editor, monkeypatch):
    expected = editor.explain(FIRST)
    monkeypatch.setattr(posteditor, "_LINES_AT_ONCE", 40)
    monkeypatch.setattr(posteditor, "_MOST_WORDS", 0)
    assert [change[:6] for change in editor.explain(FIRST)] == [change[:6] for change in expected]


def test_sentences_without_a_list_stay_as_empty_lines(source_editor):
    lists = [line for line in LISTS[:50] if not line.startswith(("0 ", "3 "))] + [
        "5 |||  ||| LM0= 0 ||| 0 ||| "
    ]
    edited = source_editor.predict(lists, SOURCES[:7])
    assert list(map(bool, edited)) == [False, True, True, False, True, False, False]


@pytest.mark.parametrize("lists", [[], ["", " "]])
def test_no_lists_are_not_taken_for_plain_text(source_editor, lists):
    assert source_editor.predict(lists) == source_editor.predict(lists, []) == []
    with pytest.raises(InputError, match="no n-best lists"):
        source_editor.predict(lists, SOURCES)


def test_a_refused_fit_leaves_a_trained_model_as_it_was(source_editor):
    expected = source_editor.predict(LISTS, SOURCES)
    with pytest.raises(InputError, match="two lists or more"):
        source_editor.fit(LISTS[:10], REFERENCES[:1])
    assert source_editor.predict(LISTS, SOURCES) == expected


def test_a_model_that_cannot_help_changes_nothing_and_says_so(polish_tagger, tmp_path):
    messages, (lists, references, _) = [], generated_lists(50, 1)
    model = PostEditor(polish_tagger, log=messages.append).fit(
        lists, references, dev=LISTS, dev_references=FIRST
    )
    model.save(tmp_path / "model")
    assert model.margin_ is None and "changes nothing" in messages[-1]
    assert PostEditor.load(tmp_path / "model").predict(FIRST) == FIRST


def test_references_inside_the_text_are_not_learned_from(polish_tagger, tmp_path):
    lists, references, _ = generated_lists(50, 1)
    for name, extra in (("a", []), ("b", references)):
        PostEditor(polish_tagger).fit(lists, references, mono=extra + REFERENCES).save(
            tmp_path / name
        )
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_missing_inputs_are_refused_by_name(source_editor, polish_tagger, toy_corpus):
    unaligned = [line.rpartition(" ||| ")[0] for line in LISTS]
    for action, cause in [
        (lambda: source_editor.predict(LISTS), "source"),
        (lambda: source_editor.predict(unaligned, SOURCES), "alignments"),
        (lambda: source_editor.predict(FIRST, SOURCES), "alignments"),
        (lambda: source_editor.predict(LISTS, SOURCES[:-1]), "149 lines"),
        (lambda: source_editor.predict(LISTS, ["a"] * 150), "does not fit"),
        (lambda: PostEditor(polish_tagger).fit(unaligned, REFERENCES, SOURCES), "alignments"),
        (
            lambda: PostEditor(polish_tagger).fit(
                LISTS, REFERENCES, SOURCES, dev=LISTS, dev_references=REFERENCES
            ),
            "--dev-source",
        ),
        (lambda: PostEditor(polish_tagger).predict(FIRST), "not fitted"),
        (lambda: PostEditor(polish_tagger, seed=-1), "seed"),
        (lambda: source_editor.predict(["nowy", 3]), "must be a string"),
        (lambda: PostEditor(Tagger(epochs=1).fit(toy_corpus)), "--lang pl"),
    ]:
        with pytest.raises(InputError, match=cause):
            action()


def decomposed(lines):
    return [unicodedata.normalize("NFD", line) for line in lines]


@pytest.mark.parametrize("layout", ["{}", "0 ||| {} ||| LM0= 0 ||| 0"])
def test_raw_and_decomposed_words_are_repaired_and_the_others_keep_their_bytes(editor, layout):
    (start,) = decomposed(["piękna kobieta widzi stary dom przy nowej"])
    assert editor.predict([layout.format(f"{start} szkoła.")]) == [f"{start} szkole."]


def test_raw_lists_keep_their_alignments(source_editor):
    entry = "0 ||| (widzi nowy dom). ||| LM0= 0 ||| 0 ||| 0-0 1-1 2-2"
    assert source_editor.predict([entry], ["we nowy dom"]) == ["(widzimy nowy dom)."]


def test_decomposed_training_data_gives_the_same_model(polish_tagger):
    lists, references, _ = generated_lists(100, 1)
    mono = generated_lists(100, 2)[1] + references
    first = PostEditor(polish_tagger, 1).fit(lists, references, mono=mono)
    second = PostEditor(polish_tagger, 1).fit(decomposed(lists), references, mono=decomposed(mono))
    assert first.explain(FIRST) == second.explain(FIRST) != []


def test_columns_are_never_taken_for_text(editor, tmp_path):
    (tmp_path / "tabs").write_text("nowy\tadj:sg\nkot\tsubst:sg\n")
    (tmp_path / "spaces").write_text("nowy adj:sg\nkot subst:sg\n")
    assert read_sentences(tmp_path / "tabs") == ["nowy kot"]
    for name, cause in {"tabs": "annotated corpus", "spaces": "words with their tags"}.items():
        with pytest.raises(InputError, match=cause):
            editor.predict(tmp_path / name)


def test_first_entries_keep_their_bytes_but_for_escapes():
    (text,) = decomposed(["żółw &amp; kot"])
    lists = [f"1 ||| {hypothesis} ||| LM0= 0 ||| 0" for hypothesis in (text, "pies")]
    assert first_entries(Nbest(lists)) == ["", text.replace("&amp;", "&")]


def test_ids_start_again_only_with_a_line_of_source_for_each(editor):
    for source in (None, SOURCES * 2):
        with pytest.raises(InputError, match="the ids start again"):
            editor.predict(LISTS * 2, source)
    assert editor.predict(LISTS * 2, SOURCES) == editor.predict(LISTS)
