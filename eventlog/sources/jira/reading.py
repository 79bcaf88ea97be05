"""`jira.read`: from saved replies to staged tables."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import polars as pl

from eventlog.errors import DataError
from eventlog.io.tables import StagedTables, describe_source
from eventlog.parsing.times import validate_time_zone
from eventlog.sources.jira.decoding import read_replies
from eventlog.sources.jira.pagination import find_missing_issues, require_all_search_pages
from eventlog.sources.jira.records import combine_replies
from eventlog.sources.jira.staging import stage_tables
from eventlog.sources.tracker.attributes import build_link, with_attributes
from eventlog.sources.tracker.tables import to_list


def read(
    source: Any,
    *,
    closed_statuses: Collection[int | str] | None = None,
    custom_fields: Collection[int | str] = (),
    names: bool = False,
    attributes: str | Sequence[str] = (),
    url: str | None = None,
    time_zone: str | None = None,
) -> StagedTables:
    """Stage saved replies of Jira's REST API for `jira.ISSUES` and `jira.STATUSES`.

    Args:
        source: A file, a directory, a reply as a dictionary or as a client library's object, or a
            list of those. Replies are search pages, issues, changelog and comment pages, and the
            lists of statuses, priorities and fields.
        closed_statuses: The ids or names of the closed statuses. Overrides Jira's categories.
        custom_fields: The names or ids of custom fields to add as case attributes.
        names: Whether to show people by name instead of by id.
        attributes: Further case attributes, such as `"subject"`, `"labels"` or `"url"`.
        url: The site's base URL, if the replies lack it.
        time_zone: The zone of the log's periods, and of timestamps without an offset.

    Returns:
        The staged tables. All replies are read before the function returns.

    Raises:
        DataError: If a reply is invalid or an error reply, if a page is missing, or if the closed
            statuses are unknown.
        DeclarationError: If an argument names an unknown status, field, attribute or zone.

    Examples:
        >>> tables = el.jira.read("fixtures/jira")
        >>> el.jira.ISSUES.build(tables).cases.collect()["case_id"].to_list()
        ['SHOP-1', 'SHOP-2', 'SHOP-3']
    """
    time_zone = time_zone and validate_time_zone(time_zone)
    requested_fields = to_list(custom_fields)
    replies = read_replies(source, keep_json=bool(requested_fields), include_names=names)
    source_name = replies.file_names[0] if len(replies.file_names) == 1 else "The replies"
    if replies.issues.is_empty():
        raise DataError(
            f"{source_name}: expected Jira issues with 'key' and 'fields', and found none. Save "
            "a search with fields=*all, or single issues."
        )
    records = combine_replies(replies, time_zone)
    require_all_search_pages(replies.catalog.search_pages, records.issues.height)
    frames = stage_tables(
        records,
        replies.catalog,
        closed_statuses=closed_statuses,
        requested_fields=requested_fields,
        include_names=names,
        source_name=source_name,
    )
    frames["missing_issues"] = find_missing_issues(replies.catalog, records.issues.height)
    tables = {name: frame.lazy() for name, frame in frames.items()}
    link = build_link(url or _find_site_url(records.issues), "/browse/")
    tables["issues"] = with_attributes(tables["issues"], attributes, link)
    return StagedTables(tables, time_zone, source=describe_source("Jira issues", source), link=link)


def _find_site_url(issues: pl.DataFrame) -> str | None:
    sites = issues["site"].drop_nulls().unique()
    # Under OAuth, replies name an API gateway, which serves no web pages.
    return sites[0] if len(sites) == 1 and "/ex/jira/" not in sites[0] else None
