"""Comments, and the first response."""

import pytest

import eventlog as el
from eventlog import jira
from tests.helpers import day, rows, steps
from tests.jira_replies import (
    build_log,
    get_column,
    make_account,
    make_comment,
    make_issue,
    make_save,
    make_transition,
)


def make_property_comment(value, key="sd.public.comment"):
    return make_comment(1, 2, properties=["invalid", {"key": key, "value": value}])


# Each is on day 2. The customer u5 is the reporter, and the agent u1 the creator.
NON_RESPONSES = [
    make_comment(1, 2, jsdPublic=False),
    make_comment(1, 2, visibility={"type": "role"}),
    make_property_comment({"internal": True}),
    make_property_comment({"internal": "true"}),
    make_property_comment('{"internal": true}'),
    make_comment(1, 2, make_account(5)),
    make_comment(1, 2, make_account(6, "customer")),
    make_comment(1, 2, make_account(4, "app")),
]
RESPONSES = [
    make_comment(1, 2, jsdPublic=True, body={"type": "doc"}),
    make_property_comment({"internal": False}),
    make_property_comment(None),
    make_property_comment({"internal": True}, key="other"),
    make_comment(1, 2, make_account(1)),
]


def test_first_response_is_an_agents_first_public_comment():
    issues = [
        make_issue(number, comments=[comment, make_comment(2, 4)], reporter=make_account(5))
        for number, comment in enumerate([*NON_RESPONSES, *RESPONSES], 10)
    ]
    end_times = get_column(el.throughput(build_log(issues), end=jira.FIRST_RESPONSE), "end")
    assert end_times == [day(4)] * len(NON_RESPONSES) + [day(2)] * len(RESPONSES)


def test_export_without_comments_has_no_first_response():
    issue = make_issue(1, make_save(1, 3, make_transition(1, 5)), status_id=5, comments=None)
    log = build_log(issue)
    assert steps(log) == ["Raise Issue", "Close Issue"]
    assert rows(el.throughput(log), "state", "end") == [("done", day(3))]
    assert el.audit(log).skipped_sources == ("notes",)
    with pytest.raises(el.DeclarationError, match="first response needs notes"):
        el.throughput(log, end=jira.FIRST_RESPONSE)


DELETED, KEPT, LATER = make_comment(1, 2), make_comment(2, 3), make_comment(3, 6)
NEWEST_COPY = make_issue(1, comments=[KEPT], updated_day=5)


@pytest.mark.parametrize(
    ("other_reply", "expected_days"),
    [
        (make_issue(1, comments=[DELETED, KEPT], updated_day=3), [3]),
        ({"total": 2, "comments": [DELETED, KEPT]}, [3]),
        ({"total": 2, "comments": [KEPT, LATER]}, [3, 6]),
        (make_issue(1, comments=None, updated_day=9), [3]),
    ],
)
def test_newest_copy_decides_which_older_comments_exist(other_reply, expected_days):
    notes = build_log(NEWEST_COPY, other_reply).events.filter(activity="Take Note")
    assert get_column(notes, "timestamp") == [*map(day, expected_days)]
