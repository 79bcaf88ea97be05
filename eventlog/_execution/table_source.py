"""The partitions of a log that is computed from its tables each time that it is queried."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Generic, TypeVar

import polars as pl

from eventlog._execution.partition_sources import PartitionSource
from eventlog._execution.projection import ColumnRecorder, Partition, widen
from eventlog._execution.resources import Resources
from eventlog._execution.routing import KeyRange
from eventlog._execution.shuffle import Input, map_partitions
from eventlog.compiler.plan import PartitionPlan
from eventlog.compiler.process import CompiledProcess
from eventlog.compiler.scope import ParentKey, PartitionKey, Query, Scope
from eventlog.errors import DataError, DeclarationError, format_cause, format_list
from eventlog.frames.log_frames import EVENTS, Projection
from eventlog.frames.present import LATEST_TIMES, find_present
from eventlog.model.columns import CASE_INDEX, filter_public
from eventlog.model.declarations import Tables, View

R = TypeVar("R")


class TableSource(PartitionSource):
    """Partitions the tables of a process, and runs its plan on each partition.

    `side_queries` and `raw_source` are those of `PartitionPlan`.
    """

    has_side_outputs = True

    def __init__(
        self,
        process: CompiledProcess,
        side_queries: Mapping[str, Query] | None = None,
        raw_source: str | None = None,
    ) -> None:
        self.process, self.schemas = process, process.schemas
        self.side_queries, self.raw_source = side_queries, raw_source
        self._present: list[datetime | None] = []

    def find_present(self, resources: Resources) -> datetime | None:
        if not self._present:
            side_outputs = self.map(lambda outputs: outputs, {LATEST_TIMES: ()}, resources)
            self._present = [self.combine_present(side_outputs)]
        return self._present[0]

    def combine_present(self, side_outputs: Iterable[Partition]) -> datetime | None:
        latest = find_present(pl.concat(each[LATEST_TIMES] for each in side_outputs).to_series())
        return max(filter(None, [latest, self.process.loaded_at]), default=None)

    def build_lazy_frames(self, projection: Projection) -> dict[str, pl.LazyFrame]:
        plan = PartitionPlan(self.process, {EVENTS: [CASE_INDEX], **projection})
        # The plan reads a query's rows in several places, and needs the same order in each.
        return plan.run(
            {n: query.build(self.process.scope).cache() for n, query in plan.queries.items()}
        )

    def map(
        self, task: Callable[[Partition], R], projection: Projection, resources: Resources
    ) -> Iterator[R]:
        process = self.process
        plan = PartitionPlan(process, projection, self.side_queries, self.raw_source)
        partitioned = {
            name: process.scope[name].collect_schema() for name in process.partition_keys
        }
        views = {n: view for n, view in process.declaration.views.items() if n not in partitioned}
        others = {n: table for n, table in process.tables.items() if n not in partitioned}
        columns = _find_columns_read(plan, partitioned, others, views)
        view_columns = {name: columns[name] for name in views if name in columns}
        run = PartitionTask(plan, task, partitioned, others, views, view_columns)
        try:
            yield from map_partitions(_list_inputs(process, plan, columns), run, resources)
        except (pl.exceptions.ComputeError, pl.exceptions.InvalidOperationError) as error:
            names = format_list(filter_public(process.tables))
            raise DataError(
                f"Cannot compute the log from {names}: {format_cause(error)}"
            ) from error
        except FileNotFoundError as error:
            raise DataError(
                "A file was removed after the tables were opened. Open them again. "
                f"{format_cause(error)}"
            ) from error


@dataclass
class PartitionTask(Generic[R]):
    """Runs the plan's remaining queries on one partition's tables, then the plan, then `task`."""

    plan: PartitionPlan
    task: Callable[[Partition], R]
    table_schemas: Mapping[str, pl.Schema]
    other_tables: Tables
    views: Mapping[str, View]
    view_columns: Mapping[str, set[str]]

    def __call__(self, inputs: Partition, key_range: KeyRange) -> R:
        return self.task(self.plan.run(self._run_queries(inputs, key_range)))

    def _run_queries(self, inputs: Partition, key_range: KeyRange) -> Partition:
        tables = {
            name: widen(_flag_sorted(inputs.pop(name)) if name in inputs else None, schema)
            for name, schema in self.table_schemas.items()
        }
        views = {name: partial(self._compute_view, name) for name in self.views}
        scope = Scope({**self.other_tables, **tables}, views)
        results = {
            name: inputs.pop(_name_input(name))
            if query.partition_key is not None
            else query.build(scope).collect(engine="in-memory")
            for name, query in self.plan.queries.items()
        }
        scope.frames.clear()
        if not key_range.contains_all(results["cases"]["case_id"]):
            raise DeclarationError(
                "Process.by_case does not split the cases in the order of their ids. Expected the "
                "case key or its first parts, of the same types, with no underscore in those parts."
            )
        return results

    def _compute_view(self, name: str, tables: Tables) -> pl.LazyFrame:
        """A named view is computed once, with the columns that any query reads."""
        view = self.views[name](tables).lazy()
        if name not in self.view_columns:
            return view
        rows = view.select(*sorted(self.view_columns[name])).collect(engine="in-memory")
        return widen(_flag_sorted(rows), view.collect_schema())


def _name_input(query: str) -> str:
    return f"__query {query}"


def _flag_sorted(rows: pl.DataFrame) -> pl.DataFrame:
    """Polars joins ids that are known to be sorted by merging, and not by hashing."""
    integers = (column for column in rows if column.dtype.is_integer())
    return rows.with_columns(
        column.set_sorted()
        for column in integers
        if column.head(100).is_sorted() and column.is_sorted()
    )


def _find_columns_read(
    plan: PartitionPlan,
    partitioned: Mapping[str, pl.Schema],
    other_tables: Tables,
    views: Mapping[str, View],
) -> dict[str, set[str]]:
    """Return the columns that the queries within a partition read of each table and named view."""
    recorder, definitions = ColumnRecorder(), dict[str, pl.LazyFrame]()

    def define_view(name: str, tables: Tables) -> pl.LazyFrame:
        definitions[name] = views[name](tables).lazy()
        return recorder.create_frame(name, definitions[name].collect_schema())

    # Other tables keep their rows, since a view may be built from the content of a look-up table.
    tables = {**other_tables, **{n: recorder.create_frame(n, s) for n, s in partitioned.items()}}
    scope = Scope(tables, {name: partial(define_view, name) for name in views})
    recorder.run(lambda: [q.build(scope) for q in plan.queries.values() if q.partition_key is None])
    # Each view was defined after those that it reads.
    for name, view in reversed(definitions.items()):
        if columns := recorder.columns.get(name):
            recorder.run(partial(list, [view.select(*columns)]))
    if recorder.is_incomplete:
        return {name: {*schema} for name, schema in partitioned.items()}
    return recorder.columns


def _list_inputs(
    process: CompiledProcess, plan: PartitionPlan, columns: Mapping[str, set[str]]
) -> dict[str, Input]:
    """Return the tables and the query results that are to be partitioned."""
    queries = {
        _name_input(name): _create_input(process, query.build, query.partition_key, query.table)
        for name, query in plan.queries.items()
        if query.partition_key is not None
    }
    # The first table of `by_case`, or else the case query, sets the boundaries.
    first = next((n for n in process.declaration.by_case if n in process.partition_keys), None)
    child_keys, tables = [each.key for each in queries.values()], {}
    for name, key in reversed(process.partition_keys.items()):
        referenced = [k.to for k in child_keys if isinstance(k, ParentKey) and k.table == name]
        if name in columns or referenced or name == first:
            exprs = [key.key if isinstance(key, ParentKey) else key, *referenced]
            selected = sorted(
                {*columns.get(name, ()), *(n for e in exprs for n in e.meta.root_names())}
            )
            if name == first and isinstance(key, pl.Expr):
                key = key.cast(process.types["case_id"], strict=False)
            tables[name] = _create_input(
                process, partial(_select_columns, name, selected), key, name
            )
            child_keys.append(key)
    inputs = dict(reversed(tables.items())) | queries
    first = first or _name_input("cases")
    return {first: inputs[first], **inputs}


def _select_columns(table: str, columns: list[str], scope: Scope) -> pl.LazyFrame:
    return scope[table].select(*columns)


def _create_input(
    process: CompiledProcess,
    build: Callable[[Scope], pl.LazyFrame],
    key: PartitionKey,
    table: str | None,
) -> Input:
    """Express a query as a function of the large table that it reads, if it reads just one."""
    views = process.declaration.views
    roots = (
        []
        if table is None
        else [table]
        if table not in views
        else _find_large_tables(process, table)
    )
    if len(roots) != 1:
        return Input(build(process.scope), key, lambda rows: rows)
    [root] = roots
    others = {
        n: t
        for n, t in process.tables.items()
        if n not in process.partition_keys and table in views
    }
    return Input(
        process.tables[root], key, lambda rows: build(Scope({**others, root: rows}, views))
    )


def _find_large_tables(process: CompiledProcess, view: str) -> list[str]:
    """Return the tables of `by_case` that a view reads."""
    large = {n: t for n, t in process.tables.items() if n in process.partition_keys}
    read: list[str] = []

    def record(name: str, _: Tables) -> pl.LazyFrame:
        read.append(name)
        return large[name]

    recording = {name: partial(record, name) for name in large}
    Scope(process.tables, {**process.declaration.views, **recording})[view]
    return read
