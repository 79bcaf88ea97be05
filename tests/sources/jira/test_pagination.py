"""Downloads that lack a page of a search, a changelog or a comment list."""

import pytest

import eventlog as el
from tests.helpers import day, steps
from tests.jira_replies import (
    build_log,
    format_day,
    get_column,
    make_bulk_page,
    make_changelog_page,
    make_comment,
    make_issue,
    make_save,
    make_search_page,
    make_transition,
    read_tables,
)


def make_offset_page(start, total, *numbers):
    return make_search_page(*map(make_issue, numbers), startAt=start, total=total)


def make_token_page(number, **members):
    return {"issues": [make_issue(number)], **members}


INCOMPLETE_SEARCHES = {
    "first page": ([make_offset_page(1, 2, 2)], "startAt=0"),
    "middle page": ([make_offset_page(0, 3, 1), make_offset_page(2, 3, 3)], "startAt=1"),
    "last page": ([make_offset_page(0, 3, 1, 2)], "total of 3.*startAt=2"),
    "page saved twice": ([make_offset_page(0, 2, 1)] * 2, "startAt=1"),
    "beside a complete search": (
        [make_offset_page(0, 3, 1), make_offset_page(2, 3, 3), make_offset_page(0, 2, 8, 9)],
        "startAt=1",
    ),
    "keyset": ([make_offset_page(0, 3, 1), make_offset_page(0, 2, 2)], "total of 3"),
    "token": ([make_token_page(1, nextPageToken="a")], "last page is missing"),
    "isLast": ([make_token_page(1, isLast=False), make_offset_page(0, 1, 2)], "last page"),
}
COMPLETE_SEARCHES = {
    "offsets": [make_offset_page(2, 3, 3), make_offset_page(0, 3, 1, 2)],
    "issue added": [make_offset_page(0, 2, 1), make_offset_page(1, 3, 2, 3)],
    "two searches": [make_offset_page(0, 2, 1, 2), make_offset_page(0, 2, 2, 3)],
    "keyset": [make_offset_page(0, 3, 1, 2), make_offset_page(0, 1, 3)],
    "tokens": [
        make_token_page(1, nextPageToken="a"),
        make_token_page(2, nextPageToken="b", isLast=False),
        make_token_page(3, isLast=True),
    ],
}
# Pages in an array are split before they are decoded, and single pages are not.
both_decoders = pytest.mark.parametrize("in_array", [False, True])


@both_decoders
@pytest.mark.parametrize("name", INCOMPLETE_SEARCHES)
def test_missing_search_page_is_an_error(name, in_array):
    pages, message = INCOMPLETE_SEARCHES[name]
    with pytest.raises(el.DataError, match=message):
        read_tables(*([pages] if in_array else pages))


@both_decoders
@pytest.mark.parametrize("name", COMPLETE_SEARCHES)
def test_complete_search_is_read(name, in_array):
    pages = COMPLETE_SEARCHES[name]
    tables = read_tables(*([pages] if in_array else pages))
    assert sorted(get_column(tables["issues"], "id")) == ["SHOP-1", "SHOP-2", "SHOP-3"]
    assert tables["missing_issues"].collect().is_empty()


def test_issues_without_their_page_are_read():
    assert get_column(read_tables(make_offset_page(0, 9, 1)["issues"])["issues"], "id") == [
        "SHOP-1"
    ]


@pytest.mark.parametrize(
    "replies",
    [
        [make_offset_page(0, 3, 1, 2), make_offset_page(2, 3, 2)],
        [make_token_page(1, nextPageToken="a"), make_token_page(3), {"count": 3}],
    ],
)
def test_fewer_issues_than_jira_counted_is_a_finding(replies, caplog):
    assert el.audit(build_log(*replies)).details["missing_issues"].rows() == [(3, 2)]
    assert "counted 3 issues" in caplog.text


START, CLOSE = make_save(9, 2, make_transition(1, 2)), make_save(10, 3, make_transition(2, 5))
CLOSED_ISSUE = make_issue(1, START, CLOSE, status_id=5, updated_day=3)
TRUNCATED_ISSUE = CLOSED_ISSUE | {"changelog": {"total": 2, "histories": [CLOSE]}}
ISSUE_WITHOUT_CHANGELOG = CLOSED_ISSUE | {"changelog": None}
TRUNCATED_COMMENTS = make_issue(1, comments=None, comment={"total": 1, "comments": []})


@pytest.mark.parametrize(
    "replies",
    [
        [TRUNCATED_ISSUE, make_changelog_page("SHOP-1", START, total=2)],
        [TRUNCATED_ISSUE, make_bulk_page(1, START | {"created": int(day(2).timestamp() * 1000)})],
        [TRUNCATED_ISSUE, make_bulk_page(1, START | {"created": int(day(2).timestamp())})],
        [
            ISSUE_WITHOUT_CHANGELOG,
            make_bulk_page(1, CLOSE),
            make_bulk_page(1, START, nextPageToken="a"),
        ],
    ],
)
def test_further_pages_complete_a_changelog(replies):
    events = build_log(*replies).events.select("activity", "timestamp").collect().rows()
    assert events == [("Raise Issue", day(1)), ("Change Status", day(2)), ("Close Issue", day(3))]


def test_further_page_completes_the_comments():
    page = {"startAt": 0, "total": 1, "comments": [make_comment(9, 2)]}
    assert steps(build_log(TRUNCATED_COMMENTS, page)) == ["Raise Issue", "Take Note"]


INCOMPLETE_LISTS = {
    "1 of 2 entries.*/issue/SHOP-1/changelog": [TRUNCATED_ISSUE],
    "0 of 1 entries.*/issue/SHOP-1/comment": [TRUNCATED_COMMENTS],
    "history of 1 issue.*expand=changelog": [ISSUE_WITHOUT_CHANGELOG],
    "history of 1 issue.*SHOP-1": [ISSUE_WITHOUT_CHANGELOG, {"issueChangeLogs": []}],
    "comments of 1 issue.*SHOP-2": [CLOSED_ISSUE, make_issue(2, comments=None)],
    "every saved page has a nextPageToken": [CLOSED_ISSUE, make_bulk_page(1, nextPageToken="a")],
    "no 'self' URL": [CLOSED_ISSUE, {"values": [START]}],
}


@pytest.mark.parametrize("message", INCOMPLETE_LISTS)
def test_incomplete_list_is_an_error_that_names_the_reply(message):
    with pytest.raises(el.DataError, match=rf"Reply \d.*{message}"):
        read_tables(*INCOMPLETE_LISTS[message])


@pytest.mark.parametrize("last_saves", [[], [make_save(11, 3, make_transition(4, 5))]])
def test_bulk_changelog_that_lacks_a_status_change_needs_a_total(last_saves):
    pages = [make_bulk_page(1, START, nextPageToken="a"), make_bulk_page(1, *last_saves)]
    with pytest.raises(el.DataError, match="SHOP-1.*bulkfetch"):
        read_tables(ISSUE_WITHOUT_CHANGELOG, *pages)
    with_total = CLOSED_ISSUE | {"changelog": {"total": 1 + len(last_saves), "histories": []}}
    assert read_tables(with_total, *pages)["journals"].collect().height == 1 + len(last_saves)


def test_bulk_changelog_may_omit_an_issue_that_only_has_comments():
    edited_comment = make_comment(1, 2, updated=format_day(6))
    issue = make_issue(1, comments=[edited_comment], updated_day=6) | {"changelog": None}
    assert steps(build_log(issue, {"issueChangeLogs": []})) == ["Raise Issue", "Take Note"]
