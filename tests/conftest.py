import gzip
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from eventlog import redmine
from tests.helpers import FIXTURES

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=30,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where everything is installed, a skipped test is a failure."""
    report = yield
    if report.skipped and os.environ.get("EVENTLOG_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def no_ambient_keys(monkeypatch):
    monkeypatch.delenv("REDMINE_API_KEY", raising=False)
    monkeypatch.delenv("EVENTLOG_PSEUDONYM_KEY", raising=False)


@pytest.fixture(scope="session")
def corpus():
    if "EVENTLOG_CORPUS" not in os.environ:
        pytest.skip("EVENTLOG_CORPUS does not name a folder of public test data")
    return Path(os.environ["EVENTLOG_CORPUS"])


@pytest.fixture(scope="session")
def lab_tables():
    return redmine.read(FIXTURES / "redmine")


@pytest.fixture(scope="session")
def lab(lab_tables):
    return redmine.ISSUES.build(lab_tables)


@pytest.fixture(scope="session")
def lab_sqlite(tmp_path_factory):
    path = tmp_path_factory.mktemp("lab") / "redmine.sqlite3"
    path.write_bytes(gzip.decompress((FIXTURES / "lab/before/redmine.sqlite3.gz").read_bytes()))
    return path


@pytest.fixture(scope="session")
def etlegacy(corpus):
    closed = ["Fixed", "Invalid", "Can't reproduce"]
    return redmine.read(corpus / "redmine/etlegacy/issues.jsonl", closed_statuses=closed)
