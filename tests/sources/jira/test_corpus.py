"""Replies of real Jira sites."""

import json
from collections import Counter
from datetime import datetime, timedelta

import pytest

import eventlog as el
from eventlog import jira
from tests.helpers import rows
from tests.jira_replies import get_column


@pytest.fixture(scope="module")
def cloud_tables(corpus):
    return jira.read(corpus / "jira/cloud")


@pytest.fixture(scope="module")
def cloud_log(cloud_tables):
    return jira.ISSUES.build(cloud_tables).collect()


@pytest.fixture(scope="module")
def cloud_issues(corpus):
    return json.loads((corpus / "jira/cloud/search.json").read_text())["issues"]


def test_cloud_summary(cloud_log):
    assert rows(el.summarize(cloud_log), "cases", "done", "median") == [
        (33, 30, timedelta(seconds=530_488.2855))
    ]


def test_cloud_audit_accounts_for_every_item(cloud_tables, cloud_log, cloud_issues):
    saves = [save for issue in cloud_issues for save in issue["changelog"]["histories"]]
    version_counts = [sum(item["field"] == "Fix Version" for item in s["items"]) for s in saves]
    further_version_count = sum(count - 1 for count in version_counts if count)
    dropped_count = 227 + further_version_count
    audit = el.audit(cloud_log)
    assert audit.ledger["rows_in", "dropped", "events_out"].rows() == [
        (33, 0, 33),
        (8, 0, 8),
        (714, dropped_count, 714 - dropped_count),
    ]
    assert cloud_tables["journals"].collect().height == 522 + 8
    assert (5, "Resolved", True) in audit.details["unlisted_statuses"].rows()


def test_cloud_matches_jiras_resolution_dates_and_times_in_status(
    cloud_tables, cloud_log, cloud_issues
):
    statuses = {
        str(id_): (name, is_closed)
        for id_, name, is_closed in rows(cloud_tables["issue_statuses"], "id", "name", "is_closed")
    }
    durations = {(key, name): time for key, name, time, _ in rows(el.time_in_status(cloud_log))}
    end_times, comparison_count = dict(rows(el.throughput(cloud_log), "case_id", "end")), 0
    for issue in cloud_issues:
        if resolved := issue["fields"]["resolutiondate"]:
            error = end_times[issue["key"]] - datetime.fromisoformat(resolved)
            assert abs(error) < timedelta(seconds=1)
            # One name can have several ids.
            expected_seconds = Counter()
            for entry in issue["fields"]["customfield_10023"].split("_*|*_"):
                id_, _, milliseconds = entry.split("_*:*_")
                name, is_closed = statuses[id_]
                expected_seconds[name] += 0 if is_closed else int(milliseconds) / 1000
            for name, seconds in (+expected_seconds).items():
                assert abs(durations[issue["key"], name].total_seconds() - seconds) < 1
                comparison_count += 1
    assert comparison_count > 40


def test_server_without_categories_requires_closed_statuses(corpus):
    with pytest.raises(el.DataError, match=r"closed_statuses.*5 \(Resolved\)"):
        jira.read(corpus / "jira/server")
    log = jira.ISSUES.build(jira.read(corpus / "jira/server", closed_statuses="Resolved"))
    assert el.audit(log).ledger["rows_in"][2] == 58
    assert rows(el.throughput(log), "case_id", "state") == [
        ("HST-1", "running"),
        ("TST-2", "running"),
        ("TST-8", "done"),
    ]
    assert get_column(log.cases, "author") == ["u11", "u13", "u13"]
