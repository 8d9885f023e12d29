import json
import re
import subprocess
import sys

import numpy as np
import pytest

from smt.corpus import Corpus, read_corpus


@pytest.fixture(scope="module")
def folder(toy_folder, inflector):
    inflector.save(toy_folder / "inflector")
    return toy_folder


@pytest.fixture
def run(leveret_smt, folder):
    return lambda line, **options: leveret_smt(*line.split(), cwd=folder, **options)


def test_apply_can_read_only_lemmas_and_classes_and_then_agrees_with_eval(run, folder):
    gold = read_corpus(folder / "test")
    hidden = gold.replace(
        form=["_"] * gold.token_count, xpos=[tag.partition(":")[0] for tag in gold["xpos"]]
    )
    output = run("inflect apply inflector -", stdin="# sent_id = 1\n" + hidden.conllu()).stdout
    assert output == "# sent_id = 1\n" + run("inflect apply inflector test --given none").stdout
    (folder / "output").write_text(output)
    correct = sum(map(str.__eq__, read_corpus(folder / "output")["form"], gold["form"]))
    assert json.loads(run("inflect eval inflector test --json").stdout)["correct"] == correct


@pytest.mark.parametrize("inputs", ["a.ref --tagger tagger", "test --text a.ref --tagger tagger"])
def test_it_learns_from_plain_text(run, inputs):
    run(f"inflect train {inputs} --learner crf -o learned")
    assert float(run("inflect eval learned test").stdout.split()[1]) > 88


def test_ldf_text_is_escaped_and_has_the_thesis_layout(run):
    corpus = Corpus.of(
        [["a|b:c d", "informację"]],
        lemma=[["a|b:c d", "informacja"]],
        xpos=[["subst", "subst:sg:acc:f"]],
    )
    shared, *rows = (
        run("inflect ldf - --layout thesis", stdin=corpus.conllu()).stdout.strip().split("\n")
    )
    assert shared == "shared |s informacja subst"
    assert [row.partition(" ")[2] for row in rows if ":0 " in row] == [
        "|t informację f^sg f^acc f^f"
    ]
    shared = run("inflect ldf -", stdin=corpus.conllu()).stdout.split("\n")[0]
    assert "a%7Cb%3Ac%20d" in shared and shared.count("|") == 1 and ":" not in shared


def test_vw_and_leveret_learn_the_same_from_the_ldf_text(run, folder, leveret):
    pytest.importorskip("vowpalwabbit")
    (folder / "ldf").write_text(run("inflect ldf test").stdout)
    flags = ["-d", folder / "ldf", "--csoaa_ldf", "mc", "-q", "st", "-b", "22"]
    peer = subprocess.run(
        [sys.executable, "-m", "vowpalwabbit", *flags], capture_output=True, text=True
    )
    ours, theirs = (
        float(re.search(r"average loss = (\S+)", process.stderr + process.stdout)[1])
        for process in (leveret(*flags), peer)
    )
    assert ours == pytest.approx(theirs, abs=0.02) and ours < 0.6


def test_ablate_shows_that_uncrossed_shared_features_do_nothing(run, folder):
    pytest.importorskip("matplotlib")
    (folder / "a.conllu").write_text(read_corpus(folder / "train").take(np.arange(300)).conllu())
    line = "inflect ablate a.conllu --test test --translations b.nbest -r b.ref --tagger tagger"
    line += " --postedit editor --report page.html"
    rows = [
        [cell.strip() for cell in row.split("|")[1:-1]] for row in run(line).stdout.splitlines()[2:]
    ]
    bleu, accuracy = ({row[0]: float(row[at] or 0) for row in rows} for at in (1, 2))
    uncrossed = [
        value for name, value in accuracy.items() if name.startswith("thesis") and "-q" not in name
    ]
    assert len(uncrossed) == 5 and max(uncrossed) < 55 < 90 < accuracy["Leveret: crf"]
    assert (
        bleu["thesis: lemma and class"] < bleu["decoder, untouched"] < bleu["Leveret: post-editor"]
    )
    assert "Leveret: post-editor" in (folder / "page.html").read_text()


def test_of_two_columns_the_word_is_the_lemma(run):
    assert (
        "\tkotami\tkot\t" in run("inflect apply inflector -", stdin="kot\tsubst:pl:inst\n").stdout
    )


def test_empty_input_gives_empty_output(run):
    assert run("inflect apply inflector -").stdout == ""


def test_ablate_takes_ids_that_start_again_only_with_a_line_of_source_for_each(run, folder):
    (folder / "twice.nbest").write_text((folder / "b.nbest").read_text() * 2)
    (folder / "twice.src").write_text((folder / "b.src").read_text() * 2)
    line = "inflect ablate test --test test --translations twice.nbest -r b.ref --tagger tagger"
    for source in ("", "-s twice.src"):
        assert "the ids start again" in run(f"{line} {source}", status=1).stderr
    assert "decoder, untouched" in run(f"{line} -s b.src").stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("inflect train train -o train", "input"),
        ("inflect train a.ref -o model", "a.ref:1"),
        ("inflect train train --text a.ref -o model", "--tagger"),
        ("inflect train train --lang en -o model", "no dictionary of forms"),
        ("inflect apply editor test", "kind 'posteditor'"),
        ("inflect ablate train --translations a.nbest", "--tagger"),
    ],
)
def test_mistakes_are_named(run, line, cause):
    assert cause in run(line, status=1).stderr
