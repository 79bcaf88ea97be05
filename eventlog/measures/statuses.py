"""How long cases keep a status, or any other tracked value."""

from __future__ import annotations

from datetime import datetime
from functools import partial

import polars as pl

from eventlog.errors import DeclarationError, format_list
from eventlog.frames.cases import attach_case_columns, case_index, is_first_in_case
from eventlog.frames.intervals import UNTIL, VALUE, intersect_intervals, since, until
from eventlog.frames.log_frames import CASES, LogFrames
from eventlog.log.event_log import EventLog, PartitionFunction, require_log
from eventlog.log.expressions import require_history
from eventlog.log.outcomes import (
    FINISH_TIME,
    build_case_present,
    build_open_intervals,
    close_time,
    is_finished,
    is_placeholder,
    is_running,
    state,
)
from eventlog.measures.calendar import Calendar
from eventlog.measures.case_table import CaseTable, MeasureOptions, build_case_table
from eventlog.measures.durations import build_duration
from eventlog.measures.pauses import build_event_intervals
from eventlog.model.columns import CANCELLED, CASE_PRESENT
from eventlog.parsing.columns import TimeLike

VISIT = "__visit"


def time_in_status(
    log: EventLog, as_of: TimeLike | None = None, *, calendar: Calendar | None = None
) -> pl.LazyFrame:
    """Compute how long each case was in each status, closed statuses included.

    The current status counts up to the present for a running case, and up to its end for a
    finished one. In a log without a history of `status`, each event starts a status.

    Args:
        log: The event log.
        as_of: Measure the log as it stood at this time.
        calendar: Count only the working hours of this calendar.

    Returns:
        One row per case and status, with columns `case_id`, `status`, `duration` and `visits`.

    Raises:
        DeclarationError: If the log tracks other attributes only, or has lost its history.

    Examples:
        >>> el.time_in_status(log).filter(status="Feedback").collect().height
        187
    """
    if "status" not in require_log(log).tracked:
        if log.tracked:
            raise DeclarationError(
                "The log has no history of 'status'. Use el.time_in(log, ...) for "
                f"{format_list(log.tracked)}."
            )
        if log.metadata.has_span:
            require_history(log.metadata)
    table = build_case_table(log, MeasureOptions(calendar=calendar, as_of=as_of))
    return _sum_by_value(table, _list_status_intervals).rename({"value": "status"})


def _list_status_intervals(frames: LogFrames) -> pl.LazyFrame:
    intervals = (
        frames.get_intervals("status")
        if "status" in frames.tracked
        else build_event_intervals(frames)
    )
    is_over = ~is_running & ((state == "done") | is_finished | pl.col(CANCELLED))
    ends = frames.cases.with_columns(
        __is_over=is_over, __over_at=pl.coalesce(close_time, FINISH_TIME)
    )
    last_until = pl.when("__is_over").then(pl.max_horizontal(since, "__over_at"))
    starts_at_placeholder = (
        pl.when(is_first_in_case).then(is_placeholder(since).fill_null(False)).forward_fill()
    )
    return (
        attach_case_columns(intervals, ends, ["__is_over", "__over_at"])
        .filter(~starts_at_placeholder)
        .with_columns(until.fill_null(last_until).alias(UNTIL))
        .with_row_index(VISIT)
    )


def time_in(
    log: EventLog,
    attribute: str,
    *,
    calendar: Calendar | None = None,
    as_of: TimeLike | None = None,
) -> pl.LazyFrame:
    """Compute how long each case had each value of a tracked attribute while it was open.

    Args:
        log: The event log.
        attribute: A name from `log.tracked`, such as `"assignee"`.
        calendar: Count only the working hours of this calendar.
        as_of: Measure the log as it stood at this time.

    Returns:
        One row per case and value, with columns `case_id`, `value`, `duration` and `visits`.

    Raises:
        DeclarationError: If `attribute` is not tracked.

    Examples:
        >>> urgent = el.time_in(log, "priority").filter(value="Urgent").collect()
        >>> urgent["duration"].median().days
        5
    """
    require_log(log).require_tracked(attribute)
    table = build_case_table(log, MeasureOptions(calendar=calendar, as_of=as_of))
    return _sum_by_value(table, partial(_list_open_values, attribute))


def _list_open_values(attribute: str, frames: LogFrames) -> pl.LazyFrame:
    history = frames.get_intervals(attribute).with_row_index(VISIT)
    return intersect_intervals(build_open_intervals(frames), history)


def _sum_by_value(table: CaseTable, list_intervals: PartitionFunction) -> pl.LazyFrame:
    calendar, case_schema = table.calendar, table.log.schemas[CASES]
    case_columns = ["case_id", *{CASE_PRESENT} & {*case_schema}]

    def sum_ended(frames: LogFrames) -> pl.LazyFrame:
        visit = pl.col(VISIT)
        intervals = list_intervals(frames).select(
            case_index,
            value=VALUE,
            duration=build_duration(since, until.clip(since), calendar),
            visits=visit.ne_missing(visit.shift()),
            current_since=pl.when(until.is_null()).then(since),
        )
        totals = intervals.group_by(case_index, "value", maintain_order=True).agg(
            pl.col("duration", "visits").sum(), pl.col("current_since").max()
        )
        return attach_case_columns(totals, frames.cases, case_columns)

    def add_current(totals: pl.LazyFrame, present: datetime) -> pl.LazyFrame:
        current_since = pl.col("current_since")
        current = build_duration(
            current_since, build_case_present(present, case_schema).clip(current_since), calendar
        )
        return totals.select(
            "case_id", "value", pl.col("duration") + current.fill_null(pl.duration()), "visits"
        )

    return table.aggregate(sum_ended, add_current)
