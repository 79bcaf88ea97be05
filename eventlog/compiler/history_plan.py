"""The part of a partition's plan that gives the changes of tracked attributes."""

from __future__ import annotations

import polars as pl

from eventlog.compiler.linking import Linker, RowQuery
from eventlog.compiler.ordering import sort_changes
from eventlog.compiler.process import CompiledProcess
from eventlog.compiler.queries import QueryBuilder
from eventlog.frames.cases import join_by_case
from eventlog.frames.intervals import HISTORY_START, LAST_ROW_TIME, TRACKS_DONE
from eventlog.frames.kernels import reduce_by_index
from eventlog.frames.log_frames import CASES, CHANGES, Projection, list_tracked
from eventlog.frames.relational import Frame, gather_columns, map_frame, to_same_kind
from eventlog.model.columns import CASE_INDEX, DONE, INSTANT

FIRST_ROW_TIME = "__first_row_time"
EXTENT_SCHEMA = pl.Schema(
    {CASE_INDEX: pl.UInt32(), FIRST_ROW_TIME: INSTANT, LAST_ROW_TIME: INSTANT}
)


class HistoryPlan:
    """Adds a query to `builder` for each `History` that `projection` depends on.

    Attributes:
        case_columns: The columns that it needs of the case table.
        needs_extents: Whether it needs the times of all sources' headers.
    """

    def __init__(
        self, process: CompiledProcess, projection: Projection, builder: QueryBuilder
    ) -> None:
        requested = list_tracked(projection)
        self.tracks_done = DONE in process.tracked_conditions
        self.conditions = {n: c for n, c in process.tracked_conditions.items() if n in requested}
        self.columns = {
            n: {*projection[CHANGES + n]} for n in requested if n not in self.conditions
        }
        self.case_columns = [
            n for n in projection.get(CASES, ()) if n in (HISTORY_START, LAST_ROW_TIME)
        ]
        for name, condition in self.conditions.items():
            needs_ids = "case_id" in projection[CHANGES + name] or not condition.is_attribute
            for attribute in condition.attributes:
                self.columns.setdefault(attribute, set()).update(
                    ["old", "new"], ["case_id"] * needs_ids
                )
            if not condition.is_attribute:
                self.case_columns += [*condition.condition.meta.root_names(), LAST_ROW_TIME]
        self.needs_extents = not {HISTORY_START, LAST_ROW_TIME}.isdisjoint(self.case_columns)
        self.case_columns += [HISTORY_START] * self.needs_extents

        self.schemas = {name: process.schemas[CHANGES + name] for name in self.columns}
        self.queries = {name: list[RowQuery]() for name in self.columns}
        for history in process.compile_histories(self.columns):
            self.queries[history.attribute].append(
                builder.add_history(history, self.columns[history.attribute])
            )

    def run(self, linker: Linker[Frame]) -> dict[str, Frame]:
        """Return the changes of each attribute, and the cases with their history columns."""
        cases = linker.cases.with_columns(pl.lit(self.tracks_done).alias(TRACKS_DONE))
        if self.needs_extents:
            extents = map_frame(
                linker.headers.select(CASE_INDEX, "timestamp"), _compute_extents, EXTENT_SCHEMA
            )
            joined = join_by_case(cases.lazy(), extents.lazy())
            cases = to_same_kind(
                joined.with_columns(pl.coalesce(HISTORY_START, FIRST_ROW_TIME)), cases
            )
        changes: dict[str, Frame] = {
            name: self._build_changes(name, linker) for name in self.queries
        }
        for name, condition in self.conditions.items():
            inputs: dict[str, pl.LazyFrame] = {n: changes[n].lazy() for n in condition.attributes}
            changes[name] = to_same_kind(condition.derive_changes(cases.lazy(), inputs), cases)
        return {CASES: cases, **{CHANGES + name: rows for name, rows in changes.items()}}

    def _build_changes(self, attribute: str, linker: Linker[Frame]) -> Frame:
        if not self.queries[attribute]:
            return to_same_kind(self.schemas[attribute].to_frame().lazy(), linker.cases)
        changes = sort_changes(
            pl.concat(map(linker.link_changes, self.queries[attribute]), how="diagonal_relaxed")
        )
        return gather_columns(
            changes, CASE_INDEX, linker.cases, [*{"case_id"} & self.columns[attribute]]
        )


def _compute_extents(headers: pl.DataFrame) -> pl.DataFrame:
    times, indices = headers["timestamp"], headers[CASE_INDEX]
    last_index = indices.max()
    length = last_index + 1 if isinstance(last_index, int) else 0
    first, last = (reduce_by_index(times, indices, length, how) for how in ("min", "max"))
    return pl.DataFrame({FIRST_ROW_TIME: first, LAST_ROW_TIME: last}).with_row_index(CASE_INDEX)
