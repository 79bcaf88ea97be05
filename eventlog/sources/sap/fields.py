"""The types and widths of SAP's fields, and parsers for their native and screen formats."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from functools import partial

import polars as pl

from eventlog.errors import DataError
from eventlog.parsing.columns import TIME_OF_DAY_PATTERN, ColumnParser, build_time_of_day
from eventlog.parsing.expressions import map_elementwise

KEY_WIDTHS = {
    **dict.fromkeys(["MANDT", "MANDANT"], 3),
    **dict.fromkeys(["EBELN", "BANFN", "BELNR", "AUGBL", "STBLG", "CHANGENR"], 10),
    **dict.fromkeys(["LIFNR", "KUNNR", "VBELN"], 10),
    **dict.fromkeys(["EBELP", "BNFPO"], 5),
    **dict.fromkeys(["ETENR", "GJAHR"], 4),
    # These are text that may look like a number, so they are never padded.
    **dict.fromkeys(["BUKRS", "WERKS", "EKORG", "ZTERM", "AWKEY"], 0),
    "ZEKKN": 2,
    "POSNR": 6,
}
LINE_NUMBER_WIDTHS = {"EKBE": 4, "RSEG": 6, "BSEG": 3, "BSAK": 3}
"""The width of `BUZEI`, by table."""
OBJECT_ID_WIDTHS = {
    **dict.fromkeys(["EINKBELEG", "BANF", "VERKBELEG", "KRED", "DEBI"], 10),
    "MATERIAL": 18,
    "BELEG": 21,
}
TABLE_KEYS: dict[str, Mapping[str, int]] = {
    "EKKO": {"MANDT": 3, "EBELN": 10},
    "EKPO": {"MANDT": 3, "EBELN": 10, "EBELP": 5},
    "EKET": {"MANDT": 3, "EBELN": 10, "EBELP": 5, "ETENR": 4},
    "EBAN": {"MANDT": 3, "BANFN": 10, "BNFPO": 5},
    "BSEG": {"MANDT": 3, "BUKRS": 4, "BELNR": 10, "GJAHR": 4, "BUZEI": 3},
    "VBAK": {"MANDT": 3, "VBELN": 10},
    "VBAP": {"MANDT": 3, "VBELN": 10, "POSNR": 6},
}
VARIABLE_WIDTH_KEYS = {
    "OBJECTID": ("OBJECTCLAS", OBJECT_ID_WIDTHS),
    "TABKEY": ("TABNAME", {table: sum(key.values()) for table, key in TABLE_KEYS.items()}),
}
"""For each key, the column that determines its width, and the width by that column's value."""
CHANGE_KEY = ("MANDANT", "OBJECTCLAS", "OBJECTID", "CHANGENR")

DATE_FIELDS = {"UDATE", "AEDAT", "BEDAT", "ERDAT", "BADAT"}
DATE_FIELDS |= {"CPUDT", "BUDAT", "BLDAT", "AUGDT", "EINDT"}
TIME_FIELDS = {"UTIME", "CPUTM", "ERZET"}
NUMBER_FIELDS = {"MENGE", "NETPR", "NETWR", "BRTWR", "PEINH", "DMBTR", "WRBTR", "RMWWR"}
CODE_FIELDS = {"OBJECTCLAS", "TABNAME", "FNAME", "CHNGIND", "BSTYP", "SHKZG", "VGABE"}
CODE_FIELDS |= {"BWART", "RETPO", "RBSTAT", "IVTYP", "AWTYP", "TBTKZ", "LOEKZ"}

BLANK_DATE_PATTERN = r"^([0./\- ]*|1/0/(19)?00|0?0\.0?1\.1900|1899-12-3[01].*)$"
ROUNDED_KEY_PATTERN = r"^\d([.,]\d+)?[eE]\+\d+$|^\d{16,}[.,]0+$"
GROUPED_DIGITS_PATTERN = r"^\d{1,3}([.,'\s]\d{3})+$"
ITEM_KEY_WIDTH = 18
TIME_OF_DAY = pl.Duration("us")


def get_optional_code(rows: pl.LazyFrame, field: str) -> pl.Expr:
    """Return the column `field`, or a blank if the export lacks it."""
    return pl.col(field) if field in rows.collect_schema() else pl.lit("").alias(field)


def parse_field(field: str, table: str, schema: pl.Schema, parser: ColumnParser) -> pl.Expr:
    """Return a column as its field's type: padded key, date, time, number, or non-null text."""
    location = f"{parser.where}, column {field!r}"
    parser, column = replace(parser, where=location), pl.col(field)
    if field in DATE_FIELDS:
        return map_elementwise(column, partial(_parse_dates, parser), pl.Date)
    if field in TIME_FIELDS:
        return map_elementwise(column, partial(_parse_times, parser), TIME_OF_DAY)
    if field in NUMBER_FIELDS:
        return parser.build_expression(column, schema[field], pl.Float64())
    text = parser.build_expression(column, schema[field], pl.String())
    if (width := _get_key_width(field, table, schema)) is not None:
        return _pad_key(text, width, location, is_tabkey=field == "TABKEY").alias(field)
    # Without `fill_null`, a filter on the class is pushed down into the scan.
    return text if field == "OBJECTCLAS" else text.fill_null("")


