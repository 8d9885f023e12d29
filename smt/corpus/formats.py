"""This module detects a file's format from its content, and reads annotated corpora.

A corpus is in CoNLL-U, columns or JSON. A file of *columns* has one token on each line: a form and
a tag, perhaps with a lemma or, as in CoNLL-2000, a chunk label. The JSON of Polish taggers is a
list of sentences, each a list of ``{"orth": ..., "lexes": [{"base": ..., "CTag": ...}]}``.
The corpus NKJP1M has a sentence in JSON on each line.

CoNLL-U is read many lines at a time. The conllu package is not used, as it makes an object of each
token and takes six times as long on the Polish PDB treebank.
"""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, islice, repeat
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.spans import offsets_of, places_in_spans
from smt import nbest
from smt.corpus.corpus import EMPTY_SENTENCE, FIELDS, MISSING, Corpus
from smt.corpus.surface import NO_SPACE
from smt.nbest.formats import looks_like_lists
from smt.text.lines import LineBlock, lines_of, read_blocks
from smt.text.vocabulary import Coded, OtherLines, named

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
#: A tag such as NNS, PROPN, NNFS1-----A---- or subst:sg:nom:f.
_TAG = re.compile(r"[A-Z][A-Z\d$-]\S*|[a-z]+\d*:\w\S*")


def _split(line: str) -> list[str]:
    """Split a line into fields at tabs, or at spaces if it has no tab."""
    return (_TABS if "\t" in line else _SPACES).split(line)


def is_tabbed(lines: list[str]) -> bool:
    """Return whether most lines are two or three single words with tabs between them."""
    rows = [line for line in lines if line not in _SEPARATORS]
    return 2 * sum(map(bool, map(_TABBED_CELLS.fullmatch, rows))) > len(rows)


def is_quoted(lines: list[str]) -> bool:
    """Return whether most lines have fields in quotation marks, as spreadsheets export them."""
    return 2 * sum(bool(_QUOTED_CELLS.fullmatch(line[:1000])) for line in lines) > len(lines)


def has_tag_column(lines: list[str]) -> bool:
    """Return whether most lines have a few fields, with a tag such as NNS in the same column."""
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
    """Return whether the lines look like a table rather than like sentences.

    They do if most have the same number of tab-separated fields, or if `has_tag_column` holds.
    """
    widths = Counter(len(_split(line)) for line in lines if "\t" in line)
    return 2 * max(widths.values(), default=0) > max(2, len(lines)) or has_tag_column(lines)


def column_names(lines: list[str]) -> tuple[str, ...] | None:
    """Guess what the lines' columns hold, and return names such as ``("form", "xpos")``.

    Return None unless the lines are a form and a tag, perhaps with a lemma or a chunk label.
    """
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
    """Return whether the first line looks like a title or a header rather than a token.

    A title is the only line without a tab, or has ordinary words where the other lines have tags.
    """
    if len(lines) > 1 and "\t" not in lines[0] and all("\t" in line for line in lines[1:]):
        return True
    first, others = tags[0], set(tags[1:])
    is_words = first.replace(" ", "").isalpha() and not first.isupper()
    return is_words and len(others) > 1 and _shape(first) not in map(_shape, others)


def _shape(tag: str) -> tuple[bool, ...]:
    return tag[0].isupper(), tag == tag.upper(), " " in tag


def parse_columns(block: LineBlock, names: tuple[str, ...]) -> Corpus:
    """Parse lines that each hold one token, in the columns ``names``, into a `Corpus`.

    The block's lines must be stripped, and the last must end a sentence.
    """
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


_WIDTH = 1 + len(FIELDS)
_RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")
_CHUNK = re.compile(r"(?:^|\|)Chunk=([^|]+)")


