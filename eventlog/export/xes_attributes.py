"""Format columns as XES attribute elements."""

from __future__ import annotations

from functools import cache

import polars as pl

from eventlog.export.cells import as_text

# XML parsers replace a literal tab or line end in a value by a space.
ESCAPES = {
    "&": "&amp;",
    "<": "&lt;",
    ">": "&gt;",
    '"': "&quot;",
    "\t": "&#9;",
    "\n": "&#10;",
    "\r": "&#13;",
}
INVALID_CHARACTER_PATTERN = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"
# U+FFFE and U+FFFF start with the byte EF.
UNESCAPED_BYTES = bytes(byte for byte in range(32, 256) if byte not in b'&<>"\xef')


def format_attributes(column: pl.Series) -> pl.Series:
    """Return each value as an XES element whose key is the column's name. Nulls stay null."""
    dtype = column.dtype
    if isinstance(dtype, pl.Enum) and len(dtype.categories) < len(column):
        elements = format_attributes(dtype.categories.alias(column.name))
        return elements.gather(column.to_physical())
    xes_type, value_parts = _format_values(column)
    prefix = f'<{xes_type} key="{_escape_key(column.name)}" value="'
    parts = pl.DataFrame({str(index): part for index, part in enumerate(value_parts)})
    element = pl.concat_str(pl.lit(prefix), pl.all(), pl.lit('"/>'))
    return parts.select(element).to_series().alias(column.name)


def _format_values(column: pl.Series) -> tuple[str, list[pl.Series]]:
    """Return the XES type of `column`, and strings whose concatenation is each value."""
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime | pl.Date):
        return "date", _format_dates(column)
    if isinstance(dtype, pl.Duration):
        column = column.dt.total_seconds(fractional=True)
    if column.dtype.is_float() or dtype.is_decimal():
        numbers = column.set(~column.is_finite(), None) if column.dtype.is_float() else column
        return "float", [numbers.cast(pl.String)]
    if dtype == pl.Boolean:
        return "boolean", [column.cast(pl.String)]
    if dtype.is_integer():
        return "int", [column.cast(pl.String)]
    text = column.to_frame("value").select(as_text(pl.col("value"), dtype)).to_series()
    return "string", [_escape_text(text)]


def _escape_text(text: pl.Series) -> pl.Series:
    # Most columns need no escaping, which one scan of their concatenated bytes shows.
    if not text.str.join("").cast(pl.Binary).item().translate(None, UNESCAPED_BYTES):
        return text
    return text.str.replace_all(INVALID_CHARACTER_PATTERN, "\ufffd").str.replace_many(ESCAPES)


@cache
def _escape_key(name: str) -> str:
    return str(_escape_text(pl.Series([name])).item())


def _format_dates(column: pl.Series) -> list[pl.Series]:
    """Formatting each value is slow, so format each distinct day once and look up the time."""
    is_local = isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone is None
    micros = column.dt.epoch("us")
    days, seconds, fraction = (
        micros // 86_400_000_000,
        micros // 1_000_000 % 86_400,
        micros % 1_000_000,
    )
    distinct_days = days.drop_nulls().unique().sort()
    dates = distinct_days.cast(pl.Date).cast(pl.String).str.strip_prefix("+")
    date_indices = distinct_days.search_sorted(days).set(days.is_null(), None)
    parts = [dates.gather(date_indices), _list_times_of_day().gather(seconds)]
    if (fraction != 0).any():
        digits = "." + (fraction + 1_000_000).cast(pl.String).str.slice(1)
        parts.append(digits.set(fraction == 0, ""))
    return parts if is_local else [*parts, pl.repeat("+00:00", len(column), eager=True)]


@cache
def _list_times_of_day() -> pl.Series:
    """Return `THH:MM:SS` for each second of a day."""
    two_digits = pl.Series([f"{number:02}" for number in range(60)])
    seconds = pl.int_range(86_400, eager=True)
    return (
        "T"
        + two_digits.gather(seconds // 3600)
        + ":"
        + two_digits.gather(seconds // 60 % 60)
        + ":"
        + two_digits.gather(seconds % 60)
    )
