"""Build a log from a table that has one row per event."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from eventlog.errors import DataError, DeclarationError, format_option
from eventlog.io.tables import Table, find_columns, open_table
from eventlog.io.workbooks import ERROR_CELLS
from eventlog.log.event_log import EventLog
from eventlog.log.process import Process
from eventlog.model import xes_names
from eventlog.model.columns import (
    CHANGE_COLUMNS,
    EVENT_COLUMNS,
    INSTANT,
    is_reserved,
    normalize_name,
)
from eventlog.model.declarations import Cases, Check, EventSource, Occurrence, Span, Tables
from eventlog.parsing.expressions import map_elementwise
from eventlog.parsing.times import validate_time_zone
from eventlog.sources import row_order
from eventlog.sources.event_table import NO_TIMESTAMP, ORDER, ROW, EventColumns, add_source_prefix
from eventlog.sources.lifecycle import (
    END,
    SUSPENDED,
    SUSPENDED_TIME,
    Lifecycle,
    LifecycleMode,
    validate_lifecycle,
)
from eventlog.sources.snapshots.ordering import build_sequence_key, is_local_time

TABLE_NAME = "frame"
CASE_PREFIX = "case:"
CONSTANT_TIME = "__no_time"


def from_frame(
    frame: pl.DataFrame | pl.LazyFrame | Table,
    *,
    case: str | Sequence[str],
    activity: str,
    timestamp: str | None,
    user: str | None = None,
    time_zone: str | None = None,
    end_timestamp: str | None = None,
    sequence: str | None = None,
    lifecycle: LifecycleMode | None = None,
    transition: str | None = None,
    instance: str | None = None,
    case_attributes: Sequence[str] = (),
    day_first: bool | None = None,
    timestamp_format: str | None = None,
    span: Span | tuple[str | Occurrence, str | Occurrence] | None = None,
) -> EventLog:
    """Build a log from a table that has one row per event.

    Events are ordered by `timestamp`, then `sequence`, then their position, which counts backward
    if the newest rows come first. Columns with no role stay on the events, except those named
    `case:...`, which move to the cases. The activity column is read during this call.

    Args:
        frame: The rows. Column names match regardless of case and spacing.
        case: The column or columns of the case id.
        activity: The column of the activity name.
        timestamp: The column of the event's time, typed or text. `None` means that the table has
            no times, so that only results about the order of events are available.
        user: The column of the user.
        time_zone: The IANA zone of times that have no UTC offset, and of the log's periods.
        end_timestamp: The column of the event's end. By default the one of that name, if any.
        sequence: A column that orders a case's rows. Text that spells a number sorts as a number.
        lifecycle: `"pair"` makes one event of a start and its complete, `"complete"` keeps only
            the latter, and `"keep"` keeps all rows. The default pairs if there are transitions.
        transition: The column of the transition. By default `lifecycle:transition`, if present.
        instance: The column that identifies an execution of an activity. By default
            `concept:instance`, if present.
        case_attributes: Columns to move to the cases, each with its first value in the case.
        day_first: Whether dates such as 01/02/2024 start with the day. Inferred by default.
        timestamp_format: A strftime format for the time columns. Inferred by default.
        span: What starts and ends a case. A case that lacks its end is running. By default each
            case is done at its last event.

    Returns:
        A lazy log.

    Raises:
        DeclarationError: If a column is missing, or an argument is invalid.
        DataError: If a time cannot be parsed, or has no zone and `time_zone` is not given.

    Examples:
        >>> rows = pl.DataFrame({"id": [7, 7], "step": ["a", "b"], "at": ["2024-01-01T10:00Z"] * 2})
        >>> el.from_frame(rows, case="id", activity="step", timestamp="at").activities
        ['a', 'b']
    """
    validate_lifecycle(lifecycle or "pair")
    time_zone = time_zone and validate_time_zone(time_zone)
    table = frame if isinstance(frame, Table) else open_table(frame, name=TABLE_NAME)
    table = table.rename(
        {n: add_source_prefix(n, table.schema) for n in table.schema if is_reserved(n)}
    )
    keys = [case] if isinstance(case, str) else [*case]
    roles = [*keys, activity, timestamp, user, end_timestamp, sequence, transition, instance]
    names = _resolve_columns(table, [*roles, *case_attributes])
    columns = _add_default_columns(
        table,
        EventColumns(
            tuple(names[key] for key in keys),
            names[activity],
            names[timestamp] if timestamp else CONSTANT_TIME,
            *(name and names[name] for name in (user, end_timestamp, transition, instance)),
        ),
    )
    if lifecycle in ("pair", "complete") and columns.transition is None:
        raise DeclarationError(
            f"{table.where}: {format_option('lifecycle', lifecycle)} needs a transition column. "
            f"Name it with {format_option('transition')}."
        )
    if not timestamp and columns.end_timestamp:
        raise DeclarationError(
            f"timestamp=None, but the table has the end column {columns.end_timestamp!r}. "
            "Pass that column as timestamp=."
        )
    sequence_key = build_sequence_key(table, names[sequence]) if sequence else None
    rows, is_reversed = _stage_rows(
        table, columns, sequence_key, time_zone, day_first, timestamp_format
    )
    flat_log = _FlatLog(
        Lifecycle.infer(rows, columns, lifecycle or "pair"),
        table.columns,
        {names[name]: name for name in case_attributes},
        sequence_key,
        is_reversed,
        time_zone or "UTC",
    )
    process = flat_log.build_process(Span(*span) if isinstance(span, tuple) else span)
    log = process.build({TABLE_NAME: rows}, time_zone=time_zone)
    return log.with_metadata(has_timestamps=bool(timestamp))


def _resolve_columns(table: Table, names: Sequence[str | None]) -> dict[str, str]:
    """Return the table's column for each of `names`."""
    try:
        columns = find_columns(table, [name for name in names if name is not None])
    except DataError as error:
        raise DeclarationError(str(error)) from None
    table.require_columns(columns.values())
    return columns


