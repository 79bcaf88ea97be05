"""Filters: functions from a partition's frames to fewer cases or events."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal

import polars as pl

from eventlog.frames.cases import (
    aggregate_by_case,
    attach_case_columns,
    case_index,
    get_completion_time,
    is_first_in_case,
    join_by_case,
)
from eventlog.frames.log_frames import LogFrames
from eventlog.frames.spans import LAST_EVENT_TIME
from eventlog.log.expressions import LogExpression
from eventlog.log.outcomes import (
    OUTCOME_COLUMNS,
    add_outcomes,
    build_case_present,
    close_time,
    is_running,
    start,
)
from eventlog.model.metadata import LogMetadata

PeriodCases = Literal["started", "ended", "contained", "overlapping"]
PERIOD_CASES = ("started", "ended", "contained", "overlapping")


def filter_cases(condition: LogExpression, frames: LogFrames) -> LogFrames:
    cases = condition.add_case_columns(frames).filter(condition.expr)
    return frames.with_cases(cases.drop(condition.case_columns))


def filter_events(condition: LogExpression, frames: LogFrames) -> LogFrames:
    events = attach_case_columns(
        frames.events, condition.add_case_columns(frames), condition.case_columns
    )
    return frames.with_events(events.filter(condition.expr).drop(condition.case_columns))


def filter_containing(activities: Sequence[str], keep: bool, frames: LogFrames) -> LogFrames:
    return _select_cases(frames, frames.events.filter(pl.col("activity").is_in(activities)), keep)


def filter_variants(variants: Sequence[Sequence[str]], keep: bool, frames: LogFrames) -> LogFrames:
    schema = {"activity": pl.List(frames.events.collect_schema()["activity"])}
    requested = pl.LazyFrame({"activity": [[*variant] for variant in variants]}, schema)
    traces = aggregate_by_case(frames.events, pl.col("activity"))
    return _select_cases(
        frames, traces.join(requested, "activity", "semi", maintain_order="left"), keep
    )


def filter_followed_by(
    first: Sequence[str],
    second: Sequence[str],
    directly: bool,
    within: timedelta | None,
    keep: bool,
    frames: LogFrames,
) -> LogFrames:
    """Of the `first` events before a `second`, the one completed last has the shortest wait."""
    activity = pl.col("activity")
    completed = pl.when(activity.is_in(first)).then(
        get_completion_time(frames.events.collect_schema())
    )
    previous = (
        (completed if directly else completed.cum_max().forward_fill()).shift().over(case_index)
    )
    is_in_time = (
        previous.is_not_null() if within is None else pl.col("timestamp") - previous <= within
    )
    return _select_cases(frames, frames.events.filter(activity.is_in(second) & is_in_time), keep)


def filter_period(
    since: datetime | None,
    until: datetime | None,
    which: PeriodCases,
    metadata: LogMetadata,
    frames: LogFrames,
) -> LogFrames:
    """With `which="overlapping"`, `metadata` must have the present."""
    present = build_case_present(metadata.present, frames.cases.collect_schema())
    last_active = (
        pl.when(is_running).then(present).otherwise(pl.coalesce(close_time, LAST_EVENT_TIME))
    )
    # The first must not lie before the period, and the second must lie before its end.
    lower, upper = {
        "started": (start, start),
        "ended": (close_time, close_time),
        "contained": (start, close_time),
        "overlapping": (last_active, start),
    }[which]
    is_after = lower.is_not_null() if since is None else lower >= since
    is_before = upper.is_not_null() if until is None else upper < until
    cases = add_outcomes(frames.cases, metadata).filter(is_after, is_before)
    return frames.with_cases(cases.drop(OUTCOME_COLUMNS))


def _select_cases(frames: LogFrames, matches: pl.LazyFrame, keep: bool) -> LogFrames:
    """Keep the cases that have a row in `matches`, or with `keep=False` the others."""
    matched = matches.filter(is_first_in_case).select(case_index, __is_match=True)
    cases = join_by_case(frames.cases, matched).filter(pl.col("__is_match").is_not_null() == keep)
    return frames.with_cases(cases.drop("__is_match"))
