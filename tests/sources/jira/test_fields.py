"""Fix versions, components, labels and priorities, and what the processes declare about fields."""

import pytest

import eventlog as el
from eventlog import jira
from tests.helpers import rows, steps
from tests.jira_replies import (
    build_log,
    get_column,
    make_account,
    make_issue,
    make_item,
    make_save,
    read_tables,
)


@pytest.mark.parametrize(
    ("item_field", "issue_field", "attribute"),
    [("Fix Version", "fixVersions", "milestone"), ("Component", "components", "category")],
)
def test_set_changes_once_per_save(item_field, issue_field, attribute):
    def make_edit(old_id, new_id):
        return make_item(
            item_field, old_id, new_id, old_id and f"v{old_id}", new_id and f"v{new_id}"
        )

    saves = [
        make_save(1, 2, make_edit(None, 2)),
        make_save(2, 3, make_edit(1, None), make_edit(None, 3)),
        make_save(3, 4, make_edit(2, None)),
    ]
    issue = make_issue(1, *saves, **{issue_field: [{"id": "3", "name": "v3"}]})
    log = build_log(issue, make_issue(2))
    assert get_column(log.history(attribute), "value") == ["v1", "v1, v2", "v2, v3", "v3", None]
    assert steps(log).count(f"Change {attribute.title()}") == 3


def test_version_of_the_same_name_is_a_change_outside_a_move():
    items = make_item("Fix Version", 1, None, "v1"), make_item("Fix Version", None, 2, None, "v1")
    issue = make_issue(1, make_save(1, 2, *items), fixVersions=[{"id": "2", "name": "v1"}])
    assert rows(build_log(issue), "changed_from", "changed_to") == [(None, None), ("1", "2")]


def test_changed_takes_account_ids():
    save = make_save(1, 2, make_item("assignee", None, "u2", None, "Person 2"))
    rule = el.Activity("Assign", jira.changed("assigned_to_id", to="u2"))
    tables = read_tables(make_issue(1, save, assignee=make_account(2)))
    log = jira.ISSUES.with_activities("changes", rule).build(tables)
    assert steps(log) == ["Raise Issue", "Assign"]


@pytest.mark.parametrize(
    ("listed_ids", "expected_order"),
    [([], ["Blocker", "Low", "High"]), (["10000", "2", "4"], ["Low", "High", "Blocker"])],
)
def test_priorities_rise_with_urgency(listed_ids, expected_order):
    names = {"2": "High", "4": "Low", "10000": "Blocker"}
    issues = [make_issue(int(id_), priority={"id": id_, "name": names[id_]}) for id_ in names]
    priority_list = [{"id": id_, "name": names[id_], "statusColor": "#f00"} for id_ in listed_ids]
    summary = el.summarize(build_log(issues, priority_list), by="priority")
    assert get_column(summary, "priority") == expected_order


@pytest.fixture(scope="module")
def all_field_tables():
    custom_fields = {
        "customfield_1": [{"value": "b"}, {"value": "a"}],
        "customfield_2": [make_account(8)],
        "customfield_3": {"value": "a, b"},
        "customfield_4": {"requestType": {"name": "Access, new"}},
        "customfield_5": "2024-01-05T00:00:00.000+0000",
        "customfield_6": 3,
    }
    issue = make_issue(1, labels=["y", "x"], **custom_fields)
    attributes = ["labels", "resolution", "parent_id", "url", "subject", "reporter", "creator"]
    attributes += ["updated_on", "closed_on", "estimated_hours", "status_id"]
    return read_tables(issue, custom_fields=[*custom_fields], attributes=attributes)


@pytest.mark.parametrize("process", [jira.ISSUES, jira.STATUSES])
def test_multi_valued_attributes_are_declared(process, all_field_tables):
    log = process.build(all_field_tables)
    assert {*log.metadata.multi_valued} == {"milestone", "category", "labels", "cf_1", "cf_2"}
    assert rows(log.cases, "labels", "cf_1") == [("x, y", "a, b")]


@pytest.mark.parametrize("process", [jira.ISSUES, jira.STATUSES])
def test_only_attributes_that_users_type_lack_a_kind(process, all_field_tables):
    log = process.build(all_field_tables)
    kinds = log.metadata.attributes
    undeclared = {*log.cases.collect_schema()} - {*kinds, "case_id"}
    assert undeclared == {"labels", "cf_1", "cf_3", "cf_4"}
    people = {name for name, kind in kinds.items() if kind == "person"}
    assert people == {"author", "assignee", "reporter", "creator", "cf_2"}
