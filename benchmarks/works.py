"""Each piece of work: our way and the peers' ways, and how their results are compared.

A contender takes the inputs and a scratch folder, prepares, and returns the call to time.
"""

import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import eventlog as el
from benchmarks import plain
from eventlog import mining, redmine, sap

COLUMNS = ["case_id", "activity", "timestamp", "user", "changed_attr", "changed_from", "changed_to"]
STANDARD = {
    "case_id": "case:concept:name",
    "activity": "concept:name",
    "timestamp": "time:timestamp",
}
RULES = [(f"Assign to {user}", user) for user in range(1, 201)]
ZONE = "Europe/Berlin"
OFFICE = el.Calendar("UTC", ("07:00", "17:00"))
FIXTURE = Path(__file__).parents[1] / "fixtures" / "redmine"


@dataclass(frozen=True)
class Work:
    name: str
    ours: Callable
    peers: dict[str, Callable]
    essence: Callable = repr
    """What must be equal in the results."""
    target: float | None = None
    max_journals: float = float("inf")


def peers():
    """Imported late, so that DuckDB and pandas count in no memory figure of ours."""
    from benchmarks import peers

    return peers


def rows_digest(frame):
    frame = frame if isinstance(frame, pl.DataFrame) else pl.from_pandas(frame)
    plain = frame.select(
        pl.col(name).dt.epoch("us")
        if name == "timestamp"
        else pl.col(name).cast(pl.String).str.strip_suffix(".0")
        for name in frame.columns
    )
    return frame.height, plain.with_row_index().hash_rows().bitwise_xor()


def events(shape, target=2):
    def ours(inputs, _):
        inputs.tracker(shape)
        return lambda: inputs.log(shape).events.select(COLUMNS).collect()

    def duckdb(inputs, _):
        return partial(peers().duckdb_redmine, inputs.tracker(shape))

    def plan(inputs, _):
        return lambda: inputs.log(shape).plan().select(COLUMNS).collect()

    return Work(
        "events" if shape == "plain" else f"events-{shape}",
        ours,
        {"duckdb": duckdb} | ({"log.plan()": plan} if shape == "plain" else {}),
        rows_digest,
        target,
    )


def floor(inputs, _):
    folder = inputs.tracker()
    needed = {
        "issues": ["id", "created_on", "closed_on", "author_id", "status_id"],
        "journals": ["id", "journalized_id", "journalized_type", "user_id", "created_on", "notes"],
        "journal_details": None,
    }
    return lambda: [
        pl.read_parquet(folder / f"{name}.parquet", columns=c).height for name, c in needed.items()
    ]


def many_rules(inputs, _):
    rules = [
        el.Activity(name, redmine.changed("assigned_to_id", to=user), sorting=2000 + at)
        for at, (name, user) in enumerate(RULES)
    ]
    process, folder = redmine.ISSUES.with_activities("changes", *rules), inputs.tracker()
    return lambda: (
        process.build(redmine.read(folder, time_zone="UTC")).events.select(COLUMNS).collect()
    )


def text_keys(inputs, _):
    activities = [el.Activity("Note", pl.col("noted")), el.Activity("Edit")]
    source = el.EventSource(
        "audit",
        "audit",
        case="ticket",
        timestamp="created_on",
        user="user_id",
        origin="id",
        activities=activities,
    )
    process = el.Process(cases=el.Cases("tickets", id="ticket"), sources=[source])
    tables = {path.stem: pl.scan_parquet(path) for path in inputs.tickets().iterdir()}
    return lambda: process.build(tables).events.select(COLUMNS[:4]).collect()


def summary_essence(frame):
    figures = frame.select("cases", "done", "mean", "median", "p90", "mean_users", "median_users")
    figures = figures.with_columns(pl.selectors.duration().dt.total_seconds(fractional=True))
    return [f"{value:.8g}" for value in figures.row(0)]


def from_json(layout):
    def ours(inputs, _):
        path = inputs.api_json(layout)
        return lambda: redmine.ISSUES.build(redmine.read(path)).events.select(COLUMNS).collect()

    def theirs(inputs, _):
        return partial(peers().pandas_redmine, inputs.api_json(layout), [5, 6], [])

    return Work(f"json-{layout}", ours, {"json and pandas": theirs}, rows_digest, 3, 2e6)


