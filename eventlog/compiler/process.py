"""A process, validated against its tables."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import TypeVar

import polars as pl

from eventlog.compiler.cases import CompiledCases
from eventlog.compiler.history import CompiledHistory, TrackedCondition, compile_history
from eventlog.compiler.partition_keys import resolve_partition_keys
from eventlog.compiler.rules import MAX_RULES
from eventlog.compiler.scope import MissingTableError, Scope
from eventlog.compiler.sources import CompiledSource
from eventlog.compiler.types import find_common_type
from eventlog.compiler.validator import raise_problems
from eventlog.errors import (
    DeclarationError,
    find_duplicates,
    format_cause,
    format_list,
    format_unknown,
    require_known,
)
from eventlog.frames.intervals import HISTORY_SCHEMA
from eventlog.frames.log_frames import CASES, CHANGES, EVENTS
from eventlog.frames.spans import SPAN_SCHEMA
from eventlog.model.columns import (
    CASE_INDEX,
    CHANGE_COLUMNS,
    EVENT_COLUMNS,
    INSTANT,
    PRIVATE,
    SPAN_FLAGS,
    filter_public,
    normalize_name,
)
from eventlog.model.declarations import (
    EventSource,
    InputTables,
    ProcessDeclaration,
    Rule,
    Tables,
)
from eventlog.model.metadata import DEFAULT_SPAN, ActivityInfo, LogMetadata

T = TypeVar("T")
logger = logging.getLogger("eventlog")


class CompiledProcess:
    """One error lists every mistake that shows without reading the rows.

    Attributes:
        sources: The sources that give events.
        unused_sources: Those that `Process.only` left out. Histories still read them.
        types: The type of each column that the sources provide.
        rules: One row per rule: its `activity`, `sorting` and `origin_table`, and their `__rank`.
        schemas: The schema of each of the log's frames.
    """

    def __init__(
        self,
        declaration: ProcessDeclaration,
        tables: InputTables,
        language: str | None,
        time_zone: str | None,
    ) -> None:
        self.declaration, self.tables, self.time_zone = declaration, _to_lazy(tables), time_zone
        self.loaded_at: datetime | None = getattr(tables, "loaded_at", None)
        zones = {time_zone, getattr(tables, "time_zone", None)}
        zones |= {source.time_zone for source in declaration.sources}
        self.local_time_zones = sorted(zone for zone in zones if zone and zone != "UTC")
        self.scope, problems = Scope(self.tables, declaration.views), list[str]()
        try:
            self.cases = CompiledCases(declaration, self.scope, time_zone, problems)
        except (MissingTableError, pl.exceptions.PolarsError) as error:
            problems.append(f"Cases: {format_cause(error)}")
        self.sources, skipped = self._compile_sources(declaration.sources, problems)
        self.unused_sources, _ = self._compile_sources(declaration.unused_sources, problems)
        rules = [rule for source in self.sources for rule in source.classifier.rules]
        declared = [Rule.of(rule) for source in declaration.sources for rule in source.activities]
        problems += _find_process_problems(declaration, self.sources, [*rules, *declared])
        self.partition_keys = resolve_partition_keys(
            declaration, [*self.sources, *self.unused_sources], self.tables, self.scope, problems
        )
        raise_problems(problems)
        end_names = {*declaration.span.end.names} if declaration.span else set()
        if end_names and skipped and not end_names & {rule.name for rule in rules}:
            logger.warning(
                "No case can end: the sources %s were skipped because their tables are missing.",
                format_list(skipped),
            )

        activities, language = _describe_activities([*rules, *declared]), (language or "EN").upper()
        languages = {code for info in activities.values() for code in info.labels}
        require_known("language", [language], sorted({"EN", *languages}))
        labels = {name: info.label(language) for name, info in activities.items()}
        self.histories = _evaluate_sequence(declaration.history, self.scope)
        self.metadata = self._build_metadata(tables, activities, labels, skipped)
        self.types = _find_event_types(
            [*self.sources, *self.unused_sources], self.cases.schema["case_id"]
        )
        self.rules = _build_rule_table(self.sources, labels)
        self.tracked_conditions = self._validate_histories()
        self.schemas = self._build_schemas()

    def _compile_sources(
        self, declarations: Sequence[EventSource], problems: list[str]
    ) -> tuple[list[CompiledSource], list[str]]:
        """Return the sources, and the names of the optional ones whose tables are missing."""
        sources: list[CompiledSource] = []
        skipped = []
        for source in declarations:
            offset = sum(len(other.classifier.rules) for other in sources)
            try:
                sources.append(
                    CompiledSource(
                        source, self.declaration, self.scope, offset, self.time_zone, problems
                    )
                )
            except (MissingTableError, pl.exceptions.PolarsError) as error:
                if source.optional and isinstance(error, MissingTableError):
                    skipped.append(source.name)
                else:
                    problems.append(f"Source {source.name!r}: {format_cause(error)}")
        return sources, skipped

    def _build_metadata(
        self,
        tables: InputTables,
        activities: Mapping[str, ActivityInfo],
        labels: Mapping[str, str],
        skipped: Sequence[str],
    ) -> LogMetadata:
        process, scope, span = self.declaration, self.scope, self.declaration.span
        only_zone = self.local_time_zones[0] if len(self.local_time_zones) == 1 else "UTC"
        roles = (
            {**source.roles, **branch.roles}
            for source in self.sources
            for branch in source.classifier.branches
        )
        return LogMetadata(
            activities={labels[name]: info for name, info in activities.items()},
            span=(span.start.describe(labels), span.end.describe(labels)) if span else DEFAULT_SPAN,
            fields=dict(_evaluate(process.fields, scope)),
            attributes=dict(_evaluate(process.attributes, scope)),
            changed_as={h.attribute: h.field for h in self.histories if h.field},
            skipped_sources=tuple(skipped),
            source=getattr(tables, "source", ""),
            link=getattr(tables, "link", None),
            time_zone=self.time_zone or getattr(tables, "time_zone", None) or only_zone,
            orders={name: [*order] for name, order in _evaluate(process.orders, scope).items()},
            lookups={name: dict(ids) for name, ids in _evaluate(process.lookups, scope).items()},
            multi_valued=_evaluate_sequence(process.multi_valued, scope),
            without_users=() if any("user" in role for role in roles) else ("",),
        )

    @property
    def tracked(self) -> list[str]:
        return list(dict.fromkeys(history.attribute for history in self.histories))

    def _validate_histories(self) -> dict[str, TrackedCondition]:
        """Return the span's conditions that have a history."""
        process = self.declaration
        attributes = filter_public(self.cases.schema)[1:]
        require_known("case attribute for a history", self.tracked, attributes)
        source_names = [source.name for source in (*process.sources, *process.unused_sources)]
        require_known("source for a history", [h.source for h in self.histories], source_names)
        # A preset's histories are compiled when they are read, since that takes milliseconds.
        if not callable(process.history):
            self.compile_histories(self.tracked)
        return {
            name: TrackedCondition(condition, tracked)
            for name, condition in self.cases.conditions.items()
            if (tracked := [each for each in self.tracked if each in condition.meta.root_names()])
        }

    def compile_histories(self, attributes: Collection[str]) -> list[CompiledHistory]:
        sources = {source.name: source for source in (*self.sources, *self.unused_sources)}
        problems: list[str] = []
        histories = [
            compile_history(h, sources[h.source], self.cases.schema[h.attribute], problems)
            for h in self.histories
            if h.attribute in attributes and h.source in sources
        ]
        raise_problems(problems)
        return histories

    def _build_schemas(self) -> dict[str, pl.Schema]:
        index = {CASE_INDEX: pl.UInt32()}
        types = {
            **self.types,
            **self.rules.schema,
            SPAN_FLAGS: pl.UInt8(),
            "origin_key": pl.String(),
        }
        provided = {name for source in self.sources for name in source.roles}
        extras = [n for n in filter_public(self.types) if n not in EVENT_COLUMNS and n in provided]
        event_columns = [*EVENT_COLUMNS, *extras, *{PRIVATE} & provided, SPAN_FLAGS]
        history = HISTORY_SCHEMA if self.histories else {}
        schemas = {
            EVENTS: pl.Schema({name: types[name] for name in event_columns} | index),
            CASES: pl.Schema({**self.cases.schema, **history, **SPAN_SCHEMA, **index}),
        }
        tracked = {*self.tracked, *self.tracked_conditions}
        for name, dtype in self.cases.schema.items():
            if name in tracked:
                columns = {"case_id": types["case_id"], "at": INSTANT, "old": dtype, "new": dtype}
                schemas[CHANGES + name] = pl.Schema(columns | index)
        return schemas


