"""Redmine's activity table and its hard cases."""

from datetime import date, timedelta

import polars as pl
import pytest

import eventlog as el
from eventlog import redmine
from tests.helpers import attr, day, issue, issue_log, journal, move, rows, steps, tracker

TABLE = [
    (move(5, 1), "Reopen Issue", 100),
    (attr("project_id", 1, 2), "Move Issue", 300),
    (attr("tracker_id", 1, 2), "Change Tracker", 310),
    (attr("priority_id", 1, 2), "Change Priority", 320),
    (attr("fixed_version_id", None, 2), "Change Milestone", 330),
    (attr("category_id", 1, None), "Change Category", 340),
    (attr("assigned_to_id", 1, 2), "Change Assignee", 350),
    (attr("start_date", None, "2024-01-05"), "Change Start Date", 360),
    (attr("due_date", None, "2024-01-05"), "Change Due Date", 370),
    (attr("estimated_hours", "1.5", "2.0"), "Change Estimate", 380),
    (attr("subject", "a", "b"), "Edit Text", 390),
    (attr("description", "a", "b"), "Edit Text", 390),
    (attr(3, "a", "b", "cf"), "Change Custom Field", 400),
    (attr(3, None, "a.txt", "attachment"), "Add Attachment", 410),
    (attr(3, "a.txt", None, "attachment"), "Remove Attachment", 420),
    (attr("relates", None, 9, "relation"), "Add Relation", 430),
    (attr("relates", 9, None, "relation"), "Remove Relation", 440),
    (attr("checklist", None, "[{}]"), "Change Other Field", 490),
    (attr("x", 1, 2, "plugin"), "Change Other Field", 490),
    (attr("done_ratio", 0, 50), "Update Progress", 500),
    (move(1, 2), "Change Status", 900),
    (move(5, 6), "Change Status", 900),
    (move(1, 5), "Close Issue", 1000),
]


@pytest.mark.parametrize(("detail", "activity", "sorting"), TABLE)
def test_activity_table(detail, activity, sorting):
    log = issue_log(issue(1, journal(7, 2, detail)))
    assert rows(log, "activity", "sorting", "timestamp", "user", "origin_table", "origin_key") == [
        ("Raise Issue", 0, day(1), 1, "issues", "1"),
        (activity, sorting, day(2), 2, "journal_details", "7:1"),
    ]


def test_one_save_is_ordered_by_sorting():
    save = journal(1, 2, move(1, 5), attr("done_ratio", 0, 100), notes="done")
    assert steps(issue_log(issue(1, save))) == [
        "Raise Issue",
        "Take Note",
        "Update Progress",
        "Close Issue",
    ]


def test_only_a_note_with_text_is_an_event():
    history = (
        journal(1, 2, attr("done_ratio", 0, 9)),
        journal(2, 3, move(1, 5), notes=None),
        journal(3, 4, notes="hi"),
    )
    assert steps(issue_log(issue(1, *history)))[1:] == [
        "Update Progress",
        "Close Issue",
        "Take Note",
    ]


def test_journals_of_one_second_follow_their_ids():
    log = issue_log(issue(1, journal(10, 1, move(5, 1)), journal(9, 1, move(1, 5))))
    assert steps(log) == ["Raise Issue", "Close Issue", "Reopen Issue"]


def test_a_reopened_issue_is_running_but_has_a_first_close():
    log = issue_log(
        issue(
            1,
            journal(1, 2, move(1, 5)),
            journal(2, 3, move(5, 1)),
            closed_on="2024-01-02T00:00:00Z",
        )
    )
    assert rows(el.throughput(log), "state", "duration") == [("running", None)]
    assert rows(el.throughput(log, end=el.first("Close Issue")), "state", "end") == [
        ("done", day(2))
    ]


