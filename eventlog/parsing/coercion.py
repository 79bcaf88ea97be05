"""Convert the operands of a SQL operator to a common type, or reject the combination."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from eventlog.errors import DataError, DeclarationError, require_known
from eventlog.model.columns import INSTANT
from eventlog.parsing.columns import FLAGS, parse_instant
from eventlog.parsing.operands import CHANGE_VALUE_COLUMNS, Context, Domain, Operand, build_literal
from eventlog.parsing.text_values import FORMATS, ValueType, parse_text, parse_times_of_day
from eventlog.parsing.times import parse_duration

NUMBER_LITERAL = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)")
ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
MAX_NUMBER_LENGTH = 38
TYPE_NAMES = {
    **dict.fromkeys([pl.String, pl.Categorical, pl.Enum], "text"),
    **dict.fromkeys([pl.Date, pl.Datetime], "timestamp"),
    pl.Boolean: "Boolean",
    pl.Duration: "duration",
    pl.Time: "time of day",
}
LITERAL_EXAMPLES = {
    "number": "a number",
    "Boolean": "TRUE or FALSE",
    "timestamp": "a quoted date, such as '2025-01-31'",
    "duration": "a duration with a unit, such as '30d' or '4h'",
    "time of day": "a quoted time, such as '09:00'",
    "text": "quoted text",
}


def get_type_name(dtype: pl.DataType) -> str:
    """Return the name of the group of types that `dtype` can be compared with."""
    base_type = dtype.base_type()
    return TYPE_NAMES.get(base_type) or ("number" if dtype.is_numeric() else base_type.__name__)


def require_comparable(left: Operand, right: Operand) -> None:
    """Raise unless Polars compares the two types by value."""
    type_names = {get_type_name(left.dtype), get_type_name(right.dtype)}
    if len(type_names) == 1 or "Null" in type_names or type_names == {"number", "Boolean"}:
        return
    # Zero is the same duration in every unit.
    if type_names == {"number", "duration"} and 0 in (left.literal, right.literal):
        return
    if type_names <= {"List", "Array"}:
        return
    if left.literal is not None or right.dtype.is_temporal() > left.dtype.is_temporal():
        left, right = right, left
    raise build_type_error(left, right)


def build_type_error(expected: Operand, actual: Operand) -> DeclarationError:
    """Return the error for `actual`, which does not have the type of `expected`."""
    type_name = get_type_name(expected.dtype)
    example = LITERAL_EXAMPLES.get(type_name, f"a value of type {expected.dtype}")
    return DeclarationError(
        f"{expected.label} is of type {type_name}, but {actual.label} is of type "
        f"{get_type_name(actual.dtype)}. Use {example}."
    )


def coerce_operands(left: Operand, right: Operand, context: Context) -> tuple[Operand, Operand]:
    """Return the operands in types that Polars compares by value."""
    left, right = coerce_text(left, right, context), coerce_text(right, left, context)
    require_comparable(left, right)
    if left.dtype != right.dtype and get_type_name(left.dtype) == "timestamp":
        left, right = align_timestamps([left, right], context)
    return left, right


def coerce_text(operand: Operand, target: Operand, context: Context) -> Operand:
    """Return `operand` in the type of `target` if it is text and `target` is not."""
    if not operand.is_text or target.is_text or target.dtype == pl.Null:
        return operand
    if isinstance(operand.literal, str):
        return parse_literal(operand, target, context)
    value_types: dict[str, ValueType] = {"number": "number", "timestamp": "date"}
    if value_type := value_types.get(get_type_name(target.dtype)):
        return parse_operand(operand, value_type, context)
    if target.dtype == pl.Time:
        parsed = parse_operand(operand, "time", context)
        return operand.with_expr(_to_time(parsed.expr), pl.Time())
    return operand


def parse_operand(
    operand: Operand, value_type: ValueType, context: Context, *, is_strict: bool = True
) -> Operand:
    """Return a text operand parsed as `value_type`, with null for values of another type."""
    if has_words(operand.domain):
        raise DeclarationError(
            f"{operand.label} holds names, not {value_type}s. Use CASE to map them to "
            f"{value_type}s, or CAST({operand.label} AS TEXT) to parse the names."
        )
    if operand.domain.is_text_sum:
        raise DeclarationError(
            f"{operand.label} concatenates text. To add numbers, use CAST(... AS DOUBLE) on each "
            "operand. To concatenate, use ||."
        )
    # Change values belong to many fields, so most of them are expected to be of another type.
    is_strict &= operand.domain.name not in CHANGE_VALUE_COLUMNS
    text, time_zone = context.mask_rejected_rows(operand.text), context.metadata.time_zone
    expr = parse_text(text, value_type, operand.label, time_zone, is_strict=is_strict)
    return operand.with_expr(expr, FORMATS[value_type].dtype)


def has_words(domain: Domain) -> bool:
    """Return whether the values are known not to be all numbers."""
    names = (*domain.values, *domain.order)
    return domain.is_multi_valued or not all(map(NUMBER_LITERAL.fullmatch, names))


def parse_literal(literal: Operand, target: Operand, context: Context) -> Operand:
    """Return a text literal as a value of the type of `target`."""
    text, type_name = str(literal.literal).strip(), get_type_name(target.dtype)
    if type_name == "number" and NUMBER_LITERAL.fullmatch(text):
        return parse_number(text)
    if type_name == "Boolean" and text.lower() in FLAGS:
        return literal.with_expr(pl.lit(FLAGS[text.lower()]), pl.Boolean())
    if type_name == "timestamp":
        return _parse_timestamp_literal(literal, target, context)
    if type_name in ("duration", "time of day") and ":" in text:
        # SAP's times of day are durations.
        duration = parse_times_of_day(pl.Series([text])).item()
        if duration is not None and type_name == "duration":
            return literal.with_expr(pl.lit(duration), pl.Duration("us"))
        if duration is not None and duration < timedelta(days=1):
            return literal.with_expr(pl.lit((datetime.min + duration).time()), pl.Time())
    elif type_name == "duration":
        duration = parse_duration(text.removeprefix("-"), target.label)
        duration *= -1 if text.startswith("-") else 1
        return literal.with_expr(pl.lit(duration), pl.Duration("us"))
    raise build_type_error(target, literal)


def parse_number(text: str) -> Operand:
    """Return the operand of a number literal."""
    if len(text) > MAX_NUMBER_LENGTH or not math.isfinite(float(text)):
        raise DeclarationError(f"The number {text:.50} is too large or has too many digits.")
    return build_literal(int(text) if text.lstrip("+-").isdecimal() else float(text))


def _parse_timestamp_literal(literal: Operand, target: Operand, context: Context) -> Operand:
    text = str(literal.literal)
    is_naive = isinstance(target.dtype, pl.Datetime) and not target.dtype.time_zone
    time_zone = "UTC" if is_naive and not _has_offset(text) else context.metadata.time_zone
    instant = _parse_instant(text, f"The timestamp for {target.label}", time_zone)
    local = instant.astimezone(ZoneInfo(time_zone))
    if is_naive:
        return literal.with_expr(pl.lit(local.replace(tzinfo=None)), pl.Datetime("us"))
    if target.dtype == pl.Date and ":" not in text:
        return literal.with_expr(pl.lit(local.date()), pl.Date())
    return literal.with_expr(pl.lit(instant), INSTANT)


def _parse_instant(text: str, name: str, time_zone: str) -> datetime:
    if ISO_DATE.fullmatch(text):
        # The usual case, for which the general parser takes 10 ms.
        return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(time_zone)).astimezone(UTC)
    try:
        return parse_instant(text, name, time_zone)
    except DataError as error:
        raise DeclarationError(str(error)) from None


def _has_offset(text: str) -> bool:
    return re.search(r"(?i):\d\d(\.\d+)?\s*(z|utc|gmt|[+-]\d)", text) is not None


def _to_time(duration: pl.Expr) -> pl.Expr:
    return (pl.lit(datetime(2000, 1, 1)) + duration).dt.time()


def align_timestamps(operands: Sequence[Operand], context: Context) -> list[Operand]:
    """Convert dates and timestamps to one time zone, if any has one. A date starts at midnight."""
    zones = (getattr(operand.dtype, "time_zone", None) for operand in operands)
    if (time_zone := next(filter(None, zones), None)) is None:
        return [*operands]
    return [convert_time_zone(_localize(operand, context), time_zone) for operand in operands]


def convert_time_zone(operand: Operand, time_zone: str) -> Operand:
    """Return `operand` in `time_zone`, if it is a timestamp with a time zone."""
    dtype = operand.dtype
    if not isinstance(dtype, pl.Datetime) or dtype.time_zone in (None, time_zone):
        return operand
    expr = operand.expr.dt.convert_time_zone(time_zone)
    return operand.with_expr(expr, pl.Datetime(dtype.time_unit, time_zone))


def _localize(operand: Operand, context: Context) -> Operand:
    if operand.dtype == pl.Null or getattr(operand.dtype, "time_zone", None):
        return operand
    time_zone, naive = context.metadata.time_zone, operand.expr.cast(pl.Datetime("us"))
    # A time in the hour that is skipped in spring moves forward.
    candidates = [naive] if time_zone == "UTC" else [naive, naive + timedelta(hours=1)]
    localized = pl.coalesce(
        candidate.dt.replace_time_zone(time_zone, ambiguous="earliest", non_existent="null")
        for candidate in candidates
    )
    return operand.with_expr(localized, pl.Datetime("us", time_zone))


def coerce_branches(branches: Sequence[Operand], context: Context) -> list[Operand]:
    """Return the results of a CASE, or the arguments of COALESCE, in a common type."""
    typed = [branch for branch in branches if branch.dtype != pl.Null]
    if not typed:
        return [*branches]
    target = min(typed, key=lambda branch: (branch.literal is not None, branch.is_text))
    is_text = target.is_text or (
        target.dtype.is_numeric()
        and any(b.is_text and not NUMBER_LITERAL.fullmatch(str(b.literal)) for b in typed)
    )
    if is_text and all(branch.is_text or not branch.dtype.is_nested() for branch in typed):
        return [*branches]
    branches = [coerce_text(branch, target, context) for branch in branches]
    for branch in branches:
        require_comparable(target, branch)
    if target.dtype == pl.Duration:
        zero = target.with_expr(pl.lit(timedelta(0)), pl.Duration("us"))
        return [zero if branch.literal == 0 else branch for branch in branches]
    return align_timestamps(branches, context)


def to_rank(operand: Operand, order: Sequence[str], name: str) -> Operand:
    """Return the index of each value in `order`, which is that of the attribute `name`."""
    if operand.literal is not None:
        require_known(name, [str(operand.literal)], order)
        return build_literal(order.index(str(operand.literal)))
    require_known(name, [value for value in operand.domain.defaults if value], order)
    ranks = operand.text.cast(pl.Enum(order), strict=False).to_physical()
    return operand.with_expr(ranks.cast(pl.Int64), pl.Int64())
