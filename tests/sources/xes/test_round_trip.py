"""A log and its XES round trip agree."""

import random
from datetime import date, time, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import eventlog as el
from eventlog import sap
from tests.helpers import FIXTURES, day, flat, rows

AWKWARD_NAMES = [
    *("concept:name", "source:concept:name", "org:resource", "start_timestamp", "source_sorting"),
    *("eventlog_span", "eventlog_done", "eventlog_end", "concept:instance", "suspended_time"),
    *("lifecycle:transition", "a <b>", "self"),
]
VALUES = [
    ["start", "complete", "Closed"],
    ["", " a\n", '<&">', "007"],
    [0, -(2**63), 7],
    [0.1, 1e300],
    [True, False],
    [date(1969, 7, 20)],
    [day(2.25)],
    [timedelta(microseconds=1), timedelta(days=-3)],
    [time(9, 30)],
]
CASE_IDS = [
    [1, 9, 10],
    ["b", "a (2)", "10"],
    [date(2024, 1, 1), date(2023, 1, 1)],
    [day(1), day(2.5)],
]


def assert_round_trip(log, path, **options):
    el.write_xes(log, path, **options)
    copy = el.read_xes(path)
    for measure in (lambda log: log.events, lambda log: log.cases, el.throughput, el.summarize):
        expected, actual = measure(log).collect(), measure(copy).collect()
        assert (actual.columns, actual.rows()) == (expected.columns, expected.rows())
    assert (copy.present, copy.activities, copy.time_zone) == (
        log.present,
        log.activities,
        log.time_zone,
    )
    return copy


def generate_log(generator):
    def draw(values):
        return [generator.choice(values) for _ in range(12)]

    days = [day(number) for number in (1, 2, 2.000001, 3, 40)]
    columns = {
        "id": draw(generator.choice(CASE_IDS)),
        "step": ["Open", "Close", *draw(["Open", "Close", "Fix (closed)"])[2:]],
        "at": draw(days),
        "by": draw(generator.choice([[None, "ann", "bob"], [None, 1, 2]])),
    }
    if generator.random() < 0.6:
        columns["end_timestamp"] = draw([None, *days])
    case_names = [f"case:{name}" for name in (*AWKWARD_NAMES, "user", "sorting")]
    for name in generator.sample(AWKWARD_NAMES, 4) + generator.sample(case_names, 3):
        columns[name] = draw([None, *generator.choice(VALUES)])
    log = el.from_frame(
        pl.DataFrame(columns),
        case="id",
        activity="step",
        timestamp="at",
        user="by",
        lifecycle="keep",
        time_zone=generator.choice([None, "Asia/Tokyo"]),
        span=generator.choice([None, ("Open", "Close"), (el.last("Open"), el.first("Close"))]),
    )
    return log.filter_events(pl.col("timestamp") < day(generator.choice([30, 50])))


@pytest.mark.parametrize("seed", range(16))
def test_generated_logs(tmp_path, seed):
    log = generate_log(random.Random(seed)).collect()
    assert_round_trip(log, tmp_path / "a.xes", lifecycle=seed % 2 == 1)


def test_presets(lab, tmp_path, monkeypatch):
    monkeypatch.setattr("eventlog.io.files.CHUNK_BYTES", 2**16)
    purchasing = sap.PURCHASE_TO_PAY.build(
        sap.read(FIXTURES / "sap/plain", time_zone="Europe/Berlin")
    )
    shaped = lab.with_case_columns(took=pl.col("duration"), text=pl.lit('<a>\n"&amp;'))
    for log in (purchasing, shaped.filter_events("case_id > 3"), lab.as_of("2025-09-01")):
        assert_round_trip(log.collect(), tmp_path / "a.xes.gz")
    copy = assert_round_trip(lab, tmp_path / "a.xes")
    assert_frame_equal(el.summarize(copy, by="priority"), el.summarize(lab, by="priority"))


def test_a_value_over_libxml2s_default_limit(tmp_path):
    log = flat((1, "a", 1)).with_case_columns(text=pl.lit("x" * 10_000_001 + "&"))
    assert_round_trip(log, tmp_path / "a.xes")


def test_lifecycle_modes_apply_to_written_transitions(tmp_path):
    frame = pl.DataFrame({"id": 1, "step": "a", "at": [day(1)], "end_timestamp": day(2)})
    log = el.from_frame(frame, case="id", activity="step", timestamp="at")
    el.write_xes(log, path := tmp_path / "a.xes", lifecycle=True)
    columns = "timestamp", "lifecycle:transition"
    assert rows(el.read_xes(path, lifecycle="keep"), *columns) == [
        (day(1), "start"),
        (day(2), "complete"),
    ]
    assert rows(el.read_xes(path, lifecycle="complete"), *columns) == [(day(2), "complete")]


def test_values_that_another_tool_changed_are_kept(tmp_path):
    el.write_xes(flat((1, "a", 1), (2, "a", 2)), path := tmp_path / "a.xes")
    path.write_text(path.read_text().replace('name" value="2"', 'name" value="new"'))
    assert rows(el.read_xes(path), "case_id") == [("1",), ("new",)]


def test_exports_invent_no_timestamps(tmp_path):
    frame = pl.DataFrame({"id": 1, "step": ["b", "a"]})
    log = el.from_frame(frame, case="id", activity="step", timestamp=None)
    el.write_xes(log, path := tmp_path / "a.xes", lifecycle=True)
    el.write_csv(log, tmp_path / "a.csv")
    assert "timestamp" not in (tmp_path / "a.csv").read_text()
    assert "<date" not in path.read_text()
    copy = el.read_xes(path)
    assert (rows(copy, "activity"), copy.metadata.has_timestamps) == ([("b",), ("a",)], False)
    for export in (el.to_pm4py, el.to_celonis, el.to_mpmx):
        with pytest.raises(el.DeclarationError, match="requires timestamps"):
            export(log)
