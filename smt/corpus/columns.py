"""A token a line: a form and a tag, perhaps with a lemma or, as in CoNLL-2000, a chunk label."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, compress

import numpy as np

from smt.corpus.corpus import Corpus
from smt.text.lines import LineBlock

SENTENCE_ENDS = ("", "</s>")
CHUNK_LABEL = re.compile(r"O|[BI]-\S+")
_SEPARATORS = frozenset([*SENTENCE_ENDS, "<s>"])
_TABS = re.compile(r" *\t[ \t]*")
_SPACES = re.compile(" +")
_DELIMITERS = re.compile("[,;]")
_HEADING = re.compile("word|token|form|orth|lemma|base|c?tag|[ux]?pos|chunk|label")
_TABBED_CELLS = re.compile(r"\S+(?: *\t[ \t]*\S+){1,2}")
#: A line as spreadsheets and R write it: a quoted cell beside a tab, or only quoted cells.
_QUOTED_CELLS = re.compile(r'(.*\t)?"[^\t]+"\t.*|.*\t"[^\t]+"|"[^"\s]+"([ ,;]"[^"\s]+")+')
_ESCAPED_QUOTE = '""""'
QUOTED = "the cells are in quotation marks, as spreadsheets write them: export without quoting"
#: Such as NNS, PROPN, NNFS1-----A---- or subst:sg:nom:f.
_TAG = re.compile(r"[A-Z][A-Z\d$-]\S*|[a-z]+\d*:\w\S*")


def _split(line: str) -> list[str]:
    """Forms and lemmas may contain spaces, if tabs separate them."""
    return (_TABS if "\t" in line else _SPACES).split(line)


def is_tabbed(lines: list[str]) -> bool:
    """Whether most lines are two or three single words with tabs between them."""
    rows = [line for line in lines if line not in _SEPARATORS]
    return 2 * sum(map(bool, map(_TABBED_CELLS.fullmatch, rows))) > len(rows)


def is_quoted(lines: list[str]) -> bool:
    """Whether most lines have cells in quotation marks."""
    return 2 * sum(bool(_QUOTED_CELLS.fullmatch(line[:1000])) for line in lines) > len(lines)


def has_tag_column(lines: list[str]) -> bool:
    """Whether most lines are a few words, with what looks like a tag in the same place."""
    rows = [_split(line) for line in lines if any(map(str.isalpha, line))]
    rows = [cells if len(cells) > 1 else _DELIMITERS.split(cells[0]) for cells in rows]
    places = Counter(
        (len(cells), at)
        for cells in rows
        if len(cells) <= 6 and not _TAG.fullmatch(cells[0])
        for at, cell in enumerate(cells)
        if _TAG.fullmatch(cell)
    )
    return 2 * max(places.values(), default=0) > max(2, len(rows))


def may_be_columns(lines: list[str]) -> bool:
    """Whether most lines have tags, or the same number of tabs."""
    widths = Counter(len(_split(line)) for line in lines if "\t" in line)
    return 2 * max(widths.values(), default=0) > max(2, len(lines)) or has_tag_column(lines)


def column_names(lines: list[str]) -> tuple[str, ...] | None:
    """What the columns of these lines mean, if most of the lines have two or three."""
    rows = [_split(line) for line in map(str.strip, lines) if line not in _SEPARATORS]
    pairs, triples = ([row for row in rows if len(row) == width] for width in (2, 3))
    if 2 * len(pairs) > len(rows):
        left, right = zip(*pairs)
        is_swapped = _are_tags(left) and not _are_tags(right) and len({*left}) < len({*right})
        return ("xpos", "form") if is_swapped else ("form", "xpos")
    if 2 * len(triples) < len(rows):
        return None
    if 2 * sum(bool(CHUNK_LABEL.fullmatch(row[2])) for row in triples) > len(triples):
        return ("form", "xpos", "chunk")
    # A lemma starts as its form does, which tells it from the tag in either order.
    second, third = (
        sum(row[0][:2].lower() == row[at][:2].lower() for row in triples) for at in (1, 2)
    )
    lemmas = [row[2 if third > second else 1] for row in triples]
    is_numbered = len(triples) > 1 and all(row[0].isdecimal() for row in triples)
    if 2 * max(second, third) < len(triples) and (is_numbered or _are_tags(lemmas)):
        return None  # Such as a number, a form and a tag, or a form and two tags.
    return ("form", "xpos", "lemma") if third > second else ("form", "lemma", "xpos")


def _are_tags(cells: Sequence[str]) -> bool:
    return 2 * sum(map(bool, map(_TAG.fullmatch, cells))) > len(cells)


def _is_header(cells: list[str]) -> bool:
    names = {cell.lower() for cell in cells}
    return len(names) == len(cells) > 1 and all(map(_HEADING.fullmatch, names))


def _is_title(lines: list[str], tags: list[str]) -> bool:
    """Whether the first row is unlike all others: it has no tab, or words in place of a tag."""
    if len(lines) > 1 and "\t" not in lines[0] and all("\t" in line for line in lines[1:]):
        return True
    first, others = tags[0], set(tags[1:])
    is_words = first.replace(" ", "").isalpha() and not first.isupper()
    return is_words and len(others) > 1 and _shape(first) not in map(_shape, others)


def _shape(tag: str) -> tuple[bool, ...]:
    return tag[0].isupper(), tag == tag.upper(), " " in tag


def parse_columns(block: LineBlock, names: tuple[str, ...]) -> Corpus:
    """A block of stripped lines that ends with a sentence."""
    is_token = ~np.fromiter(map(_SEPARATORS.__contains__, block.lines), np.bool_, len(block.lines))
    token_lines = np.flatnonzero(is_token)
    if block.first_line == 1 and "<s>" in block.lines:
        for line in token_lines[token_lines < block.lines.index("<s>")][:1]:
            raise block.error(line, "this line comes before the first <s>")
    lines = list(compress(block.lines, is_token.tolist()))
    rows = list(map(_split, lines))
    if block.first_line == 1 and rows and _is_header(rows[0]):
        raise block.error(token_lines[0], "this line names the columns: remove it")
    widths = np.fromiter(map(len, rows), np.int64, len(rows))
    for row in np.flatnonzero(widths != len(names))[:1]:
        cause = f"the file's columns are '{' '.join(names)}', but this line has {widths[row]}"
        raise block.error(token_lines[row], cause)
    cells = list(chain.from_iterable(rows))
    columns = {name: cells[at :: len(names)] for at, name in enumerate(names)}
    if block.first_line == 1 and rows and _is_title(lines, columns["xpos"]):
        raise block.error(token_lines[0], "this line is a title or names the columns: remove it")
    if _ESCAPED_QUOTE in columns["form"] and '"' not in columns["form"]:
        raise block.error(token_lines[columns["form"].index(_ESCAPED_QUOTE)], QUOTED)
    offsets = np.unique(np.append(0, np.searchsorted(token_lines, np.flatnonzero(~is_token))))
    corpus = Corpus(columns, offsets, block.source, block.first_line + token_lines)
    for label in dict.fromkeys(columns.get("chunk", ())):
        if not CHUNK_LABEL.fullmatch(label):
            cause = f"'{label[:40]}' is not a chunk label such as B-NP, I-NP or O"
            raise corpus.error(columns["chunk"].index(label), cause)
    return corpus
