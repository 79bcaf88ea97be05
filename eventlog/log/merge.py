"""The logs of several systems as one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TypeVar

import polars as pl

from eventlog._execution.partition_sources import (
    PartitionSource,
    index_cases,
    list_unindexed_columns,
)
from eventlog._execution.pipeline import Pipeline
from eventlog._execution.projection import Partition
from eventlog._execution.resources import Resources
from eventlog._execution.shuffle import Input, map_partitions
from eventlog.compiler.types import find_common_type
from eventlog.errors import DeclarationError, format_list
from eventlog.frames.cases import aggregate_by_case, join_by_case
from eventlog.frames.intervals import HISTORY_START, LAST_ROW_TIME, TRACKS_DONE
from eventlog.frames.log_frames import CASES, CHANGES, EVENTS, LogFrames, Projection
from eventlog.frames.steps import Step
from eventlog.log.event_log import EventLog, require_log
from eventlog.log.outcomes import build_case_present
from eventlog.log.people import CHANGE_VALUES, map_people
from eventlog.model.columns import CASE_PRESENT, INSTANT
from eventlog.model.metadata import Kind, LogMetadata, filter_by_kind

R = TypeVar("R")


def merge(logs: Mapping[str, EventLog]) -> EventLog:
    """Combine the logs of several systems into one.

    Args:
        logs: Each log by the name of its system. A name holds no colon.

    Returns:
        A log whose case ids, people and origin keys have the prefix `name:`, and whose cases have
        the attribute `system`. Each case keeps the span and the present of its own log.

    Raises:
        DeclarationError: If a name is invalid, or the logs were cut by `as_of` at different times.

    Examples:
        >>> both = el.merge({"eu": log, "us": log})
        >>> el.summarize(both, by="system").select("system", "cases").collect().rows()
        [('eu', 387), ('us', 387)]
    """
    if (
        not isinstance(logs, Mapping)
        or not logs
        or any(not isinstance(n, str) or not n or ":" in n for n in logs)
    ):
        raise DeclarationError(
            "logs: expected names without a colon and their logs, as in {'eu': log}."
        )
    metadata = _merge_metadata({name: require_log(log) for name, log in logs.items()})
    has_history = any(HISTORY_START in log.schemas[CASES] for log in logs.values())
    systems = {
        name: log.with_steps(Step.from_function(partial(_add_prefix, name, log.metadata)))
        for name, log in logs.items()
    }
    for name, log in systems.items():
        if has_history and HISTORY_START not in log.schemas[CASES]:
            systems[name] = log.with_steps(ADD_EXTENTS)
    pipeline = replace(
        Pipeline.from_source(MergedSource(systems)),
        resources=next(iter(logs.values())).pipeline.resources,
    )
    processes = {
        f"{name}:{prefix}": process
        for name, log in logs.items()
        for prefix, process in log.processes.items()
    }
    return EventLog(
        pipeline, metadata, processes if all(log.processes for log in logs.values()) else {}
    )


class MergedSource(PartitionSource):
    """Ids sort differently as text, so the systems' cases are partitioned again."""

    def __init__(self, systems: Mapping[str, EventLog]) -> None:
        self.systems, logs = systems, systems.values()
        activities = pl.Enum(list(dict.fromkeys(a for log in logs for a in log.activities)))
        schemas = {
            EVENTS: self._merge_schemas(EVENTS, {"activity": activities}),
            CASES: pl.Schema({**self._merge_schemas(CASES, {}), CASE_PRESENT: INSTANT}),
        }
        for name in dict.fromkeys(n for log in logs for n in log.schemas if n.startswith(CHANGES)):
            dtype = schemas[CASES][name.removeprefix(CHANGES)]
            schemas[name] = self._merge_schemas(name, {"old": dtype, "new": dtype})
        self.schemas = schemas

    def _merge_schemas(self, frame: str, fixed: Mapping[str, pl.DataType]) -> pl.Schema:
        schemas = [log.schemas[frame] for log in self.systems.values() if frame in log.schemas]
        fixed = {"case_id": pl.String(), **fixed}
        return pl.Schema(
            {
                name: fixed.get(name)
                or find_common_type(name, [s[name] for s in schemas if name in s])
                for name in dict.fromkeys(name for schema in schemas for name in schema)
            }
        )

    def find_present(self, resources: Resources) -> datetime | None:
        return max(filter(None, (log.present for log in self.systems.values())), default=None)

    def map(
        self, task: Callable[[Partition], R], projection: Projection, resources: Resources
    ) -> Iterator[R]:
        def sort_partition(partition: Partition, _: object) -> R:
            return task(
                index_cases(
                    {n: rows.sort("case_id", maintain_order=True) for n, rows in partition.items()}
                )
            )

        inputs = {
            name: Input(self._concatenate(name, columns), pl.col("case_id"), lambda rows: rows)
            for name, columns in list_unindexed_columns(projection).items()
        }
        return map_partitions(inputs, sort_partition, resources, scans_locally=True)

    def _concatenate(self, frame: str, columns: Sequence[str]) -> pl.LazyFrame:
        tables = []
        for system, log in self.systems.items():
            if frame not in log.schemas:
                continue
            schema = log.schemas[frame]
            values = {name: pl.col(name) if name in schema else pl.lit(None) for name in columns}
            values["case_id"] = f"{system}:" + pl.col("case_id").cast(pl.String)
            if CASE_PRESENT in columns:
                values[CASE_PRESENT] = build_case_present(log.present, schema)
            typed = (value.cast(self.schemas[frame][n]).alias(n) for n, value in values.items())
            tables.append(log.pipeline.scan(frame, schema).select(typed))
        return pl.concat(tables)


