"""The named steps between the staged tables and the activities."""

from typing import Any

import polars as pl

from eventlog.model.columns import is_reserved
from eventlog.model.declarations import Tables
from eventlog.model.metadata import Kind
from eventlog.parsing.expressions import is_one_of
from eventlog.sources.tracker.conditions import changed
from eventlog.sources.tracker.tables import ASKED_FOR, LOOKUPS

FIELD_KINDS: dict[str, Kind] = {
    **{f"{field}_id": "code" for field in (*LOOKUPS, "parent", "child")},
    "assigned_to_id": "person",
    "author_id": "person",
    "start_date": "date",
    "due_date": "date",
    "done_ratio": "number",
    "estimated_hours": "number",
    "is_private": "code",
}
RELATIONS = "relates duplicates duplicated blocks blocked precedes follows copied_to copied_from"
# Custom field formats that are not free text. A list may be a list of people, so it has no kind.
FORMAT_KINDS: dict[str, Kind | None] = {
    "int": "number",
    "float": "number",
    "progressbar": "number",
    "date": "date",
    "user": "person",
    "bool": "code",
    "version": "code",
    "enumeration": None,
    "list": None,
}
NAMED = {"milestone" if field == "fixed_version" else field: field for field in LOOKUPS}
OWN_ATTRIBUTES = (*NAMED, "author", "assignee", "created_on", "due_date", "is_closed", "is_private")
IN_TIME = ("created_on", "sequence", "id")
MOVES_IN_TIME = ("created_on", "sequence", "detail_id")

moves = changed("status_id")
closes = moves & ~pl.col("was_closed") & pl.col("is_closed")
reopens = moves & pl.col("was_closed") & ~pl.col("is_closed")


def lookup(tables: Tables, name: str) -> pl.DataFrame:
    return tables[name].collect(engine="in-memory")


def people(tables: Tables) -> pl.DataFrame | None:
    """The table `users` is staged only when names are asked for."""
    return lookup(tables, "users").drop_nulls() if "users" in tables else None


def list_closed_ids(tables: Tables) -> list[int | str]:
    return [
        id_
        for id_, closed in lookup(tables, "issue_statuses")[["id", "is_closed"]].rows()
        if closed
    ]


def as_status_id(text: pl.Expr, tables: Tables) -> pl.Expr:
    return text.cast(tables["issues"].collect_schema()["status_id"], strict=False)


def list_status_ids(tables: Tables) -> list[Any]:
    """Every status that an issue has or had."""
    moved = tables["journal_details"].filter(moves).select("old_value", "value")
    past = (
        moved.unique()
        .unpivot(value_name="status")
        .select(status_id=as_status_id(pl.col("status"), tables))
    )
    both = pl.concat([tables["issues"].select(pl.col("status_id").unique()), past])
    return both.drop_nulls().unique().sort("status_id").collect()["status_id"].to_list()


def name_of(ids: pl.Expr, names: pl.DataFrame) -> pl.Expr:
    """A look-up's name, or the id where it has none."""
    name = ids.replace_strict(names["id"], names["name"], default=None, return_dtype=pl.String)
    return pl.coalesce(name, ids.cast(pl.String))


def details(tables: Tables) -> pl.LazyFrame:
    """Each detail, whether a status in it is closed, and whether its values are free of text."""
    closed = [str(status) for status in list_closed_ids(tables)]
    formats = lookup(tables, "custom_fields")[["id", "field_format"]].rows()
    not_text = [str(id_) for id_, field_format in formats if field_format in FORMAT_KINDS]
    kind, key = pl.col("property"), pl.col("prop_key")
    return tables["journal_details"].with_columns(
        was_closed=(moves & is_one_of(pl.col("old_value"), closed)).fill_null(False),
        is_closed=(moves & is_one_of(pl.col("value"), closed)).fill_null(False),
        shows_values=((kind == "attr") & is_one_of(key, FIELD_KINDS))
        | ((kind == "cf") & is_one_of(key, not_text))
        | (kind == "relation"),
    )


def changes(tables: Tables) -> pl.LazyFrame:
    return _with_journals(details(tables), tables)


def _with_journals(rows: pl.LazyFrame, tables: Tables) -> pl.LazyFrame:
    """Journals of one time go by their `sequence`, or else by id."""
    rows = rows.join(
        tables["journals"], left_on="journal_id", right_on="id", how="left", maintain_order="left"
    )
    return rows if "sequence" in rows.collect_schema() else rows.with_columns(sequence="journal_id")


def status_details(tables: Tables) -> pl.LazyFrame:
    columns = ("id", "journal_id", "old_value", "was_closed", "is_closed")
    return details(tables).filter(moves).select(*columns, closes=closes)


def status_moves(tables: Tables) -> pl.LazyFrame:
    columns = (*IN_TIME, "journalized_id", "old_value", "was_closed", "is_closed", "closes")
    rows = _with_journals(tables["status_details"], tables).select(*columns)
    return rows.rename({"id": "detail_id", "journalized_id": "id"})


