"""The values of custom fields, as columns of `issues`."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import polars as pl

from eventlog.errors import DataError, DeclarationError, format_unknown
from eventlog.io.tables import Table
from eventlog.sources.redmine.staging import Stager
from eventlog.sources.tracker.tables import CHOICES, FLAG, ID, TEXT, resolve_ids

FORMAT_TYPES: dict[str, pl.DataType] = {
    "int": pl.Int64(),
    "progressbar": pl.Int64(),
    "float": pl.Float64(),
    "date": pl.Date(),
    "bool": FLAG,
    "user": ID,
}
"""The type of each `field_format`. Other formats, and fields with several values, are text."""


def join_custom_fields(
    issues: pl.LazyFrame,
    requested_fields: Collection[int | str],
    stager: Stager,
    lookups: Mapping[str, pl.DataFrame],
) -> pl.LazyFrame:
    """Add the column `cf_<id>` for each field, given by id or name."""
    if "custom_values" not in stager.tables:
        raise DataError(f"{stager.location}: custom_fields needs the table 'custom_values'.")
    custom_values = stager.stage_table("custom_values")
    field_ids = resolve_ids(requested_fields, lookups["custom_fields"], "custom field")
    for field_id in dict.fromkeys(field_ids):
        values = _select_values(custom_values, field_id, lookups)
        issues = issues.join(values, "id", "left", maintain_order="left")
    return issues


def _select_values(
    custom_values: pl.LazyFrame, field_id: int, lookups: Mapping[str, pl.DataFrame]
) -> pl.LazyFrame:
    """Return each issue's `id` and its value of one field. Several values are joined by commas."""
    fields = lookups["custom_fields"]
    if field_id not in fields["id"]:
        raise DeclarationError(
            format_unknown("custom field", str(field_id), fields["name"].drop_nulls())
        )
    field = fields.row(by_predicate=pl.col("id") == field_id, named=True)
    column, value = f"cf_{field_id}", pl.col("value")
    rows = custom_values.filter(pl.col("custom_field_id") == field_id, value != "")
    if lookup_name := CHOICES.get(field["field_format"]):
        choices = lookups[lookup_name].drop_nulls("name")
        value = value.replace(choices["id"].cast(pl.String), choices["name"])
    rows = rows.group_by(id="customized_id").agg(value.unique().sort().str.join(", ").alias(column))
    dtype = TEXT if field["multiple"] else FORMAT_TYPES.get(field["field_format"], TEXT)
    table = Table(rows, f"Custom field {field['name']!r}")
    return rows.select("id", **table.build_typed_columns({column: dtype}, decimal="."))
