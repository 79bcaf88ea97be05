"""Saved JSON responses of the API, as flat tables."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from eventlog.errors import DataError, format_hint, format_list
from eventlog.io import documents
from eventlog.io.documents import FILE_COLUMN
from eventlog.io.files import read_text
from eventlog.io.tables import Table
from eventlog.model.columns import INSTANT
from eventlog.parsing.columns import YEAR_LAST_PATTERN, ColumnParser, infer_day_first
from eventlog.sources.redmine import models
from eventlog.sources.redmine.staging import select_newest_copies
from eventlog.sources.redmine.tables import REQUIRED_COLUMNS
from eventlog.sources.tracker.tables import CHOICES, ID, LOOKUPS, REFERENCES, TABLE_SCHEMAS, TEXT

ISSUE_KEY_PATTERN = re.compile(rb'"(?:journals|subject|tracker|done_ratio)"\s*:|"status"\s*:\s*\{')
WRAPPER_PATTERN = r'"issue"\s*:\s*\{'
SCALAR_VALUE_PATTERN = r'"value"\s*:\s*("(?:[^"\\]|\\.)*"|[-\w.+]+)'
PAGE_KEYS = ("total_count", "offset", "limit")
LOOKUP_TABLES = (*LOOKUPS.values(), "custom_fields")
SCALAR_COLUMNS = [name for name in TABLE_SCHEMAS["issues"] if not name.endswith("_id")]
NULLABLE_COLUMNS = ("user_id", "author_id", "old_value", "value")
ObjectsByFile = Iterable[tuple[int, Sequence[documents.Text]]]

is_issue = pl.any_horizontal(pl.col("journals", "subject", "tracker", "status").is_not_null())


class OptionalFields(NamedTuple):
    """The fields that are decoded only on request."""

    custom_values: bool
    names: bool


def read_responses(
    paths: Sequence[str], location: str, parser: ColumnParser, optional_fields: OptionalFields
) -> dict[str, list[Table]]:
    """Return the tables of each issue's newest copy, and the look-up lists among the files."""
    scanner = _FileScanner({*LOOKUP_TABLES, *["users"] * optional_fields.names})
    issues = parse_issues(scanner.iter_issue_objects(paths), paths, optional_fields)
    if issues.is_empty() and not scanner.has_empty_issue_list:
        raise DataError(f"{location}: expected Redmine issues, and found none in its JSON.")
    issues = _deduplicate_issues(issues, paths, parser)
    _require_journals(issues, paths)
    frames = flatten_issues(issues, paths, parser) | build_lookup_frames(scanner.lookup_rows)
    return {name: [Table(frame.lazy(), f"{location} ({name})")] for name, frame in frames.items()}


@dataclass
class _FileScanner:
    """Separates the files that have issues from those that have look-up lists."""

    lookup_names: set[str]
    lookup_rows: dict[str, list[Any]] = field(default_factory=dict)
    has_empty_issue_list: bool = False

    def iter_issue_objects(
        self, paths: Sequence[str]
    ) -> Iterator[tuple[int, list[documents.Text]]]:
        for file_index, path in enumerate(paths):
            data = read_text(path)
            if ISSUE_KEY_PATTERN.search(data):
                yield file_index, documents.split_objects(data, path, "issues", PAGE_KEYS)
                continue
            for document in documents.parse_json(data, path):
                self._collect_lookups(document, path)
            self.has_empty_issue_list |= len(paths) == 1 and not data.strip()

    def _collect_lookups(self, document: Any, path: str) -> None:
        if isinstance(document, list):
            # A bare array is named by its file.
            document = {Path(path).name.split(".")[0] if document else "issues": document}
        if isinstance(document, dict):
            self.has_empty_issue_list |= document.get("issues") == []
            for name in document.keys() & self.lookup_names:
                rows = document[name] if isinstance(document[name], list) else []
                self.lookup_rows.setdefault(name, []).extend(rows)


def build_lookup_frames(lookup_rows: Mapping[str, Sequence[Any]]) -> dict[str, pl.DataFrame]:
    """Return look-up lists as tables, and the choices of custom fields as further tables."""
    rows_by_table = {name: [*rows] for name, rows in lookup_rows.items()}
    for custom_field in lookup_rows.get("custom_fields", ()):
        if isinstance(custom_field, dict) and custom_field.get("field_format") in CHOICES:
            rows_by_table.setdefault(CHOICES[custom_field["field_format"]], []).extend(
                {
                    "id": choice.get("value"),
                    "name": choice.get("label"),
                    "custom_field_id": custom_field.get("id"),
                }
                for choice in custom_field.get("possible_values") or ()
            )
    return {name: build_lookup_frame(name, rows) for name, rows in rows_by_table.items()}


