"""This module runs ``--csv``, which reads VW's CSV, with _label, _tag and namespace|name columns.

The rows become VW text, so every flag and task works as it does on VW text.
"""

from __future__ import annotations

import contextlib
import io
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from features.errors import InputError
from features.files import JoinedBlocks, Source, rereadable
from features.hashing import hash_names
from features.objects import namespace_seeds
from features.recipe import Recipe
from features.system import recycle_freed_memory
from features.tables.arrays import bytes_of, flags_of, from_numpy, from_strings, string_scalar
from features.tables.cells import short_decimals
from features.tables.csv_file import BadRow, CsvFile
from features.tables.options import TableOptions
from features.tables.sources import Part
from features.threads import default_threads, map_ahead
from learners.options.table import Options
from learners.vw.session import Session, train_on_text

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_RESERVED = r"[\s:|]"
#: In VW text, a value that starts like this would be taken for a malformed number.
_LIKE_A_NUMBER = r"(?i)^([-+.\d]|nan|inf)"
_FIRST_CELLS = 16
_BAD_LINE = "the row does not fit the header\n"


def _text(text: str) -> pa.Scalar:
    return string_scalar(text, pa.string())


def _joined(*parts: pa.Array | str, **options: str) -> pa.Array:
    """Concatenate strings row by row. A part is an Arrow column, or one string for all rows."""
    arguments = (_text(part) if isinstance(part, str) else part for part in (*parts, ""))
    return pc.binary_join_element_wise(*arguments, **options)


def _filled(cells: pa.Array, text: str) -> pa.Array:
    return pc.coalesce(cells, _text(text)) if cells.null_count else cells


def _are_plain_words(cells: pa.Array) -> bool:
    """Return whether every cell can be written unchanged as the word in VW's ``name:word``.

    The test looks at the raw bytes, which is faster than a regular expression.
    """
    text, offsets = bytes_of(cells)
    firsts = text[offsets[:-1][np.diff(offsets) > 0]]
    is_reserved = (text <= ord(" ")) | (text == ord(":")) | (text == ord("|"))
    if (firsts < ord("A")).any() or is_reserved.any():
        return False
    may_be_nan_or_inf = ((firsts | 32 == ord("n")) | (firsts | 32 == ord("i"))).any()
    return not (may_be_nan_or_inf and pc.match_substring_regex(cells, _LIKE_A_NUMBER).true_count)


def _opened(options: Options, source: Source) -> CsvFile:
    if (separator := options.csv_separator or ",") in ("|", ":"):
        raise InputError('--csv_separator is one character, other than ", | and :')
    if options.csv_no_file_header and not options.csv_header:
        raise InputError("--csv_no_file_header needs --csv_header")
    names = "encoding", "csv_header", "csv_no_file_header", "skip_bad_lines"
    reading = TableOptions.of(
        {name: getattr(options, name) for name in names} | {"csv_separator": separator}
    )
    file = CsvFile(source, reading, follows_vw=True)
    for name in (name for name in file.written_names if name.count("|") > 1):
        raise InputError(f"the header '{name}' has more than one |", source.name, 1)
    return file


def _factors(listed: str | None) -> dict[str, float]:
    try:
        pairs = (pair.split(":") for pair in listed.split(",")) if listed else ()
        return {name: float(factor) for name, factor in pairs}
    except ValueError:
        raise InputError(f"--csv_ns_value {listed}: write it as a:0.5,b:2") from None


