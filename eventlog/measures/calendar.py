"""Working time. An instant counts if the zone's clock then shows a working hour."""

from __future__ import annotations

import re
import threading
from collections.abc import Container, Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import polars as pl

from eventlog.errors import DeclarationError
from eventlog.model.columns import INSTANT
from eventlog.parsing.expressions import map_elementwise
from eventlog.parsing.times import validate_time_zone

Numbers = npt.NDArray[np.int64]
SECOND = 1_000_000
DAY = 86_400 * SECOND
EPOCH = date(1970, 1, 1)
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
BLOCK_DAYS = 1024
Clock = str | time
Hours = tuple[Clock, Clock] | Sequence[tuple[Clock, Clock]]

# A `holidays` object fills itself in as it is asked, so only one thread may ask.
_LOCK = threading.Lock()


class Timeline(NamedTuple):
    """Stretches of working time in UTC, and how much of it lies before each."""

    first_day: int
    last_day: int
    starts: Numbers
    lengths: Numbers
    before: Numbers

    def worked(self, instants: Numbers) -> Numbers:
        at = pl.Series(self.starts).search_sorted(pl.Series(instants), "right").to_numpy() - 1
        worked: Numbers = np.minimum(instants - self.starts.take(at), self.lengths.take(at))
        worked += self.before.take(at)
        return worked


class Calendar:
    """Working hours in a time zone.

    `hours` is one span, several, or a mapping from weekday (0 or "mon") to either. A span that
    ends before it starts runs past midnight and belongs to the day on which it starts.
    `holidays` is dates, or an object from the `holidays` package.

    >>> office = Calendar("Asia/Tokyo", hours=[("09:00", "12:00"), ("13:00", "18:00")])
    >>> day = pl.DataFrame({"a": ["2026-01-05T00:00Z"], "b": ["2026-01-06T00:00Z"]})
    >>> day = day.select(pl.all().str.to_datetime("%Y-%m-%dT%H:%MZ", time_zone="UTC"))
    >>> day.select(office.between(pl.col("a"), pl.col("b"))).item()
    datetime.timedelta(seconds=28800)
    """

    def __init__(
        self,
        time_zone: str,
        hours: Hours | Mapping[int | str, Hours] = ("09:00", "17:00"),
        weekdays: Iterable[int | str] | None = None,
        holidays: Iterable[date | str] = (),
    ) -> None:
        self.time_zone = validate_time_zone(time_zone)
        if isinstance(hours, Mapping):
            self.week = {_weekday(day): _spans(spans) for day, spans in hours.items()}
        else:
            self.week = dict.fromkeys(range(5 if weekdays is None else 7), _spans(hours))
        if weekdays is not None:
            chosen = {*map(_weekday, weekdays)}
            self.week = {day: spans for day, spans in self.week.items() if day in chosen}
        if not any(self.week.values()):
            raise DeclarationError("The calendar has no working hours on any weekday.")
        holidays = [holidays] if isinstance(holidays, str | date) else holidays
        self.holidays: Container[date] = (
            holidays if hasattr(holidays, "is_working_day") else frozenset(map(_date, holidays))  # type: ignore[assignment]
        )
        self._timeline: Timeline | None = None

    def between(self, start: pl.Expr, end: pl.Expr) -> pl.Expr:
        """The working time from `start` to `end`, two zoned Datetime columns."""

        def measure(pairs: pl.Series) -> pl.Series:
            known = pairs.struct.unnest().with_row_index().drop_nulls()
            lengths = self._working_micros(*(known[side].to_numpy() for side in ("start", "end")))
            empty = pl.Series(dtype=pl.Int64).extend_constant(None, len(pairs))
            return empty.scatter(known["index"], lengths).cast(pl.Duration("us"))

        pairs = pl.struct(start=start.dt.epoch("us"), end=end.dt.epoch("us"))
        return map_elementwise(pairs, measure, pl.Duration("us"))

    def _working_micros(self, start: Numbers, end: Numbers) -> Numbers:
        if not len(start):
            return end - start
        first = int(min(start.min(), end.min())) // DAY
        last = int(max(start.max(), end.max())) // DAY
        # Threads may lay out the same days twice. A lock around Polars' work could deadlock.
        timeline = self._timeline
        if timeline is None or first < timeline.first_day or last > timeline.last_day:
            first = min(first, timeline.first_day) if timeline else first
            last = max(last, timeline.last_day) if timeline else last
            timeline = self._lay_out(first - first % BLOCK_DAYS, last | (BLOCK_DAYS - 1))
            self._timeline = timeline
        return timeline.worked(end) - timeline.worked(start)

    def _lay_out(self, first_day: int, last_day: int) -> Timeline:
        days = np.arange(first_day - 3, last_day + 3)
        # Beyond these years no list of holidays is known, and Python has no dates.
        dated = days[(days > -50_000) & (days < 100_000)].tolist()
        with _LOCK:
            off = [day for day in dated if EPOCH + timedelta(day) in self.holidays]
        working = days[~np.isin(days, off)]
        shifts = [
            working[(working + 3) % 7 == weekday, None] * DAY + np.array(span)
            for weekday, spans in self.week.items()
            for span in spans
        ]
        clock = np.concatenate(shifts)
        clock = clock[np.argsort(clock[:, 0])]
        # Where shifts overlap, the later starts when the earlier ends.
        ends = np.maximum.accumulate(clock[:, 1])
        starts = np.maximum(clock[:, 0], np.concatenate([clock[:1, 0], ends[:-1]]))

        # Between two clock changes, clock time and UTC differ by a constant.
        edges = self._clock_changes(days)
        stretches = [np.array([[edges[0] - DAY, edges[0] - DAY]])]
        for since, until, offset in zip(edges, edges[1:], self._offsets(edges), strict=False):
            rows = slice(
                np.searchsorted(ends, since + offset), np.searchsorted(starts, until + offset)
            )
            stretches.append(
                (np.stack([starts[rows], ends[rows]], axis=1) - offset).clip(since, until)
            )
        utc = np.concatenate(stretches)
        lengths = utc[:, 1] - utc[:, 0]
        return Timeline(
            first_day, last_day, utc[:, 0].copy(), lengths, np.cumsum(lengths) - lengths
        )

    def _offsets(self, instants: Numbers) -> Numbers:
        zoned = pl.Series(instants).cast(INSTANT).dt.convert_time_zone(self.time_zone)
        offsets: Numbers = zoned.dt.replace_time_zone(None).to_physical().to_numpy() - instants
        return offsets

    def _clock_changes(self, days: Numbers) -> Numbers:
        """The first instant, each instant at which the offset changes, and the last."""
        midnights = days * DAY
        offsets = self._offsets(midnights)
        changing = np.flatnonzero(offsets[1:] != offsets[:-1])
        low, high = days[changing] * 86_400, days[changing + 1] * 86_400
        while (high - low > 1).any():
            middle = (low + high) // 2
            same = self._offsets(middle * SECOND) == offsets[changing]
            low, high = np.where(same, middle, low), np.where(same, high, middle)
        return np.concatenate([midnights[:1], high * SECOND, midnights[-1:]])


