"""`read_rules`: the filter columns of a rule table, and errors with row numbers."""

import csv

import polars as pl
import pytest

import eventlog as el
from tests.parsing.samples import find_matches

CHANGES = pl.DataFrame({"FNAME": ["NETPR", "KEY"], "UDATE": ["20240105", "20241205"]})
HEADER = ["ActivityType", "QlikSourceWhereFilter", "SqlFilter"]


@pytest.fixture
def read_rows(tmp_path):
    def read_rows(*rows):
        with (tmp_path / "rules.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        return el.read_rules(tmp_path / "rules.csv")

    return read_rows


def test_each_row_has_a_qlik_filter_or_a_sql_filter(read_rows):
    rules = read_rows(
        HEADER,
        ["Qlik", "FNAME like 'net*'", ""],
        ["Like", "", "FNAME LIKE 'NET%'"],
        ["In", " ", "FNAME\xa0IN ('KEY')"],
        ["Late", "", "UDATE >= '2024-11-01'"],
    )
    assert [find_matches(rule.when, CHANGES) for rule in rules] == [[0], [0], [1], [1]]
    assert rules[3].when == "UDATE >= '2024-11-01'"


def test_qlik_column_may_be_absent(read_rows):
    [rule] = read_rows(["ActivityType", "SqlFilter"], ["Like", "FNAME LIKE 'NET%'"])
    assert find_matches(rule.when, CHANGES) == [0]


def test_error_lists_every_invalid_row(read_rows):
    with pytest.raises(el.DeclarationError) as error:
        read_rows(
            HEADER,
            ["Both", "1 = 1", "1 = 1"],
            ["Qlik", "FNAME IN ('a')", ""],
            ["Valid", "1 = 1", ""],
            ["Sql", "", "FNAME ="],
            ["Empty", "", ""],
            ["", "1 = 1", ""],
        )
    error.match(
        "row 2, rule 'Both': it has both.*\n.*row 3, rule 'Qlik': .*'IN' is not supported.*\n"
        ".*row 5, rule 'Sql': Cannot read the SQL.*\n.*row 6, rule 'Empty': expected a filter.*\n"
        ".*row 7.*expected a name"
    )


def test_two_headers_for_one_column_are_rejected(read_rows):
    with pytest.raises(el.DataError, match="'process', 'Active' all mean process"):
        read_rows(["process", "Active", "ActivityType", "SqlFilter"], ["y", "n", "A", "1 = 1"])
