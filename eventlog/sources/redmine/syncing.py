"""`redmine.sync`: bring a local store up to date with a live tracker."""

from __future__ import annotations

import hashlib
import logging
import os
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from multiprocessing.pool import ThreadPool
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args

import polars as pl

from eventlog.errors import DeclarationError, format_list, require_known
from eventlog.io import store
from eventlog.progress import create_progress_bar
from eventlog.sources.redmine import api
from eventlog.sources.redmine.checkpoint import Checkpoint
from eventlog.sources.redmine.client import AccessError, HttpClient
from eventlog.sources.redmine.listing import Page, iter_pages
from eventlog.sources.redmine.mirror import CHECKPOINT_FILE, Mirror
from eventlog.sources.redmine.reading import STORE_KIND, read
from eventlog.sources.redmine.responses import build_lookup_frame
from eventlog.sources.redmine.tables import RedmineTables
from eventlog.sources.redmine.task_queue import TaskQueue
from eventlog.sources.tracker.tables import CHOICES, Names, resolve_ids, to_list

logger = logging.getLogger("eventlog")

Mode = Literal["compare", "quick", "full"]
Lookups = Mapping[str, pl.DataFrame]
MAX_WORKERS = 16
TIMESTAMP_RESOLUTION = timedelta(seconds=1)


def sync(
    url: str,
    directory: str | PathLike[str],
    *,
    api_key: str | None = None,
    projects: Names = (),
    trackers: Names = (),
    mode: Mode = "compare",
    overlap: timedelta = timedelta(hours=2),
    closed_statuses: Collection[int | str] | None = None,
    custom_fields: Collection[int | str] = (),
    names: bool = False,
    attributes: str | Sequence[str] = (),
    workers: int = 4,
    timeout: float = 60,
    retries: int = 5,
    progress: bool | None = None,
) -> RedmineTables:
    """Load a Redmine or Planio into a local store. An interrupted sync resumes where it stopped.

    Args:
        url: The tracker's root URL.
        directory: The store: a new or empty directory, or that of an earlier sync.
        api_key: By default `REDMINE_API_KEY`. Without a key, only public issues are loaded.
        projects: Ids or identifiers, with their sub-projects. By default all.
        trackers: Ids or names. By default all.
        mode: `"compare"` lists all issues and fetches those whose row differs, `"quick"` lists and
            fetches those updated since the last sync, and `"full"` fetches all.
        overlap: How far `"quick"` looks back before the last sync.
        closed_statuses: As in `read`. The store keeps them until a later sync passes others.
        custom_fields: As in `read`.
        names: As in `read`. Only then are names stored, and a change fetches all issues.
        attributes: As in `read`.
        workers: The number of concurrent requests, up to 16.
        timeout: The connect and read timeout in seconds.
        retries: How often a request is repeated after a transient error.
        progress: Whether to show a progress bar. By default only in terminals and notebooks.

    Returns:
        The tables, as `read(directory)` returns them, with this sync's `changes`.

    Raises:
        DeclarationError: If an argument is invalid.
        StoreError: If `directory` is locked, corrupt, or belongs to another server, user or filter.
        SyncError: If the server rejects the key, keeps failing, or is not a supported Redmine.

    Examples:
        This needs a server::

            tables = el.redmine.sync("https://example.plan.io", "data")
            print(tables.changes)
    """
    _validate_options(mode, overlap, workers, timeout, retries)
    directory = Path(directory)
    if api_key is None:
        api_key = os.environ.get("REDMINE_API_KEY") or None
    with ExitStack() as stack:
        client = stack.enter_context(closing(api.create_client(url, api_key, timeout, retries)))
        if api_key is None:
            logger.warning("No API key: reading %s as an anonymous user.", client.base_url)
        user_id = None if api_key is None else api.fetch_user_id(client)
        writer = stack.enter_context(store.open_writer(directory, STORE_KIND, private=True))
        if writer.corruption and mode != "full":
            raise writer.corruption
        cache_name = hashlib.sha256(f"{client.base_url} {user_id}".encode()).hexdigest()[:16]
        client.enable_cache(directory / "cache" / f"{cache_name}.sqlite")

        lookups = _read_stored_lookups(writer.previous) | api.fetch_lookups(client)
        closed = _resolve_closed_statuses(closed_statuses, lookups, writer.previous_metadata)
        project_names = sorted({*map(str, to_list(projects))})
        tracker_ids = _resolve_trackers(trackers, lookups)
        identity = {
            "server": client.base_url,
            "user": user_id,
            "projects": project_names,
            "trackers": tracker_ids,
        }
        previous = writer.previous.meta if writer.previous else {}
        is_full = mode == "full" or bool(previous and bool(previous.get("names")) != names)
        watermark = previous.get("watermark")
        is_quick = mode == "quick" and bool(watermark) and not is_full
        since = datetime.fromisoformat(previous["watermark"]) - overlap if is_quick else None

        checkpoint = stack.enter_context(closing(Checkpoint(writer.directory / CHECKPOINT_FILE)))
        mirror = Mirror(writer, checkpoint, identity, is_full, names)
        fingerprints = mirror.get_fingerprints(include_committed=not (is_full or is_quick))
        download = _Download(client, mirror, fingerprints)
        pages = iter_pages(client, project_names, tracker_ids, since)
        listed = download.fetch_changed_issues(pages, workers, progress)
        if api_key is not None:
            _require_valid_key(client, checkpoint)
        lookups |= _update_versions(client, lookups, listed["project_id"])
        metadata = {
            "loaded_at": datetime.now(UTC).isoformat(),
            "watermark": download.compute_watermark(listed) or watermark,
            "closed_statuses": closed,
        }
        changes = mirror.commit(listed, not is_quick, download.skipped_ids, lookups, metadata)
        if changes.skipped:
            logger.warning("Listed but not readable: issues %s.", format_list(changes.skipped, 20))
        tables = read(directory, custom_fields=custom_fields, names=names, attributes=attributes)
    return replace(tables, changes=changes)


