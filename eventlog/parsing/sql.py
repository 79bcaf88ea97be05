"""Parse a SQL condition into a sqlglot tree. This needs no schema.

Importing sqlglot takes 0.2 s, so import this module only when there is SQL to parse.
"""

import re
from collections.abc import Iterator

from sqlglot import TokenType, exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token

from eventlog.errors import DeclarationError, format_unknown
from eventlog.parsing.sql_functions import CLOCK_FUNCTIONS, FUNCTIONS

DIALECT = DuckDB()
MAX_CHARACTERS = 100_000
MAX_NESTING = 25
"""The limit on nested parentheses, brackets and CASE."""
MAX_TREE_DEPTH = 100
"""The limit on operators applied to each other's results. A chain of AND or of OR counts once."""
MAX_OPERANDS = 2_000
"""The limit on columns and literals, apart from the literals in IN lists."""

FUNCTION_PREFIX = "function:"
"""Hides a function's name from sqlglot, which would rewrite the call for its own dialects."""
SYNTAX_FUNCTIONS = {"CAST", "TRY_CAST", "POSITION", "SUBSTRING", "TRIM"}
SYNTAX_NODES = (
    *(exp.Connector, exp.Case, exp.If, exp.Cast, exp.Array, exp.JSONExtract, exp.JSONExtractScalar),
    *(exp.StrPosition, exp.Substring, exp.Trim, exp.StartsWith, exp.RegexpLike, exp.RegexpILike),
)
"""The operators and special forms that sqlglot represents as functions."""
CONSTANTS = {"TRUE", "FALSE", "NULL"}
KEYWORDS = {
    *("AND", "OR", "XOR", "NOT", "IS", "IN", "BETWEEN", "LIKE", "ILIKE", "REGEXP", "RLIKE"),
    *("CASE", "WHEN", "THEN", "ELSE", "FROM", "FOR", "DISTINCT", "ANY", "ARRAY", "INTERVAL"),
    *("OVER", "FILTER", "WHERE", "SELECT", "LEADING", "TRAILING", "BOTH", "LAMBDA"),
}
WORDS_AFTER_OPERAND = {
    *("=", "==", "<>", "!=", "<", "<=", ">", ">=", "IS", "IN", "BETWEEN", "LIKE", "ILIKE"),
    *("AND", "OR", "THEN", "ELSE", "||", "/", ",", ")", ""),
}
WORDS_BEFORE_OPERAND = {*KEYWORDS - {"IS", "INTERVAL"}, "ORDER BY", "PARTITION BY", ""}
WINDOW_FRAME_WORDS = {"PRECEDING", "FOLLOWING", "ROW", "UNBOUNDED"}
INTERVAL_UNIT = r"(YEAR|QUARTER|MONTH|WEEK|DAY|HOUR|MINUTE|(MILLI|MICRO|NANO)?SECOND)S?"
QUOTED = "'"
"""Stands for any quoted token in a list of words."""


def parse_sql(condition: str) -> exp.Expr:
    """Return the tree of one SQL expression. Every function call in it is an `exp.Anonymous`.

    Raises:
        DeclarationError: If the syntax is invalid, a limit is exceeded, or `condition` has a
            subquery or a function that is not in `FUNCTIONS`.
    """
    if len(condition) > MAX_CHARACTERS:
        raise DeclarationError(
            f"The SQL condition has {len(condition):,} characters, and the limit is "
            f"{MAX_CHARACTERS:,}. Use a Polars expression, or join a table of the values."
        )
    try:
        tree = _parse_expression(condition)
        _validate_tree(tree)
    except (SqlglotError, DeclarationError, RecursionError) as error:
        raise DeclarationError(
            f"Cannot read the SQL condition {condition!r:.200}: {_describe_error(error)}"
        ) from None
    return _normalize_calls(tree)


def flatten_chain(node: exp.Expr) -> Iterator[exp.Expr]:
    """Yield the operands of a chain of AND or of OR, without their parentheses."""
    stack = [node]
    while stack:
        current = stack.pop()
        if isinstance(current, exp.Paren | type(node)):
            stack += current.iter_expressions(reverse=True)
        else:
            yield current


