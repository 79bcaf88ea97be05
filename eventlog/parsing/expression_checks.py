"""Find the comparisons in a Polars expression that would silently match the wrong rows.

The expression is inspected through `Expr.meta` and is never rewritten. An operator is identified
by rebuilding it from the node's inputs and testing the two for equality.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import polars as pl

from eventlog.errors import DeclarationError
from eventlog.parsing import change_values
from eventlog.parsing.coercion import NUMBER_LITERAL, require_comparable
from eventlog.parsing.comparisons import (
    OPERATORS,
    compare_parsed_text,
    is_value_list,
    normalize_comparison,
    validate_value,
)
from eventlog.parsing.expressions import map_elementwise
from eventlog.parsing.operands import (
    INITIAL_PREFIX,
    Context,
    Domain,
    Operand,
    build_literal,
    merge_domains,
)

BINARY_COMPARISONS: list[tuple[str, Callable[[pl.Expr, pl.Expr], pl.Expr]]] = [
    *OPERATORS.items(),
    ("=", pl.Expr.ne),
    ("=", pl.Expr.eq_missing),
    ("=", pl.Expr.ne_missing),
]
RANGE_SYMBOLS: dict[Literal["both", "left", "right", "none"], tuple[str, str]] = {
    "both": (">=", "<="),
    "left": (">=", "<"),
    "right": (">", "<="),
    "none": (">", "<"),
}
TEXT_MAPPINGS: list[tuple[Callable[[pl.Expr], pl.Expr], Callable[[str], str]]] = [
    (lambda text: text.str.to_lowercase(), str.lower),
    (lambda text: text.str.to_uppercase(), str.upper),
    (lambda text: text.str.strip_chars(), str.strip),
]
MAX_LITERAL_BYTES = 200_000
"""A larger list holds ids that a query returned, not values that a user typed."""

Conjunct = tuple[tuple[pl.Expr, ...], int]
"""The operands of an AND, and the index of one of them."""


class Comparison(NamedTuple):
    """One comparison in an expression."""

    symbol: str
    left: Operand
    right: Operand
    context: Context
    conjuncts: tuple[Conjunct, ...]
    """The operands of AND that contain it."""


def validate_comparisons(expr: pl.Expr, context: Context) -> list[Comparison]:
    """Raise for a wrong comparison, and return those that only the data can prove wrong."""
    undecided = []
    for comparison in _find_comparisons(expr, context):
        symbol, left, right, context, _ = comparison
        _validate_comparison(symbol, left, right, context)
        is_text = left.is_text and right.is_text and not isinstance(left.dtype, pl.Enum)
        if is_text and _compare_by_value(comparison, context) is not None:
            undecided.append(comparison)
    return undecided


def add_data_checks(condition: pl.Expr, comparisons: Sequence[Comparison]) -> pl.Expr:
    """Return `condition`, made to raise on a row where text order and value order disagree."""
    undecided = {(id(parts), index) for each in comparisons for parts, index in each.conjuncts}
    checks = []
    for comparison in comparisons:
        symbol, left, right, context, conjuncts = comparison
        if not all(s.expr.meta.is_row_separable(schema=context.schema) for s in (left, right)):
            raise build_text_comparison_error(comparison)
        guards = [
            part
            for parts, _ in conjuncts
            for index, part in enumerate(parts)
            if (id(parts), index) not in undecided
        ]
        by_value = _compare_by_value(comparison, context.restrict_rows(guards))
        mismatches = pl.when(OPERATORS[symbol](left.text, right.text) != by_value).then(left.text)
        check = partial(_raise_for_mismatch, str(build_text_comparison_error(comparison)))
        checks.append(map_elementwise(mismatches, check, pl.Boolean))
    return pl.when(checks).then(condition) if checks else condition


def build_text_comparison_error(comparison: Comparison) -> DeclarationError:
    """Return the error for a comparison of numbers or dates as text."""
    symbol, left, right, *_ = comparison
    return DeclarationError(
        f"Polars compares {left.label} with {right.label} as text, not as numbers or dates. "
        f'Convert the text with cast() or str.to_date(), or use SQL: "{left.label} {symbol} '
        f'{right.label}". To compare as text, add .cast(pl.String).'
    )


def _raise_for_mismatch(message: str, mismatches: pl.Series) -> pl.Series:
    if len(values := mismatches.drop_nulls()):
        raise DeclarationError(f"The value {values[0]!r:.60} gives a wrong result. {message}")
    return mismatches.is_null()


def _compare_by_value(comparison: Comparison, context: Context) -> pl.Expr | None:
    symbol, left, right, *_ = comparison
    return compare_parsed_text(symbol, left, right, context, is_strict=False)


def _validate_comparison(symbol: str, left: Operand, right: Operand, context: Context) -> None:
    require_comparable(left, right)
    zones = [side.dtype.time_zone for side in (left, right) if isinstance(side.dtype, pl.Datetime)]
    if len(set(zones)) == 2:
        raise DeclarationError(
            f"{left.label} has the time zone {zones[0]}, but {right.label} has {zones[1]}. Give "
            "both the same, as in datetime(2025, 1, 31, tzinfo=UTC), or use SQL."
        )
    if not (left.is_text and right.is_text):
        return
    value = right.literal if isinstance(right.literal, str) else None
    if value is not None and (symbol == "=" or isinstance(left.dtype, pl.Enum)):
        validate_value(left, value, context)
    if problem := _find_text_problem(symbol, left, right, context):
        raise DeclarationError(
            f'{problem} Use SQL, as in "{left.label} {symbol} {right.label}". To compare the '
            "stored text, add .cast(pl.String)."
        )


def _find_text_problem(symbol: str, left: Operand, right: Operand, context: Context) -> str | None:
    """Return why Polars' comparison of two text operands is wrong, or None."""
    if left.decoded is not None and _needs_decoding(symbol, left.decoded, right, context):
        return f"{left.label} holds ids, which Polars does not compare by their names."
    compares_lists = right.domain.is_multi_valued or is_value_list(right.literal, left.domain)
    if left.domain.is_multi_valued and not (symbol == "=" and compares_lists):
        return f"{left.label} can hold several values, and Polars compares them as one text."
    if symbol != "=":
        for side in (left, right):
            if _is_ordered_differently(side):
                return f"{side.label} has its own order, and Polars compares it alphabetically."
    return None


