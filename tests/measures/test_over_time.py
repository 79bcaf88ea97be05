"""Trend, backlog, time in a value and survival, against a plain replay and published figures."""

from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import eventlog as el
from benchmarks import tracker as generator
from eventlog import redmine, sap
from tests import replay
from tests.helpers import (
    FIXTURES,
    STATUSES,
    day,
    flat,
    issue,
    issue_log,
    journal,
    move,
    rows,
    tracker,
)
from tests.histories import days, histories, resources

NAMES = {status["id"]: status["name"] for status in STATUSES}
WEEK = timedelta(weeks=1)
zones = st.sampled_from(["UTC", "Asia/Tokyo", "America/New_York"])


def present_of(issues):
    return max(replay.when(each) for own in issues for each in (own, *own["journals"]))


@given(histories(), resources, zones)
def test_a_trend_equals_the_replay_and_adds_up(issues, resources, zone):
    log = issue_log(*issues).using(**resources).in_zone(zone)
    found, before = el.trend(log, "1w").collect().to_dicts(), 0
    for row in found:
        since, until = (replay.midnight(row["period"] + n * WEEK, ZoneInfo(zone)) for n in (0, 1))

        def count(times, since=since, until=until):
            return sum(since <= time < until for time in times)

        took = [
            replay.end(i) - replay.when(i) for i in issues if count(filter(None, [replay.end(i)]))
        ]
        assert row["period"].weekday() == 0
        assert [
            row[name] for name in ("opened", "reopened", "closed", "open", "done", "median")
        ] == [
            count(map(replay.when, issues)),
            count(time for each in issues for time in replay.reopenings(each)),
            count(time for each in issues for time in replay.closings(each)),
            sum(replay.is_open(each, until - replay.MOMENT) for each in issues),
            len(took),
            replay.middle(took),
        ]
        assert row["open"] == before + row["opened"] + row["reopened"] - row["closed"]
        before = row["open"]
    assert since <= present_of(issues) < until
    assert sum(row["opened"] for row in found) == len(issues)


@given(histories(12), resources, zones, st.sampled_from(["status", "assignee"]))
def test_a_backlog_equals_the_replay_and_the_running_cases_of_the_past(issues, resources, zone, by):
    log, expected = issue_log(*issues).using(**resources).in_zone(zone), {}
    for (period,) in rows(el.trend(log, "1w"), "period"):
        end = min(replay.midnight(period + WEEK, ZoneInfo(zone)), present_of(issues))
        last = end - replay.MOMENT * (end == replay.midnight(period + WEEK, ZoneInfo(zone)))
        ages = defaultdict(list)
        for each in (each for each in issues if replay.is_open(each, last)):
            value = replay.value_at(each, by.replace("assignee", "assigned_to"), last)
            ages[NAMES[value] if by == "status" else value].append(end - replay.when(each))
        expected |= {(period, value): (len(own), replay.middle(own)) for value, own in ages.items()}
    assert {row[:2]: row[2:] for row in rows(el.backlog(log, by=by))} == expected
    running = rows(
        el.summarize(log.as_of(last), by=by).filter(pl.col("running") > 0), by, "running"
    )
    assert dict(running) == {value: n for (p, value), (n, _) in expected.items() if p == period}


@given(histories(), resources, days)
def test_the_past_is_the_log_of_the_tables_as_they_stood(issues, resources, time):
    def then(each):
        assignee = replay.value_at(each, "assigned_to", day(time))
        return each | {
            "journals": [own for own in each["journals"] if replay.when(own) <= day(time)],
            "status": {"id": replay.value_at(each, "status", day(time))},
            "assigned_to": assignee and {"id": assignee},
        }

    past = issue_log(*issues).using(**resources).as_of(day(time))
    expected = issue_log(*(then(each) for each in issues if replay.when(each) <= day(time)))
    for measure in (
        lambda log: log.events,
        lambda log: log.cases,
        lambda log: log.history("status"),
    ):
        assert rows(measure(past)) == rows(measure(expected))
    assert rows(el.throughput(past).drop("age")) == rows(el.throughput(expected))
    assert rows(el.summarize(issue_log(*issues), as_of=day(time))) == rows(el.summarize(past))


