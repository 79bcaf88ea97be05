"""Print results to standard output, and progress to standard error."""

from __future__ import annotations

import sys
from collections.abc import Collection
from datetime import date, datetime

import polars as pl

from eventlog._execution.polars_compat import get_time_zone
from eventlog.cli.options import Arguments
from eventlog.export.spreadsheets import LOCAL_TIME_FORMAT, convert_for_display, escape_for_csv
from eventlog.measures.service_levels import AT_START
from eventlog.report import words

ID_COLUMNS = ("case_id", "assignee", "parent_id")


def log_progress(arguments: Arguments, message: str) -> None:
    if not arguments.quiet:
        print(message, file=sys.stderr)


def print_table(rows: pl.DataFrame, arguments: Arguments) -> None:
    """Print `rows` in the format that `--format` names."""
    time_zone = arguments.time_zone or get_time_zone(rows) or "UTC"
    rows = rows.with_columns(pl.selectors.datetime(time_zone="*").dt.convert_time_zone(time_zone))
    if arguments.format == "table":
        label_columns = {*ID_COLUMNS, *(arguments.by or ())}
        print(_format_table(rows, label_columns, is_working_time=bool(arguments.working_hours)))
        return
    text = _format_csv(rows, time_zone) if arguments.format == "csv" else _format_json(rows)
    # Programs expect UTF-8, whatever the encoding of the terminal.
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())


def _format_csv(rows: pl.DataFrame, time_zone: str) -> str:
    cells = escape_for_csv(convert_for_display(rows.lazy(), time_zone)).collect()
    return cells.write_csv(datetime_format=LOCAL_TIME_FORMAT)


def _format_json(rows: pl.DataFrame) -> str:
    durations = [name for name, dtype in rows.schema.items() if dtype == pl.Duration]
    rows = rows.with_columns(pl.col(durations).dt.total_hours(fractional=True))
    return rows.rename({name: f"{name}_hours" for name in durations}).write_json() + "\n"


def _format_table(rows: pl.DataFrame, label_columns: Collection[str], is_working_time: bool) -> str:
    from tabulate import tabulate

    cells, alignments = {}, []
    for column in rows:
        is_label = column.name.removesuffix(AT_START) in label_columns
        if is_label or not (column.dtype.is_numeric() or column.dtype == pl.Duration):
            texts, alignment = [*map(_format_label, column)], "left"
        elif column.dtype == pl.Duration:
            texts = [words.duration(value, working=is_working_time) for value in column]
            alignment = "right"
        else:
            texts, alignment = [*map(words.number, column)], "right"
        cells[column.name.replace("_", " ")] = texts
        alignments.append(alignment)
    return tabulate(
        cells, "keys", "plain", disable_numparse=True, colalign=alignments if rows.height else None
    )


def _format_label(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    return str(value) if isinstance(value, date) else words.name(value)