def _add_prefix(system: str, metadata: LogMetadata, frames: LogFrames) -> LogFrames:
    """Put the system's name before the people and the origin keys."""

    def prefix(column: pl.Expr, _: object = None) -> pl.Expr:
        return pl.format("{}{}", pl.lit(f"{system}:"), column.cast(pl.String)).alias(
            column.meta.output_name()
        )

    is_person = metadata.is_field_of_kind("person")
    values = (
        pl.when(is_person, c != "").then(prefix(c)).otherwise(c) for c in map(pl.col, CHANGE_VALUES)
    )
    events = frames.events.rename({"system": "source_system"}, strict=False)
    events = events.with_columns(*values, prefix(pl.col("origin_key")))
    if metadata.systems:
        cases = frames.cases.with_columns(prefix(pl.col("system")))
    else:
        cases = frames.cases.rename({"system": "source_system"}, strict=False).with_columns(
            system=pl.lit(system)
        )
    people = filter_by_kind(metadata.attributes, "person")
    frames = frames.with_events(events).with_cases(cases).drop_history(["system"])
    return map_people(frames, prefix, people, people)


def _add_extents(frames: LogFrames, _: Sequence[str]) -> pl.LazyFrame:
    """In a system without a history, an attribute has had its value since the first event."""
    time = pl.col("timestamp")
    extents = aggregate_by_case(
        frames.events, time.min().alias(HISTORY_START), time.max().alias(LAST_ROW_TIME)
    )
    return join_by_case(frames.cases, extents).with_columns(pl.lit(False).alias(TRACKS_DONE))


ADD_EXTENTS = Step.from_case_columns([HISTORY_START, LAST_ROW_TIME, TRACKS_DONE], _add_extents)


def _merge_metadata(logs: Mapping[str, EventLog]) -> LogMetadata:
    by_name = {name: log.metadata for name, log in logs.items()}
    parts = [*by_name.values()]
    cuts = {part.present if part.is_rewound else None for part in parts}
    if len(cuts) > 1:
        times = format_list(
            f"{n}: {p.present if p.is_rewound else 'none'}" for n, p in by_name.items()
        )
        raise DeclarationError(
            f"The logs have different as_of times ({times}). Merge the whole logs and call as_of "
            "on "
            "the result, or give each the same time."
        )
    spans, zones = {part.span for part in parts}, {part.time_zone for part in parts}
    return LogMetadata(
        activities={
            name: info for part in reversed(parts) for name, info in part.activities.items()
        },
        span=spans.pop() if len(spans) == 1 else ("each system's start", "its end"),
        systems={
            f"{name}:{prefix}": fields
            for name, part in by_name.items()
            for prefix, fields in {"": part.fields, **part.systems}.items()
        },
        attributes=_merge_kinds([*logs.values()]) | {"system": "code"},
        skipped_sources=tuple(
            f"{n}:{s}" for n, part in by_name.items() for s in part.skipped_sources
        ),
        source=", ".join(logs),
        filters=tuple(f"{n}: {text}" for n, part in by_name.items() for text in part.filters),
        is_cohort=any(part.is_cohort for part in parts),
        pseudonymous=all(part.pseudonymous for part in parts),
        time_zone=zones.pop() if len(zones) == 1 else "UTC",
        present=cuts.pop(),
        is_rewound=parts[0].is_rewound,
        orders={
            name: list(
                dict.fromkeys(value for other in parts for value in other.orders.get(name, ()))
            )
            for part in parts
            for name in part.orders
        },
        lookups=_merge_lookups(logs),
        multi_valued=tuple(dict.fromkeys(name for part in parts for name in part.multi_valued)),
        shadowed=tuple(dict.fromkeys(name for part in parts for name in part.shadowed)),
        has_timestamps=all(part.has_timestamps for part in parts),
        without_users=tuple(
            f"{n}:{prefix}" for n, part in by_name.items() for prefix in part.without_users
        ),
        changed_as={name: field for part in parts for name, field in part.changed_as.items()},
        lost_history=any(part.lost_history for part in parts),
    )


def _merge_kinds(logs: Sequence[EventLog]) -> dict[str, Kind]:
    """An attribute keeps a kind only if every log that has it agrees, or one has people or text."""
    candidates: dict[str, set[Kind | None]] = {}
    for log in logs:
        for name in [*log.schemas[CASES], *log.schemas[EVENTS]]:
            candidates.setdefault(name, set()).add(log.metadata.attributes.get(name))
    merged: dict[str, Kind | None] = {
        name: "text"
        if "text" in kinds
        else "person"
        if "person" in kinds
        else kinds.pop()
        if len(kinds) == 1
        else None
        for name, kinds in candidates.items()
    }
    return {name: kind for name, kind in merged.items() if kind}


def _merge_lookups(logs: Mapping[str, EventLog]) -> dict[str, dict[str, str]]:
    """Ids get their system's prefix. An attribute has a look-up only if every log has one."""
    return {
        attribute: {
            f"{system}:{key}": name
            for system, log in logs.items()
            for key, name in log.metadata.lookups.get(attribute, {}).items()
        }
        for attribute in {name for log in logs.values() for name in log.metadata.lookups}
        if all(
            attribute in log.metadata.lookups
            for log in logs.values()
            if attribute in log.schemas[CASES]
        )
    }
