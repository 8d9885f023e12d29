"""The flags that choose lines, reshape namespaces, and name caches; beside VW where it has them."""

import gzip
import os
import re
from pathlib import Path

import numpy as np
import pytest

from features import InputError
from tests.learners.tools import MODES, assert_same_text, ours, random_examples, vw

DICTIONARY = "red warm:2 primary\n  x1\tcode |z unused\nred again\nalone\n7 seven:0.5 7\n"


def write_data(mode="regression", name="data", seed=0):
    kind, flags = MODES[mode]
    Path(name).write_text(random_examples(np.random.default_rng(seed), kind))
    return flags


def predictions(run, flags):
    run(f"{flags} -p out --quiet")
    return Path("out").read_text()


@pytest.mark.parametrize(
    ("mode", "flags"),
    [
        ("regression", "--examples 17"),
        ("ldf", "--examples 30"),
        ("regression", "--examples 25 --passes 3 --cache_file c -k --holdout_off"),
        ("regression", "--initial_pass_length 5 --decay_learning_rate 0.5"),
        ("regression", "--initial_pass_length 9 --passes 2 -c -k --holdout_off"),
        ("regression", "--redefine n:=ab --redefine :=c -q n: --affix +2n"),
        ("oaa", "--redefine y:=: --redefine x:=a --ignore x -q yy"),
        ("regression", "--sort_features -q ab -b 8"),
        ("ldf", "--feature_limit 2 --feature_limit b1"),
        ("oaa", "--feature_limit a3 --ngram 2"),
        ("regression", "--dictionary a:words --dictionary words --dictionary_path lists -q ::"),
        ("regression", "--experimental_full_name_interactions blpha|alpha alpha|c|c"),
        ("regression", "--ring_size 512 --example_queue_limit 512 --log_level off"),
    ],
)
def test_it_predicts_as_vw_does(here, mode, flags):
    (here / "lists").mkdir()
    (here / "lists/words").write_text(DICTIONARY)
    flags = f"-d data {write_data(mode)} {flags}"
    assert_same_text(predictions(ours, flags), predictions(vw, flags))


def test_reshaped_features_have_vws_names_and_their_models_cross(here):
    write_data()
    (here / "words").write_text(DICTIONARY)
    flags = "-d data --dictionary a:words --redefine a:=b --feature_limit c1"
    ours(f"{flags} --invert_hash ours -f model --export_vw exported")
    vw(f"{flags} --invert_hash theirs -f vws")
    names = [
        re.findall(r"(?m)^(.*):(\d+):\S+ \S+ \S+$", Path(name).read_text())
        for name in ("ours", "theirs")
    ]
    assert names[0] == names[1] and any("dictionary^" in name for name, _ in names[0])
    testing = "-d data -t --feature_limit c1 -i"
    expected = predictions(vw, f"{testing} vws")
    assert_same_text(predictions(ours, f"{testing} vws"), expected)
    assert_same_text(predictions(vw, f"{testing} exported"), expected)
    os.remove("words")
    assert_same_text(predictions(ours, "data -t -i model"), expected)


def test_a_dictionary_as_people_save_it_gives_the_same_or_its_bad_line(here):
    write_data()
    (here / "plain").write_text(DICTIONARY)
    untidy = "\ufeff" + DICTIONARY.replace("\n", "\r\n\r\n").strip()
    (here / "untidy").write_bytes(gzip.compress(untidy.encode()))
    plain, other = (
        predictions(ours, f"data --dictionary a:{name}") for name in ("plain", "untidy")
    )
    assert plain == other != predictions(ours, "data")
    (here / "bad").write_text("red a\n\nblue b:1,5\n")
    with pytest.raises(InputError, match=r"bad:3: .*decimal comma"):
        ours("data --dictionary bad")


@pytest.mark.parametrize("mode", ["regression", "oaa", "csoaa", "ldf"])
def test_vws_cache_gives_what_its_text_gives(here, mode):
    flags = f"{write_data(mode)} --passes 2 -q ab"
    vw(f"-d data {flags} --cache_file cache -b 20")
    cached = predictions(ours, f"--no_stdin --cache_file cache {flags}")
    assert_same_text(cached, predictions(ours, f"data {flags}"))


def test_passes_over_a_whole_cache_grow_as_in_vw(here):
    write_data()
    vw("-d data --cache_file cache --noop")
    flags = "--no_stdin --cache_file cache --passes 2 --initial_pass_length 6 --holdout_off"
    expected = predictions(vw, flags)
    assert_same_text(predictions(ours, flags), expected)
    ours("data --cache_file cache --noop")
    assert_same_text(predictions(ours, flags), expected)


def test_a_cache_that_cannot_be_trusted_is_refused(here):
    write_data()
    vw("-d data -c")
    whole, flags = (here / "data.cache").read_bytes(), "--no_stdin --cache_file data.cache"
    for extra, cause in [
        ("-b 19", "has -b 18"),
        ("--oaa 3", "another task"),
        ("-p data.cache", "input"),
    ]:
        with pytest.raises(InputError, match=cause):
            ours(f"{flags} {extra}")
    rng = np.random.default_rng(0)
    for place in rng.integers(20, len(whole), 40):
        (here / "cut").write_bytes(whole[:place] + rng.bytes(9) + whole[place + 9 : -1])
        with pytest.raises(InputError, match=r"cut:\d+: "):
            ours("--no_stdin --cache_file cut -t")
    os.utime("data", ns=(0, os.stat("data.cache").st_mtime_ns + 1))
    with pytest.raises(InputError, match="data has changed"):
        ours(flags)


