"""`el.audit`: what became of each source row, and what looks wrong in the data."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import polars as pl

from eventlog.audit.result import Audit
from eventlog.audit.rule_counts import tabulate_renamed
from eventlog.audit.scan import AuditScan, scan_left_out_rows
from eventlog.errors import DeclarationError
from eventlog.log.event_log import EventLog, require_log
from eventlog.log.process import Process
from eventlog.model.columns import MAX_TIMESTAMP
from eventlog.model.declarations import InputTables
from eventlog.parsing.columns import TimeLike, parse_instant

IMPERSONAL_DETAILS = (
    "case_id",
    "activity",
    "timestamp",
    "table",
    "rows",
    "row",
    "field",
    "status_id",
)


def audit(
    process: Process | EventLog,
    tables: InputTables | None = None,
    *,
    time_zone: str | None = None,
    as_of: TimeLike | None = None,
) -> Audit:
    """Account for every source row, and look for anomalies. This reads the tables now.

    Args:
        process: A process, or a log. A log stands for the process and tables that it was built
            from, before any filter. A merged log stands for those of each system.
        tables: The tables of `process`.
        time_zone: The zone of times in `tables` that have none.
        as_of: Events after this time are implausible.

    Returns:
        The counts and the findings. Print it for a summary.

    Raises:
        DeclarationError: If a process comes without `tables`, or the log has no source tables.
        DataError: If a source file cannot be read.

    Examples:
        >>> el.audit(log).ledger["events_out"].sum()
        3067
    """
    if isinstance(process, Process):
        if tables is None:
            raise DeclarationError("Expected audit(process, tables) or audit(log).")
        process = process.build(tables, time_zone=time_zone)
    log = require_log(process)
    if not log.processes:
        raise DeclarationError("This log has no source tables. Audit the process and its tables.")
    max_time = MAX_TIMESTAMP if as_of is None else parse_instant(as_of, "as_of", log.time_zone)
    resources = log.pipeline.resources
    return combine_scans(
        log, {p: AuditScan(compiled, resources, max_time) for p, compiled in log.processes.items()}
    )


def combine_scans(log: EventLog, scans: Mapping[str, AuditScan]) -> Audit:
    """Return the audit of `log`, from a scan of each of its processes by its case id prefix."""

    def concatenate(tables: Mapping[str, pl.DataFrame], column: str) -> pl.DataFrame:
        prefixed = (
            rows.with_columns((prefix + pl.col(column).cast(pl.String)).alias(column))
            if prefix and column in rows
            else rows
            for prefix, rows in tables.items()
        )
        return pl.concat(prefixed, how="diagonal_relaxed")

    details = {
        check: concatenate(
            {p: scan.details[check] for p, scan in scans.items() if check in scan.details},
            "case_id",
        )
        for check in dict.fromkeys(check for scan in scans.values() for check in scan.details)
    }
    case_count = pl.when(pl.col("cases").count() > 0).then(pl.sum("cases"))
    findings = pl.concat(scan.findings for scan in scans.values())
    left_out = {
        prefix + source.name: partial(
            scan_left_out_rows, scan.process, log.pipeline.resources, source.name
        )
        for prefix, scan in scans.items()
        for source in scan.process.sources
    }
    if log.metadata.pseudonymous:
        details = {
            check: rows.select(n for n in rows.columns if n in IMPERSONAL_DETAILS)
            for check, rows in details.items()
        }
    return Audit(
        ledger=concatenate({p: scan.ledger for p, scan in scans.items()}, "source"),
        unnamed_changes=concatenate(
            {p: scan.unnamed_changes for p, scan in scans.items()}, "source"
        ),
        rules=concatenate({p: scan.rules for p, scan in scans.items()}, "source"),
        renamed=concatenate(
            {p: tabulate_renamed(s.process, s.outputs) for p, s in scans.items()}, "source"
        ),
        findings=findings.group_by("check", maintain_order=True).agg(
            pl.sum("rows"), case_count, pl.first("meaning")
        ),
        details=details,
        skipped_sources=log.skipped_sources,
        _scan_left_out={} if log.metadata.pseudonymous else left_out,
    )
