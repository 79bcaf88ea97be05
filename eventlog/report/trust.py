"""Can the figures be trusted? What was left out, and how much that matters."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from eventlog.audit.auditing import combine_scans
from eventlog.audit.scan import AuditScan
from eventlog.errors import DataError
from eventlog.log.event_log import EventLog
from eventlog.report import words

LEFT_OUT = {
    "unknown": "with no known start or end time",
    "not_started": "without the start event",
    "reversed": "whose end comes before the start",
}
LOST_ROWS = {
    "no_time": "no time",
    "no_case": "no case id",
    "unknown_case": "a case that is not in the data",
}
LITTLE, MUCH, FEW_CASES = 0.05, 0.2, 10


class Trust(NamedTuple):
    verdict: str
    is_doubtful: bool
    left_out: list[str]
    findings: list[dict[str, Any]] | None
    """None if the source tables are not at hand."""


def trust(
    log: EventLog, scans: Mapping[str, AuditScan], total: Mapping[str, Any], has_no_end: bool
) -> Trust:
    missing = sum(total[state] for state in LEFT_OUT)
    share = missing / max(missing + total["done"], 1)
    left_out = [
        f"{words.count(total[state], 'case')} {why}"
        for state, why in LEFT_OUT.items()
        if total[state]
    ]
    try:
        found = combine_scans(log, scans) if scans else None
        findings = [row for row in found.findings.to_dicts() if row["rows"]] if found else None
    except (DataError, OSError):
        logging.getLogger("eventlog").warning(
            "The log's source files have gone or changed, so the report has no audit."
        )
        found = findings = None
    lost = 0.0
    for row in found.ledger.iter_rows(named=True) if found else ():
        lost = max(lost, sum(row[fate] for fate in LOST_ROWS) / max(row["rows_in"], 1))
        left_out += [
            f"{row[fate]:,} of {words.count(row['rows_in'], 'row')} of "
            f"{words.name(row['source']).replace('_', ' ')}, with {why}"
            for fate, why in LOST_ROWS.items()
            if row[fate]
        ]

    cases = (
        f"The times rest on {words.count(total['done'], 'done case')} and leave out {missing:,}"
        f" ({words.share(share)})."
        if missing
        else "No case is left out for want of a time."
    )
    rows = f" Up to {words.share(lost)} of a source's rows could not be used." if lost else ""
    unreached = total["not_reached"] / max(total["not_reached"] + total["done"], 1)
    if unreached:
        rows += (
            f" No time counts the {total['not_reached']:,} ({words.share(unreached)} of the "
            "finished cases) that were finished or cancelled without the end event."
        )
    if not total["done"]:
        answer = "No case is done, so there is no time taken to report."
        if log.skipped_sources:
            answer += " The source lacks some tables, listed below, and the end may be in them."
        cases = f"Left out: {words.count(missing, 'case')}." if missing else ""
    elif share >= MUCH:
        answer = "Not as they stand: so much is missing that the true figures may be far off."
    elif not log.metadata.has_span and total["running"]:
        answer = (
            f"With care: the {total['running']:,} without the end event count as running, but "
            "nothing says when a case is finished, and they may never get that event."
        )
    elif total["done"] < FEW_CASES:
        answer = f"With care: only {total['done']} of the cases can be timed yet."
    elif total["running"] and total["median_all"] is None:
        answer = "With care: most cases are still running, and the done ones are the quick ones."
    elif unreached >= LITTLE:
        answer = "With care: many cases never reached the end event."
    elif max(share, lost) >= LITTLE:
        answer = "With care: what is missing could move the figures."
    elif has_no_end:
        answer = "Only if every case in the data is finished."
    else:
        answer = "Yes: too little is missing to move a median much." if missing or lost else "Yes."
    return Trust(f"{answer} {cases}{rows}", share >= LITTLE, left_out, findings)
