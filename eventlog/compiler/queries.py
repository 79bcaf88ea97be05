"""The queries that some columns of a log need, and no others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from eventlog.compiler.columns import (
    CHANGE_LABEL,
    HEADER_KEY,
    ORIGIN_PART,
    RAW_ROW,
    RULE,
    SEQUENCE,
    SOURCE_INDEX,
    SOURCE_ROW,
    is_header_column,
)
from eventlog.compiler.history import CompiledHistory
from eventlog.compiler.linking import RowQuery
from eventlog.compiler.process import CompiledProcess
from eventlog.compiler.scope import ParentKey, Query, Scope, encode_key
from eventlog.compiler.sources import CompiledSource
from eventlog.compiler.validator import alias_all
from eventlog.model.columns import SPAN_FLAGS
from eventlog.model.declarations import to_expression


class OriginGroup(NamedTuple):
    """The sources of one origin table. Only their events can be duplicates of each other."""

    queries: list[RowQuery]
    may_repeat: bool
    has_rules: bool
    """False if only the span flags are read. Duplicates then change nothing."""


class QueryBuilder:
    """Collects queries by name. Sources with the same headers share one query for them.

    Args:
        process: The process.
        event_columns: The columns to read from the sources, beside those that order events.
        is_audit: Whether to keep the rows that give no event, with the audit's columns.
        raw_source: The source whose rows are to keep all their columns, as `RAW_ROW`.
    """

    def __init__(
        self,
        process: CompiledProcess,
        event_columns: Collection[str],
        is_audit: bool = False,
        raw_source: str | None = None,
    ) -> None:
        self.process, self.is_audit, self.raw_source = process, is_audit, raw_source
        self.queries: dict[str, Query] = {}
        self.header_queries: dict[str, bool] = {}
        """For each query that gives headers, whether changes refer to them by key."""
        self.sources = [*process.sources, *process.unused_sources]
        self.split_sources = {s.header_identity: s for s in self.sources if s.is_split}
        self.origin_types = {n: t for n, t in process.types.items() if n.startswith(ORIGIN_PART)}
        # Origins keep their own types until `origin_key` is made from them.
        self.types = {n: t for n, t in process.types.items() if n not in self.origin_types}
        self.payload = [
            name
            for name, dtype in self.types.items()
            if not (is_header_column(name) or dtype.is_nested())
        ]
        self.event_columns = {*event_columns}
        self.header_columns = {"case_id", "timestamp"} | self.event_columns & {"user"}
        self.header_columns |= {name for name in self.types if name.startswith(SEQUENCE)}
        if event_columns and any(source.may_repeat for source in process.sources):
            self.header_columns.add("user")

    def add_cases(self, columns: list[str]) -> None:
        cases = self.process.cases
        key = None if cases.by_case else pl.col("case_id")
        self.queries["cases"] = Query(partial(cases.build_rows, columns), key)

    def add_sources(self, needs_order: bool) -> list[OriginGroup]:
        """Add the rows of every source. Unless `needs_order`, some are read without their rules."""
        by_table: dict[str, list[CompiledSource]] = {}
        for source in sorted(self.process.sources, key=lambda source: not source.is_split):
            by_table.setdefault(source.origin_table, []).append(source)
        groups = []
        for sources in by_table.values():
            names = Counter(name for s in sources for name in {r.name for r in s.classifier.rules})
            may_repeat = any(map(self._may_repeat, sources)) or max(names.values(), default=0) > 1
            has_rules = (
                needs_order or may_repeat or len(sources) > 1 or self._needs_rules(sources[0])
            )
            # Which of two duplicates stays must not depend on the columns that a query reads.
            columns = self.event_columns | {*(self.payload if may_repeat else ())}
            columns |= {RULE, *self.origin_types} if has_rules else set()
            queries = [self._add_source(source, columns) for source in sources]
            groups.append(OriginGroup(queries, may_repeat, has_rules))
        return groups

    def _may_repeat(self, source: CompiledSource) -> bool:
        is_unshared = (
            source.name == self.raw_source and source.header_identity in self.split_sources
        )
        return source.may_repeat or is_unshared

    def _needs_rules(self, source: CompiledSource) -> bool:
        """Return whether a case's start or end can depend on the order within one header."""
        owner = self.split_sources.get(source.header_identity)
        if owner is None or owner.saves is None:
            return True
        sharing = [s for s in self.process.sources if s.header_identity == source.header_identity]
        others = [s for s in self.process.sources if s not in sharing]
        sequence = owner.declaration.sequence
        sequence = owner.header_names.get(sequence, sequence) if isinstance(sequence, str) else None
        can_start, can_end = zip(*(s.classifier.can_start_and_end for s in sharing), strict=True)
        can_tie = (sequence,) != owner.saves.key or any(
            other.declaration.sequence is not None for other in others
        )
        can_reverse = any(can_start) and any(can_end) and self.process.metadata.has_span
        return can_tie or can_reverse

    def _add_source(self, source: CompiledSource, columns: set[str]) -> RowQuery:
        name, extra_columns = f"rows of {source.name}", self._list_audit_columns(source)
        origin_key = source.build_origin_key() if "origin_key" in columns else None
        if self.is_audit:
            branches = source.classifier.branches
            has_several_rules = len(branches) > 1 or branches[0].matches_all
            columns = columns | {*[SOURCE_ROW] * has_several_rules}
        is_shared = source.name != self.raw_source and source.header_identity in self.split_sources
        if not is_shared:
            needs_key = source.saves is not None and origin_key is not None
            extra_columns += [source.header_key] if needs_key else []
            self.header_queries[name] = False
            selected = columns | self.header_columns
            classify = partial(_classify_rows, source, self.types, selected, extra_columns)
            self.queries[name] = _query_rows(source, classify)
            return RowQuery(name, name, origin_key)

        selected = {column for column in columns if not is_header_column(column)}
        if source.is_split:
            # A position counts the rows that give no event too.
            keeps_all = self.is_audit or origin_key is not None
            extra_columns.append(source.header_key)
            build = partial(
                _classify_changes, source, self.types, selected, extra_columns, keeps_all
            )
            self.queries[name] = self._query_changes(source, build)
        else:
            self.queries[name] = Query(
                partial(_classify_rows, source, self.types, selected, extra_columns)
            )
        return RowQuery(name, self.add_headers(source), origin_key)

    def _list_audit_columns(self, source: CompiledSource) -> list[pl.Expr]:
        if not self.is_audit:
            return []
        label = source.declaration.changed_label
        label = source.declaration.changed_attr if label is None else label
        columns = {
            SOURCE_INDEX: pl.lit(self.process.sources.index(source), pl.UInt16),
            CHANGE_LABEL: (pl.lit(None) if label is None else to_expression(label)).cast(pl.String),
        }
        columns |= {RAW_ROW: pl.struct(*source.schema)} if source.name == self.raw_source else {}
        return alias_all(columns)

    def add_headers(self, source: CompiledSource) -> str:
        """Add a query for a source's headers, unless there is one, and return its name."""
        owner = self.split_sources.get(source.header_identity)
        name = f"rows of {source.name}" if owner is None else f"headers of {owner.name}"
        if name in self.header_queries:
            return name
        if owner is None:
            classify = partial(_classify_rows, source, self.types, self.header_columns, ())
            self.queries[name] = _query_rows(source, classify)
        else:
            columns = [*owner.select_roles(self.types, self.header_columns), owner.header_key]
            self.queries[name] = Query(partial(_select_headers, owner, columns))
        self.header_queries[name] = owner is not None
        return name

    def add_history(self, history: CompiledHistory, value_columns: Collection[str]) -> RowQuery:
        source, name = history.source, f"changes {len(self.queries)} of {history.attribute}"
        values = {n: value for n, value in history.values.items() if n in (*value_columns, "at")}
        columns = source.select_roles(self.process.types, self.origin_types)
        if source.saves and source.saves.order and not source.has_order_in_origin:
            # One header can change a field twice, which an origin of header and field cannot show.
            columns.append(pl.col(source.saves.order).alias(f"{ORIGIN_PART}last"))
        if source.is_split and source.reads_only_changes([history.condition, *values.values()]):
            columns += [source.header_key, *alias_all(values)]
            build = partial(_select_changes, source.build_changes, history.condition, columns)
            self.queries[name] = self._query_changes(source, build)
            return RowQuery(name, self.add_headers(source))
        columns += source.select_roles(self.types, self.header_columns - {"timestamp", "user"})
        columns += alias_all({"at": source.roles["timestamp"].expr, **values})
        build = partial(_select_changes, source.build_rows, history.condition, columns)
        self.queries[name] = _query_rows(source, build)
        return RowQuery(name, None)

    def _query_changes(self, source: CompiledSource, build: partial[pl.LazyFrame]) -> Query:
        """Changes are classified in the scan where possible, which leaves far less to partition."""
        assert source.saves is not None
        key = (
            self.process.partition_keys.get(source.table) if isinstance(source.table, str) else None
        )
        if not isinstance(key, ParentKey) or (*key.key.meta.root_names(),) != source.saves.key:
            return Query(build)
        header_key, names = pl.col(HEADER_KEY), source.saves.key
        parts = [
            (header_key if len(names) == 1 else header_key.struct.field(n), source.change_schema[n])
            for n in names
        ]
        return Query(build, key._replace(key=encode_key(parts)), str(source.table))


