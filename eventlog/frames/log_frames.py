"""`LogFrames`: one partition of a log. Every filter, measure and check is a function of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache

import polars as pl

from eventlog.frames.intervals import SINCE, UNTIL, VALUE, build_intervals

# These frame names are part of the store format.
EVENTS, CASES = "events", "cases"
CHANGES = "changes of "
"""The prefix of the frame with a tracked attribute's changes: `case_id`, `at`, `old` and `new`."""
Projection = Mapping[str, Sequence[str]]
"""The frames that a computation reads, and the columns that it reads of each."""


class LogFrames(Mapping[str, pl.LazyFrame]):
    """Whole cases in the order of their ids, with their events and changes in the log's order.

    `log.apply` passes one to the function that it is given. Frames are created on first access.

    Examples:
        >>> def count_cases(frames: el.LogFrames) -> pl.LazyFrame:
        ...     return frames.cases.select(pl.len())
        >>> log.apply(count_cases).sum().collect().item()
        387
    """

    __eq__ = object.__eq__

    def __init__(
        self,
        names: Iterable[str],
        load_frame: Callable[[str], pl.LazyFrame],
        replaced: Mapping[str, pl.LazyFrame] | None = None,
    ) -> None:
        self.replaced = dict(replaced or {})
        """The frames that differ from those that `load_frame` returns."""
        self._names = dict.fromkeys([*names, *self.replaced])
        self._load_frame = cache(load_frame)

    def __getitem__(self, name: str) -> pl.LazyFrame:
        if name not in self._names:
            raise KeyError(name)
        return self.replaced[name] if name in self.replaced else self._load_frame(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    @property
    def events(self) -> pl.LazyFrame:
        """One row per event, with the columns of `log.events`."""
        return self[EVENTS]

    @property
    def cases(self) -> pl.LazyFrame:
        """One row per case, with the columns of `log.cases`."""
        return self[CASES]

    @property
    def tracked(self) -> list[str]:
        """The case columns that have a history."""
        return list_tracked(self)

    def history(self, attribute: str) -> pl.LazyFrame:
        """Return the intervals in which a tracked attribute had each value.

        Args:
            attribute: A name from `log.tracked`.

        Returns:
            One row per interval, in order, with columns `case_id`, `value`, `since` and `until`.

        Raises:
            KeyError: If `attribute` is not tracked.

        Examples:
            >>> log.apply(lambda frames: frames.history("status")).collect()["value"][0]
            'Feedback'
        """
        intervals = build_intervals(self.cases, self[CHANGES + attribute], attribute)
        return intervals.select("case_id", value=VALUE, since=SINCE, until=UNTIL)

    def get_intervals(self, attribute: str) -> pl.LazyFrame:
        """Return `history(attribute)` under internal column names, with the case index."""
        return build_intervals(self.cases, self[CHANGES + attribute], attribute)

    def with_frames(self, frames: Mapping[str, pl.LazyFrame]) -> LogFrames:
        """Replace frames by name."""
        return LogFrames(self._names, self._load_frame, {**self.replaced, **frames})

    def with_events(self, events: pl.LazyFrame) -> LogFrames:
        return self.with_frames({EVENTS: events})

    def with_cases(self, cases: pl.LazyFrame) -> LogFrames:
        return self.with_frames({CASES: cases})

    def drop_history(self, attributes: Iterable[str]) -> LogFrames:
        dropped = {CHANGES + name for name in attributes}
        replaced = {name: frame for name, frame in self.replaced.items() if name not in dropped}
        return LogFrames((name for name in self if name not in dropped), self._load_frame, replaced)


def list_tracked(frame_names: Iterable[str]) -> list[str]:
    """Return the case columns whose changes are among these frames."""
    return [name.removeprefix(CHANGES) for name in frame_names if name.startswith(CHANGES)]
