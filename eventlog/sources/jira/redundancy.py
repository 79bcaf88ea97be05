"""Find the changelog items that change nothing for a user, and so give no event."""

from __future__ import annotations

from collections.abc import Mapping

import polars as pl

from eventlog.sources.jira.changes import changes_field
from eventlog.sources.jira.lookups import TABLE_NAMES

PER_PROJECT_FIELDS = ("tracker_id", "priority_id", "fixed_version_id", "category_id")
"""A move between projects can replace these ids by others of the same name."""

old_value, value = pl.col("old_value"), pl.col("value")


def mark_redundant_changes(
    details: pl.DataFrame, tables: Mapping[str, pl.DataFrame]
) -> pl.DataFrame:
    """Add `is_redundant` to `details`. The rows stay, so that each field's ids form a chain."""
    move_ids = details.filter(changes_field("project_id"))["journal_id"]
    is_in_move = pl.col("journal_id").is_in(move_ids.implode())
    # A set's further items in one save have equal values: the first has the whole change.
    conditions = [
        changes_field(field)
        & pl.when(is_in_move)
        .then(_are_values_equivalent(tables[TABLE_NAMES[field]], "name"))
        .otherwise(old_value.eq_missing(value))
        for field in PER_PROJECT_FIELDS
    ]
    # A change of workflow also replaces statuses, without a move.
    is_same_status = _are_values_equivalent(tables["issue_statuses"], "name", "is_closed")
    is_redundant = pl.any_horizontal(*conditions, changes_field("status_id") & is_same_status)
    return details.with_columns(is_redundant=is_redundant.fill_null(False))


def _are_values_equivalent(lookup: pl.DataFrame, *columns: str) -> pl.Expr:
    """Return the condition that a change's old and new ids agree in `columns` of `lookup`."""
    id_ = pl.col("id").cast(pl.String)
    duplicates = lookup.drop_nulls("name").filter(pl.struct(columns).is_duplicated())
    canonical_ids = dict(duplicates.select(id_, canonical_id=id_.min().over(columns)).rows())
    return old_value.replace(canonical_ids).eq_missing(value.replace(canonical_ids))
