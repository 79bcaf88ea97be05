"""Each case's state, and the intervals in which it was open."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import polars as pl

from eventlog.frames.cases import case_index, is_first_in_case, is_last_in_case, join_by_case
from eventlog.frames.intervals import (
    SINCE,
    TRACKS_DONE,
    UNTIL,
    VALUE,
    intersect_intervals,
    since,
    until,
    value,
)
from eventlog.frames.log_frames import CHANGES, LogFrames
from eventlog.frames.spans import (
    END_TIME,
    FIRST_END_TIME,
    IS_REVERSED,
    LAST_EVENT_TIME,
    SPAN_END_TIME,
    START_TIME,
    USER_COUNT,
)
from eventlog.model.columns import CANCELLED, CASE_INDEX, CASE_PRESENT, DONE, INSTANT
from eventlog.model.metadata import LogMetadata

STATES = ("done", "running", "not_started", "reversed", "unknown", "not_reached")
STATE_TYPE = pl.Enum(STATES)

# The columns that `add_outcomes` adds.
STATE, END, USERS = "__state", "__end", "__users"
FINISH_TIME = "__finish_time"
"""When the case was finished by the log's own span, whatever end a measure has."""
CLOSE_TIME = "__close_time"
"""`END`, or `FINISH_TIME` for a case that was finished without its end event."""
OUTCOME_COLUMNS = (STATE, END, USERS, FINISH_TIME, CLOSE_TIME)
IS_OPENING = "__is_opening"
"""Whether an open interval is its case's first."""

state, start, end, close_time = map(pl.col, (STATE, START_TIME, END, CLOSE_TIME))
is_done, is_running = state == "done", state == "running"
has_known_times = is_done | is_running | (state == "not_reached")
is_finished = pl.col(DONE).fill_null(pl.col(FIRST_END_TIME).is_not_null())


def is_placeholder(time: pl.Expr) -> pl.Expr:
    """Return whether a time is 1970-01-01T00:00Z, which importers write for an unknown one."""
    return time.to_physical() == 0


def add_outcomes(
    cases: pl.LazyFrame, metadata: LogMetadata, has_custom_end: bool = False
) -> pl.LazyFrame:
    """Add `OUTCOME_COLUMNS`. With a custom end, a case that has that event is done."""
    has_users = pl.lit("" not in metadata.without_users)
    for prefix in filter(None, metadata.without_users):
        has_users &= ~pl.col("case_id").str.starts_with(prefix)
    finish_time = pl.coalesce(
        pl.when(is_finished).then(SPAN_END_TIME), pl.when(CANCELLED).then(LAST_EVENT_TIME)
    )
    end_time = pl.when(~is_running).then(END_TIME)
    return cases.with_columns(
        _build_state(has_custom_end).alias(STATE), finish_time.alias(FINISH_TIME)
    ).with_columns(
        end_time.alias(END),
        pl.when(is_done & has_users).then(USER_COUNT).alias(USERS),
        pl.when(state == "not_reached").then(FINISH_TIME).otherwise(end_time).alias(CLOSE_TIME),
    )


def _build_state(has_custom_end: bool) -> pl.Expr:
    states = {name: pl.lit(name, STATE_TYPE) for name in STATES}
    has_ended, is_cancelled = pl.col(END_TIME).is_not_null(), pl.col(CANCELLED)
    without_end: Any
    if has_custom_end:
        without_end = pl.when(is_cancelled | is_finished).then(states["not_reached"])
    else:
        has_ended &= pl.col(DONE).fill_null(True)
        without_end = (
            pl.when(is_cancelled).then(states["not_reached"]).when(DONE).then(states["unknown"])
        )
    return (
        pl.when(start.is_null())
        .then(states["not_started"])
        .when(is_placeholder(start))
        .then(states["unknown"])
        .when(~has_ended)
        .then(without_end.otherwise(states["running"]))
        .when(IS_REVERSED)
        .then(states["reversed"])
        .otherwise(states["done"])
    )


def build_case_present(present: datetime | None, case_schema: pl.Schema) -> pl.Expr:
    """Return the time up to which a case was observed. In a merged log it differs by system."""
    log_present = pl.lit(present, INSTANT)
    return pl.coalesce(CASE_PRESENT, log_present) if CASE_PRESENT in case_schema else log_present


def build_open_intervals(
    frames: LogFrames, has_custom_end: bool = False, columns: Sequence[str] = ()
) -> pl.LazyFrame:
    """Return the intervals in which each case was open, with `IS_OPENING` and these case columns.

    `frames.cases` must have its outcomes. A case that starts closed has one empty interval.
    """
    uses_done_history = DONE in frames.tracked and not has_custom_end
    uses_cancel_history = CANCELLED in frames.tracked and not has_custom_end
    closing = pl.when(is_done).then(end) if uses_cancel_history else close_time
    # A case that was finished at no known time was never seen open.
    is_included = has_known_times & ~((state == "not_reached") & close_time.is_null())
    cases, columns = frames.cases, [*dict.fromkeys([CASE_INDEX, START_TIME, *columns])]
    if uses_done_history:
        # A filter may have removed the closing event. The history still has its time.
        last_changes = frames[CHANGES + DONE].filter(is_last_in_case)
        cases = join_by_case(cases, last_changes.select(case_index, __was_closed="new"))
        is_included |= (state == "unknown") & ~is_placeholder(start) & pl.col("__was_closed")
        cases = cases.filter(is_included).select(*columns, TRACKS_DONE, __closing=closing)
        history = frames.get_intervals(DONE).select(
            case_index, SINCE, UNTIL, VALUE, is_first_in_case.alias(IS_OPENING)
        )
        intervals = join_by_case(
            history.filter(pl.col(IS_OPENING) | ~value), cases, "inner"
        ).with_columns(
            pl.when(IS_OPENING).then(start).otherwise(since).alias(SINCE),
            pl.when(~pl.col(TRACKS_DONE))
            .then("__closing")
            .when(value)
            .then(start)
            .otherwise(until)
            .alias(UNTIL),
        )
    else:
        intervals = cases.filter(is_included).with_columns(
            start.alias(SINCE), closing.alias(UNTIL), pl.lit(True).alias(IS_OPENING)
        )
    intervals = intervals.select(*columns, IS_OPENING, since.clip(start), until.clip(start))
    return _exclude_cancelled(intervals, frames) if uses_cancel_history else intervals


def _exclude_cancelled(intervals: pl.LazyFrame, frames: LogFrames) -> pl.LazyFrame:
    """Remove the time in which a case was cancelled. Each case keeps an interval at its start."""
    valid = frames.get_intervals(CANCELLED).filter(~value).drop(VALUE)
    kept = pl.concat([intervals.filter(since == until), intersect_intervals(intervals, valid)])
    never_open = intervals.filter(IS_OPENING).join(kept.filter(since == start), CASE_INDEX, "anti")
    both = pl.concat([never_open.with_columns(since.alias(UNTIL)), kept])
    ordered = both.sort(CASE_INDEX, SINCE, maintain_order=True)
    return ordered.with_columns(is_first_in_case.alias(IS_OPENING))
