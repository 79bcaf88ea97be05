"""Open files and frames as tables, and convert their columns to declared types."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Literal

import polars as pl

from eventlog.errors import (
    DataError,
    DeclarationError,
    find_duplicates,
    format_cause,
    format_list,
    format_unknown,
)
from eventlog.io import files
from eventlog.io.headers import SAMPLE_ROWS
from eventlog.io.sheets import ROW_NUMBER, SheetOptions, open_sheet, scan_sheet
from eventlog.model.columns import INSTANT, normalize_name
from eventlog.parsing.columns import YEAR_LAST_PATTERN, ColumnParser, infer_day_first, infer_decimal
from eventlog.parsing.times import validate_time_zone

TABLE_SUFFIXES = {
    *(".csv", ".tsv", ".txt", ".dat", ".zip"),
    *(".parquet", ".pq"),
    *(".xlsx", ".xlsm", ".xls", ".ods"),
}
DataTypeLike = pl.DataType | type[pl.DataType]
TableSource = pl.LazyFrame | pl.DataFrame | str | PathLike[str]


@dataclass(frozen=True, eq=False, repr=False)
class StagedTables(Mapping[str, pl.LazyFrame]):
    """Lazy frames by table name, as input to `Process.build`."""

    frames: Mapping[str, pl.LazyFrame]
    time_zone: str | None = None
    """The zone in which local times were read."""
    loaded_at: datetime | None = field(default=None, kw_only=True)
    """The time at which a store's rows were fetched."""
    source: str = field(default="", kw_only=True)
    link: str | None = field(default=None, kw_only=True)
    """The URL of a case in its tracker, without the final case id."""

    def __getitem__(self, name: str) -> pl.LazyFrame:
        return self.frames[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.frames)

    def __len__(self) -> int:
        return len(self.frames)

    def __repr__(self) -> str:
        return f"<Tables: {', '.join(self)}>"


@dataclass(frozen=True)
class Table:
    """A frame and its origin."""

    frame: pl.LazyFrame
    where: str
    """The table's location, with which error messages start."""
    form: Literal["typed", "text", "tabs", "workbook"] = "typed"
    duplicate_names: Collection[str] = ()
    """The normalized names that occur more than once in the header."""

    @cached_property
    def schema(self) -> pl.Schema:
        return self.frame.collect_schema()

    @property
    def columns(self) -> list[str]:
        return self.schema.names()

    def read_sample(self, columns: Iterable[str | pl.Expr]) -> pl.DataFrame:
        """Collect `columns` of the first `SAMPLE_ROWS` rows."""
        try:
            return self.frame.head(SAMPLE_ROWS).select(columns).collect(engine="in-memory")
        except pl.exceptions.PolarsError as error:
            raise DataError(f"{self.where}: {format_cause(error)}") from None

    def infer_day_first(self, column: str) -> bool | None:
        """Return whether the dates in `column` are day-first, or None if no value decides it."""
        if self.schema[column] != pl.String:
            return None
        sample = self.read_sample([column]).to_series()
        if sample.count() and not sample.str.contains(YEAR_LAST_PATTERN).any():
            return None
        day_first = infer_day_first(sample.to_frame().lazy())
        if day_first is None and len(sample) == SAMPLE_ROWS:
            return infer_day_first(self.frame.select(column))
        return day_first

    def infer_decimal(self, columns: Iterable[str]) -> str | None:
        """Return the decimal mark of `columns`, or None if no value in the sample decides it."""
        text_columns = [name for name in columns if self.schema.get(name) == pl.String]
        if not text_columns:
            return None
        # A workbook's number cells always have a point, which says nothing about its text cells.
        marks = "," if self.form == "workbook" else ".,"
        return infer_decimal(pl.concat(self.read_sample(text_columns).get_columns()), marks)

    def normalize_names(self, aliases: Mapping[str, str] | None = None) -> Table:
        """Normalize the column names, and apply each of `aliases` whose target name is absent."""
        new_names = {column: normalize_name(column) or column for column in self.columns}
        used_names = {*new_names.values()}
        for column, name in new_names.items():
            if (target := (aliases or {}).get(name)) and target not in used_names:
                new_names[column] = target
                used_names.add(target)
        return self.rename(new_names)

    def rename(self, names: Mapping[str, str]) -> Table:
        """Rename columns. Raise `DataError` if two would have the same name."""
        new_names = {column: names.get(column, column) for column in self.columns}
        if duplicates := {*find_duplicates(new_names.values())}:
            columns = [column for column, name in new_names.items() if name in duplicates]
            raise DataError(
                f"{self.where}: the columns {format_list(columns)} have equivalent names. Remove "
                "or rename one."
            )
        return replace(self, frame=self.frame.rename(dict(names)))

    def normalize_dump(self, *columns: pl.Expr) -> Table:
        """Read MySQL's null tokens as null, and apply `columns`. A typed table is unchanged."""
        if self.form == "typed":
            return self
        frame = self.frame.with_columns(
            pl.when(column != "NULL", column != "\\N").then(column)
            for column in map(pl.nth, range(len(self.schema)))
        )
        return replace(self, frame=frame).with_present(*columns)

    def with_present(self, *columns: pl.Expr) -> Table:
        """Apply each expression in `columns` whose input columns exist."""
        applicable = [expr for expr in columns if {*expr.meta.root_names()} <= {*self.schema}]
        return replace(self, frame=self.frame.with_columns(applicable)) if applicable else self

    def require_columns(self, names: Iterable[str], hint: str = "") -> None:
        """Raise `DataError` if one of `names` is missing, or is in the header more than once."""
        names = list(names)
        if missing := [name for name in names if name not in self.schema]:
            raise DataError(
                f"{self.where}: the required column{'s' * (len(missing) > 1)} "
                f"{format_list(missing)} "
                f"cannot be found among {format_list(self.columns)}. {hint}".strip()
            )
        if duplicates := [name for name in names if normalize_name(name) in self.duplicate_names]:
            raise DataError(f"{self.where}: two columns are named {duplicates[0]!r}. Remove one.")

    def create_parser(
        self,
        time_zone: str | None,
        day_first: bool | None,
        decimal: str | None,
        timestamp_format: str | None = None,
    ) -> ColumnParser:
        """Create a parser for the columns of this table."""
        is_workbook, is_file = self.form == "workbook", self.form != "typed"
        return ColumnParser(
            self.where, time_zone, day_first, decimal, is_workbook, is_file, timestamp_format
        )

    def build_typed_columns(
        self,
        types: Mapping[str, pl.DataType],
        time_zone: str | None = None,
        day_first: bool | None = None,
        decimal: str | None = None,
        timestamp_format: str | None = None,
    ) -> dict[str, pl.Expr]:
        """Return an expression that converts each column in `types`, or null if it is absent.

        The sample is parsed now, so that most errors are raised before any query runs.
        """
        decimal = decimal or self.infer_decimal(name for name in types if types[name].is_float())
        table_parser = self.create_parser(time_zone, day_first, decimal, timestamp_format)
        columns, parsed_columns = {}, []
        for name, dtype in types.items():
            if name not in self.schema:
                columns[name] = pl.lit(None, dtype).alias(name)
                continue
            parser = replace(table_parser, where=f"{self.where}, column {name!r}")
            if dtype.is_temporal() and day_first is None:
                parser = replace(parser, day_first=self.infer_day_first(name))
            column = parser.build_expression(pl.col(name), self.schema[name], dtype)
            columns[name] = column.alias(name)
            if self.schema[name] == pl.String != dtype:
                parsed_columns.append(columns[name])
        if parsed_columns:
            self.read_sample(parsed_columns)
        return columns


