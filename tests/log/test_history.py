"""A log's present, its history, its past, and the outcomes that travel with it."""

import gzip
import pickle
from datetime import UTC, date, datetime, timedelta

import pm4py
import polars as pl
import pytest
from hypothesis import given

import eventlog as el
from eventlog import redmine
from tests.helpers import (
    FIXTURES,
    attr,
    build_lazy_frames,
    day,
    flat,
    issue,
    issue_log,
    journal,
    move,
    rows,
    stamp,
    tracker,
)
from tests.histories import histories, resources


def days(count):
    return timedelta(days=count)


def test_stays():
    log = issue_log(
        issue(
            1,
            journal(1, 3, move(1, 2)),
            journal(2, 4, move(2, 2)),
            journal(3, 6, move(2, 5)),
            status=5,
        ),
        issue(2, journal(4, 2, move(1, 2)), journal(5, 7, notes="later"), status=4),
        issue(3, status=5, closed_on=stamp(10)),
        issue(4, created=2),
    )
    assert rows(log.history("status")) == [
        (1, "New", day(1), day(3)),
        (1, "In Progress", day(3), day(6)),
        (1, "Closed", day(6), None),
        (2, "New", day(1), day(2)),
        (2, "In Progress", day(2), day(7)),
        (2, "Feedback", day(7), None),
        (3, None, day(1), day(10)),
        (3, "Closed", day(10), None),
        (4, "New", day(2), None),
    ]
    assert el.audit(log).details["unexplained_values"].rows() == [(2, "status")]
    found = rows(el.time_in_status(log, as_of=day(17)).filter(case_id=3), "status", "duration")
    assert found == [(None, days(9)), ("Closed", days(0))]


def test_values_are_as_in_the_cases():
    details = [
        attr("due_date", None, "2024-02-01"),
        attr(3, "1", "2", "cf"),
        attr(4, None, "a", "cf"),
    ]
    fields = [
        {"id": 3, "name": "Points", "field_format": "int"},
        {"id": 4, "name": "Tags", "field_format": "list", "multiple": True},
    ]
    values = [{"id": 3, "value": "2"}, {"id": 4, "value": ["a"]}]
    log = issue_log(
        issue(1, journal(1, 2, *details), due_date="2024-02-01", custom_fields=values),
        fields=fields,
        custom_fields=["Points", "Tags"],
    )
    assert rows(log.history("due_date"), "value") == [(None,), (date(2024, 2, 1),)]
    assert rows(log.history("Points"), "value") == [(1,), (2,)]
    with pytest.raises(el.DeclarationError, match="'Tags' has no history"):
        log.history("Tags")


@given(histories(), resources)
def test_partitioned_history_equals_lazy_plan(issues, resources):
    log = issue_log(*issues)
    frames = build_lazy_frames(log)
    for attribute in ("status", "assignee", "is_closed"):
        assert rows(log.using(**resources).history(attribute)) == rows(frames.history(attribute))


def test_history_belongs_to_the_case(lab_tables, lab):
    others = [
        redmine.ISSUES.without("Take Note", "Change Assignee").build(lab_tables),
        redmine.ISSUES.only("notes").build(lab_tables),
        redmine.STATUSES.build(lab_tables),
        lab.filter_events("sorting = 0"),
        pickle.loads(pickle.dumps(lab.collect())),
    ]
    for attribute in ("status", "assignee"):
        assert [rows(log.history(attribute)) for log in others] == [
            rows(lab.history(attribute))
        ] * 5


def test_people_in_a_history_get_their_pseudonyms(lab):
    log = el.pseudonymize(el.merge({"a": lab}), key="k")
    today = log.history("assignee").filter(pl.col("until").is_null())
    assert rows(today, "case_id", "value") == rows(log.cases, "case_id", "assignee")
    people = log.history("assignee").collect()["value"].drop_nulls()
    assert people.str.contains(r"^u[0-9a-f]{16}$").all()
    assert people.n_unique() == lab.history("assignee").collect()["value"].drop_nulls().n_unique()