def parse_conllu(block: LineBlock) -> Corpus:
    """Parse a block of stripped lines of CoNLL-U that ends with a blank line."""
    lines = block.lines
    initials = np.array(lines, "U1")
    is_blank = np.fromiter(map(len, lines), np.int64, len(lines)) == 0
    is_row = ~is_blank & (initials != "#")
    rows, row_lines = list(compress(lines, is_row.tolist())), np.flatnonzero(is_row)
    widths = 1 + np.fromiter(map(str.count, rows, repeat("\t")), np.int64, len(rows))
    for row in np.flatnonzero(widths != _WIDTH)[:1]:
        cause = f"CoNLL-U needs {_WIDTH} fields separated by tabs, and this line has {widths[row]}"
        raise block.error(row_lines[row], cause)
    cells = list(map(str.strip, "\t".join(rows).split("\t"), repeat(" "))) if rows else []
    if "" in cells:
        row, column = divmod(cells.index(""), _WIDTH)
        raise block.error(row_lines[row], f"field {column + 1} is empty; write _ for no value")

    is_token = np.fromiter(map(str.isdecimal, cells[::_WIDTH]), np.bool_, len(rows))
    for row in np.flatnonzero(~is_token):
        if not _RANGE_OR_EMPTY_NODE.fullmatch(cells[row * _WIDTH]):
            raise block.error(row_lines[row], f"'{cells[row * _WIDTH][:40]}' is not a token's ID")
    keep = is_token.tolist()
    ids, *columns = (list(compress(cells[at::_WIDTH], keep)) for at in range(_WIDTH))
    token_lines = row_lines[is_token]

    ends = np.flatnonzero(is_blank)
    tokens_before = np.searchsorted(token_lines, ends)
    follows_line = np.append(False, ~is_blank[:-1])
    is_sentence = np.diff(tokens_before, prepend=0) > 0
    is_sentence |= follows_line[ends] & (np.array(named(lines, ends - 1), object) == EMPTY_SENTENCE)
    is_other = ~is_blank | follows_line
    is_other[token_lines] = False
    others = np.flatnonzero(is_other)
    corpus = Corpus(
        dict(zip(FIELDS, columns)),
        np.append(0, tokens_before[is_sentence]),
        block.source,
        block.first_line + token_lines,
        OtherLines(named(lines, others), np.searchsorted(token_lines, others)),
    )
    _check_ids(corpus, ids)
    return _with_chunks(corpus)


def _check_ids(corpus: Corpus, ids: list[str]) -> None:
    expected = named(*Coded.numbers(places_in_spans(corpus.offsets) + 1))
    if ids != expected:
        token = next(at for at, pair in enumerate(zip(ids, expected)) if pair[0] != pair[1])
        hint = "; is a blank line missing?" if ids[token] == "1" else ""
        raise corpus.error(token, f"the ID is {ids[token][:40]}, not {expected[token]}{hint}")


def _with_chunks(corpus: Corpus) -> Corpus:
    """Return the corpus with the chunk labels from MISC, where `Corpus.conllu` writes them."""
    if not any(map(_CHUNK.search, set(corpus["misc"]))):
        return corpus
    return corpus.replace(chunk=[m[1] if m else "O" for m in map(_CHUNK.search, corpus["misc"])])


COMMENT_MARKS = ("#", "//")
_CELL = re.compile(r"[^\t\r\n\ud800-\udfff]+")


def parse_json(lines: Iterable[str], source: FilePath) -> Corpus:
    """Parse the JSON that Polish taggers write into a `Corpus`, skipping comment lines.

    It is a list of sentences, each a list of tokens with ``"orth"`` and ``"lexes"``.
    """
    text = "\n".join("" if line.lstrip().startswith(COMMENT_MARKS) else line for line in lines)
    try:
        sentences = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"the JSON is malformed: {error.msg}", source, error.lineno) from None
    except (RecursionError, ValueError):
        raise InputError("the JSON is nested too deeply, or has a huge number", source) from None
    rows: list[list[tuple[str, ...]]] = []
    for number, sentence in enumerate(sentences, 1):
        if not isinstance(sentence, list):
            raise InputError(f"sentence {number} is not a list of tokens", source)
        rows.append([])
        for place, token in enumerate(sentence, 1):
            try:
                rows[-1].append(_reading(token))
            except InputError as error:
                place_name = f"sentence {number}, token {place}"
                raise InputError(f"{place_name}: {error.cause}", source) from None
    forms, lemmas, tags = ([[row[at] for row in sentence] for sentence in rows] for at in range(3))
    return dataclasses.replace(Corpus.of(forms, lemma=lemmas, xpos=tags), source=source)


