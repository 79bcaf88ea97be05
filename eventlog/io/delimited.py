"""Open a delimited text file of any size as a sheet, which is parsed block by block."""

from __future__ import annotations

import io
import re
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from eventlog._execution.resources import map_parallel
from eventlog.errors import DataError
from eventlog.io import files
from eventlog.io.headers import (
    HEADER_SEARCH_ROWS,
    IS_DATA_ROW,
    SAMPLE_ROWS,
    Rows,
    Sheet,
    count_matches,
    find_header_index,
    guess_header_index,
    mark_data_rows,
)
from eventlog.io.records import Dialect, MalformedRecordError

SEPARATORS = ",;\t|"
MAX_RECORD_BYTES = 64 * 2**20


def open_delimited_sheet(
    path: Path,
    prefix: bytes,
    expected_names: Collection[str],
    encoding: str | None,
    separator: str | None,
    keeps_empty_lines: bool,
) -> Sheet:
    """Find the separator and the header in `prefix`, the start of the text, and parse a batch."""
    fingerprint = files.read_fingerprint(path)
    # A carriage return is a line end only in a file whose first line ends in one.
    has_cr_line_ends = bool(re.match(rb"[^\n\r]*+\r++(?!\n)", prefix))
    prefix = _normalize_line_ends(prefix) if has_cr_line_ends else prefix
    first_lines = b"".join(islice(io.BytesIO(prefix), 3 * HEADER_SEARCH_ROWS)) + b"\n"
    separator = separator or _detect_separator(first_lines, expected_names)
    rows, end_offsets = _split_first_rows(first_lines, separator)
    header_index = find_header_index(rows, expected_names, path)
    header = rows[header_index]
    names = [cell.strip() for cell in header]
    dialect = Dialect(separator, len(header), keeps_empty_lines)
    reader = _BlockReader(path, encoding, has_cr_line_ends, dialect, fingerprint)
    first_batch, offset = reader.read_first_batch(end_offsets[header_index])
    return Sheet(
        header,
        first_batch,
        first_row_number=header_index + 2,
        form="tabs" if separator == "\t" else "text",
        iter_later_batches=lambda indices: reader.iter_batches(offset, indices, names),
        require_unchanged=reader.require_unchanged,
    )


