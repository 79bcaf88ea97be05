"""The layouts in which replies are saved, and invalid replies."""

import json
from types import SimpleNamespace

import pytest

import eventlog as el
from eventlog import jira
from tests.helpers import steps
from tests.jira_replies import (
    STATUS_LIST,
    build_log,
    format_day,
    get_column,
    make_changelog_page,
    make_comment,
    make_issue,
    make_save,
    make_search_page,
    make_transition,
    read_tables,
)

SAVES = [make_save(9, 2, make_transition(1, 2)), make_save(10, 2, make_transition(2, 5))]
ISSUE = make_issue(1, *SAVES, status_id=5, comments=[make_comment(9, 1.5)])
PAGE = make_search_page(ISSUE)
EXPECTED_ACTIVITIES = ["Raise Issue", "Take Note", "Change Status", "Close Issue"]

LAYOUTS = {
    "page": json.dumps(PAGE),
    "indented page": json.dumps(PAGE, sort_keys=True, indent=2),
    "Cloud page": json.dumps({"issues": [ISSUE], "isLast": True}),
    "bulk issues": json.dumps({"issues": [ISSUE], "issueErrors": []}),
    "array of pages": json.dumps([PAGE, PAGE]),
    "array of issues": json.dumps([ISSUE]),
    "lines": json.dumps(ISSUE) + "\r\n" + json.dumps(ISSUE, sort_keys=True),
    "unrelated JSON": json.dumps([ISSUE, {"issues": "none", "values": [1], "comments": 3}, 7]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_events(tmp_path, layout):
    (tmp_path / "page 1").write_text(LAYOUTS[layout])
    (tmp_path / "statuses.json").write_text(json.dumps(STATUS_LIST))
    assert steps(jira.ISSUES.build(jira.read(tmp_path))) == EXPECTED_ACTIVITIES


def test_client_library_objects_are_read():
    assert steps(build_log([SimpleNamespace(raw=ISSUE)])) == EXPECTED_ACTIVITIES


@pytest.mark.parametrize("separator", ["", "\n", " \r\n"])
def test_every_page_of_a_file_is_read(tmp_path, separator):
    def format_page(*numbers):
        return json.dumps({"startAt": 0, "issues": [*map(make_issue, numbers)]})

    (tmp_path / "a.json").write_text(format_page(1, 2) + separator + format_page(3))
    (tmp_path / "b.json").write_text(format_page())
    (tmp_path / "c.json").write_text(format_page(4))
    assert read_tables(tmp_path)["issues"].collect().height == 4
    (tmp_path / "d.json").write_text(format_page(5) + separator + format_page(6)[:-9])
    with pytest.raises(el.DataError, match="d.json: not valid JSON"):
        read_tables(tmp_path)


def test_lone_surrogate_becomes_a_question_mark(tmp_path):
    issue = make_issue(1, summary="cut \ud83d, whole \U0001f600 \\ud83d")
    (tmp_path / "a.json").write_text(json.dumps({"issues": [issue]}))
    (tmp_path / "b.json").write_text(json.dumps({"issues": [make_issue(2)]}))
    for source in ([issue, make_issue(2)], tmp_path):
        subjects = get_column(build_log(source, attributes=["subject"]).cases, "subject")
        assert subjects == ["cut ?, whole \U0001f600 \\ud83d", "A subject"]


INVALID_FILES = {
    "lacks the field 'status'": json.dumps(ISSUE).replace('"status": {', '"x": {'),
    "truncated": json.dumps(ISSUE)[:-20],
    "empty": "",
    "no time zone": json.dumps(ISSUE).replace("+0000", ""),
    "expected an issue with 'key'": json.dumps({"data": ISSUE}),
    "not a valid Jira reply": json.dumps(make_issue(1, labels={"a": 1})),
    "Not found": '{"errorMessages": ["Not found"]}',
    "Bad JQL": json.dumps([PAGE, {"errors": {"jql": "Bad JQL"}, "errorMessages": []}]),
    "Unauthorized": '{"code": 401, "message": "Unauthorized"}',
    "issueErrors.*Timeout": json.dumps(PAGE | {"issueErrors": [{"errorMessage": "Timeout"}]}),
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_error_names_the_file_and_the_cause(tmp_path, message):
    (tmp_path / "saved.json").write_text(INVALID_FILES[message])
    with pytest.raises(el.DataError, match=f"saved.json.*{message}"):
        read_tables(tmp_path)


@pytest.mark.parametrize("has_url", [True, False])
def test_moved_issue_has_its_newest_key(has_url):
    older = ISSUE if has_url else ISSUE | {"self": None}
    newer = older | {"key": "DESK-7", "fields": ISSUE["fields"] | {"updated": format_day(9)}}
    assert get_column(build_log(newer, older).events, "case_id") == ["DESK-7"] * 4


def test_ids_may_repeat_between_sites_but_keys_may_not():
    other_site = ISSUE | {"self": "https://other.example/rest/api/2/issue/10001", "key": "DESK-1"}
    assert steps(build_log(ISSUE, other_site)) == EXPECTED_ACTIVITIES * 2
    with pytest.raises(el.DataError, match="several issues have the id 10001"):
        read_tables(ISSUE, other_site, make_changelog_page("10001", *SAVES))
    with pytest.raises(el.DataError, match="SHOP-1 has the id 7.*10001.*el.merge"):
        read_tables(ISSUE, other_site | {"key": "SHOP-1", "id": "7"})
