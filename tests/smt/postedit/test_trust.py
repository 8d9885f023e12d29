"""Good text is left alone, and a line is judged by itself."""

import random
import re

import numpy as np
import pytest

from bench.suites.inflection import generated_lists, sentence
from features.errors import InputError
from smt import PostEditor
from smt.morphology import Dictionary
from smt.postedit import trust
from smt.postedit.training import garbling_donors

LISTS, REFERENCES, SOURCES = generated_lists(150, 7)
FIRST = [line.split(" ||| ")[1] for line in LISTS[::10]]


def changed_share(before, after):
    pairs = zip(" ".join(before).split(), " ".join(after).split(), strict=True)
    return np.mean([old != new for old, new in pairs if old.isalpha()])


def test_a_grammatical_tense_stays_though_the_decoder_always_gets_it_wrong(polish_tagger):
    """This decoder writes the present for the past, and has one form for adjectives."""
    chance, polish, lists, references, present = random.Random(0), Dictionary(), [], [], []
    while len(references) < 500:
        tokens = sentence(chance)
        verb = next(token for token in tokens if token.tag.startswith(("fin", "praet")))
        if verb.tag.startswith("fin"):
            present += [" ".join(token.form for token in tokens)] * (":ter:" in verb.tag)
            continue
        tag = f"fin:{verb.tag.split(':')[1]}:ter:imperf"
        wrong = {verb: next(form.text for form in polish.paradigm(verb.lemma) if tag in form.tags)}
        wrong |= {token: token.lemma + "ch" for token in tokens if token.tag.startswith("adj")}
        words = " ".join(wrong.get(token, token.form) for token in tokens)
        lists.append(f"{len(lists)} ||| {words} ||| LM0= 0 ||| 0")
        references.append(" ".join(token.form for token in tokens))
    editor = PostEditor(polish_tagger).fit(lists[:400], references[:400], mono=present[:-100] * 3)
    assert changed_share(present[-100:], editor.predict(present[-100:])) <= 0.005
    assert changed_share(references[400:], editor.predict(lists[400:])) < 0.1


def test_raw_correct_text_is_left_alone(editor):
    raw = [line.capitalize().replace(" .", ".") for line in REFERENCES]
    assert sum(map(str.__ne__, raw, editor.predict(raw))) <= 2


def test_training_reports_the_harm_to_the_references(polish_tagger):
    messages, (lists, references, _) = [], generated_lists(200, 1)
    held = ["nowi nauczyciele śpi .", *REFERENCES[1:]]  # A rule repairs this reference for sure.
    editor = PostEditor(polish_tagger, log=messages.append).fit(
        lists, references, mono=generated_lists(300, 2)[1], dev=LISTS, dev_references=held
    )
    (reported,) = re.findall(r"changes (\S+) of \d+ correct words", messages[-1])
    assert reported == f"{changed_share(held, editor.predict(held)):.2%}" != "0.00%"


def test_a_margin_overrides_the_stored_one(editor):
    every = editor.explain(FIRST, margin=0)
    middle = float(np.median([change.lead for change in every]))
    assert (
        editor.explain(FIRST, margin=middle)
        == [change for change in every if change.lead > middle]
        != []
    )
    assert editor.predict(FIRST, margin=1) == FIRST
    for margin in (-0.1, 2, float("nan")):
        with pytest.raises(InputError, match="from 0 to 1"):
            editor.predict(FIRST, margin=margin)


@pytest.mark.parametrize("layout", ["{1}", "{0} ||| {1} ||| LM0= 0 ||| 0"])
def test_a_line_does_not_depend_on_the_others(editor, layout):
    def edited(lines):
        return editor.predict([layout.format(*numbered) for numbered in enumerate(lines)])

    mixed = ["kot widzi (piękny szkołę) .", *FIRST[:40], *REFERENCES[:40]]
    mixed += [line.replace(" .", ".") for line in FIRST[40:]]
    together = edited(mixed)
    assert edited(mixed[::-1]) == together[::-1] != mixed[::-1]
    assert [edited([line])[0] for line in mixed[::20]] == together[::20]
    assert together[0] == "kot widzi (piękną szkołę) ."


def test_trust_is_weighted_logistic_regression():
    sklearn = pytest.importorskip("sklearn.linear_model")
    chance = np.random.default_rng(0)
    table, importance = chance.normal(size=(300, 3)) * [1, 5, 0.1], chance.random(300)
    is_right = table @ [1, -0.2, 4] > chance.logistic(size=300)
    evidence = {"prior": np.zeros(300), **dict(zip("abc", table.T))}
    weights = trust._regression(evidence, is_right, importance, "abc")
    peer = sklearn.LogisticRegression(C=1 / trust._RIDGE, fit_intercept=False, tol=1e-8)
    expected = peer.fit(table, is_right, importance).predict_proba(table)[:, 1]
    assert trust.chances(weights, evidence) == pytest.approx(expected, abs=1e-3)


def test_garbling_keeps_lemmas_and_spares_some_sentences():
    chance = np.random.default_rng(0)
    lemmas, offsets = chance.integers(20, size=6000), np.arange(0, 6001, 30)
    donors = garbling_donors(lemmas, offsets, chance)
    assert (lemmas[donors] == lemmas).all()
    moved = (donors != np.arange(6000)).reshape(-1, 30).sum(axis=1)
    assert 0.2 < (moved <= 1).mean() < 0.45 and moved.max() > 15
