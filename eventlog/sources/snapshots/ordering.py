"""The order of a case's snapshots: by timestamp, then sequence, then row number."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from eventlog.io.tables import Table
from eventlog.model.columns import INSTANT

UTC_OFFSET_PATTERN = r"(?i):\d\d([.,]\d+)?\s*([ap]m)?\s*(z|utc|gmt|[+-]\d)|\dz$"
MAX_EXACT_FLOAT = 2**53

case_id, timestamp, sequence, row = map(pl.col, ("case_id", "timestamp", "sequence", "row"))
is_first_in_case = case_id.ne_missing(case_id.shift())
# Positive if the rows run forward in time, negative if they run backward.
time_direction = timestamp.to_physical().diff().sign().sum()


def build_sequence_key(table: Table, column: str) -> pl.Expr:
    """Return the sort key of `column`. Text that spells a number sorts as that number."""
    if table.frame.collect_schema()[column] not in (pl.String, pl.Categorical):
        return pl.col(column)
    text = pl.col(column).cast(pl.String).str.strip_chars()
    separator = r"['\s.,]".replace(table.infer_decimal([column]) or "-", "")
    is_grouped = text.str.contains(rf"^-?\d{{1,3}}({separator}\d{{3}})+([.,]\d+)?$")
    digits = pl.when(is_grouped).then(text.str.replace_all(separator, "")).otherwise(text)
    number = digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    # Long integers can round to the same float, and their digits then decide.
    remainder = pl.when(number.is_null()).then(text).when(number >= MAX_EXACT_FLOAT)
    return pl.struct(number=number, text=remainder.then(digits.str.zfill(64)))


def is_local_time(table: Table, column: str, timestamp_format: str | None) -> pl.Expr:
    """Return whether a value of `column` has no UTC offset of its own."""
    dtype = table.frame.collect_schema()[column]
    if dtype.is_temporal():
        return pl.lit(getattr(dtype, "time_zone", None) is None)
    if timestamp_format:
        return pl.lit(not any(code in timestamp_format for code in ("%z", "%:z", "%s", "%+")))
    return ~pl.col(column).cast(pl.String).str.contains(UTC_OFFSET_PATTERN)


@dataclass(frozen=True)
class SnapshotOrder:
    """Sorts snapshots. A case's order depends only on that case's rows and on these fields.

    Attributes:
        is_newest_first: The table's direction. It applies to cases whose own rows show none.
        time_zone: The zone in which `sequence` resolves the repeated hour of a clock change.
    """

    is_newest_first: bool
    time_zone: str | None

    @classmethod
    def infer(cls, snapshots: Table, time_zone: str | None) -> SnapshotOrder:
        """Infer the table's direction from its first rows: within cases, else across them."""
        sample = snapshots.read_sample(["case_id", "timestamp"]).drop_nulls()
        within_cases = sample.group_by(case_id).agg(time_direction)["timestamp"].sum()
        return cls((within_cases or sample.select(time_direction).item()) < 0, time_zone)

    def sort(self, snapshots: pl.LazyFrame) -> pl.LazyFrame:
        """Return the snapshots with each case's rows adjacent and in order."""
        snapshots = snapshots.drop_nulls(["case_id", "timestamp"])
        if self.time_zone:
            snapshots = _resolve_repeated_hour(snapshots, self.time_zone)
        direction = time_direction.over(case_id, order_by=row)
        is_reversed = direction <= 0 if self.is_newest_first else direction < 0
        tie_breaker = pl.when(is_reversed).then(-row).otherwise(row)
        # Grouping by case is much faster than sorting by a text id.
        grouped_index = pl.col("index").over(case_id, mapping_strategy="explode")
        return (
            snapshots.sort(timestamp, sequence, tie_breaker)
            .with_row_index("index")
            .with_columns(grouped_index)
            .select(pl.exclude("index").gather("index"))
        )


def _resolve_repeated_hour(snapshots: pl.LazyFrame, time_zone: str) -> pl.LazyFrame:
    """Move local times to the second occurrence of a repeated hour, where the clock went back.

    The parser reads them as the first. In `sequence` order, the clock went back at the first row
    that is earlier than the previous row or than `opened`.
    """
    local_time = timestamp.dt.convert_time_zone(time_zone)
    latest = local_time.dt.replace_time_zone(None).dt.replace_time_zone(
        time_zone, ambiguous="latest"
    )
    second_occurrence = pl.col("second_occurrence")
    opened = pl.when(pl.col("opened") <= second_occurrence).then("opened")
    has_gone_back = (timestamp < pl.coalesce(timestamp.shift(), opened)).fill_null(False).cum_max()
    # A sequence that restarts at each timestamp cannot order different timestamps.
    is_counter = sequence.n_unique() == pl.len()
    corrections = (
        snapshots.filter("is_local_time")
        .with_columns(second_occurrence=latest.cast(INSTANT))
        .filter(second_occurrence > timestamp)
        .sort(sequence)
        .filter((has_gone_back & is_counter).over(case_id, local_time.dt.date()))
        .select(row, second_occurrence)
    )
    return (
        snapshots.join(corrections, "row", "left")
        .with_columns(timestamp=pl.coalesce(second_occurrence, timestamp))
        .drop("second_occurrence")
    )