def read_table(
    path: str | PathLike[str],
    *,
    types: Mapping[str, DataTypeLike] | None = None,
    columns: Collection[str] = (),
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
    time_zone: str | None = None,
    day_first: bool | None = None,
    timestamp_format: str | None = None,
    decimal: str | None = None,
    null_values: str | Collection[str] = (),
) -> pl.LazyFrame:
    """Read delimited text, Parquet, a workbook or a bar-framed list, and detect its layout.

    Args:
        path: A file, which may be compressed with gzip or zip, or a directory of Parquet files.
        types: The dtypes of columns to convert. Other columns of a text file stay trimmed text.
        columns: More columns that must exist. These names and those in `types` match the header
            in any letter case and spacing, and help to find the header among title rows.
        encoding: A Python codec name. By default it is detected.
        separator: One ASCII character. By default a comma, semicolon, tab or bar is detected.
        sheet: The name of a workbook's sheet. By default the one with the most required columns.
        time_zone: The IANA zone of timestamps that have no offset.
        day_first: Whether 01/02/2024 is 1 February. Needed only if no value decides it.
        timestamp_format: A strftime format for the Datetime columns in `types`, and for the Date
            columns if it has no time of day. By default common formats are detected.
        decimal: `"."` or `","`. Needed only if no value decides it.
        null_values: Cell values, such as `"?"`, that are null in every column.

    Returns:
        The rows in file order. Datetime columns in `types` are in UTC.

    Raises:
        DataError: If the file is malformed, ambiguous or over a limit, or lacks a required column.
            An error after the first 10,000 rows is raised when the frame is collected.
        DeclarationError: If an argument is invalid.

    Examples:
        >>> el.read_table("fixtures/snapshots.csv").collect().columns[:3]
        ['number', 'state', 'priority']
    """
    if decimal not in (None, ".", ","):
        raise DeclarationError(f"Expected decimal='.' or decimal=',', got {decimal!r}.")
    time_zone = time_zone and validate_time_zone(time_zone)
    dtypes = {name: _resolve_dtype(dtype) for name, dtype in (types or {}).items()}
    names = list(dict.fromkeys([*([columns] if isinstance(columns, str) else columns), *dtypes]))
    table = open_table(Path(path), names, SheetOptions(encoding, null_values, separator, sheet))
    table = table.rename({column: name for name, column in find_columns(table, names).items()})
    table.require_columns(names)
    typed = table.build_typed_columns(dtypes, time_zone, day_first, decimal, timestamp_format)
    return table.frame.with_columns(typed.values())


