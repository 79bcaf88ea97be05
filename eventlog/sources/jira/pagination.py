"""Check that a download has every page of its searches."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from eventlog.errors import DataError
from eventlog.sources.jira.catalog import Catalog, SearchPage

logger = logging.getLogger("eventlog")

SUBSET_HINT = "To read only the saved issues, pass each page's list 'issues' without the page."


class PageRange(NamedTuple):
    """The offsets of a page's issues among the `total` results of its search."""

    start: int
    end: int
    total: int
    file_name: str


def require_all_search_pages(pages: Sequence[SearchPage], issue_count: int) -> None:
    """Raise `DataError` if a page is missing. `issue_count` counts the distinct issues read."""
    _require_last_page([page for page in pages if page.total is None])
    ranges = _list_unfinished_ranges(pages)
    if not ranges or (gap := _find_gap(ranges)) is None:
        return
    # With keyset pagination every page starts at 0, and only the count shows completeness.
    is_keyset = all(page.start == 0 for page in ranges)
    if is_keyset and issue_count >= max(page.total for page in ranges):
        return
    offset, page = gap
    raise DataError(
        f"{page.file_name}: the search has a total of {page.total:,} issues, and its page with "
        f"startAt={offset} is missing. Save every page. {SUBSET_HINT}"
    )


def find_missing_issues(catalog: Catalog, issue_count: int) -> pl.DataFrame:
    """Return one row if Jira counted more issues than were read, and none otherwise.

    This is no error: a search's results change during a download, and Cloud's count is approximate.
    """
    totals = [page.total or 0 for page in catalog.search_pages]
    expected_count = max([0, *totals, *catalog.approximate_counts])
    counts = pl.DataFrame({"expected_count": [expected_count], "issue_count": [issue_count]})
    if expected_count <= issue_count:
        return counts.clear()
    logger.warning("Jira counted %d issues, and the replies have %d.", expected_count, issue_count)
    return counts


def _require_last_page(pages: Sequence[SearchPage]) -> None:
    """Check token pagination. A page lacks its own token, so only a missing last page shows."""
    if pages and all(page.next_page_token or page.is_last is False for page in pages):
        raise DataError(
            f"{pages[-1].file_name}: the search's last page is missing, since every saved page has "
            f"a nextPageToken or isLast=false. Save every page. {SUBSET_HINT}"
        )


def _list_unfinished_ranges(pages: Sequence[SearchPage]) -> list[PageRange]:
    """Return the pages with offsets, except those of searches that are complete.

    Pages with one `total` count as one search, so that a complete search hides no gap in another.
    """
    by_total = defaultdict(list)
    for page in pages:
        if page.total is not None:
            start = page.start_at or 0
            by_total[page.total].append(
                PageRange(start, start + page.issue_count, page.total, page.file_name)
            )
    return [page for ranges in by_total.values() if _find_gap(ranges) for page in ranges]


def _find_gap(ranges: Sequence[PageRange]) -> tuple[int, PageRange] | None:
    """Return the first offset that no page covers, and a page next to it."""
    covered_end = 0
    for page in sorted(ranges):
        if covered_end < min(page.start, page.total):
            return covered_end, page
        covered_end = max(covered_end, page.end)
    last_page = max(ranges)
    return (covered_end, last_page) if covered_end < last_page.total else None
