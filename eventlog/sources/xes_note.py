"""Restore what the note of `write_xes` records: column names and types, span and outcome."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import polars as pl
from pydantic import ValidationError

from eventlog.frames.log_frames import LogFrames
from eventlog.model import xes_names as xes
from eventlog.model.columns import CANCELLED, DONE, INSTANT, ORIGIN_COLUMNS, SPAN_FLAGS

INTEGER_TYPES = [
    getattr(pl, f"{sign}Int{2**power}")() for sign in ("", "U") for power in range(3, 8)
]
OTHER_TYPES = [pl.Float32(), pl.Float64(), pl.Boolean(), pl.Date(), pl.Time(), pl.Duration("us")]
TYPES_BY_NAME: dict[str, pl.DataType] = {
    **{dtype.base_type().__name__: dtype for dtype in (*INTEGER_TYPES, *OTHER_TYPES, INSTANT)},
    "Decimal": pl.Float64(),
}
COMPUTED_COLUMNS = ("sorting", *ORIGIN_COLUMNS)
RECORDED_PREFIX = "__recorded "
"""Before the name of a column that the engine computes, the column with its written value."""
RECORDED_END = "__end_marker"
ABSENT_VALUES = {SPAN_FLAGS: 0, CANCELLED: False, DONE: None}
"""The values that `write_xes` omits."""


def parse_note(text: str | None) -> xes.Note | None:
    """Return the note, or None if the file has no valid one."""
    try:
        return None if text is None else xes.Note.model_validate_json(text)
    except ValidationError:
        return None


def has_transition_pairs(note: xes.Note, keys: Collection[str]) -> bool:
    """Return whether each event with a duration was written as a start and a complete."""
    return "end_timestamp" in note.types["events"] and xes.START_TIMESTAMP not in keys


def map_trace_keys(note: xes.Note) -> dict[str, str]:
    """Return the column of each trace key that `write_xes` wrote."""
    names = {key: name for name, key in xes.assign_trace_keys(note.types["cases"]).items()}
    markers = {xes.DONE_KEY: DONE, xes.CANCELLED_KEY: CANCELLED}
    return names | {key: RECORDED_PREFIX + name for key, name in markers.items()}


def map_event_keys(note: xes.Note, keys: Collection[str]) -> dict[str, str | None]:
    """Return the column of each event key that `write_xes` wrote, or None if it added the key."""
    assigned = xes.assign_event_keys(
        [*note.types["events"]], as_transitions=has_transition_pairs(note, keys)
    )
    return {
        xes.TRANSITION: None,
        xes.INSTANCE: None,
        **{key: name for name, key in assigned.items() if name not in ("case_id", "end_timestamp")},
        xes.SPAN_KEY: RECORDED_PREFIX + SPAN_FLAGS,
        xes.END_KEY: RECORDED_END,
    }


def restore_traces(note: xes.Note, traces: pl.DataFrame) -> pl.DataFrame:
    markers = {RECORDED_PREFIX + name: "Boolean" for name in (DONE, CANCELLED)}
    return _restore_types(traces, note.types["cases"] | markers)


def restore_events(note: xes.Note, events: pl.DataFrame) -> pl.DataFrame:
    # The first notes listed the span marker as a column.
    absent = {"end_timestamp", xes.SPAN_KEY} - {*events.columns}
    types = {n: type_name for n, type_name in note.types["events"].items() if n not in absent}
    types |= {RECORDED_PREFIX + SPAN_FLAGS: "UInt8"} if note.about.has_span else {}
    events = _restore_types(events, types | {RECORDED_END: "Datetime"})
    return events.rename({n: RECORDED_PREFIX + n for n in COMPUTED_COLUMNS if n in types})


def restore_end_timestamps(events: pl.DataFrame) -> pl.DataFrame:
    """An event with no end was written with equal start and end, and no marker."""
    end = pl.col("end_timestamp") if "end_timestamp" in events else pl.lit(None, INSTANT)
    later_end = pl.when(end > pl.col("timestamp")).then(end)
    return events.with_columns(end_timestamp=pl.coalesce(RECORDED_END, later_end))


def _restore_types(rows: pl.DataFrame, type_names: Mapping[str, str]) -> pl.DataFrame:
    """Return `rows` with the recorded order and types of columns, even of those with only nulls."""
    columns, restored = rows.to_dict(), {}
    for name, type_name in type_names.items():
        dtype = TYPES_BY_NAME.get(type_name, pl.String())
        if (column := columns.pop(name, None)) is None:
            restored[name] = pl.Series(dtype=dtype).clear(rows.height)
        else:
            converted = _convert(column, dtype)
            # Another tool may have edited the values and kept the note.
            restored[name] = converted if converted.count() == column.count() else column
    return pl.DataFrame(restored | columns)


def _convert(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    if values.dtype.base_type() == dtype.base_type():
        return values
    if dtype == pl.Duration and values.dtype.is_numeric():
        return (values * 1e6).round().cast(pl.Int64).cast(dtype)
    # Case ids and users are written as text, whatever their type.
    if values.dtype == pl.String and not dtype.is_numeric():
        return _parse_text(values, dtype)
    return values.cast(dtype, strict=False)


def _parse_text(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    if dtype == pl.Boolean:
        return text.replace_strict({"true": True, "false": False}, default=None)
    if dtype == pl.Datetime:
        offset = "%:z" if text.str.contains(r"[+-]\d\d:\d\d$").any() else ""
        return text.str.to_datetime(f"%F %T%.f{offset}", time_unit="us", strict=False)
    if dtype == pl.Date:
        return text.str.to_date("%F", strict=False)
    return text.str.to_time("%T%.f", strict=False) if dtype == pl.Time else text


def restore_computed_columns(
    event_sources: Mapping[str, str], case_sources: Mapping[str, str], frames: LogFrames
) -> LogFrames:
    """Overwrite columns that the engine computes. The mappings name the attribute with each."""
    events = _overwrite_columns(frames.events, event_sources)
    return frames.with_events(events).with_cases(_overwrite_columns(frames.cases, case_sources))


def _overwrite_columns(rows: pl.LazyFrame, sources: Mapping[str, str]) -> pl.LazyFrame:
    schema = rows.collect_schema()
    return rows.with_columns(
        pl.coalesce(source, pl.lit(ABSENT_VALUES.get(name))).cast(schema[name]).alias(name)
        for name, source in sources.items()
    ).drop(sources.values())
