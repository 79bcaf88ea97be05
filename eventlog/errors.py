"""The exception classes, and functions that format their messages."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

H = TypeVar("H", bound=Hashable)

# Not a context variable: errors are also raised on Polars' own threads.
_uses_command_hints = False


class EventLogError(Exception):
    """Base of every error that this package raises."""

    def __init__(self, message: str) -> None:
        # Polars re-raises an error from a callback with the expression appended.
        super().__init__(message.split("\n\nThis error occurred")[0])


class DeclarationError(EventLogError, ValueError):
    """A declaration or an argument is invalid, or does not match the tables."""


class DataError(EventLogError, ValueError):
    """A file or a value is malformed, ambiguous or over a limit."""


class StoreError(EventLogError):
    """A directory is not the expected store, or cannot be written."""


class SyncError(EventLogError):
    """A request was rejected, failed, or had an unexpected response."""


@contextmanager
def use_command_hints() -> Iterator[None]:
    """Make hints name command-line options instead of Python parameters."""
    global _uses_command_hints
    _uses_command_hints = True
    try:
        yield
    finally:
        _uses_command_hints = False


def format_hint(python: str, command: str) -> str:
    """Return `command` inside `use_command_hints`, else `python`."""
    return command if _uses_command_hints else python


def format_option(name: str, example: str = "") -> str:
    """Format a Python parameter, or the command-line option of the same name.

    >>> format_option("time_zone", "UTC"), format_option("encoding")
    ("time_zone='UTC'", 'encoding=')
    """
    flag = f"--{name.replace('_', '-')} {example}".strip()
    return format_hint(f"{name}={example!r}" if example else f"{name}=", flag)


def format_cause(error: BaseException) -> str:
    """Return the first paragraph of `error`, without the query plan or hints that follow."""
    return str(error).split("\n\n")[0]


def format_list(names: Iterable[object], limit: int = 60) -> str:
    """Quote and join up to `limit` names.

    >>> format_list(["a", "b", "c"], limit=2)
    "'a', 'b' and 1 more"
    """
    quoted = [repr(name) for name in names]
    suffix = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return (", ".join(quoted[:limit]) or "none") + suffix


def find_duplicates(names: Iterable[H]) -> list[H]:
    """Return the names that occur more than once."""
    return [name for name, count in Counter(names).items() if count > 1]


def format_unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Format the message for an unknown `name`, with the closest match and the `known` names."""
    names_by_key = {known_name.casefold(): known_name for known_name in known}
    close_keys = difflib.get_close_matches(name.casefold(), names_by_key)
    matches = [names_by_key[key] for key in close_keys if _is_similar(name.casefold(), key)]
    hint = f" Did you mean {matches[0]!r}?" if matches else ""
    return f"Unknown {kind} {name!r}.{hint} Known: {format_list(names_by_key.values())}."


def _is_similar(name: str, other_name: str) -> bool:
    """Return whether the names differ by a typo or by added words. A shared word is not enough."""
    words, other_words = (re.findall(r"[^\W_]+", text) for text in (name, other_name))
    difference = "".join(word for word in words if word not in other_words)
    other_difference = "".join(word for word in other_words if word not in words)
    if not difference or not other_difference:
        return True
    return difflib.SequenceMatcher(None, difference, other_difference).ratio() > 0.65


def require_known(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    """Raise one `DeclarationError` for all `names` that are not in `known`."""
    known_names: Collection[str] = dict.fromkeys(known)
    names = list(names)
    for name in names:
        if not isinstance(name, str):
            raise DeclarationError(
                f"Expected the {kind}'s name, got the {type(name).__name__} {name!s:.60}."
            )
    if unknown_names := [name for name in names if name not in known_names]:
        messages = (format_unknown(kind, name, known_names) for name in unknown_names)
        raise DeclarationError("\n".join(messages))
