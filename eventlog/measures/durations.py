"""Durations, in elapsed or in working time, and their statistics."""

import polars as pl

from eventlog.errors import DeclarationError
from eventlog.measures.calendar import Calendar
from eventlog.model.columns import DURATION
from eventlog.model.metadata import LogMetadata


def validate_calendar(calendar: object) -> Calendar | None:
    if calendar is None or isinstance(calendar, Calendar):
        return calendar
    raise DeclarationError(
        f"calendar=: expected an el.Calendar, as in el.Calendar('UTC'), got {calendar!r:.60}."
    )


def build_duration(start: pl.Expr, end: pl.Expr, calendar: Calendar | None) -> pl.Expr:
    """Return the time from `start` to `end`, in working time if there is a `calendar`."""
    calendar = validate_calendar(calendar)
    return end - start if calendar is None else calendar.between(start, end)


def mask_untimed(duration: pl.Expr, metadata: LogMetadata) -> pl.Expr:
    """Return `duration`, or null for a log whose timestamps only encode an order."""
    return duration if metadata.has_timestamps else pl.when(False).then(duration)


def to_duration(microseconds: pl.Expr) -> pl.Expr:
    return microseconds.round().cast(pl.Int64).cast(DURATION)


def build_statistics(durations: pl.Expr, *names: str) -> dict[str, pl.Expr]:
    """Return these of the aggregations `mean`, `median` and `p90`, by default all."""
    values = durations.to_physical()
    statistics = {
        "mean": values.mean(),
        "median": values.median(),
        "p90": values.quantile(0.9, "linear"),
    }
    return {name: to_duration(statistics[name]) for name in names or statistics}
