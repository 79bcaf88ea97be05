"""Parse a text column as numbers, Booleans, dates or timestamps, in any common format."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from typing import NoReturn

import polars as pl

from eventlog.errors import DataError, DeclarationError, format_hint, format_option
from eventlog.model.columns import INSTANT
from eventlog.parsing.expressions import map_elementwise
from eventlog.parsing.times import (
    localize_times,
    parse_formatted_times,
    parse_iso_times,
    validate_time_zone,
)

NULL_TOKENS = [
    *("", "NULL", "null", "\\N", "None"),
    *("NA", "N/A", "n/a", "#N/A", "NaT", "nan", "NaN"),
    *("0000-00-00", "0000-00-00 00:00:00"),
]
FLAGS = {
    **dict.fromkeys(["1", "1.0", "t", "true", "y", "yes", "x", "j", "ja", "wahr", "on"], True),
    **dict.fromkeys(["0", "0.0", "f", "false", "n", "no", "nein", "falsch", "off"], False),
}
MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    token: str(number)
    for number, name in enumerate(MONTHS.split(), 1)
    for token in (name, name[:3], name[:4])
}
TIME_OF_DAY_PATTERN = (
    r"(?<hour>\d{1,2}):(?<minute>\d{2})(?::(?<second>\d{2})(?:[.,](?<fraction>\d+))?)?"
    r"\s*(?<meridiem>[ap]m)?"
)
TIMESTAMP_PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?<part1>\d{1,4}|[a-z]+)(?<separator>[-./ ]) ?(?<part2>\d{1,2}|[a-z]+)[-./, ]+"
    # A hyphen without spaces would start an offset, as in the XML date 2024-01-31-05:00.
    rf"(?<part3>\d{{1,4}})(?:(?:[t/:_]|[,.]? +(?:at |- )?){TIME_OF_DAY_PATTERN}\s*"
    r"(?<utc>z|utc|gmt)?(?:(?<sign>[+-])(?<offset_hours>\d{2}):?(?<offset_minutes>\d{2})?)?)?$"
)
# Each pattern is rewritten to a form that TIMESTAMP_PATTERN matches.
TIMESTAMP_REWRITES = {
    r"^(\d{4})(\d\d)(\d\d)[t ]?(\d\d)(\d\d)(\d\d)": "$1-$2-$3 $4:$5:$6",
    r"^(\d{4})(\d\d)(\d\d)( |$)": "$1-$2-$3$4",
    r"^(.{6,}?)[- ](\d\d?)\.(\d\d)\.(\d\d)\b": "$1 $2:$3:$4",
}
YEAR_LAST_PATTERN = r"^\s*(\d{1,2})[-/] ?(\d{1,2})[-/] ?(\d{4}|\d{2})(?:\D|$)"
NUMBER_CHARACTERS = {
    **{chr(ord(character) + 0xFEE0): character for character in "0123456789+-.,"},  # Full-width.
    **{"\u2212": "-", "\u2019": "'", "\u00a0": " ", "\u202f": " "},
}
SERIAL_DATE_PATTERN = re.compile(r"[1-7]\d{4}([.,]\d+)?")
TimeLike = datetime | date | str
SeriesParser = Callable[[pl.Series], pl.Series]


def normalize_key(column: pl.Expr, dtype: pl.DataType) -> tuple[pl.Expr, pl.DataType]:
    """Return an id column as integers or text, and its dtype.

    pandas stores integers with nulls as floats, and the id 7.0 must equal 7.
    """

    def parse_ids(values: pl.Series) -> pl.Series:
        return ColumnParser(f"Id column {values.name!r}").parse_integers(values)

    if dtype.is_float():
        return map_elementwise(column, parse_ids, pl.Int64), pl.Int64()
    if isinstance(dtype, pl.Categorical | pl.Enum | pl.Null | pl.Int128 | pl.UInt128):
        return column.cast(pl.String), pl.String()
    return column, dtype


def infer_day_first(column: pl.LazyFrame) -> bool | None:
    """Return whether dates such as 01/02/2024 are day-first, or None if no value decides it."""
    parts = column.select(pl.first().str.extract_groups(YEAR_LAST_PATTERN).struct.unnest())
    first, second, third = (pl.nth(index).cast(pl.Int16) for index in range(3))
    # 24/01/31 may start with its year, but 1/02/24 and 24/01/99 cannot.
    ends_with_year = (third > 31) | (third == 0) | (pl.nth(0).str.len_bytes() == 1)
    # Nor can twenty years have had all their events on a few days of the month.
    starts_with_day = (first.n_unique() > 20) & (first.n_unique() > 2 * third.n_unique())
    is_year_last = ends_with_year.any() | starts_with_day
    is_day_first, is_month_first = (
        parts.select(day=(first > 12).any() & is_year_last, month=(second > 12).any())
        .collect()
        .row(0)
    )
    return bool(is_day_first) if is_day_first or is_month_first else None


def infer_decimal(values: pl.Series, marks: str = ".,") -> str | None:
    """Return which of `marks` is the decimal mark of `values`, or None if no value decides it."""
    values = values.filter(~values.str.contains(r"\d[eE]"))
    for mark in marks:
        other_mark = "." if mark == "," else ","
        evidence_patterns = [
            rf"[{mark}](\d{{1,2}}|\d{{4,}})\D*$",
            rf"[{other_mark}]\d{{3}}[.,]",
            rf"(^\D*0|\d{{4}})[{mark}]\d",
        ]
        if values.str.contains("|".join(evidence_patterns)).any():
            return mark
    return None


@dataclass(frozen=True)
class ColumnParser:
    """The options for parsing one column."""

    where: str
    """The column's location, with which error messages start."""
    time_zone: str | None = None
    day_first: bool | None = None
    decimal: str | None = None
    is_workbook: bool = False
    """A workbook's number and date cells have a fixed format, whatever its text cells have."""
    is_file: bool = False
    """Whether error messages can suggest the options of `read_table`."""
    timestamp_format: str | None = None
    """A strftime format for timestamps, and for dates if it has no time of day."""

    def build_expression(
        self, column: pl.Expr, source_dtype: pl.DataType, target_dtype: pl.DataType
    ) -> pl.Expr:
        """Convert `column` to `target_dtype`, with a native expression if it needs no parsing."""
        if source_dtype == target_dtype:
            return column
        is_integer_cast = target_dtype.is_numeric() or target_dtype == pl.Boolean
        if source_dtype == pl.Null or (source_dtype.is_integer() and is_integer_cast):
            return column.cast(target_dtype)
        is_zoned = isinstance(source_dtype, pl.Datetime) and source_dtype.time_zone
        if is_zoned and target_dtype == INSTANT:
            return column.dt.convert_time_zone("UTC").dt.cast_time_unit("us")
        if isinstance(target_dtype, pl.String | pl.Categorical):
            text = column.cast(pl.String)
            text = text.str.strip_suffix(".0") if source_dtype.is_float() else text
            return text.cast(target_dtype)
        if source_dtype.is_temporal() and target_dtype == INSTANT:
            self._require_time_zone()
        return map_elementwise(column, self.get_parser(target_dtype), target_dtype)

    def get_parser(self, dtype: pl.DataType) -> SeriesParser:
        """Return the function that parses a series as `dtype`."""
        if dtype.is_integer():
            return lambda values: self._cast_numbers(self.parse_integers(values), dtype)
        if dtype.is_float():
            return lambda values: self._cast_numbers(self.parse_numbers(values), dtype)
        parsers = {
            INSTANT: self.parse_instants,
            pl.Date(): self.parse_dates,
            pl.Boolean(): self.parse_booleans,
        }
        if dtype not in parsers:
            raise DeclarationError(
                f"{self.where}: cannot be read as {dtype}. Expected String, Categorical, Boolean, "
                "Date, Datetime, an integer type or a float type."
            )
        return parsers[dtype]

    def _cast_numbers(self, numbers: pl.Series, dtype: pl.DataType) -> pl.Series:
        result = numbers.cast(dtype, strict=False)
        if result.null_count() > numbers.null_count():
            value = numbers.filter(result.is_null()).drop_nulls()[0]
            self._raise_parse_error(value, f"a number that fits {dtype}")
        return result

    def _raise_parse_error(self, value: object, expected: str, hint: str = "") -> NoReturn:
        text = str(value)[:80]
        if self.is_file and not re.search(r"\d", text):
            option = format_hint(f"null_values={text[:20]!r}", f"--null {text[:20]!r}")
            hint = f" If it means null, pass {option}."
        raise DataError(f"{self.where}: cannot read {text!r}. Expected {expected}.{hint}")

    def parse_remaining(
        self,
        values: pl.Series,
        parsed: pl.Series,
        parse_fallback: SeriesParser,
        expected: str,
        get_hint: Callable[[str], str] = lambda _: "",
    ) -> pl.Series:
        """Fill the nulls of `parsed` by applying `parse_fallback` to the distinct unparsed values.

        A value that it cannot parse either raises a `DataError` that names `expected`.
        """
        if parsed.null_count() == values.null_count():
            return parsed
        text = values.cast(pl.String)
        unparsed = text.filter(parsed.is_null()).drop_nulls().unique(maintain_order=True)
        unparsed = unparsed.filter(~unparsed.str.strip_chars().is_in(NULL_TOKENS))
        results = parse_fallback(unparsed.str.strip_chars())
        if results.has_nulls():
            value = unparsed.filter(results.is_null())[0]
            self._raise_parse_error(value, expected, get_hint(value))
        fallback = text.replace_strict(unparsed, results, default=None, return_dtype=parsed.dtype)
        return parsed.zip_with(parsed.is_not_null(), fallback)

    def parse_integers(self, values: pl.Series) -> pl.Series:
        """Return `values` as Int64."""
        if not values.dtype.is_float():
            values = values.cast(pl.String)
        parsed = values.cast(pl.Int64, strict=False)
        if values.dtype.is_float():
            parsed = parsed.set(parsed != values, None)
        return self.parse_remaining(
            values, parsed, self._parse_localized_integers, "a whole number", self._get_integer_hint
        )

    def _parse_localized_integers(self, text: pl.Series) -> pl.Series:
        # Three zeros may follow a thousands separator.
        text = _normalize_number(text).str.replace(r"[.,]00?$", "")
        group_marks = " '" + {".": ",", ",": ".", None: ""}[self.decimal]
        is_grouped = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}([{group_marks}]\d{{3}})+$")
        digits = text.str.replace_all(f"[{group_marks}]", "").zip_with(is_grouped, text)
        return digits.cast(pl.Int64, strict=False)

    def _get_integer_hint(self, value: str) -> str:
        match = re.search(r"\d([.,])\d{3}\b", value)
        if not match or self.decimal or not self.is_file:
            return ""
        option = format_option("decimal", "." if match[1] == "," else ",")
        return f" If {match[1]!r} is a thousands separator, pass {option}."

    def parse_booleans(self, values: pl.Series) -> pl.Series:
        """Return `values` as Boolean."""

        def parse_tokens(text: pl.Series) -> pl.Series:
            tokens = text.str.to_lowercase()
            return tokens.replace_strict(FLAGS, default=None).cast(pl.Boolean)

        nulls = _create_nulls(values, pl.Boolean())
        return self.parse_remaining(values, nulls, parse_tokens, "true or false, 1 or 0")

    def parse_numbers(self, values: pl.Series) -> pl.Series:
        """Return `values` as Float64."""
        if values.dtype.is_numeric():
            return values.cast(pl.Float64)
        expected = "a number" + (f" with the decimal mark {self.decimal!r}" if self.decimal else "")
        nulls = _create_nulls(values, pl.Float64())
        return self.parse_remaining(values, nulls, self._parse_localized_numbers, expected)

    def _parse_localized_numbers(self, text: pl.Series) -> pl.Series:
        text = _normalize_number(text).str.replace_all(r"[\s']", "")
        with_point, with_comma = _parse_floats(text, ".", ","), _parse_floats(text, ",", ".")
        if self.decimal == ".":
            return with_point
        if self.decimal == ",":
            return with_comma.fill_null(with_point) if self.is_workbook else with_comma
        if len(ambiguous := text.filter(with_point != with_comma)):
            raise DataError(
                f"{self.where}: in {ambiguous[0]!r} the mark could be a decimal mark or a "
                f"thousands separator. Pass {format_option('decimal', '.')} or "
                f"{format_option('decimal', ',')}."
            )
        return with_point.fill_null(with_comma)

    def parse_dates(self, values: pl.Series) -> pl.Series:
        """Return `values` as Date."""
        if values.dtype.is_temporal():
            return values.dt.date()
        text = values.cast(pl.String)
        if self.timestamp_format and not re.search("%-?[HIklTRXrcs+]", self.timestamp_format):
            return self._parse_with_format(text, self.timestamp_format).dt.date()
        parsed = text.str.to_date("%Y-%m-%d", strict=False)
        return self.parse_remaining(
            text,
            # Only a four-digit year shows that the year comes first.
            parsed.set(parsed < date(1000, 1, 1), None),
            lambda unparsed: self._parse_times_and_offsets(unparsed)["local_time"].dt.date(),
            "a date such as 2024-01-31",
            self._get_timestamp_hint,
        )

    def parse_instants(self, values: pl.Series) -> pl.Series:
        """Return `values` as timestamps in UTC."""
        if values.dtype.is_temporal():
            return localize_times(values, self._require_time_zone())
        text = values.cast(pl.String)
        if self.timestamp_format:
            return self._convert_to_utc(self._parse_with_format(text, self.timestamp_format), text)
        return self.parse_remaining(
            text,
            self._convert_to_utc(parse_iso_times(text), text),
            self._parse_any_instants,
            "a time such as 2024-01-31T09:05:00Z",
            self._get_timestamp_hint,
        )

    def _get_timestamp_hint(self, value: str) -> str:
        if SERIAL_DATE_PATTERN.fullmatch(value.strip()):
            return (
                " This looks like a spreadsheet's serial date. Format the column as a date in the "
                "spreadsheet, and save it again."
            )
        option = format_hint("read_table(timestamp_format=)", "--timestamp-format")
        return f" For another format, use {option}." if self.is_file else ""

    def _parse_with_format(self, text: pl.Series, timestamp_format: str) -> pl.Series:
        def parse_times(values: pl.Series) -> pl.Series:
            parsed = parse_formatted_times(values, timestamp_format)
            if self.is_workbook and parsed.dtype != INSTANT:
                return parsed.fill_null(parse_formatted_times(values, "%Y-%m-%d %H:%M:%S.%f"))
            return parsed

        expected = f"a value that matches {format_option('timestamp_format', timestamp_format)}"
        return self.parse_remaining(text, parse_times(text), parse_times, expected)

    def _convert_to_utc(self, times: pl.Series, text: pl.Series) -> pl.Series:
        """Localize `times` unless they have a zone. `text` is what they were parsed from."""
        if times.dtype == INSTANT or not times.count():
            return times.cast(INSTANT)
        time_zone = self.time_zone or self._require_time_zone(text.filter(times.is_not_null())[0])
        return localize_times(times, time_zone)

    def _require_time_zone(self, example: str | None = None) -> str:
        if self.time_zone is None:
            subject = f"the time {example!r} has" if example else "the times have"
            raise DataError(
                f"{self.where}: {subject} no time zone. Pass the zone of the system that wrote "
                f"it, as in {format_option('time_zone', 'Europe/Berlin')} or "
                f"{format_option('time_zone', 'UTC')}."
            )
        return self.time_zone

    def _parse_any_instants(self, text: pl.Series) -> pl.Series:
        local_times, offsets = self._parse_times_and_offsets(text)
        localized = self._convert_to_utc(local_times.set(offsets.is_not_null(), None), text)
        return (local_times - offsets).cast(INSTANT).fill_null(localized)

    def _parse_times_and_offsets(self, text: pl.Series) -> pl.DataFrame:
        """Return `local_time` and its `offset` from UTC, for text in any common format."""
        normalized = text.str.to_lowercase()
        for pattern, replacement in TIMESTAMP_REWRITES.items():
            normalized = normalized.str.replace(pattern, replacement)
        parts = normalized.str.extract_groups(TIMESTAMP_PATTERN).struct.unnest()
        parts = parts.with_columns(
            text=text,
            is_year_first=pl.col("part1").str.contains(r"^\d{4}$"),
            is_day_first=pl.when(pl.col("part1").str.contains("[a-z]"))
            .then(False)
            # Dotted dates are day-first in every locale that uses them.
            .when(pl.col("part2").str.contains("[a-z]") | (pl.col("separator") == "."))
            .then(True)
            .otherwise(pl.lit(self.day_first, pl.Boolean)),
        )
        self._require_date_order(parts)
        return parts.select(
            local_time=_build_date().cast(pl.Datetime("us")) + build_time_of_day(),
            offset=_build_offset(),
        )

    def _require_date_order(self, parts: pl.DataFrame) -> None:
        part1, part2, part3 = pl.col("part1"), pl.col("part2"), pl.col("part3")
        undecided = parts.filter(~pl.col("is_year_first"), pl.col("is_day_first").is_null())
        options = format_hint("day_first=True or day_first=False", "--day-first or --no-day-first")
        if len(rows := undecided.filter(part1.str.len_bytes() == 2, part3.str.len_bytes() == 2)):
            raise DataError(
                f"{self.where}: in the date {rows['text'][0]!r} the year could come first or last. "
                f"If last, pass {options}. If first, save it with a year of four digits."
            )
        is_ambiguous = part1.cast(pl.Int32, strict=False) != part2.cast(pl.Int32, strict=False)
        if len(rows := undecided.filter(is_ambiguous)):
            raise DataError(
                f"{self.where}: the date {rows['text'][0]!r} could be day-first or month-first. "
                f"Pass {options}."
            )


