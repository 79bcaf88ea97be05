"""Work beyond the summary: state over time, service levels, deviations and the other sources."""

from functools import partial

import polars as pl

import eventlog as el
from benchmarks.works import COLUMNS, STANDARD, Work, alone, as_pm4py, peers, rows_digest
from eventlog import jira, mining

REFERENCE = (
    "->('Insert', *(X('Assign', 'Take in charge', 'Wait'), tau), X(tau, 'Resolve'), 'Close')"
)


def figures_digest(frame):
    """Lengths of time to the second. SQL gives no row for a period in which nothing happened."""
    if "opened" in frame.columns:
        frame = frame.filter(pl.sum_horizontal("opened", "reopened", "closed") > 0)
    seconds = frame.with_columns(pl.selectors.duration().dt.total_seconds(fractional=True))
    return rows_digest(seconds.with_columns(pl.selectors.float().round(3)))


def beside_sql(name, ask):
    def sql(inputs, _):
        return partial(peers().duckdb_redmine, inputs.tracker(), f"{name}.sql")

    ours = alone(name, lambda log, _: ask(log).collect()).ours
    return Work(name, ours, {"duckdb": sql}, figures_digest, 1)


def reference_model():
    import pm4py

    return pm4py.convert_to_petri_net(pm4py.parse_process_tree(REFERENCE))


def conformance(inputs, _):
    log, model = inputs.helpdesk(226).collect(), reference_model()
    return lambda: mining.conformance(log, *model).collect()["fitness"]


def alignments(inputs, _):
    import pm4py

    frame = as_pm4py(inputs.helpdesk(226).events.select(*STANDARD).collect()).to_pandas()
    align = partial(pm4py.conformance_diagnostics_alignments, frame, *reference_model())
    return lambda: pl.Series([each["fitness"] for each in align()])


def from_jira(name):
    def ours(inputs, _):
        folder = inputs.jira(name)
        return lambda: jira.ISSUES.build(jira.read(folder)).events.select(COLUMNS[:4]).collect()

    def theirs(inputs, _):
        return partial(peers().pandas_jira, inputs.jira(name))

    return Work(name, ours, {"json and pandas": theirs}, unordered_digest, 3, 2e6)


def unordered_digest(frame):
    """For peers that give the cases in another order."""
    frame = frame if isinstance(frame, pl.DataFrame) else pl.from_pandas(frame)
    frame = frame.rename({new: old for old, new in STANDARD.items()}, strict=False)
    texts = frame.select(COLUMNS[:3]).cast({"case_id": pl.String, "activity": pl.String})
    return rows_digest(texts.sort(COLUMNS[:3]))


def from_snapshots(inputs, _):
    build = partial(
        el.from_snapshots,
        inputs.snapshots() / "snapshots.parquet",
        case="number",
        timestamp="updated_at",
        status="state",
        closed=["Closed"],
        user="updated_by",
        sequence="sequence",
        fields=["priority", "assignee"],
    )
    return lambda: build().events.select(COLUMNS).collect()


def from_xes(inputs, _):
    path = inputs.xes()
    return lambda: el.read_xes(path).events.collect()


def pm4py_xes(variant, inputs, _):
    import pm4py

    return partial(pm4py.read_xes, str(inputs.xes()), variant=variant, show_progress_bar=False)


QUESTIONS = [
    beside_sql("trend", el.trend),
    beside_sql("backlog", el.backlog),
    alone("sla", lambda log, _: el.sla(log, "30d").collect()),
    alone("drivers", lambda log, _: el.drivers(log).collect()),
    Work(
        "conformance",
        conformance,
        {"pm4py": alignments},
        lambda fitness: rows_digest(fitness.round(3).sort().to_frame()),
        5,
        2e6,
    ),
    *map(from_jira, ("jira", "jira-bare")),
    Work(
        "snapshots",
        from_snapshots,
        {"duckdb": lambda i, _: partial(peers().duckdb_snapshots, i.snapshots())},
        lambda frame: rows_digest(frame.select(COLUMNS[:4])),
        1,
    ),
    Work(
        "read-xes",
        from_xes,
        {f"pm4py {name}": partial(pm4py_xes, name) for name in ("chunk_regex", "iterparse")},
        unordered_digest,
        5,
        2e5,
    ),
]
