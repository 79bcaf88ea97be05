"""Decide which statuses are closed."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import polars as pl

from eventlog.errors import DataError, DeclarationError, format_hint, format_list
from eventlog.sources.jira.catalog import Status
from eventlog.sources.jira.changes import changes_field
from eventlog.sources.jira.lookups import list_distinct_by_time, merge_by_id
from eventlog.sources.tracker.tables import resolve_ids, to_list

CATEGORY_POSITIONS = {"new": 0, "indeterminate": 1, "done": 2}

status_id, category, is_closed = pl.col("id"), pl.col("category"), pl.col("is_closed")
lacks_category = category.is_null() | (category == "undefined")


def add_categories(
    names: pl.DataFrame, issues: pl.DataFrame, listed_statuses: Sequence[Status]
) -> pl.DataFrame:
    """Return each status's `id`, `name` and `category`. A status list overrides the issues."""
    status = pl.col("status").struct
    current = issues.lazy().select(
        status["id"], category=status["statusCategory"].struct["key"], time="updated"
    )
    schema = dict.fromkeys(Status._fields, pl.String)
    listed = pl.DataFrame(listed_statuses, schema, orient="row", strict=False)
    frames = (names, list_distinct_by_time(current), listed)
    return merge_by_id(frame.cast({"id": pl.Int64}, strict=False) for frame in frames)


def mark_given_closed(
    statuses: pl.DataFrame, closed_statuses: Collection[int | str], source_name: str
) -> pl.DataFrame:
    """Return the table `issue_statuses`, in which exactly `closed_statuses` are closed."""
    try:
        closed_ids = resolve_ids(to_list(closed_statuses), statuses, "status")
    except DeclarationError as error:
        raise DeclarationError(f"{source_name}: {error}") from None
    if unknown_ids := {*closed_ids} - {*statuses["id"]}:
        raise DeclarationError(
            f"{source_name}: closed_statuses has the unknown id {format_list(unknown_ids)}. "
            f"Available: {_format_statuses(statuses)}."
        )
    statuses = statuses.with_columns(is_closed=status_id.is_in(closed_ids), is_inferred=False)
    return _select_table_columns(statuses)


def infer_closed(statuses: pl.DataFrame, changes: pl.DataFrame, source_name: str) -> pl.DataFrame:
    """Return the table `issue_statuses`, from the categories or else from the changelogs."""
    if statuses.select(lacks_category.all()).item():
        raise DataError(
            f"{source_name}: no status has a category, so the closed ones are unknown. Also save "
            "the reply of /rest/api/2/status, or name the closed statuses with "
            f"{format_hint('closed_statuses=[...]', '--closed STATUS')}. Available: "
            f"{_format_statuses(statuses)}."
        )
    statuses = statuses.with_columns(is_closed=category == "done", is_inferred=lacks_category)
    if statuses["is_inferred"].any():
        statuses = _infer_uncategorized(statuses, changes)
    return _select_table_columns(statuses)


def _infer_uncategorized(statuses: pl.DataFrame, changes: pl.DataFrame) -> pl.DataFrame:
    """Set `is_closed` where there is no category: by an equivalent status, else by resolutions."""
    transitions = changes.filter(changes_field("status_id")).select(
        "journal_id", pl.col("old_value", "value").cast(pl.Int64, strict=False)
    )
    resolutions = changes.filter(changes_field("resolution"), pl.col("value").is_not_null())
    resolving_ids = transitions.join(resolutions, "journal_id", "semi")["value"]

    # A move to another project or workflow replaces a status by one of the same name.
    old_name, new_name = (
        pl.col(side).replace_strict(statuses["id"], statuses["name"], default=None)
        for side in ("old_value", "value")
    )
    replacements = transitions.filter(old_name == new_name)
    replaced_ids = pl.concat([replacements["old_value"], replacements["value"]])
    is_replaced = status_id.is_in(replaced_ids.implode())
    equivalence_class = ("name", pl.when(~is_replaced).then(status_id))

    by_category = pl.when(~lacks_category).then(is_closed).max().over(equivalence_class)
    by_resolution = status_id.is_in(resolving_ids.implode()).any().over(equivalence_class)
    return statuses.with_columns(
        is_closed=pl.when(lacks_category)
        .then(pl.coalesce(by_category, by_resolution))
        .otherwise(is_closed)
    )


def _select_table_columns(statuses: pl.DataFrame) -> pl.DataFrame:
    position = (
        pl.when(is_closed)
        .then(CATEGORY_POSITIONS["done"])
        .otherwise(
            category.replace_strict(CATEGORY_POSITIONS, default=CATEGORY_POSITIONS["indeterminate"])
        )
    )
    return statuses.select("id", "name", is_closed, "is_inferred", position=position.cast(pl.Int64))


def _format_statuses(statuses: pl.DataFrame) -> str:
    return ", ".join(f"{id_} ({name})" for id_, name in statuses["id", "name"].rows())
