"""The plan of one partition: from the results of its queries to the requested frames.

1. Classify: each source's query evaluates its rules (`queries`).
2. Link: each row gets its header, and each header its case (`linking`).
3. Sort the events if they are requested (`ordering`). Else aggregate them (`unsorted_spans`).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import polars as pl

from eventlog.compiler.columns import HEADER_INDEX, IS_REPEAT, is_header_column
from eventlog.compiler.history_plan import HistoryPlan
from eventlog.compiler.ledger import LEDGER_OUTPUTS, LedgerPlan
from eventlog.compiler.linking import Linker
from eventlog.compiler.ordering import sort_events
from eventlog.compiler.process import CompiledProcess
from eventlog.compiler.queries import QueryBuilder
from eventlog.compiler.scope import Query
from eventlog.compiler.unsorted_spans import aggregate_spans
from eventlog.frames.intervals import LAST_ROW_TIME, TRACKS_DONE
from eventlog.frames.log_frames import CASES, EVENTS, Projection
from eventlog.frames.present import LATEST_TIMES, select_latest_times
from eventlog.frames.relational import Frame, drop_null_rows, gather_columns, to_same_kind
from eventlog.frames.spans import END_POSITION, SPAN_SCHEMA, USER_COUNT, attach_spans
from eventlog.model.columns import CASE_INDEX, SPAN_FLAGS

COMPUTED_CASE_COLUMNS = {*SPAN_SCHEMA, LAST_ROW_TIME, TRACKS_DONE, CASE_INDEX}


class PartitionPlan:
    """The queries for a projection, and the steps that follow them.

    It holds no table, so it can be sent to a worker.

    Args:
        process: The process.
        projection: The requested columns of each frame. It may also name side outputs:
            `LATEST_TIMES`, `LEDGER_OUTPUTS`, and the keys of `side_queries`.
        side_queries: Further queries to run on each partition.
        raw_source: The source whose left-out rows are requested.
    """

    def __init__(
        self,
        process: CompiledProcess,
        projection: Projection,
        side_queries: Mapping[str, Query] | None = None,
        raw_source: str | None = None,
    ) -> None:
        event_schema = process.schemas[EVENTS]
        self.projection, self.rules = projection, process.rules
        self.is_audit = not LEDGER_OUTPUTS.isdisjoint(projection)
        self.ledger = LedgerPlan(process, projection, raw_source)
        self.span_columns = [name for name in projection.get(CASES, ()) if name in SPAN_SCHEMA]
        self.event_columns = self._list_sorted_columns(event_schema)
        read = {*self.event_columns, *self._user_columns, *{"end_timestamp"} & {*event_schema}}
        self.event_types = {
            name: dtype
            for name, dtype in event_schema.items()
            if name in read
            and not is_header_column(name)
            and name not in (*self.rules.columns, CASE_INDEX)
        }

        builder = QueryBuilder(process, read, self.is_audit, raw_source)
        needs_order = bool(self.event_columns) or self.is_audit
        needs_end_times = LATEST_TIMES in projection and "end_timestamp" in read
        needs_events = needs_order or bool(self.span_columns) or needs_end_times
        self.groups = builder.add_sources(needs_order) if needs_events else []
        self.history = HistoryPlan(process, projection, builder)
        if self.history.needs_extents or LATEST_TIMES in projection:
            for source in builder.sources:
                builder.add_headers(source)
        case_columns = [*projection.get(CASES, ()), *self.history.case_columns]
        builder.add_cases([name for name in case_columns if name not in COMPUTED_CASE_COLUMNS])

        self.side_outputs = [*(side_queries or ())]
        self.queries = {**builder.queries, **(side_queries or {})}
        self.header_queries, self.payload = builder.header_queries, builder.payload
        self.header_types = pl.Schema({n: process.types[n] for n in sorted(builder.header_columns)})

    @property
    def _user_columns(self) -> list[str]:
        return ["user"] if USER_COUNT in self.span_columns else []

    def _list_sorted_columns(self, schema: pl.Schema) -> list[str]:
        """Return the columns of the sorted events, or none if the events need no sorting."""
        columns = {*self.projection.get(EVENTS, ())}
        needs_order = "end_timestamp" in schema or END_POSITION in self.span_columns
        if self.span_columns and (columns or needs_order):
            columns |= {CASE_INDEX, "timestamp", "end_timestamp", SPAN_FLAGS, *self._user_columns}
        return [name for name in schema if name in columns]

    def run(self, inputs: Mapping[str, Frame]) -> dict[str, Frame]:
        """Return the requested frames, from the result of each query.

        Lazy inputs give the plan that `log.plan()` shows. It must request the events.
        """
        linker = Linker(inputs, self.header_queries, self.header_types, self.is_audit)
        rows: list[Frame] = [self._link_group(linker, index) for index in range(len(self.groups))]
        outputs = self.history.run(linker)
        if self.event_columns:
            outputs[EVENTS] = self._sort_events(rows, linker)
        if self.event_columns and self.span_columns:
            cases = attach_spans(outputs[CASES].lazy(), outputs[EVENTS].lazy(), self.span_columns)
            outputs[CASES] = to_same_kind(cases, linker.cases)
        if isinstance(linker.headers, pl.DataFrame):
            if self.span_columns and not self.event_columns:
                events = [_select_events(each) for each in rows]
                outputs[CASES] = aggregate_spans(
                    outputs[CASES], events, linker.headers, self.rules, self.span_columns
                )
            if LATEST_TIMES in self.projection:
                outputs[LATEST_TIMES] = _select_latest_times(linker.headers, rows)
            outputs |= self.ledger.run(inputs["cases"], linker.headers, rows)
            outputs |= {name: inputs[name] for name in self.side_outputs}
        return {
            name: outputs[name].select(*columns) if columns else outputs[name]
            for name, columns in self.projection.items()
        }

    def _link_group(self, linker: Linker[Frame], index: int) -> Frame:
        group = self.groups[index]
        rows = pl.concat(map(linker.link_rows, group.queries), how="diagonal_relaxed")
        return (
            linker.mark_repeats(rows, self.rules, group.may_repeat, self.payload)
            if group.has_rules
            else rows
        )

    def _sort_events(self, rows: Sequence[Frame], linker: Linker[Frame]) -> Frame:
        columns: list[str] = [
            CASE_INDEX,
            *(n for n in self.event_columns if n not in ("case_id", CASE_INDEX)),
        ]
        tables: list[Frame] = [_select_events(each) for each in rows]
        events: Frame = sort_events(tables, linker.headers, self.rules, columns, self.event_types)
        return gather_columns(
            events, CASE_INDEX, linker.cases, [*{"case_id"} & {*self.event_columns}]
        )


def _select_events(rows: Frame) -> Frame:
    """Return the rows that meet a rule, have a header, and repeat no other."""
    events = drop_null_rows(rows, [SPAN_FLAGS, HEADER_INDEX])
    return events.remove(pl.col(IS_REPEAT)) if IS_REPEAT in events.collect_schema() else events


def _select_latest_times(headers: pl.DataFrame, rows: Sequence[pl.DataFrame]) -> pl.DataFrame:
    times = [drop_null_rows(headers[CASE_INDEX, "timestamp"], [CASE_INDEX])["timestamp"]]
    for events in (_select_events(each) for each in rows if "end_timestamp" in each):
        has_case = headers[CASE_INDEX].is_not_null().gather(events[HEADER_INDEX])
        times.append(events["end_timestamp"].filter(has_case))
    return select_latest_times(times)
