"""Read SAP's list format: fixed-width columns between vertical bars and horizontal borders."""

import re
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

import polars as pl

from eventlog.errors import DataError
from eventlog.io.headers import HEADER_SEARCH_ROWS, MAX_COLUMNS, Sheet, find_header_index

BORDER_PATTERN = r"^[-+|= ]*$"
line = pl.col("line")


def is_framed(text: str) -> bool:
    """Return whether `text` is a framed list, and not delimited text with one in a quoted value."""
    first_bar = re.search(r"(?m)^[^\S\n]*\|", text)
    if not first_bar or text.count('"', 0, first_bar.start()) % 2:
        return False
    lines = [*filter(None, map(str.strip, text[first_bar.start() :].splitlines()))]
    has_border = re.search(r"(?m)^[^\S\n]*[-+|=]{5,}\s*$", text)
    framed_count = sum(content[0] in "|-+=" for content in lines)
    return bool(has_border) and framed_count > len(lines) / 2


def read_framed_sheet(text: str, path: Path, expected_names: Collection[str]) -> Sheet:
    """Split each line at the offsets of the header's bars, since values can contain bars."""
    lines = pl.Series("line", [text]).str.replace_all(r"\r\n?", "\n").str.split("\n").explode()
    rows = lines.str.strip_chars("\f").to_frame().with_row_index("line_number", 1)
    rows = rows.filter(line.str.contains(r"^\s*\|") & ~line.str.contains(BORDER_PATTERN))
    if rows.is_empty():
        raise DataError(f"{path}: expected a header between bars, and found only borders.")
    first_lines = rows["line"].head(HEADER_SEARCH_ROWS).str.strip_chars_end().to_list()
    first_rows = [content.split("|", MAX_COLUMNS) for content in first_lines]
    header_index = find_header_index(first_rows, expected_names, path)
    header_line = first_lines[header_index]
    if not header_line.endswith("|"):
        raise DataError(f"{path}: the header has no closing bar. Its lines may be truncated.")
    bar_offsets = [match.start() for match in re.finditer(r"\|", header_line)]
    # Each page repeats the titles and the header.
    is_repeated = line.str.strip_chars_end().is_in(first_lines[: header_index + 1])
    cells = _split_cells(rows.slice(header_index + 1).filter(~is_repeated), bar_offsets, path)
    header = [header_line[left + 1 : right].strip() for left, right in pairwise(bar_offsets)]
    return Sheet(header, cells, first_row_number=header_index + 2)


def _split_cells(rows: pl.DataFrame, bar_offsets: list[int], path: Path) -> pl.DataFrame:
    is_aligned = pl.all_horizontal(line.str.slice(offset, 1) == "|" for offset in bar_offsets)
    # Double-width characters shift the bars, which is harmless unless a value contains a bar.
    has_all_bars = line.str.count_matches("|", literal=True) == len(bar_offsets)
    rows = rows.with_columns(is_aligned=is_aligned)
    if (malformed_rows := rows.filter(~pl.col("is_aligned") & ~has_all_bars)).height:
        raise DataError(
            f"{path}, line {malformed_rows['line_number'][0]}: its bars are not aligned with the "
            "header's. The list may be truncated or wrapped; export it as a spreadsheet instead."
        )
    return rows.select(
        pl.when("is_aligned")
        .then(line.str.slice(left + 1, right - left - 1))
        .otherwise(line.str.split("|").list.get(index + 1, null_on_oob=True))
        .str.strip_chars_end()
        .replace("", None)
        .alias(str(index))
        for index, (left, right) in enumerate(pairwise(bar_offsets))
    )