def _evaluate(value: T | Callable[[Tables], T], scope: Scope) -> T:
    """Return a declared value, which may be a function of the tables."""
    return value(scope) if callable(value) else value


def _evaluate_sequence(
    value: Sequence[T] | Callable[[Tables], Sequence[T]], scope: Scope
) -> tuple[T, ...]:
    return tuple(_evaluate(value, scope))


def _to_lazy(tables: InputTables) -> dict[str, pl.LazyFrame]:
    if not isinstance(tables, Mapping):
        raise DeclarationError(
            f"tables: expected a mapping of names to frames, got {type(tables).__name__}."
        )
    for name, frame in tables.items():
        if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
            raise DeclarationError(
                f"Table {name!r} is a {type(frame).__module__}.{type(frame).__name__}. "
                "Expected a Polars frame. pl.scan_parquet and el.read_table open a file, and "
                "pl.from_pandas converts a pandas frame."
            )
    return {name: frame.lazy() for name, frame in tables.items()}


def _find_process_problems(
    process: ProcessDeclaration, sources: Sequence[CompiledSource], rules: Sequence[Rule]
) -> Iterator[str]:
    if duplicates := find_duplicates(source.name for source in process.sources):
        yield f"Sources: duplicate names {format_list(duplicates)}."
    for source in process.sources:
        if 1 < len(source.case) != len(process.cases.id) > 1:
            yield (
                f"Source {source.name!r}: its case has {len(source.case)} parts, and the id of "
                f"the cases {len(process.cases.id)}. Expected the same parts in the same order."
            )
    if (rule_count := sum(len(source.classifier.rules) for source in sources)) > MAX_RULES:
        yield f"There are {rule_count:,} activities, and the limit is {MAX_RULES:,}."

    span_names = process.span.names if process.span else ()
    declared = [Rule.of(rule) for source in process.sources for rule in source.activities]
    unused = [rule.name for source in process.unused_sources for rule in source.activities]
    values = [value for source in sources for value in source.activity_values]
    existing = dict.fromkeys([*values, *(r.name for r in declared if not r.is_column_value)])
    known = dict.fromkeys([*(rule.name for rule in rules if not rule.is_dropped), *unused])
    for name in dict.fromkeys(span_names):
        if name not in known:
            yield f"Span: {format_unknown('activity', name, known)}"
        elif name not in existing and name not in unused:
            yield from _check_unseen_activity(name, existing)
    for rule in declared:
        if rule.name not in existing and rule.name not in span_names:
            yield f"without: {format_unknown('activity', rule.name, existing)}"


