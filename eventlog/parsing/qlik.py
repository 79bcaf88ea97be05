"""Translate a Qlik filter to a Polars expression with Qlik's semantics."""

from __future__ import annotations

import inspect
import operator
import re
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from eventlog.errors import DeclarationError, format_list
from eventlog.parsing.expressions import map_elementwise

if TYPE_CHECKING:
    from lark import Lark, UnexpectedInput

GRAMMAR = r"""
?disjunction: conjunction (_OR conjunction)*
?conjunction: predicate (_AND predicate)*
?predicate: _NOT predicate -> negation
     | concatenation
     | concatenation COMPARISON concatenation -> comparison
     | concatenation _LIKE concatenation -> like
?concatenation: sum ("&" sum)*
?sum: product | sum ADDITIVE product -> arithmetic
?product: atom | product MULTIPLICATIVE atom -> arithmetic
?atom: NUMBER -> number | STRING -> string | NAME -> name | QUOTED_NAME -> quoted_name
     | ADDITIVE atom -> unary
     | "(" disjunction ")"
     | NAME "(" (disjunction ("," disjunction)*)? ")" -> call
_OR.2: /or\b/i
_AND.2: /and\b/i
_NOT.2: /not\b/i
_LIKE.2: /like\b/i
COMPARISON: "<>" | "<=" | ">=" | "=" | "<" | ">"
ADDITIVE: "+" | "-"
MULTIPLICATIVE: "*" | "/"
NUMBER: /\d+\.?\d*|\.\d+/
STRING: /'([^']|'')*'/
NAME: /([^\W\d]|[%#@])[\w.%#@]*/
QUOTED_NAME: /\[[^\]]+\]|"[^"]+"|`[^`]+`/
COMMENT.3: /\/\/[^\n]*|\/\*(.|\n)*?\*\//
%ignore COMMENT
%ignore /\s+/
"""
OPERATORS: dict[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {
    **{"=": operator.eq, "<>": operator.ne, "<": operator.lt, "<=": operator.le},
    **{">": operator.gt, ">=": operator.ge},
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
}
SQL_HINT = "If it is SQL, move it to a column SqlFilter."
MAX_NUMBER = 1e14
"""Qlik keeps longer runs of digits, such as a TABKEY, as text."""
MAX_CHARACTERS, MAX_NESTING = 100_000, 40
MAX_EXPANDED_BYTES = 1_000_000
"""Operators repeat their operands, so nesting them makes an expression grow exponentially."""


class DualValue(NamedTuple):
    """A Qlik value, which has a text form and, if that text is numeric, a number form."""

    text: pl.Expr
    number: pl.Expr | None
    """None if the value is known not to be numeric."""
    boolean: pl.Expr | None = None
    """Set for the result of a predicate."""
    literal: str | None = None

    def to_number(self) -> pl.Expr:
        return pl.lit(None, pl.Float64) if self.number is None else self.number

    def to_boolean(self) -> pl.Expr:
        if self.boolean is not None:
            return self.boolean
        return (self.to_number() != 0).fill_null(self.text == "true")


def compile_qlik_filter(text: str) -> pl.Expr:
    """Return the Boolean expression of a Qlik `WHERE` clause.

    Raises:
        DeclarationError: If `text` has unsupported syntax, which the message names.

    >>> rows = pl.DataFrame({"NEW": ["105", "90", "150.00-"]})
    >>> rows.filter(compile_qlik_filter("[NEW] > 100")).item()
    '105'
    """
    from lark import UnexpectedInput

    if len(text) > MAX_CHARACTERS:
        raise DeclarationError(f"the filter is over the limit of {MAX_CHARACTERS:,} characters.")
    text = text.strip().removesuffix(";")
    try:
        tree = _build_parser().parse(text)
    except UnexpectedInput as error:
        problem = _describe_syntax_error(error, text)
        raise DeclarationError(
            f"cannot read the Qlik filter {text!r:.200}: {problem}. {SQL_HINT}"
        ) from None
    return _compile_node(tree, depth=0).to_boolean().fill_null(False)


@cache
def _build_parser() -> Lark:
    from lark import Lark

    return Lark(GRAMMAR, start="disjunction", parser="lalr")


def _describe_syntax_error(error: UnexpectedInput, text: str) -> str:
    is_at_end = getattr(getattr(error, "token", None), "type", "") == "$END"
    token = re.match(r"\w+|\$\(\w*\)?|\S{1,2}", text[error.pos_in_stream or 0 :])
    return "it ends too early" if is_at_end or not token else f"{token[0]!r} is not supported there"


def _compile_node(node: Any, depth: int) -> DualValue:
    if depth > MAX_NESTING:
        raise DeclarationError(f"the filter is nested deeper than the limit of {MAX_NESTING}.")
    operands = [
        child if isinstance(child, str) else _compile_node(child, depth + 1)
        for child in node.children
    ]
    if node.data not in ("disjunction", "conjunction", "negation"):
        for operand in operands:
            _require_within_size_limit(operand)
    return NODE_COMPILERS[node.data](*operands)


def _require_within_size_limit(operand: DualValue | str) -> None:
    if isinstance(operand, str) or operand.literal is not None:
        return
    if len(operand.text.meta.serialize()) > MAX_EXPANDED_BYTES:
        raise DeclarationError(
            "the filter expands beyond the size limit. Nest fewer functions and operators."
        )


def _parse_numbers(text: pl.Series) -> pl.Series:
    """Parse text as numbers, with null for any other text.

    SAP puts the sign last and always prints decimals, so the comma in `7,000` is a decimal mark.
    """
    digits = text.str.strip_chars().str.replace(r"^(.*\d)-$", "-$1")
    if digits.str.contains(",", literal=True).any():
        is_grouped = digits.str.contains(r"^[-+]?[1-9]\d{0,2},\d{3}((,\d{3})+(\.\d*)?|\.\d*)$")
        digits = digits.str.replace_all(",", "").zip_with(is_grouped, digits)
        has_decimal_comma = digits.str.contains(r"^[-+]?(\d+|\d{1,3}(\.\d{3})+),\d+$")
        with_point = digits.str.replace_all(r"\.", "").str.replace(",", ".")
        digits = with_point.zip_with(has_decimal_comma, digits)
    numbers = digits.cast(pl.Float64, strict=False)
    return numbers.set(~(numbers.abs() < MAX_NUMBER), None)


def _from_text(text: pl.Expr) -> DualValue:
    return DualValue(text, map_elementwise(text, _parse_numbers, pl.Float64))


def _from_number(number: pl.Expr) -> DualValue:
    number = number.cast(pl.Float64)
    return DualValue(number.cast(pl.String).str.strip_suffix(".0"), number)


def _from_boolean(boolean: pl.Expr) -> DualValue:
    """In Qlik, true is -1."""
    return _from_number(-boolean.cast(pl.Int8))._replace(boolean=boolean)


def _from_literal(text: str) -> DualValue:
    if variable := re.search(r"\$\(\w*\)?", text):
        raise DeclarationError(f"the variable {variable[0]!r} is not supported. Write its value.")
    number = _parse_numbers(pl.Series([text])).item() if re.search(r"\d", text) else None
    return DualValue(pl.lit(text), None if number is None else pl.lit(number), literal=text)


def _from_field(name: str) -> DualValue:
    return _from_text(pl.col(name).cast(pl.String))


def _match_date_format(value: DualValue, other: DualValue) -> DualValue:
    """Write a date or time literal in the format of `other`, such as 20240131 or 090500."""
    iso_text = re.sub(r"^(\d\d)\.(\d\d)\.(\d{4})$", r"\3-\2-\1", value.literal or "")
    if re.fullmatch(r"\d\d?/\d\d?/\d{4}", iso_text):
        raise DeclarationError(
            f"the date {iso_text!r} could be day-first or month-first. Write it as '2024-01-31'."
        )
    if other.literal or not re.fullmatch(r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d", iso_text):
        return value
    digits = re.sub(r"\D", "", iso_text)
    text = (
        pl.when(other.text.str.contains(rf"^\d{{{len(digits)}}}$"))
        .then(pl.lit(digits))
        .when(other.text.str.contains(r"^\d{4}-"))
        .then(pl.lit(iso_text))
        .otherwise(value.text)
    )
    return DualValue(text, None)


def _compare(left: DualValue, symbol: str, right: DualValue) -> DualValue:
    def compare_text(left_text: pl.Expr, right_text: pl.Expr) -> pl.Expr:
        # The cast tells `compile_condition` that comparing as text is intended.
        return OPERATORS[symbol](left_text.cast(pl.String), right_text)

    left, right = _match_date_format(left, right), _match_date_format(right, left)
    if "" in (left.literal, right.literal):
        # An empty cell is empty text in Qlik, and null in Polars.
        return _from_boolean(compare_text(left.text.fill_null(""), right.text.fill_null("")))
    result = compare_text(left.text, right.text)
    if left.number is not None and right.number is not None:
        result = pl.coalesce(OPERATORS[symbol](left.number, right.number), result)
    # With one null operand only <> is true, and with two no comparison is.
    null_result = left.text.is_null() != right.text.is_null() if symbol == "<>" else False
    return _from_boolean(result.fill_null(null_result))


def _match_wildcards(value: DualValue, pattern: DualValue) -> DualValue:
    if "%" in (pattern.literal or ""):
        raise DeclarationError(
            f"the pattern {pattern.literal!r} has %, but Qlik's wildcards are * and ?. {SQL_HINT}"
        )
    regex = pattern.text.str.escape_regex().str.replace_many({r"\*": ".*", r"\?": "."})
    return _from_boolean(value.text.str.contains("(?is)^" + regex + "$").fill_null(False))


def _find_first_match(
    predicate: Callable[[DualValue, DualValue], DualValue],
    value: DualValue,
    first: DualValue,
    *others: DualValue,
) -> DualValue:
    """Return the 1-based index of the first candidate that satisfies `predicate`, or 0."""
    matches = [predicate(value, candidate).to_boolean() for candidate in (first, *others)]
    indices = (pl.when(is_match).then(index) for index, is_match in enumerate(matches, 1))
    return _from_number(pl.coalesce(*indices, 0))._replace(boolean=pl.any_horizontal(matches))


def _to_lowercase(value: DualValue) -> DualValue:
    return value._replace(text=value.text.str.to_lowercase(), boolean=None)


def _to_length(value: DualValue) -> pl.Expr:
    return value.to_number().cast(pl.Int64).clip(0)


def _slice_text(value: DualValue, start: DualValue, length: DualValue | None = None) -> DualValue:
    offset = (_to_length(start) - 1).clip(0)
    return _from_text(value.text.str.slice(offset, None if length is None else _to_length(length)))


def _calculate(left: DualValue, symbol: str, right: DualValue) -> DualValue:
    operand = right.to_number().replace(0, None) if symbol == "/" else right.to_number()
    return _from_number(OPERATORS[symbol](left.to_number(), operand))


FUNCTIONS: dict[str, Callable[..., DualValue]] = {
    "Match": partial(_find_first_match, lambda left, right: _compare(left, "=", right)),
    "MixMatch": partial(
        _find_first_match,
        lambda left, right: _compare(_to_lowercase(left), "=", _to_lowercase(right)),
    ),
    "WildMatch": partial(_find_first_match, _match_wildcards),
    "Left": lambda value, length: _from_text(value.text.str.head(_to_length(length))),
    "Right": lambda value, length: _from_text(value.text.str.tail(_to_length(length))),
    "Mid": _slice_text,
    "Len": lambda value: _from_number(value.text.str.len_chars().fill_null(0)),
    "Trim": lambda value: value._replace(text=value.text.str.strip_chars(" "), literal=None),
    "Upper": lambda value: DualValue(value.text.str.to_uppercase(), value.number),
    "Lower": _to_lowercase,
    "IsNull": lambda value: _from_boolean(value.text.is_null()),
    "Num": lambda value: _from_number(value.to_number()),
}


def _call_function(name: str, *arguments: DualValue) -> DualValue:
    functions = {key.lower(): function for key, function in FUNCTIONS.items()}
    if (function := functions.get(name.lower())) is None:
        raise DeclarationError(
            f"the function {str(name)!r} is not supported. Supported: {format_list(FUNCTIONS)}. "
            f"{SQL_HINT}"
        )
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        raise DeclarationError(
            f"the function {str(name)!r} is not supported with {len(arguments)} arguments."
        ) from None
    return function(*arguments)


def _combine_booleans(combine: Callable[..., pl.Expr], *operands: DualValue) -> DualValue:
    return _from_boolean(combine(operand.to_boolean() for operand in operands))


def _concatenate(*operands: DualValue) -> DualValue:
    return _from_text(reduce(operator.add, (operand.text.fill_null("") for operand in operands)))


# The keys are the rule names and aliases in `GRAMMAR`.
NODE_COMPILERS: dict[str, Callable[..., DualValue]] = {
    "disjunction": partial(_combine_booleans, pl.any_horizontal),
    "conjunction": partial(_combine_booleans, pl.all_horizontal),
    "negation": lambda operand: _from_boolean(~operand.to_boolean()),
    "comparison": _compare,
    "like": _match_wildcards,
    "concatenation": _concatenate,
    "arithmetic": _calculate,
    "unary": lambda symbol, operand: _calculate(_from_literal("0"), symbol, operand),
    "number": lambda token: _from_literal(str(token)),
    "string": lambda token: _from_literal(token[1:-1].replace("''", "'")),
    "name": lambda token: _from_field(str(token)),
    "quoted_name": lambda token: _from_field(token[1:-1]),
    "call": _call_function,
}