def test_values_of_one_field_are_separate_events_and_properties_are_told_apart():
    details = (
        attr(5, None, 1, "cf"),
        attr(5, None, 2, "cf"),
        attr(5, None, "f", "attachment"),
        attr("status_id", 1, 5, "cf"),
    )
    log = issue_log(
        issue(1, journal(1, 2, *details)), fields=[{"id": 5, "name": "n", "field_format": "int"}]
    )
    assert rows(log, "activity", "changed_attr", "changed_to", "origin_key")[1:] == [
        ("Change Custom Field", "cf_5", "1", "1:1"),
        ("Change Custom Field", "cf_5", "2", "1:2"),
        ("Change Custom Field", "cf_status_id", None, "1:4"),
        ("Add Attachment", "5", None, "1:3"),
    ]


def test_positions_order_as_numbers():
    log = issue_log(issue(1, journal(1, 2, *(attr(5, None, n, "cf") for n in range(12)))))
    assert rows(log, "origin_key")[1:] == [(f"1:{n}",) for n in range(1, 13)]


def test_a_journal_with_no_user_counts_nobody():
    log = issue_log(issue(1, journal(1, 2, move(1, 5), user=None), status=5))
    assert rows(log, "user") == [(1,), (None,)]
    assert rows(el.throughput(log), "users") == [(1,)]


def test_offsets_are_honoured():
    log = issue_log(
        issue(
            1,
            journal(1, "2024-01-01T06:00Z", move(1, 5)),
            status=5,
            created="2024-01-01T10:00+05:00",
        )
    )
    assert rows(el.throughput(log), "duration") == [(timedelta(hours=1),)]


@pytest.mark.parametrize(
    ("history", "closed_on", "closes", "state"),
    [
        ([], "2024-01-01T00:00:00Z", [(day(1), 1)], "done"),
        ([], "2024-01-04T00:00:00Z", [(day(4), None)], "done"),
        ([], None, [], "unknown"),
        (
            [journal(1, 2, move(5, 1)), journal(2, 3, move(1, 5))],
            "2024-01-03T00:00:00Z",
            [(day(1), 1), (day(3), 2)],
            "done",
        ),
    ],
)
def test_an_issue_that_starts_closed(history, closed_on, closes, state):
    log = issue_log(issue(1, *history, status=5, closed_on=closed_on))
    assert (
        rows(log.events.filter(pl.col("activity") == "Close Issue"), "timestamp", "user") == closes
    )
    assert rows(el.throughput(log), "state") == [(state,)]


def test_a_renamed_close_still_ends_the_case():
    process = redmine.ISSUES.with_activities(
        "changes", el.Activity("Reject", redmine.changed("status_id", to=6))
    )
    log = process.build(
        tracker(
            issue(1, journal(1, 3, move(1, 6)), status=6),
            issue(2, journal(2, 2, move(1, 5)), journal(3, 9, move(5, 6)), status=6),
        )
    )
    assert steps(log) == ["Raise Issue", "Reject", "Raise Issue", "Close Issue", "Reject"]
    assert rows(el.throughput(log), "state", "end") == [("done", day(3)), ("done", day(2))]


def test_a_renamed_raise_still_starts_the_case_and_leaves_the_close():
    process = redmine.ISSUES.with_activities(
        "issues", el.Activity("Raise Bug", "author_id = 1", sorting=0)
    )
    log = process.build(tracker(issue(1, status=5, closed_on="2024-01-03T00:00:00Z")))
    assert steps(log) == ["Raise Bug", "Close Issue"]
    assert rows(el.throughput(log), "duration") == [(timedelta(days=2),)]


def test_dropped_rows_do_not_fall_through_and_the_span_cannot_be_dropped():
    tables = tracker(issue(1, journal(1, 2, attr("done_ratio", 0, 5))))
    assert steps(redmine.ISSUES.without("Update Progress").build(tables)) == ["Raise Issue"]
    with pytest.raises(el.DeclarationError, match="span"):
        redmine.ISSUES.without("Close Issue")
    with pytest.raises(el.DeclarationError, match="Did you mean 'Take Note'"):
        redmine.ISSUES.without("Take Notes")


