"""Connections to a real MariaDB, and its client's dumps."""

import sqlite3
import subprocess
from contextlib import closing

import mysql.connector
import pymysql
import pytest

import eventlog as el
from eventlog import redmine
from tests.helpers import FIXTURES, assert_matches_truth, rows
from tests.servers import run_mariadb
from tests.sources.redmine.inputs import DATABASE_TABLES

TYPES = {"datetime": "datetime(6)", "varchar": "text", "float": "double"}
NOTES = ["one\r\ntwo", "a\tb", '"Quoted" at the start', '"opens', 'closes 5"', "C:\\new 完了"]
DRIVERS = pytest.mark.parametrize(
    "driver", [pymysql, mysql.connector], ids=lambda driver: driver.__name__
)


def connect(port, driver=pymysql, **options):
    return closing(
        driver.connect(host="127.0.0.1", port=port, user="root", **{"database": "lab"} | options)
    )


def execute(connection, query, *values):
    with closing(connection.cursor()) as cursor:
        cursor.execute(query, values or None)
        return cursor.fetchall()


@pytest.fixture(scope="module")
def port(lab_sqlite):
    with (
        run_mariadb() as port,
        connect(port, database="mysql", autocommit=True) as server,
        closing(sqlite3.connect(lab_sqlite)) as sqlite,
    ):
        for query in ("CREATE DATABASE lab", "CREATE DATABASE other", "USE lab"):
            execute(server, query)
        execute(server, "CREATE TABLE other.versions (id int, name text)")
        for table in DATABASE_TABLES:
            column_types = {
                name: column_type.lower().split("(")[0]
                for _, name, column_type, *_ in sqlite.execute(f"PRAGMA table_info({table})")
            }
            execute(
                server,
                f"CREATE TABLE {table} ({', '.join(f'`{name}` {TYPES.get(column_type, column_type)}' for name, column_type in column_types.items())})",
            )
            insert = f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(column_types))})"
            server.cursor().executemany(insert, sqlite.execute(f"SELECT * FROM {table}").fetchall())
        journal_ids = execute(server, "SELECT id FROM journals WHERE notes <> '' ORDER BY id")
        for (id_,), note in zip(journal_ids, NOTES, strict=False):
            execute(server, "UPDATE journals SET notes = %s WHERE id = %s", note, id_)
        yield port


@DRIVERS
def test_connection_reads_its_own_schema(port, driver):
    with connect(port, driver) as connection:
        log = redmine.ISSUES.build(redmine.read(connection, time_zone="UTC"))
    assert_matches_truth(log, FIXTURES / "lab/before/truth.csv.gz")


@DRIVERS
def test_each_read_is_fresh_and_leaves_no_lock(port, driver):
    def read_field_names():
        return {
            name
            for (name,) in rows(redmine.read(connection, time_zone="UTC")["custom_fields"], "name")
        }

    with connect(port, driver) as connection, connect(port, autocommit=True) as other:
        before = read_field_names()
        execute(
            other,
            "INSERT INTO custom_fields (id, type, name) VALUES (99, 'IssueCustomField', 'New')",
        )
        assert read_field_names() - before == {"New"}
        assert execute(connection, "SELECT @@in_transaction")[0][0] == 0
        execute(other, "LOCK TABLES issues WRITE NOWAIT")
        execute(other, "UNLOCK TABLES")
        # The user's open transaction is used, and stays open.
        execute(connection, "DELETE FROM custom_fields WHERE id = 99")
        assert read_field_names() == before
        assert execute(connection, "SELECT @@in_transaction")[0][0] == 1
        connection.commit()


def test_batch_output_is_read_and_sql_dump_is_rejected(port, tmp_path):
    login = ["--no-defaults", "-h127.0.0.1", f"-P{port}", "--default-character-set=utf8mb4", "lab"]
    for table in DATABASE_TABLES:
        with (tmp_path / f"{table}.tsv").open("wb") as file:
            subprocess.run(
                ["mariadb", *login, "-B", "-e", f"SELECT * FROM {table}"], stdout=file, check=True
            )
    dumped = redmine.read(tmp_path, time_zone="UTC")
    assert_matches_truth(redmine.ISSUES.build(dumped), FIXTURES / "lab/before/truth.csv.gz")
    with connect(port) as connection:
        direct = redmine.read(connection, time_zone="UTC")
    for table in ("journals", "journal_details"):
        assert rows(dumped[table].sort("id").fill_null("")) == rows(
            direct[table].sort("id").fill_null("")
        )
    assert {*NOTES} <= {note for (note,) in rows(dumped["journals"], "notes")}
    with (tmp_path / "lab.sql").open("wb") as file:
        subprocess.run(["mariadb-dump", *login], stdout=file, check=True)
    with pytest.raises(el.DataError, match="SQL dump. Load it into a database"):
        redmine.read(tmp_path / "lab.sql")
