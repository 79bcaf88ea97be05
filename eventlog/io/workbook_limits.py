"""Check the size of a workbook before it is loaded.

The reader allocates the whole rectangle that encloses a sheet's values, and aborts the process if
the allocation fails. The xls format itself is limited to 65,536 rows and 256 columns.
"""

from __future__ import annotations

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from xml.parsers import expat

import polars as pl

from eventlog.errors import DataError
from eventlog.io import files

MAX_DECOMPRESSED_BYTES = 2 * 2**30
MAX_CELLS = 100_000_000
MAX_SPARSE_CELLS = 4_000_000
"""The limit for a sheet that has less than one value for every `MAX_CELLS_PER_VALUE` cells."""
MAX_CELLS_PER_VALUE = 100
XLSX_VALUE_PATTERN = r"""\br=["'][A-Z]+[0-9]{1,10}["'][^<>]*>\s*<(?:\w+:)?[vif]"""


@dataclass
class _Extent:
    """The rectangle from A1 to a sheet's last value, and the number of values in the XML."""

    row_count: int = 0
    column_count: int = 0
    value_count: int = 0

    def include(self, row_number: int, column_number: int, value_count: int) -> None:
        self.row_count = max(self.row_count, row_number)
        self.column_count = max(self.column_count, column_number)
        self.value_count += value_count

    def require_limit(self, path: Path) -> None:
        files.require_within_limit(
            self.row_count * self.column_count,
            min(MAX_CELLS, max(MAX_SPARSE_CELLS, MAX_CELLS_PER_VALUE * self.value_count)),
            "cells",
            f"{path}: a sheet with {self.value_count:,} values in {self.row_count:,} rows and "
            f"{self.column_count:,} columns",
            "Delete stray cells outside the table, or save the table as CSV.",
        )


def require_workbook_limits(path: Path) -> None:
    """Raise `DataError` if an xlsx or ods workbook, or any of its sheets, is too large."""
    if not zipfile.is_zipfile(path):
        return
    with files.translate_read_errors(path), zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        subject, hint = f"{path}: the decompressed size", "Save the table as CSV."
        files.require_within_limit(size, MAX_DECOMPRESSED_BYTES, "bytes", subject, hint)
        files.require_plausible_ratio(path, path.stat().st_size, size)
        for member in archive.infolist():
            if member.flag_bits & 1:
                raise DataError(f"{path}: the workbook is encrypted. Save it without a password.")
            with archive.open(member) as stream:
                if member.filename == "content.xml":
                    _check_ods_sheets(stream, path)
                elif member.filename.lower().endswith("sharedstrings.xml"):
                    _check_shared_strings(stream, path)
                elif member.filename.lower().endswith(".xml"):
                    _measure_xlsx_sheet(stream).require_limit(path)


def _check_shared_strings(stream: IO[bytes], path: Path) -> None:
    """The reader reserves memory for the declared number of strings."""
    if count := re.search(rb"""uniqueCount=["'](\d{1,20})""", stream.read(2**16)):
        files.require_within_limit(int(count[1]), MAX_CELLS, "strings", f"{path}: the string table")


def _measure_xlsx_sheet(stream: IO[bytes]) -> _Extent:
    extent, overlap = _Extent(), b""
    while chunk := stream.read(files.CHUNK_BYTES):
        text = pl.Series([(overlap + chunk).decode("latin-1")])
        tags = text.str.extract_all(XLSX_VALUE_PATTERN).explode(empty_as_null=False).str.slice(3)
        if len(tags):
            row_number, column_letters = (
                tags.to_frame()
                .select(
                    row=pl.first().str.extract("[0-9]+", 0).cast(pl.Int64).max(),
                    column=pl.first().str.extract("[A-Z]+", 0).str.pad_start(7, "@").max(),
                )
                .row(0)
            )
            # Column letters are base-26 digits, in which the padding "@" is zero.
            digits = (ord(letter) - ord("@") for letter in reversed(column_letters[-7:]))
            column_number = sum(digit * 26**power for power, digit in enumerate(digits))
            extent.include(row_number, column_number, len(tags))
        overlap = chunk[-200:]
    return extent


def _check_ods_sheets(stream: IO[bytes], path: Path) -> None:
    """In ods, cells have no address, and a row or a cell can have a repeat count."""
    extent, row_number, column_number = _Extent(), 0, 0

    def handle_start_tag(name: str, attributes: dict[str, str]) -> None:
        nonlocal extent, row_number, column_number
        if name == "table:table":
            extent.require_limit(path)
            extent, row_number = _Extent(), 0
        elif name == "table:table-row":
            row_number += int(attributes.get("table:number-rows-repeated", 1))
            column_number = 0
        elif name in ("table:table-cell", "table:covered-table-cell"):
            column_number += int(attributes.get("table:number-columns-repeated", 1))
            if any(key.startswith("office:") or key == "table:formula" for key in attributes):
                extent.include(row_number, column_number, 1)

    parser = expat.ParserCreate()
    parser.StartElementHandler = handle_start_tag
    try:
        parser.ParseFile(stream)
    except DataError:
        raise
    except (expat.ExpatError, ValueError) as error:
        raise DataError(f"{path}: cannot be read as a workbook: {error}") from None
    extent.require_limit(path)
