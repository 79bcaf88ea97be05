"""Saved JSON responses of the API."""

import gzip
import json
import re

import polars as pl
import pytest

import eventlog as el
from eventlog import redmine
from tests.helpers import day, issue, journal, rows, tracker
from tests.sources.redmine.inputs import (
    EXPECTED_ACTIVITIES,
    ISSUES,
    NOTE_WITH_ESCAPES,
    read_activities,
    write_files,
)

WRAPPED = [{"issue": document} for document in ISSUES]


LAYOUTS = {
    "array.json": json.dumps(ISSUES),
    "pretty.json": json.dumps(ISSUES, indent=2).replace("\n", "\r\n"),
    "wrapped-array.json": json.dumps(WRAPPED),
    "page.json": json.dumps({"total_count": 2, "issues": ISSUES}, indent=1),
    "pages.json": json.dumps([{"issues": [document]} for document in ISSUES]),
    "bare.jsonl": "\n\n".join(map(json.dumps, ISSUES)),
    "mixed.ndjson": json.dumps(WRAPPED[0]) + "\r\n" + json.dumps({"issues": ISSUES[1:]}) + "\r\n",
    "appended.json": "\n".join(json.dumps(document, indent=2) for document in WRAPPED),
    "quoted-ids.json": re.sub(r'"id": (\d+)', r'"id": "\1"', json.dumps(ISSUES)),
    "packed.jsonl.gz": "\n".join(map(json.dumps, WRAPPED)),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_json_layouts_and_encodings(tmp_path, name, encoding):
    data = LAYOUTS[name].encode(encoding)
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    (tmp_path / "time_entries.json").write_text('[{"id": 1, "issue": {"id": 1}, "hours": 2}]')
    assert read_activities(tmp_path) == read_activities(tmp_path / name) == EXPECTED_ACTIVITIES
    assert rows(redmine.read(tmp_path, closed_statuses=5)["journals"], "notes")[0] == (
        NOTE_WITH_ESCAPES,
    )


@pytest.mark.parametrize("name", ["array.json", "page.json", "bare.jsonl", "appended.json"])
@pytest.mark.parametrize("missing_bytes", [1, 2, 40])
def test_truncated_json_names_its_file(tmp_path, name, missing_bytes):
    write_files(
        tmp_path,
        {
            "a.json": json.dumps(ISSUES[0]),
            name: LAYOUTS[name][:-missing_bytes],
            "z.json": json.dumps(ISSUES[0]),
        },
        "",
    )
    with pytest.raises(el.DataError, match=f"{name}: not valid JSON"):
        read_activities(tmp_path)


def test_empty_page_beside_issues(tmp_path):
    text = json.dumps({"issues": []}) + "\n" + json.dumps({"issues": ISSUES})
    assert read_activities(write_files(tmp_path, {"a": text}, ".jsonl")) == EXPECTED_ACTIVITIES


def test_issues_in_unknown_wrapper_are_an_error(tmp_path):
    files = {
        "a": json.dumps({"url": "x", **WRAPPED[0]}),
        "b": json.dumps(ISSUES[1] | {"plugin": {"issue": {"id": 1}}}),
    }
    assert read_activities(write_files(tmp_path, files, ".json")) == EXPECTED_ACTIVITIES
    with pytest.raises(el.DataError, match=r"c\.json: it holds journals"):
        read_activities(write_files(tmp_path, {"c": json.dumps({"data": [issue(3)]})}, ".json"))


def test_newest_copy_is_used_and_journals_break_ties(tmp_path):
    listed = {key: value for key, value in ISSUES[0].items() if key != "journals"}
    older = issue(1, updated_on="2023-01-01T00:00:00Z")
    files = {
        "a": json.dumps(WRAPPED[0]),
        "b": json.dumps({"issues": [listed]}),
        "c": json.dumps(older),
    }
    assert read_activities(write_files(tmp_path, files, ".json")) == EXPECTED_ACTIVITIES[:3]
    (tmp_path / "d.json").write_text(
        json.dumps({"issues": [listed | {"updated_on": "2025-01-01T00:00:00Z"}]})
    )
    with pytest.raises(el.DataError, match=r"d\.json: the history of 1 issue.* is absent"):
        read_activities(tmp_path)


@pytest.mark.parametrize(
    ("time", "cause"),
    [
        ("yesterday", "cannot read 'yesterday'"),
        ("2024-01-01T10:00:00", "no time zone"),
        ("2024-02-30T10:00:00Z", "cannot read"),
    ],
)
def test_invalid_timestamp_error_names_its_file(tmp_path, time, cause):
    write_files(
        tmp_path,
        {"good": json.dumps(ISSUES[0]), "wrong": json.dumps(issue(2, journal(5, time)))},
        ".json",
    )
    with pytest.raises(el.DataError, match=rf"wrong\.json, field 'created_on'.*{cause}"):
        read_activities(tmp_path)


@pytest.mark.parametrize("time", ["2024-01-01T08:00:00.000Z", "2024/01/01 00:00:00 -0800"])
def test_timestamp_formats_of_old_servers(time):
    assert rows(tracker(issue(1, created=time))["issues"], "created_on") == [(day(1 + 1 / 3),)]


def test_sparse_fields_and_mixed_custom_values():
    values = ["", None, "a", ["b", "a"], 'x "value": 1']
    issues = [
        issue(number, custom_fields=[{"id": 3, "name": "Kind", "value": values[number % 5]}])
        for number in range(200)
    ]
    issues[151]["assigned_to"] = {"id": 9}
    cases = redmine.ISSUES.build(tracker(*issues, custom_fields=["kind"])).cases.collect()
    assert cases["assignee"].drop_nulls().to_list() == [9]
    assert cases["Kind"].head(5).to_list() == [None, None, "a", "a, b", 'x "value": 1']


def test_dates_with_slashes_in_json():
    dated = [issue(1, due_date="26/01/2024"), issue(2, due_date="01/02/2024")]
    cases = redmine.ISSUES.build(tracker(*dated)).cases
    assert rows(cases, pl.col("due_date").cast(pl.String)) == [("2024-01-26",), ("2024-02-01",)]
