"""Inputs and expected values for the tests of `redmine.sync`."""

from eventlog import redmine
from tests.helpers import attr, issue, issue_log, journal, move, rows


def make_issues(count):
    """Return issues that alternate between two trackers. The first three are closed."""
    statuses = {issue_id: 5 if issue_id <= 3 else 2 for issue_id in range(1, count + 1)}
    return [
        issue(
            issue_id,
            journal(issue_id, 2, move(1, status), attr("checklist", None, "[]"), notes="hi"),
            status=status,
            tracker={"id": 1 + issue_id % 2},
            reply_token="planio-token",
            unknown_field={"x": 1},
        )
        for issue_id, status in statuses.items()
    ]


def list_events(tables):
    return rows(redmine.ISSUES.build(tables))


def list_expected_events(server):
    """Return the events of the server's issues, read from JSON files and not through HTTP."""
    return rows(issue_log(*server.issues.values()))


def make_fault(path, response, count=1):
    """Return a `FakeRedmine.fault` that gives `response` to the first `count` requests of `path`."""
    responses = iter([response] * count)
    return lambda requested_path, _: next(responses, None) if requested_path == path else None
