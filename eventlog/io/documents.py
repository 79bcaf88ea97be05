"""Split JSON of any layout into one object per row, which Polars decodes in parallel."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import msgspec
import polars as pl

from eventlog._execution.resources import map_parallel
from eventlog.errors import DataError
from eventlog.io.files import JSON_SUFFIX_PATTERN as JSON_SUFFIX_PATTERN

FILE_COLUMN = "__file"
SURROGATE_ESCAPE_PATTERN = re.compile(rb"(?<!\\)(?:\\\\)*\\u[dD][89a-fA-F]")
MAX_LIST_DEPTH = 4
OBJECTS_PER_GROUP = 100
BATCH_BYTES = 2**22
DECODE_BYTES = 2**18
"""Polars decodes twice as fast while its parse tree fits in the CPU cache."""
R = TypeVar("R")
T = TypeVar("T")
Text = bytes | msgspec.Raw

_split_documents = msgspec.json.Decoder(msgspec.Raw).decode_lines


def list_json_files(path: str | os.PathLike[str]) -> list[str]:
    """Return a file, or the JSON files under a directory, as strings: `Path` is too slow here."""
    if not os.path.isdir(path):  # noqa: PTH112
        return [os.fspath(path)]
    return sorted(
        f"{directory}{os.sep}{name}"
        for directory, _, names in os.walk(path)
        for name in names
        if JSON_SUFFIX_PATTERN.search(name) and name[0] != "."
    )


def parse_json(data: bytes, path: str) -> list[Any]:
    """Parse every document in `data` with the standard library, whose errors name the line."""
    documents, decoder, non_space = [], json.JSONDecoder(), re.compile(r"\S")
    try:
        text, offset = data.decode(), 0
        if not text.strip() and path.lower().removesuffix(".gz").endswith(".json"):
            raise ValueError("the file is empty")
        while match := non_space.search(text, offset):
            document, offset = decoder.raw_decode(text, match.start())
            documents.append(document)
    except (ValueError, RecursionError) as error:
        raise _create_json_error(path, error) from None
    return documents


def _create_json_error(path: str, error: Exception) -> DataError:
    if isinstance(error, RecursionError):
        return DataError(
            f"{path}: not valid JSON for this reader: its nesting is over the limit of about "
            "1,000 levels. The file may be corrupt."
        )
    return DataError(f"{path}: not valid JSON ({error}). It may be truncated or an error page.")


def split_objects(data: bytes, path: str, key: str, page_starts: Sequence[str]) -> list[Text]:
    """Return the documents in `data`, with arrays and pages replaced by their elements.

    A page is an object with its elements under `key`. Its first key is `key`, or matches one of
    the patterns `page_starts`.
    """
    is_container, decode_containers = _create_container_decoders(key, tuple(page_starts))

    def flatten_containers(texts: Iterable[Text], depth: int) -> Iterator[Text]:
        for text in texts:
            if depth < MAX_LIST_DEPTH and is_container(text):
                for elements in map(_get_elements, decode_containers(text)):
                    yield from (
                        [text] if elements is None else flatten_containers(elements, depth + 1)
                    )
            else:
                yield text

    try:
        if not is_container(data):
            documents = _split_documents(data)
            return [*(documents if len(documents) == 1 else flatten_containers(documents, 0))]
        # Most files are a single page or array, which needs only one pass.
        with suppress(msgspec.ValidationError):
            container, *others = decode_containers(data)
            if (elements := _get_elements(container)) and not others:
                return [*flatten_containers(elements, 1)]
        return [*flatten_containers(_split_documents(data), 0)]
    except (msgspec.DecodeError, RecursionError) as error:
        values = parse_json(data, path)
        repaired = b"\n".join(map(encode_json, values))
        if repaired == data or not SURROGATE_ESCAPE_PATTERN.search(data):
            raise _create_json_error(path, error) from None
        return split_objects(repaired, path, key, page_starts)


def _get_elements(container: Any) -> list[msgspec.Raw] | None:
    return container if isinstance(container, list) else container.items


@cache
def _create_container_decoders(key: str, page_starts: tuple[str, ...]) -> tuple[Any, Any]:
    start_pattern = rf'\s*(\[|\{{\s*"({"|".join([key, *page_starts])})"\s*:)'
    items_field = ("items", list[msgspec.Raw] | None, msgspec.field(default=None, name=key))
    decoder = msgspec.json.Decoder(list[msgspec.Raw] | msgspec.defstruct("Page", [items_field]))
    return re.compile(start_pattern.encode()).match, decoder.decode_lines


def encode_json(value: Any, convert: Callable[[Any], Any] | None = None) -> bytes:
    """Encode `value`. A lone surrogate, left by a server that truncates text, becomes `?`."""
    try:
        return msgspec.json.encode(value, enc_hook=convert)
    except UnicodeEncodeError:
        return json.dumps(value, ensure_ascii=False, default=convert).encode(errors="replace")


def decode_slices(
    objects_by_file: Iterable[tuple[int, Sequence[Text]]], decode: Callable[[pl.DataFrame], R]
) -> Iterator[R]:
    """Apply `decode` in parallel to batches of objects, with columns `line` and `FILE_COLUMN`."""

    def decode_batch(groups: list[tuple[int, Sequence[Text]]]) -> R:
        lines = [str(text, "utf-8") for _, objects in groups for text in objects]
        file_indices = [file_index for file_index, objects in groups for _ in objects]
        schema = {"line": pl.String(), FILE_COLUMN: pl.UInt32()}
        return decode(pl.DataFrame({"line": lines, FILE_COLUMN: file_indices}, schema))

    groups = (
        (file_index, objects[start : start + OBJECTS_PER_GROUP])
        for file_index, objects in objects_by_file
        for start in range(0, len(objects), OBJECTS_PER_GROUP)
    )
    return map_parallel(decode_batch, iter_batches(groups, lambda group: sum(map(len, group[1]))))


def iter_batches(items: Iterable[T], get_size: Callable[[T], int]) -> Iterator[list[T]]:
    """Yield one or more lists of `items`, each of about `BATCH_BYTES`."""
    batch: list[T] = []
    batch_size = 0
    for item in items:
        if batch_size > BATCH_BYTES:
            yield batch
            batch, batch_size = [], 0
        batch.append(item)
        batch_size += get_size(item)
    yield batch


def decode_lines(lines: pl.Series, dtype: pl.Struct) -> pl.Series:
    """Decode each JSON text in `lines` as `dtype`."""
    decoded = pl.col(lines.name).str.json_decode(dtype)
    rows_per_slice = max(DECODE_BYTES * len(lines) // max(int(lines.estimated_size()), 1), 1)
    slices = [*lines.to_frame().iter_slices(rows_per_slice)] or [lines.to_frame()]
    return pl.concat(rows.select(decoded).to_series() for rows in slices).rechunk()
