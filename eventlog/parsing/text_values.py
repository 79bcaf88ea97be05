"""Parse the numbers, dates and times of day in a text column, so that they compare by value."""

from functools import partial
from typing import Literal, NamedTuple

import polars as pl

from eventlog.errors import DataError
from eventlog.model.columns import INSTANT
from eventlog.parsing.columns import TIME_OF_DAY_PATTERN, ColumnParser, build_time_of_day
from eventlog.parsing.expressions import map_elementwise

ValueType = Literal["number", "date", "time"]


class TextFormat(NamedTuple):
    """How the values of one type are recognized in text."""

    pattern: str
    dtype: pl.DataType
    conversion: str
    """The SQL that states the format explicitly."""


_MONTH, _DAY = r"(0?[1-9]|1[0-2])", r"(0?[1-9]|[12]\d|3[01])"
_MONTH_NAME = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_DATE_SPELLINGS = (
    rf"[1-9]\d{{3}}[-/.]{_MONTH}[-/.]{_DAY}",
    rf"{_DAY}[-/.]{_DAY}[-/.][1-9]\d{{3}}",
    rf"{_DAY}[-/ ]{_MONTH_NAME}[-/ ]\d\d(\d\d)?",
    r"(19\d\d|2[01]\d\d|9999)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{6})?",
)
_DIGITS = (
    r"(\d+([.,]\d*)?([eE][-+]?\d+)?|[.,]\d+"
    r"|[1-9]\d{0,2}((,\d{3})+(\.\d*)?|(\.\d{3})+(,\d*)?|([ ']\d{3})+([.,]\d*)?))"
)
FORMATS: dict[ValueType, TextFormat] = {
    "number": TextFormat(
        rf"^\s*([-+]?{_DIGITS}|{_DIGITS}-)\s*$", pl.Float64(), "TRY_CAST({} AS DOUBLE)"
    ),
    "date": TextFormat(
        rf"^\s*({'|'.join(_DATE_SPELLINGS)})([T ]\s*\d\d?:\d\d.*)?\s*$",
        INSTANT,
        "STRPTIME({}, '%d/%m/%Y')",
    ),
    "time": TextFormat(
        r"^\s*(\d{6}|\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*(?i:[ap]m)?)\s*$",
        pl.Duration("us"),
        "TIME({}, '%H.%M')",
    ),
}


def parse_text(
    text: pl.Expr, value_type: ValueType, label: str, time_zone: str, *, is_strict: bool
) -> pl.Expr:
    """Return the values of `text` as `value_type`, and null where a value is of another type.

    Computing it raises a DataError for an ambiguous value such as `1.234` or `01/02/2024`. With
    `is_strict` it also does so for a value that has digits and an unknown format, such as `5 EUR`.
    """
    parse = partial(_parse_batch, value_type, label, time_zone, is_strict)
    return map_elementwise(text, parse, FORMATS[value_type].dtype)


def parse_times_of_day(text: pl.Series) -> pl.Series:
    """Return the time since midnight for text such as `09:05` or `090500`, and otherwise null."""
    groups = (
        text.str.strip_chars()
        .str.to_lowercase()
        .str.replace(r"^(\d\d)(\d\d)(\d\d)$", "$1:$2:$3")
        .str.extract_groups(f"^{TIME_OF_DAY_PATTERN}$")
        .struct.unnest()
    )
    return groups.select(pl.when(pl.col("hour").is_not_null()).then(build_time_of_day()))[:, 0]


def _parse_batch(
    value_type: ValueType, label: str, time_zone: str, is_strict: bool, text: pl.Series
) -> pl.Series:
    text_format, parser = FORMATS[value_type], ColumnParser(label, time_zone)
    distinct = text.drop_nulls().unique(maintain_order=True)
    is_match = distinct.str.contains(text_format.pattern)
    # SAP writes an empty date as zeros.
    if is_strict and len(invalid := distinct.filter(~is_match & distinct.str.contains("[1-9]"))):
        raise _build_error(value_type, label, invalid[0])
    candidates = distinct.filter(is_match)
    if candidates.is_empty():
        return pl.Series(text.name, dtype=text_format.dtype).extend_constant(None, len(text))
    parse = {
        "number": parser.parse_numbers,
        "date": parser.parse_instants,
        "time": parse_times_of_day,
    }[value_type]
    try:
        values = parse(candidates)
    except DataError as error:
        # The parser's own hint names options of `read_table`, which do not apply here.
        value = next((each for each in candidates if repr(each.strip()) in str(error)), None)
        raise _build_error(value_type, label, value or candidates[0]) from None
    if is_strict and values.has_nulls():
        raise _build_error(value_type, label, candidates.filter(values.is_null())[0])
    return text.replace_strict(candidates, values, default=None, return_dtype=text_format.dtype)


def _build_error(value_type: ValueType, label: str, value: str) -> DataError:
    conversion = FORMATS[value_type].conversion.format(label)
    return DataError(
        f"A condition reads the text in {label} as a {value_type}, and {value!r:.60} is ambiguous "
        f"or is not a {value_type}. Convert it explicitly, as in {conversion}, or compare it "
        f"alphabetically with CAST({label} AS TEXT)."
    )
