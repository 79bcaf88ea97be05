"""How long a case takes, and how many people it involves."""

from __future__ import annotations

from datetime import datetime

import polars as pl

from eventlog.log.event_log import EventLog
from eventlog.log.outcomes import STATES, USERS, state
from eventlog.measures.calendar import Calendar
from eventlog.measures.case_table import (
    CASE_DURATION,
    THROUGHPUT_COLUMNS,
    Boundary,
    MeasureOptions,
    build_case_table,
    duration,
)
from eventlog.measures.durations import build_statistics
from eventlog.measures.groups import By
from eventlog.measures.kaplan_meier import estimate_quantiles, sort_observations
from eventlog.measures.pauses import Pause
from eventlog.parsing.columns import TimeLike


def throughput(
    log: EventLog,
    start: Boundary = None,
    end: Boundary = None,
    *,
    calendar: Calendar | None = None,
    pause: Pause = (),
    statuses: EventLog | None = None,
    as_of: TimeLike | None = None,
) -> pl.LazyFrame:
    """Compute each case's duration, and the number of users involved in it.

    Args:
        log: The event log.
        start: An activity, `el.first(...)` or `el.last(...)`. By default the start of the span.
        end: Likewise for the end. A bare activity name means its last occurrence.
        calendar: Count only the working hours of this calendar.
        pause: Statuses in which the clock stops, or `{attribute: values}`.
        statuses: For `pause` on a log without a history: a log whose events start statuses.
        as_of: Measure the log as it stood at this time.

    Returns:
        One row per case, with columns `case_id`, `start`, `end`, `duration`, `users` and `state`.
        With `as_of`, or on a log from `log.as_of`, running cases also have an `age`.

    Raises:
        DeclarationError: If an activity or a status is unknown, or `pause` lacks a history.

    Examples:
        >>> el.throughput(log).select("case_id", "users", "state").collect().row(0)
        (1, 2, 'done')
    """
    table = build_case_table(
        log, MeasureOptions(start, end, None, calendar, pause, statuses, as_of)
    )
    metadata = table.log.metadata
    age = {"age": table.build_age(metadata.present)} if metadata.is_rewound else {}
    return table.apply(lambda frames: frames.cases.select("case_id", **THROUGHPUT_COLUMNS, **age))


def summarize(
    log: EventLog,
    start: Boundary = None,
    end: Boundary = None,
    *,
    by: By = None,
    calendar: Calendar | None = None,
    pause: Pause = (),
    statuses: EventLog | None = None,
    as_of: TimeLike | None = None,
) -> pl.LazyFrame:
    """Count the cases by state, and summarise the durations and users of those that are done.

    Args:
        log: The event log.
        start: An activity, `el.first(...)` or `el.last(...)`. By default the start of the span.
        end: Likewise for the end. A bare activity name means its last occurrence.
        by: Case columns or expressions to group by.
        calendar: Count only the working hours of this calendar.
        pause: Statuses in which the clock stops, or `{attribute: values}`.
        statuses: For `pause` on a log without a history: a log whose events start statuses.
        as_of: Measure the log as it stood at this time.

    Returns:
        One row per group, with `cases` and a count for each state. Over the done cases it has
        `mean`, `median`, `p90`, `mean_users` and `median_users`. `median_all` and `p90_all` are
        Kaplan-Meier estimates that include the running cases. With `as_of` it has `median_age`.

    Raises:
        DeclarationError: If a column, activity or status is unknown, or `pause` lacks a history.

    Examples:
        >>> el.summarize(log).select("done", "running", "median_users").collect().row(0)
        (283, 104, 3.0)
    """
    table = build_case_table(log, MeasureOptions(start, end, by, calendar, pause, statuses, as_of))
    groups, age = table.groups, pl.col("__age")
    statistics = {
        "cases": pl.len(),
        **{name: (state == name).sum() for name in STATES},
        **build_statistics(duration),
        "mean_users": pl.col(USERS).mean(),
        "median_users": pl.col(USERS).median(),
    }
    estimates = {"median_all": 0.5, "p90_all": 0.9}
    ages = {"median_age": build_statistics(age)["median"]} if table.log.metadata.is_rewound else {}
    groups.require_unused([*statistics, *estimates, *ages])

    def combine(cases: pl.LazyFrame, present: datetime) -> pl.LazyFrame:
        cases = cases.with_columns(__age=table.build_age(present))
        aggregations = {**statistics, **ages, "__observations": sort_observations(duration, age)}
        summary = (
            cases.group_by(groups.keys).agg(**aggregations)
            if groups.keys
            else cases.select(**aggregations)
        )
        quantiles = estimate_quantiles(pl.col("__observations"), estimates)
        return groups.rename_keys(
            groups.sort(summary.select(*groups.keys, *statistics, *quantiles, *ages))
        )

    columns = [*table.age_columns, CASE_DURATION, USERS, *groups.keys]
    return table.aggregate(lambda frames: frames.cases.select(columns), combine)
