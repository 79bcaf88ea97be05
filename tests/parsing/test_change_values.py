"""Names in conditions on `changed_from` and `changed_to`, which hold ids."""

import polars as pl
import pytest

import eventlog as el
from tests.parsing.samples import EVENTS, METADATA, find_matches

MERGED = METADATA.model_copy(update={"lookups": {}, "systems": {"eu:": {}}})
EXPORTED = METADATA.model_copy(update={"lookups": {}, "orders": {}, "lost_history": True})
SAVED_WITHOUT_LOOKUPS = METADATA.model_copy(update={"lookups": {}})


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("changed_to = 'In Progress'", [0]),
        # Closed and Normal both have the id 3.
        ("'Closed' = changed_to", [1]),
        ("changed_to IN ('Normal', 'Linux')", [2, 7]),
        ("changed_to <> 'Closed'", [0, 2, 3, 4, 5, 6, 7]),
        ("changed_from IS DISTINCT FROM 'New'", [1, 2, 3, 4, 5, 6, 7, 8]),
        ("changed_from = '1.0' AND changed_to = '1.0'", [4]),
        ("changed_to LIKE 'In%'", [0]),
        ("LOWER(changed_to) = 'closed'", [1]),
        ("LEFT(changed_to, 2) = 'In'", [0]),
        ("COALESCE(changed_from, 'New') = 'New'", [0, 6, 8]),
        ("changed_to = status", [1]),
        ("changed_to >= 'Normal'", [2]),
        ("changed_to > changed_from AND changed_attr IN ('priority_id', 'done_ratio')", [2, 5]),
        ("changed_to = '3'", [1, 2]),
        ("changed_to = 3", [1, 2]),
        ("changed_to > 50", [5]),
        ("changed_to > '50'", [5]),
        ("changed_to > '2025-01-01'", [6]),
        ("changed_attr = 'cf_2' AND changed_to = 'Clossed'", []),
    ],
)
def test_change_values_match_by_name_and_by_id(condition, expected):
    assert find_matches(condition, EVENTS) == expected


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("changed_to = 'In Porgress'", "Did you mean 'In Progress'"),
        ("changed_attr = 'status_id' AND changed_to = 'Low'", "Known: 'New', 'In Progress'"),
        ("changed_attr = 'assigned_to_id' AND changed_to = 'Ann'", "holds ids"),
        ("changed_attr = 'fixed_version_id' AND changed_to = '2'", "both a name and an id"),
        ("changed_attr = 'status'", "changed_attr = 'status_id'"),
        ("changed_to > 'Bug'", "no order"),
    ],
)
def test_unresolvable_change_value_is_rejected(condition, message):
    with pytest.raises(el.DeclarationError, match=message):
        find_matches(condition, EVENTS)


@pytest.mark.parametrize("metadata", [MERGED, EXPORTED, SAVED_WITHOUT_LOOKUPS])
def test_names_are_rejected_without_lookups(metadata):
    conditions = ["changed_to = 'Closed'", "changed_to LIKE 'C%'", "changed_to = status"]
    for condition in [*conditions, pl.col("changed_to") == "Closed"]:
        with pytest.raises(el.DeclarationError, match="no look-up"):
            find_matches(condition, EVENTS, metadata)
    assert find_matches("changed_to = '2'", EVENTS, metadata) == [0]
    assert find_matches("changed_attr = 'cf_2' AND changed_to = 'Linux'", EVENTS, metadata) == [7]


def test_status_name_resolves_in_a_redmine_log(lab):
    # In the fixture's issue_statuses, In Progress has the id 2.
    expected = lab.events.filter(changed_attr="status_id", changed_to="2").collect()
    assert expected.height > 0
    assert lab.filter_events("changed_to = 'In Progress'").events.collect().equals(expected)
