"""The Kaplan-Meier curve of case durations."""

from __future__ import annotations

from datetime import datetime

import polars as pl

from eventlog.log.event_log import EventLog
from eventlog.measures.calendar import Calendar
from eventlog.measures.case_table import (
    CASE_DURATION,
    Boundary,
    MeasureOptions,
    build_case_table,
    duration,
)
from eventlog.measures.groups import By
from eventlog.measures.pauses import Pause
from eventlog.parsing.columns import TimeLike


def survival(
    log: EventLog,
    by: By = None,
    *,
    start: Boundary = None,
    end: Boundary = None,
    calendar: Calendar | None = None,
    pause: Pause = (),
    as_of: TimeLike | None = None,
) -> pl.LazyFrame:
    """Estimate the share of cases that are still open after each duration.

    Args:
        log: The event log.
        by: Case columns or expressions to group by.
        start: An activity, `el.first(...)` or `el.last(...)`. By default the start of the span.
        end: Likewise for the end. A bare activity name means its last occurrence.
        calendar: Count only the working hours of this calendar.
        pause: Statuses in which the clock stops, or `{attribute: values}`.
        as_of: Measure the log as it stood at this time.

    Returns:
        One row for each duration of a done case and each age of a running one, with columns
        `duration`, `at_risk`, `done` and `share_open`.

    Raises:
        DeclarationError: If a column, activity or status is unknown, or `pause` lacks a history.

    Examples:
        >>> curve = el.survival(log).filter(pl.col("duration") <= pl.duration(days=30))
        >>> round(curve.collect()["share_open"][-1], 2)
        0.38
    """
    table = build_case_table(log, MeasureOptions(start, end, by, calendar, pause, None, as_of))
    groups, done, at_risk = table.groups, pl.col("done"), pl.col("at_risk")
    groups.require_unused(["duration", "at_risk", "done", "share_open"])

    def combine(cases: pl.LazyFrame, present: datetime) -> pl.LazyFrame:
        observed = pl.coalesce(duration, table.build_age(present))
        steps = (
            cases.select(*groups.keys, duration=observed, done=duration.is_not_null())
            .drop_nulls("duration")
            .group_by(*groups.keys, "duration")
            .agg(done.sum(), at_risk=pl.len())
        )
        return groups.rename_keys(
            groups.sort(steps, after=["duration"])
            .select(*groups.keys, "duration", groups.over(at_risk.cum_sum(reverse=True)), done)
            .with_columns(share_open=groups.over((1 - done / at_risk).cum_prod()))
        )

    columns = [*table.age_columns, CASE_DURATION, *groups.keys]
    return table.aggregate(lambda frames: frames.cases.select(columns), combine)
