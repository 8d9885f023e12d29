import pytest

from smt import read_nbest
from smt.cli.rerank import FEATURE_NAMES
from smt.metrics.bleu import line_statistics, sentence_bleu
from smt.rerank.features import NAMES

DEFAULT = "dense+ngram+consensus+source+context+lexicon+references"
TRAIN = (
    "train.nbest -r train.ref -s train.src --dev dev.nbest --dev-ref dev.ref --dev-source dev.src"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, train, dev):
    folder = tmp_path_factory.mktemp("rerank")
    train.write(folder, "train")
    dev.write(folder, "dev")
    return folder


@pytest.fixture(scope="module")
def run(folder, leveret_smt):
    def run(command, **options):
        return leveret_smt(*command.split(), cwd=folder, **options)

    run(f"rerank train {TRAIN} -o model")
    return run


def test_the_help_names_every_feature_set():
    assert tuple(FEATURE_NAMES.split(", ")) == NAMES


def test_demo(run):
    output = run("demo").stdout
    before, after = (float(line.split()[-1]) for line in output.splitlines() if "BLEU" in line)
    assert after > before + 5
    assert "synthetic" in output and "leveret-smt rerank train" in output


def test_apply_prints_a_line_for_each_sentence_in_order(run, dev):
    whole = run("rerank apply model dev.nbest -s dev.src").stdout.splitlines()
    gaps = (0, 7, 99)
    kept = [line for line in dev.lists if int(line.split()[0]) not in gaps]
    shuffled = sorted(kept, key=lambda line: -int(line.split()[0]))
    found = run("rerank apply model - -s dev.src", stdin="\n".join(shuffled))
    assert found.stdout.splitlines() == ["" if n in gaps else x for n, x in enumerate(whole)]
    assert "3 of 100 sentences have no list" in found.stderr


def test_apply_can_print_whole_lists(run, dev):
    best = run("rerank apply model dev.nbest -s dev.src").stdout.splitlines()
    lines = run("rerank apply model dev.nbest -s dev.src --nbest").stdout.splitlines()
    assert sorted(lines) == sorted(dev.lists)
    assert [hypotheses[0].text for hypotheses in read_nbest(lines)] == best


def test_the_oracle_has_the_best_sentence_bleu(run, dev):
    expected = []
    for hypotheses, reference in zip(read_nbest(dev.lists), dev.references):
        texts = [hypothesis.text for hypothesis in hypotheses]
        scores = sentence_bleu(line_statistics(texts, [[reference] * len(texts)]))
        expected.append(texts[scores.argmax()])
    assert run("oracle dev.nbest -r dev.ref").stdout.splitlines() == expected


def test_bleu_splits_at_no_break_spaces_and_output_keeps_them(run, folder):
    (folder / "spaced.ref").write_text("a\u00a0b 1 000\n")
    found = run("oracle - -r spaced.ref", stdin="0 ||| a b 1\u00a0000 ||| 0 ||| 0\n")
    assert found.stdout == "a b 1\u00a0000\n"
    assert "oracle 100.00" in found.stderr


def test_output_keeps_its_spelling_and_a_blank_line_is_no_reference(run, folder):
    (folder / "one.ref").write_text("ż b c d e f\n")
    (folder / "two.ref").write_text("\n")
    lists = "0 ||| ż ||| 0 ||| 0\n0 ||| z\u0307 b c d x ||| 0 ||| -1\n"
    assert run("oracle - -r one.ref -r two.ref", stdin=lists).stdout == "z\u0307 b c d x\n"


def test_minimum_risk_reads_costs(run):
    assert run("rerank mbr -", stdin="0 ||| good ||| 0.1\n0 ||| bad ||| 9\n").stdout == "good\n"


def test_ids_that_start_again_need_a_source_that_fits(run, dev):
    twice = "\n".join(dev.lists * 2)
    assert len(run("rerank mbr - -s dev.src", stdin=twice).stdout.splitlines()) == 100
    for command in ("rerank mbr -", "rerank mbr - -s train.src", "oracle - -r train.ref"):
        assert ":1001: the ids start again" in run(command, stdin=twice, status=1).stderr


