import re

import pytest


@pytest.fixture
def run(leveret_smt, toy_folder):
    return lambda line, **options: leveret_smt(*line.split(), cwd=toy_folder, **options)


def test_reranking_and_post_editing_chain_through_a_pipe(run, toy_folder):
    data = "a.nbest -r a.ref -s a.src"
    run(f"rerank train {data} --features ngram -o reranker")
    report = run(f"postedit train {data} --tagger tagger --mono b.ref -o chained").stderr
    assert "Kept margin" in report and "correct words" in report
    reranked = run("rerank apply reranker b.nbest --nbest").stdout
    result = run("postedit apply chained - -s b.src --explain", stdin=reranked)
    references = (toy_folder / "b.ref").read_text().splitlines()
    before = run("rerank apply reranker b.nbest").stdout.splitlines()
    after = result.stdout.splitlines()
    assert len(after) == 200
    assert sum(map(str.__eq__, after, references)) > sum(map(str.__eq__, before, references))
    explained = re.findall(
        r"line (\d+), word (\d+): (\S+) \(\S+\) → (\S+) \(\S+\), confidence", result.stderr
    )
    assert len(explained) == sum(map(str.__ne__, " ".join(before).split(), " ".join(after).split()))
    for line, word, old, new in explained:
        assert [lines[int(line) - 1].split()[int(word) - 1] for lines in (before, after)] == [
            old,
            new,
        ]


def test_text_as_people_save_it(run):
    text = "\ufeff{name} liczny kobiety widzą stary dom.\r\n\r\nkot"
    assert (
        run("postedit apply editor -", stdin=text).stdout
        == "{name} liczne kobiety widzą stary dom.\n\nkot\n"
    )
    assert run("postedit apply editor -").stdout == ""


def test_the_margin_can_be_given(run):
    line = "liczny kobiety widzą stary dom.\n"
    assert run("postedit apply editor - --margin 1", stdin=line).stdout == line


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("postedit train a.nbest -r a.ref --tagger tagger --mono b.ref -o b.ref", "input"),
        ("postedit apply editor test", "annotated corpus"),
        ("postedit apply editor b.ref --margin 30", "from 0 to 1"),
    ],
)
def test_mistakes_are_named(run, line, cause):
    assert cause in run(line, status=1).stderr