def _parse_expression(condition: str) -> exp.Expr:
    tokens = DIALECT.tokenize(condition)
    # sqlglot backtracks exponentially on some nested syntax, such as ARRAY[ARRAY[...]].
    parser = DIALECT.parser(max_nodes=100 + 5 * len(tokens))
    statements = parser.parse_into(exp.Condition, _retag_tokens(tokens), condition)
    if len(statements) != 1 or statements[0] is None:
        raise DeclarationError("expected one expression, such as \"status = 'New'\".")
    return statements[0]


def _describe_error(error: Exception) -> str:
    if isinstance(error, DeclarationError):
        return str(error)
    details = error.errors[0] if isinstance(error, ParseError) and error.errors else {}
    cause = f"{error.__cause__} {details.get('description')}"
    if isinstance(error, RecursionError) or re.search("(?i)maximum (recursion|number)", cause):
        return "it is nested too deeply."
    if details:
        return (
            f"invalid syntax at {details['highlight']!r:.40}. Text goes in single quotes, "
            "and a column name with spaces in double quotes."
        )
    return "a quote or a comment is not closed, or a number is invalid."


def _retag_tokens(tokens: list[Token]) -> list[Token]:
    """Mark function names, and column names that are SQL keywords, such as `end` and `group`."""
    words = ["", *map(_get_word, tokens), "", "", ""]
    nesting, retagged = 0, list[Token]()
    index = 0
    while index < len(tokens):
        token, (previous, word, following, third, fourth) = tokens[index], words[index : index + 5]
        replacement, consumed_count = [token], 1
        if word == "INTERVAL" and (following == QUOTED or following[:1].isdigit()):
            # sqlglot would read the unit of '30m' by its own rules.
            consumed_count = 3 if re.fullmatch(INTERVAL_UNIT, third) else 2
            text = " ".join(part.text for part in tokens[index + 1 : index + consumed_count])
            replacement = [*_start_call("INTERVAL", text), Token(TokenType.R_PAREN, ")")]
        elif (word, following, fourth) == ("EXTRACT", "(", "FROM"):
            unit = tokens[index + 2].text
            replacement = [*_start_call("DATE_PART", unit), Token(TokenType.COMMA, ",")]
            consumed_count = 4
        elif word == "<=>":
            token.token_type = TokenType.NULLSAFE_EQ
        elif word == "XOR" and not _expects_operand(previous):
            token.token_type = TokenType.NEQ
        elif _is_name(previous, word, following):
            token.token_type = TokenType.VAR if following == "(" else TokenType.IDENTIFIER
            token.text = FUNCTION_PREFIX + word if following == "(" else token.text
            # The word no longer counts as a keyword before the next one.
            words[index + 1] = "NAME"
        nesting += sum(_get_nesting_change(part) for part in replacement)
        if nesting > MAX_NESTING:
            raise DeclarationError(f"it is nested deeper than the limit of {MAX_NESTING} levels.")
        retagged += replacement
        index += consumed_count
    return retagged


def _get_word(token: Token) -> str:
    is_quoted = token.token_type is TokenType.IDENTIFIER or token.token_type.name.endswith("STRING")
    return QUOTED if is_quoted else token.text.upper()


def _expects_operand(previous: str) -> bool:
    is_operator = not re.search(r"[\w)\]']", previous) and previous != "::"
    return is_operator or previous in WORDS_BEFORE_OPERAND


def _is_name(previous: str, word: str, following: str) -> bool:
    """Return whether `word` is the name of a column or a function."""
    if not word.isidentifier() or not _expects_operand(previous) or following == QUOTED:
        return False
    if following == "(":
        return word not in KEYWORDS | SYNTAX_FUNCTIONS
    if word in KEYWORDS:
        return word != "NOT" and following in WORDS_AFTER_OPERAND
    return word not in CONSTANTS and following not in WINDOW_FRAME_WORDS


def _start_call(name: str, first_argument: str) -> list[Token]:
    return [
        Token(TokenType.VAR, FUNCTION_PREFIX + name),
        Token(TokenType.L_PAREN, "("),
        Token(TokenType.STRING, first_argument),
    ]


def _get_nesting_change(token: Token) -> int:
    opening = (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE, TokenType.CASE)
    closing = (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE, TokenType.END)
    return (token.token_type in opening) - (token.token_type in closing)


