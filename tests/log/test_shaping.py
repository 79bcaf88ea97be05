"""Conditions, derived attributes, names, spreadsheets, and wrong arguments."""

import pickle
from datetime import timedelta

import openpyxl
import polars as pl
import pytest

import eventlog as el
from eventlog import mining, redmine
from tests.fake_redmine import KEY, serving
from tests.helpers import (
    FIXTURES,
    STATUSES,
    attr,
    day,
    flat,
    issue,
    issue_log,
    journal,
    move,
    rows,
    steps,
    traces,
)


def cases(log):
    return [case for (case,) in rows(log.cases, "case_id")]


@pytest.fixture(scope="module")
def log():
    return issue_log(
        issue(
            1,
            journal(1, 2, move(1, 2), notes="a", user=1),
            journal(2, 9, move(2, 5), notes="b"),
            status=5,
            due_date="2024-01-05",
        ),
        issue(2, journal(3, 32, move(2, 5)), status=5, created=31.75),
        issue(3, journal(4, 41, notes="c", user=1), created=40),
        time_zone="Asia/Tokyo",
    )


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("created_on >= '2024-02-01'", [2, 3]),
        ("'2024-02-01' > created_on", [1]),
        ("created_on BETWEEN '2024-02-01 03:00' AND DATE '2024-02-02' AND status = 'Closed'", [2]),
        ("created_on < '2024-02-01T00:00Z'", [1, 2]),
        ("due_date <= '5.1.2024'", [1]),
        ("end < '2024-02-01' OR state = 'running'", [1, 3]),
        ("CASE WHEN users > 1 THEN duration > INTERVAL '2 days' ELSE false END", [1]),
        ("duration > '2d'", [1]),
        ("status < 'Feedback'", [3]),
        ("initial_status = 'New'", [1, 3]),
        (pl.col("duration") == pl.col("duration").max(), [1]),
    ],
)
def test_conditions_on_cases(log, condition, expected):
    assert (
        cases(log.filter_cases(condition))
        == cases(log.using(part_rows=1).filter_cases(condition))
        == expected
    )


def test_conditions_on_events_see_the_case(log):
    assert steps(log.filter_events("activity LIKE 'C%' AND user = author")) == ["Change Status"]
    assert cases(log.filter_events("timestamp > end").filter_containing("Take Note")) == []
    answer = el.first("Take Note", where=pl.col("user") != pl.col("author"))
    assert rows(el.throughput(log, end=answer), "end", "state") == [
        (day(9), "done"),
        (None, "not_reached"),
        (None, "running"),
    ]


def test_an_attribute_wins_over_a_derived_column():
    frame = pl.DataFrame({"c": [1, 2], "a": "x", "t": day(1), "state": ["Ohio", "Utah"]})
    log = el.from_frame(frame, case="c", activity="a", timestamp="t", case_attributes=["state"])
    assert cases(log.filter_cases("state = 'Utah'")) == [2]
    assert rows(el.summarize(log, by="state"), "state", "done") == [("Ohio", 1), ("Utah", 1)]


def test_shaping_keeps_the_span_and_the_history(log, tmp_path):
    shaped = (
        log.with_case_columns(
            pl.col("users").alias("people"), is_quick=pl.col("duration") < pl.duration(days=1)
        )
        .join_cases(pl.DataFrame({"author": ["1", None], "team": ["Desk", "Nobody"]}), on="author")
        .rename_activities({"Close Issue": "Change Status"})
    )
    shaped.save(tmp_path)
    for each in (shaped, el.load(tmp_path)):
        assert rows(each.cases, "people", "is_quick", "team") == [
            (2, False, "Desk"),
            (2, True, "Desk"),
            (None, None, "Desk"),
        ]
        assert (steps(each).count("Change Status"), "Close Issue" in each.activities) == (3, False)
        assert rows(el.throughput(each)) == rows(el.throughput(log))
        assert rows(each.history("status")) == rows(log.history("status"))
    assert "status" not in log.with_case_columns(pl.col("status").str.to_uppercase()).tracked
    with pytest.raises(el.DataError, match="several rows for the 'author' 1"):
        log.join_cases(pl.DataFrame({"author": [1, 1], "team": ["a", "b"]}), on="author")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 1, 4]),
        ({"directly": True}, [0]),
        ({"within": "1d"}, [0]),
        ({"within": timedelta(days=2), "keep": False}, [2, 3]),
    ],
)
def test_filter_follows(options, expected):
    assert (
        cases(traces("ab", "acb", "ba", "bc", "accacb").filter_follows("a", "b", **options))
        == expected
    )