def _reading(token: Any) -> tuple[str, ...]:
    """Return a JSON token's form, lemma and tag.

    If the token has several analyses, the first one marked ``"disamb"`` is used.
    """
    try:
        readings = token["lexes"]
        chosen = [reading for reading in readings if reading.get("disamb") is True]
        if not chosen and len(readings) != 1:
            raise InputError('none of its "lexes" has "disamb": true')
        reading = (chosen or readings)[0]
        cells = tuple(map(str.strip, (token["orth"], reading["base"], reading["CTag"])))
        if not all(map(_CELL.fullmatch, cells)):
            raise InputError("a form, lemma or tag is empty, or has a tab or a line break")
    except (KeyError, TypeError, AttributeError):
        raise InputError('it needs "orth", and "lexes" with "base" and "CTag"') from None
    return cells


class _JsonSentence(msgspec.Struct):
    tokens: list[str]
    lemmas: list[str]
    tags: list[str]
    nps: list[bool] | None = None


def parse_json_lines(block: LineBlock) -> Corpus:
    """Parse lines as in the corpus NKJP1M, each a sentence with tokens, lemmas and tags.

    ``nps`` marks the tokens that no space comes before.
    """
    columns: dict[str, list[str]] = {"form": [], "lemma": [], "xpos": [], "misc": []}
    sizes, numbers = [], []
    for at, line in enumerate(block.lines):
        if not line.strip():
            continue
        try:
            sentence = msgspec.json.decode(line, type=_JsonSentence)
        except (msgspec.DecodeError, RecursionError) as error:
            cause = str(error).replace("`", "'")
            if "got 'int'" in cause and "tags" in cause:
                cause = "the tags are numbers: use the published file, which has their names"
            raise block.error(at, f"the line is not a sentence of NKJP1M: {cause}") from None
        size, is_glued = len(sentence.tokens), sentence.nps or [False] * len(sentence.tokens)
        if not size == len(sentence.lemmas) == len(sentence.tags) == len(is_glued):
            raise block.error(at, "tokens, lemmas, tags and nps are not equally long")
        for name, cells in zip(columns, (sentence.tokens, sentence.lemmas, sentence.tags)):
            if not all(map(_CELL.fullmatch, cells := list(map(str.strip, cells)))):
                raise block.error(
                    at, "a token, lemma or tag is empty, or has a tab or a line break"
                )
            columns[name] += cells
        columns["misc"] += [NO_SPACE if glued else MISSING for glued in (*is_glued, False)[1:]]
        sizes.append(size)
        numbers.append(block.first_line + at)
    return Corpus(columns, offsets_of(sizes), block.source, np.repeat(numbers, sizes))


CorpusInput: TypeAlias = FilePath | Corpus

ANNOTATED = ("conllu", "columns", "json", "json lines")
_SAMPLE_LINES = 200
_CONLLU_ROW = re.compile(r"\d+([-.]\d+)?( *(\t[^\t]*){5,}|( +\S+){7} +[\d_]\S* +\S+(?<=_))")
_CONLLU_COMMENT = re.compile(r"# *(sent_id|text|global\.columns) *=")
_JSON_START = re.compile(r'(\[\s*)+(\]\s*,\s*\[\s*)*\{\s*"')


class Opened(NamedTuple):
    """An `Opened` is a file that is ready to read, with the format that its first lines suggest."""

    #: One of `ANNOTATED`, ``"nbest"``, ``"text"``, or ``"table"`` for columns that
    #: could as well be sentences.
    format: str
    sample: list[str]  # The first lines that are not blank, stripped.
    blocks: Iterator[LineBlock]
    path: FilePath

    def lists(self) -> nbest.Nbest:
        """Return the file as `Nbest` lists.

        A regular file is opened again by its path. A pipe is read from `blocks`.
        """
        can_reopen = self.path != "-" and os.path.isfile(self.path)
        return nbest.Nbest(self.path if can_reopen else lines_of(self.blocks), name=self.path)


