"""The spans of a process's cases, without sorting their events."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from eventlog.compiler.columns import HEADER_INDEX
from eventlog.compiler.ordering import find_used_headers, sort_events
from eventlog.frames.kernels import take
from eventlog.frames.relational import drop_null_rows, gather_columns
from eventlog.frames.spans import IS_REVERSED, USER_COUNT, SpanAggregator, attach_spans
from eventlog.model.columns import CASE_INDEX, SPAN_FLAGS


def aggregate_spans(
    cases: pl.DataFrame,
    events: Sequence[pl.DataFrame],
    headers: pl.DataFrame,
    rules: pl.DataFrame,
    columns: Sequence[str],
) -> pl.DataFrame:
    """Return `cases` with these span columns.

    A header stands for all its events, since they share its time and user. Only the cases in which
    several headers have the time of the start or the end are sorted.
    """
    users = ["user"] if USER_COUNT in columns else []
    used = headers[[CASE_INDEX, "timestamp", *users]]
    if not (is_used := find_used_headers(events, headers)).all():
        used = used.filter(is_used)
    empty = pl.DataFrame(schema={HEADER_INDEX: pl.UInt32, SPAN_FLAGS: pl.UInt8})
    flagged = pl.concat(
        [empty, *(rows[empty.columns].filter(rows[SPAN_FLAGS] != 0) for rows in events)]
    )
    flagged = gather_columns(flagged, HEADER_INDEX, headers, [CASE_INDEX, "timestamp"])
    aggregator = SpanAggregator(
        used, drop_null_rows(flagged, [CASE_INDEX]), cases.height, "timestamp"
    )
    cases = cases.hstack(aggregator.compute(columns))

    order_dependent = [name for name in columns if name in (USER_COUNT, IS_REVERSED)]
    if not order_dependent or not (is_ambiguous := aggregator.find_ambiguous(bool(users))).any():
        return cases
    is_tied = take(is_ambiguous, headers[CASE_INDEX].fill_null(0))
    tied = pl.concat(
        (rows.filter(take(is_tied, rows[HEADER_INDEX])) for rows in events), how="diagonal_relaxed"
    )
    own_headers = headers[tied[HEADER_INDEX]]
    tied = tied.drop(HEADER_INDEX).with_row_index(HEADER_INDEX)
    ordered = sort_events(
        [tied], own_headers, rules, [CASE_INDEX, "timestamp", SPAN_FLAGS, *users], {}
    )
    indices = is_ambiguous.arg_true().alias(CASE_INDEX)
    exact = attach_spans(indices.to_frame().lazy(), ordered.lazy(), order_dependent).collect(
        engine="in-memory"
    )
    return cases.with_columns(
        cases[name].clone().scatter(indices, exact[name]) for name in order_dependent
    )