def _weekday(day: int | str) -> int:
    if isinstance(day, str) and day[:3].lower() in WEEKDAYS:
        return WEEKDAYS.index(day[:3].lower())
    if day not in range(7):
        raise DeclarationError(f"Expected a weekday from 0 (Monday) to 6 or a name, got {day!r}.")
    return int(day)


def _spans(hours: Hours) -> list[tuple[int, int]]:
    given: Sequence[object] = [hours] if hours and isinstance(hours[0], str | time) else hours
    spans = []
    for span in given:
        if not isinstance(span, list | tuple) or len(span) != 2:
            raise DeclarationError(f"Expected hours such as ('09:00', '17:00'), got {hours!r}.")
        start, end = map(_clock, span)
        spans.append((start, end if end > start else end + DAY))
    return spans


def _clock(clock: Clock) -> int:
    found = re.fullmatch(r"(\d\d?):([0-5]\d)(?::([0-5]\d))?", str(clock))
    hour, minute, second = (int(part or 0) for part in found.groups()) if found else (99, 0, 0)
    if (micros := (hour * 3600 + minute * 60 + second) * SECOND) > DAY:
        raise DeclarationError(f"Expected a time of day from '00:00' to '24:00', got {clock!r}.")
    return micros


def _date(day: date | str) -> date:
    try:
        if isinstance(day, date):
            return day.date() if isinstance(day, datetime) else day
        return date.fromisoformat(day)
    except (TypeError, ValueError):
        raise DeclarationError(f"Expected a holiday such as '2026-12-25', got {day!r}.") from None
