"""Compile a user's condition, given as SQL or as a Polars expression, against a schema."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import polars as pl

from eventlog.errors import DeclarationError, format_cause, format_unknown
from eventlog.model.columns import filter_public
from eventlog.model.metadata import LogMetadata
from eventlog.parsing.expression_checks import (
    add_data_checks,
    build_text_comparison_error,
    validate_comparisons,
)
from eventlog.parsing.operands import Context

MAX_REPORTED_COLUMNS = 5

_accepted_dtypes: dict[int, tuple[pl.DataType, ...]] = {}
"""By the id of an expression, the column types for which it last passed unchanged.

A process checks the same rules on every build, which would otherwise take 10 to 30 ms.
"""


def compile_condition(
    condition: str | pl.Expr,
    schema: pl.Schema,
    metadata: LogMetadata,
    *,
    column_kind: str = "column",
) -> pl.Expr:
    """Type-check a condition, and return it as a Boolean expression. No data is read.

    Args:
        condition: SQL text or a Polars expression.
        schema: Every column that the condition may read.
        metadata: The time zone, and the look-ups and orders of the attributes.
        column_kind: What an error calls an unknown column, such as `"case attribute"`.

    Returns:
        An expression whose `meta.root_names()` are the columns that it reads. Where it compares
        text that holds numbers or dates, computing it can raise an `EventLogError` for a value.

    Raises:
        DeclarationError: If the condition is invalid, is not Boolean, reads an unknown column,
            or has a comparison that would match the wrong rows.

    Examples:
        >>> frame = pl.DataFrame({"amount": ["20", "1000"]})
        >>> frame.filter(compile_condition("amount > 100", frame.schema, LogMetadata())).item()
        '1000'
    """
    context = Context(schema, metadata)
    if isinstance(condition, str):
        return _require_boolean(_compile_sql(condition, context, column_kind), condition, context)
    if not isinstance(condition, pl.Expr):
        raise DeclarationError(f"Expected a Polars expression or SQL text, got {condition!r:.60}.")
    names = condition.meta.root_names()
    _require_columns(names, schema, column_kind)
    dtypes = tuple(schema[name] for name in names)
    is_cacheable = not (
        metadata.lookups
        or metadata.orders
        or metadata.changed_as
        or metadata.multi_valued
        or condition.meta.has_multiple_outputs()
    )
    if is_cacheable and _accepted_dtypes.get(id(condition)) == dtypes:
        return condition
    with _report_errors(condition):
        expr = add_data_checks(condition, validate_comparisons(condition, context))
    expr = _require_boolean(expr, condition, context)
    if is_cacheable and expr is condition:
        if id(condition) not in _accepted_dtypes:
            weakref.finalize(condition, _accepted_dtypes.pop, id(condition), None)
        _accepted_dtypes[id(condition)] = dtypes
    return expr


def validate_expression(expr: pl.Expr, schema: pl.Schema, metadata: LogMetadata) -> None:
    """Check the columns and the comparisons of a Polars expression of any type.

    Args:
        expr: The expression, such as one that is passed as `by=`.
        schema: Every column that the expression may read.
        metadata: The time zone, and the look-ups and orders of the attributes.

    Raises:
        DeclarationError: If `expr` is invalid, reads an unknown column, or has a comparison
            that could match the wrong rows.

    Examples:
        >>> validate_expression(pl.col("n") * 2, pl.Schema({"n": pl.Int64}), LogMetadata())
    """
    context = Context(schema, metadata)
    _require_columns(expr.meta.root_names(), schema, "column")
    with _report_errors(expr):
        if undecided := validate_comparisons(expr, context):
            raise build_text_comparison_error(undecided[0])
        context.resolve_dtype(expr)


def validate_sql_syntax(condition: str) -> None:
    """Raise a DeclarationError if `condition` is invalid SQL for every schema."""
    from eventlog.parsing.sql import parse_sql

    parse_sql(condition)


def _compile_sql(condition: str, context: Context, column_kind: str) -> pl.Expr:
    if condition.isidentifier() and condition in context.schema:
        # A bare column name needs no parser, whose import takes 0.2 s.
        return pl.col(condition)
    from eventlog.parsing.sql import parse_sql, require_no_clock
    from eventlog.parsing.sql_compiler import compile_tree, list_columns

    tree = parse_sql(condition)
    unknown = [name for name in list_columns(tree) if name not in context.schema]
    for name in unknown:
        require_no_clock(name)
    is_quoted = any(f'"{name}"' in condition for name in unknown)
    hint = " In SQL, text goes in single quotes." if is_quoted else ""
    _require_columns(unknown, context.schema, column_kind, hint)
    with _report_errors(condition):
        return compile_tree(tree, context)


def _require_boolean(expr: pl.Expr, condition: str | pl.Expr, context: Context) -> pl.Expr:
    with _report_errors(condition):
        dtype = context.resolve_dtype(expr)
    if dtype not in (pl.Boolean, pl.Null):
        raise DeclarationError(
            f"Expected a true-or-false condition, and {condition!s:.200} gives {dtype}."
        )
    return expr if dtype == pl.Boolean else expr.cast(pl.Boolean)


def _require_columns(names: Iterable[str], schema: pl.Schema, kind: str, hint: str = "") -> None:
    unknown = [name for name in dict.fromkeys(names) if name not in schema]
    if unknown:
        known = filter_public(schema)
        messages = (format_unknown(kind, name, known) for name in unknown[:MAX_REPORTED_COLUMNS])
        raise DeclarationError("\n".join(messages) + hint)


@contextmanager
def _report_errors(condition: str | pl.Expr) -> Iterator[None]:
    """Raise any error in the block as a DeclarationError that names the condition."""
    try:
        yield
    except (pl.exceptions.PolarsError, ValueError, OverflowError, RecursionError) as error:
        raise DeclarationError(
            f"Cannot compute {condition!s:.200}: {format_cause(error)}"
        ) from None
