"""Linking: each classified row gets the index of its header, and each header that of its case.

A header holds the case, timestamp, user and sequence of its rows. Without `saves=`, each row is its
own header.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Generic, NamedTuple

import polars as pl

from eventlog.compiler.cases import deduplicate_cases
from eventlog.compiler.columns import (
    HEADER_INDEX,
    HEADER_KEY,
    IS_REPEAT,
    ORIGIN_PART,
    RULE,
    SEQUENCE,
    is_header_column,
)
from eventlog.frames.kernels import has_duplicates
from eventlog.frames.relational import (
    Frame,
    KeyIndex,
    drop_null_rows,
    gather_columns,
    is_increasing,
    map_frame,
    to_same_kind,
)
from eventlog.model.columns import CASE_INDEX, SPAN_FLAGS

RANK = "__rank"
HAS_CASE_ID, IS_KNOWN_CASE = "__has_case_id", "__is_known_case"


class RowQuery(NamedTuple):
    """The names of the queries that give some rows and their headers. One query may give both."""

    rows: str
    headers: str | None
    """None for the changes of a history that have their own `case_id` and `at`."""
    origin_key: pl.Expr | None = None


class Linker(Generic[Frame]):
    """The cases and the headers of a partition.

    Attributes:
        cases: One row per case, sorted by id, with `CASE_INDEX`.
        headers: All header tables, concatenated. `CASE_INDEX` is null for a header that has no
            known case or no timestamp, or that repeats an earlier one.
    """

    def __init__(
        self,
        inputs: Mapping[str, Frame],
        header_queries: Mapping[str, bool],
        types: pl.Schema,
        is_audit: bool,
    ) -> None:
        self.inputs: Mapping[str, Frame] = inputs
        self.is_audit = is_audit
        cases = map_frame(inputs["cases"], deduplicate_cases)
        self.cases: Frame = cases.with_row_index(CASE_INDEX)
        self.case_lookup: KeyIndex[Frame] = KeyIndex(cases, "case_id")
        self._header_lookups: dict[str, KeyIndex[Frame]] = {}
        self._preceding: dict[str, list[Frame]] = {}
        tables: list[Frame] = []
        for name, is_keyed in header_queries.items():
            self._preceding[name] = tables.copy()
            tables.append(self._link_headers(name, is_keyed))
        columns = {name: dtype for name, dtype in types.items() if name != "case_id"}
        columns |= {CASE_INDEX: pl.UInt32()}
        columns |= dict.fromkeys([HAS_CASE_ID, IS_KNOWN_CASE] * is_audit, pl.Boolean())
        tables.insert(0, to_same_kind(pl.LazyFrame(schema=columns), cases))
        self.headers: Frame = pl.concat(tables, how="diagonal", rechunk=True)
        self.sequence_columns = sorted(name for name in types if name.startswith(SEQUENCE))

    def _link_headers(self, query: str, is_keyed: bool) -> Frame:
        table = self.inputs[query]
        columns = table.collect_schema().names()
        is_repeat = None
        if is_keyed:
            lookup = self._header_lookups[query] = KeyIndex(table, HEADER_KEY)
            is_repeat = None if lookup.is_unique else _is_repeated_header(columns)
        headers = self.case_lookup.join(table, CASE_INDEX)
        if self.is_audit:
            headers = headers.with_columns(
                pl.col("case_id").is_not_null().alias(HAS_CASE_ID),
                pl.col(CASE_INDEX).is_not_null().alias(IS_KNOWN_CASE),
            )
        if is_repeat is not None:
            headers = headers.with_columns(pl.when(~is_repeat).then(CASE_INDEX))
        if isinstance(headers, pl.LazyFrame) or headers["timestamp"].has_nulls():
            headers = headers.with_columns(
                pl.when(pl.col("timestamp").is_not_null()).then(CASE_INDEX)
            )
        return headers.drop("case_id", *(name for name in columns if not is_header_column(name)))

    def link_rows(self, query: RowQuery) -> Frame:
        """Return a query's rows, with `HEADER_INDEX` in place of the header's columns."""
        assert query.headers is not None
        rows = self.inputs[query.rows]
        if query.origin_key is not None:
            rows = rows.with_columns(origin_key=query.origin_key)
        columns = rows.collect_schema().names()
        if HEADER_KEY in columns and query.rows != query.headers:
            rows = self._header_lookups[query.headers].join(rows, HEADER_INDEX)
        else:
            rows = rows.with_row_index(HEADER_INDEX)
        rows = rows.drop(HEADER_KEY, *filter(is_header_column, columns), strict=False)
        return _add_offset(rows, self._preceding[query.headers])

    def link_changes(self, query: RowQuery) -> Frame:
        """Return the changes of a history with their `CASE_INDEX`, `at` and sequence."""
        if query.headers is None:
            return self.case_lookup.join(self.inputs[query.rows], CASE_INDEX).drop("case_id")
        changes = self.link_rows(query)
        if "at" in changes.collect_schema():
            return self.gather_headers(changes, [CASE_INDEX, *self.sequence_columns])
        changes = self.gather_headers(changes, [CASE_INDEX, "timestamp", *self.sequence_columns])
        return changes.rename({"timestamp": "at"})

    def gather_headers(self, rows: Frame, columns: Sequence[str]) -> Frame:
        """Add these columns of each row's header."""
        return gather_columns(rows, HEADER_INDEX, self.headers, columns)

    def mark_repeats(
        self, rows: Frame, rules: pl.DataFrame, may_repeat: bool, payload: Collection[str]
    ) -> Frame:
        """Add `IS_REPEAT` to the rows of one origin table, unless none can be a repeat.

        An event is identified by its case, activity and origin, and the earliest stays. Unless
        `may_repeat`, only events with equal timestamps are compared.
        """
        columns: list[str] = rows.collect_schema().names()
        origin: list[str] = [name for name in columns if name.startswith(ORIGIN_PART)]
        if isinstance(rows, pl.DataFrame) and any(
            is_increasing(rows[name]) for name in origin[::-1]
        ):
            return rows
        time: list[str] = ["timestamp", *self.sequence_columns]
        identity: list[str] = [CASE_INDEX, "activity", *origin, *([] if may_repeat else time)]
        rows = rows.with_row_index("__row")
        events = drop_null_rows(
            self.gather_headers(rows, [CASE_INDEX, "timestamp"]), [CASE_INDEX, SPAN_FLAGS]
        )
        events = gather_rule_columns(events, rules, ["activity", RANK])
        if isinstance(events, pl.DataFrame):
            # Few events have a duplicate, so only those with an equal hash are sorted.
            hashed: list[str] = identity if may_repeat else [CASE_INDEX, "activity", "timestamp"]
            events = events.filter(has_duplicates(events[hashed].hash_rows()))
            if events.is_empty():
                return rows.drop("__row")
        users: list[str] = [*{"user"} & {*self.headers.collect_schema()}]
        tie_breakers: list[str] = [*users, *(name for name in payload if name in columns)]
        nulls_last: list[bool] = [False] * (len(time) + 1) + [True] * len(tie_breakers)
        repeats = (
            self.gather_headers(events, [*self.sequence_columns, *users])
            .sort(*time, RANK, *tie_breakers, nulls_last=nulls_last)
            .filter(~pl.struct(identity).is_first_distinct())
        )
        marked = KeyIndex(repeats, "__row").join(rows, IS_REPEAT)
        return marked.with_columns(pl.col(IS_REPEAT).is_not_null()).drop("__row")


