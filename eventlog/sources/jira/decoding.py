"""Decode JSON into one frame of issues and one of changelog and comment pages."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, groupby
from typing import Any, NamedTuple

import polars as pl

from eventlog._execution.resources import map_parallel
from eventlog.errors import DataError, format_cause
from eventlog.io import documents
from eventlog.io.documents import FILE_COLUMN
from eventlog.sources.jira import schemas
from eventlog.sources.jira.catalog import Catalog
from eventlog.sources.jira.replies import list_inputs, load_json

SEARCH_PAGE_START = re.compile(rb'\s*\{[^{\[]{0,500}?"issues"\s*:\s*\[')
MAX_PAGE_BYTES = 2**24
PAGINATION_SCHEMA = pl.Schema(
    {"startAt": pl.Int64, "total": pl.Int64, "nextPageToken": pl.String, "isLast": pl.Boolean}
)

is_issue = pl.col("key").is_not_null() & pl.col("fields").is_not_null()


class File(NamedTuple):
    file_index: int
    data: bytes


class Replies(NamedTuple):
    """All decoded replies. `FILE_COLUMN` in each frame is an index into `file_names`."""

    file_names: Sequence[str]
    issues: pl.DataFrame
    list_pages: pl.DataFrame
    catalog: Catalog


def read_replies(source: Any, *, keep_json: bool, include_names: bool) -> Replies:
    """Decode `source`. With `keep_json`, each issue also has its JSON text, as `line`."""
    return _Decoder(list_inputs(source), keep_json, include_names).decode_inputs()


class _Decoder:
    """A file that is one search page is decoded whole, a third faster than splitting it."""

    def __init__(self, inputs: Sequence[Any], keep_json: bool, include_names: bool) -> None:
        self.inputs, self.keep_json = inputs, keep_json
        self.file_names = [
            value if isinstance(value, str) else f"Reply {number}"
            for number, value in enumerate(inputs, 1)
        ]
        self.issue_dtype, self.list_page_dtype = (
            dtype if include_names else schemas.drop_display_names(dtype)
            for dtype in (schemas.ISSUE, schemas.LIST_PAGE)
        )
        self.search_page_schema = pl.Schema(
            {
                "issues": pl.List(self.issue_dtype),
                "issueErrors": pl.List(pl.Struct({"id": pl.String})),
                **PAGINATION_SCHEMA,
            }
        )
        self.catalog = Catalog()
        self.issues: list[pl.DataFrame] = []
        self.list_pages: list[pl.DataFrame] = []

    def decode_inputs(self) -> Replies:
        search_pages: dict[int, pl.DataFrame] = {}
        invalid_indices = []
        files = map(self._load_file, range(len(self.inputs)))
        for are_search_pages, group in groupby(files, self._is_plain_search_page):
            if not are_search_pages:
                self._add_files(group)
                continue
            batches = documents.iter_batches(group, lambda file: len(file.data))
            for file_index, page in chain.from_iterable(map_parallel(self._decode_pages, batches)):
                if page is None:
                    invalid_indices.append(file_index)
                else:
                    search_pages[file_index] = page
        irregular_indices = self._add_search_pages(search_pages) if search_pages else []
        if invalid_indices or irregular_indices or not self.list_pages:
            self._add_files(map(self._load_file, [*invalid_indices, *irregular_indices]))
        issues = pl.concat(
            [rows for rows in self.issues if rows.height] or self.issues, rechunk=True
        )
        return Replies(self.file_names, issues, pl.concat(self.list_pages), self.catalog)

    def _load_file(self, file_index: int) -> File:
        return File(file_index, load_json(self.inputs[file_index], self.file_names[file_index]))

    def _is_plain_search_page(self, file: File) -> bool:
        is_small = len(file.data) < MAX_PAGE_BYTES
        return is_small and not self.keep_json and bool(SEARCH_PAGE_START.match(file.data))

    def _decode_pages(self, files: list[File]) -> list[tuple[int, pl.DataFrame | None]]:
        """Return each file's index and its one row, or None if it is not exactly one page."""

        def decode_page(data: bytes) -> pl.DataFrame | None:
            try:
                return pl.read_json(data, schema=self.search_page_schema)
            except pl.exceptions.PolarsError:
                return None

        return [(file_index, decode_page(data)) for file_index, data in files]

    def _add_search_pages(self, pages_by_index: Mapping[int, pl.DataFrame]) -> list[int]:
        """Add the regular pages, and return the file indices of the others."""
        # One concatenation: each operation on this nested schema has a high fixed cost.
        pages = pl.concat(pages_by_index.values(), rechunk=True)
        pages.insert_column(0, pl.Series(FILE_COLUMN, [*pages_by_index], pl.UInt32))
        issues = pages[FILE_COLUMN, "issues"].explode("issues").unnest("issues")
        # Polars decodes a lone surrogate as a NUL character.
        has_surrogate = pl.col("fields").struct["summary"].str.contains("\0", literal=True)
        file_index = pl.col(FILE_COLUMN)
        irregular_indices = sorted(
            {
                *issues.select(file_index.filter(~is_issue | has_surrogate)).to_series(),
                *pages[FILE_COLUMN].filter(pages["issueErrors"].is_not_null()),
            }
        )
        if irregular_indices:
            issues, pages = (r.remove(file_index.is_in(irregular_indices)) for r in (issues, pages))
        self.issues.append(issues)
        pagination = pages.select(file_index, pl.col("issues").list.len(), *PAGINATION_SCHEMA)
        for members in pagination.iter_rows(named=True):
            file_name = self.file_names[members.pop(FILE_COLUMN)]
            self.catalog.add_search_page(members, members.pop("issues"), file_name)
        return irregular_indices

    def _add_files(self, files: Iterable[File]) -> None:
        """Split and decode files of any layout. Without files, this adds empty frames."""
        objects = (
            (file_index, self.catalog.add_file(data, self.file_names[file_index]))
            for file_index, data in files
        )
        for issues, list_pages in documents.decode_slices(objects, self._decode_objects):
            self.issues.append(issues)
            self.list_pages.append(list_pages)

    def _decode_objects(self, objects: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the issues and the list pages among `objects`."""
        issue_schema, page_schema = self.issue_dtype.to_schema(), self.list_page_dtype.to_schema()
        rows = self._decode_lines(objects, pl.Struct({**issue_schema, **page_schema}))
        json_columns = ["line"] if self.keep_json else []
        return (
            rows.select(FILE_COLUMN, *issue_schema, *json_columns).filter(is_issue),
            rows.filter(~is_issue).select(FILE_COLUMN, *page_schema),
        )

    def _decode_lines(self, objects: pl.DataFrame, dtype: pl.Struct) -> pl.DataFrame:
        try:
            return objects.hstack(documents.decode_lines(objects["line"], dtype).struct.unnest())
        except pl.exceptions.PolarsError as error:
            # Decode each file separately, so that the error names the invalid one.
            if objects[FILE_COLUMN].n_unique() > 1:
                for file_objects in objects.partition_by(FILE_COLUMN):
                    self._decode_lines(file_objects, dtype)
            raise DataError(
                f"{self.file_names[objects[FILE_COLUMN][0]]}: not a valid Jira reply: "
                f"{format_cause(error)[:200]}"
            ) from None
