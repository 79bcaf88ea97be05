"""A generated tracker, written again as a snapshot table and as Jira's search pages."""

import json
from functools import partial

import polars as pl

from benchmarks.tracker import CLOSED, STATUSES

PAGE = 100
JIRA_FIELDS = {"status_id": "status", "priority_id": "priority", "assigned_to_id": "assignee"}


def _saves(folder):
    """The journals, each with the old and new values of the three fields."""
    journals = pl.scan_parquet(folder / "journals.parquet")
    details = pl.scan_parquet(folder / "journal_details.parquet")
    for field in JIRA_FIELDS:
        own = details.filter(prop_key=field).select(
            pl.col("old_value").alias(f"old {field}"), pl.col("value").alias(field), id="journal_id"
        )
        journals = journals.join(own, "id", "left", maintain_order="left")
    return journals


def write_snapshots(folder, path):
    """A row for each journal, in the order of time."""

    def held(field):
        old = pl.col(f"old {field}").backward_fill()
        return pl.coalesce(pl.col(field).forward_fill(), old, pl.lit("1")).over("journalized_id")

    names = {str(id): "Closed" if id in CLOSED else name for id, name in enumerate(STATUSES, 1)}
    _saves(folder).select(
        number=pl.format("INC{}", pl.col("journalized_id").cast(pl.String).str.zfill(8)),
        updated_at="created_on",
        updated_by=pl.format("User {}", "user_id"),
        sequence="id",
        state=held("status_id").replace_strict(names),
        priority=pl.format("P{}", held("priority_id")),
        assignee=pl.format("User {}", held("assigned_to_id")),
    ).sink_parquet(path)


def _person(id):
    return {"accountId": f"u{id}", "displayName": f"User {id}", "accountType": "atlassian"}


def _whole_person(id):
    """With all that Jira Cloud says of each author."""
    sizes = ("48x48", "24x24", "16x16", "32x32")
    return {
        "self": f"https://jira.example.org/rest/api/2/user?accountId=u{id}",
        **_person(id),
        "avatarUrls": {s: f"https://avatars.example.org/u{id}/{id:032x}/{s[:2]}" for s in sizes},
        "active": True,
        "timeZone": "Europe/Berlin",
    }


def _item(save, field):
    old, new = save[f"old {field}"], save[field]
    if field == "assigned_to_id":
        values = f"u{old}", f"User {old}", f"u{new}", f"User {new}"
    elif field == "status_id":
        values = old, STATUSES[int(old) - 1], new, STATUSES[int(new) - 1]
    else:
        values = old, f"P{old}", new, f"P{new}"
    sides = dict(zip(("from", "fromString", "to", "toString"), values, strict=True))
    return {"field": JIRA_FIELDS[field], "fieldtype": "jira", **sides}


def _issue(person, row):
    histories, comments = [], []
    for save in row["saves"] or ():
        head = {"id": str(save["id"]), "author": person(save["user_id"])}
        head["created"] = save["created_on"]
        if items := [_item(save, field) for field in JIRA_FIELDS if save[field]]:
            histories.append(head | {"items": items})
        if save["notes"]:
            comments.append(head | {"body": save["notes"]})
    fields = {
        "created": row["created_on"],
        "updated": row["saves"][-1]["created_on"] if row["saves"] else row["created_on"],
        "resolutiondate": row["closed_on"],
        "creator": person(row["author_id"]),
        "assignee": person(row["assigned_to_id"]),
        "status": {"id": str(row["status_id"]), "name": STATUSES[row["status_id"] - 1]},
        "priority": {"id": str(row["priority_id"]), "name": f"P{row['priority_id']}"},
        "issuetype": {"id": "1", "name": "Bug"},
        "project": {"id": "10", "name": "Shop"},
        "comment": {"total": len(comments), "comments": comments},
    }
    changelog = {"total": len(histories), "histories": histories}
    key = f"SHOP-{row['id']}"
    return {"id": str(row["id"]), "key": key, "changelog": changelog, "fields": fields}


def write_jira(folder, to, is_bare):
    """Bare pages have only the fields that are read."""
    issue = partial(_issue, _person if is_bare else _whole_person)
    as_text = pl.selectors.datetime().dt.to_string("%Y-%m-%dT%H:%M:%S.000+0000")
    saves = _saves(folder).with_columns(as_text).group_by("journalized_id")
    issues = pl.scan_parquet(folder / "issues.parquet").with_columns(as_text)
    issues = issues.join(
        saves.agg(saves=pl.struct(pl.all())), left_on="id", right_on="journalized_id", how="left"
    ).collect()
    for at, page in enumerate(issues.sort("id").iter_slices(PAGE)):
        reply = {"startAt": at * PAGE, "total": issues.height}
        reply["issues"] = [*map(issue, page.iter_rows(named=True))]
        (to / f"search-{at}.json").write_text(json.dumps(reply))
    statuses = [
        {"id": str(id), "name": name, "statusCategory": {"key": "done" if id in CLOSED else "new"}}
        for id, name in enumerate(STATUSES, 1)
    ]
    (to / "status.json").write_text(json.dumps(statuses))
