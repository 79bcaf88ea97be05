"""SQL syntax, limits, and properties of the compiled expression."""

import pickle
import sys

import polars as pl
import pytest

import eventlog as el
from eventlog.parsing.conditions import compile_condition, validate_sql_syntax
from eventlog.parsing.sql_functions import FUNCTIONS
from tests.parsing.samples import CASES, EVENTS, METADATA, find_matches

ROWS = pl.DataFrame(
    {
        "n": [3, -7, 0, None],
        "f": [2.5, 0.1, None, 4.0],
        "s": ["ab", "Ba_", " it's ", None],
        "b": [True, False, None, True],
        "l": [[3, 4], [1], [], None],
        "st": [{"x": 1}, {"x": 2}, {"x": None}, None],
    }
)


@pytest.mark.parametrize(
    "condition",
    [
        *("n / 2 = 1.5", "n // 2 = -3", "n % 2 = -1", "n & 1 = 1", "-n > +1", "f * 0.1 = 0.25"),
        *("n == 3", "n != 3", "n <=> NULL", "n = NULL", "n IS NOT DISTINCT FROM 3", "n NOT NULL"),
        *("n IN (3, NULL)", "n NOT IN (3, NULL)", "n IN (3.0, f)", "n NOT BETWEEN -1 AND 1"),
        *("b", "NOT b", "b = 1", "b IS NOT TRUE", "b XOR (n > 0)", "b OR n > 0 AND f > 3", "TRUE"),
        *("s LIKE '_a%'", "s NOT ILIKE 'b%'", "s LIKE s", "s ~* '^b'", "s !~ 'b'", "s ^@ 'a'"),
        *("s NOT RLIKE '^a'", "s = ' it''s '", "s LIKE '%''%'", "s = $$ab$$", "s || n = 'ab3'"),
        *("TRIM(s) = 'it''s'", "TRIM(LEADING 'a' FROM s) = 'b'", "TRIM('b' FROM s) = 'a'"),
        *("POSITION('b' IN s) = 2", "SUBSTRING(s FROM 2 FOR 1) = 'a'", "left(s, 1) = 'a'"),
        *("NORMALIZE(s, NFC) = s", "CONCAT_WS('-', s, n) = 'ab-3'", "REPLACE(s, 'a', 'x') = 'xb'"),
        *("n::text = '3'", "CAST(f AS DECIMAL(10, 2)) = 0.1", "TRY_CAST(s AS INT) IS NULL"),
        *("ROUND(f, 0) = 2", "COALESCE(n, 'none') = 'none'", "NULLIF(n, 0) IS NULL"),
        *("GREATEST(n, f) > 2", "CASE n WHEN 3 THEN 'a' ELSE s END = 'a'", "IF(b, n, f) > 1"),
        *("n > AVG(n)", "COUNT(DISTINCT b) = 2", "SUM(n) FILTER (WHERE b) = n"),
        *("COUNT(*) OVER (PARTITION BY b) > 1", "LAG(n) OVER (ORDER BY f DESC) IS NULL"),
        "SUM(n) OVER (ORDER BY n ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) < -5",
        "SUM(n) OVER (ORDER BY n ROWS 1 PRECEDING) = 3",
        "f > PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY f)",
        *("n = ANY(l)", "l[1] = 3", "ARRAY_CONTAINS(l, 1)", "st.x = 1", "st->>'x' = '2'"),
        *("ARRAY_LENGTH(ARRAY_FILTER(l, lambda x: x > 3)) = 1", '/* a */ "n" = 3 -- b'),
    ],
)
def test_well_typed_sql_has_the_result_of_polars_sql(condition):
    expr = compile_condition(condition, ROWS.schema, METADATA)
    expected = ROWS.with_columns(result=pl.sql_expr(condition))["result"]
    assert ROWS.with_columns(result=expr)["result"].to_list() == expected.to_list()


def test_polars_implements_every_listed_function():
    # Either the call is translated, or the error is about its arguments.
    missing = []
    for name in sorted(FUNCTIONS - {"INTERVAL"}):
        try:
            pl.sql_expr(f"{name}(a)")
        except pl.exceptions.PolarsError as error:
            missing += [name] * ("unsupported function" in str(error))
    assert missing == []


