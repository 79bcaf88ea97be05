"""The report's pictures, singly. A notebook shows them."""

from __future__ import annotations

from eventlog.errors import DeclarationError
from eventlog.log.event_log import EventLog
from eventlog.measures.calendar import Calendar
from eventlog.measures.case_table import Boundary
from eventlog.measures.groups import By, resolve_groups
from eventlog.measures.pauses import Pause
from eventlog.report import charts, maps
from eventlog.report.inquiry import Inquiry
from eventlog.report.svg import Picture


def process_map(
    log: EventLog, *, activities: int = 8, paths: int = 12, calendar: Calendar | None = None
) -> Picture:
    """The usual path through the activities, with the costliest waits in red.

    >>> el.process_map(log, activities=6).save("map.svg")
    """
    flow = Inquiry(log, calendar=calendar).in_memory().activity_flow
    return maps.of_activities(flow, activities, paths, calendar is not None).picture


def status_map(
    log: EventLog, *, statuses: int = 9, paths: int = 12, calendar: Calendar | None = None
) -> Picture:
    """The moves between statuses, with the slowest in red and running cases where they stand.

    >>> el.status_map(log).save("statuses.svg")
    """
    if not Inquiry(log).has_statuses:
        raise DeclarationError("The log has no history of 'status'. Use el.process_map(log).")
    inquiry = Inquiry(log, calendar=calendar).in_memory(["status"])
    flow, waiting = inquiry.status_flow, {*inquiry.waits["status"]}
    return maps.of_statuses(flow, waiting, statuses, paths, calendar is not None).picture


def throughput_chart(
    log: EventLog,
    start: Boundary = None,
    end: Boundary = None,
    *,
    calendar: Calendar | None = None,
    pause: Pause = (),
) -> Picture:
    """Done cases by how long they took.

    >>> el.throughput_chart(log).save("time.svg")
    """
    cases = Inquiry(log, start, end, calendar, pause).cases
    return charts.duration_bars(cases["duration"], calendar is not None)


def users_chart(log: EventLog, start: Boundary = None, end: Boundary = None) -> Picture:
    """Done cases by how many users they involved.

    >>> el.users_chart(log).save("users.svg")
    """
    return charts.user_bars(Inquiry(log, start, end).cases["users"])


def age_chart(
    log: EventLog,
    start: Boundary = None,
    end: Boundary = None,
    *,
    calendar: Calendar | None = None,
    pause: Pause = (),
) -> Picture:
    """Running cases by their age at the log's present.

    >>> el.age_chart(log).save("ages.svg")
    """
    ages = Inquiry(log, start, end, calendar, pause).in_memory().ages
    return charts.duration_bars(ages["age"], calendar is not None)


def trend_chart(
    log: EventLog, every: str | None = None, *, start: Boundary = None, end: Boundary = None
) -> Picture:
    """Cases opened and closed in each period. By default the period fits the log's length.

    >>> el.trend_chart(log, "1q").save("trend.svg")
    """
    inquiry = Inquiry(log, start, end, chosen_period=every).in_memory()
    return charts.flow_lines(inquiry.trend, inquiry.every, end is not None)


def duration_trend_chart(
    log: EventLog,
    every: str | None = None,
    *,
    start: Boundary = None,
    end: Boundary = None,
    calendar: Calendar | None = None,
    pause: Pause = (),
) -> Picture:
    """The median time taken by the cases that ended in each period.

    >>> el.duration_trend_chart(log, "1q").save("time.svg")
    """
    inquiry = Inquiry(log, start, end, calendar, pause, chosen_period=every).in_memory()
    return charts.duration_line(inquiry.trend, inquiry.every, calendar is not None)


def backlog_chart(log: EventLog, every: str | None = None, by: By = "status") -> Picture:
    """The cases open at each period's end, stacked by one attribute.

    >>> el.backlog_chart(log, "1q", by="priority").save("backlog.svg")
    """
    if isinstance(by, list | tuple) and len(by) > 1:
        raise DeclarationError(f"A chart is stacked by one attribute, and by= has {len(by)}.")
    asked = Inquiry(log, chosen_period=every)
    read = (
        ["status"]
        if isinstance(by, str) and by == "status"
        else [name for group in resolve_groups(log, by) for name in group.columns]
    )
    inquiry = asked.in_memory(read, read)
    return charts.backlog_bars(inquiry.backlog(by), inquiry.trend["period"], inquiry.every)
