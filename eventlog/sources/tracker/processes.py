"""The activity tables."""

import polars as pl

from eventlog.log.process import Process
from eventlog.model.columns import PRIVATE
from eventlog.model.declarations import (
    Activity,
    Cases,
    EventSource,
    Occurrence,
    Rule,
    Saves,
    Span,
    Tables,
    Via,
)
from eventlog.sources.tracker import views
from eventlog.sources.tracker.checks import CHECKS
from eventlog.sources.tracker.conditions import changed, resolve
from eventlog.sources.tracker.history import history, orders
from eventlog.sources.tracker.views import closes, list_status_ids, moves, reopens

kind, key = pl.col("property"), pl.col("prop_key")
adds = pl.col("value") != ""
closed_later = (pl.col("first_closed_on") != pl.col("created_on")).fill_null(False)

ISSUE_ROW = {
    "case": "id",
    "timestamp": "created_on",
    "user": "author_id",
    "origin": "id",
    "origin_table": "issues",
    "by_case": True,
    "may_repeat": False,
}
JOURNAL_ROW = ISSUE_ROW | {
    "case": "journalized_id",
    "user": "user_id",
    "sequence": "id",
    "origin_table": "journals",
}
DETAIL_ROW = JOURNAL_ROW | {
    "saves": Saves("journals", key="journal_id", to="id", order="id"),
    "sequence": "journal_id",
    "origin": ("journal_id", "position"),
    "origin_table": "journal_details",
    "changed_attr": pl.when(kind == "cf").then("cf_" + key).otherwise(key),
    "changed_from": pl.when("shows_values").then("old_value"),
    "changed_to": pl.when("shows_values").then("value"),
}

ISSUE_ACTIVITIES = (
    Activity("Raise Issue", sorting=0),
    Activity(
        "Close Issue",
        pl.col("starts_closed"),
        sorting=1000,
        timestamp="first_closed_on",
        user="first_closed_by",
    ),
)
CHANGE_ACTIVITIES = (
    Activity("Reopen Issue", reopens, sorting=100),
    Activity("Close Issue", closes, sorting=1000),
    Activity("Change Status", moves, sorting=900),
    Activity("Move Issue", changed("project_id"), sorting=300),
    Activity("Change Tracker", changed("tracker_id"), sorting=310),
    Activity("Change Priority", changed("priority_id"), sorting=320),
    Activity("Change Milestone", changed("fixed_version_id"), sorting=330),
    Activity("Change Category", changed("category_id"), sorting=340),
    Activity("Change Assignee", changed("assigned_to_id"), sorting=350),
    Activity("Change Start Date", changed("start_date"), sorting=360),
    Activity("Change Due Date", changed("due_date"), sorting=370),
    Activity("Change Estimate", changed("estimated_hours"), sorting=380),
    Activity("Edit Text", changed("subject") | changed("description"), sorting=390),
    Activity("Change Custom Field", kind == "cf", sorting=400),
    Activity("Add Attachment", (kind == "attachment") & adds, sorting=410),
    Activity("Remove Attachment", kind == "attachment", sorting=420),
    Activity("Add Relation", (kind == "relation") & adds, sorting=430),
    Activity("Remove Relation", kind == "relation", sorting=440),
    Activity("Update Progress", changed("done_ratio"), sorting=500),
    Activity("Change Other Field", sorting=490),
)


def _status_name(tables: Tables, ids: pl.Expr) -> pl.Expr:
    return views.name_of(ids, views.lookup(tables, "issue_statuses"))


def _status_names(tables: Tables) -> list[str]:
    listed = views.lookup(tables, "issue_statuses")["id"]
    frame = pl.DataFrame({"id": sorted({*list_status_ids(tables), *listed})}, {"id": listed.dtype})
    return frame.select(_status_name(tables, pl.col("id"))).to_series().to_list()


def _first_statuses(tables: Tables) -> pl.LazyFrame:
    left = views.as_status_id(pl.col("old_value"), tables)
    first = pl.when(pl.col("closes").is_null()).then("status_id").otherwise(left)
    moves = views.first_moves(tables["status_moves"]).select("id", "old_value", "closes")
    issues = tables["issue_starts"].join(moves, "id", "left")
    return issues.with_columns(status=_status_name(tables, first))


def _status_changes(tables: Tables) -> pl.LazyFrame:
    entered = views.as_status_id(pl.col("value"), tables)
    return views.details(tables).with_columns(
        status=_status_name(tables, pl.when(moves).then(entered))
    )


STATUSES = Process(
    cases=Cases(views.cases, id="id", attributes=None, start="created_on", by_case=True),
    sources=(
        EventSource(
            "issues",
            _first_statuses,
            activity="status",
            names=_status_names,
            starts=~closed_later,
            ends=pl.col("first_closed_on").is_not_null(),
            **ISSUE_ROW
            | {
                "timestamp": pl.coalesce("first_closed_on", "created_on"),
                "user": pl.when(~closed_later).then("author_id"),
            },
        ),
        EventSource(
            "changes",
            _status_changes,
            activity="status",
            names=_status_names,
            starts=pl.lit(False),
            ends=closes,
            **DETAIL_ROW,
        ),
        EventSource(
            "unknown_starts",
            lambda tables: tables["issue_starts"].filter(closed_later),
            activities=[Activity("Unknown Status")],
            ends=pl.lit(False),
            **ISSUE_ROW,
        ),
    ),
    span=Span(
        Occurrence(pick="first", label="the first status"),
        Occurrence(pick="last", label="the last closing"),
        done=pl.col("is_closed"),
    ),
    history=history,
    orders=orders,
    lookups=views.read_lookups,
    multi_valued=views.list_multi_valued,
    people=views.people,
    views={
        "changes": views.changes,
        "status_details": views.status_details,
        "status_moves": views.status_moves,
        "issue_starts": views.issue_starts,
    },
    by_case={
        "issues": ("id",),
        "journals": ("journalized_id",),
        "journal_details": Via("journals", key="journal_id", to="id"),
        "status_details": Via("journals", key="journal_id", to="id"),
    },
    fields=views.field_kinds,
    attributes=views.attribute_kinds,
    checks=CHECKS,
    terms=resolve,
)
"""One event for each status that an issue entered, its first included."""

ISSUES = STATUSES.model_copy(
    update={
        "sources": (
            EventSource("issues", "issue_starts", activities=ISSUE_ACTIVITIES, **ISSUE_ROW),
            EventSource(
                "notes",
                "journals",
                activities=[Activity("Take Note", pl.col("has_notes"), sorting=200)],
                attributes=[pl.col("private_notes").fill_null(False).alias(PRIVATE)],
                **JOURNAL_ROW,
            ),
            EventSource("changes", views.details, activities=CHANGE_ACTIVITIES, **DETAIL_ROW),
        ),
        "span": Span("Raise Issue", "Close Issue", done=pl.col("is_closed")),
    }
)
"""Everything that happened to an issue, from Raise Issue to Close Issue."""


def drop_details(name: str, rows: pl.Expr) -> Process:
    """`ISSUES`, in which these details give no event. The audit counts them as dropped."""
    *others, changes = ISSUES.sources
    rules = (Rule(name=name, when=rows, is_dropped=True), *changes.activities)
    return ISSUES._with([*others, changes.model_copy(update={"activities": rules})])


FIRST_RESPONSE = Occurrence(
    pick="first",
    where=~pl.col(PRIVATE)
    & pl.col("user").is_not_null()
    & pl.col("user").ne_missing(pl.col("author")),
    label="the first response",
)
"""An end for measures: the first public note by a user other than the author."""
