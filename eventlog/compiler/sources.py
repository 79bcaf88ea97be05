"""One event source, validated: the expressions for its roles, and the queries for its rows."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence

import polars as pl

from eventlog.compiler.columns import (
    HEADER_KEY,
    ORIGIN_PART,
    RULE,
    SEQUENCE,
    SOURCE_ROW,
    is_header_column,
)
from eventlog.compiler.rules import Classifier, describe_rule
from eventlog.compiler.scope import Scope
from eventlog.compiler.validator import TypedExpr, Validator, alias_all
from eventlog.errors import DeclarationError, find_duplicates, format_list
from eventlog.frames.kernels import argsort, scatter
from eventlog.model.columns import CHANGE_COLUMNS, EVENT_COLUMNS, SPAN_FLAGS, list_columns_read
from eventlog.model.declarations import Column, EventSource, ProcessDeclaration, Saves, View
from eventlog.parsing.times import validate_time_zone

POSITION = "position"


class CompiledSource:
    """A source's rows are its table's, each joined with its header if it declares `saves`.

    Attributes:
        roles: The expression for each event column, and for the columns that order events.
        is_split: Whether the headers alone give the case, time and user, and the changes alone all
            else. The changes are then classified before they are linked, and need no join.
    """

    def __init__(
        self,
        declaration: EventSource,
        process: ProcessDeclaration,
        scope: Scope,
        rule_offset: int,
        time_zone: str | None,
        problems: list[str],
    ) -> None:
        self.declaration, self.name = declaration, declaration.name
        self.table, self.saves = declaration.table, declaration.saves
        self.header_table: str | View = self.saves.table if self.saves else self.table
        self.is_table = isinstance(self.table, str) and self.table not in scope.views
        self.origin_table = declaration.origin_table or str(
            self.table if self.is_table else self.name
        )
        time_zone = declaration.time_zone or time_zone
        self.time_zone = time_zone and validate_time_zone(time_zone)
        location = f"Source {self.name!r}"

        self.change_schema = scope.resolve(self.table).collect_schema()
        self.schema = pl.Schema(self.change_schema)
        self.header_names: dict[str, str] = {}
        """The name that each column of the header table has in the source's rows."""
        if self.saves:
            self._add_header_columns(self.saves, scope, location, problems)
        self.terms = self._resolve_terms(process, scope, problems)
        validator = Validator(
            location,
            pl.Schema(self.schema | dict.fromkeys(self.terms, pl.Boolean())),
            problems,
            self.time_zone,
        )
        self.roles = self._resolve_roles(validator)
        self.activity_values = self._read_activity_values(scope, validator)
        self.classifier = Classifier(
            declaration, self.activity_values, rule_offset, process.span, validator
        )
        self.is_row_wise = validator.is_row_wise
        self.by_case = declaration.by_case and self.is_row_wise and bool(process.by_case)
        self.is_split = self._can_split()

    def _add_header_columns(
        self, saves: Saves, scope: Scope, location: str, problems: list[str]
    ) -> None:
        header_schema = scope.resolve(saves.table).collect_schema()
        headers = Validator(f"{location}, saves", header_schema, problems)
        changes, problem_count = Validator(location, self.change_schema, problems), len(problems)
        if len(saves.key) != len(saves.to):
            changes.report("saves", f"key has {len(saves.key)} columns, and to {len(saves.to)}.")
        for key, to in zip(saves.key, saves.to, strict=False):
            key_type, to_type = changes.resolve("saves key", key)[1], headers.resolve("to", to)[1]
            are_integers = key_type.is_integer() and to_type.is_integer()
            if key_type != to_type and pl.Null not in (key_type, to_type) and not are_integers:
                types = f"its {key!r} is {key_type}, and the saves' {to!r} is {to_type}"
                changes.report("saves", f"{types}. Cast one.")
        if saves.order is not None:
            changes.resolve("saves order", saves.order)
        change_columns = [*self.change_schema, *[POSITION] * (saves.order is not None)]
        names = {n: f"{n}_right" if n in change_columns else n for n in header_schema}
        names |= dict(zip(saves.to, saves.key, strict=False))
        added = {new: old for old, new in names.items() if new not in saves.key}
        if clashes := find_duplicates(
            [*change_columns, *(n for n in names.values() if n in added)]
        ):
            changes.report(
                "saves", f"two columns would be named {format_list(clashes)}. Rename one."
            )
        if len(problems) > problem_count:
            raise DeclarationError(problems.pop())
        self.header_names = names
        self.schema.update({POSITION: pl.Int64()} if saves.order else {})
        self.schema.update({new: header_schema[old] for new, old in added.items()})

    def _resolve_terms(
        self, process: ProcessDeclaration, scope: Scope, problems: list[str]
    ) -> dict[str, pl.Expr]:
        """Return the conditions that rules read as columns, and `Process.terms` defines."""
        terms: dict[str, pl.Expr] = {}
        for rule in self.declaration.activities:
            names = rule.when.meta.root_names() if isinstance(rule.when, pl.Expr) else ()
            for name in (name for name in names if name not in self.schema and name not in terms):
                try:
                    if process.terms and (term := process.terms(scope, name)) is not None:
                        terms[name] = term
                except DeclarationError as error:
                    problems.append(f"Source {self.name!r}, {describe_rule(rule)}: {error}")
                    terms[name] = pl.lit(False)
        return terms

    def _resolve_roles(self, validator: Validator) -> dict[str, TypedExpr]:
        source = self.declaration

        def prefer_header(role: Column) -> Column:
            return self.header_names.get(role, role) if isinstance(role, str) else role

        roles = {
            "case_id": validator.resolve_case_id("case", [*map(prefer_header, source.case)]),
            "timestamp": validator.resolve_timestamp("timestamp", prefer_header(source.timestamp)),
        }
        for index, part in enumerate(source.origin):
            # A position sorts as the column that it is counted by. It is computed only for display.
            column = (self.saves and self._is_position(part) and self.saves.order) or part
            roles |= _name_sort_key(
                f"{ORIGIN_PART}{index:02}", validator.resolve_key("origin", column)
            )
        if source.sequence is not None:
            sequence = validator.resolve("sequence", prefer_header(source.sequence))
            roles |= _name_sort_key(SEQUENCE, sequence)
        if source.user is not None:
            roles["user"] = validator.resolve_id("user", prefer_header(source.user))
        if source.end_timestamp is not None:
            end = roles["end_timestamp"] = validator.resolve_timestamp(
                "end_timestamp", source.end_timestamp
            )
            roles["timestamp"] = end._replace(expr=pl.coalesce(roles["timestamp"].expr, end.expr))
        for name in CHANGE_COLUMNS:
            if (column := getattr(source, name)) is not None:
                roles[name] = TypedExpr(
                    validator.resolve(name, column).expr.cast(pl.String), pl.String()
                )
        return roles | validator.resolve_attributes(source.attributes, {*EVENT_COLUMNS, *roles})

    def _read_activity_values(self, scope: Scope, validator: Validator) -> list[str]:
        source = self.declaration
        if source.activity is None:
            return []
        column, dtype = validator.resolve("activity", source.activity)
        if source.names is not None:
            return [*source.names(scope)]
        if isinstance(dtype, pl.Enum):
            return dtype.categories.to_list()
        values = self.build_rows(scope).select(column.cast(pl.String).unique().drop_nulls().sort())
        return values.collect().to_series().to_list()

    def _is_position(self, part: Column) -> bool:
        return bool(self.saves and self.saves.order) and isinstance(part, str) and part == POSITION

    def _can_split(self) -> bool:
        classifier = self.classifier
        if not (self.saves and self.is_row_wise) or any(b.roles for b in classifier.branches):
            return False
        header_roles = [r.expr for name, r in self.roles.items() if is_header_column(name)]
        change_roles = [r.expr for name, r in self.roles.items() if not is_header_column(name)]
        change_roles += [*classifier.conditions.values(), *classifier.row_flags.values()]
        change_roles += [] if classifier.rule_from_column is None else [classifier.rule_from_column]
        header_columns = {
            name for role in header_roles for name in list_columns_read(role, self.schema)
        }
        return header_columns <= {*self.header_names.values()} and self.reads_only_changes(
            change_roles
        )

    def reads_only_changes(self, exprs: Collection[pl.Expr]) -> bool:
        """Return whether `exprs` can be evaluated before the changes are linked to headers."""
        columns = {name for expr in exprs for name in list_columns_read(expr, self.schema)}
        return columns <= {*self.change_schema, *self.terms}

    @property
    def origin_starts_with_key(self) -> bool:
        key = self.saves.key if self.saves else ()
        return bool(key) and [*map(str, self.declaration.origin[: len(key)])] == [*key]

    @property
    def has_order_in_origin(self) -> bool:
        names = {part for part in self.declaration.origin if isinstance(part, str)}
        return self.saves is not None and not names.isdisjoint({POSITION, self.saves.order})

    @property
    def may_repeat(self) -> bool:
        """Whether one origin can occur at several times, once repeated headers are dropped."""
        if self.declaration.may_repeat is not None:
            return self.declaration.may_repeat
        if self.saves is None:
            return not self.is_table
        return not (self.is_table and self.is_split and self.origin_starts_with_key)

    @property
    def header_identity(self) -> Hashable:
        """A value that is equal for sources whose headers are the same rows with the same roles."""
        source, branches = self.declaration, self.classifier.branches
        roles = [*source.case, source.timestamp, source.user, source.sequence]
        is_one_per_row = len(branches) == 1 and not (branches[0].matches_all or branches[0].roles)
        can_share = self.is_split if self.saves else is_one_per_row and source.end_timestamp is None
        if not (can_share and self.by_case) or any(isinstance(role, pl.Expr) for role in roles):
            return self
        original = {
            new: old for old, new in self.header_names.items() if new not in self.header_names
        }
        return self.header_table, self.time_zone, *(original.get(str(role), role) for role in roles)

    @property
    def header_key(self) -> pl.Expr:
        """The key of `saves` as one value, which is null if any part is."""
        assert self.saves is not None
        if len(key := self.saves.key) == 1:
            return pl.col(*key).alias(HEADER_KEY)
        is_complete = (pl.col(part).is_not_null() for part in key)
        return pl.when(*is_complete).then(pl.struct(*key)).alias(HEADER_KEY)

    def build_origin_key(self) -> pl.Expr:
        """Return `origin_key`, from the columns `ORIGIN_PART` and `HEADER_KEY`."""
        columns = [name for name in self.roles if name.startswith(ORIGIN_PART)]
        parts = [
            _build_position(pl.col(HEADER_KEY), pl.col(name))
            if self._is_position(part)
            else pl.col(name)
            for name, part in zip(columns, self.declaration.origin, strict=True)
        ]
        return pl.concat_str((p.cast(pl.String).fill_null("") for p in parts), separator=":")

    def build_headers(self, scope: Scope) -> pl.LazyFrame:
        return scope.resolve(self.header_table).rename(self.header_names)

    def build_changes(self, scope: Scope) -> pl.LazyFrame:
        changes = scope.resolve(self.table)
        return changes.with_columns(alias_all(self.terms)) if self.terms else changes

    def build_rows(self, scope: Scope) -> pl.LazyFrame:
        """Return the rows that rules see: each change with the columns of its header."""
        rows = self.build_changes(scope)
        if self.saves is None:
            return rows
        if self.saves.order is not None:
            position = _build_position(self.header_key, pl.col(self.saves.order))
            rows = rows.with_columns(position.alias(POSITION))
        return rows.join(self.build_headers(scope), self.saves.key, "left", maintain_order="left")

    def select_roles(
        self,
        types: Mapping[str, pl.DataType],
        names: Collection[str],
        overrides: Mapping[str, TypedExpr] | None = None,
    ) -> list[pl.Expr]:
        """Return the roles among `names`, cast to the log's `types`."""
        return [
            (
                expr if types.get(name, dtype) == dtype else expr.cast(types[name], strict=False)
            ).alias(name)
            for name, (expr, dtype) in {**self.roles, **(overrides or {})}.items()
            if name in names
        ]

    def classify(
        self,
        rows: pl.LazyFrame,
        types: Mapping[str, pl.DataType],
        names: Collection[str],
        extra_columns: Sequence[pl.Expr] = (),
    ) -> pl.LazyFrame:
        """Return `SPAN_FLAGS`, `names` and `extra_columns`, for each branch of each row.

        The flags are null for a row that gives no event.
        """
        classifier, frames = self.classifier, []
        if SOURCE_ROW in names:
            rows = rows.with_row_index(SOURCE_ROW).cache()
            extra_columns = [pl.col(SOURCE_ROW), *extra_columns]
        for branch in classifier.branches:
            classified = rows
            if RULE in names or branch.matches_all:
                classified = rows.with_columns(classifier.build_rule(branch).alias(RULE))
            if branch.matches_all:
                classified = classified.explode(RULE, empty_as_null=True)
            classified = classified.with_columns(classifier.build_flags(branch).alias(SPAN_FLAGS))
            # A rule's own timestamp says nothing about the rows that do not meet the rule.
            if branch.roles and SOURCE_ROW not in names:
                classified = classified.drop_nulls(SPAN_FLAGS)
            roles = self.select_roles(types, names, branch.roles)
            frames.append(classified.select(SPAN_FLAGS, *{RULE} & {*names}, *roles, *extra_columns))
        return frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal")


