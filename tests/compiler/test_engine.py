from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pydantic
import pytest

import eventlog as el
from tests.helpers import day, flat, rows, steps, traces

ORDERS = pl.DataFrame(
    {
        "id": [7, 8],
        "region": ["north", "south"],
        "created": [day(1), day(2)],
        "shipped": [day(5), None],
    }
)
CHANGES = pl.DataFrame(
    {
        "n": [1, 2, 3],
        "order": [7, 7, 8],
        "at": [day(2), day(3), day(4)],
        "price": [5, 50, 500],
        "who": ["a", "b", ""],
    }
)
BIG, HUGE = el.Activity("Big", "price > 10"), el.Activity("Huge", pl.col("price") > 100, sorting=10)


def process(*activities, table="changes", span=None, **options):
    roles = {"case": "order", "timestamp": "at", "origin": "n", "user": "who"} | options
    source = el.EventSource(
        "changes", table, activities=activities or [el.Activity("Change")], **roles
    )
    return el.Process(
        cases=el.Cases("orders", id="id", attributes=["region"]), sources=[source], span=span
    )


def build(declared, changes=CHANGES, orders=ORDERS, **options):
    return declared.build({"orders": orders, "changes": changes}, **options)


def test_the_columns_are_those_of_the_contract(lab):
    assert dict(lab.events.collect().schema) == {
        "case_id": pl.Int64,
        "activity": pl.Enum(lab.activities),
        "timestamp": pl.Datetime("us", "UTC"),
        "user": pl.Int64,
        "sorting": pl.Int32,
        "changed_attr": pl.Categorical,
        "changed_from": pl.String,
        "changed_to": pl.String,
        "origin_table": pl.Categorical,
        "origin_key": pl.String,
    }


def test_first_match_wins_and_the_else_takes_the_rest():
    assert steps(build(process(el.Activity("Other"), BIG, HUGE))) == ["Other", "Big", "Big"]


def test_match_all_gives_an_event_for_each_rule():
    assert steps(build(process(BIG, HUGE, match="all"))) == ["Big", "Huge", "Big"]


@pytest.mark.parametrize(("match", "expected"), [("first", [3, 3, 3]), ("all", [2, 47, 197])])
def test_many_rules(match, expected):
    rules = [el.Activity(f"Over {n}", pl.col("price") > n) for n in range(3, 200)]
    log = build(process(*rules, match=match))
    if match == "first":
        assert steps(log) == [f"Over {n}" for n in expected]
    else:
        assert rows(log.events.group_by("origin_key").len().sort("origin_key"), "len") == [
            (n,) for n in expected
        ]


def test_added_rules_come_first_and_replace_their_namesakes():
    original = process(BIG)
    changed = original.with_activities("changes", HUGE, el.Activity("Big", "price > 1"))
    assert steps(build(changed)) == ["Big", "Big", "Huge"]
    assert steps(build(original)) == ["Big", "Big"]
    assert steps(build(changed.only("Big"))) == ["Big", "Big"]


def test_a_rule_with_its_own_timestamp_is_another_moment_of_the_row():
    rules = [el.Activity("Create"), el.Activity("Ship", timestamp="shipped")]
    source = el.EventSource(
        "orders", "orders", case="id", timestamp="created", origin="id", activities=rules
    )
    log = build(process().with_sources(source).only("orders"))
    assert rows(log, "case_id", "activity", "timestamp") == [
        (7, "Create", day(1)),
        (7, "Ship", day(5)),
        (8, "Create", day(2)),
    ]


def test_every_mistake_is_reported_before_data_is_read():
    def explode(_):
        raise AssertionError("data was read")

    lazy = CHANGES.lazy().map_batches(explode)
    wrong = process(
        el.Activity("A", "prize > 1"),
        el.Activity("A", pl.col("price")),
        el.Activity("B", "price >"),
        timestamp="who",
        user="clerk",
    )
    with pytest.raises(el.DeclarationError) as error:
        build(wrong, lazy)
    for part in (
        "'prize'. Did you mean 'price'",
        "'clerk'",
        "duplicate names 'A'",
        "true-or-false",
        "expected a Datetime",
        "'price >'",
        "Known: 'n', 'order'",
    ):
        assert part in str(error.value)
    assert isinstance(el.summarize(build(process(), lazy)), pl.LazyFrame)


def test_a_missing_table_is_named():
    with pytest.raises(
        el.DeclarationError, match=r"Unknown table 'chnages'\. Did you mean 'changes'"
    ):
        build(process(table="chnages"))


