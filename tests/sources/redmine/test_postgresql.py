"""A connection to a real PostgreSQL."""

import sqlite3
from contextlib import closing

import psycopg

from eventlog import redmine
from tests.helpers import FIXTURES, assert_matches_truth
from tests.servers import (
    run_postgres,
)
from tests.sources.redmine.inputs import DATABASE_TABLES
from tests.sources.redmine.sync_helpers import list_events


def test_postgresql(lab_sqlite):
    types = {"datetime": "timestamp", "varchar": "text", "float": "float8"}
    with (
        run_postgres() as address,
        psycopg.connect(address) as postgres,
        closing(sqlite3.connect(lab_sqlite)) as sqlite,
    ):
        for table in DATABASE_TABLES:
            columns = [
                (name, column_type.lower().split("(")[0])
                for _, name, column_type, *_ in sqlite.execute(f"PRAGMA table_info({table})")
            ]
            postgres.execute(
                f"CREATE TABLE {table} ({', '.join(f'{name} {types.get(column_type, column_type)}' for name, column_type in columns)})"
            )
            with postgres.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in sqlite.execute(f"SELECT * FROM {table}"):
                    copy.write_row(row)
        tables = redmine.read(postgres, time_zone="UTC")
        assert postgres.execute("SELECT 1").fetchone() == (1,)
    assert_matches_truth(redmine.ISSUES.build(tables), FIXTURES / "lab/before/truth.csv.gz")
    assert list_events(tables) == list_events(redmine.read(lab_sqlite, time_zone="UTC"))
