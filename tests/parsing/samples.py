"""Small frames and metadata that the tests of conditions share."""

from datetime import UTC, date, datetime, timedelta

import polars as pl

from eventlog.model.metadata import LogMetadata
from eventlog.parsing.conditions import compile_condition

PRIORITIES = ["Low", "Normal", "High"]
METADATA = LogMetadata(
    time_zone="Europe/Berlin",
    orders={"priority": PRIORITIES, "status": ["New", "In Progress", "Closed"]},
    lookups={
        "priority": {"7": "Low", "3": "Normal", "5": "High"},
        "status": {"1": "New", "2": "In Progress", "3": "Closed"},
        "tracker": {"1": "Bug", "2": "Feature"},
        "category": {"10": "API", "11": "UI", "12": "API Docs"},
        "milestone": {"1": "2", "2": "1.0", "4": "1.0"},
    },
    changed_as={
        "priority": "priority_id",
        "status": "status_id",
        "milestone": "fixed_version_id",
        "tracker": "tracker_id",
        "category": "category_id",
        "assignee": "assigned_to_id",
    },
    multi_valued=("category",),
)
CASES = pl.DataFrame(
    {
        "priority": ["Low", "Normal", "High", None],
        "initial_priority": ["High", "Normal", "Low", "Low"],
        "status": ["New", "Closed", "In Progress", "New"],
        "tracker": ["Bug", "Feature", "9", None],
        "category": ["API", "API, UI", "API Docs", None],
        "state": pl.Series(["running", "done", "done", None], dtype=pl.Enum(["running", "done"])),
        "duration": [timedelta(hours=4), timedelta(days=30), timedelta(days=31), None],
        # In Berlin, the first is 00:30 on 1 January.
        "end": [
            datetime(2024, 12, 31, 23, 30, tzinfo=UTC),
            datetime(2024, 12, 31, 22, 30, tzinfo=UTC),
            datetime(2025, 7, 1, 12, tzinfo=UTC),
            None,
        ],
        "due_date": [date(2025, 1, 1), date(2025, 1, 1), date(2025, 7, 2), None],
        "users": [1, 2, 30, None],
        "is_closed": [False, True, False, None],
        "amount": ["20", "1000", "100.00", None],
        "limit": ["100", "200", "99", "1"],
        "UDATE": ["20240105", "20241205", "20241101", "00000000"],
        "UTIME": ["085959", "090001", "090000", None],
    }
)
EVENTS = pl.DataFrame(
    [
        ("status_id", "1", "2"),
        ("status_id", "2", "3"),
        ("priority_id", "7", "3"),
        ("priority_id", "5", "7"),
        ("fixed_version_id", "2", "4"),
        ("done_ratio", "20", "100"),
        ("due_date", None, "2025-01-19"),
        ("cf_2", "S2", "Linux"),
        (None, None, None),
    ],
    {"changed_attr": pl.Categorical, "changed_from": pl.String, "changed_to": pl.String},
    orient="row",
).with_columns(status=pl.lit("Closed"), assignee=5)


def find_matches(condition, frame=CASES, metadata=METADATA):
    """Return the indices of the rows that satisfy `condition`."""
    expr = compile_condition(condition, frame.schema, metadata)
    return frame.lazy().with_row_index().filter(expr).collect()["index"].to_list()
