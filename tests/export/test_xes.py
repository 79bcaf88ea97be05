"""The XES writer and the pm4py frame."""

import gzip
import zlib
from datetime import date, timedelta

import pm4py
import polars as pl
import pytest
from lxml import etree

import eventlog as el
from eventlog.export import xes
from tests.helpers import day, rows

SPECIAL_TEXT = 'R&D <"x">\n\t\r\x0b\uffff é'


def write_and_parse(log, path, **options):
    el.write_xes(log, path, **options)
    return etree.parse(path).getroot()


def get_attributes(element):
    return {
        child.get("key"): (child.tag, child.get("value"))
        for child in element
        if child.tag != "event"
    }


def build_log(**columns):
    frame = pl.DataFrame({"c": ["2024", "2024", "b"], "a": "x", "t": day(1), **columns})
    return el.from_frame(frame, case="c", activity="a", timestamp="t")


def test_types_and_nulls(tmp_path):
    columns = {
        "f": [1.5, None, float("nan")],
        "i": [None, 2, 3],
        "d": [date(9999, 12, 31), date(1969, 7, 20), None],
        "big": [float("-inf")] * 3,
        "w": timedelta(minutes=1),
        "l": [[1], None, []],
        "case:k": [True, True, None],
    }
    root = write_and_parse(
        build_log(t=day(1) + timedelta(microseconds=120), **columns), tmp_path / "a.xes"
    )
    first, second, third = map(get_attributes, root.iter("event"))
    assert "big" not in first
    assert (first["f"], second["i"], first["w"], first["l"]) == (
        ("float", "1.5"),
        ("int", "2"),
        ("float", "60.0"),
        ("string", "[1]"),
    )
    assert (first["d"], second["d"]) == (
        ("date", "9999-12-31T00:00:00+00:00"),
        ("date", "1969-07-20T00:00:00+00:00"),
    )
    assert first["time:timestamp"] == ("date", "2024-01-01T00:00:00.000120+00:00")
    assert not {"f", "l"} & {*second} | {"f", "d"} & {*third} | {"i"} & {*first}
    assert [*map(get_attributes, root.iter("trace"))] == [
        {"concept:name": ("string", "2024"), "k": ("boolean", "true")},
        {"concept:name": ("string", "b")},
    ]


def test_text_stays_text(tmp_path):
    root = write_and_parse(
        build_log(a=SPECIAL_TEXT, **{SPECIAL_TEXT: SPECIAL_TEXT, "^x$": "y"}), tmp_path / "a.xes"
    )
    expected = SPECIAL_TEXT.replace("\x0b", "\ufffd").replace("\uffff", "\ufffd")
    event = get_attributes(next(root.iter("event")))
    assert event["concept:name"] == event[expected] == ("string", expected)
    assert event["source_^x$"] == ("string", "y")


def test_ids_stay_text_in_pm4py():
    frame = el.to_pm4py(build_log(i=[None, 2, 3], d=date(9999, 12, 31)))
    assert frame["case:concept:name"].tolist() == ["2024", "2024", "b"]
    assert (frame["i"].dtype, frame["d"][0].year) == ("Int64", 9999)


def test_pm4py_reads_the_file_for_any_batch_size(lab, tmp_path, monkeypatch):
    el.write_xes(lab, tmp_path / "whole.xes")
    monkeypatch.setattr(xes, "BATCH_ROWS", 7)
    el.write_xes(lab.using(part_rows=2000), tmp_path / "parts.xes.gz")
    compressed = (tmp_path / "parts.xes.gz").read_bytes()
    assert gzip.decompress(compressed) == zlib.decompress(compressed, 31)
    assert gzip.decompress(compressed).split() == (tmp_path / "whole.xes").read_bytes().split()
    frame = pm4py.read_xes(
        str(tmp_path / "parts.xes.gz"), variant="iterparse", show_progress_bar=False
    )
    read_back = frame[["case:concept:name", "concept:name", "time:timestamp", "case:project"]]
    assert [*read_back.itertuples(index=False, name=None)] == rows(
        el.to_flat(lab), pl.col("case_id").cast(pl.String), "activity", "timestamp", "case:project"
    )


@pytest.mark.parametrize(
    ("apply_filter", "counts"),
    [
        (lambda log: log, (387, 3067)),
        (lambda log: log.filter_cases(pl.lit(False)), (0, 0)),
        (lambda log: log.filter_events(pl.lit(False)), (387, 0)),
        (lambda log: log.filter_events("activity = 'Take Note'"), (387, 507)),
    ],
)
def test_the_file_is_valid_against_the_ieee_schema(lab, corpus, tmp_path, apply_filter, counts):
    root = write_and_parse(apply_filter(lab), tmp_path / "a.xes")
    etree.XMLSchema(file=corpus / "xes-schema/xes-ieee-1849-2016.xsd").assertValid(root)
    assert (len(root.findall("trace")), len(root.findall("trace/event"))) == counts
    assert [tag.get("prefix") for tag in root.iter("extension")] == ["concept", "time", "org"]


def test_attributes_selects_the_written_columns(lab, tmp_path):
    trace = write_and_parse(lab, tmp_path / "a.xes", attributes=["project", "sorting"]).find(
        "trace"
    )
    assert [*get_attributes(trace), *get_attributes(trace.find("event"))] == [
        "concept:name",
        "project",
        "eventlog_done",
        "concept:name",
        "time:timestamp",
        "org:resource",
        "sorting",
        "eventlog_span",
    ]


def test_the_note_lists_no_value_of_an_omitted_attribute(lab, tmp_path):
    el.write_xes(lab, tmp_path / "all.xes")
    el.write_xes(lab, tmp_path / "narrow.xes", attributes=["project"])
    assert "Urgent" in (tmp_path / "all.xes").read_text().partition("<trace>")[0]
    assert "Urgent" not in (tmp_path / "narrow.xes").read_text()


def test_a_failed_write_leaves_the_old_file(lab, tmp_path):
    (tmp_path / "a.xes").write_text("old")
    with pytest.raises(el.EventLogError):
        el.write_xes(lab.filter_events(pl.col("origin_key").cast(pl.Int64) > 0), tmp_path / "a.xes")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.xes", "old")]