def gather_rule_columns(events: Frame, rules: pl.DataFrame, columns: Sequence[str]) -> Frame:
    """Add these columns of each event's rule."""
    return events.with_columns(pl.lit(rules[name]).gather(pl.col(RULE)) for name in columns)


def _is_repeated_header(columns: Collection[str]) -> pl.Expr:
    """Of a case's headers with one key, all but the earliest are repeats."""
    keys = [name for name in columns if name.startswith(SEQUENCE) or name == "user"]
    order = pl.arg_sort_by("timestamp", *sorted(keys), nulls_last=True, maintain_order=True)
    is_first = pl.struct(HEADER_KEY, "case_id").gather(order).is_first_distinct()
    return ~is_first.gather(order.arg_sort()) & pl.col(HEADER_KEY).is_not_null()


def _add_offset(rows: Frame, preceding: Sequence[Frame]) -> Frame:
    """Turn an index into one header table into an index into their concatenation."""
    index = pl.col(HEADER_INDEX)
    if not preceding:
        return rows
    if isinstance(rows, pl.DataFrame):
        return rows.with_columns(index + sum(map(len, preceding)))
    offset = pl.concat(table.select(pl.len()) for table in preceding).select(__offset=pl.sum("len"))
    joined = rows.join(offset, how="cross", maintain_order="left")
    return joined.with_columns(index + pl.col("__offset")).drop("__offset")
