"""Conditions on the rows of the `changes` source."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from datetime import date
from types import EllipsisType

import polars as pl

from eventlog.errors import DeclarationError, format_unknown
from eventlog.model.declarations import Tables
from eventlog.parsing.columns import ColumnParser
from eventlog.parsing.expressions import is_one_of
from eventlog.sources.tracker.tables import CHOICES, LOOKUPS, REFERENCES, TABLE_SCHEMAS, resolve_ids

Value = str | int | float | bool | date | None
Values = Value | Collection[Value] | EllipsisType
Sides = Mapping[str, list[str | int]]

FIELDS = (*TABLE_SCHEMAS["issues"], "child_id")
LOOKED_UP = {f"{field}_id": table for field, table in LOOKUPS.items()}
BY_NAME = "redmine.changed"
"""Names become ids when the process is built. Until then the condition is a column of this name."""


def changed(field: str, *, to: Values = ..., from_: Values = ...) -> pl.Expr:
    """A condition for a rule: this field changed, perhaps to or from one of some values.

    `field` is a column of `issues`, or a custom field by name or as `cf_<id>`. Statuses, projects
    and other look-ups go by id or name, people by id, and `None` means empty.

    >>> rejects = changed("status_id", to="Rejected")
    """
    if field in REFERENCES:
        raise DeclarationError(f"Redmine journals the field {field!r} as '{field}_id'.")
    given = {"value": to, "old_value": from_}
    sides = {side: _stored(values) for side, values in given.items() if values is not ...}
    names = [value for values in sides.values() for value in values if _may_be_name(value)]
    is_id = field.endswith("_id") and (
        field in LOOKED_UP or not all(str(n).isdecimal() for n in names)
    )
    if field in FIELDS and not (names and is_id):
        return detail("attr", [field], sides)
    if (custom := re.fullmatch(r"cf_(\d+)", field)) and not names:
        return detail("cf", [custom[1]], sides)
    return pl.col(BY_NAME + json.dumps([field, sides], ensure_ascii=False))


def resolve(tables: Tables, column: str) -> pl.Expr | None:
    """The condition that `changed` left to be looked up in the tracker's tables."""
    if not column.startswith(BY_NAME):
        return None
    field, sides = json.loads(column.removeprefix(BY_NAME))
    if field in FIELDS:
        return detail("attr", [field], _of_a_reference(tables, field, sides))
    fields = tables["custom_fields"].collect()
    if custom := re.fullmatch(r"cf_(\d+)", field):
        ids = [int(custom[1])]
    elif field.strip().casefold() in {name.casefold() for name in fields["name"].drop_nulls()}:
        ids = resolve_ids([field], fields, "custom field")
    else:
        return _of_a_plugin(tables, field, sides, fields)
    formats = fields.filter(pl.col("id").is_in(ids))["field_format"]
    if table := CHOICES.get(formats.first()):  # type: ignore[arg-type]
        choices = tables[table].collect()
        if "custom_field_id" in choices:
            choices = choices.filter(pl.col("custom_field_id").is_in(ids))
        sides = _as_ids(sides, choices, f"value of {field}")
    condition = detail("cf", [*map(str, ids)], {})
    for side, values in sides.items():
        condition &= _holds(pl.col(side).fill_null(""), values, str(formats.first()), field)
    return condition


def _of_a_reference(tables: Tables, field: str, sides: Sides) -> Sides:
    has_text_ids = tables["issues"].collect_schema().get(field) == pl.String
    if field in LOOKED_UP and (
        (names := tables[LOOKED_UP[field]].collect()).height or not has_text_ids
    ):
        return _as_ids(sides, names, field.removesuffix("_id"))
    if not has_text_ids:
        name = next(value for values in sides.values() for value in values if _may_be_name(value))
        raise DeclarationError(f"{field} holds ids, not names such as {name!r}.")
    return sides


def _holds(stored: pl.Expr, values: list[str | int], field_format: str, field: str) -> pl.Expr:
    """Whether a custom field's stored text is one of these values, as its format compares them."""
    texts = [str(value).strip().lower() for value in values]
    filled = pl.Series([text for text in texts if text], dtype=pl.String)
    is_empty = (stored == "") & ("" in texts)
    reader = ColumnParser(f"A value of the custom field {field!r}", decimal=".")
    if field_format == "user" and not filled.str.contains(r"^\d+$").all():
        raise DeclarationError(f"{field} holds ids, not names such as {filled[0]!r}.")
    if field_format == "bool":
        return is_empty | is_one_of(
            stored, reader.parse_booleans(filled).cast(pl.Int8).cast(pl.String)
        )
    if field_format in ("int", "float"):
        numbers = stored.cast(pl.Float64, strict=False)
        return is_empty | numbers.is_in(reader.parse_numbers(filled).to_list())
    return is_one_of(stored.str.to_lowercase(), texts)


def _of_a_plugin(tables: Tables, field: str, sides: Sides, fields: pl.DataFrame) -> pl.Expr:
    """Plugins journal fields of their own. One that no detail names is a typing error."""
    either = detail("attr", [field], sides) | detail("cf", [field], sides)
    if tables["journal_details"].filter(pl.col("prop_key") == field).head(1).collect().is_empty():
        known = [*fields["name"].drop_nulls(), *FIELDS]
        hint = " Custom fields are known by name from the table custom_fields; else use cf_<id>."
        raise DeclarationError(format_unknown("field", field, known) + hint * fields.is_empty())
    return either


def detail(kind: str, keys: Collection[str], sides: Sides) -> pl.Expr:
    condition = is_one_of(pl.col("prop_key"), keys) & (pl.col("property") == kind)
    for side, values in sides.items():
        texts = [*map(str, values), *(f"{each}.0" for each in values if isinstance(each, int))]
        condition &= is_one_of(pl.col(side).fill_null(""), texts)
    return condition


def _as_ids(sides: Sides, names: pl.DataFrame, kind: str) -> Sides:
    return {
        side: [
            *resolve_ids([each for each in values if each != ""], names, kind),
            *{""} & {*values},
        ]
        for side, values in sides.items()
    }


def _may_be_name(value: str | int) -> bool:
    return isinstance(value, str) and value != ""


def _stored(given: object) -> list[str | int]:
    """Values as a journal spells them, but for whole numbers, which it may spell in two ways."""
    if isinstance(given, Collection) and not isinstance(given, str):
        return [each for value in given for each in _stored(value)]
    if isinstance(given, int | float) and given == int(given):
        return [int(given)]
    return ["" if given is None else str(given)]
