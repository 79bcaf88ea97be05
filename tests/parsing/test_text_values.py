"""SQL conditions on text columns that hold numbers, dates and times."""

import polars as pl
import pytest

import eventlog as el
from tests.parsing.samples import find_matches


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("amount > 100", [1]),
        ("amount > '100'", [1]),
        ("'100' <= amount", [1, 2]),
        ("NOT amount > 100", [0, 2]),
        ("amount = 100", [2]),
        ("amount IN (20, 100)", [0, 2]),
        ("amount BETWEEN '3' AND '500'", [0, 2]),
        ("amount > limit", [1, 2]),
        ("amount > users", [0, 1, 2]),
        ("amount * 2 > 100", [1, 2]),
        ("ABS(amount - 100) < 1", [2]),
        ("amount > AVG(amount)", [1]),
        ("COALESCE(amount, 0) < 50", [0, 3]),
        ("CAST(amount AS TEXT) > '100'", [0, 1, 2]),
        ("UDATE >= '2024-11-01'", [1, 2]),
        ("'01.11.2024' = UDATE", [2]),
        ("UDATE <> '2024-11-01'", [0, 1, 3]),
        ("UDATE >= '20241101'", [1, 2]),
        ("UDATE >= '2024-12'", [1]),
        ("UDATE >= '2025'", []),
        ("UDATE < DATE '2024-11-01'", [0]),
        ("UDATE < due_date", [0, 1, 2]),
        ("MONTH(UDATE) = 12", [1]),
        ("UTIME > '09:00:00'", [1]),
        ("UTIME = '9:00'", [2]),
        ("UTIME >= '090000'", [1, 2]),
    ],
)
def test_text_compares_by_value(condition, expected):
    assert find_matches(condition) == expected


@pytest.mark.parametrize(
    ("condition", "values", "expected"),
    [
        ("x > 100", ["1.234,50", "1,234.50", "99,5", "150.00-", " 101 ", "N/A", ""], [0, 1, 4]),
        ("x = '10'", ["00010", "10"], [1]),
        ("x <> 10", ["00010", "S2"], [1]),
        ("x NOT BETWEEN '0' AND '9'", ["5", "a"], [1]),
        ("x > 'M'", ["Ann", "Zoe", "10"], [1]),
        ("x > '030450000000100010'", ["030450000000100010", "030450000000100011"], [1]),
        ("x >= '2024-11-01'", ["31.10.2024", "2024-10-31T23:30:00Z", "1 Nov 2024"], [1, 2]),
        ("x >= '2024-11'", ["2024-10", "2024-11", "2024-11-05"], [1, 2]),
        ("x = '01/02/2024'", ["01/02/2024", "02/01/2024"], [0]),
        ("x + x = 'abab'", ["ab", "a"], [0]),
    ],
)
def test_text_formats(condition, values, expected):
    assert find_matches(condition, pl.DataFrame({"x": values})) == expected


@pytest.mark.parametrize(
    ("condition", "value"),
    [
        ("x > 100", "1.234"),
        ("x > '100'", "200 EUR"),
        ("x > '2024-01-31'", "01/02/2024"),
        ("x > '2024-01-31'", "2024-02-30"),
        ("x > '09:00'", "9h30"),
        ("x > '09:00'", "25:61"),
    ],
)
def test_ambiguous_or_malformed_value_is_named(condition, value):
    with pytest.raises(el.DataError, match=rf"'{value}' is ambiguous.*CAST\(x AS TEXT\)"):
        find_matches(condition, pl.DataFrame({"x": [None, value]}))


@pytest.mark.parametrize(
    "condition",
    [
        "FNAME = 'NETPR' AND NEW > 100",
        "NEW > '100' AND FNAME IN ('NETPR')",
        "FNAME LIKE 'N%' AND (ABS(NEW) > 100 OR NEW IS NULL)",
        "FNAME = 'NETPR' AND CAST(NEW AS DOUBLE) > 100",
        "LEFT(FNAME, 3) = 'NET' AND NEW > 100",
    ],
)
def test_rows_that_another_conjunct_rejects_are_not_parsed(condition):
    changes = {"FNAME": ["NETPR", "MENGE", "ZTERM", "NETPR"], "NEW": ["90", "7.000", "Z30", "105"]}
    assert find_matches(condition, pl.DataFrame(changes)) == [3]


def test_aggregate_reads_the_rows_that_another_conjunct_rejects():
    assert find_matches("limit = '100' AND SUM(amount) = 1120") == [0]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("amount + limit > '100'", "concatenates"),
        ("amount = MAX(amount)", r"CAST\(amount AS DOUBLE\)"),
        ("GREATEST(amount, limit) > 5", r"CAST\(amount AS DOUBLE\)"),
        ("amount = TRUE", "of type"),
    ],
)
def test_other_operations_on_numeric_text_are_rejected(condition, message):
    with pytest.raises(el.DeclarationError, match=message):
        find_matches(condition)