def test_outcomes_travel_with_statuses_and_only(lab_tables, lab):
    expected = rows(el.throughput(lab).drop("users"))
    for process in (redmine.STATUSES, redmine.ISSUES.only("Raise Issue", "Close Issue")):
        assert rows(el.throughput(process.build(lab_tables)).drop("users")) == expected
    assert rows(el.summarize(redmine.STATUSES.build(lab_tables)), "done", "running") == [(283, 104)]
    unseen = tracker(issue(1, status=5, closed_on=stamp(10)))
    assert rows(el.throughput(redmine.STATUSES.build(unseen)), "duration") == [(days(9),)]
    notes = tracker(
        *(
            issue(n, journal(n, 2, notes="a"), journal(n + 9, 4, notes="b"), status=n)
            for n in (1, 5)
        )
    )
    found = rows(el.throughput(redmine.ISSUES.only("notes").build(notes)), "state", "duration")
    assert found == [("running", None), ("done", days(2))]


def test_a_period_goes_by_the_end_of_the_case():
    june = 160
    log = issue_log(
        issue(1, journal(1, 9, move(1, 5)), journal(2, june, notes="late"), status=5),
        issue(2, journal(3, june, move(1, 5)), status=5),
        issue(3, journal(4, june, notes="still open")),
        issue(4),
    )

    def kept(cases, start="2024-06-01"):
        return [
            case
            for (case,) in rows(
                log.filter_period(start, "2024-07-01", cases=cases).cases, "case_id"
            )
        ]

    assert (kept("ended"), kept("overlapping"), kept("overlapping", "2024-06-20")) == (
        [2],
        [2, 3, 4],
        [],
    )


def test_done_as_it_then_was():
    log = issue_log(issue(1, journal(1, 2, move(1, 5)), journal(2, 5, move(5, 1))))
    states = [rows(el.throughput(log, as_of=day(n)), "state", "age") for n in (0, 1.5, 3, 6)]
    assert states == [[], [("running", days(0.5))], [("done", None)], [("running", days(5))]]


def test_what_needs_a_history_does_not_take_todays_values(lab, tmp_path):
    tidied = lab.with_case_columns(pl.col("status").str.to_uppercase())
    el.write_xes(lab, tmp_path / "a.xes")
    for log in (tidied, el.read_xes(tmp_path / "a.xes")):
        for measure in (el.backlog, el.time_in_status):
            with pytest.raises(el.DeclarationError, match="history"):
                measure(log)
    with pytest.raises(el.DeclarationError, match="at which this log was cut"):
        lab.as_of("2025-01-01").as_of("2026-01-01")


def test_closed_with_no_note_is_not_reached():
    log = issue_log(issue(1, journal(1, 2, move(1, 5)), status=5), issue(2))
    assert rows(el.throughput(log, end="Take Note"), "state") == [("not_reached",), ("running",)]


def test_variants_take_durations_from_finished_cases():
    notes = [journal(n, n + 1, notes="x") for n in (1, 2, 9)]
    log = issue_log(
        issue(1, notes[0], status=5, closed_on=stamp(1)), issue(2, notes[1]), issue(3, notes[2])
    )
    assert rows(el.variants(log), "cases", "running", "median") == [(2, 2, None), (1, 0, days(1))]
    assert rows(el.end_activities(log)) == [("Take Note", 3, 2)]


def test_the_present_and_the_zone(tmp_path):
    log = issue_log(issue(1), issue(2, created=9), time_zone="Asia/Tokyo")
    first = log.filter_cases("case_id = 1")
    first.save(tmp_path)
    for each in (first, first.collect(), el.load(tmp_path)):
        assert (each.present, each.time_zone) == (day(9), "Asia/Tokyo")
    for moment in ("2027-01-01", date(2027, 1, 1), datetime(2027, 1, 1)):
        assert log.as_of(moment).present == datetime(2026, 12, 31, 15, tzinfo=UTC)
    assert log.in_zone("UTC").as_of("2027-01-01").present == datetime(2027, 1, 1, tzinfo=UTC)
    synced = redmine.ISSUES.build(redmine.read(FIXTURES / "formats/1/redmine"))
    assert synced.present == datetime(2027, 1, 2, 15, 38, 22, 508270, tzinfo=UTC)


def test_a_pause_needs_a_history():
    log = flat(
        (1, "Open", 1), (1, "Wait", 2), (1, "Reassign", 3), (1, "Resume", 5), (1, "Close", 6)
    )
    with pytest.raises(el.DeclarationError, match="from_snapshots"):
        el.throughput(log, pause="Wait")
    statuses = log.filter_events("activity <> 'Reassign'")
    assert rows(el.throughput(log, pause="Wait", statuses=statuses), "duration") == [(days(2),)]


