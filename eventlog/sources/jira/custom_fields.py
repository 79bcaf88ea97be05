"""The requested custom fields: their ids, their types and each issue's current value."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import polars as pl

from eventlog.errors import DataError, DeclarationError, find_duplicates, format_unknown
from eventlog.parsing.columns import ColumnParser
from eventlog.sources.jira.accounts import extract_account_ids
from eventlog.sources.jira.catalog import Catalog
from eventlog.sources.jira.changes import ISO_DATE_START, is_custom
from eventlog.sources.jira.schemas import ACCOUNT, CUSTOM_FIELD_PREFIX, OPTION

# The tracker's `field_format` for each type in a field's `schema`. Any other type is a "list".
FIELD_FORMATS = {
    "number": "float",
    "date": "date",
    "datetime": "date",
    "string": "string",
    "user": "user",
}
REQUEST_TYPE = "sd-customerrequesttype"
SERVER_SPRINT_NAME = r"^com\.atlassian.*?,name=([^,]*),"
"""Old servers give a sprint as the text of a Java object."""


class FieldType(NamedTuple):
    name: str
    """A type of Jira's field schemas, such as "number" or "option". For an array, its elements'."""
    is_array: bool = False


class CustomField(NamedTuple):
    id: int
    field_type: FieldType
    values: pl.Series
    """One for each issue. Several are joined by a comma and a space."""
    accounts: pl.Series | None = None

    @property
    def field_format(self) -> str:
        default = FIELD_FORMATS.get(self.field_type.name, "list")
        return "list" if self.field_type.is_array and default != "user" else default

    @property
    def has_history(self) -> bool:
        """Whether the changelog gives the values in the same form as the issue does."""
        return not self.field_type.is_array and self.field_type.name != REQUEST_TYPE


def collect_field_names(catalog: Catalog, items: pl.DataFrame) -> dict[str, str]:
    """Return each custom field's newest name by its id. Cloud's items have both."""
    named_items = items["created", "fieldId", "field"].filter(
        pl.col("fieldId").str.starts_with(CUSTOM_FIELD_PREFIX)
    )
    newest = named_items.sort("created", maintain_order=True).unique("fieldId", keep="last")
    names = dict(newest["fieldId", "field"].rows()) | catalog.field_names
    return {
        id_: name
        for id_, name in sorted(names.items())
        if id_.startswith(CUSTOM_FIELD_PREFIX) and id_.removeprefix(CUSTOM_FIELD_PREFIX).isdecimal()
    }


def index_unique_names(field_names: Mapping[str, str]) -> dict[str, str]:
    """Return each custom field's id by its name, except where several fields share the name."""
    shared_names = {*find_duplicates(field_names.values())}
    return {name: id_ for id_, name in field_names.items() if name not in shared_names}


def read_custom_fields(
    requested: Collection[int | str],
    field_names: Mapping[str, str],
    field_schemas: Mapping[str, Any],
    issue_texts: pl.Series,
    items: pl.DataFrame,
) -> list[CustomField]:
    """Read each requested field from `issue_texts`, the JSON of each issue."""
    fields = []
    for number in dict.fromkeys(_resolve_id(name_or_id, field_names) for name_or_id in requested):
        field_id = f"{CUSTOM_FIELD_PREFIX}{number}"
        field_items = _select_items(field_id, field_names, items)
        values = _extract_values(field_id, issue_texts)
        field_type = (
            _infer_type_from_values(field_id, values, issue_texts)
            or _get_declared_type(field_schemas.get(field_id))
            or _infer_type_from_items(field_items)
        )
        field = _parse_values(number, field_type, values)
        if field.has_history:
            _require_attributable_items(field_id, field_names, field_items)
        fields.append(field)
    return fields


def _resolve_id(name_or_id: int | str, field_names: Mapping[str, str]) -> int:
    text = str(name_or_id).strip()
    if (number := text.removeprefix(CUSTOM_FIELD_PREFIX).removeprefix("cf_")).isdecimal():
        return int(number)
    ids = [id_ for id_, name in field_names.items() if name.casefold() == text.casefold()]
    if len(ids) > 1:
        raise DeclarationError(
            f"Several custom fields are named {name_or_id!r}. In custom_fields, pass one of {ids}."
        )
    if not ids:
        raise DeclarationError(
            f"{format_unknown('custom field', text, field_names.values())} Pass its id, as in "
            "'customfield_10023', or also save the reply of /rest/api/2/field."
        )
    return int(ids[0].removeprefix(CUSTOM_FIELD_PREFIX))


def _select_items(
    field_id: str, field_names: Mapping[str, str], items: pl.DataFrame
) -> pl.DataFrame:
    """Return the items that have this field's id, or no id and its name."""
    has_name = pl.col("field") == pl.lit(field_names.get(field_id), pl.String)
    return items.filter(is_custom, (pl.col("fieldId") == field_id).fill_null(has_name))


