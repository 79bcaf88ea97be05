"""The synced store: privacy, identity, interruption and corruption."""

import json
import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from functools import partial

import pytest

import eventlog as el
from eventlog import redmine
from tests.fake_redmine import KEY, OTHER_KEY, serving
from tests.helpers import DAMAGES, issue, issue_log, journal, rows
from tests.sources.redmine.sync_helpers import list_events, list_expected_events, make_fault


def start_sync_process(server, directory, **options):
    arguments = [sys.executable, "-m", "eventlog.cli", "sync", server.url, str(directory)]
    return subprocess.Popen(
        arguments, env=os.environ | {"REDMINE_API_KEY": KEY}, stdout=subprocess.DEVNULL, **options
    )


def test_sync_resumes_after_persistent_error(server, sync, tmp_path):
    server.fault = make_fault("issues/10.json", (500, {}, b""), count=99)
    with pytest.raises(el.SyncError, match="failed after 3 attempts, the last with HTTP 500"):
        sync(retries=2)
    with pytest.raises(el.StoreError, match="no write has completed"):
        redmine.read(tmp_path)
    server.fault = lambda *_: None
    assert list_events(sync()) == list_expected_events(server)
    assert min(server.list_fetched_ids()) == 10


def test_resume_ignores_a_truncated_last_record(server, sync, tmp_path):
    server.fault = make_fault("issues/3.json", (500, {}, b""))
    with pytest.raises(el.SyncError):
        sync(retries=0, workers=1)
    checkpoint = tmp_path / "pending.jsonl"
    header, first_record, second_record, *_ = checkpoint.read_bytes().splitlines(keepends=True)
    checkpoint.write_bytes(header + first_record + second_record[:-5])
    assert list_events(sync()) == list_expected_events(server)
    assert sorted(server.list_fetched_ids()) == [*range(2, 14)]


def test_store_is_private_and_has_no_secret(server, sync, tmp_path, monkeypatch):
    monkeypatch.setenv("REDMINE_API_KEY", KEY)
    sync(api_key=None)
    server.issues[1]["subject"] = "changed"
    server.issues[2]["subject"] = "changed"
    server.fault = make_fault("issues/2.json", (500, {}, b""))
    with pytest.raises(el.SyncError):
        sync(retries=0)
    assert [path for path in [tmp_path, *tmp_path.rglob("*")] if path.stat().st_mode & 0o077] == []
    content = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert not [
        secret
        for secret in (KEY, "planio-token", "users/current", "Person")
        if secret.encode() in content
    ]
    with closing(sqlite3.connect(next(tmp_path.rglob("*.sqlite")))) as cache:
        assert {
            json.loads(value)["status_code"]
            for (value,) in cache.execute("SELECT value FROM responses")
        } == {200}


def test_other_server_user_or_filter_is_rejected(server, sync, tmp_path):
    previous_events = list_events(sync())
    with serving([]) as other:
        for options, setting in [
            ({"url": other.url}, "server"),
            ({"api_key": OTHER_KEY}, "user"),
            ({"api_key": None}, "user"),
            ({"projects": 1}, "projects"),
            ({"trackers": 1}, "trackers"),
        ]:
            with pytest.raises(el.StoreError, match=f"loaded with {setting}"):
                sync(**options)
    assert list_events(redmine.read(tmp_path)) == previous_events


def test_lazy_log_never_mixes_commits(server, sync):
    earlier, previous_events = redmine.ISSUES.build(sync()), list_expected_events(server)
    server.issues = {1: issue(1, subject="new")}
    sync()
    assert rows(earlier) == previous_events
    sync()
    with pytest.raises(el.EventLogError, match="again"):
        rows(earlier)


@pytest.mark.parametrize("stage", ["listing", "fetching", "writing", "committing"])
def test_killed_sync_leaves_a_commit_and_resumes(server, sync, tmp_path, stage):
    previous_events = list_events(sync())
    for changed_issue in server.issues.values():
        changed_issue["journals"].append(journal(1000 + changed_issue["id"], 3, notes="more"))
        changed_issue["updated_on"] = "2024-02-01T00:00:00Z"
    server.requests.clear()
    file_count = len([*tmp_path.rglob("*.parquet")])
    # A commit writes 8 temporary files, and then 5 tables and 2 look-ups.
    has_reached_stage = {
        "listing": lambda: any(path == "issues.json" for path, *_ in server.requests),
        "fetching": lambda: len(server.list_fetched_ids()) >= 8,
        "writing": lambda: len([*tmp_path.rglob("*.parquet")]) >= file_count + 5,
        "committing": lambda: len([*tmp_path.rglob("*.parquet")]) >= file_count + 15,
    }[stage]
    with start_sync_process(server, tmp_path) as process:
        while process.poll() is None and not has_reached_stage():
            time.sleep(0.001)
        process.kill()
    fetched_ids = {*server.list_fetched_ids()}
    assert list_events(redmine.read(tmp_path)) in (previous_events, list_expected_events(server))
    assert list_events(sync()) == list_expected_events(server)
    assert len(fetched_ids & {*server.list_fetched_ids()}) <= 4


@pytest.mark.parametrize("max_file_size", [300, 5_000])
def test_full_disk_keeps_previous_commit(server, sync, tmp_path, max_file_size):
    previous_events = list_events(sync())
    server.issues[1] = issue(1, subject=random.Random(1).randbytes(1500).hex())

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size))

    with start_sync_process(
        server, tmp_path, preexec_fn=limit_file_size, stderr=subprocess.PIPE, text=True
    ) as process:
        message = process.stderr.read()
    assert (process.returncode, message.count("\n")) == (1, 1), message
    assert list_events(redmine.read(tmp_path)) == previous_events
    assert list_events(sync()) == list_expected_events(server)


@pytest.mark.parametrize("path", ["issues.json", "issues/7.json"])
@pytest.mark.parametrize("is_stalled", [True, False])
def test_sigint_ends_a_wait(server, tmp_path, path, is_stalled):
    has_arrived, is_finished = threading.Event(), threading.Event()

    def block_request(requested_path, _):
        if requested_path == path:
            has_arrived.set()
            return (
                is_finished.wait(60) and None if is_stalled else (429, {"Retry-After": "200"}, b"")
            )

    server.fault = block_request
    enable_sigint = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    with start_sync_process(server, tmp_path, preexec_fn=enable_sigint) as process:
        try:
            assert has_arrived.wait(30)
            # Let the client receive the response and start its wait.
            time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            assert process.wait(10) == 130
        finally:
            is_finished.set()
            process.kill()


@pytest.mark.parametrize("damage", DAMAGES)
def test_full_sync_repairs_corrupt_store(server, sync, tmp_path, damage):
    sync()
    DAMAGES[damage](tmp_path)
    for call in (sync, lambda: redmine.read(tmp_path)):
        with pytest.raises(el.StoreError, match=r"damaged.*mode='full'"):
            call()
    with pytest.raises(el.StoreError, match="holds a 'redmine' store"):
        issue_log(issue(1)).save(tmp_path)
    assert list_events(sync(mode="full")) == list_expected_events(server)
