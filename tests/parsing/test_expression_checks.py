"""Polars expressions keep Polars' meaning, or are rejected where that matches the wrong rows."""

from datetime import date, datetime, timedelta
from functools import reduce
from operator import or_

import polars as pl
import pytest
from polars import col

import eventlog as el
from eventlog.model.metadata import LogMetadata
from eventlog.parsing.conditions import compile_condition, validate_expression
from tests.parsing.samples import CASES, EVENTS, METADATA, PRIORITIES, find_matches

WRONG_EXPRESSIONS = [
    (col("tracker") == "Bgu", "Did you mean 'Bug'"),
    (~(pl.lit("Bgu") != col("tracker")), "Did you mean 'Bug'"),
    (col("tracker").is_in(["Bug", "Bgu"]), "Did you mean 'Bug'"),
    (col("tracker").is_in(pl.Series(["Bgu"]).implode()), "Did you mean 'Bug'"),
    (col("tracker").fill_null("").eq_missing("Bgu"), "Did you mean 'Bug'"),
    (col("tracker").str.to_lowercase() == "Bug", "Did you mean 'bug'"),
    (pl.when(col("state") == "dnoe").then(True), "Did you mean 'done'"),
    (col("priority") > "Low", "own order"),
    (col("priority").alias("p").is_between(pl.lit("Low"), pl.lit("High")), "own order"),
    ((col("priority") > col("initial_priority")).any().over("state"), "own order"),
    (col("priority") == col("priority").max(), "pl.Enum"),
    (col("category") == "API", "several values"),
    (col("category").is_in(["UI"]), "several values"),
    (col("duration") > 30, "of type duration"),
    (col("duration").is_between(0, 30), "of type duration"),
    (col("duration") / 86400 > col("users"), "of type duration"),
    (col("end") > 2024, "of type timestamp"),
    (col("end") > datetime(2024, 1, 1), "time zone"),
    (col("amount") > 100, "of type text"),
    (col("amount") > "100", "as text"),
    (col("amount") > col("limit"), "as text"),
    (col("UDATE") >= "2024-11-01", "as text"),
    (col("UDATE").is_in(["2024-11-01"]), "as text"),
    (col("UTIME") > "09:00:00", "as text"),
    (col("trakcer") == "Bug", "Did you mean 'tracker'"),
]


@pytest.mark.parametrize(("expr", "message"), WRONG_EXPRESSIONS)
def test_wrong_comparison_is_rejected(expr, message):
    with pytest.raises(el.DeclarationError, match=message):
        find_matches(expr)
    with pytest.raises(el.DeclarationError, match=message):
        validate_expression(pl.when(expr).then(1), CASES.schema, METADATA)


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        (col("tracker").is_in(["Bug", "9"]), [0, 2]),
        (col("priority") != col("initial_priority"), [0, 2]),
        (col("priority").cast(pl.Enum(PRIORITIES)) > "Low", [1, 2]),
        (col("priority").cast(pl.String) > "Low", [1]),
        (col("state") > "running", [1, 2]),
        (col("category").str.split(", ").list.eval(pl.element() == "UI").list.any(), [1]),
        (col("category") == "API, UI", [1]),
        (col("duration") > timedelta(days=30), [2]),
        (col("duration") > 0, [0, 1, 2]),
        (col("end") > date(2025, 1, 1), [2]),
        (col("amount") == "20", [0]),
        (col("amount").cast(pl.Float64) > 100, [1]),
        (col("UDATE") >= "20241101", [1, 2]),
        (col("UTIME") > "090000", [1]),
        ((col("users") == 2) & (col("amount") > "100"), [1]),
        (col("users").map_batches(lambda users: users * 2, pl.Int64) > 4, [2]),
        (pl.any_horizontal(col("amount", "limit") == "20"), [0]),
        (reduce(or_, (col("users") == number for number in range(2, 100))), [1, 2]),
    ],
    ids=lambda value: "",
)
def test_right_comparison_keeps_its_meaning(expr, expected):
    assert find_matches(expr) == expected


def test_change_values_are_compared_as_stored():
    assert find_matches(col("changed_to") == "2", EVENTS) == [0]
    assert find_matches(col("changed_to") == "Linux", EVENTS) == [7]
    assert find_matches((col("changed_attr") == "cf_2") & (col("changed_to") == "UI"), EVENTS) == []
    for other in ("In Progress", col("status")):
        with pytest.raises(el.DeclarationError, match="holds ids.*SQL"):
            find_matches(col("changed_to") == other, EVENTS)


def test_checking_runs_no_query_and_returns_the_same_expression(monkeypatch):
    monkeypatch.delattr(pl.LazyFrame, "collect")
    expr = col("tracker").is_in(["Bug"]) & (col("status") != "New") & (col("users") > 1)
    assert compile_condition(expr, CASES.schema, METADATA) is expr


def test_accepted_expression_is_checked_again_for_other_types_or_metadata():
    expr = col("priority") > col("limit")
    numbers = pl.Schema({"priority": pl.Int64, "limit": pl.Int64})
    assert compile_condition(expr, numbers, LogMetadata()) is expr
    with pytest.raises(el.DeclarationError, match="of type duration"):
        compile_condition(expr, pl.Schema(numbers | {"limit": pl.Duration("us")}), LogMetadata())
    expr = col("tracker") == "Bgu"
    assert compile_condition(expr, CASES.schema, LogMetadata()) is expr
    with pytest.raises(el.DeclarationError, match="Bgu"):
        compile_condition(expr, CASES.schema, METADATA)
