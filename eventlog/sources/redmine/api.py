"""The requests of Redmine's REST API, apart from the issue list."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import polars as pl

from eventlog.errors import DeclarationError, format_hint
from eventlog.sources.redmine import models
from eventlog.sources.redmine.client import AccessError, HttpClient, normalize_base_url
from eventlog.sources.redmine.responses import build_lookup_frame, build_lookup_frames

KEY_HEADER = "X-Redmine-API-Key"
LOOKUP_PATHS = {
    "issue_statuses": "issue_statuses.json",
    "trackers": "trackers.json",
    "issue_priorities": "enumerations/issue_priorities.json",
    "custom_fields": "custom_fields.json",
}
AUTHENTICATION_FAILURES = {
    401: "the API key is not accepted. It is under My account, API access key",
    403: "the REST API is disabled. An admin can enable it under Settings, API",
    404: "found no Redmine API. Pass the tracker's root URL",
}


def create_client(url: str, api_key: str | None, timeout: float, retries: int) -> HttpClient:
    key_hint = format_hint("Pass the key as api_key=, or set", "Set") + " REDMINE_API_KEY."
    base_url = normalize_base_url(url, key_hint)
    if api_key is None:
        return HttpClient(base_url, {}, timeout, retries, f"It may need a key. {key_hint}")
    if not re.fullmatch(r"[!-~]+", api_key.strip()):
        raise DeclarationError("api_key: expected printable ASCII characters with no spaces.")
    return HttpClient(base_url, {KEY_HEADER: api_key.strip()}, timeout, retries)


def fetch_user_id(client: HttpClient) -> int:
    """Return the id of the key's user. Every other endpoint treats an invalid key as anonymous."""
    try:
        return client.get("users/current.json", models.CurrentUser).body.user.id
    except AccessError as error:
        cause = AUTHENTICATION_FAILURES[error.status]
        raise AccessError(f"{client.base_url}: {cause}.", error.status) from None


def fetch_lookups(client: HttpClient) -> dict[str, pl.DataFrame]:
    """Return the look-up tables that the user may read. Only admins may read custom fields."""
    lists = {name: _fetch_list(client, path, name) for name, path in LOOKUP_PATHS.items()}
    return build_lookup_frames({name: rows for name, rows in lists.items() if rows is not None})


def fetch_versions(client: HttpClient, project_ids: Iterable[int]) -> pl.DataFrame:
    paths = (f"projects/{project_id}/versions.json" for project_id in project_ids)
    rows = [row for path in paths for row in _fetch_list(client, path, "versions") or ()]
    return build_lookup_frame("versions", rows)


def _fetch_list(client: HttpClient, path: str, name: str) -> list[dict[str, Any]] | None:
    try:
        lists = client.get(path, models.LookupLists, is_cached=True).body
    except AccessError:
        return None
    return [row.model_dump(exclude_none=True) for row in getattr(lists, name)]


def fetch_issue(client: HttpClient, issue_id: int, with_names: bool) -> bytes | None:
    """Return an issue with its journals as canonical JSON, or None if it is hidden or deleted."""
    path = f"issues/{issue_id}.json"
    try:
        issue = client.get(path, models.IssueResponse, {"include": "journals"}).body.issue
    except AccessError as error:
        if error.status == 401:
            raise
        return None
    # A user preference can reverse the journals.
    issue.journals.sort(key=lambda journal: journal.id)
    if not with_names:
        people = [issue.author, issue.assigned_to, *(journal.user for journal in issue.journals)]
        for person in filter(None, people):
            person.name = None
    return issue.model_dump_json(exclude_none=True).encode()
