"""SQL comparisons of ordered, looked-up, multi-valued and temporal columns."""

from datetime import datetime, time

import polars as pl
import pytest

import eventlog as el
from tests.parsing.samples import CASES, METADATA, find_matches


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("priority > 'Low'", [1, 2]),
        ("'Normal' >= priority", [0, 1]),
        ("NOT priority < 'High'", [2]),
        ("priority BETWEEN 'Normal' AND 'High'", [1, 2]),
        ("'Normal' BETWEEN initial_priority AND priority", [1, 2]),
        ("priority > initial_priority", [2]),
        ("LOWER(priority) > 'low'", [1, 2]),
        ("COALESCE(priority, 'High') > 'Normal'", [2, 3]),
        ("CASE WHEN is_closed THEN 'High' ELSE priority END > 'Normal'", [1, 2]),
        ("IF(priority > 'Normal', 1, 0) = 1", [2]),
        ("GREATEST(priority, initial_priority) = 'High'", [0, 2]),
        ("priority = MAX(priority)", [2]),
        ("priority = MIN(priority) OVER (PARTITION BY state)", [0, 1]),
        ("ROW_NUMBER() OVER (ORDER BY status DESC) = 1", [1]),
        ("users = SUM(CASE WHEN priority > 'Low' THEN 1 ELSE 0 END)", [1]),
        ("state < 'done'", [0]),
        ("CAST(priority AS TEXT) > 'Low'", [1]),
    ],
)
def test_ordered_columns_compare_in_declared_order(condition, expected):
    assert find_matches(condition) == expected


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("category = 'API'", [0, 1]),
        ("'UI' = category", [1]),
        ("category <> 'UI'", [0, 2]),
        ("category IN ('UI', 'API Docs')", [1, 2]),
        ("category NOT IN ('API')", [2]),
        ("category IS DISTINCT FROM 'API'", [2, 3]),
        ("category LIKE 'U%'", [1]),
        ("category NOT LIKE '%API'", [2]),
        ("STARTS_WITH(category, 'UI')", [1]),
        ("LOWER(category) = 'ui'", [1]),
        ("CASE category WHEN 'UI' THEN TRUE END", [1]),
        ("COALESCE(category, 'UI') = 'UI'", [1, 3]),
        ("category = 'API, UI'", [1]),
        ("CAST(category AS TEXT) = 'API'", [0]),
    ],
)
def test_multi_valued_attribute_matches_each_of_its_values(condition, expected):
    assert find_matches(condition) == expected


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("duration > '30d'", [2]),
        ("'30d' <= duration", [1, 2]),
        ("duration BETWEEN 0 AND '1d'", [0]),
        ("duration IN ('4h', '30d')", [0, 1]),
        ("duration IN ('4h', NULL)", [0]),
        ("duration * 1.5 > INTERVAL '45 days'", [2]),
        ("duration < INTERVAL '300m'", [0]),
        ("duration / '1d' > 30", [2]),
        ("COALESCE(duration, 0) < '1h'", [3]),
        ("end >= '2025-01-01'", [0, 2]),
        ("'2025-01-01' > end", [1]),
        ("end >= DATE '2025-01-01'", [0, 2]),
        ("end < TIMESTAMP '2025-01-01 00:00:00'", [1]),
        ("end < '2025-01-01T00:00:00Z'", [0, 1]),
        ("end < '9999-12-31'", [0, 1, 2]),
        ("end >= due_date", [0]),
        ("end - due_date = '30m'", [0]),
        ("end + '1h' > '2025-01-01'", [0, 1, 2]),
        ("end + INTERVAL '6 months' = '2025-07-01 00:30'", [0]),
        ("CAST(end AS DATE) = '2025-01-01'", [0]),
        ("EXTRACT(year FROM end) = 2025", [0, 2]),
        ("CAST(end AS TIME) < '09:00'", [0]),
        ("DATE_DIFF('day', '2025-01-01', end) = 0", [0]),
        ("COALESCE(end, '2020-01-01') < '2021-01-01'", [3]),
        ("due_date >= '2025-01-01 12:00'", [2]),
        ("due_date + '12h' > '2025-01-01 11:00'", [0, 1, 2]),
        ("due_date IN ('02.07.2025')", [2]),
    ],
)
def test_durations_have_units_and_times_are_in_the_log_time_zone(condition, expected):
    assert find_matches(condition) == expected