def _require_attributable_items(
    field_id: str, field_names: Mapping[str, str], field_items: pl.DataFrame
) -> None:
    name = field_names.get(field_id)
    same_name_ids = [id_ for id_, other_name in field_names.items() if other_name == name]
    if len(same_name_ids) > 1 and field_items["fieldId"].has_nulls():
        raise DataError(
            f"The history of {field_id} is ambiguous: the changelogs give only the name {name!r}, "
            f"which the fields {same_name_ids} share. Remove it from custom_fields. If the other "
            "fields are unused in these issues, delete them from the saved field list instead."
        )


def _extract_values(field_id: str, issue_texts: pl.Series) -> pl.Series:
    """Return each issue's value as text: a string without its quotes, and else its JSON."""
    if not issue_texts.str.contains(f'"{field_id}"', literal=True).any():
        raise DataError(f"No issue has the field {field_id}. Add it to fields= in the request.")
    return issue_texts.str.json_path_match(f"$.fields.{field_id}")


def _infer_type_from_values(
    field_id: str, values: pl.Series, issue_texts: pl.Series
) -> FieldType | None:
    """Return the type of the issues' values, or None if all are null."""
    if not values.count():
        return None
    texts_with_value = issue_texts.filter(values.is_not_null())

    def all_values_match(pattern: str) -> bool:
        return texts_with_value.str.contains(rf'"{field_id}"\s*:\s*{pattern}').all()

    scalar_patterns = {
        "number": r"[-\d]",
        "date": r'"\d{4}-\d\d-\d\d"',
        "datetime": r'"\d{4}-\d\d-\d\dT',
    }
    for type_name, pattern in scalar_patterns.items():
        if all_values_match(pattern):
            return FieldType(type_name)
    is_array = all_values_match(r"\[")
    if not is_array and not all_values_match(r"\{"):
        return FieldType("string")
    if values.str.contains(r'"type"\s*:\s*"doc"').any():
        raise DeclarationError(
            f"{field_id} is rich text, which cannot be an attribute. Remove it from custom_fields."
        )
    if values.str.contains('"requestType"').any():
        return FieldType(REQUEST_TYPE)
    if values.str.contains('"displayName"').any():
        return FieldType("user", is_array)
    has_objects = values.str.contains(r"^\[?\{").any()
    return FieldType("option" if has_objects else "string", is_array)


def _get_declared_type(schema: Any) -> FieldType | None:
    if not isinstance(schema, dict) or "type" not in schema:
        return None
    is_array = schema["type"] == "array"
    return FieldType(str(schema.get("items") if is_array else schema["type"]), is_array)


def _infer_type_from_items(field_items: pl.DataFrame) -> FieldType:
    """Return the type that the changelog's ids indicate. Text and numbers have no ids."""
    ids = pl.concat([field_items["from"], field_items["to"]]).drop_nulls()
    ids = ids.filter(ids != "")
    if ids.is_empty():
        return FieldType("string")
    if ids.str.contains(ISO_DATE_START).all():
        return FieldType("datetime" if ids.str.contains("T").any() else "date")
    is_option = ids.str.contains(r"^\[?[\d, ]*\]?$").all()
    return FieldType("option" if is_option else "user", ids.str.contains(r"^\[|,").any())


def _parse_values(number: int, field_type: FieldType, values: pl.Series) -> CustomField:
    arrays = values if field_type.is_array else "[" + values + "]"
    accounts = None
    match field_type:
        case ("number", False):
            values = values.cast(pl.Float64)
        case ("date", False):
            values = values.str.to_date("%Y-%m-%d", strict=False)
        case ("datetime", False):
            values = ColumnParser(f"{CUSTOM_FIELD_PREFIX}{number}").parse_instants(values)
        case ("string", False):
            pass
        case ("string", True):
            name = pl.coalesce(pl.element().str.extract(SERVER_SPRINT_NAME), pl.element())
            values = join_names(arrays.str.json_decode(pl.List(pl.String)).list.eval(name))
        case ("user", _):
            values, accounts = _parse_accounts(arrays)
        case _:
            values = _parse_options(arrays)
    return CustomField(number, field_type, values, accounts)


def _parse_accounts(arrays: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return each issue's joined account ids, and all the accounts."""
    rows = arrays.str.json_decode(pl.List(ACCOUNT)).to_frame("account").with_row_index()
    rows = rows.explode("account", empty_as_null=True)
    rows = rows.with_columns(id=extract_account_ids(rows["account"]))
    return join_names(rows.group_by("index", maintain_order=True).agg("id")["id"]), rows["account"]


def _parse_options(arrays: pl.Series) -> pl.Series:
    option = pl.element().struct
    cascading = pl.concat_str(option["value"], option["child"].struct["value"], separator=" - ")
    name = pl.coalesce(
        cascading,
        option["value"],
        option["name"],
        option["key"],
        option["requestType"].struct["name"],
    )
    return join_names(arrays.str.json_decode(pl.List(OPTION)).list.eval(name))


def join_names(lists: pl.Series) -> pl.Series:
    """Return each list sorted and joined by a comma and a space, or null if it is empty."""
    return lists.list.sort().list.join(", ").replace("", None)
