"""Jira Cloud and Server: read saved REST replies, and build their event log."""

from eventlog.sources.jira.conditions import changed
from eventlog.sources.jira.processes import ISSUES, STATUSES
from eventlog.sources.jira.reading import read
from eventlog.sources.tracker.due_dates import due_dates
from eventlog.sources.tracker.processes import FIRST_RESPONSE

__all__ = ["FIRST_RESPONSE", "ISSUES", "STATUSES", "changed", "due_dates", "read"]
