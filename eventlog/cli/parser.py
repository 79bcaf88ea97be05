"""The subcommands and their options."""

from __future__ import annotations

import argparse
from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any

from eventlog.cli import commands
from eventlog.cli.options import Arguments
from eventlog.cli.sources import PSEUDONYM_KEY
from eventlog.sources.lifecycle import LIFECYCLE_MODES

SOURCE_HELP = (
    "a synced directory; Redmine JSON, tables or SQLite file; Jira replies; a directory of SAP "
    "exports; XES; a saved log; a flat log with --columns; or snapshots with --snapshots"
)
SHARED_DEFAULTS = {
    **dict.fromkeys(["where", "since", "until", "as_of", "by", "start", "end"]),
    **dict.fromkeys(["working_hours", "working_zone"]),
    "start_at": "first",
    "end_at": "last",
    "first_response": False,
}
"""The values of options that shared code reads, for the subcommands that lack them."""


def create_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="eventlog",
        description="Turn change histories (Redmine, Planio, Jira, SAP) into process-mining event "
        "logs.",
        epilog="Example: eventlog sync https://example.plan.io data && eventlog summary data",
    )
    parser.set_defaults(**SHARED_DEFAULTS)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, run: Callable[[Arguments], None], summary: str) -> ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        command = subparsers.add_parser(name, help=summary, description=description)
        command.set_defaults(run=run)
        command.add_argument("-q", "--quiet", action="store_true", help="show no progress")
        return command

    sync = add_command(
        "sync",
        commands.run_sync,
        "load a Planio or Redmine into a directory, with the key in REDMINE_API_KEY",
    )
    summary = add_command("summary", commands.run_summary, "print throughput and users involved")
    trend = add_command(
        "trend", commands.run_trend, "print cases opened, closed and open by period"
    )
    backlog = add_command("backlog", commands.run_backlog, "print open cases by period and status")
    sla = add_command("sla", commands.run_sla, "print how many cases met their target")
    export = add_command("export", commands.run_export, "write the log in the output's format")
    report = add_command("report", commands.run_report, "write a self-contained HTML report")
    audit = add_command("audit", commands.run_audit, "print how rows were used, and anomalies")

    _add_sync_options(sync)
    for command in (summary, trend, backlog, sla, export, report, audit):
        _add_source_options(command)
        _add_table_options(command)
    for command in (summary, trend, backlog, sla, report):
        _add_measure_options(command, has_endpoints=command is not backlog)
    for command in (summary, trend, backlog, sla, report, export):
        _add_selection_options(command, filters_by_period=command not in (trend, backlog))
    for command in (summary, trend, backlog, sla, audit):
        command.add_argument(
            "--format",
            choices=["table", "csv", "json"],
            default="table",
            help="csv and json have durations in hours",
        )
    for command, every in ((trend, "1mo"), (backlog, "1w")):
        command.add_argument(
            "--every", default=every, help=f"1d, 1w, 1mo, 1q, 1y or a multiple (default: {every})"
        )
    target_help = "such as 4h, or with --by priority High=4h"
    _add_repeatable(sla, "--target", "[VALUE=]TIME", target_help, required=True)
    sla.add_argument("--list", action="store_true", help="print each case, not the counts")
    export.add_argument(
        "output", help="*.xes, *.xes.gz, *.csv, *.csv.gz, *.parquet, or a directory for a saved log"
    )
    export.add_argument(
        "--layout",
        choices=["flat", "celonis", "mpmx"],
        default="flat",
        help="columns of a CSV or Parquet file; celonis also writes NAME_cases",
    )
    report.add_argument("output", help="the page to write, such as report.html")
    report.add_argument("--title", default="Process report", help="the page's heading")
    audit_tables = ["findings", "ledger", "rules", "unnamed_changes"]
    audit.add_argument("--table", choices=audit_tables, help="print one of its tables")
    return parser


def _add_repeatable(group: Any, name: str, metavar: str, summary: str, **options: Any) -> None:
    group.add_argument(
        name, action="append", metavar=metavar, help=f"{summary}; can be repeated", **options
    )


def _add_sync_options(sync: ArgumentParser) -> None:
    add = sync.add_argument
    add("url", help="the tracker's root URL")
    add("directory", help="the local store; created if it does not exist")
    _add_repeatable(sync, "--project", "PROJECT", "id or identifier", default=[])
    _add_repeatable(sync, "--tracker", "TRACKER", "id or name", default=[])
    add(
        "--mode",
        choices=["compare", "quick", "full"],
        default="compare",
        help="compare every issue's row (default), trust updated_on, or fetch everything",
    )
    add("--workers", type=int, default=4, help="concurrent requests (default: 4)")
    closed_help = "a closed status, instead of the server's flags; the store keeps the choice"
    _add_repeatable(sync, "--closed", "STATUS", closed_help)
    add("--names", action="store_true", help="store people's names too")


