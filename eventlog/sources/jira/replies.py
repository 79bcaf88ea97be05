"""Find Jira's replies in files, directories or Python objects, and load them as JSON bytes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from eventlog.errors import DataError, DeclarationError
from eventlog.io import documents, files

JIRA_SIGNATURE = re.compile(
    rb'"fields"\s*:\s*\{|"(?:statusCategory|issueChangeLogs|histories)"\s*:'
)
JSON_OBJECT_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)*\{\s*"')
SAMPLE_FILE_COUNT, SAMPLE_BYTES = 50, 2**18
INTERNAL_PROPERTY = "sd.public.comment"
# The property's value is an object or that object's JSON text, with a Boolean or a string in it.
INTERNAL_VALUE = re.compile(r"(?i)internal\W+true")


def is_jira(path: Path) -> bool:
    """Return whether the file, or one of the directory's first files, holds Jira's replies."""
    if not path.exists():
        return False
    paths = (documents.list_json_files(path) or _list_unsuffixed_files(path))[:SAMPLE_FILE_COUNT]
    samples = (files.read_first_bytes(Path(name), SAMPLE_BYTES) for name in paths)
    return any(
        JSON_OBJECT_START.match(sample) and JIRA_SIGNATURE.search(sample) for sample in samples
    )


def list_inputs(source: Any) -> list[Any]:
    """Return the inputs in `source`: a `str` path for each file, and each Python object."""
    if isinstance(source, str | os.PathLike | Mapping) or hasattr(source, "raw"):
        source = [source]
    if not isinstance(source, Iterable):
        raise DeclarationError(
            "Expected source to be a path, a Jira reply or a list of those, got "
            f"{type(source).__name__}."
        )
    inputs: list[Any] = []
    for element in source:
        inputs += _list_files(element) if isinstance(element, str | os.PathLike) else [element]
    return inputs


def load_json(path_or_object: Any, name: str) -> bytes:
    """Return one result of `list_inputs` as UTF-8. Errors refer to it as `name`."""
    if isinstance(path_or_object, str):
        data = files.read_text(path_or_object)
    else:
        data = documents.encode_json(path_or_object, _convert_to_builtin)
    if INTERNAL_PROPERTY.encode() not in data:
        return data
    replies = documents.parse_json(data, name)
    _mark_internal_comments(replies)
    return documents.encode_json(replies)


def _list_files(path: str | os.PathLike[str]) -> list[str]:
    if str(path).startswith(("http://", "https://")):
        raise DeclarationError(
            "Expected source to be saved replies, got a URL. Save the replies to the requests "
            "that the manual lists, and pass their directory."
        )
    if not Path(path).exists():
        raise DataError(f"{path}: no such file or directory.")
    return documents.list_json_files(path) + _list_unsuffixed_files(Path(path))


def _list_unsuffixed_files(directory: Path) -> list[str]:
    """Return the files that contain JSON and have no JSON suffix."""
    candidates = (
        path
        for path in directory.rglob("*")
        if not documents.JSON_SUFFIX_PATTERN.search(path.name) and not path.name.startswith(".")
    )
    return sorted(str(path) for path in candidates if path.is_file() and _starts_with_json(path))


def _starts_with_json(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(JSON_OBJECT_START.match(file.read(64)))


def _convert_to_builtin(value: Any) -> Any:
    """Return a client library's resource, or any other container, as a `dict` or `list`."""
    if hasattr(value, "raw"):
        return value.raw
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable):
        return list(value)
    raise DeclarationError(
        f"Expected source to hold Jira's replies as dictionaries, got {type(value).__name__}."
    )


def _mark_internal_comments(replies: list[Any]) -> None:
    """Set Cloud's `jsdPublic` to false, in place, on comments that Server marks by a property."""
    stack: list[Any] = [replies]
    while stack:
        value = stack.pop()
        if isinstance(value, list):
            stack += value
        elif isinstance(value, dict):
            stack += value.values()
            properties = value.get("properties")
            if isinstance(properties, list) and any(map(_is_internal_property, properties)):
                value["jsdPublic"] = False


def _is_internal_property(entity_property: Any) -> bool:
    return (
        isinstance(entity_property, dict)
        and entity_property.get("key") == INTERNAL_PROPERTY
        and bool(INTERNAL_VALUE.search(str(entity_property.get("value"))))
    )
