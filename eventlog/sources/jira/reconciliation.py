"""Reconcile an issue's fields with its changelog, where the two disagree."""

from __future__ import annotations

from collections.abc import Collection

import polars as pl

from eventlog.errors import DataError, format_list
from eventlog.sources.jira.changes import CHANGE_ORDER, changes_field

key, old_value, value = pl.col("key"), pl.col("old_value"), pl.col("value")


def apply_later_changes(
    issues: pl.DataFrame, saves: pl.DataFrame, changes: pl.DataFrame, columns: Collection[str]
) -> pl.DataFrame:
    """Update `columns` of the issues that changed between their own request and their changelog's.

    A value is outdated if a save that is later than `updated_on` changes the field from that value.
    """
    later_saves = (
        saves["key", "id", "created", "is_embedded"]
        .remove("is_embedded")
        .join(issues["key", "updated_on"], "key")
        .filter(pl.col("created") > pl.col("updated_on"))
    )
    column = pl.when(pl.col("property") == "cf").then("cf_" + pl.col("prop_key"))
    later_changes = (
        changes.filter(pl.col("journal_id").is_in(later_saves["id"].implode()))
        .with_columns(column=column.otherwise("prop_key"))
        .filter(pl.col("column").is_in([*columns]))
        .sort(CHANGE_ORDER)
    )
    for rows in later_changes.partition_by("column"):
        name = rows["column"][0]
        updates = (
            rows.with_columns(_parse_text(pl.col("old_value", "value"), issues.schema[name]))
            .join(issues.select(key, current_value=name), "key", maintain_order="left")
            .filter(old_value.eq_missing(pl.col("current_value")).any().over(key))
            .group_by(key)
            .agg(value.last().alias(name))
        )
        issues = issues.update(updates, on="key", include_nulls=True)
    return issues


def _parse_text(text: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype == pl.Date:
        return text.str.head(10).str.to_date("%Y-%m-%d", strict=False)
    if dtype == pl.Datetime:
        return text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", strict=False).cast(dtype)
    return text.cast(dtype, strict=False)


def require_unbroken_statuses(
    issues: pl.DataFrame, changes: pl.DataFrame, unverified_keys: pl.Series
) -> None:
    """Raise `DataError` if a status change is missing from one of these issues' changelogs."""
    if unverified_keys.is_empty():
        return
    next_status = old_value.shift(-1).over(key).fill_null(pl.col("status_id").cast(pl.String))
    broken_keys = (
        changes.filter(changes_field("status_id"), key.is_in(unverified_keys.implode()))
        .join(issues["key", "status_id"], "key")
        .sort(key, *CHANGE_ORDER)
        .filter(value != next_status)["key"]
        .unique(maintain_order=True)
    )
    if len(broken_keys):
        raise DataError(
            f"The bulk changelogs of {len(broken_keys):,} issue(s) lack a status change "
            f"({format_list(broken_keys, 5)}), so a page after a nextPageToken may be missing. "
            "Save every page of /rest/api/3/changelog/bulkfetch. If you have, search with "
            "expand=changelog, whose totals show that a changelog is complete."
        )


def infer_closing_changes(
    issues: pl.DataFrame, changes: pl.DataFrame, statuses: pl.DataFrame, first_journal_id: int
) -> pl.DataFrame:
    """Return a status change for each closed issue whose changelog ends in an open status.

    It is dated at the issue's `resolutiondate`, unless that precedes the last status change.
    """
    closed_ids = statuses.filter("is_closed")["id"].cast(pl.String).implode()
    closed_issues = (
        issues.lazy()
        .select(key, "closed_on", current_status=pl.col("status_id").cast(pl.String))
        .filter(pl.col("current_status").is_in(closed_ids))
    )
    number = pl.int_range(pl.len())
    return (
        changes.lazy()
        .filter(changes_field("status_id"))
        .select(key, value, *CHANGE_ORDER)
        .sort(CHANGE_ORDER)
        .unique("key", keep="last")
        .filter(~value.is_in(closed_ids))
        .join(closed_issues, "key")
        .filter(pl.col("closed_on") >= pl.col("created"))
        .sort(key)
        .select(
            key,
            created="closed_on",
            journal_id=first_journal_id + number,
            sequence=first_journal_id + number,
            id=changes.height + 1 + number,
            property=pl.lit("attr"),
            prop_key=pl.lit("status_id"),
            old_value=value,
            value="current_status",
        )
        .collect(engine="in-memory")
    )