def _add_source_options(command: ArgumentParser) -> None:
    command.add_argument("source", help=SOURCE_HELP)
    group = command.add_argument_group("reading the source")
    add = group.add_argument
    add("--time-zone", metavar="ZONE", help="of periods and local times, such as Europe/Berlin")
    _add_repeatable(group, "--closed", "STATUS", "a closed status, by id or name")
    _add_repeatable(
        group, "--custom-field", "NAME", "Redmine, Jira: add as an attribute", default=[]
    )
    attribute_help = "add subject, parent_id, url, or a column of snapshots"
    _add_repeatable(group, "--attribute", "NAME", attribute_help, default=[])
    add("--url", help="the tracker's address, for links to its issues")
    add("--names", action="store_true", help="Redmine, Jira: show people by name")
    add("--client", help="SAP: the client, where the export has no such column")
    add(
        "--lifecycle",
        choices=LIFECYCLE_MODES,
        help="XES, flat log: pair starts with completes (default), keep completes, or keep all",
    )
    add("--day-first", action=argparse.BooleanOptionalAction, help="how to read 01/02/2024")
    add("--decimal", choices=[".", ","], metavar="MARK", help="of numbers such as 1.234")
    add("--encoding", help="of text files, where it is not detected")
    null_help = "a text that stands for null, such as ?"
    _add_repeatable(group, "--null", "TEXT", null_help, dest="null_values", default=[])
    add("--pseudonymize", action="store_true", help=f"replace people, keyed by {PSEUDONYM_KEY}")


def _add_table_options(command: ArgumentParser) -> None:
    add = command.add_argument_group("flat logs and snapshots").add_argument
    add("--columns", metavar="CASE,ACTIVITY,TIME[,USER]", help="the source has a row per event")
    add(
        "--snapshots",
        metavar="CASE,TIME,STATUS[,USER]",
        help="the source has a row per update; needs --closed",
    )
    add("--sequence", metavar="COLUMN", help="orders rows that have the same time")
    add("--end-timestamp", metavar="COLUMN", help="flat log: when the event ended")
    add("--transition", metavar="COLUMN", help="flat log: start, complete and other transitions")
    add("--instance", metavar="COLUMN", help="flat log: identifies an execution of an activity")
    add("--opened", metavar="COLUMN", help="snapshots: when the case was raised")
    add("--timestamp-format", metavar="FORMAT", help="such as '%%d/%%m/%%Y %%H:%%M'")
    add("--separator", metavar="CHARACTER", help="of a CSV file, where it is not detected")
    add("--sheet", metavar="NAME", help="of a workbook that has several tables")


def _add_selection_options(command: ArgumentParser, filters_by_period: bool) -> None:
    group = command.add_argument_group("selecting cases")
    add = group.add_argument
    _add_repeatable(group, "--where", "CONDITION", "on cases, in SQL: \"tracker = 'Bug'\"")
    add("--since", "--from", metavar="TIME", help="the period's start")
    add("--until", "--to", metavar="TIME", help="the period's end, which is excluded")
    if filters_by_period:
        choices = ["started", "ended", "contained", "overlapping"]
        add("--cases", choices=choices, default="started", help="of the period (default: started)")
    add("--as-of", metavar="TIME", help="use the log as it was at that time")


def _add_measure_options(command: ArgumentParser, has_endpoints: bool) -> None:
    group = command.add_argument_group("measuring")
    add = group.add_argument
    _add_repeatable(group, "--by", "ATTRIBUTE", "group by a case attribute")
    end_help = "measure to this activity, which finishes a flat log's case"
    _add_repeatable(group, "--end", "ACTIVITY", end_help)
    if has_endpoints:
        _add_repeatable(group, "--start", "ACTIVITY", "measure from this activity")
        for name, default in (("--start-at", "first"), ("--end-at", "last")):
            occurrence_help = f"occurrence (default: {default})"
            add(name, choices=["first", "last"], default=default, help=occurrence_help)
        add("--first-response", action="store_true", help="measure to the first response")
        _add_repeatable(group, "--pause", "STATUS", "stop the clock in this status", default=[])
    add("--working-hours", metavar="09:00-17:00", help="count only these hours, Monday to Friday")
    add("--working-zone", metavar="ZONE", help="of the working hours (default: --time-zone)")
    holidays_help = "comma-separated dates, or a file with one per line"
    _add_repeatable(group, "--holidays", "DAYS", holidays_help, default=[])
