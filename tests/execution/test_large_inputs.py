"""Partitions in memory and on disk give the rows of the lazy plan."""

import polars as pl
import pytest

import eventlog as el
from benchmarks import tracker
from eventlog import redmine
from eventlog._execution import shuffle
from tests.helpers import build_lazy_frames

NARROW = ["case_id", "activity", "timestamp", "user", "changed_attr", "changed_to"]


@pytest.fixture(scope="module", params=["backdated", "shuffled", "sparse"])
def log(request, tmp_path_factory):
    """With rows that repeat, lack their time or their journal, and closings that none records."""
    folder = tracker.generate(tmp_path_factory.mktemp("tables"), 6_000, shape=request.param)

    def spoil(name, change):
        path = folder / f"{name}.parquet"
        change(pl.read_parquet(path)).write_parquet(path, row_group_size=700)

    row = pl.int_range(pl.len())
    spoil("issues", lambda t: t.with_columns(pl.col("closed_on") + pl.duration(hours=1)))
    spoil(
        "journals",
        lambda t: t.filter(row % 97 > 0).with_columns(pl.when(row % 89 > 0).then("created_on")),
    )
    spoil("journal_details", lambda t: pl.concat([t, t.head(40)]))
    return redmine.ISSUES.build(redmine.read(folder, time_zone="UTC"))


@pytest.fixture
def spilled(monkeypatch):
    """The directories to which partitions were written."""
    directories, write_partitions = [], shuffle._write_partitions

    def record(builders, directory, table):
        directories.append(directory)
        return write_partitions(builders, directory, table)

    monkeypatch.setattr(shuffle, "_write_partitions", record)
    return directories


@pytest.mark.parametrize("memory", [10**9, 10**4])
def test_events_and_histories_equal_lazy_plan(log, spilled, memory):
    partitioned, expected = log.using(part_rows=4_000, memory=memory), build_lazy_frames(log)
    assert (
        partitioned.events.select(NARROW).collect().equals(expected.events.select(NARROW).collect())
    )
    for attribute in ("status", "is_closed", "assignee", "milestone"):
        assert (
            partitioned.history(attribute).collect().equals(expected.history(attribute).collect())
        )
    assert el.trend(partitioned).collect().equals(el.trend(log.collect()).collect())
    assert bool(spilled) == (memory == 10**4)


def test_rows_are_spilled_once_they_exceed_their_estimate(log, spilled, monkeypatch):
    monkeypatch.setattr(shuffle, "MIN_BYTES_PER_ROW", 0)
    assert log.using(part_rows=4_000, memory=400_000).events.collect().equals(log.plan().collect())
    assert spilled


def test_the_audit_is_the_same_in_ranges(log):
    whole, parted = el.audit(log), el.audit(log.using(part_rows=1_000))
    assert whole.ledger["repeated"].sum() > 0
    assert parted.ledger.equals(whole.ledger)
    assert parted.findings.equals(whole.findings)
