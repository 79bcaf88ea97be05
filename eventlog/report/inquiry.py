"""One log and one clock, and the measures' answers about them, each computed once."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import polars as pl

from eventlog._execution.partition_sources import MemorySource
from eventlog._execution.pipeline import Pipeline
from eventlog.audit.scan import AuditScan
from eventlog.frames.cases import (
    attach_case_columns,
    case_index,
    is_first_in_case,
    is_last_in_case,
    join_by_case,
)
from eventlog.frames.intervals import SINCE, VALUE
from eventlog.frames.log_frames import CASES, CHANGES, EVENTS, LogFrames
from eventlog.frames.spans import LAST_EVENT_TIME
from eventlog.frames.steps import Step
from eventlog.log.event_log import EventLog, require_log
from eventlog.log.expressions import INITIAL
from eventlog.log.outcomes import add_outcomes, end, has_known_times, is_done, is_running
from eventlog.measures import durations
from eventlog.measures.activities import end_activities, start_activities
from eventlog.measures.backlog import backlog
from eventlog.measures.calendar import Calendar
from eventlog.measures.case_table import Boundary
from eventlog.measures.graphs import directly_follows
from eventlog.measures.groups import By
from eventlog.measures.pauses import Pause, build_event_intervals
from eventlog.measures.periods import Periods
from eventlog.measures.statuses import time_in, time_in_status
from eventlog.measures.throughput import summarize, throughput
from eventlog.measures.trend import trend
from eventlog.model.columns import (
    CANCELLED,
    CASE_INDEX,
    DONE,
    MAX_TIMESTAMP,
    MIN_TIMESTAMP,
    ORIGIN_COLUMNS,
    SPAN_FLAGS,
)
from eventlog.model.declarations import Occurrence
from eventlog.report import words
from eventlog.report.maps import Flow

MAX_PERIODS = 24
PERIOD_DAYS = {"1d": 1, "1w": 7, "1mo": 30.5, "1q": 91.5}


@dataclass(frozen=True)
class Inquiry:
    log: EventLog
    start: Boundary = None
    end: Boundary = None
    calendar: Calendar | None = None
    pause: Pause = ()
    statuses: EventLog | None = None
    chosen_period: str | None = None

    def __post_init__(self) -> None:
        require_log(self.log)

    def in_memory(
        self,
        histories: Collection[str] = (),
        initial: Collection[str] = (),
        scan: AuditScan | None = None,
    ) -> Inquiry:
        """With the log built once, and only what the questions read.

        Of the tracked attributes, it keeps these `histories` and these `initial` values.
        """
        log, pipeline = self.log, self.log.pipeline
        paused = [*self.pause] if isinstance(self.pause, Mapping) else ["status"] * bool(self.pause)
        conditions = (b.where for b in (self.start, self.end) if isinstance(b, Occurrence))
        read = [
            name
            for where in conditions
            if where is not None
            for name in log.resolver.resolve_condition(where, EVENTS).columns
        ]
        whole = {DONE, CANCELLED, *histories, *paused}
        first = {name.removeprefix(INITIAL) for name in (*initial, *read)} - whole
        read += [CASE_INDEX, "activity", "timestamp", "end_timestamp", SPAN_FLAGS]
        read += ["user"] if self.start or self.end else []
        columns = [name for name in log.schemas[EVENTS] if name in read]

        def keep(frames: LogFrames) -> dict[str, pl.LazyFrame]:
            kept = {EVENTS: frames.events.select(columns), CASES: frames.cases}
            for name in frames.tracked:
                if name in whole:
                    kept[CHANGES + name] = frames[CHANGES + name].drop("case_id")
                elif name in first:
                    kept[CHANGES + name] = (
                        frames[CHANGES + name].filter(is_first_in_case).select(case_index, "old")
                    )
            return kept

        job = pipeline.prepare(keep)
        if scan is not None and scan.can_replace(pipeline.source):
            partitions = scan.run_with(pipeline.absorb_steps(job))
            present = log.metadata.present or scan.present
        else:
            partitions, present = pipeline.run_with_present(job, log.metadata.present)
        source = MemorySource(partitions, {name: log.schemas[name] for name in partitions[0]})
        return replace(
            self,
            log=EventLog(Pipeline.from_source(source), log.metadata).with_metadata(present=present),
        )

    @property
    def is_working_time(self) -> bool:
        return self.calendar is not None

    @property
    def clock(self) -> dict[str, Any]:
        return {
            "start": self.start,
            "end": self.end,
            "calendar": self.calendar,
            "pause": self.pause,
        }

    def summary(self, by: By = None) -> pl.DataFrame:
        found = summarize(self.log, by=by, **self.clock)
        return found.drop("p90_all", *["mean", "p90", "median_users"] * (by is not None)).collect()

    @cached_property
    def total(self) -> dict[str, Any]:
        return self.summary().row(0, named=True)

    @cached_property
    def cases(self) -> pl.DataFrame:
        return throughput(self.log, **self.clock).select("duration", "users").collect()

    @cached_property
    def ages(self) -> pl.DataFrame:
        """Of the running cases. A log already stands at its present, so it needs no `as_of`."""
        now = self.log.with_metadata(present=self.log.present or MIN_TIMESTAMP, is_rewound=True)
        return throughput(now, **self.clock).select("case_id", "age").drop_nulls().collect()

    @cached_property
    def extent(self) -> dict[str, Any]:
        time = pl.col("timestamp")
        plausible = time.filter(time.is_between(MIN_TIMESTAMP, MAX_TIMESTAMP))
        each = self.log.apply(
            lambda frames: frames.events.select(events=pl.len(), first=plausible.min())
        )
        found = each.select(pl.col("events").sum(), pl.col("first").min())
        return found.collect().row(0, named=True)

    @cached_property
    def every(self) -> str:
        """The shortest period of which a chart can show all."""
        if self.chosen_period is not None:
            return Periods.parse(self.chosen_period, self.log.time_zone).every
        first, present = self.extent["first"], self.log.present
        days = (present - first).days + 1 if first and present else 1
        return next((p for p, size in PERIOD_DAYS.items() if days <= MAX_PERIODS * size), "1y")

    @cached_property
    def trend(self) -> pl.DataFrame:
        found = trend(self.log, self.every, **self.clock)
        # A placeholder date would add centuries in which nothing happened.
        first: datetime = self.extent["first"] or MAX_TIMESTAMP
        periods, period = Periods.parse(self.every, self.log.time_zone), pl.col("period")
        # A log that ends at the midnight which starts a period has nothing of that period.
        last = periods.truncate(
            pl.lit((self.log.present or MAX_TIMESTAMP) - timedelta(microseconds=1))
        )
        has_any = pl.sum_horizontal("opened", "reopened", "closed") > 0
        return found.filter(
            period >= periods.truncate(pl.lit(first)), (period <= last) | has_any
        ).collect()

    def backlog(self, by: By) -> pl.DataFrame:
        return backlog(self.log, self.every, by, calendar=self.calendar).collect()

    @cached_property
    def until_done(self) -> EventLog:
        """Without what happened to a case after it was done, when nobody was waiting any more."""
        metadata, done_at = self.log.metadata, pl.col("__done_at")

        def cut(frames: LogFrames) -> LogFrames:
            cases = add_outcomes(frames.cases, metadata).with_columns(
                __done_at=pl.when(is_done).then(end)
            )
            events = attach_case_columns(frames.events, cases, ["__done_at"]).remove(
                pl.col("timestamp") > done_at
            )
            cases = cases.with_columns(pl.coalesce(done_at, LAST_EVENT_TIME).alias(LAST_EVENT_TIME))
            return frames.with_events(events.drop("__done_at")).with_cases(
                cases.select(*frames.cases.collect_schema())
            )

        return self.log.with_steps(Step.from_function(cut, keeps_schemas=True))

    @cached_property
    def activity_flow(self) -> Flow:
        return Flow.of(
            directly_follows(self.until_done, calendar=self.calendar).collect(),
            start_activities(self.log).collect(),
            end_activities(self.until_done).collect(),
        )

    @property
    def has_statuses(self) -> bool:
        return self.statuses is not None or "status" in self.log.tracked

    def _counted(self, frames: LogFrames) -> pl.LazyFrame:
        """The cases whose times are known, and which of them the process still has open."""
        known = add_outcomes(frames.cases, self.log.metadata).filter(has_known_times)
        return known.select(case_index, "case_id", running=is_running)

    @cached_property
    def _visits(self) -> EventLog:
        """An event for each status that a counted case entered."""
        given = None if self.statuses is None else self.statuses.apply(_entered).collect().lazy()

        def keep(frames: LogFrames) -> dict[str, pl.LazyFrame]:
            counted = self._counted(frames)
            if given is None:
                visits = join_by_case(_entered(frames).drop("case_id"), counted, "inner")
            else:
                visits = counted.join(given, "case_id", maintain_order="left_right")
            return {EVENTS: visits.drop("case_id")}

        partitions = [*self.log.pipeline.run(self.log.pipeline.prepare(keep))]
        schema = pl.Schema(
            {**partitions[0][EVENTS].schema, **dict.fromkeys(ORIGIN_COLUMNS, pl.String())}
        )
        return EventLog(Pipeline.from_source(MemorySource(partitions, {EVENTS: schema})))

    @cached_property
    def status_ends(self) -> pl.DataFrame:
        """`status`, the `cases` that stand in it, and how many of them are `running`."""
        last = self._visits.apply(
            lambda frames: frames.events.filter(is_last_in_case).select(
                "running", status="activity"
            )
        )
        ends = last.group_by("status").agg(cases=pl.len(), running=pl.col("running").sum())
        return ends.sort("cases", "status", descending=[True, False]).collect()

    @cached_property
    def status_flow(self) -> Flow:
        steps = directly_follows(self._visits, calendar=self.calendar).collect()
        return Flow.of(steps, start_activities(self._visits).collect(), self.status_ends)

    @cached_property
    def waits(self) -> pl.DataFrame:
        """The open statuses, longest wait first: `cases`, `now`, `mean`, `median` and `p90`."""
        source = self.statuses or self.log
        if "status" in source.tracked:
            stays = time_in(source, "status", calendar=self.calendar)
        else:
            stays = time_in_status(source, calendar=self.calendar).rename({"status": "value"})
        counted = self.log.apply(self._counted).select("case_id").collect().to_series()
        found = (
            stays.filter(pl.col("case_id").is_in(counted.implode()))
            .select("duration", status=_status_name("value"))
            .collect()
            .lazy()
            .group_by("status")
            .agg(cases=pl.len(), **durations.build_statistics(pl.col("duration")))
            .join(self.status_ends.lazy().drop("cases"), "status", "left")
            .with_columns(now=pl.col("running").fill_null(0))
        )
        # A case that starts closed is open for no time in its closed status.
        is_open = ~pl.col("status").is_in(self._final_statuses) | (pl.col("now") > 0)
        is_open |= (pl.col("mean") > timedelta()) & ("status" in source.tracked)
        return found.filter(is_open).sort("median", "status", descending=[True, False]).collect()

    @property
    def _final_statuses(self) -> Sequence[str]:
        """Those in which finished cases stand."""
        return self.status_ends.filter(pl.col("cases") > pl.col("running"))["status"].to_list()


def _entered(frames: LogFrames) -> pl.LazyFrame:
    intervals = (
        frames.get_intervals("status")
        if "status" in frames.tracked
        else build_event_intervals(frames)
    )
    return intervals.select(case_index, "case_id", activity=_status_name(VALUE), timestamp=SINCE)


def _status_name(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.String).fill_null(words.name(None)).cast(pl.Categorical)
