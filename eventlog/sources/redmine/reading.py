"""`redmine.read`: detect the type of a source, open its tables, and stage them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from eventlog.errors import DataError, DeclarationError, format_hint
from eventlog.io import files, store
from eventlog.io.documents import list_json_files
from eventlog.io.sheets import SheetOptions, describe_other_format
from eventlog.io.tables import (
    Table,
    TableSource,
    describe_source,
    find_directory_tables,
    group_table_files,
    open_table,
)
from eventlog.model.columns import normalize_name
from eventlog.parsing.columns import ColumnParser
from eventlog.parsing.times import validate_time_zone
from eventlog.sources.redmine import database
from eventlog.sources.redmine.custom_fields import join_custom_fields
from eventlog.sources.redmine.lookups import read_lookups, read_users
from eventlog.sources.redmine.responses import OptionalFields, read_responses
from eventlog.sources.redmine.staging import (
    RawTables,
    Stager,
    format_history_hint,
    normalize_tables,
    select_newest_copies,
)
from eventlog.sources.redmine.tables import (
    COLUMN_ALIASES,
    REQUIRED_COLUMNS,
    TABLE_ALIASES,
    RedmineTables,
)
from eventlog.sources.tracker.attributes import build_link, with_attributes
from eventlog.sources.tracker.tables import TABLE_SCHEMAS, TEXT, to_list

STORE_KIND = "redmine"
TABLE_NAMES = {*TABLE_SCHEMAS, *TABLE_ALIASES}


def read(
    source: str | PathLike[str] | Sequence[str | PathLike[str]] | Mapping[str, TableSource] | Any,
    *,
    time_zone: str | None = None,
    closed_statuses: Collection[int | str] | None = None,
    custom_fields: Collection[int | str] = (),
    names: bool = False,
    attributes: str | Sequence[str] = (),
    url: str | None = None,
    encoding: str | None = None,
    day_first: bool | None = None,
    decimal: str | None = None,
    null_values: str | Collection[str] = (),
) -> RedmineTables:
    """Stage a tracker's issues, journals and look-up tables.

    Args:
        source: API JSON (files or a directory), a directory of tables, a mapping of table names to
            frames or files, a directory that `sync` wrote, a SQLite file, or a DB-API connection.
        time_zone: The server's IANA zone. Required for database times, which have no offset.
        closed_statuses: Ids or names of the closed statuses. They override the tracker's flags.
        custom_fields: Ids or names of custom fields that become case attributes.
        names: Whether people appear by name instead of by id.
        attributes: Further case attributes: columns of `issues` such as `subject`, or `url`.
        url: The tracker's root URL, for the attribute `url`. A synced directory has its own.
        encoding: The encoding of table files. By default it is detected.
        day_first: Whether 01/02/2024 is 1 February. Needed only if no value decides it.
        decimal: `"."` or `","`. Needed only if no value decides it.
        null_values: Cell values of table files that stand for null.

    Returns:
        Lazy frames by table name, as input to `ISSUES.build` or `STATUSES.build`.

    Raises:
        DataError: If a table, a column or an issue's history is missing, a value cannot be parsed,
            or it is unknown which statuses are closed.
        DeclarationError: If an argument names an unknown status, custom field or attribute.
        StoreError: If a synced directory is corrupt.

    Examples:
        >>> tables = el.redmine.read("fixtures/redmine")
        >>> el.redmine.ISSUES.build(tables).cases.collect().height
        387
    """
    time_zone = time_zone and validate_time_zone(time_zone)
    opener = _SourceOpener(
        OptionalFields(custom_values=bool(custom_fields), names=names),
        ColumnParser("", time_zone, day_first),
        SheetOptions(encoding, null_values),
    )
    location, tables, may_repeat_issues, store_metadata = opener.open_source(source)
    if closed_statuses is None:
        closed_statuses = store_metadata.get("closed_statuses")
    link = build_link(url or store_metadata.get("server"), "/issues/")
    loaded_at = store_metadata.get("loaded_at")

    stager = Stager(normalize_tables(tables, location), location, time_zone, day_first, decimal)
    history = {name: stager.stage_table(name) for name in REQUIRED_COLUMNS}
    if may_repeat_issues:
        history["issues"] = select_newest_copies(history["issues"])
    closed = None if closed_statuses is None else to_list(closed_statuses)
    lookups = read_lookups(stager, history, closed)
    if names:
        lookups["users"] = read_users(stager)
    if custom_fields:
        fields = to_list(custom_fields)
        history["issues"] = join_custom_fields(history["issues"], fields, stager, lookups)
    if attributes:
        history["issues"] = with_attributes(history["issues"], attributes, link)
    return RedmineTables(
        history | {name: lookup.lazy() for name, lookup in lookups.items()},
        time_zone,
        loaded_at=datetime.fromisoformat(loaded_at) if loaded_at else None,
        source=describe_source("Redmine issues", source),
        link=link,
    )


class _OpenedSource(NamedTuple):
    location: str
    tables: RawTables
    may_repeat_issues: bool = False
    store_metadata: Mapping[str, Any] = {}


@dataclass(frozen=True)
class _SourceOpener:
    optional_fields: OptionalFields
    json_parser: ColumnParser
    sheet_options: SheetOptions

    def open_source(self, source: Any) -> _OpenedSource:
        if isinstance(source, str | PathLike):
            return self._open_path(source)
        if isinstance(source, Mapping):
            return self._open_tables("The mapping", {name: [source[name]] for name in source})
        if hasattr(source, "cursor"):
            tables = database.read_connection(source, self._list_tables(), "The database")
            return _OpenedSource("The database", tables, may_repeat_issues=True)
        if isinstance(source, list | tuple) and all(isinstance(p, str | PathLike) for p in source):
            return self._open_files([*map(Path, source)])
        raise DeclarationError(
            "source: expected a path, a list of paths, a mapping of frames or a DB-API connection, "
            f"got {type(source).__name__}."
        )

    def _list_tables(self) -> list[str]:
        custom_values, names = self.optional_fields
        is_requested = {"custom_values": custom_values, "users": names}
        return [name for name in TABLE_SCHEMAS if is_requested.get(name, True)]

    def _open_path(self, source: str | PathLike[str]) -> _OpenedSource:
        if str(source).startswith(("http://", "https://")):
            command = format_hint("redmine.sync(url, directory)", "eventlog sync")
            raise DeclarationError(
                f"source: expected files, got a URL. For a server, use {command}."
            )
        path = Path(source)
        if path.is_file():
            return self._open_file(path)
        if not path.is_dir():
            raise DataError(f"{path}: no such file or directory.")
        if store.is_store(path):
            return _open_store(path)
        table_paths = find_directory_tables(path, TABLE_NAMES)
        if "journals" not in table_paths and (json_paths := list_json_files(path)):
            return self._open_json(str(path), json_paths)
        return self._open_tables(str(path), table_paths)

    def _open_file(self, path: Path) -> _OpenedSource:
        prefix = files.read_first_bytes(path, 64)
        if prefix.startswith(database.SQLITE_MAGIC):
            tables = database.read_sqlite(path, self._list_tables())
            return _OpenedSource(str(path), tables, may_repeat_issues=True)
        if files.JSON_SUFFIX_PATTERN.search(path.name) or prefix.lstrip()[:1] in (b"{", b"["):
            return self._open_json(str(path), [str(path)])
        if problem := describe_other_format(path):
            raise DataError(
                f"{path}: expected Redmine's JSON, tables or SQLite file, but {problem}"
            )
        raise DataError(f"{path}: a single table has no history. {format_history_hint()}")

    def _open_files(self, paths: Sequence[Path]) -> _OpenedSource:
        if table_paths := group_table_files(filter(Path.is_file, paths), TABLE_NAMES):
            return self._open_tables("The files", table_paths)
        json_paths = [file for path in paths for file in list_json_files(path)]
        return self._open_json("The files", json_paths)

    def _open_json(self, location: str, paths: Sequence[str]) -> _OpenedSource:
        tables = read_responses(paths, location, self.json_parser, self.optional_fields)
        return _OpenedSource(location, tables)

    def _open_tables(
        self, location: str, inputs: Mapping[str, Sequence[TableSource]]
    ) -> _OpenedSource:
        tables: dict[str, list[Table]] = {}
        requested_tables = self._list_tables()
        for input_name, parts in inputs.items():
            name = TABLE_ALIASES.get(normalize_name(input_name), normalize_name(input_name))
            if name not in requested_tables:
                continue
            schema = TABLE_SCHEMAS[name]
            headers = [*schema, *COLUMN_ALIASES.get(name, ())]
            # Numbers and times are trimmed by their parsers, where needed.
            untrimmed = ["notes", "old_value", "value"]
            untrimmed += [column for column, dtype in schema.items() if dtype != TEXT]
            tables.setdefault(name, []).extend(
                open_table(part, headers, self.sheet_options, name=input_name, verbatim=untrimmed)
                for part in parts
            )
        return _OpenedSource(location, tables, may_repeat_issues=True)


def _open_store(directory: Path) -> _OpenedSource:
    snapshot = store.Snapshot(directory, STORE_KIND).verify()
    tables = {
        name: [Table(snapshot.scan(name), f"{directory} ({name})")] for name in snapshot.tables
    }
    return _OpenedSource(str(directory), tables, store_metadata=snapshot.meta)
