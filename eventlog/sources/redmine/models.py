"""Models of the API's responses. Fields that they do not declare are ignored and never stored."""

import json
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin

import polars as pl
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

from eventlog.sources.redmine.tables import REQUIRED_COLUMNS
from eventlog.sources.tracker.tables import (
    FLAG,
    ID,
    LOOKUPS,
    PEOPLE,
    REFERENCES,
    TABLE_SCHEMAS,
    TEXT,
)

# Plugins can journal any JSON value.
Text = Annotated[
    str | None,
    BeforeValidator(lambda value: value if isinstance(value, str | None) else json.dumps(value)),
]


class ApiModel(BaseModel):
    model_config = ConfigDict(
        coerce_numbers_to_str=True, defer_build=True, hide_input_in_errors=True
    )


class Reference(ApiModel):
    id: int


class NamedReference(Reference):
    name: str | None = None


class Person(NamedReference):
    """A user or a group. The name is stored only on request."""


class Status(NamedReference):
    is_closed: bool | None = None


class CustomValue(NamedReference):
    multiple: bool | None = None
    value: list[Text] | Text = Field(None, union_mode="left_to_right")


class Detail(ApiModel):
    property: str
    name: str
    old_value: Text = None
    new_value: Text = None


class Journal(Reference):
    user: Person | None = None
    notes: str | None = None
    created_on: str
    private_notes: bool | None = None
    details: list[Detail] | None = None


def _build_issue_fields() -> dict[str, Any]:
    """Return the columns of `issues` as the API nests them, and the journals."""
    fields: dict[str, Any] = {}
    for column, dtype in TABLE_SCHEMAS["issues"].items():
        name = column.removesuffix("_id")
        annotation: Any = {ID: int, FLAG: bool, pl.Float64(): float}.get(dtype, str)
        if name in REFERENCES:
            annotation = (
                Status if name == "status" else NamedReference if name in LOOKUPS else Reference
            )
            annotation = Person if name in PEOPLE["issues"] else annotation
        is_required = column in REQUIRED_COLUMNS["issues"] and name != "author"
        fields[name] = (annotation, ...) if is_required else (annotation | None, None)
    return fields | {
        "custom_fields": (list[CustomValue] | None, None),
        "journals": (list[Journal], ...),
    }


if TYPE_CHECKING:

    class Issue(ApiModel):
        author: Person | None
        assigned_to: Person | None
        journals: list[Journal]
else:
    Issue = create_model("Issue", __base__=ApiModel, **_build_issue_fields())


class IssueResponse(ApiModel):
    issue: Issue


class ListedIssue(Reference):
    """An issue in the list. It keeps undeclared fields, since its fingerprint covers all."""

    model_config = ConfigDict(extra="allow")

    updated_on: str | None = None
    tracker: Reference | None = None


class IssueList(ApiModel):
    issues: list[ListedIssue]
    total_count: int | None = None


class CurrentUser(ApiModel):
    user: Reference


class Choice(ApiModel):
    value: str
    label: str | None = None


class CustomField(NamedReference):
    customized_type: str = "issue"
    field_format: str | None = None
    multiple: bool | None = None
    possible_values: list[Choice] | None = None


class LookupLists(ApiModel):
    """A response with one of the look-up lists."""

    issue_statuses: list[Status] = Field(default_factory=list)
    trackers: list[NamedReference] = Field(default_factory=list)
    issue_priorities: list[NamedReference] = Field(default_factory=list)
    custom_fields: list[CustomField] = Field(default_factory=list)
    versions: list[NamedReference] = Field(default_factory=list)


def build_struct_type(model: type[ApiModel], id_type: pl.DataType, with_names: bool) -> pl.Struct:
    """Return the Polars type of `model`. Scalars but ids are text: some servers quote them."""
    fields = (Reference if model is Person and not with_names else model).model_fields
    return pl.Struct(
        {
            name: id_type if name == "id" else _build_type(field.annotation, id_type, with_names)
            for name, field in fields.items()
        }
    )


def _build_type(annotation: Any, id_type: pl.DataType, with_names: bool) -> pl.DataType:
    if isinstance(annotation, type) and issubclass(annotation, ApiModel):
        return build_struct_type(annotation, id_type, with_names)
    if not (arguments := get_args(annotation)):
        return TEXT
    # A union's first member is its widest.
    inner_type = _build_type(arguments[0], id_type, with_names)
    return pl.List(inner_type) if get_origin(annotation) is list else inner_type
