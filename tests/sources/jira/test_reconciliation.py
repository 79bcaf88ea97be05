"""Issues whose fields disagree with their changelog."""

import pytest

import eventlog as el
from eventlog import jira
from tests.helpers import day, rows, steps
from tests.jira_replies import (
    build_log,
    format_day,
    get_column,
    make_account,
    make_changelog_page,
    make_custom_item,
    make_issue,
    make_item,
    make_save,
    make_transition,
    read_tables,
)

START = make_save(1, 2, make_transition(1, 2))


def test_changelog_newer_than_its_issue_updates_every_tracked_field():
    issue = make_issue(
        1,
        START,
        status_id=2,
        updated_day=2,
        assignee=make_account(7),
        priority={"id": "3", "name": "Medium"},
        fixVersions=[{"id": "1", "name": "v1"}],
        customfield_1=3.0,
        customfield_2=format_day(1),
    )
    later_saves = [
        make_save(2, 3, make_transition(2, 4), make_item("Fix Version", None, 2, None, "v2")),
        make_save(
            3,
            5,
            make_transition(4, 5),
            make_item("resolution", None, 1, None, "Fixed"),
            make_item("assignee", "u7", None),
            make_item("priority", 3, 2, "Medium", "High"),
            make_item("duedate", None, "2024-02-01"),
            make_custom_item("Points", None, None, "3", "5"),
            make_custom_item("Target", format_day(1), format_day(8), field_id="customfield_2"),
        ),
    ]
    log = build_log(
        issue,
        make_changelog_page("SHOP-1", START, *later_saves),
        make_issue(2, assignee=make_account(7)),
        custom_fields=["Points", "Target"],
        attributes="resolution",
    ).collect()
    expected = {
        "status": ["Closed", "New"],
        "resolution": ["Fixed", None],
        "assignee": [None, "u7"],
        "priority": ["High", None],
        "milestone": ["v1, v2", None],
        "due_date": [day(32).date(), None],
        "Points": [5, None],
        "Target": [day(8), None],
    }
    assert log.cases.select(*expected).collect().to_dict(as_series=False) == expected
    assert rows(el.throughput(log), "state", "end") == [("done", day(5)), ("running", None)]
    assert el.audit(log).findings["rows"].sum() == 0


def test_changelog_older_than_its_issue_updates_nothing():
    issue = make_issue(1, updated_day=9) | {"changelog": None}
    assert get_column(build_log(issue, make_changelog_page("SHOP-1", START)).cases, "status") == [
        "New"
    ]


def test_close_without_a_changelog_entry_is_at_the_resolution_date():
    issues = [
        make_issue(1, START, status_id=5, resolutiondate=format_day(5)),
        make_issue(
            2, make_save(2, 3, make_transition(1, 5)), status_id=6, resolutiondate=format_day(9)
        ),
    ]
    tables = read_tables(issues)
    log, status_log = jira.ISSUES.build(tables).collect(), jira.STATUSES.build(tables)
    assert rows(log, "activity", "timestamp", "user")[2] == ("Close Issue", day(5), None)
    assert steps(status_log)[:3] == ["New", "In Progress", "Closed"]
    for result in map(el.throughput, (log, status_log)):
        assert rows(result, "state", "end") == [("done", day(5)), ("done", day(3))]
    assert get_column(log.as_of(day(4)).cases, "status")[0] == "In Progress"
    assert el.audit(log).details["inferred_closes"].rows() == [("SHOP-1", day(5))]


@pytest.mark.parametrize("resolution_date", [None, format_day(1.5)])
def test_close_stays_unknown_without_a_later_resolution_date(resolution_date):
    issue = make_issue(1, START, status_id=5, resolutiondate=resolution_date)
    assert get_column(el.throughput(build_log(issue)), "state") == ["unknown"]
