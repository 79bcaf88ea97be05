"""What the audit looks for in a tracker."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from eventlog.model.declarations import Check, Tables
from eventlog.parsing.expressions import is_one_of
from eventlog.sources.tracker.views import IN_TIME, as_status_id, lookup, moves

OTHER_FIELDS = (
    "project_id",
    "tracker_id",
    "priority_id",
    "fixed_version_id",
    "category_id",
    "assigned_to_id",
    "start_date",
    "due_date",
    "done_ratio",
)


def _breaks(fields: Sequence[str], tables: Tables) -> pl.LazyFrame:
    """Old values that are not the previous new value, and last values that are not today's."""
    staged = tables["issues"].collect_schema()
    fields = [name for name in fields if name in staged] or ["id"]
    issue, field = pl.col("journalized_id"), pl.col("field")
    history = (
        tables["changes"]
        .filter(
            pl.col("property") == "attr", is_one_of(pl.col("prop_key"), fields), issue.is_not_null()
        )
        .select(
            issue,
            *IN_TIME,
            "journal_id",
            pl.col("old_value", "value").fill_null(""),
            field=pl.col("prop_key").cast(pl.Enum(fields)),
        )
        # Details mostly lie in time's order already, and then two sorts are quicker than one.
        .sort(IN_TIME)
        .sort(issue, field, maintain_order=True)
        .filter(
            pl.any_horizontal(pl.col(c).ne_missing(pl.col(c).shift()) for c in ("journal_id", "id"))
        )
        .with_columns(
            follows=((issue == issue.shift()) & (field == field.shift())).fill_null(False)
        )
        .with_columns(
            previous=pl.col("value").shift(), is_last=~pl.col("follows").shift(-1, fill_value=False)
        )
    )
    gaps = history.filter("follows", pl.col("previous") != pl.col("old_value"))
    by_type: dict[pl.DataType, list[pl.Expr]] = {}
    for name in fields:
        by_type.setdefault(staged[name], []).append(pl.when(field == name).then(name))
    today = pl.coalesce(pl.coalesce(own).cast(pl.String) for own in by_type.values())
    # An empty column may only have been left out of the export, so it proves nothing.
    ends = (
        history.filter("is_last")
        .join(tables["issues"].select(*{"id", *fields}), left_on=issue, right_on="id")
        .with_columns(today=today)
        .filter(pl.col("today") != pl.col("value"))
    )
    common = (issue.alias("case_id"), field.cast(pl.String), "journal_id")
    return pl.concat(
        [
            gaps.select(*common, at=pl.lit("old value"), expected="previous", found="old_value"),
            ends.select(*common, at=pl.lit("today"), expected="value", found="today"),
        ]
    )


def _unknown_statuses(tables: Tables) -> pl.LazyFrame:
    known = lookup(tables, "issue_statuses").drop_nulls("name")["id"].to_list()
    past = (
        tables["changes"]
        .filter(moves)
        .select("old_value", "value")
        .unique()
        .unpivot(value_name="status")
    )
    both = [
        tables["issues"].select("status_id"),
        past.select(status_id=as_status_id(pl.col("status"), tables)),
    ]
    return pl.concat(both).filter(~pl.col("status_id").is_in(known)).unique()


CHECKS = (
    Check(
        "broken_status_history",
        "A status change does not start where the last ended, or the last is not today's status.",
        partial(_breaks, ["status_id"]),
        by_case=True,
    ),
    Check(
        "broken_field_history",
        "Another field changed without a journal, as after a deletion or a roll-up.",
        partial(_breaks, OTHER_FIELDS),
        by_case=True,
    ),
    Check(
        "unknown_statuses",
        "A status has no name. It was probably deleted, and counts as open by default.",
        _unknown_statuses,
        by_case=True,
    ),
)
