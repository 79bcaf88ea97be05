"""`pause=`: the intervals in which a case's clock is stopped."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import polars as pl

from eventlog.errors import DeclarationError, format_hint, require_known
from eventlog.frames.cases import case_index, is_last_in_case
from eventlog.frames.intervals import SINCE, UNTIL, VALUE, since, until, value
from eventlog.frames.log_frames import CASES, LogFrames
from eventlog.log.event_log import EventLog, require_log
from eventlog.log.expressions import require_history

Pause = str | Sequence[str] | Mapping[str, str | Sequence[object]]
FindPauses = Callable[[LogFrames], pl.LazyFrame]


def resolve_pause(log: EventLog, pause: Pause, statuses: EventLog | None) -> FindPauses | None:
    """Return a function that gives the paused intervals of a partition of `log`."""
    by_attribute = dict(pause) if isinstance(pause, Mapping) else {"status": pause} if pause else {}
    if not by_attribute:
        return None
    if len(by_attribute) > 1:
        raise DeclarationError(f"pause= takes the values of one attribute, got {[*by_attribute]}.")
    [(attribute, named)] = by_attribute.items()
    values = [*named] if isinstance(named, list | tuple | set) else [named]
    source = log if statuses is None else require_log(statuses)
    if attribute in source.tracked:
        require_values(source, attribute, values)
    elif statuses is not None:
        require_known("status", map(str, values), source.activities)
    else:
        require_history(log.metadata)
        hint = format_hint(
            "Name a tracked attribute, as in pause={'state': ['Wait']}. If each row has the "
            "status, "
            "read the table with el.from_snapshots.",
            "If each row has the status, read the table with --snapshots.",
        )
        raise DeclarationError(
            f"pause= needs the history of {attribute!r}, and this log has none. {hint}"
        )

    def find_pauses(frames: LogFrames) -> pl.LazyFrame:
        is_tracked = attribute in frames.tracked
        intervals = frames.get_intervals(attribute) if is_tracked else build_event_intervals(frames)
        return intervals.filter(value.is_in(values, nulls_equal=True)).drop(VALUE)

    return find_pauses if statuses is None else _read_pauses(log, statuses, find_pauses)


def require_values(log: EventLog, attribute: str, values: Sequence[object]) -> None:
    """Raise unless the source lists each value of a tracked attribute, or some case has had it."""
    listed = [
        *log.metadata.orders.get(attribute, ()),
        *log.metadata.lookups.get(attribute, {}).values(),
    ]
    if not {*values} <= {*listed, None}:
        seen = log.history(attribute).select(pl.col("value").unique().drop_nulls().sort()).collect()
        names = [str(each) for each in values if each is not None]
        require_known(attribute, names, map(str, [*listed, *seen.to_series()]))


def _read_pauses(log: EventLog, statuses: EventLog, find_pauses: FindPauses) -> FindPauses:
    if statuses.schemas[CASES]["case_id"] != log.schemas[CASES]["case_id"]:
        raise DeclarationError("The log and its statuses= have case ids of different types.")
    pauses = statuses.apply(lambda frames: find_pauses(frames).select("case_id", SINCE, UNTIL))
    if log.metadata.is_rewound:
        pauses = pauses.filter(since <= log.present).with_columns(
            pl.when(until <= log.present).then(until)
        )
    collected = pauses.collect().lazy()
    return lambda frames: frames.cases.select(case_index, "case_id").join(
        collected, "case_id", maintain_order="left_right"
    )


def build_event_intervals(frames: LogFrames) -> pl.LazyFrame:
    """Return the intervals of a log in which each event starts a status."""
    time = pl.col("timestamp")
    return frames.events.select(
        case_index,
        "case_id",
        pl.col("activity").alias(VALUE),
        time.alias(SINCE),
        pl.when(~is_last_in_case).then(time.shift(-1)).alias(UNTIL),
    )
