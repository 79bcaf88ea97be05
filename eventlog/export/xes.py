"""Write a log as IEEE 1849 XES, in batches of traces."""

from __future__ import annotations

import io
from collections.abc import Collection, Mapping
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import IO

import polars as pl

from eventlog._execution.partition_sources import split_partition
from eventlog._execution.resources import map_parallel
from eventlog.errors import require_known
from eventlog.export.wide import convert_to_standard_times, list_event_columns
from eventlog.export.xes_attributes import format_attributes
from eventlog.frames.cases import get_completion_time
from eventlog.frames.log_frames import LogFrames
from eventlog.io.atomic import open_atomic, start_flushing
from eventlog.log.event_log import EventLog
from eventlog.model import xes_names as xes
from eventlog.model.columns import CANCELLED, DONE, SPAN_FLAGS, filter_public

EXTENSION_TEMPLATE = (
    '<extension name="{0}" prefix="{1}" uri="http://www.xes-standard.org/{1}.xesext"/>\n'
)
HEADER_TEMPLATE = """<?xml version="1.0" encoding="UTF-8"?>
<log xes.version="1849.2016" xes.features="">
{extensions}<global scope="trace"><string key="concept:name" value=""/></global>
<global scope="event"><string key="concept:name" value=""/>{global_timestamp}</global>
<classifier name="Activity" keys="concept:name"/>
{note}
"""
GLOBAL_TIMESTAMP = '<date key="time:timestamp" value="1970-01-01T00:00:00Z"/>'
FOOTER = b"</log>\n"
REQUIRED_EVENT_COLUMNS = ("case_id", "end_timestamp", *xes.EVENT_KEYS)
BATCH_ROWS = 70_000

case_id = pl.col("case_id")


def write_xes(
    log: EventLog,
    path: str | PathLike[str],
    *,
    attributes: Collection[str] | None = None,
    lifecycle: bool = False,
) -> None:
    """Write a log as XES, atomically and in bounded memory.

    Nulls, NaN and infinities are left out, and so are the times of a log without timestamps.

    Args:
        log: The event log.
        path: The file to write. It is gzipped if its name ends in `.gz`.
        attributes: The event and case columns to write in addition to the activity, time and
            user. By default all.
        lifecycle: Write an event that has a duration as a start and a complete event, as ProM
            expects, instead of as one event with `start_timestamp`.

    Raises:
        DeclarationError: If a name in `attributes` is not a column of the log.

    Examples:
        >>> el.write_xes(log, "issues.xes.gz")
    """
    event_columns, case_columns = list_event_columns(log), filter_public(log.schemas["cases"])
    if attributes is not None:
        require_known("attribute", attributes, [*event_columns, *case_columns])
        event_columns = [n for n in event_columns if n in {*REQUIRED_EVENT_COLUMNS, *attributes}]
        case_columns = [n for n in case_columns if n in {"case_id", *attributes}]
    header = _format_header(log, event_columns, case_columns, lifecycle)
    select_rows = partial(
        _select_rows, event_columns, case_columns, log.metadata.has_span, lifecycle
    )
    # The text is five times the size of its rows, so only a few batches are formatted at a time.
    partitions = log.pipeline.run(log.pipeline.prepare(select_rows))
    batches = (
        batch for partition in partitions for batch in split_partition(partition, BATCH_ROWS)
    )
    traces = map_parallel(_format_traces, batches)
    is_gzipped = Path(path).suffix.lower() == ".gz"
    with open_atomic(path) as temporary_path, _open_output(temporary_path, is_gzipped) as file:
        for text in chain([header], traces, [FOOTER]):
            file.write(text)
            start_flushing(temporary_path)


def _open_output(path: Path, is_gzipped: bool) -> IO[bytes]:
    from isal import igzip_threaded

    if not is_gzipped:
        return path.open("wb")
    return igzip_threaded.open(path, "wb", threads=1)  # type: ignore[no-untyped-call, no-any-return]


def _format_header(
    log: EventLog, event_columns: list[str], case_columns: list[str], lifecycle: bool
) -> bytes:
    extensions = [("Concept", "concept"), ("Time", "time"), ("Organizational", "org")]
    if lifecycle or xes.TRANSITION in event_columns:
        extensions.append(("Lifecycle", "lifecycle"))
    note = _create_note(log, event_columns, case_columns).model_dump_json(exclude_defaults=True)
    return HEADER_TEMPLATE.format(
        extensions="".join(EXTENSION_TEMPLATE.format(*extension) for extension in extensions),
        global_timestamp=GLOBAL_TIMESTAMP if "timestamp" in event_columns else "",
        note=format_attributes(pl.Series(xes.NOTE_KEY, [note])).item(),
    ).encode()


