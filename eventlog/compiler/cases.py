"""The case table, validated."""

from __future__ import annotations

import polars as pl

from eventlog.compiler.columns import KEY_SHAPE
from eventlog.compiler.scope import Scope
from eventlog.compiler.validator import Validator, alias_all
from eventlog.errors import DataError, format_list
from eventlog.frames.intervals import HISTORY_START
from eventlog.frames.relational import is_increasing, sort_rows
from eventlog.model.columns import CANCELLED, DONE
from eventlog.model.declarations import ProcessDeclaration


class CompiledCases:
    """The expressions for the case id, the attributes, and the span's conditions.

    Attributes:
        schema: The columns of a log's case frame that come from the case table.
        conditions: `Span.done` and `Span.cancelled`, by the name of their column.
    """

    def __init__(
        self, process: ProcessDeclaration, scope: Scope, time_zone: str | None, problems: list[str]
    ) -> None:
        cases, span = process.cases, process.span
        self.table = cases.table
        table_schema = scope.resolve(cases.table).collect_schema()
        validator = Validator("Cases", table_schema, problems, time_zone)
        key_names = [part for part in cases.id if isinstance(part, str)]
        attributes = cases.attributes
        if attributes is None:
            attributes = tuple(name for name in table_schema if name not in key_names)
        columns = {"case_id": validator.resolve_case_id("id", cases.id)}
        columns |= validator.resolve_attributes(attributes, columns)
        self.schema = pl.Schema({name: column.dtype for name, column in columns.items()})

        # The conditions can read the attributes and any column of the table.
        span_validator = Validator(
            "Span", pl.Schema(table_schema | self.schema), problems, time_zone
        )
        declared = {DONE: span.done, CANCELLED: span.cancelled} if span else {}
        self.conditions = {
            name: span_validator.resolve_condition(name.strip("_"), condition)
            for name, condition in declared.items()
            if condition is not None
        }
        self._outcomes = {DONE: pl.lit(None, pl.Boolean), CANCELLED: pl.lit(False)}
        self._outcomes |= {name: expr.fill_null(False) for name, expr in self.conditions.items()}
        self.schema.update(dict.fromkeys(self._outcomes, pl.Boolean()))

        self._columns = {name: column.expr for name, column in columns.items()}
        start = pl.lit(None) if cases.start is None else cases.start
        self._columns[HISTORY_START] = validator.resolve_timestamp("start", start).expr
        self.key_columns = ["case_id"]
        if len(cases.id) > 1:
            # The keys (a_b, c) and (a, b_c) give one id. Their lengths show that they differ.
            parts = (validator.resolve_key("id", part).expr for part in cases.id[:-1])
            lengths = (part.cast(pl.String).str.len_bytes().cast(pl.Int64) for part in parts)
            self._columns[KEY_SHAPE] = pl.sum_horizontal(n * 61**i for i, n in enumerate(lengths))
            self.key_columns.append(KEY_SHAPE)
        is_row_wise = validator.is_row_wise and span_validator.is_row_wise
        self.by_case = cases.by_case and is_row_wise and bool(process.by_case)

    def build_rows(self, columns: list[str], scope: Scope) -> pl.LazyFrame:
        rows = scope.resolve(self.table).with_columns(alias_all(self._columns))
        selected = dict.fromkeys([*self.key_columns, *columns])
        return rows.with_columns(alias_all(self._outcomes)).select(*selected)


def deduplicate_cases(cases: pl.DataFrame) -> pl.DataFrame:
    """Return one row per case, sorted by id. Rows that repeat a case must be equal."""
    cases = cases.drop_nulls("case_id")
    if is_increasing(cases["case_id"]):
        return cases
    cases = sort_rows(cases, ["case_id"])
    if is_increasing(cases["case_id"]):
        return cases
    cases = cases.unique(maintain_order=True)
    conflicts = cases["case_id"].filter(cases["case_id"].is_duplicated()).unique().sort()
    if len(conflicts):
        raise DataError(
            f"Rows of the case table disagree about the cases {format_list(conflicts, 5)}. "
            "Expected one row per case: check its id columns, or aggregate it in a view. "
            "The parts of a composite key are joined by underscores, so they can also collide."
        )
    return cases