def _add_default_columns(table: Table, columns: EventColumns) -> EventColumns:
    """Fill the roles that the caller left open with the columns that have their standard names."""
    used_names = {*columns.case, columns.activity, columns.timestamp, columns.user}
    by_name = {normalize_name(name): name for name in table.columns if name not in used_names}
    has_end = "end_timestamp" in {*table.columns} - used_names
    return replace(
        columns,
        end_timestamp=columns.end_timestamp or ("end_timestamp" if has_end else None),
        transition=columns.transition or by_name.get(normalize_name(xes_names.TRANSITION)),
        instance=columns.instance or by_name.get(normalize_name(xes_names.INSTANCE)),
    )


def _stage_rows(
    table: Table,
    columns: EventColumns,
    sequence_key: pl.Expr | None,
    time_zone: str | None,
    day_first: bool | None,
    timestamp_format: str | None,
) -> tuple[pl.LazyFrame, bool]:
    """Return the rows with parsed times, `ROW` and `ORDER`, and whether `ORDER` runs backward."""
    time_columns = [*filter(None, [columns.timestamp, columns.end_timestamp])]
    id_columns = {*columns.case, columns.activity, columns.user}.difference(time_columns)
    rows = table.frame.with_row_index(ROW, 1).with_columns(
        pl.col(ROW).cast(pl.Int64).alias(ORDER),
        *(
            map_elementwise(pl.col(name), _reject_error_cells, pl.String)
            for name in id_columns
            if name and table.schema[name] == pl.String
        ),
    )
    if columns.timestamp == CONSTANT_TIME:
        return rows.with_columns(NO_TIMESTAMP.alias(CONSTANT_TIME)), False
    parsed = table.build_typed_columns(
        dict.fromkeys(time_columns, INSTANT), time_zone, day_first, None, timestamp_format
    )
    is_reversed = row_order.is_newest_first(rows.with_columns(parsed.values()), columns, time_zone)
    if is_reversed:
        rows = rows.with_columns(-pl.col(ORDER))
    is_local = {name: is_local_time(table, name, timestamp_format) for name in time_columns}
    rows = row_order.resolve_repeated_hour(rows, columns, time_zone, is_local, parsed, sequence_key)
    return rows, is_reversed


def _reject_error_cells(values: pl.Series) -> pl.Series:
    """Return `values`. Rows whose id is a formula error would all become one case."""
    candidates = values.filter(values.str.starts_with("#"))
    if len(errors := candidates.filter(candidates.is_in(list(ERROR_CELLS.values())))):
        raise DataError(
            f"Column {values.name!r} contains {errors[0]!r}, the result of a failed spreadsheet "
            "formula. Correct the formula, and export the table again."
        )
    return values