def test_declarations_are_frozen():
    with pytest.raises(pydantic.ValidationError):
        BIG.name = "Small"


@pytest.mark.parametrize("dtype", [pl.String, pl.Float64, pl.Int32, pl.Categorical])
def test_ids_of_other_types_join(dtype):
    order = pl.col("order").cast(pl.String).cast(dtype)
    assert rows(build(process(), CHANGES.with_columns(order)), "case_id") == [(7,), (7,), (8,)]
    by_case = build(process(), orders=ORDERS.with_columns(pl.col("id").cast(pl.String).cast(dtype)))
    assert el.to_pm4py(by_case)["case:concept:name"].tolist() == ["7", "7", "8"]


def test_a_join_that_repeats_a_row_does_not_repeat_its_event():
    lines = pl.LazyFrame({"n": [1, 1, 1], "late": [2, 0, 1]})

    def joined(tables):
        return (
            tables["changes"]
            .join(lines, "n")
            .with_columns(pl.col("at") + pl.duration(hours="late"))
        )

    assert rows(build(process(table=joined)), "timestamp") == [(day(2),)]


def test_rows_with_no_case_no_time_or_an_unknown_case_stay_out():
    odd = CHANGES.with_columns(order=pl.Series([None, 7, 9]), at=pl.Series([day(2), None, day(4)]))
    assert rows(build(process(), odd)) == []


def test_cases_that_disagree_are_refused():
    with pytest.raises(el.DataError, match="disagree about the cases 7"):
        build(process(), orders=ORDERS.with_columns(id=7)).cases.collect()


def test_times_without_a_zone_need_one_and_survive_clock_changes():
    clock = pl.Series(
        [datetime(2024, 10, 27, 2, 30), datetime(2024, 3, 31, 2, 30), datetime(2024, 7, 1, 12)]
    )
    naive = CHANGES.with_columns(at=clock)
    with pytest.raises(el.DeclarationError, match="no time zone"):
        build(process(), naive)
    expected = [
        datetime(2024, *parts, tzinfo=UTC)
        for parts in [(3, 31, 1, 30), (10, 27, 0, 30), (7, 1, 10)]
    ]
    assert rows(build(process(), naive, time_zone="Europe/Berlin"), "timestamp") == [
        (t,) for t in expected
    ]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe"])
def test_many_local_times_equal_zoneinfo(zone):
    from zoneinfo import ZoneInfo

    clock = [datetime(2018, 1, 1) + timedelta(minutes=29 * n) for n in range(19_000)]
    log = el.from_frame(
        pl.DataFrame({"c": range(len(clock)), "a": "x", "t": clock}),
        case="c",
        activity="a",
        timestamp="t",
        time_zone=zone,
    )
    assert rows(log, "timestamp") == [
        (t.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC),) for t in clock
    ]


@pytest.mark.parametrize("part_rows", [2, 10**6])
def test_work_across_cases_is_right_in_parts(part_rows):
    above_mean = el.Activity("Above", pl.col("price") > pl.col("price").mean())
    declared = process(above_mean, by_case=True).model_copy(
        update={"by_case": {"orders": ("id",), "changes": ("order",)}}
    )
    assert rows(build(declared).using(part_rows=part_rows), "origin_key") == [("3",)]
    latest = (
        build(process())
        .using(part_rows=part_rows)
        .filter_events(pl.col("timestamp") == pl.col("timestamp").max())
    )
    assert rows(latest, "origin_key") == [("3",)]


def test_a_source_over_a_named_view_need_not_be_by_case(lab_tables):
    from eventlog import redmine

    source = el.EventSource(
        "subtasks",
        "issue_starts",
        case="parent_id",
        timestamp="created_on",
        origin="id",
        activities=[el.Activity("Add Subtask")],
    )
    log = redmine.ISSUES.with_sources(source).build(lab_tables)
    children = lab_tables["issues"].drop_nulls("parent_id").collect()
    assert steps(log.using(part_rows=300)).count("Add Subtask") == children.height > 0


def test_filters_chain_and_keep_what_they_say():
    log = build(process(BIG, el.Activity("Other")))
    assert rows(
        log.filter_cases("region = 'north'").filter_events(pl.col("activity") == "Big"),
        "origin_key",
    ) == [("2",)]
    assert rows(el.throughput(log.filter_events(pl.col("user") == "a")), "state") == [
        ("done",),
        ("not_started",),
    ]
    with pytest.raises(el.DeclarationError, match="Did you mean 'region'"):
        log.filter_cases(pl.col("regoin") == "x")


