"""The order of a case's snapshots."""

from datetime import UTC, datetime

import polars as pl
import pytest

import eventlog as el
from eventlog.io.headers import SAMPLE_ROWS
from tests.helpers import day, rows

ROLES = {"case": "id", "timestamp": "at", "status": "state", "closed": "Closed"}


def read_statuses(frame, case_id=1, **options):
    history = el.from_snapshots(frame, **ROLES, **options).history("status")
    return history.filter(case_id=case_id).collect()["value"].to_list()


@pytest.mark.parametrize(
    "sequence",
    [
        ["9", "10"],
        ["-10", "-9"],
        [" 9.0", "10.0"],
        ["9.25", "10.125"],
        ["9,5", "10,25"],
        ["999", "1,000"],
        ["999", "1.000"],
        ["999", "1\u00a0000"],
        ["9" * 30, "1" + "0" * 30],
        ["a10", "b"],
        pl.Series(["9", "10"], dtype=pl.Categorical),
        pl.Series(["z", "a"], dtype=pl.Enum(["z", "a"])),
    ],
    ids=lambda sequence: "<".join(sequence),
)
def test_sequence_orders_rows_of_one_timestamp(sequence):
    frame = pl.DataFrame({"id": 1, "at": day(1), "state": ["New", "Closed"], "n": sequence})
    assert read_statuses(frame.reverse(), sequence="n") == ["New", "Closed"]


@pytest.mark.parametrize("filler", ["n/a", "1", None])
def test_numeric_text_order_does_not_depend_on_other_rows(filler):
    others = pl.select(id=pl.int_range(3, SAMPLE_ROWS + 3), state=pl.lit("New"), n=pl.lit(filler))
    last_rows = pl.DataFrame(
        {"id": [1, 1, 2], "state": ["Closed", "New", "New"], "n": ["10", "9", "text"]}
    )
    frame = pl.concat([others, last_rows], how="vertical_relaxed").with_columns(at=day(1))
    assert read_statuses(frame, sequence="n") == ["New", "Closed"]


@pytest.mark.parametrize("part_rows", [2, 1000])
@pytest.mark.parametrize("sort_keys", [["id", "at"], ["at"]])
def test_newest_first_table_gives_the_same_events(sort_keys, part_rows):
    records = [
        (1, day(1), "New"),
        (1, day(3), "Active"),
        (1, day(3), "Closed"),
        (2, day(2), "New"),
        (2, day(2), "Closed"),
    ]
    frame = pl.DataFrame(records, ["id", "at", "state"], orient="row")
    frame = frame.sort(sort_keys, maintain_order=True)
    for table in (frame, frame.reverse()):
        log = el.from_snapshots(table, **ROLES).using(part_rows=part_rows)
        assert rows(log.history("status"), "case_id", "since", "value") == records


def test_each_case_can_have_its_own_direction():
    forward = pl.DataFrame({"id": 1, "at": [day(1), day(2), day(2)], "state": ["a", "b", "Closed"]})
    frame = pl.concat([forward, forward.with_columns(pl.col("id") + 1).reverse()])
    assert read_statuses(frame, 1) == read_statuses(frame, 2) == ["a", "b", "Closed"]


# In Berlin, 02:00 to 03:00 on this day was 00:00Z to 01:00Z and then 01:00Z to 02:00Z.
@pytest.mark.parametrize(
    ("local_times", "sequence", "expected_utc_times"),
    [
        (["02:40", "02:10", "02:50", "03:05"], [1, 2, 3, 4], ["00:40", "01:10", "01:50", "02:05"]),
        (["02:10", "02:40"], ["10", "9"], ["00:40", "01:10"]),
        (["01:50", "02:10", "02:40"], [1, 2, 3], ["23:50", "00:10", "00:40"]),
        (["02:10", "02:10", "02:40"], [0, 1, 0], ["00:10", "00:10", "00:40"]),
        (["02:40+02:00", "02:10+02:00"], [1, 2], ["00:10", "00:40"]),
    ],
)
def test_sequence_resolves_repeated_hour(local_times, sequence, expected_utc_times):
    frame = pl.DataFrame(
        {
            "id": 1,
            "at": [f"2024-10-27 {time}" for time in local_times],
            "state": ["Closed", "a", "b", "c"][: len(sequence)],
            "n": sequence,
        }
    )
    log = el.from_snapshots(frame, **ROLES, sequence="n", time_zone="Europe/Berlin")
    times = log.history("status").collect()["since"].dt.strftime("%H:%M")
    assert times.to_list() == expected_utc_times


def test_snapshot_in_repeated_hour_does_not_precede_its_opening():
    times = {"at": datetime(2024, 11, 3, 1, 10), "opened": datetime(2024, 11, 3, 1, 40)}
    frame = pl.DataFrame({"id": [1], "state": "Closed", "n": 1, **times})
    options = {"sequence": "n", "opened": "opened", "time_zone": "America/New_York"}
    assert rows(el.throughput(el.from_snapshots(frame, **ROLES, **options)), "start", "end") == [
        (datetime(2024, 11, 3, 5, 40, tzinfo=UTC), datetime(2024, 11, 3, 6, 10, tzinfo=UTC))
    ]


@pytest.mark.parametrize(("sequence", "expected_rows"), [(["9", "10"], []), (["10", "9"], [2])])
def test_audit_lists_sequence_that_contradicts_time(sequence, expected_rows):
    frame = pl.DataFrame({"id": 1, "at": [day(1), day(2)], "state": "Closed", "n": sequence})
    details = el.audit(el.from_snapshots(frame, **ROLES, sequence="n")).details
    assert [*details.get("unclear_order", {"row": []})["row"]] == expected_rows
