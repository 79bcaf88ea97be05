"""The attribute keys of XES, and the keys that `write_xes` adds for `read_xes`."""

from collections.abc import Collection, Iterable, Mapping

from pydantic import BaseModel, ConfigDict

from eventlog.model.metadata import LogMetadata

NAME = "concept:name"
INSTANCE = "concept:instance"
TIMESTAMP = "time:timestamp"
RESOURCE = "org:resource"
TRANSITION = "lifecycle:transition"
START_TIMESTAMP = "start_timestamp"
"""pm4py's key for the start of an event that has a duration. `TIMESTAMP` is then its end."""
NO_USER = "(no user)"

NOTE_KEY = "eventlog_note"
SPAN_KEY = "eventlog_span"
END_KEY = "eventlog_end"
"""An `end_timestamp` that is not after the start. The standard keys show it as an instant."""
DONE_KEY = "eventlog_done"
CANCELLED_KEY = "eventlog_cancelled"

EVENT_KEYS = {"activity": NAME, "timestamp": TIMESTAMP, "user": RESOURCE}
ESCAPE_PREFIX = "source:"


class Note(BaseModel):
    """What `read_xes` needs to restore a log. The field names are part of the file format."""

    model_config = ConfigDict(defer_build=True)

    about: LogMetadata
    types: dict[str, dict[str, str]]
    """For `events` and `cases`, the name of each column's Polars type."""
    activities: list[str]


def assign_keys(
    columns: Iterable[str], standard_keys: Mapping[str, str], reserved_keys: Collection[str] = ()
) -> dict[str, str]:
    """Return each column's key: its standard key, else its name, escaped if that is in use.

    >>> assign_keys(["user", "org:resource", "cost"], EVENT_KEYS)
    {'user': 'org:resource', 'org:resource': 'source:org:resource', 'cost': 'cost'}
    """
    used_keys = {*standard_keys.values(), *reserved_keys}

    def needs_escape(name: str) -> bool:
        is_escaped = name.startswith(ESCAPE_PREFIX)
        return name in used_keys or (is_escaped and needs_escape(name.removeprefix(ESCAPE_PREFIX)))

    return {
        name: standard_keys.get(name) or (ESCAPE_PREFIX + name if needs_escape(name) else name)
        for name in columns
    }


def assign_trace_keys(columns: Iterable[str]) -> dict[str, str]:
    """Return the key of each case column."""
    return assign_keys(columns, {"case_id": NAME}, (DONE_KEY, CANCELLED_KEY))


def assign_event_keys(columns: Collection[str], *, as_transitions: bool) -> dict[str, str]:
    """Return the key of each event column. `as_transitions` is `write_xes`'s `lifecycle`."""
    reserved_keys = [SPAN_KEY, END_KEY, START_TIMESTAMP]
    if as_transitions and "end_timestamp" in columns:
        reserved_keys += [TRANSITION, INSTANCE]
    return assign_keys(columns, EVENT_KEYS, reserved_keys)
