"""Traces, attributes, defaults and timestamps of other tools' files."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
import r4pm

import eventlog as el
from tests.helpers import day, rows
from tests.sources.xes.documents import count_findings, format_event, read_traces


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Sepsis_Cases-Event_Log", (1_050, 15_214, 16, 846, 461_668.5)),
        ("helpdesk", (4_580, 21_348, 14, 226, 3_443_836.5)),
    ],
)
def test_public_logs_give_their_published_figures_and_r4pms_values(corpus, name, expected):
    path = corpus / f"logs/{name}.xes.gz"
    log = el.read_xes(path)
    [(case_count, median)] = rows(el.summarize(log), "cases", "median")
    counts = len(rows(log)), len(log.activities), len(rows(el.variants(log)))
    assert (case_count, *counts, median.total_seconds()) == expected

    names = {"case:concept:name": "case_id", "concept:name": "activity", "org:resource": "user"}
    peer = r4pm.df.import_xes(str(path))[0].rename(
        names | {"time:timestamp": "timestamp"}, strict=False
    )
    events = log.events.sort(pl.col("origin_key").cast(pl.Int64)).collect()
    assert events[peer.columns].rows() == peer.cast(dict(events[["timestamp"]].schema)).rows()


def test_trace_names_and_attributes(tmp_path):
    name = '<string key="concept:name" value="é"/>'
    nested = '<list key="l"><values><int key="n" value="9"/></values></list>'
    log = read_traces(
        tmp_path,
        f'{name}<int key="n" value="1"><int key="n" value="7"/></int>{format_event("a", 1)}{format_event("b", 2)}',
        f'{name}<float key="n" value="2.5"/>{nested}',
        "<!-- <event/> -->",
        header="<?xml version='1.0' encoding='ISO-8859-1'?><!-- a > b --><log>",
        encoding="latin-1",
    )
    assert rows(log.cases) == [("3", None), ("é", 1), ("é (2)", 2.5)]
    assert rows(el.throughput(log), "duration") == [(None,), (timedelta(days=1),), (None,)]


def test_types(tmp_path):
    values = {
        "flag": ("boolean", "True", True),
        "count": ("int", "+7", 7),
        "serial": ("int", "1" * 30, "1" * 30),
        "cost": ("float", "1.5E2", 150.0),
        "born": ("date", "1960-01-02T00:00:00", datetime(1960, 1, 2)),
        "due": ("date", "2024-01-02T01:00:00+01:00", day(2)),
        "uuid": ("id", "007", "007"),
    }
    tags = "".join(f'<{t} key="{key}" value="{text}"/>' for key, (t, text, _) in values.items())
    log = read_traces(tmp_path, format_event("a", 1, elements=tags))
    assert rows(log, *values) == [tuple(expected for *_, expected in values.values())]


def test_nan_in_place_of_a_resource_is_no_user(tmp_path):
    missing = format_event("b", 2, elements='<float key="org:resource" value="nan"/>')
    log = read_traces(tmp_path, format_event("a", 1, {"org:resource": "ann"}) + missing)
    assert (rows(log, "user"), count_findings(log)) == ([("ann",), (None,)], {})


def test_keys_that_the_log_uses_get_an_unused_prefix(tmp_path):
    attributes = {"user": "a", "source_user": "b", "sorting": "c", "source_sorting": "d", "*": "e"}
    log = read_traces(tmp_path, format_event("x", 1, attributes))
    names = ["source_source_user", "source_user", "source_source_sorting", "source_sorting"]
    assert rows(log, *names, "source_*") == [("a", "b", "c", "d", "e")]


def test_global_defaults_fill_missing_attributes(tmp_path):
    header = """<log><global scope="trace"><int key="cost" value="5"/></global>
        <global><string key="org:resource" value="desk"/><string key="concept:name" value="Note"/></global>"""
    own_cost = '<int key="cost" value="9"/>'
    log = read_traces(
        tmp_path,
        own_cost + format_event("Ask", 1, {"org:resource": "ann"}),
        format_event(None, 2),
        header=header,
    )
    assert rows(log, "activity", "user") == [("Ask", "ann"), ("Note", "desk")]
    assert rows(log.cases) == [("1", 9), ("2", 5)]
    defaulted = el.audit(log).details["default_values"].rows()
    assert sorted(defaulted) == [("2", "concept:name"), ("2", "cost"), ("2", "org:resource")]


def test_placeholder_defaults_invent_no_case_time_or_user(tmp_path):
    header = """<log><global scope="trace"><string key="concept:name" value="x"/></global>
        <global scope="event"><date key="time:timestamp" value="2011-04-13T14:02:31+02:00"/>
        <string key="org:resource" value="UNKNOWN"/><string key="lifecycle:transition" value="DEFAULT"/></global>"""
    log = read_traces(tmp_path, format_event("a", 1) + format_event("b"), header=header)
    assert rows(log, "case_id", "activity", "user") == [("1", "a", None)]
    assert el.audit(log).ledger["no_time"].item() == 1


def test_the_audit_lists_what_was_left_out(tmp_path):
    nested = '<list key="tags"><values/></list><int key="n" value="1"/><int key="n" value="2"/>'
    log = read_traces(
        tmp_path,
        '<container key="address"/>' + format_event("a", 1, elements=nested),
        header='<log><int key="total" value="1"><int key="a" value="1"/></int>',
        footer=format_event("b", 2) + "</log>",
    )
    assert rows(log, "activity", "n") == [("a", 2)]
    assert count_findings(log) == {"events_outside_traces": 1, "skipped_elements": 3}
    assert el.audit(log).details["skipped_elements"].rows() == [
        ("1", "container", "address"),
        ("1", "list", "tags"),
        ("1", "int", "n"),
    ]


def test_without_timestamps_events_keep_the_document_order(tmp_path):
    steps = [
        ("b", "start"),
        ("a", "complete"),
        ("b", "complete"),
        *[(n, None) for n in "zyxwvutsr"],
    ]
    trace = "".join(format_event(n, None, {"lifecycle:transition": step}) for n, step in steps)
    log = read_traces(tmp_path, trace)
    assert rows(el.variants(log), "variant") == [([*"bazyxwvutsr"],)]
    assert not log.metadata.has_timestamps
    assert "end_timestamp" not in log.events.collect_schema()


def test_the_document_order_resolves_the_repeated_hour(tmp_path):
    trace = "".join(
        format_event(name, elements=f'<date key="time:timestamp" value="2024-10-27T{time}:00"/>')
        for name, time in [("a", "02:40"), ("b", "02:10")]
    )
    assert rows(
        read_traces(tmp_path, trace, time_zone="Europe/Berlin"), "activity", "timestamp"
    ) == [
        ("a", datetime(2024, 10, 27, 0, 40, tzinfo=UTC)),
        ("b", datetime(2024, 10, 27, 1, 10, tzinfo=UTC)),
    ]