def _get_key_width(field: str, table: str, schema: pl.Schema) -> pl.Expr | None:
    width = LINE_NUMBER_WIDTHS.get(table) if field == "BUZEI" else KEY_WIDTHS.get(field)
    if width is not None:
        return pl.lit(width, pl.UInt8)
    type_field, widths = VARIABLE_WIDTH_KEYS.get(field, ("", {}))
    if type_field not in schema:
        return None
    return pl.coalesce(
        pl.when(pl.col(type_field).cast(pl.String) == type_name).then(pl.lit(width, pl.UInt8))
        for type_name, width in widths.items()
    )


def _pad_key(text: pl.Expr, width: pl.Expr, location: str, is_tabkey: bool) -> pl.Expr:
    """Return the key with its leading zeros restored. A blank key is null."""
    # The second character reveals blanks, and numbers such as 4.5001E+09 that have the full width.
    second_byte = text.cast(pl.Binary).bin.get(1, null_on_oob=True)
    is_irregular = (
        (text.str.len_bytes() != width) | (second_byte < ord("0")) | (second_byte == ord("E"))
    )
    if is_tabkey:
        is_irregular |= _has_zero_item(text, width)
    keys = pl.struct(key=text, width=width, is_irregular=is_irregular)
    return map_elementwise(keys, partial(_pad_key_batch, location, is_tabkey), pl.String)


def _has_zero_item(key: pl.Expr, width: pl.Expr) -> pl.Expr:
    """A spreadsheet keeps 15 digits and zeroes the rest, and no item has the number zero."""
    return (width >= ITEM_KEY_WIDTH) & key.str.ends_with("00000")


def _pad_key_batch(location: str, is_tabkey: bool, batch: pl.Series) -> pl.Series:
    keys = batch.struct.unnest()
    if not keys["is_irregular"].any():
        return keys["key"]
    if keys["key"].head(1000).n_unique() >= 100:
        return _normalize_keys(keys, location, is_tabkey)
    # A low-cardinality key, such as the company code, is normalized once per distinct value.
    distinct = keys.unique()
    distinct = distinct.with_columns(padded=_normalize_keys(distinct, location, is_tabkey))
    joined = keys.join(distinct, keys.columns, "left", nulls_equal=True, maintain_order="left")
    return joined["padded"]


def _normalize_keys(keys: pl.DataFrame, location: str, is_tabkey: bool) -> pl.Series:
    key, width = pl.col("key"), pl.col("width")
    is_rounded = key.str.contains(ROUNDED_KEY_PATTERN) | (_has_zero_item(key, width) & is_tabkey)
    if len(rounded := keys.filter(is_rounded)["key"]):
        raise DataError(
            f"{location}: the key {rounded[0]!r} was saved as a float and may have lost digits. "
            "Export the table again, and keep the column as text."
        )
    trimmed = key.str.normalize("NFKC").str.strip_chars_end().str.replace(r"^(\d+)[.,]00?$", "$1")
    ungrouped = (
        pl.when(trimmed.str.contains(GROUPED_DIGITS_PATTERN))
        .then(trimmed.str.replace_all(r"\D", ""))
        .otherwise(trimmed)
    )
    is_number = key.str.contains(r"^\d+$") & width.is_not_null()
    padded = pl.when(is_number).then(key.str.zfill(width)).when(key != "").then(key)
    return keys.with_columns(ungrouped).select(padded).to_series()


def _parse_dates(parser: ColumnParser, values: pl.Series) -> pl.Series:
    if values.dtype.is_temporal():
        return values.dt.date()
    text = values.cast(pl.String)
    native = text.str.to_date("%Y%m%d", strict=False, cache=False)
    is_native = native.null_count() == text.null_count() and (text.str.len_bytes() == 8).all()
    if is_native and (native > date(1900, 1, 1)).all():
        return native
    distinct = text.drop_nulls().unique()
    cleaned = distinct.str.strip_suffix(".0")
    dates = parser.parse_dates(cleaned.set(cleaned.str.contains(BLANK_DATE_PATTERN), None))
    return text.replace_strict(distinct, dates, default=None, return_dtype=pl.Date)


def _parse_times(parser: ColumnParser, values: pl.Series) -> pl.Series:
    """Return the duration since midnight, so that 24:00:00 can be the next midnight."""
    if isinstance(values.dtype, pl.Duration | pl.Time):
        return values.cast(TIME_OF_DAY)
    if isinstance(values.dtype, pl.Datetime):
        return values.dt.time().cast(TIME_OF_DAY)
    text = values.cast(pl.String)
    number = text.str.strip_suffix(".0").cast(pl.UInt32, strict=False).cast(pl.Int64)
    hour, minute, second = number // 10_000, number // 100 % 100, number % 100
    microseconds = (hour * 3600 + minute * 60 + second) * 1_000_000
    is_invalid = (minute > 59) | (second > 59) | (number > 240_000)
    native = microseconds.set(is_invalid, None).cast(TIME_OF_DAY)
    expected = "a time such as 090500 or 09:05:00"
    return parser.parse_remaining(text, native, _parse_screen_times, expected)


def _parse_screen_times(text: pl.Series) -> pl.Series:
    # A workbook stores 24:00 as the start of its first day.
    text = text.str.replace(r"^1900-01-01 00:00:00$", "24:00:00").str.to_lowercase()
    groups = text.str.extract_groups(f"^{TIME_OF_DAY_PATTERN}$").struct.unnest()
    is_match = pl.col("hour").is_not_null()
    return groups.select(pl.when(is_match).then(build_time_of_day())).to_series()