def _create_note(log: EventLog, event_columns: list[str], case_columns: list[str]) -> xes.Note:
    metadata = log.metadata
    # An order lists values, so only those of the written attributes may leave the log.
    written_codes = {name for name in case_columns if metadata.attributes.get(name) == "code"}
    changes = {
        "present": log.present if metadata.has_timestamps else None,
        "orders": {name: order for name, order in metadata.orders.items() if name in written_codes},
        "lookups": {},
        "source": "",
        "link": None,
        "lost_history": metadata.lost_history or "status" in log.tracked,
    }
    types = {
        frame: {name: log.schemas[frame][name].base_type().__name__ for name in names}
        for frame, names in (("events", event_columns), ("cases", case_columns))
    }
    return xes.Note(
        about=metadata.model_copy(update=changes), types=types, activities=log.activities
    )


def _select_rows(
    event_columns: list[str],
    case_columns: list[str],
    has_span: bool,
    lifecycle: bool,
    frames: LogFrames,
) -> dict[str, pl.LazyFrame]:
    """Return the events and cases to write. Columns with no standard key have their own key."""
    event_keys = xes.assign_event_keys(event_columns, as_transitions=lifecycle)
    markers = {}
    if has_span:
        markers[xes.SPAN_KEY] = pl.when(pl.col(SPAN_FLAGS) != 0).then(SPAN_FLAGS)
    if "end_timestamp" in event_columns:
        end = pl.col("end_timestamp")
        markers[xes.END_KEY] = pl.when(end <= pl.col("timestamp")).then(end)
    events = frames.events.select(*_alias_columns(event_keys, xes.EVENT_KEYS), **markers)
    cases = frames.cases.select(
        *_alias_columns(xes.assign_trace_keys(case_columns), ["case_id"]),
        pl.col(DONE).alias(xes.DONE_KEY),
        pl.when(CANCELLED).then(True).alias(xes.CANCELLED_KEY),
    )
    events = _split_into_transitions(events) if lifecycle else convert_to_standard_times(events)
    return {"events": events, "cases": cases}


def _alias_columns(keys: Mapping[str, str], unchanged: Collection[str]) -> list[pl.Expr]:
    return [pl.col(name).alias(name if name in unchanged else key) for name, key in keys.items()]


def _split_into_transitions(events: pl.LazyFrame) -> pl.LazyFrame:
    """Make a start and a complete of each event with an end, linked by `concept:instance`."""
    schema, complete = events.collect_schema(), pl.lit("complete").alias(xes.TRANSITION)
    if "end_timestamp" not in schema:
        return events if xes.TRANSITION in schema else events.with_columns(complete)
    position = pl.int_range(pl.len()).over(case_id)
    events = events.with_columns(position.cast(pl.String).alias(xes.INSTANCE), __position=position)
    starts = events.drop_nulls("end_timestamp").with_columns(pl.lit("start").alias(xes.TRANSITION))
    completes = events.with_columns(
        complete, timestamp=get_completion_time(events.collect_schema())
    )
    return (
        pl.concat([starts, completes])
        .sort(case_id, "timestamp", "__position", maintain_order=True)
        .drop("end_timestamp", "__position")
    )


def _format_traces(batch: Mapping[str, pl.DataFrame]) -> bytes | memoryview:
    """Return a line per event. A trace's tags are on its first and its last line."""
    events, cases = batch["events"], batch["cases"]
    if events["case_id"].rle().len() < cases.height:
        # A case with no events gets a line of nulls.
        events = cases[["case_id"]].join(events, "case_id", "left", maintain_order="left_right")
    if events.is_empty():
        return b""
    cases = cases.with_columns(case_id.cast(pl.String)).rename({"case_id": xes.NAME})
    trace_start = pl.concat_str(pl.lit("<trace>"), pl.all(), pl.lit("\n"), ignore_nulls=True)
    trace_starts = pl.DataFrame([*map(format_attributes, cases)]).select(trace_start).to_series()
    values = events.drop("case_id").with_columns(pl.col("user").cast(pl.String))
    values = values.rename(xes.EVENT_KEYS, strict=False)
    is_first, is_last = (case_id.ne_missing(case_id.shift(offset)) for offset in (1, -1))
    is_event = pl.col("activity").is_not_null()
    fields: list[pl.Series | pl.Expr] = [
        pl.lit(trace_starts).gather(pl.when(is_first).then(is_first.cum_sum() - 1)),
        pl.when(is_event).then(pl.lit("<event>")),
        *(format_attributes(column) for column in values if column.count()),
        pl.when(is_event).then(pl.lit("</event>")),
        pl.when(is_last).then(pl.lit("</trace>")),
    ]
    buffer = io.BytesIO()
    events.select(field.alias(str(index)) for index, field in enumerate(fields)).write_csv(
        buffer, include_header=False, separator=" ", quote_style="never"
    )
    return buffer.getbuffer()