def _normalize_number(text: pl.Series) -> pl.Series:
    """Convert to ASCII digits and spaces, and `5-` or `(5)` to `-5`."""
    return text.str.replace_many(NUMBER_CHARACTERS).str.replace(r"^(?:(.*)-|\((.*)\))$", "-$1$2")


def _parse_floats(text: pl.Series, decimal_mark: str, group_mark: str) -> pl.Series:
    fraction = rf"([{decimal_mark}]\d*)?"
    integer = rf"(\d*|[1-9]\d{{0,2}}([{group_mark}]\d{{3}})+)"
    is_valid = text.str.contains(rf"^[-+]?({integer}{fraction}|\d+{fraction}[eE][-+]?\d+)$")
    normalized = text.str.replace_all(group_mark, "", literal=True).str.replace(",", ".")
    return normalized.cast(pl.Float64, strict=False).set(~is_valid, None)


def _build_date() -> pl.Expr:
    """Build the date from its three parts, `is_year_first` and `is_day_first`."""
    part1, part2, part3 = pl.col("part1"), pl.col("part2"), pl.col("part3")
    is_year_first, is_day_first = pl.col("is_year_first"), pl.col("is_day_first")
    century = (
        pl.when(part3.str.len_bytes() != 2).then(0).when(part3 < "70").then(2000).otherwise(1900)
    )
    year = (
        pl.when(is_year_first)
        .then(part1.cast(pl.Int32, strict=False))
        .otherwise(part3.cast(pl.Int32) + century)
    )
    valid_year = pl.when(year > 0, is_year_first | (year >= 1000)).then(year)
    month = pl.when(is_year_first | is_day_first).then(part2).otherwise(part1)
    day = pl.when(is_year_first).then(part3).when(is_day_first).then(part1).otherwise(part2)
    iso_date = pl.format("{}-{}-{}", valid_year, month.replace(MONTH_NUMBERS), day)
    return iso_date.str.to_date("%Y-%m-%d", strict=False)


