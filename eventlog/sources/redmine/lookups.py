"""The look-up tables, merged from Redmine's own lists and from the names that rows embed."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cache

import polars as pl

from eventlog.errors import DataError, DeclarationError, format_hint, format_list
from eventlog.model.columns import INSTANT
from eventlog.model.declarations import Tables
from eventlog.sources.redmine.staging import Stager
from eventlog.sources.tracker.tables import ID, LOOKUPS, PEOPLE, TABLE_SCHEMAS, TEXT, resolve_ids
from eventlog.sources.tracker.views import list_status_ids

USER_SCHEMA = {"id": ID, "name": TEXT}


def read_lookups(
    stager: Stager, history: Tables, closed_statuses: Collection[int | str] | None
) -> dict[str, pl.DataFrame]:
    """Return every look-up table but `users`. One that the source lacks is empty."""
    embedded = {
        name: _read_embedded(stager, "issues", field, TABLE_SCHEMAS[name])
        for field, name in LOOKUPS.items()
    }
    embedded["custom_field_enumerations"] = []
    embedded["custom_fields"] = _read_embedded(
        stager, "custom_values", "custom_field", TABLE_SCHEMAS["custom_fields"]
    )
    listed = {
        name: stager.stage_table(name).collect(engine="in-memory")
        if name in stager.tables
        else _get_empty_table(name)
        for name in embedded
    }
    lookups = {name: _merge_by_id([*embedded[name], listed[name]]) for name in embedded}
    statuses, listed_statuses = lookups["issue_statuses"], listed["issue_statuses"]
    if closed_statuses is not None:
        statuses = _override_closed(statuses, closed_statuses, listed_statuses, history)
    elif listed_statuses["is_closed"].count():
        statuses = _merge_by_id([listed_statuses])
        if statuses["is_closed"].has_nulls():
            statuses = statuses.with_columns(pl.col("is_closed").fill_null(False))
    else:
        _require_closed_flags(statuses, history, stager.location)
    return lookups | {"issue_statuses": statuses}


def read_users(stager: Stager) -> pl.DataFrame:
    """Return names from the issues and journals, and from `users`, which only admins can read."""
    frames = [pl.DataFrame(schema=USER_SCHEMA)]
    for table_name, fields in PEOPLE.items():
        for field in fields:
            frames += _read_embedded(stager, table_name, field, USER_SCHEMA)
    if "users" in stager.tables:
        full_name = pl.concat_str("firstname", "lastname", separator=" ", ignore_nulls=True)
        name = pl.coalesce("name", full_name.str.strip_chars().replace("", None))
        frames.append(stager.stage_table("users").select("id", name).collect())
    users = _merge_by_id(frames).drop_nulls()
    if users.is_empty() and stager.stage_table("issues").head(1).collect().height:
        command = format_hint("redmine.sync(..., names=True)", "eventlog sync --names")
        raise DataError(
            f"{stager.location}: names were requested, but it has no user names. Add the table "
            f"'users', or for a synced directory run {command}."
        )
    return users


@cache
def _get_empty_table(name: str) -> pl.DataFrame:
    return pl.DataFrame(schema=TABLE_SCHEMAS[name])


def _merge_by_id(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Return one row per id, sorted, with each column's last non-null value in `frames`."""
    rows = pl.concat(frames, how="diagonal")
    ids = rows["id"].to_list()
    if None not in ids and ids == sorted({*ids}):
        return rows
    return rows.drop_nulls("id").group_by("id").agg(pl.all().last(ignore_nulls=True)).sort("id")


def _read_embedded(
    stager: Stager, table_name: str, field: str, schema: Mapping[str, pl.DataType]
) -> list[pl.DataFrame]:
    """Return the look-up in columns such as `status_id` and `status_name`, or an empty list.

    The rows are sorted by the time of their last update, so that the newest name is the last.
    """
    frames = []
    for table in stager.tables.get(table_name, ()):
        columns = {name: f"{field}_{name}" for name in schema if f"{field}_{name}" in table.schema}
        if "id" not in columns or len(columns) == 1:
            continue
        time_column = "updated_on" if "updated_on" in table.schema else "created_on"
        types = {column: schema[name] for name, column in columns.items()}
        typed = stager.convert_columns(table, types | {time_column: INSTANT})
        values = {name: typed[column] for name, column in columns.items()}
        rows = table.frame.select(**values, updated_on=typed[time_column])
        frames.append(rows.group_by(*columns).max().collect())
    if not frames:
        return []
    rows_by_time = pl.concat([pl.DataFrame(schema=schema), *frames], how="diagonal")
    return [rows_by_time.sort("updated_on", *schema).drop("updated_on")]


def _override_closed(
    statuses: pl.DataFrame,
    closed_statuses: Collection[int | str],
    listed_statuses: pl.DataFrame,
    history: Tables,
) -> pl.DataFrame:
    closed_ids = resolve_ids(closed_statuses, statuses, "status")
    if unknown_ids := {*closed_ids} - {*statuses["id"]}:
        _require_closed_ids_in_use(closed_ids, listed_statuses, history)
        statuses = _merge_by_id([statuses, pl.DataFrame({"id": [*unknown_ids]}, {"id": ID})])
    return statuses.with_columns(is_closed=pl.col("id").is_in(closed_ids))


def _require_closed_ids_in_use(
    closed_ids: Collection[int], listed_statuses: pl.DataFrame, history: Tables
) -> None:
    """Accept ids that no status has only if there is no status list and no issue was closed."""
    known_ids = {*list_status_ids(history), *listed_statuses["id"]}
    if not known_ids.isdisjoint(closed_ids):
        return
    closed_count = history["issues"].select(pl.col("closed_on").count())
    if listed_statuses.height or closed_count.collect().item():
        raise DeclarationError(
            f"closed_statuses: no status has the id {format_list(closed_ids)}. "
            f"Found: {format_list(sorted(known_ids))}."
        )


def _require_closed_flags(statuses: pl.DataFrame, history: Tables, location: str) -> None:
    """Raise unless `statuses` has `is_closed` for every status that an issue has or had."""
    used_ids, flagged_ids = list_status_ids(history), {*statuses.drop_nulls("is_closed")["id"]}
    if unflagged_ids := [status_id for status_id in used_ids if status_id not in flagged_ids]:
        labels = {id_: f"{id_} ({name})" for id_, name in statuses["id", "name"].rows() if name}
        raise DataError(
            f"{location}: it is unknown whether the statuses {format_list(unflagged_ids)} are "
            "closed. Add issue_statuses, or pass the ids or names of the closed ones as "
            f"{format_hint('closed_statuses=[...]', '--closed STATUS')}. Statuses found: "
            f"{', '.join(labels.get(id_, str(id_)) for id_ in used_ids)}."
        )
