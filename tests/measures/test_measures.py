import statistics
from datetime import timedelta

import pm4py
import polars as pl
import pytest

import eventlog as el
from eventlog import redmine
from tests.helpers import day, flat, issue, issue_log, journal, move, rows, traces, tracker


def days(number):
    return timedelta(days=number)


def test_every_case_has_a_state():
    log = flat(
        (1, "a", 1, "u"),
        (1, "x", 2, "v"),
        (1, "b", 3, "u"),
        (1, "x", 4, "w"),
        (2, "a", 1, "u"),
        (3, "b", 1, "u"),
        (4, "b", 1, "u"),
        (4, "a", 2, "u"),
        (5, "a", -19722, "u"),
        (5, "b", 1, "u"),
    )
    assert rows(el.throughput(log, "a", "b"), "state", "duration", "users") == [
        ("done", days(2), 2),
        ("running", None, None),
        ("not_started", None, None),
        ("reversed", None, None),
        ("unknown", None, None),
    ]
    assert el.throughput(log).collect().columns == [
        "case_id",
        "start",
        "end",
        "duration",
        "users",
        "state",
    ]


def test_first_and_last_occurrences():
    log = traces("abab")
    assert rows(el.throughput(log, "a", "b"), "duration") == [(days(3),)]
    assert rows(el.throughput(log, el.last("a"), el.last("a", "b")), "duration") == [(days(1),)]
    assert rows(el.throughput(log, end=el.first("b")), "duration") == [(days(1),)]


def test_unknown_names_suggest_the_nearest(lab):
    with pytest.raises(el.DeclarationError, match="Did you mean 'Close Issue'"):
        el.throughput(lab, end="Close issue")
    with pytest.raises(el.DeclarationError, match="Did you mean 'priority'"):
        el.summarize(lab, by="prio")


def test_summary_interpolates():
    assert rows(el.summarize(traces("ab", "abcd"))) == [
        (2, 2, 0, 0, 0, 0, 0, days(2), days(2), days(2.8), None, None, days(2), days(3))
    ]


def test_summary_by_attribute_equals_python(lab):
    cases = (
        el.throughput(lab).join(lab.cases, "case_id").filter(pl.col("state") == "done").collect()
    )
    for priority, done, median, users in rows(
        el.summarize(lab, by="priority"), "priority", "done", "median", "mean_users"
    ):
        own = cases.filter(pl.col("priority") == priority)
        assert (done, median, users) == (
            own.height,
            statistics.median(own["duration"]),
            pytest.approx(statistics.mean(own["users"])),
        )
    assert rows(el.summarize(lab, by=pl.col("created_on").dt.year()), "created_on") == [
        (2024,),
        (2025,),
        (2026,),
    ]


def test_pauses_and_ages():
    waited = issue(
        1,
        journal(1, 2, move(1, 4)),
        journal(2, 9, move(4, 2)),
        journal(3, 10, move(2, 5)),
        status=5,
    )
    waiting = issue(2, journal(4, 3, move(1, 4)), status=4)
    log = issue_log(waited, waiting)
    assert rows(el.throughput(log, as_of=day(20)), "duration", "age") == [
        (days(9), None),
        (None, days(19)),
    ]
    assert rows(
        el.throughput(log.using(part_rows=2), pause="Feedback", as_of=day(20)), "duration", "age"
    ) == [(days(2), None), (None, days(2))]
    assert rows(el.summarize(log, pause=["Feedback"], calendar=el.Calendar("UTC")), "median") == [
        (timedelta(hours=16),)
    ]
    with pytest.raises(el.DeclarationError, match="Did you mean 'Feedback'"):
        el.throughput(log, pause="feedbak")


def test_time_in_status():
    log = redmine.STATUSES.build(
        tracker(
            issue(
                1,
                journal(1, 2, move(1, 2)),
                journal(2, 5, move(2, 1)),
                journal(3, 7, move(1, 5)),
                status=5,
            )
        )
    )
    assert rows(el.time_in_status(log, as_of=day(10))) == [
        (1, "New", days(3), 2),
        (1, "In Progress", days(3), 1),
        (1, "Closed", days(0), 1),
    ]
    assert rows(el.time_in_status(log, as_of=day(3)), "status", "duration") == [
        ("New", days(1)),
        ("In Progress", days(1)),
    ]
    assert rows(el.time_in_status(log), "duration")[-1] == (days(0),)


