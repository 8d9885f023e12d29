"""``--csv``: VW's own convention, with _label, _tag and namespace|name columns.

The rows become VW text, so every flag and task works as it does on that.
"""

from __future__ import annotations

import contextlib
import csv
import io
import re
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from features.errors import InputError
from features.files import JoinedBlocks, Source, rereadable
from features.hashing import hash_names
from features.objects.records import namespace_seeds
from features.recipe import Recipe
from features.tables.cells import bytes_of
from features.tables.files import BadRow, Header, TableFile
from features.threads import default_threads, map_ahead
from learners.tables.process import tune_process
from learners.vw.flags.flag import refuse_flags
from learners.vw.session import Session

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_RESERVED = r"[\s:|]"
#: In VW text, a word that starts so would be taken for a mistake.
_LIKE_A_NUMBER = r"(?i)^([-+.\d]|nan|inf)"
_FIRST_CELLS = 16


def _joined(*parts: Any) -> Any:
    """Null where any part is."""
    return pc.binary_join_element_wise(*parts, "")


def _are_plain_words(cells: Any) -> bool:
    """Whether all can follow a colon as they are. It looks at bytes, as patterns are slow."""
    text, offsets = bytes_of(cells)
    firsts = text[offsets[:-1][np.diff(offsets) > 0]]
    is_reserved = (text <= ord(" ")) | (text == ord(":")) | (text == ord("|"))
    if (firsts < ord("A")).any() or is_reserved.any():
        return False
    may_spell_one = ((firsts | 32 == ord("n")) | (firsts | 32 == ord("i"))).any()
    return not (may_spell_one and pc.match_substring_regex(cells, _LIKE_A_NUMBER).true_count)


def _header(flags: Namespace, source: Source) -> Header:
    separator = (flags.csv_separator or ",").replace("\\t", "\t")
    if len(separator.encode()) != 1 or separator in '"|:':
        raise InputError('--csv_separator is one character, other than ", | and :')
    if flags.csv_no_file_header and not flags.csv_header:
        raise InputError("--csv_no_file_header needs --csv_header")
    with source.open() as file:
        line = b"" if flags.csv_no_file_header else file.readline(1 << 20)
    text = flags.csv_header or line.decode("utf-8-sig", "replace").rstrip("\r\n")
    names = next(csv.reader([text], delimiter="," if flags.csv_header else separator), [])
    for name in (it for it in names if it.count("|") > 1):
        raise InputError(f"the header '{name}' has more than one |", source.name, 1)
    return Header(names, separator, len(line))


def _factors(listed: str | None) -> dict[str, float]:
    try:
        pairs = (it.split(":") for it in listed.split(",")) if listed else ()
        return {name: float(factor) for name, factor in pairs}
    except ValueError:
        raise InputError(f"--csv_ns_value {listed}: write it as a:0.5,b:2") from None


class _Converter:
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
        """Names with the same hashes, for those that VW text cannot spell."""
        if self._recipe.hash_all:
            raise InputError("with --hash all, names and cells cannot hold a space, : or |")
        seed = namespace_seeds([namespace], self._recipe)
        hashes = hash_names([name], seed, False)
        hashes = hashes if values is None else hash_names(values, hashes[0], False)
        return list(map(str, (hashes - seed).tolist()))

    def _features(self, namespace: str, name: str, cells: Any) -> list[Any]:
        """What to join for a column. A blank gets the value 0, and so is no feature."""
        spelled = self._by_number(namespace, name)[0] if re.search(_RESERVED, name) else name

        def numbers(strings: Any) -> Any:
            values = strings.cast(pa.float32())
            if pc.all(pc.is_finite(values)).as_py() is False:
                raise pa.ArrowInvalid
            factor = pa.scalar(self._factors.get(namespace, 1), pa.float32())
            return pc.multiply(values, factor).cast(pa.string()) if factor.as_py() != 1 else strings

        if name and _are_plain_words(cells):
            return [f" {spelled}:", cells.fill_null("0") if cells.null_count else cells]
        with contextlib.suppress(pa.ArrowInvalid):
            numbers(cells[:_FIRST_CELLS])  # Failing on all would take long.
            return [f" {spelled}:", numbers(cells.fill_null("0") if cells.null_count else cells)]
        encoded = cells.dictionary_encode()
        distinct = encoded.dictionary
        is_number = pc.match_substring_regex(distinct, _NUMBER)
        is_awkward = pc.match_substring_regex(distinct, f"{_RESERVED}|{_LIKE_A_NUMBER}")
        is_awkward = pc.and_not(pc.or_(is_awkward, not name), is_number)
        features = _joined(f" {spelled}:", distinct)
        if is_awkward.true_count:
            names = self._by_number(namespace, name, distinct.filter(is_awkward).to_pylist())
            features = pc.replace_with_mask(features, is_awkward, _joined(" ", pa.array(names)))
        if is_number.true_count:
            features = pc.replace_with_mask(
                features, is_number, _joined(f" {spelled}:", numbers(distinct.filter(is_number)))
            )
        return [features.take(encoded.indices)]

    def lines(self, batch: Any) -> bytes:
        label, tag = (
            batch.column(self._names.index(it)).fill_null("")
            if it in self._names
            else pa.repeat("", batch.num_rows)
            for it in ("_label", "_tag")
        )
        parts = [label, " "]
        if "_tag" in self._names:
            parts.append(pc.replace_substring_regex(tag, r"[\s|]", "_"))
        is_empty = np.ones(batch.num_rows, bool)
        for at, (namespace, columns) in enumerate(self._namespaces.items()):
            parts.append(f"{' ' * bool(at)}|{namespace}")
            for place, name in columns:
                parts += self._features(namespace, name, batch.column(place))
                if is_empty.any():
                    is_empty &= batch.column(place).is_null().to_numpy(zero_copy_only=False)
        lines = pc.binary_join_element_wise(*parts, "\n", "", null_handling="replace")
        # As in VW, a row without features ends a group.
        return bytes_of(pc.if_else(is_empty, "\n", lines) if is_empty.any() else lines)[0].tobytes()


def _as_text(file: TableFile, converter: _Converter) -> Source:
    class AsText(Source):
        @contextlib.contextmanager
        def open(self) -> Iterator[io.BufferedReader]:
            parts = map_ahead(converter.lines, file.batches(), default_threads() - 1, helps=True)
            with contextlib.closing(parts):
                yield io.BufferedReader(JoinedBlocks(parts))

    return AsText(*file.source)


def run_vw_csv(flags: Namespace) -> None:
    unsuited = "dask", "sweep", "tune", "validate", "examples", "initial_pass_length"
    refuse_flags(flags, unsuited, "--csv: name the column with --label")
    tune_process()
    session = Session(flags)
    with rereadable(flags.data or "-") as source:
        header = _header(flags, source)
        if "_label" not in header.names and not flags.testonly:
            cause = "there is no column _label: name the one to predict with --label COLUMN"
            if flags.final_regressor and not flags.initial_regressor:
                raise InputError(cause, source.name)
            session.logs.note(cause, "warn")
        file = TableFile(source, header=header, keeps_empty_rows=True)
        recipe = session.runner.model.settings.recipe
        try:
            session.run(
                _as_text(file, _Converter(header.names, recipe, _factors(flags.csv_ns_value)))
            )
        except InputError as error:
            if error.line is None or error.source != source.name or isinstance(error, BadRow):
                raise
            raise InputError(error.cause, error.source, file.line_of(error.line - 1)) from None
