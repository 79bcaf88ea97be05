"""Sync from a real Redmine."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
import requests

import eventlog as el
from eventlog import redmine
from eventlog.sources.redmine.client import HttpClient
from tests.helpers import FIXTURES, assert_matches_truth, rows
from tests.servers import (
    ADMIN_KEY,
    REPORTER_KEY,
    free_port,
    read_lab_database,
    real_redmine,
)
from tests.sources.redmine.sync_helpers import list_events


def get_issue_ids(tables):
    return {*tables["issues"].collect()["id"]}


@pytest.fixture(scope="module")
def redmine_process():
    port = free_port()
    with real_redmine("before", port) as database:
        yield f"http://127.0.0.1:{port}", database


@pytest.fixture
def database(redmine_process):
    """A connection to the running Redmine's database, which is reset to the state `before`."""
    with closing(sqlite3.connect(redmine_process[1], isolation_level=None)) as connection:
        restore_database(connection, "before")
        yield connection


@pytest.fixture
def url(redmine_process, database):
    return redmine_process[0]


def restore_database(connection, state):
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "lab.sqlite3")).write_bytes(read_lab_database(state))
        with closing(sqlite3.connect(path)) as source:
            source.backup(connection)


def test_month_of_changes(url, database, tmp_path, monkeypatch, lab):
    requested_paths, get = [], HttpClient.get

    def record_request(client, path, *arguments, **options):
        requested_paths.append(path)
        return get(client, path, *arguments, **options)

    def sync(**options):
        requested_paths.clear()
        return redmine.sync(url, tmp_path, api_key=ADMIN_KEY, **options)

    monkeypatch.setattr(HttpClient, "get", record_request)
    log = redmine.ISSUES.build(sync())
    assert_matches_truth(log, FIXTURES / "lab/before/truth_api.csv.gz")
    assert rows(log) == rows(lab)
    assert sync().changes == redmine.Changes()
    assert not [path for path in requested_paths if path.startswith("issues/")]

    restore_database(database, "after")
    updated = sync()
    changes, updated_events = updated.changes, list_events(updated)
    assert (len(changes.added), len(changes.changed), changes.removed) == (26, 32, (216,))
    full = sync(mode="full")
    assert_matches_truth(redmine.ISSUES.build(full), FIXTURES / "lab/after/truth_api.csv.gz")
    assert (len(list_events(full)), full.changes) == (3314, redmine.Changes(changed=(203, 211)))
    assert [event[:2] for event in {*updated_events} ^ {*list_events(full)}] == [(211, "Take Note")]


def test_reporter_with_filters(url, tmp_path, lab):
    tables = redmine.sync(
        url, tmp_path, api_key=REPORTER_KEY, projects=["main", 1], trackers=["Bug", 2]
    )
    cases = redmine.ISSUES.build(tables).cases.collect()
    expected = lab.cases.filter(
        pl.col("project").is_in(cases["project"].implode()),
        pl.col("tracker") != "Support",
        ~pl.col("is_private"),
    )
    assert "Legacy" not in cases["project"]
    assert {*cases["case_id"]} >= {*expected.collect()["case_id"]} != set()
    assert {*cases["tracker"]} == {"Bug", "Feature"}


def test_project_includes_its_sub_projects(url, tmp_path, lab):
    tables = redmine.sync(url, tmp_path, api_key=ADMIN_KEY, projects="main", trackers="Support")
    assert get_issue_ids(tables) == {
        *lab.cases.filter(pl.col("project") != "Legacy", pl.col("tracker") == "Support").collect()[
            "case_id"
        ]
    }


def test_no_key_reads_public_issues_with_a_warning(url, tmp_path, caplog):
    public_count = requests.get(
        f"{url}/issues.json?status_id=*&project_id=legacy", timeout=30
    ).json()["total_count"]
    assert len(get_issue_ids(redmine.sync(url, tmp_path, projects="legacy"))) == public_count > 0
    assert "anonymous" in caplog.text


def test_invalid_key_or_disabled_api_is_an_error(url, database, tmp_path):
    with pytest.raises(el.SyncError, match="key is not accepted"):
        redmine.sync(url, tmp_path / "a", api_key="c" * 40)
    with pytest.raises(el.SyncError, match="project 'nope'"):
        redmine.sync(url, tmp_path / "b", api_key=ADMIN_KEY, projects="nope")
    # Redmine reloads its settings when their `updated_on` increases.
    update = "UPDATE settings SET value = ?, updated_on = ? WHERE name = 'rest_api_enabled'"
    database.execute(update, ["0", "2090-01-01 00:00:00"])
    try:
        with pytest.raises(el.SyncError, match="REST API is disabled"):
            redmine.sync(url, tmp_path / "a", api_key=ADMIN_KEY)
    finally:
        database.execute(update, ["1", "2091-01-01 00:00:00"])
        requests.get(f"{url}/trackers.json", timeout=30).raise_for_status()
    assert not (tmp_path / "a").exists()


def test_incremental_sync_of_reopened_issue_equals_first_sync(url, tmp_path):
    def sync(directory, **options):
        return redmine.sync(
            url,
            tmp_path / directory,
            api_key=ADMIN_KEY,
            trackers="Support",
            projects="sub",
            **options,
        )

    closed = redmine.ISSUES.build(sync("store")).cases.filter(
        "is_closed", pl.col("assignee").is_not_null()
    )
    number = closed.collect()["case_id"][0]
    shutil.copytree(tmp_path / "store", tmp_path / "quick")
    for change in ({"status_id": 2, "assigned_to_id": ""}, {"status_id": 4}, {"status_id": 3}):
        requests.put(
            f"{url}/issues/{number}.json",
            json={"issue": change},
            headers={"X-Redmine-API-Key": ADMIN_KEY},
            timeout=30,
        ).raise_for_status()
    compared, quick = sync("store"), sync("quick", mode="quick")
    assert compared.changes == quick.changes == redmine.Changes(changed=(number,))
    assert list_events(compared) == list_events(quick) == list_events(sync("fresh"))
    case = redmine.ISSUES.build(compared).cases.filter(case_id=number)
    assert rows(case, "assignee", "is_closed") == [(None, False)]