def _needs_decoding(symbol: str, decoded: Operand, other: Operand, context: Context) -> bool:
    domains = [
        domain
        for domain in change_values.get_field_domains(context).values()
        if symbol != "=" or domain.is_multi_valued or _has_distinct_ids(domain)
    ]
    if isinstance(value := other.literal, str):
        if symbol == "=" or not NUMBER_LITERAL.fullmatch(value):
            change_values.validate_change_value(decoded, value, context)
        is_name = value in decoded.domain.values and not change_values.is_id(value, context)
        return is_name and bool(domains)
    if other.decoded is not None:
        return symbol != "=" and any(domain.order for domain in domains)
    if change_values.holds_names(other, context):
        change_values.require_lookups(decoded, context)
    return bool(other.domain.values or other.domain.order) and bool(domains)


def _has_distinct_ids(domain: Domain) -> bool:
    return any(key != name for key, name in domain.names_by_id.items())


def _is_ordered_differently(operand: Operand) -> bool:
    """Return whether Polars would order the values of `operand` otherwise than the log does."""
    order = [*operand.domain.order]
    if isinstance(operand.dtype, pl.Enum):
        return bool(order) and order != [v for v in operand.dtype.categories if v in order]
    return order != sorted(order)


def _find_comparisons(expr: pl.Expr, context: Context) -> Iterator[Comparison]:
    # A stack, since a generated expression can be deeper than Python's recursion limit.
    stack: list[tuple[pl.Expr, Context, tuple[Conjunct, ...]]] = [(expr, context, ())]
    columns = {name.removeprefix(INITIAL_PREFIX) for name in expr.meta.root_names()}
    reads_ordered_column = not columns.isdisjoint(context.metadata.orders)
    while stack:
        node, context, conjuncts = stack.pop()
        if not (inputs := _get_inputs(node)):
            continue
        if _is_conjunction(node, inputs):
            parts = tuple(_flatten_conjunction(inputs))
            for part in parts if change_values.CHANGED_ATTR in columns else ():
                context = context.restrict_changed_attrs(_find_changed_attrs(part))
            stack += [(p, context, (*conjuncts, (parts, i))) for i, p in enumerate(parts)]
            continue
        if not _is_disjunction_or_negation(node, inputs):
            for symbol, left, right in _build_comparisons(node, inputs, context):
                yield Comparison(*normalize_comparison(symbol, left, right), context, conjuncts)
            if reads_ordered_column:
                _validate_extremum(node, inputs, context)
            # An input may be an aggregate, which also reads the rows that an AND rejects.
            context, conjuncts = context.without_restrictions(), ()
        stack += [(part, context, conjuncts) for part in inputs]