def test_variants_graph_and_ends():
    log = traces("abb", "ac", "abb")
    assert rows(el.variants(log), "variant", "cases", "median") == [
        (list("abb"), 2, days(2)),
        (list("ac"), 1, days(1)),
    ]
    assert rows(el.directly_follows(log)) == [
        ("a", "b", 2, days(1), days(1)),
        ("b", "b", 2, days(1), days(1)),
        ("a", "c", 1, days(1), days(1)),
    ]
    assert rows(el.start_activities(log)) == [("a", 3)]
    assert rows(el.end_activities(log)) == [("b", 2, 0), ("c", 1, 0)]
    assert rows(el.rework(log)) == [(0, "b", 2, 1), (2, "b", 2, 1)]


def test_variants_of_many_activities():
    names = [f"step {n}" for n in range(300)]
    assert rows(el.variants(traces(names, names[::-1], names)), "variant", "cases") == [
        (names, 2),
        (names[::-1], 1),
    ]


def test_handovers_step_over_events_with_no_user():
    log = flat(
        (1, "a", 1, "u"), (1, "a", 2, "u"), (1, "a", 3, None), (1, "a", 5, "v"), (2, "a", 1, "u")
    )
    assert rows(el.handovers(log)) == [("u", "v", 1, days(3), days(3))]


MEASURES = [
    el.throughput,
    el.summarize,
    el.variants,
    el.directly_follows,
    el.handovers,
    el.start_activities,
    el.end_activities,
    el.rework,
    el.activity_counts,
    el.time_in_status,
    el.to_flat,
    el.to_mpmx,
]


@pytest.mark.parametrize("measure", MEASURES)
def test_parts_and_empty_logs(lab, measure):
    whole = measure(lab).collect()
    assert whole.height
    assert measure(lab.using(part_rows=400, memory=0)).collect().equals(whole)
    for empty in (lab.filter_cases(pl.lit(False)), lab.filter_events(pl.lit(False))):
        assert measure(empty).collect().schema == whole.schema == measure(lab).collect_schema()


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("Sepsis_Cases-Event_Log", (1050, 15_214, 16, 846, 461_668.5)),
        ("helpdesk", (4580, 21_348, 14, 226, 3_443_836.5)),
    ],
)
def test_public_logs_equal_pm4py(corpus, name, figures):
    frame = pm4py.read_xes(
        str(corpus / f"logs/{name}.xes.gz"), variant="iterparse", show_progress_bar=False
    )
    roles = {"case": "case:concept:name", "activity": "concept:name", "timestamp": "time:timestamp"}
    log = el.from_frame(pl.from_pandas(frame[[*roles.values()]]), **roles).collect()
    variants, summary = el.variants(log).collect(), el.summarize(log).collect()
    assert (
        summary["cases"][0],
        len(steps := rows(log)),
        len(log.activities),
        variants.height,
        summary["median"][0].total_seconds(),
    ) == figures
    assert {tuple(variant): cases for variant, cases, *_ in variants.rows()} == pm4py.get_variants(
        frame
    )
    assert {(a, b): n for a, b, n, *_ in rows(el.directly_follows(log))} == pm4py.discover_dfg(
        frame
    )[0]
    assert sorted(
        d.total_seconds() for (d,) in rows(el.throughput(log), "duration")
    ) == pm4py.get_all_case_durations(frame)
    assert len(steps) == len(frame)


def test_sepsis_from_csv(corpus):
    log = el.from_frame(
        el.read_table(corpus / "logs/sepsis.csv"),
        case="case_id",
        activity="activity",
        timestamp="timestamp",
        user="resource",
    )
    assert rows(el.summarize(log), "cases", "median") == [(1050, timedelta(seconds=461_668.5))]
    assert ("NA",) in rows(log.cases)
