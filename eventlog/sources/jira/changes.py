"""Convert the items of Jira's saves into the rows of the tracker's `journal_details`."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import polars as pl

from eventlog.sources.jira.accounts import UNKNOWN_ACCOUNT_ID
from eventlog.sources.jira.schemas import CUSTOM_FIELD_PREFIX

# The tracker's name for each field, by Cloud's `fieldId` and by Server's `field`.
PROP_KEYS = {
    "status": "status_id",
    "project": "project_id",
    "issuetype": "tracker_id",
    "priority": "priority_id",
    **dict.fromkeys(["fixVersions", "Fix Version"], "fixed_version_id"),
    **dict.fromkeys(["components", "Component"], "category_id"),
    "assignee": "assigned_to_id",
    "duedate": "due_date",
    "timeoriginalestimate": "estimated_hours",
    "summary": "subject",
    **dict.fromkeys(["parent", "Parent", "IssueParentAssociation"], "parent_id"),
    **dict.fromkeys(["attachment", "Attachment"], "attachment"),
    **dict.fromkeys(["issuelinks", "Link"], "relates"),
}
PROPERTIES = {"attachment": "attachment", "relates": "relation"}
HOUSEKEEPING_FIELDS = ("Workflow", "Rank")
ID_VALUED_KEYS = sorted({*PROP_KEYS.values()} - {"subject", "parent_id"})
"""The fields whose value is an item's `from` and `to`. Others use `fromString` and `toString`."""
CASCADING_SELECT = r"^Parent values: (.*?)\(\d+\)(?:Level 1 values: (.*)\(\d+\))?$"
ISO_DATE_START = r"^\d{4}-\d\d-\d\d"
SECONDS_PER_HOUR = 3600
CHANGE_ORDER = ("created", "sequence", "id")
"""The columns that order the changes of one issue."""

prop_key = pl.col("prop_key")
is_custom = pl.col("fieldtype").eq_missing("custom")


def changes_field(name: str) -> pl.Expr:
    """Return the condition that a change is of the standard field `name`."""
    return (prop_key == name) & (pl.col("property") == "attr")


def explode_items(saves: pl.DataFrame) -> pl.DataFrame:
    """Return one row per item, with its save's `key`, `created` and `journal_id`."""
    return saves.select("key", "created", "items", journal_id="id").explode("items").unnest("items")


def build_changes(
    items: pl.DataFrame, field_ids: Mapping[str, str], user_field_keys: Collection[str]
) -> pl.DataFrame:
    """Return the columns of `journal_details`, with `key`, `created` and the display values.

    `field_ids` maps custom field names to ids, for Server's items, which have only the name.
    `user_field_keys` are the `prop_key`s of the custom fields that hold accounts.
    """
    name = pl.col("field")
    custom_key = pl.coalesce("fieldId", name.replace(field_ids)).str.strip_prefix(
        CUSTOM_FIELD_PREFIX
    )
    standard_key = pl.coalesce("fieldId", name).replace(PROP_KEYS)
    property_ = (
        pl.when(name.is_in(HOUSEKEEPING_FIELDS))
        .then(pl.lit("housekeeping"))
        .when(is_custom)
        .then(pl.lit("cf"))
        .otherwise(prop_key.replace_strict(PROPERTIES, default="attr"))
    )
    return (
        items.lazy()
        .with_columns(prop_key=pl.when(is_custom).then(custom_key).otherwise(standard_key))
        .with_columns(
            is_id_valued=pl.when(is_custom)
            .then(prop_key.is_in([*user_field_keys]))
            .otherwise(prop_key.is_in(ID_VALUED_KEYS))
        )
        .select(
            *("key", "created", "journal_id", "prop_key", "fromString", "toString"),
            id=pl.int_range(1, pl.len() + 1),
            property=property_,
            old_value=_convert_value("from"),
            value=_convert_value("to"),
        )
        .collect(engine="in-memory")
    )


def _convert_value(side: str) -> pl.Expr:
    """Return the `from` or `to` side of an item in the format of the issue's own field."""
    raw_value, display_value = pl.col(side), pl.col(f"{side}String")
    # Several accounts are listed in brackets.
    id_ = pl.when(raw_value != UNKNOWN_ACCOUNT_ID).then(raw_value.str.strip_chars("[]"))
    value = (
        pl.when(prop_key == "estimated_hours")
        .then((raw_value.cast(pl.Float64, strict=False) / SECONDS_PER_HOUR).cast(pl.String))
        .when(pl.col("is_id_valued") | (is_custom & raw_value.str.contains(ISO_DATE_START)))
        .then(id_)
        .when(is_custom, display_value.str.starts_with("Parent values: "))
        .then(display_value.str.replace(CASCADING_SELECT, "$1 - $2").str.strip_suffix(" - "))
        .otherwise(display_value)
    )
    return pl.when(value != "").then(value)
