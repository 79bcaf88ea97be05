"""Combine the replies into one row per issue, per save and per comment.

A save is one entry of a changelog: the items that a user changed at one time. A page, in this
module, is a row with `FILE_COLUMN`, its issue's `key`, the `total` number of entries that the issue
has, a list `entries` of saves or comments, and whether it `is_embedded` in a copy of the issue.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import NamedTuple

import polars as pl

from eventlog._execution.resources import map_parallel
from eventlog.errors import DataError, format_list
from eventlog.io.documents import FILE_COLUMN
from eventlog.parsing.columns import ColumnParser
from eventlog.sources.jira.copies import has_duplicates, identify_copies
from eventlog.sources.jira.decoding import Replies
from eventlog.sources.jira.timestamps import TimestampParser

ISSUE_IN_URL = r"/issue/([^/?]+)/"
CHANGELOG_HINT = "Search with expand=changelog, or also save /rest/api/2/issue/KEY/changelog."
COMMENTS_HINT = "Other issues have theirs. Add comment to fields= in every request."
UPDATE_TOLERANCE = timedelta(minutes=1)
"""How much later than its cause an issue's `updated` can be."""

key, total, entries = pl.col("key"), pl.col("total"), pl.col("entries")
is_complete_page = (entries.list.len() >= total).fill_null(True)


class Records(NamedTuple):
    """Saves and comments have their issue's newest `key`, an integer `id` and `is_embedded`."""

    issues: pl.DataFrame
    saves: pl.DataFrame
    comments: pl.DataFrame
    has_comments: bool
    """False if the requests omitted the field `comment`."""
    unverified_keys: pl.Series
    """The issues whose changelog comes from several bulk pages, and has no `total`."""


def combine_replies(replies: Replies, time_zone: str | None) -> Records:
    """Return the records, or raise `DataError` if a changelog or comment list is incomplete."""
    file_names = replies.file_names
    parser = TimestampParser(file_names, time_zone)
    copies = identify_copies(replies, parser)
    issues = copies.drop("changelog", "comment")
    if has_duplicates(issues["key"]):
        issues = issues.unique("key", keep="last", maintain_order=True)

    bulk_pages = replies.list_pages.drop_nulls("issueChangeLogs")
    _require_last_bulk_page(bulk_pages, file_names)
    changelog_pages = _collect_changelog_pages(copies, replies)
    comment_pages = _collect_comment_pages(copies, replies)
    saves, comments = map_parallel(
        partial(_explode_entries, parser), (changelog_pages, comment_pages)
    )
    if has_duplicates(comment_pages["key"]):
        comment_pages, comments = _drop_deleted_comments(copies, comment_pages, comments)

    without_changelog = _find_issues_without_page(issues, changelog_pages)
    if bulk_pages.height:
        without_changelog = _drop_unchanged_issues(without_changelog, comments, parser)
    _reject_issues(without_changelog, file_names, "history", CHANGELOG_HINT)
    _require_all_entries(changelog_pages, saves, file_names, "changelog")
    if comment_pages.height:
        without_comments = _find_issues_without_page(issues, comment_pages)
        _reject_issues(without_comments, file_names, "comments", COMMENTS_HINT)
        _require_all_entries(comment_pages, comments, file_names, "comment")

    unverified = changelog_pages["key", "total"].head(0)
    if bulk_pages["nextPageToken"].count():
        unverified = changelog_pages.group_by(key).agg(total.max()).filter(total.is_null())
    return Records(issues, saves, comments, comment_pages.height > 0, unverified["key"])