def open_any(path: FilePath) -> Opened:
    blocks = read_blocks(path)
    first = list(islice(blocks, 1))
    lines = first[0].lines if first else []
    sample = list(islice(filter(None, map(str.strip, lines)), _SAMPLE_LINES))
    return Opened(_format_of(sample), sample, chain(first, blocks), path)


def _format_of(sample: list[str]) -> str:
    if not sample:
        return "text"
    rows = [line for line in sample if not line.startswith("#")]
    if _CONLLU_COMMENT.match(sample[0]) or any(map(_CONLLU_ROW.fullmatch, rows[:3])):
        return "conllu"
    if _JSON_START.match(
        "".join(line[:200] for line in sample if not line.startswith(COMMENT_MARKS))
    ):
        return "json"
    if sample[0].startswith("{") and '"tokens"' in sample[0] and '"tags"' in sample[0]:
        return "json lines"
    if looks_like_lists("\n".join(sample).encode()):
        return "nbest"
    sample = [line[:1000] for line in sample]
    names = column_names(sample)
    if is_quoted(sample) or (
        names and (sample[0] == "<s>" or "chunk" in names or is_tabbed(sample))
    ):
        return "columns"
    return "table" if may_be_columns(sample) else "text"


def annotated_chunks(opened: Opened) -> Iterator[Corpus]:
    """Read an opened file as an annotated corpus, and iterate over it a `Corpus` at a time.

    Each `Corpus` has whole sentences. A file in any other format raises `InputError`.
    """
    if opened.format == "json":
        return iter([parse_json(lines_of(opened.blocks), opened.path)])
    if opened.format == "json lines":
        return map(parse_json_lines, opened.blocks)
    if is_quoted(opened.sample):
        raise InputError(QUOTED, opened.path, 1)
    if opened.format == "conllu":
        return map(parse_conllu, _whole_sentences(opened.blocks))
    if (names := column_names(opened.sample)) is None:
        cause = (
            "this is not an annotated corpus: not CoNLL-U, JSON, or the columns "
            "'form tag', 'form lemma tag' or 'form tag chunk'"
        )
        raise InputError(cause, opened.path, 1)
    return (parse_columns(block, names) for block in _whole_sentences(opened.blocks, SENTENCE_ENDS))


def _whole_sentences(
    blocks: Iterable[LineBlock], ends: tuple[str, ...] = ("",)
) -> Iterator[LineBlock]:
    """Regroup blocks of lines so that no sentence is split between two, and strip the lines.

    ``ends`` are the lines that end a sentence. One is added if the last sentence lacks it.
    """
    held: list[str] = []
    for lines, first_line, source in blocks:
        lines = list(map(str.strip, lines))
        cut = next((at for at in range(len(lines), 0, -1) if lines[at - 1] in ends), 0)
        if cut:
            yield LineBlock(held + lines[:cut], first_line - len(held), source)
            held = []
        held += lines[cut:]
        next_line = first_line + len(lines)
    if held:
        yield LineBlock([*held, ends[0]], next_line - len(held), source)


def corpus_chunks(path: FilePath) -> Iterator[Corpus]:
    """Iterate over the corpus at ``path``, about a megabyte of whole sentences at a time.

    >>> from pathlib import Path
    >>> _ = Path("corpus.txt").write_text("Hares\\tNNS\\nrun\\tVBP\\n\\n")
    >>> [chunk["xpos"] for chunk in corpus_chunks("corpus.txt")]
    [['NNS', 'VBP']]
    """
    return annotated_chunks(open_any(path))


def read_corpus(source: CorpusInput) -> Corpus:
    """Read a whole annotated corpus from a path, or return a given `Corpus` as it is.

    A corpus without tokens raises `InputError`.

    >>> read_corpus(Corpus.of([["Hares", "run"]])).token_count
    2
    """
    parts = [source] if isinstance(source, Corpus) else list(corpus_chunks(source))
    if not any(part.token_count for part in parts):
        name = source.source if isinstance(source, Corpus) else source
        raise InputError("the corpus has no tokens", name)
    return parts[0] if len(parts) == 1 else Corpus.joined(parts)
