"""Redmine's tables, from files, frames and SQLite."""

import os
import shutil
import sqlite3
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import eventlog as el
from eventlog import redmine
from tests.helpers import FIXTURES, day, rows, steps
from tests.sources.redmine.inputs import (
    CSV_TABLES,
    EXPECTED_ACTIVITIES,
    read_activities,
    write_files,
)


def test_issue_list_export_is_rejected(tmp_path):
    write_files(tmp_path, {"issues": "#,Status,Author,Created\n1,New,A B,01/02/2024 10:00 AM\n"})
    for source in (tmp_path, tmp_path / "issues.csv"):
        with pytest.raises(el.DataError, match="history"):
            redmine.read(source)


def test_minimal_tables_show_ids_and_skip_other_journals(tmp_path):
    log = redmine.ISSUES.build(
        redmine.read(write_files(tmp_path, CSV_TABLES), time_zone="UTC", closed_statuses=[5])
    )
    assert steps(log) == ["Raise Issue", "Close Issue"]
    assert rows(log.cases, "status", "project", "is_closed") == [("5", None, True)]


def test_mysql_and_pandas_dumps_in_several_files(tmp_path):
    files = {
        "issues": CSV_TABLES["issues"],
        "journals": "id,journalized_id,created_on,user_id,notes\n1,1,2024-01-02,2,NULL\n",
        "journals2": "id,journalized_id,created_on,user_id,notes\n2,1,2024-01-03,2,\\N\n",
        "journal_details": "journal_id,property,prop_key,old_value,value\n1,ATTR,status_id,1.0,5.0\n2,attachment,4,a.txt,NULL\n",
    }
    write_files(tmp_path, files)
    for source in (tmp_path, [*tmp_path.iterdir()]):
        assert read_activities(source, time_zone="UTC") == [
            "Raise Issue",
            "Close Issue",
            "Remove Attachment",
        ]
    write_files(tmp_path, {"issue_statuses": "id,name\n1,New\n5,Closed\n"})
    with pytest.raises(el.DeclarationError, match="no status has the id 55"):
        read_activities(tmp_path, time_zone="UTC", closed_statuses=[55])


def test_overlapping_exports_use_newest_copy(tmp_path):
    header = "id,created_on,updated_on,author_id,status_id\n"
    files = CSV_TABLES | {
        "issues": header + "1,2024-01-01,2024-01-02,1,5\n",
        "issues_2": header + "1,2024-01-01,2024-01-01,1,1\n",
        "journals_2": CSV_TABLES["journals"],
        "journal_details_2": CSV_TABLES["journal_details"],
    }
    log = redmine.ISSUES.build(
        redmine.read(write_files(tmp_path, files), time_zone="UTC", closed_statuses=[5])
    )
    assert steps(log) == ["Raise Issue", "Close Issue"]
    assert rows(log.cases, "is_closed") == [(True,)]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"journal_details": None}, {"time_zone": "UTC"}, "missing table 'journal_details'"),
        (
            {"journals": "id,journalized_id,created_on\n"},
            {"time_zone": "UTC"},
            r"journals\.csv: the required column 'user_id'",
        ),
        ({}, {}, r"issues\.csv, column 'created_on'.*no time zone"),
        (
            {"issues": CSV_TABLES["issues"] + "2,soon,1,1\n"},
            {"time_zone": "UTC"},
            r"issues\.csv, column 'created_on': cannot read 'soon'",
        ),
        (
            {"issues": CSV_TABLES["issues"] + "2,2024-01"},
            {"time_zone": "UTC"},
            r"issues\.csv, line 3.*(cut off|truncated)",
        ),
    ],
)
def test_invalid_table_error_names_file_and_cause(tmp_path, change, options, message):
    write_files(tmp_path, {name: text for name, text in (CSV_TABLES | change).items() if text})
    with pytest.raises(el.DataError, match=message):
        read_activities(tmp_path, **options)


def test_invalid_value_after_the_sample_is_an_error(tmp_path):
    lines = "".join(f"{number},1,Issue,2024-01-02 00:00:00,2\n" for number in range(3, 150_000))
    write_files(
        tmp_path, CSV_TABLES | {"journals": CSV_TABLES["journals"] + lines + "0,1,Issue,never,2\n"}
    )
    with pytest.raises(
        el.DataError, match=r"journals\.csv, column 'created_on': cannot read 'never'"
    ):
        read_activities(tmp_path, time_zone="UTC")


