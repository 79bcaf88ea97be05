"""An analyst's monthly questions on a real tracker, each beside plain Python; and their edges."""

import json
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from statistics import median, quantiles

import openpyxl
import pm4py
import polars as pl
import pytest

import eventlog as el
from eventlog import mining, redmine
from tests import replay
from tests.helpers import attr, day, flat, issue, issue_log, journal, move, rows, traces

CLOSED_NAMES = ["Fixed", "Invalid", "Can't reproduce"]
HOUR = timedelta(hours=1)


@pytest.fixture(scope="module")
def path(corpus):
    return corpus / "redmine/etlegacy/issues.jsonl"


@pytest.fixture(scope="module")
def tables(path):
    return redmine.read(path, closed_statuses=CLOSED_NAMES, names=True, attributes=["subject"])


@pytest.fixture(scope="module")
def log(tables):
    return redmine.ISSUES.build(tables).collect()


@pytest.fixture(scope="module")
def raw(path):
    """The issues with known times, the closed statuses, and every id's name by field."""
    issues = [*map(json.loads, path.read_text().splitlines())]
    names = defaultdict(dict)
    for each in issues:
        for field in ("status", "priority", "assigned_to", "author"):
            names[field.replace("author", "assigned_to")] |= (
                {each[field]["id"]: each[field]["name"]} if field in each else {}
            )
        names["assigned_to"] |= {
            own["user"]["id"]: own["user"]["name"] for own in each["journals"] if "user" in own
        }
    closed = {id_ for id_, name in names["status"].items() if name in CLOSED_NAMES}
    return [each for each in issues if not each["created_on"].startswith("1970")], closed, names


def test_throughput_by_closing_month_and_team(log, raw):
    teams = pl.DataFrame(
        {"assignee": ["User 1", "User 3", "User 4"], "team": ["Core", "Core", "Maps"]}
    )
    month = pl.col("end").dt.strftime("%Y-%m").alias("month")
    found = el.summarize(
        log.join_cases(teams, on="assignee").filter_cases("state = 'done'"), by=[month, "team"]
    )

    issues, closed, _ = raw
    took = defaultdict(list)
    for each in issues:
        if end := replay.end(each, closed):
            team = dict(teams.rows()).get(each.get("assigned_to", {}).get("name"))
            took[f"{end:%Y-%m}", team].append(end - replay.when(each))
    assert {row[:2]: row[2:] for row in rows(found, "month", "team", "done", "median")} == {
        key: (len(own), median(own)) for key, own in took.items()
    }


def test_first_response_against_targets(log, raw):
    targets = {"Urgent": "4h", "High": "8h", "Normal": "40h"}
    found = el.sla(
        log,
        targets,
        end=redmine.FIRST_RESPONSE,
        by="priority",
        calendar=el.Calendar("UTC"),
        pause="Feedback",
    )

    issues, closed, names = raw
    expected = {}
    for each in issues:
        replies = [
            replay.when(own)
            for own in replay.journals(each)
            if own.get("notes") and own["user"]["id"] != each["author"]["id"]
        ]
        stops = [*replies[:1], *filter(None, [replay.end(each, closed)])]
        stop = min(stops, default=log.present)
        spent = sum(
            (
                replay.working_time(since, min(until, stop))
                for status, since, until in replay.stays(each, "status", stop)
                if names["status"].get(status) != "Feedback"
            ),
            timedelta(),
        )
        target = targets.get(names["priority"][replay.stays(each, "priority", stop)[0][0]])
        left = target and int(target[:-1]) * HOUR - spent
        expected[each["id"]] = (
            left,
            target and ("breached" if left < timedelta() else "met" if stops else "pending"),
        )
    assert {
        case: rest
        for case, *rest in rows(
            found.filter(pl.col("state") != "unknown"), "case_id", "remaining", "verdict"
        )
    } == {case: [*own] for case, own in expected.items()}
    assert {verdict for _, verdict in expected.values()} >= {"met", "breached", None}


def test_the_ten_oldest_open_issues(log, raw):
    found = log.filter_cases("state = 'running'").cases.sort("created_on").head(10)

    issues, closed, _ = raw
    oldest = sorted(
        (each for each in issues if each["status"]["id"] not in closed), key=replay.when
    )
    assert rows(found, "case_id", "subject", "assignee") == [
        (each["id"], each["subject"], each.get("assigned_to", {}).get("name"))
        for each in oldest[:10]
    ]