@given(histories(), resources)
def test_as_of_the_present_changes_nothing(issues, resources):
    log = issue_log(*issues).using(**resources)
    assert log.present == present_of(issues)
    for measure in (
        lambda log: log.events,
        lambda log: log.cases,
        el.trend,
        el.backlog,
        el.survival,
    ):
        assert rows(measure(log.as_of(log.present))) == rows(measure(log))


@given(histories(), resources)
def test_time_with_each_assignee_counts_while_the_case_is_open(issues, resources):
    expected = Counter()
    for each in issues:
        for value, *stay in replay.stays(each, "assigned_to", present_of(issues)):
            expected[each["id"], value] += replay.open_time(each, *stay).total_seconds()
    found = rows(el.time_in(issue_log(*issues).using(**resources), "assignee"))
    assert (
        +Counter({(case, value): time.total_seconds() for case, value, time, _ in found})
        == +expected
    )


@given(histories(15))
def test_kaplan_meier_agrees_with_scipy(issues):
    log, present = issue_log(*issues), present_of(issues)
    done = [(replay.end(i) - replay.when(i)).total_seconds() for i in issues if replay.end(i)]
    running = [(present - replay.when(i)).total_seconds() for i in issues if not replay.end(i)]
    curve = stats.ecdf(stats.CensoredData(uncensored=done, right=running)).sf
    found = el.survival(log).collect()
    assert found["duration"].dt.total_seconds().to_list() == curve.quantiles.tolist()
    assert found["share_open"].to_list() == pytest.approx(curve.probabilities.tolist())
    assert (found["done"].sum(), found["at_risk"][0]) == (len(done), len(issues))
    expected = [
        next(iter(curve.quantiles[curve.probabilities <= share + 1e-12]), None)
        for share in (0.5, 0.1)
    ]
    [estimates] = rows(el.summarize(log), pl.col("median_all", "p90_all").dt.total_seconds())
    assert [*estimates] == expected or not running
    assert running or estimates[0] == int(replay.middle(done))


def test_the_middle_age_of_many_cases(tmp_path):
    log = redmine.ISSUES.build(redmine.read(generator.generate(tmp_path, 20_000))).collect()
    found = el.backlog(log, "1q", by=["tracker", "priority"]).filter(period=date(2020, 1, 1))
    then = el.summarize(log, by=["tracker", "priority"], as_of="2020-03-31T23:59:59.999999")
    ages = pl.col("median_age").dt.total_seconds(fractional=True).round(2)
    assert len(rows(found)) == 15
    assert np.array(rows(found, "cases", ages)) == pytest.approx(
        np.array(rows(then, "running", ages))
    )


def test_etlegacy_gives_the_figures_of_its_replay(etlegacy):
    log, seconds = (
        redmine.ISSUES.build(etlegacy),
        pl.selectors.duration().dt.total_seconds(fractional=True),
    )
    columns = ["period", "opened", "reopened", "closed", "open", "done", "median"]
    trends = {
        every: {
            row[0]: row[1:] for row in rows(el.trend(log, every).with_columns(seconds), *columns)
        }
        for every in ("1y", "1mo")
    }
    assert log.present == datetime(2020, 3, 4, 11, 56, 57, tzinfo=UTC)
    assert trends["1y"][date(2014, 1, 1)] == (280, 30, 221, 261, 194, 804_483.5)
    assert trends["1y"][date(2015, 1, 1)] == (163, 30, 205, 249, 173, 15_658_921)
    assert trends["1mo"][date(2015, 8, 1)] == (28, 6, 32, 273, 26, 20_298_544)
    assert trends["1y"][date(2019, 1, 1)] == (223, 25, 176, 350, 151, 1_286_322)
    waiting = rows(el.backlog(log, "1y").filter(period=date(2014, 1, 1)), "status", "cases")
    assert dict(waiting) == {"New": 228, "Feedback": 13, "In Progress": 10, "Confirmed": 10}

    def summary(log, *columns, **options):
        return rows(el.summarize(log, **options).with_columns(seconds), *columns)[0]

    assert summary(log, "running", as_of="2015-01-01") == (261,)
    assert summary(log, "median_all") == (9_984_952,)
    assert summary(log.filter_period("2019-01-01", "2020-01-01"), "median_all") == (13_888_578,)
    assert summary(log.filter_period("2015-08-01", "2015-09-01", cases="ended"), "median") == (
        20_298_544,
    )
    response = summary(log, "done", "median", "not_reached", "running", end=redmine.FIRST_RESPONSE)
    assert response == (958, 93_442, 247, 176)
    assert max(rows(el.time_in_status(log), "duration"))[0] < timedelta(days=9 * 365)


