"""The Celonis, mpmX and CSV layouts."""

import csv
from datetime import date

import polars as pl

import eventlog as el
from tests.helpers import attr, day, issue, issue_log, journal, move, rows

CELONIS_COLUMNS = "_CASE_KEY _ACTIVITY_MAIN_TABLE _ACTIVITY_KEY ACTIVITY_EN EVENTTIME _SORTING changed_by changed_email changed_attr changed_from changed_to changed_from_float changed_to_float changed_from_date changed_to_date _CELONIS_CHANGE_DATE"


def test_celonis_values_are_typed_by_field():
    details = (
        attr("priority_id", 1, 2),
        attr("due_date", "", "2024-02-01"),
        attr("estimated_hours", "1.500", None),
    )
    activities, cases = el.to_celonis(
        issue_log(issue(7, journal(1, 2, *details))),
        change_date=day(9),
        emails={2: "two@example.org"},
    )
    assert activities.collect().columns == CELONIS_COLUMNS.split()
    assert rows(
        activities,
        "_CASE_KEY",
        "ACTIVITY_EN",
        "_SORTING",
        "changed_email",
        "changed_from_float",
        "changed_to_date",
        "_CELONIS_CHANGE_DATE",
    ) == [
        ("7", "Raise Issue", 0, None, None, None, day(9)),
        ("7", "Change Priority", 320, "two@example.org", None, None, day(9)),
        ("7", "Change Due Date", 370, "two@example.org", None, date(2024, 2, 1), day(9)),
        ("7", "Change Estimate", 380, "two@example.org", 1.5, None, day(9)),
    ]
    assert rows(cases, "_CASE_KEY", "status") == [("7", "New")]


def test_celonis_sorting_reproduces_the_order(lab):
    log = issue_log(
        issue(1, journal(1, 2, move(1, 5)), journal(2, 2, move(5, 1)), journal(3, 3, move(1, 5)))
    )
    assert rows(el.to_celonis(log).activities, "_SORTING") == [(0,), (1000,), (1001,), (1000,)]
    table = el.to_celonis(lab).activities.collect()
    assert (
        table.reverse()
        .sort(pl.col("_CASE_KEY").cast(pl.Int64), "EVENTTIME", "_SORTING")
        .equals(table)
    )


def test_no_csv_cell_becomes_a_formula(tmp_path):
    texts = ["=1+1", "+1", "-1+1", "@a", "\t=1", " =1", "a=1"]
    frame = pl.DataFrame(
        {"c": texts, "a": texts, "t": day(1), "=x": -2, "case:k": texts, "l": [["a"]] * 7}
    )
    el.write_csv(el.from_frame(frame, case="c", activity="a", timestamp="t"), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        table = list(csv.DictReader(file))
    for column in ("case_id", "activity", "case:k"):
        assert {row[column] for row in table} == {f"'{text}" for text in texts[:-1]} | {"a=1"}
    assert (table[0]["'=x"], table[0]["l"]) == ("-2", '["a"]')