def beside_plain_polars(name, ours, theirs, columns):
    def prepared(inputs, _):
        log = inputs.log().collect()
        return lambda: ours(log).collect()

    def by_hand(inputs, _):
        log = inputs.log().collect()
        frames = log.events.collect().lazy(), log.cases.collect().lazy()
        return lambda: theirs(*frames).collect()

    def essence(frame):
        return frame.height, frame.select(columns).hash_rows().bitwise_xor()

    return Work(f"plain-{name}", prepared, {"plain Polars": by_hand}, essence, 1, 2e6)


def purchasing(inputs, _):
    folder = inputs.purchasing()
    return lambda: (
        sap.PURCHASE_TO_PAY.build(sap.read(folder, time_zone=ZONE)).events.select(COLUMNS).collect()
    )


def purchasing_in_sql(inputs, _):
    names = {
        rule.sorting: rule.name
        for source in sap.PURCHASE_TO_PAY.sources
        for rule in source.activities
    }
    return partial(peers().duckdb_sap, inputs.purchasing(), ZONE, names)


def as_pm4py(frame):
    """A frame of events under the names that pm4py and r4pm take."""
    text = (
        pl.selectors.by_name("case_id", "user", require_all=False)
        | pl.selectors.enum()
        | pl.selectors.categorical()
    )
    return frame.with_columns(text.cast(pl.String)).rename(
        STANDARD | {"user": "org:resource"}, strict=False
    )


def xes_essence(path):
    import r4pm

    frame = r4pm.df.import_xes(str(path))[0]
    frame = frame.rename({new: old for old, new in STANDARD.items()} | {"org:resource": "user"})
    return rows_digest(frame.select(COLUMNS).sort("case_id", maintain_order=True))


def our_xes(inputs, scratch):
    log = inputs.log().collect()
    return lambda: el.write_xes(log, scratch / "ours.xes") or scratch / "ours.xes"


def r4pm_xes(inputs, scratch):
    import r4pm

    frame = as_pm4py(el.to_flat(inputs.log()).collect())
    frame = frame.with_columns(pl.selectors.temporal().cast(pl.Datetime("ns", "UTC")))
    return lambda: r4pm.df.export_xes(frame, str(scratch / "peer.xes")) or scratch / "peer.xes"


def our_pipeline(inputs, scratch):
    inputs.tracker()

    def run():
        log = inputs.log().collect()
        el.write_xes(log, scratch / "ours.xes", attributes=COLUMNS)
        return mining.dfg(log), our_variants(log), our_durations(log)

    return run


def peer_pipeline(inputs, scratch):
    import pm4py
    import r4pm

    folder, sql = inputs.tracker(), peers()

    def run():
        frame = as_pm4py(sql.duckdb_redmine(folder)).with_columns(
            pl.col("time:timestamp").cast(pl.Datetime("ns", "UTC"))
        )
        r4pm.df.export_xes(frame, str(scratch / "peer.xes"))
        lazy = frame.lazy()
        return (
            pm4py.discover_dfg(lazy),
            pm4py.get_variants(lazy),
            pm4py.get_all_case_durations(lazy),
        )

    return run


def our_variants(log):
    return el.variants(log).select("variant", "cases").collect()


def our_durations(log, calendar=None):
    first, last = el.first(*log.activities), el.last(*log.activities)
    return el.throughput(log, first, last, calendar=calendar).select("duration").collect()


def graph_essence(graph):
    return [sorted((key, int(count)) for key, count in counts.items()) for counts in graph]


def timed_graph_essence(graph):
    if isinstance(graph, pl.DataFrame):
        return sorted(((a, b), round(wait.total_seconds())) for a, b, _, _, wait in graph.rows())
    return sorted((pair, round(waits["median"])) for pair, waits in graph[0].items())


def variants_essence(found):
    pairs = found.iter_rows() if isinstance(found, pl.DataFrame) else found.items()
    return rows_digest(
        pl.DataFrame(
            sorted((">".join(path), count) for path, count in pairs),
            ["path", "cases"],
            orient="row",
        )
    )


def durations_essence(found):
    seconds = (
        found["duration"].dt.total_seconds() if isinstance(found, pl.DataFrame) else np.round(found)
    )
    return rows_digest(pl.DataFrame({"seconds": seconds}).cast(pl.Int64).sort("seconds"))


def net_essence(net):
    arcs = (
        (a, b.node_name, round(edges[0].dependency_value, 9))
        for a, node in net.nodes.items()
        for b, edges in node.output_connections.items()
    )
    return sorted(Counter(arcs).items())


