"""Detect the type of the command's source, and open it as a log."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import eventlog as el
from eventlog import jira, redmine, sap
from eventlog.cli import options
from eventlog.cli.options import Arguments
from eventlog.cli.output import log_progress
from eventlog.cli.table_sources import read_flat_log, read_snapshots
from eventlog.io import store
from eventlog.io.tables import find_directory_tables, group_table_files
from eventlog.io.xes import is_xes
from eventlog.sources.jira.replies import is_jira
from eventlog.sources.redmine.reading import TABLE_NAMES as REDMINE_TABLES
from eventlog.sources.sap.reading import TABLE_NAMES as SAP_TABLES

PSEUDONYM_KEY = "EVENTLOG_PSEUDONYM_KEY"
FLAT, SNAPSHOTS, XES = "a flat log", "snapshots", "an XES file"
REDMINE, JIRA, SAP, SAVED = "Redmine data", "Jira data", "SAP exports", "a saved log"
SOURCE_TYPES_BY_OPTION = {
    **dict.fromkeys(["closed", "attribute"], (REDMINE, JIRA, SNAPSHOTS)),
    **dict.fromkeys(["custom_field", "url", "names"], (REDMINE, JIRA)),
    **dict.fromkeys(["sequence", "timestamp_format", "sheet", "separator"], (FLAT, SNAPSHOTS)),
    **dict.fromkeys(["columns", "end_timestamp", "transition", "instance"], (FLAT,)),
    "lifecycle": (FLAT, XES),
    "opened": (SNAPSHOTS,),
    "client": (SAP,),
}
"""The options that would have no effect on other types of source."""


def open_log(arguments: Arguments, *, filter_by_period: bool = True) -> el.EventLog:
    """Read the source, and apply the options that select cases."""
    key = os.environ.get(PSEUDONYM_KEY, "")
    if arguments.pseudonymize and not key:
        raise el.DeclarationError(f"--pseudonymize needs a secret key in {PSEUDONYM_KEY}.")
    source_type = _detect_source_type(arguments)
    _require_applicable_options(arguments, source_type)
    log = READERS[source_type](arguments)
    log_progress(arguments, f"Opened {arguments.source}; computing")
    if time_zone := arguments.time_zone or arguments.working_zone:
        log = log.in_zone(time_zone)
    if arguments.as_of:
        log = log.as_of(arguments.as_of)
    for condition in arguments.where or ():
        log = log.filter_cases(condition)
    if filter_by_period and (arguments.since or arguments.until):
        log = options.filter_cases_by_period(log, arguments)
    return el.pseudonymize(log, key=key) if arguments.pseudonymize else log


def _detect_source_type(arguments: Arguments) -> str:
    path = Path(arguments.source)
    if arguments.snapshots:
        return SNAPSHOTS
    if arguments.columns:
        return FLAT
    if store.is_store(path):
        return SAVED if store.Snapshot(path).kind == "log" else REDMINE
    if is_xes(path):
        return XES
    if is_jira(path):
        return JIRA
    is_sap = path.is_dir() and {"ekko", "ekpo"} & {*find_directory_tables(path, SAP_TABLES)}
    return SAP if is_sap else REDMINE


def _require_applicable_options(arguments: Arguments, source_type: str) -> None:
    for name, source_types in SOURCE_TYPES_BY_OPTION.items():
        if getattr(arguments, name) and source_type not in source_types:
            is_end_meant = name == "closed" and source_type in (FLAT, XES)
            raise el.DeclarationError(
                f"--{name.replace('_', '-')} applies only to {' or '.join(source_types)}, and "
                f"{arguments.source} is read as {source_type}. "
                + ("Use --end to say what finishes a case." if is_end_meant else "Remove it.")
            )


def _get_text_options(arguments: Arguments) -> dict[str, Any]:
    names = ("time_zone", "encoding", "day_first", "decimal", "null_values")
    return {name: getattr(arguments, name) for name in names}


def _get_tracker_options(arguments: Arguments) -> dict[str, Any]:
    return {
        "closed_statuses": arguments.closed,
        "custom_fields": arguments.custom_field,
        "names": arguments.names,
        "attributes": [*arguments.attribute, *["url"] * bool(arguments.url)],
        "url": arguments.url,
    }


def _read_redmine(arguments: Arguments) -> el.EventLog:
    read_options = _get_tracker_options(arguments) | _get_text_options(arguments)
    return redmine.ISSUES.build(redmine.read(arguments.source, **read_options))


def _read_jira(arguments: Arguments) -> el.EventLog:
    read_options = _get_tracker_options(arguments) | {"time_zone": arguments.time_zone}
    return jira.ISSUES.build(jira.read(Path(arguments.source), **read_options))


def _read_sap(arguments: Arguments) -> el.EventLog:
    if arguments.time_zone is None:
        raise el.DeclarationError(
            "SAP's times have no zone. Pass the system's, as in --time-zone Europe/Berlin."
        )
    tables = sap.read(
        Path(arguments.source), client=arguments.client, **_get_text_options(arguments)
    )
    return sap.PURCHASE_TO_PAY.build(tables)


def _read_xes(arguments: Arguments) -> el.EventLog:
    lifecycle: Any = arguments.lifecycle or "pair"
    return el.read_xes(arguments.source, time_zone=arguments.time_zone, lifecycle=lifecycle)


READERS: dict[str, Callable[[Arguments], el.EventLog]] = {
    FLAT: read_flat_log,
    SNAPSHOTS: read_snapshots,
    XES: _read_xes,
    REDMINE: _read_redmine,
    JIRA: _read_jira,
    SAP: _read_sap,
    SAVED: lambda arguments: el.load(arguments.source),
}


def require_not_source(arguments: Arguments, *output_paths: Path) -> None:
    """Raise `DeclarationError` if an output would overwrite the source or one of its tables."""
    source, table_names = Path(arguments.source).resolve(), REDMINE_TABLES | SAP_TABLES
    for path in map(Path.resolve, output_paths):
        is_table = path.parent == source and table_names & {*group_table_files([path], table_names)}
        if path.is_file() and (path == source or is_table):
            raise el.DeclarationError(f"{path} is the source. Choose another output file.")
