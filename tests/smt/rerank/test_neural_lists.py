"""Raw text, pieces, outside scores, other text and merged systems, from training to output."""

import json
import random
import re

import numpy as np
import pytest
from sacrebleu import corpus_bleu, corpus_chrf

from features.errors import InputError
from smt import Reranker, merge, read_nbest
from smt.data.translations import open_translations, read_sentences
from smt.metrics.bleu import bleu, line_statistics, sentence_bleu
from smt.rerank.synthetic import sample
from smt.rerank.training import Gain, Trials, gains_on_new_data


def raw(lines):
    return [line.replace(" .", ".") for line in lines]


def pairs(data, spell=raw):
    lists = list(read_nbest(data.lists))
    return [
        list(
            zip(
                spell([hypothesis.text for hypothesis in own]),
                (hypothesis.total for hypothesis in own),
            )
        )
        for own in lists
    ]


def in_pieces(lines):
    return [re.sub(r"(\w{3})(?=\w)", r"\1 ", "▁" + line.replace(" ", " ▁")) for line in raw(lines)]


def gain(lines, data):
    firsts, references = [own[0][0] for own in pairs(data)], [raw(data.references)]
    return corpus_bleu(lines, references).score - corpus_bleu(firsts, references).score


def test_raw_text_and_pieces_train_as_tokens_do(train, dev, tmp_path):
    def predicted(spell, other=raw):
        reranker = Reranker(epochs=2).fit(
            pairs(train, spell), other(train.references), spell(train.sources)
        )
        reranker.save(tmp_path / "model")
        return Reranker.load(tmp_path / "model").predict(pairs(dev, spell), spell(dev.sources))

    lines = predicted(raw)
    assert lines == predicted(in_pieces) == raw(predicted(list, list))
    assert gain(lines, dev) > 10


def test_the_source_helps_without_alignments(train, dev):
    reranker = Reranker("source").fit(pairs(train), raw(train.references), raw(train.sources))
    assert gain(reranker.predict(pairs(dev), raw(dev.sources)), dev) > 8


def test_other_text_helps_and_cannot_give_the_references_away(dev):
    few, said = sample(40, seed=5), []
    mono = raw([*sample(1500, seed=6, list_size=1).references, *few.references])
    reranker = Reranker("dense", log=said.append).fit(pairs(few), raw(few.references), mono=mono)
    assert re.search(r"4\d are references, and left out", said[0])
    assert gain(reranker.predict(pairs(dev)), dev) > 20


def quality(data, scale, shift):
    lists = zip(pairs(data, list), data.references)
    rows = [line_statistics([text for text, _ in own], [[line] * len(own)]) for own, line in lists]
    return [sentence_bleu(own) * scale + shift for own in rows]


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (-1e-60, 0), (1, 1e9)])
def test_a_score_in_any_units(train, dev, tmp_path, scale, shift):
    order = np.random.default_rng(0).permutation(len(train.lists))
    scores = {"qe": np.concatenate(quality(train, scale, shift))[order]}
    train = train._replace(lists=[train.lists[at] for at in order])
    Reranker("dense", epochs=2).fit(train.lists, train.references, scores=scores).save(
        tmp_path / "m"
    )
    reranker, scores = Reranker.load(tmp_path / "m"), np.concatenate(quality(dev, scale, shift))
    lines = reranker.predict(dev.lists[::-1], scores={"qe": scores[::-1]})
    assert gain(raw(lines), dev) > 25
    for factor, change in ((100, "times more"), (0.01, "times less")):
        with pytest.raises(InputError, match=change):
            reranker.predict(dev.lists[::-1], scores={"qe": scores[::-1] * factor})
    with pytest.raises(InputError, match=r"the score 'qe' \(--scores qe=FILE\)"):
        reranker.predict(dev.lists)
    with pytest.raises(InputError, match="not trained with the score 'other'"):
        reranker.predict(dev.lists, scores={"qe": scores, "other": scores})


@pytest.mark.parametrize("learner", ["listwise", "mira", "mert", "pro"])
def test_each_learner_gains_in_chrf(train, dev, learner):
    reranker = Reranker(learner=learner, epochs=2, metric="chrf").fit(
        pairs(train), raw(train.references)
    )
    outputs = [own[0][0] for own in pairs(dev)], reranker.predict(pairs(dev))
    before, after = (corpus_chrf(lines, [raw(dev.references)]).score for lines in outputs)
    assert after > before + 2


def test_mert_refuses_sparse_features(train):
    with pytest.raises(InputError, match="mert tunes dense features only, not those of ngram"):
        Reranker("dense,ngram", "mert").fit(*train)


def systems(data, error_rates):
    chance = random.Random(len(data.references))
    return {
        name: raw(
            " ".join(
                word + name * (word != "." and chance.random() < rate) for word in line.split()
            )
            for line in data.references
        )
        for name, rate in error_rates.items()
    }


def test_merged_systems_beat_the_best_of_them(train, dev):
    rates, said = {"a": 0.3, "b": 0.2, "c": 0.3, "d": 0.25}, []
    lists, outputs = list(merge(systems(train, rates))), systems(dev, rates)
    reranker = Reranker("dense,systems", log=said.append).fit(lists, raw(train.references))
    ours = reranker.predict(list(merge(dict(reversed(outputs.items())))))
    best, combined = (
        corpus_bleu(texts, [raw(dev.references)]).score for texts in (outputs["b"], ours)
    )
    assert combined > best + 10 and "over the system b" in said[-1]
    with pytest.raises(
        InputError, match="merges the systems a, b, c, d, and these lists have a, b"
    ):
        reranker.predict(list(merge({name: outputs[name] for name in "ab"})))


