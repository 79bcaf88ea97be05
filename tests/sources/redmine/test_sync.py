"""Which issues `redmine.sync` lists and fetches, in each mode."""

from collections import Counter

import pytest

import eventlog as el
from eventlog import redmine
from tests.helpers import issue, journal
from tests.sources.redmine.sync_helpers import list_events, list_expected_events, make_fault


def test_first_sync_fetches_all_issues_and_second_none(server, sync, tmp_path):
    tables = sync()
    assert (
        list_events(tables) == list_events(redmine.read(tmp_path)) == list_expected_events(server)
    )
    assert (tables.changes.added, sorted(server.list_fetched_ids())) == (
        tuple(range(1, 14)),
        [*range(1, 14)],
    )
    assert (sync().changes, server.list_fetched_ids()) == (redmine.Changes(), [])
    assert {
        headers.get("If-None-Match", "")[:2]
        for path, _, headers in server.requests
        if path == "trackers.json"
    } == {"W/"}


def test_empty_tracker(server, sync):
    server.issues.clear()
    assert list_events(sync()) == list_events(sync(mode="quick")) == []


@pytest.mark.parametrize(
    "option", [{"workers": 17}, {"timeout": 0}, {"retries": -1}, {"overlap": 2}, {"mode": "all"}]
)
def test_invalid_option_is_named_before_any_request(server, sync, option):
    with pytest.raises(el.DeclarationError, match=next(iter(option))):
        sync(**option)
    assert server.requests == []


@pytest.mark.parametrize("parameter", ["issue_id", "sort"])
def test_server_that_ignores_pagination_is_rejected(server, sync, parameter):
    server.ignored_parameters = {parameter}
    with pytest.raises(el.SyncError, match="ignores paging"):
        sync()


def test_redmine_3_3_0_is_rejected_and_not_read_as_empty(server, sync):
    server.parses_id_filter_as_list = True
    with pytest.raises(el.SyncError, match="ignores paging"):
        sync()


def test_filters_are_on_every_page(server, sync):
    assert len(sync(projects="shop", trackers="feature").changes.added) == 7
    queries = [query for path, query, _ in server.requests if path == "issues.json"]
    assert [
        (query["project_id"], query["subproject_id"], query["tracker_id"]) for query in queries
    ] == [("shop", "*", "2")] * 3


def test_edits_during_pagination_lose_no_issue(server, sync):
    def edit_issues(path, query):
        if query.get("issue_id") == ">=7":
            del server.issues[1], server.issues[8]
            server.issues[500] = issue(500)
            server.issues[12] = issue(12, updated_on="2025-01-01T00:00:00Z")

    server.fault = edit_issues
    assert {*sync().changes.added} - {1} == {*server.issues}
    assert max(Counter(server.list_fetched_ids()).values()) == 1
    server.fault = lambda *_: None
    assert list_events(sync()) == list_expected_events(server)


@pytest.mark.parametrize("status", [403, 404])
def test_unreadable_issue_is_skipped_and_retried_by_next_sync(server, sync, status):
    server.fault = make_fault("issues/7.json", (status, {}, b""))
    changes = sync().changes
    assert (changes.skipped, len(changes.added)) == ((7,), 12)
    assert sync().changes == redmine.Changes(added=(7,))


def test_quick_mode_retries_skipped_issue(server, sync):
    server.issues[9]["updated_on"] = "2025-01-01T00:00:00Z"
    server.fault = make_fault("issues/7.json", (403, {}, b""))
    sync()
    assert sync(mode="quick").changes == redmine.Changes(added=(7,))


def test_quick_mode_detects_update_within_watermark_second(server, sync):
    server.issues[9]["updated_on"] = "2024-06-01T12:00:00Z"
    sync()
    server.issues[9]["journals"].append(journal(900, "2024-06-01T12:00:00Z", notes="again"))
    tables = sync(mode="quick")
    assert (tables.changes, server.list_fetched_ids()) == (redmine.Changes(changed=(9,)), [9])
    assert [query["updated_on"] for path, query, _ in server.requests if path == "issues.json"] == [
        ">=2024-06-01T10:00:00Z"
    ]
    assert list_events(tables) == list_expected_events(server)


@pytest.mark.parametrize(("seconds", "expected_wait_count"), [("00", 1), ("05", 0)])
def test_fetch_is_delayed_within_second_of_update(
    server, sync, waits, seconds, expected_wait_count
):
    server.issues = {1: issue(1, updated_on="2024-06-01T12:00:00Z")}
    server.date = f"Sat, 01 Jun 2024 12:00:{seconds} GMT"
    sync()
    assert len(waits) == expected_wait_count
    assert all(0 < wait <= 1 for wait in waits)


def test_denied_lookup_and_corrupt_cache_do_not_change_events(server, sync, tmp_path):
    sync()
    next(tmp_path.rglob("*.sqlite")).write_bytes(b"damaged" * 999)
    server.fault = make_fault("issue_statuses.json", (403, {}, b""))
    assert list_events(sync()) == list_expected_events(server)


def test_key_revoked_during_sync_deletes_no_issue(server, sync, tmp_path):
    previous_events = list_events(sync())

    def revoke_key(path, _):
        if path == "issues.json":
            server.users.clear()
            server.issues.clear()

    server.fault = revoke_key
    with pytest.raises(el.SyncError, match="not accepted"):
        sync()
    assert list_events(redmine.read(tmp_path)) == previous_events


def test_store_keeps_closed_statuses(sync, tmp_path):
    def count_done(tables):
        return el.summarize(redmine.ISSUES.build(tables)).collect()["done"].item()

    assert (
        count_done(sync(closed_statuses=["In Progress"]))
        == count_done(redmine.read(tmp_path))
        == 10
    )
    with pytest.raises(el.DeclarationError, match="Unknown status"):
        sync(closed_statuses=["Nope"])
    assert count_done(sync()) == 10
    assert count_done(redmine.read(tmp_path, closed_statuses=[5])) == 3
