"""Each case's start, end and users, as aggregations over rows that need not be sorted."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property, partial
from typing import Literal, NamedTuple

import polars as pl

from eventlog.frames.cases import attach_case_columns, get_completion_time, join_by_case
from eventlog.frames.kernels import count_by_index, count_distinct_by_index, reduce_by_index
from eventlog.model.columns import (
    CASE_INDEX,
    END_FLAGS,
    INSTANT,
    SPAN_FLAGS,
    START_FLAGS,
    SpanFlag,
    has_flag,
)

# Every log's case frame has these columns. Each is computed only if a query reads it.
START_TIME, END_TIME = "__start_time", "__end_time"
USER_COUNT = "__user_count"
IS_REVERSED = "__is_reversed"
"""Whether the end event precedes the start event."""
END_POSITION = "__end_position"
"""The number of the case's events that precede its end event."""
SPAN_END_TIME = "__span_end_time"
"""When the span's own end event was complete, even if a measure has another end."""
FIRST_END_TIME = "__first_end_time"
"""When the first event was complete that can end the case and cannot start it."""
LAST_EVENT_TIME = "__last_event_time"
SPAN_SCHEMA = pl.Schema(
    {
        START_TIME: INSTANT,
        END_TIME: INSTANT,
        USER_COUNT: pl.UInt32(),
        IS_REVERSED: pl.Boolean(),
        END_POSITION: pl.UInt32(),
        SPAN_END_TIME: INSTANT,
        FIRST_END_TIME: INSTANT,
        LAST_EVENT_TIME: INSTANT,
    }
)
ENDPOINT_COLUMNS = (START_TIME, END_TIME, USER_COUNT, IS_REVERSED, END_POSITION)
"""The columns that depend on a measure's `start=` and `end=`."""

ORDER, COMPLETION = "__order", "__completion"
is_closing = has_flag(END_FLAGS) & ~has_flag(START_FLAGS)
"""Without a span every event has both flags, and none says that the case is finished."""


class Endpoint(NamedTuple):
    """The first or the last of a case's events that meet a condition."""

    occurrence: Literal["first", "last"]
    condition: pl.Expr
    case_columns: Sequence[str] = ()
    """The case attributes that `condition` reads."""


class Endpoints(NamedTuple):
    """The events to measure between. None stands for the span's own."""

    start: Endpoint | None = None
    end: Endpoint | None = None


SPAN_ENDPOINTS = Endpoints()


def attach_spans(
    cases: pl.LazyFrame,
    events: pl.LazyFrame,
    columns: Collection[str],
    endpoints: Endpoints = SPAN_ENDPOINTS,
) -> pl.LazyFrame:
    """Return `cases`, with these columns of `SPAN_SCHEMA` computed from the sorted `events`."""
    event_columns = events.collect_schema()
    attributes = [name for endpoint in endpoints if endpoint for name in endpoint.case_columns]
    events = attach_case_columns(events, cases, attributes).select(
        CASE_INDEX,
        "timestamp",
        _build_flags(endpoints).alias(SPAN_FLAGS),
        get_completion_time(event_columns).alias(COMPLETION),
        pl.row_index(ORDER),
        *(["user"] if USER_COUNT in columns else []),
    )
    # A case whose events last is over when all are complete, unless one event says that it is.
    waits_for_all = "end_timestamp" in event_columns and endpoints.end is None
    spans = events.map_batches(
        partial(_compute_from_events, [*columns], waits_for_all),
        schema={CASE_INDEX: pl.UInt32(), **{name: SPAN_SCHEMA[name] for name in columns}},
    )
    return join_by_case(cases.drop(columns, strict=False), spans)


def _build_flags(endpoints: Endpoints) -> pl.Expr:
    """Return the span flags that mark `endpoints` in place of the span's own."""
    flags = pl.col(SPAN_FLAGS)
    for endpoint, (first, last) in zip(endpoints, (START_FLAGS, END_FLAGS), strict=True):
        if endpoint is not None:
            flag = first if endpoint.occurrence == "first" else last
            is_endpoint = endpoint.condition.fill_null(False).cast(pl.UInt8)
            flags = flags & int(~(first | last)) | is_endpoint * int(flag)
    return flags