def _build_comparisons(
    node: pl.Expr, inputs: Sequence[pl.Expr], context: Context
) -> Iterator[tuple[str, Operand, Operand]]:
    """Yield the comparisons that `node` itself makes. `is_in` makes one per text literal."""
    for symbol, other in _match_comparison(node, inputs):
        left = _build_operand(inputs[0], context)
        if symbol != "in":
            yield symbol, left, _build_operand(other, context)
        elif left.is_text:
            yield from (("=", left, build_literal(text)) for text in _read_text_literals(other))


def _get_inputs(node: pl.Expr) -> list[pl.Expr]:
    """Return the inputs of a node, from left to right."""
    return node.meta.pop()[::-1]


def _is_conjunction(node: pl.Expr, inputs: Sequence[pl.Expr]) -> bool:
    if len(inputs) == 2 and node.meta.eq(inputs[0] & inputs[1]):
        return True
    return len(inputs) > 2 and node.meta.eq(pl.all_horizontal(inputs))


def _is_disjunction_or_negation(node: pl.Expr, inputs: Sequence[pl.Expr]) -> bool:
    if len(inputs) == 1:
        return node.meta.eq(~inputs[0])
    return len(inputs) == 2 and node.meta.eq(inputs[0] | inputs[1])


def _flatten_conjunction(inputs: Sequence[pl.Expr]) -> Iterator[pl.Expr]:
    stack = [*inputs]
    while stack:
        node = stack.pop()
        if _is_conjunction(node, node_inputs := _get_inputs(node)):
            stack += node_inputs
        else:
            yield node


def _match_comparison(node: pl.Expr, inputs: Sequence[pl.Expr]) -> list[tuple[str, pl.Expr]]:
    """Return the operator and the right operand of each comparison that `node` makes."""
    if len(inputs) == 2:
        left, right = inputs
        for symbol, build in BINARY_COMPARISONS:
            if node.meta.eq(build(left, right)):
                return [(symbol, right)]
        if any(node.meta.eq(left.is_in(right, nulls_equal=flag)) for flag in (False, True)):
            return [("in", right)]
    if len(inputs) == 3:
        for closed, symbols in RANGE_SYMBOLS.items():
            if node.meta.eq(inputs[0].is_between(inputs[1], inputs[2], closed)):
                return [*zip(symbols, inputs[1:], strict=True)]
    return []


