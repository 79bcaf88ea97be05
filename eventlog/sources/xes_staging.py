"""Stage the traces and events of an XES document under the log's column names."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from eventlog.errors import DataError, format_list
from eventlog.io.tables import Table
from eventlog.io.xes import XesDocument
from eventlog.io.xes_types import EVENT_TIME_KEYS, parse_attributes, select_defaults
from eventlog.model import xes_names as xes
from eventlog.model.columns import is_reserved
from eventlog.sources import xes_note
from eventlog.sources.event_table import NO_TIMESTAMP, ORDER, ROW, EventColumns, add_source_prefix
from eventlog.sources.row_order import resolve_repeated_hour
from eventlog.sources.snapshots.ordering import is_local_time

ROLE_COLUMNS = ("case_id", "activity", "timestamp", "user", "end_timestamp")
TRANSITION, INSTANCE = "__transition", "__instance"


@dataclass(frozen=True)
class XesStaging:
    """Builds the tables of a document. `note` is present if `write_xes` wrote it."""

    document: XesDocument
    note: xes.Note | None
    path: Path
    time_zone: str | None

    @property
    def has_timestamps(self) -> bool:
        return bool(self._time_keys) or self.document.events.traces.is_empty()

    @property
    def has_transition_pairs(self) -> bool:
        keys = self.document.events.columns
        return self.note is not None and xes_note.has_transition_pairs(self.note, keys)

    def build_traces(self) -> pl.DataFrame:
        """Return a row per trace, with `case_id` and the attributes."""
        subject = f"{self.path}, trace attribute"
        values = parse_attributes(
            self.document.traces, self._trace_defaults, subject, self.time_zone
        )
        names = xes_note.map_trace_keys(self.note) if self.note else {xes.NAME: "case_id"}
        traces = _name_columns(values | {xes.NAME: self._assign_case_ids()}, names, ROLE_COLUMNS)
        return xes_note.restore_traces(self.note, traces) if self.note else traces

    def build_events(self, case_ids: pl.Series) -> pl.DataFrame:
        """Return a row per `<event>`, with its roles, `ROW`, `ORDER` and the attributes."""
        table, subject = self.document.events, f"{self.path}, event attribute"
        if len(table.traces) and xes.NAME not in {*table.columns, *self._event_defaults}:
            raise DataError(
                f"{self.path}: no event has the attribute {xes.NAME!r}, which names the activity. "
                f"The events' attributes are: {format_list(table.columns, 20)}."
            )
        values = parse_attributes(table, self._event_defaults, subject, self.time_zone)
        # An activity keeps its spelling, whatever its type.
        activities = table.columns.get(
            xes.NAME, table.traces.cast(pl.String).clear(len(table.traces))
        )
        values[xes.NAME] = activities.fill_null(values.get(xes.NAME, activities).cast(pl.String))
        if xes.RESOURCE in values and (users := values[xes.RESOURCE]).dtype == pl.String:
            values[xes.RESOURCE] = users.set(users == xes.NO_USER, None)
        names: dict[str, str | None] = {xes.NAME: "activity", xes.RESOURCE: "user"}
        names |= xes_note.map_event_keys(self.note, values) if self.note else {}
        names |= {key: name for name, key in self._time_keys.items()}
        lifecycle_keys = {TRANSITION: xes.TRANSITION, INSTANCE: xes.INSTANCE}
        row_numbers = pl.int_range(1, len(table.traces) + 1, eager=True)
        events = _name_columns(values, names, (*ROLE_COLUMNS, *xes_note.COMPUTED_COLUMNS)).hstack(
            [
                case_ids.gather(table.traces),
                row_numbers.alias(ROW),
                row_numbers.alias(ORDER),
                *(values[key].alias(name) for name, key in lifecycle_keys.items() if key in values),
            ]
        )
        if self._time_keys:
            events = self._resolve_local_times(events)
        else:
            events = events.with_columns(timestamp=NO_TIMESTAMP)
        return xes_note.restore_events(self.note, events) if self.note else events

    def build_findings(self, case_ids: pl.Series) -> dict[str, pl.LazyFrame]:
        """Return the rows of the checks on the document's structure, by the check's name."""
        document, case_id = self.document, pl.lit(case_ids).gather("trace").alias("case_id")
        defaulted = [pl.LazyFrame(schema={"trace": pl.UInt32, "key": pl.String})]
        for table, defaults in (
            (document.traces, self._trace_defaults),
            (document.events, self._event_defaults),
        ):
            for key in defaults:
                rows = pl.LazyFrame({"trace": table.traces, "value": table.columns.get(key)})
                defaulted.append(
                    rows.filter(pl.col("value").is_null()).select("trace", key=pl.lit(key))
                )
        loose_events = pl.int_range(1, document.loose_event_count + 1, eager=True)
        return {
            "events_outside_traces": pl.LazyFrame({"row": loose_events}),
            "skipped_elements": document.skipped.lazy().select(case_id, "element", "key"),
            "default_values": pl.concat(defaulted).select(case_id, "key"),
        }

    @cached_property
    def _trace_defaults(self) -> dict[str, tuple[str, str]]:
        return select_defaults(self.document.traces, excluded_keys=(xes.NAME,))

    @cached_property
    def _event_defaults(self) -> dict[str, tuple[str, str]]:
        return select_defaults(self.document.events, excluded_keys=EVENT_TIME_KEYS)

    @cached_property
    def _time_keys(self) -> dict[str, str]:
        """The keys of `timestamp` and `end_timestamp`, where the events have them."""
        types = self.document.events.types
        may_have_start = self.note is None or "end_timestamp" in self.note.types["events"]
        has_start = may_have_start and types.get(xes.START_TIMESTAMP) == {"date"}
        keys = [xes.START_TIMESTAMP] * has_start + [xes.TIMESTAMP] * (xes.TIMESTAMP in types)
        return dict(zip(("timestamp", "end_timestamp"), keys, strict=False))

    def _assign_case_ids(self) -> pl.Series:
        """A trace with no name has its number, and a repeated name gets a suffix such as ` (2)`."""
        table, case_id = self.document.traces, pl.col("case_id")
        traces = pl.DataFrame({"index": table.traces, "name": table.columns.get(xes.NAME)})
        name, number = pl.col("name").cast(pl.String), (pl.col("index") + 1).cast(pl.String)
        ids = traces.select(case_id=pl.when(name != "").then(name).otherwise(number))
        occurrence = pl.int_range(1, pl.len() + 1).over(case_id)
        numbered = pl.when(occurrence > 1).then(pl.format("{} ({})", case_id, occurrence))
        while ids["case_id"].n_unique() < ids.height:
            ids = ids.select(case_id=numbered.otherwise(case_id))
        return ids.to_series()

    def _resolve_local_times(self, events: pl.DataFrame) -> pl.DataFrame:
        if self.time_zone is None:
            return events
        texts = {
            f"__text {name}": self.document.events.columns[key]
            for name, key in self._time_keys.items()
        }
        table = Table(events.with_columns(**texts).lazy(), str(self.path))
        is_local = {name: is_local_time(table, f"__text {name}", None) for name in self._time_keys}
        parsed = {name: pl.col(name) for name in self._time_keys}
        end = "end_timestamp" if "end_timestamp" in parsed else None
        columns = EventColumns(("case_id",), "activity", "timestamp", end_timestamp=end)
        rows = resolve_repeated_hour(table.frame, columns, self.time_zone, is_local, parsed)
        return rows.drop(texts).collect()


def _name_columns(
    values: Mapping[str, pl.Series], names: Mapping[str, str | None], log_columns: Collection[str]
) -> pl.DataFrame:
    """Name each key's column by `names`, where None drops it, or else by the key itself.

    A key that is one of `log_columns`, or is no valid column name, gets a prefix.
    """
    columns = {}
    for key, column in values.items():
        if key in names:
            name = names[key]
        elif key in log_columns or key in names.values() or is_reserved(key) or not key:
            name = add_source_prefix(key, values)
        else:
            name = key
        if name is not None:
            columns[name] = column
    return pl.DataFrame(columns)
