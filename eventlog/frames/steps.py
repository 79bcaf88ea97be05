"""Steps: the transformations between a log's source and its measures, such as filters."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from eventlog.frames.log_frames import CASES, LogFrames, Projection
from eventlog.frames.spans import SPAN_SCHEMA, attach_spans


class Step(NamedTuple):
    """A function from a partition's frames to new ones."""

    transform: Callable[[LogFrames, Projection | None], LogFrames]
    """It is also told which columns of its result are read, or None for all of them."""
    is_per_case: bool = True
    """Whether each case's result depends only on that case. If not, it gets all cases at once."""
    filters_cases: bool = False
    """Whether it removes rows of `cases`. Other frames lose those cases after all steps."""
    keeps_schemas: bool = False

    @classmethod
    def from_function(cls, function: Callable[[LogFrames], LogFrames], **options: bool) -> Step:
        return cls(lambda frames, _: function(frames), **options)

    @classmethod
    def from_case_columns(
        cls,
        names: Collection[str],
        compute: Callable[[LogFrames, Sequence[str]], pl.LazyFrame],
        **options: bool,
    ) -> Step:
        """Return a step that sets these case columns, and computes only those that are read."""
        return cls(partial(_set_case_columns, names, compute), **options)


def _set_case_columns(
    names: Collection[str],
    compute: Callable[[LogFrames, Sequence[str]], pl.LazyFrame],
    frames: LogFrames,
    projection: Projection | None,
) -> LogFrames:
    requested = [name for name in names if projection is None or name in projection.get(CASES, ())]
    return frames.with_cases(compute(frames, requested)) if requested else frames


UPDATE_SPANS = Step.from_case_columns(
    SPAN_SCHEMA,
    lambda frames, columns: attach_spans(frames.cases, frames.events, columns),
    keeps_schemas=True,
)
"""The step that must follow any that changes the events' times or flags, or removes events."""
