"""Random inputs against plain Python, in any row order and in parts of any size."""

from datetime import UTC, datetime, timedelta

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

import eventlog as el
from eventlog import redmine
from tests import reference
from tests.helpers import attr, day, issue, journal, move, rows, stamp, tracker

status = st.sampled_from([1, 2, 5, 6])
when = st.sampled_from([1, 2, 2 + 1 / 86_400, 3, 4000])
detail = st.one_of(
    st.builds(move, status, status),
    st.builds(
        attr, st.sampled_from(["done_ratio", "assigned_to_id", "parent_id"]), st.just(1), st.just(2)
    ),
    st.just(attr(5, None, "x", "cf")),
)
resources = st.fixed_dictionaries(
    {"part_rows": st.sampled_from([15, 40, 10**6]), "memory": st.sampled_from([0, 900, 10**9])}
)


@st.composite
def trackers(draw):
    stride = draw(st.sampled_from([1, 2**55]))
    journal_ids = iter(draw(st.permutations(range(1, 41))))
    return [
        issue(
            id_ * stride,
            *(
                journal(
                    next(journal_ids) * stride,
                    draw(when),
                    *draw(st.lists(detail, max_size=3)),
                    user=draw(st.sampled_from([None, 1, 2, 3 * stride])),
                    notes=draw(st.sampled_from([None, "", "hi"])),
                )
                for _ in range(draw(st.integers(0, 5)))
            ),
            status=draw(status),
            created=draw(when),
            closed_on=draw(st.none() | when.map(stamp)),
        )
        for id_ in draw(st.lists(st.integers(1, 60), unique=True, min_size=1, max_size=8))
    ]


@given(trackers(), resources)
def test_events_and_throughput_equal_the_reference(issues, resources):
    log = redmine.ISSUES.build(tracker(*issues)).using(**resources)
    issues = sorted(issues, key=lambda each: each["id"])
    time = pl.col("timestamp").dt.to_string("%Y-%m-%dT%H:%M:%SZ")
    expected = [
        (each["id"], event[0], *event[4:]) for each in issues for event in reference.events(each)
    ]
    assert rows(log, "case_id", time, "activity", "user") == expected
    assert rows(log) == rows(log.plan())
    assert rows(el.throughput(log), "state", "users") == [*map(reference.throughput, issues)]


@given(trackers(), resources, st.integers(0, 99))
def test_row_order_and_repeated_rows_never_matter(issues, resources, seed):
    tables = tracker(*issues)
    doubled = {
        name: pl.concat([tables[name]] * (1 + name.startswith("journal"))).collect()
        for name in tables
    }
    shuffled = {
        name: frame.sample(fraction=1, shuffle=True, seed=seed) for name, frame in doubled.items()
    }
    for process in (redmine.ISSUES, redmine.STATUSES):
        plain, other = process.build(tables), process.build(shuffled).using(**resources)
        assert rows(other.events) == rows(plain.events)
        assert rows(other.cases) == rows(plain.cases)


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["b", "a10", "a9", "é", "x" * 20]),
            st.sampled_from([-(10**15), 0, 1, 2, 10**9, 10**17]),
            st.none() | st.integers(-2, 2),
            st.integers(0, 2),
        ),
        min_size=1,
        max_size=40,
    ),
    resources,
)
def test_the_order_is_the_full_sort(records, resources):
    epoch = datetime(2000, 1, 1, tzinfo=UTC)
    records = [
        (case, epoch + timedelta(microseconds=at), *rest, id_)
        for id_, (case, at, *rest) in enumerate(records)
    ]
    table = pl.DataFrame(records, ["case", "at", "sequence", "kind", "id"], orient="row").cast(
        {"sequence": pl.Int64}
    )
    rules = [el.Activity(f"k{kind}", pl.col("kind") == kind, sorting=kind % 2) for kind in range(3)]
    source = el.EventSource(
        "t", "t", case="case", timestamp="at", sequence="sequence", origin="id", activities=rules
    )
    log = (
        el.Process(cases=el.Cases("t", id="case"), sources=[source])
        .build({"t": table})
        .using(**resources)
    )
    records.sort(key=lambda r: (r[0].encode(), r[1], -9 if r[2] is None else r[2], r[3] % 2, r[4]))
    assert rows(log, "origin_key") == [(str(record[4]),) for record in records]