def _validate_options(
    mode: Mode, overlap: timedelta, workers: int, timeout: float, retries: int
) -> None:
    require_known("mode", [mode], get_args(Mode))
    if not isinstance(overlap, timedelta) or overlap < timedelta(0):
        raise DeclarationError(f"overlap: expected a non-negative timedelta, got {overlap!r}.")
    if not 1 <= workers <= MAX_WORKERS:
        raise DeclarationError(f"workers: expected 1 to {MAX_WORKERS}, got {workers!r}.")
    if timeout <= 0:
        raise DeclarationError(f"timeout: expected a positive number of seconds, got {timeout!r}.")
    if retries < 0:
        raise DeclarationError(f"retries: expected 0 or more, got {retries!r}.")


def _read_stored_lookups(snapshot: store.Snapshot | None) -> dict[str, pl.DataFrame]:
    """Return the previous look-ups. They stay in use if the server denies access to one."""
    if snapshot is None:
        return {}
    names = [name for name in (*api.LOOKUP_PATHS, *CHOICES.values()) if name in snapshot.tables]
    return {name: snapshot.scan(name).collect() for name in names}


def _resolve_closed_statuses(
    closed_statuses: Collection[int | str] | None, lookups: Lookups, previous: Mapping[str, Any]
) -> Sequence[int | str] | None:
    if closed_statuses is None:
        return previous.get("closed_statuses")
    if "issue_statuses" not in lookups:
        return to_list(closed_statuses)
    statuses = lookups["issue_statuses"].cast({"id": pl.Int64})
    return resolve_ids(to_list(closed_statuses), statuses, "status")


