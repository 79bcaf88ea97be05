"""Build the tables that name ids. Each id has the newest name that a reply gives it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import polars as pl

from eventlog.sources.jira.accounts import extract_account_ids
from eventlog.sources.jira.custom_fields import CustomField
from eventlog.sources.jira.records import Records
from eventlog.sources.tracker.tables import LOOKUPS

TABLE_NAMES = {f"{field}_id": table for field, table in LOOKUPS.items()}
"""The look-up table for each column of `issues` that has one."""


def build_lookup(
    issues: pl.DataFrame, changes: pl.DataFrame, field: str, prop_key: str
) -> pl.DataFrame:
    """Return the `id` and `name` of each value of an issue's `field`, past or current."""
    current = issues.lazy().select(pl.col(field).struct.field("id", "name"), time="updated")
    names = merge_by_id([_list_changelog_names(changes, prop_key), list_distinct_by_time(current)])
    return names.cast({"id": pl.Int64}, strict=False).drop_nulls("id")


def rank_priorities(priorities: pl.DataFrame, listed_ids: Sequence[str]) -> pl.DataFrame:
    """Add `position`, which rises with urgency. Jira's list and its default ids fall with it."""
    indices = {id_: index for index, id_ in enumerate(listed_ids)}
    index = pl.col("id").cast(pl.String).replace_strict(indices, default=len(listed_ids))
    return priorities.sort(index, "id", descending=True).with_columns(
        position=pl.int_range(pl.len())
    )


def build_users(
    records: Records, changes: pl.DataFrame, custom_fields: Sequence[CustomField]
) -> pl.DataFrame:
    """Return the `id` and display `name` of each account."""
    user_fields = [field for field in custom_fields if field.field_format == "user"]
    prop_keys = ["assigned_to_id", *(str(field.id) for field in user_fields if field.has_history)]
    issues = records.issues["updated", "reporter", "creator", "assignee"].sort("updated")
    entries = (records.saves, records.comments)
    account_columns = [
        *(field.accounts for field in user_fields if field.accounts is not None),
        *(rows["created", "author"].sort("created")["author"] for rows in entries),
        *issues.drop("updated"),
    ]
    past_names = (_list_changelog_names(changes, prop_key) for prop_key in prop_keys)
    return merge_by_id([*past_names, *map(_list_account_names, account_columns)])


def list_distinct_by_time(rows: pl.LazyFrame) -> pl.DataFrame:
    """Return the distinct rows without `time`, ordered by their latest `time`."""
    columns = rows.drop("time").collect_schema().names()
    latest = rows.group_by(columns).agg(pl.col("time").max())
    return latest.sort("time", *columns).drop("time").collect(engine="in-memory")


def merge_by_id(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Return one row per `id`, with the last value of each column that is not null."""
    rows = pl.concat(frames, how="diagonal").drop_nulls("id")
    return rows.group_by("id").agg(pl.all().last(ignore_nulls=True)).sort("id")


def _list_changelog_names(changes: pl.DataFrame, prop_key: str) -> pl.DataFrame:
    rows = changes.lazy().filter(prop_key=prop_key)
    old_names = rows.select(id="old_value", name="fromString", time="created")
    new_names = rows.select(id="value", name="toString", time="created")
    return list_distinct_by_time(pl.concat([old_names, new_names]))


def _list_account_names(accounts: pl.Series) -> pl.DataFrame:
    return pl.DataFrame(
        {"id": extract_account_ids(accounts), "name": accounts.struct["displayName"]}
    )
