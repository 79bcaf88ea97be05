"""Saves and comments that have the same timestamp."""

from itertools import pairwise, permutations

from hypothesis import given, settings
from hypothesis import strategies as st

import eventlog as el
from eventlog import jira
from tests.helpers import rows, steps
from tests.jira_replies import (
    build_log,
    get_column,
    make_account,
    make_comment,
    make_custom_item,
    make_issue,
    make_item,
    make_save,
    make_transition,
    read_tables,
)


@st.composite
def shuffled_walks(draw):
    """Return a sequence of status ids, and a save id and a day for each step."""
    status_ids = [1]
    for _ in range(draw(st.integers(2, 9))):
        status_ids.append(draw(st.sampled_from(sorted({1, 2, 4, 5} - {status_ids[-1]}))))
    step_count = len(status_ids) - 1
    days = draw(st.lists(st.integers(2, 4), min_size=step_count, max_size=step_count))
    return status_ids, draw(st.permutations(range(1, step_count + 1))), sorted(days)


@settings(max_examples=10)
@given(st.lists(shuffled_walks(), min_size=20, max_size=20))
def test_each_status_change_starts_where_the_previous_one_ended(walks):
    issues = []
    for number, (status_ids, save_ids, days) in enumerate(walks):
        saves = [
            make_save(100 * number + save_id, day_number, make_transition(*pair))
            for save_id, day_number, pair in zip(save_ids, days, pairwise(status_ids), strict=True)
        ]
        issues.append(make_issue(number, *saves, status_id=status_ids[-1]))
    events = build_log(issues).events.drop_nulls("changed_to").collect()
    for number, (status_ids, _, _) in enumerate(walks):
        changes = events.filter(case_id=f"SHOP-{number}")
        assert changes["changed_from"].to_list() == ["1", *changes["changed_to"][:-1]]
        assert changes["changed_to"][-1] == str(status_ids[-1])


def test_chains_of_several_fields_order_the_saves_together():
    item_lists = [
        [make_item("assignee", None, "u7")],
        [make_item("assignee", "u7", "u8"), make_transition(1, 2)],
        [make_transition(2, 5), make_custom_item("Team", None, None, "Red", "Green")],
        [make_custom_item("Team", None, None, "Green", "Blue")],
    ]
    issues = [
        make_issue(
            number,
            *(
                make_save(10 * number + save_id, 2, *items, author=make_account(index))
                for index, (save_id, items) in enumerate(zip(save_ids, item_lists, strict=True))
            ),
            status_id=5,
            assignee=make_account(8),
        )
        for number, save_ids in enumerate(permutations(range(1, 5)))
    ]
    users = get_column(build_log(issues).events, "user")
    assert users == ["u1", "u0", "u1", "u1", "u2", "u2", "u3"] * 24


def test_both_processes_follow_the_chain_and_keep_the_save_ids():
    saves = [make_save(8, 2, make_transition(1, 5)), make_save(7, 2, make_transition(5, 1))]
    tables = read_tables(make_issue(1, *saves))
    log = jira.ISSUES.build(tables)
    assert [key.split(":")[0] for key in get_column(log.events, "origin_key")[1:]] == ["8", "7"]
    assert get_column(log.history("status"), "value") == ["New", "Closed", "New"]
    assert steps(jira.STATUSES.build(tables)) == ["New", "Closed", "New"]
    assert el.audit(log).findings["rows"].sum() == 0


def test_saves_that_form_no_chain_keep_the_order_of_their_ids():
    saves = [make_save(10, 2, make_transition(1, 4)), make_save(9, 2, make_transition(1, 2))]
    assert get_column(build_log(make_issue(1, *saves)).events, "changed_to") == [None, "2", "4"]


def test_comments_are_ordered_by_id_and_precede_saves():
    comments = [make_comment(id_, 2, make_account(id_)) for id_ in (10, 9)]
    issue = make_issue(1, make_save(1, 2, make_transition(1, 5)), status_id=5, comments=comments)
    assert rows(build_log(issue), "activity", "user")[1:] == [
        ("Take Note", "u9"),
        ("Take Note", "u10"),
        ("Close Issue", "u2"),
    ]