def _normalize_line_ends(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _detect_separator(text: bytes, expected_names: Collection[str]) -> str:
    if declaration := re.match(rb'"?sep=([\0-\x7f])', text):
        return declaration[1].decode()
    candidates = [separator for separator in SEPARATORS if separator.encode() in text] or [","]
    if len(candidates) == 1:
        return candidates[0]
    return max(candidates, key=lambda c: _score_rows(_split_first_rows(text, c)[0], expected_names))


def _split_first_rows(text: bytes, separator: str) -> tuple[list[list[str]], list[int]]:
    """Return the rows that may be the header, even if malformed, and their end offsets."""
    dialect = Dialect(separator)
    rows, end_offsets = dialect.split_records(text, HEADER_SEARCH_ROWS).select(
        pl.coalesce("values", dialect.split_line()).list.eval(pl.element().fill_null("")),
        pl.col("record").str.len_bytes().cum_sum(),
    )
    return rows.to_list(), end_offsets.to_list()


def _score_rows(rows: Rows, expected_names: Collection[str]) -> tuple[int, bool, float, int]:
    """Return a sort key that is greatest for the rows that the right separator gives."""
    header_index = guess_header_index(rows, expected_names)
    header, width = rows[header_index], len(rows[header_index])
    regular_count = sum(
        any(row) and len(row) >= width and not any(row[width:]) for row in rows[header_index:]
    )
    return count_matches(header, expected_names), width > 1, regular_count / len(rows), width


class _Block(NamedTuple):
    """Complete records, which start at `offset` in the UTF-8 text."""

    data: bytes
    offset: int
    is_standard: bool
    """Whether the quotes are known to follow RFC 4180."""


@dataclass(frozen=True)
class _BlockReader:
    path: Path
    encoding: str | None
    has_cr_line_ends: bool
    dialect: Dialect
    fingerprint: tuple[int, int, int]

    def require_unchanged(self) -> None:
        if not self.path.exists():
            raise DataError(f"{self.path}: the file was removed after it was opened.")
        if files.read_fingerprint(self.path) != self.fingerprint:
            raise DataError(
                f"{self.path}: the file has changed since it was opened. Read it again."
            )

    def read_first_batch(self, offset: int) -> tuple[pl.DataFrame, int]:
        """Return at least `SAMPLE_ROWS` rows from `offset` on, and the offset after them."""
        batch = pl.DataFrame(schema=dict.fromkeys(self.dialect.column_names, pl.String))
        with closing(self._iter_blocks(offset)) as blocks:
            while batch.height < SAMPLE_ROWS and (block := next(blocks, None)):
                batch = batch.vstack(self._parse_block(block))
                offset += len(block.data)
        return batch, offset

    def iter_batches(
        self, offset: int, column_indices: Sequence[int], header: Sequence[str]
    ) -> Iterator[pl.DataFrame]:
        """Parse the blocks from `offset` on in parallel. See `Sheet.iter_later_batches`."""

        def parse_columns(block: _Block) -> pl.DataFrame:
            batch = mark_data_rows(self._parse_block(block, sorted({0, *column_indices})), header)
            if batch[IS_DATA_ROW].all() or len({0, *column_indices}) == len(header):
                return batch
            # Only all columns together show that a row is empty or a repeated header.
            return mark_data_rows(self._parse_block(block), header)

        with closing(self._iter_blocks(offset)) as blocks:
            yield from map_parallel(parse_columns, blocks)

    def _parse_block(self, block: _Block, column_indices: Sequence[int] = ()) -> pl.DataFrame:
        try:
            return self.dialect.parse_block(block.data, block.is_standard, column_indices)
        except MalformedRecordError as error:
            raise self._create_error(str(error), block.offset, error.line_offset) from None

    def _iter_chunks(self, offset: int) -> Generator[bytes, None, None]:
        with closing(files.iter_text_chunks(self.path, self.encoding)) as chunks:
            for chunk in map(_normalize_line_ends, chunks) if self.has_cr_line_ends else chunks:
                if len(chunk) > offset:
                    yield chunk[offset:]
                offset = max(offset - len(chunk), 0)

    def _iter_blocks(self, offset: int) -> Generator[_Block, None, None]:
        buffer, incomplete_size = b"", 0
        with closing(self._iter_chunks(offset)) as chunks:
            for chunk in chunks:
                buffer += chunk
                # Searching a long record again only when it has doubled keeps the time linear.
                if len(buffer) <= min(2 * incomplete_size, MAX_RECORD_BYTES):
                    continue
                standard_end = self.dialect.find_standard_end(buffer)
                end = self.dialect.find_end(buffer) if standard_end is None else standard_end
                if end:
                    yield _Block(buffer[:end], offset, standard_end is not None)
                buffer, offset = buffer[end:], offset + end
                if (incomplete_size := len(buffer)) > MAX_RECORD_BYTES:
                    message = f"the row is over the limit of {MAX_RECORD_BYTES >> 20} MiB."
                    raise self._create_error(f"{message} A closing quote may be missing.", offset)
        if buffer:
            yield _Block(buffer.removesuffix(b"\n") + b"\n", offset, False)

    def _create_error(self, message: str, offset: int, line_offset: int = 0) -> DataError:
        line_number = 1 + line_offset
        with closing(self._iter_chunks(0)) as chunks:
            while offset > 0 and (chunk := next(chunks, None)):
                line_number += chunk.count(b"\n", 0, offset)
                offset -= len(chunk)
        return DataError(f"{self.path}, line {line_number}: {message}")