def _collect_changelog_pages(copies: pl.DataFrame, replies: Replies) -> pl.DataFrame:
    pages = replies.list_pages
    bulk_changelogs = (
        pages.select(FILE_COLUMN, "total", "issueChangeLogs")
        .explode("issueChangeLogs")
        .unnest("issueChangeLogs")
    )
    in_url = pl.col("self").str.extract(ISSUE_IN_URL)
    link = partial(_link_pages, copies, replies.file_names)
    return pl.concat(
        [
            _select_embedded_pages(copies, "changelog", "histories"),
            link(pages.with_columns(entries="values", reference=in_url)),
            link(bulk_changelogs.with_columns(entries="changeHistories", reference="issueId")),
        ]
    )


def _collect_comment_pages(copies: pl.DataFrame, replies: Replies) -> pl.DataFrame:
    url = pl.coalesce("self", pl.col("comments").list.first().struct["self"])
    pages = replies.list_pages.with_columns(
        entries="comments", reference=url.str.extract(ISSUE_IN_URL)
    )
    embedded_pages = _select_embedded_pages(copies, "comment", "comments")
    return pl.concat([embedded_pages, _link_pages(copies, replies.file_names, pages)])


def _select_embedded_pages(copies: pl.DataFrame, column: str, member: str) -> pl.DataFrame:
    page = pl.col(column).struct
    return copies.select(
        FILE_COLUMN,
        key,
        page["total"].cast(pl.Int64, strict=False),
        entries=page[member],
        is_embedded=True,
    ).drop_nulls("entries")


def _link_pages(
    copies: pl.DataFrame, file_names: Sequence[str], rows: pl.DataFrame
) -> pl.DataFrame:
    """Return `rows` as pages. Their `reference` is an issue's id or any of its keys."""
    pages = rows.drop_nulls("entries").select(
        FILE_COLUMN, "reference", total.cast(pl.Int64, strict=False), entries, is_embedded=False
    )
    if pages.is_empty():
        return pages.rename({"reference": "key"})
    reference = pl.col("reference")
    if (unlinked := pages.filter(reference.is_null(), entries.list.len() > 0)).height:
        raise DataError(
            f"{file_names[unlinked[FILE_COLUMN][0]]}: this page of a changelog or of comments has "
            "no 'self' URL that names its issue. Save the reply unchanged."
        )
    keys = pl.concat(copies.select(key, reference=name) for name in ("id", "reply_key")).unique()
    keys = keys.with_columns(is_ambiguous=reference.is_duplicated())
    linked = pages.join(keys, "reference", maintain_order="left")
    if (ambiguous := linked.filter("is_ambiguous")).height:
        raise DataError(
            f"{file_names[ambiguous[FILE_COLUMN][0]]}: several issues have the id "
            f"{ambiguous['reference'][0]}. Read the replies of each site separately, and combine "
            "the logs with el.merge."
        )
    return linked.select(FILE_COLUMN, key, total, entries, "is_embedded")


def _explode_entries(parser: TimestampParser, pages: pl.DataFrame) -> pl.DataFrame:
    """Return each distinct save or comment of `pages`, with `id` and `created` parsed."""
    rows = pages.drop("total").explode("entries").unnest("entries")
    for name in ("id", "created"):
        if rows[name].has_nulls():
            file_index, issue_key = rows.filter(pl.col(name).is_null())[FILE_COLUMN, "key"].row(0)
            raise DataError(
                f"{parser.file_names[file_index]}: a save or comment of {issue_key} lacks its "
                f"{name!r}. Save the reply unchanged."
            )
    ids = ColumnParser("The id of a Jira save or comment").parse_integers(rows["id"])
    rows = rows.with_columns(parser.parse_column(rows, "created"), id=ids)
    if not has_duplicates(ids):
        return rows
    rows = rows.with_columns(pl.col("is_embedded").any().over(key, "id"))
    return rows.unique(["key", "id"], keep="last", maintain_order=True)