def _resolve_trackers(trackers: Names, lookups: Lookups) -> list[int]:
    known = lookups.get("trackers", build_lookup_frame("trackers", []))
    ids = sorted({*resolve_ids(to_list(trackers), known.cast({"id": pl.Int64}), "tracker")})
    if known.height:
        require_known("tracker id", map(str, ids), known["id"])
    return ids


def _require_valid_key(client: HttpClient, checkpoint: Checkpoint) -> None:
    """If the key was revoked during the sync, some responses were those for an anonymous user."""
    try:
        api.fetch_user_id(client)
    except AccessError:
        checkpoint.roll_back()
        raise


def _update_versions(client: HttpClient, lookups: Lookups, project_ids: pl.Series) -> Lookups:
    """Return the look-up `versions`, if a custom field has a version, which is only an id."""
    if "custom_fields" not in lookups or "version" not in lookups["custom_fields"]["field_format"]:
        return {}
    fetched = api.fetch_versions(client, project_ids.drop_nulls().unique())
    versions = pl.concat([lookups.get("versions", fetched.clear()), fetched])
    return {"versions": versions.unique("id", keep="last")}


@dataclass
class _Download:
    """Fetches the issues whose fingerprint in the list is not the one in `fingerprints`."""

    client: HttpClient
    mirror: Mirror
    fingerprints: Mapping[int, int]
    skipped_ids: list[int] = field(default_factory=list)
    start_time: datetime | None = None

    def fetch_changed_issues(
        self, pages: Iterable[Page], workers: int, progress: bool | None
    ) -> pl.DataFrame:
        """Fetch issues in threads while `pages` is read, and return the rows of all pages."""
        frames, seen_ids = [], set[int]()
        # This pool does not join its threads on exit, so a stalled server cannot block Ctrl-C.
        with ThreadPool(workers) as pool, create_progress_bar("Issues", " issues", progress) as bar:
            queue = TaskQueue(pool, bar)
            for issues, remaining_count, server_time in pages:
                self.start_time = self.start_time or server_time
                bar.total = len(seen_ids) + (remaining_count or issues.height)
                frames.append(issues)
                for issue_id, fingerprint, updated_on, _ in issues.iter_rows():
                    # `projects` may name both a project and its parent.
                    if issue_id in seen_ids:
                        continue
                    seen_ids.add(issue_id)
                    if self.fingerprints.get(issue_id) == fingerprint:
                        bar.update()
                    else:
                        not_before = time.monotonic() + _compute_delay(updated_on, server_time)
                        queue.submit(self._fetch_issue, issue_id, fingerprint, not_before)
                queue.wait_until_remaining(issues.height)
            queue.wait_until_remaining(0)
        return pl.concat(frames).unique("id", keep="first", maintain_order=True)

    def _fetch_issue(self, issue_id: int, fingerprint: int, not_before: float) -> None:
        if (delay := not_before - time.monotonic()) > 0:
            self.client.wait(delay)
        if issue_json := api.fetch_issue(self.client, issue_id, self.mirror.with_names):
            self.mirror.add_issue(issue_id, fingerprint, issue_json)
        else:
            self.skipped_ids.append(issue_id)

    def compute_watermark(self, listed: pl.DataFrame) -> str | None:
        """Return the time from which the next quick sync lists, which includes skipped issues."""
        newest = listed["updated_on"].max()
        if not isinstance(newest, datetime):
            return None
        skipped = listed.filter(pl.col("id").is_in(self.skipped_ids))["updated_on"].drop_nulls()
        watermark: datetime = min([newest, self.start_time or newest, *skipped])
        return watermark.isoformat()


def _compute_delay(updated_on: datetime | None, server_time: datetime | None) -> float:
    """Within the second of `updated_on`, an issue can change again and keep its fingerprint."""
    is_recent = updated_on and server_time and abs(server_time - updated_on) <= TIMESTAMP_RESOLUTION
    return TIMESTAMP_RESOLUTION.total_seconds() if is_recent else 0
