"""Detect the format of a table file, and scan its rows as a lazy frame of text."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import polars as pl

from eventlog._execution.polars_compat import scan_batches
from eventlog.errors import DataError, DeclarationError
from eventlog.io import files
from eventlog.io.delimited import open_delimited_sheet
from eventlog.io.framed import is_framed, read_framed_sheet
from eventlog.io.headers import IS_DATA_ROW, Sheet, mark_data_rows
from eventlog.io.workbooks import read_workbook_sheet
from eventlog.model.columns import normalize_name

ROW_NUMBER = "__row"
PREFIX_BYTES = 2**20
SAVE_HINT = "Save it as CSV, Parquet or a workbook."
OTHER_FORMATS = {
    rb"(?s)(<\?xml.{0,2000})?<log[\s>]": "an XES log. Use el.read_xes.",
    rb"(?i)<!doctype html|<html|<table|MIME-Version:": f"a web page. {SAVE_HINT}",
    rb"<\?xml|<[\w:]+(\s[^<>]*)?>\s*<": f"XML. {SAVE_HINT}",
    rb"(?i)(--.*\n\s*)*(-- (\w+ )+dump|/\*M?!\d|PRAGMA |(CREATE|DROP) TABLE |INSERT INTO )": (
        "a SQL dump. Load it into a database and read that, or export its tables as CSV."
    ),
    rb"SQLite format 3\0": f"a SQLite database. {SAVE_HINT} For Redmine's, use redmine.read.",
    rb'(\[\s*)?\{\s*"[^"]*"\s*:': f"JSON. {SAVE_HINT} Or use redmine.read or jira.read.",
    rb"%PDF": f"a PDF document. {SAVE_HINT}",
    rb"PAR1|PK\x03\x04|\xd0\xcf\x11\xe0|\x1f\x8b": (
        "a workbook, Parquet or another archive inside an archive. Extract it first."
    ),
    rb"PK\x05\x06": "an empty zip.",
}


@dataclass(frozen=True)
class SheetOptions:
    """The arguments of `read_table` that describe the file."""

    encoding: str | None = None
    null_values: str | Collection[str] = ()
    separator: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and not re.fullmatch(r'(?!["\r\n])[\1-\x7f]', self.separator):
            raise DeclarationError(
                f"separator={self.separator!r} is invalid. Expected one ASCII character other "
                "than a quote or a line end."
            )

    @property
    def null_tokens(self) -> list[str]:
        return [self.null_values] if isinstance(self.null_values, str) else [*self.null_values]


def describe_other_format(path: Path) -> str | None:
    """Name the format of `path` and the fix, if it is a known format other than a table."""
    prefix = files.read_first_bytes(path, 4_000).removeprefix(b"\xef\xbb\xbf").lstrip()
    for pattern, description in OTHER_FORMATS.items():
        if re.match(pattern, prefix):
            return f"it is {description}"
    return None


def open_sheet(
    path: Path, expected_names: Collection[str], options: SheetOptions, has_row_numbers: bool
) -> Sheet:
    """Open `path` with the reader for its format. `expected_names` are normalized."""
    if files.is_workbook(path):
        return read_workbook_sheet(path, expected_names, options.sheet)
    if description := describe_other_format(path):
        raise DataError(f"{path}: expected a table, but {description}")
    prefix = b""
    with closing(files.iter_text_chunks(path, options.encoding)) as chunks:
        while len(prefix) < PREFIX_BYTES and (chunk := next(chunks, None)) is not None:
            prefix += chunk
    if not prefix.strip():
        raise DataError(f"{path}: the file is empty. Expected a table with a header.")
    if options.separator is None and is_framed(prefix[:20_000].decode(errors="ignore")):
        text = files.read_text(path, options.encoding).decode()
        return read_framed_sheet(text, path, expected_names)
    return open_delimited_sheet(
        path, prefix, expected_names, options.encoding, options.separator, has_row_numbers
    )


def scan_sheet(
    sheet: Sheet,
    path: Path,
    untrimmed_suffixes: Collection[str],
    null_tokens: list[str],
    has_row_numbers: bool,
) -> pl.LazyFrame:
    """Return the rows with named, trimmed columns, without empty rows and repeated headers."""
    header, indices = [cell.strip() for cell in sheet.header], _name_columns(sheet)
    omitted_indices = sorted({*range(len(header))} - {*indices.values()})
    first_batch = mark_data_rows(sheet.first_batch, header)

    def iter_batches(columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        sheet.require_unchanged()
        requested = {name: indices[name] for name in columns if name != ROW_NUMBER}
        for index in requested.values():
            if index in sheet.column_errors:
                raise DataError(sheet.column_errors[index])
        row_number = sheet.first_row_number
        later_batches = sheet.iter_later_batches([*requested.values(), *omitted_indices])
        for batch in chain([first_batch], later_batches):
            _require_empty_columns(batch, omitted_indices, path)
            rows = batch.with_row_index(ROW_NUMBER, row_number).filter(IS_DATA_ROW)
            yield rows.select(ROW_NUMBER, *(pl.col(str(i)).alias(n) for n, i in requested.items()))
            row_number += batch.height
        sheet.require_unchanged()

    # In a file that pads every cell, padding is never part of a value.
    is_padded = sum(cell != cell.lstrip() for cell in sheet.header) > len(header) / 2 - 1 > 0
    suffixes = () if is_padded else tuple(untrimmed_suffixes)
    number_schema = {ROW_NUMBER: pl.get_index_type()} if has_row_numbers else {}
    schema = pl.Schema(number_schema | dict.fromkeys(indices, pl.String()))
    return scan_batches(iter_batches, schema).with_columns(
        _clean_cells(
            pl.nth(position), normalize_name(header[index]).endswith(suffixes), null_tokens
        )
        for position, index in enumerate(indices.values(), int(has_row_numbers))
    )


def _clean_cells(text: pl.Expr, keeps_whitespace: bool, null_tokens: list[str]) -> pl.Expr:
    trimmed = text.str.strip_chars()
    cells = text if keeps_whitespace else trimmed.replace("", None)
    return pl.when(~trimmed.is_in(null_tokens)).then(cells) if null_tokens else cells


def _name_columns(sheet: Sheet) -> dict[str, int]:
    """Map unique names to column indices. A column with no name and no values is omitted."""
    indices: dict[str, int] = {}
    repeat_counts = Counter[str]()
    for index, cell in enumerate(map(str.strip, sheet.header)):
        if cell or _has_values(sheet.first_batch[str(index)]):
            base_name = name = cell or f"column {index + 1}"
            while name in indices:
                repeat_counts[base_name] += 1
                name = f"{base_name} ({repeat_counts[base_name] + 1})"
            indices[name] = index
    return indices


def _has_values(column: pl.Series) -> bool:
    return column.null_count() < len(column) and (column.str.strip_chars() != "").any()


def _require_empty_columns(batch: pl.DataFrame, indices: Sequence[int], path: Path) -> None:
    for index in indices:
        if _has_values(batch[str(index)]):
            raise DataError(
                f"{path}: column {index + 1} has no name and is empty in the first rows, but has "
                "values later. Name it in the header, or quote the values that contain a separator."
            )
