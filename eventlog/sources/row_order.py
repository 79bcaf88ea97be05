"""What the row order of a flat log or an XES file says about the order of its events."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date, timedelta
from functools import cache

import polars as pl

from eventlog.io.headers import SAMPLE_ROWS
from eventlog.model.columns import INSTANT
from eventlog.sources.event_table import ORDER, ROW, EventColumns

MIN_BACKWARD_STEPS = 2
"""A single step back in time may be one row that was appended late."""


def is_newest_first(rows: pl.LazyFrame, columns: EventColumns, time_zone: str | None) -> bool:
    """Return whether every case in the first rows runs backward in time."""
    sample = _read_sample(rows, columns, time_zone)
    steps = sample.select(pl.col("time").diff().over("case")).to_series()
    return not (steps > 0).any() and (steps < 0).sum() >= MIN_BACKWARD_STEPS


def resolve_repeated_hour(
    rows: pl.LazyFrame,
    columns: EventColumns,
    time_zone: str | None,
    is_local: Mapping[str, pl.Expr],
    parsed: Mapping[str, pl.Expr],
    sequence: pl.Expr | None = None,
) -> pl.LazyFrame:
    """Parse the times, and move those that the order puts in the second of two equal hours.

    The parser reads a local time in a repeated hour as its first occurrence. If `time_zone` has
    such hours, this reads the time columns now.

    Args:
        rows: The unparsed rows, with `ROW` and `ORDER`.
        columns: The roles of their columns.
        time_zone: The zone of local times.
        is_local: For each time column, whether its unparsed value has no UTC offset.
        parsed: For each time column, its value as an instant.
        sequence: A sort key that replaces `ORDER`.
    """
    typed_rows = rows.with_columns(parsed.values())
    if not time_zone or not _list_clock_change_days(time_zone):
        return typed_rows
    start, end = columns.timestamp, columns.end_timestamp or columns.timestamp
    candidates = (
        rows.select(
            ROW,
            order=pl.col(ORDER) if sequence is None else sequence,
            case=pl.struct(columns.case),
            start=parsed[start],
            end=parsed[end],
            start_is_local=is_local[start],
            end_is_local=is_local[end],
        )
        .filter(pl.any_horizontal(_is_near_clock_change(pl.col("start", "end"), time_zone)))
        .with_columns(_get_second_occurrence(name, time_zone) for name in ("start", "end"))
        .drop("start_is_local", "end_is_local")
        .collect()
    )
    if candidates.is_empty():
        return typed_rows
    scopes = [["case"]] if sequence is not None else _infer_scopes(typed_rows, columns, time_zone)
    corrections = _correct_times(candidates, scopes, time_zone)
    return typed_rows.with_columns(
        pl.col(ROW)
        .replace_strict(corrections[ROW], corrections[role], default=pl.col(name))
        .alias(name)
        for name, role in {end: "end", start: "start"}.items()
    )


def _correct_times(
    candidates: pl.DataFrame, scopes: list[list[str]], time_zone: str
) -> pl.DataFrame:
    """Return `ROW`, `start` and `end`, by the first of `scopes` whose rows are then in order."""
    start, end = pl.col("start"), pl.col("end")
    day = start.dt.convert_time_zone(time_zone).dt.date()
    has_gone_back = (start < start.shift()).fill_null(False).cum_max()
    corrected = pl.when(has_gone_back).then("start_second").otherwise(start)
    # A sequence that restarts at each timestamp cannot order different timestamps.
    is_in_order = (corrected >= corrected.shift()).all() & pl.col("order").is_unique().all()
    ambiguous = candidates.drop_nulls("start_second").sort("order", ROW)
    by_scope = [pl.when(is_in_order).then(corrected).over(*scope, day) for scope in scopes]
    starts = ambiguous.select(ROW, start=pl.coalesce(*by_scope, start))
    return candidates.update(starts, on=ROW).select(
        ROW,
        start,
        end=pl.when(end < start, pl.col("end_second") >= start).then("end_second").otherwise(end),
    )


def _infer_scopes(rows: pl.LazyFrame, columns: EventColumns, time_zone: str) -> list[list[str]]:
    """Return the groupings within which the first rows are chronological: none, and the case."""
    sample = _read_sample(rows, columns, time_zone).sort(ORDER)
    step, case = pl.col("time").diff(), pl.col("case")
    # In a table sorted by case, the order of two cases says nothing about their times.
    are_cases_interleaved = case.rle_id().n_unique() > case.n_unique()
    is_sorted, are_cases_sorted = sample.select(
        is_sorted=(step >= 0).all() & are_cases_interleaved,
        are_cases_sorted=(step.over(case) >= 0).all(),
    ).row(0)
    return [[], ["case"]] if is_sorted else [["case"]] if are_cases_sorted else []


def _read_sample(rows: pl.LazyFrame, columns: EventColumns, time_zone: str | None) -> pl.DataFrame:
    """Return `ORDER`, `case` and `time` of the first rows, without those of a repeated hour."""
    sample = rows.head(SAMPLE_ROWS).drop_nulls([*columns.case, columns.timestamp])
    sample = sample.select(ORDER, case=pl.struct(columns.case), time=columns.timestamp)
    if time_zone and _list_clock_change_days(time_zone):
        second = _get_second_occurrence("time", time_zone)
        sample = sample.with_columns(time_is_local=True).filter(second.is_null())
    return sample.select(ORDER, "case", pl.col("time").to_physical()).collect(engine="in-memory")


def _get_second_occurrence(name: str, time_zone: str) -> pl.Expr:
    """Return the later instant that has the same local time as the column `name`, if any."""
    local_time = pl.col(name).dt.convert_time_zone(time_zone).dt.replace_time_zone(None)
    latest = local_time.dt.replace_time_zone(time_zone, ambiguous="latest").cast(INSTANT)
    return pl.when(f"{name}_is_local", latest > pl.col(name)).then(latest).alias(f"{name}_second")


def _is_near_clock_change(time: pl.Expr, time_zone: str) -> pl.Expr:
    # Converting every row to local time would take longer than reading it.
    return time.dt.date().is_in(_list_clock_change_days(time_zone))


@cache
def _list_clock_change_days(time_zone: str) -> list[date]:
    """Return the UTC dates on which the clocks of `time_zone` go back, and the dates before."""
    if time_zone == "UTC":
        return []
    midnights = pl.date_range(date(1970, 1, 1), date(2100, 1, 1), eager=True).cast(INSTANT)
    local_times = midnights.dt.convert_time_zone(time_zone).dt.replace_time_zone(None)
    goes_back = (local_times.shift(-1) - local_times) < timedelta(days=1)
    return midnights.filter(goes_back | goes_back.shift(-1)).dt.date().to_list()


def find_dates_without_time(
    rows: pl.LazyFrame, columns: EventColumns, time_zone: str
) -> pl.LazyFrame:
    """Return the rows at midnight that follow a later row of the same case and day."""
    local_time = pl.col(columns.timestamp).dt.convert_time_zone(time_zone)
    latest_so_far = local_time.cum_max().over(*columns.case, local_time.dt.date(), order_by=ORDER)
    is_midnight = local_time.dt.time().to_physical() == 0
    return columns.select_findings(rows.filter(is_midnight & (latest_so_far > local_time)))


def find_tied_rows(rows: pl.LazyFrame, columns: EventColumns) -> pl.LazyFrame:
    """Return the rows that share their case and timestamp with another."""
    key = [*columns.case, columns.timestamp]
    return columns.select_findings(rows.drop_nulls(key).filter(pl.len().over(key) > 1))