def test_conditions_see_text_that_the_log_does_not_keep():
    rule = el.Activity("Say Thanks", pl.col("notes").str.contains("thanks"))
    tables = tracker(issue(1, journal(1, 2, attr("subject", "a", "b"), notes="thanks")))
    log = redmine.ISSUES.with_activities("notes", rule).build(tables).using(part_rows=1)
    assert rows(log, "activity", "changed_attr", "changed_to")[1:] == [
        ("Edit Text", "subject", None),
        ("Say Thanks", None, None),
    ]


def test_changed_takes_values_as_users_write_them():
    detail = pl.DataFrame(
        {"property": "attr", "prop_key": "due_date", "old_value": [None], "value": "2024-01-05"}
    )
    assert detail.select(redmine.changed("due_date", to=date(2024, 1, 5), from_=None)).item()
    assert not detail.select(redmine.changed("due_date", to=[None, "2024-01-06"])).item()
    by_name = el.Activity("To Ann", redmine.changed("assigned_to_id", to="Ann"))
    with pytest.raises(el.DeclarationError, match="ids, not names"):
        redmine.ISSUES.with_activities("changes", by_name).build(tracker(issue(1)))


@pytest.mark.parametrize("issues", [[], [issue(1)]])
def test_short_trackers_have_the_usual_schema(lab, issues):
    log = issue_log(*issues)
    assert log.events.collect().schema == lab.events.collect_schema()
    assert log.cases.collect().schema == lab.cases.collect_schema()
    assert rows(el.summarize(log), "cases", "done", "median") == [(len(issues), 0, None)]


def test_statuses_include_the_first_and_show_a_nameless_one_by_id():
    log = redmine.STATUSES.build(
        tracker(
            issue(1, journal(1, 2, move(4, 3)), journal(2, 3, move(3, 5)), status=5),
            issue(2, status=2),
        )
    )
    assert rows(log, "case_id", "activity", "timestamp") == [
        (1, "Feedback", day(1)),
        (1, "3", day(2)),
        (1, "Closed", day(3)),
        (2, "In Progress", day(1)),
    ]


def due(old, new):
    return attr("due_date", old and f"2024-01-{old:02}", new and f"2024-01-{new:02}")


@pytest.mark.parametrize(
    ("history", "fields", "passed"),
    [
        ([], {"due_date": "2024-01-05"}, [5]),
        ([], {"due_date": "2024-01-25"}, []),
        ([], {"due_date": "2023-12-01"}, []),
        ([journal(1, 3, move(1, 5))], {"due_date": "2024-01-05", "status": 5}, []),
        ([journal(1, 9, move(1, 5))], {"due_date": "2024-01-05", "status": 5}, [5]),
        ([journal(1, 2, move(1, 5)), journal(2, 4, move(5, 1))], {"due_date": "2024-01-05"}, [5]),
        ([journal(1, 3, due(5, 8))], {"due_date": "2024-01-08"}, [8]),
        ([journal(1, 7, due(5, 8))], {"due_date": "2024-01-08"}, [5, 8]),
        ([journal(1, 7, due(5, None))], {}, [5]),
        ([journal(1, 7, due(None, 5))], {"due_date": "2024-01-05"}, []),
        ([], {"due_date": "2024-01-05", "status": 5, "closed_on": "2024-01-01T00:00:00Z"}, []),
        ([], {"due_date": "9999-12-31"}, []),
    ],
)
def test_pass_due_date(history, fields, passed):
    process = redmine.ISSUES.with_sources(
        redmine.due_dates(time_zone="Europe/Berlin", as_of=day(20))
    )
    events = process.build(tracker(issue(1, *history, **fields))).events.filter(
        pl.col("activity") == "Pass Due Date"
    )
    assert rows(events, "timestamp", "user") == [
        (day(n) + timedelta(hours=23), None) for n in passed
    ]


def test_dropping_a_renamed_close_is_refused():
    reject = el.Activity("Reject", redmine.changed("status_id", to=6))
    log = (
        redmine.ISSUES.with_activities("changes", reject)
        .without("Reject")
        .build(tracker(issue(1, journal(1, 3, move(1, 6)), status=6)))
    )
    with pytest.raises(el.DeclarationError, match="span needs"):
        el.summarize(log).collect()
