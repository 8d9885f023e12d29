"""Keeps the rest of a corpus from contradicting the columns that a model writes."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable
from itertools import compress

import numpy as np

from features.kernels import Array
from smt.corpus.corpus import MISSING, Corpus
from smt.text.cells import Coded, OtherLines
from smt.text.vocabulary import Vocabulary, composed

_EMPTY_NODE = re.compile(r"\d+\.\d+ *\t")
_RANGE = re.compile(r"(\d{1,9})-(\d{1,9}) *\t")
_TEXT = re.compile(r"# *text *=")


def differs(old: Corpus, new: Corpus, name: str, view: Callable[[str], str] = str) -> Array:
    """Which tokens had a value in a column, and now have another."""
    (old_names, old_ids), (new_names, new_ids) = old.coded(name), new.coded(name)
    numbers = Vocabulary(lambda value: view(composed(value))).add([*old_names, *new_names])
    was_given = np.fromiter(map(MISSING.__ne__, old_names), np.bool_, len(old_names))
    return was_given[old_ids] & (numbers[old_ids] != numbers[len(old_names) + new_ids])


def cleared(corpus: Corpus, name: str, is_stale: Array) -> Corpus:
    """The corpus without these tokens' values in a column."""
    if name not in corpus.columns or not is_stale.any():
        return corpus
    names, ids = corpus.coded(name)
    return corpus.replace(**{name: Coded([*names, MISSING], np.where(is_stale, len(names), ids))})


def without_enhanced_graph(corpus: Corpus) -> Corpus:
    """Without DEPS, and without the empty nodes that only DEPS attach."""
    columns = {name: column for name, column in corpus.columns.items() if name != "deps"}
    others = corpus.others
    if others and "deps" in corpus.columns:
        is_kept = [not _EMPTY_NODE.match(line) for line in others.lines]
        places = others.places[np.array(is_kept, bool)]
        others = OtherLines(list(compress(others.lines, is_kept)), places)
    return dataclasses.replace(corpus, columns=columns, others=others)


def with_forms(corpus: Corpus, forms: list[str]) -> Corpus:
    """New forms, also in the ranges and the ``# text`` comments that spell them.

    A form that is canonically equal to the old one keeps its bytes.
    """
    old = np.array(corpus["form"], object)
    is_new = differs(corpus, corpus.replace(form=forms), "form") | (old == MISSING)
    words = np.where(is_new, np.array(forms, object), old)
    revised = corpus.replace(form=words.tolist())
    if not corpus.others:
        return revised
    lines, places = list(corpus.others.lines), corpus.others.places.tolist()
    ends = np.append(corpus.offsets, corpus.token_count)
    ends = ends[np.searchsorted(corpus.offsets, places, "right")].tolist()  # Of the next sentence.
    misc = corpus.coded("misc").spelled(_space_after)
    spaces = np.array(misc.names, object)[misc.ids]
    for at, found in enumerate(map(_RANGE.match, lines)):
        if found and (size := min(int(found[2]) - int(found[1]) + 1, ends[at] - places[at])) > 0:
            span, cells = slice(places[at], places[at] + size), lines[at].split("\t")
            if is_new[span].any():
                cells[1] = "".join(words[span])
                lines[at] = "\t".join(cells)
            words[span], spaces[span] = "", ""
            words[span.start], spaces[span.start] = cells[1], _space_after(cells[-1])
    for at, found in enumerate(map(_TEXT.match, lines)):
        span = slice(places[at], ends[at])
        is_wordless = lines[at + 1 : at + 2] == [""] and places[at + 1] == places[at]
        if found and not is_wordless and is_new[span].any():
            lines[at] = f"# text = {''.join(words[span] + spaces[span]).rstrip()}"
    return dataclasses.replace(revised, others=corpus.others._replace(lines=lines))


def _space_after(misc: str) -> str:
    return "" if "SpaceAfter=No" in misc.split("|") else " "