@pytest.mark.parametrize(
    "name",
    [
        "end",
        "start",
        "user",
        "group",
        "order",
        "timestamp",
        "date",
        "case",
        "from",
        "interval",
        "values",
        "left",
        "year",
        "first",
        "range",
        "rows",
        "current",
        "select",
        "show",
        "comment",
        "Größe",
    ],
)
def test_column_may_be_named_like_a_keyword(name):
    frame = pl.DataFrame({name: [1, 2], "n": 1})
    assert find_matches(f"{name} > 1 AND NOT {name} IS NULL", frame) == [1]
    assert find_matches(f"CASE WHEN {name} IN (2) THEN 1 ELSE 0 END = n", frame) == [1]
    assert find_matches(f"n < {name} AND ABS({name}) > 0", frame) == [1]


def test_end_is_a_column_and_closes_a_case():
    assert find_matches("CASE WHEN end IS NULL THEN due_date ELSE end END < end + '1h'") == [
        0,
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("", "one expression"),
        ("users =", "invalid syntax"),
        ("users = 1 users", "invalid syntax"),
        ("tracker = 'Bug", "not closed"),
        ("users = 1; users = 2", "one expression"),
        ("LOWR(tracker) = 'bug'", "Did you mean 'LOWER'"),
        ("users IN (SELECT 1)", "subqueries"),
        ("EXISTS (FROM 'cases.csv')", "Cannot read"),
        ("READ_CSV('cases.csv') = 1", "Unknown function"),
        ("RANDOM() < 0.5", "Unknown function"),
        ("end < NOW()", "wall clock"),
        ("ARRAY_FILTER(l, lambda x: x < now()) IS NULL", "wall clock"),
        ("users = " + "1" * 100_000, "limit is 100,000"),
        ("(" * 26 + "TRUE" + ")" * 26, "limit of 25"),
        ("CASE WHEN " * 26 + "TRUE" + " THEN TRUE END" * 26, "limit of 25"),
        ("ARRAY[" * 24 + "1" + "]" * 24, "nested"),
        ("NOT " * 20_000 + "TRUE", "nested"),
        (" OR ".join(["users = 1"] * 1001), "limit is 2,000"),
        ("users" + " + 1" * 101 + " > 0", "limit of 100"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_sql_is_rejected_without_a_schema(condition, message):
    with pytest.raises(el.DeclarationError, match=message):
        validate_sql_syntax(condition)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("end < CURRENT_DATE", "wall clock"),
        ("end < localtimestamp", "wall clock"),
        ("end < TIMESTAMP 'now'", "'now'"),
        ('tracker = "Bug"', "single quotes"),
        ("trakcer = 'Bug'", "Unknown column 'trakcer'. Did you mean 'tracker'"),
        ("tracker COLLATE nocase = 'bug'", "not supported"),
        ("(" * 24 + "users" + " BETWEEN 0 AND 1)" * 24, "size limit"),
        (30, "Expected a Polars expression or SQL text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_condition_is_rejected(condition, message):
    with pytest.raises(el.DeclarationError, match=message):
        find_matches(condition)


def test_conditions_within_the_limits_compile():
    assert find_matches("(" * 25 + "users = 1" + ")" * 25) == [0]
    assert find_matches("ABS(" * 25 + "users" + ")" * 25 + " = 1") == [0]
    assert find_matches("users" + " + 1" * 90 + " = 91") == [0]
    assert find_matches(" OR ".join(f"users = {n}" for n in range(30, 1000))) == [2]


def test_text_literal_cannot_replace_a_function_argument():
    text = pl.col("__argument_0").meta.serialize(format="json")
    frame = pl.DataFrame({"s": ["a"], "t": ["a" + text]})
    assert find_matches(f"CONCAT(s, '{text}') = t", frame) == [0]


@pytest.mark.parametrize(
    ("condition", "frame", "columns"),
    [
        ("ABS(amount) > 100 AND priority > 'Low'", CASES, {"amount", "priority"}),
        ("UDATE >= '2024-11-01' OR category LIKE 'U%'", CASES, {"UDATE", "category"}),
        ("users IN (1, 2) AND end > due_date", CASES, {"users", "end", "due_date"}),
        ("changed_to IN ('Closed', 'Low')", EVENTS, {"changed_attr", "changed_to"}),
        ("changed_to = '3'", EVENTS, {"changed_to"}),
        (pl.col("UDATE") >= "20241101", CASES, {"UDATE"}),
    ],
)
def test_compiled_expression_pickles_and_is_row_separable(condition, frame, columns, monkeypatch):
    monkeypatch.setitem(sys.modules, "cloudpickle", None)
    expr = compile_condition(condition, frame.schema, METADATA)
    assert pickle.loads(pickle.dumps(expr)).meta.is_row_separable(schema=frame.schema)
    assert frame.filter(pickle.loads(pickle.dumps(expr))).equals(frame.filter(expr))
    assert set(expr.meta.root_names()) == columns
