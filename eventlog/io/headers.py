"""Tell the header and the data rows of a sheet from titles and empty rows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import polars as pl

from eventlog.errors import DataError
from eventlog.io.files import require_within_limit
from eventlog.model.columns import normalize_name
from eventlog.parsing.columns import NULL_TOKENS

HEADER_SEARCH_ROWS = 100
SAMPLE_ROWS = 10_000
MAX_COLUMNS = 16_384
IS_DATA_ROW = "is_data_row"
NUMBER_OR_TIME_PATTERN = re.compile(r"[-+]?\d[-\d.,:/ TZ+]*")
NON_NAME_PATTERN = re.compile(rf"{NUMBER_OR_TIME_PATTERN.pattern}|.*:")
Rows = Sequence[Sequence[str]]


class Sheet(NamedTuple):
    """A header, and the rows below it as text columns that are named by their index."""

    header: list[str]
    first_batch: pl.DataFrame
    """At least `SAMPLE_ROWS` rows, or all rows."""
    first_row_number: int
    """The number that a spreadsheet shows for the row below the header."""
    form: Literal["text", "tabs", "workbook"] = "text"
    iter_later_batches: Callable[[Sequence[int]], Iterable[pl.DataFrame]] = lambda _: ()
    """Yields the other rows, with at least the given columns and `IS_DATA_ROW`."""
    column_errors: Mapping[int, str] = {}
    """The error message for each column that cannot be read."""
    require_unchanged: Callable[[], None] = lambda: None
    """Raises if the file has changed since it was opened."""


def mark_data_rows(batch: pl.DataFrame, header: Sequence[str]) -> pl.DataFrame:
    """Add `IS_DATA_ROW`, which is false where all columns of `batch` are empty or the header.

    Concatenated exports repeat the header, with its byte-order mark.
    """
    is_empty = pl.repeat(True, batch.height, eager=True)
    is_header = pl.repeat(sum(map(bool, header)) > 1, batch.height, eager=True)
    for column in batch:
        name = header[int(column.name)]
        if not name and column.null_count() == len(column):
            continue
        text = column.str.strip_chars().fill_null("")
        is_empty &= text == ""
        is_header &= text.is_in([name, f"\ufeff{name}", f'\ufeff"{name}"'])
        if not (is_empty | is_header).any():
            break
    return batch.with_columns((~(is_empty | is_header)).alias(IS_DATA_ROW))


def count_matches(row: Sequence[str], expected_names: Collection[str]) -> int:
    """Count the normalized `expected_names` that occur in `row`."""
    return len({*map(normalize_name, row)}.intersection(expected_names)) if expected_names else 0


def find_header_index(rows: Rows, expected_names: Collection[str], path: Path) -> int:
    """Return the index of the header. Raise `DataError` if that row could also be a title."""
    index = guess_header_index(rows, expected_names)
    hint = "Check the file's separator and line ends."
    require_within_limit(len(rows[index]), MAX_COLUMNS, "columns", f"{path}: the header", hint)
    later_indices = [i for i in range(index + 1, len(rows)) if any(map(str.strip, rows[i]))]
    if count_matches(rows[index], expected_names) or len(later_indices) < 2:
        return index
    next_index, *data_indices = later_indices
    next_row = [cell.strip() for cell in rows[next_index]]
    if not _is_header_like(next_row):
        return index
    follows_empty_row = next_index > index + 1 and data_indices[0] == next_index + 1
    precedes_numbers = _has_numeric_column([rows[i] for i in data_indices])
    if follows_empty_row and precedes_numbers:
        return next_index
    if follows_empty_row or precedes_numbers:
        raise DataError(
            f"{path}: the header could be row {index + 1} ({', '.join(rows[index])[:60]}) or, "
            f"under a title, row {next_index + 1} ({', '.join(next_row)[:60]}). Name one of its "
            "columns with columns=[...], or remove the title."
        )
    return index


def _is_header_like(cells: Sequence[str]) -> bool:
    has_value = any(
        NON_NAME_PATTERN.fullmatch(cell) or cell in NULL_TOKENS or not normalize_name(cell)
        for cell in cells
    )
    return len({*cells}) == len(cells) > 1 and not has_value


def _has_numeric_column(rows: Rows) -> bool:
    columns = (_drop_empty_cells(column) for column in zip(*rows, strict=False))
    return any(cells and all(map(NUMBER_OR_TIME_PATTERN.fullmatch, cells)) for cells in columns)


def _drop_empty_cells(cells: Iterable[str]) -> list[str]:
    return [*filter(None, map(str.strip, cells))]


def guess_header_index(rows: Rows, expected_names: Collection[str]) -> int:
    """Return the row with the most `expected_names`, else the first that resembles a header."""
    match_counts = [count_matches(row, expected_names) for row in rows]
    if any(match_counts):
        return match_counts.index(max(match_counts))
    values = [*map(_drop_empty_cells, rows)]
    widths = Counter(len(row) for row, cells in zip(rows, values, strict=True) if cells)
    if not widths:
        return 0
    modal_width = max(widths, key=lambda width: (widths[width] * (width > 1), width))
    # pandas leaves the name of its index column empty.
    value_counts = [
        len(cells) + (len(cells) == len(row) - 1 > 0 and not row[0])
        for row, cells in zip(rows, values, strict=True)
    ]
    candidates = [i for i, count in enumerate(value_counts) if count > max(value_counts) / 2]
    for position, index in enumerate(candidates[:6]):
        has_names_only = not any(map(NON_NAME_PATTERN.fullmatch, values[index]))
        if has_names_only and len(rows[index]) >= modal_width - 1:
            # A title has fewer values than the header, or starts with a label such as "Date:".
            follows_titles = all(
                value_counts[i] < value_counts[index] or values[i][0].endswith(":")
                for i in candidates[:position]
            )
            return index if follows_titles else candidates[0]
    return candidates[0]