parent_ids = st.none() | st.sampled_from([1, 2, 3, 4, 2**40])


@given(
    st.lists(st.tuples(parent_ids, st.integers(0, 11)), max_size=25),
    st.lists(parent_ids | st.just(9), max_size=20),
    resources,
)
def test_a_parent_id_may_repeat_or_be_missing(saves, fields, resources):
    source = el.EventSource(
        "changes",
        lambda t: t["fields"].join(t["saves"], on="save"),
        case="id",
        timestamp="at",
        origin="n",
        activities=[el.Activity("Change")],
        by_case=True,
    )
    process = el.Process(
        cases=el.Cases("cases", id="id", by_case=True),
        sources=[source],
        by_case={"cases": "id", "saves": "id", "fields": el.Via("saves", key="save", to="save")},
    )
    tables = {
        "cases": pl.DataFrame({"id": range(10)}),
        "saves": pl.DataFrame(saves, {"save": pl.Int64, "id": pl.Int64}, orient="row").with_columns(
            at=day(1)
        ),
        "fields": pl.DataFrame({"save": fields}, {"save": pl.Int64}).with_row_index("n"),
    }
    expected = {
        (case, n)
        for save, case in saves
        for n, of in enumerate(fields)
        if of and of == save and case < 10
    }
    log = process.build(tables).using(**resources)
    assert rows(log, "case_id", pl.col("origin_key").cast(pl.Int64)) == sorted(expected)


@given(
    st.lists(
        st.tuples(
            parent_ids,
            st.none() | st.integers(0, 4),
            st.none() | st.integers(1, 2),
            st.integers(1, 3),
        ),
        max_size=20,
    ),
    st.lists(st.tuples(parent_ids, st.none() | st.integers(1, 4), st.integers(0, 3)), max_size=25),
    st.sampled_from([["save"], ["text"], ["text", "save"]]),
    st.fixed_dictionaries(
        {
            "sequence": st.sampled_from([None, "save"]),
            "may_repeat": st.booleans(),
            "match": st.sampled_from(["first", "first", "all"]),
        }
    ),
    st.sampled_from([None, el.Span("k0", "k1"), el.Span(el.last("k1", "k2"), el.first("k0"))]),
    resources,
)
@settings(max_examples=80)
def test_saves_and_changes_equal_the_plain_plan(saves, changes, key, options, span, resources):
    """With keys of any type that repeat or are missing, tied times, and rows that disagree."""

    def table(records, *names):
        frame = pl.DataFrame(records, dict.fromkeys(["save", *names], pl.Int64), orient="row")
        return (
            frame.with_columns(text="s" + pl.col("save").cast(pl.String))
            if "text" in key
            else frame
        )

    source = el.EventSource(
        "changes",
        "changes",
        saves=el.Saves("saves", key=key, order="n"),
        case="id",
        timestamp="at",
        user="by",
        origin=[*key, "position"],
        changed_to="kind",
        activities=[el.Activity(f"k{n}", pl.col("kind") == n, sorting=n % 2) for n in range(3)],
        **options,
    )
    tables = {
        "cases": pl.DataFrame({"id": range(4)}),
        "saves": table(saves, "id", "at", "by").with_columns(at=day(1) + pl.duration(days="at")),
        "changes": table(changes, "n", "kind"),
    }
    log = el.Process(cases=el.Cases("cases", id="id"), sources=[source], span=span).build(tables)
    assert rows(log.using(**resources)) == rows(log.plan())
    assert rows(el.throughput(log.using(**resources))) == rows(el.throughput(log.collect()))
    assert el.audit(log.using(**resources)).ledger["events_out"].item() == len(rows(log))
