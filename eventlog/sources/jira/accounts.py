"""The ids of Jira's accounts."""

from urllib.parse import unquote

import polars as pl

ID_MEMBERS = ("accountId", "key", "name")
ID_IN_URL = r"[?&](?:accountId|key|username)=([^&]+)"
UNKNOWN_ACCOUNT_ID = "unknown"
"""Cloud gives this one id to all accounts whose records are lost or deleted."""


def extract_account_ids(accounts: pl.Series) -> pl.Series:
    """Return the id of each `schemas.ACCOUNT`: from its members, or else from its URL."""
    members = accounts.struct.unnest()
    ids = members.select(pl.coalesce(pl.when(pl.col(n) != "").then(n) for n in ID_MEMBERS))
    account_ids = ids.to_series()
    if account_ids.has_nulls():
        urls = members["self"].filter(account_ids.is_null()).drop_nulls().unique()
        url_ids = [id_ and unquote(id_) for id_ in urls.str.extract(ID_IN_URL)]
        account_ids = account_ids.fill_null(
            members["self"].replace_strict(urls, url_ids, default=None, return_dtype=pl.String)
        )
    return account_ids.set(account_ids.eq_missing(UNKNOWN_ACCOUNT_ID), None)


def extract_user_ids(accounts: pl.Series) -> pl.Series:
    """Return the id of each account, or null for an app."""
    is_app = accounts.struct["accountType"].eq_missing("app")
    return extract_account_ids(accounts).set(is_app, None)
