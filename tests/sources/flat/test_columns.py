"""The roles and names of a flat log's columns."""

import polars as pl
import pytest

import eventlog as el
from tests.helpers import day, rows

ROLES = {"case": "id", "activity": "step", "timestamp": "at"}


def create_frame(**columns):
    return pl.DataFrame({"id": 1, "step": ["a"], "at": day(1), **columns})


def test_timestamp_format():
    frame = create_frame(at="24|02|01", end_timestamp="24|03|01")
    log = el.from_frame(frame, **ROLES, timestamp_format="%y|%d|%m", time_zone="UTC")
    assert rows(log, "timestamp", "end_timestamp") == [(day(2), day(3))]


def test_names_that_the_log_uses_get_an_unused_prefix():
    columns = {"user": "a", "source_user": "b", "end_timestamp": "c", "case:case_id": "d"}
    log = el.from_frame(create_frame(to=day(2), **columns), **ROLES, end_timestamp="to")
    names = "source_source_user", "source_user", "source_end_timestamp"
    assert (rows(log, *names), rows(log.cases, "source_case_id")) == ([("a", "b", "c")], [("d",)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lifecycle": "pair"}, "lifecycle='pair' needs a transition column.*transition="),
        ({"sequence": "stepp"}, "Did you mean 'step'"),
        ({"timestamp": None, "end_timestamp": "at"}, "timestamp=None"),
    ],
)
def test_invalid_arguments(options, message):
    with pytest.raises(el.DeclarationError, match=message):
        el.from_frame(create_frame(), **ROLES | options)
