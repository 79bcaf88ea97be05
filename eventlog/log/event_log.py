"""`EventLog`: lazy frames, their metadata, and the methods that derive further logs."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from eventlog._execution.partition_sources import MemorySource
from eventlog._execution.pipeline import Pipeline
from eventlog._execution.polars_compat import attach_time_zone, scan_batches
from eventlog._execution.projection import to_log_frames
from eventlog.compiler.process import CompiledProcess
from eventlog.errors import DeclarationError, format_list, require_known
from eventlog.frames.log_frames import CASES, EVENTS, LogFrames, list_tracked
from eventlog.frames.steps import UPDATE_SPANS, Step
from eventlog.io import saved_logs
from eventlog.log import filters, shaping
from eventlog.log.as_of import build_as_of_steps
from eventlog.log.expressions import (
    OUTCOME_SCHEMA,
    THROUGHPUT_SCHEMA,
    ExpressionResolver,
    describe_condition,
    require_history,
    require_timestamps,
)
from eventlog.log.filters import PeriodCases
from eventlog.model.columns import MIN_TIMESTAMP, filter_public
from eventlog.model.metadata import Kind, LogMetadata
from eventlog.parsing.columns import TimeLike, parse_instant
from eventlog.parsing.times import parse_duration, validate_time_zone

PartitionFunction = Callable[[LogFrames], pl.LazyFrame]
COHORT_COLUMNS = {*OUTCOME_SCHEMA, "status", "is_closed", "is_deleted"} - {"users"}
"""Cases that are selected by one of these, or by a time, are a cohort."""


@dataclass(frozen=True, eq=False, repr=False)
class EventLog:
    """Events and their cases. Nothing is computed until a frame is collected or written.

    `Process.build`, `el.from_frame`, `el.from_snapshots`, `el.read_xes` and `el.load` return one.

    Examples:
        >>> log.events.select("case_id", "activity").collect().row(0)
        (1, 'Raise Issue')
    """

    pipeline: Pipeline
    metadata: LogMetadata = field(default_factory=LogMetadata)
    processes: Mapping[str, CompiledProcess] = field(default_factory=dict)
    """For the audit: each process that the log was built by, by the prefix of its case ids."""

    def __reduce__(self) -> tuple[Any, ...]:
        # The tables hold what the log leaves out: free text, and the people behind pseudonyms.
        collected = replace(self, pipeline=self.pipeline.without_executor()).collect()
        return EventLog, (collected.pipeline, collected.metadata)

    @property
    def schemas(self) -> Mapping[str, pl.Schema]:
        """The schema of each frame that `apply` provides, with its internal columns."""
        return self.pipeline.schemas

    @property
    def events(self) -> pl.LazyFrame:
        """One row per event, ordered by case, timestamp, sequence, sorting and origin."""
        return self._scan_frame(EVENTS)

    @property
    def cases(self) -> pl.LazyFrame:
        """One row per case, ordered by `case_id`."""
        return self._scan_frame(CASES)

    @property
    def activities(self) -> list[str]:
        """The activities that this log can hold."""
        dtype = self.schemas[EVENTS]["activity"]
        assert isinstance(dtype, pl.Enum)
        return dtype.categories.to_list()

    @property
    def skipped_sources(self) -> tuple[str, ...]:
        """The optional sources that gave no events because their tables were missing."""
        return self.metadata.skipped_sources

    @property
    def present(self) -> datetime | None:
        """The time given to `as_of`, else that of the last sync, else the source's latest row."""
        return self.metadata.present or self.pipeline.source.find_present(self.pipeline.resources)

    @property
    def time_zone(self) -> str:
        """The zone of periods, reports, and arguments that have none. Columns stay in UTC."""
        return self.metadata.time_zone

    @property
    def tracked(self) -> list[str]:
        """The case attributes that have a history."""
        return filter_public(list_tracked(self.schemas))

    def history(self, attribute: str) -> pl.LazyFrame:
        """Return the intervals in which each case had each value of a tracked attribute.

        Args:
            attribute: A name from `log.tracked`.

        Returns:
            One row per interval, in order, with columns `case_id`, `value`, `since` and `until`.
            `until` is null for the current value.

        Raises:
            DeclarationError: If `attribute` is not tracked.

        Examples:
            >>> log.history("status").select("case_id", "value").collect().row(0)
            (1, 'Feedback')
        """
        self.require_tracked(attribute)
        return self.apply(lambda frames: frames.history(attribute))

    def as_of(self, time: TimeLike) -> EventLog:
        """Return the log as it stood at an earlier time.

        Args:
            time: A datetime, a date or text. Without a zone it is in the log's.

        Returns:
            The cases that had started, their events up to and including `time`, and the values
            that tracked attributes had then. Its present is `time`.

        Raises:
            DeclarationError: If the log has lost its history, or was cut at an earlier time.
            DataError: If `time` is not a valid time.

        Examples:
            >>> log.as_of("2025-07-01").cases.collect().height
            139
        """
        require_timestamps(self.metadata)
        present = parse_instant(time, "as_of", self.time_zone)
        if self.metadata.is_rewound and present > (cut := self.present or present):
            raise DeclarationError(
                f"as_of={time!r} is later than {cut:%Y-%m-%d %H:%M} UTC, at which this log was "
                "cut. "
                "Call as_of on the whole log."
            )
        log = self.with_metadata(present=present, is_rewound=True)
        if self.metadata.lost_history and present >= (self.present or present):
            return log
        require_history(self.metadata)
        return log.with_steps(
            *build_as_of_steps(present, list_tracked(self.schemas), self.metadata)
        )

    def in_zone(self, time_zone: str) -> EventLog:
        """Return the same log with another time zone for periods, reports and arguments.

        Args:
            time_zone: An IANA name, such as `"Europe/Berlin"`.

        Returns:
            The log. Its columns stay in UTC.

        Raises:
            DeclarationError: If `time_zone` is unknown.

        Examples:
            >>> log.in_zone("Asia/Tokyo").time_zone
            'Asia/Tokyo'
        """
        return self.with_metadata(time_zone=validate_time_zone(time_zone))

    def apply(self, measure: PartitionFunction) -> pl.LazyFrame:
        """Apply a function to each partition of cases, and concatenate the results.

        A case's rows must not depend on other cases, so aggregate across cases afterwards. Only
        the columns that the function reads are computed.

        Args:
            measure: A function from `el.LogFrames` to a `LazyFrame`.

        Returns:
            The rows of all partitions, in the order of the case ids.

        Raises:
            DeclarationError: If `measure` reads an unknown column, or its schema depends on rows.

        Examples:
            >>> def count_events(frames):
            ...     return frames.events.group_by("case_id").len()
            >>> log.apply(count_events).select(pl.col("len").sum()).collect().item()
            3067
        """
        internal = [n for schema in self.schemas.values() for n in schema if n.startswith("__")]
        full_schema = self._infer_schema(measure)
        schema = pl.Schema({n: t for n, t in full_schema.items() if not n.startswith((*internal,))})
        pipeline = self.pipeline

        def build_outputs(columns: Sequence[str], frames: LogFrames) -> dict[str, pl.LazyFrame]:
            rows = _require_frame(measure(frames))
            if (actual := rows.collect_schema()) != full_schema:
                raise DeclarationError(
                    f"The measure's columns depend on the rows: {format_list(full_schema, 8)} for "
                    f"no cases, and {format_list(actual, 8)} for some. Pivot after apply()."
                )
            return {"rows": rows.select(*columns)}

        def compute_batches(columns: Sequence[str]) -> Iterator[pl.DataFrame]:
            job = pipeline.prepare(partial(build_outputs, columns))
            return (outputs["rows"] for outputs in pipeline.run(job))

        return attach_time_zone(scan_batches(compute_batches, schema), self.time_zone)

    def aggregate(
        self, measure: PartitionFunction, combine: Callable[[pl.LazyFrame, datetime], pl.LazyFrame]
    ) -> pl.LazyFrame:
        """Apply a function to each partition, and combine the results with the log's present.

        The present comes from the same pass over the tables, when the result is collected.

        Args:
            measure: A function from `el.LogFrames` to a `LazyFrame`, as for `apply`.
            combine: A function of the rows of all partitions and the present.

        Returns:
            The result of `combine`.

        Raises:
            DeclarationError: If `measure` reads an unknown column.

        Examples:
            >>> def select_times(frames):
            ...     return frames.cases.select("created_on")
            >>> def get_oldest_age(rows, present):
            ...     return rows.select(age=present - pl.col("created_on").min())
            >>> log.aggregate(select_times, get_oldest_age).collect().item().days > 365
            True
        """
        schema = combine(
            self._infer_schema(measure).to_frame().lazy(), MIN_TIMESTAMP
        ).collect_schema()
        pipeline, known_present = self.pipeline, self.metadata.present

        def compute_batches(columns: Sequence[str]) -> Iterator[pl.DataFrame]:
            job = pipeline.prepare(lambda frames: {"rows": measure(frames)})
            outputs, present = pipeline.run_with_present(job, known_present)
            rows = pl.concat(each["rows"] for each in outputs).lazy()
            del outputs
            yield (
                combine(rows, present or MIN_TIMESTAMP).select(*columns).collect(engine="in-memory")
            )

        return attach_time_zone(scan_batches(compute_batches, schema), self.time_zone)

    def plan(self) -> pl.LazyFrame:
        """Return the events as one Polars plan: the plan that runs on each partition.

        Read it with `.explain()`. Collecting it is slower than collecting `log.events`, and needs
        the whole log in memory.

        Returns:
            The rows of `log.events`. For a log that is not computed from its tables, `log.events`.

        Raises:
            DeclarationError: If a declared history does not fit its source.

        Examples:
            >>> "JOIN" in log.plan().explain()
            True
        """
        if self.metadata.pseudonymous:
            return self.events
        columns = filter_public(self.schemas[EVENTS])
        frames = self.pipeline.build_lazy_frames(self.pipeline.select({EVENTS: columns}).projection)
        return frames[EVENTS].select(*columns) if frames else self.events

    def collect(self) -> EventLog:
        """Compute the log once and keep it in memory, before asking it several questions.

        Returns:
            The same log. Only its audit still reads the source tables.

        Raises:
            DataError: If a source file cannot be read.

        Examples:
            >>> log.collect().cases.collect().height
            387
        """
        partitions, present = self.pipeline.run_with_present(
            self.pipeline.select(), self.metadata.present
        )
        pipeline = Pipeline.from_source(MemorySource(partitions, self.schemas))
        return replace(self, pipeline=pipeline).with_metadata(present=present)

    def save(self, folder: str | PathLike[str]) -> None:
        """Store the log as Parquet files, atomically. `el.load` opens it.

        Args:
            folder: A directory that is new, empty, or holds a saved log.

        Raises:
            StoreError: If `folder` holds other files, or cannot be written.

        Examples:
            >>> log.save("issues")
        """
        saved_logs.write_log(self.pipeline, self.metadata, Path(folder))

    def using(
        self,
        executor: Executor | Any = None,
        *,
        scratch: str | PathLike[str] | None = None,
        memory: int | None = None,
        part_rows: int | None = None,
    ) -> EventLog:
        """Return the same log, computed with other resources.

        Args:
            executor: A Dask client or a `concurrent.futures` executor.
            scratch: The directory for scratch files. All of an executor's workers must see it.
            memory: How many bytes of source rows may be held in memory, and not in `scratch`.
            part_rows: The approximate number of source rows in a partition.

        Returns:
            The log. Its results do not change.

        Raises:
            DeclarationError: If `executor` is a process pool or lacks `scratch`, or `part_rows` is
                below 1.

        Examples:
            >>> log.using(part_rows=500).cases.collect().height
            387
        """
        resources = self.pipeline.resources.with_options(executor, scratch, memory, part_rows)
        return replace(self, pipeline=replace(self.pipeline, resources=resources))

    def filter_cases(self, condition: pl.Expr | str) -> EventLog:
        """Keep the cases that meet a condition, with all their events.

        Args:
            condition: A Polars expression or SQL text over the attributes, the columns of
                `throughput`, `age`, and initial values such as `initial_priority`.

        Returns:
            The filtered log.

        Raises:
            DeclarationError: If `condition` reads an unknown column or value, or mixes types.

        Examples:
            >>> log.filter_cases("tracker = 'Bug' AND state = 'done'").cases.collect().height
            106
        """
        resolved, schema = self.resolver.resolve_condition(condition, CASES), self.schemas[CASES]
        is_cohort = any(
            name in COHORT_COLUMNS or schema.get(name) in (pl.Date, pl.Datetime)
            for name in resolved.columns
        )
        description = f"cases {describe_condition(condition, resolved, self.metadata)}"
        function = partial(filters.filter_cases, resolved)
        return self._filter_cases(function, description, is_cohort, resolved.is_row_wise)

    def filter_events(self, condition: pl.Expr | str) -> EventLog:
        """Keep the events that meet a condition. Every case stays, even with no event left.

        Args:
            condition: A Polars expression or SQL text over the event's columns and its case's.

        Returns:
            The filtered log.

        Raises:
            DeclarationError: If `condition` reads an unknown column or value, or mixes types.

        Examples:
            >>> log.filter_events("activity = 'Take Note'").events.collect().height
            507
        """
        resolved = self.resolver.resolve_condition(condition, EVENTS)
        step = Step.from_function(
            partial(filters.filter_events, resolved),
            is_per_case=resolved.is_row_wise,
            keeps_schemas=True,
        )
        description = f"events {describe_condition(condition, resolved, self.metadata)}"
        return self.with_steps(step, UPDATE_SPANS).with_metadata(
            filters=(*self.metadata.filters, description)
        )

    def filter_containing(self, *activities: str, keep: bool = True) -> EventLog:
        """Keep the cases that have any of some activities.

        Args:
            *activities: Names from `log.activities`.
            keep: If False, drop those cases and keep the others.

        Returns:
            The filtered log.

        Raises:
            DeclarationError: If an activity is unknown.

        Examples:
            >>> log.filter_containing("Raise Issue", keep=False).cases.collect().height
            0
        """
        names = self.resolve_activities(*activities)
        description = f"cases {'with' if keep else 'without'} {' or '.join(names)}"
        return self._filter_cases(partial(filters.filter_containing, names, keep), description)

    def filter_variants(self, *variants: Sequence[str], keep: bool = True) -> EventLog:
        """Keep the cases that follow one of some sequences of activities exactly.

        Args:
            *variants: Lists of names from `log.activities`.
            keep: If False, drop those cases and keep the others.

        Returns:
            The filtered log.

        Raises:
            DeclarationError: If a variant is not a list, or an activity is unknown.

        Examples:
            >>> log.filter_variants(["Raise Issue", "Close Issue"]).cases.collect().height
            17
        """
        if any(isinstance(variant, str) for variant in variants):
            raise DeclarationError(
                "A variant is a list of activities: filter_variants(['a', 'b'])."
            )
        require_known(
            "activity", {name for variant in variants for name in variant}, self.activities
        )
        function = partial(filters.filter_variants, variants, keep)
        return self._filter_cases(function, "cases chosen by their path", is_cohort=True)

    def filter_follows(
        self,
        a: str | Sequence[str],
        b: str | Sequence[str],
        directly: bool = False,
        within: timedelta | str | None = None,
        keep: bool = True,
    ) -> EventLog:
        """Keep the cases in which some `a` is followed by some `b`.

        Args:
            a: An activity, or several.
            b: An activity, or several.
            directly: If True, no other event may lie between the two.
            within: The longest wait between the two, such as `"2d"`.
            keep: If False, drop those cases and keep the others.

        Returns:
            The filtered log.

        Raises:
            DeclarationError: If an activity is unknown, or `within` is not a duration.

        Examples:
            >>> log.filter_follows("Take Note", "Raise Issue").cases.collect().height
            0
        """
        max_wait = None if within is None else parse_duration(within, "within")
        if max_wait is not None:
            require_timestamps(self.metadata)
        first, second = self.resolve_activities(a), self.resolve_activities(b)
        function = partial(filters.filter_followed_by, first, second, directly, max_wait, keep)
        return self._filter_cases(function, "cases chosen by what follows what")

    def filter_period(
        self,
        start: TimeLike | None = None,
        end: TimeLike | None = None,
        *,
        cases: PeriodCases = "started",
        time_zone: str | None = None,
    ) -> EventLog:
        """Keep whole cases by their start and end, as `throughput` has them.

        Args:
            start: The first instant of the period.
            end: The first instant after the period.
            cases: Keep those `"started"`, `"ended"`, `"contained"` or `"overlapping"` in it.
            time_zone: The zone of `start` and `end` if they have none. By default the log's.

        Returns:
            The filtered log.

        Raises:
            DeclarationError: If `cases` is unknown, or `start` is after `end`.
            DataError: If `start` or `end` is not a valid time.

        Examples:
            >>> log.filter_period("2025-01-01", "2026-01-01").cases.collect().height
            225
        """
        require_timestamps(self.metadata)
        require_known("choice of cases", [cases], filters.PERIOD_CASES)
        since = (
            None if start is None else parse_instant(start, "start", time_zone or self.time_zone)
        )
        until = None if end is None else parse_instant(end, "end", time_zone or self.time_zone)
        if since and until and until < since:
            raise DeclarationError(f"The period's start, {start}, is after its end, {end}.")
        metadata = (
            self.with_metadata(present=self.present) if cases == "overlapping" else self
        ).metadata
        limits = f" from {start}" * (start is not None) + f" before {end}" * (end is not None)
        function = partial(filters.filter_period, since, until, cases, metadata)
        return self._filter_cases(function, f"cases {cases}{limits}", is_cohort=True)

    def with_case_columns(self, *exprs: pl.Expr, **named: pl.Expr) -> EventLog:
        """Add or replace case attributes. One that is replaced loses its history.

        Args:
            *exprs: Expressions over the columns that `filter_cases` sees.
            **named: Further expressions, by the name of their column.

        Returns:
            The log with those attributes.

        Raises:
            DeclarationError: If an expression reads an unknown column, or a name is reserved.

        Examples:
            >>> slow = log.with_case_columns(is_slow=pl.col("duration") > pl.duration(days=30))
            >>> slow.cases.collect_schema()["is_slow"]
            Boolean
        """
        resolver = self.resolver
        columns = {column.name: column for column in map(resolver.resolve_column, exprs)}
        columns |= {name: resolver.resolve_column(expr) for name, expr in named.items()}
        shaping.require_free_names(columns)
        is_row_wise = all(column.is_row_wise for column in columns.values())
        step = Step.from_function(
            partial(shaping.add_case_columns, columns), is_per_case=is_row_wise
        )
        kinds = {
            name: shaping.infer_kind(column, self.metadata) for name, column in columns.items()
        }
        return replace(
            self.with_steps(step), metadata=shaping.describe_new_attributes(self.metadata, kinds)
        )

    def join_cases(
        self, frame: pl.DataFrame | pl.LazyFrame, on: str | Sequence[str] = "case_id"
    ) -> EventLog:
        """Add a table's columns to the cases, by a left join. The table is read now.

        Args:
            frame: A table, or a measure's result, with one row per key.
            on: The case columns to join on, by their current values.

        Returns:
            The log with the table's other columns as attributes.

        Raises:
            DeclarationError: If a key is unknown, or the cases already have one of the columns.
            DataError: If a key occurs twice in `frame`.

        Examples:
            >>> teams = pl.DataFrame({"assignee": [5, 6], "team": ["Desk", "Shop"]})
            >>> "team" in log.join_cases(teams, on="assignee").cases.collect_schema()
            True
        """
        keys = [on] if isinstance(on, str) else [*on]
        rows = shaping.read_lookup_table(frame, keys, self.schemas[CASES], self.metadata)
        kinds: dict[str, Kind | None] = {
            name: "unsure" if dtype == pl.Int64 else None
            for name, dtype in rows.drop(keys).schema.items()
        }
        log = self.with_steps(Step.from_function(partial(shaping.join_cases, rows, keys)))
        log = replace(log, metadata=shaping.describe_new_attributes(self.metadata, kinds))
        return log.with_metadata(
            shadowed=(*self.metadata.shadowed, *(n for n in kinds if n in THROUGHPUT_SCHEMA))
        )

    def rename_activities(self, mapping: Mapping[str, str]) -> EventLog:
        """Give activities other names. Several may become one, and the span stays where it was.

        Args:
            mapping: The new name of each activity that is to be renamed.

        Returns:
            The log with those names.

        Raises:
            DeclarationError: If an old name is unknown, or a new one is not text.

        Examples:
            >>> "Reply" in log.rename_activities({"Take Note": "Reply"}).activities
            True
        """
        if not isinstance(mapping, Mapping) or not all(
            isinstance(n, str) and n for n in mapping.values()
        ):
            raise DeclarationError(
                "mapping: expected old and new names, as in {'Take Note': 'Reply'}."
            )
        self.resolve_activities(*mapping)
        names = {old: mapping.get(old, old) for old in self.activities}
        log = self.with_steps(Step.from_function(partial(shaping.rename_activities, names)))
        return log.with_metadata(
            activities=shaping.describe_renamed_activities(mapping, self.metadata)
        )

    # The methods below are for the package's own measures, sources and exports.

    @property
    def resolver(self) -> ExpressionResolver:
        return ExpressionResolver(self.schemas, self.metadata, lambda: self.present)

    def with_steps(self, *steps: Step) -> EventLog:
        pipeline = self.pipeline
        for step in steps:
            pipeline = pipeline.with_step(step)
        return replace(self, pipeline=pipeline)

    def with_metadata(self, **fields: Any) -> EventLog:
        return replace(self, metadata=self.metadata.model_copy(update=fields))

    def resolve_activities(self, *activities: str | Sequence[str]) -> list[str]:
        """Return names and lists of names as one list, and raise if one is unknown."""
        names: list[Any] = [
            n for each in activities for n in (each if isinstance(each, list | tuple) else [each])
        ]
        require_known("activity", names, self.activities)
        return names

    def require_tracked(self, attribute: str) -> None:
        require_history(self.metadata)
        require_known("case attribute", [attribute], filter_public(self.schemas[CASES]))
        if attribute not in self.tracked:
            raise DeclarationError(
                f"The attribute {attribute!r} has no history. Tracked: "
                f"{format_list(self.tracked)}. "
                "A process declares one with Process(history=[el.History(...)])."
            )

    def _filter_cases(
        self,
        function: Callable[[LogFrames], LogFrames],
        description: str,
        is_cohort: bool = False,
        is_per_case: bool = True,
    ) -> EventLog:
        step = Step.from_function(
            function, is_per_case=is_per_case, filters_cases=True, keeps_schemas=True
        )
        return self.with_steps(step).with_metadata(
            filters=(*self.metadata.filters, description),
            is_cohort=self.metadata.is_cohort or is_cohort,
        )

    def _scan_frame(self, name: str) -> pl.LazyFrame:
        schema = pl.Schema({n: self.schemas[name][n] for n in filter_public(self.schemas[name])})
        return attach_time_zone(self.pipeline.scan(name, schema), self.time_zone)

    def _infer_schema(self, measure: PartitionFunction) -> pl.Schema:
        self.pipeline.source.verify()
        try:
            return _require_frame(measure(to_log_frames({}, self.schemas))).collect_schema()
        except pl.exceptions.ColumnNotFoundError as error:
            frames = (
                f"{n} {format_list(filter_public(self.schemas[n]), 30)}" for n in (EVENTS, CASES)
            )
            raise DeclarationError(
                f"The measure reads a column that is not there: {str(error).split(';')[0][:100]}. "
                f"The frames have: {'; '.join(frames)}. For a case's times, join "
                "el.throughput(log)."
            ) from None

    def __repr__(self) -> str:
        attributes = ", ".join(filter_public(self.schemas[CASES])[1:]) or "none"
        return f"<EventLog: {len(self.activities)} activities; case attributes: {attributes}>"

    def _repr_html_(self) -> str:
        def count_rows(frames: LogFrames) -> pl.LazyFrame:
            time = pl.when(self.metadata.has_timestamps).then("timestamp")
            events = frames.events.select(events=pl.len(), first=time.min(), last=time.max())
            return events.join(frames.cases.select(cases=pl.len()), how="cross")

        totals = self.apply(count_rows).select(
            pl.col("cases", "events").sum(),
            pl.min("first").dt.to_string("%F %R"),
            pl.max("last").dt.to_string("%F %R"),
        )
        case_count, event_count, first, last = totals.collect().row(0)
        cells = {
            "Cases": f"{case_count:,}",
            "Events": f"{event_count:,}",
            "First event": first or "",
            "Last event": last or "",
            "Activities": str(len(self.activities)),
            "Case attributes": ", ".join(filter_public(self.schemas[CASES])[1:]),
        }
        rows = (
            f"<tr><th>{name}</th><td>{html.escape(text)}</td></tr>" for name, text in cells.items()
        )
        return f"<table><caption>Event log (UTC)</caption>{''.join(rows)}</table>"


def _require_frame(rows: object) -> pl.LazyFrame:
    if not isinstance(rows, pl.LazyFrame | pl.DataFrame):
        raise DeclarationError(f"Expected the measure to return a LazyFrame, got {rows!r:.60}.")
    return rows.lazy()


def require_log(log: object, as_of: TimeLike | None = None) -> EventLog:
    """Return the `log` argument of a public function, as it stood at its `as_of` argument."""
    if not isinstance(log, EventLog):
        raise DeclarationError(
            f"Expected an event log, got {type(log).__name__}. A process builds one, as in "
            "redmine.ISSUES.build(tables), and el.from_frame makes one from a table of events."
        )
    return log if as_of is None else log.as_of(as_of)


def load(folder: str | PathLike[str]) -> EventLog:
    """Open a log that `log.save` wrote, and check each file against its checksum.

    Args:
        folder: The directory of the saved log.

    Returns:
        The log, with its span, history and present. Its files are read when it is queried.

    Raises:
        StoreError: If `folder` holds no saved log, or a corrupt one.

    Examples:
        >>> log.save("saved")
        >>> el.summarize(el.load("saved")).collect()["done"].item()
        283
    """
    return EventLog(*saved_logs.read_log(Path(folder)))
