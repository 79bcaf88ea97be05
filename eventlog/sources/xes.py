"""Build a log from an XES file."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from os import PathLike
from pathlib import Path

import polars as pl

from eventlog.frames.steps import UPDATE_SPANS, Step
from eventlog.io.tables import describe_source
from eventlog.io.xes import read_document
from eventlog.log.event_log import EventLog
from eventlog.log.process import Process
from eventlog.model import xes_names as xes
from eventlog.model.columns import CHANGE_COLUMNS, filter_public
from eventlog.model.declarations import Cases, Check, EventSource, Tables
from eventlog.parsing.times import validate_time_zone
from eventlog.sources import xes_note
from eventlog.sources.event_table import ORDER, ROW, EventColumns, add_source_prefix
from eventlog.sources.lifecycle import (
    END,
    SUSPENDED,
    SUSPENDED_TIME,
    Lifecycle,
    LifecycleMode,
    validate_lifecycle,
)
from eventlog.sources.xes_staging import INSTANCE, ROLE_COLUMNS, TRANSITION, XesStaging

FINDINGS = {
    "events_outside_traces": "An event is in no trace, so it was left out.",
    "skipped_elements": "A list, a container, or a nested or repeated attribute was left out.",
    "default_values": "A trace or an event lacks an attribute, and took the file's default.",
}


def read_xes(
    path: str | PathLike[str], *, time_zone: str | None = None, lifecycle: LifecycleMode = "pair"
) -> EventLog:
    """Read an XES file into memory.

    Each trace is a case, even an empty one. `el.audit` lists what was left out or is uncertain.

    Args:
        path: A plain, gzipped or zipped XES file.
        time_zone: The IANA zone of times that have no UTC offset, and of the log's periods.
        lifecycle: `"pair"` makes one event of a start and its complete, `"complete"` keeps only
            the latter, and `"keep"` keeps all events as they are.

    Returns:
        The log. If no event has a time, only results about the order of events are available.

    Raises:
        DataError: If the file is not valid XES, has an invalid value, or exceeds a limit.
        DeclarationError: If `time_zone` or `lifecycle` is invalid.

    Examples:
        >>> el.write_xes(log, "issues.xes.gz")
        >>> el.read_xes("issues.xes.gz").cases.collect().height
        387
    """
    validate_lifecycle(lifecycle)
    path, time_zone = Path(path), time_zone and validate_time_zone(time_zone)
    document = read_document(path)
    note = xes_note.parse_note(document.attributes.get(xes.NOTE_KEY))
    staging = XesStaging(document, note, path, time_zone)
    traces = staging.build_traces()
    rows = staging.build_events(traces["case_id"])
    transitions = _infer_lifecycle(rows, staging, lifecycle)
    events = _apply_lifecycle(rows, transitions, staging)
    checks = [
        *(
            Check(name, FINDINGS[name], partial(_get_rows, findings))
            for name, findings in staging.build_findings(traces["case_id"]).items()
        ),
        *transitions.list_checks(partial(_get_rows, rows.lazy()), by_case=False),
    ]
    process = _build_process(traces, events, note.activities if note else [], checks)
    log = process.build({"traces": traces, "events": events}, time_zone=time_zone)
    log = log.with_metadata(has_timestamps=staging.has_timestamps)
    if note is not None:
        aliases = _alias_recorded_columns(events), _alias_recorded_columns(traces)
        restore = partial(xes_note.restore_computed_columns, *aliases)
        log = log.with_steps(Step.from_function(restore), UPDATE_SPANS)
        log = log.with_metadata(
            **dict(note.about) | {"time_zone": time_zone or note.about.time_zone}
        )
    return log.with_metadata(source=describe_source("XES", path))


def _get_rows(rows: pl.LazyFrame, tables: Tables) -> pl.LazyFrame:
    return rows


def _infer_lifecycle(rows: pl.DataFrame, staging: XesStaging, mode: LifecycleMode) -> Lifecycle:
    optional_roles = ("user", "end_timestamp", TRANSITION, INSTANCE)
    columns = EventColumns(
        ("case_id",), "activity", "timestamp", *(n if n in rows else None for n in optional_roles)
    )
    # The events that `write_xes` wrote are final, unless it split them into transitions.
    is_final = mode == "pair" and staging.note is not None and not staging.has_transition_pairs
    return Lifecycle.infer(rows.lazy(), columns, "keep" if is_final else mode)


def _apply_lifecycle(rows: pl.DataFrame, lifecycle: Lifecycle, staging: XesStaging) -> pl.DataFrame:
    """Return the events, with the columns that the lifecycle mode adds and removes."""
    events = lifecycle.build_events(rows.lazy()).collect() if lifecycle.changes_rows else rows
    if lifecycle.pairs_rows and staging.has_timestamps:
        events = events.rename({END: "end_timestamp"})
    if staging.note is None:
        if not lifecycle.pairs_rows:
            return events
        events = events.drop(xes.TRANSITION, xes.INSTANCE, strict=False)
        if not staging.has_timestamps:
            return events
        renamed = {SUSPENDED_TIME: add_source_prefix(SUSPENDED_TIME, events.columns)}
        return events.rename(renamed, strict=False).rename({SUSPENDED: SUSPENDED_TIME})
    if staging.has_transition_pairs and lifecycle.mode != "pair":
        return events.with_columns(pl.col(f"^{TRANSITION}$").alias(xes.TRANSITION))
    has_ends = "end_timestamp" in staging.note.types["events"]
    return xes_note.restore_end_timestamps(events) if has_ends else events


def _alias_recorded_columns(rows: pl.DataFrame) -> dict[str, str]:
    """Return, for each column that the engine computes, a free attribute name for its value."""
    names = (n for n in rows.columns if n.startswith(xes_note.RECORDED_PREFIX))
    return {
        name.removeprefix(xes_note.RECORDED_PREFIX): add_source_prefix(name, rows.columns)
        for name in names
    }


def _list_attributes(rows: pl.DataFrame, roles: Collection[str]) -> list[pl.Expr]:
    return [
        *(pl.col(name) for name in filter_public(rows.columns) if name not in roles),
        *(
            pl.col(xes_note.RECORDED_PREFIX + name).alias(alias)
            for name, alias in _alias_recorded_columns(rows).items()
        ),
    ]


def _build_process(
    traces: pl.DataFrame, events: pl.DataFrame, known_activities: list[str], checks: list[Check]
) -> Process:
    roles = {name: name for name in (*ROLE_COLUMNS, *CHANGE_COLUMNS) if name in events}
    attributes = _list_attributes(events, roles)
    activities = [*known_activities, *events["activity"].unique().drop_nulls().sort()]
    source = EventSource(
        "events",
        "events",
        case=roles.pop("case_id"),
        sequence=None if events[ORDER].equals(events[ROW]) else ORDER,
        origin=ROW,
        names=lambda _: activities,
        attributes=attributes,
        **roles,
    )
    return Process(
        cases=Cases("traces", id="case_id", attributes=_list_attributes(traces, ["case_id"])),
        sources=(source,),
        attributes={SUSPENDED_TIME: "number"}
        if events.schema.get(SUSPENDED_TIME) == pl.Duration
        else {},
        checks=tuple(checks),
    )
