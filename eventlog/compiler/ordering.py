"""The log's total order: case, timestamp, sequence, sorting, origin."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

import polars as pl

from eventlog.compiler.columns import HEADER_INDEX, ORIGIN_PART, RULE, SEQUENCE
from eventlog.compiler.linking import RANK, gather_rule_columns
from eventlog.frames.kernels import mark_indices
from eventlog.frames.relational import (
    Frame,
    drop_null_rows,
    gather_columns,
    rank_rows,
    sort_rows,
    to_same_kind,
)
from eventlog.model.columns import CASE_INDEX, SPAN_FLAGS

HEADER_RANK = "__header_rank"


def sort_events(
    tables: Sequence[Frame],
    headers: Frame,
    rules: pl.DataFrame,
    columns: Sequence[str],
    types: Mapping[str, pl.DataType],
) -> Frame:
    """Return `columns` of the sorted events of `tables`, each from the event, header or rule.

    The headers are ranked first. An event's sort key is then two small integers, and each wide
    column is gathered once. `types` has the columns that the events must have, if only as nulls.
    """
    schema = pl.Schema({HEADER_INDEX: pl.UInt32(), RULE: pl.UInt16(), SPAN_FLAGS: pl.UInt8()})
    empty: Frame = to_same_kind(pl.LazyFrame(schema={**schema, **types}), headers)
    events: Frame = pl.concat(chain([empty], tables), how="diagonal_relaxed")
    if isinstance(events, pl.DataFrame) and isinstance(headers, pl.DataFrame):
        events, headers = _drop_unused_headers(events, headers)
    event_columns: list[str] = events.collect_schema().names()
    sequence: list[str] = list_prefixed(headers.collect_schema(), SEQUENCE)
    headers = rank_rows(headers, [CASE_INDEX, "timestamp", *sequence], HEADER_RANK)
    events = gather_columns(events, HEADER_INDEX, headers, [HEADER_RANK])
    keys: list[str] = [HEADER_RANK, RANK, *list_prefixed(event_columns, ORIGIN_PART), RULE]

    from_rule: list[str] = [name for name in columns if name in rules.columns]
    from_event: list[str] = [name for name in columns if name in event_columns]
    from_header: list[str] = [name for name in columns if name not in (*from_rule, *from_event)]
    events = gather_rule_columns(events, rules, [RANK])
    events = sort_rows(events, keys, [HEADER_INDEX, *[RULE] * bool(from_rule), *from_event])
    events = drop_null_rows(
        gather_columns(events, HEADER_INDEX, headers, from_header), [CASE_INDEX]
    )
    return gather_rule_columns(events, rules, from_rule).select(*columns)


def list_prefixed(columns: Iterable[str], prefix: str) -> list[str]:
    return sorted(name for name in columns if name.startswith(prefix))


def find_used_headers(events: Sequence[pl.DataFrame], headers: pl.DataFrame) -> pl.Series:
    """Return whether each header has a case and an event."""
    has_event = mark_indices((rows[HEADER_INDEX] for rows in events), headers.height)
    return has_event & headers[CASE_INDEX].is_not_null()


def _drop_unused_headers(
    events: pl.DataFrame, headers: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    is_used = find_used_headers([events], headers)
    if is_used.all():
        return events, headers
    new_indices = (is_used.cum_sum() - 1).set(~is_used, None).alias(HEADER_INDEX)
    events = events.with_columns(new_indices.gather(events[HEADER_INDEX]))
    return drop_null_rows(events, [HEADER_INDEX]), headers.filter(is_used)


def sort_changes(changes: Frame) -> Frame:
    """Sort one attribute's changes as the log sorts events. A repeated row counts once."""
    columns: list[str] = changes.collect_schema().names()
    keys: list[str] = [
        CASE_INDEX,
        "at",
        *list_prefixed(columns, SEQUENCE),
        *list_prefixed(columns, ORIGIN_PART),
    ]
    values: list[str] = [name for name in ("new", "old") if name in columns]
    changes = drop_null_rows(changes, [CASE_INDEX, "at"])
    return sort_rows(changes, keys, [CASE_INDEX, "at", *values], unique_by=values)
