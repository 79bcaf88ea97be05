"""Open the sources whose columns the user names: flat logs and snapshots."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

import eventlog as el
from eventlog.cli import options
from eventlog.cli.options import Arguments
from eventlog.errors import require_known
from eventlog.io.sheets import SheetOptions
from eventlog.io.tables import Table, find_columns, open_table
from eventlog.model.columns import normalize_name
from eventlog.sources.snapshots import TAKEN


def read_flat_log(arguments: Arguments) -> el.EventLog:
    roles = _parse_roles(arguments.columns, "--columns", "case", "activity", "timestamp")
    roles |= _get_optional_roles(arguments, "end_timestamp", "sequence", "transition", "instance")
    table = _open_source_table(arguments, roles.values())
    attributes = _list_referenced_columns(arguments, table, roles.values())
    for name in attributes:
        _require_constant_in_cases(table, roles["case"], name)
    build_log = partial(
        el.from_frame,
        table,
        **roles,
        case_attributes=attributes,
        lifecycle=arguments.lifecycle,
        time_zone=arguments.time_zone,
        day_first=arguments.day_first,
        timestamp_format=arguments.timestamp_format,
    )
    log = build_log()
    if (end := options.parse_end(arguments)) is not None and end.names:
        span = el.Span(options.parse_start(arguments) or el.first(), end)
        # A span may name activities that have not occurred, so check them on the log without one.
        require_known("activity", span.names, log.activities)
        log = build_log(span=span)
    return log.with_metadata(source=Path(arguments.source).name)


def read_snapshots(arguments: Arguments) -> el.EventLog:
    roles = _parse_roles(arguments.snapshots, "--snapshots", "case", "timestamp", "status")
    if not arguments.closed:
        raise el.DeclarationError("--snapshots needs --closed, the status that finishes a case.")
    roles |= _get_optional_roles(arguments, "sequence", "opened")
    table = _open_source_table(arguments, roles.values())
    referenced = _list_referenced_columns(arguments, table, roles.values())
    return el.from_snapshots(
        # Given the path, its errors name the file. It has no arguments for these two options.
        table.frame if arguments.sheet or arguments.separator else Path(arguments.source),
        **roles,
        closed=arguments.closed,
        fields=[*arguments.attribute, *(name for name in referenced if name not in TAKEN)],
        time_zone=arguments.time_zone,
        day_first=arguments.day_first,
        timestamp_format=arguments.timestamp_format,
        encoding=arguments.encoding,
        null_values=arguments.null_values,
    )


def _parse_roles(value: str, option: str, *required_roles: str) -> dict[str, Any]:
    """Return the column of each role, from a list that may end with the user's column."""
    names = [name.strip() for name in value.split(",")]
    if len(names) - len(required_roles) not in (0, 1):
        expected = ",".join(required_roles).upper().replace("TIMESTAMP", "TIME")
        raise el.DeclarationError(f"Expected {option} {expected}[,USER], got {value!r}.")
    return dict(zip((*required_roles, "user"), names, strict=False))


def _get_optional_roles(arguments: Arguments, *roles: str) -> dict[str, str]:
    return {role: column for role in roles if (column := getattr(arguments, role))}


def _open_source_table(arguments: Arguments, columns: Collection[str]) -> Table:
    """Open the source, with `columns` spelt as the options spell them."""
    sheet_options = SheetOptions(
        arguments.encoding, arguments.null_values, arguments.separator, arguments.sheet
    )
    table = open_table(Path(arguments.source), columns, sheet_options)
    table = table.rename({column: name for name, column in find_columns(table, columns).items()})
    table.require_columns(columns)
    if table.read_sample([pl.first()]).is_empty():
        raise el.DataError(f"{table.where}: the table has a header, but no data rows.")
    return table


def _list_referenced_columns(
    arguments: Arguments, table: Table, role_columns: Collection[str]
) -> list[str]:
    """Return the names in `--by` and `--where` that are columns of the table."""
    normalized_columns = {*map(normalize_name, table.columns)}
    grouped = [name for name in arguments.by or () if normalize_name(name) in normalized_columns]
    conditions = re.sub(r"'[^']*'", "", " ".join(arguments.where or ()))
    tested = [
        name
        for name in table.columns
        if name not in role_columns and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", conditions)
    ]
    return list(dict.fromkeys([*grouped, *tested]))


def _require_constant_in_cases(table: Table, case_column: str, name: str) -> None:
    value_count = pl.col(find_columns(table, [name])[name]).drop_nulls().n_unique()
    counts = table.frame.drop_nulls(case_column).group_by(case_column).agg(__count=value_count)
    case_id = counts.filter(pl.col("__count") > 1).select(pl.first().min()).collect().item()
    if case_id is not None:
        raise el.DataError(
            f"{table.where}: the column {name!r} has several values in the case {case_id!r}. "
            "--by and --where need a column that is constant within each case."
        )
