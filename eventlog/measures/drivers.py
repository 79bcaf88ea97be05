"""The attribute values and activities that are associated with slow cases."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

import polars as pl

from eventlog.errors import require_known
from eventlog.frames.cases import aggregate_by_case, join_by_case
from eventlog.frames.log_frames import CASES, LogFrames
from eventlog.frames.spans import END_POSITION, is_closing
from eventlog.log.event_log import EventLog, require_log
from eventlog.log.expressions import INITIAL
from eventlog.log.outcomes import is_done
from eventlog.measures.calendar import Calendar
from eventlog.measures.case_table import (
    CASE_DURATION,
    Boundary,
    MeasureOptions,
    build_case_table,
    duration,
)
from eventlog.measures.durations import to_duration
from eventlog.measures.pauses import Pause
from eventlog.model.columns import filter_public
from eventlog.parsing.columns import TimeLike

SLOW_QUANTILE = 0.75
rank, case_count = pl.col("__rank"), pl.col("cases")


def drivers(
    log: EventLog,
    start: Boundary = None,
    end: Boundary = None,
    *,
    attributes: Sequence[str] | None = None,
    calendar: Calendar | None = None,
    pause: Pause = (),
    as_of: TimeLike | None = None,
) -> pl.LazyFrame:
    """Rank attribute values and activities by how many more slow cases they have than their share.

    Slow is above the 75th percentile of the done cases. A tracked attribute counts with its initial
    value, and an activity if it comes before the end. This shows association, and not cause.

    Args:
        log: The event log.
        start: An activity, `el.first(...)` or `el.last(...)`. By default the start of the span.
        end: Likewise for the end. A bare activity name means its last occurrence.
        attributes: The case attributes to examine. By default all that put cases into groups.
        calendar: Count only the working hours of this calendar.
        pause: Statuses in which the clock stops, or `{attribute: values}`.
        as_of: Measure the log as it stood at this time.

    Returns:
        The columns `kind`, `name`, `value`, `cases`, `median`, `median_others` and `excess`.

    Raises:
        DeclarationError: If an attribute, an activity or a status is unknown.

    Examples:
        >>> el.drivers(log).select("name", "cases").collect().row(0)
        ('Change Status', 157)
    """
    names = [attributes] if isinstance(attributes, str) else attributes
    names = (
        list_categorical_attributes(require_log(log)) if names is None else [*dict.fromkeys(names)]
    )
    require_known("case attribute", names, filter_public(log.schemas[CASES]))
    by = [INITIAL + name if name in log.tracked else name for name in names]
    table = build_case_table(log, MeasureOptions(start, end, by, calendar, pause, None, as_of))
    keys = table.groups.keys
    # Where nothing says what ends a case, its last event is an activity like any other.
    activity_count = pl.col(END_POSITION) + int(end is None and not log.metadata.has_span)

    def select_done_cases(frames: LogFrames) -> pl.LazyFrame:
        # An earlier closing says only what the reopening after it does.
        traces = aggregate_by_case(
            frames.events.with_columns(__trace=pl.when(~is_closing).then("activity")),
            pl.col("__trace"),
        )
        done = join_by_case(frames.cases.filter(is_done), traces)
        return done.select(
            duration.to_physical(), pl.col("__trace").list.head(activity_count).list.unique(), *keys
        )

    def combine(done: pl.LazyFrame, _: datetime) -> pl.LazyFrame:
        ordered = done.sort(CASE_DURATION).with_row_index("__rank").collect()
        durations, cases = ordered[CASE_DURATION], ordered.lazy()
        threshold = durations.quantile(SLOW_QUANTILE, "linear")
        fast_count = 0 if threshold is None else int((durations <= threshold).sum())
        activities = cases.select(rank, "__trace").explode("__trace").drop_nulls()
        groups = [
            _rank_groups(activities, "__trace", fast_count, len(durations)).with_columns(
                kind=pl.lit("activity"), name="value", value=pl.lit(None, pl.String)
            ),
            *(
                _rank_groups(cases, key, fast_count, len(durations)).with_columns(
                    kind=pl.lit("attribute"), name=pl.lit(name)
                )
                for name, key in zip(names, keys, strict=True)
            ),
        ]

        def get_median(side: str) -> pl.Expr:
            low, high = (
                pl.lit(durations).gather(pl.col(f"{side} {end}")) for end in ("low", "high")
            )
            return to_duration((low + high) / 2)

        slow_share = (len(durations) - fast_count) / max(len(durations), 1)
        return (
            pl.concat(groups)
            .filter(case_count < len(durations))
            .select(
                "kind",
                "name",
                "value",
                case_count,
                median=get_median("group"),
                median_others=get_median("others"),
                excess=pl.col("slow") - case_count * slow_share,
            )
            .sort("excess", "kind", "name", "value", descending=[True, False, False, False])
        )

    return table.aggregate(select_done_cases, combine)


def _rank_groups(rows: pl.LazyFrame, column: str, fast_count: int, total: int) -> pl.LazyFrame:
    """Return each value's cases, and the duration ranks of its middle ones and of the others'."""
    member, size = pl.element(), pl.len().cast(pl.Int64)
    others_before = member - pl.int_range(pl.len(), dtype=pl.UInt32)
    figures = {"cases": pl.len(), "slow": (member >= fast_count).sum()}
    for end, offset in (("low", 1), ("high", 0)):
        figures[f"group {end}"] = member.get((size - offset) // 2)
        # The nth of the others comes after each member that has at most n others before it.
        nth = (total - size - offset) // 2
        figures[f"others {end}"] = nth + (others_before <= nth).sum()
    return (
        rows.group_by(value=column)
        .agg(rank)
        .select(
            pl.col("value").cast(pl.String),
            **{name: rank.list.agg(expr) for name, expr in figures.items()},
        )
    )


def list_categorical_attributes(log: EventLog) -> list[str]:
    """Return the attributes that put cases into groups: no dates, quantities, text or outcomes."""
    schema, kinds = log.schemas[CASES], log.metadata.attributes
    return [
        name
        for name in filter_public(schema)[1:]
        if name not in ("is_closed", "is_deleted", "url")
        and (
            kinds.get(name) in ("person", "code")
            or (kinds.get(name) == "unsure" and not schema[name].is_float())
            or (
                name not in kinds
                and isinstance(schema[name], pl.String | pl.Categorical | pl.Enum | pl.Boolean)
            )
        )
    ]
