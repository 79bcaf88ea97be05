"""Change histories to process-mining event logs, in lazy Polars.

The examples in docstrings assume these names, in a clone of the project:

>>> import polars as pl
>>> import eventlog as el
>>> log = el.redmine.ISSUES.build(el.redmine.read("fixtures/redmine"))
"""

from eventlog import jira, mining, redmine, sap
from eventlog.audit.auditing import audit
from eventlog.audit.result import Audit
from eventlog.errors import DataError, DeclarationError, EventLogError, StoreError, SyncError
from eventlog.export.layouts import to_celonis, to_mpmx
from eventlog.export.pseudonyms import pseudonymize
from eventlog.export.spreadsheets import write_csv, write_excel
from eventlog.export.wide import to_flat, to_pm4py
from eventlog.export.xes import write_xes
from eventlog.frames.log_frames import LogFrames
from eventlog.io.rules import read_rules
from eventlog.io.tables import read_table
from eventlog.log.event_log import EventLog, load
from eventlog.log.merge import merge
from eventlog.log.process import Process
from eventlog.measures.activities import activity_counts, end_activities, rework, start_activities
from eventlog.measures.backlog import backlog
from eventlog.measures.calendar import Calendar
from eventlog.measures.drivers import drivers
from eventlog.measures.graphs import directly_follows, handovers
from eventlog.measures.service_levels import sla
from eventlog.measures.statuses import time_in, time_in_status
from eventlog.measures.survival import survival
from eventlog.measures.throughput import summarize, throughput
from eventlog.measures.trend import trend
from eventlog.measures.variants import variants
from eventlog.model.declarations import (
    Activity,
    Cases,
    Check,
    EventSource,
    History,
    Saves,
    Span,
    Via,
    first,
    last,
)
from eventlog.report.page import write_report
from eventlog.report.pictures import (
    age_chart,
    backlog_chart,
    duration_trend_chart,
    process_map,
    status_map,
    throughput_chart,
    trend_chart,
    users_chart,
)
from eventlog.sources.flat import from_frame
from eventlog.sources.snapshots import from_snapshots
from eventlog.sources.xes import read_xes

__all__ = [
    "Activity",
    "Audit",
    "Calendar",
    "Cases",
    "Check",
    "DataError",
    "DeclarationError",
    "EventLog",
    "EventLogError",
    "EventSource",
    "History",
    "LogFrames",
    "Process",
    "Saves",
    "Span",
    "StoreError",
    "SyncError",
    "Via",
    "activity_counts",
    "age_chart",
    "audit",
    "backlog",
    "backlog_chart",
    "directly_follows",
    "drivers",
    "duration_trend_chart",
    "end_activities",
    "first",
    "from_frame",
    "from_snapshots",
    "handovers",
    "jira",
    "last",
    "load",
    "merge",
    "mining",
    "process_map",
    "pseudonymize",
    "read_rules",
    "read_table",
    "read_xes",
    "redmine",
    "rework",
    "sap",
    "sla",
    "start_activities",
    "status_map",
    "summarize",
    "survival",
    "throughput",
    "throughput_chart",
    "time_in",
    "time_in_status",
    "to_celonis",
    "to_flat",
    "to_mpmx",
    "to_pm4py",
    "trend",
    "trend_chart",
    "users_chart",
    "variants",
    "write_csv",
    "write_excel",
    "write_report",
    "write_xes",
]
