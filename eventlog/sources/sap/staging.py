"""One exported table: its headers as SAP's field names, and its values as their types."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from eventlog.errors import DeclarationError, find_duplicates, format_hint, format_option
from eventlog.io.tables import Table
from eventlog.model.columns import INSTANT, normalize_name
from eventlog.parsing.expressions import map_elementwise
from eventlog.parsing.times import localize_times
from eventlog.sources.sap import fields
from eventlog.sources.sap.fields import CHANGE_KEY

REQUIRED_FIELDS = {
    "EKKO": ("EBELN",),
    "EKPO": ("EBELN", "EBELP"),
    "CDHDR": (*CHANGE_KEY, "USERNAME", "UDATE", "UTIME"),
    "CDPOS": (*CHANGE_KEY, "TABNAME", "TABKEY", "FNAME", "CHNGIND", "VALUE_OLD", "VALUE_NEW"),
}
TIMESTAMP_FIELDS: dict[str, Mapping[str, str | None]] = {
    "CDHDR": {"UDATE": "UTIME"},
    "EKKO": {"AEDAT": None},
    "EBAN": {"BADAT": None, "ERDAT": None},
    **{table: {"CPUDT": "CPUTM", "BUDAT": None} for table in ("EKBE", "RBKP", "BKPF")},
    "BSAK": {"AUGDT": None},
}
"""By table, date fields and their time fields. The first non-null date gives `TIMESTAMP`."""
DEFAULT_TIMESTAMP_FIELDS = {"CPUDT": "CPUTM", "ERDAT": "ERZET", "UDATE": "UTIME"}
KNOWN_TABLES = {*TIMESTAMP_FIELDS, *REQUIRED_FIELDS, *fields.TABLE_KEYS, *fields.LINE_NUMBER_WIDTHS}
KNOWN_FIELDS = {
    *fields.KEY_WIDTHS,
    *fields.DATE_FIELDS,
    *REQUIRED_FIELDS["CDHDR"],
    *REQUIRED_FIELDS["CDPOS"],
}
FieldNames = str | Sequence[str | None] | None


def name_fields(
    table_name: str, table: Table, labels: Mapping[str, FieldNames], client: str | int | None
) -> Table:
    """Return `table` with SAP's field names and a client column, and require its key fields."""
    client_field = "MANDANT" if table_name in ("CDHDR", "CDPOS") else "MANDT"
    table = table.rename(_map_headers(table_name, table, labels, client_field)).normalize_dump(
        *(pl.col(code).str.to_uppercase().str.strip_suffix(".0") for code in fields.CODE_FIELDS)
    )
    if client_field not in table.columns and client is not None:
        frame = table.frame.with_columns(pl.lit(str(client)).alias(client_field))
        table = replace(table, frame=frame)
    if table_name in KNOWN_TABLES:
        required = [name for name in REQUIRED_FIELDS.get(table_name, ()) if name != client_field]
        table.require_columns(required, _format_labels_hint())
        client_hint = f"If the table has one client, pass {format_option('client', '100')}."
        table.require_columns([client_field], f"{client_hint} {_format_labels_hint()}")
        # This rejects a known field that heads two columns.
        table.require_columns(name for name in table.columns if name in KNOWN_FIELDS)
    return table


def _map_headers(
    table_name: str, table: Table, labels: Mapping[str, FieldNames], client_field: str
) -> dict[str, str]:
    """Return the field name of each column that is to be renamed."""
    labelled = _resolve_labels(table, labels)
    names = {
        column: (normalize_name(column).upper() or column).removeprefix(f"{table_name}_")
        for column in table.columns
    }
    names |= labelled
    if client_field not in names.values():
        names |= {column: client_field for column in names if names[column] in ("MANDT", "MANDANT")}
    # Unused headers that differ only in letter case keep their spelling.
    used_fields = {*KNOWN_FIELDS, *fields.CODE_FIELDS, *fields.NUMBER_FIELDS, *labelled.values()}
    unused_duplicates = {*find_duplicates(names.values())} - used_fields
    return {column: name for column, name in names.items() if name not in unused_duplicates}


