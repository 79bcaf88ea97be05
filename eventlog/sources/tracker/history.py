"""Which details change which of an issue's attributes."""

from collections.abc import Callable

import polars as pl

from eventlog.model.declarations import History, Tables
from eventlog.sources.tracker.conditions import changed, detail
from eventlog.sources.tracker.tables import CHOICES, LOOKUPS
from eventlog.sources.tracker.views import custom_attributes, lookup, moves, name_of, named_fields

Decode = Callable[[pl.Expr], pl.Expr]
closed_unseen = pl.col("never_moved") & (pl.col("closed_on") > pl.col("created_on"))
"""No journal closed the issue, and it was open for a while. Nothing says in which status."""


def history(tables: Tables) -> list[History]:
    staged = tables["issues"].collect_schema()

    def tracked(attribute: str, field: str, when: pl.Expr, decode: Decode) -> History:
        old, new = decode(pl.col("old_value")), decode(pl.col("value"))
        return History(attribute, "changes", field=field, when=when, old=old, new=new)

    found = [
        tracked(name, f"{own}_id", changed(f"{own}_id"), _named(lookup(tables, LOOKUPS[own])))
        for name, own in named_fields(tables).items()
    ]
    found += [
        tracked(name, field, changed(field), _typed(staged[field]))
        for name, field in (("assignee", "assigned_to_id"), ("due_date", "due_date"))
        if field in staged
    ]
    custom = {f"cf_{row['id']}": row for row in lookup(tables, "custom_fields").to_dicts()}
    for field, name in custom_attributes(tables).items():
        if not custom[field]["multiple"]:
            choices = CHOICES.get(custom[field]["field_format"])
            decode = _named(lookup(tables, choices)) if choices else _typed(staged[field])
            found.append(tracked(name, field, detail("cf", [str(custom[field]["id"])], {}), decode))
    status = name_of(pl.col("status_id"), lookup(tables, "issue_statuses"))
    unseen = {"when": closed_unseen, "timestamp": "closed_on"}
    return [
        *found,
        History("is_closed", "changes", when=moves, old="was_closed", new="is_closed"),
        History("status", "issues", new=status, **unseen),
        History("is_closed", "issues", old=pl.lit(False), new=pl.lit(True), **unseen),
    ]


def _named(names: pl.DataFrame) -> Decode:
    named = names.drop_nulls("name")
    if named.is_empty():
        return lambda text: text
    # Twice as fast as `replace`.
    ids, labels = pl.Enum(named["id"].cast(pl.String)), pl.lit(named["name"])
    return lambda text: pl.coalesce(labels.gather(text.cast(ids, strict=False).to_physical()), text)


def _typed(dtype: pl.DataType) -> Decode:
    """A field's format may have changed since, so an old value that does not fit is null."""
    if dtype == pl.Date:
        return lambda text: text.str.head(10).str.to_date("%Y-%m-%d", strict=False)
    if isinstance(dtype, pl.Datetime):
        spelling = "%Y-%m-%d %H:%M:%S%.f" + "%#z" * bool(dtype.time_zone)
        return lambda text: (
            text.str.replace("T", " ").str.to_datetime(spelling, strict=False).cast(dtype)
        )
    if dtype == pl.Boolean:
        return lambda text: text.cast(pl.Int8, strict=False).cast(dtype)
    return lambda text: text.cast(dtype, strict=False)


def orders(tables: Tables) -> dict[str, list[str]]:
    """Statuses and priorities as the tracker lists them."""
    lists = {name: lookup(tables, LOOKUPS[name]) for name in ("status", "priority")}
    return {
        name: rows.sort("position", "id", nulls_last=True)["name"]
        .drop_nulls()
        .unique(maintain_order=True)
        .to_list()
        for name, rows in lists.items()
    }
