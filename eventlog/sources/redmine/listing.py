"""The issue list, with keyset pagination, so that concurrent edits lose no issue."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import polars as pl

from eventlog.errors import SyncError
from eventlog.parsing.columns import ColumnParser
from eventlog.sources.redmine.client import AccessError, HttpClient
from eventlog.sources.redmine.models import IssueList, ListedIssue

BASE_QUERY = {"status_id": "*", "sort": "id", "limit": "100", "include": "relations,attachments"}
# These depend on the host name or contain a secret, and say nothing about the history.
UNCOMPARED_FIELDS = {"content_url", "thumbnail_url", "reply_token", "tracking_uri"}


class Page(NamedTuple):
    issues: pl.DataFrame
    """The columns `id`, `fingerprint`, `updated_on` and `project_id`."""
    remaining_count: int | None
    """The number of issues on this page and the later ones."""
    server_time: datetime | None


def iter_pages(
    client: HttpClient,
    projects: Sequence[str],
    tracker_ids: Sequence[int],
    updated_since: datetime | None,
) -> Iterator[Page]:
    """Yield the pages of each project with its sub-projects, or of all projects."""
    query = dict(BASE_QUERY)
    if tracker_ids:
        query["tracker_id"] = "|".join(map(str, tracker_ids))
    if updated_since:
        query["updated_on"] = f">={updated_since:%Y-%m-%dT%H:%M:%SZ}"
    if not projects:
        yield from _paginate(client, query, tracker_ids)
    for project in projects:
        project_query = query | {"project_id": project, "subproject_id": "*"}
        try:
            yield from _paginate(client, project_query, tracker_ids)
        except AccessError as error:
            raise SyncError(
                f"projects: the project {project!r} does not exist or is not visible (HTTP "
                f"{error.status}). Pass its id, or the identifier in its URL."
            ) from None


def _paginate(
    client: HttpClient, query: dict[str, str], tracker_ids: Sequence[int]
) -> Iterator[Page]:
    min_id = 0
    while True:
        page, server_time = client.get(
            "issues.json", IssueList, query | {"issue_id": f">={min_id}"}
        )
        ids = [issue.id for issue in page.issues]
        is_last = page.total_count is not None and page.total_count <= len(ids)
        if ids:
            ignores_keyset = min(ids) < min_id or (ids != sorted(ids) and not is_last)
        else:
            # Redmine 3.3.0 reads any id filter as a list of ids, and so matches nothing.
            ignores_keyset = not min_id and bool(
                client.get("issues.json", IssueList, query).body.issues
            )
        if ignores_keyset:
            raise SyncError(
                f"{client.base_url} ignores paging by id (issue_id=>=N, sort=id), so a sync could "
                "miss issues. Redmine supports it since 3.3.1. For older ones, read the database."
            )
        if not ids and page.total_count:
            raise SyncError(
                f"{client.base_url} reports {page.total_count} more issues but lists none."
            )
        issues = [
            issue
            for issue in page.issues
            if not (tracker_ids and issue.tracker) or issue.tracker.id in tracker_ids
        ]
        yield Page(_build_page_frame(issues, client.base_url), page.total_count, server_time)
        if is_last or not ids:
            return
        min_id = ids[-1] + 1


def _build_page_frame(issues: Sequence[ListedIssue], location: str) -> pl.DataFrame:
    updated_on = pl.Series([issue.updated_on for issue in issues], dtype=pl.String)
    columns = {
        "id": pl.Series([issue.id for issue in issues], dtype=pl.Int64),
        "fingerprint": pl.Series([*map(_compute_fingerprint, issues)], dtype=pl.Int64),
        "updated_on": ColumnParser(f"{location}, field 'updated_on'").parse_instants(updated_on),
        "project_id": pl.Series([*map(_get_project_id, issues)], dtype=pl.Int64),
    }
    return pl.DataFrame(columns)


def _get_project_id(issue: ListedIssue) -> int | None:
    # As a declared field, the project would lose its name, which the fingerprint must cover.
    project = getattr(issue, "project", None)
    return project.get("id") if isinstance(project, dict) else None


def compute_digest(data: bytes) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:8], signed=True)


def _compute_fingerprint(issue: ListedIssue) -> int:
    fields = _drop_uncompared_fields(issue.model_dump())
    for name in ("attachments", "relations"):
        if isinstance(fields.get(name), list):
            items = map(_drop_uncompared_fields, fields[name])
            fields[name] = sorted(json.dumps(item, sort_keys=True) for item in items)
    return compute_digest(json.dumps(fields, sort_keys=True).encode())


def _drop_uncompared_fields(record: Any) -> Any:
    if not isinstance(record, dict):
        return record
    return {name: value for name, value in record.items() if name not in UNCOMPARED_FIELDS}
