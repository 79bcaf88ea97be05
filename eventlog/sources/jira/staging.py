"""Stage Jira's records as the tables that all trackers share."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import polars as pl

from eventlog.parsing.columns import ColumnParser
from eventlog.sources.jira import lookups, reconciliation, statuses
from eventlog.sources.jira.accounts import extract_account_ids, extract_user_ids
from eventlog.sources.jira.catalog import Catalog
from eventlog.sources.jira.changes import (
    SECONDS_PER_HOUR,
    build_changes,
    changes_field,
    explode_items,
)
from eventlog.sources.jira.copies import has_duplicates
from eventlog.sources.jira.custom_fields import (
    CustomField,
    collect_field_names,
    index_unique_names,
    join_names,
    read_custom_fields,
)
from eventlog.sources.jira.ordering import CHAINED_FIELDS, order_tied_saves
from eventlog.sources.jira.records import Records
from eventlog.sources.jira.redundancy import mark_redundant_changes
from eventlog.sources.jira.schemas import CUSTOM_FIELD_PREFIX
from eventlog.sources.jira.sets import encode_sets
from eventlog.sources.tracker.tables import TABLE_SCHEMAS

# Jira's field for each column of `issues` that a look-up table names.
SINGLE_FIELDS = {
    "project_id": "project",
    "tracker_id": "issuetype",
    "priority_id": "priority",
    "status_id": "status",
}
SET_FIELDS = {"fixed_version_id": "fixVersions", "category_id": "components"}
UPDATABLE_COLUMNS = (
    *CHAINED_FIELDS,
    *SET_FIELDS,
    *("resolution", "subject", "parent_id", "estimated_hours"),
)
"""The columns of `issues` whose changes give the values in the same form."""

key = pl.col("key")


def stage_tables(
    records: Records,
    catalog: Catalog,
    *,
    closed_statuses: Collection[int | str] | None,
    requested_fields: Collection[int | str],
    include_names: bool,
    source_name: str,
) -> dict[str, pl.DataFrame]:
    """Return the tables by name. Errors refer to the replies as `source_name`."""
    saves, comments = _make_ids_unique(records.saves), _make_ids_unique(records.comments)
    items = explode_items(saves)
    field_names = collect_field_names(catalog, items)
    custom_fields = []
    if requested_fields:
        custom_fields = read_custom_fields(
            requested_fields, field_names, catalog.field_schemas, records.issues["line"], items
        )
    user_field_keys = [str(field.id) for field in custom_fields if field.field_format == "user"]
    changes = build_changes(items, index_unique_names(field_names), user_field_keys)
    issues = _build_issues(records.issues, custom_fields)

    sequences = order_tied_saves(changes, issues)
    saves = saves.with_columns(sequence=pl.col("id").replace(sequences))
    changes = changes.with_columns(sequence=pl.col("journal_id").replace(sequences))

    tables = _build_lookups(records, changes, catalog, closed_statuses, source_name)
    tables["custom_fields"] = _build_custom_fields(field_names, custom_fields)
    if include_names:
        tables["users"] = lookups.build_users(records, changes, custom_fields)
    for column, field in SET_FIELDS.items():
        members = records.issues.select(key, field).explode(field).drop_nulls().unnest(field)
        encoded = encode_sets(changes.filter(changes_field(column)), members)
        changes = pl.concat([changes.remove(changes_field(column)), encoded.changes])
        current_ids = encoded.current_ids.rename({"id": column})
        issues = issues.join(current_ids, "key", "left", maintain_order="left")
        tables[lookups.TABLE_NAMES[column]] = encoded.lookup

    custom_columns = [f"cf_{field.id}" for field in custom_fields if field.has_history]
    columns = [*UPDATABLE_COLUMNS, *custom_columns]
    issues = reconciliation.apply_later_changes(issues, saves, changes, columns)
    reconciliation.require_unbroken_statuses(issues, changes, records.unverified_keys)
    next_save_id = saves.select(pl.col("id").max().fill_null(0) + 1).item()
    inferred_changes = reconciliation.infer_closing_changes(
        issues, changes, tables["issue_statuses"], next_save_id
    )

    tables["issues"] = issues.rename({"key": "id"})
    tables["journals"] = _build_journals(saves, comments, inferred_changes)
    details = pl.concat(
        rows.select(*TABLE_SCHEMAS["journal_details"]) for rows in (changes, inferred_changes)
    )
    tables["journal_details"] = mark_redundant_changes(details, tables)
    if records.has_comments:
        tables["comments"] = tables["journals"].head(comments.height)
    return tables


def _make_ids_unique(rows: pl.DataFrame) -> pl.DataFrame:
    """Renumber saves or comments if ids repeat, as they do between sites. Their order stays."""
    if not has_duplicates(rows["id"]):
        return rows
    return rows.with_columns(id=pl.struct("id", key).rank("dense").cast(pl.Int64))


def _build_issues(issues: pl.DataFrame, custom_fields: Sequence[CustomField]) -> pl.DataFrame:
    ids = {
        column: ColumnParser(f"The id of an issue's {field}").parse_integers(
            issues[field].struct["id"]
        )
        for column, field in SINGLE_FIELDS.items()
    }
    creator, reporter = extract_user_ids(issues["creator"]), extract_user_ids(issues["reporter"])
    estimate = pl.col("timeoriginalestimate").cast(pl.Float64, strict=False)
    return issues.select(
        key,
        **ids,
        author_id=creator.fill_null(reporter),
        creator=creator,
        reporter=reporter,
        assigned_to_id=extract_account_ids(issues["assignee"]),
        resolution=pl.col("resolution").struct["name"],
        labels=join_names(issues["labels"]),
        parent_id=pl.col("parent").struct["key"],
        subject="summary",
        due_date=ColumnParser("An issue's duedate").parse_dates(issues["duedate"]),
        estimated_hours=estimate / SECONDS_PER_HOUR,
        created_on="created",
        updated_on="updated",
        closed_on="resolutiondate",
        **{f"cf_{field.id}": field.values for field in custom_fields},
    )


def _build_lookups(
    records: Records,
    changes: pl.DataFrame,
    catalog: Catalog,
    closed_statuses: Collection[int | str] | None,
    source_name: str,
) -> dict[str, pl.DataFrame]:
    tables = {
        lookups.TABLE_NAMES[column]: lookups.build_lookup(records.issues, changes, field, column)
        for column, field in SINGLE_FIELDS.items()
    }
    categorized = statuses.add_categories(
        tables["issue_statuses"], records.issues, catalog.statuses
    )
    return tables | {
        "issue_priorities": lookups.rank_priorities(
            tables["issue_priorities"], catalog.priority_ids
        ),
        "issue_statuses": statuses.infer_closed(categorized, changes, source_name)
        if closed_statuses is None
        else statuses.mark_given_closed(categorized, closed_statuses, source_name),
    }


def _build_custom_fields(
    field_names: Mapping[str, str], custom_fields: Sequence[CustomField]
) -> pl.DataFrame:
    """Return every known field. Only the requested ones have a format."""
    names = {int(id_.removeprefix(CUSTOM_FIELD_PREFIX)): name for id_, name in field_names.items()}
    # The tracker keeps no history for a field that is `multiple`.
    types = {
        field.id: (field.field_format, not field.has_history, field.field_type.is_array)
        for field in custom_fields
    }
    rows = [(id_, names.get(id_), *types.get(id_, (None,) * 3)) for id_ in {**names, **types}]
    schema = {**TABLE_SCHEMAS["custom_fields"], "is_array": pl.Boolean()}
    return pl.DataFrame(rows, schema, orient="row")


def _build_journals(
    saves: pl.DataFrame, comments: pl.DataFrame, inferred_changes: pl.DataFrame
) -> pl.DataFrame:
    """Return the comments, then the saves. A comment's id is negated, since the two overlap."""
    comment_id = pl.col("id")
    comment_rows = comments.select(
        id=-comment_id,
        journalized_id=key,
        user_id=extract_user_ids(comments["author"]),
        created_on="created",
        # Negative, so that a comment precedes a save of the same time.
        sequence=comment_id - comment_id.max() - 1,
        has_notes=True,
        private_notes=pl.col("visibility").is_not_null() | pl.col("jsdPublic").eq_missing("false"),
        is_by_customer=pl.col("author").struct["accountType"].eq_missing("customer"),
    )
    common_columns = (
        key.alias("journalized_id"),
        pl.col("created").alias("created_on"),
        "sequence",
    )
    save_rows = saves.select("id", *common_columns, user_id=extract_user_ids(saves["author"]))
    inferred_rows = inferred_changes.select(*common_columns, id="journal_id", is_inferred=True)
    journals = pl.concat([comment_rows, save_rows, inferred_rows], how="diagonal")
    return journals.with_columns(pl.col(pl.Boolean).fill_null(False))
