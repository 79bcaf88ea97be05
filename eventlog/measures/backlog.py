"""The cases that were open at each period's end, and their age."""

from __future__ import annotations

from datetime import datetime
from functools import partial

import polars as pl

from eventlog.frames.intervals import SINCE, since, until
from eventlog.frames.log_frames import CASES, LogFrames
from eventlog.frames.relational import sort_rows
from eventlog.frames.spans import START_TIME
from eventlog.log.event_log import EventLog, require_log
from eventlog.log.expressions import require_history
from eventlog.log.outcomes import build_open_intervals, start
from eventlog.measures.calendar import Calendar
from eventlog.measures.case_table import MeasureOptions, build_case_table
from eventlog.measures.durations import build_duration, build_statistics
from eventlog.measures.group_history import list_fixed_columns, split_by_group
from eventlog.measures.groups import By, Groups
from eventlog.measures.periods import Periods
from eventlog.parsing.columns import TimeLike

group, bucket, period_index = pl.col("group"), pl.col("bucket"), pl.col("period_index")
first_period, end_period, count = pl.col("first_period"), pl.col("end_period"), pl.col("count")


def backlog(
    log: EventLog,
    every: str = "1w",
    by: By = "status",
    *,
    calendar: Calendar | None = None,
    as_of: TimeLike | None = None,
) -> pl.LazyFrame:
    """Count the cases that were open at the end of each period.

    Args:
        log: The event log.
        every: The length of a period: `"1d"`, `"1w"`, `"1mo"`, `"1q"`, `"1y"` or a multiple.
        by: Case columns or expressions to group by. A tracked attribute counts with its value at
            the period's end. A log without a `status` is one group.
        calendar: Count only the working hours of this calendar.
        as_of: Measure the log as it stood at this time.

    Returns:
        One row per period and group that has cases, with columns `period`, the groups, `cases` and
        `median_age`. Without groups there is a row for every period.

    Raises:
        DeclarationError: If an argument is invalid, or the log has lost its history.

    Examples:
        >>> el.backlog(log, "1y", by=None).collect()["cases"].to_list()
        [13, 77, 104]
    """
    require_history(require_log(log).metadata)
    if isinstance(by, str) and by == "status":
        if by in log.schemas[CASES]:
            log.require_tracked(by)
        else:
            by = None
    table = build_case_table(log, MeasureOptions(by=by, calendar=calendar, as_of=as_of))
    periods, groups = Periods.parse(every, log.time_zone), table.groups
    groups.require_unused(["period", "cases", "median_age"])

    def combine(intervals: pl.LazyFrame, present: datetime) -> pl.LazyFrame:
        listed = (
            periods.list_until(present, intervals.select(SINCE))
            .with_row_index("period_index")
            .collect()
        )
        keys, days = groups.keys or ["__all"], pl.lit(listed["period"])
        intervals = intervals.with_columns(__all=0)
        labels = intervals.select(keys).unique().with_row_index("group").collect().lazy()
        indexed = intervals.join(labels, keys, nulls_equal=True).select(
            group,
            start,
            first_period=days.search_sorted(since),
            end_period=pl.when(until.is_null())
            .then(listed.height)
            .otherwise(days.search_sorted(until)),
        )
        middle = _find_middle_cases(indexed.filter(first_period < end_period).collect())
        age = build_duration(start, pl.col("period_end"), table.calendar)
        result = (
            middle.join(listed.lazy(), "period_index")
            .with_columns(age=age)
            .group_by("period", group)
            .agg(pl.col("cases").first(), median_age=build_statistics(pl.col("age"))["mean"])
        )
        if groups.keys:
            result = result.join(labels, "group")
        else:
            result = (
                listed.lazy()
                .join(result, "period", "left")
                .with_columns(pl.col("cases").fill_null(0))
            )
        ordered = groups.sort(result, before=["period"])
        return groups.rename_keys(ordered.select("period", *groups.keys, "cases", "median_age"))

    return table.aggregate(partial(_list_open_periods, periods, groups), combine)


def _list_open_periods(periods: Periods, groups: Groups, frames: LogFrames) -> pl.LazyFrame:
    """Return the intervals, as periods, that include the end of a period."""
    intervals = build_open_intervals(frames, columns=list_fixed_columns(frames, groups))
    parts = split_by_group(intervals, frames, groups).select(
        START_TIME, periods.truncate(since), periods.truncate(until), *groups.keys
    )
    # The earliest interval sets the first period.
    return parts.filter(since.ne_missing(until) | (pl.row_index() == start.arg_min()))


def _find_middle_cases(intervals: pl.DataFrame) -> pl.LazyFrame:
    """Return for each `group` and `period_index` its `cases`, and the middle one or two starts.

    An interval is open from `first_period` to just before `end_period`. Listing each period's cases
    would cost cases times periods. So a group's intervals are split into buckets by their start,
    running counts find the bucket that holds a period's median, and only that one is listed.
    """
    bucket_size = pl.len().over(group).sqrt().ceil().cast(pl.UInt32)
    starts_bucket = pl.int_range(pl.len()).over(group) % bucket_size == 0
    bucketed = (
        sort_rows(intervals, ["group", START_TIME])
        .with_columns(bucket=starts_bucket.cum_sum())
        .lazy()
    )
    changes = pl.concat(
        bucketed.select(
            group, bucket, period_index=index.cast(pl.UInt32), count=pl.lit(change, pl.Int64)
        )
        for index, change in ((first_period, 1), (end_period, -1))
    )
    # A bucket's changes add up to zero, so one running sum serves all buckets.
    counts = (
        changes.group_by(bucket, period_index)
        .agg(group.first(), count.sum())
        .sort(bucket, period_index)
        .select(
            group,
            bucket,
            count.cum_sum(),
            period_index=pl.int_ranges(period_index, period_index.shift(-1), dtype=pl.UInt32),
        )
        .filter(count > 0)
        .explode("period_index")
    )
    cases, earlier_count = pl.col("cases"), pl.col("earlier_count")
    low, high = (cases - 1) // 2, cases // 2
    middle_buckets = counts.with_columns(
        cases=count.sum().over(group, period_index),
        earlier_count=(count.cum_sum() - count).over(group, period_index),
    ).filter(earlier_count <= high, earlier_count + count > low)
    listed = middle_buckets.join(bucketed.drop("group"), "bucket", maintain_order="right").filter(
        first_period <= period_index, period_index < end_period
    )
    rank = earlier_count + pl.int_range(pl.len()).over(bucket, period_index)
    return listed.filter((rank == low) | (rank == high)).select(group, period_index, cases, start)
