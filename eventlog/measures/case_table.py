"""The case table: each case's state, duration and group. Measures of time start from it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import polars as pl

from eventlog.errors import DeclarationError
from eventlog.frames.cases import aggregate_by_case, case_index, join_by_case
from eventlog.frames.intervals import since, until
from eventlog.frames.log_frames import CASES, EVENTS, LogFrames
from eventlog.frames.spans import ENDPOINT_COLUMNS, START_TIME, Endpoint, Endpoints, attach_spans
from eventlog.frames.steps import Step
from eventlog.log.event_log import EventLog, PartitionFunction, require_log
from eventlog.log.expressions import LogExpression, require_timestamps
from eventlog.log.outcomes import (
    END,
    FINISH_TIME,
    STATE,
    USERS,
    add_outcomes,
    build_case_present,
    close_time,
    end,
    has_known_times,
    is_done,
    is_running,
    start,
)
from eventlog.measures.calendar import Calendar
from eventlog.measures.durations import build_duration, validate_calendar
from eventlog.measures.groups import By, Groups, get_order, resolve_groups
from eventlog.measures.pauses import FindPauses, Pause, resolve_pause
from eventlog.model.columns import CASE_PRESENT, DURATION
from eventlog.model.declarations import Occurrence, to_end_occurrence, to_start_occurrence
from eventlog.model.metadata import LogMetadata
from eventlog.parsing.columns import TimeLike

Boundary = str | Occurrence | None

# The case table has these columns beside those of `log.outcomes`, the attributes and the groups.
CASE_DURATION = "__duration"
"""The clock time from start to end, for a case that is done."""
TIME_TO_CLOSE = "__time_to_close"
"""The clock time until the case had its end or was finished, whichever came first."""
PAUSED_TIME, PAUSED_SINCE = "__paused_time", "__paused_since"
"""For a running case: the length of its ended pauses, and the start of its current one."""

duration = pl.col(CASE_DURATION)
THROUGHPUT_COLUMNS = {
    "start": START_TIME,
    "end": END,
    "duration": CASE_DURATION,
    "users": USERS,
    "state": STATE,
}


@dataclass(frozen=True)
class MeasureOptions:
    """The arguments that measures share. `el.summarize` documents them."""

    start: Boundary = None
    end: Boundary = None
    by: By = None
    calendar: Calendar | None = None
    pause: Pause = ()
    statuses: EventLog | None = None
    as_of: TimeLike | None = None


@dataclass(frozen=True)
class CaseTable:
    """A log under a measure's options. `apply` and `aggregate` give the table as `frames.cases`."""

    log: EventLog
    groups: Groups
    calendar: Calendar | None
    has_custom_end: bool
    find_pauses: FindPauses | None

    def apply(self, measure: PartitionFunction) -> pl.LazyFrame:
        """As `EventLog.apply`."""
        return self.log.apply(self._bind(measure))

    def aggregate(
        self, measure: PartitionFunction, combine: Callable[[pl.LazyFrame, datetime], pl.LazyFrame]
    ) -> pl.LazyFrame:
        """As `EventLog.aggregate`."""
        return self.log.aggregate(self._bind(measure), combine)

    def _bind(self, measure: PartitionFunction) -> PartitionFunction:
        # A worker must not receive the log itself.
        build_cases = partial(
            _build_cases,
            self.log.metadata,
            self.has_custom_end,
            self.calendar,
            self.find_pauses,
            self.groups,
        )
        return lambda frames: measure(frames.with_cases(build_cases(frames)))

    @property
    def age_columns(self) -> list[str]:
        """The columns that `build_age` reads."""
        pauses = [PAUSED_TIME, PAUSED_SINCE] if self.find_pauses else []
        return [STATE, START_TIME, *pauses, *{CASE_PRESENT} & {*self.log.schemas[CASES]}]

    def build_age(self, present: datetime | None) -> pl.Expr:
        """Return the clock time of each running case up to the present."""
        now = build_case_present(present, self.log.schemas[CASES])
        started = pl.when(is_running, start <= now).then(start)
        if self.find_pauses is None:
            return build_duration(started, now, self.calendar)
        return build_duration(
            started, pl.min_horizontal(PAUSED_SINCE, now), self.calendar
        ) - pl.col(PAUSED_TIME)


