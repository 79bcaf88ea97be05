"""Cases opened, closed and open, and the time that they took, by period."""

from __future__ import annotations

from datetime import datetime
from functools import partial

import polars as pl

from eventlog.frames.cases import case_index
from eventlog.frames.intervals import SINCE, UNTIL, since, until
from eventlog.frames.log_frames import LogFrames
from eventlog.log.event_log import EventLog
from eventlog.log.expressions import require_history
from eventlog.log.outcomes import IS_OPENING, USERS, build_open_intervals, is_done
from eventlog.log.outcomes import end as end_time
from eventlog.measures.calendar import Calendar
from eventlog.measures.case_table import (
    CASE_DURATION,
    Boundary,
    MeasureOptions,
    build_case_table,
    duration,
)
from eventlog.measures.durations import build_statistics
from eventlog.measures.group_history import (
    is_first_part,
    is_last_part,
    list_fixed_columns,
    split_by_group,
)
from eventlog.measures.groups import By, Groups
from eventlog.measures.pauses import Pause
from eventlog.measures.periods import Periods
from eventlog.parsing.columns import TimeLike

FLOWS = ("opened", "reopened", "closed", "moved_in", "moved_out")
DONE_COLUMNS = ("done", "median", "p90", "mean_users")


def trend(
    log: EventLog,
    every: str = "1mo",
    by: By = None,
    *,
    start: Boundary = None,
    end: Boundary = None,
    calendar: Calendar | None = None,
    pause: Pause = (),
    as_of: TimeLike | None = None,
) -> pl.LazyFrame:
    """Count the cases opened, closed and open in each period, and summarise those done in it.

    Args:
        log: The event log.
        every: The length of a period: `"1d"`, `"1w"`, `"1mo"`, `"1q"`, `"1y"` or a multiple.
        by: Case columns or expressions to group by. A tracked attribute counts with its value at
            the time: at the start, at the closing or reopening, or at the period's end.
        start: An activity, `el.first(...)` or `el.last(...)`. By default the start of the span.
        end: Likewise for the end. A case is then open until that event, or until it is finished.
        calendar: Count only the working hours of this calendar.
        pause: Statuses in which the clock stops, or `{attribute: values}`.
        as_of: Measure the log as it stood at this time.

    Returns:
        One row per period and group, with columns `period`, `opened`, `reopened`, `closed`, with
        `by` also `moved_in` and `moved_out`, and `open` at the period's end. `done`, `median`,
        `p90` and `mean_users` are over the cases whose end lies in the period.

    Raises:
        DeclarationError: If an argument is invalid, or the log has lost its history.

    Examples:
        >>> el.trend(log, "1y").select("opened", "closed", "open").collect().rows()
        [(31, 23, 13), (225, 189, 77), (131, 126, 104)]
    """
    table = build_case_table(log, MeasureOptions(start, end, by, calendar, pause, None, as_of))
    require_history(table.log.metadata)
    periods, groups = Periods.parse(every, log.time_zone), table.groups
    groups.require_unused(["period", *FLOWS, "open", *DONE_COLUMNS])

    def combine(rows: pl.LazyFrame, present: datetime) -> pl.LazyFrame:
        keys = ["period", *groups.keys]
        totals = (
            rows.group_by(keys)
            .agg(
                pl.col(*FLOWS).sum(),
                done=duration.count(),
                **build_statistics(duration, "median", "p90"),
                mean_users=pl.col(USERS).mean(),
            )
            .cache()
        )
        grid = periods.list_until(present, totals.select("period")).select("period")
        if groups.keys:
            grid = grid.join(totals.select(groups.keys).unique(), how="cross")
        filled = grid.join(totals, keys, "left", nulls_equal=True).with_columns(
            pl.col(*FLOWS, "done").fill_null(0).cast(pl.Int64)
        )
        change = pl.sum_horizontal("opened", "reopened", "moved_in") - pl.sum_horizontal(
            "closed", "moved_out"
        )
        result = groups.sort(filled, before=["period"]).with_columns(
            open=groups.over(change.cum_sum())
        )
        flows = FLOWS if groups.keys else FLOWS[:3]
        return groups.rename_keys(result.select(*keys, *flows, "open", *DONE_COLUMNS))

    return table.aggregate(partial(_list_flows, periods, groups, table.has_custom_end), combine)


def _list_flows(
    periods: Periods, groups: Groups, has_custom_end: bool, frames: LogFrames
) -> pl.LazyFrame:
    """Return the flow counts by period and group, and below them a row for each done case."""
    fixed = list_fixed_columns(frames, groups)
    parts = split_by_group(build_open_intervals(frames, has_custom_end, fixed), frames, groups)

    def changes_group(offset: int) -> pl.Expr:
        return pl.any_horizontal(
            False, *(pl.col(k).ne_missing(pl.col(k).shift(offset)) for k in groups.keys)
        )

    flows = parts.select(
        *groups.keys,
        periods.truncate(since),
        periods.truncate(until),
        opened=is_first_part & pl.col(IS_OPENING),
        reopened=is_first_part & ~pl.col(IS_OPENING),
        moved_in=~is_first_part & changes_group(1),
        closed=is_last_part,
        moved_out=~is_last_part & changes_group(-1),
    ).cache()
    inflows = flows.group_by(*groups.keys, period=SINCE).agg(
        pl.col("opened", "reopened", "moved_in").sum()
    )
    outflows = (
        flows.drop_nulls(UNTIL)
        .group_by(*groups.keys, period=UNTIL)
        .agg(pl.col("closed", "moved_out").sum())
    )
    ends = frames.cases.filter(is_done).select(
        case_index, CASE_DURATION, USERS, *fixed, end_time.alias(SINCE), end_time.alias(UNTIL)
    )
    done = split_by_group(ends, frames, groups).select(
        *groups.keys, CASE_DURATION, USERS, period=periods.truncate(since)
    )
    return pl.concat([inflows, outflows, done], how="diagonal")
