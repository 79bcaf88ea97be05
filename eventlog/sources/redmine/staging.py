"""Redmine's tables with the declared column names and types."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from eventlog.errors import DataError, format_hint, format_list
from eventlog.io.tables import Table
from eventlog.sources.redmine.tables import COLUMN_ALIASES, DISCRIMINATORS, REQUIRED_COLUMNS
from eventlog.sources.tracker.tables import ID, TABLE_SCHEMAS

RawTables = Mapping[str, Sequence[Table]]
"""The parts of each table, such as its files."""

OPTIONAL_LOOKUP_COLUMNS = {"is_closed", "field_format", "multiple", "position"}
is_id_change = pl.col("prop_key").str.ends_with("_id")
DUMP_CORRECTIONS = (
    pl.col("property").str.to_lowercase(),
    pl.col("journalized_type").str.to_lowercase(),
    # pandas writes an integer column that has nulls as floats.
    *(
        pl.when(is_id_change).then(value.str.strip_chars().str.strip_suffix(".0")).otherwise(value)
        for value in (pl.col("old_value"), pl.col("value"))
    ),
)
ESCAPES = {"\\\\": "\\", "\\n": "\n", "\\r": "\r", "\\t": "\t", "\\0": "\0"}
UNESCAPED_TEXTS = tuple(
    pl.col(name).str.replace_many(ESCAPES)
    for name in ("subject", "description", "notes", "old_value", "value", "name")
)


def format_history_hint() -> str:
    return (
        "The history is in `journals` and `journal_details`; the issue list's CSV export has "
        "neither. Pass a directory with all three tables, or use "
        + format_hint("redmine.sync.", "eventlog sync. A flat log needs --columns.")
    )


def normalize_tables(tables: RawTables, location: str) -> RawTables:
    """Require the three main tables, normalize column names, and undo a dump's text encoding."""
    if missing := [name for name in REQUIRED_COLUMNS if name not in tables]:
        hint = format_history_hint() if "issues" in tables else "Expected tables or API JSON."
        raise DataError(
            f"{location}: missing table {format_list(missing)}; found {format_list(tables)}. {hint}"
        )
    unescaped_texts = UNESCAPED_TEXTS if any(map(_is_escaped_dump, tables["issues"])) else ()
    return {
        name: [
            part.normalize_names(COLUMN_ALIASES.get(name))
            .normalize_dump(*DUMP_CORRECTIONS)
            .with_present(*unescaped_texts)
            for part in parts
        ]
        for name, parts in tables.items()
    }


def _is_escaped_dump(table: Table) -> bool:
    """`mysql -B` and PostgreSQL's COPY write tabs, a null token, and backslash escapes."""
    if table.form != "tabs":
        return False
    return any(table.read_sample([pl.all().is_in(["NULL", "\\N"]).any()]).row(0))


@dataclass(frozen=True)
class Stager:
    """Converts the normalized `tables` of one source to their schemas in `TABLE_SCHEMAS`."""

    tables: RawTables
    location: str
    time_zone: str | None
    day_first: bool | None
    decimal: str | None

    def convert_columns(self, table: Table, types: Mapping[str, pl.DataType]) -> dict[str, pl.Expr]:
        return table.build_typed_columns(types, self.time_zone, self.day_first, self.decimal)

    def stage_table(self, name: str) -> pl.LazyFrame:
        return pl.concat([self._stage_part(name, part) for part in self.tables[name]])

    def _stage_part(self, name: str, table: Table) -> pl.LazyFrame:
        is_list_export = name == "issues" and "author" in table.schema
        table.require_columns(
            _list_required_columns(name), format_history_hint() if is_list_export else ""
        )
        frame, columns = table.frame, self.convert_columns(table, TABLE_SCHEMAS[name])
        type_column, issue_type = DISCRIMINATORS.get(name, ("", ""))
        if type_column in table.schema:
            row_type = pl.col(type_column).cast(pl.String)
            if name == "journals":
                # Plugins journal other objects. Those rows get a null issue, and the audit counts
                # them.
                is_issue = row_type.is_null() | (row_type == issue_type)
                is_issue |= row_type == issue_type.lower()
                columns["journalized_id"] = pl.when(is_issue).then(columns["journalized_id"])
            else:
                frame = frame.filter(row_type.str.to_lowercase() == issue_type.lower())
        if name == "journals":
            # A query that reads only this column does not keep the long texts in memory.
            columns["has_notes"] = (columns["notes"] != "").fill_null(False)
        if name == "journal_details" and "id" not in table.schema:
            # The id only orders a journal's details, and overlapping parts must agree on it.
            if len(self.tables[name]) > 1:
                columns["id"] = pl.int_range(pl.len(), dtype=ID).over("journal_id")
            else:
                frame, columns["id"] = frame.with_row_index("id", 1), pl.col("id").cast(ID)
        return frame.select(**columns)


def _list_required_columns(name: str) -> Sequence[str]:
    if name == "users":
        return ["id"]
    columns = [column for column in TABLE_SCHEMAS[name] if column not in OPTIONAL_LOOKUP_COLUMNS]
    return REQUIRED_COLUMNS.get(name, columns)


def select_newest_copies(issues: pl.LazyFrame) -> pl.LazyFrame:
    """Return one row per issue: the last by `updated_on`, and then by the other columns."""
    ids = issues.select("id").collect(engine="in-memory").to_series().drop_nulls()
    # Increasing ids are much cheaper to verify than distinct ones.
    if (ids[1:] > ids[:-1]).all() or ids.n_unique() == len(ids):
        return issues
    return issues.sort("updated_on", pl.exclude("updated_on")).unique("id", keep="last")
