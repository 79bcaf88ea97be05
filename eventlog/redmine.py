"""Redmine and Planio: read or sync a tracker, and build its log."""

from typing import TYPE_CHECKING, Any

from eventlog.sources.redmine.reading import read
from eventlog.sources.redmine.tables import Changes, RedmineTables
from eventlog.sources.tracker.conditions import changed
from eventlog.sources.tracker.due_dates import due_dates
from eventlog.sources.tracker.processes import FIRST_RESPONSE, ISSUES, STATUSES

__all__ = [
    "FIRST_RESPONSE",
    "ISSUES",
    "STATUSES",
    "Changes",
    "RedmineTables",
    "changed",
    "due_dates",
    "read",
    "sync",
]

if TYPE_CHECKING:
    from eventlog.sources.redmine.syncing import sync
else:

    def __getattr__(name: str) -> Any:
        # The HTTP libraries are slow to import, so they load on first use.
        if name != "sync":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from eventlog.sources.redmine.syncing import sync

        return sync
