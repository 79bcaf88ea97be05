"""Who is a user, and who is an issue's author."""

import eventlog as el
from tests.helpers import rows
from tests.jira_replies import (
    API_URL,
    build_log,
    get_column,
    make_account,
    make_issue,
    make_item,
    make_save,
    make_transition,
)

APP = make_account(4, "app")


def test_user_is_the_account_id_unless_the_account_is_an_app_or_unknown():
    authors = [
        APP,
        {"accountId": "", "self": f"{API_URL}/user?accountId=7%3Ax"},
        {"key": "JIRAUSER1", "name": "anna"},
        {"accountId": "unknown"},
        {"self": f"{API_URL}/user?accountId=unknown"},
    ]
    saves = [
        make_save(number, number, make_item("timespent", None, 60), author=author)
        for number, author in enumerate(authors, 2)
    ]
    housekeeping = [make_item("Rank", None, "", fieldtype="custom"), make_item("Workflow", 1, 2)]
    log = build_log(make_issue(1, make_save(1, 1.5, *housekeeping), *saves))
    assert get_column(log.events, "user") == ["u1", None, "7:x", "JIRAUSER1", None, None]


def test_assignee_agrees_with_its_history():
    log = build_log(
        make_issue(1, make_save(1, 2, make_item("assignee", None, "u4")), assignee=APP),
        make_issue(
            2, make_save(2, 2, make_item("assignee", "u7", "unknown")), assignee={"key": "unknown"}
        ),
    )
    assert get_column(log.history("assignee"), "value") == [None, "u4", "u7", None]


def test_author_is_the_reporter_and_the_creator_raises_the_issue():
    log = build_log(
        {"key": "SHOP-1", "fields": {"summary": "A partial copy"}},
        make_issue(1, reporter=make_account(5), resolution={"name": "Duplicate"}),
        make_issue(2, reporter=make_account(5), creator=APP),
        make_issue(3, reporter=APP),
        attributes=["creator", "reporter", "resolution"],
    )
    assert rows(log.cases, "author", "creator", "reporter", "resolution") == [
        ("u5", "u1", "u5", "Duplicate"),
        ("u5", None, "u5", None),
        ("u1", "u1", None, None),
    ]
    assert get_column(log.events, "user") == ["u1", "u5", "u1"]


def test_names_and_free_text_enter_the_log_only_on_request():
    items = [
        make_item("assignee", "u3", "u2", "Person 3", "Person 2"),
        make_item("summary", None, None, "Secret", "A subject"),
        make_transition(1, 2),
    ]
    issue = make_issue(1, make_save(1, 2, *items), status_id=2, assignee=make_account(2))
    exported = el.to_flat(build_log(issue)).collect().write_json()
    assert [text for text in ("Person", "Secret", "A subject") if text in exported] == []
    log = build_log(issue, names=True, attributes=["subject", "url", "creator"])
    assert rows(log.cases, "assignee", "creator", "subject", "url") == [
        ("Person 2", "Person 1", "A subject", "https://jira.example/browse/SHOP-1")
    ]
    assert get_column(log.history("assignee"), "value") == ["Person 3", "Person 2"]
    assert "Person" not in el.to_flat(el.pseudonymize(log, key="k")).collect().write_json()