def _resolve_dtype(dtype: DataTypeLike) -> pl.DataType:
    if dtype == pl.Datetime:
        return INSTANT
    return pl.Categorical() if dtype == pl.Categorical else pl.Schema({"": dtype})[""]


def find_columns(table: Table, names: Iterable[str]) -> dict[str, str]:
    """Map each of `names` to that column, or else to the only one with its normalized name."""
    columns_by_key: dict[str, list[str]] = {}
    for column in table.columns:
        columns_by_key.setdefault(normalize_name(column), []).append(column)
    columns, errors = {}, []
    for name in names:
        candidates = columns_by_key.get(normalize_name(name), [])
        if name in candidates or len(candidates) == 1:
            columns[name] = name if name in candidates else candidates[0]
        else:
            errors.append(f"{table.where}: {format_unknown('column', name, table.columns)}")
    if errors:
        raise DataError("\n".join(errors))
    return columns


def open_table(
    source: TableSource,
    expected: Iterable[str] = (),
    options: SheetOptions | None = None,
    *,
    name: str = "",
    verbatim: Collection[str] = (),
    numbered: bool = False,
) -> Table:
    """Wrap a frame, or open a file.

    `expected` are column names that help to find the header. Text is trimmed, except in columns
    whose names end with one of `verbatim`. `numbered` adds the column `ROW_NUMBER` to a file.
    """
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return Table(source.lazy(), f"Table {name!r}")
    if not isinstance(source, str | PathLike):
        raise DeclarationError(
            f"Table {name!r} is a {type(source).__module__}.{type(source).__name__}. Expected a "
            "path or a Polars frame; pl.from_pandas converts one from pandas."
        )
    path, options = Path(source), options or SheetOptions()
    if path.is_dir() or path.suffix.lower() == ".parquet" or files.is_parquet(path):
        frame = _scan_parquet(path, options.null_tokens)
        return Table(frame.with_row_index(ROW_NUMBER, 1) if numbered else frame, str(path))
    sheet = open_sheet(path.absolute(), {*map(normalize_name, expected)}, options, numbered)
    frame = scan_sheet(sheet, path, {*map(normalize_name, verbatim)}, options.null_tokens, numbered)
    duplicate_names = {*find_duplicates(map(normalize_name, sheet.header))}
    return Table(frame, str(path), sheet.form, duplicate_names)


def _scan_parquet(path: Path, null_tokens: list[str]) -> pl.LazyFrame:
    paths = sorted(path.absolute().rglob("*.parquet")) if path.is_dir() else [path.absolute()]
    try:
        frame = pl.scan_parquet(paths, glob=False)
        frame.collect_schema()
    except (pl.exceptions.PolarsError, OSError) as error:
        raise DataError(f"{path}: cannot be read as Parquet: {format_cause(error)}") from None
    return (
        frame.with_columns(pl.col(pl.String).replace(null_tokens, None)) if null_tokens else frame
    )


def find_directory_tables(directory: Path, table_names: Collection[str]) -> dict[str, list[Path]]:
    """Apply `group_table_files` to the entries of `directory`."""
    # Creating a Path for each of 100,000 JSON responses would be slow.
    names = (name for name in os.listdir(directory) if not name.endswith(".json"))  # noqa: PTH208
    return group_table_files((directory / name for name in names), table_names)


def group_table_files(paths: Iterable[Path], table_names: Collection[str]) -> dict[str, list[Path]]:
    """Group table files and Parquet directories by normalized name.

    Numbered parts, such as `issues_2.csv`, are grouped under their table if it is in `table_names`.
    """
    paths_by_table: dict[str, list[Path]] = {}
    for path in sorted(paths):
        name = re.sub(r"(?i)\.gz$|(?<=\.[a-z]{3})\.zip$", "", path.name)
        if name.startswith((".", "~$")):
            continue
        if path.is_file() and Path(name).suffix.lower() in TABLE_SUFFIXES:
            name = Path(name).stem
        elif not (path.is_dir() and any(path.rglob("*.parquet"))):
            continue
        name = normalize_name(name)
        base_name = re.sub(r"_?(part|page|teil|q|h)?_?\d.*$", "", name)
        paths_by_table.setdefault(base_name if base_name in table_names else name, []).append(path)
    return paths_by_table


def describe_source(kind: str, source: object) -> str:
    """Return `kind`, with the base name of `source` if that is a path."""
    is_path = isinstance(source, str | PathLike) and "://" not in str(source)
    return f"{kind} ({Path(str(source)).absolute().name})" if is_path else kind
