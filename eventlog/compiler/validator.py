"""Validates a declaration's expressions against a table's schema, without reading its rows."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from eventlog.errors import DeclarationError, format_unknown
from eventlog.model.columns import INSTANT, PRIVATE, is_reserved
from eventlog.model.declarations import Column, to_expression
from eventlog.model.metadata import LogMetadata
from eventlog.parsing.columns import ColumnParser, normalize_key
from eventlog.parsing.conditions import compile_condition


class TypedExpr(NamedTuple):
    expr: pl.Expr
    dtype: pl.DataType


INVALID = TypedExpr(pl.lit(None), pl.Null())


class Validator:
    """Resolves the roles of one declaration, and appends each mistake to `problems`.

    An invalid expression resolves to null, so that validation can go on and list the next mistake.
    """

    def __init__(
        self, location: str, schema: pl.Schema, problems: list[str], time_zone: str | None = None
    ) -> None:
        self.location, self.schema, self.problems = location, schema, problems
        self.time_zone = time_zone
        self.is_row_wise = True
        """Whether every expression so far treats each row independently."""
        self._empty = schema.to_frame().lazy()
        self._metadata = LogMetadata.model_construct(time_zone=time_zone or "UTC")

    def report(self, role: str, problem: object) -> None:
        self.problems.append(f"{self.location}, {role}: {problem}")

    def resolve(self, role: str, column: Column) -> TypedExpr:
        expr = to_expression(column)
        if isinstance(column, str) and column in self.schema:
            return TypedExpr(expr, self.schema[column])
        if missing := [name for name in expr.meta.root_names() if name not in self.schema]:
            for name in missing:
                self.report(role, format_unknown("column", name, self.schema))
            return INVALID
        try:
            [dtype] = self._empty.select(expr).collect(engine="in-memory").dtypes
        except (pl.exceptions.PolarsError, ValueError) as error:
            self.report(role, str(error).splitlines()[0])
            return INVALID
        self.is_row_wise &= expr.meta.is_row_separable(schema=self.schema)
        return TypedExpr(expr, dtype)

    def resolve_condition(self, role: str, condition: Column) -> pl.Expr:
        try:
            expr, dtype = self.resolve(
                role, compile_condition(condition, self.schema, self._metadata)
            )
        except DeclarationError as error:
            self.report(role, error)
            return pl.lit(False)
        return expr if dtype == pl.Boolean else pl.lit(False)

    def resolve_key(self, role: str, column: Column) -> TypedExpr:
        expr, dtype = self.resolve(role, column)
        if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
            self.report(role, f"expected numbers or text, got {dtype}.")
        return TypedExpr(*normalize_key(expr, dtype))

    def resolve_id(self, role: str, column: Column) -> TypedExpr:
        """Resolve a key in which empty text counts as null."""
        expr, dtype = self.resolve_key(role, column)
        return TypedExpr(pl.when(expr != "").then(expr) if dtype == pl.String else expr, dtype)

    def resolve_case_id(
        self, role: str, parts: Sequence[Column], *, is_prefix: bool = False
    ) -> TypedExpr:
        keys = [self.resolve_id(role, part) for part in parts]
        if len(keys) == 1 and not is_prefix:
            return keys[0]
        exprs = [key.expr for key in keys] + [pl.lit("")] * is_prefix
        return TypedExpr(pl.concat_str(exprs, separator="_"), pl.String())

    def resolve_attributes(
        self, attributes: Sequence[Column], taken: Collection[str]
    ) -> dict[str, TypedExpr]:
        resolved: dict[str, TypedExpr] = {}
        for attribute in attributes:
            name = attribute if isinstance(attribute, str) else attribute.meta.output_name()
            if name in taken or name in resolved or (is_reserved(name) and name != PRIVATE):
                self.report("attributes", f"the name {name!r} is taken. Rename it with alias().")
            else:
                resolved[name] = self.resolve("attributes", attribute)
        return resolved

    def resolve_timestamp(self, role: str, column: Column) -> TypedExpr:
        expr, dtype = self.resolve(role, column)
        name = repr(column) if isinstance(column, str) else "the expression"
        if not isinstance(dtype, pl.Datetime | pl.Date | pl.Null):
            hint = "Parse it first, with el.read_table(types=...) or str.to_datetime."
            self.report(role, f"expected a Datetime or a Date, but {name} is {dtype}. {hint}")
        elif dtype != pl.Null and not getattr(dtype, "time_zone", None) and not self.time_zone:
            hint = "Name it with time_zone=, as in time_zone='Europe/Berlin'."
            self.report(role, f"{name} has no time zone. {hint}")
        else:
            parser = ColumnParser(self.location, self.time_zone)
            return TypedExpr(parser.build_expression(expr, dtype, INSTANT), INSTANT)
        return TypedExpr(pl.lit(None, INSTANT), INSTANT)


def raise_problems(problems: Sequence[str]) -> None:
    """Raise one error that lists all `problems`, if there are any."""
    if problems:
        lines = "".join(f"\n- {problem}" for problem in dict.fromkeys(problems))
        raise DeclarationError(f"The process does not fit its tables:{lines}")


def alias_all(columns: Mapping[str, pl.Expr]) -> list[pl.Expr]:
    """Return named expressions for `select`, whose keywords cannot take a name such as `self`."""
    return [expr.alias(name) for name, expr in columns.items()]