def test_who_held_issues_longest_and_passed_them_back(log, raw):
    held = el.time_in(log, "assignee").drop_nulls("value")
    longest = held.group_by("value").agg(pl.col("duration").sum())
    stays = log.history("assignee").drop_nulls("value")
    back = stays.filter(
        pl.col("value") == pl.col("value").shift(2).over("case_id"),
        pl.col("value") != pl.col("value").shift().over("case_id"),
    )

    issues, closed, names = raw
    totals, returns = defaultdict(timedelta), Counter()
    for each in issues:
        own = replay.stays(each, "assigned_to", log.present)
        if own[-1][0] != (today := each.get("assigned_to", {}).get("id")):
            last = replay.when(replay.journals(each)[-1])
            own[-1:] = [(*own[-1][:2], last), (today, last, log.present)]
        people = [person for person, *_ in own if person]
        returns[each["id"]] += sum(
            a == c != b for a, b, c in zip(people, people[1:], people[2:], strict=False)
        )
        for person, since, until in own:
            totals[names["assigned_to"].get(person, str(person))] += replay.open_time(
                each, since, until, closed
            )
    del totals["None"]
    assert {name: time for name, time in rows(longest) if time} == {
        name: time for name, time in totals.items() if time
    }
    assert Counter(case for (case,) in rows(back, "case_id")) == +returns != Counter()


def test_what_goes_with_slow_issues(log, raw):
    found = {row[1:3]: row[3:] for row in rows(el.drivers(log))}

    issues, closed, names = raw
    took = {
        each["id"]: replay.end(each, closed) - replay.when(each)
        for each in issues
        if replay.end(each, closed)
    }
    limit = quantiles(took.values(), n=4, method="inclusive")[2]
    groups = defaultdict(set)
    for each in (each for each in issues if each["id"] in took):
        groups[
            "priority", names["priority"][replay.stays(each, "priority", log.present)[0][0]]
        ].add(each["id"])
        if any(at <= replay.end(each, closed) for at, *_ in replay.changes(each, "assigned_to")):
            groups["Change Assignee", None].add(each["id"])
    for key, cases in groups.items():
        own, others = (
            [time for case, time in took.items() if (case in cases) == inside]
            for inside in (True, False)
        )
        share = sum(time > limit for time in took.values()) / len(took)
        assert found[key] == (
            len(own),
            median(own),
            median(others),
            pytest.approx(sum(time > limit for time in own) - share * len(own)),
        )
    assert [*found.values()] == sorted(found.values(), key=lambda row: -row[-1])
    assert {"subject", "created_on", "is_closed", "Raise Issue"} & {
        name for name, _ in found
    } == set()


def test_the_issues_that_deviate_from_a_workflow(tables, log, raw):
    workflow = pm4py.parse_process_tree("->('New', X(tau, 'In Progress'), X('Fixed', 'Invalid'))")
    checked = mining.conformance(
        redmine.STATUSES.build(tables), *pm4py.convert_to_petri_net(workflow)
    )
    deviating = log.join_cases(checked).filter_cases("NOT fits AND state <> 'unknown'")

    issues, _, names = raw
    proper = [
        ["New", *middle, *end]
        for middle in ([], ["In Progress"])
        for end in ([], ["Fixed"], ["Invalid"])
    ]
    paths = {
        each["id"]: [
            names["status"].get(status) for status, *_ in replay.stays(each, "status", log.present)
        ]
        for each in issues
    }
    assert [case for (case,) in rows(deviating.cases, "case_id")] == sorted(
        case for case, path in paths.items() if path not in proper
    )


def test_all_of_it_in_one_workbook(log, tmp_path):
    berlin = log.in_zone("Europe/Berlin")
    sheets = {
        "Cases": el.throughput(berlin).head(5),
        "Trend": el.trend(berlin),
        "Why": el.drivers(berlin),
        "Paths": el.variants(berlin).collect(),
    }
    el.write_excel(sheets, tmp_path / "month.xlsx")

    book = openpyxl.load_workbook(tmp_path / "month.xlsx")
    header, first, *_ = book["Cases"].values
    assert book.sheetnames == [*sheets]
    assert header[:4] == (
        "case_id",
        "start (Europe/Berlin)",
        "end (Europe/Berlin)",
        "duration (hours)",
    )
    # The first issue was raised at 2012-03-01T23:42:32Z and closed at 2012-03-03T00:16:54Z.
    assert first == (
        1,
        datetime(2012, 3, 2, 0, 42, 32),
        datetime(2012, 3, 3, 1, 16, 54),
        pytest.approx(24 + 2062 / 3600),
        1,
        "done",
    )
    assert book["Paths"]["A2"].value == "Raise Issue > Take Note > Update Progress > Close Issue"


