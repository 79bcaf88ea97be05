import json
import re
import subprocess
import sys
from datetime import timedelta
from functools import partial

import polars as pl
import pytest
from lxml import etree, html

import eventlog as el
from benchmarks import tracker as generator
from eventlog import redmine, sap
from eventlog.report import words
from tests.helpers import FIXTURES, day, flat, issue, issue_log, journal, move, rows

TIMES = "\N{MULTIPLICATION SIGN}"


def text_of(log, path, **options):
    el.write_report(log, path, **options)
    return " ".join(html.parse(path).find("body").text_content().split())


def page_of(log, path, **options):
    el.write_report(log, path, **options)
    return html.parse(path)


def plain(element):
    return " ".join(element.text_content().split())


def table(page, section, nth=0):
    found = page.xpath(f"//*[@id='{section}']//table")[nth]
    return [[*map(plain, row.findall("td"))] for row in found.iter("tr") if row.findall("td")]


def said(page, section):
    return plain(page.xpath(f"//*[@id='{section}']")[0])


def shown(frame, *columns, working=False):
    def cell(value):
        if isinstance(value, timedelta) or value is None:
            return words.duration(value, working=working)
        return value if isinstance(value, str) else words.number(value)

    return [[*map(cell, row)] for row in rows(frame, *columns)]


def labels(picture):
    return [plain(each) for each in html.fromstring(picture).iter("text")]


def test_the_two_answers_come_first(lab, tmp_path):
    truth = pl.read_csv(FIXTURES / "lab/before/truth_api.csv.gz", try_parse_dates=True)
    truth = truth.filter("is_closed")
    median = (truth["last_close"] - truth["created_on"]).median()
    text = text_of(lab, tmp_path / "a.html")
    order = [
        "Source: Redmine issues",
        f"{median.days} d {median.seconds // 3600} h median",
        f"{truth['users_to_last_close'].median():.0f} median",
        f"{truth.height} done",
        "median age of 395 d",
        "Is it getting better?",
        "Time in status",
        "How cases move between statuses",
        "By priority",
        "What is done to a case",
        "A status has no name",
    ]
    assert sorted(order, key=text.index) == order


@pytest.mark.parametrize(
    "clock",
    [{}, {"calendar": el.Calendar("Europe/Berlin"), "pause": "Feedback"}],
    ids=["clock", "working"],
)
def test_each_figure_equals_its_measure(lab, tmp_path, clock):
    page = page_of(lab, tmp_path / "a.html", by="tracker", **clock)
    cells, calendar = partial(shown, working=bool(clock)), clock.get("calendar")
    now = lab.as_of(lab.present)
    columns = ["median", "mean", "p90", "median_all", "median_users", "mean_users", "done"]
    [total] = cells(el.summarize(now, **clock), *columns, "running", "median_age")
    assert re.search(".*".join(rf"\b{re.escape(each)}\b" for each in total), said(page, "answers"))

    month = pl.col("period").dt.to_string("%Y-%m")
    trend = el.trend(lab, **clock)
    assert table(page, "trend") == cells(
        trend, month, "opened", "reopened", "closed", "open", "median"
    )

    ages = el.throughput(now, **clock).join(lab.cases, "case_id").drop_nulls("age")
    oldest = ages.sort("age", "case_id", descending=[True, False]).head(10)
    assert table(page, "running") == cells(oldest, "case_id", "status", "age")

    length, backlog = pl.col("duration"), el.backlog(lab, "1mo").filter(month == month.max())
    waits = (
        el.time_in(lab, "status", calendar=calendar)
        .group_by(status="value")
        .agg(ever=pl.len(), median=length.median(), p90=length.quantile(0.9, "linear"))
        .join(backlog.select("status", "cases"), "status", "left")
        .filter(pl.col("p90") > timedelta())
        .sort("median", descending=True)
    )
    there = pl.col("cases").fill_null(0)
    assert table(page, "waits") == cells(waits, "status", "ever", there, "median", "p90")

    groups = el.summarize(lab, by="tracker", **clock).sort("median_all", descending=True)
    assert table(page, "groups") == cells(
        groups, "tracker", "done", "running", "median", "median_all", "mean_users"
    )

    name = pl.coalesce(
        pl.format("{} at the start: {}", "name", "value"), pl.format("the activity {}", "name")
    )
    columns = ["cases", "median", "median_others", pl.col("excess").round()]
    drivers = cells(el.drivers(lab, **clock), name, *columns)
    assert table(page, "drivers")
    assert [
        row for row in table(page, "drivers") if row not in drivers and "(none)" not in row[0]
    ] == []

    during = lab.filter_events(pl.col("end").is_null() | (pl.col("timestamp") <= pl.col("end")))
    paths = cells(el.variants(during, calendar=calendar).head(6), "cases", "running", "median")
    assert [row[1:] for row in table(page, "variants")] == paths
    steps = el.directly_follows(during, calendar=calendar)
    costliest = steps.sort(pl.col("count") * pl.col("mean"), descending=True).head(3)
    assert [plain(each) for each in page.xpath("//*[@id='activity-map']//li")] == [
        "{} → {}: {} times, median {}, mean {}".format(*row)
        for row in cells(costliest, "source", "target", "count", "median", "mean")
    ]