def test_a_flat_log_with_no_user_column_has_no_users():
    merged = el.merge({"a": flat((1, "x", 1)), "b": flat((1, "x", 1, "ann"))})
    assert rows(el.throughput(merged), "users") == [(None,), (1,)]


@pytest.mark.parametrize("resources", [{}, {"part_rows": 2}])
def test_a_history_of_ones_own(resources):
    audit = [
        (1, 2, "state", "new", "wait"),
        (1, 4, "state", "wait", "paid"),
        (1, 6, "amount", "5", "0"),
        (2, 3, "state", "new", "paid"),
    ]
    tables = {
        "orders": pl.DataFrame(
            {"id": [1, 2], "at": [day(1)] * 2, "state": "paid", "amount": [0, 7]}
        ),
        "audit": pl.DataFrame(
            [(c, day(d), *rest) for c, d, *rest in audit],
            ["id", "at", "field", "old", "new"],
            orient="row",
        ).with_row_index("n"),
    }
    changes = {"changed_attr": "field", "changed_from": "old", "changed_to": "new"}
    process = el.Process(
        cases=el.Cases("orders", id="id", attributes=["state", "amount"]),
        sources=[
            el.EventSource(
                "orders",
                "orders",
                case="id",
                timestamp="at",
                origin="id",
                activities=[el.Activity("Order")],
            ),
            el.EventSource(
                "audit",
                "audit",
                case="id",
                timestamp="at",
                origin="n",
                activities=[el.Activity("Edit")],
                **changes,
            ),
        ],
        span=el.Span("Order", "Edit", done="state = 'paid' AND amount = 0"),
        history=[el.History("state", "audit"), el.History("amount", "audit")],
    )
    log = process.build(tables).using(**resources)
    assert rows(log.history("amount"), "value", "since") == [(5, day(1)), (0, day(6)), (7, day(1))]
    assert rows(el.trend(log, "1d"), "open") == [(2,)] * 5 + [(1,)]
    assert rows(el.throughput(log, pause={"state": "wait"}), "duration") == [(days(3),), (None,)]
    assert rows(log.as_of(day(5)).cases) == [(1, "paid", 5), (2, "paid", 7)]
    astray = process.model_copy(update={"history": (el.History("state", "audit", field="STATE"),)})
    assert el.audit(astray, tables).details["history_never_changes"].rows() == [("state",)]
    for history, message in [
        (el.History("stat", "audit"), "'state'"),
        (el.History("state", "audit", new="nw"), "'nw'"),
    ]:
        with pytest.raises(el.DeclarationError, match=message):
            process.model_copy(update={"history": (history,)}).build(tables)


def test_the_lab_a_month_earlier(tmp_path):
    def opened(name):
        path = tmp_path / name
        path.write_bytes(
            gzip.decompress((FIXTURES / f"lab/{name}/redmine.sqlite3.gz").read_bytes())
        )
        return redmine.ISSUES.build(redmine.read(path, time_zone="UTC", custom_fields=["Severity"]))

    def by_case(log):
        found = {row[0]: {"case": row} for row in rows(log.cases.drop("author"))}
        for case, *event in rows(
            log, "case_id", "activity", "timestamp", "changed_from", "changed_to"
        ):
            found[case].setdefault("events", []).append(event)
        for case, *outcome in rows(el.throughput(log), "case_id", "state", "duration"):
            found[case]["outcome"] = outcome
        return found

    before = opened("before")
    then, was = by_case(opened("after").as_of(before.present)), by_case(before)
    differing = {
        case: [
            part
            for part in ("case", "events", "outcome")
            if then.get(case, {}).get(part) != was.get(case, {}).get(part)
        ]
        for case in {*then, *was}
        if then.get(case) != was.get(case)
    }
    assert differing == {
        211: ["events"],  # A note was deleted.
        216: ["case", "events", "outcome"],  # The issue was deleted.
        297: ["case"],  # Its assignee's account was deleted, which Redmine does not journal.
    }


def hours(*numbers):
    return [day(1) + timedelta(hours=n) if n is not None else None for n in numbers]