MEASURES = {
    "trend": lambda log, **options: el.trend(log, "1q", "tracker", **options),
    "backlog": lambda log, **options: el.backlog(log, "1q", **options),
    "time_in": lambda log, **options: (
        el.time_in(log, "status", **options).drop("case_id").sort(pl.all())
    ),
    "survival": el.survival,
    "summarize": el.summarize,
}


@pytest.mark.parametrize("name", MEASURES)
def test_each_kind_of_log_gives_the_same(lab, tmp_path, name):
    measure, office = MEASURES[name], el.Calendar("Europe/Berlin")
    lab.save(tmp_path)
    expected = rows(measure(lab, calendar=office))
    assert expected != rows(measure(lab))
    for log in (
        lab.using(part_rows=700, memory=0),
        lab.collect(),
        el.load(tmp_path),
        el.pseudonymize(lab, key="k"),
        el.merge(
            {
                "a": lab.filter_cases("case_id < 200"),
                "b": el.load(tmp_path).filter_cases("case_id >= 200"),
            }
        ),
        lab.rename_activities({"Close Issue": "End"}),
    ):
        assert rows(measure(log, calendar=office)) == expected
    assert len(rows(measure(lab.filter_cases(pl.lit(False))))) == (name == "summarize")


def test_the_backlog_outlasts_a_filter_and_a_merge_with_cancelled_cases(lab):
    purchasing = sap.PURCHASE_TO_PAY.build(sap.read(FIXTURES / "sap/plain", time_zone="UTC"))
    merged = el.merge({"a": lab, "b": purchasing}).filter_cases("system = 'a'")
    assert rows(el.trend(merged)) == rows(el.trend(lab))
    assert rows(
        el.backlog(lab.filter_events("activity <> 'Close Issue' OR origin_table = 'issues'"))
    ) == rows(el.backlog(lab))
    assert rows(el.time_in(purchasing, "is_deleted").select(pl.col("value").any())) == [(False,)]


def test_a_renamed_reopening_still_counts_and_the_audit_says_so(lab_tables, lab):
    back = el.Activity("Back to Work", redmine.changed("status_id", to="In Progress"))
    log = redmine.ISSUES.with_activities("changes", back).build(lab_tables)
    assert rows(el.trend(log)) == rows(el.trend(lab))
    taken = rows(lab.events.filter(activity="Reopen Issue", changed_to="2").select(pl.len()))[0][0]
    assert ("changes", "Back to Work", "Reopen Issue", taken) in el.audit(log).renamed.rows()
    assert f"Back to Work from Reopen Issue ({taken})" in " ".join(str(el.audit(log)).split())


def test_a_case_that_starts_closed_is_opened_and_closed():
    log = issue_log(issue(1, journal(1, 9, move(5, 1))), issue(2, status=5))
    counts = rows(el.trend(log, "1w"), "opened", "reopened", "closed", "open")
    assert counts == [(1, 0, 1, 0), (0, 1, 0, 1)]


def test_a_flat_log_is_open_until_its_end():
    events = [(1, "Open", 1), (1, "Close", 9), (1, "Note", 16), (2, "Open", 2), (2, "Note", 3)]
    spanless, spanned = flat(*events), flat(*events, span=el.Span("Open", "Close"))
    assert rows(el.backlog(spanless), "cases") == [(1,), (1,), (0,)]
    assert rows(el.backlog(spanned), "cases") == [(2,), (1,), (1,)]
    assert rows(el.trend(spanless, "1w", end="Close"), "open") == [(2,), (1,), (1,)]
    assert rows(el.throughput(spanless, as_of=day(10)), "state") == [("running",), ("done",)]
    merged = el.merge({"a": spanned, "b": issue_log(issue(1, journal(1, 9, move(1, 5)), status=5))})
    assert rows(el.backlog(merged, by=None), "cases") == [(3,), (1,), (1,)]