def _drop_deleted_comments(
    copies: pl.DataFrame, pages: pl.DataFrame, comments: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the pages whose `total` still holds, and the comments that still exist.

    Saves are only ever added, but comments can be deleted, so an issue's newest copy decides.
    """
    updated = pl.col("updated")
    copies = copies.filter(pl.col("comment").struct["comments"].is_not_null())
    copies = copies.filter(updated.eq_missing(updated.max().over(key)))
    newest = _select_embedded_pages(copies, "comment", "comments").hstack(copies.select(updated))
    complete = newest.filter(is_complete_page)
    current_ids = complete.select(key, entries).explode("entries")
    current_ids = current_ids.select(key, entries.struct["id"].cast(pl.Int64, strict=False))
    deleted = (
        comments["key", "id", "created"]
        .join(complete["key", "updated"], "key")
        .filter(pl.col("created") <= updated)
        .join(current_ids, ["key", "id"], "anti")
    )
    return (
        newest.drop("updated").vstack(pages.join(newest, "key", "anti")),
        comments.join(deleted, ["key", "id"], "anti", maintain_order="left"),
    )


def _find_issues_without_page(issues: pl.DataFrame, pages: pl.DataFrame) -> pl.DataFrame:
    columns = issues[FILE_COLUMN, "key", "created", "updated"]
    return columns.join(pages.select(key), "key", "anti", maintain_order="left")


def _drop_unchanged_issues(
    issues: pl.DataFrame, comments: pl.DataFrame, parser: TimestampParser
) -> pl.DataFrame:
    """Drop the issues whose `updated` needs no save to explain it. A bulk reply omits those."""
    comments = comments.join(issues, "key", "semi")
    last_comments = (
        comments.with_columns(parser.parse_column(comments, "updated"))
        .group_by(key)
        .agg(commented=pl.max_horizontal("created", "updated").max())
    )
    delay = pl.col("updated") - pl.max_horizontal("created", "commented")
    issues = issues.join(last_comments, "key", "left", maintain_order="left")
    return issues.filter((delay >= UPDATE_TOLERANCE).fill_null(True))


def _require_last_bulk_page(bulk_pages: pl.DataFrame, file_names: Sequence[str]) -> None:
    if bulk_pages.height and not bulk_pages["nextPageToken"].has_nulls():
        raise DataError(
            f"{file_names[bulk_pages[FILE_COLUMN][-1]]}: the bulk changelogs are truncated, since "
            "every saved page has a nextPageToken. Save every page of "
            "/rest/api/3/changelog/bulkfetch."
        )


def _reject_issues(
    issues: pl.DataFrame, file_names: Sequence[str], missing_part: str, hint: str
) -> None:
    """Raise `DataError` if there are any `issues`, which lack their `missing_part`."""
    if issues.height:
        raise DataError(
            f"{file_names[issues[FILE_COLUMN][0]]}: no reply has the {missing_part} of "
            f"{issues.height:,} issue(s) ({format_list(issues['key'], 5)}). {hint}"
        )


def _require_all_entries(
    pages: pl.DataFrame, rows: pl.DataFrame, file_names: Sequence[str], endpoint: str
) -> None:
    """Raise `DataError` if `rows` has fewer entries of an issue than the `total` of its pages."""
    if pages.select(is_complete_page.all() & (entries.list.len().sum() == rows.height)).item():
        return
    truncated = (
        pages.group_by(key)
        .agg(total.max(), pl.col(FILE_COLUMN).first())
        .join(rows.group_by(key).len("entry_count"), "key", "left")
        .with_columns(pl.col("entry_count").fill_null(0))
        .filter(pl.col("entry_count") < total)
        .sort(key)
    )
    if truncated.height:
        issue_key, expected_count, file_index, entry_count = truncated.row(0)
        raise DataError(
            f"{file_names[file_index]}: the {endpoint} list of {truncated.height:,} issue(s) is "
            f"truncated ({format_list(truncated['key'], 5)}); {issue_key} has {entry_count} of "
            f"{expected_count} entries. Also save every page of "
            f"/rest/api/2/issue/{issue_key}/{endpoint}?startAt=0, and likewise for the others."
        )
