"""Arithmetic, casts and function calls on typed SQL operands."""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from eventlog.errors import DeclarationError
from eventlog.parsing import sql_functions
from eventlog.parsing.coercion import (
    align_timestamps,
    coerce_branches,
    coerce_text,
    convert_time_zone,
    get_type_name,
    parse_literal,
    parse_operand,
    to_rank,
)
from eventlog.parsing.operands import Context, Domain, Operand, merge_domains
from eventlog.parsing.sql_functions import apply_template, format_placeholder
from eventlog.parsing.text_values import FORMATS

TEXT_MAPPINGS: dict[str, Callable[[str], str]] = {
    "LOWER": str.lower,
    "UPPER": str.upper,
    "TRIM": str.strip,
}
TEMPORAL_TYPES: dict[str, pl.DataType] = {
    "DATE": pl.Date(),
    "TIME": pl.Time(),
    "TIMESTAMP": pl.Datetime("us"),
    "DATETIME": pl.Datetime("us"),
}
# The operand types of each operator that are not both numbers.
TEMPORAL_SIGNATURES = {
    ("timestamp", "+", "duration"),
    ("duration", "+", "timestamp"),
    ("duration", "+", "duration"),
    ("timestamp", "-", "timestamp"),
    ("timestamp", "-", "duration"),
    ("duration", "-", "duration"),
    ("time of day", "-", "time of day"),
    ("duration", "*", "number"),
    ("number", "*", "duration"),
    ("duration", "/", "number"),
    ("duration", "/", "duration"),
    ("duration", "%", "duration"),
}
OPERATORS: dict[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {
    **{"+": operator.add, "-": operator.sub},
    **{"*": operator.mul, "/": operator.truediv, "%": operator.mod},
}


class Argument(NamedTuple):
    """An operand of a function call, or of one of its clauses."""

    operand: Operand
    position: int | None
    """Its index among the function's arguments, or None in a clause."""
    is_sort_key: bool = False


def build_operand(expr: pl.Expr, context: Context, domain: Domain | None = None) -> Operand:
    """Return the operand of a computed expression. The compiler sets its label."""
    return Operand(expr, context.resolve_dtype(expr), "", domain=domain or Domain())


def require_text(operand: Operand, function_name: str) -> None:
    """Raise unless `operand` is text."""
    if not operand.is_text and operand.dtype != pl.Null:
        raise DeclarationError(
            f"{function_name} needs text, but {operand.label} is of type "
            f"{get_type_name(operand.dtype)}. Use CAST({operand.label} AS TEXT)."
        )


def calculate(symbol: str, left: Operand, right: Operand, context: Context) -> Operand:
    """Return `left <symbol> right` for an arithmetic operator."""
    if symbol == "+" and left.is_text and right.is_text and not _is_duration_literal(right):
        return build_operand(left.text + right.text, context, Domain(is_text_sum=True))
    left, right = _coerce_term(left, right, context), _coerce_term(right, left, context)
    if not (left.dtype.is_temporal() or right.dtype.is_temporal()):
        if symbol in "+-" and not any(isinstance(side.literal, float) for side in (left, right)):
            return build_operand(OPERATORS[symbol](left.expr, right.expr), context)
        # As SQL text, a decimal literal is exact.
        sides = [
            format_placeholder(index) if side.literal is None else f"({side.literal!r})"
            for index, side in enumerate((left, right))
        ]
        template = f"{sides[0]} {symbol} {sides[1]}"
        return build_operand(apply_template(template, [left.expr, right.expr]), context)
    left_type, right_type = get_type_name(left.dtype), get_type_name(right.dtype)
    if (left_type, symbol, right_type) not in TEMPORAL_SIGNATURES:
        raise DeclarationError(
            f"{symbol} is not defined for {left.label} ({left_type}) and {right.label} "
            f"({right_type}). Write a duration with a unit, such as '30d' or INTERVAL '4 hours'."
        )
    if left_type == right_type == "timestamp":
        left, right = align_timestamps([left, right], context)
    else:
        left, right = _date_to_midnight(left), _date_to_midnight(right)
    return build_operand(OPERATORS[symbol](left.expr, right.expr), context)


def _coerce_term(operand: Operand, other: Operand, context: Context) -> Operand:
    """Parse a text operand of an arithmetic operator."""
    if not operand.is_text:
        return operand
    if _is_duration_literal(operand):
        return parse_literal(operand, other.with_expr(other.expr, pl.Duration("us")), context)
    if other.dtype.is_temporal():
        is_factor = other.dtype == pl.Duration and re.fullmatch(r"[\d.]+", str(operand.literal))
        dtype = pl.Float64() if is_factor else pl.Datetime("us", "UTC")
        return coerce_text(operand, other.with_expr(other.expr, dtype), context)
    return _to_number(operand, context)


def _is_duration_literal(operand: Operand) -> bool:
    return bool(re.fullmatch(r"\d[\d. ]*[wdhms][\w. ]*", str(operand.literal))) and operand.is_text


def _to_number(operand: Operand, context: Context) -> Operand:
    return coerce_text(operand, operand.with_expr(operand.expr, pl.Float64()), context)


def _date_to_midnight(operand: Operand) -> Operand:
    """Polars would drop the hours of a duration that is added to a Date."""
    if operand.dtype != pl.Date:
        return operand
    return operand.with_expr(operand.expr.cast(pl.Datetime("us")), pl.Datetime("us"))


def add_interval(symbol: str, operand: Operand, interval_sql: str, context: Context) -> Operand:
    """Return `operand + interval` or `operand - interval`, by the calendar of the log's zone."""
    if operand.dtype == pl.Duration:
        interval = build_operand(pl.sql_expr(interval_sql), context)
        return calculate(symbol, operand, interval, context)
    operand = _to_local_timestamp(operand, "INTERVAL", context)
    template = f"{format_placeholder(0)} {symbol} {interval_sql}"
    return build_operand(apply_template(template, [_date_to_midnight(operand).expr]), context)


def _to_local_timestamp(operand: Operand, function_name: str, context: Context) -> Operand:
    if operand.is_text:
        target = operand.with_expr(operand.expr, pl.Datetime("us", "UTC"))
        operand = coerce_text(operand, target, context)
    if operand.dtype not in (pl.Date, pl.Datetime, pl.Time, pl.Null):
        hint = " For a number of days, divide it by '1d'." * (operand.dtype == pl.Duration)
        raise DeclarationError(
            f"{function_name} needs a timestamp, but {operand.label} is of type "
            f"{get_type_name(operand.dtype)}.{hint}"
        )
    return convert_time_zone(operand, context.metadata.time_zone)


def negate(operand: Operand, context: Context) -> Operand:
    """Return `-operand`."""
    if operand.dtype == pl.Duration:
        return build_operand(-operand.expr, context)
    zero = Operand(pl.lit(0), pl.Int64(), "0", 0)
    return calculate("-", zero, operand, context)


def concatenate(operands: Sequence[Operand], context: Context) -> Operand:
    """Return `left || right`."""
    local = [convert_time_zone(operand, context.metadata.time_zone) for operand in operands]
    return _apply_to_both_forms(local, lambda parts: pl.concat_str(p.text for p in parts), context)


def cast(operand: Operand, type_sql: str, context: Context, *, is_strict: bool) -> Operand:
    """Return `CAST(operand AS type_sql)`, or TRY_CAST unless `is_strict`."""
    time_zone = context.metadata.time_zone
    if (dtype := TEMPORAL_TYPES.get(type_sql)) and operand.is_text:
        if operand.literal is not None:
            target = pl.Datetime("us", "UTC") if dtype == pl.Datetime else dtype
            operand = parse_literal(operand, operand.with_expr(operand.expr, target), context)
            if operand.dtype == target:
                return operand
        elif dtype == pl.Time:
            return coerce_text(operand, operand.with_expr(operand.expr, dtype), context)
        else:
            operand = parse_operand(operand, "date", context, is_strict=is_strict)
    operand = convert_time_zone(operand, time_zone)
    if dtype and isinstance(operand.dtype, pl.Datetime):
        local = operand.expr.dt.replace_time_zone(None)
        return build_operand(operand.expr if dtype == pl.Datetime else local.cast(dtype), context)
    template = f"{'CAST' if is_strict else 'TRY_CAST'}({format_placeholder(0)} AS {type_sql})"
    # A strict cast must not fail on the rows that an enclosing AND rejects.
    expr = context.mask_rejected_rows(operand.text) if operand.is_text else operand.expr
    return build_operand(apply_template(template, [expr]), context, Domain(is_plain_text=True))


def select_branch(
    branches: Sequence[Operand], combine: Callable[[Sequence[pl.Expr]], pl.Expr], context: Context
) -> Operand:
    """Return the operand that `combine` selects from `branches`, as CASE and COALESCE do."""
    branches = coerce_branches(branches, context)
    is_text = any(branch.is_text for branch in branches)

    def build_expr(operands: Sequence[Operand]) -> pl.Expr:
        return combine([operand.text if is_text else operand.expr for operand in operands])

    return _apply_to_both_forms(branches, build_expr, context, merge_domains)


def select_extremum(name: str, values: Sequence[Operand], context: Context) -> Operand:
    """Return GREATEST or LEAST of `values`."""
    combine = pl.max_horizontal if name == "GREATEST" else pl.min_horizontal
    if all(value.is_text for value in values):
        domain = merge_domains(values)
        if domain.order:
            ranks = [to_rank(value, domain.order, domain.name).expr for value in values]
            return build_operand(_rank_to_name(combine(ranks), domain), context, domain)
        for value in values:
            _to_sort_key(value, name)
    elif target := next((v for v in values if not v.is_text and v.dtype != pl.Null), None):
        values = [coerce_text(value, target, context) for value in values]
    return select_branch(values, combine, context)


def is_date_argument(function_name: str, text: str) -> bool:
    """Return whether a text literal is a date that is passed to a temporal function."""
    is_temporal = function_name in sql_functions.TEMPORAL_FUNCTIONS
    return is_temporal and re.search(FORMATS["date"].pattern, text) is not None


def call_function(
    name: str, template: str, arguments: Sequence[Argument], context: Context
) -> Operand:
    """Return the result of a call. `template` is its SQL, with a placeholder for each argument."""
    operands = [_coerce_argument(name, argument, context) for argument in arguments]

    def build_expr(operands: Sequence[Operand]) -> pl.Expr:
        return apply_template(template, [o.text if o.is_text else o.expr for o in operands])

    def build_domain(operands: Sequence[Operand]) -> Domain:
        if not operands or arguments[0].position != 0:
            return Domain()
        domain = operands[0].domain
        if name in TEXT_MAPPINGS and "," not in template:
            return domain.map_values(TEXT_MAPPINGS[name])
        if name in sql_functions.SELECTING_FUNCTIONS:
            # LAG and LEAD can take a default value.
            return replace(domain, values=()) if "'" in template else domain
        return Domain(is_plain_text=domain.is_plain_text)

    result = _apply_to_both_forms(operands, build_expr, context, build_domain)
    if name in sql_functions.EXTREMUM_FUNCTIONS and arguments:
        domain = arguments[0].operand.domain
        expr = _rank_to_name(result.expr, domain) if domain.order else result.expr
        return build_operand(expr, context, domain)
    return result


def _coerce_argument(name: str, argument: Argument, context: Context) -> Operand:
    operand, position, is_sort_key = argument
    is_sort_key |= name in sql_functions.EXTREMUM_FUNCTIONS and position == 0
    if is_sort_key or (name in sql_functions.KEYED_FUNCTIONS and position == 1):
        return _to_sort_key(operand, "ORDER BY" if position is None else name)
    if position is not None and name in sql_functions.NUMERIC_FUNCTIONS and operand.is_text:
        return _to_number(operand, context)
    if position is not None and name in sql_functions.TEMPORAL_FUNCTIONS:
        return _to_local_timestamp(operand, name, context)
    if position == 0 and name in sql_functions.TEXT_FUNCTIONS:
        require_text(operand, name)
    return convert_time_zone(operand, context.metadata.time_zone)


def _to_sort_key(operand: Operand, function_name: str) -> Operand:
    domain = operand.domain
    if domain.order:
        return to_rank(operand, domain.order, domain.name)
    is_alphabetical = domain.is_plain_text or domain.values or operand.literal is not None
    if operand.is_text and not is_alphabetical:
        raise DeclarationError(
            f"{function_name} would order the text {operand.label} alphabetically, with '20' after "
            f"'100'. Use CAST({operand.label} AS DOUBLE), AS DATE, or AS TEXT to keep that order."
        )
    return operand


def _rank_to_name(rank: pl.Expr, domain: Domain) -> pl.Expr:
    return rank.replace_strict(dict(enumerate(domain.order)), default=None)


def _apply_to_both_forms(
    operands: Sequence[Operand],
    build_expr: Callable[[Sequence[Operand]], pl.Expr],
    context: Context,
    build_domain: Callable[[Sequence[Operand]], Domain] = lambda _: Domain(),
) -> Operand:
    """Build an operand, and its decoded form if it is text computed from a change value."""
    result = build_operand(build_expr(operands), context, build_domain(operands))
    sources = [operand.decoded for operand in operands if operand.decoded is not None]
    if not sources or not result.is_text:
        return result
    decoded = [operand.decoded or operand for operand in operands]
    name = sources[0].domain.name
    return replace(
        result,
        domain=replace(result.domain, name=name),
        decoded=build_operand(
            build_expr(decoded), context, replace(build_domain(decoded), name=name)
        ),
    )
