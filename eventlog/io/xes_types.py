"""Convert the text of XES attributes to typed columns, with the `<global>` defaults applied."""

from __future__ import annotations

import polars as pl

from eventlog.io.xes import AttributeTable
from eventlog.model import xes_names
from eventlog.parsing.columns import ColumnParser

PLACEHOLDER_VALUES = {
    *("", "__INVALID__", "DEFAULT", "UNKNOWN"),  # OpenXES and ProM
    *("string", "name", "resource", "transition"),  # Disco and Nitro
}
"""Values with which tools fill `<global>` only to declare a key."""
PLACEHOLDER_DATES = ("1970-01-01", "1969-12-31")
EVENT_TIME_KEYS = (xes_names.TIMESTAMP, xes_names.START_TIMESTAMP)
UTC_OFFSET_PATTERN = r"(Z|[+-]\d\d:?\d\d)$"


def select_defaults(
    table: AttributeTable, excluded_keys: tuple[str, ...]
) -> dict[str, tuple[str, str]]:
    """Return the type and value of each default that is no placeholder, and that a row needs."""
    return {
        key: (xes_type, value)
        for key, (xes_type, value) in table.defaults.items()
        if key not in excluded_keys
        and value not in PLACEHOLDER_VALUES
        and not (xes_type == "date" and value.startswith(PLACEHOLDER_DATES))
        and (key not in table.columns or table.columns[key].has_nulls())
    }


def parse_attributes(
    table: AttributeTable, defaults: dict[str, tuple[str, str]], subject: str, time_zone: str | None
) -> dict[str, pl.Series]:
    """Return a typed column for each key. `subject` starts the error messages."""
    texts, xes_types = dict(table.columns), dict(table.types)
    for key, (xes_type, value) in defaults.items():
        no_values = pl.Series(key, dtype=pl.String).clear(len(table.traces))
        texts[key] = texts.get(key, no_values).fill_null(value)
        xes_types[key] = xes_types.get(key, {xes_type})
    types = {key: _unify_types(key, each) for key, each in xes_types.items()}
    # One query converts the canonical spellings of all columns, and leaves others null.
    converted = pl.select(
        _convert_canonical(pl.lit(text), types[key]).alias(str(index))
        for index, (key, text) in enumerate(texts.items())
    )
    columns = {}
    for (key, text), column in zip(texts.items(), converted, strict=True):
        if types[key] == "date" or column.null_count() > text.null_count():
            parser = ColumnParser(f"{subject} {key!r}", time_zone, decimal=".")
            column = _parse_any_spelling(text, column, types[key], parser)
        columns[key] = column
    return columns


def _unify_types(key: str, xes_types: set[str]) -> str:
    if key == xes_names.TIMESTAMP:
        return "date"
    if len(xes_types) == 1:
        return next(iter(xes_types))
    return "float" if xes_types == {"int", "float"} else "string"


def _convert_canonical(text: pl.Expr, xes_type: str) -> pl.Expr:
    if xes_type == "boolean":
        return pl.when(text == "true").then(True).when(text == "false").then(False)
    dtype = {"int": pl.Int64, "float": pl.Float64}.get(xes_type, pl.String)
    return text.cast(dtype, strict=False)


def _parse_any_spelling(
    text: pl.Series, converted: pl.Series, xes_type: str, parser: ColumnParser
) -> pl.Series:
    if xes_type == "boolean":
        return parser.parse_booleans(text)
    if xes_type == "float":
        return parser.parse_remaining(text, converted, parser.parse_numbers, "a number")
    if xes_type == "int":
        # An id beyond 64 bits stays text.
        return text if text.str.contains(r"\d{19}").any() else parser.parse_integers(text)
    if text.name in EVENT_TIME_KEYS or text.str.contains(UTC_OFFSET_PATTERN).any():
        return parser.parse_instants(text)
    # A date attribute with no offset, such as a date of birth, needs no zone.
    return ColumnParser(parser.where, "UTC").parse_instants(text).dt.replace_time_zone(None)
