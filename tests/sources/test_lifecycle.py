"""The `lifecycle=` option, through both `from_frame` and `read_xes`."""

import random
from datetime import timedelta

import polars as pl
import pytest

import eventlog as el
from tests.helpers import day, rows
from tests.sources.xes.documents import count_findings, format_event, read_traces

KEYS = ["lifecycle:transition", "org:resource", "concept:instance", "result"]


def build_frame_log(transitions, **options):
    """Each item is (activity, day, transition), then optionally the user, instance and result."""
    names = ["step", "at", *KEYS]
    records = [
        dict(zip(names, (step, day(at), *rest), strict=False)) for step, at, *rest in transitions
    ]
    frame = pl.DataFrame(
        records, dict.fromkeys(names, pl.String) | {"at": pl.Datetime("us", "UTC")}
    )
    roles = {"case": "id", "activity": "step", "timestamp": "at", "user": "org:resource"}
    return el.from_frame(frame.with_columns(id=1), **roles, **options)


@pytest.fixture(params=["frame", "xes"])
def build_log(request, tmp_path):
    def build_xes_log(transitions, **options):
        events = (
            format_event(step, at, dict(zip(KEYS, rest, strict=False)))
            for step, at, *rest in transitions
        )
        return read_traces(tmp_path, "".join(events), **options)

    return build_frame_log if request.param == "frame" else build_xes_log


def list_executions(log):
    """Return (activity, start day, end day, suspended days) of each event."""
    columns = "activity", pl.col("timestamp", "end_timestamp").dt.ordinal_day()
    return rows(log, *columns, pl.col("suspended_time").dt.total_days())


@pytest.mark.parametrize(
    ("steps", "expected", "findings"),
    [
        ("START Complete", [("a", 1, 2, 0)], {}),
        ("start suspend resume suspend resume complete", [("a", 1, 6, 2)], {}),
        ("start suspend ate_abort", [("a (ate_abort)", 1, 3, 1)], {}),
        ("start withdraw start complete", [("a (withdraw)", 1, 2, 0), ("a", 3, 4, 0)], {}),
        (
            "start schedule withdraw complete",
            [("a", 1, 4, 0), ("a (schedule)", 2, None, None), ("a (withdraw)", 3, None, None)],
            {},
        ),
        (
            "start suspend start complete",
            [("a (start)", 1, None, None), ("a (suspend)", 2, None, None), ("a", 3, 4, 0)],
            {"unpaired_transitions": 2, "overlapping_executions": 1},
        ),
        (
            "complete start complete",
            [("a", 1, None, None), ("a", 2, 3, 0)],
            {"unpaired_transitions": 1},
        ),
        (
            "start start complete complete",
            [("a", 1, 3, 0), ("a", 2, 4, 0)],
            {"overlapping_executions": 1},
        ),
        (
            "start resume complete start complete",
            [("a", 1, 3, 0), ("a (resume)", 2, None, None), ("a", 4, 5, 0)],
            {"unpaired_transitions": 1},
        ),
        (
            "start Queued complete",
            [("a", 1, 3, 0), ("a (queued)", 2, None, None)],
            {"unknown_transitions": 1},
        ),
    ],
)
def test_transition_model(build_log, steps, expected, findings):
    log = build_log([("a", number, step) for number, step in enumerate(steps.split(), 1)])
    assert (list_executions(log), count_findings(log)) == (expected, findings)


@pytest.mark.parametrize(
    "identify", [lambda name: (name,), lambda name: (None, name)], ids=["user", "instance"]
)
def test_users_and_instances_separate_overlapping_executions(build_log, identify):
    steps = [(1, "start", "x"), (2, "start", "y"), (3, "complete", "y"), (9, "complete", "x")]
    log = build_log([("a", at, step, *identify(name)) for at, step, name in steps])
    assert (list_executions(log), count_findings(log)) == ([("a", 1, 9, 0), ("a", 2, 3, 0)], {})


def test_an_execution_keeps_all_its_users_and_its_last_values(build_log):
    log = build_log(
        [
            ("a", 1, "start", "ann", None, "open"),
            ("a", 2, "complete", "bob", None, "done"),
            ("a", 3, "start", "bob", None, "again"),
            ("a", 4, "complete"),
        ]
    )
    assert rows(log, "activity", "user", "timestamp", "result") == [
        ("a (start)", "ann", day(1), "open"),
        ("a", "bob", day(1), "done"),
        ("a", "bob", day(3), "again"),
    ]
    assert rows(el.throughput(log), "users", "duration") == [(2, timedelta(days=3))]