def _resolve_labels(table: Table, labels: Mapping[str, FieldNames]) -> dict[str, str]:
    """Return the field name of each column that `labels` names."""
    # The table reader numbers repeated headers, as in "Item (2)".
    headers = {column: normalize_name(re.sub(r" \(\d+\)$", "", column)) for column in table.columns}
    resolved: dict[str, str] = {}
    for label, field in labels.items():
        if field is None:
            continue
        names = [field] if isinstance(field, str) else field
        columns = [column for column in headers if headers[column] == normalize_name(label)]
        if len(columns) > len(names):
            raise DeclarationError(
                f"{table.where}: {len(columns)} columns have the header {label!r}. In labels=, "
                f"give each a field name, or None to keep it: {{{label!r}: {[names[0], None]!r}}}."
            )
        pairs = zip(columns, names, strict=False)
        resolved |= {column: name.upper() for column, name in pairs if name}
    return resolved


def _format_labels_hint() -> str:
    option = "labels={'Purchasing Doc.': 'EBELN'}"
    return f"If the headers are labels, map them with {format_hint(option, f'sap.read({option})')}."


def parse_fields(
    table_name: str, table: Table, time_zone: str, day_first: bool | None, decimal: str | None
) -> pl.LazyFrame:
    """Return `table` with typed fields and `TIMESTAMP`. Its first rows are validated now."""
    decimal = decimal or _infer_decimal(table)
    columns = {}
    for field in table.columns:
        infers_order = day_first is None and field in fields.DATE_FIELDS
        is_day_first = table.infer_day_first(field) if infers_order else day_first
        parser = table.create_parser(time_zone, is_day_first, decimal)
        columns[field] = fields.parse_field(field, table_name, table.schema, parser)
    if local_times := _build_local_times(table_name, table, columns):
        localize = partial(localize_times, time_zone=time_zone)
        columns["TIMESTAMP"] = map_elementwise(pl.coalesce(local_times), localize, INSTANT)
    # An ambiguous date or number is an error only in a query that reads it.
    deferred = fields.DATE_FIELDS | fields.NUMBER_FIELDS
    table.read_sample(expr.alias(field) for field, expr in columns.items() if field not in deferred)
    return table.frame.select(**columns)


def _infer_decimal(table: Table) -> str | None:
    if not (number_fields := [name for name in table.columns if name in fields.NUMBER_FIELDS]):
        return None
    # A file with native dates also has native numbers.
    date_fields = [name for name in table.columns if name in fields.DATE_FIELDS]
    dates = table.read_sample(pl.col(name).cast(pl.String) for name in date_fields)
    is_native = any(column.str.contains(r"^\d{8}$").any() for column in dates)
    return table.infer_decimal(number_fields) or ("." if is_native else None)


def _build_local_times(
    table_name: str, table: Table, columns: Mapping[str, pl.Expr]
) -> list[pl.Expr]:
    """Return the candidates for `TIMESTAMP` in local time, in order of preference."""
    default = {date: time for date, time in DEFAULT_TIMESTAMP_FIELDS.items() if time in columns}
    candidates = TIMESTAMP_FIELDS.get(table_name, default)
    date_fields = [name for name in candidates if name in columns]
    # BKPF only links documents, so it needs no date.
    if not date_fields and table_name in TIMESTAMP_FIELDS and table_name != "BKPF":
        table.require_columns([*candidates][:1], _format_labels_hint())
    local_times = []
    for date_field in date_fields:
        local_time = columns[date_field].cast(pl.Datetime("us"))
        if time_field := candidates[date_field]:
            table.require_columns([time_field], f"It holds the time of day for {date_field}.")
            local_time += columns[time_field].fill_null(pl.duration())
        local_times.append(local_time)
    return local_times
