"""Redmine's tables, read from its database."""

from __future__ import annotations

import shutil
import sqlite3
import tempfile
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from eventlog.errors import DataError, format_cause
from eventlog.io.tables import Table
from eventlog.sources.redmine.tables import DISCRIMINATORS, TABLE_ALIASES
from eventlog.sources.tracker.tables import TABLE_SCHEMAS

SQLITE_MAGIC = b"SQLite format 3\0"
TABLE_QUERY = "SELECT table_name FROM information_schema.tables"
TABLE_QUERIES = {
    "sqlite": "SELECT name FROM sqlite_master",
    "mysql": f"{TABLE_QUERY} WHERE table_schema = DATABASE()",
    "postgresql": f"{TABLE_QUERY} WHERE table_schema = ANY (current_schemas(false))",
}
DIALECTS_BY_DRIVER = {
    "sqlite": "sqlite",
    "mysql": "mysql",
    "mariadb": "mysql",
    "psycopg": "postgresql",
}
MYSQL_IN_TRANSACTION = 1568


def read_sqlite(path: Path, requested_tables: Collection[str]) -> dict[str, list[Table]]:
    """Read the requested tables from a SQLite file, without writing to its directory."""
    try:
        try:
            return _read_sqlite_file(path, requested_tables, str(path))
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY")):
                raise
        # In WAL mode even a reader creates files, so it needs a writable directory.
        with tempfile.TemporaryDirectory(prefix="eventlog-") as directory:
            for file in filter(Path.exists, (path, path.with_name(f"{path.name}-wal"))):
                shutil.copyfile(file, Path(directory, file.name))
            return _read_sqlite_file(Path(directory, path.name), requested_tables, str(path))
    except (sqlite3.Error, OSError) as error:
        raise DataError(f"{path}: cannot be read as a SQLite database: {error}.") from None


def _read_sqlite_file(
    path: Path, requested_tables: Collection[str], location: str
) -> dict[str, list[Table]]:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
        # If the file cannot be opened, this raises SQLite's own error instead of a DataError.
        connection.execute(TABLE_QUERIES["sqlite"]).close()
        return read_connection(connection, requested_tables, location)


def read_connection(
    connection: Any, requested_tables: Collection[str], location: str
) -> dict[str, list[Table]]:
    """Read the requested tables, and leave the connection unchanged. The SQL has no user input."""
    # SQLAlchemy wraps the driver's connection.
    connection = getattr(connection, "driver_connection", connection)
    modules = " ".join(base.__module__.lower() for base in type(connection).__mro__)
    dialect = next(
        (dialect for driver, dialect in DIALECTS_BY_DRIVER.items() if driver in modules), ""
    )
    tables = {}
    with _use_transaction(connection, dialect):
        catalogue = _run_query(connection, TABLE_QUERIES.get(dialect, TABLE_QUERY), location)
        existing_tables = {*catalogue.to_series().cast(pl.String)}
        for table_name in [*TABLE_SCHEMAS, "enumerations"]:
            name = TABLE_ALIASES.get(table_name, table_name)
            if table_name in existing_tables and name in requested_tables:
                columns = _run_query(
                    connection, f"SELECT * FROM {table_name} WHERE 1 = 0", location
                ).columns
                used_columns = [*TABLE_SCHEMAS[name], *DISCRIMINATORS.get(name, ())[:1]]
                select_list = (
                    ", ".join(column for column in used_columns if column in columns) or "*"
                )
                frame = _run_query(connection, f"SELECT {select_list} FROM {table_name}", location)
                tables[name] = [Table(frame.lazy(), f"{location}, table {table_name!r}")]
    return tables


@contextmanager
def _use_transaction(connection: Any, dialect: str) -> Iterator[None]:
    """Run the block in the connection's open transaction, or else in a new, temporary one."""
    with closing(connection.cursor()) as cursor:
        has_begun = _begin_transaction(connection, cursor, dialect)
        try:
            yield
        finally:
            if has_begun:
                # In autocommit mode only the statement works, and psycopg2 also needs the call.
                cursor.execute("ROLLBACK")
                connection.rollback()


def _begin_transaction(connection: Any, cursor: Any, dialect: str) -> bool:
    """Begin a repeatable-read transaction unless one is open, and return whether it did."""
    set_isolation = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
    if dialect == "sqlite" and not connection.in_transaction:
        cursor.execute("BEGIN")
    elif dialect == "postgresql" and not connection.info.transaction_status:
        if connection.autocommit:
            cursor.execute("BEGIN")
        cursor.execute(set_isolation)
    elif dialect == "mysql":
        # Not every driver reports an open transaction, but this statement fails in one.
        try:
            cursor.execute(set_isolation)
        except Exception as error:
            if getattr(error, "errno", error.args[0]) != MYSQL_IN_TRANSACTION:
                raise
            return False
        cursor.execute("START TRANSACTION READ ONLY")
    else:
        return False
    return True


def _run_query(connection: Any, query: str, location: str) -> pl.DataFrame:
    try:
        with closing(connection.cursor()) as cursor:
            # SQLite can mix types in a column, so the schema is inferred from all rows.
            return pl.read_database(query, cursor, infer_schema_length=None)
    except Exception as error:
        raise DataError(f"{location}: {query} failed: {format_cause(error)}") from error
