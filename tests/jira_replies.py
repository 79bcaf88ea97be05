"""Builders of small Jira replies. Times are day numbers, as in `tests.helpers.day`."""

from eventlog import jira
from tests.helpers import day

API_URL = "https://jira.example/rest/api/2"
STATUS_LIST = [
    {"id": str(id_), "name": name, "statusCategory": {"key": category}}
    for id_, name, category in [
        (1, "New", "new"),
        (2, "In Progress", "indeterminate"),
        (4, "Feedback", "indeterminate"),
        (5, "Closed", "done"),
        (6, "Rejected", "done"),
    ]
]
STATUS_NAMES = {int(status["id"]): status["name"] for status in STATUS_LIST}


def format_day(day_number):
    return f"{day(day_number):%Y-%m-%dT%H:%M:%S}.000+0000"


def make_account(number, account_type="atlassian"):
    return {
        "accountId": f"u{number}",
        "displayName": f"Person {number}",
        "accountType": account_type,
    }


def make_item(field, old_id, new_id, old_text=None, new_text=None, **members):
    old_id, new_id = (None if id_ is None else str(id_) for id_ in (old_id, new_id))
    return {
        "field": field,
        "fieldtype": "jira",
        "from": old_id,
        "fromString": old_text or old_id,
        "to": new_id,
        "toString": new_text or new_id,
        **members,
    }


def make_custom_item(name, *values, field_id="customfield_1"):
    return make_item(name, *values, fieldtype="custom", fieldId=field_id)


def make_transition(old_id, new_id):
    return make_item("status", old_id, new_id, STATUS_NAMES.get(old_id), STATUS_NAMES.get(new_id))


def make_save(save_id, day_number, *items, author=None):
    return {
        "id": str(save_id),
        "author": author or make_account(2),
        "created": format_day(day_number),
        "items": list(items),
    }


def make_comment(comment_id, day_number, author=None, **members):
    """Return a comment on the issue SHOP-1."""
    return {
        "self": f"{API_URL}/issue/10001/comment/{comment_id}",
        "id": str(comment_id),
        "author": author or make_account(2),
        "created": format_day(day_number),
        **members,
    }


def make_issue(number, *saves, status_id=1, comments=(), updated_day=1, **fields):
    """Return an issue that was created on day 1. `comments=None` omits the field."""
    if comments is not None:
        fields["comment"] = {"total": len(comments), "comments": list(comments)}
    return {
        "expand": "operations,changelog",
        "id": str(10_000 + number),
        "self": f"{API_URL}/issue/{10_000 + number}",
        "key": f"SHOP-{number}",
        "changelog": {"total": len(saves), "histories": list(saves)},
        "fields": {
            "summary": "A subject",
            "created": format_day(1),
            "updated": format_day(updated_day),
            "creator": make_account(1),
            "status": {"id": str(status_id), "name": STATUS_NAMES.get(status_id)},
            **fields,
        },
    }


def make_search_page(*issues, **members):
    page = {"expand": "schema,names", "startAt": 0, "total": len(issues)}
    return page | members | {"issues": list(issues)}


def make_changelog_page(issue_key, *saves, total=None):
    url = f"{API_URL}/issue/{issue_key}/changelog?startAt=0"
    return {"self": url, "total": total or len(saves), "values": list(saves)}


def make_bulk_page(number, *saves, **members):
    changelog = {"issueId": str(10_000 + number), "changeHistories": list(saves)}
    return {"issueChangeLogs": [changelog], **members}


def read_tables(*replies, **options):
    return jira.read([*replies, STATUS_LIST], **options)


def build_log(*replies, **options):
    return jira.ISSUES.build(read_tables(*replies, **options))


def get_column(frame, name):
    return frame.select(name).collect().to_series().to_list()