def test_naive_timestamps_and_times_of_day_compare_with_literals():
    frame = pl.DataFrame({"at": [datetime(2025, 1, 1, 8), datetime(2025, 1, 1, 10)]})
    frame = frame.with_columns(time=pl.Series([time(8), time(10)]))
    for condition in ("at > '2025-01-01 09:00'", "at > '2025-01-01 08:00Z'", "time > '9:00'"):
        assert find_matches(condition, frame) == [1]


def test_id_without_name_is_a_valid_value():
    assert find_matches("tracker = '9'") == find_matches("tracker IN (9)") == [2]


def test_order_without_lookup_does_not_restrict_equality():
    metadata = METADATA.model_copy(update={"lookups": {}, "orders": {"tracker": ["Bug"]}})
    assert find_matches("tracker = 'Feature'", CASES, metadata) == [1]


@pytest.mark.parametrize(
    "condition",
    [
        "tracker = 'Bgu'",
        "'Bgu' <> tracker",
        "NOT tracker IN ('Bug', 'Bgu')",
        "tracker LIKE 'Bgu'",
        "tracker IS NOT DISTINCT FROM 'Bgu'",
        "CASE tracker WHEN 'Bgu' THEN TRUE END",
        "NULLIF(tracker, 'Bgu') IS NULL",
        "TRIM(COALESCE(tracker, '')) = 'Bgu'",
        "ABS(IF(tracker = 'Bgu', 1, 0)) = 1",
        "tracker = ANY(ARRAY['Bgu'])",
    ],
)
def test_unknown_value_is_rejected_by_every_operator(condition):
    with pytest.raises(el.DeclarationError, match="Unknown tracker 'Bgu'. Did you mean 'Bug'"):
        find_matches(condition)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("initial_priority = 'Hihg'", "Did you mean 'High'"),
        ("priority > 'Hihg'", "Did you mean 'High'"),
        ("COALESCE(priority, 'Lwo') > 'Low'", "Did you mean 'Low'"),
        ("LOWER(tracker) = 'Bug'", "Did you mean 'bug'"),
        ("category = 'APIs'", "Did you mean 'API'"),
        ("state IN ('done', 'runing')", "Did you mean 'running'"),
        ("tracker = 1", "1 is the id of 'Bug'"),
        ("priority > 3", "Known: 'Low', 'Normal', 'High'"),
        ("priority > users", "holds names"),
        ("priority + 1 > 2", "holds names"),
        ("priority > status", "different orders"),
        ("category > 'API'", "several values"),
        ("30 < duration", "'30d'"),
        ("duration BETWEEN 0 AND 30", "'30d'"),
        ("duration IN (0, 30)", "'30d'"),
        ("duration > '30'", "'2d'"),
        ("duration > users", "'30d'"),
        ("duration + 1 > '1d'", "'30d'"),
        ("duration / 86400 > 30", "'30d'"),
        ("COALESCE(duration, 30) > '1d'", "'30d'"),
        ("GREATEST(30, duration) > '1d'", "'30d'"),
        ("end - due_date > 7", "'30d'"),
        ("duration > '99999999999999d'", "Cannot compute"),
        ("end > 2025-01-01", "'2025-01-31'"),
        ("end > '01/02/2025'", "day-first"),
        ("end > '2025-02-30'", "2025-02-30.*day is out of range"),
        ("end > duration", "of type duration"),
        ("users = 'Ann'", "Use a number"),
        ("is_closed = 'perhaps'", "TRUE or FALSE"),
        ("tracker = 'Bug' OR 'Feature'", "use IN"),
        ("users LIKE '3%'", r"CAST\(users AS TEXT\)"),
        ("ABS(is_closed) = 1", "not supported"),
        ("users - 1e400 > 0", "too large"),
        ("tracker > end", "holds names"),
        ("users", "true-or-false"),
    ],
)
def test_invalid_comparison_is_rejected_with_a_suggestion(condition, message):
    with pytest.raises(el.DeclarationError, match=message):
        find_matches(condition)