def test_complete_and_keep(build_log):
    transitions = [("a", 1, "start"), ("a", 2, "complete"), ("b", 3, None)]
    completes = build_log(transitions, lifecycle="complete")
    assert rows(completes, "activity", "timestamp") == [("a", day(2)), ("b", day(3))]
    assert count_findings(completes) == {"excluded_transitions": 1}
    kept = build_log(transitions, lifecycle="keep")
    assert rows(kept, "activity", KEYS[0]) == [(step, value) for step, _, value in transitions]
    with pytest.raises(el.DeclarationError, match="lifecycle='pairs'.*'pair', 'complete', 'keep'"):
        build_log(transitions, lifecycle="pairs")
    with pytest.raises(el.DeclarationError, match="no event.*'start'"):
        build_log(transitions[:1], lifecycle="complete")


def test_a_transition_is_added_to_the_name_once(build_log):
    log = build_log([("Ask", 1, "complete"), ("Fix", 2, "Closed"), ("Fix (closed)", 3, "Closed")])
    assert rows(log, "activity") == [("Ask",), ("Fix (closed)",), ("Fix (closed)",)]


def test_a_case_whose_end_has_only_started_is_running():
    transitions = [("Ask", 1, "start"), ("Ask", 2, "complete"), ("Fix", 3, "start")]
    log = build_frame_log([*transitions, ("Fix", 0, "complete")], span=("Ask", el.last("Fix")))
    assert rows(el.throughput(log), "state") == [("reversed",)]
    log = build_frame_log(transitions, span=("Ask", "Fix"))
    assert rows(el.throughput(log), "state") == [("running",)]


def test_generated_executions_are_recovered_from_shuffled_rows_in_partitions():
    generator, records, expected = random.Random(3), [], []
    for case_id in range(40):
        for activity in "ab":
            at = 0
            for _ in range(generator.randrange(4)):
                steps = ["start", *["suspend", "resume"] * generator.randrange(12), "complete"]
                days = [at := at + generator.randint(1, 3) for _ in steps]
                records += [
                    (case_id, activity, day(d), s) for d, s in zip(days, steps, strict=True)
                ]
                suspended = timedelta(days=sum(days[2:-1:2]) - sum(days[1:-1:2]))
                expected.append((case_id, activity, day(days[0]), day(days[-1]), suspended))
    generator.shuffle(records)
    frame = pl.DataFrame(records, ["id", "step", "at", "Event Type"], orient="row")
    log = el.from_frame(frame, case="id", activity="step", timestamp="at", transition="event type")
    columns = "case_id", "activity", "timestamp", "end_timestamp", "suspended_time"
    assert sorted(rows(log.using(part_rows=300), *columns)) == sorted(expected)
    assert count_findings(log.using(part_rows=300)) == {}


def test_overlapping_executions_agree_with_a_state_machine():
    generator, records, expected = random.Random(4), [], []
    for case_id in range(150):
        running, suspended = [], []
        for at in range(1, 20):
            allowed = [
                "start",
                *["suspend", "complete"] * bool(running),
                *["resume"] * bool(suspended),
            ]
            # With no open execution, a complete is an instant.
            step = generator.choice(allowed if running or suspended else ["start", "complete"])
            records.append((case_id, "a", day(at), step))
            if step == "start":
                running.append((at, 0))
            elif step == "suspend":
                suspended.append((*running.pop(0), at))
            elif step == "resume":
                start, days, since = suspended.pop(0)
                running.append((start, days + at - since))
            elif running:
                start, days = running.pop(0)
                expected.append((case_id, day(start), day(at), timedelta(days=days)))
    frame = pl.DataFrame(records, ["id", "step", "at", KEYS[0]], orient="row")
    events = el.from_frame(frame, case="id", activity="step", timestamp="at").events
    columns = "case_id", "timestamp", "end_timestamp", "suspended_time"
    assert rows(events.drop_nulls("end_timestamp"), *columns) == sorted(expected)
