"""NumPy kernels. Each is at least twice as fast as the Polars operation that its docstring names.

NumPy releases the interpreter lock in all of them, so partitions run in parallel.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import numpy.typing as npt
import polars as pl

Array = npt.NDArray[Any]
MAX_FILTERED_GROUPS = 4
"""Up to this many, a filter for each group is faster than a sort and a gather."""
INT64 = np.iinfo(np.int64)


def reduce_by_index(
    values: pl.Series, indices: pl.Series, length: int, reduction: Literal["min", "max"]
) -> pl.Series:
    """`group_by(indices).agg(values.min())` or `max`, with a row for each index below `length`."""
    function, identity = (np.minimum, INT64.max) if reduction == "min" else (np.maximum, INT64.min)
    values, indices = _drop_nulls(values, indices)
    result = np.full(length, identity)
    function.at(result, _to_indices(indices), values.to_physical().cast(pl.Int64).to_numpy())
    reduced = pl.Series(values.name, result)
    return reduced.set(reduced == identity, None).cast(values.dtype)


def count_by_index(indices: pl.Series, length: int) -> pl.Series:
    """`group_by(indices).len()`, with a row for each index below `length`."""
    return pl.Series(np.bincount(indices.to_numpy(), minlength=length)).cast(pl.UInt32)


def mark_indices(indices: Iterable[pl.Series], length: int) -> pl.Series:
    """`int_range(length).is_in(concat(indices))`."""
    is_marked = np.zeros(length, bool)
    for each in indices:
        is_marked[_to_indices(each)] = True
    return pl.Series(is_marked)


def take(values: pl.Series, indices: pl.Series) -> pl.Series:
    """`values.gather(indices)`, for Booleans or integers, and no nulls."""
    return pl.Series(values.name, values.to_numpy().take(_to_indices(indices)))


def scatter(values: pl.Series, indices: pl.Series) -> pl.Series:
    """`values.gather(indices.arg_sort())`, for integers and a permutation of their indices."""
    numbers = values.to_numpy()
    result = np.empty_like(numbers)
    result[_to_indices(indices)] = numbers
    return pl.Series(values.name, result)


class DenseMap:
    """`replace_strict`, for integer keys in a narrow range: an array with a slot for each key."""

    def __init__(self, low: int, high: int, max_value: int) -> None:
        # A slot holds its value plus one. The first and the last are for keys out of range.
        self.offset, self.slots = (
            low - 1,
            np.zeros(high - low + 3, np.min_scalar_type(max_value + 1)),
        )

    def insert(self, keys: pl.Series, values: pl.Series | int) -> None:
        numbers = values if isinstance(values, int) else values.to_numpy()
        self.slots[self._to_slots(keys)] = numbers + 1

    def __len__(self) -> int:
        return int(np.count_nonzero(self.slots))

    def get(self, keys: pl.Series) -> pl.Series:
        """Return the value of each key, or null."""
        found = self.slots.take(self._to_slots(keys), mode="clip")
        is_missing = None if found.all() else pl.Series(found == 0)
        found -= 1
        return pl.Series(found) if is_missing is None else pl.Series(found).set(is_missing, None)

    def _to_slots(self, keys: pl.Series) -> Array:
        keys = keys.cast(pl.Int64, strict=False)
        slots: Array = (
            keys.fill_null(self.offset) if keys.has_nulls() else keys
        ).to_numpy() - self.offset
        return slots


def split_rows(rows: pl.DataFrame, groups: pl.Series) -> Iterator[tuple[int, pl.DataFrame]]:
    """`partition_by(groups, as_dict=True).items()`, for small integers."""
    numbers = groups.to_numpy()
    if not len(numbers):
        return
    low, high = int(numbers.min()), int(numbers.max())
    if high - low < MAX_FILTERED_GROUPS:
        pieces = (
            (group, rows.filter(groups == group) if low < high else rows)
            for group in range(low, high + 1)
        )
    else:
        ordered = rows.rechunk()[pl.Series(np.argsort(numbers, kind="stable").astype(np.uint32))]
        counts = np.bincount(numbers)
        offsets = counts.cumsum() - counts
        pieces = (
            (int(group), ordered.slice(offsets[group], counts[group]))
            for group in np.flatnonzero(counts)
        )
    yield from (piece for piece in pieces if piece[1].height)


def count_distinct_by_index(values: pl.Series, indices: pl.Series, length: int) -> pl.Series:
    """`group_by(indices).agg(values.drop_nulls().n_unique())`, with a row for each index."""
    values, indices = _drop_nulls(values, indices)
    if not values.dtype.is_integer() or _count_bits(values) > 32:
        categories = pl.Categorical(pl.Categories.random())
        values = values.cast(pl.String).cast(categories).to_physical()
    value_bits = _count_bits(values)
    dtype = np.uint32 if value_bits + length.bit_length() < 32 else np.uint64
    pairs = np.left_shift(indices.to_numpy(), value_bits, dtype=dtype)
    pairs |= _subtract_minimum(values).astype(dtype, copy=False)
    pairs.sort()
    is_new = np.ones(len(pairs), bool)
    np.not_equal(pairs[1:], pairs[:-1], out=is_new[1:])
    return pl.Series(
        np.bincount((pairs.compress(is_new) >> value_bits).astype(np.intp), minlength=length)
    ).cast(pl.UInt32)


class SortOrder(NamedTuple):
    indices: pl.Series
    """The row indices in sorted order."""
    ties: pl.Series
    """The positions in `indices` whose row equals the previous one in every key."""


def argsort(keys: pl.DataFrame, tie_breakers: pl.DataFrame | None = None) -> SortOrder:
    """`arg_sort_by(keys.columns, maintain_order=True)`, for keys that start with integers.

    The leading keys and the row index are packed into one 64-bit integer, which is sorted. Polars
    then sorts the few rows that this leaves tied, by all keys and then by `tie_breakers`.
    """
    index_bits = keys.height.bit_length()
    packed, free_bits = np.zeros(keys.height, np.uint64), 64 - index_bits
    for key in map(pl.Series.to_physical, keys):
        if not free_bits or not key.dtype.is_integer() or key.has_nulls():
            break
        if (key_bits := _count_bits(key)) > 62:
            break
        kept_bits = min(key_bits, free_bits)
        offsets = _subtract_minimum(key)
        packed <<= kept_bits
        packed |= offsets if kept_bits == key_bits else offsets >> (key_bits - kept_bits)
        free_bits -= kept_bits
    packed <<= index_bits
    packed |= np.arange(keys.height, dtype=np.uint32)
    packed.sort()
    indices = packed.astype(np.uint32)
    indices &= (1 << index_bits) - 1
    packed >>= index_bits

    equals_previous = np.zeros(keys.height + 1, bool)
    np.equal(packed[1:], packed[:-1], out=equals_previous[1:-1])
    positions = np.flatnonzero(equals_previous[:-1] | equals_previous[1:])
    if not len(positions):
        return SortOrder(pl.Series(indices), pl.Series(positions))
    tied_indices = pl.Series("__index", indices[positions])
    tied = keys.hstack(tie_breakers if tie_breakers is not None else [])[tied_indices]
    tied = tied.with_columns(tied_indices).sort(*tied.columns, "__index")
    indices[positions] = tied["__index"].to_numpy()
    is_tie = pl.all_horizontal(pl.col(key).eq_missing(pl.col(key).shift()) for key in keys.columns)
    ties = tied.select(is_tie & (pl.row_index() > 0)).to_series()
    return SortOrder(pl.Series(indices), pl.Series(positions).filter(ties))


def has_duplicates(hashes: pl.Series) -> pl.Series:
    """`hashes.is_duplicated()`, for values that are mostly unique."""
    ordered = np.sort(hashes.to_numpy())
    return hashes.is_in(pl.Series(ordered[1:][ordered[1:] == ordered[:-1]]).implode())


def _to_indices(indices: pl.Series) -> Array:
    return indices.to_numpy().astype(np.intp)


def _drop_nulls(values: pl.Series, indices: pl.Series) -> tuple[pl.Series, pl.Series]:
    if not (values.has_nulls() or indices.has_nulls()):
        return values, indices
    is_valid = values.is_not_null() & indices.is_not_null()
    return values.filter(is_valid), indices.filter(is_valid)


def _count_bits(integers: pl.Series) -> int:
    """Return the number of bits that the range of `integers` needs."""
    if integers.dtype in (pl.Int128, pl.UInt128):
        return 128
    low, high = integers.min(), integers.max()
    return (high - low).bit_length() if isinstance(low, int) and isinstance(high, int) else 0


def _subtract_minimum(integers: pl.Series) -> Array:
    """Return each value's offset from the smallest, as an unsigned integer of the same width."""
    values = integers.to_numpy()
    offsets: Array = values - values.min() if len(values) else values
    return offsets.view(f"u{offsets.itemsize}")