def test_everyday_filters():
    log = traces("ab", "abc", "ac", "ab")

    def cases(filtered):
        return [case for (case,) in rows(filtered.cases)]

    assert cases(log.filter_containing("c")) == [1, 2]
    assert cases(log.filter_containing("c", keep=False)) == [0, 3]
    assert cases(log.filter_variants(["a", "b"], ["a", "c"])) == [0, 2, 3]
    assert steps(log.filter_variants(["a", "b"], keep=False)) == list("abcac")
    periods = flat(
        ("x", "a", 1),
        ("x", "a", 5),
        ("y", "a", 4),
        ("z", "a", 4),
        ("z", "a", 9),
        ("w", "a", 1),
        ("w", "a", 9),
    )
    for which, expected in {
        "started": "yz",
        "ended": "xy",
        "contained": "y",
        "overlapping": "wxyz",
    }.items():
        assert cases(
            periods.filter_period("2024-01-03", date(2024, 1, 9), cases=which, time_zone="UTC")
        ) == list(expected)
    with pytest.raises(el.DeclarationError, match="after its end"):
        periods.filter_period("2024-01-03", "2024-01-01")


def test_polars_can_push_queries_into_a_log(lab):
    whole, parted = lab.events.collect().lazy(), lab.using(part_rows=500).events
    late = pl.col("sorting") > 400
    for query in (
        lambda f: f.head(700).filter(late),
        lambda f: f.filter(late).head(700).select("user"),
        lambda f: f.tail(3),
        lambda f: f.select(pl.len()),
    ):
        assert rows(query(parted)) == rows(query(whole))


def test_from_frame_keeps_row_order_and_other_columns():
    frame = pl.DataFrame(
        {
            "Case ID": ["NA", "NA", "b"],
            "step": ["z", "a", "m"],
            "at": ["2024-01-01 10:00"] * 3,
            "cost": [1, 2, 3],
            "case:kind": [None, "k", "l"],
            "user": ["u"] * 3,
        }
    )
    log = el.from_frame(
        frame, case="case_id", activity="step", timestamp="at", time_zone="Asia/Tokyo"
    )
    assert rows(log, "case_id", "activity", "cost", "source_user") == [
        ("NA", "z", 1, "u"),
        ("NA", "a", 2, "u"),
        ("b", "m", 3, "u"),
    ]
    assert rows(log.cases) == [("NA", "k"), ("b", "l")]
    assert rows(log, "timestamp")[0] == (day(1) + timedelta(hours=1),)


def test_merge_prefixes_and_keeps_each_span(lab):
    other = flat((10, "x", 1, 5), (2, "x", 1, 5), (2, "y", 4, 6))
    merged = el.merge({"eu": lab, "us": other}).using(part_rows=900)
    assert rows(merged, "case_id", "activity", "user", "origin_key")[-3:] == [
        ("us:10", "x", "us:5", "us:1"),
        ("us:2", "x", "us:5", "us:2"),
        ("us:2", "y", "us:6", "us:3"),
    ]
    assert merged.events.collect()["case_id"].is_sorted()
    assert [row[1:] for row in rows(el.summarize(merged, by="system"))] == rows(
        el.summarize(lab)
    ) + rows(el.summarize(other))


def pairs_process(by_case, source_by_case):
    source = el.EventSource(
        "e",
        "c",
        case=["k", "i"],
        timestamp="at",
        origin="i",
        activities=[el.Activity("x")],
        by_case=source_by_case,
    )
    return el.Process(
        cases=el.Cases("c", id=["k", "i"], by_case=True), sources=[source], by_case=by_case
    )


@pytest.mark.parametrize("source_by_case", [True, False])
@pytest.mark.parametrize("dtype", [pl.Int64, pl.String, pl.Categorical])
def test_splitting_by_the_first_part_of_a_key(dtype, source_by_case):
    table = (
        pl.DataFrame({"k": range(200), "i": 1, "at": day(1)})
        .cast({"k": pl.String})
        .cast({"k": dtype})
    )
    log = pairs_process({"c": "k"}, source_by_case).build({"c": table})
    assert rows(log.using(part_rows=50), "case_id") == sorted((f"{k}_1",) for k in range(200))
    with pytest.raises(el.DeclarationError, match="by_case"):
        rows(
            pairs_process({"c": pl.col("k").cast(pl.String).str.reverse()}, source_by_case)
            .build({"c": table})
            .using(part_rows=50)
        )


