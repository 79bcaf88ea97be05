"""Days, weeks, months, quarters and years in a log's time zone, each named by its first day."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from eventlog.errors import DeclarationError
from eventlog.model.columns import INSTANT
from eventlog.parsing.columns import ColumnParser

PERIOD_NAMES = {"day": "1d", "week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}


@dataclass(frozen=True)
class Periods:
    every: str
    time_zone: str

    @classmethod
    def parse(cls, every: object, time_zone: str) -> Periods:
        length = PERIOD_NAMES.get(str(every).lower(), str(every))
        if not re.fullmatch(r"[1-9]\d{0,2}(d|w|mo|q|y)", length):
            raise DeclarationError(
                f"every=: expected '1d', '1w', '1mo', '1q', '1y' or a multiple, got {every!r:.60}."
            )
        return cls(length, time_zone)

    def truncate(self, time: pl.Expr) -> pl.Expr:
        """Return the period that contains `time`."""
        return time.dt.convert_time_zone(self.time_zone).dt.date().dt.truncate(self.every)

    def get_end(self, period: pl.Expr) -> pl.Expr:
        """Return the first instant after `period`."""
        parser = ColumnParser("A period", self.time_zone)
        return parser.build_expression(period.dt.offset_by(self.every), pl.Date(), INSTANT)

    def list_until(self, present: datetime, periods: pl.LazyFrame) -> pl.LazyFrame:
        """Return each `period` from the earliest of `periods` to the present, and `period_end`."""
        now = pl.lit(present, INSTANT)
        days = pl.date_ranges(pl.first().min(), self.truncate(now), self.every)
        listed = periods.select(period=days).explode("period").drop_nulls()
        return listed.with_columns(
            period_end=pl.min_horizontal(self.get_end(pl.col("period")), now)
        )
