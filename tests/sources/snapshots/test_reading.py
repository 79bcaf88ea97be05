"""The changes, users and attributes that `from_snapshots` derives."""

from datetime import date, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eventlog as el
from tests.helpers import FIXTURES, day, rows, steps

ROLES = {"case": "id", "timestamp": "at", "status": "state", "closed": "Closed"}


def test_incident_log_matches_reference_figures(corpus):
    log = el.from_snapshots(
        corpus / "snapshots/incident_event_log.zip",
        case="number",
        timestamp="sys_updated_at",
        status="ident_state",
        closed="Closed",
        user="sys_updated_by",
        sequence="sys_mod_count",
        opened="opened_at",
        time_zone="UTC",
        null_values="?",
    ).collect()
    assert rows(el.summarize(log), "cases", "done", "median") == [
        (24_918, 24_918, timedelta(seconds=524_820))
    ]
    assert rows(el.summarize(log, pause="Awaiting User Info"), "median") == [
        (timedelta(seconds=484_680),)
    ]


def test_only_differences_between_rows_are_changes():
    frame = pl.DataFrame(
        {
            "id": [1, 1, 1, 1, 1, None],
            "at": [day(2), day(2), day(3), day(4), None, day(4)],
            "n": ["10", "9", "11", "12", "13", "14"],
            "opened": day(1),
            "state": ["Active", "New", "Active", "Closed", "New", "New"],
            "vip": [False, False, False, True, True, True],
            "due": [date(2024, 2, 1)] * 3 + [None] * 3,
            "cost": [1.5, 1.0, 1.5, 1.5, 0, 0],
        }
    )
    log = el.from_snapshots(
        frame,
        **ROLES,
        sequence="n",
        opened="opened",
        fields={"vip": "vip", "due_date": "due", "cost": "cost"},
    )
    assert steps(log) == [
        "Raise Issue",
        "Change Custom Field",
        "Change Status",
        "Change Due Date",
        "Change Custom Field",
        "Close Issue",
    ]
    assert rows(log.history("status"), "value", "since") == [
        ("New", day(1)),
        ("Active", day(2)),
        ("Closed", day(4)),
    ]
    assert [rows(log.history(name), "value") for name in ("vip", "due_date", "cost")] == [
        [(False,), (True,)],
        [(date(2024, 2, 1),), (None,)],
        [(1,), (1.5,)],
    ]
    assert rows(el.throughput(log), "duration", "users") == [(timedelta(days=3), None)]
    assert el.audit(log).details["rows_without_case_or_time"]["row"].to_list() == [5, 6]
    assert rows(log) == rows(log.plan())


def test_closed_first_snapshot_closes_the_case_at_its_timestamp():
    frame = pl.DataFrame(
        {
            "id": [1, 2, 2],
            "at": [day(5), day(9), day(12)],
            "opened": day(1),
            "state": ["Closed", "Closed", "New"],
        }
    )
    log = el.from_snapshots(frame, **ROLES, opened="opened")
    assert rows(log.filter_events("activity = 'Close Issue'"), "timestamp") == [
        (day(5),),
        (day(9),),
    ]
    assert rows(log.history("status"), "value") == [
        (None,),
        ("Closed",),
        (None,),
        ("Closed",),
        ("New",),
    ]


def test_person_and_datetime_fields_and_unclear_order():
    frame = pl.DataFrame(
        {
            "id": 1,
            "at": day(1),
            "state": ["Closed", "New"],
            "caller": [70077, 70078],
            "seen": [day(2), day(3)],
        }
    )
    log = el.from_snapshots(frame, **ROLES, fields=["caller", "seen"])
    assert (
        "7007"
        not in el.to_flat(el.pseudonymize(log, key="k", people="caller")).collect().write_json()
    )
    assert rows(log.history("seen"), "value") == [(day(2),), (day(3),)]
    assert el.audit(log).details["unclear_order"].rows() == [(2, 1)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"closed": "Done"}, "closed status 'Done'"),
        ({"status": "stat"}, "Did you mean 'state'"),
        ({"time_zone": None}, "no time zone"),
    ],
)
def test_errors_name_the_file_and_the_cause(options, message):
    roles = {
        "case": "number",
        "timestamp": "updated_at",
        "status": "state",
        "closed": "closed",
        "time_zone": "UTC",
    }
    with pytest.raises(el.EventLogError, match=f"snapshots.csv.*{message}"):
        el.from_snapshots(FIXTURES / "snapshots.csv", **roles | options)


@settings(max_examples=8)
@given(
    st.lists(
        st.tuples(st.sampled_from("ab"), st.sampled_from("xy"), st.sampled_from([1, 2, 3, None])),
        min_size=1,
        max_size=8,
    )
)
def test_users_do_not_depend_on_followed_fields(updates):
    records = [*updates, ("Closed", "x", 4)]
    frame = pl.DataFrame(records, ["state", "team", "by"], orient="row")
    frame = frame.with_columns(id=1, at=pl.Series([day(n + 1) for n in range(len(records))]))
    expected = len({user for *_, user in records} - {None})
    for fields in ([], ["team"]):
        log = el.from_snapshots(frame, **ROLES, user="by", fields=fields)
        assert rows(el.throughput(log), "users") == [(expected,)]


def test_new_user_without_followed_change_is_one_event():
    frame = pl.DataFrame(
        {
            "id": 1,
            "at": [day(n) for n in range(1, 5)],
            "state": ["New", "New", "New", "Closed"],
            "by": ["ann", "bob", "bob", "ann"],
        }
    )
    log = el.from_snapshots(frame, **ROLES, user="by")
    assert rows(log, "activity", "timestamp", "user", "changed_attr") == [
        ("Raise Issue", day(1), "ann", None),
        ("Change Other Field", day(2), "bob", None),
        ("Close Issue", day(4), "ann", "status_id"),
    ]


def test_only_dates_and_booleans_are_declared_impersonal():
    fields = {"caller": 7, "owner": 7.0, "team": "a", "seen": day(1), "vip": True}
    frame = pl.DataFrame({"id": [1], "at": day(1), "state": "Closed", **fields})
    metadata = el.from_snapshots(frame, **ROLES, fields=[*fields]).metadata
    expected = [None, None, None, "date", "code"]
    assert [metadata.attributes.get(name) for name in fields] == expected
    assert [metadata.fields.get(f"cf_{name}") for name in fields] == expected


def test_timestamp_format_and_encoding_apply_to_a_file(tmp_path):
    path = tmp_path / "snapshots.csv"
    path.write_text("id,at,opened,state\nå,03|24|01,02|24|01,Closed\n", encoding="mac_roman")
    options = {"time_zone": "UTC", "timestamp_format": "%d|%y|%m", "encoding": "mac_roman"}
    log = el.from_snapshots(path, **ROLES, opened="opened", **options)
    assert rows(el.throughput(log), "case_id", "start", "end") == [("å", day(2), day(3))]