class _Converter:
    """A `_Converter` turns the rows of VW's CSV into lines of VW text."""

    def __init__(self, names: list[str], recipe: Recipe, factors: dict[str, float]) -> None:
        self._names, self._recipe, self._factors = names, recipe, factors
        self._namespaces: dict[str, list[tuple[int, str]]] = {}
        for at, column in enumerate(names):
            if column not in ("_label", "_tag"):
                namespace, _, name = column.rpartition("|")
                if re.search(_RESERVED, namespace):
                    raise InputError(f"the namespace '{namespace}' holds a space or a colon")
                self._namespaces.setdefault(namespace, []).append((at, name))

    def _by_number(self, namespace: str, name: str, values: list[str] | None = None) -> list[str]:
        """Return a feature name made of digits that hashes to the same index as ``name``.

        It stands in for a name that VW text cannot hold, such as one with a space. The result is a
        list of one name or, given ``values``, of a name for each string feature ``name:value``.
        """
        if self._recipe.hash_all:
            raise InputError("with --hash all, names and cells cannot hold a space, : or |")
        seed = namespace_seeds([namespace], self._recipe)
        hashes = hash_names([name], seed, False)
        hashes = hashes if values is None else hash_names(values, hashes[0], False)
        return list(map(str, (hashes - seed).tolist()))

    def _features(self, namespace: str, name: str, cells: pa.Array) -> list[pa.Array | str]:
        """Return a column's features as VW text, in pieces for `_joined` to concatenate.

        An empty cell adds no feature: it is left out, or written with the value 0.
        """
        spelled = self._by_number(namespace, name)[0] if re.search(_RESERVED, name) else name

        def numbers(strings: pa.Array) -> pa.Array:
            values = strings.cast(pa.float32())
            if pc.all(pc.is_finite(values)).as_py() is False:
                raise pa.ArrowInvalid
            factor = from_numpy(np.full(1, self._factors.get(namespace, 1), np.float32))[0]
            return pc.multiply(values, factor).cast(pa.string()) if factor.as_py() != 1 else strings

        if name and _are_plain_words(cells):
            return [f" {spelled}:", _filled(cells, "0")]
        if namespace not in self._factors and short_decimals(cells) is not None:
            return [f" {spelled}:", _filled(cells, "0")]
        with contextlib.suppress(pa.ArrowInvalid):
            numbers(cells[:_FIRST_CELLS])  # A cast of the whole column is slow to fail.
            return [f" {spelled}:", numbers(_filled(cells, "0"))]
        encoded = cells.dictionary_encode()
        distinct = encoded.dictionary
        is_number = pc.match_substring_regex(distinct, _NUMBER)
        is_awkward = pc.match_substring_regex(distinct, f"{_RESERVED}|{_LIKE_A_NUMBER}")
        is_awkward = pc.and_not(is_awkward if name else distinct.is_valid(), is_number)
        features = _joined(f" {spelled}:", distinct)
        if is_awkward.true_count:
            names = self._by_number(namespace, name, distinct.filter(is_awkward).to_pylist())
            features = pc.replace_with_mask(
                features, is_awkward, _joined(" ", from_strings(names).cast(pa.string()))
            )
        if is_number.true_count:
            features = pc.replace_with_mask(
                features, is_number, _joined(f" {spelled}:", numbers(distinct.filter(is_number)))
            )
        return [features.take(encoded.indices)]

    def lines(self, part: Part) -> bytes:
        table = part.load()
        if not table.row_count:
            return b""
        columns = [*map(table.cells, table.names)]
        label, tag = (
            _filled(columns[self._names.index(name)], "")
            if name in self._names
            else pa.repeat(_text(""), table.row_count)
            for name in ("_label", "_tag")
        )
        parts = [label, " "]
        if "_tag" in self._names:
            parts.append(pc.replace_substring_regex(tag, r"[\s|]", "_"))
        is_empty = np.ones(table.row_count, bool)
        for at, (namespace, members) in enumerate(self._namespaces.items()):
            parts.append(f"{' ' * bool(at)}|{namespace}")
            for place, name in members:
                parts += self._features(namespace, name, columns[place])
                if is_empty.any():
                    is_empty &= flags_of(columns[place].is_null())
        lines = _joined(*parts, "\n", null_handling="replace")
        if is_empty.any():  # As in VW, a row without features ends a group.
            lines = pc.if_else(from_numpy(is_empty), _text("\n"), lines)
        if table.is_skipped.any():  # The reader of VW text skips this line, and counts it.
            lines = pc.if_else(from_numpy(table.is_skipped), _text(_BAD_LINE), lines)
        return bytes_of(lines)[0].tobytes()


def _as_text(source: Source, file: CsvFile, converter: _Converter) -> Source:
    class AsText(Source):
        @contextlib.contextmanager
        def open(self) -> Iterator[io.BufferedReader]:
            parts = map_ahead(converter.lines, file.parts(), default_threads() - 1, helps=True)
            with contextlib.closing(parts):
                yield io.BufferedReader(JoinedBlocks(parts))

    return AsText(*source)


def run_vw_csv(options: Options) -> None:
    unsuited = "dask", "sweep", "tune", "validate", "examples", "initial_pass_length"
    options.refuse(unsuited, "--csv: name the column with --label")
    recycle_freed_memory()
    session = Session(options)
    with rereadable(options.data or "-") as source:
        file = _opened(options, source)
        if "_label" not in file.written_names and not options.testonly:
            cause = "there is no column _label: name the one to predict with --label COLUMN"
            if options.final_regressor and not options.initial_regressor:
                raise InputError(cause, source.name)
            session.logs.note(cause, "warn")
        recipe = session.runner.model.settings.recipe
        try:
            converter = _Converter(file.written_names, recipe, _factors(options.csv_ns_value))
            with session:
                train_on_text(session, _as_text(source, file, converter))
        except InputError as error:
            if error.line is None or error.source != source.name or isinstance(error, BadRow):
                raise
            raise InputError(error.cause, error.source, file.line_of(error.line - 1)) from None