def _check_unseen_activity(name: str, existing: Collection[str]) -> Iterator[str]:
    """The span may name an activity that no row has yet, unless the rows spell it differently."""
    spellings = {normalize_name(other): other for other in existing}
    if spelling := spellings.get(normalize_name(name)):
        yield f"Span: it has {name!r}, and the rows spell it {spelling!r}."
    else:
        found = format_list(sorted(existing))
        logger.warning("No row has the span's activity %r yet. Found: %s.", name, found)


def _find_event_types(
    sources: Sequence[CompiledSource], case_type: pl.DataType
) -> dict[str, pl.DataType]:
    dtypes: dict[str, list[pl.DataType]] = {name: [] for name in ["user", *CHANGE_COLUMNS]}
    for source in sources:
        for roles in (source.roles, *(branch.roles for branch in source.classifier.branches)):
            for name, role in roles.items():
                dtypes.setdefault(name, []).append(role.dtype)
    dtypes.pop("case_id", None)
    types = {name: find_common_type(name, column_types) for name, column_types in dtypes.items()}
    return types | {"case_id": case_type, "timestamp": INSTANT, "changed_attr": pl.Categorical()}


def _build_rule_table(sources: Sequence[CompiledSource], labels: Mapping[str, str]) -> pl.DataFrame:
    rules = [(source, rule) for source in sources for rule in source.classifier.rules]
    activities = pl.Enum(list(dict.fromkeys(labels.values())))
    keys = [(rule.sorting, source.origin_table) for source, rule in rules]
    ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    # A dropped rule gives no event, so any activity will do. Nulls would slow down each gather.
    default = next(iter(labels.values()), None)
    return pl.DataFrame(
        [
            pl.Series(
                "activity", [labels.get(rule.name, default) for _, rule in rules], activities
            ),
            pl.Series("sorting", [sorting for sorting, _ in keys], pl.Int32),
            pl.Series("origin_table", [table for _, table in keys], pl.Categorical),
            pl.Series("__rank", [ranks[key] for key in keys], pl.UInt16),
        ]
    )


def _describe_activities(rules: Sequence[Rule]) -> dict[str, ActivityInfo]:
    """Return each activity by name. Of the rules that share one, the first with labels counts."""
    activities: dict[str, ActivityInfo] = {}
    for rule in rules:
        if not rule.is_dropped and (
            rule.name not in activities or not activities[rule.name].labels
        ):
            labels = {code.upper(): label for code, label in rule.labels.items()}
            activities[rule.name] = ActivityInfo(name=rule.name, id=rule.id, labels=labels)
    return activities
