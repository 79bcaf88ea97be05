"""`from_snapshots`: resolve the roles of a table's columns, and build its log."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from eventlog.errors import DataError, DeclarationError, format_list, require_known
from eventlog.io.sheets import SheetOptions
from eventlog.io.tables import Table, TableSource, describe_source, find_columns, open_table
from eventlog.log.event_log import EventLog
from eventlog.model.columns import INSTANT, is_reserved
from eventlog.parsing.columns import normalize_key
from eventlog.parsing.times import validate_time_zone
from eventlog.sources.snapshots.ordering import SnapshotOrder, build_sequence_key, is_local_time
from eventlog.sources.snapshots.staging import SnapshotStaging
from eventlog.sources.tracker.tables import TEXT, resolve_ids, to_list
from eventlog.sources.tracker.views import NAMED, OWN_ATTRIBUTES

STANDARD_FIELDS = {
    **{attribute: f"{field}_id" for attribute, field in NAMED.items()},
    "assignee": "assigned_to_id",
    "due_date": "due_date",
}
"""The tracker attributes that `fields` can supply, and their columns in `issues`."""
TAKEN = {"id", "case_id", "status", *({*OWN_ATTRIBUTES} - {*STANDARD_FIELDS})}
"""The attribute names that `fields` cannot use."""
MAX_STATUSES = 10_000


def from_snapshots(
    frame: TableSource,
    *,
    case: str | Sequence[str],
    timestamp: str,
    status: str,
    closed: str | int | Collection[str | int],
    user: str | None = None,
    sequence: str | None = None,
    opened: str | None = None,
    fields: str | Sequence[str] | Mapping[str, str] = (),
    time_zone: str | None = None,
    day_first: bool | None = None,
    timestamp_format: str | None = None,
    encoding: str | None = None,
    null_values: str | Collection[str] = (),
) -> EventLog:
    """Build a log from a table in which each row is a case's whole state after an update.

    A difference from the case's previous row is a change. Rows are ordered by `timestamp`, then
    `sequence`, then their position, which counts backward if the newest rows come first. The
    status column is read once, during this call.

    Args:
        frame: A Polars frame, or the path of a table file.
        case: The column or columns of the case id.
        timestamp: The column with the time of the update.
        status: The status column. It becomes the tracked attribute `status`.
        closed: The statuses that finish a case.
        user: The column with the user who made the update.
        sequence: A column that orders a case's rows, such as an update counter.
        opened: The column with the time at which the case was raised. By default that is the time
            of its first row.
        fields: Further columns that become tracked attributes. A mapping such as
            `{"assignee": "assigned_to"}` renames them.
        time_zone: The IANA zone of times that have no UTC offset.
        day_first: Whether dates such as 01/02/2024 start with the day. Inferred by default.
        timestamp_format: A strftime format for `timestamp` and `opened`. Inferred by default.
        encoding: The encoding of a text file. Detected by default.
        null_values: Cell values of a file that stand for null, such as `"?"`.

    Returns:
        A lazy log with the activities of an issue tracker.

    Raises:
        DeclarationError: If `closed` names a status that no row has, or `fields` has a reserved
            name or a column of an unsupported type.
        DataError: If a column is missing, or a value cannot be parsed.

    Examples:
        >>> roles = {"case": "number", "timestamp": "updated_at", "status": "state"}
        >>> path = "fixtures/snapshots.csv"
        >>> log = el.from_snapshots(path, **roles, closed="Closed", time_zone="UTC")
        >>> el.summarize(log).select("cases", "done").collect().row(0)
        (2, 1)
    """
    case_columns = [case] if isinstance(case, str) else [*case]
    attributes = {"status": status, **_resolve_fields(fields)}
    roles = (*case_columns, timestamp, user, sequence, opened, *attributes.values())
    requested_columns = [name for name in roles if name]
    table = open_table(frame, requested_columns, SheetOptions(encoding, null_values), name="frame")
    columns = find_columns(table, requested_columns)
    table.require_columns(columns.values())
    time_zone = time_zone and validate_time_zone(time_zone)

    reader = _ColumnReader(table, time_zone, day_first, timestamp_format)
    keys = [reader.read_key(columns[name]) for name in case_columns]
    values = {
        STANDARD_FIELDS.get(name, f"cf_{name}"): reader.read_field(name, columns[column])
        for name, column in attributes.items()
    }
    snapshots = table.frame.select(
        case_id=keys[0] if len(keys) == 1 else pl.concat_str(keys, separator="_"),
        timestamp=reader.read_timestamp(columns[timestamp]),
        is_local_time=is_local_time(table, columns[timestamp], timestamp_format),
        opened=reader.read_timestamp(columns[opened]) if opened else pl.lit(None, INSTANT),
        user=reader.read_key(columns[user]) if user else pl.lit(None, TEXT),
        sequence=build_sequence_key(table, columns[sequence]) if sequence else pl.lit(0, pl.Int8),
        **values,
    )
    snapshots = snapshots.with_row_index("row", 1).cast({"row": pl.Int64})

    resolves_repeated_hour = sequence and time_zone != "UTC"
    order = SnapshotOrder.infer(
        Table(snapshots, table.where), time_zone if resolves_repeated_hour else None
    )
    staging = SnapshotStaging(snapshots.select(*values).collect_schema(), order)
    lookups = staging.build_lookups(_read_statuses(snapshots, to_list(closed), table.where))
    log = staging.build_process().build({"snapshots": snapshots, **lookups}, time_zone=time_zone)
    return log.with_metadata(
        source=describe_source("snapshots", frame), without_users=() if user else ("",)
    )


def _resolve_fields(fields: str | Sequence[str] | Mapping[str, str]) -> dict[str, str]:
    """Return the column of each attribute in `fields`."""
    if not isinstance(fields, Mapping):
        fields = {str(name): str(name) for name in to_list(fields)}
    if reserved := [name for name in fields if name in TAKEN or is_reserved(name)]:
        raise DeclarationError(
            f"fields: {reserved[0]!r} is the name of a built-in attribute. Rename it, as in "
            f"fields={{'other': {fields[reserved[0]]!r}}}."
        )
    return dict(fields)


@dataclass(frozen=True)
class _ColumnReader:
    """Builds the typed expression for a column of `table`."""

    table: Table
    time_zone: str | None
    day_first: bool | None
    timestamp_format: str | None

    def read_as(self, column: str, dtype: pl.DataType) -> pl.Expr:
        types = {column: dtype}
        return self.table.build_typed_columns(types, self.time_zone, self.day_first)[column]

    def read_timestamp(self, column: str) -> pl.Expr:
        return self.table.build_typed_columns(
            {column: INSTANT}, self.time_zone, self.day_first, None, self.timestamp_format
        )[column]

    def read_key(self, column: str) -> pl.Expr:
        key, dtype = normalize_key(pl.col(column), self.table.frame.collect_schema()[column])
        return pl.when(key != "").then(key) if dtype == TEXT else key

    def read_field(self, attribute: str, column: str) -> pl.Expr:
        dtype = self.table.frame.collect_schema()[column]
        if dtype.is_nested() or dtype in (pl.Duration, pl.Binary, pl.Object):
            raise DeclarationError(
                f"{self.table.where}: fields has the column {column!r} of type {dtype}, which "
                "cannot be tracked. Cast it to text or a number."
            )
        if attribute == "due_date":
            return self.read_as(column, pl.Date())
        if attribute == "assignee":
            return self.read_key(column)
        keeps_type = dtype.is_numeric() or dtype in (pl.Boolean, pl.Date, pl.Datetime)
        if attribute in STANDARD_FIELDS or not keeps_type:
            text = self.read_as(column, TEXT)
            return pl.when(text != "").then(text)
        if dtype == pl.Datetime and self.time_zone:
            return self.read_as(column, INSTANT)
        return pl.col(column)


def _read_statuses(
    snapshots: pl.LazyFrame, closed: Sequence[str | int], location: str
) -> pl.DataFrame:
    """Return the look-up `issue_statuses`, with the closed statuses last."""
    names = pl.col("status_id").unique().drop_nulls().sort()
    statuses = snapshots.select(id=names).with_columns(name="id").collect()
    if statuses.height > MAX_STATUSES:
        raise DataError(
            f"{location}: the status column has {statuses.height:,} distinct values, and the limit "
            f"is {MAX_STATUSES:,}. Check that status= names the right column."
        )
    if not closed:
        raise DeclarationError(
            f"closed is empty. Expected one or more of the statuses {format_list(statuses['id'])}."
        )
    requested = [*map(str, closed)] if statuses.height else []
    try:
        closed_ids = [*map(str, resolve_ids(requested, statuses, "closed status"))]
        require_known("closed status", closed_ids, statuses["id"])
    except DeclarationError as error:
        raise DeclarationError(f"{location}: {error}") from None
    is_closed = pl.col("id").is_in(closed_ids)
    return statuses.with_columns(position=is_closed.cast(pl.Int64), is_closed=is_closed)