@dataclass(frozen=True)
class _FlatLog:
    """The declarations and views of a flat log.

    Attributes:
        table_columns: The columns of the caller's table.
        case_attributes: The attribute name of each column that the caller moved to the cases.
    """

    lifecycle: Lifecycle
    table_columns: Sequence[str]
    case_attributes: Mapping[str, str]
    sequence_key: pl.Expr | None
    is_reversed: bool
    time_zone: str

    @property
    def columns(self) -> EventColumns:
        return self.lifecycle.columns

    @property
    def has_timestamps(self) -> bool:
        return self.columns.timestamp != CONSTANT_TIME

    def build_process(self, span: Span | None) -> Process:
        columns = self.columns
        attributes = [pl.col(name).alias(alias) for name, alias in self._map_case_columns().items()]
        has_durations = self.lifecycle.pairs_rows and self.has_timestamps
        needs_view = self.lifecycle.changes_rows or self.sequence_key is not None
        extra_columns = self._list_extra_columns()
        used_names = {*EVENT_COLUMNS, "end_timestamp", *[SUSPENDED_TIME] * has_durations}
        event_attributes = [
            pl.col(name).alias(
                add_source_prefix(name, extra_columns) if name in used_names else name
            )
            for name in extra_columns
            if name not in CHANGE_COLUMNS
        ]
        source = EventSource(
            TABLE_NAME,
            self.build_events if needs_view else TABLE_NAME,
            case=columns.case,
            activity=columns.activity,
            timestamp=columns.timestamp,
            end_timestamp=END if has_durations else columns.end_timestamp,
            user=columns.user,
            sequence=ORDER if needs_view or self.is_reversed else None,
            origin=ROW,
            attributes=[
                *event_attributes,
                *[pl.col(SUSPENDED).alias(SUSPENDED_TIME)] * has_durations,
            ],
            by_case=True,
            may_repeat=False,
            **{name: name for name in CHANGE_COLUMNS if name in extra_columns},
        )
        return Process(
            cases=Cases(self.build_cases, id=columns.case, attributes=attributes, by_case=True),
            sources=(source,),
            span=span,
            by_case={TABLE_NAME: columns.case},
            attributes={SUSPENDED_TIME: "number"} if has_durations else {},
            checks=tuple(self._list_checks()),
        )

    def build_rows(self, tables: Tables) -> pl.LazyFrame:
        """Return the table, with the sequence applied to `ORDER`."""
        if self.sequence_key is None:
            return tables[TABLE_NAME]
        rank = pl.arg_sort_by(self.sequence_key, ORDER).arg_sort().cast(pl.Int64)
        return tables[TABLE_NAME].with_columns(rank.alias(ORDER))

    def build_events(self, tables: Tables) -> pl.LazyFrame:
        return self.lifecycle.build_events(self.build_rows(tables))

    def build_cases(self, tables: Tables) -> pl.LazyFrame:
        keys, names = self.columns.case, self._map_case_columns()
        # A row with no activity, such as a line of totals, makes no case.
        rows = tables[TABLE_NAME].drop_nulls(self.columns.activity)
        values = (pl.col(name) for name in names if name not in keys)
        if self.is_reversed:
            return rows.group_by(keys).agg(value.last(ignore_nulls=True) for value in values)
        return rows.group_by(keys).agg(value.first(ignore_nulls=True) for value in values)

    def _list_unassigned_columns(self) -> list[str]:
        columns = self.columns
        assigned = {*columns.case, columns.activity, columns.timestamp, columns.user}
        assigned |= {columns.end_timestamp, *self.case_attributes}
        if self.lifecycle.pairs_rows:
            assigned |= {columns.transition, columns.instance}
        return [name for name in self.table_columns if name not in assigned]

    def _map_case_columns(self) -> dict[str, str]:
        """Return the attribute name of each column that moves to the cases."""
        names = dict(self.case_attributes)
        for column in self._list_unassigned_columns():
            if (name := column.removeprefix(CASE_PREFIX)) != column:
                used_names = {"", "case_id", *names.values()}
                is_usable = name not in used_names and not is_reserved(name)
                names[column] = name if is_usable else add_source_prefix(name, used_names)
        return names

    def _list_extra_columns(self) -> list[str]:
        return [n for n in self._list_unassigned_columns() if not n.startswith(CASE_PREFIX)]

    def _list_checks(self) -> list[Check]:
        checks = self.lifecycle.list_checks(self.build_rows, by_case=True)
        if self.has_timestamps:
            meaning = "A date with no time counts as midnight, and so precedes an earlier row."
            checks.append(Check("dates_without_time", meaning, self._find_dates, by_case=True))
        if self.is_reversed and self.sequence_key is None:
            meaning = "The newest rows come first, so rows with equal times were reversed."
            checks.append(Check("reversed_ties", meaning, self._find_ties, by_case=True))
        return checks

    def _find_dates(self, tables: Tables) -> pl.LazyFrame:
        rows = self.build_rows(tables)
        return row_order.find_dates_without_time(rows, self.columns, self.time_zone)

    def _find_ties(self, tables: Tables) -> pl.LazyFrame:
        return row_order.find_tied_rows(tables[TABLE_NAME], self.columns)
