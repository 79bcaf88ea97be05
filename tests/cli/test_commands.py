"""The subcommands and their output."""

import os
import subprocess
import sys

import polars as pl
import pytest

import eventlog as el
from eventlog import redmine
from tests.fake_redmine import KEY, serving
from tests.helpers import FIXTURES, issue, journal, move, tracker

REDMINE_PATH = FIXTURES / "redmine"


def test_sync_then_summary(run_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("REDMINE_API_KEY", KEY)
    with serving([issue(1, journal(1, 3.5, move(1, 5)), status=5)]) as server:
        assert run_cli("sync", server.url, tmp_path) == (
            0,
            "Issues: 1 added, 0 changed, 0 removed, 0 skipped\n",
            "",
        )
    status, stdout, stderr = run_cli("summary", tmp_path, "--by", "status")
    assert (status, " ".join(stdout.splitlines()[1].split())) == (
        0,
        "Closed 1 1 0 " + "2 d 12 h " * 3 + "2 2" + " 2 d 12 h" * 2,
    )
    assert "Opened" in stderr
    assert (
        " 19 h "
        in run_cli("summary", tmp_path, "--working-hours", "09:00-17:00", "--working-zone", "UTC")[
            1
        ]
    )


@pytest.mark.parametrize(
    ("name", "options", "count_events"),
    [
        ("a.xes", [], lambda path: path.read_text().count("<event>")),
        ("a.csv.gz", [], lambda path: pl.read_csv(path, infer_schema=False).height),
        ("a.parquet", ["--layout", "mpmx"], lambda path: len(pl.read_parquet(path)["CaseID"])),
        (
            "a.csv",
            ["--layout", "celonis"],
            lambda path: (
                pl.read_csv(path, infer_schema=False)
                .join(pl.read_csv(path.with_name("a_cases.csv"), infer_schema=False), "_CASE_KEY")
                .height
            ),
        ),
        ("saved", [], lambda path: el.load(path).events.collect().height),
    ],
)
def test_export(run_cli, tmp_path, name, options, count_events):
    assert run_cli("export", "-q", REDMINE_PATH, tmp_path / name, *options) == (0, "", "")
    assert count_events(tmp_path / name) == 3067


@pytest.mark.parametrize(
    "command", [["report", "x_cases.csv"], ["export", "x.csv", "--layout", "celonis"]]
)
def test_the_source_is_never_overwritten(run_cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "x_cases.csv").write_text("c,a,t\n1,x,2024-01-01T00:00Z\n")
    status, _, stderr = run_cli(command[0], "x_cases.csv", *command[1:], "--columns", "c,a,t")
    assert (status, "is the source" in stderr) == (1, True)


def test_sap_export_report_and_audit(run_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("EVENTLOG_PSEUDONYM_KEY", "secret")
    purchasing = [FIXTURES / "sap/list", "--time-zone", "Europe/Berlin"]
    assert "items: 198 rows, 183 events" in run_cli("audit", *purchasing)[1]
    run_cli("export", *purchasing, tmp_path / "a.csv", "--pseudonymize")
    run_cli("export", *purchasing, tmp_path / "saved")
    assert "BUYER" not in (tmp_path / "a.csv").read_text()
    assert run_cli("summary", tmp_path / "saved")[1] == run_cli("summary", *purchasing)[1]
    assert (
        run_cli(
            "report",
            tmp_path / "a.csv",
            tmp_path / "a.html",
            "--columns",
            "case_id,activity,timestamp,user",
        )[0]
        == 0
    )
    assert "183 cases and 455 events" in (tmp_path / "a.html").read_text()


def test_any_name_is_printed_on_a_narrow_code_page(tmp_path):
    statuses = [{"id": 1, "name": "完了", "is_closed": False}]
    redmine.ISSUES.build(tracker(issue(1), statuses=statuses)).save(tmp_path)
    command = [sys.executable, "-m", "eventlog.cli", "summary", tmp_path, "--by", "status"]
    process = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True
    )
    assert "完了" in process.stdout.decode("unicode_escape")


def test_measure_options_give_the_librarys_results(run_cli, read_records, lab, tmp_path):
    (tmp_path / "holidays.txt").write_text(
        "Holidays\n25.12.2025 Christmas Day\n2026-01-01;New Year\n"
    )
    calendar_options = [
        "--working-hours",
        "09:00-17:00",
        "--time-zone",
        "Europe/Berlin",
        "--holidays",
        tmp_path / "holidays.txt",
    ]
    calendar, log = (
        el.Calendar("Europe/Berlin", holidays=["2025-12-25", "2026-01-01"]),
        lab.in_zone("Europe/Berlin"),
    )
    selection = [
        "--where",
        "tracker = 'Bug'",
        "--where",
        "case_id > 0",
        "--since",
        "2025-12-01",
        "--until",
        "2026-03-01",
    ]
    bugs = log.filter_cases("tracker = 'Bug'")

    [summary] = read_records(
        "summary",
        REDMINE_PATH,
        *calendar_options,
        *selection,
        "--cases",
        "ended",
        "--pause",
        "Feedback",
        "--end",
        "Close Issue",
        "--end-at",
        "first",
    )
    first_close = el.throughput(bugs, end=el.first("Close Issue")).select("case_id", closed="end")
    ended = bugs.join_cases(first_close).filter_cases(
        "closed >= '2025-12-01' AND closed < '2026-03-01'"
    )
    expected = el.summarize(
        ended, end=el.first("Close Issue"), calendar=calendar, pause="Feedback"
    ).collect()
    assert (summary["done"], summary["mean_hours"]) == (
        expected["done"].item(),
        pytest.approx(expected["mean"].item().total_seconds() / 3600),
    )

    months = {
        str(period): count for period, count in el.trend(bugs).collect()["period", "open"].rows()
    }
    for command, column, extra_options in (
        ("trend", "open", []),
        ("backlog", "cases", ["--every", "1mo", "--by", "tracker"]),
    ):
        records = read_records(command, REDMINE_PATH, *calendar_options, *selection, *extra_options)
        assert {row["period"]: row[column] for row in records} == {
            m: months[m] for m in ("2025-12-01", "2026-01-01", "2026-02-01")
        }

    sla_command = [
        "sla",
        REDMINE_PATH,
        *calendar_options,
        "--first-response",
        "--by",
        "priority",
        "--target",
        "Normal=4h",
    ]
    verdicts = el.sla(
        log, {"Normal": "4h"}, end=redmine.FIRST_RESPONSE, by="priority", calendar=calendar
    ).collect()["verdict"]
    assert read_records(*sla_command)[0]["met"] == (verdicts == "met").sum() > 0
    assert [row["verdict"] for row in read_records(*sla_command, "--list")] == verdicts.to_list()
    assert " d " not in run_cli(*sla_command, "--list")[1]
    assert read_records("audit", REDMINE_PATH, "--table", "ledger")[0]["rows_in"] == 387
