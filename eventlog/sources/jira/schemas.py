"""The members of Jira's replies that are decoded. Every scalar is decoded as text."""

from typing import Any

import polars as pl


def _create_struct(*text_members: str, **typed_members: pl.DataType) -> pl.Struct:
    return pl.Struct(dict.fromkeys(text_members, pl.String()) | typed_members)


CUSTOM_FIELD_PREFIX = "customfield_"

REFERENCE = _create_struct("id", "name")
ACCOUNT = _create_struct("accountId", "key", "name", "self", "displayName", "accountType")
ITEM = _create_struct("field", "fieldId", "fieldtype", "from", "fromString", "to", "toString")
SAVES = pl.List(_create_struct("id", "created", author=ACCOUNT, items=pl.List(ITEM)))
COMMENTS = pl.List(
    _create_struct(
        "id", "self", "created", "updated", "jsdPublic",
        author=ACCOUNT, visibility=_create_struct("type"),
    )
)  # fmt: skip
FIELDS = _create_struct(
    *("summary", "created", "updated", "resolutiondate", "duedate", "timeoriginalestimate"),
    **dict.fromkeys(["project", "issuetype", "priority", "resolution"], REFERENCE),
    **dict.fromkeys(["fixVersions", "components"], pl.List(REFERENCE)),
    **dict.fromkeys(["creator", "reporter", "assignee"], ACCOUNT),
    status=_create_struct("id", "name", statusCategory=_create_struct("key")),
    parent=_create_struct("key"),
    labels=pl.List(pl.String),
    comment=_create_struct("total", comments=COMMENTS),
)
ISSUE = _create_struct(
    "id", "key", "self", fields=FIELDS, changelog=_create_struct("total", histories=SAVES)
)
LIST_PAGE = _create_struct(
    *("self", "total", "nextPageToken"),
    values=SAVES,
    comments=COMMENTS,
    issueChangeLogs=pl.List(_create_struct("issueId", changeHistories=SAVES)),
)
"""A page of one issue's changelog, of its comments, or of bulk changelogs."""
OPTION = _create_struct(
    "value", "name", "key", child=_create_struct("value"), requestType=_create_struct("name")
)
"""A custom field value that is an object and no account."""


def drop_display_names(dtype: Any) -> Any:
    """Return `dtype` without the member `displayName`, at any depth."""
    if isinstance(dtype, pl.List):
        return pl.List(drop_display_names(dtype.inner))
    if not isinstance(dtype, pl.Struct):
        return dtype
    members = (member for member in dtype.fields if member.name != "displayName")
    return pl.Struct({member.name: drop_display_names(member.dtype) for member in members})
