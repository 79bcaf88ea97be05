"""The tracker's processes, adapted to Jira's staged tables."""

from __future__ import annotations

from collections import ChainMap

import polars as pl

from eventlog.log.process import Process
from eventlog.model.columns import PRIVATE
from eventlog.model.declarations import Check, EventSource, Rule, Tables
from eventlog.model.metadata import Kind
from eventlog.sources.jira.conditions import is_housekeeping, is_redundant
from eventlog.sources.tracker import processes, views

# Labels and the values of list fields are absent: users type them, so they can name a person.
ATTRIBUTE_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["created_on", "updated_on", "closed_on", "due_date"], "date"),
    "is_closed": "code",
    "creator": "person",
}
MULTI_VALUED_ATTRIBUTES = ("milestone", "category")
DROPPED_CHANGES = (
    Rule(name="Housekeeping", when=is_housekeeping, is_dropped=True),
    Rule(name="Redundant Change", when=is_redundant, is_dropped=True),
)


def _select_cases(tables: Tables) -> pl.LazyFrame:
    """Make the reporter the case's `author`. The creator stays the user who raised it."""
    issues = tables["issues"].with_columns(author_id=pl.coalesce("reporter", "author_id"))
    return views.cases(ChainMap({"issues": issues}, tables))  # type: ignore[arg-type]


def _list_multi_valued(tables: Tables) -> list[str]:
    array_ids = tables["custom_fields"].filter("is_array").collect()["id"]
    attribute_names = views.custom_attributes(tables)
    labels = ["labels"] if "labels" in views.cases(tables).collect_schema() else []
    return [*MULTI_VALUED_ATTRIBUTES, *labels, *(attribute_names[f"cf_{i}"] for i in array_ids)]


def _get_attribute_kinds(tables: Tables) -> dict[str, Kind]:
    # A custom field can have one of these names.
    custom_names = views.custom_attributes(tables).values()
    kinds = {name: kind for name, kind in ATTRIBUTE_KINDS.items() if name not in custom_names}
    return kinds | views.attribute_kinds(tables)


def _find_unlisted_statuses(tables: Tables) -> pl.LazyFrame:
    statuses = tables["issue_statuses"].filter("is_inferred")
    return statuses.select(status_id="id", name="name", is_closed="is_closed")


def _find_inferred_closes(tables: Tables) -> pl.LazyFrame:
    journals = tables["journals"].filter("is_inferred")
    return journals.select(case_id="journalized_id", timestamp="created_on")


def _get_missing_issues(tables: Tables) -> pl.LazyFrame:
    return tables["missing_issues"]


CHECKS = (
    Check(
        "unlisted_statuses",
        "A status has no category. It counts as closed if entering it ever set a resolution, or "
        "if it was exchanged for a closed status of the same name.",
        _find_unlisted_statuses,
    ),
    Check(
        "inferred_closes",
        "An issue is closed, and its changelog ends in an open status. It closes at its "
        "resolutiondate.",
        _find_inferred_closes,
    ),
    Check(
        "missing_issues",
        "Jira counted more issues than the replies have. A page is missing, or the search's "
        "results changed during the download.",
        _get_missing_issues,
    ),
)


def _adapt_source(source: EventSource) -> EventSource:
    if source.name == "changes":
        activities = (*DROPPED_CHANGES, *source.activities)
        return source.model_copy(update={"activities": activities, "sequence": "sequence"})
    if source.name == "notes":
        # FIRST_RESPONSE ignores PRIVATE events, and a customer's comment is no response either.
        is_no_response = pl.col("private_notes") | pl.col("is_by_customer")
        return source.model_copy(
            update={
                "table": "comments",
                "optional": True,
                "sequence": "sequence",
                "attributes": (is_no_response.alias(PRIVATE),),
            }
        )
    return source


def _adapt_process(process: Process) -> Process:
    return process.model_copy(
        update={
            "cases": process.cases.model_copy(update={"table": _select_cases}),
            "sources": tuple(map(_adapt_source, process.sources)),
            "by_case": {**process.by_case, "comments": process.by_case["journals"]},
            "multi_valued": _list_multi_valued,
            "attributes": _get_attribute_kinds,
            "checks": (*process.checks, *CHECKS),
        }
    )


ISSUES = _adapt_process(processes.ISSUES)
"""One event for each change and comment of an issue, from Raise Issue to Close Issue."""
STATUSES = _adapt_process(processes.STATUSES)
"""One event for each status that an issue entered, including its first."""