def test_a_status_in_which_cases_are_stuck_is_the_longest_wait(tmp_path):
    stuck = [issue(n, journal(n, 2, move(1, 4)), status=4) for n in range(1, 7)]
    quick = [
        issue(n, journal(n, 2, move(1, 2)), journal(n + 10, 5, move(2, 5)), status=5)
        for n in range(7, 11)
    ]
    log = issue_log(*stuck, *quick).as_of(day(30))
    page = page_of(log, tmp_path / "a.html")
    assert table(page, "waits") == [
        ["Feedback", "6", "6", "28 d", "28 d"],
        ["In Progress", "4", "0", "3 d", "3 d"],
        ["New", "10", "0", "1 d", "1 d"],
    ]
    assert "Expect longer" in said(page, "answers")
    assert "Closed statuses: Closed." in said(page, "trust")
    boxes = ["New", "10 times", "10 start here", "Feedback", "6 times", "6 running"]
    boxes += ["In Progress", "4 times", "Closed", "4 times", "4 end here"]
    arrows = [f"6{TIMES}", "1 d", f"4{TIMES}", "1 d", f"4{TIMES}", "3 d"]
    assert sorted(labels(el.status_map(log).svg)) == sorted(boxes + arrows)
    assert labels(el.age_chart(log).svg) == ["2 wk to 30 d", "6"]
    assert labels(el.throughput_chart(log).svg) == ["3 d to 1 wk", "4"]


def teams(slow):
    """Thirty teams. The smallest is slow."""
    cases = [(f"T{team}", 1 + (team == 29) * slow) for team in range(30) for _ in range(35 - team)]
    events = [
        (n, step, day(1 + days), team)
        for n, (team, took) in enumerate(cases)
        for step, days in (("a", 0), ("z", took))
    ]
    frame = pl.DataFrame(events, ["id", "step", "at", "team"], orient="row")
    return el.from_frame(
        frame, case="id", activity="step", timestamp="at", case_attributes=["team"], span=("a", "z")
    )


def test_a_small_slow_group_is_not_hidden(tmp_path):
    page = page_of(teams(slow=20), tmp_path / "a.html")
    assert table(page, "groups")[0] == ["T29", "6", "0", "21 d"]
    assert table(page, "drivers") == [["team: T29", "6", "21 d", "1 d", "6"]]
    assert "none with a median over 1 d" in said(page, "groups")
    assert "does not say who acted" in said(page, "answers")
    size = pl.col("team").str.len_chars().alias("size")
    page = page_of(teams(slow=0), tmp_path / "a.html", by=size)
    assert [row[:2] for row in table(page, "groups")] == [["2", "305"], ["3", "310"]]
    assert "No group or activity" in said(page, "drivers")


def test_sap_is_not_broken_down_by_the_parts_of_its_ids(tmp_path):
    log = sap.PURCHASE_TO_PAY.build(sap.read(FIXTURES / "sap/plain", time_zone="Europe/Berlin"))
    assert not re.search("By (client|order|item)\\b", text_of(log, tmp_path / "a.html"))
    assert "By client" in text_of(log, tmp_path / "a.html", by="client")


def test_missing_closing_times_are_the_first_thing_said_about_trust(tmp_path):
    dated = [issue(n, journal(n, 2, move(1, 5)), status=5) for n in range(1, 4)]
    undated = [issue(n, status=5) | {"closed_on": None} for n in range(4, 11)]
    text = said(page_of(issue_log(*dated, *undated), tmp_path / "a.html"), "trust")
    assert text.startswith("Can these figures be trusted? Not as they stand")
    assert "3 done cases and leave out 7 (70%)" in text
    assert "7 cases with no known start or end time" in text


