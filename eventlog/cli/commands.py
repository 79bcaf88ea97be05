"""The implementation of each subcommand."""

from __future__ import annotations

import sys
from pathlib import Path

import polars as pl

import eventlog as el
from eventlog import redmine
from eventlog.cli import options
from eventlog.cli.options import Arguments
from eventlog.cli.output import log_progress, print_table
from eventlog.cli.sources import open_log, require_not_source
from eventlog.export.spreadsheets import sink_csv
from eventlog.io.atomic import open_atomic
from eventlog.measures.service_levels import AT_START

RARE_STATES = ("not_started", "reversed", "unknown", "not_reached")
EXPORT_SUFFIXES = (".xes", ".xes.gz", ".csv", ".csv.gz", ".parquet")


def run_sync(arguments: Arguments) -> None:
    tables = redmine.sync(
        arguments.url,
        arguments.directory,
        projects=arguments.project,
        trackers=arguments.tracker,
        mode=arguments.mode,
        workers=arguments.workers,
        closed_statuses=arguments.closed,
        names=arguments.names,
        progress=False if arguments.quiet else None,
    )
    print(f"Issues: {tables.changes}")


def run_summary(arguments: Arguments) -> None:
    measure_options = options.parse_measure_options(arguments)
    summary = el.summarize(open_log(arguments), **measure_options).collect()
    if not summary["cases"].sum():
        print("eventlog: no case is left. Check --where, --since and --until.", file=sys.stderr)
    if arguments.format == "table":
        summary = summary.drop(state for state in RARE_STATES if not summary[state].sum())
    print_table(summary, arguments)


def run_trend(arguments: Arguments) -> None:
    measure_options = options.parse_measure_options(arguments)
    log = open_log(arguments, filter_by_period=False)
    trend = el.trend(log, arguments.every, **measure_options)
    print_table(options.filter_periods(trend, arguments, log.time_zone).collect(), arguments)


def run_backlog(arguments: Arguments) -> None:
    if arguments.end and not arguments.columns:
        raise el.DeclarationError(
            "backlog takes --end only with --columns. Other sources define their own end."
        )
    calendar = options.parse_calendar(arguments)
    log = open_log(arguments, filter_by_period=False)
    backlog = el.backlog(log, arguments.every, arguments.by or "status", calendar=calendar)
    print_table(options.filter_periods(backlog, arguments, log.time_zone).collect(), arguments)


def run_sla(arguments: Arguments) -> None:
    measure_options, targets = (
        options.parse_measure_options(arguments),
        options.parse_targets(arguments),
    )
    log, by = open_log(arguments), arguments.by or []
    # The first attribute selects the target. The others only group the counts.
    target_keys = by[:1] if isinstance(targets, dict) else []
    measure_options["by"] = target_keys
    cases = el.sla(log, targets, **measure_options)
    attributes = by[len(target_keys) :]
    if arguments.list:
        schema = log.cases.collect_schema()
        attributes += [n for n in ("assignee", *arguments.attribute, "url") if n in schema]
    attributes = list(dict.fromkeys(attributes))
    values = log.with_case_columns(*map(pl.col, attributes)).cases.select("case_id", *attributes)
    cases = cases.drop(attributes, strict=False).join(
        values, "case_id", "left", maintain_order="left"
    )
    if not arguments.list:
        cases = _count_verdicts(cases, [*(name + AT_START for name in target_keys), *attributes])
    print_table(cases.collect(), arguments)


def _count_verdicts(cases: pl.LazyFrame, group_columns: list[str]) -> pl.LazyFrame:
    verdict = pl.col("verdict")
    counts = {name: (verdict == name).sum() for name in ("met", "breached", "pending")}
    decided_count = counts["met"] + counts["breached"]
    columns = {
        "target": pl.col("target").first(),
        "cases": pl.len(),
        **counts,
        "no_verdict": verdict.null_count(),
        "met_by_closing": ((verdict == "met") & (pl.col("state") == "not_reached")).sum(),
        "percent_met": pl.when(decided_count > 0).then(100 * counts["met"] / decided_count),
    }
    groups = (
        cases.group_by(group_columns).agg(**columns) if group_columns else cases.select(**columns)
    )
    return groups.sort("target", *group_columns, nulls_last=True)


def run_export(arguments: Arguments) -> None:
    path, layout = Path(arguments.output), arguments.layout
    suffix = _get_export_suffix(path)
    is_table = suffix.startswith((".csv", ".parquet"))
    if layout != "flat" and not is_table:
        raise el.DeclarationError(f"--layout {layout} needs a .csv or .parquet file, got {path}.")
    stem_length = len(path.name) - len(suffix)
    cases_path = path.with_name(f"{path.name[:stem_length]}_cases{path.name[stem_length:]}")
    require_not_source(arguments, path, *[cases_path] * (layout == "celonis"))
    log = open_log(arguments)
    if not suffix:
        log.save(path)
    elif not is_table:
        el.write_xes(log, path)
    elif layout == "celonis":
        activities, cases = el.to_celonis(log)
        _write_table(activities, path)
        _write_table(cases, cases_path)
    else:
        _write_table(el.to_mpmx(log) if layout == "mpmx" else el.to_flat(log), path)
    log_progress(arguments, f"Wrote {path}")


def _get_export_suffix(path: Path) -> str:
    """Return the suffix that selects the format. It is empty for a saved log."""
    for suffix in EXPORT_SUFFIXES:
        if path.name.lower().endswith(suffix):
            return suffix
    if path.suffix:
        patterns = ", ".join(f"*{suffix}" for suffix in EXPORT_SUFFIXES)
        raise el.DeclarationError(f"{path}: expected {patterns} or a directory.")
    return ""


def _write_table(frame: pl.LazyFrame, path: Path) -> None:
    if path.suffix.lower() != ".parquet":
        sink_csv(frame, path)
        return
    with open_atomic(path) as temporary_path:
        frame.sink_parquet(temporary_path)


def run_report(arguments: Arguments) -> None:
    require_not_source(arguments, Path(arguments.output))
    measure_options = options.parse_measure_options(arguments)
    el.write_report(open_log(arguments), arguments.output, title=arguments.title, **measure_options)
    log_progress(arguments, f"Wrote {arguments.output}")


def run_audit(arguments: Arguments) -> None:
    audit = el.audit(open_log(arguments))
    if arguments.table is None and arguments.format == "table":
        print(audit)
    else:
        print_table(getattr(audit, arguments.table or "findings"), arguments)