def test_a_deleted_order_item_is_not_running():
    log = sap.PURCHASE_TO_PAY.build(
        sap.read(FIXTURES / "sap/plain", time_zone="Europe/Berlin")
    ).collect()
    deleted, invoiced = {}, set()
    for case, activity in rows(log, "case_id", "activity"):
        if activity.split()[0] in ("Delete", "Reactivate", "Block"):
            deleted[case] = activity.startswith("Delete")
        invoiced |= {case} if activity == "Record Invoice Receipt" else set()
    expected = {case for case, is_deleted in deleted.items() if is_deleted} - invoiced
    assert (
        {case for (case,) in rows(el.throughput(log).filter(state="not_reached"), "case_id")}
        == expected
        != set()
    )
    for period, still_open in rows(el.trend(log, "1q"), "period", "open")[1:]:
        end = pl.select(pl.lit(period).dt.offset_by("1q")).item()
        assert rows(el.summarize(log, as_of=end), "running") == [(still_open,)]


@pytest.mark.parametrize("every", ["1m", "monthly", 7, "0d"])
def test_a_wrong_period(lab, every):
    with pytest.raises(el.DeclarationError, match="1mo"):
        el.trend(lab, every)


def test_no_period_is_skipped_in_any_group():
    tables = tracker(
        issue(1, created=1, tracker={"id": 1}), issue(2, created=70, tracker={"id": 2})
    )
    found = rows(el.trend(redmine.ISSUES.build(tables), by="tracker"), "tracker", "open")
    assert found == [("1", 1), ("2", 0), ("1", 1), ("2", 0), ("1", 1), ("2", 1)]


def test_a_plan_may_read_a_frame_in_very_many_places(lab_tables):
    log = redmine.ISSUES.build(lab_tables)
    counts = log.apply(
        lambda frames: pl.concat(
            frames.events.filter(case_id=n).select(pl.len()) for n in range(1, 700)
        )
    )
    assert counts.sum().collect().item() == log.events.collect().height


def test_a_measure_may_look_at_its_rows(lab_tables):
    def reopeners(frames):
        has_any = "Reopen Issue" in frames.events.collect()["activity"].cast(pl.String)
        own = frames.events.filter(activity="Reopen Issue").select("user")
        return own if has_any else frames.cases.select(user="case_id").clear()

    log = redmine.ISSUES.build(lab_tables)
    expected = rows(log.events.filter(activity="Reopen Issue"), "user")
    assert rows(log.using(part_rows=300).apply(reopeners)) == expected != []


@pytest.mark.parametrize("kind", ["collected", "built", "in parts", "pseudonymous"])
def test_a_long_chain_equals_its_steps_one_by_one(lab, lab_tables, kind):
    built = redmine.ISSUES.build(lab_tables)
    log = {
        "collected": lab,
        "built": built,
        "in parts": built.using(part_rows=2_000),
        "pseudonymous": el.pseudonymize(built, key="a long secret of our own"),
    }[kind]
    steps = [
        lambda log: log.as_of("2026-06-01"),
        lambda log: log.filter_containing("Take Note"),
        lambda log: log.filter_period("2024-12-01"),
        lambda log: log.as_of("2026-03-01"),
        *[lambda log: log.filter_cases("state <> 'done' OR duration > '1d'")] * 6,
        lambda log: log.filter_cases(pl.col("start") >= pl.col("start").quantile(0.1)),
        lambda log: log.rename_activities({"Take Note": "Reply"}),
        lambda log: log.as_of("2026-01-01"),
    ]
    chained = stepwise = log
    for step in steps:
        chained, stepwise = step(chained), step(stepwise).collect()
    for measure in (el.summarize, el.trend, el.backlog, lambda log: log.events):
        assert rows(measure(chained)) == rows(measure(stepwise)) != []