def _validate_tree(tree: exp.Expr) -> None:
    operand_count = sum(
        isinstance(node, exp.Column) or not isinstance(node.parent, exp.In)
        for node in tree.find_all(exp.Column, exp.Literal, exp.Boolean, exp.Null)
    )
    if operand_count > MAX_OPERANDS:
        raise DeclarationError(
            f"it has {operand_count:,} operands, and the limit is {MAX_OPERANDS:,}. Use IN for a "
            "list of values."
        )
    stack = [(tree, 0)]
    while stack:
        node, depth = stack.pop()
        if depth > MAX_TREE_DEPTH:
            raise DeclarationError(f"it chains more operators than the limit of {MAX_TREE_DEPTH}.")
        if isinstance(node, exp.Query):
            raise DeclarationError("subqueries are not supported.")
        if isinstance(node, exp.Anonymous):
            name = node.name.removeprefix(FUNCTION_PREFIX).upper()
            require_no_clock(name)
            if name not in FUNCTIONS:
                message = format_unknown("function", name, sorted(FUNCTIONS))
                raise DeclarationError(message.partition(" Known:")[0])
            node.set("this", name)
        elif isinstance(node, exp.Func) and not isinstance(node, SYNTAX_NODES):
            raise DeclarationError(f"{node.sql_name()} is not supported.")
        is_chain = isinstance(node, exp.Connector)
        stack += [
            (child, depth if is_chain and type(child) is type(node) else depth + 1)
            for child in node.iter_expressions()
        ]


def require_no_clock(name: str) -> None:
    """Raise a DeclarationError if `name` is a SQL function that returns the current time."""
    if name.upper() in CLOCK_FUNCTIONS:
        raise DeclarationError(
            f"{name.upper()} would read the wall clock. Use a timestamp, such as '2025-01-31'."
        )


def _normalize_calls(tree: exp.Expr) -> exp.Expr:
    """Replace each special syntax for a function or a literal by the ordinary one."""
    root = exp.Paren(this=tree)
    for node in reversed([*tree.bfs()]):
        if (normalized := _normalize_node(node)) is not node:
            node.replace(normalized)
    return root


def _normalize_node(node: exp.Expr) -> exp.Expr:
    def build_call(name: str, *keys: str) -> exp.Expr:
        arguments = [node.args[key] for key in keys if node.args.get(key) is not None]
        return exp.Anonymous(this=name, expressions=arguments)

    match node:
        case exp.Anonymous() if node.name == "INTERVAL":
            return exp.Interval(this=exp.Literal.string(node.expressions[0].name))
        case exp.Anonymous(expressions=[_, exp.Column() as form]) if (
            node.name == "NORMALIZE" and form.name.upper() in ("NFC", "NFD", "NFKC", "NFKD")
        ):
            form.replace(exp.Var(this=form.name))
        case exp.WithinGroup(
            this=exp.Anonymous() as call, expression=exp.Order(expressions=[key])
        ) if call.name.startswith("PERCENTILE_") and not key.args.get("desc"):
            name = call.name.replace("PERCENTILE_", "QUANTILE_")
            return exp.Anonymous(this=name, expressions=[key.this, *call.expressions])
        case exp.StrPosition():
            return build_call("STRPOS", "this", "substr")
        case exp.Substring():
            return build_call("SUBSTR", "this", "start", "length")
        case exp.Trim():
            side = {"LEADING": "L", "TRAILING": "R"}.get(node.args.get("position") or "", "")
            if not side and isinstance(node.expression, exp.Literal):
                # Polars' TRIM takes no second argument.
                characters = node.expression.copy()
                trimmed = build_call("LTRIM", "this", "expression")
                return exp.Anonymous(this="RTRIM", expressions=[trimmed, characters])
            return build_call(f"{side}TRIM", "this", "expression")
        case exp.StartsWith():
            return build_call("STARTS_WITH", "this", "expression")
        case exp.RegexpLike():
            return build_call("REGEXP_LIKE", "this", "expression")
        case exp.RegexpILike():
            node.set("flag", exp.Literal.string("i"))
            return build_call("REGEXP_LIKE", "this", "expression", "flag")
        case exp.RawString() | exp.ByteString() | exp.National():
            return exp.Literal.string(node.this)
        case exp.Neg(this=exp.Literal(is_string=False) as number) if number.name[0] != "-":
            return exp.Literal(this=f"-{number.name}", is_string=False)
    return node
