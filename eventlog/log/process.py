"""A process: a case table and its event sources, and the ways to vary one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import polars as pl

from eventlog._execution.pipeline import Pipeline
from eventlog._execution.table_source import TableSource
from eventlog.compiler.process import CompiledProcess
from eventlog.errors import DeclarationError, require_known
from eventlog.frames.steps import Step
from eventlog.log import people
from eventlog.log.event_log import EventLog
from eventlog.model.declarations import (
    Activity,
    EventSource,
    InputTables,
    ProcessDeclaration,
    Rule,
    Span,
    first,
    last,
    to_expression,
)


class Process(ProcessDeclaration):
    """A case table and its event sources."""

    def build(
        self, tables: InputTables, *, language: str | None = None, time_zone: str | None = None
    ) -> EventLog:
        """Check the declarations against the tables' columns and return the lazy log."""
        compiled = CompiledProcess(self, tables, language, time_zone)
        log = EventLog(
            Pipeline.from_source(TableSource(compiled)), compiled.metadata, {"": compiled}
        )
        names = self.people and self.people(compiled.scope)
        if names is None:
            return log
        step = Step.from_function(partial(people.replace_ids_with_names, names, compiled.metadata))
        return log.with_steps(step).with_metadata(has_names=True)

    def source(self, name: str) -> EventSource:
        by_name = {source.name: source for source in self.sources}
        require_known("source", [name], by_name)
        return by_name[name]

    def with_activities(self, source: str, *activities: Activity) -> Process:
        """Put rules before a source's own, in place of any of the same name."""
        old = self.source(source)
        names = {activity.name for activity in activities}
        rules: list[Activity] = [Rule.of(activity, is_added=True) for activity in activities]
        rules += [activity for activity in old.activities if activity.name not in names]
        new = old.model_copy(update={"activities": tuple(rules)})
        return self._with([new if each is old else each for each in self.sources])

    def with_sources(self, *sources: EventSource) -> Process:
        """Add sources."""
        return self._with([*self.sources, *sources])

    def without(self, *names: str) -> Process:
        """Drop activities. Their rows yield no event and do not fall through to a later rule."""
        if all(source.activity is None for source in self.sources):
            require_known("activity", names, self._activities())
        if needed := [name for name in names if self.span and name in self.span.names]:
            raise DeclarationError(
                f"Cannot drop {needed[0]!r}: the process's span needs it for throughput. "
                "To hide its events, use log.filter_events."
            )
        return self._with([_dropping(source, names) for source in self.sources])

    def only(self, *names: str) -> Process:
        """Keep just these sources or activities, for debugging. The cases keep their outcome.

        If the span's start or end is left out, the first or last event stands in for it.
        """
        sources = [source.name for source in self.sources]
        if all(source.activity is None for source in self.sources):
            require_known("source or activity", names, [*sources, *self._activities()])
        kept, unused = [], [*self.unused_sources]
        for source in self.sources:
            others = [rule.name for rule in source.activities if rule.name not in names]
            if source.name in names:
                kept.append(source)
            elif source.activity is not None:
                wanted = to_expression(source.activity).cast(pl.String)
                update = {"activity": pl.when(wanted.is_in(names)).then(wanted), "names": None}
                kept.append(_dropping(source, others).model_copy(update=update))
            elif len(others) < len(source.activities):
                kept.append(_dropping(source, others))
            else:
                unused.append(source)
        process = self._with([_unguarded(source) for source in kept])
        return process.model_copy(
            update={"span": self._span_of(kept, names), "unused_sources": tuple(unused)}
        )

    def _span_of(self, sources: Sequence[EventSource], names: Sequence[str]) -> Span | None:
        if self.span is None:
            return None
        held = {
            r.name
            for source in sources
            for r in map(Rule.of, source.activities)
            if not r.is_dropped
        }
        is_whole = any(s.activity is not None and s.name in names for s in sources)
        ends = {"start": first(), "end": last()}
        lost = {
            side: any_event
            for side, any_event in ends.items()
            if (own := getattr(self.span, side).names)
            and not is_whole
            and not {*own} & {*held, *names}
        }
        return self.span.model_copy(update=lost)

    def _activities(self) -> list[str]:
        return [rule.name for source in self.sources for rule in source.activities]

    def _with(self, sources: Sequence[EventSource]) -> Process:
        return self.model_copy(update={"sources": tuple(sources)})


def _dropping(source: EventSource, names: Sequence[str]) -> EventSource:
    rules = [
        Rule.of(rule, is_dropped=True) if rule.name in names else rule for rule in source.activities
    ]
    if source.activity is not None:
        named, declared = (
            to_expression(source.activity).cast(pl.String),
            {rule.name for rule in rules},
        )
        rules += [
            Rule(name=n, when=named == n, is_dropped=True, is_column_value=True)
            for n in names
            if n not in declared
        ]
    return source.model_copy(update={"activities": tuple(rules)})


def _unguarded(source: EventSource) -> EventSource:
    """`only` may drop a rule that renames the span's rows, which `without` refuses."""
    rules = [Rule.of(r, is_added=False) if Rule.of(r).is_dropped else r for r in source.activities]
    return source.model_copy(update={"activities": tuple(rules)})
