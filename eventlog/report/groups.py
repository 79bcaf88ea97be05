"""The groups of cases that the report compares."""

from __future__ import annotations

from typing import Any

import polars as pl

from eventlog.log.event_log import EventLog
from eventlog.measures.drivers import SLOW_QUANTILE, drivers
from eventlog.measures.groups import By, resolve_groups
from eventlog.model.columns import filter_public
from eventlog.model.metadata import Kind
from eventlog.report.inquiry import Inquiry

MAX_BREAKDOWNS, MAX_GROUPS, MAX_ROWS, MAX_DRIVERS = 6, 1_000, 14, 5
LARGEST, EXTREME, MIN_CASES = 8, 3, 5
MIN_EXCESS, MIN_DEVIATIONS = 2, 2
cases, median = pl.col("cases"), pl.col("median")


def _texts(log: EventLog) -> dict[str, Kind | None]:
    """The text attributes, and what they hold. Where nothing is declared, each is a code."""
    kinds, schema = log.metadata.attributes, log.schemas["cases"]
    unsaid: Kind | None = None if {*kinds} - {"system"} else "code"
    return {
        name: kinds.get(name, unsaid)
        for name in filter_public(schema)[1:]
        if isinstance(schema[name], pl.String | pl.Categorical | pl.Enum) and name != "url"
    }


def candidates(log: EventLog) -> list[str]:
    """The text attributes that name no person."""
    return [name for name, kind in _texts(log).items() if kind == "code"]


def maybe_personal(log: EventLog) -> list[str]:
    return [name for name, kind in _texts(log).items() if kind is None]


def usual_attributes(log: EventLog) -> list[str]:
    """The candidates that put cases into groups, and are no part of the id."""
    names = candidates(log)
    if not names:
        return []
    counts = (
        log.cases.select(pl.col(names).n_unique(), __cases=pl.len()).collect().row(0, named=True)
    )
    most = min(MAX_GROUPS, max(counts["__cases"] // 3, MAX_ROWS))
    parts = pl.col("case_id").cast(pl.String).str.split("_")
    in_id = log.cases.head(MAX_GROUPS).select(
        ((parts.list.len() > 1) & parts.list.contains(pl.col(n).cast(pl.String))).all().alias(n)
        for n in names
    )
    is_in_id = in_id.collect().row(0, named=True) | {"system": False}
    return [name for name in names if 1 < counts[name] <= most and not is_in_id[name]]


def slow_company(inquiry: Inquiry, attributes: list[str]) -> pl.DataFrame:
    """The rows of `el.drivers` whose excess is more than chance would often give."""
    found = drivers(inquiry.log, attributes=attributes, **inquiry.clock)
    # A quarter of the cases is slow, so a group's slow cases vary as in a draw from an urn.
    spread = (
        cases * (1 - SLOW_QUANTILE) * SLOW_QUANTILE * (1 - cases / max(inquiry.total["done"], 1))
    ).sqrt()
    is_clear = pl.col("excess") >= pl.max_horizontal(MIN_DEVIATIONS * spread, MIN_EXCESS)
    return found.filter(is_clear).collect()


def strongest(company: pl.DataFrame) -> pl.DataFrame:
    """Long cases have more of every activity, so activities must not crowd the groups out."""
    return company.filter(pl.int_range(pl.len()).over("kind") < MAX_DRIVERS).sort(
        "kind", descending=True, maintain_order=True
    )


def breakdowns(
    inquiry: Inquiry, by: By, attributes: list[str], company: pl.DataFrame
) -> list[dict[str, Any]]:
    """By default, first by the attributes that go with slow cases. Status has its own section."""
    if by is None:
        telling = [n for n in company.filter(kind="attribute")["name"] if n in attributes]
        names = [name for name in dict.fromkeys([*telling, *attributes]) if name != "status"]
        # Slow cases get escalated, so today's priority would make the high ones look slow.
        at_start = {"priority": pl.col("initial_priority").alias("priority at the start")}
        by = [
            at_start.get(name, name) if name in inquiry.log.tracked else name
            for name in names[:MAX_BREAKDOWNS]
        ]
    groups = resolve_groups(inquiry.log, by)
    return [_breakdown(group.name, inquiry.summary(group.expr.alias("group"))) for group in groups]


def _breakdown(name: str, groups: pl.DataFrame) -> dict[str, Any]:
    """Of many groups, the largest, the slowest, and those with the most still running."""

    def top(value: pl.Expr, count: int) -> pl.Expr:
        return (value.rank("ordinal", descending=True) <= count).fill_null(False)

    backed_up = pl.when(pl.col("running") > pl.col("done")).then("running")
    is_shown = top(cases, LARGEST) | top(median, EXTREME) | top(backed_up, EXTREME)
    is_shown |= top(pl.when(pl.col("done") >= MIN_CASES).then(median), EXTREME)
    groups = groups.with_columns(is_shown=is_shown | (groups.height <= MAX_ROWS))
    rows, rest = groups.filter("is_shown"), groups.filter(is_shown=False)
    # With so many running that there is no estimate, a group is slower than any that has one.
    is_endless = pl.col("median_all").is_null() & (pl.col("running") > 0)
    order = [cases >= MIN_CASES, is_endless, pl.col("median_all")]
    return {
        "name": name,
        "rows": rows.sort(order, descending=True, nulls_last=True, maintain_order=True).to_dicts(),
        "more": rest.height,
        "slowest_other": rest["median"].max(),
        "longest": rows["median"].max(),
    }
