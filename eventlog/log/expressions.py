"""Users' conditions and expressions on a log, and the derived case columns that they can read."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from functools import partial
from typing import NamedTuple

import polars as pl

from eventlog.errors import DeclarationError, format_cause, format_unknown
from eventlog.frames.cases import case_index, is_first_in_case, join_by_case
from eventlog.frames.log_frames import CASES, CHANGES, LogFrames, list_tracked
from eventlog.log import outcomes
from eventlog.log.outcomes import is_done, is_running, start
from eventlog.model.columns import DURATION, INSTANT, PRIVATE, filter_public, list_columns_read
from eventlog.model.metadata import LogMetadata, filter_by_kind
from eventlog.parsing.conditions import compile_condition, validate_expression

THROUGHPUT_SCHEMA = pl.Schema(
    {
        "start": INSTANT,
        "end": INSTANT,
        "duration": DURATION,
        "users": pl.UInt32(),
        "state": outcomes.STATE_TYPE,
    }
)
OUTCOME_SCHEMA = pl.Schema({**THROUGHPUT_SCHEMA, "age": DURATION})
INITIAL = "initial_"
SQL_LITERAL_PATTERN = r"""['"$]|\b\d|--|/\*"""


class LogExpression(NamedTuple):
    """An expression that has been validated against a log."""

    expr: pl.Expr
    name: str
    dtype: pl.DataType
    columns: list[str]
    """The columns that it reads."""
    case_columns: tuple[str, ...]
    """The case attributes and derived columns that it reads, and that its own frame lacks."""
    is_row_wise: bool
    add_case_columns: Callable[[LogFrames], pl.LazyFrame]
    """Returns the cases with the derived columns that it reads."""


class ExpressionResolver(NamedTuple):
    schemas: Mapping[str, pl.Schema]
    metadata: LogMetadata
    get_present: Callable[[], datetime | None]

    @property
    def derived_schema(self) -> dict[str, pl.DataType]:
        """The columns that are derived from events and histories. An attribute overrides one."""
        cases = self.schemas[CASES]
        initial = {INITIAL + n: cases[n] for n in filter_public(list_tracked(self.schemas))}
        return {n: dtype for n, dtype in {**OUTCOME_SCHEMA, **initial}.items() if n not in cases}

    def resolve_condition(self, condition: object, frame: str) -> LogExpression:
        """Validate a Polars expression or SQL text that selects rows of `frame`."""
        if not isinstance(condition, str | pl.Expr):
            raise DeclarationError(
                f"Expected a Polars expression or SQL text, got {condition!r:.60}."
            )
        schema = self._get_visible_schema(frame)
        names = (
            condition.meta.root_names()
            if isinstance(condition, pl.Expr)
            else re.findall(r"\w+", condition)
        )
        self._require_available(names, schema)
        expr = compile_condition(
            condition, schema, self.metadata, column_kind=_describe_columns(frame)
        )
        resolved = self._resolve(expr, condition, schema, frame)
        own = () if frame == CASES else self.schemas[frame]
        for name in (n for n in resolved.columns if n in self.metadata.shadowed and n not in own):
            raise DeclarationError(
                f"The condition reads {name!r}, which is both a column from join_cases and one of "
                f"the log's own. Rename the column before the join, as in "
                f"frame.rename({{{name!r}: 'other_{name}'}}), or leave it out."
            )
        return resolved

    def resolve_column(self, column: object) -> LogExpression:
        """Validate a Polars expression over the cases, or the name of a case column."""
        if not isinstance(column, str | pl.Expr):
            raise DeclarationError(
                f"Expected a Polars expression or a column name, got {column!r:.60}."
            )
        expr, schema = (
            pl.col(column) if isinstance(column, str) else column,
            self._get_visible_schema(CASES),
        )
        self._require_available(expr.meta.root_names(), schema)
        for name in (name for name in expr.meta.root_names() if name not in schema):
            raise DeclarationError(format_unknown(_describe_columns(CASES), name, schema))
        validate_expression(expr, schema, self.metadata)
        return self._resolve(expr, column, schema, CASES)

    def _get_visible_schema(self, frame: str) -> pl.Schema:
        schema = {**self.schemas[CASES], **self.derived_schema, **self.schemas[frame]}
        return pl.Schema(
            {n: t for n, t in schema.items() if not n.startswith("__") or n == PRIVATE}
        )

    def _require_available(self, names: Collection[str], schema: pl.Schema) -> None:
        for name in (name for name in names if name not in schema):
            if name.startswith(INITIAL) or name == PRIVATE:
                require_history(self.metadata)
            if name == PRIVATE:
                raise DeclarationError(
                    "A first response needs notes or comments, and this log has no source of them."
                )

    def _resolve(
        self, expr: pl.Expr, original: object, schema: pl.Schema, frame: str
    ) -> LogExpression:
        try:
            result = schema.to_frame().lazy().select(expr).collect(engine="in-memory")
        except (pl.exceptions.PolarsError, ValueError) as error:
            raise DeclarationError(
                f"Cannot compute {original!s:.200}: {format_cause(error)}"
            ) from None
        if result.width != 1:
            raise DeclarationError(
                f"Expected one column, and {original!s:.200} gives {result.width}."
            )
        columns = list_columns_read(expr, schema)
        names = [name for name in columns if name not in self.schemas[frame]]
        derived = [name for name in names if name in self.derived_schema]
        if not OUTCOME_SCHEMA.keys().isdisjoint({*derived} - {"state", "users"}):
            require_timestamps(self.metadata)
        present = self.get_present() if "age" in derived else None
        return LogExpression(
            expr,
            result.columns[0],
            result.dtypes[0],
            columns,
            tuple(names),
            expr.meta.is_row_separable(schema=schema),
            partial(add_derived_columns, metadata=self.metadata, names=derived, present=present),
        )


def add_derived_columns(
    frames: LogFrames,
    metadata: LogMetadata,
    names: Collection[str],
    present: datetime | None = None,
) -> pl.LazyFrame:
    """Return the cases with these columns of `OUTCOME_SCHEMA`, and these initial values."""
    cases = frames.cases
    if requested := [name for name in names if name in OUTCOME_SCHEMA]:
        now = outcomes.build_case_present(present, cases.collect_schema())
        columns = {
            "start": start,
            "end": outcomes.end,
            "duration": pl.when(is_done).then(outcomes.end - start),
            "users": pl.col(outcomes.USERS),
            "state": outcomes.state,
            "age": pl.when(is_running, start <= now).then(now - start),
        }
        cases = outcomes.add_outcomes(cases, metadata).with_columns(
            **{n: columns[n] for n in requested}
        )
        cases = cases.drop(outcomes.OUTCOME_COLUMNS)
    for name in (name for name in names if name not in OUTCOME_SCHEMA):
        attribute = name.removeprefix(INITIAL)
        first = frames[CHANGES + attribute].filter(is_first_in_case)
        cases = join_by_case(cases, first.select(case_index, __old="old", __has_changed=True))
        initial = pl.when("__has_changed").then("__old").otherwise(attribute)
        cases = cases.with_columns(initial.alias(name)).drop("__old", "__has_changed")
    return cases


def describe_condition(original: object, condition: LogExpression, metadata: LogMetadata) -> str:
    """Return a condition as text. Its values are omitted unless they are known to be impersonal."""
    impersonal = {*OUTCOME_SCHEMA, "activity", "timestamp"} - {*metadata.shadowed}
    impersonal |= {*filter_by_kind(metadata.attributes, "code", "date")}
    columns = [name.removeprefix(INITIAL) for name in condition.columns]
    if isinstance(original, str) and (
        impersonal.issuperset(columns) or not re.search(SQL_LITERAL_PATTERN, original)
    ):
        return f"where {original}"
    return f"chosen by {', '.join(condition.columns) or 'a condition'}"


def _describe_columns(frame: str) -> str:
    return "case attribute" if frame == CASES else "column of the events or their cases"


def require_history(metadata: LogMetadata) -> None:
    if metadata.lost_history:
        raise DeclarationError(
            "This needs the log's history, which XES files and logs saved by release 0.1.0 lack. "
            "Build the log again from its tables, and use log.save to keep it."
        )


def require_timestamps(metadata: LogMetadata) -> None:
    if not metadata.has_timestamps:
        raise DeclarationError(
            "This needs timestamps, and the log's source has none. Variants, activity counts, "
            "directly-follows counts and discovery work without them."
        )
