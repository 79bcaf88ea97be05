"""The SQL functions that a condition may call. Polars' own SQL implements them."""

import io
import re
from collections.abc import Sequence

import polars as pl

from eventlog.errors import DeclarationError


def _split_names(names: str) -> frozenset[str]:
    return frozenset(names.split())


NUMERIC_FUNCTIONS = _split_names(
    """ABS ACOS ACOSD APPROX_QUANTILE ASIN ASIND ATAN ATAN2 ATAN2D ATAND AVG CBRT CEIL CEILING
    CORR COS COSD COT COTD COVAR COVAR_POP COVAR_SAMP DEGREES DIV EXP FLOOR LN LOG LOG10 LOG1P LOG2
    MEDIAN MOD PI POW POWER QUANTILE_CONT QUANTILE_DISC RADIANS ROUND SIGN SIN SIND SQRT STDDEV
    STDDEV_SAMP STDEV STDEV_SAMP SUM TAN TAND TOTAL TRUNC TRUNCATE VAR VARIANCE VAR_SAMP"""
)
"""Their text arguments are parsed as numbers."""
TEMPORAL_FUNCTIONS = _split_names(
    """DATEDIFF DATE_DIFF DATE_PART DATE_TRUNC DAY DAYOFMONTH DAYOFWEEK DAYOFYEAR HOUR MINUTE MONTH
    QUARTER SECOND STRFTIME TO_CHAR WEEK YEAR"""
)
"""Their text arguments, except units and formats, are parsed as timestamps."""
PATTERN_FUNCTIONS = _split_names("ENDS_WITH REGEXP_LIKE REGEXP_MATCHES STARTS_WITH")
TEXT_FUNCTIONS = PATTERN_FUNCTIONS | _split_names(
    """BIT_LENGTH CHARACTER_LENGTH CHAR_LENGTH INITCAP LEFT LENGTH LOWER LPAD LTRIM NORMALIZE
    OCTET_LENGTH REGEXP_EXTRACT REGEXP_REPLACE REGEXP_SUBSTR REPLACE REVERSE RIGHT RPAD RTRIM
    SPLIT_PART STRING_TO_ARRAY SUBSTR TRIM UPPER"""
)
"""Their first argument must be text."""
EXTREMUM_FUNCTIONS = _split_names("GREATEST LEAST MAX MIN")
KEYED_FUNCTIONS = _split_names("ARG_MAX ARG_MIN MAX_BY MIN_BY")
"""Their second argument is a sort key."""
SELECTING_FUNCTIONS = KEYED_FUNCTIONS | _split_names(
    "ANY_VALUE FIRST FIRST_VALUE LAG LAST LAST_VALUE LEAD NTH_VALUE"
)
"""They return one of the values of their first argument."""
CONVERSION_FUNCTIONS = _split_names("DATE DATETIME TIME TIMESTAMP")
SCALAR_FUNCTIONS = TEXT_FUNCTIONS.union(
    TEMPORAL_FUNCTIONS, _split_names("ABS CEIL CONCAT FLOOR ROUND STRPOS")
)
"""They are known to read only their own row."""

# An allowlist, so that a function which a later Polars adds cannot read a file or the clock.
FUNCTIONS = frozenset().union(
    NUMERIC_FUNCTIONS,
    TEMPORAL_FUNCTIONS,
    TEXT_FUNCTIONS,
    EXTREMUM_FUNCTIONS,
    SELECTING_FUNCTIONS,
    CONVERSION_FUNCTIONS,
    _split_names(
        """APPLY APPROX_COUNT_DISTINCT ARRAY_AGG ARRAY_APPLY ARRAY_CONTAINS ARRAY_DOT_PRODUCT
        ARRAY_FILTER ARRAY_GET ARRAY_INNER_PRODUCT ARRAY_LENGTH ARRAY_LOWER ARRAY_MEAN
        ARRAY_REVERSE ARRAY_SUM ARRAY_TO_STRING ARRAY_TRANSFORM ARRAY_UNIQUE ARRAY_UPPER BITAND
        BITCOUNT BITNOT BITOR BITXOR BIT_AND BIT_COUNT BIT_NOT BIT_OR BIT_XOR BOOL_AND BOOL_OR
        CARDINALITY CHR COALESCE CONCAT CONCAT_WS COUNT COUNTIF COUNT_IF CUME_DIST DENSE_RANK
        ERF ERFC FORMAT GROUP_CONCAT IF IFNULL INTERVAL JSON_EXTRACT_PATH JSON_EXTRACT_PATH_TEXT
        LISTAGG LIST_APPLY LIST_FILTER LIST_TRANSFORM MAKE_DATE NTILE NULLIF PERCENTILE_CONT
        PERCENTILE_DISC PERCENT_RANK PRINTF RANK ROW_NUMBER STRING_AGG STRPOS STRPTIME TO_DATE
        TO_TIMESTAMP TRY_STRPTIME TYPEOF XOR"""
    ),
)
CLOCK_FUNCTIONS = _split_names(
    "CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP GETDATE LOCALTIME LOCALTIMESTAMP NOW SYSDATE TODAY"
)

PLACEHOLDER_PREFIX = "__argument_"


def format_placeholder(index: int) -> str:
    """Return the column name that stands for an argument in a template."""
    return f"{PLACEHOLDER_PREFIX}{index}"


def apply_template(template: str, arguments: Sequence[pl.Expr]) -> pl.Expr:
    """Translate SQL with Polars, and replace its placeholder columns by `arguments`.

    Polars cannot substitute an expression for a column, so this is done on the serialized form.
    A text literal cannot pose as a column there, because JSON escapes its quotes.

    >>> expr = apply_template("ABS(__argument_0)", [pl.col("a") - 5])
    >>> pl.DataFrame({"a": [3]}).select(expr).item()
    2
    """
    replacements = {
        pl.col(format_placeholder(index)).meta.serialize(format="json"): (
            argument.meta.serialize(format="json")
        )
        for index, argument in enumerate(arguments)
    }
    expr = pl.sql_expr(template)
    if not replacements:
        return expr
    serialized = re.sub(
        "|".join(map(re.escape, replacements)),
        lambda placeholder: replacements[placeholder[0]],
        expr.meta.serialize(format="json"),
    )
    try:
        return pl.Expr.deserialize(io.StringIO(serialized), format="json")
    except pl.exceptions.ComputeError:
        raise DeclarationError(
            "Its functions and operators are nested too deeply. Compute a part as a column first."
        ) from None
