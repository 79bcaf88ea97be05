"""Invalid input and conflicting options."""

import pytest

from tests.helpers import FIXTURES

REDMINE_PATH = FIXTURES / "redmine"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["summary", "nowhere"], "no such file"),
        (["summary", REDMINE_PATH, "--by", "prio"], "Did you mean 'priority'"),
        (["summary", FIXTURES / "sap/plain"], "--time-zone"),
        (["summary", REDMINE_PATH, "--pseudonymize"], "EVENTLOG_PSEUDONYM_KEY"),
        (["export", REDMINE_PATH, "a.pdf"], "*.xes"),
        (["summary", REDMINE_PATH, "--lifecycle", "keep"], "applies only to a flat log or an XES"),
        (["summary", "a.csv", "--columns", "c,a,t", "--closed", "x"], "Use --end"),
        (["backlog", REDMINE_PATH, "--end", "Take Note"], "--end only with --columns"),
        (["sync", "example", "data"], "root URL"),
    ],
)
def test_invalid_input_gives_a_one_line_error(run_cli, arguments, cause):
    status, stdout, stderr = run_cli(*arguments, "-q")
    assert (status, stdout, stderr.count("\n")) == (1, "", 1)
    assert cause in stderr


def test_an_error_quotes_the_value_and_names_the_option(run_cli, tmp_path):
    (tmp_path / "a.csv").write_text("c,a,t\n1,x,encoding='UTF-8'\n2,x,?\n")
    flat = ["summary", tmp_path / "a.csv", "--columns", "c,a,t"]
    assert "cannot read \"encoding='UTF-8'\"" in run_cli(*flat)[2]
    (tmp_path / "a.csv").write_text("c,a,t\n1,x,2024-01-01\n2,x,?\n")
    assert "--time-zone Europe/Berlin" in run_cli(*flat)[2]
    assert "--null '?'" in run_cli(*flat, "--time-zone", "UTC")[2]
    assert run_cli(*flat, "--time-zone", "UTC", "--null", "?")[0] == 0


@pytest.mark.parametrize(
    "options", [["--columns", "c,a,t", "--end", "x"], ["--snapshots", "c,t,a", "--closed", "x"]]
)
def test_a_table_without_data_rows(run_cli, tmp_path, options):
    (tmp_path / "a.csv").write_text("c,a,t\n")
    status, _, stderr = run_cli("summary", tmp_path / "a.csv", *options)
    assert (status, "a.csv: the table has a header, but no data rows" in stderr) == (1, True)
