"""What the miners need of a log: how often each variant and each short run of activities occurs."""

from __future__ import annotations

from collections import Counter
from typing import Any

import polars as pl

from eventlog.errors import DataError
from eventlog.frames.cases import attach_case_columns, case_index
from eventlog.frames.log_frames import LogFrames
from eventlog.log.event_log import EventLog, require_log
from eventlog.measures.variants import TRACE, decode_trace, encode_traces

Counts = dict[Any, int]


def variant_counts(log: EventLog) -> Counter[tuple[str, ...]]:
    """In the order in which pm4py meets them, by case id as text, since that breaks its ties."""
    cases = require_log(log).apply(
        lambda frames: attach_case_columns(
            encode_traces(frames.events), frames.cases, ["case_id"]
        ).select(TRACE, pl.col("case_id").cast(pl.String))
    )
    counts = cases.group_by(TRACE).agg(pl.col("case_id").min(), pl.len()).sort("case_id")
    found = counts.select(decode_trace(log).cast(pl.List(pl.String)), "len").collect()
    if found.is_empty():
        raise DataError("The log has no events to mine. Check its filters.")
    return Counter({tuple(variant): count for variant, count in found.iter_rows()})


def runs_of(log: EventLog, length: int) -> Counts:
    """How often each run of `length` activities occurs. None stands before and after a case."""
    names = [None, *require_log(log).activities]
    base, case = len(names), case_index
    dtype = pl.UInt16 if base**length < 2**16 else pl.UInt64
    code = pl.col("activity").to_physical().cast(dtype) + 1

    def count(frames: LogFrames) -> pl.LazyFrame:
        # A run is one number, with a digit for each activity: that groups fastest.
        run = code
        for step in range(1, length):
            run = run * base + pl.when(case.shift(-step) == case).then(code.shift(-step)).otherwise(
                0
            )
        rows = frames.events.select(run=run, opens=case.ne_missing(case.shift()))
        return rows.group_by("run", "opens").len()

    runs = Counter[tuple[str | None, ...]]()
    totals = log.apply(count).group_by("run", "opens").sum().sort("run").collect()
    for number, opens, times in totals.iter_rows():
        run = tuple(names[number // base**place % base] for place in reversed(range(length)))
        runs[run] += times
        if opens:
            runs[(None, *run[:-1])] += times
    return runs


def real(runs: Counts, *places: int) -> Counts:
    counts = Counter[tuple[str, ...]]()
    for run, count in runs.items():
        if None not in (chosen := tuple(run[place] for place in places)):
            counts[chosen] += count
    return dict(sorted(counts.items()))


def beside_gap(runs: Counts, place: int) -> Counts:
    counts = Counter[str]()
    for run, count in runs.items():
        if run[1 - place] is None and run[place] is not None:
            counts[run[place]] += count
    return dict(counts.most_common())
