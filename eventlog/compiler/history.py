"""`History` declarations, validated, and the history of the span's conditions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from eventlog.compiler.sources import CompiledSource
from eventlog.compiler.validator import Validator
from eventlog.frames.cases import case_index, is_first_in_case, join_by_case
from eventlog.frames.intervals import SINCE, VALUE, build_intervals, intersect_intervals
from eventlog.model.declarations import Column, History
from eventlog.parsing.columns import ColumnParser


class CompiledHistory(NamedTuple):
    """The rows of a source that change a case attribute."""

    attribute: str
    source: CompiledSource
    condition: pl.Expr
    values: Mapping[str, pl.Expr]
    """`old` and `new`, and `at` if the time is not the source's."""


def compile_history(
    history: History, source: CompiledSource, dtype: pl.DataType, problems: list[str]
) -> CompiledHistory:
    location = f"History of {history.attribute!r}"
    validator = Validator(location, source.schema, problems, source.time_zone)

    def resolve_value(role: str, column: Column | None) -> pl.Expr:
        expr, source_type = validator.resolve(role, pl.lit(None) if column is None else column)
        if source_type != pl.String:
            return expr.cast(dtype)
        expr = pl.when(expr != "").then(expr)
        if isinstance(dtype, pl.Enum):
            return expr.cast(dtype)
        return ColumnParser(location, source.time_zone).build_expression(expr, source_type, dtype)

    old = source.declaration.changed_from if history.old is None else history.old
    new = source.declaration.changed_to if history.new is None else history.new
    if new is None:
        validator.report("new", f"expected a column, since {source.name!r} has no changed_to.")
    values = {"old": resolve_value("old", old), "new": resolve_value("new", new)}
    if history.timestamp is not None:
        values["at"] = validator.resolve_timestamp("timestamp", history.timestamp).expr
    if history.when is not None:
        condition = validator.resolve_condition("when", history.when)
    elif "changed_attr" in source.roles:
        condition = source.roles["changed_attr"].expr == (history.field or history.attribute)
    else:
        condition = pl.lit(True)
    return CompiledHistory(history.attribute, source, condition, values)


class TrackedCondition(NamedTuple):
    """`Span.done` or `Span.cancelled`, if it reads tracked attributes and so has a history."""

    condition: pl.Expr
    attributes: Sequence[str]

    @property
    def is_attribute(self) -> bool:
        return self.condition.meta.is_column()

    def derive_changes(
        self, cases: pl.LazyFrame, changes: Mapping[str, pl.LazyFrame]
    ) -> pl.LazyFrame:
        """Return the condition's changes, from the `changes` of each attribute."""
        if self.is_attribute:
            return changes[self.attributes[0]].with_columns(pl.col("old", "new").fill_null(False))
        intervals, *others = (
            build_intervals(cases, changes[name], name).rename({VALUE: name})
            for name in self.attributes
        )
        for other in others:
            intervals = intersect_intervals(intervals, other)
        untracked = {*self.condition.meta.root_names()} - {*self.attributes, "case_id"}
        values = join_by_case(intervals, cases.select(case_index, *untracked)).select(
            case_index, "case_id", at=SINCE, new=self.condition.fill_null(False)
        )
        return values.with_columns(old=pl.col("new").shift()).filter(~is_first_in_case)