def build_lookup_frame(name: str, rows: Sequence[Any]) -> pl.DataFrame:
    """Return one look-up list as text columns. The API lists its rows by `position`."""
    rows = [row for row in rows if isinstance(row, dict)]
    rows = [row for row in rows if row.get("customized_type", "issue") == "issue"]
    rows = [row | {"position": index} for index, row in enumerate(rows)]
    columns = {
        column: [None if row.get(column) is None else str(row[column]) for row in rows]
        for column in TABLE_SCHEMAS[name]
    }
    return pl.DataFrame(columns, dict.fromkeys(columns, TEXT))


def parse_issues(
    objects_by_file: ObjectsByFile, paths: Sequence[str], optional_fields: OptionalFields
) -> pl.DataFrame:
    """Return the wrapped or bare issues among JSON objects, nested, with their `FILE_COLUMN`."""
    decode = partial(_decode_batch, paths=paths, optional_fields=optional_fields)
    batches = documents.decode_slices(objects_by_file, decode)
    return pl.concat(batches, how="vertical_relaxed").rechunk()


def _decode_batch(
    objects: pl.DataFrame, paths: Sequence[str], optional_fields: OptionalFields
) -> pl.DataFrame:
    try:
        decoded = _decode_objects(objects, _get_issue_type(optional_fields, ID))
    except pl.exceptions.PolarsError:
        decoded = _decode_with_text_ids(objects, paths, _get_issue_type(optional_fields, TEXT))
    others = decoded.filter(~is_issue)
    if (unrecognized := others.filter(pl.col("line").str.contains(r'"journals"\s*:'))).height:
        raise DataError(
            f"{_get_first_path(unrecognized, paths)}: it holds journals, but not in an issue, an "
            f"array or a list page as Redmine serves them: {unrecognized['line'][0][:60]!r}"
        )
    return (decoded.filter(is_issue) if others.height else decoded).drop("line")


def _decode_with_text_ids(
    objects: pl.DataFrame, paths: Sequence[str], issue_type: pl.Struct
) -> pl.DataFrame:
    try:
        return _decode_objects(objects, issue_type)
    except pl.exceptions.PolarsError as error:
        # Decoding each file separately finds the one to name in the error.
        if objects[FILE_COLUMN].n_unique() > 1:
            for file_objects in objects.partition_by(FILE_COLUMN):
                _decode_with_text_ids(file_objects, paths, issue_type)
        cause = str(error).splitlines()[0][:200]
        raise DataError(f"{_get_first_path(objects, paths)}: not Redmine issues: {cause}") from None


@cache
def _get_issue_type(optional_fields: OptionalFields, id_type: pl.DataType) -> pl.Struct:
    fields = models.build_struct_type(models.Issue, id_type, optional_fields.names).to_schema()
    omitted = () if optional_fields.custom_values else ("custom_fields",)
    return pl.Struct({name: dtype for name, dtype in fields.items() if name not in omitted})


def _decode_objects(objects: pl.DataFrame, issue_type: pl.Struct) -> pl.DataFrame:
    """Add to each JSON object the fields of the issue that it is, or that it wraps."""
    may_be_wrapped = objects["line"].str.contains(WRAPPER_PATTERN)
    if not may_be_wrapped.any():
        return _add_issue_fields(objects, issue_type, is_wrapped=False)
    wrapped = _add_issue_fields(objects.filter(may_be_wrapped), issue_type, is_wrapped=True)
    if may_be_wrapped.all() and wrapped.select(is_issue.all()).item():
        return wrapped
    bare = pl.concat([objects.filter(~may_be_wrapped), wrapped.filter(~is_issue)[objects.columns]])
    return pl.concat(
        [wrapped.filter(is_issue), _add_issue_fields(bare, issue_type, is_wrapped=False)]
    )


def _add_issue_fields(
    objects: pl.DataFrame, issue_type: pl.Struct, is_wrapped: bool
) -> pl.DataFrame:
    lines = objects["line"]
    if "custom_fields" in issue_type.to_schema():
        # A custom field's value is a scalar or a list, and Polars needs one type.
        lines = lines.str.replace_all(SCALAR_VALUE_PATTERN, '"value":[$1]')
    if is_wrapped:
        issues = documents.decode_lines(lines, pl.Struct({"issue": issue_type})).struct["issue"]
    else:
        issues = documents.decode_lines(lines, issue_type)
    return objects.hstack(issues.struct.unnest())


def _get_first_path(rows: pl.DataFrame, paths: Sequence[str]) -> str:
    return str(paths[rows[FILE_COLUMN][0]])


