"""The report: one page of the measures' answers."""

from __future__ import annotations

from itertools import groupby
from os import PathLike
from typing import Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

import polars as pl

from eventlog.audit.scan import AuditScan
from eventlog.io.atomic import open_atomic
from eventlog.log.event_log import EventLog, require_log
from eventlog.measures import durations
from eventlog.measures.calendar import Calendar
from eventlog.measures.case_table import Boundary
from eventlog.measures.groups import By, resolve_groups
from eventlog.measures.pauses import Pause
from eventlog.measures.variants import variants
from eventlog.model.declarations import to_end_occurrence, to_start_occurrence
from eventlog.model.metadata import LogMetadata
from eventlog.report import charts, groups, maps, words
from eventlog.report.inquiry import Inquiry
from eventlog.report.svg import require_suffix
from eventlog.report.trust import trust

MAP_ACTIVITIES, MAP_STATUSES, MAP_STEPS = 7, 9, 12
TOP_VARIANTS, MAX_STEPS, OLDEST, MAX_STATUSES, MAX_PERIODS = 6, 14, 10, 20, 40


def write_report(
    log: EventLog,
    path: str | PathLike[str],
    *,
    title: str = "Process report",
    start: Boundary = None,
    end: Boundary = None,
    by: By = None,
    calendar: Calendar | None = None,
    statuses: EventLog | None = None,
    pause: Pause = (),
) -> None:
    """Write one self-contained HTML page, for a reader who has no Python and no network.

    `by` gives the case attributes or expressions to break down by, a table for each. By default
    they are attributes that name no person, first those that go with slow cases.

    >>> el.write_report(log, "report.html", title="Support", by=["tracker", "priority"])
    """
    import jinja2

    require_suffix(path, "The report is a web page", ".html", ".htm")
    if statuses is not None and require_log(log).metadata.is_rewound and log.present:
        statuses = require_log(statuses).as_of(log.present)
    asked = Inquiry(log, start, end, calendar, pause, statuses)
    # An attribute that was asked for by name may also explain slow cases.
    given = by if isinstance(by, list | tuple) else [by]
    read = [name for group in resolve_groups(log, by) for name in group.columns]
    chosen = [name for name in read if name in map(str, given)]
    chosen = [name for name in chosen if name in log.schemas["cases"]]
    scans = {
        prefix: AuditScan(process, log.pipeline.resources, explains_rules=False)
        for prefix, process in log.processes.items()
    }
    inquiry = asked.in_memory(["status"], [*groups.candidates(log), *read], scans.get(""))
    total, working = inquiry.total, inquiry.is_working_time
    usual = groups.usual_attributes(inquiry.log)
    company = groups.slow_company(inquiry, [*dict.fromkeys([*usual, *chosen])])
    paths = variants(inquiry.until_done, calendar=calendar)
    facts: dict[str, Any] = {
        "title": title,
        **_frame(inquiry),
        "total": total,
        "has_users": bool(total["mean_users"]),
        "durations": charts.duration_bars(inquiry.cases["duration"], working),
        "users": charts.user_bars(inquiry.cases["users"]),
        "time": _over_time(inquiry),
        "running": _running(inquiry) if total["running"] else None,
        "statuses": _statuses(inquiry) if inquiry.has_statuses else None,
        "drivers": groups.strongest(company).to_dicts(),
        "tracked": log.tracked,
        "breakdowns": groups.breakdowns(inquiry, by, usual, company),
        "uncompared": groups.maybe_personal(log) if by is None else [],
        "shows_last_priority": "priority" in read and "priority" in log.tracked,
        "activities": maps.of_activities(inquiry.activity_flow, MAP_ACTIVITIES, MAP_STEPS, working),
        "variants": paths.with_columns(all=pl.len()).head(TOP_VARIANTS).collect().to_dicts(),
        "skipped": log.skipped_sources,
    }
    # The audit may have to read the tables yet, and then needs the memory.
    del inquiry, paths
    facts["trust"] = trust(log, scans, total, facts["has_no_end"])

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("eventlog.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "duration": lambda length: words.duration(length, working=working).replace(" ", "\xa0"),
        "number": words.number,
        "name": words.name,
        "count": words.count,
        "period": words.period,
        "runs": _runs,
    }
    page = environment.get_template("page.html").render(facts)
    with open_atomic(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _frame(inquiry: Inquiry) -> dict[str, Any]:
    """What the figures are of: the source, the time covered, the span and the clock."""
    log, pause = inquiry.log, inquiry.pause
    asked_for = (
        inquiry.start and to_start_occurrence(inquiry.start),
        inquiry.end and to_end_occurrence(inquiry.end),
    )
    start, end = (
        own.describe({}) if own else usual
        for own, usual in zip(asked_for, log.metadata.span, strict=True)
    )
    first, present = (
        time and time.astimezone(ZoneInfo(log.time_zone))
        for time in (inquiry.extent["first"], log.present)
    )
    paused = next(iter(pause.values()), ()) if isinstance(pause, dict) else pause
    return {
        "source": log.metadata.source,
        "filters": log.metadata.filters,
        "is_cohort": log.metadata.is_cohort,
        "events": inquiry.extent["events"],
        "first": first,
        "present": present,
        "zone": log.time_zone,
        "start": start,
        "end": end,
        "has_own_end": inquiry.end is not None,
        "has_no_end": end == LogMetadata().span[1],
        "hours": inquiry.calendar and words.working_hours(inquiry.calendar),
        "paused": paused if isinstance(paused, list | tuple | set) else [paused],
    }


def _over_time(inquiry: Inquiry) -> dict[str, Any] | None:
    about = inquiry.log.metadata
    if about.lost_history or about.is_cohort or inquiry.trend.height < 2:
        return None
    trend, every = inquiry.trend.tail(MAX_PERIODS), inquiry.every
    # `el.backlog` counts what the process has open, and knows no other start or end.
    by_status = "status" in inquiry.log.tracked and inquiry.start is None and inquiry.end is None
    still_open = trend.select("period", cases="open", median_age=None)
    backlog = inquiry.backlog("status") if by_status else still_open
    return {
        "every": every,
        "unit": words.PERIODS[every],
        "rows": trend.to_dicts(),
        "longest": trend["median"].max(),
        "flow": charts.flow_lines(trend, every, inquiry.end is not None),
        "backlog": charts.backlog_bars(backlog, trend["period"], every),
        "taken": charts.duration_line(trend, every, inquiry.is_working_time),
    }


def _running(inquiry: Inquiry) -> dict[str, Any]:
    log, ages = inquiry.log, inquiry.ages
    oldest = ages.top_k(OLDEST, by=["age", "case_id"], reverse=[False, True]).lazy()
    shown = pl.selectors.by_name("case_id", "subject", "status", "url", require_all=False)
    rows = oldest.join(log.cases.select(shown), "case_id")
    named = rows.sort("age", "case_id", descending=[True, False]).collect().to_dicts()
    for row in named:
        link = log.metadata.link and log.metadata.link + quote(str(row["case_id"]))
        url = str(row.get("url") or link)
        row["url"] = url if url.startswith(("https://", "http://")) else None
    return {
        "median_age": ages.select(durations.build_statistics(pl.col("age"))["median"]).item(),
        "chart": charts.duration_bars(ages["age"], inquiry.is_working_time),
        "oldest": named,
    }


def _statuses(inquiry: Inquiry) -> dict[str, Any]:
    waits, flow = inquiry.waits, inquiry.status_flow
    return {
        "waits": waits.head(MAX_STATUSES).to_dicts(),
        "more": max(waits.height - MAX_STATUSES, 0),
        "longest": waits["median"].max(),
        "closed": [name for name in flow.visits if name not in waits["status"]][:MAX_STATUSES],
        "map": flow.starts
        and maps.of_statuses(
            flow, {*waits["status"]}, MAP_STATUSES, MAP_STEPS, inquiry.is_working_time
        ),
    }


def _runs(variant: list[str]) -> list[tuple[str, int]]:
    """A variant's steps with repeats folded, and the middle of a long one left out."""
    runs = [(name, len(list(same))) for name, same in groupby(variant)]
    if len(runs) > MAX_STEPS:
        runs[MAX_STEPS - 2 : -1] = [(f"… {len(runs) - MAX_STEPS + 1} more", 1)]
    return runs
