"""Type-check a parsed SQL condition, and translate it to a Polars expression."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl
from sqlglot import ErrorLevel, exp

from eventlog.errors import DeclarationError
from eventlog.parsing import sql_operations
from eventlog.parsing.change_values import CHANGED_ATTR, require_lookups, resolve_column
from eventlog.parsing.coercion import parse_number
from eventlog.parsing.comparisons import compare, compare_membership, match_pattern
from eventlog.parsing.operands import TEXT_TYPES, Context, Operand, build_literal
from eventlog.parsing.sql import DIALECT, flatten_chain
from eventlog.parsing.sql_functions import (
    CONVERSION_FUNCTIONS,
    PATTERN_FUNCTIONS,
    SCALAR_FUNCTIONS,
    TEXT_FUNCTIONS,
    apply_template,
    format_placeholder,
)
from eventlog.parsing.sql_operations import Argument

COMPARISON_SYMBOLS: dict[type[exp.Expr], str] = {
    **{exp.EQ: "=", exp.LT: "<", exp.LTE: "<="},
    **{exp.GT: ">", exp.GTE: ">="},
}
ARITHMETIC_SYMBOLS: dict[type[exp.Expr], str] = {
    **{exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.IntDiv: "//", exp.Mod: "%"},
    **{exp.BitwiseAnd: "&", exp.BitwiseOr: "|"},
}
CALL_NODES = (exp.Anonymous, exp.Window, exp.Filter, exp.Bracket, exp.Array)
CLAUSE_NODES = (exp.Order, exp.Ordered, exp.Where, exp.Distinct)
INLINE_NODES = (
    exp.Literal,
    exp.Interval,
    exp.Star,
    exp.Null,
    exp.Boolean,
    exp.Var,
    exp.Lambda,
    exp.WindowSpec,
)
"""They stay in a template as SQL text, because Polars needs some arguments to be literals."""
SELECTOR_NODES = (
    *(exp.EQ, exp.NEQ, exp.In, exp.Like, exp.ILike, exp.Is, exp.Connector, exp.Not, exp.Paren),
    *(exp.Column, exp.Identifier, exp.Null, exp.Boolean),
)
MAX_EXPANDED_BYTES = 30_000_000
"""BETWEEN, IN and many functions repeat an operand, so nesting them grows exponentially."""


def list_columns(tree: exp.Expr) -> list[str]:
    """Return the names of the columns that `tree` reads."""
    return [column.parts[0].name for column in tree.find_all(exp.Column, bfs=False)]


def compile_tree(tree: exp.Expr, context: Context) -> pl.Expr:
    """Return the expression of a tree from `parse_sql`, whose columns must all exist."""
    expr = _Compiler().compile(tree, context).expr
    if tree.find(exp.Anonymous, exp.Cast, exp.DPipe):
        # Polars checks the argument types of many functions only when it runs them.
        context.build_empty_frame(expr).select(expr).collect(engine="in-memory")
    return expr


class _Compiler:
    """Compiles the nodes of one tree, and limits the total size of their expressions."""

    def __init__(self) -> None:
        self.expanded_bytes = 0

    def compile(self, node: exp.Expr, context: Context, repeat_count: int = 1) -> Operand:
        """Return the operand of `node`, which the caller will use `repeat_count` times."""
        operand = self._compile_node(node.unnest(), context)
        for form in filter(None, (operand, operand.decoded)):
            self.expanded_bytes += len(form.expr.meta.serialize()) * repeat_count
        if self.expanded_bytes > MAX_EXPANDED_BYTES:
            raise DeclarationError(
                "It expands beyond the size limit. Compute a part of it as a column first."
            )
        return operand

    def _compile_node(self, node: exp.Expr, context: Context) -> Operand:
        match node:
            case exp.Literal():
                return build_literal(node.name) if node.is_string else parse_number(node.name)
            case exp.Boolean():
                return Operand(pl.lit(node.this), pl.Boolean(), str(node.this).upper())
            case exp.Null():
                return Operand(pl.lit(None), pl.Null(), "NULL")
            case exp.Column() if len(node.parts) == 1:
                return resolve_column(node.name, context)
        label = _format_label(node)
        if (predicate := self._compile_predicate(node, context)) is not None:
            return Operand(predicate, pl.Boolean(), label)
        operand = self._compile_value(node, context)
        return replace(operand, label=label)

    def _compile_predicate(self, node: exp.Expr, context: Context) -> pl.Expr | None:
        """Return the expression of a Boolean operator, or None for any other node."""
        match node:
            case exp.And():
                return self._compile_conjunction(node, context)
            case exp.Or():
                parts = flatten_chain(node)
                return pl.any_horizontal([self._compile_boolean(part, context) for part in parts])
            case exp.Not():
                return ~self._compile_boolean(node.this, context)
            case exp.Is(expression=exp.Null()):
                return self.compile(node.this, context).expr.is_null()
            case exp.Is(expression=exp.Boolean(this=value)):
                return self._compile_boolean(node.this, context).eq_missing(value)
            case exp.Binary(expression=exp.Any(this=values)) if type(node) in COMPARISON_SYMBOLS:
                symbol = COMPARISON_SYMBOLS[type(node)]
                return self._compile_any(symbol, node.this, values.unnest(), context)
            case exp.In() if node.expressions:
                value = self.compile(node.this, context, repeat_count=len(node.expressions))
                items = [self.compile(item, context) for item in node.expressions]
                return compare_membership(value, items, context)
            case exp.Between() if not node.args.get("symmetric"):
                value = self.compile(node.this, context, repeat_count=2)
                low, high = (self.compile(node.args[key], context) for key in ("low", "high"))
                return compare(">=", value, low, context) & compare("<=", value, high, context)
            case exp.Like() | exp.ILike():
                result = self._compile_like(node, context)
                return ~result if node.args.get("negate") else result
            case exp.NEQ():
                return ~compare("=", *self._compile_sides(node, context), context)
            case exp.NullSafeEQ() | exp.NullSafeNEQ():
                left, right = self._compile_sides(node, context)
                are_null = left.expr.is_null() & right.expr.is_null()
                is_equal = compare("=", left, right, context).fill_null(are_null)
                return is_equal if isinstance(node, exp.NullSafeEQ) else ~is_equal
            case _ if type(node) in COMPARISON_SYMBOLS:
                symbol = COMPARISON_SYMBOLS[type(node)]
                return compare(symbol, *self._compile_sides(node, context), context)
        return None

    def _compile_value(self, node: exp.Expr, context: Context) -> Operand:
        match node:
            case exp.Case():
                return self._compile_case(node, context)
            case exp.Cast():
                type_sql = "TIMESTAMP" if node.to.is_type("timestampntz") else node.to.sql()
                operand, is_strict = self.compile(node.this, context), type(node) is exp.Cast
                return sql_operations.cast(operand, type_sql, context, is_strict=is_strict)
            case exp.Neg():
                return sql_operations.negate(self.compile(node.this, context), context)
            case exp.DPipe():
                return sql_operations.concatenate(self._compile_sides(node, context), context)
            case exp.Interval():
                return sql_operations.build_operand(pl.sql_expr(_format_inline(node)), context)
            case exp.Column() | exp.JSONExtract() | exp.JSONExtractScalar():
                return self._compile_struct_field(node, context)
            case _ if symbol := ARITHMETIC_SYMBOLS.get(type(node)):
                return self._compile_arithmetic(symbol, node, context)
            case _ if isinstance(node, CALL_NODES):
                return self._compile_call(node, context)
        raise DeclarationError(f"The SQL syntax {_format_label(node)!r} is not supported.")

    def _compile_sides(self, node: exp.Expr, context: Context) -> tuple[Operand, Operand]:
        return self.compile(node.this, context), self.compile(node.expression, context)

    def _compile_boolean(self, node: exp.Expr, context: Context) -> pl.Expr:
        operand = self.compile(node, context)
        if operand.dtype == pl.Boolean:
            return operand.expr
        if operand.dtype == pl.Null or operand.dtype.is_integer():
            return operand.expr.cast(pl.Boolean)
        raise DeclarationError(
            f"Expected a true-or-false condition, but {operand.label} is of type {operand.dtype}. "
            "Compare it with a value, or use IN for several values."
        )

    def _compile_conjunction(self, node: exp.Expr, context: Context) -> pl.Expr:
        """Compile `field = 'price' AND value > 100` so that it parses only the prices."""
        parts = [*flatten_chain(node)]
        for part in parts:
            context = context.restrict_changed_attrs(_find_changed_attrs(part))
        selectors = {
            index: self._compile_boolean(part, context)
            for index, part in enumerate(parts)
            if _is_selector(part, context)
        }
        context = context.restrict_rows([*selectors.values()])
        return pl.all_horizontal(
            selectors[index] if index in selectors else self._compile_boolean(part, context)
            for index, part in enumerate(parts)
        )

    def _compile_any(
        self, symbol: str, value: exp.Expr, values: exp.Expr, context: Context
    ) -> pl.Expr:
        if isinstance(values, exp.Array):
            left = self.compile(value, context, repeat_count=len(values.expressions))
            items = [self.compile(item, context) for item in values.expressions]
            return pl.any_horizontal(compare(symbol, left, item, context) for item in items)
        if symbol != "=":
            raise DeclarationError(f"{symbol} ANY needs an array literal, such as ARRAY[1, 2].")
        template = f"{format_placeholder(0)} = ANY({format_placeholder(1)})"
        return apply_template(template, [self.compile(n, context).expr for n in (value, values)])

    def _compile_like(self, node: exp.Expr, context: Context) -> pl.Expr:
        value, pattern = self._compile_sides(node, context)
        for operand in (value, pattern):
            sql_operations.require_text(operand, "LIKE")
        keyword = "ILIKE" if isinstance(node, exp.ILike) else "LIKE"
        if not isinstance(pattern.literal, str):
            template = f"{format_placeholder(0)} {keyword} {format_placeholder(1)}"
            return apply_template(template, [value.text, pattern.text])
        if keyword == "LIKE" and not {"%", "_"} & {*pattern.literal}:
            return compare("=", value, pattern, context)
        template = f"{format_placeholder(0)} {keyword} {_format_inline(node.expression.unnest())}"
        return _match_template(value, template, pattern.literal, context)

    def _compile_case(self, node: exp.Expr, context: Context) -> Operand:
        clauses = node.args["ifs"]
        if node.this is None:
            conditions = [self._compile_boolean(clause.this, context) for clause in clauses]
        else:
            value = self.compile(node.this, context, repeat_count=len(clauses))
            conditions = [
                compare("=", value, self.compile(clause.this, context), context)
                for clause in clauses
            ]
        results = [*(clause.args["true"] for clause in clauses), node.args.get("default")]
        branches = [self.compile(result or exp.Null(), context) for result in results]
        return sql_operations.select_branch(branches, partial(_build_case, conditions), context)

    def _compile_arithmetic(self, symbol: str, node: exp.Expr, context: Context) -> Operand:
        left = self.compile(node.this, context)
        if isinstance(interval := node.expression.unnest(), exp.Interval) and symbol in "+-":
            return sql_operations.add_interval(symbol, left, _format_inline(interval), context)
        return sql_operations.calculate(
            symbol, left, self.compile(node.expression, context), context
        )

    def _compile_struct_field(self, node: exp.Expr, context: Context) -> Operand:
        if isinstance(node, exp.Column):
            column, *names = (part.name for part in node.parts)
            expr = pl.col(column)
        else:
            expr = self.compile(node.this, context).expr
            names = [key.name for key in node.expression.find_all(exp.JSONPathKey)]
        for name in names:
            expr = expr.struct.field(name)
        is_text = isinstance(node, exp.JSONExtractScalar)
        return sql_operations.build_operand(expr.cast(pl.String) if is_text else expr, context)

    def _compile_call(self, node: exp.Expr, context: Context) -> Operand:
        if isinstance(node, exp.Anonymous) and (result := self._compile_typed_call(node, context)):
            return result
        call = node.copy()
        function = (
            call.find(exp.Anonymous) if not isinstance(node, exp.Bracket | exp.Array) else None
        )
        name = function.name if function else ""
        # An aggregate or a window also reads the rows that an enclosing AND rejects.
        is_scalar = call is function and name in SCALAR_FUNCTIONS
        argument_context = context if is_scalar else context.without_restrictions()
        arguments = []
        for index, child in enumerate(_find_arguments(call, function)):
            position = child.index if function and child.parent is function else None
            is_sort_key = isinstance(child.parent, exp.Ordered)
            operand = self.compile(child, argument_context)
            arguments.append(Argument(operand, position, is_sort_key))
            child.replace(exp.column(format_placeholder(index)))
        template = call.sql(DIALECT, copy=False, comments=False)
        if name in PATTERN_FUNCTIONS and [argument.position for argument in arguments] == [0]:
            sql_operations.require_text(arguments[0].operand, name)
            pattern = "".join(literal.name for literal in call.expressions[1:2])
            matches = _match_template(arguments[0].operand, template, pattern, context)
            return sql_operations.build_operand(matches, context)
        return sql_operations.call_function(name, template, arguments, argument_context)

    def _compile_typed_call(self, node: exp.Expr, context: Context) -> Operand | None:
        """Compile a function that compares, merges or converts values. Return None for others."""
        match node.name, node.expressions:
            case "IF", [condition, *results] if len(results) == 2:
                combine = partial(_build_case, [self._compile_boolean(condition, context)])
                branches = [self.compile(result, context) for result in results]
                return sql_operations.select_branch(branches, combine, context)
            case "COALESCE" | "IFNULL", [_, *_]:
                branches = [self.compile(argument, context) for argument in node.expressions]
                return sql_operations.select_branch(branches, pl.coalesce, context)
            case "NULLIF", [first, second]:
                value = self.compile(first, context, repeat_count=2)
                is_equal = compare("=", value, self.compile(second, context), context)
                branches = [self.compile(exp.Null(), context), value]
                combine = partial(_build_case, [is_equal])
                return sql_operations.select_branch(branches, combine, context)
            case "GREATEST" | "LEAST", [_, *_]:
                values = [self.compile(argument, context) for argument in node.expressions]
                return sql_operations.select_extremum(node.name, values, context)
            case name, [argument] if name in CONVERSION_FUNCTIONS:
                operand = self.compile(argument, context)
                return sql_operations.cast(operand, name, context, is_strict=True)
        return None


def _find_arguments(node: exp.Expr, function: exp.Expr | None) -> list[exp.Expr]:
    """Return the operands of a call and of its clauses, such as FILTER and OVER."""
    arguments = []
    for child in node.iter_expressions():
        is_call = child is function or (child is node.this and isinstance(child, exp.Filter))
        if is_call or isinstance(child, (*CLAUSE_NODES, exp.Array)):
            arguments += _find_arguments(child, function)
        elif not isinstance(child, INLINE_NODES) or (
            child.is_string and sql_operations.is_date_argument(node.name, child.name)
        ):
            arguments.append(child)
    return arguments


def _is_selector(node: exp.Expr, context: Context) -> bool:
    """Return whether `node` parses no numbers: it reads no text, or only matches it with text."""
    if not any(isinstance(context.schema[name], TEXT_TYPES) for name in list_columns(node)):
        return True
    return all(
        isinstance(part, SELECTOR_NODES)
        or part.is_string
        or (isinstance(part, exp.Anonymous) and part.name in TEXT_FUNCTIONS)
        or (isinstance(part, exp.Literal) and isinstance(part.parent, exp.Anonymous))
        for part in node.walk()
    )


def _find_changed_attrs(node: exp.Expr) -> list[str] | None:
    """Return the values that `node` requires of `changed_attr`, or None if it has no such list."""
    if isinstance(node, exp.Or):
        alternatives = [_find_changed_attrs(part) for part in flatten_chain(node)]
        if None in alternatives:
            return None
        return [value for values in alternatives for value in values or ()]
    if not isinstance(node, exp.EQ | exp.In):
        return None
    parts = [*node.iter_expressions()]
    others = [part for part in parts if not part.is_string]
    if len(others) == 1 and isinstance(others[0], exp.Column) and others[0].name == CHANGED_ATTR:
        return [part.name for part in parts if part.is_string]
    return None


def _match_template(value: Operand, template: str, pattern: str, context: Context) -> pl.Expr:
    if value.decoded is not None and any(map(str.isalpha, pattern)):
        require_lookups(value.decoded, context)
    return match_pattern(value, lambda text: apply_template(template, [text]))


def _build_case(conditions: Sequence[pl.Expr], results: Sequence[pl.Expr]) -> pl.Expr:
    chain: Any = pl
    for condition, result in zip(conditions, results[:-1], strict=True):
        chain = chain.when(condition).then(result)
    expr: pl.Expr = chain.otherwise(results[-1])
    return expr


def _format_inline(node: exp.Expr) -> str:
    """Return the SQL of a text literal or an interval."""
    text = "'" + node.name.replace("'", "''") + "'"
    return f"INTERVAL {text}" if isinstance(node, exp.Interval) else text


def _format_label(node: exp.Expr) -> str:
    """Return a short form of `node` for error messages."""
    if isinstance(node, exp.Connector):
        return f"the result of {node.key.upper()}"
    text = node.sql(comments=False, unsupported_level=ErrorLevel.IGNORE)
    text = re.sub(r'"(\w+)"', r"\1", text)
    return text if len(text) <= 80 else f"{text[:77]}..."
