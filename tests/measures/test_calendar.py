from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import holidays
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eventlog as el

QUARTER = timedelta(minutes=15)


def worked(calendar, start, end):
    times = [
        t if isinstance(t, datetime) else datetime.fromisoformat(t).replace(tzinfo=UTC)
        for t in (start, end)
    ]
    log = el.from_frame(
        pl.DataFrame({"c": 1, "a": ["x", "y"], "t": times}), case="c", activity="a", timestamp="t"
    )
    lengths = {
        measure(log, calendar=calendar).collect()[column].item()
        for measure, column in [
            (el.throughput, "duration"),
            (el.variants, "median"),
            (el.directly_follows, "mean"),
        ]
    }
    [length] = lengths
    return length / timedelta(hours=1)


@pytest.mark.parametrize(
    ("calendar", "start", "end", "hours"),
    [
        (
            el.Calendar("UTC", ("08:00", "17:00"), holidays=[date(2026, 12, 25), "2026-12-26"]),
            "2026-12-24 08:00",
            "2026-12-28 17:00",
            18,
        ),
        (
            el.Calendar("UTC", ("08:00", "17:00"), holidays=holidays.Germany()),
            "2026-12-24 08:00",
            "2026-12-28 17:00",
            18,
        ),
        (el.Calendar("UTC", ("08:00", "16:00")), "2026-01-05 08:00", "2026-01-08 16:00", 32),
        (el.Calendar("UTC", ("00:00", "24:00")), "2026-01-03 23:00", "2026-01-06 02:00", 26),
        (el.Calendar("UTC"), "2026-01-04 09:00", "2026-01-04 15:00", 0),
        (el.Calendar("UTC", ("17:00", "01:00")), "2026-01-06 02:00", "2026-01-06 04:48", 0),
        (el.Calendar("Asia/Tokyo"), "2026-01-05 00:00", "2026-01-05 08:00", 8),
        (
            el.Calendar(
                "UTC", {"fri": ("09:00", "12:00"), 5: [("10:00", "11:00"), ("12:00", "13:00")]}
            ),
            "2026-01-05 00:00",
            "2026-01-12 00:00",
            5,
        ),
        (
            el.Calendar("Europe/Berlin", ("00:00", "24:00"), weekdays=[6]),
            "2026-10-24 00:00",
            "2026-10-27 00:00",
            25,
        ),
    ],
)
def test_known_answers(calendar, start, end, hours):
    assert worked(calendar, start, end) == hours


@settings(max_examples=60)
@given(
    st.sampled_from(
        [
            ("Europe/Berlin", "2026-03-27"),
            ("Europe/Berlin", "2026-10-23"),
            ("America/Santiago", "2026-04-02"),
            ("Australia/Lord_Howe", "2026-10-01"),
            ("Pacific/Apia", "2011-12-27"),
        ]
    ),
    st.lists(
        st.tuples(st.integers(0, 14) | st.integers(0, 95), st.integers(0, 14) | st.integers(0, 96)),
        min_size=1,
        max_size=3,
    ),
    st.sets(st.integers(0, 6), min_size=4),
    st.integers(0, 5),
    st.integers(0, 200),
    st.integers(0, 400),
)
def test_equals_counting_quarter_hours(place, spans, weekdays, holiday, offset, length):
    zone, start = place[0], datetime.fromisoformat(place[1]).replace(tzinfo=UTC) + offset * QUARTER
    off = start.date() + timedelta(holiday)

    def works(instant):
        clock = instant.astimezone(ZoneInfo(zone))
        for back in (0, 1):
            shift_day, quarter = (
                clock.date() - timedelta(back),
                clock.hour * 4 + clock.minute // 15 + 96 * back,
            )
            if (
                shift_day.weekday() in weekdays
                and shift_day != off
                and any(a <= quarter < (b if b > a else b + 96) for a, b in spans)
            ):
                return True
        return False

    hours = [tuple(f"{q // 4:02}:{q % 4 * 15:02}" for q in span) for span in spans]
    expected = sum(works(start + n * QUARTER) for n in range(length)) / 4
    assert (
        worked(el.Calendar(zone, hours, weekdays, [off]), start, start + length * QUARTER)
        == expected
    )


@pytest.mark.parametrize(
    "options",
    [
        {"time_zone": "Berlin"},
        {"hours": ("9", "17")},
        {"hours": "09:00-17:00"},
        {"weekdays": [7]},
        {"weekdays": []},
        {"holidays": ["Christmas"]},
    ],
)
def test_mistakes_are_refused(options):
    with pytest.raises(el.DeclarationError):
        el.Calendar(**{"time_zone": "UTC"} | options)
