"""A real Dask cluster of two worker processes, on loopback."""

import gc
import os
import signal
import sys
from collections import Counter
from pathlib import Path

import polars as pl
import pytest

import eventlog as el
from benchmarks import tracker
from eventlog import mining, redmine, sap
from tests import loopback_dask
from tests.helpers import FIXTURES, rows

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@pytest.fixture(scope="module")
def client():
    with loopback_dask.cluster() as client:
        yield client


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tracker.generate(tmp_path_factory.mktemp("tracker"), 20_000, shape="sparse")


def test_results_equal_those_of_one_process(client, folder, tmp_path):
    local = redmine.ISSUES.build(redmine.read(folder))
    remote = local.using(client, scratch=tmp_path / "scratch", part_rows=4000)
    remote.save(tmp_path / "log")
    loaded = el.load(tmp_path / "log").using(client, scratch=tmp_path / "scratch")
    assert rows(loaded) == rows(local)
    for measure in (
        lambda log: el.summarize(log, by="project", calendar=el.Calendar("UTC")),
        el.variants,
        el.trend,
        el.backlog,
        el.survival,
        el.drivers,
        lambda log: el.time_in(log.as_of("2020-01-01"), "assignee"),
        lambda log: el.sla(log, "2d", by="priority", pause="Feedback"),
        el.directly_follows,
    ):
        assert rows(measure(remote)) == rows(measure(loaded)) == rows(measure(local))
    assert mining.dfg(remote.filter_containing("Reopen Issue")) == mining.dfg(
        local.filter_containing("Reopen Issue")
    )
    assert str(el.audit(remote)) == str(el.audit(local))
    assert [*(tmp_path / "scratch").iterdir()] == []


def test_sap(client, tmp_path):
    local = sap.PURCHASE_TO_PAY.build(sap.read(FIXTURES / "sap/plain", time_zone="Europe/Berlin"))
    assert rows(local.using(client, scratch=tmp_path, part_rows=200)) == rows(local)


def watched(folder, note):
    """The tables, calling `note` with the ids of the journals that are read."""
    tables = dict(redmine.read(folder))
    seen = pl.col("id").map_batches(lambda ids: note(ids) or ids, pl.Int64, is_elementwise=True)
    return redmine.ISSUES.build(tables | {"journals": tables["journals"].with_columns(seen)})


def test_each_row_is_read_once_and_both_workers_read(client, folder, tmp_path):
    def note(ids):
        with Path(tmp_path, f"{os.getpid()}.txt").open("a") as file:
            file.write(f"{len(ids)}\n")

    el.summarize(
        watched(folder, note).using(client, scratch=tmp_path / "scratch", part_rows=1000)
    ).collect()
    counts = Counter(
        {path.stem: sum(map(int, path.read_text().split())) for path in tmp_path.glob("*.txt")}
    )
    assert (counts.total(), counts[str(os.getpid())], len(+counts)) == (20_000, 0, 2)


@pytest.mark.parametrize("stage", ["dealing", "building"])
def test_a_worker_killed_midway(client, folder, tmp_path, stage):
    driver = os.getpid()

    def die_once(values):
        if os.getpid() != driver and len(values) and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    log = watched(folder, die_once if stage == "dealing" else lambda _: None)
    late = pl.col("case_id").map_batches(
        lambda ids: die_once(ids.filter(ids > 10**9)) or ids, pl.Int64, is_elementwise=True
    )
    log.using(client, scratch=tmp_path / "scratch", part_rows=4000).filter_events(late > 0).save(
        tmp_path / "log"
    )
    assert (tmp_path / "died").exists()
    assert rows(el.load(tmp_path / "log")) == rows(redmine.ISSUES.build(redmine.read(folder)))
    client.wait_for_workers(2, timeout=60)


def test_garbage_collection_is_paused_in_remote_tasks_where_the_profiler_can_deadlock(
    client, folder, tmp_path
):
    log = redmine.ISSUES.build(redmine.read(folder)).using(client, scratch=tmp_path)

    def get_collector_state(frames):
        return frames.cases.select(enabled=gc.isenabled())

    assert rows(log.apply(get_collector_state).unique()) == [(sys.version_info >= (3, 11, 9),)]
    assert all(client.run(gc.isenabled).values())
