"""The order and the times of a flat log's events."""

import polars as pl
import pytest

import eventlog as el
from tests.helpers import day, rows, steps
from tests.sources.xes.documents import count_findings


def build_log(activities, times, case_ids=1, columns=None, **options):
    frame = pl.DataFrame({"id": case_ids, "step": [*activities], "at": times, **(columns or {})})
    options = {"timestamp": "at", "time_zone": "Europe/Berlin"} | options
    return el.from_frame(frame, case="id", activity="step", **options)


def on_clock_change(*times):
    return [f"2024-10-27 {time}" for time in times]


def list_utc_times(log, column="timestamp"):
    return [text for (text,) in rows(log, pl.col(column).dt.to_string("%R"))]


@pytest.mark.parametrize(
    "sequence", [["10", "9", "1"], [10, 9, 1], ["1.000,5", "9", "-1"], [*"cba"]]
)
def test_a_sequence_orders_equal_times(sequence):
    log = build_log("cba", day(1), columns={"n": sequence}, sequence="n")
    assert rows(log, "activity", "n") == [*zip("abc", sequence[::-1], strict=True)]


def test_a_sequence_orders_a_table_without_times():
    log = build_log("cab", None, columns={"n": ["10", "2", "9"]}, sequence="n", timestamp=None)
    assert (steps(log), log.metadata.has_timestamps) == ([*"abc"], False)


def test_newest_first_rows_break_ties_in_reverse():
    columns = {"case:team": ["late", None, None, "early"]}
    log = build_log("dcba", [day(3), day(3), day(2), day(1)], columns=columns)
    assert (steps(log), rows(log.cases)) == ([*"abcd"], [(1, "early")])
    assert count_findings(log) == {"reversed_ties": 2}
    assert steps(build_log("bca", [day(2), day(2), day(1)])) == [*"abc"]


def test_row_order_resolves_the_repeated_hour():
    log = build_log("abcd", on_clock_change("01:50", "02:40", "02:10", "02:50"))
    assert list_utc_times(log) == ["23:50", "00:40", "01:10", "01:50"]
    newest_first = build_log("edcba", on_clock_change("04:00", "03:30", "02:10", "02:40", "01:50"))
    assert steps(newest_first) == [*"abcde"]


def test_a_sequence_resolves_the_repeated_hour():
    log = build_log(
        "ba", on_clock_change("02:10", "02:40"), columns={"n": ["10", "9"]}, sequence="n"
    )
    assert (steps(log), list_utc_times(log)) == (["a", "b"], ["00:40", "01:10"])


def test_other_cases_resolve_the_repeated_hour_only_in_a_chronological_table():
    times = on_clock_change("01:00", "01:10", "02:40", "02:10", "03:10", "03:20")
    assert list_utc_times(build_log("abcdef", times, [1, 2, 1, 2, 1, 2]))[-2] == "01:10"
    assert list_utc_times(build_log("abcdef", times, [1, 1, 1, 2, 2, 2]))[-3] == "00:10"


@pytest.mark.parametrize(
    "times",
    [
        on_clock_change("02:40+02:00", "02:10+02:00"),
        on_clock_change("02:40", "02:10", "02:05"),
        on_clock_change("02:40", "02:10", "05:00", "04:00"),
    ],
    ids=["offsets", "two steps back", "unordered"],
)
def test_the_repeated_hour_stays_the_first_where_order_cannot_tell(times):
    assert "00:10" in list_utc_times(build_log("abcd"[: len(times)], times))


def test_an_event_can_end_in_the_second_of_the_repeated_hours():
    columns = {"end_timestamp": on_clock_change("02:10", "02:50")}
    log = build_log("ab", on_clock_change("02:40", "02:45"), [1, 2], columns)
    assert list_utc_times(log, "end_timestamp") == ["01:10", "00:50"]


def test_a_date_without_time_that_changes_the_order_is_reported():
    times = ["2024-03-01 09:00", "2024-03-01", "2024-03-02", "2024-03-02 09:00"]
    details = el.audit(build_log("abcd", times)).details["dates_without_time"]
    assert details["case_id", "activity", "row"].rows() == [(1, "b", 2)]