def _query_rows(source: CompiledSource, build: partial[pl.LazyFrame]) -> Query:
    if source.by_case:
        return Query(build)
    is_sliceable = source.is_table and source.is_row_wise and source.saves is None
    is_sliceable &= len(source.classifier.branches) == 1
    return Query(build, pl.col("case_id"), str(source.table) if is_sliceable else None)


def _select_headers(
    source: CompiledSource, columns: Sequence[pl.Expr], scope: Scope
) -> pl.LazyFrame:
    return source.build_headers(scope).select(columns)


def _classify_rows(
    source: CompiledSource,
    types: Mapping[str, pl.DataType],
    columns: Collection[str],
    extra_columns: Sequence[pl.Expr],
    scope: Scope,
) -> pl.LazyFrame:
    return source.classify(source.build_rows(scope), types, columns, extra_columns)


def _classify_changes(
    source: CompiledSource,
    types: Mapping[str, pl.DataType],
    columns: Collection[str],
    extra_columns: Sequence[pl.Expr],
    keeps_all: bool,
    scope: Scope,
) -> pl.LazyFrame:
    changes = source.classify(source.build_changes(scope), types, columns, extra_columns)
    return changes if keeps_all else changes.drop_nulls(SPAN_FLAGS)


def _select_changes(
    build_rows: Callable[[Scope], pl.LazyFrame],
    condition: pl.Expr,
    columns: Sequence[pl.Expr],
    scope: Scope,
) -> pl.LazyFrame:
    return build_rows(scope).filter(condition).select(columns)
