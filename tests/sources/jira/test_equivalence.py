"""One history gives the same results from Redmine, Jira and snapshots."""

import polars as pl
from hypothesis import given, settings

import eventlog as el
from tests import replay
from tests.helpers import issue_log, rows
from tests.histories import histories
from tests.jira_replies import (
    STATUS_NAMES,
    build_log,
    make_account,
    make_issue,
    make_item,
    make_save,
    make_search_page,
)

JIRA_FIELDS = {"status_id": "status", "assigned_to_id": "assignee"}
MEASURES = (
    el.throughput,
    el.time_in_status,
    lambda log: el.trend(log, "1w"),
    lambda log: log.events.select("activity", "timestamp"),
)


def convert_to_save(journal):
    items = [
        make_item(JIRA_FIELDS[detail["name"]], detail["old_value"], detail["new_value"])
        for detail in journal["details"]
    ]
    save = make_save(journal["id"], 1, *items, author=make_account(journal["user"]["id"]))
    return save | {"created": journal["created_on"]}


def convert_to_jira(issue):
    return make_issue(
        100 + issue["id"],  # Keys sort as text.
        *map(convert_to_save, reversed(issue["journals"])),
        status_id=issue["status"]["id"],
        assignee=issue.get("assigned_to") and {"key": str(issue["assigned_to"]["id"])},
        created=issue["created_on"],
    )


def iter_snapshots(issue):
    values = {"status_id": str(replay.stays(issue, "status", None)[0][0]), "assigned_to_id": None}
    creation = {"user": issue["author"], "created_on": issue["created_on"], "details": []}
    for index, journal in enumerate([creation, *issue["journals"]]):
        values |= {detail["name"]: detail["new_value"] for detail in journal["details"]}
        yield {
            "id": issue["id"],
            "timestamp": replay.when(journal),
            "index": index,
            "state": STATUS_NAMES[int(values["status_id"])],
            "assignee": values["assigned_to_id"],
            "user": journal["user"]["id"],
        }


@settings(max_examples=8)
@given(histories(max_issues=30))
def test_redmine_jira_and_snapshots_agree(issues):
    logs = [issue_log(*issues), build_log(make_search_page(*map(convert_to_jira, issues)))]
    snapshots = pl.DataFrame(
        [snapshot for issue in issues for snapshot in iter_snapshots(issue)][::-1],
        schema_overrides={"assignee": pl.String},
    )
    if closed_statuses := {"Closed", "Rejected"} & {*snapshots["state"]}:
        snapshot_log = el.from_snapshots(
            snapshots,
            case="id",
            timestamp="timestamp",
            status="state",
            closed=closed_statuses,
            user="user",
            sequence="index",
            fields=["assignee"],
        )
        logs += [snapshot_log, snapshot_log.using(part_rows=30)]
    for measure in MEASURES:
        expected, *results = (rows(measure(log).drop("case_id", strict=False)) for log in logs)
        assert results == [expected] * len(results)
