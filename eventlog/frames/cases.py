"""Operations on frames that are sorted by `CASE_INDEX`."""

from __future__ import annotations

from collections.abc import Collection
from typing import Literal

import polars as pl

from eventlog.model.columns import CASE_INDEX

case_index = pl.col(CASE_INDEX)
is_first_in_case = case_index.ne_missing(case_index.shift())
is_last_in_case = case_index.ne_missing(case_index.shift(-1))


def join_by_case(
    left: pl.LazyFrame, right: pl.LazyFrame, how: Literal["left", "inner"] = "left"
) -> pl.LazyFrame:
    """Join two sorted frames. The flags make Polars merge them, which is ten times as fast."""
    joined = left.set_sorted(CASE_INDEX).join(
        right.set_sorted(CASE_INDEX), CASE_INDEX, how, maintain_order="left_right"
    )
    return joined.set_sorted(CASE_INDEX)


def attach_case_columns(
    rows: pl.LazyFrame, cases: pl.LazyFrame, columns: Collection[str]
) -> pl.LazyFrame:
    """Add `columns` of `cases` to each row of `rows`."""
    if not columns:
        return rows
    return join_by_case(rows, cases.select(case_index, *dict.fromkeys(columns)))


def aggregate_by_case(rows: pl.LazyFrame, *exprs: pl.Expr, **named: pl.Expr) -> pl.LazyFrame:
    """Return one row for each case that has rows, in order."""
    groups = rows.set_sorted(CASE_INDEX).group_by(CASE_INDEX, maintain_order=True)
    return groups.agg(*exprs, **named)


def get_completion_time(event_columns: Collection[str]) -> pl.Expr:
    """Return the time at which an event is complete: its end, if events have a duration."""
    if "end_timestamp" in event_columns:
        return pl.max_horizontal("timestamp", "end_timestamp")
    return pl.col("timestamp")
