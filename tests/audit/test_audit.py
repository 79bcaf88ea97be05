from datetime import datetime

import polars as pl
import pytest

import eventlog as el
from eventlog import redmine, sap
from eventlog.compiler.ledger import STATUSES
from tests.compiler.test_engine import BIG, HUGE, ORDERS, process
from tests.helpers import attr, day, issue, journal, move, rows, tracker


def found(audit):
    return {check: rows for check, rows, *_ in audit.findings.rows() if rows}


@pytest.mark.parametrize("part_rows", [3, 10**6])
def test_the_ledger_accounts_for_every_row(part_rows):
    records = [
        (1, 7, day(2), 50),
        (1, 7, day(2), 50),
        (2, None, day(2), 50),
        (3, 7, None, 50),
        (4, 9, day(2), 50),
        (5, 7, day(2), 1),
        (6, 8, day(2), 7),
    ]
    changes = pl.DataFrame(records, ["n", "order", "at", "price"], orient="row")
    declared = process(
        BIG,
        HUGE,
        el.Activity("Seven", "price = 7"),
        el.Activity("Never", "price < 0"),
        user=None,
        changed_attr="price",
    ).without("Seven")
    audit = el.audit(
        declared.build(
            {
                "orders": ORDERS,
                "changes": pl.concat(
                    [
                        changes,
                        changes[:1].with_columns(
                            n=pl.lit(7, pl.Int64), price=pl.lit(500, pl.Int64)
                        ),
                    ]
                ),
            }
        ).using(part_rows=part_rows)
    )
    assert audit.ledger.to_dicts() == [
        {
            "source": "changes",
            "rows_in": 8,
            "used": 2,
            **dict.fromkeys(STATUSES[1:], 1),
            "events_out": 2,
        }
    ]
    assert sorted(rows(audit.left_out("changes"), "n", "reason")) == [
        (1, "repeated"),
        (2, "no_case"),
        (3, "no_time"),
        (4, "unknown_case"),
        (5, "no_rule"),
        (6, "dropped"),
    ]
    assert audit.rules["activity", "state"].rows() == [
        ("Big", "fired"),
        ("Huge", "shadowed"),
        ("Seven", "dropped"),
        ("Never", "never met"),
    ]
    assert audit.unnamed_changes.rows() == [("changes", "1", 1)]
    assert "Huge (changes)" in str(audit)


def test_the_lab_adds_up_in_parts(lab, lab_tables):
    audit, parted = el.audit(redmine.ISSUES, lab_tables), el.audit(lab.using(part_rows=500))
    assert audit.ledger["rows_in"].to_list() == [
        lab_tables[name].collect().height for name in ("issues", "journals", "journal_details")
    ]
    assert audit.ledger["events_out"].sum() == 3067
    assert str(parted) == str(audit)


def test_two_breaks_in_status_history():
    audit = el.audit(
        redmine.ISSUES,
        tracker(issue(1, journal(1, 2, move(1, 2)), journal(2, 3, move(3, 5)), status=2)),
    )
    assert audit.details["broken_status_history"]["at", "expected", "found"].rows() == [
        ("old value", "2", "3"),
        ("today", "5", "2"),
    ]
    assert audit.details["unknown_statuses"].rows() == [(3,)]


def test_suspicious_times_and_cases():
    issues = (
        issue(1, journal(1, 1, attr("parent_id", 1, 2)), created=2),
        issue(2, status=5),
        issue(3, created=99),
        issue(4, created="2024-10-27 02:30:00"),
    )
    audit = el.audit(redmine.ISSUES, tracker(*issues, time_zone="Europe/Berlin"), as_of=day(50))
    assert found(audit) == {
        "before_case_start": 1,
        "closed_without_time": 1,
        "implausible_dates": 2,
        "clock_change_hours": 1,
        "span_never_met": 1,
    }
    assert audit.unnamed_changes["change"].to_list() == ["parent_id"]


def test_a_flat_log_that_looks_cut_off():
    frame = pl.DataFrame({"c": [None, *range(199)], "a": "x", "t": datetime(2024, 1, 1)})
    audit = el.audit(el.from_frame(frame, case="c", activity="a", timestamp="t", time_zone="UTC"))
    assert found(audit) == {"cut_off_tables": 1, "cases_without_id": 1}
    assert audit.ledger["no_case"].item() == 1


def test_etlegacy(etlegacy):
    audit = el.audit(redmine.ISSUES, etlegacy)
    assert audit.details["implausible_dates"]["case_id"].n_unique() == 19
    assert audit.details["unknown_statuses"].rows() == [(3,)]
    assert audit.details["broken_status_history"].is_empty()


def test_sap_teaching(corpus):
    tables = sap.read(corpus / "sap/teaching", time_zone="America/Chicago")
    assert rows(sap.PURCHASE_TO_PAY.build(tables).cases, pl.len()) == [(522,)]
    assert found(el.audit(sap.PURCHASE_TO_PAY, tables)) == {
        "rows_without_key": 54,
        "span_never_met": 1,
    }


def test_a_rule_for_what_its_refinements_leave_is_not_shadowed(lab):
    rules = el.audit(lab).rules
    assert rules.filter(state="shadowed").is_empty()
    assert rules.filter(activity="Remove Relation")["state"].item() == "never met"
