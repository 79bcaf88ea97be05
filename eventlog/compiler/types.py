"""The type of a column that several sources or logs provide."""

from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from eventlog.errors import DeclarationError, format_list


def find_common_type(name: str, dtypes: Sequence[pl.DataType]) -> pl.DataType:
    """Return the supertype if all `dtypes` are of one family, and String otherwise."""
    distinct = list(dict.fromkeys(dtype for dtype in dtypes if dtype != pl.Null))
    if len(distinct) == 1:
        return distinct[0]
    families = {_get_family(dtype) for dtype in distinct}
    if len(families) == 1 and families != {pl.Enum}:
        frames = [pl.DataFrame(schema={name: dtype}) for dtype in distinct]
        with suppress(pl.exceptions.PolarsError):
            return pl.concat(frames, how="vertical_relaxed").dtypes[0]
    if any(dtype.is_nested() or dtype == pl.Duration for dtype in distinct):
        raise DeclarationError(
            f"The column {name!r} has the types {format_list(distinct)}. Cast it to one type."
        )
    return pl.String()


def _get_family(dtype: pl.DataType) -> object:
    if dtype.is_numeric():
        return "number"
    return pl.Date if dtype == pl.Datetime else dtype.base_type()
