"""Export events with their case attributes as one table, for any tool or for pm4py."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, overload

import polars as pl

from eventlog.errors import DeclarationError
from eventlog.frames.cases import get_completion_time
from eventlog.frames.log_frames import LogFrames
from eventlog.log.event_log import EventLog, require_log
from eventlog.model import xes_names
from eventlog.model.columns import INSTANT, filter_public
from eventlog.model.metadata import filter_by_kind

if TYPE_CHECKING:
    import pandas as pd

TIME_COLUMNS = ("timestamp", "end_timestamp")


def list_event_columns(log: EventLog) -> list[str]:
    """Return the event columns to export: no time column if the log's source had no times."""
    omitted = () if require_log(log).metadata.has_timestamps else TIME_COLUMNS
    return [name for name in filter_public(log.schemas["events"]) if name not in omitted]


def require_exportable_times(log: EventLog, target: str) -> None:
    """Raise `DeclarationError` unless `log` has the timestamps that the tool `target` requires."""
    if not require_log(log).metadata.has_timestamps:
        raise DeclarationError(
            f"{target} requires timestamps, and the log's source has none. "
            "Export it as XES or as a flat table, which keep the order of events."
        )


def convert_to_standard_times(events: pl.LazyFrame) -> pl.LazyFrame:
    """Replace `end_timestamp` by `start_timestamp`, and make `timestamp` the end, as pm4py does."""
    if "end_timestamp" not in events.collect_schema():
        return events
    swapped = events.with_columns(
        timestamp=get_completion_time(events.collect_schema()), end_timestamp="timestamp"
    )
    return swapped.rename({"end_timestamp": xes_names.START_TIMESTAMP})


def to_flat(log: EventLog) -> pl.LazyFrame:
    """Return the events with their case's attributes as `case:...` columns.

    Args:
        log: The event log.

    Returns:
        One row per event, in the log's order. A log without timestamps has no time column.

    Raises:
        DeclarationError: If `log` is not an event log.

    Examples:
        >>> el.to_flat(log).select("activity", "case:tracker").collect().row(0)
        ('Raise Issue', 'Support')
    """
    event_columns = list_event_columns(log)
    attributes = [name for name in filter_public(log.schemas["cases"]) if name != "case_id"]

    def join_attributes(frames: LogFrames) -> pl.LazyFrame:
        cases = frames.cases.select("case_id", pl.col(attributes).name.prefix("case:"))
        events = frames.events.select(*event_columns)
        return events.join(cases, "case_id", "left", maintain_order="left")

    return log.apply(join_attributes)


@overload
def to_pm4py(log: EventLog, *, lazy: Literal[False] = False) -> pd.DataFrame: ...
@overload
def to_pm4py(log: EventLog, *, lazy: Literal[True]) -> pl.LazyFrame: ...
def to_pm4py(log: EventLog, *, lazy: bool = False) -> pd.DataFrame | pl.LazyFrame:
    """Compute the frame that pm4py's functions take.

    Args:
        log: The event log.
        lazy: Return a Polars `LazyFrame` over the computed rows instead of a pandas frame.

    Returns:
        One row per event, under the XES keys. Ids are text, and cases are sorted by that text, as
        in the lists that pm4py returns. An event with no user has the resource `(no user)`,
        because pm4py's networks fail on a null.

    Raises:
        DeclarationError: If the log has no timestamps.

    Examples:
        >>> el.to_pm4py(log)["concept:name"].iloc[0]
        'Raise Issue'
    """
    require_exportable_times(log, "pm4py")
    flat = to_flat(log)
    names = flat.collect_schema().names()
    person_attributes = filter_by_kind(log.metadata.attributes, "person")
    ids = pl.selectors.by_name(
        [
            n
            for n in names
            if n in ("case_id", "user") or n.removeprefix("case:") in person_attributes
        ]
    )
    standard_keys = {"case_id": f"case:{xes_names.NAME}", **xes_names.EVENT_KEYS}
    reserved_keys = [xes_names.START_TIMESTAMP] * ("end_timestamp" in names)
    keys = xes_names.assign_keys(names, standard_keys, reserved_keys)
    flat = flat.with_columns(
        (pl.selectors.date() - ids).cast(pl.Datetime("us")).cast(INSTANT),
        (ids | pl.selectors.enum() | pl.selectors.categorical()).cast(pl.String),
    ).rename({name: key for name, key in keys.items() if name not in standard_keys})
    frame = convert_to_standard_times(flat).collect()
    frame = frame.with_columns(pl.col("user").fill_null(xes_names.NO_USER))
    if not frame["case_id"].is_sorted():
        frame = frame.sort("case_id", maintain_order=True)
    frame = frame.rename(standard_keys)
    # pm4py collects its frame many times, and accepts no subclass of LazyFrame.
    return pl.DataFrame(frame.get_columns()).lazy() if lazy else _convert_to_pandas(frame)


def _convert_to_pandas(frame: pl.DataFrame) -> pd.DataFrame:
    table = frame.to_pandas()
    # By default, integers with nulls become floats.
    for column in frame:
        if column.dtype.is_integer() and column.has_nulls():
            table[column.name] = column.to_pandas(use_pyarrow_extension_array=True).astype("Int64")
    return table