def first_moves(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Each issue's first status change, and whether any of them closes it."""
    return (
        rows.sort(MOVES_IN_TIME)
        .group_by("id")
        .agg(pl.col("old_value", "was_closed").first(), pl.col("closes").any())
    )


def issue_starts(tables: Tables) -> pl.LazyFrame:
    """Each issue, whether its history starts in a closed status, and then when it was closed."""
    moved, issue = tables["status_moves"], pl.col("id")

    def has_a_row(condition: pl.Expr) -> pl.Expr:
        """Several times as fast as a semi join."""
        return issue.is_in(issue.filter(condition).implode())

    # Few issues ever leave a closed status, so only their histories need to be put in order.
    left_closed = first_moves(moved.filter(has_a_row(pl.col("was_closed"))))
    closed = tables["issues"].filter(pl.col("status_id").is_in(list_closed_ids(tables)))
    both = [closed.select(issue, is_move=False), moved.select(issue, is_move=True)]
    never_moved = pl.concat(both, how="vertical_relaxed").filter(~has_a_row(pl.col("is_move")))
    starting_closed = pl.concat(
        [
            left_closed.filter("was_closed").select("id", "closes", never_moved=False),
            never_moved.select("id", closes=False, never_moved=True),
        ]
    )
    starts_closed, created = pl.col("closes").is_not_null(), pl.col("created_on")
    closed_at = pl.when("closes").then(created).when(starts_closed).then("closed_on")
    return (
        tables["issues"]
        .join(starting_closed, "id", "left", maintain_order="left")
        .with_columns(
            starts_closed=starts_closed,
            first_closed_on=closed_at,
            first_closed_by=pl.when(closed_at == created).then("author_id"),
        )
        .drop("closes")
    )


def named_fields(tables: Tables) -> dict[str, str]:
    """The attributes that a look-up names, and their fields, as far as this tracker has them."""
    staged = tables["issues"].collect_schema()
    return {attribute: field for attribute, field in NAMED.items() if f"{field}_id" in staged}


def cases(tables: Tables) -> pl.LazyFrame:
    staged = tables["issues"].collect_schema()
    names = (
        name_of(pl.col(f"{field}_id"), lookup(tables, LOOKUPS[field])).alias(attribute)
        for attribute, field in named_fields(tables).items()
    )
    is_closed = pl.col("status_id").is_in(list_closed_ids(tables)).fill_null(False)
    others = {
        "author": pl.col("author_id"),
        "assignee": pl.col("assigned_to_id"),
        **{name: pl.col(name) for name in ("created_on", "due_date")},
        "is_closed": is_closed,
        "is_private": pl.col("is_private"),
    }
    return tables["issues"].select(
        "id",
        *names,
        *(own.alias(name) for name, own in others.items() if own.meta.output_name() in staged),
        *(pl.col(field).alias(name) for field, name in custom_attributes(tables).items()),
        *(pl.col(ASKED_FOR + name).alias(name) for name in _asked_for(tables)),
    )


def _asked_for(tables: Tables) -> list[str]:
    staged = tables["issues"].collect_schema()
    return [name.removeprefix(ASKED_FOR) for name in staged if name.startswith(ASKED_FOR)]


def custom_attributes(tables: Tables) -> dict[str, str]:
    """The custom fields that were asked for, by name; as `cf_<id>` where the name is taken."""
    staged, attributes = tables["issues"].collect_schema(), dict[str, str]()
    for id_, name in lookup(tables, "custom_fields")[["id", "name"]].rows():
        if (field := f"cf_{id_}") in staged:
            taken = name in (
                "id",
                "case_id",
                *OWN_ATTRIBUTES,
                *_asked_for(tables),
                *attributes.values(),
            )
            attributes[field] = field if taken or not name or is_reserved(name) else name
    return attributes


def field_kinds(tables: Tables) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {**FIELD_KINDS, **dict.fromkeys(RELATIONS.split(), "code")}
    for id_, field_format in lookup(tables, "custom_fields")[["id", "field_format"]].rows():
        if kind := FORMAT_KINDS.get(field_format):
            kinds[f"cf_{id_}"] = kind
    return kinds


def attribute_kinds(tables: Tables) -> dict[str, Kind]:
    fields = field_kinds(tables)
    kinds: dict[str, Kind] = {
        **dict.fromkeys(NAMED, "code"),
        "author": "person",
        "assignee": "person",
        **dict.fromkeys(["created_on", "due_date"], "date"),
        **dict.fromkeys(["is_closed", "is_private"], "code"),
    }
    others: dict[str, Kind] = {
        **FIELD_KINDS,
        "subject": "text",
        "description": "text",
        **dict.fromkeys(["updated_on", "closed_on"], "date"),
        "url": "code",
        "resolution": "code",
        "reporter": "person",
    }
    kinds |= {name: others[name] for name in _asked_for(tables) if name in others}
    return kinds | {name: fields[f] for f, name in custom_attributes(tables).items() if f in fields}


def read_lookups(tables: Tables) -> dict[str, dict[str, str]]:
    """Return the name of each id, for every attribute whose look-up table has names."""
    rows = {
        attribute: lookup(tables, LOOKUPS[field]).drop_nulls("name")[["id", "name"]].rows()
        for attribute, field in named_fields(tables).items()
    }
    return {attribute: {str(i): name for i, name in ids} for attribute, ids in rows.items() if ids}


def list_multi_valued(tables: Tables) -> list[str]:
    """Return the requested custom fields that can hold several values."""
    field_ids = lookup(tables, "custom_fields").filter("multiple")["id"]
    fields = {f"cf_{field_id}" for field_id in field_ids}
    return [name for field, name in custom_attributes(tables).items() if field in fields]