def test_cases_are_linked_where_the_address_is_known(tmp_path):
    def links(log):
        return page_of(log, tmp_path / "a.html").xpath("//*[@id='running']//a/@href")

    def at(url):
        return redmine.ISSUES.build(
            redmine.read(tmp_path / "issue.json", closed_statuses=[], url=url)
        )

    (tmp_path / "issue.json").write_text(json.dumps({"issue": issue(7)}))
    log = at("https://ann:secret@tracker.example/")
    log.save(tmp_path / "log")
    assert links(log) == links(el.load(tmp_path / "log")) == ["https://tracker.example/issues/7"]
    assert links(el.pseudonymize(log, key="k")) == links(at("javascript:alert(1)")) == []


def test_parts_filters_and_saving_change_only_what_they_should(lab, tmp_path):
    path = tmp_path / "a.html"
    whole = text_of(lab, path)
    assert text_of(lab.using(part_rows=600), path) == whole
    lab.save(tmp_path / "log")
    saved, checks = text_of(el.load(tmp_path / "log"), path).split("Checks on the source")
    assert (whole.startswith(saved), "not at hand" in checks) == (True, True)
    assert "0 cases and 0 events" in text_of(lab.filter_cases(pl.lit(False)), path)
    assert "working time in UTC: Mon to Fri 09:00-17:00" in text_of(
        lab, path, calendar=el.Calendar("UTC"), by=["is_private"], end=redmine.FIRST_RESPONSE
    )
    old = FIXTURES / "formats/1/log"
    assert "Is it getting better" not in text_of(el.load(old), path)


def test_a_filter_is_named_and_a_cohort_gets_no_trend(lab, tmp_path):
    path, bugs = tmp_path / "a.html", lab.filter_cases("tracker = 'Bug'")
    page = page_of(bugs.filter_cases("assignee <> 4711"), path)
    assert said(page, "filters").endswith("cases where tracker = 'Bug'; cases chosen by assignee.")
    assert table(page, "trend")
    for cohort in (bugs.filter_period("2025-01-01", cases="ended"), bugs.filter_cases("is_closed")):
        cohort.save(tmp_path / "log")
        page = page_of(el.load(tmp_path / "log"), path)
        assert "no trend is shown" in said(page, "filters")
        assert page.xpath("//*[@id='trend']") == []


def test_another_end_is_named_and_may_never_come(tmp_path):
    log = flat((1, "a", 1), (1, "b", 2), (2, "a", 1), (2, "c", 9))
    text = text_of(log, tmp_path / "a.html", end="b")
    assert "How long until the last b?" in text
    assert "With care: the 1 without the end event" in text
    with pytest.raises(el.DeclarationError, match="process_map"):
        el.status_map(log)


def test_a_map_keeps_the_main_way_out_beside_a_slow_one():
    rare = [issue(1, journal(1, 2, move(1, 2)), journal(2, 20, move(2, 4)), status=4)]
    usual = [
        issue(n, journal(n * 10, 2, move(1, 2)), journal(n * 10 + 1, 2, move(2, 5)), status=5)
        for n in (2, 3)
    ]
    direct = [issue(n, journal(n * 10, 2, move(1, 5)), status=5) for n in range(4, 9)]
    assert f"2{TIMES}" in labels(el.status_map(issue_log(*rare, *usual, *direct), paths=1).svg)


def test_statuses_from_another_log(lab, lab_tables, tmp_path):
    given = page_of(lab, tmp_path / "a.html", statuses=redmine.STATUSES.build(lab_tables))
    assert table(given, "waits") == table(page_of(lab, tmp_path / "a.html"), "waits")


def test_a_wrong_suffix_is_refused(lab, tmp_path):
    with pytest.raises(el.DeclarationError, match=r"must end in \.html, not 'out\.pdf'"):
        el.write_report(lab, tmp_path / "out.pdf")
    with pytest.raises(el.DeclarationError, match=r"must end in \.svg"):
        el.users_chart(lab).save(tmp_path / "out.png")
    assert [*tmp_path.iterdir()] == []


def test_its_size_does_not_grow_with_the_log(tmp_path):
    for journals in (5_000, 100_000):
        el.write_report(
            redmine.ISSUES.build(
                redmine.read(generator.generate(tmp_path / str(journals), journals))
            ),
            tmp_path / f"{journals}.html",
        )
    assert (tmp_path / "100000.html").stat().st_size < 1.3 * (tmp_path / "5000.html").stat().st_size


def test_notebook_views(lab):
    assert "<td>3,067</td>" in lab._repr_html_()
    for picture, word in [
        (el.process_map(lab), "Raise Issue"),
        (el.throughput_chart(lab), "1 d"),
        (el.users_chart(lab), "2 users"),
        (el.status_map(lab), "In Progress"),
        (el.age_chart(lab), "over 1 yr"),
        (el.trend_chart(lab, "1q"), "2024 Q4"),
        (el.duration_trend_chart(lab), "Median, in days"),
        (el.backlog_chart(lab, by="priority"), "Normal"),
    ]:
        assert word in "".join(etree.fromstring(picture._repr_svg_()).itertext())


