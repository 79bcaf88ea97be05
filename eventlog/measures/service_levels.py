"""Whether each case met its target time."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import polars as pl

from eventlog.errors import DeclarationError, require_known
from eventlog.frames.cases import attach_case_columns, join_by_case
from eventlog.frames.intervals import get_values_at
from eventlog.frames.log_frames import CASES, LogFrames
from eventlog.frames.spans import START_TIME
from eventlog.log.event_log import EventLog
from eventlog.log.expressions import INITIAL, add_derived_columns
from eventlog.log.outcomes import is_running
from eventlog.measures.calendar import Calendar
from eventlog.measures.case_table import (
    THROUGHPUT_COLUMNS,
    TIME_TO_CLOSE,
    Boundary,
    MeasureOptions,
    build_case_table,
)
from eventlog.measures.groups import By, Groups
from eventlog.measures.pauses import Pause
from eventlog.model.columns import DURATION
from eventlog.model.metadata import LogMetadata
from eventlog.parsing.columns import TimeLike
from eventlog.parsing.times import parse_duration

VERDICT_TYPE = pl.Enum(["met", "breached", "pending"])
AT_START = "_at_start"
Target = timedelta | str


def sla(
    log: EventLog,
    targets: Target | Mapping[Any, Target],
    start: Boundary = None,
    end: Boundary = None,
    *,
    by: By = None,
    calendar: Calendar | None = None,
    pause: Pause = (),
    as_of: TimeLike | None = None,
) -> pl.LazyFrame:
    """Compare each case's time with its target. Finishing a case stops its clock.

    Args:
        log: The event log.
        targets: One duration, such as `"4h"`, or a mapping from the values of `by` to durations.
            With a calendar they are working time.
        start: An activity, `el.first(...)` or `el.last(...)`. By default the start of the span.
        end: Likewise for the end. A bare activity name means its last occurrence.
        by: The case columns whose values at the start event choose the target.
        calendar: Count only the working hours of this calendar.
        pause: Statuses in which the clock stops, or `{attribute: values}`.
        as_of: Measure the log as it stood at this time.

    Returns:
        One row per case, with the columns of `throughput`, one such as `priority_at_start` for
        each of `by`, and `target`, `remaining` and `verdict`.

    Raises:
        DeclarationError: If a target is no duration, or its key is no value of `by`.

    Examples:
        >>> cases = el.sla(log, {"High": "7d", "Normal": "30d"}, by="priority")
        >>> cases.filter(verdict="breached").collect().height
        137
    """
    table = build_case_table(log, MeasureOptions(start, end, by, calendar, pause, None, as_of))
    groups, remaining = table.groups, pl.col("remaining")
    key_schema = table.log.schemas[CASES].to_frame().lazy().select(groups.exprs).collect_schema()
    target_table = _build_target_table(targets, groups, key_schema)

    def combine(cases: pl.LazyFrame, present: datetime) -> pl.LazyFrame:
        if target_table.width == 1:
            cases = cases.with_columns(target=pl.lit(target_table.item(), DURATION))
        else:
            cases = cases.join(
                target_table.lazy(), groups.keys, "left", nulls_equal=True, maintain_order="left"
            )
        verdict = (
            pl.when(remaining < pl.duration())
            .then(pl.lit("breached", VERDICT_TYPE))
            .when(remaining.is_not_null(), is_running)
            .then(pl.lit("pending", VERDICT_TYPE))
            .when(remaining.is_not_null())
            .then(pl.lit("met", VERDICT_TYPE))
        )
        elapsed = pl.coalesce(TIME_TO_CLOSE, table.build_age(present))
        return cases.with_columns(remaining=pl.col("target") - elapsed).select(
            "case_id",
            *(pl.col(column).alias(name) for name, column in THROUGHPUT_COLUMNS.items()),
            *(
                pl.col(k).alias(n + AT_START)
                for k, n in zip(groups.keys, groups.names, strict=True)
            ),
            "target",
            remaining,
            verdict=verdict,
        )

    columns = [
        *dict.fromkeys(["case_id", *table.age_columns, *THROUGHPUT_COLUMNS.values(), TIME_TO_CLOSE])
    ]
    select = partial(
        _select_with_start_groups, columns, groups, start is not None, table.log.metadata
    )
    return table.aggregate(select, combine)


def _select_with_start_groups(
    columns: list[str],
    groups: Groups,
    has_custom_start: bool,
    metadata: LogMetadata,
    frames: LogFrames,
) -> pl.LazyFrame:
    cases = frames.cases
    for name in (name for name in groups.columns if name in frames.tracked):
        if has_custom_start:
            intervals = attach_case_columns(frames.get_intervals(name), frames.cases, [START_TIME])
            cases = join_by_case(
                cases.drop(name), get_values_at(intervals, pl.col(START_TIME), name)
            )
        else:
            cases = add_derived_columns(frames.with_cases(cases), metadata, [INITIAL + name])
            cases = cases.with_columns(pl.col(INITIAL + name).alias(name))
    return cases.select(*columns, *groups.exprs)


def _build_target_table(
    targets: Target | Mapping[Any, Target], groups: Groups, key_schema: pl.Schema
) -> pl.DataFrame:
    if not isinstance(targets, Mapping):
        return pl.DataFrame({"target": [parse_duration(targets, "targets")]})
    rows = [key if isinstance(key, tuple) else (key,) for key in targets]
    if not rows or any(len(row) != len(groups.names) for row in rows):
        raise DeclarationError(
            "A mapping of targets needs by=, the attribute whose values are its keys, as in "
            "sla(log, {'High': '4h'}, by='priority'). For several attributes, keys are tuples."
        )
    columns = {}
    for name, key, values in zip(groups.names, groups.keys, zip(*rows, strict=True), strict=True):
        if order := groups.orders.get(name):
            require_known(
                name, [v for v in values if v is not None and not str(v).isdecimal()], order
            )
        columns[key] = pl.Series(values, strict=False).cast(key_schema[key], strict=False)
        if columns[key].null_count() > values.count(None):
            raise DeclarationError(
                f"The keys of targets must be values of {name!r}, which is {key_schema[key]}."
            )
    durations = [
        parse_duration(target, f"The target for {key!r}") for key, target in targets.items()
    ]
    return pl.DataFrame(columns | {"target": pl.Series(durations, dtype=DURATION)})