def build_case_table(log: EventLog, options: MeasureOptions) -> CaseTable:
    """Validate a measure's options against `log`, and return its case table."""
    log = require_log(log, options.as_of)
    require_timestamps(log.metadata)
    group_columns = resolve_groups(log, options.by)
    start_point, start_condition = _resolve_endpoint(log, options.start, to_start_occurrence)
    end_point, end_condition = _resolve_endpoint(log, options.end, to_end_occurrence)
    find_pauses = resolve_pause(log, options.pause, options.statuses)
    orders = {column.name: get_order(log, column) for column in group_columns}

    # Derived columns, such as `duration` in by=, are those of the log's own span.
    for column in filter(None, [*group_columns, start_condition, end_condition]):
        if derived := [name for name in column.case_columns if name not in log.schemas[CASES]]:
            log = log.with_steps(Step.from_case_columns(derived, partial(_add_derived, column)))
    exprs, read = [], []
    for index, column in enumerate(group_columns):
        expr = column.expr.alias(key := f"__group {index}")
        if not column.is_row_wise:
            log = log.with_steps(Step.from_function(partial(_add_column, expr), is_per_case=False))
        exprs.append(expr if column.is_row_wise else pl.col(key))
        read += column.columns if column.is_row_wise else [key]
    if start_point or end_point:
        attach = partial(_attach_endpoints, Endpoints(start_point, end_point))
        log = log.with_steps(Step.from_case_columns(ENDPOINT_COLUMNS, attach, keeps_schemas=True))
    groups = Groups(
        [column.name for column in group_columns], exprs, [*dict.fromkeys(read)], orders
    )
    return CaseTable(
        log, groups, validate_calendar(options.calendar), end_point is not None, find_pauses
    )


def _resolve_endpoint(
    log: EventLog, boundary: Boundary, to_occurrence: Callable[[str | Occurrence], Occurrence]
) -> tuple[Endpoint | None, LogExpression | None]:
    """Return the endpoint, and its `where=` condition."""
    if boundary is None:
        return None, None
    if not isinstance(boundary, str | Occurrence):
        raise DeclarationError(
            f"Expected an activity, el.first(...) or el.last(...), got {boundary!s:.60}. "
            "A condition goes in el.first(where=...)."
        )
    occurrence = to_occurrence(boundary)
    names = log.resolve_activities(*occurrence.names)
    has_name = pl.col("activity").is_in(names) if names else pl.col("timestamp").is_not_null()
    if occurrence.where is None:
        return Endpoint(occurrence.pick, has_name), None
    condition = log.resolver.resolve_condition(occurrence.where, EVENTS)
    if not condition.is_row_wise:
        raise DeclarationError(
            "where= must depend on one event at a time. Use log.filter_events for a condition "
            "that compares events with each other."
        )
    return Endpoint(occurrence.pick, has_name & condition.expr, condition.case_columns), condition


def _add_derived(column: LogExpression, frames: LogFrames, _: Sequence[str]) -> pl.LazyFrame:
    return column.add_case_columns(frames)


def _add_column(expr: pl.Expr, frames: LogFrames) -> LogFrames:
    return frames.with_cases(frames.cases.with_columns(expr))


def _attach_endpoints(
    endpoints: Endpoints, frames: LogFrames, columns: Sequence[str]
) -> pl.LazyFrame:
    return attach_spans(frames.cases, frames.events, columns, endpoints)


def _build_cases(
    metadata: LogMetadata,
    has_custom_end: bool,
    calendar: Calendar | None,
    find_pauses: FindPauses | None,
    groups: Groups,
    frames: LogFrames,
) -> pl.LazyFrame:
    cases = add_outcomes(frames.cases.with_columns(groups.exprs), metadata, has_custom_end)
    # An end event after the case was finished has a duration, but stops no clock.
    closed = pl.min_horizontal(close_time, FINISH_TIME).clip(start)
    stop_times = {
        CASE_DURATION: pl.when(is_done).then(end),
        TIME_TO_CLOSE: pl.when(has_known_times, close_time.is_not_null()).then(closed),
    }
    durations = {name: build_duration(start, stop, calendar) for name, stop in stop_times.items()}
    if find_pauses is None:
        return cases.with_columns(**durations)

    pause_start = pl.max_horizontal(start, since)
    paused_times = {
        f"{name} paused": build_duration(
            pause_start, pl.min_horizontal(stop, until).clip(pause_start), calendar
        )
        for name, stop in stop_times.items()
    }
    pauses = join_by_case(
        find_pauses(frames).select(case_index, since, until),
        cases.select(case_index, START_TIME, STATE, END, close_time, FINISH_TIME),
    ).with_columns(pl.when(until.is_null()).then(pause_start).alias(PAUSED_SINCE), **paused_times)
    totals = aggregate_by_case(pauses, pl.col(*paused_times).sum(), pl.col(PAUSED_SINCE).min())
    cases = join_by_case(cases, totals).with_columns(
        pl.col(*paused_times).fill_null(pl.lit(0, DURATION))
    )
    return cases.with_columns(
        pl.col(f"{CASE_DURATION} paused").alias(PAUSED_TIME),
        **{name: total - pl.col(f"{name} paused") for name, total in durations.items()},
    )
