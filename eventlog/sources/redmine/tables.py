"""How Redmine's own tables differ from the staged ones, and the result of `read`."""

from __future__ import annotations

from dataclasses import dataclass

from eventlog.io.tables import StagedTables

REQUIRED_COLUMNS = {
    "issues": ("id", "created_on", "author_id", "status_id"),
    "journals": ("id", "journalized_id", "created_on", "user_id"),
    "journal_details": ("journal_id", "property", "prop_key", "old_value", "value"),
}

# Normalized names that the API and Celonis's flattened tables use.
TABLE_ALIASES = {
    "journals_details": "journal_details",
    "enumerations": "issue_priorities",
    "priorities": "issue_priorities",
    "statuses": "issue_statuses",
}
COLUMN_ALIASES = {
    "journals": {"issues_id": "journalized_id", "issue_id": "journalized_id"},
    "journal_details": {"journals_id": "journal_id", "name": "prop_key", "new_value": "value"},
}
DISCRIMINATORS = {
    "journals": ("journalized_type", "Issue"),
    "issue_priorities": ("type", "IssuePriority"),
    "custom_fields": ("type", "IssueCustomField"),
    "custom_values": ("customized_type", "Issue"),
}
"""For each polymorphic table, its type column, and the value in the rows that concern issues."""


@dataclass(frozen=True)
class Changes:
    """The ids of the issues that a sync added, changed, removed, or could not read.

    Examples:
        >>> print(el.redmine.Changes(added=(7, 8), removed=(3,)))
        2 added, 0 changed, 1 removed, 0 skipped
    """

    added: tuple[int, ...] = ()
    changed: tuple[int, ...] = ()
    removed: tuple[int, ...] = ()
    skipped: tuple[int, ...] = ()

    def __str__(self) -> str:
        return ", ".join(f"{len(ids):,} {change_type}" for change_type, ids in vars(self).items())


@dataclass(frozen=True, eq=False, repr=False)
class RedmineTables(StagedTables):
    """The lazy frames `issues`, `journals` and `journal_details`, and the look-up tables.

    Examples:
        >>> el.redmine.read("fixtures/redmine")["issues"].collect().height
        387
    """

    changes: Changes | None = None
    """The changes that `sync` made to the store. None after `read`."""