def _deduplicate_issues(
    issues: pl.DataFrame, paths: Sequence[str], parser: ColumnParser
) -> pl.DataFrame:
    """Keep each issue's newest copy, and of equally new ones that with the most journals."""
    if issues["id"].has_nulls():
        path = _get_first_path(issues.filter(pl.col("id").is_null()), paths)
        raise DataError(f"{path}: an issue lacks the required 'id'.")
    if issues["id"].is_unique().all():
        return issues
    copies = issues.select(
        _parse_column(issues, "updated_on", INSTANT, paths, parser),
        "id",
        pl.col("journals").list.len(),
        FILE_COLUMN,
        row_index=pl.int_range(pl.len()),
    )
    return issues[select_newest_copies(copies.lazy()).collect()["row_index"].sort()]


def _require_journals(issues: pl.DataFrame, paths: Sequence[str]) -> None:
    if (incomplete := issues["id", FILE_COLUMN].filter(issues["journals"].is_null())).height:
        raise DataError(
            f"{_get_first_path(incomplete, paths)}: the history of {incomplete.height:,} issue(s) "
            f"is absent ({format_list(incomplete['id'], 5)}): their newest copy has no 'journals', "
            "as in a list page. Save /issues/ID.json?include=journals for each, or use "
            + format_hint("redmine.sync.", "eventlog sync.")
        )


def flatten_issues(
    issues: pl.DataFrame, paths: Sequence[str], parser: ColumnParser
) -> dict[str, pl.DataFrame]:
    """Return nested issues as the database's tables, typed, with the names that they embed."""
    references = [pl.col(name).struct.unnest().name.prefix(f"{name}_") for name in REFERENCES]
    journals = _unnest_list(issues.select(FILE_COLUMN, "journals", journalized_id="id"), "journals")
    details = journals.select(FILE_COLUMN, "details", "journalized_id", journal_id="id")
    details = _unnest_list(details, "details")
    users = journals["user"].struct.unnest().rename(lambda name: f"user_{name}")
    frames = {
        "issues": issues.select(FILE_COLUMN, *SCALAR_COLUMNS, *references),
        "journals": journals.drop("details", "user").hstack(users),
        "journal_details": details.rename({"name": "prop_key", "new_value": "value"}),
    }
    frames = {name: _parse_table(name, frame, paths, parser) for name, frame in frames.items()}
    if "custom_fields" in issues:
        values = _unnest_list(issues.select("custom_fields", customized_id="id"), "custom_fields")
        frames["custom_values"] = values.select(
            "customized_id",
            "value",
            custom_field_id="id",
            custom_field_name="name",
            custom_field_multiple="multiple",
        ).explode("value", empty_as_null=True)
    return frames


def _unnest_list(frame: pl.DataFrame, column: str) -> pl.DataFrame:
    return frame.drop_nulls(column).explode(column).unnest(column)


def _parse_table(
    name: str, frame: pl.DataFrame, paths: Sequence[str], parser: ColumnParser
) -> pl.DataFrame:
    """Validate and type the columns, and then drop `FILE_COLUMN`, which errors need."""
    for column in REQUIRED_COLUMNS[name]:
        if column not in NULLABLE_COLUMNS and frame[column].has_nulls():
            path = _get_first_path(frame.filter(pl.col(column).is_null()), paths)
            raise DataError(f"{path}: a row of {name} lacks the required {column!r}.")
    if name == "issues" and frame.height and not frame["author_id"].count():
        path = _get_first_path(frame, paths)
        raise DataError(f"{path}: the issues lack the required 'author_id'.")
    return frame.with_columns(
        _parse_column(frame, column, dtype, paths, parser)
        for column, dtype in TABLE_SCHEMAS[name].items()
        if column in frame and dtype != frame[column].dtype
    ).drop(FILE_COLUMN)


def _parse_column(
    frame: pl.DataFrame, name: str, dtype: pl.DataType, paths: Sequence[str], parser: ColumnParser
) -> pl.Series:
    if dtype.is_temporal() and parser.day_first is None:
        first_value = frame[name].drop_nulls().head(1).cast(pl.String)
        if first_value.str.contains(YEAR_LAST_PATTERN).any():
            parser = replace(parser, day_first=infer_day_first(frame.lazy().select(name)))

    def parse_values(values: pl.Series, location: str) -> pl.Series:
        column_parser = replace(parser, where=f"{location}, field {name!r}", decimal=".")
        return column_parser.get_parser(dtype)(values).alias(name)

    try:
        return parse_values(frame[name], "JSON")
    except DataError:
        # Parsing each file separately finds the one to name in the error.
        for rows in frame[name, FILE_COLUMN].partition_by(FILE_COLUMN):
            parse_values(rows[name], _get_first_path(rows, paths))
        raise
