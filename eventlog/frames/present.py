"""The present of a log: its latest timestamp that is no placeholder and no isolated outlier."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timedelta

import polars as pl

from eventlog.model.columns import INSTANT, MAX_TIMESTAMP, MIN_TIMESTAMP

LATEST_TIMES = "latest times"
"""The name of the side output that holds a partition's `select_latest_times`."""
SAMPLE_SIZE = 1_000
MIN_OUTLIER_GAP = timedelta(days=180)
OUTLIER_GAP_FACTOR = 10
"""An outlier's gap is this many times as long as any between the timestamps before it."""
ROWS_PER_OUTLIER = 20


def select_latest_times(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Return the `SAMPLE_SIZE` latest timestamps. Those of all partitions settle the present."""
    latest = []
    for column in columns:
        # Rows are mostly in time order, so the last ones give a bound that leaves few to search.
        tail = column.tail(2 * SAMPLE_SIZE)
        tail = tail.filter(tail < MAX_TIMESTAMP)
        candidates = column.filter(column >= tail.min()) if len(tail) >= SAMPLE_SIZE else column
        latest.append(candidates.filter(candidates < MAX_TIMESTAMP).top_k(SAMPLE_SIZE))
    return pl.concat([pl.Series(dtype=INSTANT), *latest]).to_frame("timestamp")


def find_present(latest_times: pl.Series) -> datetime | None:
    """Return the latest timestamp, ignoring a few that follow an unusually long gap.

    A mistyped year would otherwise age every running case by years.
    """
    time = pl.col("timestamp")
    times = latest_times.top_k(SAMPLE_SIZE).sort().to_frame("timestamp")
    if (plausible := times.filter(time >= MIN_TIMESTAMP)).height:
        times = plausible
    gap, earlier_count = time.diff(), pl.row_index()
    starts_outliers = (
        (gap > MIN_OUTLIER_GAP)
        & (gap > gap.cum_max().shift() * OUTLIER_GAP_FACTOR)
        & (earlier_count >= (pl.len() - earlier_count) * ROWS_PER_OUTLIER)
    )
    regular = times.filter(~starts_outliers.fill_null(False).cum_max())
    present: datetime | None = regular.select(time.max()).item()
    return present
