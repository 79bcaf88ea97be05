"""Convert the command's options to the arguments of the measures."""

from __future__ import annotations

import argparse
import re
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

import eventlog as el
from eventlog.io.files import read_text
from eventlog.measures.periods import Periods
from eventlog.model.columns import INSTANT
from eventlog.model.declarations import Occurrence
from eventlog.parsing.columns import ColumnParser, infer_day_first, parse_instant

Arguments = argparse.Namespace
TWELVE_HOUR_RANGE_PATTERN = r"([6-9]|0[6-9]|1[0-2]):\d\d-[1-7]:\d\d"
MAX_PATH_LENGTH = 255


def parse_measure_options(arguments: Arguments) -> dict[str, Any]:
    """Return the keyword arguments that all measures of duration take."""
    return {
        "start": parse_start(arguments),
        "end": parse_end(arguments),
        "by": arguments.by,
        "calendar": parse_calendar(arguments),
        "pause": arguments.pause,
    }


def parse_start(arguments: Arguments) -> Occurrence | None:
    return Occurrence(pick=arguments.start_at, names=arguments.start) if arguments.start else None


def parse_end(arguments: Arguments) -> Occurrence | None:
    if arguments.first_response:
        if arguments.end:
            raise el.DeclarationError("--first-response and --end conflict. Pass only one.")
        return el.redmine.FIRST_RESPONSE
    return Occurrence(pick=arguments.end_at, names=arguments.end) if arguments.end else None


def parse_calendar(arguments: Arguments) -> el.Calendar | None:
    if arguments.working_hours is None:
        if arguments.holidays:
            raise el.DeclarationError("--holidays needs --working-hours, such as 09:00-17:00.")
        return None
    if not (time_zone := arguments.working_zone or arguments.time_zone):
        raise el.DeclarationError("--working-hours needs --working-zone, such as Europe/Berlin.")
    ranges = arguments.working_hours.split(",")
    if any(re.fullmatch(TWELVE_HOUR_RANGE_PATTERN, text) for text in ranges):
        raise el.DeclarationError(
            f"--working-hours {arguments.working_hours} looks like a 12-hour clock. "
            "Expected a 24-hour clock, as in 09:00-17:00."
        )
    hours = [text.partition("-")[::2] for text in ranges]
    return el.Calendar(time_zone, hours, holidays=_parse_holidays(arguments))


def _parse_holidays(arguments: Arguments) -> pl.Series:
    dates = [text for value in arguments.holidays for text in _list_holiday_dates(value)]
    texts = pl.Series("day", dates, pl.String)
    day_first = arguments.day_first
    if day_first is None:
        day_first = infer_day_first(texts.to_frame().lazy())
    return ColumnParser("--holidays", day_first=day_first).parse_dates(texts).drop_nulls()


def _list_holiday_dates(value: str) -> list[str]:
    """Return the dates in a comma-separated list, or in a file, where a name may follow each."""
    if not Path(value[:MAX_PATH_LENGTH]).is_file():
        if re.search(r"\.[a-z]{3}$", value):
            raise el.DataError(f"--holidays: no such file: {value}.")
        return value.split(",")
    lines = (line.strip() for line in read_text(value).decode().splitlines())
    return [
        re.split(r"[,;\t#]|\s+(?=\D*$)", line)[0] for line in lines if re.match(r"[^#]*\d", line)
    ]


def parse_targets(arguments: Arguments) -> str | dict[str, str]:
    """Return the one target of all cases, or a target for each value of the first `--by`."""
    targets: list[str] = arguments.target
    if len(targets) == 1 and "=" not in targets[0]:
        return targets[0]
    if not arguments.by or not all("=" in target for target in targets):
        raise el.DeclarationError(
            f"--target {' '.join(targets)} is invalid. Expected one target such as 4h, or "
            "--by priority with targets such as High=4h."
        )
    return dict(target.rpartition("=")[::2] for target in targets)


def _parse_period(arguments: Arguments, time_zone: str) -> tuple[datetime | None, datetime | None]:
    since, until = (
        parse_instant(text, option, time_zone) if text else None
        for option, text in (("--since", arguments.since), ("--until", arguments.until))
    )
    return since, until


def filter_cases_by_period(log: el.EventLog, arguments: Arguments) -> el.EventLog:
    """Keep the cases of `--since` and `--until`, by the start and end that are measured."""
    filtered = log.filter_period(arguments.since, arguments.until, cases=arguments.cases)
    endpoints = parse_start(arguments), parse_end(arguments)
    if not any(endpoints) or arguments.cases not in ("started", "ended"):
        return filtered
    time, cases = (
        pl.col("end" if arguments.cases == "ended" else "start"),
        el.throughput(log, *endpoints),
    )
    since, until = _parse_period(arguments, log.time_zone)
    if since:
        cases = cases.filter(time >= since)
    if until:
        cases = cases.filter(time < until)
    case_ids = cases.select("case_id").collect().to_series()
    selected = log.filter_cases(pl.col("case_id").is_in(case_ids.implode()))
    return selected.with_metadata(filters=filtered.metadata.filters, is_cohort=True)


def filter_periods(rows: pl.LazyFrame, arguments: Arguments, time_zone: str) -> pl.LazyFrame:
    """Keep the rows whose `period` overlaps the time from `--since` to `--until`."""
    periods, period = Periods.parse(arguments.every, time_zone), pl.col("period")
    since, until = _parse_period(arguments, time_zone)
    if since:
        rows = rows.filter(period >= periods.truncate(pl.lit(since, INSTANT)))
    if until:
        last_instant = pl.lit(until, INSTANT) - pl.duration(microseconds=1)
        rows = rows.filter(period <= periods.truncate(last_instant))
    return rows
