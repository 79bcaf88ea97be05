"""Export a log as the activity and case tables of Celonis and mpmX."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

import polars as pl

from eventlog.errors import DeclarationError
from eventlog.export.wide import require_exportable_times
from eventlog.log.event_log import EventLog
from eventlog.model.columns import EVENT_COLUMNS, INSTANT, filter_public
from eventlog.model.metadata import ActivityInfo, Kind
from eventlog.parsing.columns import ColumnParser, TimeLike, parse_instant

TYPED_CHANGE_COLUMNS: dict[Kind, tuple[str, pl.DataType]] = {
    "number": ("float", pl.Float64()),
    "date": ("date", pl.Date()),
}
SAP_NULL_DATES = ["00000000", "00.00.0000"]


class CelonisTables(NamedTuple):
    """The two tables of a Celonis data model, joined by `_CASE_KEY`."""

    activities: pl.LazyFrame
    cases: pl.LazyFrame


def to_celonis(
    log: EventLog,
    *,
    change_date: TimeLike | None = None,
    emails: Mapping[int, str] | Mapping[str, str] | None = None,
) -> CelonisTables:
    """Return the log in the layout of Celonis.

    Args:
        log: The event log.
        change_date: The value of `_CELONIS_CHANGE_DATE`. By default the current time.
        emails: The address of each user, for `changed_email`.

    Returns:
        The lazy activity table and case table, with times in UTC.

    Raises:
        DeclarationError: If the log has no timestamps, or is pseudonymous and `emails` is given.

    Examples:
        >>> activities, cases = el.to_celonis(log)
        >>> activities.sink_parquet("activities.parquet")
    """
    require_exportable_times(log, "Celonis")
    if log.metadata.pseudonymous and emails:
        raise DeclarationError(
            "emails= would undo the pseudonyms of this log. Remove the argument."
        )
    change_time = (
        datetime.now(UTC)
        if change_date is None
        else parse_instant(change_date, "change_date", log.time_zone)
    )
    case_key, user = pl.col("case_id").cast(pl.String), pl.col("user").cast(pl.String)
    addresses = {str(user_id): address for user_id, address in (emails or {}).items()}
    layout = {
        "_CASE_KEY": case_key,
        "_ACTIVITY_MAIN_TABLE": pl.col("origin_table").cast(pl.String),
        "_ACTIVITY_KEY": pl.col("origin_key"),
        **{f"ACTIVITY_{language}": label for language, label in _build_labels(log).items()},
        "EVENTTIME": pl.col("timestamp"),
        "_SORTING": _build_celonis_sorting(),
        "changed_by": user,
        "changed_email": user.replace_strict(addresses, default=None, return_dtype=pl.String),
        "changed_attr": pl.col("changed_attr").cast(pl.String),
        "changed_from": pl.col("changed_from"),
        "changed_to": pl.col("changed_to"),
        **_build_typed_changes(log),
        "_CELONIS_CHANGE_DATE": pl.lit(change_time, INSTANT),
    }
    columns = _append_columns(layout, _list_extra_columns(log))
    activities = log.apply(lambda frames: frames.events.select(columns))
    attributes = [name for name in filter_public(log.schemas["cases"]) if name != "case_id"]
    cases = log.cases.select(_append_columns({"_CASE_KEY": case_key}, attributes))
    return CelonisTables(activities, cases)


def to_mpmx(log: EventLog) -> pl.LazyFrame:
    """Return the events in the layout of mpmX.

    Args:
        log: The event log.

    Returns:
        One row per event. An event with no duration ends at its start.

    Raises:
        DeclarationError: If the log has no timestamps.

    Examples:
        >>> el.to_mpmx(log).select("CaseID", "ActivityType").collect().row(0)
        ('1', 'Raise Issue')
    """
    require_exportable_times(log, "mpmX")
    end_columns = ["end_timestamp"] if "end_timestamp" in log.schemas["events"] else []
    infos, labels = _list_activity_infos(log), _build_labels(log)
    layout = {
        "CaseID": pl.col("case_id").cast(pl.String),
        "ActivityTypeID": _map_activities(_assign_activity_ids(infos), pl.Int64()),
        "ActivityType": _map_activities([info.name for info in infos], pl.String()),
        **{f"ActivityTypeDescription_{language}": label for language, label in labels.items()},
        "ActivityStartTimestamp": pl.col("timestamp"),
        "ActivityEndTimestamp": pl.coalesce(*end_columns, "timestamp"),
        "ActivityUserName": pl.col("user").cast(pl.String),
        "ActivityOriginID": pl.format("{}:{}", "origin_table", "origin_key"),
    }
    extra_columns = [name for name in _list_extra_columns(log) if name not in end_columns]
    return log.events.select(_append_columns(layout, extra_columns))


def _append_columns(layout: Mapping[str, pl.Expr], names: list[str]) -> list[pl.Expr]:
    """Return the columns of `layout`, then `names`, with a prefix where the layout has the name."""
    return [
        *(column.alias(name) for name, column in layout.items()),
        *(pl.col(name).alias(f"source_{name}" if name in layout else name) for name in names),
    ]


def _build_typed_changes(log: EventLog) -> dict[str, pl.Expr]:
    """Return the old and new values of number and date fields, as numbers and dates."""
    columns = {}
    for kind, (suffix, dtype) in TYPED_CHANGE_COLUMNS.items():
        has_kind = log.metadata.is_field_of_kind(kind)
        for name in ("changed_from", "changed_to"):
            text = pl.when(has_kind, ~pl.col(name).is_in(SAP_NULL_DATES)).then(name)
            parser = ColumnParser(f"{name} of a {kind} field", decimal=".")
            columns[f"{name}_{suffix}"] = parser.build_expression(text, pl.String(), dtype)
    return columns


def _build_celonis_sorting() -> pl.Expr:
    """Return `sorting`, increased where Celonis would otherwise reorder simultaneous events."""
    case, time, rank = pl.col("case_id"), pl.col("timestamp"), pl.col("sorting").cast(pl.Int64)
    is_tied = ((case == case.shift()) & (time == time.shift())).fill_null(False)
    increase = pl.when(is_tied).then((rank.shift() - rank + 1).clip(0)).otherwise(0).cum_sum()
    return rank + increase - pl.when(~is_tied).then(increase).forward_fill()


def _list_extra_columns(log: EventLog) -> list[str]:
    return [name for name in filter_public(log.schemas["events"]) if name not in EVENT_COLUMNS]


def _list_activity_infos(log: EventLog) -> list[ActivityInfo]:
    return [log.metadata.activities.get(name) or ActivityInfo(name=name) for name in log.activities]


def _assign_activity_ids(infos: list[ActivityInfo]) -> list[int]:
    """Return each activity's declared id, or else a checksum of its name, equal in all logs."""
    used_ids, derived_ids = {info.id for info in infos}, dict[str, int]()
    for name in sorted(info.name for info in infos if info.id is None):
        activity_id = zlib.crc32(name.encode()) >> 1
        while activity_id in used_ids:
            activity_id += 1
        used_ids.add(derived_ids.setdefault(name, activity_id))
    return [derived_ids[info.name] if info.id is None else info.id for info in infos]


def _map_activities(values: list[str] | list[int], dtype: pl.DataType) -> pl.Expr:
    """Return the item of `values` at the index of each event's activity."""
    index = pl.col("activity").to_physical()
    return index.replace_strict(
        list(range(len(values))), pl.Series(values, dtype=dtype), default=None, return_dtype=dtype
    )


def _build_labels(log: EventLog) -> dict[str, pl.Expr]:
    """Return each event's label by language, English first."""
    infos = _list_activity_infos(log)
    other_languages = sorted({language for info in infos for language in info.labels} - {"EN"})
    return {
        language: _map_activities([info.label(language) for info in infos], pl.String())
        for language in ["EN", *other_languages]
    }
