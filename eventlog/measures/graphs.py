"""Directly-follows graphs: of activities, and of users."""

from __future__ import annotations

from functools import partial
from typing import Literal

import polars as pl

from eventlog.errors import require_known
from eventlog.frames.cases import get_completion_time, is_first_in_case
from eventlog.frames.log_frames import LogFrames
from eventlog.log.event_log import EventLog, require_log
from eventlog.measures.activities import hash_origin
from eventlog.measures.calendar import Calendar
from eventlog.measures.durations import build_duration, build_statistics, mask_untimed
from eventlog.model.metadata import LogMetadata
from eventlog.parsing.columns import TimeLike

Counting = Literal["events", "actions"]


def directly_follows(
    log: EventLog,
    *,
    calendar: Calendar | None = None,
    count: Counting = "events",
    as_of: TimeLike | None = None,
) -> pl.LazyFrame:
    """Count how often each activity directly follows another.

    Args:
        log: The event log.
        calendar: Count only the working hours of this calendar.
        count: With `"actions"`, a step between the same two source rows counts once, however
            many cases they reached.
        as_of: Measure the log as it stood at this time.

    Returns:
        The columns `source`, `target`, `count`, and the `mean` and `median` wait; most frequent
        first.

    Raises:
        DeclarationError: If an argument is invalid.

    Examples:
        >>> el.directly_follows(log).select("source", "target", "count").collect().row(0)
        ('Change Status', 'Take Note', 145)
    """
    log = require_log(log, as_of)
    return _count_edges(log.apply(partial(_list_steps, "activity", calendar, log.metadata)), count)


def handovers(
    log: EventLog,
    *,
    calendar: Calendar | None = None,
    count: Counting = "events",
    as_of: TimeLike | None = None,
) -> pl.LazyFrame:
    """Count how often one user's event directly follows another's, ignoring events without a user.

    Args:
        log: The event log.
        calendar: Count only the working hours of this calendar.
        count: With `"actions"`, a step between the same two source rows counts once, however
            many cases they reached.
        as_of: Measure the log as it stood at this time.

    Returns:
        The columns of `directly_follows`, with users as `source` and `target`.

    Raises:
        DeclarationError: If an argument is invalid.

    Examples:
        >>> el.handovers(log).select("source", "target", "count").collect().row(0)
        (5, 6, 43)
    """
    log = require_log(log, as_of)
    metadata = log.metadata

    def list_handovers(frames: LogFrames) -> pl.LazyFrame:
        steps = _list_steps(
            "user", calendar, metadata, frames.with_events(frames.events.drop_nulls("user"))
        )
        return steps.filter(pl.col("source") != pl.col("target"))

    return _count_edges(log.apply(list_handovers), count)


def _list_steps(
    column: str, calendar: Calendar | None, metadata: LogMetadata, frames: LogFrames
) -> pl.LazyFrame:
    """Return each pair of consecutive events in a case, with the wait between them."""
    time = pl.col("timestamp")
    previous_end = (
        get_completion_time(frames.events.collect_schema()).shift().clip(upper_bound=time)
    )
    pairs = frames.events.select(
        source=pl.col(column).shift(),
        target=column,
        wait=mask_untimed(build_duration(previous_end, time, calendar), metadata),
        source_action=hash_origin().shift(),
        target_action=hash_origin(),
        is_first=is_first_in_case,
    )
    return pairs.filter(~pl.col("is_first")).drop("is_first")


def _count_edges(steps: pl.LazyFrame, count: Counting) -> pl.LazyFrame:
    require_known("way to count", [count], ["events", "actions"])
    if count == "actions":
        steps = steps.unique(["source", "target", "source_action", "target_action"], keep="first")
    edges = steps.group_by("source", "target").agg(
        count=pl.len(), **build_statistics(pl.col("wait"), "mean", "median")
    )
    return edges.sort("count", "source", "target", descending=[True, False, False])
