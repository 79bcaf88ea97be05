"""Detecting and reading each type of source."""

import pytest
import xlsxwriter

import eventlog as el
from tests.helpers import FIXTURES
from tests.sources.xes.documents import format_event


def test_flat_log_columns_and_end(run_cli, read_records, tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "c,a,t,Region\n1,Open,2024-01-01,N\n1,Close,2024-01-09,N\n2,Open,2024-01-02,S\n"
    )
    source = [path, "--columns", "c,a,t", "--time-zone", "UTC", "--end", "Close"]
    records = read_records("summary", *source, "--by", "region")
    assert [(row["region"], row["done"], row["running"]) for row in records] == [
        ("N", 1, 0),
        ("S", 0, 1),
    ]
    assert [
        row["cases"] for row in read_records("backlog", *source, "--where", "Region = 'N'")
    ] == [
        1,
        0,
    ]
    path.write_text(path.read_text() + "2,Note,2024-01-03,N\n")
    assert "several values in the case '2'" in run_cli("summary", *source, "--by", "Region")[2]
    assert "Did you mean 'Close'" in run_cli("summary", *source[:-1], "Clos")[2]


def test_jira_xes_and_snapshots_are_detected(read_records, lab, tmp_path):
    el.write_xes(lab, tmp_path / "a.xes.gz")
    snapshots = [
        FIXTURES / "snapshots.csv",
        "--snapshots",
        "number,updated_at,state",
        "--closed",
        "Closed",
        "--time-zone",
        "UTC",
    ]
    for source, done in (
        ([FIXTURES / "jira"], 2),
        ([tmp_path / "a.xes.gz"], 283),
        ([*snapshots, "--by", "group"], 1),
    ):
        assert sum(row["done"] for row in read_records("summary", *source)) == done


@pytest.mark.parametrize(
    "options", [["--columns", "c,a,t"], ["--snapshots", "c,t,a", "--closed", "Close"]]
)
def test_workbook_sheet_and_timestamp_format(read_records, tmp_path, options):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as workbook:
        for name, end in [("Old", "24|09|01"), ("New", "24|03|01")]:
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(
                [("C", "A", "T"), (1, "Open", "24|01|01"), (1, "Close", end)]
            ):
                sheet.write_row(index, 0, row)
    formats = ["--sheet", "New", "--timestamp-format", "%y|%d|%m", "--time-zone", "UTC"]
    assert read_records("summary", path, *options, *formats)[0]["median_hours"] == 48


@pytest.mark.parametrize(
    "options", [["--columns", "c,a,t"], ["--snapshots", "c,t,a", "--closed", "Close"]]
)
def test_sequence_resolves_the_repeated_hour(read_records, tmp_path, options):
    (path := tmp_path / "a.csv").write_text(
        "c,a,t,n\n1,Close,2024-10-27 02:10,10\n1,Open,2024-10-27 02:40,9\n"
    )
    [summary] = read_records(
        "summary", path, *options, "--sequence", "n", "--time-zone", "Europe/Berlin"
    )
    assert summary["median_hours"] == 0.5


def test_end_timestamp_column(read_records, tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "c,a,t,Until\n1,Call,2024-01-01 09:00,2024-01-01 12:00\n"
    )
    options = ["--columns", "c,a,t", "--end-timestamp", "until", "--time-zone", "UTC"]
    assert read_records("summary", path, *options)[0]["median_hours"] == 3


@pytest.mark.parametrize(
    ("lifecycle", "event_count", "hours"), [("pair", 1, 24), ("complete", 1, 0), ("keep", 2, 24)]
)
def test_lifecycle(read_records, tmp_path, lifecycle, event_count, hours):
    steps = {1: "start", 2: "complete"}
    events = "".join(
        format_event("a", n, {"lifecycle:transition": step}) for n, step in steps.items()
    )
    (tmp_path / "a.xml").write_text(f"<log><trace>{events}</trace></log>")
    lines = "".join(f"1,a,2024-01-0{n}T00:00Z,{step},7\n" for n, step in steps.items())
    (tmp_path / "a.csv").write_text(f"c,a,t,type,n\n{lines}")
    flat = [tmp_path / "a.csv", "--columns", "c,a,t", "--transition", "type", "--instance", "n"]
    for source in ([tmp_path / "a.xml"], flat):
        arguments = [*source, "--lifecycle", lifecycle]
        assert read_records("summary", *arguments)[0]["median_hours"] == hours
        assert (
            read_records("audit", *arguments, "--table", "ledger")[0]["events_out"] == event_count
        )
