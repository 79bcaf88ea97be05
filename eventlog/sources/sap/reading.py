"""`sap.read`: find a set of exported tables, and stage each."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path

import polars as pl

from eventlog.errors import DataError, format_list
from eventlog.io.sheets import SheetOptions
from eventlog.io.tables import (
    StagedTables,
    Table,
    TableSource,
    describe_source,
    group_table_files,
    open_table,
)
from eventlog.parsing.times import validate_time_zone
from eventlog.sources.sap.accounting import needs_accounting_documents
from eventlog.sources.sap.staging import (
    KNOWN_FIELDS,
    KNOWN_TABLES,
    REQUIRED_FIELDS,
    FieldNames,
    name_fields,
    parse_fields,
)

logger = logging.getLogger("eventlog")

TABLE_NAMES = {name.lower() for name in KNOWN_TABLES}
Labels = Mapping[str, FieldNames | Mapping[str, FieldNames]]


def read(
    source: str | PathLike[str] | Mapping[str, TableSource],
    *,
    time_zone: str,
    client: str | int | None = None,
    labels: Labels | None = None,
    day_first: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    null_values: str | Collection[str] = (),
) -> StagedTables:
    """Stage exported SAP tables, with SAP's field names, key widths and types.

    Args:
        source: A directory with a file for each table, or a mapping of table names to frames or
            files.
        time_zone: The IANA zone of the SAP system.
        client: The client of tables that have no client column.
        labels: The field name of each header that is a screen label, for all tables or nested by
            table name. A repeated header takes a list of names, and None keeps a header.
        day_first: Whether 01/02/2024 is 1 February. Needed only if no value decides it.
        decimal: `"."` or `","`. Needed only if no value decides it.
        encoding: The encoding of text files. By default it is detected.
        null_values: Cell values that stand for null.

    Returns:
        Lazy frames by upper-case table name, as input to `Process.build`. A file in a directory
        that cannot be read, and that purchase to pay does not need, is skipped with a warning.

    Raises:
        DataError: If a table is malformed, ambiguous or lacks a required field, or only one of
            CDHDR and CDPOS is given.
        DeclarationError: If `time_zone` is unknown, or `labels` has too few names for a header.

    Examples:
        >>> tables = el.sap.read("fixtures/sap/plain", time_zone="Europe/Berlin")
        >>> el.sap.PURCHASE_TO_PAY.build(tables).cases.collect().height
        183
    """
    time_zone, options = validate_time_zone(time_zone), SheetOptions(encoding, null_values)
    inputs = _find_inputs(source)
    frames, errors = {}, {}
    for name, parts in inputs.items():
        try:
            tables = _open_parts(name, parts, options, _get_table_labels(name, labels), client)
            typed = [parse_fields(name, table, time_zone, day_first, decimal) for table in tables]
            frames[name] = pl.concat(typed, how="diagonal")
        except DataError as error:
            errors[name] = error
    for name, table_error in errors.items():
        if isinstance(source, Mapping) or _is_needed(name, frames, inputs):
            raise table_error
        logger.warning("Skipped a table that no preset needs: %s", table_error)
    if not frames:
        raise DataError(
            f"{source}: found no tables. Expected files such as EKKO.csv or CDPOS.parquet."
        )
    if len(missing := {"CDHDR", "CDPOS"} - {*frames}) == 1:
        raise DataError(
            f"The table {missing.pop()} is missing; found {format_list(frames)}. Change documents "
            "need both CDHDR (user and time) and CDPOS (changed fields)."
        )
    return StagedTables(frames, time_zone, source=describe_source("SAP tables", source))


def _find_inputs(
    source: str | PathLike[str] | Mapping[str, TableSource],
) -> Mapping[str, Sequence[TableSource]]:
    """Return the frames or files of each table, by upper-case name."""
    if isinstance(source, Mapping):
        return {name.upper(): [table] for name, table in source.items()}
    if not Path(source).is_dir():
        raise DataError(
            f"{source}: expected a directory with a file for each table, such as EKKO.csv."
        )
    paths_by_table = group_table_files(Path(source).iterdir(), TABLE_NAMES)
    return {name.upper(): paths for name, paths in paths_by_table.items()}


def _get_table_labels(table_name: str, labels: Labels | None) -> dict[str, FieldNames]:
    """Return the labels for all tables, overridden by those for `table_name`."""
    common: dict[str, FieldNames] = {}
    specific: dict[str, FieldNames] = {}
    for key, value in (labels or {}).items():
        if not isinstance(value, Mapping):
            common[key] = value
        elif key.upper() == table_name:
            specific |= value
    return common | specific


def _open_parts(
    name: str,
    parts: Sequence[TableSource],
    options: SheetOptions,
    labels: Mapping[str, FieldNames],
    client: str | int | None,
) -> list[Table]:
    """Open each part of one table, and require that all have the same fields."""
    headers = [*labels, *KNOWN_FIELDS, *(f"{name}_{field}" for field in KNOWN_FIELDS)]
    opened = (open_table(part, headers, options, name=name, verbatim=["TABKEY"]) for part in parts)
    tables = [name_fields(name, table, labels, client) for table in opened]
    all_fields = {field for table in tables for field in table.columns}
    for table in tables:
        missing = sorted(all_fields - {*table.columns})
        table.require_columns(missing, "Other files of this table have more columns.")
    return tables


def _is_needed(name: str, frames: Mapping[str, pl.LazyFrame], input_names: Collection[str]) -> bool:
    """Return whether purchase to pay would lose events without the table `name`."""
    if name == "BKPF":
        return "BSAK" in input_names or needs_accounting_documents(frames)
    if name == "BSAK":
        return "BKPF" in input_names
    if name in ("RSEG", "RBKP"):
        return "EKBE" not in input_names
    return name in (*REQUIRED_FIELDS, "EKBE", "EBAN")
