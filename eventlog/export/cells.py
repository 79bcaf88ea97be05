"""Convert values to text, for file formats that lack their type."""

import polars as pl


def as_text(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Convert `value` to String. Lists and structs become JSON, and bytes hexadecimal."""
    if dtype.is_nested():
        json_object = pl.struct(value=value).struct.json_encode()
        json_value = json_object.str.strip_prefix('{"value":').str.strip_suffix("}")
        return pl.when(value.is_not_null()).then(json_value)
    return value.bin.encode("hex") if dtype == pl.Binary else value.cast(pl.String)
