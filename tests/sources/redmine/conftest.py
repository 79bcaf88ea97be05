import pytest

from eventlog import redmine
from eventlog.sources.redmine.client import HttpClient
from tests.fake_redmine import KEY, serving
from tests.sources.redmine.sync_helpers import make_issues


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each wait that the client requested. None of them takes any time."""
    seconds = []
    monkeypatch.setattr(HttpClient, "wait", lambda _, duration: seconds.append(duration))
    return seconds


@pytest.fixture
def server(waits):
    """A fake Redmine with the issues 1 to 13, in pages of 3."""
    with serving(make_issues(13)) as server:
        server.max_page_size = 3
        yield server


@pytest.fixture
def sync(server, tmp_path):
    """A function that syncs `server` into `tmp_path`, after clearing its request log."""

    def run_sync(**options):
        server.requests.clear()
        return redmine.sync(options.pop("url", server.url), tmp_path, **{"api_key": KEY} | options)

    return run_sync