def test_rows_are_tested_against_the_base(run):
    found = run(f"ablate {TRAIN} --base ngram --features dense")
    lines = found.stdout.splitlines()[2:]
    _, base, row, _ = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    assert base[2:5] == ["", "", ""]
    assert float(row[2]) == pytest.approx(float(row[1]) - float(base[1]), abs=0.011)
    assert "against ngram" in found.stderr and "Every model chooses by" in found.stderr


def test_a_row_that_fell_back_is_marked(run, folder):
    (folder / "best").write_text("".join(f'["a b c {number}", "x y"]\n' for number in range(60)))
    (folder / "best.ref").write_text("".join(f"a b c {number}\n" for number in range(60)))
    found = run("ablate best -r best.ref --features ngram")
    assert ["fell back" in row for row in found.stdout.splitlines()[2:]] == [False, True, False]
    assert "no effect of its features" in found.stderr


def test_both_commands_give_the_version(run, leveret):
    assert run("--version").stdout == leveret("--version").stdout != ""


def test_minimum_risk_prefers_what_the_list_agrees_on(run):
    texts = ["x y z", "a b c d", "a b c e", "a b c", "f a b c"]
    lists = "".join(f"0 ||| {text} ||| 0 ||| {-n / 100}\n" for n, text in enumerate(texts))
    assert run("rerank mbr - --sharpness 0", stdin=lists).stdout.startswith("a b c")
    assert run("rerank mbr - --sharpness 100", stdin=lists).stdout == "x y z\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train none -r train.ref -o model", "none: No such file"),
        ("train train.nbest -r dev.ref -o model", "dev.ref:101: has 100 lines, but train.nbest"),
        ("train dev.nbest -r train.ref -o model", "train.ref:101: has 300 lines, but dev.nbest"),
        ("train train.ref -r train.ref -o model", "train.ref:1: this is not an n-best line"),
        ("train dev.nbest -r raw.ref -o model", "raw.ref:1: the references look untokenized"),
        ("train dev.nbest -r dev.ref -o dev.ref", "dev.ref: this output is also an input"),
        ("train dev.nbest -r dev.ref --dev dev.nbest -o model", "the --dev options need both"),
        (f"train {TRAIN.removesuffix(' --dev-source dev.src')} -o model", "(--dev-source)"),
        ("apply model dev.nbest", "need the source sentences (--source)"),
        ("apply model train.nbest -s dev.src", "dev.src:101: has 100 lines"),
        ("apply model dev.nbest -s train.src", "is the source the one that was decoded?"),
        ("apply model - -s dev.src", "<stdin>: there are no n-best lists"),
        ("apply dev.ref dev.nbest", "dev.ref: this is not a Leveret model"),
    ],
)
def test_bad_input_gets_one_message_and_loses_nothing(run, folder, command, message):
    (folder / "raw.ref").write_text((folder / "dev.ref").read_text().replace(" .", "."))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert message in run(f"rerank {command}", status=1).stderr.splitlines()[-1]
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_export_prints_a_weight_section(run, folder):
    (folder / "ini").write_text("[weight]\nLM0= 0.5\nWordPenalty0= 0\nTranslationModel0= 0.5\n")
    run(f"rerank train {TRAIN} --features dense --learner mira -o dense")
    section, fluency, _, fidelity = run("rerank export dense ini").stdout.splitlines()
    assert section == "[weight]"
    assert float(fluency.split()[1]) > 2 * float(fidelity.split()[1])  # The second is only noise.


def test_a_row_of_the_ablation_is_what_training_gives(run, folder):
    table = run(f"ablate {TRAIN} --features vn", status=1).stderr
    assert "'vn' needs a tagger" in table
    table = run(f"ablate {TRAIN} --features dense,{DEFAULT} --report page").stdout
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]
    assert [row[0] for row in rows] == [
        "decoder",
        "dense",
        DEFAULT,
        "oracle",
    ]
    output = run("rerank apply model dev.nbest -s dev.src").stdout
    assert run("score - -r dev.ref", stdin=output).stdout.startswith(f"BLEU = {rows[2][1]} ")
    page = (folder / "page").read_text()
    assert "ngram: word[-1]=" in page and "<ins>" in page
