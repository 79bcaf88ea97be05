"""Which statuses are closed, and moves between projects."""

import json

import pytest

import eventlog as el
from eventlog import jira
from tests.helpers import day, rows, steps
from tests.jira_replies import (
    build_log,
    get_column,
    make_issue,
    make_item,
    make_save,
    make_transition,
    read_tables,
)

PROJECT_MOVE = make_item("project", 1, 2, "Shop", "Desk")
STATUS_REPLIES = {
    "status": [{"id": "5", "name": "Closed", "statusCategory": {"key": "done"}}],
    "statuses": [{"id": "5", "name": "Closed", "statusCategory": "DONE"}],
    "statuses/search": {"total": 1, "values": [{"id": "5", "statusCategory": "DONE"}]},
    "project/statuses": [{"id": "5", "statuses": [{"id": 5, "statusCategory": {"key": "done"}}]}],
}


@pytest.mark.parametrize("endpoint", STATUS_REPLIES)
def test_categories_come_from_every_status_endpoint(endpoint):
    issue = make_issue(1, make_save(1, 2, make_transition(1, 5)), status_id=5)
    statuses = jira.read([issue, STATUS_REPLIES[endpoint]])["issue_statuses"]
    assert rows(statuses, "name", "is_closed") == [("New", False), ("Closed", True)]


@pytest.mark.parametrize("status", ["Closd", 77])
def test_unknown_closed_status_is_an_error(tmp_path, status):
    (tmp_path / "saved.json").write_text(json.dumps(make_issue(1, status_id=5)))
    with pytest.raises(el.DeclarationError, match=f"saved.json.*{status}"):
        jira.read(tmp_path, closed_statuses=[status])


def test_unlisted_status_is_closed_if_entering_it_set_a_resolution():
    saves = [
        make_save(1, 2, make_transition(1, 88)),
        make_save(2, 3, make_transition(88, 99), make_item("resolution", None, 1)),
        make_save(3, 150, make_transition(99, 5)),
    ]
    log = build_log(make_issue(1, *saves, status_id=5))
    assert get_column(el.throughput(log), "end") == [day(3)]
    unlisted = el.audit(log).details["unlisted_statuses"]
    assert unlisted["status_id", "is_closed"].rows() == [(88, False), (99, True)]


def test_move_that_replaces_ids_changes_only_the_project():
    saves = [
        make_save(1, 2, make_item("status", 1, 15, "New", "Closed")),
        make_save(2, 8, make_item("status", 15, 25, "Closed", "Closed"), PROJECT_MOVE),
        make_save(
            3,
            9,
            make_item("status", 25, 5, "Closed", "Closed"),
            make_item("issuetype", 1, 11, "Bug", "Bug"),
            make_item("Fix Version", 1, None, "v1"),
            make_item("Fix Version", None, 11, None, "v1"),
            make_item("project", 2, 1, "Desk", "Shop"),
        ),
    ]
    fields = {"issuetype": {"id": "11"}, "fixVersions": [{"id": "11", "name": "v1"}]}
    tables = read_tables(make_issue(1, *saves, status_id=5, project={"id": "1"}, **fields))
    log = jira.ISSUES.build(tables)
    assert steps(log) == ["Raise Issue", "Close Issue", "Move Issue", "Move Issue"]
    assert rows(jira.STATUSES.build(tables), "activity", "timestamp") == [
        ("New", day(1)),
        ("Closed", day(2)),
    ]
    finish = el.Activity("Finish", jira.changed("status_id", to="Closed"))
    assert steps(jira.ISSUES.with_activities("changes", finish).build(tables)).count("Finish") == 1
    assert el.audit(log).findings.remove(rows=0)["check"].to_list() == ["unlisted_statuses"]


def test_same_name_in_another_category_is_a_change():
    open_status = {"id": "15", "name": "Closed", "statusCategory": {"key": "new"}}
    save = make_save(1, 2, make_item("status", 15, 5, "Closed", "Closed"))
    log = build_log(make_issue(1, save, status_id=5), open_status)
    assert steps(log) == ["Raise Issue", "Close Issue"]


def test_unlisted_status_takes_no_category_from_its_name_alone():
    save = make_save(1, 2, make_item("status", 15, 1, "Closed", "New"))
    assert steps(build_log(make_issue(1, save))) == ["Raise Issue", "Change Status"]
