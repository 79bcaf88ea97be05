"""Which statuses are closed."""

import pytest

import eventlog as el
from eventlog import redmine
from tests.helpers import STATUSES, issue, journal, move, rows, steps, tracker


def test_closed_is_never_inferred_from_a_name():
    closed = issue(1, journal(1, 2, move(1, 5))) | {"status": {"id": 5, "name": "Closed"}}
    with pytest.raises(el.DataError, match=r"closed_statuses.*Statuses found: 1, 5 \(Closed\)"):
        tracker(closed, statuses=[])
    flagged = closed | {"status": STATUSES[3]}
    with pytest.raises(el.DataError, match="whether the statuses 1 are closed"):
        tracker(flagged, statuses=[])
    assert "Close Issue" in steps(
        redmine.ISSUES.build(tracker(flagged, issue(2) | {"status": STATUSES[0]}, statuses=[]))
    )
    assert "Close Issue" not in steps(
        redmine.ISSUES.build(tracker(flagged, closed_statuses=["Rejected"]))
    )
    with pytest.raises(el.DeclarationError, match="Unknown status 'Done'"):
        tracker(flagged, closed_statuses=["Done"])


@pytest.mark.parametrize("closed", [[5], []])
def test_only_open_issues_and_no_status_list(closed):
    log = redmine.ISSUES.build(tracker(issue(1), issue(2), statuses=[], closed_statuses=closed))
    assert rows(el.throughput(log), "state") == [("running",)] * 2


def test_unused_closed_status_is_an_error_if_issues_were_closed():
    with pytest.raises(el.DeclarationError, match="no status has the id 55"):
        tracker(
            issue(1, status=5, closed_on="2024-01-02T00:00Z"), statuses=[], closed_statuses=[55]
        )
