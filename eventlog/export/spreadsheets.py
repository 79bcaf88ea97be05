"""Write logs and results as CSV files and workbooks, in units that spreadsheets support."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from eventlog._execution.polars_compat import get_time_zone
from eventlog.errors import DataError, DeclarationError, find_duplicates
from eventlog.export.cells import as_text
from eventlog.export.wide import to_flat
from eventlog.io.atomic import open_atomic
from eventlog.log.event_log import EventLog
from eventlog.parsing.times import validate_time_zone

Result = pl.LazyFrame | pl.DataFrame | EventLog
FORMULA_PATTERN = r"^\s*[=+\-@]|^[\t\r]"
NEGATIVE_NUMBER_PATTERN = r"^-[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?$"
MAX_ROWS, MAX_COLUMNS, MAX_CELL_CHARACTERS, MAX_DIGITS = 1_048_575, 16_384, 32_767, 15
SHEET_NAME_PATTERN = r"(?!')[^\[\]:*?/\\\x00-\x1f]{1,31}(?<!')"
LOCAL_TIME_FORMAT = "%Y-%m-%d %H:%M:%S"
NUMBER_FORMATS = {
    pl.Datetime: "yyyy-mm-dd hh:mm:ss",
    pl.Date: "yyyy-mm-dd",
    pl.Time: "hh:mm:ss",
    pl.Float64: "0.00",
}


def write_csv(result: Result, path: str | PathLike[str], *, time_zone: str | None = None) -> None:
    """Write a frame, or a log as one flat table, as CSV in which no cell is a formula.

    A frame's durations become hours, and its timestamps local times. Without `time_zone`, a log
    keeps ISO timestamps and seconds, for Disco and other tools.

    Args:
        result: A Polars frame, such as a measure's result, or an event log.
        path: The file to write atomically. The suffix `.gz` compresses it.
        time_zone: The IANA zone of the local times. By default the log's zone, or each column's.

    Raises:
        DeclarationError: If `result` has another type, `path` is a directory, or `time_zone` is
            unknown.

    Examples:
        >>> el.write_csv(el.trend(log), "trend.csv")
    """
    if isinstance(result, EventLog) and time_zone is None:
        sink_csv(to_flat(result), Path(path))
    else:
        sink_csv(_convert_result(result, time_zone), Path(path), LOCAL_TIME_FORMAT)


def write_excel(
    sheets: Mapping[str, Result] | Result,
    path: str | PathLike[str],
    *,
    time_zone: str | None = None,
) -> None:
    """Write frames or logs as the sheets of a workbook, with hours and local times.

    Args:
        sheets: A Polars frame or an event log, or several by sheet name.
        path: The `.xlsx` file to write atomically.
        time_zone: The IANA zone of the local times. By default the log's zone, or each column's.

    Raises:
        DeclarationError: If `path`, `time_zone`, a sheet's name or a sheet's type is invalid.
        DataError: If a sheet has more rows, columns or characters in a cell than Excel allows.

    Examples:
        >>> el.write_excel({"Months": el.trend(log), "Cases": el.throughput(log)}, "month.xlsx")
    """
    results = sheets if isinstance(sheets, Mapping) else {"Sheet1": sheets}
    if Path(path).suffix.lower() != ".xlsx":
        raise DeclarationError(f"{path}: expected a name that ends in .xlsx.")
    _validate_sheet_names(results)
    tables = {
        name: _collect_sheet(name, _convert_result(result, time_zone))
        for name, result in results.items()
    }
    with open_atomic(path) as temporary_path:
        _write_workbook(tables, temporary_path)


def _convert_result(result: object, time_zone: str | None) -> pl.LazyFrame:
    if isinstance(result, EventLog):
        return convert_for_display(to_flat(result), time_zone or result.time_zone)
    if not isinstance(result, pl.LazyFrame | pl.DataFrame):
        raise DeclarationError(
            f"Expected a Polars frame or an event log, got {type(result).__name__}."
        )
    time_zone = time_zone or get_time_zone(result)
    return convert_for_display(result.lazy(), time_zone)


def convert_for_display(rows: pl.LazyFrame, time_zone: str | None) -> pl.LazyFrame:
    """Convert durations to hours, timestamps to local times, and lists of text to one text.

    Column names gain the unit or the zone. Without `time_zone`, each column keeps its own zone.
    """
    time_zone = time_zone and validate_time_zone(time_zone)

    def convert_column(column: pl.Expr, name: str, dtype: pl.DataType) -> pl.Expr:
        if isinstance(dtype, pl.Duration):
            return column.dt.total_hours(fractional=True).alias(f"{name} (hours)")
        if isinstance(dtype, pl.Datetime) and dtype.time_zone:
            zone = time_zone or dtype.time_zone
            local_time = column.dt.convert_time_zone(zone).dt.replace_time_zone(None)
            return local_time.alias(f"{name} ({zone})")
        if isinstance(dtype, pl.List) and dtype.inner in (pl.String, pl.Enum, pl.Categorical):
            return column.cast(pl.List(pl.String)).list.join(" > ")
        return column

    return rows.select(
        convert_column(pl.nth(index), name, dtype)
        for index, (name, dtype) in enumerate(rows.collect_schema().items())
    )


def escape_for_csv(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Escape formulas in cells and column names, and convert the dtypes that CSV lacks."""

    def convert_column(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        if isinstance(dtype, pl.Duration):
            return column.dt.total_seconds(fractional=True)
        return column if _is_native_dtype(dtype) else _escape_formulas(as_text(column, dtype))

    schema = frame.collect_schema()
    names = pl.select(_escape_formulas(pl.lit(pl.Series(schema.names(), dtype=pl.String))))
    return frame.select(
        convert_column(pl.nth(index), dtype).alias(names.item(index, 0))
        for index, dtype in enumerate(schema.dtypes())
    )


def _escape_formulas(text: pl.Expr) -> pl.Expr:
    is_formula = text.str.contains(FORMULA_PATTERN) & ~text.str.contains(NEGATIVE_NUMBER_PATTERN)
    return pl.when(is_formula).then("'" + text).otherwise(text)


def sink_csv(frame: pl.LazyFrame, path: Path, time_format: str | None = None) -> None:
    """Write `frame` atomically as UTF-8, with the byte-order mark that Excel needs."""
    with open_atomic(path) as temporary_path:
        escape_for_csv(frame).sink_csv(
            temporary_path,
            include_bom=True,
            datetime_format=time_format,
            compression="gzip" if path.suffix.lower() == ".gz" else "uncompressed",
            check_extension=False,
        )


def _is_native_dtype(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean


def _validate_sheet_names(names: Collection[str]) -> None:
    invalid_names = [
        name
        for name in names
        if not isinstance(name, str) or not re.fullmatch(SHEET_NAME_PATTERN, name)
    ] or find_duplicates(name.casefold() for name in names)
    if invalid_names or not names:
        raise DeclarationError(
            "Expected sheets with distinct names of up to 31 characters, without [ ] : * ? / or \\"
            + (f", got {invalid_names[0]!r}." if invalid_names else ".")
        )


def _collect_sheet(name: str, frame: pl.LazyFrame) -> pl.DataFrame:
    rows = frame.head(MAX_ROWS + 1).collect()
    if rows.height > MAX_ROWS or rows.width > MAX_COLUMNS:
        raise DataError(
            f"The sheet {name!r} has more than Excel's {MAX_ROWS:,} rows or {MAX_COLUMNS:,} "
            "columns. Filter or aggregate it, or use el.write_csv."
        )
    return pl.DataFrame([_convert_for_excel(column, name) for column in rows])


def _convert_for_excel(column: pl.Series, sheet_name: str) -> pl.Series:
    """Convert `column` to a type that Excel stores without loss."""
    if column.dtype.is_float():
        return column.set(~column.is_finite(), None)
    loses_digits = (
        column.dtype.is_integer() and (column.cast(pl.Float64).abs() >= 10**MAX_DIGITS).any()
    )
    if _is_native_dtype(column.dtype) and not loses_digits:
        return column
    text = column.to_frame().select(as_text(pl.first(), column.dtype)).to_series()
    if (text.str.len_chars() > MAX_CELL_CHARACTERS).any():
        raise DataError(
            f"The sheet {sheet_name!r}, column {column.name!r}: a text has more than Excel's "
            f"{MAX_CELL_CHARACTERS:,} characters. Shorten it with str.head, or use el.write_csv."
        )
    return text.alias(column.name)


def _write_workbook(tables: Mapping[str, pl.DataFrame], path: Path) -> None:
    import xlsxwriter

    # xlsxwriter buffers the rows in files, which it neither closes nor removes after an error.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as buffer_directory:
        options = {"constant_memory": True, "use_zip64": True, "tmpdir": buffer_directory}
        workbook = xlsxwriter.Workbook(path, options)
        try:
            for name, rows in tables.items():
                _write_sheet(workbook, name, rows)
            workbook.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            for sheet in workbook.worksheets():
                with suppress(OSError):
                    sheet.row_data_fh.close()


def _write_sheet(workbook: Any, name: str, rows: pl.DataFrame) -> None:
    sheet = workbook.add_worksheet(name)
    # By default xlsxwriter writes some text as a formula or a link.
    sheet.add_write_handler(str, lambda worksheet, *cell: worksheet.write_string(*cell))
    for index, column in enumerate(rows):
        number_format = NUMBER_FORMATS.get(column.dtype.base_type(), "General")
        cell_format = workbook.add_format({"num_format": number_format})
        sheet.set_column(index, index, _compute_column_width(column), cell_format)
    sheet.write_row(0, 0, rows.columns, workbook.add_format({"bold": True}))
    for index, row in enumerate(rows.iter_rows(), 1):
        sheet.write_row(index, 0, row)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, rows.height, max(rows.width - 1, 0))


def _compute_column_width(column: pl.Series) -> int:
    number_format = NUMBER_FORMATS.get(column.dtype.base_type())
    texts = [number_format] if number_format else column.head(200).drop_nulls().cast(pl.String)
    # The header also holds the filter button.
    return min(max([len(column.name) + 3, *map(len, texts)]) + 1, 60)
