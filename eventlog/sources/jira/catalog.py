"""Split JSON into replies, and collect those that describe the site or the download.

A reply does not name its request, so its kind is inferred from its members.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from eventlog.errors import DataError
from eventlog.io import documents
from eventlog.sources.jira.schemas import CUSTOM_FIELD_PREFIX

Json = bytes | msgspec.Raw
Members = Mapping[str, msgspec.Raw]

MAX_ARRAY_DEPTH = 8
ISSUE_START = re.compile(rb'\{[^{\[]{0,500}"key"[^{\[]{0,500}"(?:fields|changelog)"\s*:\s*\{')
FIELDS_MEMBER = re.compile(rb'"fields"\s*:\s*\{')
ITEMS_MEMBER = re.compile(rb'"items"\s*:\s*\[')
CHANGELOG_URL = re.compile(r"/issue/[^/]+/changelog")
PAGINATION_MEMBERS = ("startAt", "total", "nextPageToken", "isLast")
# The categories of /statuses/search, under the keys that all other replies use.
CATEGORY_KEYS = {"TODO": "new", "IN_PROGRESS": "indeterminate", "DONE": "done"}

_split_lines = msgspec.json.Decoder(msgspec.Raw).decode_lines
_decode_one_level = msgspec.json.Decoder(
    dict[str, msgspec.Raw] | list[msgspec.Raw] | str | float | bool | None
).decode


class SearchPage(msgspec.Struct, frozen=True, rename="camel"):
    """The pagination members of a search reply. Server gives offsets, and Cloud a token."""

    file_name: str
    issue_count: int
    start_at: int | None = None
    total: int | None = None
    next_page_token: str | None = None
    is_last: bool | None = None


class Status(NamedTuple):
    id: str
    name: str | None
    category: str | None


@dataclass
class Catalog:
    """The content of all replies other than issues, changelogs and comments."""

    search_pages: list[SearchPage] = field(default_factory=list)
    approximate_counts: list[int] = field(default_factory=list)
    statuses: list[Status] = field(default_factory=list)
    priority_ids: list[str] = field(default_factory=list)
    """From the most urgent to the least."""
    field_names: dict[str, str] = field(default_factory=dict)
    field_schemas: dict[str, Any] = field(default_factory=dict)

    def add_file(self, data: bytes, file_name: str) -> list[Json]:
        """Record the replies in `data`, and return its issues and list pages undecoded."""
        try:
            return [
                text
                for document in _split_documents(data, file_name)
                for text in self._add_reply(document, file_name, depth=0)
            ]
        except msgspec.ValidationError as error:
            raise DataError(f"{file_name}: not a valid Jira reply: {error}.") from None

    def add_search_page(self, members: Mapping[str, Any], issue_count: int, file_name: str) -> None:
        """Record a search page, given the decoded values of its `PAGINATION_MEMBERS`."""
        values = {**members, "fileName": file_name, "issueCount": issue_count}
        self.search_pages.append(msgspec.convert(values, SearchPage, strict=False))

    def _add_reply(self, text: Json, file_name: str, depth: int) -> Iterator[Json]:
        # This shortcut saves one pass over each issue.
        if ISSUE_START.match(text):
            yield text
            return
        value = _decode_one_level(text)
        if isinstance(value, dict):
            _require_success(value, text, file_name)
            if {"key", "fields"} <= value.keys() or _is_list_page(value):
                yield text
                return
            value = self._add_object(value, text, file_name)
        if isinstance(value, list) and depth < MAX_ARRAY_DEPTH:
            for element in value:
                yield from self._add_reply(element, file_name, depth + 1)

    def _add_object(self, members: Members, text: Json, file_name: str) -> list[msgspec.Raw]:
        """Record one object, and return the replies that it wraps."""
        id_ = str(_decode_member(members, "id"))
        if (issues := _split_array(members, "issues")) is not None:
            self._add_field_descriptions(members)
            # /issue/bulkfetch has `issues` too, and is not paginated.
            if "issueErrors" not in members:
                pagination = {name: _decode_member(members, name) for name in PAGINATION_MEMBERS}
                self.add_search_page(pagination, len(issues), file_name)
            return issues
        if "statusCategory" in members:
            self.statuses.append(_decode_status(id_, members))
        elif "statusColor" in members:
            self.priority_ids.append(id_)
        elif id_.startswith(CUSTOM_FIELD_PREFIX) and "name" in members:
            self.field_names[id_] = str(_decode_member(members, "name"))
            self.field_schemas[id_] = _decode_member(members, "schema")
        elif members.keys() == {"count"}:
            self.approximate_counts.append(msgspec.json.decode(members["count"], type=int))
        elif FIELDS_MEMBER.search(text):
            raise DataError(
                f"{file_name}: expected an issue with 'key' and 'fields', or a search page with "
                f"'issues', got {_format_excerpt(text)!r}. Save the replies unchanged."
            )
        return _split_array(members, "values") or _split_array(members, "statuses") or []

    def _add_field_descriptions(self, members: Members) -> None:
        """Record the members that `expand=names,schema` adds."""
        for name, target in (("names", self.field_names), ("schema", self.field_schemas)):
            if isinstance(by_field_id := _decode_member(members, name), dict):
                target.update(by_field_id)


def _split_documents(data: bytes, file_name: str) -> list[Json]:
    texts: list[Json]
    try:
        texts = [*_split_lines(data)]
    except (msgspec.DecodeError, RecursionError):
        texts = []
    # `parse_json` reports where the JSON is invalid, and `encode_json` replaces lone surrogates.
    return texts or [*map(documents.encode_json, documents.parse_json(data, file_name))]


def _decode_member(members: Members, name: str) -> Any:
    return msgspec.json.decode(members[name]) if name in members else None


def _split_array(members: Members, name: str) -> list[msgspec.Raw] | None:
    value = _decode_one_level(members[name]) if name in members else None
    return value if isinstance(value, list) else None


def _decode_status(id_: str, members: Members) -> Status:
    category = _decode_member(members, "statusCategory")
    key = category.get("key") if isinstance(category, dict) else CATEGORY_KEYS.get(str(category))
    return Status(id_, _decode_member(members, "name"), key)


def _is_list_page(members: Members) -> bool:
    """Return whether an object is a page of changelogs or comments."""
    if "values" in members:
        url = str(_decode_member(members, "self"))
        return bool(CHANGELOG_URL.search(url) or ITEMS_MEMBER.search(members["values"]))
    return "issueChangeLogs" in members or _split_array(members, "comments") is not None


def _require_success(members: Members, text: Json, file_name: str) -> None:
    is_gateway_error = "message" in members and members.keys() & {"code", "status-code"}
    if "errorMessages" in members or is_gateway_error:
        raise DataError(
            f"{file_name}: expected data, got the error reply {_format_excerpt(text)!r}. Repeat "
            "that request, and replace the file."
        )
    if _decode_member(members, "issueErrors"):
        raise DataError(
            f"{file_name}: some issues are missing, with the issueErrors "
            f"{_format_excerpt(members['issueErrors'])!r}. Repeat that request, and replace the "
            "file."
        )


def _format_excerpt(text: Json) -> str:
    return " ".join(bytes(memoryview(text)[:200]).decode(errors="replace").split())