def test_an_activity_does_not_follow_itself_unless_it_repeats():
    assert cases(traces("a", "aba", "a").filter_follows("a", "a")) == [1]


def test_statuses_come_in_the_trackers_order():
    log = issue_log(*(issue(n, status=n) for n in (1, 2, 4, 9)), statuses=STATUSES[::-1])
    assert (
        rows(el.summarize(log, by="status"), "status")
        == rows(el.backlog(log), "status")
        == [("Feedback",), ("In Progress",), ("New",), ("9",)]
    )


TWINS = issue(
    1,
    journal(1, 2, attr("assigned_to_id", 9, 3), notes="a") | {"user": {"id": 2, "name": "Sam Lee"}},
    assigned_to={"id": 3, "name": "Sam Lee"},
    parent={"id": 7},
)


def test_names_stand_wherever_an_id_stood():
    log = issue_log(
        TWINS, names=True, attributes=["subject", "parent_id", "url"], url="https://t.example/"
    )
    assert rows(log, "user", "changed_from", "changed_to") == [
        ("Person 1", None, None),
        ("Sam Lee (2)", None, None),
        ("Sam Lee (2)", "9", "Sam Lee (3)"),
    ]
    assert rows(log.cases, "author", "assignee", "subject", "parent_id", "url") == [
        ("Person 1", "Sam Lee (3)", "A subject", 7, "https://t.example/issues/1")
    ]
    assert rows(log.history("assignee"), "value") == [("9",), ("Sam Lee (3)",)]
    assert rows(log) == rows(log.plan())
    masked = el.pseudonymize(
        log.with_case_columns(owner=pl.col("assignee").str.to_uppercase(), title=pl.col("subject")),
        key="k",
    )
    assert [
        word for word in (b"Sam", b"SAM", b"Person", b"A subject") if word in pickle.dumps(masked)
    ] == []
    assert "subject" not in masked.cases.collect_schema()


def test_an_id_that_was_joined_in_gets_its_pseudonym():
    holders = pl.DataFrame({"case_id": [1], "holder": [3]})
    [(assignee, holder)] = rows(
        el.pseudonymize(issue_log(TWINS).join_cases(holders), key="k").cases, "assignee", "holder"
    )
    assert assignee == holder != 3
    with pytest.raises(el.DataError, match="by name"):
        issue_log(TWINS, names=True).join_cases(
            pl.DataFrame({"assignee": [3], "team": "a"}), "assignee"
        )


def test_names_from_the_database_equal_the_apis(lab_sqlite):
    logs = [
        redmine.ISSUES.build(redmine.read(source, names=True, time_zone="UTC"))
        for source in (lab_sqlite, FIXTURES / "redmine")
    ]
    assert {*rows(logs[1].cases, "case_id", "author", "assignee")} < {
        *rows(logs[0].cases, "case_id", "author", "assignee")
    }


