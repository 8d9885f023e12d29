"""Phrases and names are inflected from the dictionary alone."""

import numpy as np
import pytest

import smt
from bench.phrases import scores
from features.errors import InputError

pytest.importorskip("morfeusz2")


def refuse(error):
    raise error


@pytest.mark.parametrize(
    ("text", "case", "expected"),
    [
        ("czarny kot", "acc", "czarnego kota"),
        ("CZARNY KOT", "Genitive", "CZARNEGO KOTA"),
        ("dowód osobisty", "loc", "dowodzie osobistym"),
        ("lista zakupów", "inst", "listą zakupów"),
        ("prawa człowieka", "gen", "praw człowieka"),
        ("zbyt duża prędkość", "inst", "zbyt dużą prędkością"),
        ("biało-czerwona flaga", "dat", "biało-czerwonej fladze"),
        ("kot i pies", "inst", "kotem i psem"),
        ("pięć plików", "loc", "pięciu plikach"),
        (" <b>nowa</b>  wiadomość", "acc", " <b>nową</b>  wiadomość"),
        ("Maria Skłodowska-Curie", "inst", "Marią Skłodowską-Curie"),
        ("pani minister Anna Nowak", "acc", "panią minister Annę Nowak"),
        ("pan poseł Adam Wilk", "voc", "panie pośle Adamie Wilku"),
        ("prof. Jan Kowalski", "dat", "prof. Janowi Kowalskiemu"),
        ("Nowak Anna", "gen", "Nowak Anny"),
        ("Jan i Anna Kowalscy", "gen", "Jana i Anny Kowalskich"),
        ("Stany Zjednoczone Ameryki", "gen", "Stanów Zjednoczonych Ameryki"),
        ("3 maja", "acc", "3 maja"),
        ("ulica Mickiewicza", "loc", "ulicy Mickiewicza"),
        ("Bielsko-Biała", "loc", "Bielsku-Białej"),
        ("Kostrzyn nad Odrą", "gen", "Kostrzyna nad Odrą"),
        ("Stany Zjednoczone", "loc", "Stanach Zjednoczonych"),
    ],
)
def test_a_phrase_takes_its_case(text, case, expected):
    assert smt.inflect(text, case, report=refuse) == expected


@pytest.mark.parametrize(
    ("text", "case", "forms"),
    [
        (
            "plik",
            None,
            {0: "plików", 1: "plik", 12: "plików", 22: "pliki", 101: "plików", 1.5: "pliku"},
        ),
        (
            "nowa wiadomość",
            "acc",
            {1: "nową wiadomość", 2: "nowe wiadomości", 5: "nowych wiadomości"},
        ),
        ("raz", None, {2: "razy", 5: "razy"}),
        ("student", None, {2: "studentów"}),
        ("rok", "inst", {1: "rokiem", 5: "latami"}),
    ],
)
def test_a_count_chooses_the_form(text, case, forms):
    assert {count: smt.inflect(text, case, count=count, report=refuse) for count in forms} == forms


@pytest.mark.parametrize(
    ("text", "wanted", "cause"),
    [
        ("zamek", {"case": "gen"}, "ambiguous: 'zamku' may also be 'zamka'"),
        ("nowy blurk", {"case": "gen"}, "lacks 'blurk'"),
        ("Jan Blurko", {"case": "gen"}, "lacks 'Blurko'"),
        ("idzie", {"case": "gen"}, "no noun"),
        ("kobieta lekarz", {"case": "gen"}, "'lekarz' stays as it is"),
        ("nożyczki", {"number": "sg"}, "no sg nom"),
    ],
)
def test_a_doubt_is_never_silent(text, wanted, cause):
    with pytest.warns(UserWarning, match=cause):
        smt.inflect(text, **wanted)


@pytest.mark.parametrize(
    "wrong", [{"case": "abl"}, {"count": "2"}, {"count": 2, "number": "pl"}, {"text": "kot " * 99}]
)
def test_a_bad_request_is_refused(wrong):
    with pytest.raises(InputError):
        smt.inflect(**{"text": "kot"} | wrong)


def test_any_words_keep_their_number_and_the_nominative_changes_nothing():
    rng = np.random.default_rng(0)
    words = "kot nowa i , - Jan Nowak z 5 dwa się ja „ %s Xyz PKP który dr . byłem".split()  # noqa: SIM905
    for _ in range(300):
        text = " ".join(rng.choice(words, rng.integers(1, 7)))
        assert smt.inflect(text, report=id) == text
        assert smt.inflect(text, "inst", "pl", report=id).count(" ") == text.count(" ")


def test_the_command_reads_arguments_or_lines(leveret_smt):
    assert (
        leveret_smt("inflect", "phrase", "plik", "wiadomość", "--count", "5").stdout
        == "plików\nwiadomości\n"
    )
    done = leveret_smt("inflect", "phrase", "--case", "gen", stdin="czarny kot\r\n\nzamek\n")
    assert done.stdout == "czarnego kota\n\nzamku\n" and ":3: 'zamek'" in done.stderr


def test_the_trained_inflector_keeps_a_name_together(toy_corpus):
    inflector = smt.Inflector("crf", epochs=1).fit(toy_corpus)
    sentences = [
        [("Adam", "subst:sg:gen:m1"), ("Mickiewicz", "subst")],
        [("w", "prep"), ("Wrocław", "subst:sg:loc")],
        [("Bielsko-Biała", "subst:loc")],
    ]
    expected = [["Adama", "Mickiewicza"], ["we", "Wrocławiu"], ["Bielsku-Białej"]]
    assert inflector.predict(sentences) == expected


def test_the_phrases_of_a_treebank(shared_data):
    counts = scores(shared_data / "polish/pdb-dev.conllu.gz")["all"]
    assert counts["right"] > 0.97 * counts["phrases"] > 5000