def build_time_of_day() -> pl.Expr:
    """Build the time since midnight from the groups of `TIME_OF_DAY_PATTERN`. 24:00 is valid."""
    hour, minute, second = map(_parse_group, ("hour", "minute", "second"))
    meridiem = pl.col("meridiem")
    hours = pl.when(meridiem.is_null()).then(hour).otherwise(hour % 12 + 12 * (meridiem == "pm"))
    seconds = hours * 3600 + minute * 60 + second
    microseconds = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    return pl.when(
        minute < 60, second < 60, seconds <= 86_400, meridiem.is_null() | (hour <= 12)
    ).then(pl.duration(seconds=seconds, microseconds=microseconds))


def _build_offset() -> pl.Expr:
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    minutes = sign * (_parse_group("offset_hours") * 60 + _parse_group("offset_minutes"))
    return pl.when(pl.coalesce("utc", "sign").is_not_null()).then(pl.duration(minutes=minutes))


def _parse_group(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64).fill_null(0)


def _create_nulls(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    return pl.Series(values.name, dtype=dtype).extend_constant(None, len(values))


def parse_instant(value: TimeLike, name: str, time_zone: str | None = None) -> datetime:
    """Parse the argument `name` as a timestamp in UTC."""
    if not isinstance(value, str | date):
        raise DeclarationError(f"{name}: expected a time, such as '2025-01-31', got {value!r:.60}.")
    text = value if isinstance(value, str) else value.isoformat()
    is_year_last = re.match(YEAR_LAST_PATTERN, text)
    day_first = infer_day_first(pl.LazyFrame({"text": [text]})) if is_year_last else False
    if day_first is None:
        raise DataError(f"{name}: {text!r} could be day-first or month-first. Write it year first.")
    parser = ColumnParser(name, time_zone and validate_time_zone(time_zone), day_first)
    timestamp = parser.parse_instants(pl.Series([text])).item()
    if not isinstance(timestamp, datetime):
        raise DataError(f"{name}: cannot read {text!r}. Expected a time, such as '2025-01-31'.")
    return timestamp
