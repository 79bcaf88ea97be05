"""A log as it stood at an earlier time."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from functools import partial

import polars as pl

from eventlog.frames.cases import aggregate_by_case, join_by_case
from eventlog.frames.intervals import HISTORY_START, LAST_ROW_TIME, TRACKS_DONE, get_values_at
from eventlog.frames.log_frames import CASES, CHANGES, EVENTS, LogFrames, Projection
from eventlog.frames.spans import FIRST_END_TIME
from eventlog.frames.steps import UPDATE_SPANS, Step
from eventlog.log.outcomes import (
    OUTCOME_COLUMNS,
    add_outcomes,
    close_time,
    end,
    is_done,
    is_placeholder,
)
from eventlog.model.columns import CANCELLED, CASE_PRESENT, DONE, INSTANT, START_FLAGS, has_flag
from eventlog.model.metadata import LogMetadata


def build_as_of_steps(time: datetime, tracked: Sequence[str], metadata: LogMetadata) -> list[Step]:
    columns = dict.fromkeys([DONE, CANCELLED, *tracked])
    return [
        Step.from_case_columns(
            columns, partial(_restore_values, time, metadata), keeps_schemas=True
        ),
        Step(partial(_drop_later_rows, time), filters_cases=True, keeps_schemas=True),
        UPDATE_SPANS,
    ]


def _restore_values(
    time: datetime, metadata: LogMetadata, frames: LogFrames, columns: Sequence[str]
) -> pl.LazyFrame:
    """Return the cases, with the values that these columns had at `time`."""
    cases = add_outcomes(frames.cases, metadata)
    # Without a history, only the events say when a case was finished or cancelled.
    first_closing = pl.when(is_done).then(pl.coalesce(FIRST_END_TIME, end))
    values = {
        DONE: pl.when(first_closing > time).then(False).otherwise(DONE),
        CANCELLED: pl.col(CANCELLED) & (close_time <= time).fill_null(True),
    }
    restored = {name: f"__restored {name}" for name in columns if name in frames.tracked}
    for name, column in restored.items():
        cases = join_by_case(cases, get_values_at(frames.get_intervals(name), pl.lit(time), column))
        is_tracked = pl.col(TRACKS_DONE) if name == DONE else pl.lit(True)
        values[name] = pl.when(is_tracked).then(column).otherwise(values.get(name))
    cases = cases.with_columns(values[name].alias(name) for name in columns)
    return cases.drop(*OUTCOME_COLUMNS, *restored.values())


def _drop_later_rows(time: datetime, frames: LogFrames, projection: Projection | None) -> LogFrames:
    replaced = {}
    for name in projection or frames:
        if name == CASES:
            replaced[name] = _select_started_cases(frames, time)
        elif name == EVENTS:
            events = frames.events.filter(pl.col("timestamp") <= time)
            if "end_timestamp" in events.collect_schema():
                events = events.with_columns(
                    pl.when(pl.col("end_timestamp") <= time).then("end_timestamp")
                )
            replaced[name] = events
        elif name.startswith(CHANGES):
            replaced[name] = frames[name].filter(pl.col("at") <= time)
    return frames.with_frames(replaced)


def _select_started_cases(frames: LogFrames, time: datetime) -> pl.LazyFrame:
    """A case exists from its start. If that is null or a placeholder, from its first real time."""
    schema, timestamp = frames.cases.collect_schema(), pl.col("timestamp")
    real_time = pl.when(~is_placeholder(timestamp)).then(timestamp)
    times = frames.events.with_columns(
        __first_start=pl.when(has_flag(START_FLAGS)).then(real_time), __first_event=real_time
    )
    firsts = aggregate_by_case(
        times, pl.col("__first_start", "__first_event").min(), __event_count=pl.len()
    )
    history_start = pl.col(HISTORY_START) if HISTORY_START in schema else pl.lit(None, INSTANT)
    exists_since = pl.coalesce(
        "__first_start",
        pl.when(~is_placeholder(history_start)).then(history_start),
        "__first_event",
    )
    is_undated = pl.col("__event_count").is_null() & history_start.is_null()
    cases = join_by_case(frames.cases, firsts).filter((exists_since <= time) | is_undated)
    if LAST_ROW_TIME in schema:
        cases = cases.with_columns(pl.col(LAST_ROW_TIME).clip(upper_bound=time))
    if CASE_PRESENT in schema:
        cases = cases.with_columns(pl.lit(time, INSTANT).alias(CASE_PRESENT))
    return cases.drop("__first_start", "__first_event", "__event_count")
