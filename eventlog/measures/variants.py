"""The sequences of activities that cases follow."""

from __future__ import annotations

import polars as pl

from eventlog.frames.cases import aggregate_by_case, join_by_case
from eventlog.frames.log_frames import EVENTS, LogFrames
from eventlog.frames.spans import LAST_EVENT_TIME
from eventlog.log.event_log import EventLog, require_log
from eventlog.log.outcomes import add_outcomes, has_known_times, is_running
from eventlog.measures.calendar import Calendar
from eventlog.measures.durations import build_duration, build_statistics, mask_untimed
from eventlog.parsing.columns import TimeLike

TRACE = "__trace"


def variants(
    log: EventLog, *, calendar: Calendar | None = None, as_of: TimeLike | None = None
) -> pl.LazyFrame:
    """Count the cases that follow each sequence of activities. A case without events has none.

    Args:
        log: The event log.
        calendar: Count only the working hours of this calendar.
        as_of: Measure the log as it stood at this time.

    Returns:
        The columns `variant`, `cases`, `mean`, `median`, `p90` and `running`, most frequent first.
        Durations run from first to last event, over the finished cases with known times.

    Raises:
        DeclarationError: If an argument is invalid.

    Examples:
        >>> el.variants(log).select("variant", "cases").collect().row(0)
        (['Raise Issue', 'Close Issue'], 17)
    """
    log = require_log(log, as_of)
    metadata, first_time = log.metadata, pl.when(has_known_times, ~is_running).then("__first_time")
    duration = mask_untimed(build_duration(first_time, pl.col(LAST_EVENT_TIME), calendar), metadata)

    def select_traces(frames: LogFrames) -> pl.LazyFrame:
        traces = encode_traces(frames.events, __first_time=pl.col("timestamp").first())
        cases = join_by_case(traces, add_outcomes(frames.cases, metadata))
        return cases.select(TRACE, duration=duration, running=is_running)

    counts = (
        log.apply(select_traces)
        .group_by(TRACE)
        .agg(cases=pl.len(), **build_statistics(pl.col("duration")), running=pl.sum("running"))
    )
    return counts.sort("cases", TRACE, descending=[True, False]).select(
        decode_trace(log), pl.exclude(TRACE)
    )


def encode_traces(events: pl.LazyFrame, **aggregations: pl.Expr) -> pl.LazyFrame:
    """Return the case index and `TRACE` of each case that has events.

    A trace has one byte per activity where that is enough, since bytes group twice as fast.
    """
    traces = aggregate_by_case(
        events, pl.col("activity").to_physical().alias(TRACE), **aggregations
    )
    is_narrow = traces.collect_schema()[TRACE] == pl.List(pl.UInt8)
    return traces.cast({TRACE: pl.Binary}) if is_narrow else traces


def decode_trace(log: EventLog) -> pl.Expr:
    """Return `TRACE` as `variant`, the list of its activities."""
    dtype = log.schemas[EVENTS]["activity"]
    codes = pl.List(pl.Series(dtype=dtype).to_physical().dtype)
    return pl.col(TRACE).cast(codes).list.eval(pl.element().cat.to(dtype)).alias("variant")