def test_two_keys_that_give_one_id_are_refused():
    table = pl.DataFrame({"k": ["a_b", "a"], "i": ["c", "b_c"], "at": day(1)})
    with pytest.raises(el.DataError, match="'a_b_c'"):
        rows(pairs_process({}, False).build({"c": table}))


def test_any_column_name_can_be_an_attribute():
    names = ["rank", "may_repeat", "self", "changed_by", "CaseID"]
    frame = pl.DataFrame(
        {"c": 1, "a": "x", "t": day(1), **{name: [5, None] for name in names}, "case:self": 1}
    )
    log = el.from_frame(frame, case="c", activity="a", timestamp="t", case_attributes=["c"])
    assert rows(el.to_flat(log), *names) == [(5,) * 5, (None,) * 5]
    assert (
        rows(el.to_celonis(log)[0], "source_changed_by")
        == rows(el.to_mpmx(log), "source_CaseID")
        == [(5,), (None,)]
    )


def test_sources_share_a_sequence_and_an_identity():
    def source(name, sequence, activity, sorting):
        return el.EventSource(
            name,
            "changes",
            case=pl.lit(7),
            timestamp=pl.lit(day(1)),
            origin="n",
            sequence=sequence,
            activities=[el.Activity(activity, sorting=sorting)],
        )

    sources = (
        source("a", pl.col("n") * 2, "A", 1),
        source("b", pl.col("n") * 2.0 + 1, "B", 1),
        source("c", pl.col("n") * 2, "A", 2),
    )
    assert steps(build(process().with_sources(*sources).only("a", "b", "c"))) == list("ABABAB")


def test_activities_from_a_column():
    declared = process(BIG, activity="who", span=el.Span("a", "Finish"))
    assert rows(el.throughput(build(declared)), "state") == [("running",), ("not_started",)]
    assert steps(build(declared.without("Big"))) == steps(build(declared.only("a"))) == ["a"]
    with pytest.raises(el.DeclarationError, match="without: Unknown activity 'zzz'"):
        build(declared.without("zzz"))


def test_merging_empty_logs_and_a_column_named_system():
    log = el.from_frame(
        pl.DataFrame({"c": [1], "a": "x", "t": day(1), "case:system": "SAP"}),
        case="c",
        activity="a",
        timestamp="t",
    )
    assert rows(el.merge({"all": el.merge({"eu": log})}).cases) == [("all:eu:1", "SAP", "all:eu")]
    assert rows(el.merge({"eu": log.filter_cases(pl.lit(False))})) == []


@pytest.mark.parametrize("end", ["Approval 2", "Pay"])
def test_a_span_that_has_not_ended_yet_is_running_whatever_its_name(end, caplog):
    changes = CHANGES.with_columns(who=pl.lit("Approval 1"))
    log = build(
        process(BIG, activity="who", span=el.Span("Approval 1", end)).without("Big"), changes
    )
    assert rows(el.throughput(log), "state")[0] == ("running",)
    assert el.audit(log).details["span_never_met"].rows() == [(end,)]
    assert repr(end) in caplog.text


def test_a_span_in_other_letter_case_is_refused():
    changes = CHANGES.with_columns(who=pl.Series(["Open", "Close", "Open"]))
    with pytest.raises(el.DeclarationError, match="'CLOSE', and the rows spell it 'Close'"):
        build(process(activity="who", span=el.Span("Open", "CLOSE")), changes)


def test_a_process_pool_is_refused_at_once(tmp_path):
    with ProcessPoolExecutor(1) as pool, pytest.raises(el.DeclarationError, match="Dask"):
        traces("a").using(pool, scratch=tmp_path)


def test_very_many_activities_and_columns(tmp_path):
    tall = pl.DataFrame({"c": 1, "a": [f"step {n}" for n in range(60_000)], "t": day(1)})
    assert len(steps(el.from_frame(tall, case="c", activity="a", timestamp="t"))) == 60_000
    tall.head(2).with_columns(pl.lit(n).alias(f"x{n}") for n in range(5_000)).write_csv(
        tmp_path / "a.csv"
    )
    wide = el.from_frame(el.read_table(tmp_path / "a.csv"), case="c", activity="a", timestamp="t")
    assert rows(wide, "x4999") == [("4999",)] * 2