def lasting(starts, ends, **options):
    frame = pl.DataFrame(
        {"c": 1, "a": list("abc")[: len(starts)], "t": hours(*starts), "e": hours(*ends)}
    )
    return el.from_frame(frame, case="c", activity="a", timestamp="t", end_timestamp="e", **options)


def test_events_that_last(tmp_path):
    log, hour = lasting([9, 12], [10, 15]), timedelta(hours=1)
    assert rows(el.throughput(log), "duration") == rows(el.variants(log), "median") == [(6 * hour,)]
    assert rows(el.directly_follows(log), "median") == [(2 * hour,)]
    assert rows(el.activity_counts(log), "activity", "mean", "median") == [
        ("a", hour, hour),
        ("b", 3 * hour, 3 * hour),
    ]
    assert log.present == hours(15)[0]
    assert pm4py.get_service_time(el.to_pm4py(log), start_timestamp_key="start_timestamp") == {
        "a": 3600,
        "b": 10_800,
    }
    assert rows(el.throughput(log, as_of=hours(13)[0]), "state") == [("running",)]
    for lifecycle in (False, True):
        el.write_xes(log, tmp_path / "a.xes", lifecycle=lifecycle)
        assert (tmp_path / "a.xes").read_text().count("<event>") == 2 + 2 * lifecycle
        assert rows(el.read_xes(tmp_path / "a.xes"), "timestamp", "end_timestamp") == rows(
            log, "timestamp", "end_timestamp"
        )


def test_overlaps_and_missing_times_of_events_that_last():
    log, hour = lasting([9, 10, None], [18, 11, 12]), timedelta(hours=1)
    assert rows(el.throughput(log), "duration") == [(9 * hour,)]
    assert rows(el.throughput(log, end="b"), "duration") == [(2 * hour,)]
    assert rows(el.directly_follows(log), "median") == [(0 * hour,), (hour,)]
    assert rows(log, "timestamp")[-1] == (*hours(12),)


def test_format_1_has_no_history_and_says_so():
    log = el.load(FIXTURES / "formats/1/log")
    for call in (
        el.trend,
        el.backlog,
        el.time_in_status,
        lambda log: log.history("status"),
        lambda log: log.as_of(day(2)),
        lambda log: el.summarize(log, pause="New"),
    ):
        with pytest.raises(el.DeclarationError, match="Build the log again"):
            call(log)
    assert rows(el.throughput(log, as_of=day(11)), "age") == [(None,), (days(10),)]


def test_format_2_opens():
    for log in (
        el.load(FIXTURES / "formats/2/log"),
        redmine.ISSUES.build(redmine.read(FIXTURES / "formats/2/redmine")),
    ):
        assert rows(log.history("status")) == [
            (1, "New", day(1), day(3)),
            (1, "Closed", day(3), None),
            (2, "New", day(1), None),
        ]
        assert rows(el.throughput(log), "state", "users") == [("done", 2), ("running", None)]


@pytest.mark.parametrize("origin", ["field", "position"])
def test_one_save_may_change_a_field_twice(origin):
    lines = {"line": [2, 1], "old": ["paid", "new"], "new": ["hold", "paid"]}
    tables = {
        "orders": pl.DataFrame({"id": [1], "state": "hold", "created": day(1)}),
        "saves": pl.DataFrame({"save": [10], "id": 1, "at": day(2)}),
        "fields": pl.DataFrame({**lines, "save": 10, "field": "state"}),
    }
    source = el.EventSource(
        "changes",
        "fields",
        saves=el.Saves("saves", key="save", order="line"),
        case="id",
        timestamp="at",
        origin=["save", origin],
        changed_attr="field",
        changed_from="old",
        changed_to="new",
        activities=[el.Activity("Change")],
    )
    cases = el.Cases("orders", id="id", attributes=["state"], start="created")
    process = el.Process(cases=cases, sources=[source], history=[el.History("state", "changes")])
    assert rows(process.build(tables).history("state"), "value") == [("new",), ("paid",), ("hold",)]


def test_a_measure_that_reads_a_missing_column_is_told_what_there_is(lab):
    with pytest.raises(el.DeclarationError, match="duration.*'tracker'.*el.throughput") as error:
        lab.apply(lambda frames: frames.cases.select("duration"))
    assert "__" not in str(error.value)
