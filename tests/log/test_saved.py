import json
import pickle
import resource
import shutil
import signal
import subprocess
import sys

import polars as pl
import pytest

import eventlog as el
from eventlog import redmine
from eventlog.io import store
from eventlog.io.atomic import open_atomic
from tests.helpers import DAMAGES, FIXTURES, day, rows, traces


def test_a_loaded_log_is_the_same_log(lab, tmp_path):
    lab.using(part_rows=1000).save(tmp_path / "log")
    loaded = el.load(tmp_path / "log")
    for view in (
        lambda log: log.events,
        lambda log: log.cases,
        el.throughput,
        el.variants,
        lambda log: el.to_celonis(log, change_date=day(1))[0],
    ):
        assert view(loaded).collect().equals(view(lab).collect())
        assert view(loaded).collect_schema() == view(lab).collect_schema()


def test_a_log_can_be_saved_over_itself_and_old_files_go(lab, tmp_path):
    lab.save(tmp_path)
    first = el.load(tmp_path)
    first.filter_cases(pl.lit(False)).save(tmp_path)
    assert rows(el.load(tmp_path)) == []
    assert rows(first) == rows(lab)
    lab.save(tmp_path)
    assert len([*tmp_path.rglob("*.parquet")]) == 2 * len(store.Snapshot(tmp_path).tables)
    with pytest.raises(el.StoreError, match="saved over"):
        el.summarize(first).collect()


@pytest.mark.parametrize("name", ["thesis.txt", "manifest.json"])
def test_another_folder_is_never_touched(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(el.StoreError, match="left as it is"):
        traces("a").save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_failed_save_keeps_the_last(lab, tmp_path):
    lab.save(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(el.EventLogError):
        lab.filter_events(pl.col("origin_key").cast(pl.Int64) > 0).save(tmp_path)
    assert sorted(tmp_path.rglob("*")) == before
    assert rows(el.load(tmp_path)) == rows(lab)


def test_locks_kinds_versions_and_damage(tmp_path):
    log = traces("a")
    log.save(tmp_path)
    with store.open_writer(tmp_path, "log"), pytest.raises(el.StoreError, match="another process"):
        log.save(tmp_path)
    with pytest.raises(el.StoreError, match="'log' store"):
        redmine.read(tmp_path)
    next(tmp_path.rglob("*.parquet")).unlink()
    with pytest.raises(el.StoreError, match="missing"):
        el.load(tmp_path)
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    for use in (el.load, log.save):
        with pytest.raises(el.StoreError, match=r"version 99.*Upgrade"):
            use(tmp_path)


def test_format_1_still_opens():
    expected = [
        (1, "Raise Issue", day(1), 1),
        (1, "Take Note", day(3), 2),
        (1, "Close Issue", day(3), 2),
        (2, "Raise Issue", day(1), 1),
    ]
    for log in (
        el.load(FIXTURES / "formats/1/log"),
        redmine.ISSUES.build(redmine.read(FIXTURES / "formats/1/redmine")),
    ):
        assert rows(log, "case_id", "activity", "timestamp", "user") == expected
        assert rows(el.throughput(log), "state", "users") == [("done", 2), ("running", None)]


@pytest.mark.parametrize("damage", DAMAGES)
def test_damage_is_an_error_and_a_save_repairs_it(lab, tmp_path, damage):
    lab.save(tmp_path)
    DAMAGES[damage](tmp_path)
    with pytest.raises(el.StoreError, match=r"damaged.*Save the log there again"):
        el.load(tmp_path)
    lab.save(tmp_path)
    assert rows(el.load(tmp_path)) == rows(lab)
    assert len([*tmp_path.rglob("*.parquet")]) == len(store.Snapshot(tmp_path).tables)


def test_a_cut_file_in_a_store_without_checksums(tmp_path):
    DAMAGES["cut file"](shutil.copytree(FIXTURES / "formats/1/log", tmp_path / "log"))
    with pytest.raises(el.StoreError, match="damaged"):
        el.load(tmp_path / "log")


def test_a_full_disk_is_a_store_error(lab, tmp_path):
    traces("a").save(tmp_path)
    limits, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        with pytest.raises(el.StoreError, match="free some space"):
            lab.save(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert rows(el.load(tmp_path)) == rows(traces("a"))


def test_the_next_export_removes_a_killed_ones_draft_and_no_live_one(tmp_path):
    script = f"""import os, eventlog as el
os.fsync = lambda _: os._exit(9)
el.write_xes(el.load({str(FIXTURES / "formats/1/log")!r}), "a.xes")"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    assert len([*tmp_path.iterdir()]) == 1
    with open_atomic(tmp_path / "a.xes") as live:
        el.write_xes(traces("a"), tmp_path / "a.xes")
        assert {*tmp_path.iterdir()} == {live, tmp_path / "a.xes"}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_collected_log_outlives_its_files(lab_tables, tmp_path, suffix):
    (folder := tmp_path / "tables").mkdir()
    for name, frame in lab_tables.items():
        getattr(frame, f"sink_{suffix}")(folder / f"{name}.{suffix}")
    log = redmine.ISSUES.build(redmine.read(folder)).collect()
    shutil.rmtree(folder)
    el.write_report(log, tmp_path / "a.html")
    assert "387 cases and 3,067 events" in (tmp_path / "a.html").read_text()
    assert rows(el.summarize(pickle.loads(pickle.dumps(log))), "done") == [(283,)]


def test_plan_has_joins_rules_and_sort(lab):
    plan = lab.plan().explain()
    assert ("JOIN" in plan, "when(" in plan, "SORT" in plan) == (True, True, True)