def measure(
    name,
    ours,
    theirs,
    essence,
    target,
    *,
    log=lambda inputs: inputs.log(),
    forms=("pandas", "polars"),
    **options,
):
    """A measure on a log in memory, beside pm4py's on its pandas and Polars forms."""

    def prepared(inputs, _):
        return partial(ours, log(inputs).collect())

    def peer(form, inputs, _):
        import pm4py

        frame = as_pm4py(log(inputs).events.select(*STANDARD).collect())
        return partial(
            getattr(pm4py, theirs),
            frame.to_pandas() if form == "pandas" else frame.lazy(),
            **options,
        )

    return Work(
        name,
        prepared,
        {f"pm4py {form}": partial(peer, form) for form in forms},
        essence,
        target,
        2e6,
    )


def alone(name, use):
    """Work with no peer, straight from the tables: for its time and its memory."""

    def ours(inputs, scratch):
        inputs.tracker()
        return lambda: use(inputs.log(), scratch)

    return Work(name, ours, {})


def cold_start(_, __):
    command = [sys.executable, "-m", "eventlog.cli", "summary", "-q", str(FIXTURE)]
    return partial(subprocess.run, command, check=True, capture_output=True)


WORKS = [
    events("plain", 3),
    Work("floor", floor, {}),
    *map(events, ("sparse", "shuffled", "backdated", "giant", "csv")),
    Work(
        "events-text-keys",
        text_keys,
        {"duckdb": lambda i, _: partial(peers().duckdb_tickets, i.tickets())},
        rows_digest,
        2,
    ),
    Work(
        "events-200-rules",
        many_rules,
        {"duckdb": lambda i, _: partial(peers().duckdb_redmine, i.tracker(), rules=RULES)},
        rows_digest,
        2,
    ),
    Work(
        "summary",
        alone("", lambda log, _: el.summarize(log).collect()).ours,
        {"duckdb": lambda i, _: partial(peers().duckdb_redmine, i.tracker(), "summary.sql")},
        summary_essence,
        1.5,
    ),
    Work("sap", purchasing, {"duckdb": purchasing_in_sql}, rows_digest, 2),
    *map(from_json, ("lines", "array", "files")),
    Work("xes", our_xes, {"r4pm": r4pm_xes}, xes_essence, 7, 2e6),
    Work(
        "pipeline",
        our_pipeline,
        {"duckdb, r4pm, pm4py": peer_pipeline},
        lambda found: (
            graph_essence(found[0]),
            variants_essence(found[1]),
            durations_essence(found[2]),
        ),
        7,
        2e6,
    ),
    measure("graph", mining.dfg, "discover_dfg", graph_essence, 10),
    measure(
        "graph-with-waits",
        lambda log: el.directly_follows(log).collect(),
        "discover_performance_dfg",
        timed_graph_essence,
        10,
    ),
    measure("variants", our_variants, "get_variants", variants_essence, 10),
    measure("durations", our_durations, "get_all_case_durations", durations_essence, 10),
    # pm4py's Polars path ignores business hours.
    measure(
        "working-time",
        partial(our_durations, calendar=OFFICE),
        "get_all_case_durations",
        durations_essence,
        50,
        forms=["pandas"],
        business_hours=True,
    ),
    measure("heuristics", mining.heuristics_net, "discover_heuristics_net", net_essence, 10),
    measure(
        "inductive-repeating",
        mining.process_tree,
        "discover_process_tree_inductive",
        repr,
        5,
        log=lambda i: i.helpdesk(226),
    ),
    measure(
        "inductive-varied",
        mining.process_tree,
        "discover_process_tree_inductive",
        repr,
        1,
        log=lambda i: i.helpdesk(20_000),
    ),
    *(beside_plain_polars(name, *ways) for name, ways in plain.MEASURES.items()),
    *(
        alone(f"tables-to-{name}", lambda log, _, ours=ours: ours(log).collect())
        for name, (ours, *_) in plain.MEASURES.items()
        if name != "rework"
    ),
    alone("all-event-columns", lambda log, _: log.events.collect().height),
    alone("save", lambda log, scratch: log.save(scratch / "log")),
    alone("write-xes-gz", lambda log, scratch: el.write_xes(log, scratch / "log.xes.gz")),
    alone("report", lambda log, scratch: el.write_report(log, scratch / "report.html")),
    Work("cold-start", cold_start, {}),
]
