"""Time intervals per case: those in which an attribute had a value, and their intersections.

A frame of intervals is sorted by case and `SINCE`, and one case's intervals do not overlap. A null
`UNTIL` means that the interval has not ended.
"""

from __future__ import annotations

import polars as pl

from eventlog.frames.cases import case_index, is_first_in_case, is_last_in_case, join_by_case
from eventlog.model.columns import CASE_INDEX, INSTANT

SINCE, UNTIL, VALUE = "__since", "__until", "__value"
since, until, value = pl.col(SINCE), pl.col(UNTIL), pl.col(VALUE)

# The case columns of a log that has a history.
HISTORY_START = "__history_start"
LAST_ROW_TIME = "__last_row_time"
"""The time of the case's last source row, whether or not that gave an event."""
TRACKS_DONE = "__tracks_done"
"""Whether the history says when the case was done. In a merged log this differs by system."""
HISTORY_SCHEMA = pl.Schema(
    {HISTORY_START: INSTANT, LAST_ROW_TIME: INSTANT, TRACKS_DONE: pl.Boolean()}
)

INITIAL, CHANGED, CURRENT = 0, 1, 2
OTHER_SINCE, OTHER_UNTIL = "__other_since", "__other_until"
other_since, other_until = pl.col(OTHER_SINCE), pl.col(OTHER_UNTIL)


def build_intervals(cases: pl.LazyFrame, changes: pl.LazyFrame, attribute: str) -> pl.LazyFrame:
    """Return `CASE_INDEX`, `case_id`, `VALUE`, `SINCE` and `UNTIL` for each value of `attribute`.

    The first interval has the first change's old value. The last has the current value, even if no
    change leads to it.
    """
    rows = join_by_case(
        cases.select(case_index, "case_id", HISTORY_START, LAST_ROW_TIME, current=attribute),
        changes.select(case_index, "at", "old", "new"),
    )
    changed_at, current, kind = pl.col("at"), pl.col("current"), pl.col("kind")
    is_unexplained = is_last_in_case & pl.col("new").ne_missing(current)
    first_kind = pl.when(is_first_in_case).then(INITIAL).otherwise(CHANGED)
    last_kind = (
        pl.when(changed_at.is_null())
        .then(INITIAL)
        .when(is_unexplained)
        .then(CURRENT)
        .otherwise(CHANGED)
    )
    interval_value = (
        pl.when(kind == CHANGED)
        .then("new")
        .when(kind == INITIAL, changed_at.is_not_null())
        .then("old")
        .otherwise(current)
    )
    start = pl.max_horizontal(
        HISTORY_START,
        pl.when(kind != INITIAL).then(changed_at),
        pl.when(kind == CURRENT).then(LAST_ROW_TIME),
    )
    return (
        rows.with_columns(kind=pl.int_ranges(first_kind, last_kind + 1, dtype=pl.Int8))
        .explode("kind")
        .select(case_index, "case_id", interval_value.alias(VALUE), start.alias(SINCE))
        .filter(is_first_in_case | value.ne_missing(value.shift()))
        .with_columns(pl.when(~is_last_in_case).then(since.shift(-1)).alias(UNTIL))
    )


def get_values_at(intervals: pl.LazyFrame, time: pl.Expr, name: str) -> pl.LazyFrame:
    """Return each case's value at `time`, as the column `name`. Before its start, the first."""
    started = intervals.filter(is_first_in_case | (since <= time))
    return started.filter(is_last_in_case).select(case_index, value.alias(name))


def intersect_intervals(intervals: pl.LazyFrame, others: pl.LazyFrame) -> pl.LazyFrame:
    """Return the parts of `others` that lie within `intervals`, with the columns of both.

    An empty interval of `others` is kept if one of `intervals` contains its time.
    """
    has_length = pl.max_horizontal(since, other_since) < pl.min_horizontal(until, other_until)
    is_instant = (other_since == other_until) & (other_since < until).fill_null(True)
    return _clip(_join_touching(intervals, others).filter(has_length.fill_null(True) | is_instant))


def split_intervals(intervals: pl.LazyFrame, history: pl.LazyFrame) -> pl.LazyFrame:
    """Split `intervals` where `history` changes, and add its columns.

    An interval's first part has the value at its start, and its last the value at its end. So a
    change at the very end gives an empty last part.
    """
    # A history applies to all of a case's time, also before its first interval.
    history = history.with_columns(pl.when(~is_first_in_case).then(since))
    return _clip(_join_touching(intervals, history).filter((other_until > since).fill_null(True)))


def _join_touching(intervals: pl.LazyFrame, others: pl.LazyFrame) -> pl.LazyFrame:
    """Pair each interval with those of `others` that overlap or touch it, in linear time."""

    def pack_key(time: pl.Expr, if_null: int) -> pl.Expr:
        # An as-of join on one key is twenty times as fast as one with `by`.
        micros = time.to_physical().fill_null(if_null).cast(pl.Int128)
        return case_index.cast(pl.Int128) * 2**64 + micros

    keys = {"__start_key": pack_key(since, -(2**63)), "__end_key": pack_key(until, 2**63 - 1)}
    others = others.drop("case_id", strict=False).with_row_index("__other").cache()
    bounds = others.select("__other", **keys)
    first, last = pl.col("__first_other"), pl.col("__last_other")
    ranges = (
        intervals.with_columns(**keys)
        .join_asof(
            bounds.select(__start_key="__end_key", __first_other="__other"),
            on="__start_key",
            strategy="forward",
            check_sortedness=False,
        )
        .join_asof(
            bounds.select(__end_key="__start_key", __last_other="__other"),
            on="__end_key",
            check_sortedness=False,
        )
        .filter(first <= last)
    )
    pairs = ranges.with_columns(__other=pl.int_ranges(first, last + 1, dtype=pl.UInt32))
    pairs = pairs.drop(*keys, "__first_other", "__last_other").explode("__other").cache()
    renamed = others.drop(CASE_INDEX, "__other").rename({SINCE: OTHER_SINCE, UNTIL: OTHER_UNTIL})
    gathered = renamed.gather(pairs.select("__other"))
    return pl.concat([pairs.drop("__other"), gathered], how="horizontal")


def _clip(pairs: pl.LazyFrame) -> pl.LazyFrame:
    clipped = pairs.with_columns(
        pl.max_horizontal(since, other_since), pl.min_horizontal(until, other_until)
    )
    return clipped.drop(OTHER_SINCE, OTHER_UNTIL)
