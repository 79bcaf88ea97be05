"""Custom fields as case attributes."""

import pytest

import eventlog as el
from tests.helpers import day, rows
from tests.jira_replies import (
    build_log,
    format_day,
    get_column,
    make_account,
    make_custom_item,
    make_issue,
    make_save,
    make_search_page,
    read_tables,
)


def make_field(number, name="Team", **members):
    return {"id": f"customfield_{number}", "name": name, "custom": True, **members}


def test_fields_are_read_only_on_request_by_name_or_id():
    issue = make_issue(
        1,
        make_save(1, 2, make_custom_item("Story Points", None, None, "3", "5")),
        customfield_1=5.0,
        customfield_2={"value": "Gold"},
        customfield_3=[{"name": "b"}, {"name": "a"}],
        customfield_4=make_account(8),
    )
    assert "Gold" not in el.to_flat(build_log(issue)).collect().write_json()
    log = build_log(
        make_search_page(issue, names={"customfield_2": "Tier"}),
        names=True,
        custom_fields=["story points", "Tier", 3, "customfield_4"],
    )
    assert rows(log.cases, "Story Points", "Tier", "cf_3", "cf_4") == [
        (5, "Gold", "a, b", "Person 8")
    ]
    assert get_column(log.history("Story Points"), "value") == [3, 5]
    assert "Person" not in el.to_flat(el.pseudonymize(log, key="k")).collect().write_json()


@pytest.mark.parametrize(
    ("value", "item_id", "item_text", "expected", "is_tracked"),
    [
        ({"value": "EU", "child": {"value": "DE"}}, "2", "Parent values: EU(1)Level 1 values: DE(2)", "EU - DE", True),
        (format_day(5), "2024-01-05T01:00:00+0100", "5/Jan/24", day(5), True),
        ([make_account(8), make_account(7)], "[u7, u8]", "[Person 7, Person 8]", "u7, u8", False),
        (["com.atlassian.greenhopper.Sprint@1[id=1,name=One,goal=Secret]"], "1", "One", "One", False),
        ({"requestType": {"name": "Access"}}, "1", "desk/access", "Access", False),
    ],
)  # fmt: skip
def test_value_type_determines_the_attribute(value, item_id, item_text, expected, is_tracked):
    save = make_save(1, 2, make_custom_item("Team", None, item_id, None, item_text))
    log = build_log(make_issue(1, save, customfield_1=value), custom_fields="Team")
    assert get_column(log.cases, "Team") == [expected]
    assert ("Team" in log.tracked) == is_tracked
    assert not is_tracked or get_column(log.history("Team"), "value") == [None, expected]
    assert "Person" not in el.to_flat(log).collect().write_json()


@pytest.mark.parametrize(
    ("schema_type", "item_id", "item_text", "expected"),
    [
        ("option", "7", "Red", "Red"),
        ("number", None, "3", 3),
        ("user", "4711", "Person 7", "4711"),
        ("date", "2024-01-05", "5/Jan/24", day(5).date()),
        (None, "7", "Red", "Red"),
        (None, None, "Text", "Text"),
        (None, "u7", "Person 7", "u7"),
        (None, format_day(5), "5/Jan/24", day(5)),
    ],
)
def test_field_that_is_null_on_every_issue_has_a_history(schema_type, item_id, item_text, expected):
    save = make_save(1, 5, make_custom_item("Team", item_id, None, item_text))
    field_list = [make_field(1, schema={"type": schema_type})] if schema_type else []
    log = build_log(make_issue(1, save, customfield_1=None), field_list, custom_fields="Team")
    assert get_column(log.history("Team"), "value") == [expected, None]


def test_items_without_an_id_belong_to_the_field_of_their_name():
    save = make_save(1, 2, make_custom_item("Team", None, None, "Red", "Green", field_id=None))
    issue = make_issue(1, save, customfield_1="Green", customfield_2="Blue")
    log = build_log(issue, [make_field(1), make_field(2, "Group")], custom_fields=[1, 2])
    assert get_column(log.history("Team"), "value") == ["Red", "Green"]
    assert get_column(log.history("Group"), "value") == ["Blue"]
    with pytest.raises(el.DataError, match="customfield_2 is ambiguous"):
        read_tables(issue, [make_field(1), make_field(2)], custom_fields=2)


def test_items_with_an_id_separate_fields_of_one_name():
    save = make_save(1, 2, make_custom_item("Team", None, None, "Red", "Green"))
    replies = make_issue(1, save, customfield_1="Green", customfield_2="Blue"), make_field(2)
    assert get_column(build_log(*replies, custom_fields=2).history("Team"), "value") == ["Blue"]
    with pytest.raises(el.DeclarationError, match="Several custom fields are named 'Team'"):
        read_tables(*replies, custom_fields="Team")
