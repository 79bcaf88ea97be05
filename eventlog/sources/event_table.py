"""What flat logs and XES files have in common: a table with one row per event."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from eventlog.model.columns import INSTANT, MIN_TIMESTAMP

ROW = "__line"
"""The row number in the source, from 1."""
ORDER = "__line_order"
"""An integer that orders the rows of a case that have the same timestamp."""
NO_TIMESTAMP = pl.lit(MIN_TIMESTAMP, INSTANT)
"""The timestamp of every event of a source that has none. `ORDER` then orders the events."""


@dataclass(frozen=True)
class EventColumns:
    """The names of the columns that have a role."""

    case: tuple[str, ...]
    activity: str
    timestamp: str
    user: str | None = None
    end_timestamp: str | None = None
    transition: str | None = None
    instance: str | None = None

    def select_findings(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Return the columns of `rows` that an audit finding shows."""
        case_id = pl.concat_str(self.case, separator="_") if self.case[1:] else pl.col(self.case)
        return rows.select(
            case_id=case_id,
            activity=pl.col(self.activity).cast(pl.String),
            timestamp=self.timestamp,
            row=ROW,
        )


def add_source_prefix(name: str, used_names: Collection[str]) -> str:
    """Prefix `name` with `source_` until it is not in `used_names`."""
    name = f"source_{name}"
    return add_source_prefix(name, used_names) if name in used_names else name
