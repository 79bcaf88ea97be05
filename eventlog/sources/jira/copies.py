"""Identify the copies of one issue, which several replies can hold under several keys."""

from __future__ import annotations

import polars as pl

from eventlog.errors import DataError
from eventlog.io.documents import FILE_COLUMN
from eventlog.sources.jira.decoding import Replies
from eventlog.sources.jira.timestamps import TimestampParser

TIMESTAMP_FIELDS = ("created", "updated", "resolutiondate")
REQUIRED_FIELDS = {"created": pl.col("created"), "status": pl.col("status").struct["id"]}
SITE_IN_URL = r"^(.*)/rest/"

key = pl.col("key")


def identify_copies(replies: Replies, parser: TimestampParser) -> pl.DataFrame:
    """Return one row per copy, with a column for each field. An issue's newest copy is its last.

    `key` is the issue's newest key, `reply_key` the copy's own, and `site` the base URL.
    """
    copies = replies.issues.unnest("fields")
    copies = copies.with_columns(parser.parse_column(copies, name) for name in TIMESTAMP_FIELDS)
    copies = _drop_partial_copies(copies, replies).with_columns(
        site=pl.col("self").str.extract(SITE_IN_URL), reply_key=key
    )
    if not has_duplicates(copies["id"]) and not has_duplicates(copies["key"]):
        return copies
    _require_one_id_per_key(copies, replies)
    # A moved issue keeps its id and creation time. The id alone repeats between sites.
    identity = ("site", pl.coalesce("id", key), "created")
    return copies.sort("updated", key, maintain_order=True).with_columns(key.last().over(identity))


def has_duplicates(values: pl.Series) -> bool:
    return values.n_unique() < len(values)


def _drop_partial_copies(copies: pl.DataFrame, replies: Replies) -> pl.DataFrame:
    """Drop the copies that lack a required field. Each must have a complete copy."""
    for name, value in REQUIRED_FIELDS.items():
        if not copies.select(value.has_nulls()).item():
            continue
        complete = copies.filter(value.is_not_null())
        if (incomplete := copies[FILE_COLUMN, "key"].join(complete, "key", "anti")).height:
            file_index, issue_key = incomplete.row(0)
            raise DataError(
                f"{replies.file_names[file_index]}: the issue {issue_key} lacks the field "
                f"{name!r}. Add it to fields= in the request, or request fields=*all."
            )
        copies = complete
    return copies


def _require_one_id_per_key(copies: pl.DataFrame, replies: Replies) -> None:
    distinct = copies[FILE_COLUMN, "key", "id"].drop_nulls().unique(["key", "id"], keep="first")
    conflicts = distinct.filter(key.is_duplicated()).sort(key, FILE_COLUMN)
    if conflicts.height:
        (first_file, issue_key, first_id), (second_file, _, second_id) = conflicts.head(2).rows()
        raise DataError(
            f"{replies.file_names[second_file]}: the key {issue_key} has the id {second_id}, and "
            f"in {replies.file_names[first_file]} the id {first_id}. Read the replies of each site "
            "separately, and combine the logs with el.merge."
        )