def _name_sort_key(prefix: str, key: TypedExpr) -> dict[str, TypedExpr]:
    """Keys sort as their own types, so sources share a column only where their types agree."""
    if key.dtype.is_numeric():
        return {f"{prefix} number": key}
    if isinstance(key.dtype, pl.Enum | pl.Categorical):
        key = TypedExpr(key.expr.cast(pl.String), pl.String())
    return {f"{prefix} {key.dtype.base_type()}": key}


def _build_position(header_key: pl.Expr, order: pl.Expr) -> pl.Expr:
    return pl.map_batches(
        [header_key.alias("key"), order.alias("order")], _compute_positions, pl.Int64
    )


def _compute_positions(columns: Sequence[pl.Series]) -> pl.Series:
    """`order.rank("dense").over(key)`, which is fifty times as slow."""
    rows = pl.DataFrame(columns)
    key, order = pl.col("key"), pl.col("order")
    indices = argsort(rows).indices
    distinct_count = order.ne_missing(order.shift()).cast(pl.Int64).cum_sum()
    is_first = key.ne_missing(key.shift()) | (pl.row_index() == 0)
    positions = distinct_count - pl.when(is_first).then(distinct_count).forward_fill() + 1
    ordered = rows[indices].select(positions).to_series()
    return scatter(ordered, indices)