@pytest.mark.unix("mode bits")
def test_our_cache_is_as_private_as_its_data_and_notices_any_change(here):
    write_data()
    ours("data --cache_file cache")
    os.chmod("data", 0o600)
    ours("data --cache_file cache")
    assert os.stat("cache").st_mode & 0o777 == 0o600
    os.remove("data")
    whole = (here / "cache").read_bytes()
    for place in range(whole.index(b"["), len(whole), 23):
        (here / "changed").write_bytes(
            whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        )
        with pytest.raises(InputError, match="damaged"):
            ours("--no_stdin --cache_file changed")


def test_our_cache_outlives_its_data_and_is_never_stale(here, leveret):
    write_data()
    write_data(name="other", seed=1)
    first, second = (predictions(ours, name) for name in ("data", "other"))
    alone = "--no_stdin --cache_file cache"
    assert predictions(ours, "data --cache_file cache") == predictions(ours, alone) == first
    (here / "data").write_text((here / "other").read_text())
    with pytest.raises(InputError, match="data has changed"):
        ours(alone)
    assert predictions(ours, "data --cache_file cache") == second
    os.remove("data")
    assert leveret("--cache_file", "cache", "-p", "-").stdout == second
    assert predictions(ours, f"{alone} --cache_file cache").startswith(second)
    assert (
        leveret("--cache_file", "cache", "-p", "-", stdin="1 | a\n1 | a").stdout == "0\n0.506931\n"
    )
    assert predictions(ours, alone) == "0\n0.506931\n"
    assert_same_text(predictions(vw, "-d other --cache_file cache"), second)
    for flags, cause in [
        ("--cache_file none", "no examples"),
        ("--cache_file cache --cache_file none", "none: there are no examples"),
        ("-d cache --cache_file other", "not a cache"),
        ("-d cache --cache_file other -k", "not a cache"),
    ]:
        with pytest.raises(InputError, match=cause):
            ours(f"--no_stdin {flags}")


def test_a_cache_stands_in_only_for_its_own_data(here):
    write_data()
    expected = predictions(ours, "data --cache_file cache")
    with pytest.raises(InputError, match=r"tset: there is no such file, .* made from .*data"):
        ours("tset --cache_file cache")
    os.remove("data")
    assert predictions(ours, "data --cache_file cache") == expected


def test_no_output_replaces_a_dictionary(here):
    (here / "words").write_text(DICTIONARY)
    for flag in ("-p", "-f"):
        with pytest.raises(InputError, match="also an input"):
            ours(f"--no_stdin --dictionary a:words {flag} words")


def test_each_pass_is_saved_under_vws_name(here):
    write_data()
    flags = "-d data -c -k --passes 3 --holdout_off --decay_learning_rate 0.9 --save_per_pass -f"
    ours(f"{flags} a"), vw(f"{flags} b")
    saved = sorted(path.name[1:] for path in here.glob("a*"))
    assert saved == sorted(path.name[1:] for path in here.glob("b*"))
    for ending in saved:
        assert_same_text(*(predictions(ours, f"data -t -i {prefix}{ending}") for prefix in "ab"))
    assert "finished run" in ours(f"-i a.2 {flags} a")


def test_a_dry_run_reads_and_replaces_nothing(here):
    (here / "old").write_text("kept")
    assert "Num weight bits = 9" in ours("missing -b 9 --dry_run -f old -p out")
    assert os.listdir() == ["old"] and (here / "old").read_text() == "kept"


def test_the_report_and_the_log_go_where_they_are_told(here, capsys):
    (here / "data").write_text("1 | a\nbad line\n")
    flags = "data --skip_bad_lines"
    assert ours(f"{flags} --driver_output stdout --dont_output_best_constant").startswith("skipped")
    assert "average loss" in (report := capsys.readouterr().out) and "best const" not in report
    assert ours(f"{flags} --driver_output_off --log_output stdout") == ""
    assert capsys.readouterr().out.startswith("skipped 1")
    assert ours(f"{flags} --quiet --log_level off") == ""


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--ccb_explore_adf", "--ccb_explore_adf is not supported: .*conditional bandits"),
        ("--search 4", "--search is not supported"),
        ("--lda 5", "--lda is not supported"),
        ("--ksvm", "--ksvm is not supported"),
        ("--span_server host", "--span_server is not supported: .*--dask"),
        ("--redefine ab", "write N:=S"),
        ("--sort_features --ngram 2", "cannot go with"),
        ("--dictionary missing", "no such dictionary"),
        ("--experimental_full_name_interactions user|item -q ua", "whole name"),
        ("--save_per_pass", "needs -f"),
        ("--noop -f model", "--noop learns nothing"),
    ],
)
def test_a_refusal_names_its_cause(here, flags, cause):
    with pytest.raises(InputError, match=cause):
        ours(f"--no_stdin {flags}")


def test_the_weights_as_json_are_vws(here):
    write_data()
    ours("data --dump_json_weights_experimental ours")
    vw("-d data --dump_json_weights_experimental theirs")
    assert_same_text(*(Path(name).read_text().replace(" ", "") for name in ("ours", "theirs")))


def test_the_progress_of_bfgs_goes_where_the_report_goes(here, capsys):
    (here / "data").write_text("1 | a\n-1 | b\n" * 9)
    assert ours("data --bfgs --l2 1 --passes 3 --driver_output stdout") == ""
    assert "objective" in capsys.readouterr().out