def test_a_store_holds_names_only_while_they_are_asked_for(tmp_path):
    def stored():
        frames = (pl.read_parquet(path) for path in tmp_path.rglob("*.parquet"))
        return any("Sam Lee" in frame.write_json() for frame in frames)

    with serving([TWINS]) as server:
        for names in (False, True, False):
            tables = redmine.sync(server.url, tmp_path, api_key=KEY, names=names, attributes="url")
            found = rows(redmine.ISSUES.build(tables).cases, "assignee", "url")
            assert (found, stored()) == (
                [("Sam Lee (3)" if names else 3, f"{server.url}/issues/1")],
                names,
            )
    with pytest.raises(el.DataError, match="names=True"):
        redmine.read(tmp_path, names=True)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    texts = ["=1+1", "{=A1}", "007", "https://x.example", "@a"]
    frame = pl.DataFrame(
        {"=text": texts, "id": 2**60 + 1, "took": timedelta(hours=190), "share": float("nan")}
    )
    el.write_excel({"a": frame}, tmp_path / "a.xlsx")
    header, *cells = openpyxl.load_workbook(tmp_path / "a.xlsx")["a"].iter_rows()
    assert [(row[0].value, row[0].data_type, row[0].hyperlink) for row in (header, *cells)] == [
        (text, "s", None) for text in ("=text", *texts)
    ]
    assert [cell.value for cell in cells[0][1:]] == [str(2**60 + 1), 190, None]
    el.write_csv(frame.head(1), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text("utf-8-sig").split() == [
        "'=text,id,took",
        "(hours),share",
        f"'=1+1,{2**60 + 1},190.0,NaN",
    ]


def test_a_result_keeps_its_logs_zone(log, tmp_path):
    result = el.throughput(log).sort("start").head(1).select("start")
    for each in (result, result.collect()):
        el.write_csv(each, tmp_path / "a.csv")
        assert (tmp_path / "a.csv").read_text("utf-8-sig").splitlines() == [
            "start (Asia/Tokyo)",
            "2024-01-01 09:00:00",
        ]
    assert pickle.loads(pickle.dumps(result.collect())).rows() == [(day(1),)]


@pytest.mark.parametrize(
    ("sheets", "name", "message"),
    [
        ({"a": pl.LazyFrame().select(pl.int_range(2**20))}, "a.xlsx", "1,048,575 rows"),
        ({"a": pl.DataFrame({"t": ["x" * 40_000]})}, "a.xlsx", "32,767"),
        ({"a/b": pl.DataFrame()}, "a.xlsx", "'a/b'"),
        ({"a": pl.DataFrame()}, "a.xls", "xlsx"),
        ({"a": [1]}, "a.xlsx", "got list"),
    ],
)
def test_what_excel_cannot_hold_is_refused(tmp_path, sheets, name, message):
    with pytest.raises(el.EventLogError, match=message):
        el.write_excel(sheets, tmp_path / name)
    assert [*tmp_path.iterdir()] == []


TAKE_A_LOG = [
    *(
        el.throughput,
        el.summarize,
        el.variants,
        el.directly_follows,
        el.handovers,
        el.rework,
        el.trend,
        el.backlog,
    ),
    *(
        el.start_activities,
        el.end_activities,
        el.activity_counts,
        el.time_in_status,
        el.survival,
        el.drivers,
    ),
    *(
        el.to_flat,
        el.to_pm4py,
        el.to_celonis,
        el.to_mpmx,
        el.audit,
        el.process_map,
        el.users_chart,
        mining.dfg,
        mining.process_tree,
    ),
    lambda log: el.write_xes(log, "a.xes"),
    lambda log: el.write_report(log, "a.html"),
    lambda log: el.merge({"a": log}),
]


@pytest.mark.parametrize("function", TAKE_A_LOG)
def test_a_frame_for_a_log(log, function):
    with pytest.raises(el.DeclarationError, match="Expected an event log, got LazyFrame"):
        function(log.events)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda log: el.throughput(log, end=pl.col("activity") == "x"), r"el.first\(where"),
        (lambda log: el.time_in(log, pl.col("status")), "name, got the Expr"),
        (lambda log: log.filter_containing(pl.col("a")), "name, got the Expr"),
        (lambda log: log.filter_cases("status = "), "Cannot read the SQL"),
        (lambda log: log.filter_cases("status > 3"), "Cannot compute"),
        (lambda log: log.filter_cases("duration > 30"), "'30d'"),
        (lambda log: log.filter_cases('tracker = "Bug"'), "single quotes"),
        (lambda log: log.filter_cases("created_on < CURRENT_DATE"), "wall clock"),
        (lambda log: log.filter_cases("tracker"), "true-or-false"),
        (lambda log: log.filter_cases("created_on > 'yesterday'"), "'yesterday'"),
        (
            lambda log: log.filter_events("activity IN ('Take Note', 'Clos Issue')"),
            "Did you mean 'Close Issue'",
        ),
        (
            lambda log: log.filter_events(pl.col("activity") == "Clos Issue"),
            "Did you mean 'Close Issue'",
        ),
        (
            lambda log: log.filter_events(pl.col("activity").is_in(["Clos Issue"])),
            "Did you mean 'Close Issue'",
        ),
        (lambda log: el.summarize(log, by="parent_id"), "'parent_id'. Known"),
        (lambda log: el.summarize(log, by="priorty"), "Did you mean 'priority'"),
        (lambda log: el.summarize(log, calendar="Europe/Berlin"), "el.Calendar"),
        (lambda log: el.summarize(log, pause="Feedbak"), "Did you mean 'Feedback'"),
        (lambda log: el.sla(log, 4), "'4h'"),
        (lambda log: log.as_of(2024), "expected a time"),
        (lambda log: log.apply(lambda frames: None), "LazyFrame"),
        (
            lambda log: log.apply(
                lambda frames: frames.events.collect()[["activity"]].to_dummies()
            ).collect(),
            "depend on the rows",
        ),
        (lambda log: el.throughput(flat((1, "a", 1)), end=redmine.FIRST_RESPONSE), "needs notes"),
        (
            lambda _: el.EventSource("a", "a", case="c", timestamp="t", origin="o", saves="s"),
            "saves=",
        ),
    ],
)
def test_wrong_arguments(log, call, message):
    with pytest.raises(el.DeclarationError, match=message) as error:
        call(log)
    assert "PROJECT" not in str(error.value)
