"""The checks that apply to any log, whatever its source."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta

import polars as pl

from eventlog.frames.cases import (
    attach_case_columns,
    case_index,
    is_first_in_case,
    is_last_in_case,
    join_by_case,
)
from eventlog.frames.log_frames import CHANGES, LogFrames
from eventlog.frames.spans import END_TIME, START_TIME
from eventlog.model.columns import DONE, MIN_TIMESTAMP, START_FLAGS, filter_public, has_flag
from eventlog.model.declarations import Tables

# The row counts at which SE16, SE16N, Redmine's own export and spreadsheets stop.
EXPORT_LIMITS = (200, 500, 65_535, 1_048_575)
MEANINGS = {
    "before_case_start": "An event is earlier than the event that starts its case.",
    "implausible_dates": "An event is dated before 1980 or in the future, probably a placeholder.",
    "closed_without_time": "A case is finished, but no event says when.",
    "clock_change_hours": "A local time lies in an hour of clock change, so may be an hour off.",
    "ends_before_start": "An event ends before it starts, and counts as an instant.",
    "unexplained_values": "No change leads to today's value, so it is dated at the last event.",
    "history_never_changes": "No row changes a tracked attribute. Check its History.",
    "sources_without_cases": "No row of a source belongs to a known case. Check its case key.",
    "cases_without_id": "A row of the case table has no id, or a part of it is missing.",
    "span_never_met": "No event has the activity that starts or ends a case. Check its spelling.",
    "cut_off_tables": "A table has exactly as many rows as an export tool stops at.",
}
EVENT_DETAILS = ("case_id", "activity", "timestamp")
LATEST_EVENTS = "latest events"
MAX_OUTLIER_EVENTS = 1_000
CHANGE_COUNTS = "change counts"
timestamp = pl.col("timestamp")


def find_anomalies(
    time_zones: Sequence[str], max_time: datetime, has_span: bool, frames: LogFrames
) -> dict[str, pl.LazyFrame]:
    """Return the offending rows of each check in one partition.

    `LATEST_EVENTS` holds the candidates for events after the present, which no partition knows.
    """
    events = frames.events
    is_implausible = (timestamp < MIN_TIMESTAMP) | (timestamp > max_time)
    anomalies = {
        "implausible_dates": events.filter(is_implausible).select(EVENT_DETAILS),
        LATEST_EVENTS: events.filter(~is_implausible)
        .select(EVENT_DETAILS)
        .top_k(MAX_OUTLIER_EVENTS, by="timestamp"),
    }
    if has_span:
        anomalies["before_case_start"] = _find_early_events(frames)
        anomalies["closed_without_time"] = frames.cases.filter(
            DONE, pl.col(END_TIME).is_null()
        ).select("case_id")
    if "end_timestamp" in events.collect_schema():
        anomalies["ends_before_start"] = events.filter(pl.col("end_timestamp") < timestamp).select(
            EVENT_DETAILS
        )
    if tracked := filter_public(frames.tracked):
        anomalies["unexplained_values"] = pl.concat(
            _find_unexplained(frames, name) for name in tracked
        )
        counts = (frames[CHANGES + name].select(pl.len(), field=pl.lit(name)) for name in tracked)
        anomalies[CHANGE_COUNTS] = pl.concat(counts)
    if time_zones:
        is_near = pl.any_horizontal(map(_is_near_clock_change, time_zones))
        anomalies["clock_change_hours"] = events.filter(is_near).select(EVENT_DETAILS)
    return anomalies


def _find_early_events(frames: LogFrames) -> pl.LazyFrame:
    events = attach_case_columns(frames.events, frames.cases, [START_TIME])
    start_events = events.filter(has_flag(START_FLAGS), timestamp == pl.col(START_TIME)).filter(
        is_first_in_case
    )
    early = join_by_case(
        events.filter(timestamp < pl.col(START_TIME)),
        start_events.select(case_index, __start_sorting="sorting"),
    )
    # An activity that sorts before the start, such as a requisition, is meant to precede it.
    return early.filter(pl.col("sorting") >= pl.col("__start_sorting")).select(EVENT_DETAILS)


def _find_unexplained(frames: LogFrames, attribute: str) -> pl.LazyFrame:
    last_changes = frames[CHANGES + attribute].filter(is_last_in_case).select(case_index, "new")
    both = join_by_case(last_changes, frames.cases.select(case_index, "case_id", current=attribute))
    return both.filter(pl.col("new").ne_missing(pl.col("current"))).select(
        "case_id", field=pl.lit(attribute)
    )


def _is_near_clock_change(time_zone: str) -> pl.Expr:
    """Return whether an event is in the first of a repeated hour, or just after a skipped one."""

    def get_offset(hours: int) -> pl.Expr:
        shifted = timestamp + timedelta(hours=hours)
        local = shifted.dt.convert_time_zone(time_zone).dt.replace_time_zone(None)
        return local - shifted.dt.replace_time_zone(None)

    return (get_offset(1) < get_offset(0)) | (get_offset(-1) < get_offset(0))


def find_truncated_tables(tables: Tables) -> pl.DataFrame:
    counts = [
        (name, tables[name].head(max(EXPORT_LIMITS) + 1).select(pl.len()).collect().item())
        for name in filter_public(tables)
    ]
    rows = pl.DataFrame(counts, {"table": pl.String, "rows": pl.Int64}, orient="row")
    return rows.filter(pl.col("rows").is_in(EXPORT_LIMITS))