def _find_changed_attrs(node: pl.Expr) -> list[str] | None:
    """Return the values that `node` requires of `changed_attr`, or None if it has no such list."""
    column, inputs = pl.col(change_values.CHANGED_ATTR), _get_inputs(node)
    if len(inputs) != 2 or not inputs[0].meta.eq(column):
        return None
    if node.meta.eq(column == inputs[1]) or node.meta.eq(column.is_in(inputs[1])):
        return _read_text_literals(inputs[1]) or None
    return None


def _validate_extremum(node: pl.Expr, inputs: Sequence[pl.Expr], context: Context) -> None:
    extrema = [
        pl.max_horizontal(inputs),
        pl.min_horizontal(inputs),
        inputs[0].max(),
        inputs[0].min(),
    ]
    if not any(map(node.meta.eq, extrema)):
        return
    for operand in (_build_operand(part, context) for part in inputs):
        if _is_ordered_differently(operand):
            raise DeclarationError(
                f"{operand.label} has its own order, and Polars' min and max are alphabetical. "
                f"Add .cast(pl.Enum({[*operand.domain.order]!r:.200}))."
            )


def _build_operand(expr: pl.Expr, context: Context) -> Operand:
    expr = expr.meta.undo_aliases()
    if expr.meta.is_column():
        return change_values.resolve_column(expr.meta.output_name(), context)
    if isinstance(value := _read_scalar(expr), str | int | float):
        return build_literal(value)
    inputs = _get_inputs(expr)
    if len(inputs) == 1 and expr.meta.eq(inputs[0].cast(pl.String)):
        return Operand(expr, pl.String(), "the cast", domain=Domain(is_plain_text=True))
    try:
        dtype = context.resolve_dtype(expr)
    except (pl.exceptions.PolarsError, ValueError):
        # An expression over list elements or several columns has no type by itself.
        dtype = pl.Null()
    operand = Operand(expr, dtype, f"{expr!s:.80}")
    return _inherit_domain(operand, inputs, context) if operand.is_text and inputs else operand


def _inherit_domain(operand: Operand, inputs: Sequence[pl.Expr], context: Context) -> Operand:
    """Return `operand` with the domain that it has from its inputs."""
    expr = operand.expr
    if expr.meta.eq(inputs[0].fill_null(inputs[-1])) or expr.meta.eq(pl.coalesce(inputs)):
        branches = [_build_operand(part, context) for part in inputs]
        return replace(operand, domain=merge_domains(branches), decoded=branches[0].decoded)
    for build, function in TEXT_MAPPINGS:
        if expr.meta.eq(build(inputs[0])):
            source = _build_operand(inputs[0], context)
            decoded = source.decoded and source.decoded.map_values(expr, function)
            return replace(source.map_values(expr, function), label=operand.label, decoded=decoded)
    return operand


def _serialize_literal(expr: pl.Expr) -> dict[str, object]:
    """Return the type and value of a literal. Selecting it would run a query."""
    if not expr.meta.is_literal() or len(expr.meta.serialize()) > MAX_LITERAL_BYTES:
        return {}
    literal = json.loads(expr.meta.serialize(format="json")).get("Literal", {})
    value: dict[str, object] = literal.get("Scalar") or literal.get("Dyn") or literal
    return value


def _read_scalar(expr: pl.Expr) -> object:
    literal = _serialize_literal(expr)
    return next((literal[key] for key in ("String", "Int", "Float") if key in literal), None)


def _read_text_literals(expr: pl.Expr) -> list[str]:
    """Return the text values of a literal, a literal list or a literal Series."""
    literal = _serialize_literal(expr)
    if isinstance(text := literal.get("String"), str):
        return [text]
    if not isinstance(arrow_bytes := literal.get("List") or literal.get("Series"), list):
        return []
    values = pl.read_ipc_stream(bytes(arrow_bytes)).to_series()
    if values.dtype not in (pl.String, pl.List(pl.String)):
        return []
    lists = [values.to_list()] if values.dtype == pl.String else values.to_list()
    return [value for items in lists for value in items or () if value is not None]
