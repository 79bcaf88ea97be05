"""Read one sheet of a workbook as text."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from eventlog.errors import DataError, format_list, require_known
from eventlog.io.headers import HEADER_SEARCH_ROWS, Sheet, count_matches, find_header_index
from eventlog.io.workbook_limits import require_workbook_limits

if TYPE_CHECKING:
    from fastexcel import ExcelReader

ERROR_CELLS = {"Div0": "#DIV/0!", "Name": "#NAME?", "Null": "#NULL!", "Num": "#NUM!"}
ERROR_CELLS |= {"Ref": "#REF!", "Value": "#VALUE!"}


def read_workbook_sheet(path: Path, expected_names: Collection[str], name: str | None) -> Sheet:
    """Read the sheet `name`, or else the one whose header has the most `expected_names`."""
    import fastexcel

    require_workbook_limits(path)
    try:
        workbook = fastexcel.read_excel(path)
        if name is not None:
            require_known(f"sheet of {path}", [name], workbook.sheet_names)
        name = name or _select_sheet(workbook, expected_names, path)
        cells, formula_errors = _read_cells(workbook, name)
    except fastexcel.FastExcelError as error:
        raise DataError(f"{path}: cannot be read as a workbook: {error}") from None
    if cells.is_empty():
        raise DataError(f"{path}: the sheet {name!r} is empty. Expected a table with a header.")
    first_rows = _get_first_rows(cells)
    header_index = find_header_index(first_rows, expected_names, path)
    header = first_rows[header_index]
    column_errors = {
        column: f"{path}, row {row + 1}, column {header[column]!r}: the formula gives {code}. "
        "Correct the formula or clear the cell."
        for (row, column), code in reversed(formula_errors.items())
        if row > header_index
    }
    rows = cells.slice(header_index + 1)
    return Sheet(header, rows, header_index + 2, "workbook", column_errors=column_errors)


def _get_first_rows(cells: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row] for row in cells.head(HEADER_SEARCH_ROWS).rows()]


def _select_sheet(workbook: ExcelReader, expected_names: Collection[str], path: Path) -> str:
    if len(workbook.sheet_names) == 1:
        return workbook.sheet_names[0]
    match_counts = {}
    for name in workbook.sheet_names:
        sheet = workbook.load_sheet(
            name, header_row=None, n_rows=HEADER_SEARCH_ROWS, dtypes="string"
        )
        if rows := _get_first_rows(sheet.to_polars()):
            match_counts[name] = max(count_matches(row, expected_names) for row in rows)
    names = [name for name, count in match_counts.items() if count == max(match_counts.values())]
    if len(names) != 1:
        raise DataError(
            f"{path}: expected one sheet with a table, found {format_list(names)}. "
            "Save the sheet as a separate file, or read it with read_table(sheet=...)."
        )
    return names[0]


def _read_cells(
    workbook: ExcelReader, name: str
) -> tuple[pl.DataFrame, dict[tuple[int, int], str]]:
    """Return the cells as text, and the formula errors by row and column. `#N/A` is null."""
    sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    texts, cell_errors = sheet.to_arrow_with_errors()
    formula_errors = {
        error.offset_position: code
        for error in (cell_errors.errors if cell_errors else ())
        for kind, code in ERROR_CELLS.items()
        if f"Error({kind})" in error.detail
    }
    # Only number cells convert to Boolean.
    flags = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="boolean").to_polars()
    columns = {}
    for index, (text, flag) in enumerate(zip(pl.DataFrame(texts), flags, strict=True)):
        if flag.null_count() < len(flag):
            text = _disambiguate_numbers(text).zip_with(flag.is_not_null(), text)
        columns[str(index)] = text
    # A time cell is a timestamp on the spreadsheet's day zero.
    cells = pl.DataFrame(columns).select(pl.all().str.replace(r"^1899-12-3[01] ", ""))
    return cells, formula_errors


def _disambiguate_numbers(numbers: pl.Series) -> pl.Series:
    """Format the text of number cells so that parsing cannot misread it."""
    # A cell keeps 15 digits. Without an exponent, the lost digits would appear significant.
    mantissas = numbers.str.replace(r"^(\d)(\d{14})\d+$", "$1.${2}E+")
    exponents = (numbers.str.len_bytes() - 1).cast(pl.String)
    numbers = (mantissas + exponents).zip_with(mantissas != numbers, numbers)
    # With three decimals, the point could be a thousands separator.
    return numbers.str.replace(r"^(-?\d{1,3}\.\d{3})$", "${1}0")
