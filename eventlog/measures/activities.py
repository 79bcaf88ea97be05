"""How often activities occur, start a case, end one, and are repeated."""

from __future__ import annotations

import polars as pl

from eventlog.frames.cases import (
    aggregate_by_case,
    attach_case_columns,
    case_index,
    get_completion_time,
    is_first_in_case,
    is_last_in_case,
)
from eventlog.frames.log_frames import EVENTS, LogFrames
from eventlog.log.event_log import EventLog, require_log
from eventlog.log.outcomes import STATE, add_outcomes, is_running
from eventlog.measures.calendar import Calendar
from eventlog.measures.durations import build_duration, build_statistics
from eventlog.parsing.columns import TimeLike


def hash_origin() -> pl.Expr:
    """Return an event's source row as a number, which takes a fraction of the key's memory."""
    return pl.col("origin_table").cast(pl.String).hash(1) ^ pl.col("origin_key").hash()


def start_activities(log: EventLog, *, as_of: TimeLike | None = None) -> pl.LazyFrame:
    """Count the cases that begin with each activity.

    Args:
        log: The event log.
        as_of: Measure the log as it stood at this time.

    Returns:
        The columns `activity` and `cases`, most frequent first.

    Raises:
        DeclarationError: If `as_of` is given and the log has lost its history.

    Examples:
        >>> el.start_activities(log).collect().rows()
        [('Raise Issue', 387)]
    """
    firsts = require_log(log, as_of).apply(
        lambda frames: frames.events.filter(is_first_in_case).select("activity")
    )
    return _sort_by_count(firsts.group_by("activity").len("cases"), "cases")


def end_activities(log: EventLog, *, as_of: TimeLike | None = None) -> pl.LazyFrame:
    """Count the cases whose last event so far has each activity.

    Args:
        log: The event log.
        as_of: Measure the log as it stood at this time.

    Returns:
        The columns `activity`, `cases`, and how many of those are `running`; most frequent first.

    Raises:
        DeclarationError: If `as_of` is given and the log has lost its history.

    Examples:
        >>> el.end_activities(log).collect().row(0)
        ('Close Issue', 235, 0)
    """
    log = require_log(log, as_of)
    metadata = log.metadata

    def select_last_events(frames: LogFrames) -> pl.LazyFrame:
        last_events = frames.events.filter(is_last_in_case)
        with_state = attach_case_columns(last_events, add_outcomes(frames.cases, metadata), [STATE])
        return with_state.select("activity", running=is_running)

    counts = (
        log.apply(select_last_events)
        .group_by("activity")
        .agg(cases=pl.len(), running=pl.sum("running"))
    )
    return _sort_by_count(counts, "cases")


def _sort_by_count(counts: pl.LazyFrame, column: str) -> pl.LazyFrame:
    return counts.sort(column, "activity", descending=[True, False])


def activity_counts(
    log: EventLog, *, calendar: Calendar | None = None, as_of: TimeLike | None = None
) -> pl.LazyFrame:
    """Count each activity's events, cases and actions.

    An action is a source row: one change to an order is one action, and an event for each item.

    Args:
        log: The event log.
        calendar: Count only the working hours of this calendar.
        as_of: Measure the log as it stood at this time.

    Returns:
        The columns `activity`, `events`, `cases` and `actions`, most frequent first. If events
        have an end, also the `mean` and `median` time that the activity takes.

    Raises:
        DeclarationError: If `as_of` is given and the log has lost its history.

    Examples:
        >>> el.activity_counts(log).select("activity", "events").collect().row(0)
        ('Take Note', 507)
    """
    log = require_log(log, as_of)
    columns, statistics = {"actions": hash_origin()}, {}
    if "end_timestamp" in log.schemas[EVENTS]:
        started = pl.when(pl.col("end_timestamp").is_not_null()).then("timestamp")
        columns["duration"] = build_duration(
            started, get_completion_time(log.schemas[EVENTS]), calendar
        )
        statistics = build_statistics(pl.col("duration").explode(), "mean", "median")

    def group_events(frames: LogFrames) -> pl.LazyFrame:
        events = frames.events.select("activity", case_index, **columns)
        return events.group_by("activity").agg(
            *columns, events=pl.len(), cases=case_index.n_unique()
        )

    counts = (
        log.apply(group_events)
        .group_by("activity")
        .agg(pl.col("events", "cases").sum(), pl.col("actions").explode().n_unique(), **statistics)
    )
    return _sort_by_count(counts, "events")


def rework(log: EventLog, *, as_of: TimeLike | None = None) -> pl.LazyFrame:
    """List the activities that a case has more than once.

    Args:
        log: The event log.
        as_of: Measure the log as it stood at this time.

    Returns:
        One row per case and repeated activity, with columns `case_id`, `activity`, `occurrences`
        and `repeats`.

    Raises:
        DeclarationError: If `as_of` is given and the log has lost its history.

    Examples:
        >>> el.rework(log).filter(activity="Reopen Issue").collect().height
        5
    """

    def list_repeats(frames: LogFrames) -> pl.LazyFrame:
        ordered = aggregate_by_case(frames.events, pl.col("activity").sort()).explode("activity")
        runs = ordered.select(pl.struct(case_index, "activity").rle().struct.unnest()).filter(
            pl.col("len") > 1
        )
        repeats = attach_case_columns(runs.unnest("value"), frames.cases, ["case_id"])
        return repeats.select("case_id", "activity", occurrences="len", repeats=pl.col("len") - 1)

    return require_log(log, as_of).apply(list_repeats)