def test_a_system_that_nothing_beats_is_kept(train, dev):
    rates = {"a": 0.3, "b": 0.3, "c": 0.0}
    reranker = Reranker("consensus").fit(list(merge(systems(train, rates))), raw(train.references))
    assert reranker.predict(list(merge(systems(dev, rates)))) == raw(dev.references)


def test_the_best_of_many_useless_models_is_announced_as_useless():
    random, flattered, announced = np.random.default_rng(0), [], []
    for _ in range(10):
        rows = np.stack([random.normal(size=(200, 41)), np.ones((200, 41))], axis=-1)
        trials = Trials(rows[:, 0], rows[:, 1:, None])
        flattered.append(rows[:, 1:, 0].mean(axis=0).max())
        gains = gains_on_new_data(trials, lambda sums: sums[..., 0] / sums[..., 1])
        announced.append(Gain.of(gains + rows[:, 0, 0].mean()))
    assert (
        np.mean(flattered) > 0.12
        and abs(np.mean([estimate.expected for estimate in announced])) < 0.05
    )
    assert all(estimate.low < 0 < estimate.high for estimate in announced)


def test_the_announced_gain_holds_on_new_lists(train):
    reranker, new = Reranker("dense,references").fit(*train), sample(600, seed=9)
    firsts = [entries[0].text for entries in read_nbest(new.lists)]
    before, after = (
        bleu(line_statistics(lines, [new.references]).sum(axis=0))
        for lines in (firsts, reranker.predict(new.lists))
    )
    assert 0 < reranker.gain_.low < after - before < reranker.gain_.high


def test_no_feature_knows_a_lists_own_reference():
    """Each list has words of its own, so only a leak could tell its hypotheses apart."""
    chance = random.Random(0)
    lists = [[f"{kind}{at} x y z" for kind in chance.sample("abc", 3)] for at in range(100)]
    references = [chance.choice(own) for own in lists]
    sources = [f"s{at}" for at in range(100)]
    assert Reranker("references,lexicon").fit(lists, references, sources).gain_.low <= 0


def test_the_commands_on_json_lines(leveret_smt, tmp_path, train):
    def run(command, **options):
        return leveret_smt(*command.split(), cwd=tmp_path, **options)

    lists, references = pairs(train, in_pieces)[:60], raw(train.references[:60])
    files = {"lists": map(json.dumps, lists), "ref": references, "a.out": references[::-1]}
    files["qe"] = np.concatenate(quality(train, 1, 0)[:60])
    for name, lines in files.items():
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
    for metric, peer in (("bleu", corpus_bleu), ("chrf", corpus_chrf)):
        found = run(f"oracle lists -r ref --metric {metric}")
        assert f"oracle {peer(found.stdout.splitlines(), [references]).score:.2f}" in found.stderr
    found = run("rerank train lists -r ref --scores qe=qe --mono a.out -o model", status=1)
    assert "no sentence that is not a reference" in found.stderr
    assert "95% interval" in run("rerank train lists -r ref --scores qe=qe -o model").stderr
    assert "--scores qe=FILE" in run("rerank apply model lists", status=1).stderr
    assert "also an input" in run("rerank train lists -r ref --scores qe=qe -o qe", status=1).stderr
    table = run("ablate lists -r ref --metric chrf --scores qe=qe --features dense,scores").stdout
    assert "chrF2" in table and "7-10" in table
    flat = "".join(f"{text}\t{score}\n" for found in lists for text, score in found)
    for command in ("rerank mbr {}", "rerank apply model {} --scores qe=qe", "oracle {} -r ref"):
        expected = run(command.format("lists")).stdout
        assert run(command.format("- --list-size 10"), stdin=flat).stdout == expected
    merged = run("merge a.out ref again=ref lists").stdout
    assert run("rerank mbr - --metric chrf", stdin=merged).stdout.count("\n") == 60
    assert "qe has 600" in run("merge ref qe", status=1).stderr


def test_sentences_from_python_may_hold_line_breaks():
    beams, sources = [["Mam kot.", "Mam\nkota."]] * 20, ["I have\na cat."] * 20
    reranker = Reranker(metric="chrF").fit(beams, ["Mam\nkota."] * 20, sources, mono=["Ma\nkota."])
    assert reranker.predict(beams[:1], sources[:1]) == ["Mam\nkota."]


def test_lists_of_tokens_are_not_taken_for_hypotheses_where_text_would_do():
    tokens = [[], ["Mam", "kota", "."]]
    with pytest.raises(InputError, match="look like lists of tokens"):
        open_translations(tokens)
    for lists in (read_nbest(tokens), [["Mam kota.", "Mam"]], [[("a", 0), ("b", -1)]], [["a"]]):
        assert open_translations(lists).hypothesis_count
    assert len(list(merge({"a": [["Yes.", "Aye."]]}))) == 2


def test_target_language_text_is_read_in_whole_words():
    assert read_sentences(["Mam ko@@ ta .", " ", "Tak ."]) == ["Mam kota .", "Tak ."]
