"""One pass over a process's tables, for the audit's counts and checks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from typing import TypeVar

import polars as pl

from eventlog._execution.partition_sources import PartitionSource
from eventlog._execution.pipeline import Job, Pipeline
from eventlog._execution.polars_compat import scan_batches
from eventlog._execution.projection import Partition
from eventlog._execution.resources import Resources
from eventlog._execution.table_source import TableSource
from eventlog.audit import anomalies, rule_counts
from eventlog.compiler import ledger
from eventlog.compiler.columns import RAW_ROW, SOURCE_INDEX
from eventlog.compiler.process import CompiledProcess
from eventlog.compiler.scope import Query, Scope
from eventlog.frames.present import LATEST_TIMES
from eventlog.model.columns import MAX_TIMESTAMP

R = TypeVar("R")
CHECK = "check "
COUNT_OUTPUTS = (ledger.ROW_COUNTS, ledger.RULE_COUNTS, ledger.CASES_WITHOUT_ID, LATEST_TIMES)


class AuditScan:
    """Runs the process's plan, with the audit's side outputs.

    Args:
        process: The process.
        resources: Where to run it.
        max_time: Later events are implausible.
        explains_rules: Whether to count the rows that meet each rule, which `rules` needs.
    """

    def __init__(
        self,
        process: CompiledProcess,
        resources: Resources,
        max_time: datetime = MAX_TIMESTAMP,
        *,
        explains_rules: bool = True,
    ) -> None:
        self.process, declaration = process, process.declaration
        queries: dict[str, tuple[Callable[[Scope], pl.LazyFrame], bool]] = {
            CHECK + check.name: (check.rows, check.by_case and bool(declaration.by_case))
            for check in declaration.checks
        }
        for source in process.sources if explains_rules else ():
            # A split source's rules need no join, so they run faster in a scan of its table.
            is_local = source.by_case and not (
                source.is_split and source.table in process.partition_keys
            )
            queries |= {
                n: (build, is_local) for n, build in rule_counts.build_rule_queries(source).items()
            }
        self._global_queries = {
            name: build for name, (build, is_local) in queries.items() if not is_local
        }
        local_queries = {
            name: Query(build) for name, (build, is_local) in queries.items() if is_local
        }
        self.source = TableSource(process, local_queries)
        self._pipeline = replace(Pipeline.from_source(self.source), resources=resources)
        self._side_outputs = [*COUNT_OUTPUTS, *local_queries]
        self._find_anomalies = partial(
            anomalies.find_anomalies,
            process.local_time_zones,
            max_time,
            declaration.span is not None,
        )
        self._partitions: list[Partition] | None = None

    def can_replace(self, source: PartitionSource) -> bool:
        """Return whether `source` computes the same log as this scan does."""
        return isinstance(source, TableSource) and source.process is self.process

    def run_with(self, job: Job[R]) -> list[R]:
        """Run the pass, and in it a further job on the process's unfiltered log."""
        both = self._pipeline.prepare(self._find_anomalies).zip(job)
        results = [*self._pipeline.run_with_side_outputs(both, self._side_outputs)]
        self._partitions = [found | side_outputs for (found, _), side_outputs in results]
        return [result for (_, result), _ in results]

    @cached_property
    def outputs(self) -> Partition:
        if self._partitions is None:
            self.run_with(Job({}, lambda _: None))
        assert self._partitions is not None
        outputs = {
            name: pl.concat(p[name] for p in self._partitions) for name in self._partitions[0]
        }
        scope = self.process.scope
        return outputs | {
            name: build(scope).lazy().collect() for name, build in self._global_queries.items()
        }

    @cached_property
    def present(self) -> datetime | None:
        return self.source.combine_present([self.outputs])

    @cached_property
    def rules(self) -> pl.DataFrame:
        return rule_counts.tabulate_rules(
            self.process, self.outputs[ledger.RULE_COUNTS], self.outputs
        )

    @cached_property
    def ledger(self) -> pl.DataFrame:
        totals = (
            self.outputs[ledger.ROW_COUNTS].group_by(SOURCE_INDEX, "status").agg(pl.sum("rows"))
        )
        counts = {(source, status): count for source, status, count in totals.rows()}
        rows: list[Sequence[object]] = []
        for index, source in enumerate(self.process.sources):
            by_status = [counts.get((index, status), 0) for status in ledger.STATUSES]
            event_count = self.rules.filter(source=source.name)["events"].sum()
            rows.append((source.name, sum(by_status), *by_status, event_count))
        numbers = dict.fromkeys(["rows_in", *ledger.STATUSES, "events_out"], pl.Int64)
        return pl.DataFrame(rows, {"source": pl.String, **numbers}, orient="row")

    @property
    def unnamed_changes(self) -> pl.DataFrame:
        names = pl.Series([source.name for source in self.process.sources], dtype=pl.String)
        counts = self.outputs[ledger.ROW_COUNTS].drop_nulls("change")
        totals = counts.group_by(
            source=pl.lit(names).gather(pl.col(SOURCE_INDEX)), change="change"
        ).agg(pl.sum("rows"))
        return totals.sort("rows", "source", "change", descending=[True, False, False])

    @cached_property
    def details(self) -> Partition:
        """The offending rows of each check."""
        process, outputs = self.process, self.outputs
        details = {name: rows for name, rows in outputs.items() if name in anomalies.MEANINGS}
        outliers = outputs[anomalies.LATEST_EVENTS].filter(
            pl.col("timestamp") > (self.present or MAX_TIMESTAMP)
        )
        details["implausible_dates"] = pl.concat([details["implausible_dates"], outliers]).sort(
            "case_id", "timestamp", maintain_order=True
        )
        if not process.metadata.has_timestamps:
            del details["implausible_dates"]
        details["cases_without_id"] = outputs[ledger.CASES_WITHOUT_ID]
        details["cut_off_tables"] = anomalies.find_truncated_tables(process.tables)
        if span := process.declaration.span:
            fired = {*self.rules.filter(pl.col("events") > 0)["activity"]}
            unmet = [
                " or ".join(e.names)
                for e in (span.start, span.end)
                if e.names and fired.isdisjoint(e.names)
            ]
            details["span_never_met"] = pl.DataFrame({"activity": unmet}, {"activity": pl.String})
        for check in process.declaration.checks:
            rows = outputs[CHECK + check.name]
            # A row about no single case can come from several partitions.
            details[check.name] = rows.unique(maintain_order=True) if check.by_case else rows
        unlinked = self.ledger.filter(pl.col("used") == 0, pl.col("unknown_case") > 0)
        details["sources_without_cases"] = unlinked.select(table="source", rows="unknown_case")
        if process.histories and not callable(process.declaration.history):
            counts = outputs[anomalies.CHANGE_COUNTS].group_by("field").sum()
            details["history_never_changes"] = counts.filter(len=0).select("field").sort("field")
        return details

    @property
    def findings(self) -> pl.DataFrame:
        meanings = anomalies.MEANINGS | {
            check.name: check.meaning for check in self.process.declaration.checks
        }
        rows = [
            (
                name,
                found.height,
                found["case_id"].drop_nulls().n_unique() if "case_id" in found else None,
                meanings[name],
            )
            for name, found in self.details.items()
        ]
        schema = {"check": pl.String, "rows": pl.Int64, "cases": pl.Int64, "meaning": pl.String}
        return pl.DataFrame(rows, schema, orient="row")


def scan_left_out_rows(
    process: CompiledProcess, resources: Resources, source_name: str
) -> pl.LazyFrame:
    """Return the rows of a source that gave no event, each with its `reason`."""
    [source] = (source for source in process.sources if source.name == source_name)
    schema = {
        "source_reason" if name == "reason" else name: dtype
        for name, dtype in source.schema.items()
    }

    def unnest_rows(outputs: Partition) -> pl.DataFrame:
        raw = pl.col(RAW_ROW).struct.rename_fields([*schema]).struct.unnest()
        return outputs[ledger.LEFT_OUT_ROWS].select(ledger.status.alias("reason"), raw)

    def compute_batches(_: Sequence[str]) -> Iterator[pl.DataFrame]:
        return TableSource(process, raw_source=source_name).map(
            unnest_rows, {ledger.LEFT_OUT_ROWS: ()}, resources
        )

    return scan_batches(compute_batches, pl.Schema({"reason": ledger.STATUS_TYPE, **schema}))