def test_flattened_tables():
    frames = {
        "issues": pl.DataFrame(
            {
                "id": [7],
                "created_on": ["2024-01-01T00:00:00Z"],
                "author$id": [1],
                "status$id": [5.0],
                "status$name": ["Done"],
                "project$id": [1],
                "project$name": ["Shop"],
                "reply_token": ["secret"],
            }
        ),
        "journals": pl.LazyFrame(
            {"id": [1], "notes": ["hi"], "created_on": [day(2)], "user$id": [2], "issues$id": ["7"]}
        ),
        "journals$details": pl.DataFrame(
            {
                "journals_id": [1],
                "property": "attr",
                "name": "status_id",
                "old_value": [1],
                "new_value": [5],
            }
        ),
    }
    tables = redmine.read(frames, closed_statuses=["Done"])
    log = redmine.ISSUES.build(tables)
    assert steps(log) == EXPECTED_ACTIVITIES[:3]
    assert rows(log.cases, "case_id", "project", "status") == [(7, "Shop", "Done")]
    assert "reply_token" not in tables["issues"].collect_schema()


def test_every_source_has_one_schema_and_the_same_events(lab_tables, lab_sqlite, tmp_path):
    from_file = redmine.read(lab_sqlite, time_zone="UTC")
    with closing(sqlite3.connect(lab_sqlite)) as connection:
        connection.row_factory = sqlite3.Row
        from_connection = redmine.read(connection, time_zone="UTC")
    for name, frame in from_file.items():
        frame.sink_parquet(tmp_path / f"{name}.parquet")
        assert frame.collect_schema() == lab_tables[name].collect_schema()
    expected = rows(redmine.ISSUES.build(from_file))
    assert (
        rows(redmine.ISSUES.build(from_connection))
        == rows(redmine.ISSUES.build(redmine.read(tmp_path)))
        == expected
    )


def test_custom_fields_agree_between_api_and_database(lab_sqlite):
    options = {
        "custom_fields": ["Severity", "Platforms", "Cost", "Reviewer", "Promised", "Billable"],
        "time_zone": "UTC",
    }
    api, db = (
        redmine.ISSUES.build(redmine.read(s, **options)).cases.drop("created_on").collect()
        for s in (FIXTURES / "redmine", lab_sqlite)
    )
    assert api.equals(db.join(api, "case_id", "semi").sort("case_id"))
    assert api["Cost"].dtype == pl.Float64
    with pytest.raises(el.DeclarationError, match="Did you mean 'Severity'"):
        redmine.read(lab_sqlite, time_zone="UTC", custom_fields=["Severty"])


def test_zipped_tables(tmp_path):
    for name, text in CSV_TABLES.items():
        with zipfile.ZipFile(tmp_path / f"{name}.csv.zip", "w") as archive:
            archive.writestr(f"{name}.csv", text)
    assert read_activities(tmp_path, time_zone="UTC", closed_statuses=[5]) == [
        "Raise Issue",
        "Close Issue",
    ]


def test_sqlite_in_wal_mode_in_read_only_directory(lab_sqlite):
    expected = rows(redmine.ISSUES.build(redmine.read(lab_sqlite, time_zone="UTC")))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(shutil.copy(lab_sqlite, directory))
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
        path.chmod(0o444)
        path.parent.chmod(0o555)
        user = os.geteuid()
        # Permissions do not bind root.
        os.seteuid(user or 65534)
        try:
            tables = redmine.read(path, time_zone="UTC")
        finally:
            os.seteuid(user)
        assert [*path.parent.iterdir()] == [path]
    assert rows(redmine.ISSUES.build(tables)) == expected


def test_sqlite_connection_keeps_its_open_transaction(lab_sqlite):
    with closing(sqlite3.connect(lab_sqlite)) as connection:
        redmine.read(connection, time_zone="UTC")
        assert not connection.in_transaction
        connection.execute("DELETE FROM issues WHERE id > 3")
        assert rows(redmine.read(connection, time_zone="UTC")["issues"], "id") == [(1,), (2,), (3,)]
        assert connection.in_transaction
