"""Time zones, durations, and timestamps in a known format."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import polars as pl

from eventlog.errors import DeclarationError, format_cause, format_option
from eventlog.model.columns import INSTANT

LOCAL_TIME = pl.Datetime("us")
ISO_PATTERN = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(\.\d+)?(Z|[+-][01]\d:?[0-5]\d)?")
DURATION_PART_PATTERN = (
    r"\s*(\d+(?:\.\d+)?)\s*(w(?:eeks?)?|d(?:ays?)?|h(?:ours?)?|m(?:in(?:utes?)?)?|s(?:econds?)?)\s*"
)
DURATION_UNITS = {
    unit[0]: timedelta(**{unit: 1}) for unit in ("weeks", "days", "hours", "minutes", "seconds")
}


def validate_time_zone(time_zone: str) -> str:
    """Return `time_zone` if it is an IANA name, else raise `DeclarationError`."""
    try:
        ZoneInfo(time_zone)
    except (ZoneInfoNotFoundError, ValueError, OSError, TypeError):
        raise DeclarationError(
            f"Unknown time zone {time_zone!r}. Expected an IANA name, such as 'Europe/Berlin' or "
            "'UTC'."
        ) from None
    return time_zone


def localize_times(local_times: pl.Series, time_zone: str) -> pl.Series:
    """Convert local times to UTC.

    An ambiguous time is its first occurrence, and a non-existent time moves forward.
    """
    local_times = local_times.cast(LOCAL_TIME)
    if time_zone == "UTC":
        return local_times.cast(INSTANT)
    # Zone look-ups are slow, so do one per day, and one per value only around offset changes.
    days = local_times.dt.date().to_physical()
    first, last = days.min(), days.max()
    if not isinstance(first, int) or not isinstance(last, int) or last - first > len(days) // 4:
        return _localize_each(local_times, time_zone)
    midnights = pl.int_range(first - 1, last + 3, eager=True).cast(pl.Date).cast(LOCAL_TIME)
    offsets = _localize_each(midnights, time_zone).to_physical() - midnights.to_physical()
    is_constant = (offsets == offsets.shift(1)) & (offsets == offsets.shift(-1))
    instants = local_times.to_physical() + offsets.set(~is_constant, None).gather(days - first + 1)
    indices = instants.is_null().arg_true()
    near_changes = _localize_each(local_times.gather(indices), time_zone)
    return instants.scatter(indices, near_changes.to_physical()).cast(INSTANT)


def _localize_each(local_times: pl.Series, time_zone: str) -> pl.Series:
    def convert_to_utc(times: pl.Series) -> pl.Series:
        zoned = times.dt.replace_time_zone(time_zone, ambiguous="earliest", non_existent="null")
        return zoned.dt.convert_time_zone("UTC")

    instants, day = convert_to_utc(local_times), timedelta(days=1)
    if instants.null_count() == local_times.null_count():
        return instants
    return instants.fill_null(convert_to_utc(local_times - day) + day)


def parse_iso_times(text: pl.Series) -> pl.Series:
    """Parse the values that have the ISO 8601 format of the first value. Others become null.

    The result is in UTC if that format has an offset, and is otherwise local time.
    """
    match = ISO_PATTERN.fullmatch(text.first(ignore_nulls=True) or "")  # type: ignore[arg-type]
    if not match:
        return text.clear(len(text)).cast(pl.Int64).cast(LOCAL_TIME)
    separator, fraction, offset = match.groups("")
    # Polars is fastest with a fixed number of digits, and with no offset to parse.
    fraction_format = f".%{len(fraction) - 1}f" if len(fraction) in (4, 7, 10) else "%.f"
    time_format = f"%Y-%m-%d{separator}%H:%M:%S{fraction_format if fraction else ''}"
    common_offset = None
    if offset and text.str.ends_with(offset).all():
        text, common_offset = text.str.strip_suffix(offset), datetime.strptime(offset, "%z")
    elif offset:
        time_format += "%#z"
    times = text.str.to_datetime(time_format, time_unit="us", strict=False, cache=False)
    # Only a four-digit year shows that the year comes first.
    times = times.set(times.cast(pl.Int64).cast(LOCAL_TIME) < datetime(1000, 1, 1), None)
    return (times - common_offset.utcoffset()).cast(INSTANT) if common_offset else times


def parse_formatted_times(text: pl.Series, timestamp_format: str) -> pl.Series:
    """Parse `text` with a strftime format. Values that do not match become null.

    The result is in UTC if the format has an offset or is `%s`, and is otherwise local time.
    """
    option = format_option("timestamp_format", timestamp_format)
    # Polars has other directives than Python for a fraction and an offset.
    polars_format = timestamp_format.replace(".%f", "%.f").replace("%z", "%#z")
    if "%" not in polars_format or re.search("%[fZ]", polars_format):
        raise DeclarationError(
            f"{option} is not supported. Expected a strftime format such as '%d/%m/%Y %H:%M', "
            "with '.%f', '%3f' or '%6f' for a fraction and '%z' for an offset."
        )
    try:
        parsed = text.str.to_datetime(polars_format, time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        raise DeclarationError(f"{option} is invalid: {format_cause(error)}") from None
    # %Y also matches a two-digit year, as a year of the first century.
    parsed = parsed.set(parsed.dt.year() < 100, None)
    return parsed.cast(INSTANT) if "%s" in polars_format else parsed


def parse_duration(value: timedelta | str, name: str) -> timedelta:
    """Parse the argument `name` as a non-negative duration.

    >>> parse_duration("1d 4h", "target") == timedelta(hours=28)
    True
    """
    if isinstance(value, timedelta) and value >= timedelta(0):
        return value
    if not isinstance(value, str) or not re.fullmatch(
        f"(?:{DURATION_PART_PATTERN})+", value.lower()
    ):
        raise DeclarationError(
            f"{name}: expected a timedelta, or text such as '4h', '30m' or '2d', got {value!r:.60}."
        )
    parts = re.findall(DURATION_PART_PATTERN, value.lower())
    return sum((float(amount) * DURATION_UNITS[unit[0]] for amount, unit in parts), timedelta(0))
