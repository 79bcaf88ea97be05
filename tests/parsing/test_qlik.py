"""Qlik filters. The expected rows follow Qlik's help on operators and functions."""

import polars as pl
import pytest

import eventlog as el
from eventlog.parsing.qlik import compile_qlik_filter
from tests.parsing.samples import find_matches

ROWS = pl.DataFrame(
    [
        ("NETPR", "95", "105", "030450000000100010"),
        ("NETPR", "105", "90", "030450000000100011"),
        ("MENGE", "", "120.00", "030550000000100010"),
        ("KEY", "", "", "030550000000100010"),
        ("Netwr", "1", "150.00-", None),
        (" a.b ", "0004", "1.234,50", "O'Neil"),
    ],
    ["FNAME", "OLD", "NEW", "TABKEY"],
    orient="row",
).with_row_index("n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("FNAME = 'NETPR' AND NEW > OLD", [0]),
        ("NEW > 100", [0, 2, 5]),
        ("NEW < -100 and NEW <> ''", [4]),
        ("OLD = '4'", [5]),
        ("TABKEY = '030450000000100011'", [1]),
        ("FNAME like 'net*'", [0, 1, 4]),
        ("FNAME like '?a.b?' or FNAME like 'K.Y'", [5]),
        ("[FNAME] = 'KEY'", [3]),
        ("\"FNAME\" <> 'NETPR' and not (n >= 3 or n = 0)", [2]),
        ("not FNAME = 'NETPR' and n < 4", [2, 3]),
        ("mid(TABKEY, 4, 2) = '45'", [0, 1]),
        ("Mid(FNAME, 4) = 'PR' and Right(TABKEY, 2) = 11", [1]),
        ("LEFT(FNAME, 3) & '-' & OLD = 'NET-95'", [0]),
        ("Match(FNAME, 'NETPR', 'MENGE')", [0, 1, 2]),
        ("Match(FNAME, 'netpr', 'KEY', 'MENGE') = 2", [3]),
        ("not match(FNAME, 'NETPR', 'MENGE', 'NETWR')", [3, 4, 5]),
        ("MixMatch(FNAME, 'netwr', 'key') > 0", [3, 4]),
        ("WildMatch(FNAME, 'm*', 'k?y')", [2, 3]),
        ("len(NEW) = 0", [3]),
        ("Len(TABKEY) = 0", [4]),
        ("Upper(Trim(FNAME)) = 'A.B' or Lower(FNAME) = 'key'", [3, 5]),
        ("IsNull(TABKEY)", [4]),
        ("IsNull(Num(NEW)) = -1", [3]),
        ("Num(OLD) & '' = '4'", [5]),
        ("TABKEY <> 'x' and n = 4", [4]),
        ("TABKEY = 'O''Neil' // a comment", [5]),
        ("NEW - OLD = 10 or 2 * OLD / 4 = 0.5", [0, 4]),
        ("1 = 1", [0, 1, 2, 3, 4, 5]),
    ],
)
def test_filter_has_qlik_semantics(text, expected):
    assert find_matches(compile_qlik_filter(text), ROWS) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("FNAME like 'NET%'", "wildcards are . and .*SqlFilter"),
        ("WildMatch(FNAME, '%PR')", "SqlFilter"),
        ("FNAME IN ('a')", "'IN' is not supported.*SqlFilter"),
        ("FNAME IS NULL", "'IS' is not supported"),
        ("FNAME != 'a'", "'!=' is not supported"),
        ("OLD precedes NEW", "'precedes' is not supported"),
        ("FNAME = $(vField)", r"'\$\(vField\)' is not supported"),
        ("ApplyMap('m', FNAME)", "function 'ApplyMap' is not supported"),
        ("Num(OLD, '0.0') = 1", "'Num' is not supported with 2 arguments"),
        ("FNAME = '$(vField)'", "variable"),
        ("OLD > '01/02/2024'", "day-first"),
        ("FNAME =", "ends too early"),
        ("not " * 99 + "1", "nested"),
        pytest.param("(" * 25 + "OLD" + " <> 1)" * 25, "size limit", id="exponential"),
    ],
)
def test_unsupported_syntax_is_named(text, message):
    with pytest.raises(el.DeclarationError, match=message):
        compile_qlik_filter(text)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("x >= '2024-06-01'", ["20240131", "20240601"]),
        ("x >= '01.06.2024'", ["2024-01-31", "20240601"]),
        ("x > '09:05:00'", ["090500", "090600"]),
        ("x > 100", ["7,000", "1.200,000"]),
        ("x > 100", ["7.000", "1,200.000"]),
    ],
)
def test_sap_dates_times_and_quantities_compare_by_value(text, values):
    expr = compile_qlik_filter(text)
    assert pl.DataFrame({"x": values}).select(expr).to_series().to_list() == [False, True]
    assert find_matches(expr, pl.DataFrame({"x": values})) == [1]