def test_verdicts():
    high = {"priority": {"id": 3, "name": "High"}}
    log = issue_log(
        issue(1, journal(1, 3, notes="at the target"), **high),
        issue(
            2,
            journal(2, 1.5, notes="mine", user=1),
            journal(3, 2, notes="secret") | {"private_notes": True},
            journal(4, 6, notes="late"),
            **high,
        ),
        issue(3, **high),
        issue(4, created=9, **high),
        issue(
            5, journal(5, 2, move(1, 5)), journal(6, 10, notes="after the close"), status=5, **high
        ),
        issue(6, journal(7, 5, move(1, 5)), status=5, **high),
        issue(7, journal(8, 2, attr("priority_id", 2, 3)), **high),
        issue(8, journal(9, 2, move(1, 4)), status=4, **high),
    )
    found = el.sla(log, {"High": "2d"}, end=redmine.FIRST_RESPONSE, by="priority", pause="Feedback")
    assert rows(found, pl.col("remaining").dt.total_days(), "verdict") == [
        (0, "met"), (-3, "breached"), (-7, "breached"), (1, "pending"), (1, "met"), (-2, "breached"), (None, None), (1, "pending"),
    ]  # fmt: skip
    later = el.sla(log, {"High": "2d"}, start="Change Priority", by="priority")
    assert rows(later.filter(case_id=7), "priority_at_start", "verdict") == [("High", "breached")]
    with pytest.raises(el.DeclarationError, match="Did you mean 'High'"):
        el.sla(log, {"Hihg": "2d"}, by="priority")
    with pytest.raises(el.DeclarationError, match="needs by="):
        el.sla(log, {"High": "2d"})


@pytest.mark.filterwarnings("ignore")
def test_conformance_equals_pm4pys_alignments(lab_tables):
    done = redmine.STATUSES.build(lab_tables).filter_cases("state = 'done'").collect()
    model = pm4py.convert_to_petri_net(
        pm4py.parse_process_tree(
            "->('New', *('In Progress', 'Feedback'), X('Resolved', tau), 'Closed')"
        )
    )
    theirs = pm4py.conformance_diagnostics_alignments(
        el.to_pm4py(done), *model, show_progress_bar=False
    )
    ours = mining.conformance(done, *model).sort(pl.col("case_id").cast(pl.String)).collect()
    assert ours["fitness"].to_list() == pytest.approx([each["fitness"] for each in theirs])
    assert (ours["unexpected"].list.len() + ours["missing"].list.len()).to_list() == [
        each["cost"] // 10_000 for each in theirs
    ]
    assert 0 < ours["fits"].sum() == sum(each["fitness"] == 1 for each in theirs) < ours.height


def test_a_running_case_fits_if_it_can_still_finish():
    model = pm4py.convert_to_petri_net(pm4py.parse_process_tree("->('a', +('b', 'c'), 'z')"))
    words = ["acbz", "ac", "axc", "abb", "az", "b"]
    log = flat(
        *((case, step, at) for case, word in enumerate(words) for at, step in enumerate(word, 1)),
        span=el.Span(el.first(), "z"),
    )
    found = rows(
        mining.conformance(log, *model), "fits", "unexpected", pl.col("missing").list.sort()
    )
    assert found[:5] == [
        (True, [], []),
        (True, [], []),
        (False, ["x"], []),
        (False, ["b"], []),
        (False, [], ["b", "c"]),
    ]
    assert found[5][0] is False
    with pytest.raises(el.DeclarationError, match="spells it 'A'"):
        mining.conformance(traces("Abcz"), *model)
    with pytest.raises(el.DeclarationError, match="Petri net"):
        mining.conformance(traces("ab"), 1, 2, 3)


def test_pm4py_takes_the_lazy_frame(lab):
    assert pm4py.discover_dfg(el.to_pm4py(lab.in_zone("Asia/Tokyo"), lazy=True)) == mining.dfg(lab)


def test_long_mining_shows_progress(lab, monkeypatch, capsys):
    import tqdm

    monkeypatch.setattr("eventlog.progress.is_interactive", lambda: True)
    monkeypatch.setattr(
        tqdm, "tqdm", lambda real=tqdm.tqdm, **options: real(**options | {"delay": 0})
    )
    log = lab.filter_period(end=day(330))
    mining.conformance(log, *mining.petri_net(log, 0.5))
    assert {"Mining:", "Aligning:"} <= {*capsys.readouterr().err.split()}


def test_with_no_span_a_cases_last_activity_is_a_driver_like_any_other():
    log = flat((1, "a", 1), (1, "b", 2), (2, "a", 1), (2, "b", 2), (2, "c", 9), (3, "a", 1))
    assert sorted(rows(el.drivers(log), "name", "cases")) == [("b", 2), ("c", 1)]
