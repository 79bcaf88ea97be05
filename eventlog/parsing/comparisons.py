"""Compare two typed operands. Every SQL comparison operator reduces to `compare`."""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from eventlog.errors import DeclarationError, format_unknown
from eventlog.parsing import change_values
from eventlog.parsing.coercion import (
    NUMBER_LITERAL,
    coerce_operands,
    has_words,
    parse_literal,
    parse_number,
    parse_operand,
    to_rank,
)
from eventlog.parsing.operands import VALUE_SEPARATOR, Context, Domain, Operand, build_literal
from eventlog.parsing.text_values import FORMATS, ValueType

OPERATORS: dict[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
MIRRORED = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
PARTIAL_DATE = re.compile(r"(19|20)\d\d(-?(0[1-9]|1[0-2]))?")
UNAMBIGUOUS_DATE = re.compile(r"\d{4}[-/.]|\d\d?\.\d\d?\.")
MAX_EXACT_DIGITS = 15
"""A Float64 holds every integer of this many digits."""


def compare(symbol: str, left: Operand, right: Operand, context: Context) -> pl.Expr:
    """Return `left <symbol> right`, for a symbol in `OPERATORS`."""
    symbol, left, right = normalize_comparison(symbol, left, right)
    if pl.Null in (left.dtype, right.dtype):
        # The result is always null, and still names the columns that the condition reads.
        return pl.when(left.expr.is_null() & right.expr.is_null()).then(pl.lit(None, pl.Boolean))
    if right.literal is not None and left.domain.has_names:
        right = build_literal(str(right.literal))
    if left.decoded is not None and right.is_text:
        return _compare_change_value(symbol, left, left.decoded, right, context)
    if left.is_text and right.is_text:
        return _compare_text(symbol, left, right, context)
    if left.is_text and left.literal is None and right.literal is not None:
        return _fill_unparsed(_compare_with_number(symbol, left, right, context), left, right)
    coerced_left, coerced_right = coerce_operands(left, right, context)
    result = OPERATORS[symbol](coerced_left.expr, coerced_right.expr)
    is_parsed = any(side.is_text and side.literal is None for side in (left, right))
    return _fill_unparsed(result, left, right) if is_parsed else result


def normalize_comparison(
    symbol: str, left: Operand, right: Operand
) -> tuple[str, Operand, Operand]:
    """Put a change value or a multi-valued operand on the left, and a literal on the right."""

    def get_priority(side: Operand) -> tuple[bool, ...]:
        return side.literal is None, side.decoded is not None, side.domain.is_multi_valued

    if get_priority(right) > get_priority(left):
        return MIRRORED[symbol], right, left
    return symbol, left, right


def compare_membership(left: Operand, items: Sequence[Operand], context: Context) -> pl.Expr:
    """Return `left IN (items)`."""
    literals = [item.literal for item in items]
    are_short_integers = all(
        isinstance(value, int) and abs(value) < 10**MAX_EXACT_DIGITS for value in literals
    )
    if left.is_text and left.literal is None and not left.domain.has_names and are_short_integers:
        numbers = parse_operand(left, "number", context, is_strict=False).expr
        return _fill_unparsed(numbers.is_in(pl.Series(literals, dtype=pl.Float64).implode()), left)
    tests = [compare("=", left, item, context) for item in items]
    # One hash look-up replaces the equalities if none of them needed a conversion.
    is_plain = all(
        test.meta.eq(left.expr == item.expr) for test, item in zip(tests, items, strict=True)
    )
    if is_plain and left.is_text and all(isinstance(value, str) for value in literals):
        return left.expr.is_in(literals)
    if is_plain and left.dtype.is_integer() and are_short_integers:
        return left.expr.is_in(literals)
    return pl.any_horizontal(tests)


def match_pattern(operand: Operand, predicate: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
    """Return whether the text, its decoded form or one of its multiple values matches."""
    result = predicate(operand.text)
    if operand.domain.is_multi_valued:
        matches = operand.text.str.split(VALUE_SEPARATOR).list.eval(predicate(pl.element()))
        result |= matches.list.any()
    return result if operand.decoded is None else result | match_pattern(operand.decoded, predicate)


def validate_value(operand: Operand, value: str, context: Context) -> None:
    """Raise if `operand` is known never to equal `value`."""
    domain = operand.domain
    if domain.name == change_values.CHANGED_ATTR:
        change_values.validate_changed_attr(value, context)
    known = {*domain.values, *domain.defaults}
    parts = value.split(VALUE_SEPARATOR) if domain.is_multi_valued else [value]
    if not domain.values or value in known:
        return
    for part in parts:
        if part in known:
            continue
        if part in domain.names_by_id:
            raise DeclarationError(
                f"{domain.name} holds names, and {part} is the id of "
                f"{domain.names_by_id[part]!r}. Use the name."
            )
        # An id that the look-up lacks appears as its decimal text.
        if not (domain.names_by_id and (part.isdecimal() or not part)):
            raise DeclarationError(format_unknown(domain.name, part, domain.values))


def is_value_list(value: object, domain: Domain) -> bool:
    """Return whether a literal lists several values of a multi-valued attribute."""
    if not isinstance(value, str) or VALUE_SEPARATOR not in value:
        return False
    parts = value.split(VALUE_SEPARATOR)
    return value not in domain.values or all(part in domain.values for part in parts)


def _compare_text(symbol: str, left: Operand, right: Operand, context: Context) -> pl.Expr:
    if symbol == "=" and isinstance(right.literal, str):
        validate_value(left, right.literal, context)
    _require_single_value(symbol, left)
    if left.domain.is_multi_valued and not right.domain.is_multi_valued:
        if is_value_list(right.literal, left.domain):
            return left.text == right.text
        delimited_left, delimited_right = (
            VALUE_SEPARATOR + side.text + VALUE_SEPARATOR for side in (left, right)
        )
        return delimited_left.str.contains(delimited_right, literal=True)
    if symbol != "=" and (left.domain.order or right.domain.order):
        return _compare_ranks(symbol, left, right)
    is_literal_equality = symbol == "=" and right.literal is not None
    as_text = OPERATORS[symbol](left.expr if is_literal_equality else left.text, right.text)
    by_value = compare_parsed_text(symbol, left, right, context, is_strict=symbol != "=")
    if by_value is None:
        return as_text
    if symbol == "=" or right.literal is None or _is_month(right.literal):
        return pl.coalesce(by_value, as_text)
    return _fill_unparsed(by_value, left)


def _require_single_value(symbol: str, operand: Operand) -> None:
    if symbol != "=" and operand.domain.is_multi_valued:
        raise DeclarationError(
            f"{operand.label} can hold several values, which have no order. Use =, IN or LIKE."
        )


def _is_month(literal: object) -> bool:
    return "-" in str(literal) and PARTIAL_DATE.fullmatch(str(literal)) is not None


def _compare_ranks(symbol: str, left: Operand, right: Operand) -> pl.Expr:
    domain = left.domain if left.domain.order else right.domain
    if right.domain.order not in ((), domain.order):
        raise DeclarationError(
            f"{left.label} and {right.label} have different orders, so {symbol} cannot compare "
            "them. Compare each with one of its own values."
        )
    left_rank, right_rank = (to_rank(side, domain.order, domain.name) for side in (left, right))
    return OPERATORS[symbol](left_rank.expr, right_rank.expr)


def compare_parsed_text(
    symbol: str, left: Operand, right: Operand, context: Context, *, is_strict: bool
) -> pl.Expr | None:
    """Compare two text operands as numbers, dates or times. It is null where they are none.

    Returns None if the operands can only be compared as text.
    """
    if any(side.domain.is_plain_text or has_words(side.domain) for side in (left, right)):
        return None
    if right.literal is None:
        return None if symbol == "=" else _compare_parsed_columns(symbol, left, right, context)
    text, function = str(right.literal), OPERATORS[symbol]
    if not any(map(str.isdecimal, text)):
        return None
    if re.search(FORMATS["date"].pattern, text) and not text.isdecimal():
        if symbol == "=" and not UNAMBIGUOUS_DATE.match(text):
            return None
        dates = parse_operand(left, "date", context, is_strict=is_strict)
        instant = parse_literal(right, dates, context)
        return function(dates.expr, instant.expr)
    if re.search(FORMATS["time"].pattern, text) and ":" in text:
        times = parse_operand(left, "time", context, is_strict=is_strict)
        return function(times.expr, parse_literal(right, times, context).expr)
    if symbol == "=":
        # '00010' and '10' are different ids.
        return None
    results = []
    if PARTIAL_DATE.fullmatch(text) or re.search(FORMATS["date"].pattern, text):
        results.append(_compare_date_prefix(symbol, left, text.replace("-", ""), context))
        is_date = left.text.str.contains(FORMATS["date"].pattern)
        left = replace(left, expr=pl.when(~is_date).then(left.text), dtype=pl.String())
    if NUMBER_LITERAL.fullmatch(text):
        results.append(_compare_with_number(symbol, left, right, context, is_strict=is_strict))
    return pl.coalesce(results) if results else None


def _compare_date_prefix(symbol: str, left: Operand, digits: str, context: Context) -> pl.Expr:
    """Compare dates with a literal such as '2024' or '202411', as their digits would sort."""
    dates = parse_operand(left, "date", context, is_strict=False).expr
    text = dates.dt.convert_time_zone(context.metadata.time_zone).dt.strftime("%Y%m%d%H%M%S")
    return OPERATORS[symbol](text.str.head(max(len(digits), 8)), pl.lit(digits))


def _compare_with_number(
    symbol: str, left: Operand, right: Operand, context: Context, *, is_strict: bool = True
) -> pl.Expr:
    text = str(right.literal)
    if text.isdecimal() and len(text) > MAX_EXACT_DIGITS:
        # A long key, such as SAP's TABKEY, would lose digits as a Float64.
        width = max(len(text), 100)
        return OPERATORS[symbol](left.text.str.zfill(width), pl.lit(text.zfill(width)))
    numbers = parse_operand(left, "number", context, is_strict=is_strict and symbol != "=")
    number = parse_number(text) if right.is_text else right
    return OPERATORS[symbol](numbers.expr, number.expr)


def _compare_parsed_columns(
    symbol: str, left: Operand, right: Operand, context: Context
) -> pl.Expr:
    results = []
    value_types: list[ValueType] = ["date", "number", "time"]
    for value_type in value_types:
        pattern = FORMATS[value_type].pattern
        have_type = left.text.str.contains(pattern) & right.text.str.contains(pattern)
        typed_context = context.restrict_rows([have_type.fill_null(False)])
        values = [
            parse_operand(side, value_type, typed_context, is_strict=False).expr
            for side in (left, right)
        ]
        if value_type == "number":
            # Longer keys would lose digits, so they remain text.
            values[0] = pl.when(values[0].abs() < 10**MAX_EXACT_DIGITS).then(values[0])
        results.append(OPERATORS[symbol](*values))
    return pl.coalesce(results)


def _fill_unparsed(result: pl.Expr, *operands: Operand) -> pl.Expr:
    """Make a comparison false where a text value is of another type. Null values stay null."""
    has_values = pl.all_horizontal(operand.expr.is_not_null() for operand in operands)
    return pl.when(has_values).then(result.fill_null(False))


def _compare_change_value(
    symbol: str, left: Operand, decoded: Operand, right: Operand, context: Context
) -> pl.Expr:
    """Compare `changed_from` or `changed_to`, which match both by id and by name."""
    stored, other = replace(left, decoded=None), replace(right, decoded=None)
    if isinstance(right.literal, str):
        if symbol == "=" or not NUMBER_LITERAL.fullmatch(right.literal):
            change_values.validate_change_value(decoded, right.literal, context)
        if change_values.is_id(right.literal, context):
            return _compare_text(symbol, stored, other, context)
    elif change_values.holds_names(right, context):
        change_values.require_lookups(decoded, context)
    if symbol != "=":
        return _order_change_value(symbol, left, decoded, right, context)
    result = _compare_text(symbol, stored, other, context)
    is_name = right.literal is None or right.literal in decoded.domain.values
    if right.decoded is None and (is_name or not decoded.domain.values):
        names = replace(decoded, domain=replace(decoded.domain, values=()))
        result |= _compare_text(symbol, names, other, context)
    return result


def _order_change_value(
    symbol: str, left: Operand, decoded: Operand, right: Operand, context: Context
) -> pl.Expr:
    """Compare by rank on the changes of an ordered attribute, and by value on the others."""
    other = right.decoded or right
    domains = {
        field: domain
        for field, domain in change_values.get_field_domains(context).items()
        if domain.order
        and (right.literal is None or right.literal in domain.order)
        and right.domain.order in ((), domain.order)
    }
    if domains and (right.literal is not None or right.domain.order):
        result = pl.when(left.expr.is_not_null()).then(False).otherwise(None)
    elif right.literal in decoded.domain.values and not NUMBER_LITERAL.fullmatch(
        str(right.literal)
    ):
        raise DeclarationError(
            f"{right.label} is a value of an attribute that has no order. Use = or IN."
        )
    else:
        stored, stored_other = replace(left, decoded=None), replace(right, decoded=None)
        result = _compare_text(symbol, stored, stored_other, context)
    for field, domain in domains.items():
        if not domain.values:
            change_values.require_lookups(decoded, context.restrict_changed_attrs([field]))
        by_rank = _compare_ranks(symbol, replace(decoded, domain=domain), other)
        result = (
            pl.when(pl.col(change_values.CHANGED_ATTR) == field).then(by_rank).otherwise(result)
        )
    return result
