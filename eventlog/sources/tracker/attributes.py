"""Further columns of the issues as case attributes."""

import re
from collections.abc import Sequence

import polars as pl

from eventlog.errors import DeclarationError, format_option, require_known
from eventlog.sources.tracker.tables import ASKED_FOR
from eventlog.sources.tracker.views import OWN_ATTRIBUTES


def build_link(server: str | None, path: str) -> str | None:
    """An issue's address but for its id, and without any password."""
    return server and re.sub(r"//[^/]*@", "//", server, count=1).rstrip("/") + path


def with_attributes(
    issues: pl.LazyFrame, names: str | Sequence[str], link: str | None
) -> pl.LazyFrame:
    names = [names] if isinstance(names, str) else names
    staged = [name for name in issues.collect_schema() if not name.startswith("cf_")]
    columns = {name: pl.col(name) for name in staged if name not in (*OWN_ATTRIBUTES, "id")}
    require_known("attribute of an issue", names, [*columns, "url"])
    if link:
        columns["url"] = link + pl.col("id").cast(pl.String)
    elif "url" in names:
        raise DeclarationError(
            "The attribute 'url' needs the tracker's address. Give it with "
            f"{format_option('url', 'https://tracker.example.org')}."
        )
    return issues.with_columns(
        columns[name].alias(ASKED_FOR + name) for name in dict.fromkeys(names)
    )
