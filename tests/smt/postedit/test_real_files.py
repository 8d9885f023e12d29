"""The post-editor does not see markup, and spares what it cannot judge."""

import numpy as np
import pytest

from bench.suites.inflection import generated_lists
from smt import PostEditor, Tagger
from smt.corpus import Corpus
from smt.languages import POLISH
from smt.languages.language import TaggedWord
from smt.morphology import parse_tag

TAGS = [("<i>", "</i>"), ('<font color="a kot">', "</font>"), ("{\\an8}", ""), ("[b]", "[/b]")]


@pytest.fixture(scope="module")
def window_editor():
    corpus = Corpus.of(
        [["kot", "siedzi", "przy", "oknie"]],
        lemma=[["kot", "siedzieć", "przy", "okno"]],
        xpos=[["subst:sg:nom:m2", "fin:sg:ter:imperf", "prep:loc", "subst:sg:loc:n"]],
    )
    drafts = ["kot siedzi przy okno", "kot i okno ."] * 30
    lists = [f"{at} ||| {draft} ||| LM0= 0 ||| 0" for at, draft in enumerate(drafts)]
    references = [draft.replace("okno", "oknie") for draft in drafts]
    return PostEditor(Tagger("pl").fit(corpus)).fit(lists, references)


def test_tags_around_any_words_change_no_repair(editor):
    rng, lines = np.random.default_rng(0), generated_lists(100, 7)[0]
    lines = [line.split(" ||| ")[1].strip() for line in lines]
    repaired = editor.predict(lines)
    assert repaired != lines

    def tagged(pair):
        first, last = np.sort(rng.integers(len(pair[0].split()), size=2))
        opening, closing = TAGS[rng.integers(len(TAGS))]
        for words in map(str.split, pair):
            words[first] = opening + words[first]
            words[last] += closing
            yield " ".join(words)

    given, expected = zip(*map(tagged, zip(lines, repaired)))
    assert editor.predict(given) == list(expected)


def test_tags_in_lists_and_sources_change_no_repair(source_editor):
    lists, _, sources = generated_lists(50, 7)

    def tagged(entry):
        number, text, *scores, links = entry.split(" ||| ")
        pairs = [link.split("-") for link in links.split()]
        moved = " ".join(["0-0", *(f"{int(left) + 1}-{int(right) + 1}" for left, right in pairs)])
        return " ||| ".join([number, f"&lt;i&gt; {text}", *scores, moved])

    found = source_editor.predict([*map(tagged, lists)], [f"<i> {line}</i>" for line in sources])
    assert found == [f"<i> {line}" for line in source_editor.predict(lists, sources)]


@pytest.mark.parametrize(
    ("line", "changes"),
    [
        ("Kot siedzi przy okno.", True),
        ("%s: Kot siedzi przy okno, {name}.", True),
        ("Kot siedzi przy<br>okno.", True),
        ("Kot siedzi przy %d okno.", False),
        ("Kot siedzi przy ok<b>no</b>.", False),
        ("Kot i okno.", True),
        ("kot i okno.", False),
        ("Kot i okno", False),
    ],
)
def test_a_word_stays_if_its_context_is_out_of_sight(window_editor, line, changes):
    expected = line.replace("kno", "knie") if changes else line
    assert window_editor.predict([line]) == [expected]


def sentence(text):
    dictionary, words = POLISH.dictionary(), []
    for form, _, tag in (word.partition("/") for word in text.split()):
        found = [one for one in dictionary.analyses(form) if one.tag.startswith(tag)]
        words.append(
            TaggedWord(
                form, found[0].lemma if found else form, parse_tag(found[0].tag if found else tag)
            )
        )
    return words


@pytest.mark.parametrize(
    ("text", "at", "expected"),
    [
        ("usunięto 22/num plików/subst", 2, ("pl", "acc")),
        ("usunięto 25/num pliki/subst:pl:acc", 2, ("pl", "gen")),
        ("usunięto 22/num studentów/subst:pl:gen", 2, ("pl", "gen")),
        ("nie/qub usunięto 22/num plików/subst", 3, None),
        ("brakuje 22/num plików/subst", 2, None),
        ("do/prep 22/num plików/subst", 2, None),
        ("dzieci/subst:pl bawi/fin się", 1, ("pl", "")),
        ("dzieci/subst:pl bawi/fin zabawka/subst", 1, None),
        ("dzieci/subst:pl kąpie/fin się", 1, None),
    ],
)
def test_sure_rules_repair_counts_and_subjects(text, at, expected):
    tags = POLISH.repair_rules().repairs(sentence(text), at, POLISH.dictionary())
    assert (tags[at][1:3] if tags else None) == expected


def test_the_partitive_is_grammatical():
    is_grammatical, new = POLISH.repair_rules().is_grammatical, parse_tag("subst:sg:acc:m3")
    assert is_grammatical(sentence("daj/impt chleba/subst:sg:gen"), 1, new)
    assert not is_grammatical(sentence("daj/impt ten/adj chleba/subst:sg:gen"), 2, new)
    assert not is_grammatical(sentence("widzę/fin chleba/subst:sg:gen"), 1, new)
