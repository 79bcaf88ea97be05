"""An optional source: the moment at which an open issue became overdue."""

from datetime import timedelta

import polars as pl

from eventlog.model.columns import INSTANT
from eventlog.model.declarations import Activity, EventSource, Tables
from eventlog.parsing.columns import ColumnParser, TimeLike, parse_instant
from eventlog.parsing.times import validate_time_zone
from eventlog.sources.tracker.conditions import changed
from eventlog.sources.tracker.views import IN_TIME, MOVES_IN_TIME


def due_dates(*, time_zone: str, as_of: TimeLike) -> EventSource:
    """Pass Due Date, at the midnight that ends the due day in `time_zone`, up to `as_of`.

    It happens only if the issue was open then, under the due date that held then. Add it with
    `redmine.ISSUES.with_sources(...)`.

    >>> missed = el.redmine.due_dates(time_zone="Europe/Berlin", as_of="2026-11-01")
    >>> process = el.redmine.ISSUES.with_sources(missed)
    """
    until = parse_instant(as_of, "as_of", validate_time_zone(time_zone))
    reader = ColumnParser("A due date in the journals", time_zone)
    deadline, issue = pl.col("deadline"), pl.col("journalized_id").alias("id")

    def overdue(tables: Tables) -> pl.LazyFrame:
        issues = tables["issue_starts"]
        due = reader.build_expression(pl.col("due"), pl.String(), pl.Date())
        edits = tables["changes"].filter(changed("due_date")).sort(IN_TIME).drop("id")
        first = edits.group_by(issue).agg(
            pl.col("old_value").first(), until=pl.col("created_on").first()
        )
        first_due = (
            pl.when(pl.col("until").is_null())
            .then(pl.col("due_date").cast(pl.String))
            .otherwise("old_value")
        )
        periods = pl.concat(
            [
                issues.join(first, "id", "left").select(
                    "id", "until", due=first_due, since="created_on"
                ),
                edits.select(
                    issue,
                    until=pl.col("created_on").shift(-1).over("journalized_id"),
                    due="value",
                    since="created_on",
                ),
            ]
        ).with_columns(due=due)
        midnight = reader.build_expression(pl.col("due") + timedelta(days=1), pl.Date(), INSTANT)
        held = (pl.col("since") < deadline) & (deadline <= pl.col("until")).fill_null(True)
        statuses = (
            tables["status_moves"].sort(MOVES_IN_TIME).select("id", "is_closed", moved="created_on")
        )
        # Before any status change, only the issue row can say that it was closed.
        closed_early = pl.col("starts_closed") & (pl.col("first_closed_on") < deadline).fill_null(
            True
        )
        return (
            periods.filter(pl.col("due") <= until.date() + timedelta(days=1))
            .with_columns(deadline=midnight)
            .filter(held, deadline <= until)
            .join(issues.select("id", "starts_closed", "first_closed_on"), "id")
            .sort(deadline)
            .join_asof(
                statuses,
                left_on="deadline",
                right_on="moved",
                by="id",
                allow_exact_matches=False,
                check_sortedness=False,
            )
            .filter(~pl.col("is_closed").fill_null(closed_early))
        )

    return EventSource(
        "due_dates",
        overdue,
        case="id",
        timestamp="deadline",
        origin=["id", "due"],
        origin_table="issues",
        activities=[Activity("Pass Due Date", sorting=50)],
        by_case=True,
    )
