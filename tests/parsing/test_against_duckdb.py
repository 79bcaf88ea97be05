"""Random conditions on loosely typed columns equal DuckDB's result on properly typed ones."""

import random
from datetime import date, datetime, time
from typing import NamedTuple

import duckdb
import polars as pl
import pytest

from eventlog.parsing.conditions import compile_condition
from tests.parsing.samples import METADATA, PRIORITIES

ROW_COUNT = 40
DATES = [date(2024, 1, 5), date(2024, 3, 31), date(2024, 11, 1), date(2025, 1, 1)]
TIMES = [time(0, 30), time(9), time(9, 0, 1), time(23, 30)]
NUMBERS = [-5, 0, 9, 20, 100, 100.5, 1000]
HOURS = [0, 4, 24, 720]
COMPONENTS = ["API", "UI", "API Docs"]


class Sql(NamedTuple):
    """The same SQL for this library and for DuckDB."""

    library: str
    reference: str


def combine(template, *parts):
    return Sql(*(template.format(*forms) for forms in zip(*parts, strict=True)))


def list_columns(*names):
    return [Sql(name, name) for name in names]


# For each type: its columns, then its literals. The reference has priorities as ranks.
OPERANDS = {
    "priority": (
        list_columns("priority", "initial_priority"),
        [Sql(f"'{name}'", str(rank)) for rank, name in enumerate(PRIORITIES)],
    ),
    "number": (
        [*list_columns("amount", "users"), Sql("ABS(amount - 20)", "ABS(amount - 20)")],
        [Sql(str(number), str(number)) for number in NUMBERS],
    ),
    "duration": (
        [Sql("duration", "hours"), Sql("duration + '4h'", "hours + 4")],
        [Sql(f"'{hours}h'", str(hours)) for hours in HOURS],
    ),
    "timestamp": (
        list_columns("created_on", "due_date"),
        [Sql(f"'{day}'", f"DATE '{day}'") for day in DATES],
    ),
    "text date": (list_columns("UDATE"), [Sql(f"'{day}'", f"DATE '{day}'") for day in DATES]),
    "text time": (list_columns("UTIME"), [Sql(f"'{at}'", f"TIME_NS '{at}'") for at in TIMES]),
}


@pytest.fixture(scope="module")
def frames():
    generator = random.Random(0)

    def sample(values):
        return [generator.choice([*values, None]) for _ in range(ROW_COUNT)]

    typed = pl.DataFrame(
        {
            "priority": sample(range(3)),
            "initial_priority": sample(range(3)),
            "amount": sample([float(number) for number in NUMBERS]),
            "users": sample([0, 9, 20]),
            "hours": sample(HOURS),
            "created_on": sample([datetime.combine(day, at) for day in DATES for at in TIMES]),
            "due_date": sample(DATES),
            "UDATE": sample(DATES),
            "UTIME": sample(TIMES),
            "category": sample([["API"], ["API", "UI"], ["UI", "API Docs"]]),
        }
    )
    loose = typed.with_columns(
        pl.col("priority", "initial_priority").replace_strict(dict(enumerate(PRIORITIES))),
        pl.col("amount").cast(pl.String),
        pl.col("created_on").dt.replace_time_zone(METADATA.time_zone).dt.convert_time_zone("UTC"),
        pl.col("UDATE").dt.strftime("%Y%m%d"),
        pl.col("UTIME").dt.strftime("%H%M%S"),
        pl.col("category").list.join(", "),
        duration=pl.duration(hours="hours"),
    )
    return loose, typed


def generate_comparison(generator):
    if generator.random() < 0.1:
        name = generator.choice(COMPONENTS)
        return Sql(f"category = '{name}'", f"list_contains(category, '{name}')")
    columns, literals = OPERANDS[generator.choice([*OPERANDS])]
    value, first, second = generator.choice(columns), *generator.choices(columns + literals, k=2)
    if generator.random() < 0.2:
        value = combine("COALESCE({}, {})", value, generator.choice(literals))
    symbol = generator.choice(["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM"])
    templates = [
        f"{{0}} {symbol} {{1}}",
        f"{{1}} {symbol} {{0}}",
        "{0} BETWEEN {1} AND {2}",
        "{0} NOT IN ({1}, {2})",
        "CASE {0} WHEN {1} THEN TRUE WHEN {2} THEN FALSE END",
    ]
    return combine(generator.choices(templates, [3, 3, 1, 1, 1])[0], value, first, second)


def generate_condition(generator, depth):
    if depth == 0:
        return generate_comparison(generator)
    templates = ["({}) AND ({})", "({}) OR ({})", "NOT ({})", "CASE WHEN {} THEN {} END"]
    parts = [generate_condition(generator, generator.randrange(depth)) for _ in range(2)]
    return combine(generator.choice(templates), *parts)


@pytest.mark.parametrize("seed", range(2))
def test_random_condition_equals_duckdb(frames, seed):
    (loose, typed), generator = frames, random.Random(seed)
    with duckdb.connect() as connection:
        connection.register("typed", typed)
        for _ in range(30):
            condition = generate_condition(generator, generator.randrange(3))
            expected = connection.sql(f"SELECT {condition.reference} FROM typed").fetchall()
            expr = compile_condition(condition.library, loose.schema, METADATA)
            assert loose.select(expr).rows() == expected, condition.library