def test_a_calendar_on_a_log_in_parts_ends(tmp_path):
    script = f"""import eventlog as el
log = el.redmine.ISSUES.build(el.redmine.read({str(FIXTURES / "redmine")!r})).using(part_rows=300)
for _ in range(3):
    el.write_report(log, "a.html", calendar=el.Calendar("Europe/Berlin"))"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=120)
    assert "working time" in (tmp_path / "a.html").read_text().lower()


@pytest.mark.parametrize("calendar", [None, el.Calendar("UTC")], ids=["clock", "working"])
@pytest.mark.parametrize("odd", ["9999-12-31 23:59:59", "0001-01-01 00:00:00"])
@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo"])
def test_placeholder_dates_are_shown_as_implausible(tmp_path, odd, zone, calendar):
    frame = pl.DataFrame({"c": 1, "a": ["x", "y"], "t": ["2024-01-31 09:00:00", odd]})
    log = el.from_frame(frame, case="c", activity="a", timestamp="t", time_zone=zone)
    el.write_report(log, tmp_path / "a.html", calendar=calendar)
    assert "probably a placeholder" in (tmp_path / "a.html").read_text()
    assert "2024-01-31" in log._repr_html_()


def test_cases_chosen_by_a_date_get_no_trend_and_the_condition_is_named(lab, tmp_path):
    recent = lab.filter_cases("created_on >= '2026-01-01'").filter_cases("assignee IS NULL")
    text = text_of(recent.filter_cases("author <> 5"), tmp_path / "a.html")
    assert "where created_on >= '2026-01-01'; cases where assignee IS NULL;" in text
    assert "cases chosen by author." in text
    assert "Is it getting better?" not in text


def test_given_statuses_stand_at_the_log_s_present(lab, lab_tables, tmp_path):
    then = lab.as_of("2025-07-01")
    given = page_of(then, tmp_path / "a.html", statuses=redmine.STATUSES.build(lab_tables))
    assert table(given, "waits") == table(page_of(then, tmp_path / "b.html"), "waits")
    assert sum(int(row[2]) for row in table(given, "waits")) == 44
    assert table(given, "trend")[-1][0] == "2025-06"


@pytest.mark.parametrize(
    ("done", "running", "unanswered", "verdict"),
    [
        (12, 0, 0, "Yes."),
        (3, 0, 0, "With care: only 3"),
        (12, 30, 0, "With care: most cases are still running"),
        (12, 0, 4, "With care: many cases never reached the end event"),
    ],
)
def test_the_verdict_weighs_what_the_times_rest_on(tmp_path, done, running, unanswered, verdict):
    notes = ["An answer"] * done + [None] * unanswered
    closed = [
        issue(n, journal(n, 2, move(1, 5), user=2, notes=note), status=5)
        for n, note in enumerate(notes, 1)
    ]
    log = issue_log(*closed, *(issue(100 + n) for n in range(running))).as_of(day(9))
    text = said(page_of(log, tmp_path / "a.html", end=redmine.FIRST_RESPONSE), "trust")
    assert text.startswith(f"Can these figures be trusted? {verdict}")
    assert ("No time counts the 4 (25% of the finished cases)" in text) == bool(unanswered)


def test_an_attribute_that_may_name_people_is_said_to_be_left_out(tmp_path):
    roles = {"case": "number", "timestamp": "updated_at", "status": "state", "time_zone": "UTC"}
    log = el.from_snapshots(FIXTURES / "snapshots.csv", **roles, closed="Closed", fields="group")
    text = text_of(log, tmp_path / "a.html")
    assert "because they may name people: group." in text
    assert "Network" not in text
    assert "Network" in text_of(log, tmp_path / "a.html", by="group")


def test_the_map_of_statuses_shows_the_main_reopening():
    def reopened(n):
        moves = [move(1, 5), move(5, 2), move(2, 5)][: 3 if n < 4 else 1]
        return issue(n, *(journal(10 * n + at, 2 + at, m) for at, m in enumerate(moves)), status=5)

    direct = [issue(n, journal(10 * n, 2, move(2, 5)), status=5) for n in range(60, 70)]
    via = [
        issue(n, journal(10 * n, 2, move(1, 2)), journal(10 * n + 1, 3, move(2, 5)), status=5)
        for n in range(70, 75)
    ]
    picture = el.status_map(issue_log(*map(reopened, range(1, 50)), *direct, *via), paths=1)
    assert f"3{TIMES}" in labels(picture.svg)
