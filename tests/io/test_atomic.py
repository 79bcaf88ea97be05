import os
import stat
import tempfile

import polars as pl
import pytest
import xlsxwriter

import eventlog as el
from eventlog.io.atomic import open_atomic

FRAME = pl.DataFrame({"id": [1], "step": "Open", "at": "2024-01-01T00:00Z"})


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="The platform has no FIFOs")
@pytest.mark.parametrize(
    ("write", "name", "expected_prefix"),
    [
        (el.write_csv, "log.csv", b"\xef\xbb\xbfcase_id"),
        (el.write_excel, "log.xlsx", b"PK"),
        (el.write_xes, "log.xes", b"<?xml"),
    ],
)
def test_fifo_receives_the_content(tmp_path, write, name, expected_prefix):
    os.mkfifo(path := tmp_path / name)
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(el.from_frame(FRAME, case="id", activity="step", timestamp="at"), path)
        assert reader.read().startswith(expected_prefix)
    assert stat.S_ISFIFO(path.stat().st_mode)


def test_directory_is_not_a_target(tmp_path):
    with pytest.raises(el.DeclarationError, match="is a directory"):
        el.write_csv(FRAME, tmp_path)


def test_error_leaves_the_previous_file_only(tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    with pytest.raises(ZeroDivisionError), open_atomic(path) as temporary_path:
        temporary_path.write_text("new")
        raise ZeroDivisionError
    assert ([*tmp_path.iterdir()], path.read_text()) == ([path], "old")


def test_workbook_write_error_leaves_no_files(tmp_path, monkeypatch):
    def raise_disk_full(*arguments):
        raise OSError("No space left on device")

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(xlsxwriter.Workbook, "_store_workbook", raise_disk_full)
    with pytest.raises(OSError, match="No space left"):
        el.write_excel(FRAME, tmp_path / "a.xlsx")
    assert [*tmp_path.iterdir()] == []
