"""The group that a case belonged to at each time, where `by=` reads tracked attributes."""

from __future__ import annotations

import polars as pl

from eventlog.frames.intervals import VALUE, since, split_intervals, until
from eventlog.frames.log_frames import LogFrames
from eventlog.measures.groups import Groups

INTERVAL_INDEX = "__interval_index"
interval_index = pl.col(INTERVAL_INDEX)
is_first_part = interval_index.ne_missing(interval_index.shift())
is_last_part = interval_index.ne_missing(interval_index.shift(-1))


def list_fixed_columns(frames: LogFrames, groups: Groups) -> list[str]:
    """Return the case columns that the groups read and that have no history."""
    return [name for name in groups.columns if name not in frames.tracked]


def split_by_group(intervals: pl.LazyFrame, frames: LogFrames, groups: Groups) -> pl.LazyFrame:
    """Split `intervals` where the groups' attributes change, and add the group keys.

    `intervals` must have the `list_fixed_columns`. Its parts share an `INTERVAL_INDEX`.
    """
    parts = intervals.with_row_index(INTERVAL_INDEX)
    for name in (name for name in groups.columns if name in frames.tracked):
        parts = split_intervals(parts, frames.get_intervals(name).rename({VALUE: name}))
        # Of several values at one instant, only the last was ever in effect.
        parts = parts.filter(since.ne_missing(until) | is_last_part)
    return parts.with_columns(groups.exprs)
