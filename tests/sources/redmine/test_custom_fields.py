"""Custom fields and look-ups by name."""

from datetime import date

import polars as pl
import pytest

import eventlog as el
from eventlog import redmine
from eventlog.sources.tracker.views import FORMAT_KINDS
from tests.fake_redmine import KEY, serving
from tests.helpers import attr, issue, journal, move, rows, steps, tracker

KINDS = [{"value": "71", "label": "Hardware"}, {"value": "72", "label": "Cable"}]
FIELDS = [
    {"id": 1, "name": "Severity", "field_format": "list"},
    {
        "id": 2,
        "name": "Kind",
        "field_format": "enumeration",
        "multiple": True,
        "possible_values": KINDS,
    },
    {"id": 3, "name": "Found in", "field_format": "version"},
    {"id": 4, "name": "Cost", "field_format": "float"},
    {"id": 5, "name": "Billable", "field_format": "bool"},
]
ISSUE = issue(
    1,
    journal(1, 2, attr(1, "Low", "High", "cf")),
    journal(2, 3, attr(2, None, 71, "cf")),
    journal(3, 4, attr(3, None, 4, "cf")),
    journal(4, 5, attr("checklist", None, "[]")),
    journal(5, 6, move(1, 6)),
    journal(6, 7, attr(4, "", "2.50", "cf")),
    journal(7, 8, attr(5, "0", "1", "cf")),
    status=6,
    project={"id": 9, "name": "Shop"},
    custom_fields=[{"id": 2, "value": ["71", "72"]}, {"id": 3, "value": "4"}],
)
VERSIONED = ISSUE | {"fixed_version": {"id": 4, "name": "1.0"}}
READ_OPTIONS = {"custom_fields": ["Kind", "Found in"]}


def read_attributes(tables):
    return rows(redmine.ISSUES.build(tables).cases, "Kind", "Found in")


def test_choices_and_versions_show_their_names_from_json():
    assert read_attributes(tracker(VERSIONED, fields=FIELDS, **READ_OPTIONS)) == [
        ("Cable, Hardware", "1.0")
    ]


def test_choices_and_versions_show_their_names_from_tables():
    tables = {
        **tracker(ISSUE, fields=FIELDS),
        "versions": pl.DataFrame({"id": [4], "name": "1.0"}),
        "custom_field_enumerations": pl.DataFrame(
            {"id": [71], "custom_field_id": 2, "name": "Hardware"}
        ),
        "custom_values": pl.DataFrame(
            {"customized_id": 1, "custom_field_id": [2, 3], "value": ["71", "4"]}
        ),
    }
    assert read_attributes(redmine.read(tables, **READ_OPTIONS)) == [("Hardware", "1.0")]


def test_choices_and_versions_show_their_names_from_a_server(tmp_path):
    with serving([ISSUE]) as server:
        server.lookup_responses = {
            "custom_fields.json": {"custom_fields": FIELDS},
            "projects/9/versions.json": {"versions": [{"id": 4, "name": "1.0"}]},
        }
        redmine.sync(server.url, tmp_path, api_key=KEY)
        tables = redmine.sync(server.url, tmp_path, api_key=KEY, mode="quick", **READ_OPTIONS)
    assert read_attributes(tables) == [("Cable, Hardware", "1.0")]


def build_log_with_rule(field, **values):
    rule = el.Activity("Mine", redmine.changed(field, **values))
    return redmine.ISSUES.with_activities("changes", rule).build(tracker(VERSIONED, fields=FIELDS))


@pytest.mark.parametrize(
    ("field", "values", "expected_index"),
    [
        ("Severity", {}, 1),
        ("severity", {"from_": "Low", "to": ["High"]}, 1),
        ("cf_1", {"to": "high"}, 1),
        ("Cost", {"to": 2.5, "from_": None}, 6),
        ("Billable", {"to": "Yes"}, 7),
        ("Kind", {"to": "Hardware", "from_": None}, 2),
        ("cf_2", {"to": 71}, 2),
        ("Found in", {"to": "1.0"}, 3),
        ("checklist", {}, 4),
        ("status_id", {"to": "Rejected"}, 5),
        ("status_id", {"from_": "new", "to": ["Closed", 6]}, 5),
    ],
)
def test_changed_resolves_names(field, values, expected_index):
    log = build_log_with_rule(field, **values)
    assert [
        index for index, step in enumerate(steps(log.using(part_rows=3))) if step == "Mine"
    ] == [expected_index]
    assert el.audit(log).rules.filter(activity="Mine")["rows_met"].item() == 1


@pytest.mark.parametrize(
    ("field", "values", "message"),
    [
        ("severty", {}, "Unknown field 'severty'. Did you mean 'Severity'"),
        ("status_id", {"to": "Rejcted"}, "Did you mean 'Rejected'"),
        ("Kind", {"to": "Hardwear"}, "Did you mean 'Hardware'"),
        ("assigned_to_id", {"to": "Ann"}, "holds ids"),
    ],
)
def test_unknown_name_is_an_error(field, values, message):
    with pytest.raises(el.DeclarationError, match=message):
        build_log_with_rule(field, **values)


FORMAT_EXAMPLES = {
    "int": (["9", "10"], [9, 10]),
    "progressbar": (["0", "40"], [0, 40]),
    "float": (["1.5", "2"], [1.5, 2.0]),
    "date": (["2024-01-31", "2024-02-01"], [date(2024, 1, 31), date(2024, 2, 1)]),
    "bool": (["0", "1"], [False, True]),
    "user": (["3", "4"], [3, 4]),
    "string": (["007", "8"], ["007", "8"]),
}


@pytest.mark.parametrize("field_format", FORMAT_EXAMPLES)
def test_attribute_and_history_have_the_type_of_the_format(field_format):
    (old, new), expected = FORMAT_EXAMPLES[field_format]
    tables = tracker(
        issue(1, journal(1, 2, attr(7, old, new, "cf")), custom_fields=[{"id": 7, "value": new}]),
        fields=[{"id": 7, "name": "Field", "field_format": field_format}],
        custom_fields=["Field"],
    )
    log = redmine.ISSUES.build(tables)
    values = [value for (value,) in rows(log.history("Field"), "value") + rows(log.cases, "Field")]
    assert values == [*expected, expected[-1]]
    assert {*map(type, values)} == {type(expected[0])}


def test_every_number_and_date_format_has_an_example():
    typed_formats = {name for name, kind in FORMAT_KINDS.items() if kind in ("number", "date")}
    assert typed_formats <= {*FORMAT_EXAMPLES}