def _compute_from_events(
    columns: Sequence[str], waits_for_all: bool, events: pl.DataFrame
) -> pl.DataFrame:
    case_count = events[CASE_INDEX][-1] + 1 if events.height else 0
    aggregator = SpanAggregator(events, events.filter(pl.col(SPAN_FLAGS) != 0), case_count, ORDER)
    spans = aggregator.compute(columns)
    if waits_for_all and END_TIME in columns:
        is_closed = events.select(is_closing).to_series()[aggregator.end_order].fill_null(True)
        spans = spans.with_columns(
            spans[END_TIME].zip_with(is_closed, aggregator.compute_last_event_time())
        )
    return spans.with_row_index(CASE_INDEX)


class SpanAggregator:
    """Computes the columns of `SPAN_SCHEMA`, with a row for each case index.

    Args:
        rows: `CASE_INDEX`, `timestamp` and `user` of every event, or of every header that has one.
        flagged: `CASE_INDEX`, `timestamp` and `SPAN_FLAGS` of every event that has a flag.
        case_count: The number of result rows.
        order: The column of both frames that orders a case's rows. Sorted events have `ORDER`,
            their row index, and `COMPLETION`. With `timestamp`, the result is exact except for
            the cases that `find_ambiguous` marks.
    """

    def __init__(
        self, rows: pl.DataFrame, flagged: pl.DataFrame, case_count: int, order: str
    ) -> None:
        self.rows, self.flagged, self.case_count, self.order = rows, flagged, case_count, order
        self.is_sorted = order == ORDER
        self.start_order = self._find_endpoint(*START_FLAGS)
        self.end_order = self._find_endpoint(*END_FLAGS)

    def compute(self, columns: Collection[str]) -> pl.DataFrame:
        functions = {
            START_TIME: lambda: self._get_time(self.start_order, "timestamp"),
            END_TIME: lambda: self._get_time(self.end_order, COMPLETION),
            SPAN_END_TIME: lambda: self._get_time(self.end_order, COMPLETION),
            FIRST_END_TIME: self._compute_first_end_time,
            LAST_EVENT_TIME: self.compute_last_event_time,
            IS_REVERSED: lambda: self.end_order < self.start_order,
            END_POSITION: lambda: self.end_order - self._reduce(self.rows, self.order, "min"),
            USER_COUNT: self._count_users,
        }
        return pl.DataFrame([functions[name]().alias(name) for name in columns])

    def compute_last_event_time(self) -> pl.Series:
        return self._reduce(self.rows, COMPLETION if self.is_sorted else "timestamp", "max")

    def _reduce(self, rows: pl.DataFrame, column: str, how: Literal["min", "max"]) -> pl.Series:
        return reduce_by_index(rows[column], rows[CASE_INDEX], self.case_count, how)

    def _find_endpoint(self, first: SpanFlag, last: SpanFlag) -> pl.Series:
        """Return the order of each case's endpoint. A merged log can have both flags."""
        candidates = self.flagged[CASE_INDEX, self.order]
        earliest, latest = (
            candidates.filter((self.flagged[SPAN_FLAGS] & int(flag)) != 0) for flag in (first, last)
        )
        if earliest.is_empty():
            return self._reduce(latest, self.order, "max")
        found = self._reduce(earliest, self.order, "min")
        return found.fill_null(self._reduce(latest, self.order, "max")) if latest.height else found

    def _get_time(self, order: pl.Series, column: str) -> pl.Series:
        return self.rows[column].gather(order) if self.is_sorted else order

    def _compute_first_end_time(self) -> pl.Series:
        closings = self.flagged[CASE_INDEX, self.order, SPAN_FLAGS].filter(is_closing)
        return self._get_time(self._reduce(closings, self.order, "min"), COMPLETION)

    @cached_property
    def _row_bounds(self) -> tuple[pl.Series, ...]:
        """For each row: its case's start, its own order, and its case's end, as integers."""
        start, end = (
            order.to_physical().cast(pl.Int64).fill_null(-(2**63)).gather(self.rows[CASE_INDEX])
            for order in (self.start_order, self.end_order)
        )
        return start, self.rows[self.order].to_physical().cast(pl.Int64), end

    def _count_users(self) -> pl.Series:
        start, order, end = self._row_bounds
        within = self.rows[CASE_INDEX, "user"].filter((start <= order) & (order <= end))
        return count_distinct_by_index(within["user"], within[CASE_INDEX], self.case_count)

    def find_ambiguous(self, counts_users: bool) -> pl.Series:
        """Return whether a case's result depends on the order of rows with equal timestamps."""
        is_ambiguous = self.start_order == self.end_order
        if counts_users:
            start, order, end = self._row_bounds
            indices = self.rows[CASE_INDEX].filter((order == start) | (order == end))
            is_ambiguous |= count_by_index(indices, self.case_count) > 2
        return is_ambiguous.fill_null(False)
