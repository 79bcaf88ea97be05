"""What became of each source row. The audit reports these counts of the plan's own rows."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import polars as pl

from eventlog.compiler.columns import (
    CHANGE_LABEL,
    HEADER_INDEX,
    IS_REPEAT,
    RAW_ROW,
    RULE,
    SOURCE_INDEX,
    SOURCE_ROW,
)
from eventlog.compiler.linking import HAS_CASE_ID, IS_KNOWN_CASE
from eventlog.compiler.process import CompiledProcess
from eventlog.frames.log_frames import Projection
from eventlog.model.columns import CASE_INDEX, SPAN_FLAGS

# The names of the side outputs.
ROW_COUNTS, RULE_COUNTS, LEFT_OUT_ROWS = "row counts", "rule counts", "left-out rows"
CASES_WITHOUT_ID = "cases without id"
LEDGER_OUTPUTS = {ROW_COUNTS, RULE_COUNTS, LEFT_OUT_ROWS, CASES_WITHOUT_ID}

# A row that meets several rules has the first of these that any of them gives it.
STATUSES = ("used", "repeated", "unknown_case", "no_time", "no_case", "dropped", "no_rule")
STATUS_TYPE = pl.Enum(STATUSES)
status = pl.col("status")
AUDIT_COLUMNS = (SOURCE_INDEX, SOURCE_ROW, CHANGE_LABEL, RAW_ROW)


class LedgerPlan:
    """Computes those of `LEDGER_OUTPUTS` that a projection names."""

    def __init__(
        self, process: CompiledProcess, projection: Projection, raw_source: str | None
    ) -> None:
        self.names = LEDGER_OUTPUTS & projection.keys()
        self.raw_source_index = next(
            (i for i, s in enumerate(process.sources) if s.name == raw_source), 0
        )
        self.else_rules = [
            classifier.offset + index
            for classifier in (source.classifier for source in process.sources)
            for index in classifier.chain
            if index not in classifier.conditions
        ]

    def run(
        self, cases: pl.DataFrame, headers: pl.DataFrame, tables: Sequence[pl.DataFrame]
    ) -> dict[str, pl.DataFrame]:
        if not self.names:
            return {}
        rows = _assign_statuses(tables, headers)
        functions = {
            ROW_COUNTS: lambda: _count_rows(rows, self.else_rules),
            RULE_COUNTS: lambda: _count_rules(rows),
            LEFT_OUT_ROWS: lambda: _select_left_out(rows, self.raw_source_index),
            CASES_WITHOUT_ID: lambda: (
                cases.lazy().select("case_id").filter(pl.col("case_id").is_null())
            ),
        }
        return {name: functions[name]().collect() for name in self.names}


def _assign_statuses(tables: Sequence[pl.DataFrame], headers: pl.DataFrame) -> pl.LazyFrame:
    """Return the audit's columns of all linked rows, and the `status` of each."""
    header_status = _choose_status(
        no_case=~pl.col(HAS_CASE_ID),
        unknown_case=~pl.col(IS_KNOWN_CASE),
        no_time=pl.col("timestamp").is_null(),
        repeated=pl.col(CASE_INDEX).is_null(),
    )
    header_statuses = headers.select(header_status).to_series()
    schema = {SOURCE_INDEX: pl.UInt16(), RULE: pl.UInt16(), CHANGE_LABEL: pl.String()}
    results = [pl.DataFrame(schema={**schema, "status": STATUS_TYPE})]
    for rows in tables:
        row_status = _choose_status(
            no_rule=pl.col(RULE).is_null(),
            dropped=pl.col(SPAN_FLAGS).is_null(),
            no_case=pl.col(HEADER_INDEX).is_null(),
            repeated=pl.col(IS_REPEAT) if IS_REPEAT in rows else pl.lit(False),
        )
        statuses: list[pl.Expr | pl.Series] = [
            row_status,
            header_statuses.gather(rows[HEADER_INDEX]),
            pl.lit("used", STATUS_TYPE),
        ]
        columns = [name for name in (RULE, *AUDIT_COLUMNS) if name in rows]
        results.append(rows.select(*columns, status=pl.coalesce(*statuses)))
    return pl.concat(results, how="diagonal").lazy()


def _choose_status(**conditions: pl.Expr) -> pl.Expr:
    return pl.coalesce(pl.when(c).then(pl.lit(name, STATUS_TYPE)) for name, c in conditions.items())


def _count_rules(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Return for each `RULE` the `rows_named` by it, and its `events`."""
    return rows.group_by(RULE).agg(rows_named=pl.len(), events=(status == "used").sum())


def _count_rows(rows: pl.LazyFrame, else_rules: Collection[int]) -> pl.LazyFrame:
    """Return the source `rows` by `SOURCE_INDEX`, `status` and `change`.

    `change` is the row's label if no rule names it, or only an ELSE.
    """
    rows = rows.with_columns(is_named=~pl.col(RULE).is_in([*else_rules]).fill_null(True))
    merged = _merge_branches(rows, pl.col("is_named").any(), pl.col(CHANGE_LABEL).first())
    change = pl.when(~pl.col("is_named")).then(CHANGE_LABEL)
    return merged.group_by(SOURCE_INDEX, status, change=change).len("rows")


def _select_left_out(rows: pl.LazyFrame, source_index: int) -> pl.LazyFrame:
    """Return `status` and `RAW_ROW` of each row of a source that gave no event."""
    merged = _merge_branches(
        rows.filter(pl.col(SOURCE_INDEX) == source_index), pl.col(RAW_ROW).first()
    )
    return merged.filter(status != "used").select(status, RAW_ROW)


def _merge_branches(rows: pl.LazyFrame, *aggregations: pl.Expr) -> pl.LazyFrame:
    """Return one row for each source row, which may have been classified several times."""
    if SOURCE_ROW not in rows.collect_schema():
        return rows
    groups = rows.drop_nulls(SOURCE_ROW).group_by(SOURCE_INDEX, SOURCE_ROW)
    merged = groups.agg(status.min(), *aggregations).sort(SOURCE_ROW)
    return pl.concat([rows.filter(pl.col(SOURCE_ROW).is_null()), merged], how="diagonal")
